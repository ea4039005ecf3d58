//! Groups the failures that recur across records, regardless of task: step errors by operation and error, and
//! blamed steps by action.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    MAX_ALTERNATIVE_STEPS, MAX_CITED_RECORDS,
    blame::find_blamed_step,
    error_pattern::{compute_error_key, find_error_line, generalize_text, is_retry_of},
    find_recovery_steps,
    signature::ActionSignature,
};
use crate::{
    analysis::detect_step_errors,
    record::{Record, schema::TimestampSchema},
    text::{self, tokenizer::split_tokens},
};

/// The maximum number of characters of an action that `why` quotes. A longer one is named by its operation.
const MAX_QUOTED_ACTION_CHARS: usize = 60;
/// The factor by which the failures that are blamed on a step must outnumber its successes, if no record
/// states a reason or a correction.
const MIN_UNEXPLAINED_FAILURE_RATIO: u64 = 3;
/// The maximum number of characters reported of an action, an observation or a reason.
const MAX_EXCERPT_CHARS: usize = 300;

/// An error that one operation returned in more than one record, or a step on which more than one failure is
/// blamed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Recurring")]
pub struct RecurringDeadEnd {
    /// One sentence that says what failed and how. `…` stands for the words that vary between records.
    pub why: String,
    /// The action as it appears in the latest of those records.
    pub tried: String,
    /// Its error in that record. For a step without an error, the detail of the run's outcome or else its
    /// observation.
    #[serde(rename = "came_back")]
    pub observation: Option<String>,
    /// The latest reason that a person or a check gave.
    pub reason: Option<String>,
    /// The latest correction, or the steps by which a run recovered from the error.
    pub instead: Vec<String>,
    /// The number of records in which the error occurred and the same action never succeeded, or whose
    /// failure is blamed on the step.
    #[serde(rename = "died")]
    pub failure_count: u64,
    /// The number of records in which one of the failed actions is part of a success or a correction. A step
    /// may be right for one task and wrong for another.
    #[serde(rename = "worked")]
    pub success_count: u64,
    /// The time of the latest failure, if known.
    #[schemars(with = "Option<TimestampSchema>")]
    pub last: Option<Timestamp>,
    /// The ids of the latest records in which the step failed.
    pub records: Vec<String>,
}

/// The key of an action, which ignores its ids.
type ActionKey = Vec<u32>;

#[derive(Clone, PartialEq, Eq, Hash)]
enum GroupKey {
    StepError(Vec<u64>),
    BlamedAction(ActionKey),
}

/// The failures with one [`GroupKey`].
#[derive(Default)]
struct FailureGroup {
    dead_end: RecurringDeadEnd,
    action_keys: HashSet<ActionKey>,
    /// The words that all of the group's actions share.
    action_pattern: String,
    /// The words that all of the group's error lines share. Empty for a blamed action.
    error_pattern: String,
}

/// Groups failures and counts successes. Records must be added newest first.
#[derive(Default)]
pub(crate) struct FailureCounter {
    groups: HashMap<GroupKey, FailureGroup>,
    /// For each action, the ordinals of the records in which it is part of a success or a correction.
    successes: HashMap<ActionKey, Vec<usize>>,
    record_count: usize,
}

impl FailureCounter {
    /// Counts `record` at most once per group.
    pub(crate) fn add_record(&mut self, record: &Record) {
        if !record.is_served() || record.is_self_judged() {
            return;
        }
        self.record_count += 1;
        let (steps, step_errors) = (&record.actions, detect_step_errors(&record.actions));
        let error_free_steps =
            || steps.iter().zip(&step_errors).filter(|(_, is_error)| !**is_error).map(|(step, _)| step);
        let is_success = record.correction.is_empty() && record.get_successful_steps().is_some();
        for step in error_free_steps().filter(|_| is_success).chain(&record.correction) {
            self.successes.entry(to_action_key(&step.action)).or_default().push(self.record_count);
        }

        let error_free_actions: HashSet<_> = error_free_steps().map(|step| &step.action).collect();
        let errors = (0..steps.len())
            .filter(|&index| step_errors[index] && !error_free_actions.contains(&steps[index].action))
            .map(|index| (index, GroupKey::StepError(compute_error_key(&steps[index]))));
        let blamed = find_blamed_step(record)
            .map(|index| (index, GroupKey::BlamedAction(to_action_key(&steps[index].action))));
        let mut counted_keys = HashSet::new();
        for (index, key) in errors.chain(blamed) {
            let group = self.groups.entry(key.clone()).or_default();
            group.add_step(record, index, step_errors[index]);
            if counted_keys.insert(key) {
                group.count_record(record, index, step_errors[index]);
            }
        }
    }

