//! Lookups of source rows, in a read or a write transaction.

use std::{
    cell::{OnceCell, RefCell},
    collections::BTreeMap,
    ops::Range,
    rc::Rc,
};

use jiff::Timestamp;

use super::{
    ProjectCounts, RetentionPolicy,
    backend::{IdNamespace, IndexOperation, ProjectRow, SearchScope, StoreInfo, TableReader},
    encoding::{self, corruption_error},
};
use crate::{
    admission::AdmittedValue,
    error::{Error, ErrorCode, Result},
    features::EntryMetadata,
    record::{Note, QuantizedVector, Record, Run},
};

/// The number of metadata rows that are read per batch.
const METADATA_PAGE_SIZE: u64 = if cfg!(test) { 7 } else { 512 };

/// A consistent snapshot of the store.
pub struct StoreReader<'a> {
    info: &'a StoreInfo,
    pub(super) tables: &'a dyn TableReader,
    /// The project rows that have been read. A write modifies them here and saves them before it commits.
    pub(super) projects: RefCell<BTreeMap<String, Rc<ProjectRow>>>,
    /// The name of the store's embedder and its dimension count, cached after the first read.
    embedder_settings: RefCell<Option<(String, String)>>,
    /// The policy by which expired rows are hidden. A writer has none.
    pub(super) retention: OnceCell<RetentionPolicy>,
}

/// The data stored under one id: a run, a record, or a run and its record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredEntry {
    /// The run, if the task was started with `begin`.
    pub run: Option<AdmittedValue<Run>>,
    /// The record, unless the run is still open.
    pub record: Option<AdmittedValue<Record>>,
}

impl StoredEntry {
    /// Returns the entry's id, or the empty string if the entry is empty.
    pub fn id(&self) -> &str {
        self.record
            .as_ref()
            .map(|record| &record.id)
            .or(self.run.as_ref().map(|run| &run.id))
            .map_or("", |id| id)
    }

    /// Returns the time of the record, or of the run if there is no record.
    pub fn at(&self) -> Option<Timestamp> {
        self.record.as_ref().map(|record| record.at).or(self.run.as_ref().map(|run| run.at))
    }

    /// Whether nothing is stored under the id.
    pub fn is_empty(&self) -> bool {
        self.run.is_none() && self.record.is_none()
    }

    /// Returns the entry's metadata, or `None` if the entry is empty.
    pub(crate) fn to_metadata(&self) -> Option<EntryMetadata> {
        EntryMetadata::from_run_and_record(self.run.as_deref(), self.record.as_deref())
    }

    /// Returns the texts of this entry and of `note` that need an embedding.
    pub(super) fn list_embedded_texts<'a>(&'a self, note: Option<&'a Note>) -> impl Iterator<Item = &'a str> {
        let fact_note = note.filter(|note| note.kind == crate::record::NoteKind::Fact);
        let run = self.run.as_ref().map(|run| run.get_matched_text());
        let record = self.record.as_ref().map(|record| record.get_matched_text());
        [run, record, fact_note.map(Note::get_matched_text)].into_iter().flatten()
    }
}

impl<'a> StoreReader<'a> {
    pub(super) fn new(info: &'a StoreInfo, tables: &'a dyn TableReader) -> Self {
        Self {
            info,
            tables,
            projects: RefCell::default(),
            embedder_settings: RefCell::default(),
            retention: OnceCell::new(),
        }
    }

    /// Returns the names of all projects, sorted.
    pub(crate) fn list_projects(&self) -> Result<Vec<String>> {
        self.tables.list_projects()
    }

    /// Returns the counts of `project`, excluding expired records and runs.
    pub(crate) fn get_counts(&self, project: &str) -> Result<ProjectCounts> {
        let mut counts = self.get_project(project)?.counts.clone();
        if !self.has_expired_rows(project)? {
            return Ok(counts);
        }
        let (mut expired_row_ids, mut oldest) = (Vec::new(), None);
        for row in self.scan_metadata_including_expired(project, 0..u64::MAX)? {
            let (row_id, metadata) = row?;
            if self.is_expired(project, metadata.at) {
                expired_row_ids.push(row_id);
            } else {
                oldest = oldest.into_iter().chain([metadata.at]).min();
            }
        }
        self.map_entries(project, &expired_row_ids, |entry| {
            counts.add_entry(entry.run.as_deref(), entry.record.as_deref(), IndexOperation::Remove as i64);
            Some(())
        })?;
        Ok(ProjectCounts { oldest, ..counts })
    }

