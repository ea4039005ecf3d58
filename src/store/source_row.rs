//! The source rows that either backend supplies for a copy of the store.

use super::{ErasuresByProject, StoredEntry, backend::TableReader};
use crate::{error::Result, features::EntryMetadata, record::Note};

/// The entry or note stored at one row id.
pub(super) struct SourceRow {
    /// The number of its project in the source database.
    pub project_number: u32,
    pub entry: StoredEntry,
    pub note: Option<Note>,
    /// The stored bytes, if `entry` or `note` is the placeholder of a corrupt row.
    pub raw_rows: Option<RawRows>,
}

/// The data from which a copy is made.
pub(super) struct CopySource<'a> {
    /// The tables that contain the settings and vectors.
    pub tables: &'a dyn TableReader,
    pub tombstones: Vec<[u8; 16]>,
    /// Every source row, in order within each project.
    pub source_rows: Box<dyn Iterator<Item = Result<SourceRow>> + 'a>,
}

impl SourceRow {
    pub(crate) fn is_placeholder(&self) -> bool {
        self.entry.is_placeholder() || self.note.as_ref().is_some_and(Note::is_placeholder)
    }

    pub(crate) fn project_name(&self) -> &str {
        let StoredEntry { run, record } = &self.entry;
        let name = run.as_ref().map(|run| &run.project).or(record.as_ref().map(|record| &record.project));
        name.or(self.note.as_ref().map(|note| &note.project)).map_or("", |name| name)
    }

    pub(crate) fn text_bytes(&self) -> usize {
        let StoredEntry { run, record } = &self.entry;
        let run_bytes = run
            .as_ref()
            .map_or(0, |run_bytes| run_bytes.task.len() + run_bytes.context.as_ref().map_or(0, String::len));
        run_bytes + record.as_ref().map_or(0, |record| record.count_text_bytes())
    }

    /// Returns the row without references to erased ids. If the row itself is erased, appends to `tombstones`
    /// and returns `None`.
    pub(crate) fn apply_erasures(
        mut self,
        erasures: &ErasuresByProject,
        tombstones: &mut Vec<[u8; 16]>,
    ) -> Option<Self> {
        let Some(erasure) = erasures.get(self.project_name()) else { return Some(self) };
        let row_tombstones = erasure.compute_tombstones(&self.entry, self.note.as_ref());
        tombstones.extend(&row_tombstones);
        self.entry.run = self.entry.run.map(|run| erasure.scrub_run(&run).unwrap_or(run));
        row_tombstones.is_empty().then_some(self)
    }
}

/// The bytes stored under the key of a corrupt row.
pub(super) struct RawRows {
    /// The value in each of the backend's source tables.
    pub values: Vec<Option<Vec<u8>>>,
    /// With this, an erasure can still select the row by tag or date.
    pub metadata: Option<EntryMetadata>,
}

impl RawRows {
    pub(crate) fn count_rows(&self) -> u64 {
        self.values.iter().flatten().count() as u64
    }
}
