//! Reports success rates, costs and the estimated effect of memory from the logged runs. Only external
//! outcomes are counted.

mod estimate;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use estimate::IntervalEstimate;
use estimate::WeightedSample;
use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    features::EntryMetadata,
    record::{Mode, ModeSource, Status, schema::TimestampSchema, time},
};

/// The minimum effective sample size for an estimate.
const MIN_EFFECTIVE_SAMPLE_SIZE: f64 = 30.0;
/// The maximum number of rows in the time series. Monthly rows can exceed it.
const MAX_PERIODS: i64 = 31;

/// The parameters of a report.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReportRequest {
    /// Exclude records and runs before this time.
    #[serde(deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub since: Option<Timestamp>,
}

/// Success rates, costs and counterfactual estimates for one project.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Report")]
pub struct ReportResponse {
    /// All records and runs.
    pub total: ReportRow,
    /// The length of a period: `day`, `week` or `month`, in UTC.
    pub period: &'static str,
    /// The dated records and runs, by the first day of their period.
    #[schemars(with = "BTreeMap<String, ReportRow>")]
    pub over_time: BTreeMap<Date, ReportRow>,
    /// The runs in each mode, excluding held-out runs. Modes get different tasks, so the rows are not
    /// directly comparable.
    pub modes: BTreeMap<Mode, ReportRow>,
    /// The runs that were served no memory.
    pub held_out: ReportRow,
    /// Mean credit with memory minus mean credit without memory.
    pub lift: EstimateResult,
    /// The mean credit of always serving a mode where the records support it, and `none` elsewhere.
    pub fixed_modes: BTreeMap<Mode, EstimateResult>,
}

/// Totals for a group of tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Row")]
pub struct ReportRow {
    /// The number of tasks.
    pub tasks: u64,
    /// The number of tasks with an external outcome.
    pub judged: u64,
    /// The number of tasks with an external outcome that succeeded.
    pub successes: u64,
    /// The number of model calls.
    pub calls: u64,
    /// The number of tokens used.
    pub tokens: u64,
    /// The number of runs in each mode.
    pub modes: BTreeMap<Mode, u64>,
}

/// An estimate, or the reason why the logged runs are insufficient for one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Finding")]
pub enum EstimateResult {
    /// The logged runs are sufficient for this estimate.
    Estimated(IntervalEstimate),
    /// The logged runs are insufficient.
    Unavailable {
        /// The reason, and how to get an estimate.
        refused: String,
    },
}

/// Accumulates the totals and samples of a report.
#[derive(Default)]
pub(crate) struct ReportBuilder {
    since: Option<Timestamp>,
    total: ReportRow,
    days: BTreeMap<Date, ReportRow>,
    modes: BTreeMap<Mode, ReportRow>,
    held_out: ReportRow,
    with_memory: WeightedSample,
    without_memory: WeightedSample,
    fixed_mode_samples: [WeightedSample; 4],
}

impl ReportBuilder {
    /// Creates an empty builder for `request`.
    pub(crate) fn new(request: &ReportRequest) -> Self {
        Self { since: request.since, ..Self::default() }
    }

    /// Adds a run, a record, or a run with its record.
    pub(crate) fn add_entry(&mut self, metadata: &EntryMetadata) {
        let timestamp = metadata.run.as_ref().map_or(metadata.at, |run| run.at);
        if self.since.is_some_and(|since| timestamp < since) {
            return;
        }
        self.total.add_entry(metadata);
        if !metadata.undated {
            self.days.entry(TimeZone::UTC.to_datetime(timestamp).date()).or_default().add_entry(metadata);
        }
        let Some(run) = &metadata.run else { return };
        let is_held_out = run.chosen == ModeSource::Holdout;
        if is_held_out { &mut self.held_out } else { self.modes.entry(run.mode()).or_default() }
            .add_entry(metadata);

        // Retracted runs are counted: excluding the runs that memory misled would overestimate its effect.
        let Some(credit) = metadata.credit else { return };
        if run.holdout > 0.0 {
            self.without_memory.add_run(run.holdout, is_held_out.then_some(credit));
            self.with_memory.add_run(1.0 - run.holdout, (!is_held_out).then_some(credit));
        }
        if matches!(run.chosen, ModeSource::Selector | ModeSource::OnlyOption) {
            for (mode, sample) in Mode::ALL.into_iter().zip(&mut self.fixed_mode_samples) {
                let served_mode = if run.probabilities[mode as usize].is_some() { mode } else { Mode::None };
                let probability = run.probabilities[served_mode as usize].unwrap_or(0.0);
                sample.add_run(probability, (run.mode() == served_mode).then_some(credit));
            }
        }
    }