    /// Returns the groups with more than one record. Those that fail often and rarely succeed come first.
    pub(crate) fn into_recurring(self) -> Vec<RecurringDeadEnd> {
        let mut dead_ends = Vec::new();
        for (key, group) in self.groups.into_iter().filter(|(_, group)| group.dead_end.failure_count > 1) {
            let successes = group.action_keys.iter().filter_map(|key| self.successes.get(key)).flatten();
            let success_count = successes.collect::<HashSet<_>>().len() as u64;
            let dead_end = RecurringDeadEnd { why: group.format_summary(), success_count, ..group.dead_end };
            let is_explained = matches!(key, GroupKey::StepError(_))
                || dead_end.reason.is_some()
                || !dead_end.instead.is_empty();
            if is_explained || dead_end.failure_count >= MIN_UNEXPLAINED_FAILURE_RATIO * success_count {
                dead_ends.push((is_explained, dead_end));
            }
        }
        let weight = |step: &RecurringDeadEnd| {
            step.failure_count.pow(2) as f64 / (step.failure_count + step.success_count) as f64
        };
        dead_ends.sort_by(|(is_a_explained, a), (is_b_explained, b)| {
            let by_weight = weight(b).total_cmp(&weight(a));
            is_b_explained
                .cmp(is_a_explained)
                .then(by_weight)
                .then_with(|| (&a.why, &a.tried).cmp(&(&b.why, &b.tried)))
        });
        dead_ends.into_iter().map(|(_, dead_end)| dead_end).collect()
    }
}

impl FailureGroup {
    /// Generalizes the group's patterns to cover the step of `record` at `index`.
    fn add_step(&mut self, record: &Record, index: usize, is_error: bool) {
        let step = &record.actions[index];
        let action = to_excerpt(&step.action);
        let error_line = if is_error { to_excerpt(find_error_line(step)) } else { String::new() };
        if self.action_keys.is_empty() {
            let detail = record.outcome.detail.as_deref().or(step.observation.as_deref());
            self.dead_end.observation =
                if is_error { Some(error_line.clone()) } else { detail.map(to_excerpt) };
            self.dead_end.tried = action.clone();
            (self.action_pattern, self.error_pattern) = (action, error_line);
        } else {
            self.action_pattern = generalize_text(&self.action_pattern, &action);
            self.error_pattern = generalize_text(&self.error_pattern, &error_line);
        }
        self.action_keys.insert(to_action_key(&step.action));
    }

    /// Counts `record`, in which the step at `index` failed.
    fn count_record(&mut self, record: &Record, index: usize, is_error: bool) {
        let dead_end = &mut self.dead_end;
        // The outcome's reason and the correction concern a step error only if the run ended with it.
        let is_cause = !is_error || index + 1 == record.actions.len();
        if is_cause && dead_end.reason.is_none() {
            dead_end.reason = record.outcome.reason.as_deref().map(to_excerpt);
        }
        if dead_end.instead.is_empty() && (is_cause || record.correction.is_empty()) {
            // A run that went on with a different action did not recover from the error.
            let steps = find_recovery_steps(record, index).filter(|steps| {
                !record.correction.is_empty()
                    || steps
                        .last()
                        .is_some_and(|last| is_retry_of(&last.action, &record.actions[index].action))
            });
            let steps = steps.unwrap_or_default();
            dead_end
                .instead
                .extend(steps.iter().take(MAX_ALTERNATIVE_STEPS).map(|step| to_excerpt(&step.action)));
        }
        dead_end.failure_count += 1;
        dead_end.last = dead_end.last.max((!record.undated).then_some(record.at));
        dead_end.records.extend((dead_end.records.len() < MAX_CITED_RECORDS).then(|| record.id.clone()));
    }

