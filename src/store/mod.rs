//! Persistent storage and candidate search. The store does not rank the candidates that it returns.
//!
//! The source rows are records, runs, notes, API keys and the tombstones of erased rows. Every other table is
//! derived and can be rebuilt from them. Any number of processes may share a store, and each transaction sees
//! every write that was acknowledged before it began.
//!
//! Indexing and search are implemented once, in this module. A `StoreBackend` only stores rows and finds
//! nearest vectors: `embedded` in a directory, and `postgres` on a server.

mod api_keys;
mod backend;
mod bucket;
mod collector;
mod corruption;
mod counts;
mod embedded;
mod encoding;
mod erasure;
mod fingerprints;
mod future_dates;
#[cfg(feature = "postgres")]
mod postgres;
mod read;
mod retention;
mod search;
mod segments;
mod shared_values;
mod source_row;
mod step_states;
mod stored_row;
#[cfg(test)]
mod tests;
mod tombstones;
mod trial_cache;
mod trials;
mod write;

use std::{fmt, path::Path};

use backend::{EmbedCallback, StoreBackend};
pub(crate) use corruption::CorruptRow;
pub use counts::{ModeCounts, ProjectCounts};
use embedded::EmbeddedBackend;
pub(crate) use embedded::is_store_file;
pub use encoding::FORMAT_VERSION;
pub(crate) use erasure::{ErasureSelection, ErasuresByProject};
#[cfg(feature = "postgres")]
use postgres::PostgresBackend;
pub(crate) use read::{StoreReader, StoredEntry};
pub(crate) use retention::RetentionPolicy;
pub use search::CandidateQuery;
pub(crate) use search::SearchHit;
pub(crate) use trial_cache::MAX_CACHED_PROJECTS;
pub(crate) use write::StoreWriter;

use crate::error::{Error, ErrorCode, Result};

/// A handle to a store. It connects on first use, and creates its directory on the first write.
pub struct Store(Box<dyn StoreBackend>, RetentionPolicy);

impl Store {
    /// Creates a handle to the store at `location`, a directory or a `postgres://` URL, for vectors computed
    /// by `embedder`.
    pub fn new(location: &Path, embedder: &str) -> Result<Self> {
        let (text, config_error) =
            (location.to_string_lossy(), |message| Err(Error::new(ErrorCode::Config, message)));
        // An unrecognized location may contain a password, so the error does not quote it.
        match text.split_once("://") {
            #[cfg(not(feature = "postgres"))]
            Some(("postgres" | "postgresql", _)) => {
                Err(Error::disabled_feature("a PostgreSQL store", "postgres"))
            }
            #[cfg(feature = "postgres")]
            Some(("postgres" | "postgresql", _)) => {
                Ok(Self(Box::new(PostgresBackend::new(&text, embedder)?), RetentionPolicy::default()))
            }
            None if location.is_file() => config_error(format!(
                "{text} is a file, but a store is a directory; pass a directory to --store"
            )),
            None if !text.contains("password=") => {
                Ok(Self(Box::new(EmbeddedBackend::new(location, embedder)), RetentionPolicy::default()))
            }
            _ => config_error(
                "--store must be a directory, or a URL such as postgres://USER@HOST/DATABASE".to_owned(),
            ),
        }
    }

    /// Returns true if the store has ever been written to, or if that cannot be determined.
    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    /// Fails unless [`Store::exists`], for an operation whose result on a mistyped location would mislead.
    pub(crate) fn check_exists(&self) -> Result<()> {
        let message = || format!("there is no store at {self}; name one with --store");
        self.exists().then_some(()).ok_or_else(|| Error::new(ErrorCode::NotFound, message()))
    }

    /// Sets the retention policy by which readers hide expired rows.
    pub(crate) fn with_retention(self, retention: RetentionPolicy) -> Self {
        Self(self.0, retention)
    }

    /// The retention policy that readers apply.
    pub(crate) fn get_retention(&self) -> &RetentionPolicy {
        &self.1
    }

