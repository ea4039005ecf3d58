//! Implements table writes for redb.

use redb::{Key, ReadableTable, ReadableTableMetadata, Table, TableDefinition, Value};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    connection::EmbeddedWriteTransaction,
    tables::{self, encode_row},
};
use crate::{
    error::Result,
    features::{EntryMetadata, StepStates, TaskFingerprint},
    record::{Note, QuantizedVector, Record, Run, Trial},
    store::{
        backend::{IdNamespace, IndexOperation, ProjectRow, TableWriter},
        bucket::{BucketEntry, IndexPartition, VectorBucket},
        encoding,
        stored_row::StoredRow,
    },
};

impl EmbeddedWriteTransaction {
    fn open_table_for_write<K: Key + 'static, V: Value + 'static>(
        &self,
        table: TableDefinition<'static, K, V>,
    ) -> Result<Table<'_, K, V>> {
        self.has_changed.set(true);
        Ok(self.inner.open_table(table)?)
    }

    /// Inserts a row, or removes it if `value` is `None`.
    pub(super) fn set_row<K: Key + 'static, V: Value + 'static>(
        &self,
        table: TableDefinition<'static, K, V>,
        key: K::SelfType<'_>,
        value: Option<V::SelfType<'_>>,
    ) -> Result<()> {
        let mut table = self.open_table_for_write(table)?;
        match value {
            Some(value) => table.insert(key, value)?,
            None => table.remove(key)?,
        };
        Ok(())
    }
}

impl TableWriter for EmbeddedWriteTransaction {
    fn put_setting(&self, name: &str, value: Option<&str>) -> Result<()> {
        let keeps_existing_value =
            value.is_some() && self.inner.open_table(tables::META)?.get(name)?.is_some();
        if keeps_existing_value { Ok(()) } else { self.set_row(tables::META, name, value) }
    }

    fn allocate_project_number(&self) -> Result<u32> {
        Ok(self.inner.open_table(tables::PROJECTS)?.len()? as u32 + 1)
    }

    fn put_project(&self, project: &ProjectRow) -> Result<()> {
        self.set_row(tables::PROJECTS, project.name.as_str(), Some(&encode_row(project)))
    }

    fn put_id(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        id: &str,
        row_id: Option<u64>,
    ) -> Result<()> {
        self.set_row(namespace.get_id_table(), (project.number, id), row_id)
    }

    fn put_run(&self, project: &ProjectRow, row_id: u64, run: &Run) -> Result<()> {
        self.set_row(
            tables::RUNS,
            (project.number, row_id),
            Some(&encode_row(&StoredRow::new(run, &run.matched))),
        )
    }

    fn put_record(&self, project: &ProjectRow, row_id: u64, record: &Record) -> Result<()> {
        self.set_row(
            tables::RECORDS,
            (project.number, row_id),
            Some(&encode_row(&StoredRow::new(record, &record.matched))),
        )
    }

    fn put_note(&self, project: &ProjectRow, row_id: u64, note: Option<&Note>) -> Result<()> {
        self.set_row(
            tables::NOTES,
            (project.number, row_id),
            note.map(|note| encode_row(&StoredRow::new(note, &note.matched))).as_deref(),
        )
    }

    fn put_vector(&self, project: &ProjectRow, key: u128, vector: &QuantizedVector) -> Result<()> {
        let mut vectors = self.open_table_for_write(tables::VECTORS)?;
        if vectors.get((project.number, key))?.is_none() {
            vectors.insert((project.number, key), encoding::encode_vector(vector).as_slice())?;
        }
        Ok(())
    }

    fn update_postings(
        &self,
        project: &ProjectRow,
        keys: &[u64],
        row_id: u64,
        operation: IndexOperation,
    ) -> Result<()> {
        let mut postings = self.open_table_for_write(tables::POSTINGS)?;
        for &key in keys {
            match operation {
                IndexOperation::Insert => postings.insert((project.number, key, row_id), ())?,
                IndexOperation::Remove => postings.remove((project.number, key, row_id))?,
            };
        }
        Ok(())
    }

    fn put_search_row(&self, project: &ProjectRow, row_id: u64, search_row: Option<&[u8]>) -> Result<()> {
        self.set_row(tables::SEARCH_ROWS, (project.number, row_id), search_row)
    }

    fn put_fingerprint(
        &self,
        project: &ProjectRow,
        row_id: u64,
        fingerprint: Option<&TaskFingerprint>,
    ) -> Result<()> {
        self.set_row(
            tables::FINGERPRINTS,
            (project.number, row_id),
            fingerprint.map(encoding::encode_derived_row).as_deref(),
        )
    }

    fn put_step_states(&self, project: &ProjectRow, row_id: u64, states: Option<&StepStates>) -> Result<()> {
        let row = states.map(encoding::encode_derived_row);
        self.set_row(tables::STEP_STATES, (project.number, row_id), row.as_deref())
    }

    fn put_metadata(
        &self,
        project: &ProjectRow,
        row_id: u64,
        metadata: Option<&EntryMetadata>,
    ) -> Result<()> {
        self.set_row(
            tables::ENTRY_METADATA,
            (project.number, row_id),
            metadata.map(encoding::encode_derived_row).as_deref(),
        )
    }

    fn update_bucket_entry(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket_entry: BucketEntry,
        operation: IndexOperation,
    ) -> Result<()> {
        let key = ((project.number, partition as u8), hash, bucket_entry.at, bucket_entry.row_id);
        self.set_row(
            tables::BUCKET_ENTRIES,
            key,
            (operation == IndexOperation::Insert).then_some(bucket_entry.variant),
        )
    }

    fn put_bucket(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket: &VectorBucket,
    ) -> Result<()> {
        let row = (!bucket.is_empty()).then(|| encoding::encode_derived_row(bucket));
        self.set_row(tables::BUCKETS, ((project.number, partition as u8), hash), row.as_deref())
    }

    fn put_indexed_vector(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        vector: Option<&QuantizedVector>,
    ) -> Result<()> {
        let (index_id, bytes) =
            ((project.number, partition as u8), vector.map(encoding::encode_vector).unwrap_or_default());
        let (length, log_hash) = self.get_log_end(index_id)?;
        let log_hash = xxh3_64_with_seed(&hash.to_le_bytes(), log_hash);
        self.set_row(tables::INDEX_CHANGE_LOG, (index_id, length), Some((log_hash, hash, &bytes)))
    }

    fn put_trial(&self, project: &ProjectRow, number: u64, row_id: u64, trial: Option<&Trial>) -> Result<()> {
        let task = trial.map(|trial| encoding::encode_vector(&trial.task)).unwrap_or_default();
        let row = trial.map(|trial| (trial.at.as_millisecond(), trial.mode as u8, trial.credit, &*task));
        self.set_row(tables::TRIALS, (project.number, number, row_id), row)
    }
}
