//! Writes runs and their records. Each method is one write transaction.

use std::sync::Arc;

use jiff::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::{
    build_not_found_error,
    operations::finish::FinishResponse,
    task_preparer::{PreparedTask, into_record_or_blank},
};
use crate::{
    admission::{AdmissionPolicy, AdmittedValue},
    error::{Error, ErrorCode, Result},
    limits,
    record::{ModelUsage, Record, Run, Step},
    store::{Store, StoreWriter, StoredEntry},
};

/// The steps that a solver produced.
pub(crate) struct SolverAnswer {
    pub steps: Vec<Step>,
    /// The record is not served until it has an outcome.
    pub requires_outcome: bool,
    /// The solver ran to completion. If false, the run can still be finished.
    pub is_complete: bool,
    pub usage: ModelUsage,
}

/// Stores runs, and changes a run together with its record so that its trial stays consistent.
pub(crate) struct RunRecorder {
    pub store: Arc<Store>,
    pub admission: AdmissionPolicy,
}

impl RunRecorder {
    /// Stores a new run or, if `is_retry`, adds the usage of `run` to the stored run. Returns false if the id
    /// or a source record was changed concurrently.
    pub(crate) fn store_run(&self, run: Run, task: &PreparedTask, is_retry: bool) -> Result<bool> {
        if is_retry && run.usage == ModelUsage::default() {
            return Ok(true);
        }
        self.store.write(|writer| {
            let entry = writer.get_entry(&run.project, &run.id)?;
            let source_row_ids = writer
                .get_row_ids(&run.project, &run.list_source_ids().map(String::as_str).collect::<Vec<_>>())?;
            if entry.is_empty() == is_retry || source_row_ids.contains(&None) {
                return Ok(false);
            }
            let added_usage = run.usage;
            let mut run =
                entry.run.map_or(Run { usage: ModelUsage::default(), ..run }, |stored| stored.into_inner());
            run.usage += added_usage;
            let run = self.admission.admit_run(run)?;
            writer.store_embedding(&run.project, task.record.get_matched_text(), &task.vector)?;
            let (records, calls) = (run.shown.len(), added_usage.calls);
            tracing::debug!(mode = %run.mode, records, calls, "began a run");
            writer.put_run(&run).map(|()| true)
        })
    }

    /// Stores the answer of a `run-task` solver, replacing any earlier answer that has no external outcome.
    pub(crate) fn store_answer(
        &self,
        project: &str,
        id: &str,
        answer: SolverAnswer,
    ) -> Result<(FinishResponse, Record)> {
        let submitted = self.admit_partial_record(Record { actions: answer.steps, ..Record::default() })?;
        self.update_entry(project, id, |run, record| {
            let run = run.filter(|run| run.finished.is_none() || !record.outcome.is_verified());
            let run = run.ok_or_else(|| build_already_finished_error(id))?;
            run.finished = answer.is_complete.then(|| compute_fingerprint(&submitted, None));
            run.usage += answer.usage;
            (record.actions, record.thoughts_kept, record.own_answer) =
                (submitted.actions, submitted.thoughts_kept, answer.requires_outcome);
            Ok(true)
        })
    }

    /// Adds `usage` to the usage of the run `id`.
    pub(crate) fn add_usage(&self, project: &str, id: &str, usage: ModelUsage) -> Result<()> {
        self.update_run(project, id, |run| run.usage += usage)
    }

