//! Weighs the records in which a step failed against those in which it did not.

use super::{
    SimilarRecord,
    occurrence::{StepOccurrence, StepResult},
    signature::ActionSignature,
};
use crate::{analysis::Trajectory, features::MINILM_THRESHOLDS, record::Record};

/// A record's weight falls by a factor of e for each decrease of this size in its match score.
const DISTANCE_DECAY: f32 = 0.08;
/// The factor by which a step's failures must outweigh its successes if the best precedent contains the step.
const FAILURE_RATIO_IF_IN_PRECEDENT: f32 = 10.0;
/// The factor if the best precedent contains the correction of the step.
const FAILURE_RATIO_IF_CORRECTED: f32 = 0.1;
/// The factor if the best precedent contains neither.
const DEFAULT_FAILURE_RATIO: f32 = 2.0;
/// An error after at least this many steps may be due to a prerequisite that those steps omitted.
const MIN_PREREQUISITE_STEPS: usize = 2;

/// Returns true if a later record in `occurrences` contradicts `failure` in a comparable situation.
pub(super) fn is_superseded(failure: &StepOccurrence<'_>, occurrences: &[StepOccurrence<'_>]) -> bool {
    let contradictions = || occurrences.iter().filter(|other| contradicts_failure(other, failure));
    // If successes and failures alternate, a further success on a merely similar task is no new evidence.
    let is_new_evidence = contradictions().all(|contradiction| {
        occurrences.iter().all(|other| !other.is_failure() || contradiction.is_later_than(other))
    });
    contradictions().filter(|other| other.is_later_than(failure)).any(|other| {
        let is_as_similar = is_new_evidence && other.similar.match_score >= failure.similar.match_score;
        let is_paraphrase = is_new_evidence
            && other.similar.match_score >= MINILM_THRESHOLDS.paraphrase
            && other.record().context == failure.record().context
            && other.same_previous_step >= failure.same_previous_step;
        match failure.result {
            _ if is_paraphrase => true,
            StepResult::Error => get_context_match(other) >= get_context_match(failure),
            _ => {
                other.same_task
                    || other.record().task == failure.record().task
                    || is_as_similar && !failure.same_task
            }
        }
    })
}

/// Returns true if `other` is part of a success, or returned no error where `failure` returned one.
pub(super) fn contradicts_failure(other: &StepOccurrence<'_>, failure: &StepOccurrence<'_>) -> bool {
    other.result == StepResult::InSuccess
        || other.result == StepResult::NoError && failure.result == StepResult::Error
}

/// Returns a sort key for how closely the situation of `occurrence` matches the query's.
fn get_context_match(occurrence: &StepOccurrence<'_>) -> (bool, bool) {
    (occurrence.same_task, occurrence.same_previous_step)
}

/// Returns true if the step errors among `failures` are expected to recur. Only the occurrences with the best
/// context match decide.
pub(super) fn errors_would_recur(
    failures: &[&StepOccurrence<'_>],
    occurrences: &[StepOccurrence<'_>],
    similar_records: &[SimilarRecord],
    signature: &ActionSignature,
    task: &Record,
) -> bool {
    let failures: Vec<_> = failures.iter().filter(|failure| failure.result == StepResult::Error).collect();
    let Some(&&best) =
        failures.iter().max_by_key(|failure| (get_context_match(failure), failure.similar.order_key()))
    else {
        return false;
    };
    let contradictions = || occurrences.iter().filter(|other| contradicts_failure(other, best));
    let run_count = failures.iter().filter(|failure| failure.same_task == best.same_task).count();
    if contradictions().any(|contradiction| get_context_match(contradiction) > get_context_match(best))
        || !best.same_task && contradictions().count() >= run_count
    {
        return false;
    }
    let record = best.record();
    if run_count > 1
        || best.is_explained()
        || best.step_index < MIN_PREREQUISITE_STEPS
        || best.same_task && best.same_previous_step
    {
        return true;
    }
    // A single error does not make a dead end of a step that may only have run too early.
    let is_used_by_successes = || {
        let trajectory = Trajectory::new(record, &record.actions);
        let mut successes =
            similar_records.iter().filter_map(|similar| Trajectory::from_successful_steps(&similar.record));
        successes.any(|success| success.find_action(&trajectory.actions[best.step_index]).is_some())
    };
    contradictions().next().is_none()
        && !((!best.same_task || signature.shares_argument_with(&task.task)) && is_used_by_successes())
}

/// Returns true if the runs whose failure is blamed on the step outweigh those in which it succeeded.
pub(super) fn failures_outweigh_successes(
    failures: &[&StepOccurrence<'_>],
    occurrences: &[StepOccurrence<'_>],
    precedent: Option<&Record>,
    signature: &ActionSignature,
) -> bool {
    let failures = || failures.iter().copied().filter(|failure| failure.result == StepResult::CausedFailure);
    let successes = || occurrences.iter().filter(|other| other.result == StepResult::InSuccess);
    if failures().any(|failure| failure.same_task) {
        return true;
    } else if successes().any(|success| success.same_task) {
        return false;
    }
    let weight =
        |occurrence: &StepOccurrence<'_>| ((occurrence.similar.match_score - 1.0) / DISTANCE_DECAY).exp();
    let precedent_contains = |expected: &ActionSignature| {
        let steps = precedent.and_then(Record::get_successful_steps).unwrap_or_default();
        steps.iter().any(|step| {
            expected.has_same_first_word(&step.action)
                && ActionSignature::from_action(&step.action).is_equivalent_to(expected)
        })
    };
    let mut corrections = failures().filter_map(|failure| failure.record().correction.last());
    let required_ratio = if precedent_contains(signature) {
        FAILURE_RATIO_IF_IN_PRECEDENT
    } else if corrections.any(|step| precedent_contains(&ActionSignature::from_action(&step.action))) {
        FAILURE_RATIO_IF_CORRECTED
    } else {
        DEFAULT_FAILURE_RATIO
    };
    // With at most one success the ranking is unreliable, so the more similar record decides.
    let required_ratio = if successes().count() > 1 { required_ratio } else { 1.0 };
    failures().map(weight).sum::<f32>() > required_ratio * successes().map(weight).sum::<f32>()
}
