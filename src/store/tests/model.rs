//! A reference model that computes a store's expected contents and search results by brute force.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::*;
use crate::{
    features::{EntryMetadata, RecordFeatures},
    record::{Note, NoteKind, Run, Trial, labels},
};

#[derive(Clone, Default)]
pub(crate) struct StoreModel {
    projects: BTreeMap<String, ProjectModel>,
    /// The project, id and text of each erased row.
    pub erased: Vec<[String; 3]>,
}

/// The rows of one project, in insertion order.
#[derive(Clone, Default)]
pub(crate) struct ProjectModel {
    pub entries: Vec<StoredEntry>,
    pub notes: Vec<Note>,
}

/// The listing of each non-empty project.
#[derive(Debug, PartialEq)]
pub(crate) struct StoreState(pub BTreeMap<String, ProjectListing>);

#[derive(Debug, PartialEq)]
pub(crate) struct ProjectListing {
    pub entries: Vec<StoredEntry>,
    pub notes: Vec<Note>,
    metadata_rows: Vec<EntryMetadata>,
    pinned_notes: Vec<Note>,
    pending_runs: Vec<StoredEntry>,
    trials: Vec<Trial>,
    /// Without `oldest`, which is only a bound.
    counts: ProjectCounts,
}

impl StoreState {
    pub(crate) fn from_store(store: &Store) -> Result<Self> {
        store.read(|reader| {
            let mut projects = BTreeMap::new();
            for name in reader.list_projects()? {
                let listing = ProjectListing {
                    entries: reader.scan_entries(&name, 0..u64::MAX)?.collect::<Result<_>>()?,
                    notes: reader.list_notes(&name)?,
                    metadata_rows: reader
                        .scan_metadata(&name, 0..u64::MAX)?
                        .map(|row| Ok(row?.1))
                        .collect::<Result<_>>()?,
                    pinned_notes: reader.list_pinned_notes(&name, &LabelMap::new())?,
                    pending_runs: reader.scan_pending_runs(&name, u64::MAX)?.collect::<Result<_>>()?,
                    trials: reader.list_trials_before(&name, u64::MAX, usize::MAX)?,
                    counts: ProjectCounts { oldest: None, ..reader.get_counts(&name)? },
                };
                projects.insert(name, listing);
            }
            Ok(Self::new(projects))
        })
    }

    /// Sorts entries, notes and metadata by id, so that comparisons ignore insertion order.
    pub(crate) fn sort_by_id(mut self) -> Self {
        for ProjectListing { entries, notes, metadata_rows, pinned_notes, pending_runs, .. } in
            self.0.values_mut()
        {
            [entries, pending_runs].into_iter().for_each(|list| list.sort_by(|a, b| a.id().cmp(b.id())));
            metadata_rows.sort_by_key(|metadata| metadata.id);
            [notes, pinned_notes].into_iter().for_each(|list| list.sort_by(|a, b| a.id.cmp(&b.id)));
        }
        self
    }

    fn new(mut projects: BTreeMap<String, ProjectListing>) -> Self {
        let empty_listing = ProjectModel::default().to_listing();
        projects.retain(|_, listing| *listing != empty_listing);
        Self(projects)
    }
}

impl StoreModel {
    pub(crate) fn get_project(&self, name: &str) -> &ProjectModel {
        static EMPTY_PROJECT: ProjectModel = ProjectModel { entries: Vec::new(), notes: Vec::new() };
        self.projects.get(name).unwrap_or(&EMPTY_PROJECT)
    }

    pub(crate) fn to_state(&self) -> StoreState {
        StoreState::new(
            self.projects
                .iter()
                .map(|(name, project_model)| (name.clone(), project_model.to_listing()))
                .collect(),
        )
    }

    pub(crate) fn apply_operation(&mut self, operation: &StoreOperation) {
        match operation.clone() {
            StoreOperation::PutRecords(records) => {
                for record in records {
                    self.get_or_create_project(&record.project).put_entry(
                        &record.id.clone(),
                        None,
                        Some(record),
                    );
                }
            }
            StoreOperation::PutRun(run) => {
                self.get_or_create_project(&run.project).put_entry(&run.id.clone(), Some(*run), None)
            }
            StoreOperation::PutNote(note) => {
                let notes = &mut self.get_or_create_project(&note.project).notes;
                match notes.iter_mut().find(|old| old.id == note.id) {
                    Some(old) => *old = note,
                    None => notes.push(note),
                }
            }
            StoreOperation::RemoveNote(project, id) => {
                self.get_or_create_project(&project).notes.retain(|note| note.id != id)
            }
            StoreOperation::Erase(project, erasure) => {
                let erased_rows = self.get_or_create_project(&project).erase_rows(&erasure);
                self.erased.extend(erased_rows.into_iter().map(|(id, text)| [project.clone(), id, text]));
            }
        }
    }

