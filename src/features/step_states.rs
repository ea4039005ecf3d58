//! Derives the state before each step of a run: the hashed terms of the messages that precede the step.
//!
//! The messages of a run are its task, followed by the action and the observation of each step. No embedding
//! is needed, and no text is kept.

use std::collections::BTreeSet;

use jiff::{Timestamp, fmt::serde::timestamp::second};
use serde::{Deserialize, Serialize};

use super::distinct::take_distinct;
use crate::{
    analysis::{action_kind::is_lookup, is_step_error},
    record::{Record, Step},
    text::{
        fragment::is_unspaced_script,
        is_prose, take_last_bytes,
        tokenizer::{combine_hashes, hash_word, split_identifiers, split_words},
        truncate_bytes,
    },
};

/// The number of preceding steps that form a state.
pub(crate) const STATE_STEP_COUNT: usize = 4;
/// A shorter run has no state other than its task, by which it is retrieved as a whole.
const MIN_INDEXED_STEPS: usize = 2;
const MAX_INDEXED_STEPS: usize = 256;
const MAX_INDEX_KEYS: usize = 32;
/// The number of bytes at each end of a message from which terms are taken.
const MAX_BYTES_PER_END: usize = 600;
const MAX_TERMS_PER_END: usize = 20;
/// Words are truncated to this length, which removes most inflections without a stemmer for each language.
const MAX_TERM_CHARS: usize = 5;
/// Set in every index key, so that the keys do not collide with those of tasks, segments and tags.
const KEY_PREFIX: u64 = 1 << 40;

/// The hash of a word, or of two characters of a script without spaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Term(#[serde(with = "postcard::fixint::le")] pub u16);

/// The properties of a step that decide whether and how it is suggested.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepTraits {
    /// The hash of the tool that the step calls. For a shell tool it includes the start of the command.
    pub tool: Option<u32>,
    /// The step calls a tool that is not known to be read-only.
    pub may_write: bool,
    /// The step is a call or a command that returned an error.
    pub has_failed: bool,
}

/// The terms of the messages of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StepStates {
    #[serde(with = "second::required")]
    pub at: Timestamp,
    pub is_undated: bool,
    pub is_self_judged: bool,
    /// The hashes of each condition's key and value.
    conditions: Vec<(u32, u32)>,
    pub steps: Vec<StepTraits>,
    /// The number of terms in each message.
    term_counts: Vec<u8>,
    /// The sorted terms of each message, concatenated.
    terms: Vec<Term>,
}

impl StepStates {
    /// Returns the states of the steps that [`list_indexed_steps`] lists, or `None` if it lists none.
    pub(crate) fn from_record(record: &Record) -> Option<Self> {
        let steps = list_indexed_steps(record);
        (!steps.is_empty()).then(|| Self::from_steps(record, &steps))
    }

    /// Returns the state of a run of `task` after `steps`.
    pub(crate) fn from_query(task: &Record, steps: &[Step]) -> Self {
        Self::from_steps(task, &Vec::from_iter(&steps[steps.len().saturating_sub(STATE_STEP_COUNT)..]))
    }

    fn from_steps(record: &Record, steps: &[&Step]) -> Self {
        let step_texts = steps
            .iter()
            .flat_map(|step| [step.action.as_str(), step.observation.as_deref().unwrap_or_default()]);
        let messages: Vec<_> =
            [record.get_matched_text()].into_iter().chain(step_texts).map(extract_terms).collect();
        let conditions = record.conditions.iter().map(|(key, value)| (hash_word(key), hash_word(value)));
        Self {
            at: record.at,
            is_undated: record.undated,
            is_self_judged: record.is_self_judged(),
            conditions: conditions.collect(),
            steps: steps.iter().copied().map(StepTraits::from_step).collect(),
            term_counts: messages.iter().map(|terms| terms.len() as u8).collect(),
            terms: messages.concat(),
        }
    }

    /// Returns the terms of each message. The action of step `i` is message `2 * i + 1`.
    pub(crate) fn list_messages(&self) -> Vec<&[Term]> {
        let mut rest = self.terms.as_slice();
        self.term_counts.iter().map(|&count| rest.split_off(..count.into()).unwrap_or_default()).collect()
    }

    /// Returns true if a condition key of both `self` and `other` has different values.
    pub(crate) fn has_different_conditions(&self, other: &Self) -> bool {
        self.conditions.iter().any(|(key, value)| {
            other.conditions.iter().any(|(other_key, other_value)| key == other_key && value != other_value)
        })
    }

    /// Returns the keys under which a run is indexed and looked up: the tool or the whole text of each
    /// action, and the lowest term (a MinHash) of each other message.
    pub(crate) fn list_index_keys(&self) -> Vec<u64> {
        let compute_key = |(index, terms): (usize, &[Term])| match index % 2 {
            0 => terms.first().map(|term| combine_hashes(0, term.0.into())),
            _ => self.steps[index / 2]
                .tool
                .or_else(|| Some(terms.iter().map(|term| term.0.into()).fold(1, combine_hashes))),
        };
        let keys: BTreeSet<_> =
            self.list_messages().into_iter().enumerate().filter_map(compute_key).collect();
        keys.into_iter().take(MAX_INDEX_KEYS).map(|key| KEY_PREFIX | u64::from(key)).collect()
    }
}

