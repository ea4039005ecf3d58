//! Implements table reads for PostgreSQL. A batch of keys is looked up in one query, which preserves their
//! order.

use std::{collections::BTreeMap, ops::Range};

use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use super::session::{PostgresSession, from_bigints, to_bigint, to_bigints};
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
        encoding::{self, corruption_error},
        trial_cache::TrialCache,
    },
};

fn decode_json_column<T: DeserializeOwned>(row: &Row, column: usize) -> Result<Option<T>> {
    let parse_json =
        |json: &str| serde_json::from_str(json).map_err(|_| corruption_error("a row cannot be decoded"));
    row.get::<_, Option<&str>>(column).map(parse_json).transpose()
}

/// Returns `text`, or the empty string if it contains NUL. The server rejects such text, and no stored name
/// contains it.
fn sanitize_name(text: &str) -> &str {
    if text.contains('\0') { "" } else { text }
}

/// Every field of a record has a default, so any JSON object decodes as one.
fn decode_record(row: &Row, column: usize) -> Result<Option<Record>> {
    match decode_json_column::<Record>(row, column)? {
        Some(record) if [&record.id, &record.project, &record.task].iter().any(|field| field.is_empty()) => {
            Err(corruption_error("a record lacks its id, project or task"))
        }
        record => Ok(record),
    }
}

impl PostgresSession<'_> {
    fn decode_note(
        &self,
        project: &ProjectRow,
        row_id: u64,
        row: &Row,
        column: usize,
    ) -> Result<Option<Note>> {
        decode_json_column(row, column)
            .or_else(|error| corruption::substitute_note(self, project, row_id, error).map(Some))
    }

    /// Returns one row per key. `sql` receives the project as `$1` and `keys` as `$2`.
    fn query_by_keys(&self, sql: &str, project: &ProjectRow, keys: &[u64]) -> Result<Vec<Row>> {
        if keys.is_empty() {
            Ok(Vec::new())
        } else {
            self.run_query(sql, &[&sanitize_name(&project.name), &to_bigints(keys)])
        }
    }
}

