//! Records a run incrementally, for a proxy or a hook that keeps no state between calls.
//!
//! Such a run is looked up by its thread key, and its record is not served while it is in progress.

use requests::{EntryRequest, EntryResponse};
use update::{PreviousStepsUpdate, RunUpdate};

use super::{
    Begin, BeginResponse, Engine, build_not_found_error, recorder::update_entry_run,
    task_preparer::build_blank_record,
};
use crate::{
    admission::AdmittedValue,
    error::{Error, ErrorCode, Result},
    limits,
    record::{HistoryEntry, LabelMap, Outcome, OutcomeSource, Record, Run, Step, labels, time},
    store::StoredEntry,
};

/// Reads and updates the live runs of one project.
pub(crate) struct LiveRunTracker<'a> {
    pub engine: &'a Engine,
    pub project: &'a str,
}

impl LiveRunTracker<'_> {
    /// Returns true if `task`, after admission, equals the task of `run`.
    fn is_task_of(&self, task: &str, run: &Run) -> bool {
        let admitted = Record { task: task.to_owned(), ..build_blank_record(run) };
        self.engine.config.admission.admit_record(admitted).is_ok_and(|admitted| admitted.task == run.task)
    }

    /// Returns the run and the record that `request` identifies.
    pub(crate) fn get_entry(&self, request: &EntryRequest) -> Result<EntryResponse> {
        let StoredEntry { run, record } = match request {
            EntryRequest::Id(id) => self.engine.get_entry(self.project, id)?,
            EntryRequest::Thread(thread) => self.get_thread_entry(thread)?,
        };
        Ok(EntryResponse {
            run: run.map(AdmittedValue::into_inner),
            record: record.map(AdmittedValue::into_inner),
        })
    }

    /// Returns the entry of the latest run on `thread`. It is empty if there is none.
    fn get_thread_entry(&self, thread: &str) -> Result<StoredEntry> {
        self.engine.store.read(|reader| reader.get_latest_thread_entry(self.project, thread))
    }

    /// Detaches the latest run from `thread` and returns it, so that two identical conversations get
    /// different runs.
    pub(crate) fn take_thread(&self, thread: &str) -> Result<Option<Run>> {
        if self.get_thread_entry(thread)?.is_empty() {
            return Ok(None);
        }
        self.engine.store.write(|writer| {
            update_entry_run(writer, writer.get_latest_thread_entry(self.project, thread)?, |run| {
                run.thread = None
            })
        })
    }

    /// Sets the thread key of the run `id`.
    pub(crate) fn set_thread(&self, id: &str, thread: String) -> Result<()> {
        self.engine.recorder.update_run(self.project, id, |run| run.thread = Some(thread))
    }

    /// Adds `tags` to `run` and its record, and `filter` to `run`. A value that differs from the stored one
    /// is a conflict, because the request may belong to another customer.
    fn add_labels(&self, run: Run, mut tags: LabelMap, mut filter: LabelMap) -> Result<Run> {
        [&mut tags, &mut filter]
            .into_iter()
            .try_for_each(|labels| self.engine.config.admission.admit_labels(labels))?;
        if labels::matches_filter(&run.tags, &tags) && labels::matches_filter(&run.filter, &filter) {
            return Ok(run);
        }
        let merge_labels = |labels: &mut LabelMap, added_labels: &LabelMap| {
            *labels = added_labels.clone().into_iter().chain(std::mem::take(labels)).collect();
            let format_conflict =
                || format!("the run {:?} has other tags or another filter; use another run id", run.id);
            labels::matches_filter(labels, added_labels)
                .then_some(())
                .ok_or_else(|| Error::new(ErrorCode::Conflict, format_conflict()))?;
            limits::LABEL_COUNT.check_amount(labels.len())
        };
        self.engine.store.write(|writer| {
            let entry = writer.get_entry(&run.project, &run.id)?;
            let mut stored =
                entry.run.ok_or_else(|| build_not_found_error(&run.project, &run.id))?.into_inner();
            let mut record = entry.record.map(AdmittedValue::into_inner);
            merge_labels(&mut stored.tags, &tags).and(merge_labels(&mut stored.filter, &filter))?;
            record.iter_mut().try_for_each(|record| merge_labels(&mut record.tags, &tags))?;
            let (stored, record) =
                (AdmittedValue::from_stored(stored), record.map(AdmittedValue::from_stored));
            writer.put_entry(Some(&stored), record.as_ref()).map(|()| stored.into_inner())
        })
    }

    /// Returns the memory block of a run again, with the same mode and records and a regenerated hint.
    pub(crate) fn resume_run(&self, run: Run) -> Result<BeginResponse> {
        self.engine.begin(self.project, &build_retry_request(run))
    }

    /// Applies `update` to the run `id` and returns its record. Steps that arrive after `finish` or an
    /// outcome are ignored, because the outcome would then apply to them too.
    pub(crate) fn append_progress(&self, id: &str, update: RunUpdate) -> Result<Record> {
        let RunUpdate { previous_steps, steps, paths, usage, thread, invalidates_check, is_final } = update;
        let admitted = self.engine.recorder.admit_partial_record(Record {
            actions: steps,
            paths,
            ..Record::default()
        })?;
        let admit_steps = |actions| {
            self.engine
                .recorder
                .admit_partial_record(Record { actions, ..Record::default() })
                .map(|record| record.actions)
        };
        let admit_observation = |text: String, build_update: fn(String) -> PreviousStepsUpdate| {
            let observation =
                admit_steps(vec![Step::with_observation("-", text)])?.pop().and_then(|step| step.observation);
            Result::<_>::Ok(observation.map_or(PreviousStepsUpdate::Keep, build_update))
        };
        let previous_steps = match previous_steps {
            PreviousStepsUpdate::Resync(steps) => PreviousStepsUpdate::Resync(admit_steps(steps)?),
            PreviousStepsUpdate::SetObservation(text) => {
                admit_observation(text, PreviousStepsUpdate::SetObservation)?
            }
            PreviousStepsUpdate::RepeatTask(text) => {
                admit_observation(text, PreviousStepsUpdate::RepeatTask)?
            }
            other => other,
        };
        let result = self.engine.recorder.update_entry(self.project, id, |run, record| {
            let run = run.ok_or_else(|| build_not_found_error(self.project, id))?;
            run.usage += usage;
            run.thread = thread.or(run.thread.take());
            let is_checked = record.outcome.source == OutcomeSource::Verifier && record.correction.is_empty();
            if run.finished.is_none() && (!record.is_verified() || invalidates_check && is_checked) {
                previous_steps.apply_to(&mut record.actions);
                record.actions.extend(admitted.actions);
                limits::STEP_COUNT.check_amount(record.actions.len())?;
                for path in admitted.paths {
                    let is_new =
                        !record.paths.contains(&path) && record.paths.len() < limits::LABEL_COUNT.max;
                    record.paths.extend(is_new.then_some(path));
                }
                record.thoughts_kept |= admitted.thoughts_kept;
                (record.own_answer, record.outcome) = (!is_final, Default::default());
            }
            Ok(true)
        });
        Ok(result?.1)
    }

    /// Sets the `outcome` of a check of the first `step_count` steps, unless the run now has a different
    /// number of steps or is already verified.
    pub(crate) fn set_check_outcome(&self, id: &str, step_count: usize, outcome: Outcome) -> Result<()> {
        let outcome =
            self.engine.recorder.admit_partial_record(Record { outcome, ..Record::default() })?.outcome;
        let result = self.engine.recorder.update_entry(self.project, id, |_, record| {
            let is_current = !record.is_verified() && record.actions.len() == step_count;
            if is_current {
                record.replace_outcome(HistoryEntry {
                    outcome,
                    judged_at: Some(time::now()),
                    ..Default::default()
                });
            }
            Ok(is_current)
        });
        result.map(drop)
    }
}

/// Returns the request that begins `run` again, for its memory block only.
fn build_retry_request(run: Run) -> Begin {
    let Run { id, task, context, tags, paths, conditions, filter, .. } = run;
    Begin {
        run: Some(id),
        task,
        context,
        tags,
        paths,
        conditions,
        filter,
        block_only: true,
        ..Begin::default()
    }
}

mod file_context;
pub(crate) mod requests;
mod turn;
pub(crate) mod update;
