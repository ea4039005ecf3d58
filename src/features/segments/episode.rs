//! Finds an episode: a segment of a successful run whose steps contain words of the task.

use std::{collections::HashSet, ops::Range};

use super::{MAX_SEGMENT_STEPS, SegmentKeyKind};
use crate::{
    analysis::{action_kind::is_lookup, is_step_error},
    features::distinct::take_distinct,
    record::{Record, Status, Step},
    text::{
        is_prose,
        stems::hash_stem,
        stop_words::is_stop_word,
        tokenizer::{combine_hashes, split_identifiers},
        truncate_bytes,
    },
};

/// A shorter run is a single episode, which is retrieved by its task instead.
const MIN_RUN_STEPS: usize = 4;
/// The number of leading steps of a run that are scanned.
const MAX_SCANNED_STEPS: usize = 200;
const MAX_INDEX_KEYS: usize = 24;
const MAX_LOOKUP_KEYS: usize = 32;
const MAX_STEP_BYTES: usize = 80;
const MAX_STEP_WORDS: usize = 6;
const MAX_TASK_BYTES: usize = 600;
/// A shorter name, such as `open` or `take`, is not distinctive by itself.
const MIN_DISTINCTIVE_NAME_BYTES: usize = 5;
/// Matching steps at most this far apart belong to one segment.
const MAX_STEP_GAP: usize = 3;
/// Words after which a verb is expected.
const CLAUSE_OPENERS: &[&str] = &["and", "first", "i", "please", "then", "to"];

/// Splits `text` into words, joining phrasal verbs such as `log in` and `sign up` into one word.
fn split_phrasal_words(text: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in split_identifiers(text) {
        let is_particle =
            ["in", "on", "out", "up"].iter().any(|particle| particle.eq_ignore_ascii_case(word));
        let takes_particle = |verb: &str| {
            ["log", "sign", "set", "back"]
                .iter()
                .any(|phrasal_verb| hash_stem(phrasal_verb) == hash_stem(verb))
        };
        match words.last_mut() {
            Some(verb) if is_particle && takes_particle(verb) => verb.push_str(word),
            _ => words.push(word.to_owned()),
        }
    }
    words
}

fn is_term(word: &str) -> bool {
    word.len() > 2 && !word.contains(|c: char| c.is_ascii_digit()) && !is_stop_word(word)
}

fn extract_terms(text: &str) -> impl Iterator<Item = u32> {
    split_phrasal_words(text).into_iter().filter(|word| is_term(word)).map(|word| hash_stem(&word))
}

/// Returns the key of the step's verb or tool name, if it is distinctive, followed by the keys of its words.
/// Arguments that occur in `task_terms` are omitted.
fn compute_step_keys(step: &Step, task_terms: &HashSet<u32>) -> Vec<u64> {
    let prefix = truncate_bytes(step.action.trim(), MAX_STEP_BYTES);
    let words = split_phrasal_words(prefix);
    let callee =
        prefix.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').next().unwrap_or_default();
    let callee_word_count = split_phrasal_words(callee).len();
    // The name of `apis.mail.login` is `login`.
    let name = &words[callee_word_count
        .saturating_sub(split_phrasal_words(callee.rsplit('.').next().unwrap_or_default()).len())
        ..callee_word_count];
    let is_distinctive =
        name.iter().map(String::len).sum::<usize>() >= MIN_DISTINCTIVE_NAME_BYTES && !is_lookup(prefix);
    let name = is_distinctive.then(|| {
        SegmentKeyKind::Name.build_key(name.iter().map(|word| hash_stem(word)).fold(0, combine_hashes))
    });
    let terms = words.iter().enumerate().filter(|(_, word)| is_term(word)).take(MAX_STEP_WORDS);
    let terms = terms
        .map(|(index, word)| (index, hash_stem(word)))
        .filter(|(index, term)| *index < callee_word_count || !task_terms.contains(term));
    name.into_iter().chain(terms.map(|(_, term)| SegmentKeyKind::Term.build_key(term))).collect()
}

