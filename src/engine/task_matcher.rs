//! Selects the matched text of a task (the part that is embedded and searched), and revises that of stored
//! records as a project's boilerplate is learned.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{embedding_cache::EmbeddingCache, importer::plan::ImportItem, task_preparer::build_blank_record};
use crate::{
    admission::AdmittedValue,
    error::Result,
    features::{BoilerplateSet, TaskFingerprint, TaskFragments},
    record::{MatchedText, Note, Record},
    store::Store,
};

/// Boilerplate is learned from this many of a project's latest composite tasks.
const BOILERPLATE_SAMPLE_SIZE: usize = 1024;
/// The most stored records that are embedded again for one new task.
const MAX_REVISIONS_PER_TASK: usize = 8;
/// The most records without a matched text that one request embeds again.
const MAX_UNMATCHED_PER_REQUEST: usize = 256;

/// Whether the tasks being matched will be stored. Only stored tasks change a project's learned boilerplate.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TaskAccess {
    Read,
    Write,
}

/// Selects the matched text of tasks, and revises that of stored records.
pub(crate) struct TaskMatcher {
    store: Arc<Store>,
    embeddings: Arc<EmbeddingCache>,
    /// The projects that this process has checked for composite tasks without a matched text.
    matched_projects: Mutex<HashSet<String>>,
}

impl TaskMatcher {
    pub(crate) fn new(store: Arc<Store>, embeddings: Arc<EmbeddingCache>) -> Self {
        Self { store, embeddings, matched_projects: Mutex::default() }
    }

    pub(crate) fn match_record(
        &self,
        record: AdmittedValue<Record>,
        access: TaskAccess,
    ) -> Result<AdmittedValue<Record>> {
        Ok(self.match_records(vec![record], access)?.remove(0))
    }

    /// Returns `records` with the matched text of each.
    pub(crate) fn match_records(
        &self,
        mut records: Vec<AdmittedValue<Record>>,
        access: TaskAccess,
    ) -> Result<Vec<AdmittedValue<Record>>> {
        let matched =
            self.select_matched_texts(&Vec::from_iter(records.iter().map(|record| &**record)), access)?;
        records.iter_mut().zip(matched).for_each(|(record, matched)| record.as_inner_mut().matched = matched);
        Ok(records)
    }

    /// Sets the matched text of each item of an import batch, overwriting any value from the file.
    pub(crate) fn match_import_items(&self, items: Vec<&mut ImportItem>) -> Result<()> {
        let copy_run_task = |item: &&mut ImportItem| {
            if let ImportItem::Run(run) = item { build_blank_record(run) } else { Record::default() }
        };
        let run_tasks: Vec<_> = items.iter().map(copy_run_task).collect();
        let tasks = items.iter().zip(&run_tasks).map(|(item, run_task)| match item {
            ImportItem::Record { record, .. } => record,
            _ => run_task,
        });
        let matched = self.select_matched_texts(&Vec::from_iter(tasks), TaskAccess::Write)?;
        for (item, matched) in items.into_iter().zip(matched) {
            match item {
                ImportItem::Record { record, .. } => record.as_inner_mut().matched = matched,
                ImportItem::Run(run) => run.as_inner_mut().matched = matched,
                ImportItem::Note(note) => note.as_inner_mut().matched = select_note_text(note),
            }
        }
        Ok(())
    }

    /// Returns the matched text of each of `tasks`. Boilerplate is learned from `tasks` and the stored tasks
    /// together.
    fn select_matched_texts(&self, tasks: &[&Record], access: TaskAccess) -> Result<Vec<MatchedText>> {
        let mut matched = vec![MatchedText::default(); tasks.len()];
        let projects: BTreeSet<_> = tasks.iter().map(|task| task.project.as_str()).collect();
        for project in projects.into_iter().filter(|project| !project.is_empty()) {
            self.ensure_matched(project);
            let segment_task = |(index, task): (usize, &&Record)| {
                Some((index, TaskFragments::from_task(&task.task, task.context.as_deref())?))
            };
            let in_project = tasks.iter().enumerate().filter(|(_, task)| task.project == project);
            let composite_tasks: Vec<_> = in_project.filter_map(segment_task).collect();
            if composite_tasks.is_empty() {
                continue;
            }
            let sample =
                self.store.read(|reader| reader.list_fingerprints(project, BOILERPLATE_SAMPLE_SIZE))?;
            let new_fingerprints: Vec<_> = composite_tasks
                .iter()
                .map(|(index, task)| TaskFingerprint::new(task, tasks[*index]))
                .collect();
            let boilerplate = BoilerplateSet::from_fingerprints(
                sample.iter().map(|(_, stored)| stored).chain(&new_fingerprints),
            );
            if access == TaskAccess::Write {
                let outdated = sample.iter().filter(|(_, stored)| stored.is_outdated(&boilerplate));
                let row_ids =
                    outdated.map(|(row_id, _)| *row_id).take(MAX_REVISIONS_PER_TASK * new_fingerprints.len());
                self.revise_matched_texts(project, &Vec::from_iter(row_ids), &boilerplate)?;
            }
            for (index, fragments) in composite_tasks {
                matched[index] = fragments.select_text(&tasks[index].task, &boilerplate);
            }
        }
        Ok(matched)
    }

