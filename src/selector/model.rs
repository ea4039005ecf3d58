//! The Bayesian model of credit: a mixture of Kalman filters, one for each hypothesis about the size of the
//! effects, how they vary by task and when they last changed.

use super::{
    kalman_filter::{CreditObservation, KalmanFilter, LinearForm, MODE_COUNT, NormalMoments},
    kmeans::{ClusterMatrix, MAX_CLUSTERS, build_cluster_matrix},
};

/// The standard deviations of three independent parts of a quantity that varies by cluster.
#[derive(Clone, Copy)]
struct PriorDeviations {
    /// The part that all clusters share.
    shared: f32,
    /// The part that is correlated by the kernel, and so divides the tasks into a few large groups.
    broad: f32,
    /// The part that only very similar clusters share.
    narrow: f32,
}

impl PriorDeviations {
    fn build_covariance(self, kernel: &ClusterMatrix, scale: f32) -> ClusterMatrix {
        build_cluster_matrix(|a, b| {
            let narrow_correlation = kernel[a][b].exp_m1() / 1.0_f32.exp_m1();
            scale
                * (self.shared.powi(2)
                    + self.broad.powi(2) * kernel[a][b]
                    + self.narrow.powi(2) * narrow_correlation)
        })
    }
}

/// The prior of the mode effects under one hypothesis.
struct EffectPrior {
    /// The prior probability of the hypothesis, up to a common factor.
    weight: f64,
    deviations: PriorDeviations,
    /// The long-run standard deviation of a further shared part, which starts at 0. It makes a neglected mode
    /// uncertain again.
    drift_deviation: f32,
}

/// Effects with both a shared and a local part. This prior also applies after a change point.
const MIXED_EFFECTS: PriorDeviations = PriorDeviations { shared: 0.04, broad: 0.0, narrow: 0.078 };
/// The initial hypotheses: the effects are mixed, mostly shared, mostly by group, or absent.
const EFFECT_PRIORS: [EffectPrior; 4] = [
    EffectPrior { weight: 1.0, deviations: MIXED_EFFECTS, drift_deviation: 0.07 },
    EffectPrior {
        weight: 1.0,
        deviations: PriorDeviations { shared: 0.072, broad: 0.0, narrow: 0.035 },
        drift_deviation: 0.07,
    },
    EffectPrior {
        weight: 2.0,
        deviations: PriorDeviations { shared: 0.018, broad: 0.1, narrow: 0.0 },
        drift_deviation: 0.0,
    },
    EffectPrior {
        weight: 0.5,
        deviations: PriorDeviations { shared: 0.0, broad: 0.0, narrow: 0.0 },
        drift_deviation: 0.0,
    },
];
/// The prior of the cluster levels around a credit of 0.5.
const LEVEL_PRIOR: PriorDeviations = PriorDeviations { shared: 0.3, broad: 0.0, narrow: 0.035 };
/// The prior standard deviation of the part of a level that no other cluster shares.
const CLUSTER_LEVEL_DEVIATION: f32 = 0.1;
/// The standard deviation of the random walk of the mean level in one time step.
const LEVEL_DRIFT_DEVIATION: f32 = 0.006;
/// The prior probability of a change point in one time step.
const CHANGE_PROBABILITY: f64 = 0.01;
/// The weights of [`MIXED_EFFECTS`] and of the covariance of the earlier effects in the prior after a change
/// point. Tasks that shared their effects before a change probably share them after it.
const CHANGE_PRIOR_WEIGHTS: (f32, f32) = (0.5, 1.5);
/// The number of hypotheses that remain after each time step.
const MAX_HYPOTHESES: usize = 6;
/// An advantage in credit below this value does not count as a difference between modes.
const MIN_RELEVANT_EFFECT: f64 = 0.02;

#[derive(Clone)]
pub(super) struct Hypothesis {
    log_probability: f64,
    filter: KalmanFilter,
    /// The covariance of the effects at the last change point.
    effect_covariance: ClusterMatrix,
    drift_variance: f32,
    pub has_change_point: bool,
    /// For each cluster and mode, the number of trials since the last change point, weighted by recency.
    pub trial_counts: [[f64; MODE_COUNT]; MAX_CLUSTERS],
}

impl Hypothesis {
    /// Returns whether every mode is relevantly worse than another in some cluster.
    pub(super) fn has_task_dependent_best_mode(&self) -> bool {
        let is_dominated = |mode, cluster| {
            let get_gain =
                |other| self.filter.compute_mean(LinearForm::from_difference(cluster, other, mode));
            (0..MODE_COUNT).any(|other| get_gain(other) > MIN_RELEVANT_EFFECT)
        };
        (0..MODE_COUNT).all(|mode| (0..MAX_CLUSTERS).any(|cluster| is_dominated(mode, cluster)))
    }

    fn decay_effects(&mut self, correlation: f64) {
        let stationary_covariance =
            build_cluster_matrix(|a, b| self.effect_covariance[a][b] + self.drift_variance);
        self.filter.decay_effects(correlation as f32, &stationary_covariance);
        self.trial_counts.as_flattened_mut().iter_mut().for_each(|count| *count *= correlation);
    }
}

pub(super) struct CreditModel {
    /// The variance of credit for one mode in one cluster.
    pub noise_variance: f64,
    /// The covariance of the effects under [`MIXED_EFFECTS`].
    mixed_covariance: ClusterMatrix,
    /// The hypotheses, whose probabilities sum to 1.
    hypotheses: Vec<Hypothesis>,
}

