//! The paths, locks and file operations of a store's directory. Only the owner can access its files.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::errors::{convert_io_error, lock_timeout_error};
use crate::error::Result;

/// How long to wait for another process, which may be erasing from a large store.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

const DATABASE_NAME: &str = "afresh.redb";
const REPLACEMENT_DATABASE_NAME: &str = "afresh.redb.next";
const INDEX_DIRECTORY_NAME: &str = "index";
const LOCK_NAME: &str = "lock";
const BACKUP_MARKER_NAME: &str = "backup-marker";
/// The first bytes of every redb file.
const DATABASE_MAGIC: &[u8; 5] = b"redb\x1a";

/// How much of a file is checked on opening it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum IntegrityCheck {
    Header,
    EveryPage,
}

/// Whether `path` is, or would be taken for, a file of any embedded store.
pub(crate) fn is_store_file(path: &Path) -> bool {
    let is_reserved = |path: &Path| match path.file_name().and_then(|name| name.to_str()) {
        Some(DATABASE_NAME | REPLACEMENT_DATABASE_NAME) => true,
        Some(INDEX_DIRECTORY_NAME | LOCK_NAME | BACKUP_MARKER_NAME | ".gitignore") => {
            path.with_file_name(DATABASE_NAME).symlink_metadata().is_ok()
        }
        _ => false,
    };
    let mut header = [0; DATABASE_MAGIC.len()];
    let resolved_paths = path.ancestors().filter_map(|path| path.canonicalize().ok());
    is_reserved(path)
        || path.parent().is_some_and(is_reserved)
        || resolved_paths.take(1).any(|path| path.ancestors().any(is_reserved))
        || path.is_file()
            && File::open(path).and_then(|mut file| io::Read::read_exact(&mut file, &mut header)).is_ok()
            && &header == DATABASE_MAGIC
}

#[derive(Clone)]
pub(super) struct StorePaths {
    directory: PathBuf,
}

impl StorePaths {
    pub(crate) fn new(directory: PathBuf) -> Self {
        Self { directory }
    }

    pub(crate) fn database_path(&self) -> PathBuf {
        self.directory.join(DATABASE_NAME)
    }

    /// Returns the path of the data file, which differs from [`StorePaths::database_path`] if that is a
    /// symbolic link.
    fn resolve_database_path(&self) -> PathBuf {
        self.database_path().canonicalize().unwrap_or_else(|_| self.database_path())
    }

    /// Returns the path at which a replacement database is built, under the directory lock.
    pub(crate) fn replacement_database_path(&self) -> PathBuf {
        self.resolve_database_path().with_added_extension("next")
    }

    pub(crate) fn snapshot_directory(&self) -> PathBuf {
        self.directory.join(INDEX_DIRECTORY_NAME)
    }

    pub(crate) fn has_backup_marker(&self) -> bool {
        self.directory.join(BACKUP_MARKER_NAME).exists()
    }

    pub(crate) fn create_backup_marker(&self) -> Result<()> {
        create_private_file(&self.directory.join(BACKUP_MARKER_NAME)).map(drop)
    }

    pub(crate) fn remove_backup_marker(&self) -> Result<()> {
        ignore_not_found(fs::remove_file(self.directory.join(BACKUP_MARKER_NAME)))
    }

    /// Whether there is no database, but there are files that are created just before one.
    pub(crate) fn has_remnants_only(&self) -> bool {
        let is_present = |name: &str| self.directory.join(name).symlink_metadata().is_ok();
        !is_present(DATABASE_NAME)
            && [LOCK_NAME, REPLACEMENT_DATABASE_NAME, BACKUP_MARKER_NAME].into_iter().any(is_present)
    }

    /// Creates the directory if it is missing, with a `.gitignore` that excludes it from any enclosing
    /// repository.
    pub(crate) fn create_directory(&self) -> Result<()> {
        if self.directory.is_dir() {
            return Ok(());
        }
        create_private_directory(&self.directory)?;
        io::Write::write_all(&mut create_private_file(&self.directory.join(".gitignore"))?, b"*\n")
            .map_err(convert_io_error)?;
        sync_directory(&self.directory.join(".."))
    }

    /// Acquires the directory lock, waiting while another process creates the store, erases from it or writes
    /// a snapshot.
    pub(crate) fn lock_directory(&self) -> Result<File> {
        retry_until_timeout(|| self.try_lock_directory())
    }

