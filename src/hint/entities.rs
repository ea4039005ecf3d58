//! Finds the entities (names, numbers, identifiers) that are specific to a past task, and their counterparts
//! in the current task.

use std::collections::{BTreeMap, HashSet};

use crate::{
    analysis::Trajectory,
    record::Record,
    text::{
        is_prose,
        stop_words::is_stop_word,
        tokenizer::{self, ActionToken},
        truncate_bytes,
    },
};

/// The maximum number of bytes that are searched in a task, a context or an observation.
const MAX_SCAN_BYTES: usize = 4_000;
/// The maximum number of observations that are searched in a run.
const MAX_OBSERVATIONS: usize = 64;
/// The maximum number of tokens of each task that are aligned.
const MAX_ALIGNED_TOKENS: usize = 60;

/// The entities of a past (source) task and of the current task. Tokens are stored by key.
pub(super) struct TaskEntities<'a> {
    /// True if the source task and the current task are the same.
    pub is_same_task: bool,
    /// The tokens of the current task, and the identifiers in its context.
    pub current_task_keys: HashSet<u64>,
    /// The tokens of the source task.
    pub source_task_keys: HashSet<u64>,
    /// The names and numbers in the source run's task, context and tags, verbatim.
    pub input_entities: HashSet<&'a str>,
    /// Maps a token of the source task to its counterpart in the current task.
    pub substitutions: BTreeMap<u64, &'a str>,
    record: &'a Record,
    observed_entities: std::cell::OnceCell<HashSet<&'a str>>,
    /// Each identifier of the current task, with the key of the preceding token.
    identifiers: Vec<(u64, ActionToken<'a>)>,
}

impl<'a> TaskEntities<'a> {
    pub(crate) fn new(trajectory: &Trajectory<'a>, task: &'a Record) -> Self {
        let record = trajectory.record;
        let (matched, source_matched) = (task.get_matched_text(), record.get_matched_text());
        let identifiers: Vec<_> = list_texts(task).flat_map(list_identifiers).collect();
        let current_tokens =
            list_texts(task).take(2).chain(task.paths.iter().map(String::as_str)).flat_map(tokenize_prefix);
        let source_texts = list_texts(record).chain(record.tags.values().map(String::as_str));
        let is_same_text = record.task == task.task && record.context == task.context;
        Self {
            is_same_task: is_same_text || task.matched.is_log() && matched == source_matched,
            current_task_keys: current_tokens
                .map(|token| token.key)
                .chain(identifiers.iter().map(|(_, id)| id.key))
                .collect(),
            source_task_keys: tokenize_prefix(source_matched).map(|token| token.key).collect(),
            input_entities: source_texts.flat_map(list_names_and_numbers).collect(),
            substitutions: match_template(trajectory, task)
                .unwrap_or_else(|| find_substitutions(source_matched, matched)),
            record,
            observed_entities: Default::default(),
            identifiers,
        }
    }

    /// Returns true if the name or number `token` occurs in the source run's input or observations.
    pub(crate) fn is_known_entity(&self, token: &str) -> bool {
        let observations = self.record.actions.iter().filter_map(|step| step.observation.as_deref());
        let collect_observed =
            || observations.take(MAX_OBSERVATIONS).flat_map(list_names_and_numbers).collect();
        self.input_entities.contains(token)
            || self.observed_entities.get_or_init(collect_observed).contains(token)
    }

    /// Returns the current task's only identifier that has the shape of `source_id` and follows the token
    /// `previous_key`. Otherwise returns its only identifier of the same shape and length, if the source
    /// run's input also has only one.
    pub(crate) fn find_matching_identifier(&self, source_id: &str, previous_key: u64) -> Option<&'a str> {
        let find_unique = |predicate: &dyn Fn(u64, &str) -> bool| {
            let is_candidate = |(preceding_key, id): &&(u64, ActionToken)| {
                get_identifier_shape(id.text) == get_identifier_shape(source_id)
                    && predicate(*preceding_key, id.text)
            };
            let mut ids = self.identifiers.iter().filter(is_candidate).map(|(_, id)| id.text);
            ids.next().filter(|first| ids.all(|id| id == *first))
        };
        let has_same_shape = |id: &str| {
            id.len() == source_id.len() && get_identifier_shape(id) == get_identifier_shape(source_id)
        };
        let is_only_input = self.input_entities.contains(source_id)
            && self.input_entities.iter().filter(|id| has_same_shape(id)).count() == 1;
        find_unique(&|preceding_key, _| preceding_key == previous_key)
            .or_else(|| find_unique(&|_, id| is_only_input && has_same_shape(id)))
    }
}

