//! Integrity checks. In normal operation redb does not verify its pages, and only the rows that are read are
//! checked.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{
    EmbeddedBackend,
    connection::{AccessMode, EmbeddedReadTransaction},
    errors::parse_panic_error,
    files::IntegrityCheck,
};
use crate::error::{Error, ErrorCode, Result};

impl EmbeddedBackend {
    /// Verifies every page checksum and decodes every source row. Returns the record count.
    pub(super) fn check_pages_and_rows(&self) -> Result<u64> {
        if self.paths.has_remnants_only() {
            let message = format!(
                "{} has no database, because the backup or the first write that created it was \
                 interrupted; run that again",
                self.info.location
            );
            return Err(Error::new(ErrorCode::Damaged, message));
        }
        let (record_count, is_temporary_copy) = self.run_with_recovery(AccessMode::Read, || {
            let connection = self.get_connection(AccessMode::Read)?;
            let transaction = connection.begin_read()?;
            let record_count = count_records(&transaction)?;
            transaction.corruption_log.check_empty()?;
            self.verify_pages(AccessMode::Read).map(|()| (record_count, connection.is_temporary_copy()))
        })?;
        // Checking the list of free pages changes the file. That list is new in a backup, is replaced by an
        // upgrade, and is unused in a read-only file.
        if !is_temporary_copy
            && !self.paths.has_backup_marker()
            && std::fs::OpenOptions::new().write(true).open(self.paths.database_path()).is_ok()
        {
            self.run_with_recovery(AccessMode::Write, || self.verify_pages(AccessMode::Write))?;
        }
        Ok(record_count)
    }

    /// Returns true if the pages are valid. A corrupt source row also fails its page's checksum, so invalid
    /// pages are an error only if `transaction` has no such row.
    pub(super) fn verify_pages_unless_rows_are_corrupt(
        &self,
        transaction: &EmbeddedReadTransaction,
    ) -> Result<bool> {
        let Err(error) = self.verify_pages(AccessMode::Read) else { return Ok(true) };
        count_records(transaction)?;
        if transaction.corruption_log.list_rows().is_empty() { Err(error) } else { Ok(false) }
    }

    /// Verifies the pages that `access` uses: the tables, and for writing also the free-page list, which
    /// requires the write lock.
    pub(super) fn verify_pages(&self, access: AccessMode) -> Result<()> {
        let open_and_verify = || self.open_file(access, IntegrityCheck::EveryPage).map(drop);
        catch_unwind(AssertUnwindSafe(open_and_verify)).unwrap_or_else(|_| Err(parse_panic_error()))
    }
}

/// Decodes every source row, logs the corrupt ones, and returns the record count.
fn count_records(transaction: &EmbeddedReadTransaction) -> Result<u64> {
    transaction.corruption_log.enable();
    transaction.scan_source_rows()?.map(|row| Ok(u64::from(row?.entry.record.is_some()))).sum()
}
