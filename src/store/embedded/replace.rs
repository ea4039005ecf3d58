//! Replaces the database with a copy of its source rows, concurrently with writes.
//!
//! The copy is made from one snapshot. Writers are blocked only while the changes since that snapshot are
//! copied.

use std::{collections::BTreeSet, fs::File, sync::Arc};

use redb::ReadableTable;

use super::{
    EmbeddedBackend,
    connection::{
        AccessMode, EmbeddedConnection, EmbeddedReadTransaction, EmbeddedTransaction,
        EmbeddedWriteTransaction,
    },
    rewrite::ReplacementDatabase,
    tables::{self, RedbTableAccess, SOURCE_TABLES},
};
use crate::{
    error::Result,
    record::Note,
    store::{
        CorruptRow, ErasuresByProject, StoreReader,
        backend::{EmbedCallback, ErasureSelector},
        source_row::CopySource,
    },
};

impl EmbeddedBackend {
    /// Rebuilds the derived tables in the current layout, unless another process has just replaced the file.
    pub(super) fn upgrade_derived_tables(&self, connection: &EmbeddedConnection) -> Result<()> {
        let _lock = self.paths.lock_directory()?;
        let Some(transaction) = self.begin_write_if_current(connection)? else { return Ok(()) };
        transaction.corruption_log.enable();
        self.replace_with_copy(transaction.to_copy_source()?)
    }

    /// Rebuilds the derived tables. If `embed` is given, also recomputes the vectors.
    pub(super) fn rebuild_derived_tables(&self, mut embed: Option<EmbedCallback<'_>>) -> Result<()> {
        let (connection, _lock) = self.connect_exclusive()?;
        let (snapshot, replacement, no_erasures) =
            (connection.begin_read()?, ReplacementDatabase::new(self)?, ErasuresByProject::new());
        replacement.copy_from(snapshot.to_copy_source()?, &no_erasures, &mut embed)?;
        let transaction = connection.begin_write()?;
        transaction.copy_changes(&replacement, &snapshot, &no_erasures, &mut embed)?;
        replacement.commit()
    }

    /// Replaces the database with a copy that omits the rows from `select_rows`. The selection is repeated
    /// under the write lock. If it has changed, the copy may contain rows to erase, so it is made again.
    pub(super) fn erase_rows(&self, mut select_rows: ErasureSelector<'_>) -> Result<Vec<CorruptRow>> {
        let (connection, lock) = self.connect_exclusive()?;
        let snapshot = connection.begin_read()?;
        let erasures = select_rows(&StoreReader::new(&self.info, &snapshot))?;
        if erasures.is_empty() {
            return Ok(Vec::new());
        }
        // The selection read the derived tables, and the copy would hide any corruption in them.
        if !self.verify_pages_unless_rows_are_corrupt(&snapshot)? {
            drop((snapshot, lock));
            return self.upgrade_derived_tables(&connection).and_then(|()| self.erase_rows(select_rows));
        }
        let replacement = self.create_filtered_copy(&snapshot, &erasures)?;
        let transaction = connection.begin_write()?;
        let latest_erasures = select_rows(&StoreReader::new(&self.info, &transaction))?;
        if latest_erasures == erasures {
            transaction.copy_changes(&replacement, &snapshot, &erasures, &mut None)?;
            replacement.commit()?;
        } else {
            drop(replacement);
            self.create_filtered_copy(&transaction, &latest_erasures)?.commit()?;
        }
        Ok(snapshot.corruption_log.list_rows())
    }

    fn create_filtered_copy(
        &self,
        transaction: &EmbeddedTransaction<impl RedbTableAccess>,
        erasures: &ErasuresByProject,
    ) -> Result<ReplacementDatabase<'_>> {
        let replacement = ReplacementDatabase::new(self)?;
        replacement.copy_from(transaction.to_copy_source()?, erasures, &mut None).map(|()| replacement)
    }

    /// Returns a connection to the current file, and the lock that prevents other processes from replacing
    /// it.
    fn connect_exclusive(&self) -> Result<(Arc<EmbeddedConnection>, File)> {
        loop {
            let connection = self.get_connection(AccessMode::Write)?;
            let lock = self.paths.lock_directory()?;
            if connection.is_current(&self.paths)? {
                return Ok((connection, lock));
            }
        }
    }
}

impl EmbeddedWriteTransaction {
    /// Applies the changes between `snapshot` and this transaction to `replacement`. Compares the bytes of
    /// the source rows, so it relies on no derived table.
    fn copy_changes(
        &self,
        replacement: &ReplacementDatabase<'_>,
        snapshot: &EmbeddedReadTransaction,
        erasures: &ErasuresByProject,
        embed: &mut Option<EmbedCallback<'_>>,
    ) -> Result<()> {
        let (mut changed_keys, mut removed_notes) = (BTreeSet::new(), Vec::new());
        for table in SOURCE_TABLES {
            let (old_rows, new_rows) = (snapshot.inner.get_table(table)?, self.inner.get_table(table)?);
            let mut old_rows = old_rows.iter()?.peekable();
            for row in new_rows.iter()? {
                let (row_key, new_value) = row?;
                let old_row = old_rows.next_if(|old_row| {
                    old_row.as_ref().is_ok_and(|(old_key, _)| old_key.value() == row_key.value())
                });
                if old_row.transpose()?.is_none_or(|(_, old_value)| old_value.value() != new_value.value()) {
                    changed_keys.insert(row_key.value());
                }
            }
        }
        for row in snapshot.inner.get_table(tables::NOTES)?.iter()? {
            let (row_key, note) = row?;
            if self.inner.get_table(tables::NOTES)?.get(row_key.value())?.is_none() {
                removed_notes.push(tables::decode_row::<Note>(note.value())?);
            }
        }
        replacement.remove_notes(&removed_notes)?;
        let source_rows = Box::new(changed_keys.into_iter().map(|row_key| self.read_source_row(row_key)));
        replacement.copy_from(
            CopySource { tables: self, tombstones: Vec::new(), source_rows },
            erasures,
            embed,
        )
    }
}