/// Returns the matched text of `record`, then its full task and context unless they are a log.
fn list_texts(record: &Record) -> impl Iterator<Item = &str> {
    let full_texts = [&record.task].into_iter().chain(&record.context).filter(|_| !record.matched.is_log());
    [record.get_matched_text()].into_iter().chain(full_texts.map(String::as_str))
}

fn tokenize_prefix(text: &str) -> impl Iterator<Item = ActionToken<'_>> {
    tokenizer::split_tokens(truncate_bytes(text, MAX_SCAN_BYTES))
}

fn list_names_and_numbers(text: &str) -> impl Iterator<Item = &str> {
    tokenize_prefix(text)
        .filter(|token| token.has_digit() || token.text.starts_with(char::is_uppercase))
        .map(|token| token.text)
}

fn list_identifiers(text: &str) -> impl Iterator<Item = (u64, ActionToken<'_>)> {
    tokenize_prefix(text)
        .filter(|token| !token.is_stop_word())
        .scan(0, |preceding_key, token| Some((std::mem::replace(preceding_key, token.key), token)))
        .filter(|(_, token)| token.is_identifier(text))
}

/// Returns whether `id` contains letters, and its punctuation characters.
fn get_identifier_shape(id: &str) -> (bool, String) {
    (id.contains(char::is_alphabetic), id.chars().filter(|c| !c.is_alphanumeric()).collect())
}

/// Maps each parameter of the task of `source` to its value in `task`. A parameter is a number, or a word that
/// a step took as an argument. Returns `None` if the tasks differ in anything else, apart from stop words.
pub(super) fn match_template<'a>(source: &Trajectory, task: &'a Record) -> Option<BTreeMap<u64, &'a str>> {
    const MAX_PARAMETERS: usize = 3;
    let (old_text, new_text) = (source.record.get_matched_text(), task.get_matched_text());
    if old_text == new_text {
        return Some(BTreeMap::new());
    }
    let [old, new] = [old_text, new_text]
        .map(|text| Vec::from_iter(tokenize_prefix(text).filter(|token| !is_stop_word(token.text))));
    let is_argument = |key| {
        let mut steps = source.actions.iter().zip(source.steps);
        steps.any(|(action, step)| action.is_from_context(key) && !is_prose(&step.action))
    };
    let pairs: Vec<_> = old.iter().zip(&new).filter(|(from, to)| from.key != to.key).collect();
    let is_match = old.len() == new.len()
        && (1..=MAX_ALIGNED_TOKENS).contains(&old.len())
        && pairs.len() <= MAX_PARAMETERS.min(old.len() - 1)
        && pairs.iter().all(|(from, to)| {
            from.has_digit() == to.has_digit() && (from.has_digit() || is_argument(from.key))
        });
    is_match.then(|| pairs.iter().map(|(from, to)| (from.key, &new_text[to.span.clone()])).collect())
}

/// Maps each token of the `old` task to its unambiguous counterpart in the `new` task. The result is empty
/// unless the two tasks have similar wording.
fn find_substitutions<'a>(old: &str, new: &'a str) -> BTreeMap<u64, &'a str> {
    let old: Vec<_> = tokenize_prefix(old).take(MAX_ALIGNED_TOKENS).collect();
    let new: Vec<_> = tokenize_prefix(new).take(MAX_ALIGNED_TOKENS).collect();
    let find_unshared_indexes = |tokens: &[ActionToken], other: &[ActionToken]| -> Vec<usize> {
        let is_absent = |key| other.iter().all(|token| token.key != key);
        (0..tokens.len())
            .filter(|&index| !tokens[index].is_stop_word() && is_absent(tokens[index].key))
            .collect()
    };
    let (mut removed, mut added) = (find_unshared_indexes(&old, &new), find_unshared_indexes(&new, &old));
    let mut substitutions = BTreeMap::new();
    if removed.len() * 2 > old.len() || added.len() * 2 > new.len() {
        return substitutions;
    }
    let get_neighbourhood = |tokens: &[ActionToken], index: usize| {
        let key = |index: Option<usize>| tokens.get(index?).map(|token| token.key);
        (key(index.checked_sub(1)), tokens[index].has_digit(), key(Some(index + 1)))
    };
    removed.retain(|&from| {
        let candidates: Vec<_> = added
            .iter()
            .copied()
            .filter(|&to| get_neighbourhood(&new, to) == get_neighbourhood(&old, from))
            .collect();
        let &[to] = candidates.as_slice() else { return true };
        substitutions.insert(old[from].key, new[to].text);
        added.retain(|&other| other != to);
        false
    });
    if let (&[from], &[to]) = (removed.as_slice(), added.as_slice())
        && old[from].has_digit() == new[to].has_digit()
    {
        substitutions.insert(old[from].key, new[to].text);
    }
    substitutions
}
