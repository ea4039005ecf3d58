//! A process's private copy of a database that must be converted for reading, but must not be changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{
    EmbeddedBackend,
    connection::{AccessMode, EmbeddedConnection},
    errors::convert_io_error,
};
use crate::{error::Result, store::ErasuresByProject};

/// A temporary copy that takes longer than this is reported, because each process makes its own.
const SLOW_COPY_DURATION: Duration = Duration::from_secs(3);

impl EmbeddedBackend {
    /// Copies the source rows of `original` to an unnamed file, with derived tables in the current layout.
    pub(super) fn open_temporary_copy(&self, original: &EmbeddedConnection) -> Result<EmbeddedConnection> {
        let start_time = Instant::now();
        let version = self
            .paths
            .database_path()
            .metadata()
            .and_then(|metadata| metadata.modified())
            .map_err(convert_io_error)?;
        let (transaction, file) = (original.begin_read()?, tempfile::tempfile());
        let copy =
            self.initialize_database(file.map_err(|error| {
                convert_io_error(error).with_location("the temporary directory (TMPDIR)")
            })?)?;
        transaction.corruption_log.enable();
        self.copy_rows(&copy, transaction.to_copy_source()?, &ErasuresByProject::new(), &mut None)?;
        if start_time.elapsed() > SLOW_COPY_DURATION {
            tracing::warn!(
                "an older release wrote this store, so each reader converts a temporary copy; any write \
                 converts the store itself"
            );
        }
        Ok(original.with_temporary_copy(copy, version))
    }

    /// The temporary copy that this process reads, which is made now for a backup. A live store has none.
    pub(super) fn connect_temporary_copy(&self) -> Result<Option<Arc<EmbeddedConnection>>> {
        let connection = self.get_connection(AccessMode::Read)?;
        if connection.is_temporary_copy() {
            return Ok(Some(connection));
        } else if !self.paths.has_backup_marker() {
            return Ok(None);
        }
        let copy = Arc::new(self.open_temporary_copy(&connection)?);
        Ok(Some(Arc::clone(self.connection.lock().insert(copy))))
    }
}