    /// Like [`StorePaths::lock_directory`], but returns `None` instead of waiting.
    pub(crate) fn try_lock_directory(&self) -> Result<Option<File>> {
        let file = create_private_file(&self.directory.join(LOCK_NAME))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(convert_io_error(error)),
        }
    }

    /// Creates an empty file for a replacement database. The caller must hold the directory lock.
    pub(crate) fn create_replacement_file(&self) -> Result<PendingFile> {
        let replacement = PendingFile::new(self.replacement_database_path())?;
        // An erasure run by an administrator must not lock out the store's owner. Only root may change a
        // file's owner.
        if let Ok(old_metadata) = fs::metadata(self.database_path()) {
            let _ = fchown(&replacement.file, Some(old_metadata.uid()), Some(old_metadata.gid()));
        }
        Ok(replacement)
    }

    /// Durably replaces the database file with `replacement`, and removes the index snapshots.
    pub(crate) fn replace_database(&self, replacement: PendingFile) -> Result<()> {
        self.remove_snapshots()?;
        let database = self.resolve_database_path();
        if database.metadata().is_ok_and(|metadata| metadata.nlink() > 1) {
            tracing::warn!(
                "the database file has other hard links; like backups, they keep its old contents"
            );
        }
        replacement.rename_to(&database)?;
        self.sync_directories()
    }

    fn remove_snapshots(&self) -> Result<()> {
        if !self.snapshot_directory().is_symlink() {
            return ignore_not_found(fs::remove_dir_all(self.snapshot_directory()));
        }
        // Removing the link would leave the vectors in its target, which may contain other files too.
        let paths =
            fs::read_dir(self.snapshot_directory()).into_iter().flatten().flatten().map(|entry| entry.path());
        paths
            .filter(|path| {
                path.ends_with("next") || path.extension().is_some_and(|extension| extension == "usearch")
            })
            .try_for_each(|path| ignore_not_found(fs::remove_file(path)))
    }

    fn sync_directories(&self) -> Result<()> {
        if self.database_path().is_symlink() {
            sync_directory(&self.resolve_database_path().with_file_name("."))?;
        }
        sync_directory(&self.directory)
    }

    /// Removes an abandoned replacement file and syncs the directories. Another process may be replacing the
    /// database, or have crashed doing so: a write to a file whose rename is not yet durable could be lost,
    /// and a partial copy wastes space.
    pub(crate) fn finish_interrupted_replacement(&self) -> Result<()> {
        if self.replacement_database_path().exists()
            && let Some(_lock) = self.try_lock_directory()?
        {
            ignore_not_found(fs::remove_file(self.replacement_database_path()))?;
        }
        self.sync_directories()
    }
}

/// A temporary file next to its destination. It is removed on drop unless it has been renamed.
pub(super) struct PendingFile {
    pub path: PathBuf,
    pub file: File,
}

impl PendingFile {
    pub(crate) fn new(path: PathBuf) -> Result<Self> {
        ignore_not_found(fs::remove_file(&path))?;
        Ok(Self { file: create_private_file(&path)?, path })
    }

    pub(crate) fn rename_to(self, destination: &Path) -> Result<()> {
        fs::rename(&self.path, destination).map_err(convert_io_error)
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Calls `attempt` until it returns `Some`. Fails after [`LOCK_TIMEOUT`].
pub(super) fn retry_until_timeout<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let start_time = Instant::now();
    while start_time.elapsed() < LOCK_TIMEOUT {
        if let Some(lock) = attempt()? {
            return Ok(lock);
        }
        let max_delay_micros = if start_time.elapsed() < Duration::from_secs(1) { 1_000 } else { 10_000 };
        thread::sleep(Duration::from_micros(rand::random_range(100..max_delay_micros)));
    }
    Err(lock_timeout_error())
}

/// Returns a file's device and inode, which are unique while the file is open.
pub(super) fn get_file_id(metadata: &fs::Metadata) -> (u64, u64) {
    (metadata.dev(), metadata.ino())
}

fn ignore_not_found(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(convert_io_error(error)),
        _ => Ok(()),
    }
}

/// Creates or truncates a file that only its owner can access.
fn create_private_file(path: &Path) -> Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(true)
        .mode(0o600)
        .open(path)
        .map_err(convert_io_error)
}

pub(super) fn create_private_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(convert_io_error)
}

fn sync_directory(path: &Path) -> Result<()> {
    File::open(path).and_then(|directory| directory.sync_all()).map_err(convert_io_error)
}
