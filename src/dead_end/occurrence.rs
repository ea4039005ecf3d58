//! Finds a step in one record and classifies its result.

use super::{ActionQuery, SimilarRecord, blame::find_blamed_step, signature::ActionSignature};
use crate::{
    analysis::is_step_error,
    record::{Record, Status, Step},
    text::tokenizer::{hash_word, split_words},
};

/// The result of a step in one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StepResult {
    /// Every attempt returned an error, a refusal or no effect.
    Error,
    /// The step returned no error, but is blamed for the run's failure.
    CausedFailure,
    /// The step is part of a successful run or of a correction.
    InSuccess,
    /// The step returned no error in a run that did not succeed.
    NoError,
}

impl StepResult {
    /// Classifies an action of `record` that returned no error. `is_blamed` is called only if the run did not
    /// succeed as recorded.
    pub(crate) fn from_error_free_action(record: &Record, is_blamed: impl FnOnce() -> bool) -> Self {
        if record.outcome.status == Status::Success && record.correction.is_empty() {
            Self::InSuccess
        } else if is_blamed() {
            Self::CausedFailure
        } else {
            Self::NoError
        }
    }

    pub(crate) fn is_failure(self) -> bool {
        matches!(self, Self::Error | Self::CausedFailure)
    }
}

/// An occurrence of the queried step in a similar record.
pub(super) struct StepOccurrence<'a> {
    pub similar: &'a SimilarRecord,
    pub result: StepResult,
    /// The step's index in the record's actions, or in its correction if it was found there.
    pub step_index: usize,
    /// How many times the step had this result in the record.
    pub count: usize,
    /// Whether the record's task has the same words as the query's, and their contexts do not differ.
    pub same_task: bool,
    /// Whether the step followed the step that the caller has just taken.
    pub same_previous_step: bool,
}

impl<'a> StepOccurrence<'a> {
    pub(crate) fn from_record(
        similar: &'a SimilarRecord,
        query: &ActionQuery<'_>,
        signature: &ActionSignature,
    ) -> Option<Self> {
        let (record, task) = (&*similar.record, query.task);
        let same_task = split_words(&record.task).map(hash_word).eq(split_words(&task.task).map(hash_word))
            && record
                .context
                .as_ref()
                .zip(task.context.as_ref())
                .is_none_or(|(recorded, current)| recorded == current);
        let build_occurrence = |result, step_index, count, same_previous_step| Self {
            similar,
            result,
            step_index,
            count,
            same_task,
            same_previous_step,
        };
        if let Some(step_index) = record
            .correction
            .iter()
            .position(|step| ActionSignature::from_action(&step.action).is_equivalent_to(signature))
        {
            return Some(build_occurrence(StepResult::InSuccess, step_index, 1, false));
        }

        let steps = &record.actions;
        let is_match = |&index: &usize| {
            let candidate = signature
                .has_same_first_word(&steps[index].action)
                .then(|| ActionSignature::from_action(&steps[index].action));
            candidate.is_some_and(|candidate| {
                candidate.has_same_words(signature)
                    || candidate.is_equivalent_to(signature) && !is_step_error(&steps[index])
            })
        };
        let matches: Vec<_> = (0..steps.len()).filter(is_match).collect();
        let mut after_same_step = Vec::new();
        if let Some(previous_steps) = query.steps.filter(|_| !matches.is_empty()) {
            let (query_previous, mut record_previous, mut scanned_count) =
                (find_last_error_free_step(previous_steps), None, 0);
            for &index in &matches {
                (record_previous, scanned_count) =
                    (find_last_error_free_step(&steps[scanned_count..index]).or(record_previous), index);
                after_same_step.extend((record_previous == query_previous).then_some(index));
            }
        }
        let same_previous_step = !after_same_step.is_empty();
        let matches = if same_previous_step { after_same_step } else { matches };
        let Some(&step_index) = matches.iter().rfind(|&&index| !is_step_error(&steps[index])) else {
            return Some(build_occurrence(
                StepResult::Error,
                *matches.last()?,
                matches.len(),
                same_previous_step,
            ));
        };
        let result = StepResult::from_error_free_action(record, || {
            find_blamed_step(record).is_some_and(|index| {
                ActionSignature::from_action(&steps[index].action).is_equivalent_to(signature)
            })
        });
        // Without an observation, the absence of an error is unknown.
        let is_known = result != StepResult::NoError || steps[step_index].observation.is_some();
        is_known.then(|| build_occurrence(result, step_index, 1, same_previous_step))
    }

    pub(crate) fn record(&self) -> &'a Record {
        &self.similar.record
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.result.is_failure()
    }

    /// Whether its record has a reason, a retry date or a correction.
    pub(crate) fn is_explained(&self) -> bool {
        let Record { outcome, correction, .. } = self.record();
        outcome.reason.is_some() || outcome.retry_after.is_some() || !correction.is_empty()
    }

    /// Returns true if `self` happened after `other`. Undated records are ordered before all dated ones.
    pub(crate) fn is_later_than(&self, other: &Self) -> bool {
        self.similar.order_key() > other.similar.order_key()
    }
}

fn find_last_error_free_step(steps: &[Step]) -> Option<ActionSignature> {
    let last = steps.iter().rfind(|&step| !is_step_error(step))?;
    Some(ActionSignature::from_action(&last.action))
}