    /// Runs `read` on a consistent snapshot. Searches, scans and counts exclude expired records and runs.
    pub fn read<T>(&self, read: impl FnOnce(&StoreReader<'_>) -> Result<T>) -> Result<T> {
        self.read_including_expired(|reader| {
            reader.retention.get_or_init(|| self.1.clone());
            read(reader)
        })
    }

    /// [`Store::read`] without the retention policy.
    pub(crate) fn read_including_expired<T>(
        &self,
        read: impl FnOnce(&StoreReader<'_>) -> Result<T>,
    ) -> Result<T> {
        let mut value = None;
        self.0.read(Box::new(|reader| read(reader).map(|output| value = Some(output))))?;
        Ok(value.expect("the backend runs the callback before returning Ok"))
    }

    /// Runs `write` in an atomic transaction, which is durable when this returns `Ok`.
    ///
    /// Concurrent writes may share a commit, so `write` should validate its input before it modifies
    /// anything: if it fails after a modification, the other writes in the commit fail too.
    pub fn write<T>(&self, write: impl FnOnce(&StoreWriter<'_>) -> Result<T>) -> Result<T> {
        let mut value = None;
        self.0.write(Box::new(|writer| write(writer).map(|output| value = Some(output))))?;
        Ok(value.expect("the backend runs the callback before returning Ok"))
    }

    /// [`Store::write`] for a change that can be computed again, which a request that only reads may make.
    /// For a backup, or a store with outdated derived tables, it changes only this process's temporary copy.
    pub(crate) fn write_derived(&self, write: impl FnOnce(&StoreWriter<'_>) -> Result<()>) -> Result<()> {
        self.0.write_derived(Box::new(write))
    }

    /// Whether this process reads a temporary copy, which the next [`Store::write`] of any process discards.
    pub(crate) fn is_temporary_copy(&self) -> bool {
        self.0.is_temporary_copy()
    }

    /// Erases the rows that `select_rows` returns. The selection sees every earlier write. Leftover data of
    /// revised records and removed notes in the selected projects is erased too.
    ///
    /// `select_rows` may be called twice, and its last result is used. It reads a placeholder for each
    /// corrupt row. If an unselected corrupt row remains in a selected project, the erasure is committed and
    /// an error reports that row.
    pub(crate) fn erase_selected_rows<T>(
        &self,
        mut select_rows: impl FnMut(&StoreReader<'_>) -> Result<(ErasuresByProject, T)>,
    ) -> Result<T> {
        let (mut value, mut last_erasures, mut rows_read) = (None, ErasuresByProject::new(), Vec::new());
        let result = self.0.erase_selected_rows(Box::new(|reader| {
            reader.tolerate_corruption();
            let selection = select_rows(reader);
            rows_read = reader.list_corrupt_rows();
            let (erasures, selected_value) = selection?;
            (value, last_erasures) = (Some(selected_value), erasures.clone());
            Ok(erasures)
        }));
        match result {
            Ok(mut rows) => {
                rows.retain(|row| {
                    last_erasures.contains_key(&row.project) && !row.is_selected_by(&last_erasures)
                });
                corruption::report_kept_rows(Ok(()), &rows)
            }
            // The selection may have matched nothing only because its rows are corrupt.
            Err(error) if error.code == ErrorCode::NotFound => {
                corruption::report_kept_rows(Err(error), &rows_read)
            }
            Err(error) => Err(error),
        }?;
        Ok(value.expect("the backend runs the callback before returning Ok"))
    }

    /// Returns true if an erasure would have to wait for another erasure or for an index build.
    pub(crate) fn is_maintenance_running(&self) -> bool {
        self.0.is_maintenance_running()
    }

    /// Rebuilds every derived table. If `embed` is given, also recomputes the vectors.
    pub(crate) fn rebuild_indexes(&self, embed: Option<EmbedCallback<'_>>) -> Result<()> {
        self.0.rebuild_indexes(embed)
    }

    /// Copies a consistent snapshot to a new embedded store in `directory`, without blocking writers. Returns
    /// the corrupt rows, which the copy omits.
    pub(crate) fn create_backup(&self, directory: &Path) -> Result<Vec<CorruptRow>> {
        if is_store_file(directory) {
            let message =
                format!("{} belongs to a store; name a new directory outside it", directory.display());
            return Err(Error::invalid_input(message));
        }
        self.0.create_backup(directory)
    }

    /// Decodes every source row and runs the backend's integrity checks. Returns the record count.
    pub(crate) fn check_integrity(&self) -> Result<u64> {
        self.0.check_integrity()
    }

    /// Returns true if an index that this process has searched may benefit from [`Store::refresh_index`].
    pub fn needs_index_refresh(&self) -> bool {
        self.0.needs_index_refresh()
    }

    /// Updates the vector indexes that this process has searched. This can take seconds, but blocks no read
    /// or write. Search results are correct without it.
    pub fn refresh_index(&self) -> Result<()> {
        if self.needs_index_refresh() { self.0.refresh_index(None) } else { Ok(()) }
    }

    /// Like [`Store::refresh_index`], for every index of `project`, whether or not it has been searched.
    pub(crate) fn refresh_project_index(&self, project: &str) -> Result<()> {
        self.0.refresh_index(Some(project))
    }
}

/// Formats the store's location, without any password.
impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.get_info().location)
    }
}
