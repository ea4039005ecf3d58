//! The embedded backend: a directory with a redb file, the only source of truth, and usearch index snapshots.
//!
//! The lock order is: this process's writer queue, the directory lock, redb's write lock. Connecting may
//! acquire the last two, so it is never done while either is held.

mod backup;
mod connection;
mod corrupt_rows;
mod errors;
mod files;
mod group_commit;
mod index_log;
mod integrity;
mod open;
mod read;
mod replace;
mod rewrite;
mod snapshot;
mod tables;
mod temporary_copy;
#[cfg(test)]
mod tests;
mod vector_index;
mod write;

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::Path,
    sync::{Arc, atomic::AtomicBool},
};

use connection::{AccessMode, EmbeddedConnection, EmbeddedWriteTransaction};
use files::StorePaths;
pub(crate) use files::is_store_file;
use parking_lot::Mutex;

use super::{
    CorruptRow, StoreReader, StoreWriter,
    backend::{EmbedCallback, ErasureSelector, ReadCallback, StoreBackend, StoreInfo, WriteCallback},
};
use crate::error::{ErrorCode, Result, catch_panic};

pub(super) struct EmbeddedBackend {
    info: StoreInfo,
    paths: StorePaths,
    opener: open::DatabaseOpener,
    connection: Mutex<Option<Arc<EmbeddedConnection>>>,
    /// Queues this process's writers, so that only one of them polls for the file's write lock.
    writer_queue: group_commit::WriterQueue,
    /// Whether this process has opened the database. If so, a missing file is an error and not an empty
    /// store.
    has_opened_database: AtomicBool,
}

impl StoreBackend for EmbeddedBackend {
    fn get_info(&self) -> &StoreInfo {
        &self.info
    }

    fn exists(&self) -> bool {
        self.paths.database_path().try_exists().unwrap_or(true) || self.check_may_be_absent().is_err()
    }

    fn read(&self, read: ReadCallback<'_>) -> Result<()> {
        self.run_with_recovery(AccessMode::Read, || {
            let connection = self.get_connection(AccessMode::Read)?;
            read(&StoreReader::new(&self.info, &connection.begin_read()?))
        })
    }

    fn write(&self, write: WriteCallback<'_>) -> Result<()> {
        let begin_transaction = || loop {
            let connection = self.get_connection(AccessMode::Write)?;
            if let Some(transaction) = self.begin_write_if_current(&connection)? {
                return Ok((transaction, connection));
            }
        };
        self.run_with_recovery(AccessMode::Write, || {
            self.writer_queue.run_in_group(begin_transaction, |transaction| {
                StoreWriter::run_and_save(&self.info, transaction, write)
            })
        })
    }

    fn write_derived(&self, write: WriteCallback<'_>) -> Result<()> {
        let Some(copy) = self.run_with_recovery(AccessMode::Read, || self.connect_temporary_copy())? else {
            return self.write(write);
        };
        let transaction = copy.begin_write()?;
        StoreWriter::run_and_save(&self.info, &transaction, write).and_then(|()| transaction.commit())
    }

    fn is_temporary_copy(&self) -> bool {
        self.get_cached_connection().is_some_and(|connection| connection.is_temporary_copy())
    }

    fn erase_selected_rows(&self, select_rows: ErasureSelector<'_>) -> Result<Vec<CorruptRow>> {
        self.run_with_recovery(AccessMode::Write, || self.erase_rows(select_rows))
            .inspect(|_| self.disconnect())
    }

    fn is_maintenance_running(&self) -> bool {
        matches!(self.paths.try_lock_directory(), Ok(None))
    }

    fn rebuild_indexes(&self, embed: Option<EmbedCallback<'_>>) -> Result<()> {
        self.run_with_recovery(AccessMode::Write, || self.rebuild_derived_tables(embed))
            .map(|()| self.disconnect())
    }

