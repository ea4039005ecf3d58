//! Writes the destination of a backup.
//!
//! Its marker file is created first and removed by the first write to the copy. While the marker exists, no
//! index is written, and a missing database means that the backup was interrupted.

use std::fs::File;

use super::EmbeddedBackend;
use crate::{
    error::{Error, ErrorCode, Result},
    store::{CorruptRow, source_row::CopySource},
};

impl EmbeddedBackend {
    /// Creates the directory for a backup, and locks it.
    pub(in crate::store) fn reserve_backup_directory(&self) -> Result<File> {
        let directory = &self.info.location;
        let check_no_database = || {
            let message = format!("{directory} already holds a store; specify a new directory");
            let has_database = self.paths.database_path().symlink_metadata().is_ok();
            if has_database { Err(Error::new(ErrorCode::Conflict, message)) } else { Ok(()) }
        };
        check_no_database()?;
        // The marker is created even if the directory's other files cannot be written.
        let create_result = self.paths.create_directory().and(self.paths.create_backup_marker());
        let lock = create_result
            .and_then(|()| self.paths.lock_directory())
            .map_err(|error| error.with_location(directory))?;
        check_no_database().map(|()| lock)
    }

    /// Writes a backup of `source`, and returns the corrupt rows that it omits. The caller must hold the lock
    /// that [`Self::reserve_backup_directory`] returned.
    pub(in crate::store) fn write_backup(&self, source: CopySource<'_>) -> Result<Vec<CorruptRow>> {
        let corruption_log = source.tables.get_corruption_log();
        corruption_log.enable();
        let source_rows =
            Box::new(source.source_rows.filter(|row| !row.as_ref().is_ok_and(|row| row.is_placeholder())));
        let copy_result = self.replace_with_copy(CopySource { source_rows, ..source });
        copy_result
            .map_err(|error| error.with_location(format_args!("copying to {}", self.info.location)))?;
        Ok(corruption_log.list_rows())
    }
}
