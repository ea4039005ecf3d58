//! Converts the posterior for a task's cluster into an estimate and a selection probability for each mode.

use rand::distr::{Distribution, weighted::WeightedIndex};
use schemars::JsonSchema;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::{
    EligibleMode, SelectorConfig,
    kalman_filter::{KalmanFilter, LinearForm},
    policy::{ModeCost, compute_probabilities, list_advantages},
    window::FittedWindow,
};
use crate::record::Mode;

/// The probability outside a credible interval, on each side.
const INTERVAL_TAIL_PROBABILITY: f64 = 0.05;
/// A mode's penalty is waived until the standard error of its mean credit is below this value or below the
/// penalty. A mode penalised from its first trial might never be chosen often enough to be estimated.
const PENALTY_WAIVER_STANDARD_ERROR: f64 = 0.05;
/// The number of points in the numerical integration of regret.
const INTEGRATION_POINT_COUNT: u32 = 32;

/// The estimates of the eligible modes for one task.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ModeAssessment {
    /// One estimate for each eligible mode, in the same order.
    pub modes: Vec<ModeEstimate>,
    /// The probability that the best mode differs by task.
    pub varies_by_task: f64,
    /// The probability that the good modes changed within the window.
    pub changed: f64,
}

/// The estimate of one mode for one task.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Standing")]
pub struct ModeEstimate {
    /// The mode.
    pub mode: Mode,
    /// The number of its trials on the most similar tasks since the last change, weighted by recency. Trials
    /// on other tasks also inform the estimate.
    pub trials: f64,
    /// The expected credit.
    pub estimate: f64,
    /// The lower bound of a 90% credible interval for the estimate.
    pub low: f64,
    /// The upper bound of that interval.
    pub high: f64,
    /// The cost of its model calls, in credit.
    pub penalty: f64,
    /// Whether the penalty is waived because the mode has too few trials to be estimated.
    pub waived: bool,
    /// The expected loss of credit relative to the best eligible mode, after penalties.
    pub regret: f64,
    /// The probability that the mode is chosen.
    pub probability: f64,
}

impl ModeAssessment {
    /// Estimates each of `eligible_modes` for a task in `cluster`.
    pub(super) fn new(
        config: &SelectorConfig,
        window: &FittedWindow,
        cluster: usize,
        eligible_modes: &[EligibleMode],
    ) -> Self {
        let (model, posterior) = (&window.model, window.model.compute_posterior());
        let z_score = Normal::standard().inverse_cdf(1.0 - INTERVAL_TAIL_PROBABILITY);
        let estimate_mode = |eligible_mode: &EligibleMode| {
            let mode = eligible_mode.mode as usize;
            let credit = posterior.compute_moments(LinearForm::from_mode(cluster, mode));
            let deviation = credit.variance.sqrt();
            let penalty = config.call_penalty * f64::from(eligible_mode.call_count);
            let is_waived = penalty > 0.0
                && model.noise_variance / (window.mode_trial_counts[mode] + 1) as f64
                    > penalty.max(PENALTY_WAIVER_STANDARD_ERROR).powi(2);
            let estimate = ModeEstimate {
                mode: eligible_mode.mode,
                trials: model.compute_mean(|hypothesis| hypothesis.trial_counts[cluster][mode]),
                estimate: credit.mean.clamp(0.0, 1.0),
                low: (credit.mean - z_score * deviation).clamp(0.0, 1.0),
                high: (credit.mean + z_score * deviation).clamp(0.0, 1.0),
                penalty,
                waived: is_waived,
                regret: 0.0,
                probability: 0.0,
            };
            (estimate, ModeCost { mode, penalty: if is_waived { 0.0 } else { penalty } })
        };
        let (mut modes, costs): (Vec<_>, Vec<_>) = eligible_modes.iter().map(estimate_mode).unzip();
        let regrets = compute_regrets(&posterior, cluster, &costs);
        let probabilities = compute_probabilities(config, window, &posterior, cluster, &costs);
        for ((estimate, regret), probability) in modes.iter_mut().zip(regrets).zip(probabilities) {
            (estimate.regret, estimate.probability) = (regret, probability);
        }
        Self {
            modes,
            varies_by_task: model.compute_mean(|hypothesis| hypothesis.has_task_dependent_best_mode().into()),
            changed: model.compute_mean(|hypothesis| hypothesis.has_change_point.into()),
        }
    }

    /// Samples a mode with the assessed probabilities. Returns [`Mode::None`] if no mode is eligible.
    pub fn sample_mode(&self, rng: &mut impl rand::Rng) -> Mode {
        WeightedIndex::new(self.modes.iter().map(|estimate| estimate.probability))
            .map_or(Mode::None, |index| self.modes[index.sample(rng)].mode)
    }
}

/// Returns the expected regret of each mode in `costs`. The approximation treats the advantages of the other
/// modes over the leading one as independent.
fn compute_regrets(posterior: &KalmanFilter, cluster: usize, costs: &[ModeCost]) -> Vec<f64> {
    let advantages = Vec::from_iter(list_advantages(posterior, cluster, costs).map(|(_, moments)| moments));
    let upper_bound = advantages.iter().map(|a| a.mean + 4.0 * a.variance.sqrt()).fold(0.0, f64::max);
    let step = upper_bound / f64::from(INTEGRATION_POINT_COUNT);
    let compute_cdf = |index: u32| -> f64 {
        let value = step * (f64::from(index) + 0.5);
        advantages.iter().map(|a| Normal::standard().cdf((value - a.mean) / a.variance.sqrt())).product()
    };
    let leader_regret: f64 =
        (0..INTEGRATION_POINT_COUNT).map(|index| step * (1.0 - compute_cdf(index))).sum();
    advantages.iter().map(|advantage| leader_regret - advantage.mean).collect()
}