    fn create_backup(&self, directory: &Path) -> Result<Vec<CorruptRow>> {
        let mut target = Self::new(directory, &self.info.embedder);
        target.opener = Arc::clone(&self.opener);
        let _lock = target.reserve_backup_directory()?;
        self.run_with_recovery(AccessMode::Read, || {
            let connection = self.get_connection(AccessMode::Read)?;
            let transaction = connection.begin_read()?;
            self.verify_pages_unless_rows_are_corrupt(&transaction)?;
            target.write_backup(transaction.to_copy_source()?)
        })
    }

    fn check_integrity(&self) -> Result<u64> {
        self.check_pages_and_rows()
    }

    fn needs_index_refresh(&self) -> bool {
        self.get_cached_connection()
            .is_some_and(|connection| !connection.cache.vector_indexes.list_stale_indexes().is_empty())
    }

    fn refresh_index(&self, project: Option<&str>) -> Result<()> {
        self.run_with_recovery(AccessMode::Read, || self.write_snapshots(project))
    }
}

impl EmbeddedBackend {
    pub(crate) fn new(directory: &Path, embedder: &str) -> Self {
        Self {
            info: StoreInfo { location: directory.display().to_string(), embedder: embedder.to_owned() },
            paths: StorePaths::new(directory.to_owned()),
            opener: open::create_default_opener(),
            connection: Mutex::default(),
            writer_queue: group_commit::WriterQueue::default(),
            has_opened_database: AtomicBool::default(),
        }
    }

    /// Begins a write transaction. Returns `None` if an erasure replaced the file before the write lock was
    /// acquired.
    fn begin_write_if_current(
        &self,
        connection: &EmbeddedConnection,
    ) -> Result<Option<EmbeddedWriteTransaction>> {
        let transaction = connection.begin_write()?;
        Ok(connection.is_current(&self.paths)?.then_some(transaction))
    }

    /// Returns the cached connection, or opens a new one. Opening can wait for another process, so the mutex
    /// is released meanwhile and this process's readers are not blocked.
    fn get_connection(&self, access: AccessMode) -> Result<Arc<EmbeddedConnection>> {
        if let Some(existing) = self.get_cached_connection()
            && existing.allows_access(access)
            && existing.is_current(&self.paths)?
        {
            return Ok(existing);
        }
        let mut new_connection = self.open_connection(access)?;
        let mut slot = self.connection.lock();
        if let Some(existing) =
            slot.as_ref().filter(|existing| existing.can_share_cache_with(&new_connection))
        {
            if existing.allows_access(access) {
                return Ok(Arc::clone(existing));
            }
            new_connection.cache = Arc::clone(&existing.cache);
        }
        Ok(Arc::clone(slot.insert(Arc::new(new_connection))))
    }

    fn get_cached_connection(&self) -> Option<Arc<EmbeddedConnection>> {
        self.connection.lock().clone()
    }

    /// Runs `callback`, converts panics to errors, and drops the connection after a storage error: after an
    /// I/O error, redb rejects every operation until it is reopened.
    fn run_with_recovery<T>(&self, access: AccessMode, callback: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = catch_unwind(AssertUnwindSafe(callback)).unwrap_or_else(|panic| {
            // redb panics on a corrupt file. If the file is valid, the panic is a bug in afresh.
            self.disconnect();
            self.verify_pages(access).and_then(|()| catch_panic(|| resume_unwind(panic)))
        });
        result.map_err(|error| {
            if !matches!(error.code, ErrorCode::Store | ErrorCode::Damaged | ErrorCode::Busy) {
                return error;
            }
            self.disconnect();
            error.with_location(&self.info.location)
        })
    }

    fn disconnect(&self) {
        let connection = self.connection.lock().take();
        // Closing writes to the file, which can panic if it is corrupt.
        let _ = catch_unwind(AssertUnwindSafe(|| drop(connection)));
    }
}

impl Drop for EmbeddedBackend {
    fn drop(&mut self) {
        self.disconnect();
    }
}
