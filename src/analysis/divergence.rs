//! Finds and describes the step at which a failed run diverges from a successful one.

use super::{NormalizedAction, Trajectory};
use crate::text::excerpt::select_line_excerpt;

/// How a failure differs from a successful reference trajectory. `step` indexes the failure; the other fields
/// index the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Divergence {
    /// `step` returned an error because `required_step` had not been performed before it.
    SkippedPrerequisite { step: usize, required_step: usize },
    /// `step` is an action that the reference does not contain.
    UnexpectedAction { step: usize, expected_step: Option<usize> },
    /// `step` returned an error that the run never resolved.
    UnresolvedError { step: usize },
    /// The run never performed `required_step`.
    MissingAction { step: usize, required_step: usize },
    /// `step` is the same action as `expected_step`, with different arguments.
    DifferentArguments { step: usize, expected_step: usize },
}

impl Divergence {
    /// Compares `failure` with `reference`. An action that occurs in one of `agreeing_peers` is not
    /// unexpected.
    pub(crate) fn find_divergence(
        failure: &Trajectory,
        reference: Option<&Trajectory>,
        agreeing_peers: &[&Trajectory],
    ) -> Option<Self> {
        let unresolved_step = find_unresolved_error(failure);
        let Some(reference) = reference else {
            return unresolved_step.map(|step| Self::UnresolvedError { step });
        };
        let mut mutating_steps = reference.list_mutating_steps();
        mutating_steps.retain(|&index| {
            reference.actions[index].is_mutating()
                && !(reference.actions[index].has_only_references()
                    && reference.is_routine(&reference.actions[index]))
        });
        let find_in_failure = |index: usize| failure.find_action(&reference.actions[index]);
        let required_step = mutating_steps.iter().copied().find(|&index| find_in_failure(index).is_none());
        let skipped = unresolved_step.and_then(|step| {
            let reference_step = reference.find_action(&failure.actions[step])?;
            let is_missing_before = |&&index: &&usize| {
                index < reference_step
                    && find_in_failure(index).is_none_or(|performed_step| performed_step > step)
            };
            let is_in_all_peers = |&&index: &&usize| {
                agreeing_peers.iter().all(|peer| peer.find_action(&reference.actions[index]).is_some())
            };
            mutating_steps
                .iter()
                .filter(is_in_all_peers)
                .rfind(is_missing_before)
                .map(|&required_step| Self::SkippedPrerequisite { step, required_step })
        });
        let is_in_reference_or_peers = |action: &NormalizedAction| {
            [reference]
                .iter()
                .chain(agreeing_peers)
                .any(|trajectory| trajectory.find_action(action).is_some())
        };
        // A frequently repeated action is a search, not a decision.
        let is_deliberate =
            |action: &NormalizedAction| reference.is_correction() || !failure.is_routine(action);
        let unexpected_step = failure.distinct_steps.iter().copied().find(|&index| {
            let action = &failure.actions[index];
            action.is_mutating()
                && !action.is_incidental()
                && !is_in_reference_or_peers(action)
                && is_deliberate(action)
        });
        let to_divergence = |step| Self::UnexpectedAction { step, expected_step: required_step };
        let unexpected_error_step = unresolved_step
            .filter(|&step| reference.is_correction() && !is_in_reference_or_peers(&failure.actions[step]));
        let last_step = failure.steps.len().checked_sub(1)?;
        (unexpected_step.or(unexpected_error_step).filter(|_| reference.is_correction()).map(to_divergence))
            .or(skipped)
            .or(unexpected_step
                .filter(|&step| unresolved_step.is_none_or(|unresolved_step| step < unresolved_step))
                .map(to_divergence))
            .or(unresolved_step.map(|step| Self::UnresolvedError { step }))
            .or(required_step.map(|required_step| Self::MissingAction { step: last_step, required_step }))
            .or_else(|| find_argument_difference(failure, reference))
    }

    /// Returns the index of the diverging step in the failure.
    pub(crate) fn step(self) -> usize {
        match self {
            Self::SkippedPrerequisite { step, .. }
            | Self::UnexpectedAction { step, .. }
            | Self::UnresolvedError { step }
            | Self::MissingAction { step, .. }
            | Self::DifferentArguments { step, .. } => step,
        }
    }

