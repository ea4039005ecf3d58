//! A contextual bandit that chooses a mode for a task from the project's trials. `docs/internals/selector.md`
//! describes the model.
//!
//! This module does no I/O and reads no clock: an assessment depends only on its arguments.

mod assessment;
mod config;
mod kalman_filter;
mod kmeans;
mod model;
mod policy;
#[cfg(test)]
mod tests;
mod window;

pub use assessment::{ModeAssessment, ModeEstimate};
pub use config::SelectorConfig;
use jiff::Timestamp;
use window::FittedWindow;

use crate::record::{Mode, QuantizedVector, Trial, time};

/// The maximum number of trials that an assessment uses. Callers pass the project's latest.
pub(crate) const MAX_WINDOW_TRIALS: usize = 4096;

/// A mode that the retrieved records support.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EligibleMode {
    /// The mode.
    pub mode: Mode,
    /// The number of model calls that the mode needs.
    pub call_count: u32,
}

/// The bandit of one project. Its only state is a cache, so a new instance returns the same results.
#[derive(Default)]
pub struct ModeSelector {
    window: Option<FittedWindow>,
}

impl ModeSelector {
    /// Estimates each of `eligible_modes`, which must be distinct, for a task that begins at `at`.
    ///
    /// `trials` must be sorted by number, and `config` must have passed `SelectorConfig::validate`.
    pub fn assess_modes(
        &mut self,
        config: &SelectorConfig,
        trials: &[Trial],
        task: &QuantizedVector,
        at: Timestamp,
        eligible_modes: &[EligibleMode],
    ) -> ModeAssessment {
        // A future-dated trial would make every other trial appear late.
        let latest_plausible_time = time::get_latest_plausible_time(at);
        let is_valid = |trial: &&Trial| !trial.credit.is_nan() && trial.at <= latest_plausible_time;
        let trials = Vec::from_iter(trials.iter().filter(is_valid));
        let window = FittedWindow::get_or_fit(config, &trials, &mut self.window);
        ModeAssessment::new(config, window, window.clusters.find_nearest_cluster(task), eligible_modes)
    }
}