    fn get_or_create_project(&mut self, project: &str) -> &mut ProjectModel {
        self.projects.entry(project.to_owned()).or_default()
    }
}

impl ProjectModel {
    fn put_entry(&mut self, id: &str, run: Option<Run>, record: Option<Record>) {
        let next_trial = self
            .entries
            .iter()
            .filter_map(|entry| entry.run.as_ref()?.trial)
            .max()
            .map_or(0, |last| last + 1);
        if self.entries.iter().all(|entry| entry.id() != id) {
            self.entries.push(StoredEntry::default());
        }
        let entry = self.entries.iter_mut().find(|entry| entry.id() == id || entry.is_empty()).unwrap();
        entry.record = record.map(AdmittedValue::from_stored).or(entry.record.take());
        let trial = entry.run.as_ref().and_then(|run| run.trial);
        entry.run = run.or(entry.run.take().map(AdmittedValue::into_inner)).map(|run| {
            let is_scored =
                entry.record.as_ref().is_some_and(|record| run.get_trial_credit(record).is_some());
            AdmittedValue::from_stored(Run { trial: trial.or(is_scored.then_some(next_trial)), ..run })
        });
    }

    /// Removes the rows that `erasure` selects, and returns the id and text of each.
    fn erase_rows(&mut self, erasure: &ErasureSelection) -> Vec<(String, String)> {
        let mut erased_rows = Vec::new();
        for entry in self.entries.extract_if(.., |entry| erasure.entries.contains(entry.id())) {
            erased_rows.extend(entry.run.map(|run| (run.id.clone(), run.task.clone())));
            erased_rows.extend(entry.record.map(|record| (record.id.clone(), record.task.clone())));
        }
        let notes = self.notes.extract_if(.., |note| erasure.notes.contains(&note.id));
        erased_rows.extend(notes.map(|note| (note.id, note.text)));
        for stored_run in self.entries.iter_mut().filter_map(|entry| entry.run.as_mut()) {
            let mut run = Run::clone(stored_run);
            run.shown.retain(|served_record| !erasure.entries.contains(&served_record.id));
            run.evidence.retain(|id| !erasure.entries.contains(id));
            *stored_run = AdmittedValue::from_stored(run);
        }
        erased_rows
    }

    fn to_listing(&self) -> ProjectListing {
        let is_pending = |entry: &&StoredEntry| {
            let is_resolved =
                |record: &AdmittedValue<Record>| record.retracted || record.outcome.status != Status::Unknown;
            entry.run.is_some() && !entry.record.as_ref().is_some_and(is_resolved)
        };
        let pending_runs: Vec<_> = self.entries.iter().rev().filter(is_pending).cloned().collect();
        ProjectListing {
            entries: self.entries.clone(),
            notes: self.notes.clone(),
            metadata_rows: self.entries.iter().filter_map(StoredEntry::to_metadata).collect(),
            pinned_notes: self
                .notes
                .iter()
                .filter(|note| !is_retrieved_by_similarity(note))
                .cloned()
                .collect(),
            trials: self.list_trials(self.entries.len()),
            counts: ProjectCounts { awaiting: pending_runs.len() as u64, ..self.compute_counts() },
            pending_runs,
        }
    }

    fn compute_counts(&self) -> ProjectCounts {
        let records = self.entries.iter().filter_map(|entry| entry.record.as_deref());
        let count_with_status =
            |status| records.clone().filter(|record| record.outcome.status == status).count() as u64;
        let mut counts = ProjectCounts {
            records: records.clone().count() as u64,
            successes: count_with_status(Status::Success),
            failures: count_with_status(Status::Failure),
            unknown: count_with_status(Status::Unknown),
            retracted: records.clone().filter(|record| record.retracted).count() as u64,
            notes: self.notes.len() as u64,
            ..ProjectCounts::default()
        };
        for StoredEntry { run, record } in &self.entries {
            let Some(run) = run else { continue };
            counts.calls += run.usage.calls;
            counts.tokens += run.usage.prompt_tokens + run.usage.completion_tokens;
            let mode = counts.modes.entry(run.mode).or_default();
            mode.runs += 1;
            if let Some(record) = record.as_ref().filter(|record| run.get_trial_credit(record).is_some()) {
                mode.trials += 1;
                mode.successes += u64::from(record.outcome.status == Status::Success);
            }
        }
        counts
    }

