//! Loads a vector index from its snapshot and its change log, and rewrites stale snapshots.
//!
//! Every search first replays the change log, so writes by other processes are visible immediately.

use redb::ReadableTable;

use super::{
    EmbeddedBackend,
    connection::{AccessMode, EmbeddedTransaction},
    files::IntegrityCheck,
    snapshot::IndexSnapshot,
    tables::{self, LogPosition, RedbTableAccess, VectorIndexId},
    vector_index::{SNAPSHOT_LAG_THRESHOLD, VectorIndex},
};
use crate::{
    error::Result,
    record::QuantizedVector,
    store::{
        backend::TableReader,
        bucket::IndexPartition,
        encoding::{self, corruption_error},
    },
};

impl<T: RedbTableAccess> EmbeddedTransaction<T> {
    pub(super) fn get_log_end(&self, index_id: VectorIndexId) -> Result<LogPosition> {
        let log = self.inner.get_table(tables::INDEX_CHANGE_LOG)?;
        let last = log.range((index_id, 0)..=(index_id, u64::MAX))?.next_back().transpose()?;
        Ok(last.map_or((0, 0), |(key, change)| (key.value().1 + 1, change.value().0)))
    }

    /// Returns the hashes of the `count` nearest vectors in the index `index_id`, nearest first.
    pub(super) fn search_vector_index(
        &self,
        index_id: VectorIndexId,
        vector: &QuantizedVector,
        count: usize,
    ) -> Result<Vec<u64>> {
        if self.get_log_end(index_id)?.0 == 0 {
            return Ok(Vec::new());
        }
        let vector_index = self.cache.vector_indexes.get_or_create(index_id);
        let mut vector_index = vector_index.lock();
        self.load_vector_index(index_id, &mut vector_index, IntegrityCheck::Header)?;
        vector_index.find_nearest(vector, count)
    }

    fn load_vector_index(
        &self,
        index_id: VectorIndexId,
        vector_index: &mut VectorIndex,
        integrity_check: IntegrityCheck,
    ) -> Result<()> {
        let log = self.inner.get_table(tables::INDEX_CHANGE_LOG)?;
        let get_log_hash = |length: u64| -> Result<Option<u64>> {
            Ok(log.get((index_id, length.wrapping_sub(1)))?.map(|change| change.value().0))
        };
        // An index that another thread has advanced past this transaction is still usable: its extra vectors
        // have no bucket here.
        if vector_index.position.0 == 0
            && let Some(paths) = &self.cache.paths
            && let Some(snapshot) =
                IndexSnapshot::open(paths, index_id, self.get_dimensions()?, integrity_check)
            && get_log_hash(snapshot.position.0)? == Some(snapshot.position.1)
        {
            vector_index.position = snapshot.position;
            vector_index.snapshot = Some(snapshot);
        }
        self.replay_log(index_id, vector_index)
    }

    fn replay_log(&self, index_id: VectorIndexId, vector_index: &mut VectorIndex) -> Result<()> {
        for row in self
            .inner
            .get_table(tables::INDEX_CHANGE_LOG)?
            .range((index_id, vector_index.position.0)..=(index_id, u64::MAX))?
        {
            let (_, change) = row?;
            let (log_hash, hash, vector) = change.value();
            if !vector.is_empty() && encoding::hash_vector(vector) != hash {
                return Err(corruption_error("a vector fails its checksum"));
            }
            vector_index.apply_change(hash, vector);
            vector_index.position = (vector_index.position.0 + 1, log_hash);
        }
        Ok(())
    }

    fn get_dimensions(&self) -> Result<usize> {
        let dimensions =
            self.list_settings("dimensions")?.into_values().next().and_then(|number| number.parse().ok());
        dimensions.ok_or_else(|| corruption_error("the `dimensions` setting is missing"))
    }
}

impl EmbeddedBackend {
    /// Rewrites each stale snapshot of `project`, or if that is `None`, of the indexes that this process has
    /// searched.
    pub(super) fn write_snapshots(&self, project: Option<&str>) -> Result<()> {
        let connection = self.get_connection(AccessMode::Read)?;
        let begin_read = || connection.begin_read();
        let index_ids = match project {
            None => connection.cache.vector_indexes.list_stale_indexes(),
            Some(name) => {
                let (transaction, mut large_index_ids) = (begin_read()?, Vec::new());
                let number = transaction.get_project(name)?.unwrap_or_default().number;
                for index_id in IndexPartition::ALL.map(|partition| (number, partition as u8)) {
                    large_index_ids.extend(
                        (transaction.get_log_end(index_id)?.0 >= SNAPSHOT_LAG_THRESHOLD).then_some(index_id),
                    );
                }
                large_index_ids
            }
        };
        if index_ids.is_empty() || connection.is_temporary_copy() || self.paths.has_backup_marker() {
            return Ok(());
        }
        // An erasure also takes this lock, so no snapshot with erased vectors can be written after it.
        let Some(_lock) = self.paths.try_lock_directory()? else { return Ok(()) };
        if !connection.is_current(&self.paths)? {
            return Ok(());
        }
        let dimensions = begin_read()?.get_dimensions()?;
        for index_id in index_ids {
            let mut vector_index = VectorIndex::default();
            begin_read()?.load_vector_index(index_id, &mut vector_index, IntegrityCheck::EveryPage)?;
            if vector_index.is_snapshot_stale() {
                if vector_index
                    .snapshot
                    .as_ref()
                    .is_some_and(|snapshot| snapshot.needs_rebuild(vector_index.removed_hashes.len()))
                {
                    vector_index = VectorIndex::default();
                    begin_read()?.replay_log(index_id, &mut vector_index)?;
                }
                IndexSnapshot::write(&self.paths, index_id, dimensions, &vector_index.to_snapshot_update())?;
            }
            connection.cache.vector_indexes.remove_index(index_id);
        }
        Ok(())
    }
}