    /// Returns the next row id of `project`, which is the number of row ids allocated to runs, records and
    /// notes.
    pub(crate) fn get_next_row_id(&self, project: &str) -> Result<u64> {
        Ok(self.get_project(project)?.next_row_id)
    }

    /// Returns the row id of the entry `id`. Row ids increase in insertion order.
    pub(crate) fn get_row_id(&self, project: &str, id: &str) -> Result<Option<u64>> {
        Ok(self.get_row_ids(project, &[id])?.remove(0))
    }

    /// Like [`StoreReader::get_row_id`], for each of `ids`.
    pub(crate) fn get_row_ids(&self, project: &str, ids: &[&str]) -> Result<Vec<Option<u64>>> {
        self.tables.get_row_ids(&*self.get_project(project)?, IdNamespace::Entries, ids)
    }

    /// Returns the entry stored under `id`, which is empty if there is none.
    pub fn get_entry(&self, project: &str, id: &str) -> Result<StoredEntry> {
        Ok(self.get_entry_with_row_id(project, id)?.map(|(_, entry)| entry).unwrap_or_default())
    }

    /// Like [`StoreReader::get_entry`], but returns an empty entry if it is expired.
    pub(crate) fn get_unexpired_entry(&self, project: &str, id: &str) -> Result<StoredEntry> {
        Ok(Some(self.get_entry(project, id)?)
            .filter(|entry| self.is_visible(project, entry))
            .unwrap_or_default())
    }

    fn is_visible(&self, project: &str, entry: &StoredEntry) -> bool {
        entry.at().is_some_and(|at| !self.is_expired(project, at))
    }

    pub(super) fn get_entry_with_row_id(
        &self,
        project: &str,
        id: &str,
    ) -> Result<Option<(u64, StoredEntry)>> {
        let Some(row_id) = self.get_row_id(project, id)? else { return Ok(None) };
        let entry = self.tables.get_entries(&*self.get_project(project)?, &[row_id])?.remove(0);
        let run = entry.run.iter().map(|run| (&*run.project, &*run.id));
        let mut row_keys = run.chain(entry.record.iter().map(|record| (&*record.project, &*record.id)));
        let has_expected_id = !entry.is_empty() && row_keys.all(|row_key| row_key == (project, id));
        has_expected_id.then_some(Some((row_id, entry))).ok_or_else(wrong_row_error)
    }

    /// Returns the record at `row_id`, which must come from a search.
    pub(crate) fn get_record(&self, project: &str, row_id: u64) -> Result<Record> {
        Ok(self.get_records(project, &[row_id])?.remove(0))
    }

    /// Like [`StoreReader::get_record`], for each of `row_ids`.
    pub(crate) fn get_records(&self, project: &str, row_ids: &[u64]) -> Result<Vec<Record>> {
        let records = self.tables.get_records(&*self.get_project(project)?, row_ids)?.into_iter();
        records
            .map(|record| record.filter(|record| record.project == project).ok_or_else(wrong_row_error))
            .collect()
    }

