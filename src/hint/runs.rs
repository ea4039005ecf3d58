//! Assigns the steps of the retrieved runs to classes, so that agreement between runs can be counted.

use std::{collections::BTreeSet, sync::Arc};

use super::{HintEvidence, entities::match_template, step_adapter::has_free_text_argument};
use crate::{
    analysis::{NormalizedAction, Trajectory, action_kind::is_lookup},
    record::{OutcomeSource, Record, Step},
    text::{
        is_prose,
        stems::hash_stem,
        stop_words::is_stop_word,
        tokenizer::{split_tokens, split_words},
        truncate_bytes,
    },
};

/// The number of steps that are classified at each end of a run.
const MAX_END_STEPS: usize = 60;
/// The number of leading bytes of a task or a reply whose words are compared.
const MAX_COMPARED_BYTES: usize = 2_000;

/// Identifies the steps that are the same action, apart from the entities of their tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StepClass {
    id: usize,
    /// True if the action changes state and is not part of a search.
    pub is_decisive: bool,
}

/// The actions or the correction of one record.
pub(super) struct ClassifiedRun<'a> {
    pub record: &'a Record,
    pub trajectory: Trajectory<'a>,
    /// The index and class of each action, in order. Messages and thoughts have no class.
    pub actions: Vec<(usize, StepClass)>,
    pub task_stems: BTreeSet<u32>,
    /// True if the task is the current task, apart from numbers and the arguments of the steps.
    pub has_same_template: bool,
    pub is_uncertain: bool,
    /// True if the user replied before the first mutating step, so that the task is only part of the request.
    pub is_dialogue: bool,
}

/// Runs, best match first.
pub(super) type RunGroup<'a> = Vec<&'a ClassifiedRun<'a>>;

impl ClassifiedRun<'_> {
    pub(super) fn is_in(&self, group: &[&ClassifiedRun]) -> bool {
        group.iter().any(|other| std::ptr::eq(other.trajectory.steps, self.trajectory.steps))
    }

    /// Returns true if the steps are the actions of a failure, and not its correction.
    pub(super) fn is_failure(&self) -> bool {
        self.record.is_failure() && !self.trajectory.is_correction()
    }

    /// Returns the actions that returned no step error.
    pub(super) fn list_completed_actions(&self) -> impl DoubleEndedIterator<Item = (usize, StepClass)> {
        self.actions.iter().copied().filter(|&(index, _)| !self.trajectory.step_errors[index])
    }

    pub(super) fn list_decisive_actions(&self) -> impl DoubleEndedIterator<Item = (usize, StepClass)> {
        self.list_completed_actions().filter(|(_, class)| class.is_decisive)
    }

    /// Returns the actions that returned a step error.
    pub(super) fn list_failed_actions(&self) -> impl Iterator<Item = (usize, StepClass)> {
        self.actions.iter().copied().filter(|&(index, _)| self.trajectory.step_errors[index])
    }

    pub(super) fn has_completed(&self, class: StepClass) -> bool {
        self.list_completed_actions().any(|(_, other)| other == class)
    }

    /// Returns true if only a model reported the outcome of these steps.
    pub(super) fn is_self_judged(&self) -> bool {
        !self.trajectory.is_correction() && self.record.outcome.source == OutcomeSource::SelfJudged
    }
}

/// The successful and the failed runs for one task, each best match first.
pub(super) struct ClassifiedEvidence<'a> {
    pub evidence: &'a HintEvidence,
    pub task_stems: BTreeSet<u32>,
    pub successes: Vec<ClassifiedRun<'a>>,
    pub failures: Vec<ClassifiedRun<'a>>,
}

impl<'a> ClassifiedEvidence<'a> {
    pub(super) fn new(evidence: &'a HintEvidence) -> Self {
        let to_run = |trajectory: Trajectory<'a>| {
            // In a dialogue, the user answers a message before the first change, or several messages.
            let steps = trajectory.actions.iter().zip(trajectory.steps);
            let is_answered = |(action, step): &(&NormalizedAction, &Step)| {
                action.is_non_action && step.observation.is_some() && is_prose(&step.action)
            };
            let is_dialogue =
                steps.clone().take_while(|(action, _)| !action.is_mutating()).any(|step| is_answered(&step))
                    || steps.filter(is_answered).count() > 1;
            ClassifiedRun {
                record: trajectory.record,
                actions: Vec::new(),
                task_stems: collect_stems(trajectory.record.get_matched_text()),
                has_same_template: !is_dialogue && match_template(&trajectory, &evidence.task).is_some(),
                is_uncertain: evidence.loose_matches.contains(&trajectory.record.id),
                is_dialogue,
                trajectory,
            }
        };
        let successes = select_independent_records(evidence.list_usable_successes());
        let mut runs: Vec<_> = successes.filter_map(Trajectory::from_successful_steps).map(to_run).collect();
        let success_count = runs.len();
        let failures = select_independent_records(evidence.list_usable_failures());
        runs.extend(failures.map(|record| to_run(Trajectory::new(record, &record.actions))));
        classify_steps(&mut runs);
        Self {
            evidence,
            task_stems: collect_stems(evidence.task.get_matched_text()),
            failures: runs.split_off(success_count),
            successes: runs,
        }
    }
}

