//! Per-project counts, updated by each write so that `stats` reads one row.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::record::{Mode, Record, Run, Status, schema::TimestampSchema};

/// The counts of a project's records, runs and notes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectCounts {
    /// All records, including retracted ones.
    pub records: u64,
    /// Records of successes.
    pub successes: u64,
    /// Records of failures.
    pub failures: u64,
    /// Records with no outcome, or with an outcome that refers to no steps.
    pub unknown: u64,
    /// Retracted records.
    pub retracted: u64,
    /// Runs that are unfinished, or finished with no outcome.
    pub awaiting: u64,
    /// Notes of every kind.
    pub notes: u64,
    /// The runs in each mode.
    pub modes: BTreeMap<Mode, ModeCounts>,
    /// Model calls spent on runs.
    pub calls: u64,
    /// Tokens spent on runs, in both directions.
    pub tokens: u64,
    /// A lower bound on the time of every record and run.
    #[schemars(with = "Option<TimestampSchema>")]
    pub oldest: Option<Timestamp>,
}

/// The runs in one mode.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModeCounts {
    /// Runs begun.
    pub runs: u64,
    /// Runs that the selector learns from.
    pub trials: u64,
    /// Trials that succeeded.
    pub successes: u64,
}

impl ProjectCounts {
    /// Adds `run` and `record` to the counts if `sign` is 1, or subtracts them if it is -1.
    pub(super) fn add_entry(&mut self, run: Option<&Run>, record: Option<&Record>, sign: i64) {
        let add = |total: &mut u64, amount: u64| {
            *total = total.wrapping_add_signed(amount.cast_signed().wrapping_mul(sign));
        };
        if let Some(record) = record {
            let status_count = match record.outcome.status {
                _ if record.lacks_evidence() => &mut self.unknown,
                Status::Success => &mut self.successes,
                Status::Failure => &mut self.failures,
                Status::Unknown => &mut self.unknown,
            };
            add(status_count, 1);
            add(&mut self.records, 1);
            add(&mut self.retracted, record.retracted.into());
        }
        if let Some(run) = run {
            let trial = record.filter(|record| run.get_trial_credit(record).is_some());
            let mode = self.modes.entry(run.mode).or_default();
            add(&mut mode.runs, 1);
            add(&mut mode.trials, trial.is_some().into());
            add(&mut mode.successes, trial.is_some_and(|record| !record.is_failure()).into());
            add(&mut self.awaiting, awaits_outcome(record).into());
            add(&mut self.calls, run.usage.calls);
            add(&mut self.tokens, run.usage.tokens());
        }
        self.modes.retain(|_, mode| mode.runs > 0);
        self.oldest =
            [self.oldest, run.map(|run| run.at), record.map(|record| record.at)].into_iter().flatten().min();
    }
}

/// Returns true if a run with this `record` (`None` while the run is unfinished) still needs an outcome.
pub(super) fn awaits_outcome(record: Option<&Record>) -> bool {
    record.is_none_or(|record| record.outcome.status == Status::Unknown && !record.retracted)
}
