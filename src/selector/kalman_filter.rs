//! A Kalman filter over the mean credit of every mode in every cluster.
//!
//! The state has four components for each cluster: its level (the mean credit over all modes) and three
//! orthonormal contrasts between the modes.

use std::array::from_fn;

use multiversion::multiversion;

use super::kmeans::{ClusterMatrix, MAX_CLUSTERS, build_cluster_matrix};
use crate::record::Mode;

pub(super) const MODE_COUNT: usize = Mode::ALL.len();
const STATE_SIZE: usize = MODE_COUNT * MAX_CLUSTERS;
/// For each mode, the coefficients of the level and the contrasts in its mean credit.
const MODE_COEFFICIENTS: [[f32; MODE_COUNT]; MODE_COUNT] =
    [[1.0, 0.5, 0.5, 0.5], [1.0, -0.5, 0.5, -0.5], [1.0, 0.5, -0.5, -0.5], [1.0, -0.5, -0.5, 0.5]];

type StateVector = [f32; STATE_SIZE];

/// A linear function of one cluster's state, as pairs of a state index and a coefficient.
#[derive(Clone, Copy)]
pub(super) struct LinearForm([(usize, f32); MODE_COUNT]);

impl LinearForm {
    /// Returns the mean credit of `mode` in `cluster`.
    pub(super) fn from_mode(cluster: usize, mode: usize) -> Self {
        Self(from_fn(|component| (component * MAX_CLUSTERS + cluster, MODE_COEFFICIENTS[mode][component])))
    }

    /// Returns the mean credit of `mode` minus that of `other_mode` in `cluster`.
    pub(super) fn from_difference(cluster: usize, mode: usize, other_mode: usize) -> Self {
        let Self(terms) = Self::from_mode(cluster, mode);
        Self(from_fn(|component| {
            (terms[component].0, terms[component].1 - MODE_COEFFICIENTS[other_mode][component])
        }))
    }

    fn evaluate(self, get_component: impl Fn(usize) -> f64) -> f64 {
        self.0.iter().map(|&(index, coefficient)| f64::from(coefficient) * get_component(index)).sum()
    }
}

/// The mean and variance of a normal distribution of credit.
#[derive(Clone, Copy)]
pub(super) struct NormalMoments {
    pub mean: f64,
    pub variance: f64,
}

/// The mean credit of one or more trials of one mode in one cluster.
pub(super) struct CreditObservation {
    pub cluster: usize,
    pub mode: usize,
    pub credit: NormalMoments,
}

/// A multivariate normal distribution of the state. Component `k` of cluster `c` has the index
/// `k * MAX_CLUSTERS + c`, and component 0 is the level.
#[derive(Clone)]
pub(super) struct KalmanFilter {
    mean: StateVector,
    covariance: Vec<StateVector>,
}

impl KalmanFilter {
    /// Creates a filter in which every mode has a mean credit of exactly `credit`.
    pub(super) fn from_constant_credit(credit: f32) -> Self {
        let mean = from_fn(|index| if index < MAX_CLUSTERS { credit } else { 0.0 });
        Self { mean, covariance: vec![[0.0; STATE_SIZE]; STATE_SIZE] }
    }

    /// Returns the normal distribution with the mean and covariance of a mixture of `filters`, which are paired
    /// with their probabilities.
    pub(super) fn from_mixture(filters: &[(f32, &Self)]) -> Self {
        let mut mixture = Self::from_constant_credit(0.0);
        for &(probability, filter) in filters {
            add_scaled(&mut mixture.mean, &filter.mean, probability);
        }
        for &(probability, filter) in filters {
            add_scaled(mixture.covariance.as_flattened_mut(), filter.covariance.as_flattened(), probability);
            let offset = from_fn(|index| filter.mean[index] - mixture.mean[index]);
            add_outer_product(&mut mixture.covariance, &offset, probability);
        }
        mixture
    }

    /// Conditions on `observation`. Returns its log likelihood, up to a constant.
    pub(super) fn add_observation(&mut self, observation: &CreditObservation) -> f64 {
        let &CreditObservation { cluster, mode, credit } = observation;
        let form = LinearForm::from_mode(cluster, mode);
        let predicted = self.compute_moments(form);
        let deviation = (predicted.variance + credit.variance).sqrt();
        let z_score = (credit.mean - predicted.mean) / deviation;
        let mut gain = [0.0; STATE_SIZE];
        for (index, coefficient) in form.0 {
            add_scaled(&mut gain, &self.covariance[index], coefficient / deviation as f32);
        }
        add_scaled(&mut self.mean, &gain, z_score as f32);
        add_outer_product(&mut self.covariance, &gain, -1.0);
        -z_score * z_score / 2.0 - deviation.ln()
    }

    /// Advances time. The contrasts are multiplied by `correlation`, and receive the noise that keeps
    /// `effect_covariance` as their stationary covariance. A `correlation` of 0 redraws them.
    pub(super) fn decay_effects(&mut self, correlation: f32, effect_covariance: &ClusterMatrix) {
        let factors: StateVector = from_fn(|index| if index < MAX_CLUSTERS { 1.0 } else { correlation });
        for ((mean, row), row_factor) in self.mean.iter_mut().zip(&mut self.covariance).zip(factors) {
            *mean *= row_factor;
            row.iter_mut().zip(factors).for_each(|(cell, factor)| *cell *= row_factor * factor);
        }
        for component in 1..MODE_COUNT {
            self.add_noise(component, effect_covariance, 1.0 - correlation * correlation);
        }
    }

    /// Adds noise with a covariance of `scale * covariance` to the levels.
    pub(super) fn add_level_noise(&mut self, covariance: &ClusterMatrix, scale: f32) {
        self.add_noise(0, covariance, scale);
    }

    fn add_noise(&mut self, component: usize, covariance: &ClusterMatrix, scale: f32) {
        let offset = component * MAX_CLUSTERS;
        for (row, noise_row) in self.covariance[offset..].iter_mut().zip(covariance) {
            add_scaled(&mut row[offset..], noise_row, scale);
        }
    }

    pub(super) fn compute_mean(&self, form: LinearForm) -> f64 {
        form.evaluate(|index| self.mean[index].into())
    }

    pub(super) fn compute_covariance(&self, a: LinearForm, b: LinearForm) -> f64 {
        a.evaluate(|row| b.evaluate(|column| self.covariance[row][column].into()))
    }

    pub(super) fn compute_moments(&self, form: LinearForm) -> NormalMoments {
        // The lower bound keeps the variance positive despite rounding errors.
        NormalMoments {
            mean: self.compute_mean(form),
            variance: self.compute_covariance(form, form).max(1e-9),
        }
    }

    /// Returns the sample covariance between clusters of the estimated contrasts.
    pub(super) fn estimate_effect_covariance(&self) -> ClusterMatrix {
        let contrasts = self.mean[MAX_CLUSTERS..].chunks(MAX_CLUSTERS);
        build_cluster_matrix(|a, b| {
            contrasts.clone().map(|contrast| contrast[a] * contrast[b]).sum::<f32>() / contrasts.len() as f32
        })
    }
}

#[inline(always)]
fn add_scaled(sum: &mut [f32], vector: &[f32], scale: f32) {
    sum.iter_mut().zip(vector).for_each(|(total, component)| *total += scale * component);
}

#[multiversion(targets("x86_64+avx2", "aarch64+neon"))]
fn add_outer_product(matrix: &mut [StateVector], vector: &StateVector, scale: f32) {
    for (row, &component) in matrix.iter_mut().zip(vector) {
        add_scaled(row, vector, scale * component);
    }
}
