//! The traits that a storage backend implements. Lookups are batched, because on a server each call is a
//! round trip.

use std::{collections::BTreeMap, ops::Range, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    ErasuresByProject, ProjectCounts, StoreReader, StoreWriter, StoredEntry,
    bucket::{BucketEntry, IndexPartition, VectorBucket},
    corruption::{CorruptRow, CorruptionLog},
    trial_cache::TrialCache,
};
use crate::{
    error::Result,
    features::{EntryMetadata, StepStates, TaskFingerprint},
    record::{Note, QuantizedVector, Record, Run, Trial},
};

pub(super) type ReadCallback<'a> = Box<dyn FnOnce(&StoreReader<'_>) -> Result<()> + 'a>;
pub(super) type ErasureSelector<'a> = Box<dyn FnMut(&StoreReader<'_>) -> Result<ErasuresByProject> + 'a>;
pub(super) type WriteCallback<'a> = Box<dyn FnOnce(&StoreWriter<'_>) -> Result<()> + 'a>;
pub(super) type EmbedCallback<'a> = &'a mut dyn FnMut(&[&str]) -> Result<Vec<QuantizedVector>>;

/// Transactions and maintenance. [`super::Store`] documents the contract of each method.
pub(super) trait StoreBackend: Send + Sync {
    fn get_info(&self) -> &StoreInfo;
    fn exists(&self) -> bool;
    fn read(&self, read: ReadCallback<'_>) -> Result<()>;
    fn write(&self, write: WriteCallback<'_>) -> Result<()>;
    fn write_derived(&self, write: WriteCallback<'_>) -> Result<()> {
        self.write(write)
    }
    fn is_temporary_copy(&self) -> bool {
        false
    }
    /// Returns the corrupt rows that the erasure read.
    fn erase_selected_rows(&self, select_rows: ErasureSelector<'_>) -> Result<Vec<CorruptRow>>;
    fn is_maintenance_running(&self) -> bool;
    fn rebuild_indexes(&self, embed: Option<EmbedCallback<'_>>) -> Result<()>;
    fn create_backup(&self, directory: &Path) -> Result<Vec<CorruptRow>>;
    fn check_integrity(&self) -> Result<u64>;
    fn needs_index_refresh(&self) -> bool;
    fn refresh_index(&self, project: Option<&str>) -> Result<()>;
}

/// The properties of a store that are known without opening it.
pub(super) struct StoreInfo {
    /// The directory or URL, for messages.
    pub location: String,
    /// The name of the embedder whose vectors this process reads and writes.
    pub embedder: String,
}

/// The stored state of one project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct ProjectRow {
    #[serde(skip)]
    pub name: String,
    /// The number that the backend assigned. A nonexistent project has number 0, under which nothing is
    /// stored.
    pub number: u32,
    #[serde(rename = "next_place")]
    pub next_row_id: u64,
    pub next_trial: u64,
    /// The number of changes to the trials other than appends.
    pub trial_edits: u64,
    pub counts: ProjectCounts,
}

/// The namespace of an id. A run shares its id with its record, and notes have separate ids.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IdNamespace {
    Entries,
    Notes,
}

/// Whether a row is inserted into a derived table or removed from it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IndexOperation {
    Insert = 1,
    Remove = -1,
}

/// Restricts the row ids that a search may return.
#[derive(Clone, Copy)]
pub(super) struct SearchScope<'a> {
    /// A row must have a posting for each of these tag keys.
    pub tags: &'a [u64],
    /// The exclusive upper bound on row ids.
    pub before: u64,
}

impl SearchScope<'_> {
    pub(crate) const ALL: Self = Self { tags: &[], before: u64::MAX };
}

