//! The selection of rows to erase, and the tombstones that replace them.

use std::collections::{BTreeMap, BTreeSet};

use super::{StoredEntry, encoding, tombstones::list_tombstones};
use crate::{
    admission::AdmittedValue,
    record::{Note, Run},
};

/// The rows to erase from one project.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ErasureSelection {
    /// The ids of records and runs.
    pub entries: BTreeSet<String>,
    /// The ids of notes.
    pub notes: BTreeSet<String>,
}

/// The rows to erase, by project name.
pub(crate) type ErasuresByProject = BTreeMap<String, ErasureSelection>;

impl ErasureSelection {
    /// Returns true if no row is selected.
    pub(crate) fn is_empty(&self) -> bool {
        self.entries.is_empty() && self.notes.is_empty()
    }

    /// Returns the tombstones that replace `entry` or `note`. The list is empty if neither is selected.
    pub(super) fn compute_tombstones(&self, entry: &StoredEntry, note: Option<&Note>) -> Vec<[u8; 16]> {
        let entry = self.entries.contains(entry.id()).then_some(entry);
        let erased_keys = [
            entry.and_then(|entry| entry.run.as_ref()).map(|run| (&run.project, &run.id, &run.task)),
            entry
                .and_then(|entry| entry.record.as_ref())
                .map(|record| (&record.project, &record.id, &record.task)),
            note.filter(|note| self.notes.contains(&note.id))
                .map(|note| (&note.project, &note.id, &note.text)),
        ];
        let exact_tombstones = erased_keys
            .into_iter()
            .flatten()
            .map(|(project, id, text)| encoding::compute_tombstone(project, id, text));
        exact_tombstones
            .chain(entry.and_then(|entry| entry.record.as_deref()).into_iter().flat_map(list_tombstones))
            .collect()
    }

    /// Returns `run` without its references to erased ids, or `None` if it has none. An id can be personal
    /// data too.
    pub(super) fn scrub_run(&self, run: &Run) -> Option<AdmittedValue<Run>> {
        run.list_source_ids().any(|id| self.entries.contains(id)).then(|| {
            let mut run = run.clone();
            run.shown.retain(|served_record| !self.entries.contains(&served_record.id));
            run.evidence.retain(|id| !self.entries.contains(id));
            AdmittedValue::from_stored(run)
        })
    }
}
