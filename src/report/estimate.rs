//! Estimates the mean credit of a policy from runs that followed it with known probabilities.
//!
//! Each such run is weighted by the inverse of its probability. The interval is the Wilson score interval for
//! the effective sample size, which is conservative for partial credit. A difference uses Newcombe's
//! interval.

use schemars::JsonSchema;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

const CONFIDENCE_LEVEL: f64 = 0.95;

/// A value and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Estimate")]
pub struct IntervalEstimate {
    /// The point estimate.
    pub estimate: f64,
    /// The lower bound of the interval.
    pub low: f64,
    /// The upper bound of the interval.
    pub high: f64,
}

impl IntervalEstimate {
    pub(super) fn subtract_estimate(self, other: Self) -> Self {
        let estimate = self.estimate - other.estimate;
        Self {
            estimate,
            low: estimate - (self.estimate - self.low).hypot(other.high - other.estimate),
            high: estimate + (self.high - self.estimate).hypot(other.estimate - other.low),
        }
    }
}

#[derive(Default)]
pub(super) struct WeightedSample {
    run_count: f64,
    /// The sum of the inverse probabilities of all runs, whether or not they followed the policy.
    inverse_probability_sum: f64,
    weight_sum: f64,
    squared_weight_sum: f64,
    weighted_credit_sum: f64,
}

impl WeightedSample {
    /// Adds a run that followed the policy with the given `probability`. `credit` is `Some` if it did follow
    /// it.
    pub(crate) fn add_run(&mut self, probability: f64, credit: Option<f64>) {
        let weight = probability.recip();
        self.run_count += 1.0;
        self.inverse_probability_sum += weight;
        if let Some(credit) = credit {
            self.weight_sum += weight;
            self.squared_weight_sum += weight * weight;
            self.weighted_credit_sum += weight * credit;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.run_count == 0.0
    }

    /// Returns the smaller of the effective sample size of the observed weights and the size expected from
    /// the probabilities. The first alone is too large when no low-probability run happened to follow the
    /// policy.
    pub(crate) fn effective_size(&self) -> f64 {
        if self.weight_sum == 0.0 || !self.inverse_probability_sum.is_finite() {
            return 0.0;
        }
        (self.weight_sum.powi(2) / self.squared_weight_sum)
            .min(self.run_count.powi(2) / self.inverse_probability_sum)
    }

    pub(crate) fn estimate_mean(&self) -> IntervalEstimate {
        let (mean, effective_size) = (self.weighted_credit_sum / self.weight_sum, self.effective_size());
        let z = Normal::standard().inverse_cdf(0.5 + CONFIDENCE_LEVEL / 2.0);
        let shrinkage = z * z / effective_size;
        let centre = (mean + shrinkage / 2.0) / (1.0 + shrinkage);
        let half_width =
            (shrinkage * mean * (1.0 - mean) + shrinkage * shrinkage / 4.0).sqrt() / (1.0 + shrinkage);
        IntervalEstimate { estimate: mean, low: centre - half_width, high: centre + half_width }
    }
}
