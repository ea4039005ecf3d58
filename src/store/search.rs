//! Candidate search: returns a bounded, unranked set of records for a task.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    StoreReader,
    backend::{ProjectRow, SearchScope},
    bucket::{BucketEntry, IndexPartition, VectorBucket},
    collector::CandidateCollector,
    encoding::{self, corruption_error},
    future_dates::get_future_boundary,
};
use crate::{
    error::Result,
    features::{RankingCandidate, RecordFeatures},
    record::{LabelMap, Note, QuantizedVector, Record},
};

/// A filter that matches at most this many records is always scanned exactly.
const MIN_SCAN_BUDGET: usize = if cfg!(test) { 64 } else { 1024 };
/// The number of latest records that are read under one posting key, or to refill one bucket.
const MAX_SCANNED_ROWS: usize = 1024;
/// The number of bucket entries that are read per batch.
const BUCKET_ENTRY_PAGE_SIZE: usize = 128;

/// The parameters of a candidate search.
pub struct CandidateQuery<'a> {
    /// The task's embedding.
    pub vector: &'a QuantizedVector,
    /// Exact tokens to look up.
    pub keys: &'a [u64],
    /// Tags that every candidate must have.
    pub filter: &'a LabelMap,
    /// The exclusive upper bound on row ids.
    pub before: Option<u64>,
    /// The number of nearest records to find among successes, failures and records with no outcome.
    pub nearest_counts: [usize; 3],
    /// The maximum number of records per variant among those with the same vector.
    pub max_per_variant: usize,
    /// The maximum number of records for each of `keys`.
    pub max_per_key: usize,
}

/// A candidate, with the fields that decide whether its paths exclude it from a task.
#[derive(Clone, Debug)]
pub struct SearchHit {
    /// The input to ranking.
    pub candidate: RankingCandidate,
    /// The files or globs that the record concerns.
    pub paths: Vec<String>,
    /// Whether the record has a correction.
    pub corrected: bool,
}

/// The derived row that a search reads for a record. With `S = ()`, the trailing `features` are not decoded.
#[derive(Serialize, Deserialize)]
pub(super) struct SearchRow<'a, S = RecordFeatures> {
    pub bucket_entry: BucketEntry,
    pub partition_mask: u8,
    #[serde(serialize_with = "serialize_as_bytes")]
    vector: &'a [u8],
    corrected: bool,
    paths: Vec<String>,
    pub features: S,
}

impl<'a> SearchRow<'a> {
    pub(crate) fn from_record(
        row_id: u64,
        record: &Record,
        vector: &'a [u8],
        features: RecordFeatures,
    ) -> Self {
        let at = if record.undated { i64::MIN } else { record.at.as_millisecond() };
        Self {
            bucket_entry: BucketEntry { at, row_id, variant: features.hash_variant() },
            partition_mask: IndexPartition::compute_mask(record),
            vector,
            corrected: !record.correction.is_empty(),
            paths: record.paths.clone(),
            features,
        }
    }
}

fn serialize_as_bytes<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

