//! Limits a list of hashes or keys to its first distinct values.

use std::{collections::HashSet, hash::Hash};

/// Returns the first `max_count` distinct `values`, in input order.
pub(super) fn take_distinct<T: Copy + Eq + Hash>(
    values: impl Iterator<Item = T>,
    max_count: usize,
) -> Vec<T> {
    let mut seen = HashSet::new();
    values.filter(|&value| seen.insert(value)).take(max_count).collect()
}

/// Returns the first `max_count` distinct `hashes`, sorted.
pub(super) fn take_distinct_sorted(hashes: impl Iterator<Item = u32>, max_count: usize) -> Vec<u32> {
    let mut distinct = take_distinct(hashes, max_count);
    distinct.sort_unstable();
    distinct
}
