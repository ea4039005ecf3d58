//! Copies a corrupt row unchanged, so that an erasure or an upgrade neither fails on it nor drops it.

use redb::ReadableTable;

use super::{
    connection::{EmbeddedTransaction, EmbeddedWriteTransaction},
    tables::{self, RedbTableAccess, RowKey, SOURCE_TABLES},
};
use crate::{
    error::{Error, Result},
    features::EntryMetadata,
    store::{
        StoredEntry,
        backend::{IdNamespace, ProjectRow, TableReader, TableWriter},
        corruption,
        encoding::corruption_error,
        source_row::{RawRows, SourceRow},
    },
};

impl<T: RedbTableAccess> EmbeddedTransaction<T> {
    /// Returns the placeholder and the bytes of the row that failed with `error`, or `error` if corruption is
    /// not tolerated.
    pub(super) fn read_corrupt_row(&self, key: RowKey, error: Error) -> Result<SourceRow> {
        let project = self.corruption_log.tolerates_error(&error).then(|| self.find_project(key.0)).flatten();
        let Some(project) = project else { return Err(error) };
        let read_value = |table| Ok(self.inner.get_table(table)?.get(key)?.map(|row| Vec::from(row.value())));
        let values = SOURCE_TABLES.into_iter().map(read_value).collect::<Result<_>>()?;
        let (entry, note) = match self.inner.get_table(tables::NOTES)?.get(key)? {
            Some(_) => {
                (StoredEntry::default(), Some(corruption::substitute_note(self, &project, key.1, error)?))
            }
            None => (corruption::substitute_entry(self, &project, key.1, error)?, None),
        };
        let metadata = self.list_metadata(&project, key.1..key.1.saturating_add(1)).unwrap_or_default().pop();
        let metadata = metadata
            .map(|(_, metadata)| metadata)
            .filter(|metadata| metadata.id == EntryMetadata::hash_id(entry.id()));
        Ok(SourceRow { project_number: key.0, entry, note, raw_rows: Some(RawRows { values, metadata }) })
    }

    fn find_project(&self, number: u32) -> Option<ProjectRow> {
        let read_project =
            |name: String| self.get_project(&name).ok()?.map(|project| ProjectRow { name, ..project });
        self.list_projects()
            .ok()?
            .into_iter()
            .filter_map(read_project)
            .find(|project| project.number == number)
    }
}

impl EmbeddedWriteTransaction {
    /// If `row` is a placeholder that has just been stored, replaces it with the original bytes.
    pub(super) fn restore_raw_rows(&self, row: &SourceRow) -> Result<()> {
        let Some(RawRows { values, metadata }) = &row.raw_rows else { return Ok(()) };
        let (namespace, id) = row
            .note
            .as_ref()
            .map_or((IdNamespace::Entries, row.entry.id()), |note| (IdNamespace::Notes, &note.id));
        let project = self.get_project(row.project_name())?.unwrap_or_default();
        let row_id = self.get_row_ids(&project, namespace, &[id])?[0]
            .ok_or_else(|| corruption_error("a copied row is missing"))?;
        for (table, value) in SOURCE_TABLES.into_iter().zip(values) {
            self.set_row(table, (project.number, row_id), value.as_deref())?;
        }
        metadata.iter().try_for_each(|metadata| self.put_metadata(&project, row_id, Some(metadata)))
    }
}
