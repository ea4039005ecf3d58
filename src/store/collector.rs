//! Collects search candidates from vector buckets, which are visited nearest first.
//!
//! Near-duplicates, such as tasks that differ in an order number, have distinct vectors but share a variant.
//! Each variant has a quota, and the search continues past the entries that exceed it.

use std::collections::BTreeMap;

use super::bucket::{BucketEntry, VectorBucket};

/// The quota of one variant is `target_count` divided by this, and at least `max_per_variant`.
const VARIANT_QUOTA_DIVISOR: usize = 10;
/// After visiting `target_count` entries, a search stops once it has selected `target_count` divided by this.
const MIN_SELECTED_DIVISOR: usize = 3;
/// A search always stops after visiting `target_count` times this many entries.
const MAX_SCAN_FACTOR: usize = 4;

pub(super) struct CandidateCollector {
    target_count: usize,
    max_per_variant: usize,
    visited_count: usize,
    selected_row_ids: Vec<u64>,
    /// The visited entries of each variant, nearest first.
    entries_by_variant: BTreeMap<u64, Vec<BucketEntry>>,
}

impl CandidateCollector {
    pub(crate) fn new(target_count: usize, max_per_variant: usize) -> Self {
        Self {
            target_count,
            max_per_variant,
            visited_count: 0,
            selected_row_ids: Vec::new(),
            entries_by_variant: BTreeMap::new(),
        }
    }

    pub(crate) fn target_count(&self) -> usize {
        self.target_count
    }

    /// Adds each of `buckets` in order, until the collector is full.
    pub(crate) fn add_buckets<'a>(&mut self, buckets: impl IntoIterator<Item = &'a VectorBucket>) {
        for bucket in buckets {
            if !self.is_full() {
                self.add_bucket(bucket);
            }
        }
    }

    fn add_bucket(&mut self, bucket: &VectorBucket) {
        let quota = (self.target_count / VARIANT_QUOTA_DIVISOR).max(self.max_per_variant);
        for bucket_entry in bucket.iter_latest(self.max_per_variant) {
            let variant_entries = self.entries_by_variant.entry(bucket_entry.variant).or_default();
            self.selected_row_ids.extend((variant_entries.len() < quota).then_some(bucket_entry.row_id));
            variant_entries.push(bucket_entry);
            self.visited_count += 1;
        }
    }

    pub(crate) fn is_full(&self) -> bool {
        self.visited_count >= self.target_count
            && self.selected_row_ids.len() >= self.target_count / MIN_SELECTED_DIVISOR
            || self.visited_count >= self.target_count.saturating_mul(MAX_SCAN_FACTOR)
    }

    /// Returns the row ids of the nearest entries of each variant, then those of its latest entries, which
    /// show whether the variant still succeeds.
    pub(crate) fn into_row_ids(mut self) -> Vec<u64> {
        for mut variant_entries in self
            .entries_by_variant
            .into_values()
            .filter(|variant_entries| variant_entries.len() > self.max_per_variant)
        {
            variant_entries.sort_unstable();
            for bucket_entry in variant_entries.iter().rev().take(self.max_per_variant) {
                if !self.selected_row_ids.contains(&bucket_entry.row_id) {
                    self.selected_row_ids.push(bucket_entry.row_id);
                }
            }
        }
        self.selected_row_ids
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Visits one record for each of `variants`, each farther and newer than the previous one.
    fn collect_row_ids(variants: impl Iterator<Item = u64>) -> Vec<u64> {
        let mut collector = CandidateCollector::new(150, 5);
        for (row_id, variant) in (0..).zip(variants) {
            let mut bucket = VectorBucket::default();
            bucket.insert_entry(BucketEntry { at: 0, row_id, variant });
            collector.add_bucket(&bucket);
            if collector.is_full() {
                break;
            }
        }
        collector.into_row_ids()
    }

    #[test]
    fn collector_selects_distinct_records_nearest_first() {
        assert_eq!(collect_row_ids(0..), Vec::from_iter(0..150));
    }

    #[test]
    fn collector_selects_nearest_and_latest_near_duplicates_and_other_variant() {
        let expected = (0..15).chain([500]).chain((495..500).rev());
        assert_eq!(collect_row_ids([7; 500].into_iter().chain([8])), Vec::from_iter(expected));
    }

    #[test]
    fn collector_with_unbounded_near_duplicates_stops_at_scan_limit() {
        assert_eq!(collect_row_ids(std::iter::repeat(7)).into_iter().max(), Some(599));
    }
}
