//! Writes source rows and updates their derived rows in the same transaction.

use std::{cell::RefCell, collections::BTreeSet, ops::Deref, rc::Rc};

use super::{
    StoreReader, StoredEntry,
    backend::{EmbedCallback, IdNamespace, IndexOperation, ProjectRow, SearchScope, StoreInfo, TableWriter},
    bucket::{BucketEntry, IndexPartition},
    counts::awaits_outcome,
    encoding::{self, corruption_error},
    search::SearchRow,
};
use crate::{
    admission::AdmittedValue,
    error::Result,
    features::{EntryMetadata, RecordFeatures, segments},
    record::{Note, NoteKind, QuantizedVector, Record, Run, Trial, is_servable},
};

/// A [`StoreReader`] that also writes.
pub struct StoreWriter<'a> {
    reader: StoreReader<'a>,
    pub(super) tables: &'a dyn TableWriter,
    /// The projects whose rows have changed.
    modified_projects: RefCell<BTreeSet<String>>,
}

impl<'a> Deref for StoreWriter<'a> {
    type Target = StoreReader<'a>;

    fn deref(&self) -> &StoreReader<'a> {
        &self.reader
    }
}

impl<'a> StoreWriter<'a> {
    /// Creates a writer. The caller must save the modified project rows.
    pub(super) fn new(info: &'a StoreInfo, tables: &'a dyn TableWriter) -> Self {
        Self { reader: StoreReader::new(info, tables), tables, modified_projects: RefCell::default() }
    }