/// Omits each uncorrected record that looked up the same identifier as a better match. Repeated attempts at
/// one order or booking would otherwise count as agreement.
fn select_independent_records<'a>(
    records: impl Iterator<Item = &'a Arc<Record>>,
) -> impl Iterator<Item = &'a Record> {
    let mut seen_lookups = BTreeSet::new();
    records.map(Arc::as_ref).filter(move |record| {
        let actions = record.actions.iter().take(MAX_END_STEPS).map(|step| step.action.as_str());
        let has_identifier =
            |action: &&str| split_tokens(action).take(16).any(|token| token.is_identifier(action));
        let lookups: BTreeSet<_> =
            actions.filter(|action| is_lookup(action)).filter(has_identifier).collect();
        let is_independent = seen_lookups.is_disjoint(&lookups);
        seen_lookups.extend(lookups);
        is_independent || !record.correction.is_empty()
    })
}

/// What two steps must share to be in one class.
#[derive(PartialEq)]
enum StepSignature {
    /// The stems of a reply, without names, numbers and the words of its task.
    Reply(BTreeSet<u32>),
    /// The verb of a call whose argument is free text.
    Verb(u64),
    /// The steps are compared by `NormalizedAction::matches_action`.
    Command,
}

fn get_signature(run: &ClassifiedRun, index: usize) -> StepSignature {
    let action = &run.trajectory.steps[index].action;
    if is_prose(action) {
        let words = list_content_words(action).filter(|word| !word.starts_with(char::is_uppercase));
        StepSignature::Reply(words.map(hash_stem).collect())
    } else if run.trajectory.steps.len() > 1 && has_free_text_argument(action) {
        StepSignature::Verb(run.trajectory.actions[index].verb_key)
    } else {
        StepSignature::Command
    }
}

/// Fills in the `actions` of each of `runs`.
fn classify_steps(runs: &mut [ClassifiedRun]) {
    // The run index, step index and signature of the first step of each class.
    let mut representatives: Vec<(usize, usize, StepSignature)> = Vec::new();
    // Positive for a class if more than three quarters of its steps are decisive.
    let mut decisive_margins: Vec<isize> = Vec::new();
    for run_index in 0..runs.len() {
        let step_count = runs[run_index].trajectory.steps.len();
        for index in (0..step_count).filter(|&index| index.min(step_count - 1 - index) < MAX_END_STEPS) {
            let (run, action) = (&runs[run_index], &runs[run_index].trajectory.actions[index]);
            if action.is_non_action {
                continue;
            }
            let signature = get_signature(run, index);
            let id = representatives.iter().position(|(other_run, other_index, other_signature)| {
                let other_run = &runs[*other_run];
                match (&signature, other_signature) {
                    (StepSignature::Command, StepSignature::Command) => {
                        action.matches_action(&other_run.trajectory.actions[*other_index])
                    }
                    (StepSignature::Reply(stems), StepSignature::Reply(other_stems)) => {
                        stems.difference(other_stems).all(|stem| run.task_stems.contains(stem))
                            && other_stems.difference(stems).all(|stem| other_run.task_stems.contains(stem))
                    }
                    _ => signature == *other_signature,
                }
            });
            let id = id.unwrap_or_else(|| {
                representatives.push((run_index, index, signature));
                decisive_margins.push(0);
                representatives.len() - 1
            });
            decisive_margins[id] += if action.is_mutating() && !action.is_incidental() { 1 } else { -3 };
            runs[run_index].actions.push((index, StepClass { id, is_decisive: false }));
        }
    }
    for (_, class) in runs.iter_mut().flat_map(|run| &mut run.actions) {
        class.is_decisive = decisive_margins[class.id] > 0;
    }
}

/// Returns the words of `text` that are neither stop words nor contain a digit.
pub(super) fn list_content_words(text: &str) -> impl Iterator<Item = &str> {
    split_words(truncate_bytes(text, MAX_COMPARED_BYTES))
        .filter(|word| word.len() > 1 && !is_stop_word(word) && !word.contains(|c: char| c.is_ascii_digit()))
}

fn collect_stems(text: &str) -> BTreeSet<u32> {
    list_content_words(text).map(hash_stem).collect()
}

/// Returns how many of `runs` satisfy `predicate`.
pub(super) fn count_runs(runs: &[&ClassifiedRun], predicate: impl Fn(&ClassifiedRun) -> bool) -> usize {
    runs.iter().filter(|run| predicate(run)).count()
}

/// Groups `items` by `get_key`. Groups and their items keep the order of first occurrence.
pub(super) fn group_by_key<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut keys, mut groups) = (Vec::new(), Vec::<Vec<T>>::new());
    for item in items {
        let key = get_key(&item);
        match keys.iter().position(|other| *other == key) {
            Some(index) => groups[index].push(item),
            None => {
                keys.push(key);
                groups.push(vec![item]);
            }
        }
    }
    groups
}
