//! The PostgreSQL backend, which requires pgvector. Any number of engines on any number of hosts may share
//! it.
//!
//! A read uses one snapshot. A write takes an advisory lock on each project that it accesses, so writes to
//! one project are serialized, as in the embedded backend, and writes to different projects run concurrently.

mod connection;
mod errors;
mod hnsw;
mod lock_queue;
mod maintenance;
mod read;
mod schema;
mod session;
#[cfg(test)]
mod tests;
mod write;

use std::path::Path;

use deadpool_postgres::Pool;
use parking_lot::Mutex;
use session::{PostgresSession, TransactionKind};

use super::{
    CorruptRow, StoreReader, StoreWriter,
    backend::{EmbedCallback, ErasureSelector, ReadCallback, StoreBackend, StoreInfo, WriteCallback},
    embedded::EmbeddedBackend,
    trial_cache::TrialCache,
};
use crate::error::{ErrorCode, Result};

pub(super) struct PostgresBackend {
    info: StoreInfo,
    pool: Pool,
    /// Whether the schema is known to match this release.
    is_ready: Mutex<bool>,
    trial_cache: TrialCache,
    growth_monitor: hnsw::IndexGrowthMonitor,
    lock_queue: lock_queue::ProjectLockQueue,
}

impl StoreBackend for PostgresBackend {
    fn get_info(&self) -> &StoreInfo {
        &self.info
    }

    fn exists(&self) -> bool {
        self.has_been_written().unwrap_or(true)
    }

    fn read(&self, read: ReadCallback<'_>) -> Result<()> {
        self.run_transaction(TransactionKind::Read, |session| read(&StoreReader::new(&self.info, session)))
    }

    fn write(&self, write: WriteCallback<'_>) -> Result<()> {
        self.run_transaction(TransactionKind::Write, |session| {
            StoreWriter::run_and_save(&self.info, session, write)
        })
    }

    fn erase_selected_rows(&self, mut select_rows: ErasureSelector<'_>) -> Result<Vec<CorruptRow>> {
        let corrupt_rows = self.run_transaction(TransactionKind::Erase, |session| {
            let erasures = select_rows(&StoreReader::new(&self.info, session))?;
            erasures
                .iter()
                .try_for_each(|(project, erasure)| maintenance::erase_rows(session, project, erasure))?;
            Ok(session.corruption_log.list_rows())
        })?;
        self.add_location_to_error(self.vacuum_tables()).map(|()| corrupt_rows)
    }

    /// Always false: erasures of different projects run concurrently, and writes to one project are
    /// serialized anyway.
    fn is_maintenance_running(&self) -> bool {
        false
    }

    fn rebuild_indexes(&self, embed: Option<EmbedCallback<'_>>) -> Result<()> {
        self.add_location_to_error(self.ensure_schema().and_then(|()| self.rebuild_derived_tables(embed)))
    }

    fn create_backup(&self, directory: &Path) -> Result<Vec<CorruptRow>> {
        let target = EmbeddedBackend::new(directory, &self.info.embedder);
        let _lock = target.reserve_backup_directory()?;
        self.run_transaction(TransactionKind::Read, |session| {
            target.write_backup(maintenance::create_copy_source(
                session,
                &StoreReader::new(&self.info, session),
            )?)
        })
    }

    fn check_integrity(&self) -> Result<u64> {
        self.run_transaction(TransactionKind::Read, |session| {
            let reader = StoreReader::new(&self.info, session);
            reader.tolerate_corruption();
            let rows = maintenance::create_copy_source(session, &reader)?.source_rows;
            let record_count = rows.map(|row| Ok(u64::from(row?.entry.record.is_some()))).sum();
            session.corruption_log.check_empty().and(record_count)
        })
    }

    fn needs_index_refresh(&self) -> bool {
        self.growth_monitor.has_due_projects()
    }

    fn refresh_index(&self, project: Option<&str>) -> Result<()> {
        let projects =
            project.map_or_else(|| self.growth_monitor.take_due_projects(), |name| vec![name.to_owned()]);
        self.add_location_to_error(self.ensure_schema().and_then(|()| self.build_hnsw_indexes(&projects)))
    }
}

impl PostgresBackend {
    /// Validates `url` and creates the pool, without connecting.
    pub(crate) fn new(url: &str, embedder: &str) -> Result<Self> {
        let (pool, location) = connection::create_pool(url)?;
        Ok(Self {
            info: StoreInfo { location, embedder: embedder.to_owned() },
            pool,
            is_ready: Mutex::default(),
            trial_cache: TrialCache::default(),
            growth_monitor: hnsw::IndexGrowthMonitor::default(),
            lock_queue: lock_queue::ProjectLockQueue::default(),
        })
    }

    /// Runs `callback` in a transaction, and commits if it succeeds.
    fn run_transaction<T>(
        &self,
        kind: TransactionKind,
        callback: impl FnOnce(&PostgresSession<'_>) -> Result<T>,
    ) -> Result<T> {
        self.add_location_to_error(
            self.ensure_schema().and_then(|()| PostgresSession::run_transaction(self, kind, callback)),
        )
    }

    fn add_location_to_error<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| match error.code {
            ErrorCode::Store | ErrorCode::Damaged | ErrorCode::Busy => {
                error.with_location(&self.info.location)
            }
            _ => error,
        })
    }
}
