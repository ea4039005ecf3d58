//! Imports records, runs and notes in batches. Each batch is embedded together and written in one
//! transaction.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
use plan::{ImportAction, ImportItem, resolve_known_id};
use serde::Serialize;

use super::Engine;
use crate::{
    admission::{AdmissionPolicy, AdmittedValue},
    error::{Error, Result},
    formats::{ImportedItem, SourceLocation},
    record::{Note, Record, RecordInput, Run, Status, time},
};

const MAX_BATCH_ITEMS: usize = 1024;
const MAX_BATCH_BYTES: usize = 8 << 20;

/// The totals of an import.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ImportResponse {
    /// Records newly stored.
    pub records: u64,
    /// Those of them that succeeded.
    pub successes: u64,
    /// Those of them that failed.
    pub failures: u64,
    /// Those of them with an unknown outcome.
    pub unknown: u64,
    /// Records that were already stored.
    pub duplicates: u64,
    /// Items that could not be read or stored.
    pub rejected: u64,
    /// Stored records that the file has more or newer content for.
    pub updated: u64,
    /// Records skipped because they were erased, or are past the retention period.
    pub erased: u64,
    /// Entries of the mode log newly stored.
    pub runs: u64,
    /// Notes newly stored.
    pub notes: u64,
    /// The projects that were added to.
    pub projects: BTreeSet<String>,
}

/// An import in progress. Flushed batches are durable, so an interrupted import can be completed by running
/// it again.
pub(crate) struct ImportSession<'a> {
    engine: &'a Engine,
    project: &'a str,
    /// Store every item in `project`, even one that names another project.
    pub override_project: bool,
    /// Count what would be stored, and store nothing.
    pub dry_run: bool,
    /// The admission rules applied to each item. Defaults to those of the engine.
    pub admission: AdmissionPolicy,
    /// Called for each rejected item.
    on_rejection: &'a mut dyn FnMut(&SourceLocation, &Error),
    now: Timestamp,
    batch: Vec<(SourceLocation, ImportItem)>,
    batch_bytes: usize,
    totals: ImportResponse,
    /// The hashes of the items that a dry run has counted as new.
    dry_run_hashes: HashSet<u128>,
}

impl Engine {
    /// Starts an import into `project`.
    pub(crate) fn start_import<'a>(
        &'a self,
        project: &'a str,
        on_rejection: &'a mut dyn FnMut(&SourceLocation, &Error),
    ) -> ImportSession<'a> {
        ImportSession {
            engine: self,
            project,
            override_project: false,
            dry_run: false,
            admission: self.config.admission,
            on_rejection,
            now: time::now(),
            batch: Vec::new(),
            batch_bytes: 0,
            totals: ImportResponse::default(),
            dry_run_hashes: HashSet::new(),
        }
    }
}

