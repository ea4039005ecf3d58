//! Implements table writes for PostgreSQL.

use serde::Serialize;

use super::{
    hnsw,
    session::{PostgresSession, to_bigint, to_bigints, values},
};
use crate::{
    error::Result,
    features::{EntryMetadata, StepStates, TaskFingerprint},
    record::{Note, QuantizedVector, Record, Run, Trial},
    store::{
        backend::{IdNamespace, IndexOperation, ProjectRow, TableWriter},
        bucket::{BucketEntry, IndexPartition, VectorBucket},
        encoding,
        stored_row::StoredRow,
    },
};

fn encode_json(row: &impl Serialize) -> String {
    serde_json::to_string(row).expect("every map in a source row has string keys")
}

impl TableWriter for PostgresSession<'_> {
    fn put_setting(&self, name: &str, value: Option<&str>) -> Result<()> {
        match value {
            Some(value) => self.queue_statement(
                "INSERT INTO afresh.settings VALUES ($1, $2) ON CONFLICT DO NOTHING",
                values![name.to_owned(), value.to_owned()],
            ),
            None => {
                self.queue_statement("DELETE FROM afresh.settings WHERE name = $1", values![name.to_owned()])
            }
        }
    }

    /// Returns a random number, which is part of no key here. A changed number tells an engine that its
    /// cached data predates an erasure or rebuild of the project.
    fn allocate_project_number(&self) -> Result<u32> {
        Ok(rand::random_range(1..=u32::MAX))
    }

    fn put_project(&self, project: &ProjectRow) -> Result<()> {
        self.queue_statement(
            "INSERT INTO afresh.projects VALUES ($1, $2) ON CONFLICT (project) DO UPDATE SET state = $2",
            values![project.name.clone(), encode_json(project)],
        )
    }

    fn put_id(
        &self,
        project: &ProjectRow,
        namespace: IdNamespace,
        id: &str,
        row_id: Option<u64>,
    ) -> Result<()> {
        let mut values = values![project.name.clone(), namespace == IdNamespace::Notes, id.to_owned()];
        let Some(row_id) = row_id else {
            return self.queue_statement(
                "DELETE FROM afresh.ids WHERE project = $1 AND is_note = $2 AND id = $3",
                values,
            );
        };
        values.extend(values![to_bigint(row_id)]);
        self.queue_statement("INSERT INTO afresh.ids VALUES ($1, $2, $3, $4)", values)
    }

    fn put_run(&self, project: &ProjectRow, row_id: u64, run: &Run) -> Result<()> {
        self.queue_statement(
            "INSERT INTO afresh.entries (project, place, run) VALUES ($1, $2, $3::text::json) ON CONFLICT \
             (project, place) DO UPDATE SET run = excluded.run",
            values![project.name.clone(), to_bigint(row_id), encode_json(&StoredRow::new(run, &run.matched))],
        )
    }

    fn put_record(&self, project: &ProjectRow, row_id: u64, record: &Record) -> Result<()> {
        self.queue_statement(
            "INSERT INTO afresh.entries (project, place, record) VALUES ($1, $2, $3::text::json) ON \
             CONFLICT (project, place) DO UPDATE SET record = excluded.record",
            values![
                project.name.clone(),
                to_bigint(row_id),
                encode_json(&StoredRow::new(record, &record.matched))
            ],
        )
    }

    fn put_note(&self, project: &ProjectRow, row_id: u64, note: Option<&Note>) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(row_id)];
        let Some(note) = note else {
            return self
                .queue_statement("DELETE FROM afresh.notes WHERE project = $1 AND place = $2", values);
        };
        values.extend(values![encode_json(&StoredRow::new(note, &note.matched))]);
        self.queue_statement(
            "INSERT INTO afresh.notes VALUES ($1, $2, $3::text::json) ON CONFLICT (project, place) DO \
             UPDATE SET note = excluded.note",
            values,
        )
    }

    fn put_vector(&self, project: &ProjectRow, key: u128, vector: &QuantizedVector) -> Result<()> {
        self.queue_statement(
            "INSERT INTO afresh.vectors VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
            values![project.name.clone(), key.to_be_bytes().to_vec(), encoding::encode_vector(vector)],
        )
    }

    fn update_postings(
        &self,
        project: &ProjectRow,
        keys: &[u64],
        row_id: u64,
        operation: IndexOperation,
    ) -> Result<()> {
        let (name, row_id) = (&project.name, to_bigint(row_id));
        match operation {
            _ if keys.is_empty() => Ok(()),
            IndexOperation::Insert => self.queue_statement(
                "INSERT INTO afresh.postings SELECT $1, unnest($2::bigint[]), $3 ON CONFLICT DO NOTHING",
                values![name.clone(), to_bigints(keys), row_id],
            ),
            IndexOperation::Remove => to_bigints(keys).into_iter().try_for_each(|key| {
                let sql = "DELETE FROM afresh.postings WHERE project = $1 AND key = $2 AND place = $3";
                self.queue_statement(sql, values![name.clone(), key, row_id])
            }),
        }
    }

    fn put_search_row(&self, project: &ProjectRow, row_id: u64, search_row: Option<&[u8]>) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(row_id)];
        let Some(search_row) = search_row else {
            return self
                .queue_statement("DELETE FROM afresh.summaries WHERE project = $1 AND place = $2", values);
        };
        values.extend(values![search_row.to_vec()]);
        self.queue_statement("INSERT INTO afresh.summaries VALUES ($1, $2, $3)", values)
    }

    fn put_fingerprint(
        &self,
        project: &ProjectRow,
        row_id: u64,
        fingerprint: Option<&TaskFingerprint>,
    ) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(row_id)];
        let Some(fingerprint) = fingerprint else {
            return self.queue_statement(
                "DELETE FROM afresh.fingerprints WHERE project = $1 AND row_id = $2",
                values,
            );
        };
        values.extend(values![encoding::encode_derived_row(fingerprint)]);
        self.queue_statement("INSERT INTO afresh.fingerprints VALUES ($1, $2, $3)", values)
    }

    fn put_step_states(&self, project: &ProjectRow, row_id: u64, states: Option<&StepStates>) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(row_id)];
        let Some(states) = states else {
            return self.queue_statement(
                "DELETE FROM afresh.step_states WHERE project = $1 AND row_id = $2",
                values,
            );
        };
        values.extend(values![encoding::encode_derived_row(states)]);
        self.queue_statement("INSERT INTO afresh.step_states VALUES ($1, $2, $3)", values)
    }

    fn put_metadata(
        &self,
        project: &ProjectRow,
        row_id: u64,
        metadata: Option<&EntryMetadata>,
    ) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(row_id)];
        let Some(metadata) = metadata else {
            return self
                .queue_statement("DELETE FROM afresh.gists WHERE project = $1 AND place = $2", values);
        };
        values.extend(values![encoding::encode_derived_row(metadata)]);
        self.queue_statement(
            "INSERT INTO afresh.gists VALUES ($1, $2, $3) ON CONFLICT (project, place) DO UPDATE SET gist \
             = $3",
            values,
        )
    }

    fn update_bucket_entry(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket_entry: BucketEntry,
        operation: IndexOperation,
    ) -> Result<()> {
        let mut values = values![
            project.name.clone(),
            partition as i16,
            hash.cast_signed(),
            bucket_entry.at,
            to_bigint(bucket_entry.row_id)
        ];
        if operation == IndexOperation::Remove {
            let sql = "DELETE FROM afresh.members WHERE project = $1 AND lane = $2 AND hash = $3 AND at = \
                       $4 AND place = $5";
            return self.queue_statement(sql, values);
        }
        values.extend(values![bucket_entry.variant.cast_signed()]);
        self.queue_statement("INSERT INTO afresh.members VALUES ($1, $2, $3, $4, $5, $6)", values)
    }

    fn put_bucket(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        bucket: &VectorBucket,
    ) -> Result<()> {
        let mut values = values![project.name.clone(), partition as i16, hash.cast_signed()];
        if bucket.is_empty() {
            return self.queue_statement(
                "DELETE FROM afresh.piles WHERE project = $1 AND lane = $2 AND hash = $3",
                values,
            );
        }
        values.extend(values![encoding::encode_derived_row(bucket)]);
        self.queue_statement(
            "INSERT INTO afresh.piles VALUES ($1, $2, $3, $4) ON CONFLICT (project, lane, hash) DO UPDATE \
             SET pile = $4",
            values,
        )
    }

    fn put_indexed_vector(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        hash: u64,
        vector: Option<&QuantizedVector>,
    ) -> Result<()> {
        let mut values = values![
            project.name.clone(),
            hnsw::compute_index_id(&project.name, partition),
            hash.cast_signed()
        ];
        let Some(vector) = vector else {
            return self.queue_statement(
                "DELETE FROM afresh.points WHERE project = $1 AND shelf = $2 AND hash = $3",
                values,
            );
        };
        values.extend(values![hnsw::to_float_components(vector)]);
        self.queue_statement("INSERT INTO afresh.points VALUES ($1, $2, $3, $4::real[]::halfvec)", values)
    }

    fn put_trial(&self, project: &ProjectRow, number: u64, row_id: u64, trial: Option<&Trial>) -> Result<()> {
        let mut values = values![project.name.clone(), to_bigint(number), to_bigint(row_id)];
        let Some(Trial { at, mode, credit, task, .. }) = trial else {
            return self.queue_statement(
                "DELETE FROM afresh.trials WHERE project = $1 AND number = $2 AND place = $3",
                values,
            );
        };
        values.extend(values![at.as_millisecond(), *mode as i16, *credit, encoding::encode_vector(task)]);
        self.queue_statement("INSERT INTO afresh.trials VALUES ($1, $2, $3, $4, $5, $6, $7)", values)
    }
}
