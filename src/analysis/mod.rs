//! Analyzes one run: its class, its redundant steps, its recoveries and the causes of its failure.
//!
//! An analysis is computed from the records on request and is never stored.

pub(crate) mod action_kind;
mod cause;
mod divergence;
pub(crate) mod paths;
pub(crate) mod redundancy;
mod root_cause;
mod step_error;
#[cfg(test)]
pub(crate) mod tests;
mod trajectory;

use std::fmt;

pub use cause::{FailureCause, FailureCauses};
pub(crate) use divergence::Divergence;
pub use redundancy::ErrorRecovery;
pub use root_cause::{CauseConfidence, ModelRootCause};
use schemars::JsonSchema;
use serde::Serialize;
pub(crate) use step_error::{detect_step_errors, is_step_error};
pub(crate) use trajectory::{NormalizedAction, Trajectory};

use crate::{
    record::{OutcomeSource, Record, Status},
    text,
};

/// The class of a run, derived from its outcome and steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Class")]
pub enum RunClass {
    /// The run succeeded directly.
    CleanSuccess,
    /// The run succeeded after loops or ineffective steps, or took far more steps than similar runs.
    WastefulSuccess,
    /// The run succeeded after recovering from a step error.
    Recovery,
    /// The run failed.
    Failure,
    /// The run has no outcome.
    Unknown,
}

impl RunClass {
    /// Returns the display name.
    pub fn name(self) -> &'static str {
        match self {
            Self::CleanSuccess => "clean success",
            Self::WastefulSuccess => "wasteful success",
            Self::Recovery => "recovery",
            Self::Failure => "failure",
            Self::Unknown => "unknown",
        }
    }
}

/// The analysis of a run's steps. Step indices start at 0 here, and at 1 when displayed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Reading")]
pub struct RunAnalysis {
    /// The class of the run.
    pub class: RunClass,
    /// The class is based on an outcome that a model reported.
    pub self_judged: bool,
    /// The steps that returned an error or only repeated earlier steps.
    pub wasted: Vec<usize>,
    /// The median step count of similar successes. Present only if this success took more than twice as many
    /// steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usual_steps: Option<usize>,
    /// The step errors that the run recovered from.
    pub recoveries: Vec<ErrorRecovery>,
    /// The causes of the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub causes: Option<FailureCauses>,
}

/// Analyzes `record` against its correction and `peers`, the records of similar tasks, most similar first.
pub(crate) fn analyze_run(record: &Record, peers: &[&Record]) -> RunAnalysis {
    let trajectory = Trajectory::new(record, &record.actions);
    let peers: Vec<_> = peers
        .iter()
        .filter(|peer| peer.id != record.id)
        .copied()
        .filter_map(Trajectory::from_successful_steps)
        .collect();
    let status = record.outcome.status;
    let succeeded = status == Status::Success;
    let wasted: Vec<_> = (0..trajectory.steps.len())
        .filter(|&index| {
            (trajectory.step_errors[index] || trajectory.repeats[index])
                && !trajectory.steps[index].is_thought()
        })
        .collect();
    let recoveries = redundancy::find_recoveries(&trajectory, succeeded);
    let usual_steps = succeeded.then(|| find_exceeded_median_length(&trajectory, &peers)).flatten();
    let class = match status {
        Status::Unknown => RunClass::Unknown,
        Status::Failure => RunClass::Failure,
        Status::Success if !recoveries.is_empty() => RunClass::Recovery,
        Status::Success if !wasted.is_empty() || usual_steps.is_some() => RunClass::WastefulSuccess,
        Status::Success => RunClass::CleanSuccess,
    };
    let causes = record.is_failure().then(|| cause::find_causes(&trajectory, &peers));
    let self_judged = status != Status::Unknown && record.outcome.source == OutcomeSource::SelfJudged;
    RunAnalysis { class, self_judged, wasted, usual_steps, recoveries, causes: causes.flatten() }
}

/// Returns the median action count of the `peers` with the same procedure, if `trajectory` has more than
/// twice that count and more than three extra actions.
fn find_exceeded_median_length(trajectory: &Trajectory, peers: &[Trajectory]) -> Option<usize> {
    let count_actions =
        |trajectory: &Trajectory| trajectory.actions.iter().filter(|action| !action.is_non_action).count();
    let mut lengths: Vec<_> = peers
        .iter()
        .filter(|peer| !peer.is_correction() && peer.has_same_procedure(trajectory))
        .map(count_actions)
        .collect();
    lengths.sort_unstable();
    lengths
        .get(lengths.len() / 2)
        .copied()
        .filter(|&median| count_actions(trajectory) > (2 * median).max(median + 3))
}

/// Formats 0-based `steps` as 1-based ranges, such as `steps 2, 5-7`.
fn format_step_numbers(steps: &[usize]) -> String {
    const MAX_DISPLAYED_RECOVERIES: usize = 12;
    let mut ranges = steps.chunk_by(|previous, next| previous + 1 == *next).map(|range| match range {
        [first, .., last] => format!("{}-{}", first + 1, last + 1),
        _ => range.iter().map(|step| (step + 1).to_string()).collect(),
    });
    let list = ranges.by_ref().take(MAX_DISPLAYED_RECOVERIES).collect::<Vec<_>>().join(", ");
    let suffix = if ranges.next().is_some() { " and more" } else { "" };
    format!("{} {list}{suffix}", if steps.len() == 1 { "step" } else { "steps" })
}

impl fmt::Display for RunAnalysis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_DISPLAYED_RECOVERIES: usize = 8;
        write!(f, "class: {}{}", self.class.name(), if self.self_judged { " (self-judged)" } else { "" })?;
        if !self.wasted.is_empty() {
            write!(f, "\nwasted: {}", format_step_numbers(&self.wasted))?;
        }
        if let Some(median) = self.usual_steps {
            write!(f, "\nlength: over twice that of like successes, whose median is {median}")?;
        }
        for ErrorRecovery { error_step, steps } in self.recoveries.iter().take(MAX_DISPLAYED_RECOVERIES) {
            write!(f, "\nrecovery: from step {} by {}", error_step + 1, format_step_numbers(steps))?;
        }
        if self.recoveries.len() > MAX_DISPLAYED_RECOVERIES {
            write!(f, "\nrecovery: {} more", self.recoveries.len() - MAX_DISPLAYED_RECOVERIES)?;
        }
        let Some(FailureCauses { immediate, proximate, root, confidence, .. }) = &self.causes else {
            return Ok(());
        };
        let root_prefix =
            if *confidence == CauseConfidence::Low { "undetermined; a candidate is " } else { "" };
        for (name, prefix, cause) in
            [("immediate", "", immediate), ("proximate", "", proximate), ("root", root_prefix, root)]
        {
            write!(
                f,
                "\n{name} cause: {prefix}step {}: {}",
                cause.step + 1,
                text::escape_unprintable(&cause.why)
            )?;
        }
        write!(f, "\nconfidence in the root cause: {confidence}")
    }
}