    /// Sets the matched text of one batch of the records that lack one. Does nothing once `project` has none
    /// left. If the store is not writable, those records are still searched by their whole task.
    fn ensure_matched(&self, project: &str) {
        if self.matched_projects.lock().insert(project.to_owned()) {
            match self.match_unmatched_records(project) {
                Ok(false) if !self.store.is_temporary_copy() => {}
                Ok(_) => drop(self.matched_projects.lock().remove(project)),
                Err(error) => {
                    tracing::debug!(%error, "failed to set the missing matched text of stored records")
                }
            }
        }
    }

    /// Sets the matched text of the latest records that lack one. Returns true if more may remain.
    pub(crate) fn match_unmatched_records(&self, project: &str) -> Result<bool> {
        let row_ids =
            self.store.read(|reader| reader.list_unmatched_rows(project, MAX_UNMATCHED_PER_REQUEST))?;
        if !row_ids.is_empty() {
            let sample =
                self.store.read(|reader| reader.list_fingerprints(project, BOILERPLATE_SAMPLE_SIZE))?;
            let boilerplate = BoilerplateSet::from_fingerprints(sample.iter().map(|(_, stored)| stored));
            self.revise_matched_texts(project, &row_ids, &boilerplate)?;
        }
        Ok(row_ids.len() == MAX_UNMATCHED_PER_REQUEST)
    }

    /// Selects the matched text of the records at `row_ids` again, and indexes them and their trials by it.
    fn revise_matched_texts(
        &self,
        project: &str,
        row_ids: &[u64],
        boilerplate: &BoilerplateSet,
    ) -> Result<()> {
        let mut revised = Vec::new();
        for &row_id in row_ids {
            // An erasure may have removed or renumbered the row, so the write below goes by id and task.
            let entry = self
                .store
                .read(|reader| reader.scan_entries(project, row_id..row_id + 1)?.next().transpose())?;
            let Some(record) = entry.and_then(|entry| entry.record) else { continue };
            let Record { id, task, context, matched: stored_text, .. } = record.into_inner();
            let matched = TaskFragments::from_task(&task, context.as_deref())
                .map(|fragments| fragments.select_text(&task, boilerplate));
            revised.extend(
                matched
                    .filter(|new_text| !new_text.is_identical_to(&stored_text))
                    .map(|new_text| (id, task, context, new_text)),
            );
        }
        if revised.is_empty() {
            return Ok(());
        }
        let texts: Vec<_> =
            revised.iter().filter_map(|(.., matched)| Some((project, matched.get()?))).collect();
        let vectors = self.embeddings.get_or_embed_batch(&texts)?;
        self.store.write_derived(|writer| {
            for ((id, task, context, matched), (_, text)) in revised.iter().zip(&texts) {
                let mut entry = writer.get_entry(project, id)?;
                let is_unchanged =
                    |record: &&mut AdmittedValue<Record>| (&record.task, &record.context) == (task, context);
                let Some(record) = entry.record.as_mut().filter(is_unchanged) else { continue };
                record.as_inner_mut().matched = matched.clone();
                entry.run.iter_mut().for_each(|run| run.as_inner_mut().matched = matched.clone());
                writer.store_embedding(project, text, &vectors[text])?;
                writer.put_entry(entry.run.as_ref(), entry.record.as_ref())?;
            }
            Ok(())
        })
    }
}

/// Returns the matched text of a note, such as a pasted e-mail, using its structure and no learned
/// boilerplate.
pub(crate) fn select_note_text(note: &Note) -> MatchedText {
    let fragments = TaskFragments::from_task(&note.text, None);
    fragments
        .map(|fragments| fragments.select_text(&note.text, &BoilerplateSet::default()))
        .unwrap_or_default()
}