impl TableReader for PostgresSession<'_> {
    fn get_page_size(&self) -> usize {
        64
    }

    fn get_trial_cache(&self) -> &TrialCache {
        &self.store.trial_cache
    }

    fn get_corruption_log(&self) -> &CorruptionLog {
        &self.corruption_log
    }

    fn find_id(&self, project: &ProjectRow, namespace: IdNamespace, row_id: u64) -> Result<Option<String>> {
        let sql = "SELECT id FROM afresh.ids WHERE project = $1 AND is_note = $2 AND place = $3";
        let rows = self.run_query(
            sql,
            &[&sanitize_name(&project.name), &(namespace == IdNamespace::Notes), &to_bigint(row_id)],
        )?;
        Ok(rows.first().map(|row| row.get(0)))
    }

    fn list_settings(&self, prefix: &str) -> Result<BTreeMap<String, String>> {
        let rows = self
            .run_query("SELECT name, value FROM afresh.settings WHERE starts_with(name, $1)", &[&prefix])?;
        Ok(rows.iter().map(|row| (row.get(0), row.get(1))).collect())
    }

    fn list_projects(&self) -> Result<Vec<String>> {
        Ok(self
            .run_query("SELECT project FROM afresh.projects ORDER BY 1", &[])?
            .iter()
            .map(|row| row.get(0))
            .collect())
    }

    fn get_project(&self, project: &str) -> Result<Option<ProjectRow>> {
        self.lock_project(project)?;
        let rows = self
            .run_query("SELECT state FROM afresh.projects WHERE project = $1", &[&sanitize_name(project)])?;
        rows.first().map_or(Ok(None), |row| decode_json_column(row, 0))
    }

    fn get_row_ids(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        ids: &[&str],
    ) -> Result<Vec<Option<u64>>> {
        let sql = "SELECT (SELECT place FROM afresh.ids WHERE project = $1 AND is_note = $2 AND id = \
                   wanted) FROM unnest($3::text[]) wanted";
        let ids: Vec<_> = ids.iter().map(|id| sanitize_name(id)).collect();
        let rows =
            self.run_query(sql, &[&sanitize_name(&project.name), &(namespace == IdNamespace::Notes), &ids])?;
        Ok(rows.iter().map(|row| row.get::<_, Option<i64>>(0).map(i64::cast_unsigned)).collect())
    }

    fn get_entries(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<StoredEntry>> {
        let sql = "SELECT run::text, record::text FROM unnest($2::bigint[]) wanted LEFT JOIN LATERAL \
                   (SELECT run, record FROM afresh.entries WHERE project = $1 AND place = wanted LIMIT 1) \
                   entry ON true";
        let decode_entry = |row: &Row| {
            Ok(StoredEntry {
                run: decode_json_column(row, 0)?.map(AdmittedValue::from_stored),
                record: decode_record(row, 1)?.map(AdmittedValue::from_stored),
            })
        };
        let read_entry = |(row, &row_id): (&Row, &u64)| {
            decode_entry(row).or_else(|error| corruption::substitute_entry(self, project, row_id, error))
        };
        self.query_by_keys(sql, project, row_ids)?.iter().zip(row_ids).map(read_entry).collect()
    }

    fn get_records(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Record>>> {
        let sql = "SELECT (SELECT record::text FROM afresh.entries WHERE project = $1 AND place = wanted) \
                   FROM unnest($2::bigint[]) wanted";
        self.query_by_keys(sql, project, row_ids)?.iter().map(|row| decode_record(row, 0)).collect()
    }

    fn get_notes(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<Note>>> {
        let sql = "SELECT (SELECT note::text FROM afresh.notes WHERE project = $1 AND place = wanted) FROM \
                   unnest($2::bigint[]) wanted";
        let rows = self.query_by_keys(sql, project, row_ids)?;
        rows.iter().zip(row_ids).map(|(row, &row_id)| self.decode_note(project, row_id, row, 0)).collect()
    }

    fn list_notes(&self, project: &ProjectRow) -> Result<Vec<(u64, Note)>> {
        let sql = "SELECT place, note::text FROM afresh.notes WHERE project = $1 ORDER BY place";
        let decode_row = |row: &Row| {
            let row_id = row.get::<_, i64>(0).cast_unsigned();
            Ok(self.decode_note(project, row_id, row, 1)?.map(|note| (row_id, note)))
        };
        self.run_query(sql, &[&sanitize_name(&project.name)])?
            .iter()
            .map(decode_row)
            .filter_map(Result::transpose)
            .collect()
    }

    fn get_vector(&self, project: &ProjectRow, key: u128) -> Result<Option<QuantizedVector>> {
        let sql = "SELECT codes FROM afresh.vectors WHERE project = $1 AND key = $2";
        let rows = self.run_query(sql, &[&sanitize_name(&project.name), &&key.to_be_bytes()[..]])?;
        Ok(rows.first().map(|row| encoding::decode_vector(row.get(0))))
    }

    fn is_erased(&self, project: &str, tombstone: &[u8; 16]) -> Result<bool> {
        let sql = "SELECT FROM afresh.erased WHERE project = $1 AND mark = $2";
        Ok(!self.run_query(sql, &[&hash_project_name(project), &&tombstone[..]])?.is_empty())
    }

    fn get_postings(
        &self,
        project: &ProjectRow,
        keys: &[u64],
        scope: SearchScope<'_>,
        max_count: usize,
        scan_limit: usize,
    ) -> Result<Vec<Vec<u64>>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let sql = "SELECT ARRAY(
                SELECT place FROM (
                    SELECT place FROM afresh.postings WHERE project = $1 AND key = wanted AND place < $3
                    ORDER BY place DESC LIMIT $4
                ) latest
                WHERE NOT EXISTS (
                    SELECT FROM unnest($5::bigint[]) tag WHERE
                    (SELECT 1 FROM afresh.postings WHERE project = $1 AND key = tag AND place = latest.place) IS NULL
                    OFFSET 0
                ) LIMIT $6
            ) FROM unnest($2::bigint[]) wanted";
        let (before, tags) = (to_bigint(scope.before), to_bigints(scope.tags));
        let rows = self.run_query(
            sql,
            &[
                &sanitize_name(&project.name),
                &to_bigints(keys),
                &before,
                &to_bigint(scan_limit),
                &tags,
                &to_bigint(max_count),
            ],
        )?;
        Ok(rows.iter().map(|row| from_bigints(row.get(0))).collect())
    }

    fn get_posting_keys(&self, project: &ProjectRow, keys: &[u64], row_ids: &[u64]) -> Result<Vec<Vec<u64>>> {
        if keys.is_empty() || row_ids.is_empty() {
            return Ok(vec![Vec::new(); row_ids.len()]);
        }
        let sql = "SELECT ARRAY(
                SELECT tag FROM unnest($3::bigint[]) tag
                WHERE (SELECT true FROM afresh.postings WHERE project = $1 AND key = tag AND place = wanted)
            ) FROM unnest($2::bigint[]) wanted";
        let rows =
            self.run_query(sql, &[&sanitize_name(&project.name), &to_bigints(row_ids), &to_bigints(keys)])?;
        Ok(rows.iter().map(|row| from_bigints(row.get(0))).collect())
    }

    fn has_postings(&self, project: &ProjectRow, keys: Range<u64>) -> Result<bool> {
        let sql =
            "SELECT FROM afresh.postings WHERE project = $1 AND key >= $2 AND key < $3 ORDER BY key LIMIT 1";
        Ok(!self
            .run_query(sql, &[&sanitize_name(&project.name), &to_bigint(keys.start), &to_bigint(keys.end)])?
            .is_empty())
    }

    fn find_nearest_hashes(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        count: usize,
    ) -> Result<Vec<u64>> {
        if project.number == 0 {
            Ok(Vec::new())
        } else {
            self.query_nearest_hashes(project, partition, vector, count)
        }
    }

    fn get_buckets(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hashes: &[u64],
    ) -> Result<Vec<VectorBucket>> {
        let sql = "SELECT (SELECT pile FROM afresh.piles WHERE project = $1 AND lane = $2 AND hash = \
                   wanted) FROM unnest($3::bigint[]) wanted";
        let rows =
            self.run_query(sql, &[&sanitize_name(&project.name), &(partition as i16), &to_bigints(hashes)])?;
        rows.iter()
            .map(|row| {
                row.get::<_, Option<&[u8]>>(0)
                    .map_or(Ok(VectorBucket::default()), encoding::decode_derived_row)
            })
            .collect()
    }

    fn list_bucket_entries(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        before: BucketEntry,
        max_count: usize,
    ) -> Result<Vec<BucketEntry>> {
        let sql = "SELECT at, place, variant FROM afresh.members WHERE project = $1 AND lane = $2 AND hash \
                   = $3 AND (at, place) < ($4, $5) ORDER BY at DESC, place DESC LIMIT $6";
        let (partition, hash, row_id) = (partition as i16, hash.cast_signed(), to_bigint(before.row_id));
        let rows = self.run_query(
            sql,
            &[&project.name, &partition, &hash, &before.at, &row_id, &to_bigint(max_count)],
        )?;
        let get_u64 = |row: &Row, column| row.get::<usize, i64>(column).cast_unsigned();
        Ok(rows
            .iter()
            .map(|row| BucketEntry { at: row.get(0), row_id: get_u64(row, 1), variant: get_u64(row, 2) })
            .collect())
    }

    fn visit_search_rows(
        &self,
        project: &ProjectRow,
        row_ids: &[u64],
        visit_row: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT (SELECT summary FROM afresh.summaries WHERE project = $1 AND place = wanted) \
                   FROM unnest($2::bigint[]) wanted";
        self.query_by_keys(sql, project, row_ids)?.iter().filter_map(|row| row.get(0)).try_for_each(visit_row)
    }

    fn list_metadata(&self, project: &ProjectRow, row_ids: Range<u64>) -> Result<Vec<(u64, EntryMetadata)>> {
        let sql = "SELECT place, gist FROM afresh.gists WHERE project = $1 AND place >= $2 AND place < $3 \
                   ORDER BY place";
        let decode_row =
            |row: &Row| Ok((row.get::<_, i64>(0).cast_unsigned(), encoding::decode_derived_row(row.get(1))?));
        self.run_query(sql, &[&project.name, &to_bigint(row_ids.start), &to_bigint(row_ids.end)])?
            .iter()
            .map(decode_row)
            .collect()
    }

    fn list_fingerprints(
        &self,
        project: &ProjectRow,
        max_count: usize,
    ) -> Result<Vec<(u64, TaskFingerprint)>> {
        let sql = "SELECT row_id, fingerprint FROM afresh.fingerprints WHERE project = $1 ORDER BY row_id \
                   DESC LIMIT $2";
        let decode_row =
            |row: &Row| Ok((row.get::<_, i64>(0).cast_unsigned(), encoding::decode_derived_row(row.get(1))?));
        self.run_query(sql, &[&sanitize_name(&project.name), &to_bigint(max_count)])?
            .iter()
            .map(decode_row)
            .collect()
    }

    fn get_step_states(&self, project: &ProjectRow, row_ids: &[u64]) -> Result<Vec<Option<StepStates>>> {
        let sql = "SELECT (SELECT states FROM afresh.step_states WHERE project = $1 AND row_id = requested) \
                   FROM unnest($2::bigint[]) requested";
        let decode_row =
            |row: &Row| row.get::<_, Option<&[u8]>>(0).map(encoding::decode_derived_row).transpose();
        self.query_by_keys(sql, project, row_ids)?.iter().map(decode_row).collect()
    }

    fn list_trials(
        &self,
        project: &ProjectRow,
        first_number: u64,
        before: u64,
        max_count: usize,
    ) -> Result<Vec<Trial>> {
        let sql = "SELECT number, at, mode, credit, codes FROM afresh.trials WHERE project = $1 AND number \
                   >= $2 AND place < $3 ORDER BY number DESC, place DESC LIMIT $4";
        let decode_row = |row: &Row| {
            let (number, mode) = (row.get::<_, i64>(0).cast_unsigned(), row.get::<_, i16>(2) as u8);
            encoding::decode_trial(number, (row.get(1), mode, row.get(3), row.get(4)))
        };
        self.run_query(
            sql,
            &[
                &sanitize_name(&project.name),
                &to_bigint(first_number),
                &to_bigint(before),
                &to_bigint(max_count),
            ],
        )?
        .iter()
        .map(decode_row)
        .collect()
    }
}

/// Returns the key of `project` in the tombstone table. It is a hash, because tombstones remain after the
/// name is erased.
pub(super) fn hash_project_name(project: &str) -> String {
    crate::record::ApiKey::hash_secret(project)
}
