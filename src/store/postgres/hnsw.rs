//! Nearest-neighbour search with pgvector.
//!
//! Each partition of each project is scanned exactly while it is small, and gets its own HNSW index once it
//! is large. pgvector filters after searching, so a single shared index would miss rare failures and small
//! projects.

use std::{
    collections::{BTreeSet, HashMap},
    thread,
    time::{Duration, Instant},
};

use deadpool_postgres::{ClientWrapper, Object};
use parking_lot::Mutex;
use tokio_postgres::types::Type;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    PostgresBackend,
    session::{
        ADVISORY_LOCK_NAMESPACE, MAINTENANCE_TIMEOUT, PostgresSession, block_on_with_timeout, to_bigint,
    },
};
use crate::{
    error::{Error, ErrorCode, Result},
    record::QuantizedVector,
    store::{backend::ProjectRow, bucket::IndexPartition},
};

/// Scanning this many vectors takes about as long as searching an index.
const MIN_INDEXED_VECTORS: u64 = if cfg!(test) { 48 } else { 2_000 };
/// pgvector cannot index vectors with more dimensions than this, so those are always scanned.
const MAX_INDEXED_DIMENSIONS: u32 = 4_000;

const SHORT_QUERY_TIMEOUT: Duration = Duration::from_secs(30);

pub(super) fn compute_index_id(project: &str, partition: IndexPartition) -> i64 {
    (xxh3_64_with_seed(project.as_bytes(), partition as u64) >> 1).cast_signed()
}

/// Returns the codes of `vector` as floats, each of which a `halfvec` represents exactly.
pub(super) fn to_float_components(vector: &QuantizedVector) -> Vec<f32> {
    vector.codes().iter().copied().map(f32::from).collect()
}

/// Tracks the searched projects that have grown since their partitions were last checked for missing indexes.
#[derive(Default)]
pub(super) struct IndexGrowthMonitor {
    last_checked_sizes: Mutex<HashMap<String, u64>>,
    due_projects: Mutex<BTreeSet<String>>,
}

impl IndexGrowthMonitor {
    fn observe_project(&self, ProjectRow { name, next_row_id, .. }: &ProjectRow) {
        let mut checked_sizes = self.last_checked_sizes.lock();
        if *next_row_id >= MIN_INDEXED_VECTORS
            && checked_sizes
                .get(name)
                .is_none_or(|last_size| last_size.abs_diff(*next_row_id) >= MIN_INDEXED_VECTORS / 4)
        {
            checked_sizes.insert(name.clone(), *next_row_id);
            self.due_projects.lock().insert(name.clone());
        }
    }

    pub(crate) fn has_due_projects(&self) -> bool {
        !self.due_projects.lock().is_empty()
    }

    pub(crate) fn take_due_projects(&self) -> Vec<String> {
        std::mem::take(&mut *self.due_projects.lock()).into_iter().collect()
    }
}

impl PostgresSession<'_> {
    pub(crate) fn query_nearest_hashes(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        count: usize,
    ) -> Result<Vec<u64>> {
        self.store.growth_monitor.observe_project(project);
        let dimensions = vector.codes().len();
        let sql = format!(
            "SELECT embedding::halfvec({dimensions}) <=> $3::halfvec({dimensions}), hash FROM \
             afresh.points WHERE project = $1 AND shelf = $2 ORDER BY 1 LIMIT $4"
        );
        let rows = self.query_unprepared(
            &sql,
            &[
                (&project.name, Type::TEXT),
                (&compute_index_id(&project.name, partition), Type::INT8),
                (&to_float_components(vector), Type::FLOAT4_ARRAY),
                (&to_bigint(count), Type::INT8),
            ],
        )?;
        let mut neighbours: Vec<(f64, i64)> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        neighbours.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        Ok(neighbours.into_iter().map(|(_, hash)| hash.cast_unsigned()).collect())
    }
}

