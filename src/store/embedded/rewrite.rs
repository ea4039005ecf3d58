//! Copies source rows to a new database file, for erasure, backup and reindexing.
//!
//! redb leaves deleted bytes in its file, even after compaction, so an erasure copies the remaining rows and
//! replaces the file.

use std::collections::BTreeSet;

use redb::{Database, ReadableTable, ReadableTableMetadata};

use super::{
    EmbeddedBackend,
    connection::{EmbeddedTransaction, EmbeddedWriteTransaction},
    errors::convert_io_error,
    files::PendingFile,
    tables::{self, RedbTableAccess, RowKey, SOURCE_TABLES},
};
use crate::{
    admission::AdmittedValue,
    error::Result,
    record::Note,
    store::{
        ErasuresByProject, StoreWriter, StoredEntry, api_keys,
        backend::{EmbedCallback, ProjectRow, TableReader},
        encoding::{self, corruption_error},
        source_row::{CopySource, RawRows, SourceRow},
    },
};

/// The maximum row count and text size of a batch, which is copied in one transaction and embedded in one
/// call.
const MAX_BATCH_ROWS: usize = if cfg!(test) { 50 } else { 2048 };
const MAX_BATCH_BYTES: usize = 32 << 20;

impl EmbeddedBackend {
    pub(super) fn replace_with_copy(&self, copy_source: CopySource<'_>) -> Result<()> {
        let replacement = ReplacementDatabase::new(self)?;
        replacement.copy_from(copy_source, &ErasuresByProject::new(), &mut None)?;
        replacement.commit()
    }

    /// Like [`ReplacementDatabase::copy_from`], for any `database`.
    pub(super) fn copy_rows(
        &self,
        database: &Database,
        copy_source: CopySource<'_>,
        erasures: &ErasuresByProject,
        embed: &mut Option<EmbedCallback<'_>>,
    ) -> Result<()> {
        let CopySource { tables: source_tables, mut tombstones, source_rows } = copy_source;
        let mut settings = source_tables.list_settings(api_keys::API_KEY_SETTING_PREFIX)?;
        for name in ["embedder", "dimensions"].into_iter().filter(|_| embed.is_none()) {
            settings.extend(source_tables.list_settings(name)?);
        }
        let mut source_rows = source_rows.peekable();
        loop {
            let (copy, mut batch, mut batch_bytes) =
                (EmbeddedWriteTransaction::new(database.begin_write()?), Vec::new(), 0);
            while batch.len() < MAX_BATCH_ROWS
                && batch_bytes < MAX_BATCH_BYTES
                && let Some(source_row) = source_rows.next()
            {
                batch.extend(
                    source_row?
                        .apply_erasures(erasures, &mut tombstones)
                        .inspect(|source_row| batch_bytes += source_row.text_bytes()),
                );
            }
            for (name, value) in std::mem::take(&mut settings) {
                copy.set_row(tables::META, &name, Some(&value))?;
            }
            tombstones
                .drain(..)
                .try_for_each(|tombstone| copy.set_row(tables::TOMBSTONES, &tombstone, Some(())))?;
            StoreWriter::run_and_save(&self.info, &copy, |copy| {
                batch
                    .chunk_by(|a, b| a.project_name() == b.project_name())
                    .try_for_each(|project_rows| copy_project_rows(project_rows, source_tables, copy, embed))
            })?;
            batch.iter().try_for_each(|row| copy.restore_raw_rows(row))?;
            copy.commit()?;
            if source_rows.peek().is_none() {
                return Ok(());
            }
        }
    }
}

/// A new database that is built under the directory lock. The old one stays in use unless this is committed.
pub(super) struct ReplacementDatabase<'a> {
    store: &'a EmbeddedBackend,
    database: Database,
    file: PendingFile,
}

impl<'a> ReplacementDatabase<'a> {
    pub(crate) fn new(store: &'a EmbeddedBackend) -> Result<Self> {
        let file = store.paths.create_replacement_file()?;
        Ok(Self {
            store,
            database: store.initialize_database(file.file.try_clone().map_err(convert_io_error)?)?,
            file,
        })
    }

    /// Copies the settings of `copy_source` and its rows that `erasures` does not select, replacing rows with
    /// the same ids.
    pub(crate) fn copy_from(
        &self,
        copy_source: CopySource<'_>,
        erasures: &ErasuresByProject,
        embed: &mut Option<EmbedCallback<'_>>,
    ) -> Result<()> {
        self.store.copy_rows(&self.database, copy_source, erasures, embed)
    }

    pub(crate) fn remove_notes(&self, notes: &[Note]) -> Result<()> {
        for note in notes {
            let copy = EmbeddedWriteTransaction::new(self.database.begin_write()?);
            StoreWriter::run_and_save(&self.store.info, &copy, |copy| {
                copy.remove_note(&note.project, &note.id)
            })?;
            copy.commit()?;
        }
        Ok(())
    }

