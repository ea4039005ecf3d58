//! Finds the step that caused a run to fail.

use super::signature::ActionSignature;
use crate::{analysis::Trajectory, record::Record, text::tokenizer};

/// A run with more mutating steps than this is not blamed on one of them unless it has a correction.
const MAX_BLAMABLE_STEPS: usize = 6;

/// Returns the index of the step that a failed run is blamed on, if it can be determined: the mutating step
/// that the outcome's reason names, or else the last one. Steps that the correction keeps are excluded.
pub(crate) fn find_blamed_step(record: &Record) -> Option<usize> {
    if !record.is_failure() {
        return None;
    }
    let trajectory = Trajectory::new(record, &record.actions);
    let mut mutating_steps: Vec<_> = (0..record.actions.len())
        .filter(|&index| trajectory.actions[index].is_mutating() && !trajectory.step_errors[index])
        .collect();
    if record.correction.is_empty() {
        // A final step error already explains the failure, and a run with partial credit was partly correct.
        let ends_with_error = trajectory.step_errors.last() == Some(&true);
        if ends_with_error || mutating_steps.len() > MAX_BLAMABLE_STEPS || record.outcome.credit() > Some(0.0)
        {
            return None;
        }
    }
    mutating_steps.drain(..mutating_steps.len().saturating_sub(MAX_BLAMABLE_STEPS));
    let correction_signatures: Vec<_> =
        record.correction.iter().map(|step| ActionSignature::from_action(&step.action)).collect();
    mutating_steps.retain(|&index| {
        let action = &trajectory.actions[index];
        let is_exploratory =
            action.is_incidental() || action.has_only_references() && trajectory.is_routine(action);
        !is_exploratory
            && !correction_signatures.iter().any(|candidate| {
                candidate.is_equivalent_to(&ActionSignature::from_action(&record.actions[index].action))
            })
    });
    let (outcome, last) = (&record.outcome, *mutating_steps.last()?);
    // The run may just have stopped, after a step that referred to an earlier observation and got a normal
    // response.
    let is_unexplained = outcome.reason.is_none() && outcome.detail.is_none() && record.correction.is_empty();
    if is_unexplained
        && trajectory.actions[last].has_only_references()
        && record.actions[last].observation.is_some()
    {
        return None;
    }
    let reason = outcome.reason.as_deref().unwrap_or_default();
    let is_named_in_reason =
        |&&index: &&usize| tokenizer::contains_token(reason, trajectory.actions[index].verb_key);
    Some(mutating_steps.iter().rfind(is_named_in_reason).copied().unwrap_or(last))
}
