//! Finds the redundant steps of a run and its recoveries from step errors.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Trajectory, action_kind};
use crate::{record::Step, text::truncate_bytes};

/// The number of steps after a step error that are searched for its recovery.
const MAX_RECOVERY_STEPS: usize = 16;

/// A step error and the steps that recovered from it. Step indices start at 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Recovery")]
pub struct ErrorRecovery {
    /// The step that returned an error, a refusal or no effect.
    #[serde(rename = "setback")]
    pub error_step: usize,
    /// The error-free steps that followed, up to the one that achieved what the failed step attempted.
    pub steps: Vec<usize>,
}

/// Returns, for each step, whether it repeats the previous step or is part of a loop with no new observation.
pub(crate) fn detect_repeats(steps: &[Step]) -> Vec<bool> {
    let mut last_index_by_step = HashMap::new();
    let earlier_indices: Vec<Option<usize>> = steps
        .iter()
        .enumerate()
        .map(|(index, step)| {
            let observation = step.observation.as_deref()?;
            last_index_by_step
                .insert((step.action.as_str(), observation.len(), truncate_bytes(observation, 200)), index)
                .filter(|&earlier_index| steps[earlier_index] == *step)
        })
        .collect();
    // Repeating one earlier step is not redundant; repeating two consecutive steps is.
    let repeats_step_pair = |index: usize| {
        earlier_indices[index].is_some_and(|first| earlier_indices.get(index + 1) == Some(&Some(first + 1)))
    };
    let repeats_previous = |index: usize| {
        let (previous, step) = (&steps[index - 1], &steps[index]);
        previous == step || previous.action == step.action && action_kind::is_lookup(&step.action)
    };
    (0..steps.len())
        .map(|index| {
            index > 0 && (repeats_previous(index) || repeats_step_pair(index) || repeats_step_pair(index - 1))
        })
        .collect()
}

/// Returns the recoveries in `trajectory`. If the run `succeeded`, continuing with a different action also
/// counts.
pub(crate) fn find_recoveries(trajectory: &Trajectory, succeeded: bool) -> Vec<ErrorRecovery> {
    let mut recoveries = Vec::new();
    let mut recovered_until = 0;
    for error_step in (0..trajectory.steps.len())
        .filter(|&index| trajectory.step_errors[index] && !trajectory.actions[index].is_non_action)
    {
        if error_step < recovered_until {
            continue;
        }
        let is_successful =
            |index: &usize| !trajectory.step_errors[*index] && !trajectory.actions[*index].is_non_action;
        let list_next_successes =
            || (error_step + 1..trajectory.steps.len()).take(MAX_RECOVERY_STEPS).filter(is_successful);
        let failed_action = &trajectory.actions[error_step];
        let end = list_next_successes()
            .find(|&index| trajectory.steps[index].action == trajectory.steps[error_step].action)
            .or_else(|| {
                list_next_successes().find(|&index| trajectory.actions[index].matches_action(failed_action))
            })
            .or_else(|| {
                list_next_successes()
                    .find(|&index| succeeded && trajectory.actions[index].verb_key == failed_action.verb_key)
            })
            .or_else(|| list_next_successes().find(|_| succeeded));
        if let Some(end) = end {
            recoveries.push(ErrorRecovery {
                error_step,
                steps: (error_step + 1..=end).filter(is_successful).collect(),
            });
            recovered_until = end;
        }
    }
    recoveries
}
