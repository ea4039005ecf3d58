//! An open database file, its transactions, and its in-memory caches.

use std::{cell::Cell, fs, io::ErrorKind, sync::Arc, time::SystemTime};

use redb::{
    Database, ReadOnlyDatabase, ReadTransaction, ReadableDatabase, TransactionError, WriteTransaction,
};

use super::{
    errors::convert_io_error,
    files::{StorePaths, get_file_id, retry_until_timeout},
    vector_index::VectorIndexCache,
};
use crate::{
    error::Result,
    store::{corruption::CorruptionLog, trial_cache::TrialCache},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AccessMode {
    Read,
    Write,
}

pub(super) enum DatabaseHandle {
    /// Opening this way waits for no writer, and closing writes nothing.
    ReadOnly(ReadOnlyDatabase),
    Writable(Database),
}

pub(super) struct EmbeddedConnection {
    handle: DatabaseHandle,
    /// The file's device and inode, or `None` for the empty in-memory database of a store that does not exist
    /// yet.
    file_id: Option<(u64, u64)>,
    /// If `handle` is a temporary copy of the file, the file's modification time when it was copied.
    copied_version: Option<SystemTime>,
    pub cache: Arc<ConnectionCache>,
}

/// Cached data of one database file. It is invalid for any other file, whose project numbers and change logs
/// differ.
#[derive(Default)]
pub(super) struct ConnectionCache {
    /// The paths of the index snapshots, or `None` if the database has none.
    pub paths: Option<StorePaths>,
    pub vector_indexes: VectorIndexCache,
    pub trial_cache: TrialCache,
}

/// A read or write transaction.
pub(super) struct EmbeddedTransaction<T> {
    pub inner: T,
    pub cache: Arc<ConnectionCache>,
    pub has_changed: Cell<bool>,
    pub corruption_log: CorruptionLog,
}

pub(super) type EmbeddedReadTransaction = EmbeddedTransaction<ReadTransaction>;
pub(super) type EmbeddedWriteTransaction = EmbeddedTransaction<WriteTransaction>;

impl EmbeddedWriteTransaction {
    /// Wraps `inner` with an empty cache of its own, because the data that it reads may never be committed.
    pub(crate) fn new(inner: WriteTransaction) -> Self {
        Self {
            inner,
            cache: Arc::default(),
            has_changed: Cell::default(),
            corruption_log: CorruptionLog::default(),
        }
    }

    pub(crate) fn commit(self) -> Result<()> {
        Ok(self.inner.commit()?)
    }
}

impl EmbeddedConnection {
    pub(crate) fn new(handle: DatabaseHandle, file: Option<((u64, u64), &StorePaths)>) -> Self {
        let (file_id, paths) = file.unzip();
        Self {
            handle,
            file_id,
            copied_version: None,
            cache: Arc::new(ConnectionCache { paths: paths.cloned(), ..ConnectionCache::default() }),
        }
    }

    /// A connection that reads `copy` for as long as this one's file has the modification time `version`.
    pub(crate) fn with_temporary_copy(&self, copy: Database, version: SystemTime) -> Self {
        Self {
            file_id: self.file_id,
            copied_version: Some(version),
            ..Self::new(DatabaseHandle::Writable(copy), None)
        }
    }

    pub(crate) fn is_temporary_copy(&self) -> bool {
        self.copied_version.is_some()
    }

    pub(crate) fn can_share_cache_with(&self, other: &Self) -> bool {
        self.is_same_file(other) && !self.is_temporary_copy() && !other.is_temporary_copy()
    }

    pub(crate) fn allows_access(&self, access: AccessMode) -> bool {
        access == AccessMode::Read
            || self.file_id.is_some()
                && !self.is_temporary_copy()
                && matches!(self.handle, DatabaseHandle::Writable(_))
    }

    /// Returns true if this connection's file is still the store's database file.
    pub(crate) fn is_current(&self, paths: &StorePaths) -> Result<bool> {
        match fs::metadata(paths.database_path()) {
            Ok(metadata) => Ok(self.file_id == Some(get_file_id(&metadata))
                && self.copied_version.is_none_or(|version| metadata.modified().ok() == Some(version))),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(self.file_id.is_none()),
            Err(error) => Err(convert_io_error(error)),
        }
    }

    pub(crate) fn is_same_file(&self, other: &Self) -> bool {
        self.file_id == other.file_id
    }

    pub(crate) fn begin_read(&self) -> Result<EmbeddedReadTransaction> {
        let inner = match &self.handle {
            DatabaseHandle::ReadOnly(database) => database.begin_read()?,
            DatabaseHandle::Writable(database) => database.begin_read()?,
        };
        Ok(EmbeddedReadTransaction {
            inner,
            cache: Arc::clone(&self.cache),
            has_changed: Cell::default(),
            corruption_log: CorruptionLog::default(),
        })
    }

    pub(crate) fn begin_write(&self) -> Result<EmbeddedWriteTransaction> {
        let DatabaseHandle::Writable(database) = &self.handle else {
            unreachable!("begin_write requires a writable connection")
        };
        retry_until_timeout(|| match database.try_begin_write() {
            Err(TransactionError::WouldBlock) => Ok(None),
            result => Ok(Some(EmbeddedWriteTransaction::new(result?))),
        })
    }
}
