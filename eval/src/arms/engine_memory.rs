//! The record store of an arm: the afresh engine, used through its public API.

use std::collections::{BTreeMap, BTreeSet};

use afresh::{
    Config, Engine,
    engine::{Begin, BeginResponse, Finish, ForgetRequest, ListRequest, RecordSelection},
    error::ErrorCause,
    record::{Mode, ModeSource, Outcome, Status},
};

use super::{TaskInput, memory::MemoryContext};
use crate::{
    EvalResult,
    digest::sha256_hex,
    task_run::{ContextMetadata, TaskRun},
};

const PROJECT: &str = "experiment";

/// How the engine's mode is selected for each task.
#[derive(Clone, Copy, PartialEq)]
pub enum ModePolicy {
    /// Every task requests this mode.
    Fixed(Mode),
    /// The engine's selector chooses the mode.
    Selected,
    /// The selector chooses the mode, and each run's hint is stored and served again with that run's record.
    KeepingHints,
}

/// An engine, with the per-run state that the experiment tracks outside its store.
pub struct EngineMemory {
    engine: Engine,
    policy: ModePolicy,
    /// Hints by run id, under `ModePolicy::KeepingHints`. The engine never stores hints, so they are kept
    /// here.
    hints: BTreeMap<String, String>,
    /// The ids of the runs that were exposed to the planted rule.
    exposed_run_ids: BTreeSet<String>,
}

impl EngineMemory {
    /// Opens the store that `config` specifies.
    pub fn open(config: Config, policy: ModePolicy) -> EvalResult<Self> {
        Ok(Self {
            engine: Engine::new(config)?,
            policy,
            hints: BTreeMap::new(),
            exposed_run_ids: BTreeSet::new(),
        })
    }

    /// Returns the engine's context for `input`, and the stored hints of the served records. A held-out task
    /// is sent as a preview.
    pub fn build_context(&self, input: &TaskInput<'_>) -> EvalResult<(MemoryContext, Vec<&str>)> {
        let request = Begin {
            task: input.goal.to_owned(),
            at: Some(input.timestamp),
            mode: if let ModePolicy::Fixed(mode) = self.policy { Some(mode) } else { None },
            preview: input.run_id.is_none(),
            run: input.run_id.map(str::to_owned),
            ..Begin::default()
        };
        let response = self.begin_run(&request)?;
        let served_ids = || response.records.iter().map(|served_ids| &served_ids.record.id);
        let stored_hints = served_ids().filter_map(|id| self.hints.get(id)).map(String::as_str).collect();
        let stores_hint = self.policy == ModePolicy::KeepingHints && input.run_id.is_some();
        let metadata = ContextMetadata {
            mode: Some(response.mode),
            hint_failed: response.chosen == ModeSource::HintFailed,
            exposed: served_ids().chain(&response.evidence).any(|id| self.exposed_run_ids.contains(id)),
            kept_hint: response.hint.filter(|_| stores_hint),
            lessons: Vec::new(),
        };
        Ok((MemoryContext { prompt: response.prompt, usage: response.usage, metadata }, stored_hints))
    }

    /// Begins a run. If the model server fails, the engine falls back to records without a hint. That would
    /// make this arm equivalent to `records`, so it is returned as an error, as in a lesson-writing call.
    fn begin_run(&self, request: &Begin) -> EvalResult<BeginResponse> {
        let response = self.engine.begin(PROJECT, request)?;
        let cause = response.hint_error.as_ref().and_then(|error| error.cause);
        if response.chosen != ModeSource::HintFailed || cause == Some(ErrorCause::UnusableReply) {
            return Ok(response);
        }
        // Beginning an existing run reuses its mode, which is now `none`, so the run must be deleted.
        if let Some(run) = response.run {
            let select = RecordSelection::from_ids([run]);
            self.engine.forget_selection(PROJECT, ForgetRequest { select, ..ForgetRequest::default() })?;
        }
        // With no error, the hint failed in an earlier attempt that was interrupted.
        let Some(error) = response.hint_error else { return self.begin_run(request) };
        Err(format!("the call for a hint failed: {error}").into())
    }

    /// Finishes the run `id`. The call is idempotent, so an experiment can resume.
    pub fn record_run(&mut self, id: &str, run: &TaskRun) -> EvalResult<()> {
        let outcome = Outcome { score: run.score.score, ..Status::from(run.score.success).into() };
        let (actions, correction) = (run.steps.clone(), run.correction.clone());
        self.engine.finish(
            PROJECT,
            Finish { run: id.to_owned(), actions, outcome, correction, ..Finish::default() },
        )?;
        self.hints.extend(run.supplied.kept_hint.clone().map(|hint| (id.to_owned(), hint)));
        self.exposed_run_ids.extend(run.supplied.exposed.then(|| id.to_owned()));
        Ok(())
    }

    /// Returns a checksum of the store's statistics and of its listing of every record and run.
    pub fn compute_checksum(&self) -> EvalResult<String> {
        let listing = self
            .engine
            .list_records(PROJECT, ListRequest { limit: Some(usize::MAX), ..ListRequest::default() })?;
        Ok(sha256_hex(serde_json::to_vec(&(self.engine.get_stats(PROJECT)?, listing))?))
    }
}
