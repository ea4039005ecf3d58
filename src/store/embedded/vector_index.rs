//! The in-process index of the distinct vectors in one partition of one project.
//!
//! It consists of an optional snapshot and the changes logged since, which are scanned exactly.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    snapshot::{IndexSnapshot, SnapshotUpdate},
    tables::{LogPosition, VectorIndexId},
};
use crate::{
    error::Result,
    record::{QuantizedVector, VectorMatrix},
};

/// The number of logged changes at which a snapshot is stale. Scanning this many takes about as long as
/// searching the snapshot.
pub(super) const SNAPSHOT_LAG_THRESHOLD: u64 = if cfg!(test) { 48 } else { 12_000 };

/// The loaded vector indexes of one database file.
#[derive(Default)]
pub(super) struct VectorIndexCache(Mutex<HashMap<VectorIndexId, Arc<Mutex<VectorIndex>>>>);

impl VectorIndexCache {
    pub(crate) fn get_or_create(&self, index_id: VectorIndexId) -> Arc<Mutex<VectorIndex>> {
        Arc::clone(self.0.lock().entry(index_id).or_default())
    }

    pub(crate) fn remove_index(&self, index_id: VectorIndexId) {
        self.0.lock().remove(&index_id);
    }

    pub(crate) fn list_stale_indexes(&self) -> Vec<VectorIndexId> {
        let is_stale = |vector_index: &Mutex<VectorIndex>| {
            vector_index.try_lock().is_some_and(|vector_index| vector_index.is_snapshot_stale())
        };
        self.0
            .lock()
            .iter()
            .filter(|(_, vector_index)| is_stale(vector_index))
            .map(|(&index_id, _)| index_id)
            .collect()
    }
}

#[derive(Default)]
pub(super) struct VectorIndex {
    pub snapshot: Option<IndexSnapshot>,
    /// The position up to which the change log has been replayed.
    pub position: LogPosition,
    /// The vectors added since the snapshot, their hashes, and the offset of each hash in that list.
    added_vectors: VectorMatrix,
    added_hashes: Vec<u64>,
    offsets_by_hash: HashMap<u64, usize>,
    /// The hashes of the snapshot's vectors that have since been removed.
    pub removed_hashes: BTreeSet<u64>,
}

impl VectorIndex {
    pub(crate) fn is_snapshot_stale(&self) -> bool {
        self.position.0 - self.snapshot.as_ref().map_or(0, |snapshot| snapshot.position.0)
            >= SNAPSHOT_LAG_THRESHOLD
    }

    pub(crate) fn to_snapshot_update(&self) -> SnapshotUpdate<'_> {
        SnapshotUpdate {
            previous: self.snapshot.as_ref(),
            position: self.position,
            added_vectors: &self.added_vectors,
            added_hashes: &self.added_hashes,
            removed_hashes: &self.removed_hashes,
        }
    }

    pub(crate) fn apply_change(&mut self, hash: u64, vector: &[u8]) {
        if !vector.is_empty() {
            self.offsets_by_hash.insert(hash, self.added_hashes.len());
            self.added_hashes.push(hash);
            self.added_vectors.push(vector.iter().map(|byte| byte.cast_signed()));
        } else if let Some(offset) = self.offsets_by_hash.remove(&hash) {
            self.added_vectors.swap_remove(offset);
            self.added_hashes.swap_remove(offset);
            if let Some(&moved_hash) = self.added_hashes.get(offset) {
                self.offsets_by_hash.insert(moved_hash, offset);
            }
        } else {
            self.removed_hashes.insert(hash);
        }
    }

    pub(crate) fn find_nearest(&self, vector: &QuantizedVector, count: usize) -> Result<Vec<u64>> {
        let mut neighbours: Vec<_> =
            self.added_vectors.compute_similarities(vector).zip(self.added_hashes.iter().copied()).collect();
        if let Some(snapshot) = &self.snapshot {
            neighbours.extend(snapshot.find_nearest(vector, count, &self.removed_hashes)?);
        }
        let compare_neighbours = |a: &(f32, u64), b: &(f32, u64)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        if neighbours.len() > count {
            neighbours.select_nth_unstable_by(count, compare_neighbours);
            neighbours.truncate(count);
        }
        neighbours.sort_unstable_by(compare_neighbours);
        Ok(neighbours.into_iter().map(|(_, hash)| hash).collect())
    }
}
