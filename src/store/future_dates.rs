//! Prevents records that are dated in the future from outranking or displacing the others.
//!
//! Derived rows cannot depend on the clock, so such records are identified at read time.

use jiff::Timestamp;

use super::{
    StoreReader,
    backend::{ProjectRow, SearchScope},
    bucket::{BucketEntry, IndexPartition, VectorBucket},
};
use crate::{error::Result, features::RankingCandidate, record::time};

/// A bucket entry that sorts after every plausible one.
pub(super) fn get_future_boundary() -> BucketEntry {
    BucketEntry { at: time::get_latest_plausible_time(time::now()).as_millisecond(), row_id: 0, variant: 0 }
}

impl RankingCandidate {
    /// Makes the candidate undated if its date is in the future, so that it supersedes no other.
    pub(crate) fn drop_future_date(mut self, request_time: Timestamp) -> Self {
        let latest = time::get_latest_plausible_time(request_time).as_millisecond();
        self.features.at.take_if(|at| *at > latest);
        self
    }
}

impl StoreReader<'_> {
    /// Splits each bucket with future entries in two: its latest plausible entries, and the future ones.
    pub(super) fn split_future_entries(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hashes: &[u64],
        buckets: Vec<VectorBucket>,
        scope: SearchScope<'_>,
    ) -> Result<Vec<VectorBucket>> {
        let (boundary, mut split_buckets) = (get_future_boundary(), Vec::new());
        for (&hash, bucket) in hashes.iter().zip(buckets) {
            if bucket.iter_latest(1).next().is_none_or(|latest| latest < boundary) {
                split_buckets.push(bucket);
                continue;
            }
            let (mut plausible, mut future) = (VectorBucket::default(), VectorBucket::default());
            self.refill_bucket_before(project, partition, hash, &mut plausible, scope, boundary)?;
            bucket
                .iter_latest(usize::MAX)
                .filter(|entry| *entry >= boundary)
                .for_each(|entry| future.insert_entry(entry));
            split_buckets.extend([plausible, future]);
        }
        Ok(split_buckets)
    }
}