impl ImportSession<'_> {
    /// Adds `item` to the current batch. If `is_foreign_format`, it may be a later state of a stored record.
    pub(crate) fn add_item(
        &mut self,
        location: SourceLocation,
        item: ImportedItem,
        is_foreign_format: bool,
    ) -> Result<()> {
        let unredacted_task = if let ImportedItem::Record(input) = &item {
            input.task.trim().to_owned()
        } else {
            String::new()
        };
        match self.admit_item(item, is_foreign_format) {
            // A tombstone holds the task as it was stored, which may be from before one of its secrets was
            // recognised.
            Ok(ImportItem::Record { record, .. })
                if record.task != unredacted_task
                    && self
                        .engine
                        .store
                        .read(|reader| reader.is_erased(&record.project, &record.id, &unredacted_task))? =>
            {
                self.totals.erased += 1;
            }
            Ok(import_item) => {
                self.batch_bytes += if let ImportItem::Record { record, .. } = &import_item {
                    record.count_text_bytes()
                } else {
                    import_item.get_key().2.len()
                };
                self.batch.push((location, import_item));
            }
            Err(error) => self.reject_item(&location, &error),
        }
        if self.batch.len() < MAX_BATCH_ITEMS && self.batch_bytes < MAX_BATCH_BYTES {
            Ok(())
        } else {
            self.flush_batch()
        }
    }

    /// Counts a rejected item and reports it to `on_rejection`.
    pub(crate) fn reject_item(&mut self, location: &SourceLocation, error: &Error) {
        self.totals.rejected += 1;
        (self.on_rejection)(location, error);
    }

    /// Returns `input` as the record that would be stored.
    pub(crate) fn admit_record(&self, input: RecordInput) -> Result<AdmittedValue<Record>> {
        let undated = input.undated || input.at.is_none();
        let project = input.project.clone().filter(|_| !self.override_project);
        self.admission
            .admit_record(RecordInput { undated, project, ..input }.into_record(self.project, self.now))
    }

    /// Stores the last batch, refreshes the vector indexes, and returns the totals.
    pub(crate) fn finish_import(mut self) -> Result<ImportResponse> {
        self.flush_batch()?;
        if !self.dry_run {
            self.engine.preparer.retention.purge_expired(self.project)?;
            self.totals
                .projects
                .iter()
                .try_for_each(|project| self.engine.store.refresh_project_index(project))?;
        }
        Ok(self.totals)
    }

    fn admit_item(&self, item: ImportedItem, is_foreign_format: bool) -> Result<ImportItem> {
        let admission = self.admission;
        let resolve_project =
            |item_project: &str| if self.override_project { self.project } else { item_project }.to_owned();
        Ok(match item {
            ImportedItem::Record(mut input) => {
                let has_timestamp = input.at.is_some() && !input.undated;
                let earlier_ids = std::mem::take(&mut input.earlier_ids);
                let record = self.admit_record(input)?;
                let record = match earlier_ids.is_empty() {
                    true => record,
                    false => {
                        self.engine.store.read(|reader| resolve_known_id(reader, record, earlier_ids))?
                    }
                };
                ImportItem::Record { record, has_timestamp, is_foreign_format }
            }
            ImportedItem::Run(run) => {
                ImportItem::Run(admission.admit_run(Run { project: resolve_project(&run.project), ..run })?)
            }
            ImportedItem::Note(note) => ImportItem::Note(
                admission.admit_note(Note { project: resolve_project(&note.project), ..note })?,
            ),
        })
    }

    fn flush_batch(&mut self) -> Result<()> {
        let (engine, mut batch) = (self.engine, std::mem::take(&mut self.batch));
        self.batch_bytes = 0;
        engine.store.read(|reader| {
            batch.iter_mut().try_for_each(|(_, import_item)| import_item.adopt_stored_redaction(reader))
        })?;
        if !self.dry_run {
            engine
                .preparer
                .matcher
                .match_import_items(batch.iter_mut().map(|(_, import_item)| import_item).collect())?;
        }
        let mut actions: Vec<_> = engine.store.read(|reader| {
            batch.iter().map(|(_, import_item)| import_item.plan_import(engine, reader)).collect()
        })?;
        let will_write = |action: &Result<ImportAction>| {
            matches!(action, Ok(ImportAction::New | ImportAction::Update(_) | ImportAction::Fork(_)))
        };
        let planned_writes = batch.iter().zip(&actions).filter(|(_, action)| will_write(action));
        let write_keys: HashSet<_> =
            planned_writes.map(|((_, import_item), _)| import_item.get_key()).collect();
        if !self.dry_run && !write_keys.is_empty() {
            let items_to_write = batch
                .iter()
                .map(|(_, import_item)| import_item)
                .filter(|import_item| write_keys.contains(&import_item.get_key()));
            let vectors = engine.embeddings.get_or_embed_batch(
                &items_to_write.filter_map(ImportItem::get_text_to_embed).collect::<Vec<_>>(),
            )?;
            // Each action is planned again under the lock: the batch may contain duplicates, and other
            // writers may have committed.
            actions = engine.store.write(|writer| {
                writer
                    .lock_projects(&batch.iter().map(|(_, import_item)| import_item.get_key().0).collect())?;
                let apply_item =
                    |((_, import_item), action): (&(SourceLocation, ImportItem), Result<ImportAction>)| {
                        let action = if write_keys.contains(&import_item.get_key()) {
                            import_item.plan_import(engine, writer)?
                        } else {
                            action
                        };
                        match &action {
                            Ok(ImportAction::New) => import_item.write_to_store(writer, &vectors)?,
                            Ok(ImportAction::Update(changed) | ImportAction::Fork(changed)) => {
                                changed.write_to_store(writer, &vectors)?
                            }
                            _ => {}
                        }
                        Ok(action)
                    };
                batch.iter().zip(actions).map(apply_item).collect()
            })?;
        }
        for ((location, import_item), action) in batch.iter().zip(actions) {
            match action {
                Ok(ImportAction::New)
                    if self.dry_run && !self.dry_run_hashes.insert(import_item.compute_hash()) =>
                {
                    self.totals.count_item(import_item, &ImportAction::Duplicate);
                }
                Ok(action) => self.totals.count_item(import_item, &action),
                Err(error) => self.reject_item(location, &error),
            }
        }
        Ok(())
    }
}

impl ImportResponse {
    fn count_item(&mut self, import_item: &ImportItem, action: &ImportAction) {
        if matches!(action, ImportAction::New | ImportAction::Update(_) | ImportAction::Fork(_))
            && !self.projects.contains(import_item.get_key().0)
        {
            self.projects.insert(import_item.get_key().0.to_owned());
        }
        match (import_item, action) {
            (ImportItem::Record { record, .. }, ImportAction::New | ImportAction::Fork(_)) => {
                self.records += 1;
                match record.outcome.status {
                    Status::Success => self.successes += 1,
                    Status::Failure => self.failures += 1,
                    Status::Unknown => self.unknown += 1,
                }
            }
            (ImportItem::Record { .. }, ImportAction::Update(_)) => self.updated += 1,
            (ImportItem::Record { .. }, ImportAction::Duplicate) => self.duplicates += 1,
            (ImportItem::Record { .. }, ImportAction::Erased) => self.erased += 1,
            (ImportItem::Run(_), ImportAction::New) => self.runs += 1,
            (ImportItem::Note(_), ImportAction::New) => self.notes += 1,
            _ => {}
        }
    }
}
pub(crate) mod plan;
