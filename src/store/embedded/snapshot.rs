//! The on-disk usearch snapshot of a vector index: rebuildable, checksummed, and never modified in place.
//!
//! The file contains the usearch data, the change log position that it reflects, the removal count, the
//! file's modification time, and a checksum of all of these. usearch crashes on a corrupt file, so a file
//! that fails the checksum is never passed to it. Process startup must not read the whole store, so a large
//! file whose modification time is unchanged is verified only during maintenance.

use std::{
    collections::BTreeSet,
    fmt::Display,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use jiff::Timestamp;
use usearch::{Index, IndexOptions, MetricKind, ScalarKind};
use xxhash_rust::xxh3::Xxh3;

use super::{
    errors::convert_io_error,
    files::{IntegrityCheck, PendingFile, StorePaths, create_private_directory, get_file_id},
    tables::{LogPosition, VectorIndexId},
};
use crate::{
    error::{Error, ErrorCode, Result},
    record::{QuantizedVector, VectorMatrix},
};

/// A file of up to this size is checked whenever it is opened.
const MAX_ALWAYS_VERIFIED_BYTES: u64 = 16 << 20;

pub(super) struct IndexSnapshot {
    index: Index,
    pub position: LogPosition,
    /// The number of vectors removed since the last full build of the index.
    removal_count: u64,
}

/// The changes to a vector index since its `previous` snapshot, up to `position` in the change log.
pub(super) struct SnapshotUpdate<'a> {
    pub previous: Option<&'a IndexSnapshot>,
    pub position: LogPosition,
    pub added_vectors: &'a VectorMatrix,
    /// The hash of each of `added_vectors`, in the same order.
    pub added_hashes: &'a [u64],
    pub removed_hashes: &'a BTreeSet<u64>,
}

impl IndexSnapshot {
    /// Opens the snapshot of `index_id`. Returns `None` if it is missing or invalid.
    pub(crate) fn open(
        paths: &StorePaths,
        index_id: VectorIndexId,
        dimensions: usize,
        integrity_check: IntegrityCheck,
    ) -> Option<Self> {
        let path = get_snapshot_path(paths, index_id);
        let mut file = File::open(&path).ok()?;
        let (position, removal_count) = read_verified_trailer(&mut file, integrity_check).ok()??;
        let index = create_usearch_index(dimensions).ok()?;
        index.view(path_to_str(&path).ok()?).ok()?;
        // usearch opens the file by path, and another process may have replaced it since it was verified.
        if get_file_id(&fs::metadata(&path).ok()?) != get_file_id(&file.metadata().ok()?) {
            return Self::open(paths, index_id, dimensions, integrity_check);
        }
        // The vector index's lock serializes searches, so one thread suffices.
        index.reserve_capacity_and_threads(index.size(), 1).ok()?;
        Some(Self { index, position, removal_count })
    }

    /// Returns true if `new_removal_count` more removals call for a full rebuild. Each reused slot
    /// invalidates the graph links that point to it.
    pub(crate) fn needs_rebuild(&self, new_removal_count: usize) -> bool {
        self.removal_count + new_removal_count as u64 > self.index.size() as u64 / 4
    }

    /// Returns the cosines and hashes of approximately the `count` nearest vectors that are not in
    /// `removed_hashes`.
    pub(crate) fn find_nearest(
        &self,
        vector: &QuantizedVector,
        count: usize,
        removed_hashes: &BTreeSet<u64>,
    ) -> Result<Vec<(f32, u64)>> {
        let count = count.min(self.index.size());
        let matches =
            self.index.filtered_search(vector.codes(), count, |hash| !removed_hashes.contains(&hash));
        let matches = matches.map_err(convert_usearch_error)?;
        Ok(matches.distances.iter().map(|distance| 1.0 - distance).zip(matches.keys).collect())
    }

