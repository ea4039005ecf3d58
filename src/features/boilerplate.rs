//! Learns which fragments recur across a project's unrelated tasks.
//!
//! Frequency alone cannot distinguish a disclaimer from a common error. A fragment is boilerplate if it
//! usually occurs with a rarer fragment that can identify the task, and the tasks that contain it were solved
//! in different ways.

use std::collections::{HashMap, HashSet};

use super::{
    TaskFingerprint,
    fingerprint::{FragmentFeatures, ResponseSignature},
};
use crate::text::{fragment::FragmentSalience, tokenizer::combine_hashes};

/// The number of tasks with different content in which a fragment must recur.
const MIN_UNRELATED_TASKS: usize = 3;
/// Two tasks suffice if they share at least this many words, and at least twice as many as are not shared.
const MIN_TEMPLATE_WORDS: usize = 30;
/// The minimum word count of a fragment that can identify a task.
const MIN_CONTENT_WORDS: u8 = 3;

/// The template hashes of a project's boilerplate fragments, each with the number of tasks that contain it.
#[derive(Clone, Debug, Default)]
pub(crate) struct BoilerplateSet(HashMap<u32, u32>);

/// Statistics of the tasks that contain one recurring fragment.
#[derive(Default)]
struct FragmentRecurrence {
    /// The template hash of the rarest fragment of each task that has a rarer one.
    rarer_fragments: Vec<u32>,
    /// True if one of the tasks is mostly a template.
    is_in_template: bool,
    responses: Vec<ResponseSignature>,
}

impl BoilerplateSet {
    /// Learns from the fingerprints of a project's recent tasks.
    pub(crate) fn from_fingerprints<'a>(fingerprints: impl IntoIterator<Item = &'a TaskFingerprint>) -> Self {
        // Repeats of one task, such as its attempts, are counted once.
        let mut fingerprints: Vec<_> = fingerprints.into_iter().collect();
        fingerprints.sort_by_key(|task| !matches!(task.response, ResponseSignature::Procedure(_)));
        let mut seen_tasks = HashSet::new();
        fingerprints.retain(|task| {
            seen_tasks.insert(task.fragments.iter().map(|it| it.template).fold(0, combine_hashes))
        });

        let mut task_counts = HashMap::<u32, u32>::new();
        for fragment in fingerprints.iter().flat_map(|task| list_distinct(task)) {
            *task_counts.entry(fragment.template).or_default() += 1;
        }
        let mut recurrences = HashMap::<u32, FragmentRecurrence>::new();
        for task in fingerprints {
            let counted: Vec<_> = list_distinct(task).map(|it| (it, task_counts[&it.template])).collect();
            let is_template = is_mostly_template(&counted);
            let rarest_by_salience = find_rarest_by_salience(&counted);
            for &(fragment, task_count) in counted.iter().filter(|(_, task_count)| *task_count > 1) {
                let recurrence = recurrences.entry(fragment.template).or_default();
                recurrence.responses.push(task.response);
                let rarer =
                    rarest_by_salience[fragment.salience as usize].filter(|rarest| rarest.0 < task_count);
                recurrence.rarer_fragments.extend(rarer.map(|(_, template)| template));
                recurrence.is_in_template |= is_template;
            }
        }
        let learned = recurrences.into_iter().filter_map(|(template, mut recurrence)| {
            recurrence.is_boilerplate().then(|| (template, task_counts[&template]))
        });
        Self(learned.collect())
    }

    /// Returns the number of tasks that contain `fragment`, or `None` if it is not boilerplate.
    pub(super) fn get_task_count(&self, fragment: &FragmentFeatures) -> Option<u32> {
        self.0.get(&fragment.template).copied()
    }
}

impl FragmentRecurrence {
    fn is_boilerplate(&mut self) -> bool {
        let (task_count, dominated_count) = (self.responses.len(), self.rarer_fragments.len());
        self.rarer_fragments.sort_unstable();
        self.rarer_fragments.dedup();
        let min_unrelated_tasks = if self.is_in_template { 2 } else { MIN_UNRELATED_TASKS };
        if dominated_count * 2 <= task_count || self.rarer_fragments.len() < min_unrelated_tasks {
            return false;
        }
        self.responses.retain(|response| *response != ResponseSignature::Failed);
        let get_procedure = |response: &ResponseSignature| match response {
            ResponseSignature::Procedure(procedure) => Some(*procedure),
            _ => None,
        };
        let mut procedures: Vec<_> = self.responses.iter().filter_map(get_procedure).collect();
        procedures.sort_unstable();
        let largest_group = procedures.chunk_by(|a, b| a == b).map(<[u32]>::len).max().unwrap_or(1);
        // With few distinct procedures the most frequent one is often a majority, so a large enough number of
        // exceptions also suffices.
        let exception_count = self.responses.len().saturating_sub(largest_group);
        exception_count >= largest_group.min(MIN_UNRELATED_TASKS).max(largest_group / 10)
    }
}

/// Returns the fragments of `task`, omitting those with the same template as an earlier one.
fn list_distinct(task: &TaskFingerprint) -> impl Iterator<Item = &FragmentFeatures> {
    let is_first = |&(index, fragment): &(usize, &FragmentFeatures)| {
        task.fragments[..index].iter().all(|earlier| earlier.template != fragment.template)
    };
    task.fragments.iter().enumerate().filter(is_first).map(|(_, fragment)| fragment)
}

/// Returns, for each salience, the task count and template of the rarest content fragment that can replace a
/// fragment of that salience.
fn find_rarest_by_salience(counted: &[(&FragmentFeatures, u32)]) -> [Option<(u32, u32)>; 5] {
    std::array::from_fn(|salience| {
        let content = counted.iter().filter(|(fragment, _)| {
            // Any line that describes a failure can replace an error that does not determine the repair.
            let min_salience = match fragment.has_flag(FragmentFeatures::IN_LOG) {
                true => FragmentSalience::ErrorDetail as usize,
                false => salience.max(FragmentSalience::Body as usize),
            };
            fragment.salience as usize >= min_salience
                && fragment.word_count >= MIN_CONTENT_WORDS
                && fragment.has_flag(FragmentFeatures::HAS_CONTENT)
        });
        content.map(|(fragment, task_count)| (*task_count, fragment.template)).min()
    })
}

fn is_mostly_template(counted: &[(&FragmentFeatures, u32)]) -> bool {
    let count_body_words = |is_shared: bool| -> usize {
        let body = counted.iter().filter(|(fragment, task_count)| {
            fragment.salience == FragmentSalience::Body
                && !fragment.has_flag(FragmentFeatures::IN_LOG)
                && (*task_count > 1) == is_shared
        });
        body.map(|(fragment, _)| usize::from(fragment.word_count)).sum()
    };
    count_body_words(true) >= MIN_TEMPLATE_WORDS.max(2 * count_body_words(false))
}
