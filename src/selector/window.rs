//! The model fitted to a window of trials. It is refitted at checkpoints, which are fixed trial numbers, and
//! updated with one trial at a time between them.

use jiff::Timestamp;

use super::{
    MAX_WINDOW_TRIALS, SelectorConfig,
    kalman_filter::{MODE_COUNT, NormalMoments},
    kmeans::{MAX_CLUSTERS, TaskClusters},
    model::{CreditModel, GroupTotal, TrialTotals},
};
use crate::record::Trial;

/// The maximum number of tasks that the clusters are fitted to.
const MAX_SAMPLE_TASKS: usize = 1024;
/// The maximum number of trials between two checkpoints.
const MAX_CHECKPOINT_INTERVAL: u64 = 256;
/// The number of trials in one time step of the model.
const TIME_STEP_TRIALS: usize = 64;
/// The number of pseudo-observations of a fair coin that stabilise estimates from small samples.
const PRIOR_TRIAL_COUNT: f64 = 6.0;
const SECONDS_PER_DAY: f64 = 86_400.0;

pub(super) struct FittedWindow {
    checkpoint: u64,
    /// `half_life_days` and `half_life_trials`.
    half_lives: (f64, f64),
    /// The trials that the model has been conditioned on, in order.
    trials: Vec<Trial>,
    /// Their start times, sorted.
    start_times: Vec<Timestamp>,
    /// The latest start time at the beginning of the current time step.
    step_start_time: Option<Timestamp>,
    pub mode_trial_counts: [usize; MODE_COUNT],
    cluster_trial_counts: [usize; MAX_CLUSTERS],
    pub clusters: TaskClusters,
    pub model: CreditModel,
}

impl FittedWindow {
    /// Returns the model of `trials`. It updates the one in `cache` if `trials` extends that one's trials
    /// without passing a checkpoint, and otherwise replaces it. The result is the same in both cases.
    pub(super) fn get_or_fit<'a>(
        config: &SelectorConfig,
        trials: &[&Trial],
        cache: &'a mut Option<Self>,
    ) -> &'a Self {
        let checkpoint = find_checkpoint(trials.last().map_or(0, |trial| trial.number.saturating_add(1)));
        // The window starts at a fixed number, so that it does not slide between checkpoints.
        let first_number = checkpoint.saturating_sub(MAX_WINDOW_TRIALS as u64 - MAX_CHECKPOINT_INTERVAL);
        let trials = &trials[trials.partition_point(|trial| trial.number < first_number)..];
        let history = &trials[..trials.partition_point(|trial| trial.number < checkpoint)];
        let half_lives = (config.half_life_days, config.half_life_trials);
        cache.take_if(|window| {
            (window.checkpoint, window.half_lives) != (checkpoint, half_lives)
                || window.trials.len() < history.len()
                || !window.trials.iter().eq(trials.iter().copied().take(window.trials.len()))
        });
        let window = cache.get_or_insert_with(|| Self::fit_history(checkpoint, half_lives, history));
        for trial in &trials[window.trials.len()..] {
            window.add_trials(&[(trial, window.clusters.find_nearest_cluster(&trial.task))]);
        }
        window
    }

    /// Returns the fraction of the trials in each cluster.
    pub(super) fn get_cluster_shares(&self) -> [f64; MAX_CLUSTERS] {
        self.cluster_trial_counts.map(|count| count as f64 / self.trials.len().max(1) as f64)
    }

    fn fit_history(checkpoint: u64, half_lives: (f64, f64), history: &[&Trial]) -> Self {
        let sample = Vec::from_iter(history.iter().rev().take(MAX_SAMPLE_TASKS).map(|trial| &trial.task));
        let clusters = TaskClusters::from_sample(&sample);
        let history =
            Vec::from_iter(history.iter().map(|&trial| (trial, clusters.find_nearest_cluster(&trial.task))));
        let mut window = Self {
            checkpoint,
            half_lives,
            trials: Vec::new(),
            start_times: Vec::new(),
            step_start_time: None,
            mode_trial_counts: [0; MODE_COUNT],
            cluster_trial_counts: [0; MAX_CLUSTERS],
            model: CreditModel::new(&clusters.compute_kernel(), estimate_credit_moments(&history)),
            clusters,
        };
        history.chunks(TIME_STEP_TRIALS).for_each(|trials| window.add_trials(trials));
        window
    }

    /// Conditions the model on `trials`, which are paired with their clusters and lie within one time step.
    fn add_trials(&mut self, trials: &[(&Trial, usize)]) {
        let mut totals = TrialTotals::default();
        for &(trial, cluster) in trials {
            // The information in a late outcome about the current effects is their squared autocorrelation.
            let index = self.start_times.partition_point(|&at| at <= trial.at);
            let weight = self.compute_autocorrelation(trial.at, self.start_times.len() - index).powi(2);
            totals.add_trial(cluster, trial.mode as usize, get_credit(trial), weight);
            self.start_times.insert(index, trial.at);
            self.step_start_time.get_or_insert(trial.at);
            self.mode_trial_counts[trial.mode as usize] += 1;
            self.cluster_trial_counts[cluster] += 1;
            self.trials.push(trial.clone());
        }
        self.model.add_trials(&totals);
        if self.trials.len().is_multiple_of(TIME_STEP_TRIALS)
            && let Some(start_time) = self.step_start_time
        {
            self.model.advance_time(self.compute_autocorrelation(start_time, TIME_STEP_TRIALS));
            self.step_start_time = self.start_times.last().copied();
        }
    }

    /// Returns the autocorrelation of the effects from `start_time` to the latest start time, a period of
    /// `trial_count` trials. It decays by the smaller of the two ages, in days and in trials, so neither a burst
    /// of trials nor an idle period erases the history.
    fn compute_autocorrelation(&self, start_time: Timestamp, trial_count: usize) -> f64 {
        let seconds = self.start_times.last().map_or(0, |last| last.as_second() - start_time.as_second());
        let (half_life_days, half_life_trials) = self.half_lives;
        let days = seconds.max(0) as f64 / SECONDS_PER_DAY;
        (-(days / half_life_days).min(trial_count as f64 / half_life_trials)).exp2()
    }
}

/// Returns the last checkpoint up to `trial_number`. Each is at most 25% higher than the previous one.
fn find_checkpoint(trial_number: u64) -> u64 {
    let interval = (1 << (trial_number / 4).max(1).ilog2()).min(MAX_CHECKPOINT_INTERVAL);
    trial_number - trial_number % interval
}

fn get_credit(trial: &Trial) -> f64 {
    f64::from(trial.credit.clamp(0.0, 1.0))
}

/// Returns the mean credit of `trials`, and the variance of credit within a pair of cluster and mode.
fn estimate_credit_moments(trials: &[(&Trial, usize)]) -> NormalMoments {
    let mut totals = TrialTotals::default();
    let (mut total_credit, mut sum_of_squares) = (PRIOR_TRIAL_COUNT / 2.0, PRIOR_TRIAL_COUNT / 4.0);
    for &(trial, cluster) in trials {
        totals.add_trial(cluster, trial.mode as usize, get_credit(trial), 1.0);
        sum_of_squares += get_credit(trial).powi(2);
    }
    for (_, _, GroupTotal { weight, credit }) in totals.iter_groups() {
        total_credit += credit;
        sum_of_squares -= credit * credit / weight;
    }
    let trial_count = PRIOR_TRIAL_COUNT + trials.len() as f64;
    let degrees_of_freedom = trial_count - totals.iter_groups().count() as f64;
    NormalMoments { mean: total_credit / trial_count, variance: sum_of_squares / degrees_of_freedom }
}
