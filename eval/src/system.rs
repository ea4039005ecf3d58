//! The traits that both the engine and its baselines implement, so that one harness can evaluate them all.

use std::sync::Arc;

use afresh::record::{Mode, Record};

use crate::EvalResult;

/// The maximum number of records returned for one task.
pub const MAX_SERVED_RECORDS: usize = 5;

/// A system that retrieves records for a task. A task is passed as a record with an id, a timestamp and no
/// steps.
pub trait RetrievalSystem {
    /// Stores `records` directly, without `begin_task` and `finish_task`.
    fn load_records(&mut self, records: &[Record]) -> EvalResult<()>;

    /// Returns at most [`MAX_SERVED_RECORDS`] records for `task`, best match first.
    fn search_records(&self, task: &Record) -> EvalResult<Vec<Arc<Record>>>;

    /// Same as [`RetrievalSystem::search_records`], for a task that will be passed to `finish_task`.
    fn begin_task(&mut self, task: &Record) -> EvalResult<Vec<Arc<Record>>> {
        self.search_records(task)
    }

    /// Stores the result of the most recently begun task.
    fn finish_task(&mut self, record: Record) -> EvalResult<()> {
        self.load_records(&[record])
    }
}

/// A policy that selects a mode for each task.
pub trait ModeChooser {
    /// Returns the mode to use for `task`.
    fn choose_mode(&mut self, task: &Record) -> EvalResult<Mode>;

    /// Updates the policy with the outcome of `record`, which ran in `mode`.
    fn record_trial(&mut self, record: Record, mode: Mode) -> EvalResult<()>;
}