impl StoreReader<'_> {
    /// Returns the unexpired candidates for a task, in insertion order.
    ///
    /// Expired records must not displace the others, so the search is widened until they are replaced.
    pub fn find_candidates(&self, project: &str, search: &CandidateQuery<'_>) -> Result<Vec<SearchHit>> {
        let mut candidates = self.search_all_rows(project, search)?;
        if !self.has_expired_rows(project)? {
            return Ok(candidates);
        }
        let (target_count, mut nearest_counts) = (candidates.len(), search.nearest_counts);
        loop {
            let (candidate_count, mut unexpired) = (candidates.len(), Vec::new());
            for hit in candidates {
                let is_expired = match hit.candidate.features.at.map(Timestamp::from_millisecond) {
                    Some(Ok(at)) => self.is_expired(project, at),
                    _ => self.is_row_expired(project, hit.candidate.row_id)?,
                };
                unexpired.extend((!is_expired).then_some(hit));
            }
            if unexpired.len() >= target_count {
                return Ok(unexpired);
            }
            nearest_counts = nearest_counts.map(|count| count.saturating_mul(4));
            candidates = self.search_all_rows(project, &CandidateQuery { nearest_counts, ..*search })?;
            if candidates.len() <= candidate_count {
                return Ok(unexpired);
            }
        }
    }

    /// Returns the candidates for a task in insertion order, including expired ones.
    pub(super) fn search_all_rows(
        &self,
        project: &str,
        query: &CandidateQuery<'_>,
    ) -> Result<Vec<SearchHit>> {
        self.check_embedder(Some(query.vector))?;
        let (project, tags) = (self.get_project(project)?, encoding::compute_tag_keys(query.filter));
        let scope = SearchScope { tags: &tags, before: query.before.unwrap_or(u64::MAX) };

        // A scan costs the number of rows in scope, and an index search costs the number of vectors skipped.
        // Neither is known in advance, so both are tried alternately with a growing budget.
        let balanced_budget =
            (query.nearest_counts[0] as u64).saturating_mul(project.counts.records).isqrt() as usize;
        let mut budget = if tags.is_empty() { usize::MAX } else { MIN_SCAN_BUDGET.max(balanced_budget) };
        let mut row_ids = loop {
            let (untagged_scope, max_count) = (SearchScope { tags: &[], ..scope }, budget.saturating_add(1));
            let tag_postings =
                self.tables.get_postings(&project, &tags, untagged_scope, max_count, max_count)?;
            if let Some(tagged_row_ids) = tag_postings
                .into_iter()
                .min_by_key(Vec::len)
                .filter(|tagged_row_ids| tagged_row_ids.len() <= budget)
            {
                let tagged_row_ids = if tags.len() > 1 {
                    self.filter_by_scope(&project, scope, tagged_row_ids)?
                } else {
                    tagged_row_ids
                };
                break self.scan_rows(&project, &tagged_row_ids, query)?;
            } else if let Some(row_ids) = self.search_record_partitions(&project, query, scope, budget)? {
                break row_ids;
            }
            budget *= 4;
        };
        row_ids.extend(
            self.tables
                .get_postings(&project, query.keys, scope, query.max_per_key, MAX_SCANNED_ROWS)?
                .concat(),
        );

        let (row_ids, mut hits) = (Vec::from_iter(row_ids), Vec::new());
        self.tables.visit_search_rows(&project, &row_ids, &mut |row| {
            let SearchRow { bucket_entry, vector, features, paths, corrected, .. } =
                encoding::decode_derived_row(row)?;
            let candidate = RankingCandidate {
                row_id: bucket_entry.row_id,
                vector: encoding::decode_vector(vector),
                features,
            };
            hits.push(SearchHit { candidate, paths, corrected });
            Ok(())
        })?;
        (hits.len() == row_ids.len())
            .then_some(hits)
            .ok_or_else(|| corruption_error("a search row is missing"))
    }

    /// Returns the notes that are not retrieved by similarity and may apply to a task with `tags`, oldest
    /// first.
    pub(crate) fn list_pinned_notes(&self, project: &str, tags: &LabelMap) -> Result<Vec<Note>> {
        let (project, keys) = (self.get_project(project)?, encoding::compute_pinned_note_keys(tags));
        let mut row_ids =
            self.tables.get_postings(&project, &keys, SearchScope::ALL, usize::MAX, usize::MAX)?.concat();
        row_ids.sort_unstable();
        Ok(self.tables.get_notes(&project, &row_ids)?.into_iter().flatten().collect())
    }

    /// Returns approximately `target_count` fact notes, nearest first.
    pub(crate) fn find_nearest_facts(
        &self,
        project: &str,
        vector: &QuantizedVector,
        target_count: usize,
    ) -> Result<Vec<Note>> {
        self.check_embedder(Some(vector))?;
        let project = self.get_project(project)?;
        if project.counts.notes == 0 {
            return Ok(Vec::new());
        }
        let row_ids = self.search_partition(
            &project,
            IndexPartition::Fact,
            vector,
            CandidateCollector::new(target_count, 1),
            SearchScope::ALL,
            usize::MAX,
        )?;
        Ok(self.tables.get_notes(&project, &row_ids.unwrap_or_default())?.into_iter().flatten().collect())
    }

    /// Calls [`Self::search_partition`] for each record partition, and merges the results.
    fn search_record_partitions(
        &self,
        project: &ProjectRow,
        query: &CandidateQuery<'_>,
        scope: SearchScope<'_>,
        budget: usize,
    ) -> Result<Option<BTreeSet<u64>>> {
        let mut row_ids = BTreeSet::new();
        for (partition, target_count) in
            IndexPartition::list_record_partitions().into_iter().zip(query.nearest_counts)
        {
            let collector = CandidateCollector::new(target_count, query.max_per_variant);
            let Some(partition_row_ids) =
                self.search_partition(project, partition, query.vector, collector, scope, budget)?
            else {
                return Ok(None);
            };
            row_ids.extend(partition_row_ids);
        }
        Ok(Some(row_ids))
    }

    /// Visits the buckets of `partition`, nearest first, until `collector` is full. Returns `None` if that
    /// requires more than `budget` vectors.
    fn search_partition(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        mut collector: CandidateCollector,
        scope: SearchScope<'_>,
        budget: usize,
    ) -> Result<Option<Vec<u64>>> {
        // An approximate index may miss any vector, so the query's own vector is looked up directly.
        let query_hash = encoding::hash_vector(&encoding::encode_vector(vector));
        let (mut visited_hashes, mut neighbour_count) = (BTreeSet::new(), collector.target_count());
        while !collector.is_full() {
            if visited_hashes.len() >= budget {
                return Ok(None);
            }
            let nearest_hashes =
                self.tables.find_nearest_hashes(project, partition, vector, neighbour_count)?;
            let new_hashes: Vec<_> = [query_hash]
                .iter()
                .chain(&nearest_hashes)
                .copied()
                .filter(|&hash| visited_hashes.insert(hash))
                .collect();
            for hashes in new_hashes.chunks(collector.target_count().saturating_add(1)) {
                if !collector.is_full() {
                    let buckets = self.get_buckets_in_scope(project, partition, hashes, scope)?;
                    collector
                        .add_buckets(&self.split_future_entries(project, partition, hashes, buckets, scope)?);
                }
            }
            if nearest_hashes.len() < neighbour_count {
                break;
            }
            neighbour_count = neighbour_count.saturating_mul(4);
        }
        Ok(Some(collector.into_row_ids()))
    }

    /// Computes the result of [`Self::search_record_partitions`] exactly, by reading the search row of each
    /// of `row_ids`.
    fn scan_rows(
        &self,
        project: &ProjectRow,
        row_ids: &[u64],
        query: &CandidateQuery<'_>,
    ) -> Result<BTreeSet<u64>> {
        let mut partitions: [BTreeMap<(u64, bool), (f32, VectorBucket)>; 3] = Default::default();
        let future_boundary = get_future_boundary();
        self.tables.visit_search_rows(project, row_ids, &mut |row| {
            let search_row: SearchRow<'_, ()> = encoding::decode_derived_row(row)?;
            let similarity = encoding::decode_vector(search_row.vector).cosine_similarity(query.vector);
            for partition in IndexPartition::list_record_partitions()
                .into_iter()
                .filter(|partition| partition.is_in_mask(search_row.partition_mask))
            {
                let bucket = partitions[partition as usize].entry((
                    encoding::hash_vector(search_row.vector),
                    search_row.bucket_entry >= future_boundary,
                ));
                bucket
                    .or_insert((similarity, VectorBucket::default()))
                    .1
                    .insert_entry(search_row.bucket_entry);
            }
            Ok(())
        })?;
        let mut row_ids = BTreeSet::new();
        for (buckets, target_count) in partitions.into_iter().zip(query.nearest_counts) {
            let mut buckets: Vec<_> = buckets.into_values().collect();
            buckets.sort_by(|a, b| b.0.total_cmp(&a.0));
            let mut collector = CandidateCollector::new(target_count, query.max_per_variant);
            collector.add_buckets(buckets.iter().map(|(_, bucket)| bucket));
            row_ids.extend(collector.into_row_ids());
        }
        Ok(row_ids)
    }

    /// Returns the subset of `row_ids` that is in `scope`.
    fn filter_by_scope(
        &self,
        project: &ProjectRow,
        scope: SearchScope<'_>,
        mut row_ids: Vec<u64>,
    ) -> Result<Vec<u64>> {
        row_ids.retain(|&row_id| row_id < scope.before);
        if !scope.tags.is_empty() {
            let mut tag_keys_by_row =
                self.tables.get_posting_keys(project, scope.tags, &row_ids)?.into_iter();
            row_ids.retain(|_| tag_keys_by_row.next().is_some_and(|tags| tags.len() == scope.tags.len()));
        }
        Ok(row_ids)
    }

    /// Returns the bucket of each of `hashes`, restricted to the entries in `scope`.
    fn get_buckets_in_scope(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hashes: &[u64],
        scope: SearchScope<'_>,
    ) -> Result<Vec<VectorBucket>> {
        let mut buckets = self.tables.get_buckets(project, partition, hashes)?;
        if scope.tags.is_empty() && scope.before == u64::MAX {
            return Ok(buckets);
        }
        let row_ids_in_scope = BTreeSet::from_iter(self.filter_by_scope(
            project,
            scope,
            buckets.iter().flat_map(VectorBucket::row_ids).collect(),
        )?);
        for (&hash, bucket) in hashes.iter().zip(&mut buckets) {
            if bucket.retain_rows(|row_id| row_ids_in_scope.contains(&row_id)) {
                self.refill_bucket(project, partition, hash, bucket, scope)?;
            }
        }
        Ok(buckets)
    }

    /// Fills the free capacity of `bucket` with entries that are in `scope`.
    ///
    /// A vector may have millions of entries, so the scan stops after the latest [`MAX_SCANNED_ROWS`], or
    /// after the first match if that comes later.
    pub(super) fn refill_bucket(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket: &mut VectorBucket,
        scope: SearchScope<'_>,
    ) -> Result<()> {
        self.refill_bucket_before(project, partition, hash, bucket, scope, BucketEntry::MAX)
    }

    /// Like [`Self::refill_bucket`], using only the entries that sort before `cursor`.
    pub(super) fn refill_bucket_before(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket: &mut VectorBucket,
        scope: SearchScope<'_>,
        mut cursor: BucketEntry,
    ) -> Result<()> {
        let (mut scanned_count, mut has_match) = (0, false);
        while !(bucket.is_full_of_newer_entries(&cursor) || scanned_count >= MAX_SCANNED_ROWS && has_match) {
            let bucket_entries =
                self.tables.list_bucket_entries(project, partition, hash, cursor, BUCKET_ENTRY_PAGE_SIZE)?;
            let row_ids_in_scope = self.filter_by_scope(
                project,
                scope,
                bucket_entries.iter().map(|bucket_entry| bucket_entry.row_id).collect(),
            )?;
            bucket_entries
                .iter()
                .filter(|bucket_entry| row_ids_in_scope.contains(&bucket_entry.row_id))
                .for_each(|&bucket_entry| bucket.insert_entry(bucket_entry));
            let Some(&last_entry) = bucket_entries.get(BUCKET_ENTRY_PAGE_SIZE - 1) else { break };
            (cursor, scanned_count, has_match) = (
                last_entry,
                scanned_count + BUCKET_ENTRY_PAGE_SIZE,
                has_match || !row_ids_in_scope.is_empty(),
            );
        }
        Ok(())
    }
}
