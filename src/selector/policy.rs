//! The exploration policy, which converts the posterior into a selection probability for each mode.

use statrs::distribution::{Continuous, Normal};

use super::{
    SelectorConfig,
    kalman_filter::{KalmanFilter, LinearForm, NormalMoments},
    window::FittedWindow,
};

/// The value of `exploration` at which the bonus is not scaled. The scale tends to 2 for large values.
const REFERENCE_EXPLORATION: f64 = 0.1;
/// The bonus per posterior standard deviation of a mode's mean credit.
const CONFIDENCE_BONUS: f64 = 0.9;
/// The number of future tasks that are assumed to benefit from the information in a trial.
const HORIZON_TASK_COUNT: f64 = 380.0;

/// The index of an eligible mode, and the credit that is subtracted from its estimate.
pub(super) struct ModeCost {
    pub mode: usize,
    pub penalty: f64,
}

/// Returns the probability of each mode in `costs` for a task in `cluster`: a softmax of its mean credit minus
/// its penalty plus an exploration bonus, above `config.floor`.
pub(super) fn compute_probabilities(
    config: &SelectorConfig,
    window: &FittedWindow,
    posterior: &KalmanFilter,
    cluster: usize,
    costs: &[ModeCost],
) -> Vec<f64> {
    let forms = Vec::from_iter(costs.iter().map(|cost| LinearForm::from_mode(cluster, cost.mode)));
    let information_values = compute_information_values(window, posterior, &forms, costs);
    let bonus_scale = 2.0 * config.exploration / (config.exploration + REFERENCE_EXPLORATION);
    let compute_score = |((&form, cost), information_value): ((_, &ModeCost), f64)| {
        let NormalMoments { mean, variance } = posterior.compute_moments(form);
        let bonus = CONFIDENCE_BONUS * variance.sqrt() + HORIZON_TASK_COUNT * information_value;
        (mean - cost.penalty + bonus_scale * bonus, variance.sqrt())
    };
    let (scores, deviations): (Vec<_>, Vec<_>) =
        forms.iter().zip(costs).zip(information_values).map(compute_score).unzip();
    let mode_count = costs.len() as f64;
    let temperature = config.exploration.powi(2) * deviations.iter().sum::<f64>() / mode_count;
    let max_score = scores.iter().copied().fold(f64::MIN, f64::max);
    let weights = scores.iter().map(|score| ((score - max_score) / temperature).exp());
    let scale = (1.0 - config.floor * mode_count) / weights.clone().sum::<f64>();
    weights.map(|weight| config.floor + scale * weight).collect()
}

/// Returns, for each of `forms`, the first-order decrease in the expected regret of a future task from one
/// observation of it. Every cluster counts, so a trial is valued for what it reveals about other tasks too.
fn compute_information_values(
    window: &FittedWindow,
    posterior: &KalmanFilter,
    forms: &[LinearForm],
    costs: &[ModeCost],
) -> Vec<f64> {
    let mut values = vec![0.0; forms.len()];
    for (cluster, share) in window.get_cluster_shares().into_iter().enumerate() {
        for (advantage, NormalMoments { mean, variance }) in list_advantages(posterior, cluster, costs) {
            let density_at_zero = Normal::standard().pdf(mean / variance.sqrt()) / variance.sqrt();
            for (value, &form) in values.iter_mut().zip(forms) {
                let explained_variance =
                    posterior.compute_covariance(advantage, form).powi(2) / window.model.noise_variance;
                *value += share * density_at_zero * explained_variance / 2.0;
            }
        }
    }
    values
}

/// Returns the advantage of each mode in `costs` over the leading one in `cluster`, as a linear form and as its
/// distribution after penalties.
pub(super) fn list_advantages(
    posterior: &KalmanFilter,
    cluster: usize,
    costs: &[ModeCost],
) -> impl Iterator<Item = (LinearForm, NormalMoments)> {
    let get_net_credit =
        |cost: &ModeCost| posterior.compute_mean(LinearForm::from_mode(cluster, cost.mode)) - cost.penalty;
    let leader = costs.iter().max_by(|a, b| get_net_credit(a).total_cmp(&get_net_credit(b)));
    costs.iter().filter_map(move |cost| {
        let form = LinearForm::from_difference(cluster, cost.mode, leader?.mode);
        let NormalMoments { mean, variance } = posterior.compute_moments(form);
        Some((form, NormalMoments { mean: mean - cost.penalty + leader?.penalty, variance }))
    })
}
