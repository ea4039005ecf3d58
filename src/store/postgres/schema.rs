//! Creates and migrates the schema. An advisory lock serializes engines that start concurrently.

use super::{
    PostgresBackend,
    session::{PostgresSession, TransactionKind},
};
use crate::{
    error::Result,
    store::{
        FORMAT_VERSION,
        backend::{TableReader, TableWriter},
        encoding::{self, DERIVED_TABLES_VERSION, corruption_error},
    },
};

/// The script that migrates to each format version from the previous one.
const MIGRATIONS: [&str; FORMAT_VERSION as usize] = [include_str!("format-1.sql")];

/// Creates the derived tables that are newer than the format. It can be run again.
pub(super) const ADDED_DERIVED_TABLES: &str = include_str!("derived-tables.sql");

impl PostgresBackend {
    /// Whether the database contains more than the empty tables that a read creates. This creates nothing.
    pub(super) fn has_been_written(&self) -> Result<bool> {
        let sql = "SELECT WHERE EXISTS (SELECT FROM afresh.projects) OR EXISTS (SELECT FROM afresh.erased) \
                   OR EXISTS (SELECT FROM afresh.settings WHERE name NOT IN ('format', 'caches'))";
        let is_ready = *self.is_ready.lock();
        PostgresSession::run_transaction(self, TransactionKind::Read, |session| {
            Ok((is_ready || read_versions(session)?.0 > 0) && !session.run_query(sql, &[])?.is_empty())
        })
    }

    /// Migrates the schema to this release's version. If it is already current, this only reads.
    pub(super) fn ensure_schema(&self) -> Result<()> {
        if *self.is_ready.lock() {
            return Ok(());
        }
        let (mut format, mut derived_version) =
            PostgresSession::run_transaction(self, TransactionKind::Read, read_versions)?;
        if format < FORMAT_VERSION {
            (format, derived_version) =
                PostgresSession::run_transaction(self, TransactionKind::Rebuild, migrate_schema)?;
        }
        if !encoding::are_derived_tables_current(format, derived_version, &self.info.location)? {
            self.rebuild_derived_tables(None)?;
        }
        *self.is_ready.lock() = true;
        Ok(())
    }
}

/// Returns the source format version and the derived tables version. A database with no tables has format 0.
fn read_versions(session: &PostgresSession<'_>) -> Result<(u32, u32)> {
    if session
        .run_query("SELECT FROM pg_tables WHERE schemaname = 'afresh' AND tablename = 'settings'", &[])?
        .is_empty()
    {
        return Ok((0, DERIVED_TABLES_VERSION));
    }
    let read_version = |name| {
        let number = session.list_settings(name)?.remove(name).and_then(|number| number.parse().ok());
        number.ok_or_else(|| corruption_error("a version setting is missing"))
    };
    Ok((read_version("format")?, read_version("caches")?))
}

fn migrate_schema(session: &PostgresSession<'_>) -> Result<(u32, u32)> {
    let (format, derived_version) = read_versions(session)?;
    for (number, migration) in (1..).zip(MIGRATIONS).skip(format as usize) {
        session.execute_script(migration)?;
        set_version(session, "format", number)?;
        set_version(session, "caches", derived_version)?;
    }
    session.execute_script(ADDED_DERIVED_TABLES)?;
    read_versions(session)
}

pub(super) fn set_version(session: &PostgresSession<'_>, setting_name: &str, version: u32) -> Result<()> {
    session.put_setting(setting_name, None)?;
    session.put_setting(setting_name, Some(&version.to_string()))
}