    /// Builds the report from all added entries.
    pub(crate) fn build_report(self) -> ReportResponse {
        let span = self.days.keys().next().zip(self.days.keys().next_back());
        let day_count = span.map_or(0, |(first, last)| first.duration_until(*last).as_hours() / 24);
        let (period, get_period_start): (_, fn(Date) -> Date) = match day_count {
            ..MAX_PERIODS => ("day", |day| day),
            _ if day_count < 7 * MAX_PERIODS => {
                ("week", |day| day.saturating_sub(day.weekday().to_monday_zero_offset().days()))
            }
            _ => ("month", Date::first_of_month),
        };
        let mut over_time = BTreeMap::<_, ReportRow>::new();
        self.days
            .iter()
            .for_each(|(&day, row)| over_time.entry(get_period_start(day)).or_default().add_row(row));
        let fixed_modes = Mode::ALL
            .into_iter()
            .zip(&self.fixed_mode_samples)
            .map(|(mode, sample)| (mode, self.estimate_fixed_mode(mode, sample)));
        let (fixed_modes, lift) = (fixed_modes.collect(), self.estimate_lift());
        ReportResponse {
            total: self.total,
            period,
            over_time,
            modes: self.modes,
            held_out: self.held_out,
            lift,
            fixed_modes,
        }
    }

    fn estimate_lift(&self) -> EstimateResult {
        let (size_with_memory, size_without_memory) =
            (self.with_memory.effective_size(), self.without_memory.effective_size());
        let reason = match self.with_memory.is_empty() {
            _ if size_with_memory.min(size_without_memory) >= MIN_EFFECTIVE_SAMPLE_SIZE => {
                return EstimateResult::Estimated(
                    self.with_memory.estimate_mean().subtract_estimate(self.without_memory.estimate_mean()),
                );
            }
            true => "no judged run could have been held out; set selector.holdout, such as to 0.1".to_owned(),
            false => format!(
                "too little data to say: in effect {size_without_memory:.0} judged runs without memory and \
                 {size_with_memory:.0} with, and each side needs {MIN_EFFECTIVE_SAMPLE_SIZE}"
            ),
        };
        EstimateResult::Unavailable { refused: reason }
    }

    fn estimate_fixed_mode(&self, mode: Mode, sample: &WeightedSample) -> EstimateResult {
        let reason = match sample.effective_size() {
            _ if !self.modes.contains_key(&mode) => "it has never been served".to_owned(),
            effective_size if effective_size >= MIN_EFFECTIVE_SAMPLE_SIZE => {
                return EstimateResult::Estimated(sample.estimate_mean());
            }
            effective_size => format!(
                "its logged chances amount to {effective_size:.0} judged runs, and \
                 {MIN_EFFECTIVE_SAMPLE_SIZE} are needed; more runs or a higher selector.floor would help"
            ),
        };
        EstimateResult::Unavailable { refused: reason }
    }
}

impl ReportRow {
    fn add_entry(&mut self, metadata: &EntryMetadata) {
        self.tasks += 1;
        self.judged += u64::from(metadata.credit.is_some());
        self.successes += u64::from(metadata.credit.is_some() && metadata.status() == Status::Success);
        if let Some(run) = &metadata.run {
            self.calls = self.calls.saturating_add(run.calls);
            self.tokens = self.tokens.saturating_add(run.tokens);
            *self.modes.entry(run.mode()).or_default() += 1;
        }
    }

    fn add_row(&mut self, other: &Self) {
        self.tasks += other.tasks;
        self.judged += other.judged;
        self.successes += other.successes;
        self.calls = self.calls.saturating_add(other.calls);
        self.tokens = self.tokens.saturating_add(other.tokens);
        other.modes.iter().for_each(|(&mode, runs)| *self.modes.entry(mode).or_default() += runs);
    }
}
