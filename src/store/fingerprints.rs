//! The derived rows from which a project's boilerplate is learned.

use super::{
    StoreReader, StoreWriter,
    backend::{IndexOperation, ProjectRow, SearchScope},
};
use crate::{error::Result, features::TaskFingerprint, record::Record};

/// The posting key of the records with a composite task that are still indexed by the whole task text.
const UNMATCHED_KEY: u64 = u64::MAX - 2;

impl StoreReader<'_> {
    /// The fingerprints of the latest `max_count` records with a composite task, with their row ids.
    pub(crate) fn list_fingerprints(
        &self,
        project: &str,
        max_count: usize,
    ) -> Result<Vec<(u64, TaskFingerprint)>> {
        self.tables.list_fingerprints(&*self.get_project(project)?, max_count)
    }

    /// The row ids of the latest `max_count` records whose composite task has no matched text yet.
    pub(crate) fn list_unmatched_rows(&self, project: &str, max_count: usize) -> Result<Vec<u64>> {
        let project = self.get_project(project)?;
        Ok(self
            .tables
            .get_postings(&project, &[UNMATCHED_KEY], SearchScope::ALL, max_count, max_count)?
            .concat())
    }
}

impl StoreWriter<'_> {
    pub(super) fn index_fingerprint(
        &self,
        project: &ProjectRow,
        row_id: u64,
        record: &Record,
        operation: IndexOperation,
    ) -> Result<()> {
        if !crate::features::is_composite(&record.task, record.context.as_deref()) {
            return Ok(());
        } else if record.matched.get().is_none() {
            self.tables.update_postings(project, &[UNMATCHED_KEY], row_id, operation)?;
        }
        let fingerprint =
            (operation == IndexOperation::Insert).then(|| TaskFingerprint::from_record(record)).flatten();
        self.tables.put_fingerprint(project, row_id, fingerprint.as_ref())
    }
}