    /// Adds the records `ids` to the lineage of `run`. Returns false, and adds none, if one has been erased.
    pub(crate) fn add_sources<'a>(&self, run: &Run, ids: impl Iterator<Item = &'a String>) -> Result<bool> {
        let is_new = |run: &Run, id: &str| run.list_source_ids().all(|source| source != id);
        let new_ids: Vec<_> = ids.map(String::as_str).filter(|id| is_new(run, id)).collect();
        if new_ids.is_empty() {
            return Ok(true);
        }
        self.store.write(|writer| {
            if writer.get_row_ids(&run.project, &new_ids)?.contains(&None) {
                return Ok(false);
            }
            let add_ids = |run: &mut Run| {
                for id in new_ids {
                    if is_new(run, id) {
                        run.evidence.push(id.to_owned());
                    }
                }
            };
            update_entry_run(writer, writer.get_entry(&run.project, &run.id)?, add_ids).map(|_| true)
        })
    }

    /// Applies `update` to the run `id`, if it still exists.
    pub(crate) fn update_run(&self, project: &str, id: &str, update: impl FnOnce(&mut Run)) -> Result<()> {
        self.store.write(|writer| update_entry_run(writer, writer.get_entry(project, id)?, update).map(drop))
    }

    /// Applies admission to a record that has no id, project or task. Call it before taking the write lock.
    pub(crate) fn admit_partial_record(&self, partial_record: Record) -> Result<Record> {
        let [id, project, task] = ["-"; 3].map(str::to_owned);
        Ok(self.admission.admit_record(Record { id, project, task, ..partial_record })?.into_inner())
    }

    /// Calls `update` on the run and the record `id` in a write transaction, and stores them if it returns
    /// true. `update` must insert only admitted data.
    pub(crate) fn update_entry(
        &self,
        project: &str,
        id: &str,
        update: impl FnOnce(Option<&mut Run>, &mut Record) -> Result<bool>,
    ) -> Result<(FinishResponse, Record)> {
        if !self.store.exists() {
            return Err(build_not_found_error(project, id));
        }
        self.store.write(|writer| {
            let entry = writer.get_entry(project, id)?;
            let mut run = entry.run.clone().map(AdmittedValue::into_inner);
            let open_run = entry.run.as_ref().filter(|_| entry.record.is_none());
            let inherited_retractions = open_run.map(|run| run.retractions.clone()).unwrap_or_default();
            let mut record = into_record_or_blank(entry).ok_or_else(|| build_not_found_error(project, id))?;
            record.retractions.extend(inherited_retractions);
            let changed = update(run.as_mut(), &mut record)?;
            record.steps_missing &= record.actions.is_empty();
            let (run, record) = (run.map(AdmittedValue::from_stored), AdmittedValue::from_stored(record));
            if changed {
                limits::RECORD_BYTES.check_amount(record.count_text_bytes())?;
                writer.put_entry(run.as_ref(), Some(&record))?;
            }
            let (outcome, trial) =
                (record.outcome.clone(), run.is_some_and(|run| run.get_trial_credit(&record).is_some()));
            tracing::debug!(status = %outcome.status, changed, trial, "stored a record");
            let revision = record.compute_revision();
            Ok((
                FinishResponse { run: id.to_owned(), outcome, revision, changed, trial, warning: None },
                record.into_inner(),
            ))
        })
    }
}

pub(crate) fn update_entry_run(
    writer: &StoreWriter<'_>,
    entry: StoredEntry,
    update: impl FnOnce(&mut Run),
) -> Result<Option<Run>> {
    let Some(mut run) = entry.run.map(AdmittedValue::into_inner) else { return Ok(None) };
    update(&mut run);
    let run = AdmittedValue::from_stored(run);
    writer.put_run(&run).map(|()| Some(run.into_inner()))
}

pub(crate) fn compute_fingerprint(partial_record: &Record, at: Option<Timestamp>) -> String {
    let content = serde_json::to_vec(&(
        &partial_record.actions,
        &partial_record.outcome,
        &partial_record.correction,
        at,
    ));
    format!("{:016x}", xxh3_64(&content.unwrap_or_default()))
}

pub(crate) fn build_already_finished_error(id: &str) -> Error {
    let remedy = "use `outcome` to revise its outcome, or begin a new run for another attempt";
    Error::new(ErrorCode::Conflict, format!("{id:?} is already finished with different content; {remedy}"))
}