    /// Iterates over the unexpired entries in the range `row_ids`, in insertion order.
    pub fn scan_entries(
        &self,
        project: &str,
        row_ids: Range<u64>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<StoredEntry>> + use<'_, 'a>> {
        Ok(self.scan_entries_with_row_ids(project, row_ids)?.map(|row| row.map(|(_, entry)| entry)))
    }

    pub(super) fn scan_entries_with_row_ids(
        &self,
        project: &str,
        row_ids: Range<u64>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<(u64, StoredEntry)>> + use<'_, 'a>> {
        let project = self.get_project(project)?;
        let pages = project.split_into_pages(row_ids, self.tables.get_page_size() as u64);
        Ok(pages.flat_map(move |page| self.get_visible_entries(&project, &Vec::from_iter(page))))
    }

    /// Iterates over the row ids and metadata of the unexpired entries in the range `row_ids`, in insertion
    /// order.
    pub(crate) fn scan_metadata(
        &self,
        project: &str,
        row_ids: Range<u64>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<(u64, EntryMetadata)>> + use<'_, 'a>> {
        let cutoff = self.get_cutoff(project).unwrap_or(Timestamp::MIN);
        Ok(self
            .scan_metadata_including_expired(project, row_ids)?
            .filter(move |row| !matches!(row, Ok((_, metadata)) if metadata.at < cutoff)))
    }

    /// Like [`StoreReader::scan_metadata`], including expired entries.
    pub(super) fn scan_metadata_including_expired(
        &self,
        project: &str,
        row_ids: Range<u64>,
    ) -> Result<impl DoubleEndedIterator<Item = Result<(u64, EntryMetadata)>> + use<'_, 'a>> {
        let project = self.get_project(project)?;
        Ok(project.split_into_pages(row_ids, METADATA_PAGE_SIZE).flat_map(move |page| {
            let metadata_rows = self.tables.list_metadata(&project, page);
            let error = metadata_rows.as_ref().err().cloned();
            metadata_rows.unwrap_or_default().into_iter().map(Ok).chain(error.map(Err))
        }))
    }

    /// Applies `transform` to the entry at each of `row_ids`, which must come from a metadata scan. A `None`
    /// result is reported as corruption.
    pub(crate) fn map_entries<T>(
        &self,
        project: &str,
        row_ids: &[u64],
        mut transform: impl FnMut(StoredEntry) -> Option<T>,
    ) -> Result<Vec<T>> {
        let (project, mut results) = (self.get_project(project)?, Vec::new());
        for page in row_ids.chunks(self.tables.get_page_size()) {
            for entry in self.tables.get_entries(&project, page)? {
                results.push(transform(entry).ok_or_else(wrong_row_error)?);
            }
        }
        Ok(results)
    }

    /// Iterates over the runs that await an outcome and have a row id below `before`, latest first.
    pub(crate) fn scan_pending_runs(
        &self,
        project: &str,
        before: u64,
    ) -> Result<impl Iterator<Item = Result<StoredEntry>>> {
        let (project, page_size, mut before) =
            (self.get_project(project)?, self.tables.get_page_size(), Some(before));
        let pages = std::iter::from_fn(move || {
            let scope = SearchScope { before: before.take()?, ..SearchScope::ALL };
            Some(
                match self.tables.get_postings(
                    &project,
                    &[encoding::PENDING_RUNS_KEY],
                    scope,
                    page_size,
                    page_size,
                ) {
                    Ok(row_ids) => {
                        before = row_ids[0].last().copied();
                        self.get_visible_entries(&project, &row_ids[0])
                    }
                    Err(error) => vec![Err(error)],
                },
            )
        });
        Ok(pages.flatten().map(|row| row.map(|(_, entry)| entry)))
    }

    /// Returns the entry of the latest run on `thread`, which is empty if there is none or it is expired.
    pub(crate) fn get_latest_thread_entry(&self, project: &str, thread: &str) -> Result<StoredEntry> {
        let project = self.get_project(project)?;
        let row_ids = self
            .tables
            .get_postings(&project, &[encoding::compute_thread_key(thread)], SearchScope::ALL, 1, 1)?
            .concat();
        let entry = self.tables.get_entries(&project, &row_ids)?.pop();
        Ok(entry.filter(|entry| self.is_visible(&project.name, entry)).unwrap_or_default())
    }

    fn get_visible_entries(&self, project: &ProjectRow, row_ids: &[u64]) -> Vec<Result<(u64, StoredEntry)>> {
        match self.tables.get_entries(project, row_ids) {
            Ok(entries) => {
                let rows = row_ids.iter().copied().zip(entries);
                rows.filter(|(_, entry)| self.is_visible(&project.name, entry)).map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        }
    }

    /// Returns the note `id`, if it exists.
    pub(crate) fn get_note(&self, project: &str, id: &str) -> Result<Option<Note>> {
        Ok(self.get_note_with_row_id(project, id)?.map(|(_, note)| note))
    }

    pub(super) fn get_note_with_row_id(&self, name: &str, id: &str) -> Result<Option<(u64, Note)>> {
        let project = self.get_project(name)?;
        let Some(row_id) = self.tables.get_row_ids(&project, IdNamespace::Notes, &[id])?[0] else {
            return Ok(None);
        };
        let note = self.tables.get_notes(&project, &[row_id])?.remove(0);
        let note = note.filter(|note| note.project == name && note.id == id).ok_or_else(wrong_row_error)?;
        Ok(Some((row_id, note)))
    }

    /// Returns all notes of `project`, oldest first.
    pub(crate) fn list_notes(&self, project: &str) -> Result<Vec<Note>> {
        Ok(self.tables.list_notes(&*self.get_project(project)?)?.into_iter().map(|(_, note)| note).collect())
    }

    /// Returns the embedding of `text`, if `project` has stored one.
    pub fn get_vector(&self, project: &str, text: &str) -> Result<Option<QuantizedVector>> {
        self.check_embedder(None)?;
        self.tables.get_vector(&*self.get_project(project)?, encoding::hash_text(text))
    }

    /// Returns true if a row with this `id` and this task or note `text` was erased.
    pub(crate) fn is_erased(&self, project: &str, id: &str, text: &str) -> Result<bool> {
        self.tables.is_erased(project, &encoding::compute_tombstone(project, id, text))
    }

    /// Returns the name of the embedder that computed the store's vectors, or `None` if there are no vectors
    /// yet.
    pub(crate) fn get_stored_embedder(&self) -> Result<Option<String>> {
        Ok(self.get_embedder_settings()?.map(|(name, _)| name))
    }

    /// Fails if the configured embedder or the dimension count of `vector` differs from the store's. The
    /// cosine between vectors of different embedders is meaningless.
    pub(crate) fn check_embedder(&self, vector: Option<&QuantizedVector>) -> Result<()> {
        let Some((stored_embedder, stored_dimensions)) = self.get_embedder_settings()? else { return Ok(()) };
        let StoreInfo { location, embedder: configured_embedder } = self.info;
        let mismatch = match vector.map(|vector| vector.codes().len().to_string()) {
            _ if stored_embedder != *configured_embedder => {
                format!("was embedded by {stored_embedder}, but {configured_embedder} is configured")
            }
            Some(dimensions) if dimensions != stored_dimensions => format!(
                "has {stored_dimensions} dimensions, but {configured_embedder} now gives {dimensions}"
            ),
            _ => return Ok(()),
        };
        let remedy = "configure the original embedder, or run `afresh reindex` to recompute the embeddings";
        Err(Error::new(ErrorCode::Config, format!("the store at {location} {mismatch}; {remedy}")))
    }

    pub(super) fn get_configured_embedder(&self) -> &str {
        &self.info.embedder
    }

    fn get_embedder_settings(&self) -> Result<Option<(String, String)>> {
        let mut embedder_settings = self.embedder_settings.borrow_mut();
        if embedder_settings.is_none() {
            let get_setting = |name| Result::<_>::Ok(self.tables.list_settings(name)?.remove(name));
            *embedder_settings = get_setting("embedder")?.zip(get_setting("dimensions")?);
        }
        Ok(embedder_settings.clone())
    }

    /// Returns the row of the project `name`, or a default row if the project does not exist.
    pub(super) fn get_project(&self, name: &str) -> Result<Rc<ProjectRow>> {
        if let Some(project) = self.projects.borrow().get(name) {
            return Ok(Rc::clone(project));
        }
        let project = Rc::new(ProjectRow {
            name: name.to_owned(),
            ..self.tables.get_project(name)?.unwrap_or_default()
        });
        self.projects.borrow_mut().insert(name.to_owned(), Rc::clone(&project));
        Ok(project)
    }
}

impl ProjectRow {
    /// Splits the allocated part of `row_ids` into ranges of at most `page_size`.
    fn split_into_pages(
        &self,
        row_ids: Range<u64>,
        page_size: u64,
    ) -> impl DoubleEndedIterator<Item = Range<u64>> + use<> {
        let Range { start, end } = row_ids.start..row_ids.end.min(self.next_row_id);
        let page_starts =
            (0..end.saturating_sub(start).div_ceil(page_size)).map(move |number| start + number * page_size);
        page_starts.map(move |page_start| page_start..end.min(page_start + page_size))
    }
}

/// Returns the error for a row that does not match its lookup key. Keys have no checksums, so readers compare
/// the two.
fn wrong_row_error() -> Error {
    corruption_error("an index entry points to the wrong row")
}
