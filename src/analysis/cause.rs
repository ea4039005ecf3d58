//! Finds the immediate, proximate and root cause of a failed run.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Trajectory,
    divergence::{find_unresolved_error, format_action, format_attempt},
    root_cause::{CauseConfidence, find_root_cause},
};
use crate::text::excerpt::select_line_excerpt;

/// A step that contributed to a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Cause")]
pub struct FailureCause {
    /// The 0-based index of the step.
    pub step: usize,
    /// One sentence that describes what went wrong at the step.
    pub why: String,
}

/// The causes of a failed run, from the last in the causal chain to the first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Causes")]
pub struct FailureCauses {
    /// The step at which the failure became visible.
    pub immediate: FailureCause,
    /// The step after which the run made no progress.
    pub proximate: FailureCause,
    /// The earliest step that led to the failure. With `low` confidence it is only a candidate.
    pub root: FailureCause,
    /// The strength of the evidence for `root`.
    pub confidence: CauseConfidence,
    /// The id of the record used for comparison: the run's own if it has a correction, or else a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compared_with: Option<String>,
}

/// Returns the causes of `failure`, or `None` if it has no steps. `peers` are the successes of similar
/// tasks, most similar first.
pub(super) fn find_causes(failure: &Trajectory, peers: &[Trajectory]) -> Option<FailureCauses> {
    let last_step = (0..failure.steps.len())
        .rfind(|&index| !failure.actions[index].is_non_action)
        .or(failure.steps.len().checked_sub(1))?;
    let outcome = &failure.record.outcome;
    let format_suffix = |label: &str, text: &Option<String>| {
        text.as_deref()
            .map(|text| format!("; {label}: {}", select_line_excerpt(text, 200)))
            .unwrap_or_default()
    };
    let why = format!(
        "the run ended on {}{}",
        format_attempt(failure, last_step),
        format_suffix("the verdict", &outcome.detail)
    );
    let immediate = FailureCause { step: last_step, why };

    let makes_no_progress = |&index: &usize| {
        failure.step_errors[index] || failure.repeats[index] || failure.actions[index].is_non_action
    };
    let stall_start = (0..=last_step)
        .rev()
        .take_while(makes_no_progress)
        .filter(|&index| !failure.actions[index].is_non_action)
        .last();
    let proximate = match stall_start.or_else(|| find_unresolved_error(failure)) {
        Some(step) if failure.step_errors[step] => {
            FailureCause { step, why: format!("{} did not go through", format_attempt(failure, step)) }
        }
        Some(step) => FailureCause {
            step,
            why: format!("from {} on, it repeated itself", format_action(failure, step)),
        },
        None => {
            let step =
                (0..=last_step).rfind(|&index| failure.actions[index].is_mutating()).unwrap_or(last_step);
            FailureCause {
                step,
                why: format!("{} was the last thing done, and met no error", format_action(failure, step)),
            }
        }
    };

    let root = find_root_cause(failure, peers);
    Some(FailureCauses {
        immediate,
        proximate,
        root: FailureCause {
            step: root.step,
            why: root.why + &format_suffix("the stated reason", &outcome.reason),
        },
        confidence: root.confidence,
        compared_with: root.reference_id,
    })
}
