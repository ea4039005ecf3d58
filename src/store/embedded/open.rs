//! Opens, validates and creates the database file.

use std::{
    fs::{File, OpenOptions},
    io::ErrorKind,
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
    thread,
};

use redb::{
    Builder, ConcurrencyMode, Database, DatabaseError,
    backends::{FileBackend, InMemoryBackend},
};

use super::{
    EmbeddedBackend,
    connection::{AccessMode, DatabaseHandle, EmbeddedConnection},
    errors::{convert_io_error, lock_timeout_error, parse_panic_error},
    files::{IntegrityCheck, LOCK_TIMEOUT, get_file_id},
    rewrite::ReplacementDatabase,
    tables,
};
use crate::{
    error::{Error, ErrorCode, Result},
    store::{backend::StoreBackend, encoding::corruption_error},
};

/// redb's own default is 1 GiB.
const CACHE_BYTES: usize = 16 << 20;

/// Opens a database file for writing. Tests replace it to inject disk failures.
pub(super) type DatabaseOpener = Arc<dyn Fn(Builder, File) -> Result<Database, DatabaseError> + Send + Sync>;

pub(super) fn create_default_opener() -> DatabaseOpener {
    Arc::new(|builder, file| builder.create_with_backend(FileBackend::new(file)))
}

fn create_builder(integrity_check: IntegrityCheck) -> Builder {
    let mut builder = Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter).set_cache_size(CACHE_BYTES);
    builder.set_check_integrity_on_open(integrity_check == IntegrityCheck::EveryPage);
    builder
}

impl EmbeddedBackend {
    /// Opens the database, creating it for a writer, and rebuilding outdated derived tables: in the
    /// file for a writer, and in a temporary copy for a reader.
    pub(super) fn open_connection(&self, access: AccessMode) -> Result<EmbeddedConnection> {
        loop {
            // Opening for writing modifies the file, so the version is first read through a read-only
            // connection.
            let Some(read_connection) = self.open_file(AccessMode::Read, IntegrityCheck::Header)? else {
                self.check_may_be_absent()?;
                if access == AccessMode::Read {
                    return open_empty_in_memory();
                }
                self.create_store()?;
                continue;
            };
            self.has_opened_database.store(true, Relaxed);
            let is_ready = tables::are_derived_tables_current(
                &read_connection.begin_read()?.inner,
                &self.info.location,
            )?;
            if is_ready && read_connection.allows_access(access) {
                return Ok(read_connection);
            } else if access == AccessMode::Read {
                return self.open_temporary_copy(&read_connection);
            }
            match self
                .open_file(AccessMode::Write, IntegrityCheck::Header)?
                .filter(|connection| connection.is_same_file(&read_connection))
            {
                Some(write_connection) if is_ready => return Ok(write_connection),
                Some(write_connection) => self.upgrade_derived_tables(&write_connection)?,
                None => {}
            }
        }
    }

    /// Fails if the lack of a database file means that data is missing, and not that the store is new.
    pub(super) fn check_may_be_absent(&self) -> Result<()> {
        let (code, message) = if self.paths.database_path().is_symlink() {
            (
                ErrorCode::Store,
                "afresh.redb is a symbolic link to a missing file; mount or restore its target",
            )
        } else if self.paths.has_backup_marker() {
            (ErrorCode::Damaged, "this backup was interrupted and has no database; run `afresh backup` again")
        } else if self.has_opened_database.load(Relaxed) {
            (
                ErrorCode::Store,
                "the database file was removed while in use; restore it, or restart afresh to begin an \
                 empty store",
            )
        } else {
            return Ok(());
        };
        Err(Error::new(code, message))
    }

    pub(super) fn open_file(
        &self,
        access: AccessMode,
        integrity_check: IntegrityCheck,
    ) -> Result<Option<EmbeddedConnection>> {
        let file = match OpenOptions::new()
            .read(true)
            .write(access == AccessMode::Write)
            .open(self.paths.database_path())
        {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            result => result.map_err(convert_io_error)?,
        };
        let metadata = file.metadata().map_err(convert_io_error)?;
        if metadata.len() == 0 {
            return Err(corruption_error("the database file is empty"));
        }
        let handle = match access {
            AccessMode::Read => {
                match create_builder(integrity_check).open_read_only_with_backend(FileBackend::new(file)) {
                    // After a crash, the file needs a recovery that only a writable connection can run.
                    Err(DatabaseError::RepairAborted) => {
                        return self.open_file(AccessMode::Write, integrity_check);
                    }
                    result => DatabaseHandle::ReadOnly(result?),
                }
            }
            AccessMode::Write => {
                self.paths.finish_interrupted_replacement()?;
                self.paths.remove_backup_marker()?;
                DatabaseHandle::Writable(self.open_with_timeout(file, integrity_check)?)
            }
        };
        Ok(Some(EmbeddedConnection::new(handle, Some((get_file_id(&metadata), &self.paths)))))
    }

    /// Opens `file` for writing on another thread, because that waits for the write lock and redb has no
    /// timeout for it.
    fn open_with_timeout(&self, file: File, integrity_check: IntegrityCheck) -> Result<Database> {
        let (opener, (sender, receiver)) = (Arc::clone(&self.opener), mpsc::channel());
        let open = move || drop(sender.send(opener(create_builder(integrity_check), file)));
        thread::Builder::new().spawn(open).map_err(convert_io_error)?;
        match receiver.recv_timeout(LOCK_TIMEOUT) {
            Ok(result) => Ok(result?),
            Err(mpsc::RecvTimeoutError::Timeout) => Err(lock_timeout_error()),
            Err(mpsc::RecvTimeoutError::Disconnected) => Err(parse_panic_error()),
        }
    }

    /// Builds the database in a temporary file and renames it, so that no process sees a partially created
    /// store.
    fn create_store(&self) -> Result<()> {
        self.paths.create_directory()?;
        let _lock = self.paths.lock_directory()?;
        if self.exists() {
            return Ok(());
        }
        ReplacementDatabase::new(self)?.commit()
    }

    /// Creates a database with empty tables in the empty `file`.
    pub(super) fn initialize_database(&self, file: File) -> Result<Database> {
        let database = (self.opener)(create_builder(IntegrityCheck::Header), file)?;
        tables::create_tables(&database)?;
        Ok(database)
    }
}

fn open_empty_in_memory() -> Result<EmbeddedConnection> {
    let database = Builder::new().create_with_backend(InMemoryBackend::new())?;
    tables::create_tables(&database)?;
    Ok(EmbeddedConnection::new(DatabaseHandle::Writable(database), None))
}
