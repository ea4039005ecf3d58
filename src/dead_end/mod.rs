//! Decides whether an action is a dead end: a step that failed in records of similar tasks. Everything here
//! is a pure function of the records.
//!
//! [`evaluate_action`] finds the step's result in each record (`occurrence`), drops the expired failures, and
//! weighs the rest against the successes (`decision`). `docs/internals/dead-ends.md` describes the rules.

mod blame;
mod decision;
mod error_pattern;
mod flaky;
mod occurrence;
mod recurring;
mod signature;
#[cfg(test)]
mod tests;

use std::{cmp::Reverse, sync::Arc};

pub(crate) use blame::find_blamed_step;
use jiff::Timestamp;
use occurrence::{StepOccurrence, StepResult};
pub(crate) use recurring::FailureCounter;
pub use recurring::RecurringDeadEnd;
use schemars::JsonSchema;
use serde::Serialize;
use signature::ActionSignature;

use crate::{
    analysis::{Trajectory, redundancy},
    record::{Record, Step, schema::TimestampSchema},
};

/// The maximum number of records that one decision cites.
const MAX_CITED_RECORDS: usize = 5;
/// The maximum number of steps reported as an alternative to a dead end.
const MAX_ALTERNATIVE_STEPS: usize = 8;

/// An action that an agent is about to take, with its task.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ActionQuery<'a> {
    /// The task, with its context, conditions and time.
    pub task: &'a Record,
    /// The steps taken so far, if the caller gave them.
    pub steps: Option<&'a [Step]>,
    /// The action to evaluate.
    pub action: &'a str,
}

/// The record of a similar task.
#[derive(Clone, Debug)]
pub(crate) struct SimilarRecord {
    /// The record, without thoughts.
    pub record: Arc<Record>,
    /// The record's sequence number in insertion order.
    pub number: u64,
    /// How well its task matches the query's, on the scale of a cosine.
    pub match_score: f32,
    /// Whether its date is in the future. If so, it is ordered before every other record.
    pub is_future_dated: bool,
}

/// The evidence that a step is a dead end.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct DeadEndEvidence {
    /// The action as it appears in the first cited record.
    pub tried: String,
    /// The step's observation, or else the detail of its run's outcome.
    #[serde(rename = "came_back")]
    pub observation: Option<String>,
    /// The reason for the failure, as stated by a person or a check.
    pub reason: Option<String>,
    /// How many times the step failed in the records that were read.
    pub times: usize,
    /// The time of the latest failure, if known.
    #[schemars(with = "Option<TimestampSchema>")]
    pub last: Option<Timestamp>,
    /// The time after which the step may be retried.
    #[schemars(with = "Option<TimestampSchema>")]
    pub retry_after: Option<Timestamp>,
    /// The steps that succeeded instead.
    pub instead: Option<AlternativeSteps>,
}

/// Steps that succeeded where another step failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Instead")]
pub struct AlternativeSteps {
    /// The id of the record that they come from.
    pub record: String,
    /// The actions, as they appear in that record.
    pub steps: Vec<String>,
}

/// A failure that no longer counts as evidence of a dead end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Lapsed")]
pub struct ExpiredFailure {
    /// The id of its record.
    pub record: String,
    /// Why it no longer counts.
    pub why: ExpiryReason,
}

/// The reason why a failure no longer counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Lapse")]
pub enum ExpiryReason {
    /// The step has since succeeded in a situation that is at least as similar.
    LaterSuccess,
    /// Its `retry_after` date has passed.
    RetryAfter,
    /// A condition that was recorded with it differs from the caller's.
    OtherConditions,
    /// It failed once, with no reason or correction, after succeeding repeatedly on the same task.
    IsolatedFailure,
}

/// The result of evaluating an [`ActionQuery`].
#[derive(Clone, Debug, Default)]
pub(crate) struct DeadEndDecision {
    /// `Some` if the step is a dead end.
    pub evidence: Option<DeadEndEvidence>,
    /// The records in which the step failed, most similar first.
    pub records: Vec<SimilarRecord>,
    /// The expired failures. Empty if the step is a dead end.
    pub expired: Vec<ExpiredFailure>,
}