    /// Describes the divergence in one sentence.
    pub(crate) fn format_description(self, failure: &Trajectory, reference: Option<&Trajectory>) -> String {
        let description = format_attempt(failure, self.step());
        let description = if matches!(self, Self::UnresolvedError { .. }) {
            format!("{description} never went through")
        } else {
            description
        };
        let Some(reference) = reference else {
            return if matches!(self, Self::MissingAction { .. }) {
                format!("stopping at {description}")
            } else {
                description
            };
        };
        let reference_name = if reference.is_correction() && reference.record.id == failure.record.id {
            "the correction".to_owned()
        } else {
            format!("record {}", reference.record.id)
        };
        match self {
            Self::SkippedPrerequisite { required_step, .. } => {
                format!(
                    "{description} came before any step like {} in {reference_name}",
                    format_action(reference, required_step)
                )
            }
            Self::UnexpectedAction { expected_step: Some(expected_step), .. }
            | Self::DifferentArguments { expected_step, .. } => {
                format!(
                    "{description} where {reference_name} has {}",
                    format_action(reference, expected_step)
                )
            }
            Self::UnexpectedAction { expected_step: None, .. } => {
                format!("{description} has no counterpart in {reference_name}")
            }
            Self::UnresolvedError { step } => {
                let reference_step = reference.find_action(&failure.actions[step]);
                match reference_step.and_then(|index| {
                    (0..index).rfind(|&index| {
                        !reference.actions[index].is_non_action && !reference.step_errors[index]
                    })
                }) {
                    Some(previous_step) => {
                        format!(
                            "{description}; in {reference_name} that step came right after {}",
                            format_action(reference, previous_step)
                        )
                    }
                    None => description,
                }
            }
            Self::MissingAction { required_step, .. } => {
                format!(
                    "stopping before any step like {} in {reference_name}",
                    format_action(reference, required_step)
                )
            }
        }
    }
}

/// Returns the first step error whose action never succeeded later, or else the first of the errors that end
/// the run.
pub(super) fn find_unresolved_error(trajectory: &Trajectory) -> Option<usize> {
    let step_count = trajectory.steps.len();
    let is_step_error =
        |index: &usize| trajectory.step_errors[*index] && !trajectory.actions[*index].is_non_action;
    let is_resolved = |&error_step: &usize| {
        let failed_action = &trajectory.actions[error_step];
        // In a search, an error on one of many targets is resolved by any later success of the same verb.
        let is_search =
            trajectory.distinct_steps.iter().map(|&index| &trajectory.actions[index]).any(|action| {
                action.verb_key == failed_action.verb_key
                    && action.has_only_references()
                    && trajectory.is_routine(action)
            });
        let is_retry = |action: &NormalizedAction| {
            action.matches_action(failed_action) || is_search && action.verb_key == failed_action.verb_key
        };
        (error_step + 1..step_count)
            .any(|index| !trajectory.step_errors[index] && is_retry(&trajectory.actions[index]))
    };
    let trailing_error_start = (0..step_count).rev().take_while(is_step_error).last();
    (0..step_count).filter(is_step_error).take(32).find(|index| !is_resolved(index)).or(trailing_error_start)
}

/// Finds an action whose arguments differ. Arguments are comparable only between two runs of the same task,
/// or with a correction.
fn find_argument_difference(failure: &Trajectory, reference: &Trajectory) -> Option<Divergence> {
    let (failure_record, reference_record) = (failure.record, reference.record);
    if failure_record.task != reference_record.task || failure_record.context != reference_record.context {
        return None;
    }
    reference.list_mutating_steps().into_iter().rev().find_map(|expected_step| {
        let step = failure.find_action(&reference.actions[expected_step])?;
        let is_unmatched =
            failure.steps.iter().all(|step| step.action != reference.steps[expected_step].action);
        is_unmatched.then_some(Divergence::DifferentArguments { step, expected_step })
    })
}

pub(super) fn format_action(trajectory: &Trajectory, index: usize) -> String {
    format!("`{}`", select_line_excerpt(&trajectory.steps[index].action, 110))
}

/// Formats the action at `index`, with its observation if that is an error or at most 100 bytes long.
pub(super) fn format_attempt(trajectory: &Trajectory, index: usize) -> String {
    match trajectory.steps[index]
        .observation
        .as_deref()
        .filter(|text| trajectory.step_errors[index] || (1..=100).contains(&text.trim().len()))
    {
        Some(observation) => {
            format!("{} (got: {})", format_action(trajectory, index), select_line_excerpt(observation, 100))
        }
        None => format_action(trajectory, index),
    }
}
