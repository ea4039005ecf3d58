//! 95% confidence intervals, clustered by task: a task's runs are averaged first, so repeats do not count as
//! more tasks.
//!
//! A plain t interval has zero width when all tasks agree, and poor coverage with few tasks. Therefore
//! pseudo-observations are added at each bound: two for a rate (Agresti and Coull), and one for a difference
//! (Bonett and Price).

use serde::Serialize;
use statrs::{
    distribution::{ContinuousCDF, StudentsT},
    statistics::Statistics,
};

/// A mean over tasks and its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct ConfidenceInterval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl ConfidenceInterval {
    /// Computes the interval from each task's success rate. Returns `None` if `task_means` is empty.
    pub fn from_rates(task_means: &[f64]) -> Option<Self> {
        Self::with_pseudo_observations(task_means, [0.0, 1.0], 2)
    }

    /// Computes the interval of `first` minus `second`, which are the per-task success rates of two arms.
    pub fn from_paired_rates(first: &[f64], second: &[f64]) -> Option<Self> {
        let differences: Vec<_> = first.iter().zip(second).map(|(a, b)| a - b).collect();
        Self::with_pseudo_observations(&differences, [-1.0, 1.0], 1)
    }

    /// Returns true if zero is outside the interval.
    pub fn excludes_zero(&self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }

    fn with_pseudo_observations(task_means: &[f64], bounds: [f64; 2], pseudo_count: usize) -> Option<Self> {
        if task_means.is_empty() {
            return None;
        }
        let padded = [task_means, &bounds.repeat(pseudo_count)].concat();
        let (mean, centre, count) = (task_means.mean(), padded.iter().mean(), padded.len() as f64);
        let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(0.975);
        let half_width = quantile * padded.iter().population_std_dev() / count.sqrt();
        Some(Self {
            mean,
            low: (centre - half_width).max(bounds[0]).min(mean),
            high: (centre + half_width).min(bounds[1]).max(mean),
        })
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::random::SeededRng;

    #[test]
    fn identical_outcomes_yield_nonzero_width() {
        let rate = ConfidenceInterval::from_rates(&[1.0; 10]).unwrap();
        assert!(rate.mean == 1.0 && rate.high == 1.0 && (0.6..0.75).contains(&rate.low), "{rate:?}");
        let difference = ConfidenceInterval::from_paired_rates(&[1.0; 10], &[1.0; 10]).unwrap();
        assert!(difference.low < -0.2 && difference.high > 0.2, "{difference:?}");
        assert_eq!(ConfidenceInterval::from_rates(&[]), None);
    }

    #[test]
    fn paired_difference_excludes_zero_despite_overlapping_rate_intervals() {
        let create_outcomes =
            |success_count: u32| (0..100).map(|task| f64::from(task < success_count)).collect::<Vec<_>>();
        let (better, worse) = (create_outcomes(60), create_outcomes(50));
        assert!(
            ConfidenceInterval::from_rates(&better).unwrap().low
                < ConfidenceInterval::from_rates(&worse).unwrap().high
        );
        assert!(ConfidenceInterval::from_paired_rates(&better, &worse).unwrap().excludes_zero());
    }

    #[test]
    fn intervals_reach_nominal_coverage_with_heterogeneous_tasks() {
        let mut rng = SeededRng::seed_from_u64(0);
        let mut coverage_counts = [0; 2];
        for _ in 0..1000 {
            // Half of the tasks are easy for both arms, and the first arm gains 0.2 on the others.
            let easy: Vec<bool> = (0..20).map(|_| rng.random()).collect();
            let [first, second] = [0.3, 0.1].map(|hard_rate| {
                let mut sample_rate =
                    |probability| (0..3).map(|_| f64::from(rng.random_bool(probability))).mean();
                easy.iter().map(|&easy| sample_rate(if easy { 0.9 } else { hard_rate })).collect::<Vec<_>>()
            });
            let estimates = [
                (ConfidenceInterval::from_rates(&first), 0.6),
                (ConfidenceInterval::from_paired_rates(&first, &second), 0.1),
            ];
            for (count, (interval, true_value)) in coverage_counts.iter_mut().zip(estimates) {
                *count += u32::from(interval.is_some_and(|i| (i.low..=i.high).contains(&true_value)));
            }
        }
        assert!(coverage_counts.iter().all(|&count| count >= 940), "{coverage_counts:?}");
    }
}