/// Decides whether `query.action` is a dead end, given `similar_records`. `precedent` is the record that
/// retrieval ranks first.
pub(crate) fn evaluate_action(
    query: &ActionQuery<'_>,
    similar_records: &[SimilarRecord],
    precedent: Option<&Record>,
) -> DeadEndDecision {
    let (task, signature) = (query.task, ActionSignature::from_action(query.action));
    let precedent = precedent.filter(|record| is_usable_evidence(record));
    let occurrences = similar_records.iter().filter(|similar| is_usable_evidence(&similar.record));
    let mut occurrences: Vec<_> =
        occurrences.filter_map(|similar| StepOccurrence::from_record(similar, query, &signature)).collect();
    // A success under other conditions, or with a future date, contradicts no failure.
    occurrences.retain(|occurrence| {
        occurrence.is_failure()
            || !(occurrence.record().has_different_conditions(task) || occurrence.similar.is_future_dated)
    });
    occurrences.sort_by(|a, b| {
        let by_context_match = (b.same_task, b.same_previous_step).cmp(&(a.same_task, a.same_previous_step));
        by_context_match
            .then(b.similar.match_score.total_cmp(&a.similar.match_score))
            .then(b.similar.order_key().cmp(&a.similar.order_key()))
    });

    let (mut failures, mut expired) = (Vec::new(), Vec::new());
    for failure in occurrences.iter().filter(|occurrence| occurrence.is_failure()) {
        let record = failure.record();
        let expiry_checks = [
            (record.has_different_conditions(task), ExpiryReason::OtherConditions),
            (record.outcome.retry_after.is_some_and(|date| date <= task.at), ExpiryReason::RetryAfter),
            (decision::is_superseded(failure, &occurrences), ExpiryReason::LaterSuccess),
        ];
        match expiry_checks.into_iter().find(|&(applies, _)| applies) {
            Some((_, reason)) => expired.push(ExpiredFailure { record: record.id.clone(), why: reason }),
            None => failures.push(failure),
        }
    }
    if let Some(index) = flaky::find_isolated_failure(&failures, &occurrences) {
        expired.insert(
            0,
            ExpiredFailure {
                record: failures.remove(index).record().id.clone(),
                why: ExpiryReason::IsolatedFailure,
            },
        );
    }
    let errors_recur =
        decision::errors_would_recur(&failures, &occurrences, similar_records, &signature, task);
    let blame_holds = decision::failures_outweigh_successes(&failures, &occurrences, precedent, &signature);
    failures.retain(|failure| if failure.result == StepResult::Error { errors_recur } else { blame_holds });
    expired.truncate(if failures.is_empty() { MAX_CITED_RECORDS } else { 0 });
    DeadEndDecision {
        evidence: build_evidence(&failures, precedent, &signature),
        records: failures.iter().take(MAX_CITED_RECORDS).map(|failure| failure.similar.clone()).collect(),
        expired,
    }
}

impl SimilarRecord {
    fn order_key(&self) -> (Option<Timestamp>, bool, u64) {
        let is_dated = !self.record.undated && !self.is_future_dated;
        (is_dated.then_some(self.record.at), !self.is_future_dated, self.number)
    }
}

/// Returns true if `record` can be served and its outcome is not self-judged. A model's own evaluation is no
/// evidence for or against a step.
fn is_usable_evidence(record: &Record) -> bool {
    record.is_served() && !record.is_self_judged()
}

fn build_evidence(
    failures: &[&StepOccurrence<'_>],
    precedent: Option<&Record>,
    signature: &ActionSignature,
) -> Option<DeadEndEvidence> {
    let first = failures.first()?;
    let (step, outcome) = (&first.record().actions[first.step_index], &first.record().outcome);
    let mut by_time = failures.to_vec();
    by_time.sort_by_key(|failure| Reverse(failure.similar.order_key()));
    let precedent_alternative = precedent.and_then(|record| {
        Some((record, find_precedent_steps(record, record.get_successful_steps()?, signature)?))
    });
    let alternative = failures
        .iter()
        .find_map(|failure| {
            Some((failure.record(), find_recovery_steps(failure.record(), failure.step_index)?))
        })
        .or(precedent_alternative);
    Some(DeadEndEvidence {
        tried: step.action.clone(),
        observation: step.observation.clone().or_else(|| outcome.detail.clone()),
        reason: failures
            .iter()
            .take(MAX_CITED_RECORDS)
            .find_map(|failure| failure.record().outcome.reason.clone()),
        times: failures.iter().map(|failure| failure.count).sum(),
        last: by_time.first().and_then(|failure| failure.similar.order_key().0),
        retry_after: by_time.first().and_then(|failure| failure.record().outcome.retry_after),
        instead: alternative.filter(|(_, steps)| !steps.is_empty()).map(|(record, steps)| AlternativeSteps {
            record: record.id.clone(),
            steps: steps[steps.len().saturating_sub(MAX_ALTERNATIVE_STEPS)..]
                .iter()
                .map(|s| s.action.clone())
                .collect(),
        }),
    })
}

/// Returns the correction of `record`, or else the steps by which that run recovered from the step at
/// `step_index` and succeeded.
fn find_recovery_steps(record: &Record, step_index: usize) -> Option<Vec<&Step>> {
    if !record.correction.is_empty() {
        return Some(record.correction.iter().collect());
    }
    let trajectory = Trajectory::from_successful_steps(record)?;
    let mut recoveries = redundancy::find_recoveries(&trajectory, true).into_iter();
    let recovery = recoveries
        .find(|recovery| recovery.error_step <= step_index && recovery.steps.last() > Some(&step_index))?;
    Some(recovery.steps.into_iter().map(|index| &record.actions[index]).collect())
}

/// Returns the mutating steps among a precedent's `steps`, or `None` if one of them is equivalent to
/// `signature`.
fn find_precedent_steps<'a>(
    record: &'a Record,
    steps: &'a [Step],
    signature: &ActionSignature,
) -> Option<Vec<&'a Step>> {
    let mutating_steps: Vec<_> =
        Trajectory::new(record, steps).list_mutating_steps().into_iter().map(|index| &steps[index]).collect();
    mutating_steps
        .iter()
        .all(|step| !ActionSignature::from_action(&step.action).is_equivalent_to(signature))
        .then_some(mutating_steps)
}