/// A consistent snapshot of the tables. A batched lookup returns one item per requested key, in order.
pub(super) trait TableReader {
    /// Returns the number of entries to read per batch.
    fn get_page_size(&self) -> usize;
    /// Returns this process's cache of the trials in these tables.
    fn get_trial_cache(&self) -> &TrialCache;
    fn get_corruption_log(&self) -> &CorruptionLog;
    /// The id of a row, found by scanning the project's id index.
    fn find_id(&self, project: &ProjectRow, namespace: IdNamespace, row_id: u64) -> Result<Option<String>>;
    /// Returns the store-wide settings whose names start with `prefix`.
    fn list_settings(&self, prefix: &str) -> Result<BTreeMap<String, String>>;
    fn list_projects(&self) -> Result<Vec<String>>;
    /// Returns the row of the project `name`. In a write, also locks the project until the transaction ends.
    fn get_project(&self, name: &str) -> Result<Option<ProjectRow>>;
    fn get_row_ids(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        ids: &[&str],
    ) -> Result<Vec<Option<u64>>>;
    fn get_entries(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<StoredEntry>>;
    fn get_records(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Record>>>;
    fn get_notes(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Note>>>;
    /// Returns all notes of `project` with their row ids, in row id order.
    fn list_notes(&self, project: &ProjectRow) -> Result<Vec<(u64, Note)>>;
    fn get_vector(&self, project: &ProjectRow, key: u128) -> Result<Option<QuantizedVector>>;
    fn is_erased(&self, project: &str, tombstone: &[u8; 16]) -> Result<bool>;
    /// Returns for each key the `max_count` highest row ids in `scope`. Examines at most `scan_limit`
    /// postings below `scope.before` per key.
    fn get_postings(
        &self,
        project: &ProjectRow,
        keys: &[u64],
        scope: SearchScope<'_>,
        max_count: usize,
        scan_limit: usize,
    ) -> Result<Vec<Vec<u64>>>;
    /// Returns for each row id the subset of `keys` for which it has a posting.
    fn get_posting_keys(&self, project: &ProjectRow, keys: &[u64], row_ids: &[u64]) -> Result<Vec<Vec<u64>>>;
    fn has_postings(&self, project: &ProjectRow, keys: Range<u64>) -> Result<bool>;
    /// Returns the hashes of approximately the `count` nearest vectors in `partition`, nearest first.
    fn find_nearest_hashes(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        count: usize,
    ) -> Result<Vec<u64>>;
    fn get_buckets(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hashes: &[u64],
    ) -> Result<Vec<VectorBucket>>;
    /// Returns the `max_count` newest entries that have the vector `hash` and sort before `before`, newest
    /// first.
    fn list_bucket_entries(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        before: BucketEntry,
        max_count: usize,
    ) -> Result<Vec<BucketEntry>>;
    /// Calls `visit_row` with the encoded search row of each of `row_ids` that has one, in order.
    fn visit_search_rows(
        &self,
        project: &ProjectRow,
        row_ids: &[u64],
        visit_row: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()>;
    /// Returns the entry metadata in the range `row_ids`, with row ids, in ascending order.
    fn list_metadata(&self, project: &ProjectRow, row_ids: Range<u64>) -> Result<Vec<(u64, EntryMetadata)>>;
    /// The `max_count` latest fingerprints, latest first, with their row ids.
    fn list_fingerprints(
        &self,
        project: &ProjectRow,
        max_count: usize,
    ) -> Result<Vec<(u64, TaskFingerprint)>>;
    fn get_step_states(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<StepStates>>>;
    /// Returns the `max_count` latest trials whose number is at least `first_number` and whose run's row id
    /// is below `before`, latest first.
    fn list_trials(
        &self,
        project: &ProjectRow,
        first_number: u64,
        before: u64,
        max_count: usize,
    ) -> Result<Vec<Trial>>;
}

/// The tables inside a write transaction. Putting `None` or an empty bucket removes the row.
pub(super) trait TableWriter: TableReader {
    /// Inserts or removes a setting. An existing value is never overwritten.
    fn put_setting(&self, name: &str, value: Option<&str>) -> Result<()>;
    fn allocate_project_number(&self) -> Result<u32>;
    fn put_project(&self, project: &ProjectRow) -> Result<()>;
    fn put_id(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        id: &str,
        row_id: Option<u64>,
    ) -> Result<()>;
    fn put_run(&self, project: &ProjectRow, row_id: u64, run: &Run) -> Result<()>;
    fn put_record(&self, project: &ProjectRow, row_id: u64, record: &Record) -> Result<()>;
    fn put_note(&self, project: &ProjectRow, row_id: u64, note: Option<&Note>) -> Result<()>;
    /// Inserts a vector unless `key` already has one, because the derived tables are keyed by the first.
    fn put_vector(&self, project: &ProjectRow, key: u128, vector: &QuantizedVector) -> Result<()>;
    fn update_postings(
        &self,
        project: &ProjectRow,
        keys: &[u64],
        row_id: u64,
        operation: IndexOperation,
    ) -> Result<()>;
    fn put_search_row(&self, project: &ProjectRow, row_id: u64, search_row: Option<&[u8]>) -> Result<()>;
    fn put_fingerprint(
        &self,
        project: &ProjectRow,
        row_id: u64,
        fingerprint: Option<&TaskFingerprint>,
    ) -> Result<()>;
    fn put_step_states(&self, project: &ProjectRow, row_id: u64, states: Option<&StepStates>) -> Result<()>;
    fn put_metadata(&self, project: &ProjectRow, row_id: u64, metadata: Option<&EntryMetadata>)
    -> Result<()>;
    fn update_bucket_entry(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket_entry: BucketEntry,
        operation: IndexOperation,
    ) -> Result<()>;
    fn put_bucket(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket: &VectorBucket,
    ) -> Result<()>;
    /// Adds `vector` to the vector index of `partition`, which must not contain it yet, or removes `hash` if
    /// it is `None`.
    fn put_indexed_vector(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        vector: Option<&QuantizedVector>,
    ) -> Result<()>;
    fn put_trial(&self, project: &ProjectRow, number: u64, row_id: u64, trial: Option<&Trial>) -> Result<()>;
}
