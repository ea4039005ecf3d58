//! The retention period as readers apply it: expired rows are hidden until a write erases them.

use jiff::{SignedDuration, Timestamp};

use super::StoreReader;
use crate::{error::Result, record::time};

/// How long records and runs are kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct RetentionPolicy {
    /// The retention period in days. With none, nothing expires.
    pub days: Option<u32>,
    /// The only project that the period applies to. With none, it applies to all.
    pub project: Option<String>,
}

impl RetentionPolicy {
    /// The time before which the records and runs of `project` are expired.
    pub(crate) fn get_cutoff(&self, project: &str) -> Option<Timestamp> {
        let days = self
            .days
            .filter(|_| self.project.as_ref().is_none_or(|policy_project| policy_project == project))?;
        time::now().checked_sub(SignedDuration::from_hours(24 * i64::from(days))).ok()
    }
}

impl StoreReader<'_> {
    /// The time before which this reader hides the records and runs of `project`.
    pub(super) fn get_cutoff(&self, project: &str) -> Option<Timestamp> {
        self.retention.get()?.get_cutoff(project)
    }

    /// Whether this reader hides a record or run of `project` that is dated `at`.
    pub(crate) fn is_expired(&self, project: &str, at: Timestamp) -> bool {
        self.get_cutoff(project).is_some_and(|cutoff| at < cutoff)
    }

    /// Whether `project` may contain a record or run that this reader hides.
    pub(super) fn has_expired_rows(&self, project: &str) -> Result<bool> {
        Ok(self.retention.get().is_some_and(|policy| policy.days.is_some())
            && self
                .get_project(project)?
                .counts
                .oldest
                .is_some_and(|oldest| self.is_expired(project, oldest)))
    }

    /// Whether the entry at `row_id` is expired.
    pub(super) fn is_row_expired(&self, project: &str, row_id: u64) -> Result<bool> {
        Ok(self.has_expired_rows(project)?
            && self.scan_metadata(project, row_id..row_id + 1)?.next().transpose()?.is_none())
    }
}
