//! Erases expired records. Only write operations do this; readers hide expired records until then.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::{RecordSelection, selection::descendants::SelectionLineage};
use crate::{
    error::{ErrorCode, Result},
    store::{ErasureSelection, ErasuresByProject, Store},
};

/// Erasing rewrites the whole store, so a store with more rows than this is purged at most once a day.
const MAX_SMALL_STORE_ROWS: u64 = 10_000;
const LARGE_STORE_PURGE_DELAY: SignedDuration = SignedDuration::from_hours(24);
/// How often a process checks the projects that it is not writing to.
const FULL_PURGE_INTERVAL: Duration = Duration::from_secs(600);

/// Erases what the store's retention policy has expired.
pub(crate) struct RetentionEnforcer {
    store: Arc<Store>,
    /// When this process last checked all projects for expired records.
    last_full_purge: Mutex<Option<Instant>>,
}

impl RetentionEnforcer {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, last_full_purge: Mutex::default() }
    }

    pub(crate) fn get_retention_cutoff(&self, project: &str) -> Option<Timestamp> {
        self.store.get_retention().get_cutoff(project)
    }

    /// Erases the expired records and runs of `project`. Call it only from an operation that writes.
    ///
    /// If the retention period applies to the whole store, every project is checked periodically.
    pub(crate) fn purge_expired(&self, project: &str) -> Result<()> {
        let Some(cutoff) = self.get_retention_cutoff(project) else { return Ok(()) };
        let is_full_purge = self.store.get_retention().project.is_none() && {
            let mut last_purge = self.last_full_purge.lock();
            let is_due = last_purge.is_none_or(|instant| instant.elapsed() > FULL_PURGE_INTERVAL);
            *last_purge = if is_due { Some(Instant::now()) } else { *last_purge };
            is_due
        };
        let (projects, is_due) = self.store.read_including_expired(|reader| {
            let projects = if is_full_purge { reader.list_projects()? } else { vec![project.to_owned()] };
            let counts = projects.iter().map(|name| reader.get_counts(name)).collect::<Result<Vec<_>>>()?;
            let Some(oldest) =
                counts.iter().filter_map(|counts| counts.oldest).min().filter(|&at| at < cutoff)
            else {
                return Ok((projects, false));
            };
            let row_count = reader
                .list_projects()?
                .iter()
                .map(|name| reader.get_next_row_id(name))
                .sum::<Result<u64>>()?;
            // One request waits for the erasure of a large store, and the others continue.
            let is_overdue = oldest.duration_until(cutoff) > LARGE_STORE_PURGE_DELAY;
            Ok((
                projects,
                row_count <= MAX_SMALL_STORE_ROWS || is_overdue && !self.store.is_maintenance_running(),
            ))
        })?;
        if !is_due {
            return Ok(());
        }
        let selection = RecordSelection { before: Some(cutoff), ..RecordSelection::default() };
        let result = self.store.erase_selected_rows(|reader| {
            let mut erasures = ErasuresByProject::new();
            for name in &projects {
                let entries = SelectionLineage::from_selection(reader, name, &selection)?
                    .selected_ids
                    .into_iter()
                    .collect();
                let erasure = ErasureSelection { entries, ..ErasureSelection::default() };
                erasures.extend((!erasure.is_empty()).then(|| (name.clone(), erasure)));
            }
            Ok((erasures, ()))
        });
        match result {
            // A corrupt row of another record must not fail the write that triggered the purge.
            Err(error) if error.code == ErrorCode::Damaged => {
                tracing::warn!(%error, "found corrupt rows while erasing expired records");
                Ok(())
            }
            other => other,
        }
    }
}