    /// Writes the snapshot of `index_id` that results from `update`.
    pub(crate) fn write(
        paths: &StorePaths,
        index_id: VectorIndexId,
        dimensions: usize,
        update: &SnapshotUpdate<'_>,
    ) -> Result<()> {
        let (path, index) = (get_snapshot_path(paths, index_id), create_usearch_index(dimensions)?);
        if update.previous.is_some() {
            index.load(path_to_str(&path)?).map_err(convert_usearch_error)?;
        }
        // Concurrent insertions can leave a vector unreachable in the graph, so one thread inserts them all.
        index
            .reserve_capacity_and_threads(index.capacity() + update.added_hashes.len() + 1, 1)
            .map_err(convert_usearch_error)?;
        update
            .removed_hashes
            .iter()
            .try_for_each(|&hash| index.remove(hash).map(drop))
            .map_err(convert_usearch_error)?;
        update
            .added_hashes
            .iter()
            .zip(update.added_vectors.iter())
            .try_for_each(|(&hash, codes)| index.add(hash, codes).map_err(convert_usearch_error))?;

        create_private_directory(&paths.snapshot_directory())?;
        let mut pending_file = PendingFile::new(paths.snapshot_directory().join("next"))?;
        index.save(path_to_str(&pending_file.path)?).map_err(convert_usearch_error)?;
        // usearch does not report a failure to write its last buffer.
        if pending_file.file.metadata().map_err(convert_io_error)?.len() != index.serialized_length() as u64 {
            return Err(convert_io_error(io::ErrorKind::StorageFull.into()));
        }
        let removal_count =
            update.previous.map_or(0, |snapshot| snapshot.removal_count) + update.removed_hashes.len() as u64;
        write_trailer(&mut pending_file.file, update.position, removal_count).map_err(convert_io_error)?;
        pending_file.rename_to(&path)
    }
}

/// Creates an empty index. The file does not store the two expansion options, so they are set before every
/// load.
fn create_usearch_index(dimensions: usize) -> Result<Index> {
    let options = IndexOptions {
        dimensions,
        metric: MetricKind::Cos,
        quantization: ScalarKind::I8,
        connectivity: 16,
        expansion_add: 96,
        expansion_search: 64,
        multi: false,
    };
    Index::new(&options).map_err(convert_usearch_error)
}

fn path_to_str(path: &Path) -> Result<&str> {
    let message =
        || format!("{} is not UTF-8, which the vector index requires; rename the directory", path.display());
    path.to_str().ok_or_else(|| Error::new(ErrorCode::Config, message()))
}

fn get_snapshot_path(paths: &StorePaths, (project, partition): VectorIndexId) -> PathBuf {
    paths.snapshot_directory().join(format!("{project}-{partition}.usearch"))
}

fn convert_usearch_error(error: impl Display) -> Error {
    Error::new(
        ErrorCode::Store,
        format!("the vector index failed: {error}; the store's `index` directory is safe to delete"),
    )
}

fn write_trailer(file: &mut File, (length, log_hash): LogPosition, removal_count: u64) -> io::Result<()> {
    file.seek(SeekFrom::End(0))?;
    // A time in the past cannot equal the time of any later modification.
    let modified_seconds = Timestamp::now().as_second().unsigned_abs().saturating_sub(1);
    file.write_all([length, log_hash, removal_count, modified_seconds].map(u64::to_le_bytes).as_flattened())?;
    let checksummed_length = file.stream_position()?;
    let checksum = compute_file_checksum(file, checksummed_length)?;
    file.write_all(&checksum.to_le_bytes())?;
    file.sync_data()?;
    file.set_modified(UNIX_EPOCH + Duration::from_secs(modified_seconds))
}

fn read_verified_trailer(
    file: &mut File,
    integrity_check: IntegrityCheck,
) -> io::Result<Option<(LogPosition, u64)>> {
    let checksummed_length = file.seek(SeekFrom::End(-40))? + 32;
    let mut trailer = [[0; 8]; 5];
    file.read_exact(trailer.as_flattened_mut())?;
    let [length, log_hash, removal_count, modified_seconds, expected_checksum] =
        trailer.map(u64::from_le_bytes);
    let is_unmodified = file.metadata()?.modified()?.duration_since(UNIX_EPOCH).ok()
        == Some(Duration::from_secs(modified_seconds));
    let is_trusted = is_unmodified
        && checksummed_length > MAX_ALWAYS_VERIFIED_BYTES
        && integrity_check == IntegrityCheck::Header;
    Ok((is_trusted || compute_file_checksum(file, checksummed_length)? == expected_checksum)
        .then_some(((length, log_hash), removal_count)))
}

fn compute_file_checksum(file: &mut File, length: u64) -> io::Result<u64> {
    let mut hasher = Xxh3::new();
    file.rewind()?;
    io::copy(&mut io::BufReader::with_capacity(1 << 18, file.take(length)), &mut hasher)?;
    Ok(hasher.digest())
}