    /// Runs `callback` inside a backend's transaction, then saves the modified project rows.
    pub(super) fn run_and_save<T>(
        info: &StoreInfo,
        tables: &dyn TableWriter,
        callback: impl FnOnce(&StoreWriter<'_>) -> Result<T>,
    ) -> Result<T> {
        let writer = StoreWriter::new(info, tables);
        let value = callback(&writer)?;
        writer
            .modified_projects
            .take()
            .iter()
            .try_for_each(|name| tables.put_project(&*writer.get_project(name)?))?;
        Ok(value)
    }

    /// Acquires the write lock of each of `projects`, in sorted order so that concurrent writes cannot
    /// deadlock.
    pub fn lock_projects(&self, projects: &BTreeSet<&str>) -> Result<()> {
        projects.iter().try_for_each(|name| self.get_project(name).map(drop))
    }

    /// Stores the embedding of a task or a fact note. It must be stored before the row that contains `text`.
    pub fn store_embedding(&self, project: &str, text: &str, vector: &QuantizedVector) -> Result<()> {
        // Read the project first, so that a write waits for the project lock before it takes a connection.
        self.get_project(project)?;
        if self.get_stored_embedder()?.is_none() {
            self.tables.put_setting("embedder", Some(self.get_configured_embedder()))?;
            self.tables.put_setting("dimensions", Some(&vector.codes().len().to_string()))?;
        }
        self.check_embedder(Some(vector))?;
        self.insert_vector(project, text, vector)
    }

    /// Computes with `embed`, and stores, the embedding of each of `texts` that has none yet.
    pub(super) fn embed_missing(
        &self,
        name: &str,
        texts: BTreeSet<&str>,
        embed: EmbedCallback<'_>,
    ) -> Result<()> {
        let (project, mut missing_texts) = (self.get_project(name)?, Vec::new());
        for text in texts {
            missing_texts.extend(
                self.tables.get_vector(&project, encoding::hash_text(text))?.is_none().then_some(text),
            );
        }
        missing_texts
            .iter()
            .zip(embed(&missing_texts)?)
            .try_for_each(|(text, vector)| self.store_embedding(name, text, &vector))
    }

    pub(super) fn insert_vector(&self, project: &str, text: &str, vector: &QuantizedVector) -> Result<()> {
        self.tables.put_vector(&self.get_or_create_project(project)?, encoding::hash_text(text), vector)
    }

    /// Stores `run`, replacing any run with the same id.
    pub(crate) fn put_run(&self, run: &AdmittedValue<Run>) -> Result<()> {
        self.put_entry(Some(run), None)
    }

    /// Stores `record`, replacing any record with the same id, and updates the trial of its run.
    pub fn put_record(&self, record: &AdmittedValue<Record>) -> Result<()> {
        self.put_entry(None, Some(record))
    }

    /// Stores a run, a record, or a run and its record, replacing those with the same id.
    pub fn put_entry(
        &self,
        new_run: Option<&AdmittedValue<Run>>,
        new_record: Option<&AdmittedValue<Record>>,
    ) -> Result<()> {
        let (new_run, new_record) = (new_run.map(Deref::deref), new_record.map(Deref::deref));
        let entry_key = new_run
            .map(|run| (&run.project, &run.id))
            .or(new_record.map(|record| (&record.project, &record.id)));
        let Some((name, id)) = entry_key else { return Ok(()) };
        let mut project = self.get_or_create_project(name)?;
        let (row_id, old) = match self.get_entry_with_row_id(name, id)? {
            Some(row) => row,
            None => (self.allocate_row_id(&mut project, IdNamespace::Entries, id)?, StoredEntry::default()),
        };
        let (old_run, old_record) = (old.run.as_deref(), old.record.as_deref());
        let record = new_record.or(old_record);
        let mut run = new_run.or(old_run).cloned();

        // A run that arrives after its record, as in an import, can change whether the record is served.
        let is_changed = |record: &&Record| {
            new_record.is_some() || is_servable(old_run, record) != is_servable(run.as_ref(), record)
        };
        if let Some(record) = record.filter(is_changed) {
            old_record.map_or(Ok(()), |old| {
                self.index_record(&project, row_id, old_run, old, IndexOperation::Remove)
            })?;
            self.tables.put_record(&project, row_id, record)?;
            self.index_record(&project, row_id, run.as_ref(), record, IndexOperation::Insert)?;
        }
        if let Some(run) = &mut run {
            let is_scored = record.is_some_and(|record| run.get_trial_credit(record).is_some());
            run.trial =
                old_run.and_then(|old| old.trial).or(run.trial).or(is_scored.then_some(project.next_trial));
            project.trial_edits += u64::from(run.trial.is_some_and(|trial| trial < project.next_trial));
            project.advance_next_trial(run);
            old_run.map_or(Ok(()), |old| {
                self.index_run(&project, row_id, old, old_record, IndexOperation::Remove)
            })?;
            if old_run.is_none_or(|old| old != run || !old.matched.is_identical_to(&run.matched)) {
                self.tables.put_run(&project, row_id, run)?;
            }
            self.index_run(&project, row_id, run, record, IndexOperation::Insert)?;
        }
        self.tables.put_metadata(
            &project,
            row_id,
            EntryMetadata::from_run_and_record(run.as_ref(), record).as_ref(),
        )?;
        project.counts.add_entry(old_run, old_record, IndexOperation::Remove as i64);
        project.counts.add_entry(run.as_ref(), record, IndexOperation::Insert as i64);
        self.save_project(project);
        Ok(())
    }

    /// Stores `note`, replacing any note with the same id.
    pub(crate) fn put_note(&self, note: &AdmittedValue<Note>) -> Result<()> {
        let mut project = self.get_or_create_project(&note.project)?;
        let row_id = match self.get_note_with_row_id(&note.project, &note.id)? {
            Some((row_id, old)) => {
                self.index_note(&project, row_id, &old, IndexOperation::Remove).map(|()| row_id)?
            }
            None => {
                project.counts.notes += 1;
                self.allocate_row_id(&mut project, IdNamespace::Notes, &note.id)?
            }
        };
        self.tables.put_note(&project, row_id, Some(note))?;
        self.index_note(&project, row_id, note, IndexOperation::Insert)?;
        self.save_project(project);
        Ok(())
    }

    /// Removes the note `id`, and returns it if it existed.
    pub(crate) fn remove_note(&self, name: &str, id: &str) -> Result<Option<Note>> {
        let Some((row_id, note)) = self.get_note_with_row_id(name, id)? else { return Ok(None) };
        let mut project = self.get_or_create_project(name)?;
        self.index_note(&project, row_id, &note, IndexOperation::Remove)?;
        self.tables.put_note(&project, row_id, None)?;
        self.tables.put_id(&project, IdNamespace::Notes, id, None)?;
        project.counts.notes -= 1;
        self.save_project(project);
        Ok(Some(note))
    }

    fn get_or_create_project(&self, name: &str) -> Result<ProjectRow> {
        let mut project = Rc::unwrap_or_clone(self.get_project(name)?);
        if project.number == 0 {
            project.number = self.tables.allocate_project_number()?;
            self.tables.put_project(&project)?;
            self.save_project(project.clone());
        }
        Ok(project)
    }

    fn save_project(&self, project: ProjectRow) {
        self.modified_projects.borrow_mut().insert(project.name.clone());
        self.projects.borrow_mut().insert(project.name.clone(), Rc::new(project));
    }

    fn allocate_row_id(&self, project: &mut ProjectRow, namespace: IdNamespace, id: &str) -> Result<u64> {
        self.tables.put_id(project, namespace, id, Some(project.next_row_id))?;
        project.next_row_id += 1;
        Ok(project.next_row_id - 1)
    }

    pub(super) fn index_entry(
        &self,
        project: &ProjectRow,
        row_id: u64,
        entry: &StoredEntry,
        operation: IndexOperation,
    ) -> Result<()> {
        self.tables.put_metadata(
            project,
            row_id,
            entry.to_metadata().filter(|_| operation == IndexOperation::Insert).as_ref(),
        )?;
        entry.record.iter().try_for_each(|record| {
            self.index_record(project, row_id, entry.run.as_deref(), record, operation)
        })?;
        entry
            .run
            .iter()
            .try_for_each(|run| self.index_run(project, row_id, run, entry.record.as_deref(), operation))
    }

    fn index_record(
        &self,
        project: &ProjectRow,
        row_id: u64,
        run: Option<&Run>,
        record: &Record,
        operation: IndexOperation,
    ) -> Result<()> {
        if !is_servable(run, record) {
            return Ok(());
        }
        let vector = self.get_required_vector(project, record.get_matched_text())?;
        self.index_fingerprint(project, row_id, record, operation)?;
        self.index_shared_values(project, row_id, record, operation)?;
        self.index_step_states(project, row_id, record, operation)?;
        let bytes = encoding::encode_vector(&vector);
        let search_row = SearchRow::from_record(row_id, record, &bytes, RecordFeatures::from_record(record));
        let keys = [
            search_row.features.list_index_keys(),
            segments::compute_index_keys(record),
            encoding::compute_tag_keys(&record.tags),
        ]
        .concat();
        self.tables.update_postings(project, &keys, row_id, operation)?;
        for partition in IndexPartition::list_record_partitions()
            .into_iter()
            .filter(|partition| partition.is_in_mask(search_row.partition_mask))
        {
            self.update_vector_index(project, partition, &vector, search_row.bucket_entry, operation)?;
        }
        self.tables.put_search_row(
            project,
            row_id,
            (operation == IndexOperation::Insert)
                .then(|| encoding::encode_derived_row(&search_row))
                .as_deref(),
        )
    }

    fn index_run(
        &self,
        project: &ProjectRow,
        row_id: u64,
        run: &Run,
        record: Option<&Record>,
        operation: IndexOperation,
    ) -> Result<()> {
        let keys = [
            awaits_outcome(record).then_some(encoding::PENDING_RUNS_KEY),
            run.thread.as_deref().map(encoding::compute_thread_key),
        ];
        self.tables.update_postings(
            project,
            &Vec::from_iter(keys.into_iter().flatten()),
            row_id,
            operation,
        )?;
        let (Some(number), Some(credit)) =
            (run.trial, record.and_then(|record| run.get_trial_credit(record)))
        else {
            return Ok(());
        };
        let task = (operation == IndexOperation::Insert)
            .then(|| self.get_required_vector(project, run.get_matched_text()))
            .transpose()?;
        let trial =
            task.map(|task| Trial { number, at: run.at, task, mode: run.mode, credit: credit as f32 });
        self.tables.put_trial(project, number, row_id, trial.as_ref())
    }

    pub(super) fn index_note(
        &self,
        project: &ProjectRow,
        row_id: u64,
        note: &Note,
        operation: IndexOperation,
    ) -> Result<()> {
        if note.kind != NoteKind::Fact || !note.paths.is_empty() {
            return self.tables.update_postings(
                project,
                &encoding::compute_pinned_note_keys(&note.tags)[..1],
                row_id,
                operation,
            );
        }
        let bucket_entry = BucketEntry { at: 0, row_id, variant: row_id };
        self.update_vector_index(
            project,
            IndexPartition::Fact,
            &self.get_required_vector(project, note.get_matched_text())?,
            bucket_entry,
            operation,
        )
    }

    fn get_required_vector(&self, project: &ProjectRow, text: &str) -> Result<QuantizedVector> {
        self.tables
            .get_vector(project, encoding::hash_text(text))?
            .ok_or_else(|| corruption_error("an embedding is missing"))
    }

    /// Inserts `bucket_entry` into the bucket of `vector`, or removes it. The vector index contains `vector`
    /// while its bucket is not empty.
    fn update_vector_index(
        &self,
        project: &ProjectRow,
        partition: IndexPartition,
        vector: &QuantizedVector,
        bucket_entry: BucketEntry,
        operation: IndexOperation,
    ) -> Result<()> {
        let hash = encoding::hash_vector(&encoding::encode_vector(vector));
        let mut bucket = self.tables.get_buckets(project, partition, &[hash])?.remove(0);
        let was_empty = bucket.is_empty();
        self.tables.update_bucket_entry(project, partition, hash, bucket_entry, operation)?;
        if operation == IndexOperation::Insert {
            bucket.insert_entry(bucket_entry);
        } else if bucket.retain_rows(|row_id| row_id != bucket_entry.row_id) {
            self.refill_bucket(project, partition, hash, &mut bucket, SearchScope::ALL)?;
        }
        self.tables.put_bucket(project, partition, hash, &bucket)?;
        if was_empty == bucket.is_empty() {
            return Ok(());
        }
        self.tables.put_indexed_vector(project, partition, hash, was_empty.then_some(vector))
    }
}

impl ProjectRow {
    /// Raises `next_trial` above the trial number of `run`.
    pub(super) fn advance_next_trial(&mut self, run: &Run) {
        self.next_trial = self.next_trial.max(run.trial.map_or(0, |trial| trial.saturating_add(1)));
    }
}