impl PostgresBackend {
    /// Builds the HNSW index of each large partition of `projects`, unless another engine holds the index
    /// lock.
    pub(super) fn build_hnsw_indexes(&self, projects: &[String]) -> Result<()> {
        let mut missing_indexes = Vec::new();
        for (project, partition) in
            projects.iter().flat_map(|project| IndexPartition::ALL.map(|partition| (project, partition)))
        {
            let index_id = compute_index_id(project, partition);
            missing_indexes.extend(block_on_with_timeout(SHORT_QUERY_TIMEOUT, async {
                let client = self.pool.get().await?;
                Result::<_>::Ok(
                    get_dimensions_if_index_needed(&client, project, index_id)
                        .await?
                        .map(|_| (project, index_id)),
                )
            })?);
        }
        let Some(client) =
            (!missing_indexes.is_empty()).then(|| self.try_lock_hnsw_indexes()).transpose()?.flatten()
        else {
            return Ok(());
        };
        block_on_with_timeout(MAINTENANCE_TIMEOUT, async {
            // An index that exceeds this memory is built many times more slowly.
            client
                .batch_execute("SET maintenance_work_mem = '512MB'; SET max_parallel_maintenance_workers = 0")
                .await?;
            for (project, index_id) in missing_indexes {
                let Some(dimensions) = get_dimensions_if_index_needed(&client, project, index_id).await?
                else {
                    continue;
                };
                // An interrupted build leaves an invalid index that is never used.
                client
                    .batch_execute(&format!("DROP INDEX CONCURRENTLY IF EXISTS afresh.graph_{index_id}"))
                    .await?;
                let create_sql = format!(
                    "CREATE INDEX CONCURRENTLY graph_{index_id} ON afresh.points USING hnsw \
                     ((embedding::halfvec({dimensions})) halfvec_cosine_ops) WHERE shelf = {index_id}"
                );
                client.batch_execute(&create_sql).await?;
                client
                    .batch_execute(&format!("ALTER INDEX afresh.graph_{index_id} ALTER 1 SET STATISTICS 0"))
                    .await?;
            }
            Ok(client.batch_execute("ANALYZE afresh.points").await?)
        })
    }

    /// Drops every HNSW index. No index is built until the returned connection is dropped.
    pub(super) fn drop_hnsw_indexes(&self) -> Result<ClientWrapper> {
        // An index build waits for every older query, so a query that blocked on the lock would deadlock.
        let start_time = Instant::now();
        let client = loop {
            match self.try_lock_hnsw_indexes()? {
                Some(client) => break client,
                None if start_time.elapsed() > MAINTENANCE_TIMEOUT => {
                    return Err(Error::new(
                        ErrorCode::Busy,
                        "another engine is still building an index; try again",
                    ));
                }
                None => thread::sleep(Duration::from_millis(200)),
            }
        };
        block_on_with_timeout(MAINTENANCE_TIMEOUT, async {
            let sql = "SELECT indexname FROM pg_indexes WHERE schemaname = 'afresh' AND indexname ~ \
                 '^graph_[0-9]+$'";
            for row in client.query(sql, &[]).await? {
                client
                    .batch_execute(&format!("DROP INDEX CONCURRENTLY afresh.{}", row.get::<_, &str>(0)))
                    .await?;
            }
            Result::<_>::Ok(())
        })?;
        Ok(client)
    }

    /// Returns a connection, detached from the pool, that holds the HNSW index lock, or `None` if the lock is
    /// taken.
    fn try_lock_hnsw_indexes(&self) -> Result<Option<ClientWrapper>> {
        let client =
            Object::take(self.connect_and_execute("SET statement_timeout = 0", SHORT_QUERY_TIMEOUT)?);
        let row = block_on_with_timeout(SHORT_QUERY_TIMEOUT, async {
            Ok(client.query_one("SELECT pg_try_advisory_lock($1, 1)", &[&ADVISORY_LOCK_NAMESPACE]).await?)
        })?;
        Ok(row.get::<_, bool>(0).then_some(client))
    }
}

/// Returns the dimension count if the partition `index_id` is large, can be indexed, and has no valid HNSW
/// index.
async fn get_dimensions_if_index_needed(
    client: &ClientWrapper,
    project: &str,
    index_id: i64,
) -> Result<Option<u32>> {
    let sql = "SELECT value FROM afresh.settings WHERE name = 'dimensions'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass('afresh.graph_' || $2::bigint) AND indisvalid)
        AND EXISTS (SELECT FROM afresh.points WHERE project = $1 AND shelf = $2 ORDER BY hash OFFSET $3)";
    let row = client
        .query_opt(
            &client.prepare_cached(sql).await?,
            &[&project, &index_id, &to_bigint(MIN_INDEXED_VECTORS - 1)],
        )
        .await?;
    Ok(row
        .and_then(|row| row.get::<_, &str>(0).parse().ok())
        .filter(|&dimensions| dimensions <= MAX_INDEXED_DIMENSIONS))
}
