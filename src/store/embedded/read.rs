//! Implements table reads for redb.

use std::{collections::BTreeMap, ops::Range};

use redb::ReadableTable;
use serde::de::DeserializeOwned;

use super::{
    connection::EmbeddedTransaction,
    tables::{self, BytesTable, RedbTableAccess, RowKey},
};
use crate::{
    admission::AdmittedValue,
    error::Result,
    features::{EntryMetadata, StepStates, TaskFingerprint},
    record::{Note, QuantizedVector, Record, Trial},
    store::{
        StoredEntry,
        backend::{IdNamespace, ProjectRow, SearchScope, TableReader},
        bucket::{BucketEntry, IndexPartition, VectorBucket},
        corruption::{self, CorruptionLog},
        encoding,
        trial_cache::TrialCache,
    },
};

impl IdNamespace {
    pub(super) fn get_id_table(self) -> tables::IdTable {
        if self == Self::Notes { tables::NOTE_IDS } else { tables::IDS }
    }
}

impl<T: RedbTableAccess> EmbeddedTransaction<T> {
    pub(super) fn read_entry(&self, row_key: RowKey) -> Result<StoredEntry> {
        Ok(StoredEntry {
            run: self.read_row(tables::RUNS, row_key)?.map(AdmittedValue::from_stored),
            record: self.read_row(tables::RECORDS, row_key)?.map(AdmittedValue::from_stored),
        })
    }

    pub(super) fn read_row<F: DeserializeOwned>(
        &self,
        table: BytesTable<RowKey>,
        row_key: RowKey,
    ) -> Result<Option<F>> {
        self.inner.get_table(table)?.get(row_key)?.map(|row| tables::decode_row(row.value())).transpose()
    }
}

impl<T: RedbTableAccess> TableReader for EmbeddedTransaction<T> {
    fn get_page_size(&self) -> usize {
        1
    }

    fn get_trial_cache(&self) -> &TrialCache {
        &self.cache.trial_cache
    }

    fn get_corruption_log(&self) -> &CorruptionLog {
        &self.corruption_log
    }

    fn find_id(&self, project: &ProjectRow, namespace: IdNamespace, row_id: u64) -> Result<Option<String>> {
        let (ids, number) = (self.inner.get_table(namespace.get_id_table())?, project.number);
        for row in ids.range((number, "")..(number.saturating_add(1), ""))? {
            let (key, value) = row?;
            if value.value() == row_id {
                return Ok(Some(key.value().1.to_owned()));
            }
        }
        Ok(None)
    }

    fn list_settings(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let mut settings = BTreeMap::new();
        for row in self.inner.get_table(tables::META)?.range(prefix..)? {
            let (name, value) = row?;
            if !name.value().starts_with(prefix) {
                break;
            }
            settings.insert(name.value().to_owned(), value.value().to_owned());
        }
        Ok(settings)
    }

    fn list_projects(&self) -> Result<Vec<String>> {
        self.inner.get_table(tables::PROJECTS)?.iter()?.map(|row| Ok(row?.0.value().to_owned())).collect()
    }

    fn get_project(&self, name: &str) -> Result<Option<ProjectRow>> {
        self.inner
            .get_table(tables::PROJECTS)?
            .get(name)?
            .map(|row| tables::decode_row(row.value()))
            .transpose()
    }

    fn get_row_ids(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        ids: &[&str],
    ) -> Result<Vec<Option<u64>>> {
        let id_table = self.inner.get_table(namespace.get_id_table())?;
        ids.iter().map(|&id| Ok(id_table.get((project.number, id))?.map(|row_id| row_id.value()))).collect()
    }

