//! The redb table definitions and the encoding of source rows. The key of every per-project table starts with
//! the project.

use redb::{Database, Key, ReadTransaction, ReadableTable, TableDefinition, Value, WriteTransaction};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    error::Result,
    store::encoding::{self, DERIVED_TABLES_VERSION, FORMAT_VERSION, compute_checksum, corruption_error},
};

/// A project number and the row id of a run, record or note. A run and its record share a row id.
pub(super) type RowKey = (u32, u64);
/// A project number and a partition.
pub(super) type VectorIndexId = (u32, u8);
/// A position in an index's change log: the number of changes, and a chained hash of all of them.
pub(super) type LogPosition = (u64, u64);
/// A trial's time in milliseconds, mode, credit and vector.
pub(super) type TrialRow = (i64, u8, f32, &'static [u8]);
pub(super) type IdTable = TableDefinition<'static, (u32, &'static str), u64>;
pub(super) type BytesTable<K> = TableDefinition<'static, K, &'static [u8]>;

/// The format versions, the embedder settings and the API keys.
pub(super) const META: TableDefinition<&str, &str> = TableDefinition::new("meta");
pub(super) const RECORDS: BytesTable<RowKey> = BytesTable::new("records");
pub(super) const RUNS: BytesTable<RowKey> = BytesTable::new("runs");
pub(super) const NOTES: BytesTable<RowKey> = BytesTable::new("notes");
pub(super) const SOURCE_TABLES: [BytesTable<RowKey>; 3] = [RUNS, RECORDS, NOTES];
/// The tombstones of erased rows.
pub(super) const TOMBSTONES: TableDefinition<&[u8; 16], ()> = TableDefinition::new("erased");

/// Each project's row, by its name.
pub(super) const PROJECTS: BytesTable<&str> = BytesTable::new("projects");
pub(super) const IDS: IdTable = IdTable::new("ids");
pub(super) const NOTE_IDS: IdTable = IdTable::new("note ids");
/// The embedding of each text, by its hash.
pub(super) const VECTORS: BytesTable<(u32, u128)> = BytesTable::new("vectors");
/// The search row of each servable record.
pub(super) const SEARCH_ROWS: BytesTable<RowKey> = BytesTable::new("summaries");
/// The metadata of each entry.
pub(super) const ENTRY_METADATA: BytesTable<RowKey> = BytesTable::new("gists");
/// The fragment hashes of each record with a composite task.
pub(super) const FINGERPRINTS: BytesTable<RowKey> = BytesTable::new("fingerprints");
/// The step states of each record with indexed steps.
pub(super) const STEP_STATES: BytesTable<RowKey> = BytesTable::new("step states");
/// The row ids under each exact token or tag.
pub(super) const POSTINGS: TableDefinition<(u32, u64, u64), ()> = TableDefinition::new("postings");
/// The variant of each indexed record, keyed by index, vector hash, time and row id.
pub(super) const BUCKET_ENTRIES: TableDefinition<(VectorIndexId, u64, i64, u64), u64> =
    TableDefinition::new("members");
/// The bucket of each vector in an index.
pub(super) const BUCKETS: BytesTable<(VectorIndexId, u64)> = BytesTable::new("piles");
/// The insertions and removals of each vector index, in order: the chained hash of the log so far, the
/// vector's hash, and the vector (empty for a removal).
pub(super) const INDEX_CHANGE_LOG: TableDefinition<(VectorIndexId, u64), (u64, u64, &[u8])> =
    TableDefinition::new("shelf log");
/// Each trial, keyed by its number and its run's row id.
pub(super) const TRIALS: TableDefinition<(u32, u64, u64), TrialRow> = TableDefinition::new("trials");

/// A redb read or write transaction.
pub(super) trait RedbTableAccess {
    fn get_table<K: Key + 'static, V: Value + 'static>(
        &self,
        definition: TableDefinition<'static, K, V>,
    ) -> Result<impl ReadableTable<K, V>>;
}

impl RedbTableAccess for ReadTransaction {
    fn get_table<K: Key + 'static, V: Value + 'static>(
        &self,
        definition: TableDefinition<'static, K, V>,
    ) -> Result<impl ReadableTable<K, V>> {
        Ok(self.open_table(definition)?)
    }
}

impl RedbTableAccess for WriteTransaction {
    fn get_table<K: Key + 'static, V: Value + 'static>(
        &self,
        definition: TableDefinition<'static, K, V>,
    ) -> Result<impl ReadableTable<K, V>> {
        Ok(self.open_table(definition)?)
    }
}

pub(super) fn create_tables(database: &Database) -> Result<()> {
    let transaction = database.begin_write()?;
    {
        let mut meta = transaction.open_table(META)?;
        meta.insert("format", FORMAT_VERSION.to_string().as_str())?;
        meta.insert("caches", DERIVED_TABLES_VERSION.to_string().as_str())?;
    }
    macro_rules! open {
        ($($table:ident),*) => { $(transaction.open_table($table)?;)* };
    }
    open!(RECORDS, RUNS, NOTES, TOMBSTONES, PROJECTS, IDS, NOTE_IDS, VECTORS);
    open!(
        SEARCH_ROWS,
        ENTRY_METADATA,
        FINGERPRINTS,
        STEP_STATES,
        POSTINGS,
        BUCKET_ENTRIES,
        BUCKETS,
        INDEX_CHANGE_LOG,
        TRIALS
    );
    Ok(transaction.commit()?)
}

/// Returns true if the derived tables have the current layout. Fails if a newer release wrote the store.
pub(super) fn are_derived_tables_current(transaction: &ReadTransaction, location: &str) -> Result<bool> {
    let meta = transaction.get_table(META)?;
    let read_version = |key: &str| -> Result<u32> {
        let number = meta.get(key)?.and_then(|value| value.value().parse().ok());
        number.ok_or_else(|| corruption_error("a version setting is missing"))
    };
    let is_current =
        encoding::are_derived_tables_current(read_version("format")?, read_version("caches")?, location)?;
    // If corruption changed a table's name, a write would recreate the table empty.
    SOURCE_TABLES.into_iter().try_for_each(|table| transaction.get_table(table).map(drop))?;
    transaction.get_table(TOMBSTONES)?;
    Ok(is_current)
}

/// Encodes a row as a version byte, a checksum and JSON. redb verifies its own checksums only during repair.
pub(super) fn encode_row(value: &impl Serialize) -> Vec<u8> {
    let mut row = vec![FORMAT_VERSION as u8, 0, 0, 0, 0];
    serde_json::to_writer(&mut row, value).expect("every map in a source row has string keys");
    let row_checksum = compute_checksum(&row[5..]);
    row[1..5].copy_from_slice(&row_checksum);
    row
}

pub(super) fn decode_row<T: DeserializeOwned>(row: &[u8]) -> Result<T> {
    match row {
        [1, a, b, c, d, json @ ..] if compute_checksum(json) == [*a, *b, *c, *d] => {
            serde_json::from_slice(json).map_err(|_| corruption_error("a row cannot be decoded"))
        }
        _ => Err(corruption_error("a row fails its checksum")),
    }
}