    /// Returns the trials among the first `entry_count` entries.
    pub(crate) fn list_trials(&self, entry_count: usize) -> Vec<Trial> {
        let to_trial = |entry: &StoredEntry| {
            let run = entry.run.as_ref()?;
            let credit = run.get_trial_credit(entry.record.as_ref()?)? as f32;
            Some(Trial {
                number: run.trial?,
                at: run.at,
                task: embed_text(&run.task),
                mode: run.mode,
                credit,
            })
        };
        let mut trials: Vec<_> = self.entries[..entry_count].iter().filter_map(to_trial).collect();
        trials.sort_by_key(|trial| trial.number);
        trials
    }

    pub(crate) fn find_nearest_facts(&self, vector: &QuantizedVector, target_count: usize) -> Vec<Note> {
        let mut fact_notes: Vec<_> =
            self.notes.iter().filter(|note| is_retrieved_by_similarity(note)).cloned().collect();
        fact_notes.sort_by(|a, b| {
            embed_text(&b.text)
                .cosine_similarity(vector)
                .total_cmp(&embed_text(&a.text).cosine_similarity(vector))
        });
        fact_notes.truncate(target_count);
        fact_notes
    }

    /// Returns the ids that `query` finds among the first `entry_count` entries.
    pub(crate) fn find_record_ids(&self, query: &CandidateQuery<'_>, entry_count: usize) -> Vec<String> {
        let records = self.entries[..entry_count].iter().enumerate();
        let records = records.filter_map(|(index, entry)| Some((index, entry.record.as_deref()?)));
        let scope: Vec<_> = records
            .filter(|&(index, record)| {
                crate::record::is_servable(self.entries[index].run.as_deref(), record)
                    && labels::matches_filter(&record.tags, query.filter)
            })
            .map(|(index, record)| (index, record, RecordFeatures::from_record(record)))
            .collect();
        let partition_predicates: [fn(&Record) -> bool; 3] = [
            |record| record.get_successful_steps().is_some(),
            Record::is_failure,
            |record| record.get_successful_steps().is_none() && !record.is_failure(),
        ];
        let mut selected_indexes = BTreeSet::new();
        for (is_in_partition, target_count) in partition_predicates.into_iter().zip(query.nearest_counts) {
            let mut partition_records: Vec<_> =
                scope.iter().filter(|(_, record, _)| is_in_partition(record)).collect();
            partition_records.sort_by_cached_key(|(index, record, _)| {
                let similarity =
                    (f64::from(embed_text(&record.task).cosine_similarity(query.vector)) * 1e12) as i64;
                Reverse((similarity, &record.task, (!record.undated).then_some(record.at), *index))
            });
            // Each variant has a quota. The search continues, up to a limit, to replace the entries that
            // exceed it.
            let (mut visited, quota) = (Vec::new(), query.max_per_variant.max(target_count / 10));
            for duplicates in partition_records.chunk_by(|a, b| a.1.task == b.1.task) {
                let selected_count = take_per_variant(visited.iter().copied(), quota).count();
                if visited.len() < target_count
                    || selected_count < target_count / 3 && visited.len() < target_count * 4
                {
                    let bucket_entries = take_per_variant(
                        duplicates.iter().map(|duplicate| (duplicate.0, duplicate.2.hash_variant())),
                        8,
                    );
                    visited.extend(take_per_variant(bucket_entries.take(32), query.max_per_variant));
                }
            }
            selected_indexes.extend(take_per_variant(visited.iter().copied(), quota).map(|(index, _)| index));
            let get_time = |index: usize| {
                self.entries[index].record.as_ref().filter(|record| !record.undated).map(|record| record.at)
            };
            visited.sort_by_key(|&(index, _)| Reverse((get_time(index), index)));
            selected_indexes
                .extend(take_per_variant(visited.into_iter(), query.max_per_variant).map(|(index, _)| index));
        }
        for key in query.keys {
            let matching_records =
                scope.iter().rev().filter(|(.., features)| features.list_index_keys().contains(key));
            selected_indexes.extend(matching_records.take(query.max_per_key).map(|(index, ..)| index));
        }
        selected_indexes.into_iter().map(|index| self.entries[index].id().to_owned()).collect()
    }
}

fn take_per_variant(
    bucket_entries: impl Iterator<Item = (usize, u64)>,
    max_count: usize,
) -> impl Iterator<Item = (usize, u64)> {
    let mut variant_counts = BTreeMap::new();
    bucket_entries.filter(move |(_, variant)| {
        *variant_counts.entry(*variant).and_modify(|n| *n += 1).or_insert(1) <= max_count
    })
}

fn is_retrieved_by_similarity(note: &Note) -> bool {
    note.kind == NoteKind::Fact && note.paths.is_empty()
}