    fn format_summary(&self) -> String {
        let action = match split_tokens(&self.action_pattern).next() {
            Some(operation) if self.action_pattern.chars().count() > MAX_QUOTED_ACTION_CHARS => {
                format!("{} …", operation.text)
            }
            _ => self.action_pattern.clone(),
        };
        match (self.error_pattern.as_str(), &self.dead_end.reason, self.dead_end.instead.first()) {
            ("", Some(reason), _) => format!("`{action}` is blamed for failed runs: {reason}"),
            ("", None, Some(correction)) => format!("`{action}` was corrected to `{correction}`"),
            ("", None, None) => format!("`{action}` was the last change in failed runs"),
            (error, ..) => format!("`{action}` returned \"{error}\""),
        }
    }
}

fn to_action_key(action: &str) -> ActionKey {
    ActionSignature::from_action(action).into_key()
}

fn to_excerpt(text: &str) -> String {
    text::format_single_line(text, MAX_EXCERPT_CHARS)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{analysis::tests::build_record, record::Status};

    fn list_dead_ends(runs: &[(Status, &[&str])]) -> Vec<RecurringDeadEnd> {
        let mut counter = FailureCounter::default();
        runs.iter()
            .for_each(|&(status, lines)| counter.add_record(&build_record("id", "task", status, lines)));
        counter.into_recurring()
    }

    fn list_summaries(failed_steps: &[&str]) -> Vec<(String, u64)> {
        let runs: Vec<_> = failed_steps.chunks(1).map(|lines| (Status::Failure, lines)).collect();
        list_dead_ends(&runs).into_iter().map(|dead_end| (dead_end.why, dead_end.failure_count)).collect()
    }

    #[test]
    fn errors_group_by_operation_and_message_regardless_of_arguments() {
        let summaries = list_summaries(&[
            "reserve blue lamp => Error: lamp is out of stock in depot 4",
            "reserve kettle => Error: kettle is out of stock in depot 17",
            "reserve kettle => Error: the card has expired",
            "ship kettle => Error: kettle is out of stock in depot 17",
        ]);
        assert_eq!(
            summaries,
            [("`reserve …` returned \"Error: … is out of stock in depot …\"".to_owned(), 2)]
        );
    }

    #[test]
    fn multiline_output_groups_by_its_error_line_and_code() {
        let summaries = list_summaries(&[
            "python a.py => Traceback (most recent call last):\n  File \"a.py\"\nValueError: empty input",
            "python a.py => Traceback (most recent call last):\n  File \"b.py\"\nValueError: empty input",
            "python a.py => Traceback (most recent call last):\n  File \"a.py\"\nOSError: disk full",
            "curl host => HTTP 502",
            "curl host => HTTP 404",
        ]);
        assert_eq!(summaries, [("`python a.py` returned \"ValueError: empty input\"".to_owned(), 2)]);
    }

    #[test]
    fn alternative_is_a_retry_and_an_error_resolved_by_the_same_action_is_not_counted() {
        let error = "npm install => npm ERR! ERESOLVE";
        let dead_ends = list_dead_ends(&[
            (Status::Success, &[error, "git status => clean"]),
            (Status::Success, &[error, "npm install --force => added 3"]),
            (Status::Success, &[error, "npm install => added 3"]),
        ]);
        let [dead_end] = &dead_ends[..] else { panic!("expected one dead end: {dead_ends:?}") };
        assert_eq!((dead_end.failure_count, dead_end.success_count), (2, 1));
        assert_eq!(dead_end.instead, ["npm install --force"]);
    }

    #[test]
    fn unexplained_blame_is_listed_only_if_the_step_rarely_succeeds() {
        let (failure, success) =
            ((Status::Failure, &["restart it"][..]), (Status::Success, &["restart it"][..]));
        assert_eq!(
            list_dead_ends(&[failure, failure])[0].why,
            "`restart it` was the last change in failed runs"
        );
        assert_eq!(list_dead_ends(&[failure, failure, success]), []);
    }
}
