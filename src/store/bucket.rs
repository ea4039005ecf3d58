//! Groups the records that share one embedding.
//!
//! The vector index contains each vector once, because duplicates degrade its graph. A search reads only a
//! few records per vector, so that duplicates do not displace other results.

use serde::{Deserialize, Serialize};

use crate::record::{Record, Status};

/// The capacity of a bucket, in total and for one variant.
const MAX_ENTRIES: usize = 32;
const MAX_ENTRIES_PER_VARIANT: usize = 8;

/// A kind of evidence with a vector index of its own, so that a rare kind is still found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum IndexPartition {
    Success,
    Failure,
    Unknown,
    Fact,
}

impl IndexPartition {
    /// Returns the bit mask of the partitions that contain `record`. A corrected failure is in two.
    pub(crate) fn compute_mask(record: &Record) -> u8 {
        let has_successful_steps = record.get_successful_steps().is_some();
        let is_unknown = !has_successful_steps && record.outcome.status == Status::Unknown;
        u8::from(has_successful_steps) | u8::from(record.is_failure()) << 1 | u8::from(is_unknown) << 2
    }

    pub(crate) const ALL: [Self; 4] = [Self::Success, Self::Failure, Self::Unknown, Self::Fact];

    pub(crate) fn list_record_partitions() -> [Self; 3] {
        [Self::Success, Self::Failure, Self::Unknown]
    }

    pub(crate) fn is_in_mask(self, mask: u8) -> bool {
        mask >> self as u8 & 1 == 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct BucketEntry {
    /// Milliseconds since the Unix epoch. An undated record sorts before every dated one.
    pub at: i64,
    pub row_id: u64,
    pub variant: u64,
}

impl BucketEntry {
    /// Sorts after every stored entry.
    pub(crate) const MAX: Self = Self { at: i64::MAX, row_id: u64::MAX, variant: 0 };
}

/// Records that share one embedding, newest first: at most `MAX_ENTRIES_PER_VARIANT` per variant and
/// `MAX_ENTRIES` in total.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct VectorBucket(Vec<BucketEntry>);

impl VectorBucket {
    /// Inserts `entry` and evicts the oldest entries over capacity. The result is independent of insertion
    /// order.
    pub(crate) fn insert_entry(&mut self, entry: BucketEntry) {
        if self.contains(&entry) {
            return;
        }
        self.0.insert(self.0.partition_point(|other| *other > entry), entry);
        let mut same_variant = self.0.iter().enumerate().filter(|(_, other)| other.variant == entry.variant);
        if let Some((excess_index, _)) = same_variant.nth(MAX_ENTRIES_PER_VARIANT) {
            self.0.remove(excess_index);
        }
        self.0.truncate(MAX_ENTRIES);
    }

    fn contains(&self, entry: &BucketEntry) -> bool {
        self.0.contains(entry)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns true if the bucket is full and all its entries are newer than `entry`.
    pub(crate) fn is_full_of_newer_entries(&self, entry: &BucketEntry) -> bool {
        self.0.get(MAX_ENTRIES - 1).is_some_and(|last| last > entry)
    }

    pub(crate) fn row_ids(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter().map(|entry| entry.row_id)
    }

    /// Removes the entries whose row id fails `predicate`. Returns true if that may have freed capacity for
    /// an evicted entry.
    pub(crate) fn retain_rows(&mut self, predicate: impl Fn(u64) -> bool) -> bool {
        let old_length = self.0.len();
        self.0.retain(|entry| predicate(entry.row_id));
        self.0.len() < old_length && old_length >= MAX_ENTRIES_PER_VARIANT
    }

    /// Returns the `max_per_variant` newest entries of each variant.
    pub(crate) fn iter_latest(&self, max_per_variant: usize) -> impl Iterator<Item = BucketEntry> + '_ {
        let count_newer_of_variant = move |i: usize| {
            self.0[..i].iter().filter(move |other| other.variant == self.0[i].variant).count()
        };
        (0..self.0.len()).filter(move |&i| count_newer_of_variant(i) < max_per_variant).map(|i| self.0[i])
    }
}