impl CreditModel {
    /// Creates the prior. `kernel` has the correlations between clusters, and `credit` the overall mean
    /// credit and the noise variance.
    pub(super) fn new(kernel: &ClusterMatrix, credit: NormalMoments) -> Self {
        // As under a logistic link, differences in credit shrink as its mean approaches 0 or 1.
        let scale = (4.0 * credit.mean * (1.0 - credit.mean)) as f32;
        let mut filter = KalmanFilter::from_constant_credit(0.5);
        filter.add_level_noise(&LEVEL_PRIOR.build_covariance(kernel, 1.0), 1.0);
        let identity = build_cluster_matrix(|a, b| f32::from(a == b));
        filter.add_level_noise(&identity, scale * CLUSTER_LEVEL_DEVIATION.powi(2));
        let build_hypothesis = |prior: &EffectPrior| {
            let (mut filter, effect_covariance) =
                (filter.clone(), prior.deviations.build_covariance(kernel, scale));
            filter.decay_effects(0.0, &effect_covariance);
            Hypothesis {
                log_probability: prior.weight.ln(),
                filter,
                effect_covariance,
                drift_variance: scale * prior.drift_deviation.powi(2),
                has_change_point: false,
                trial_counts: Default::default(),
            }
        };
        let mut model = Self {
            noise_variance: credit.variance,
            mixed_covariance: MIXED_EFFECTS.build_covariance(kernel, scale),
            hypotheses: EFFECT_PRIORS.iter().map(build_hypothesis).collect(),
        };
        model.prune_hypotheses();
        model
    }

    /// Conditions on `totals`.
    pub(super) fn add_trials(&mut self, totals: &TrialTotals) {
        for hypothesis in &mut self.hypotheses {
            for (cluster, mode, GroupTotal { weight, credit }) in totals.iter_groups() {
                let credit = NormalMoments { mean: credit / weight, variance: self.noise_variance / weight };
                hypothesis.log_probability +=
                    hypothesis.filter.add_observation(&CreditObservation { cluster, mode, credit });
                hypothesis.trial_counts[cluster][mode] += weight;
            }
        }
        self.prune_hypotheses();
    }

    /// Advances one time step, over which the effects have the autocorrelation `correlation`, and adds the
    /// hypothesis of a change point at its end.
    pub(super) fn advance_time(&mut self, correlation: f64) {
        for hypothesis in &mut self.hypotheses {
            hypothesis.decay_effects(correlation);
            hypothesis
                .filter
                .add_level_noise(&build_cluster_matrix(|_, _| 1.0), LEVEL_DRIFT_DEVIATION.powi(2));
        }
        let mut changed = self.hypotheses[0].clone();
        let (mixed_weight, earlier_weight) = CHANGE_PRIOR_WEIGHTS;
        let earlier_covariance = changed.filter.estimate_effect_covariance();
        changed.effect_covariance = build_cluster_matrix(|a, b| {
            mixed_weight * self.mixed_covariance[a][b] + earlier_weight * earlier_covariance[a][b]
        });
        changed.filter.decay_effects(0.0, &changed.effect_covariance);
        self.hypotheses.push(Hypothesis {
            log_probability: CHANGE_PROBABILITY.ln(),
            has_change_point: true,
            trial_counts: Default::default(),
            ..changed
        });
        self.prune_hypotheses();
    }

    /// Sorts the hypotheses by descending probability, keeps the first [`MAX_HYPOTHESES`] and normalises their
    /// probabilities.
    fn prune_hypotheses(&mut self) {
        self.hypotheses.sort_by(|a, b| b.log_probability.total_cmp(&a.log_probability));
        self.hypotheses.truncate(MAX_HYPOTHESES);
        let max_log_probability = self.hypotheses[0].log_probability;
        let total: f64 =
            self.hypotheses.iter().map(|h| (h.log_probability - max_log_probability).exp()).sum();
        self.hypotheses.iter_mut().for_each(|h| h.log_probability -= max_log_probability + total.ln());
    }

    /// Returns the posterior mean of `get_value`.
    pub(super) fn compute_mean(&self, get_value: impl Fn(&Hypothesis) -> f64) -> f64 {
        self.hypotheses
            .iter()
            .map(|hypothesis| hypothesis.log_probability.exp() * get_value(hypothesis))
            .sum()
    }

    /// Returns the normal approximation of the posterior over all hypotheses.
    pub(super) fn compute_posterior(&self) -> KalmanFilter {
        // A negligible probability could produce subnormal numbers, which are slow.
        let filters = self.hypotheses.iter().map(|h| (h.log_probability.exp() as f32, &h.filter));
        KalmanFilter::from_mixture(&Vec::from_iter(filters.filter(|&(probability, _)| probability > 1e-8)))
    }
}

/// The total weight and weighted credit of the trials of one mode in one cluster.
#[derive(Clone, Copy, Default)]
pub(super) struct GroupTotal {
    pub weight: f64,
    pub credit: f64,
}

/// The totals of a set of trials, by cluster and mode.
#[derive(Default)]
pub(super) struct TrialTotals([[GroupTotal; MODE_COUNT]; MAX_CLUSTERS]);

impl TrialTotals {
    pub(super) fn add_trial(&mut self, cluster: usize, mode: usize, credit: f64, weight: f64) {
        self.0[cluster][mode].weight += weight;
        self.0[cluster][mode].credit += weight * credit;
    }

    /// Returns the cluster, mode and total of each group whose weight is not negligible.
    pub(super) fn iter_groups(&self) -> impl Iterator<Item = (usize, usize, GroupTotal)> {
        let groups = self.0.as_flattened().iter().enumerate().filter(|(_, total)| total.weight > 1e-6);
        groups.map(|(index, &total)| (index / MODE_COUNT, index % MODE_COUNT, total))
    }
}