    pub(crate) fn commit(self) -> Result<()> {
        self.database.close()?;
        self.store.paths.replace_database(self.file)
    }
}

/// Writes `source_rows`, which belong to one project, and their vectors to `copy`.
fn copy_project_rows(
    source_rows: &[SourceRow],
    source_tables: &dyn TableReader,
    copy: &StoreWriter<'_>,
    embed: &mut Option<EmbedCallback<'_>>,
) -> Result<()> {
    let name = source_rows[0].project_name();
    let intact_rows = source_rows.iter().filter(|row| !row.is_placeholder());
    let texts: BTreeSet<_> = intact_rows
        .flat_map(|source_row| source_row.entry.list_embedded_texts(source_row.note.as_ref()))
        .collect();
    if let Some(embed) = embed {
        copy.embed_missing(name, texts, embed)?;
    } else {
        let project = ProjectRow {
            name: name.to_owned(),
            number: source_rows[0].project_number,
            ..ProjectRow::default()
        };
        for text in texts {
            let vector = source_tables.get_vector(&project, encoding::hash_text(text))?;
            copy.insert_vector(
                name,
                text,
                &vector.ok_or_else(|| corruption_error("an embedding is missing"))?,
            )?;
        }
    }
    source_rows.iter().try_for_each(|SourceRow { entry, note, .. }| {
        copy.put_entry(entry.run.as_ref(), entry.record.as_ref())?;
        note.iter().try_for_each(|note| copy.put_note(&AdmittedValue::from_stored(note.clone())))
    })
}

impl<T: RedbTableAccess> EmbeddedTransaction<T> {
    pub(super) fn to_copy_source(&self) -> Result<CopySource<'_>> {
        let tombstones = self
            .inner
            .get_table(tables::TOMBSTONES)?
            .iter()?
            .map(|row| Ok(*row?.0.value()))
            .collect::<Result<_>>()?;
        Ok(CopySource { tables: self, tombstones, source_rows: Box::new(self.scan_source_rows()?) })
    }

    pub(super) fn read_source_row(&self, row_key: RowKey) -> Result<SourceRow> {
        self.decode_source_row(row_key).or_else(|error| self.read_corrupt_row(row_key, error))
    }

    fn decode_source_row(&self, row_key: RowKey) -> Result<SourceRow> {
        let entry = self.read_entry(row_key)?;
        // Keys have no checksums, so a corrupt key can pair a run with an unrelated record.
        if let StoredEntry { run: Some(run), record: Some(record) } = &entry
            && (&run.project, &run.id) != (&record.project, &record.id)
        {
            return Err(corruption_error("a run has the row id of an unrelated record"));
        }
        Ok(SourceRow {
            project_number: row_key.0,
            entry,
            note: self.read_row(tables::NOTES, row_key)?,
            raw_rows: None,
        })
    }

    /// Iterates over all source rows in key order. Reads only the source tables, because the derived tables
    /// may be corrupt or outdated. Ends with an error if a corrupt key makes any row unreachable.
    pub(super) fn scan_source_rows(&self) -> Result<impl Iterator<Item = Result<SourceRow>>> {
        let mut unread_count = 0_u64;
        for table in SOURCE_TABLES {
            unread_count = unread_count.saturating_add(self.inner.get_table(table)?.len()?);
        }
        let mut start_key = (0, 0);
        let mut read_next_row = move || {
            let mut first_keys = Vec::new();
            for table in SOURCE_TABLES {
                let table = self.inner.get_table(table)?;
                first_keys.extend(
                    table.range(start_key..)?.next().transpose()?.map(|(row_key, _)| row_key.value()),
                );
            }
            let unreachable_rows_error = || corruption_error("some source rows are unreachable");
            let Some(row_key) = first_keys.into_iter().min() else {
                return if unread_count == 0 { Ok(None) } else { Err(unreachable_rows_error()) };
            };
            let source_row = self.read_source_row(row_key)?;
            let SourceRow { entry, note, raw_rows, .. } = &source_row;
            let decoded_count = u64::from(entry.run.is_some())
                + u64::from(entry.record.is_some())
                + u64::from(note.is_some());
            let row_count = raw_rows.as_ref().map_or(decoded_count, RawRows::count_rows);
            unread_count = unread_count
                .checked_sub(row_count)
                .filter(|_| row_count > 0 && row_key >= start_key)
                .ok_or_else(unreachable_rows_error)?;
            start_key = (row_key.0, row_key.1.checked_add(1).ok_or_else(unreachable_rows_error)?);
            Ok(Some(source_row))
        };
        Ok(std::iter::from_fn(move || read_next_row().transpose()))
    }
}
