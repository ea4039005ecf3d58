//! An incremental update to the steps of a live run.

use crate::record::{ModelUsage, Step};

/// An incremental update to a run.
#[derive(Clone, Debug, Default)]
pub(crate) struct RunUpdate {
    /// How to update the stored steps.
    pub previous_steps: PreviousStepsUpdate,
    /// The steps to append.
    pub steps: Vec<Step>,
    /// Files that the steps changed.
    pub paths: Vec<String>,
    /// The model calls and tokens used by the steps.
    pub usage: ModelUsage,
    /// The run's new thread key, if it changes.
    pub thread: Option<String>,
    /// The steps changed what a check evaluated, which invalidates the check's outcome. A human outcome stays
    /// valid.
    pub invalidates_check: bool,
    /// The run has ended, so its record may be served.
    pub is_final: bool,
}

/// How a [`RunUpdate`] changes the steps that are already stored.
#[derive(Clone, Debug, Default)]
pub(crate) enum PreviousStepsUpdate {
    /// Keeps the stored steps.
    #[default]
    Keep,
    /// Removes the stored steps, because the run restarts.
    Clear,
    /// The user sent only the task again. If no step has an observation, this is a request to regenerate the
    /// first reply and clears the steps. Otherwise the text is the observation of the last step.
    RepeatTask(String),
    /// Sets the observation of the last step.
    SetObservation(String),
    /// Updates the observations of the stored steps that have the same actions as these, and appends the
    /// others. Any steps stored after them are removed.
    Resync(Vec<Step>),
}

impl PreviousStepsUpdate {
    pub(super) fn apply_to(self, stored: &mut Vec<Step>) {
        match self {
            Self::Keep => {}
            Self::Clear => stored.clear(),
            Self::RepeatTask(_) if stored.iter().all(|step| step.observation.is_none()) => stored.clear(),
            Self::SetObservation(observation) | Self::RepeatTask(observation) => {
                stored.last_mut().into_iter().for_each(|last| last.observation = Some(observation.clone()))
            }
            Self::Resync(mut steps) => {
                let matches_steps = |window: &[Step]| {
                    window.iter().zip(&steps).all(|(a, b)| is_same_action(&a.action, &b.action))
                };
                // Steps that bypassed afresh may follow the stored ones.
                let full_match_start = stored.windows(steps.len().max(1)).rposition(matches_steps);
                let start = full_match_start
                    .or_else(|| (0..stored.len()).find(|&index| matches_steps(&stored[index..])));
                let replaced_steps = stored.split_off(start.unwrap_or(stored.len()));
                steps.iter_mut().zip(replaced_steps).for_each(|(step, old)| step.action = old.action);
                stored.extend(steps);
            }
        }
    }
}

/// Returns true if the words of `stored` are a subsequence of those of `resent`. A client resends a reply
/// with its echoes, and those of an earlier turn's memory can no longer be recognised.
fn is_same_action(stored: &str, resent: &str) -> bool {
    let mut resent_words = resent.split_whitespace();
    stored.split_whitespace().all(|word| resent_words.any(|resent_word| resent_word == word))
}