impl StepTraits {
    fn from_step(step: &Step) -> Self {
        let tool = parse_tool_name(&step.action).map(|name| {
            let arguments = truncate_bytes(&step.action, MAX_BYTES_PER_END);
            let command = [r#""command":"#, r#""cmd":"#].iter().find_map(|key| arguments.split_once(key));
            let command_words = command.into_iter().flat_map(|(_, command)| split_words(command).take(2));
            command_words.map(hash_word).fold(hash_word(name), combine_hashes)
        });
        Self {
            tool,
            may_write: tool.is_some() && !is_lookup(&step.action),
            has_failed: is_step_error(step) && !is_prose(&step.action),
        }
    }
}

/// Returns the steps of `record` that the step index contains: those of a success or a correction with
/// several steps, without thoughts.
pub(crate) fn list_indexed_steps(record: &Record) -> Vec<&Step> {
    let steps = record.get_successful_steps().filter(|steps| steps.len() >= MIN_INDEXED_STEPS);
    let actions = steps.into_iter().flatten().filter(|step| !step.is_thought());
    let actions: Vec<_> = actions.take(MAX_INDEXED_STEPS).collect();
    if actions.len() < MIN_INDEXED_STEPS { Vec::new() } else { actions }
}

/// Returns the name of the tool if `action` has the form `name(arguments)`.
pub(crate) fn parse_tool_name(action: &str) -> Option<&str> {
    let name_end = action.find(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c))?;
    (name_end > 0 && action[name_end..].starts_with('(')).then(|| &action[..name_end])
}

/// Returns the sorted distinct terms at both ends of `text`.
fn extract_terms(text: &str) -> Vec<Term> {
    let head = split_terms(truncate_bytes(text, MAX_BYTES_PER_END));
    let mut terms = take_distinct(head.iter().copied(), MAX_TERMS_PER_END);
    let tail = match text.len() > MAX_BYTES_PER_END {
        true => split_terms(take_last_bytes(text, MAX_BYTES_PER_END)),
        false => head,
    };
    terms.extend(take_distinct(tail.into_iter().rev(), MAX_TERMS_PER_END));
    terms.sort_unstable();
    terms.dedup();
    terms
}

/// Returns the terms of `text` in order. All words with a digit are one term, because ids and amounts differ
/// between runs that are in the same state.
fn split_terms(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    let mut add_term = |text: &str| terms.push(Term(hash_word(text) as u16));
    for word in split_identifiers(text) {
        let characters: Vec<_> = word.chars().collect();
        for run in characters.chunk_by(|&a, &b| is_unspaced_script(a) == is_unspaced_script(b)) {
            if is_unspaced_script(run[0]) {
                run.windows(run.len().min(2)).for_each(|bigram| add_term(&String::from_iter(bigram)));
            } else if run.iter().any(|character| character.is_numeric()) {
                add_term("0");
            } else {
                add_term(&String::from_iter(run.iter().take(MAX_TERM_CHARS)));
            }
        }
    }
    terms
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Status;

    fn build_record(actions: &[&str], status: Status) -> Record {
        let actions = actions.iter().copied().map(Step::new).collect();
        Record { task: "Return a kettle".into(), actions, outcome: status.into(), ..Record::default() }
    }

    #[test]
    fn only_successes_and_corrections_with_several_actions_are_indexed() {
        let count_steps = |record: &Record| StepStates::from_record(record).map(|states| states.steps.len());
        assert_eq!(count_steps(&build_record(&["ask", "think: why", "refund"], Status::Success)), Some(2));
        assert_eq!(count_steps(&build_record(&["think: why", "refund"], Status::Success)), None);
        assert_eq!(count_steps(&build_record(&["ask", "refund"], Status::Unknown)), None);
        let failure = build_record(&["ask", "refuse"], Status::Failure);
        assert_eq!(count_steps(&failure), None);
        let correction = ["ask", "inspect", "refund"].map(Step::new).into();
        assert_eq!(count_steps(&Record { correction, ..failure }), Some(3));
    }

    #[test]
    fn terms_ignore_case_inflection_and_numbers() {
        assert_eq!(extract_terms("Cancelled order A-1742"), extract_terms("cancel orders a 99"));
        assert_ne!(extract_terms("refund"), extract_terms("refuse"));
    }

    #[test]
    fn sentences_without_spaces_share_terms() {
        for (first, second) in [("我的水壶漏水了", "请问水壶漏水怎么办"), ("กาต้มน้ำรั่ว", "ทำไมกาต้มน้ำถึงรั่ว")]
        {
            let other_terms = extract_terms(second);
            assert!(extract_terms(first).iter().filter(|term| other_terms.contains(term)).count() >= 3);
        }
    }

    #[test]
    fn shell_calls_are_distinguished_by_command() {
        let get_tool = |action| StepTraits::from_step(&Step::new(action)).tool;
        assert_eq!(get_tool(r#"refund({"order":1})"#), get_tool(r#"refund({"order":2})"#));
        assert_ne!(get_tool(r#"Bash({"command":"git push"})"#), get_tool(r#"Bash({"command":"git pull"})"#));
        assert_eq!([get_tool("Sorry (again)"), get_tool("好的(请稍等)")], [None, None]);
    }

    #[test]
    fn states_of_large_record_are_bounded() {
        let text = String::from_iter(('\u{4e00}'..'\u{5e00}').cycle().take(5_000));
        let actions = (0..300).map(|index| Step::with_observation(&text[3 * index..], &text)).collect();
        let states = StepStates::from_record(&Record { actions, ..build_record(&[], Status::Success) });
        assert_eq!(states.as_ref().unwrap().list_index_keys().len(), MAX_INDEX_KEYS);
        assert!(postcard::to_stdvec(&states).unwrap().len() < 45_000);
    }
}