/// Returns the keys of each step of a successful run. Prose, thoughts and step errors have no keys.
fn compute_keys_by_step(record: &Record) -> Vec<Vec<u64>> {
    let steps = &record.actions[..record.actions.len().min(MAX_SCANNED_STEPS)];
    if record.outcome.status != Status::Success || steps.len() < MIN_RUN_STEPS {
        return Vec::new();
    }
    let task_terms = extract_terms(truncate_bytes(&record.task, MAX_TASK_BYTES)).collect();
    let compute_keys = |step: &Step| match is_step_error(step) || step.is_thought() || is_prose(&step.action)
    {
        true => Vec::new(),
        false => compute_step_keys(step, &task_terms),
    };
    steps.iter().map(compute_keys).collect()
}

/// Returns the index keys of `record`. The first key of every step precedes the second key of any step, so
/// that the end of a long run is indexed too.
pub(super) fn compute_index_keys(record: &Record) -> Vec<u64> {
    let steps = &compute_keys_by_step(record);
    take_distinct(
        (0..=MAX_STEP_WORDS).flat_map(|rank| steps.iter().filter_map(move |keys| keys.get(rank))).copied(),
        MAX_INDEX_KEYS,
    )
}

/// The keys of the task terms that occur in no successful step of a served record.
pub(super) struct EpisodeQuery {
    pub keys: Vec<u64>,
}

impl EpisodeQuery {
    pub(crate) fn from_task<'a>(task: &Record, served: impl IntoIterator<Item = &'a Record>) -> Self {
        let steps = served
            .into_iter()
            .filter_map(Record::get_successful_steps)
            .flat_map(|steps| steps.iter().take(MAX_SCANNED_STEPS));
        let actions: HashSet<_> = steps.map(|step| truncate_bytes(&step.action, MAX_STEP_BYTES)).collect();
        let served_terms: HashSet<_> = actions.into_iter().flat_map(extract_terms).collect();
        let mut keys = Vec::new();
        for clause in
            truncate_bytes(task.get_matched_text(), MAX_TASK_BYTES).split([',', '.', ';', ':', '\n'])
        {
            let words = split_phrasal_words(clause);
            for (index, word) in words.iter().enumerate().filter(|(_, word)| is_term(word)) {
                let term = hash_stem(word);
                if served_terms.contains(&term) {
                    continue;
                }
                keys.push(SegmentKeyKind::Term.build_key(term));
                if index == 0
                    || CLAUSE_OPENERS.iter().any(|opener| opener.eq_ignore_ascii_case(&words[index - 1]))
                {
                    keys.push(SegmentKeyKind::Name.build_key(combine_hashes(0, term)));
                }
            }
        }
        Self { keys: take_distinct(keys.into_iter(), MAX_LOOKUP_KEYS) }
    }

    /// Returns the segment around the step that matches the most query keys. At least two must match: two
    /// words, or a verb that is also the step's name.
    pub(crate) fn find_episode(&self, record: &Record) -> Option<Range<usize>> {
        let count_matches = |keys: &Vec<u64>| self.keys.iter().filter(|key| keys.contains(key)).count();
        let match_counts: Vec<_> = compute_keys_by_step(record).iter().map(count_matches).collect();
        let best = (0..match_counts.len())
            .rev()
            .max_by_key(|&index| match_counts[index])
            .filter(|&index| match_counts[index] >= 2)?;
        let mut last = best;
        while let Some(next) = (last + 1..match_counts.len().min(best + MAX_SEGMENT_STEPS - 3))
            .take(MAX_STEP_GAP)
            .find(|&index| match_counts[index] > 0)
        {
            last = next;
        }
        // The preceding step usually prepares the episode, and the following steps complete it.
        let includes_previous = best > 0 && !is_step_error(&record.actions[best - 1]);
        Some(best - usize::from(includes_previous)..record.actions.len().min(last + 3))
    }
}