    fn get_entries(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<StoredEntry>> {
        let read_entry = |&row_id: &u64| {
            self.read_entry((project.number, row_id))
                .or_else(|error| corruption::substitute_entry(self, project, row_id, error))
        };
        row_ids.iter().map(read_entry).collect()
    }

    fn get_records(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Record>>> {
        row_ids.iter().map(|&row_id| self.read_row(tables::RECORDS, (project.number, row_id))).collect()
    }

    fn get_notes(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Note>>> {
        let read_note = |&row_id: &u64| {
            let note = self.read_row(tables::NOTES, (project.number, row_id));
            note.or_else(|error| corruption::substitute_note(self, project, row_id, error).map(Some))
        };
        row_ids.iter().map(read_note).collect()
    }

    fn list_notes(&self, project: &ProjectRow) -> Result<Vec<(u64, Note)>> {
        let mut notes = Vec::new();
        for row in
            self.inner.get_table(tables::NOTES)?.range((project.number, 0)..=(project.number, u64::MAX))?
        {
            let (row_key, note) = row?;
            let (row_id, note) = (row_key.value().1, tables::decode_row(note.value()));
            notes.push((
                row_id,
                note.or_else(|error| corruption::substitute_note(self, project, row_id, error))?,
            ));
        }
        Ok(notes)
    }

    fn get_vector(&self, project: &ProjectRow, key: u128) -> Result<Option<QuantizedVector>> {
        Ok(self
            .inner
            .get_table(tables::VECTORS)?
            .get((project.number, key))?
            .map(|row| encoding::decode_vector(row.value())))
    }

    fn is_erased(&self, _: &str, tombstone: &[u8; 16]) -> Result<bool> {
        Ok(self.inner.get_table(tables::TOMBSTONES)?.get(tombstone)?.is_some())
    }

    fn get_postings(
        &self,
        &ProjectRow { number, .. }: &ProjectRow,
        keys: &[u64],
        scope: SearchScope<'_>,
        max_count: usize,
        scan_limit: usize,
    ) -> Result<Vec<Vec<u64>>> {
        let postings = self.inner.get_table(tables::POSTINGS)?;
        let read_postings = |&key: &u64| {
            let mut row_ids = Vec::new();
            let mut rows =
                postings.range((number, key, 0)..(number, key, scope.before))?.rev().take(scan_limit);
            while row_ids.len() < max_count
                && let Some(row) = rows.next()
            {
                let row_id = row?.0.value().2;
                let check_tag = |has_all_tags, &tag| {
                    Result::<_>::Ok(has_all_tags && postings.get((number, tag, row_id))?.is_some())
                };
                row_ids.extend(scope.tags.iter().try_fold(true, check_tag)?.then_some(row_id));
            }
            Ok(row_ids)
        };
        keys.iter().map(read_postings).collect()
    }

    fn get_posting_keys(&self, project: &ProjectRow, keys: &[u64], row_ids: &[u64]) -> Result<Vec<Vec<u64>>> {
        let postings = self.inner.get_table(tables::POSTINGS)?;
        let list_row_keys = |&row_id: &u64| {
            let find_posting = |&key: &u64| Ok(postings.get((project.number, key, row_id))?.map(|_| key));
            keys.iter().map(find_posting).filter_map(Result::transpose).collect()
        };
        row_ids.iter().map(list_row_keys).collect()
    }

    fn has_postings(&self, &ProjectRow { number, .. }: &ProjectRow, keys: Range<u64>) -> Result<bool> {
        let postings = self.inner.get_table(tables::POSTINGS)?;
        Ok(postings.range((number, keys.start, 0)..(number, keys.end, 0))?.next().is_some())
    }

    fn find_nearest_hashes(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        count: usize,
    ) -> Result<Vec<u64>> {
        self.search_vector_index((project.number, partition as u8), vector, count)
    }

    fn get_buckets(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hashes: &[u64],
    ) -> Result<Vec<VectorBucket>> {
        let (buckets, index_id) = (self.inner.get_table(tables::BUCKETS)?, (project.number, partition as u8));
        let read_bucket = |&hash: &u64| {
            buckets
                .get((index_id, hash))?
                .map_or(Ok(VectorBucket::default()), |row| encoding::decode_derived_row(row.value()))
        };
        hashes.iter().map(read_bucket).collect()
    }

    fn list_bucket_entries(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        before: BucketEntry,
        max_count: usize,
    ) -> Result<Vec<BucketEntry>> {
        let (table, index_id) =
            (self.inner.get_table(tables::BUCKET_ENTRIES)?, (project.number, partition as u8));
        let mut bucket_entries = Vec::new();
        for row in table
            .range((index_id, hash, i64::MIN, 0)..(index_id, hash, before.at, before.row_id))?
            .rev()
            .take(max_count)
        {
            let (key, variant) = row?;
            let (_, _, at, row_id) = key.value();
            bucket_entries.push(BucketEntry { at, row_id, variant: variant.value() });
        }
        Ok(bucket_entries)
    }

    fn visit_search_rows(
        &self,
        project: &ProjectRow,
        row_ids: &[u64],
        visit_row: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let search_rows = self.inner.get_table(tables::SEARCH_ROWS)?;
        row_ids.iter().try_for_each(|&row_id| {
            search_rows.get((project.number, row_id))?.map_or(Ok(()), |row| visit_row(row.value()))
        })
    }

    fn list_metadata(
        &self,
        &ProjectRow { number, .. }: &ProjectRow,
        row_ids: Range<u64>,
    ) -> Result<Vec<(u64, EntryMetadata)>> {
        let mut metadata_rows = Vec::new();
        for row in self
            .inner
            .get_table(tables::ENTRY_METADATA)?
            .range((number, row_ids.start)..(number, row_ids.end))?
        {
            let (row_key, metadata) = row?;
            metadata_rows.push((row_key.value().1, encoding::decode_derived_row(metadata.value())?));
        }
        Ok(metadata_rows)
    }

    fn list_fingerprints(
        &self,
        &ProjectRow { number, .. }: &ProjectRow,
        max_count: usize,
    ) -> Result<Vec<(u64, TaskFingerprint)>> {
        let (table, mut fingerprints) = (self.inner.get_table(tables::FINGERPRINTS)?, Vec::new());
        for row in table.range((number, 0)..=(number, u64::MAX))?.rev().take(max_count) {
            let (key, fingerprint) = row?;
            fingerprints.push((key.value().1, encoding::decode_derived_row(fingerprint.value())?));
        }
        Ok(fingerprints)
    }

    fn get_step_states(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<StepStates>>> {
        let table = self.inner.get_table(tables::STEP_STATES)?;
        let read_states = |&row_id: &u64| {
            table
                .get((project.number, row_id))?
                .map(|row| encoding::decode_derived_row(row.value()))
                .transpose()
        };
        row_ids.iter().map(read_states).collect()
    }

    fn list_trials(
        &self,
        project: &ProjectRow,
        first_number: u64,
        before: u64,
        max_count: usize,
    ) -> Result<Vec<Trial>> {
        let keys = (project.number, first_number, 0)..=(project.number, u64::MAX, u64::MAX);
        let mut trials = Vec::new();
        for row in self.inner.get_table(tables::TRIALS)?.range(keys)?.rev() {
            let (key, value) = row?;
            let (_, number, row_id) = key.value();
            if trials.len() == max_count {
                break;
            } else if row_id < before {
                trials.push(encoding::decode_trial(number, value.value())?);
            }
        }
        Ok(trials)
    }
}
