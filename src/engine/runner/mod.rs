//! Solves and checks a task for `run-task`: the solver, the check, retries, and the solver's edits.

pub(crate) mod attempt;
pub(crate) mod check;
pub(crate) mod command;
pub(crate) mod edits;
pub(crate) mod options;
pub(crate) mod solver;
pub(crate) mod worktree;

use attempt::{RunTaskResponse, TRUNCATED_ANSWER_WARNING};
use check::CheckResult;
use edits::EditTracker;
use options::SolverOptions;
use solver::{SolverKind, SolverOutput};

use super::{
    Engine,
    operations::{
        begin::{Begin, BeginResponse},
        finish::FinishResponse,
        outcome::OutcomeRequest,
    },
    recorder::SolverAnswer,
    retriever::repeated_failure::is_same_failure,
    started_run::StartedRun,
    task_loop,
};
use crate::{
    error::{Error, ErrorCode, Result},
    record::{Outcome, Record, Status},
};

/// Runs the attempts at one task.
pub(crate) struct TaskRunner<'a> {
    engine: &'a Engine,
    project: &'a str,
    request: &'a Begin,
    options: &'a SolverOptions,
    edit_tracker: EditTracker,
}

/// An attempt whose answer has been stored, if there is one, but not yet checked.
pub(crate) struct UncheckedAttempt {
    response: RunTaskResponse,
    /// The state of the stored record, or `None` if no record was stored.
    stored: Option<FinishResponse>,
    /// The solver's exit status, if it determines the outcome.
    exit_status: Option<i32>,
    is_truncated: bool,
}

impl<'a> TaskRunner<'a> {
    /// Fails if the shell cannot parse `options.check`.
    pub(crate) fn new(
        engine: &'a Engine,
        project: &'a str,
        request: &'a Begin,
        options: &'a SolverOptions,
    ) -> Result<Self> {
        options.check.as_deref().map_or(Ok(()), check::validate_check_syntax)?;
        let edit_tracker = match options.records_diff && !options.command.is_empty() && !request.preview {
            true => EditTracker::with_worktree(engine.config.store_location().ok().as_deref()),
            false => EditTracker::default(),
        };
        Ok(Self { engine, project, request, options, edit_tracker })
    }

    /// Repeats the task until an attempt does not fail, repeats an earlier failure, or is the last allowed.
    pub(crate) fn run_attempts(
        mut self,
        mut on_attempt: impl FnMut(&RunTaskResponse),
    ) -> Result<RunTaskResponse> {
        let mut failures: Vec<Record> = Vec::new();
        loop {
            let mut attempt = self.run_attempt(&failures)?;
            let failure =
                attempt.record.clone().filter(|record| record.is_failure() && record.outcome.is_verified());
            attempt.attempt = failures.len() as u32 + 1;
            attempt.stuck = failure
                .as_ref()
                .is_some_and(|last| failures.iter().any(|earlier| is_same_failure(earlier, last)));
            on_attempt(&attempt);
            match failure {
                Some(failure) if attempt.attempt < self.options.max_attempts && !attempt.stuck => {
                    failures.push(failure)
                }
                _ => return Ok(attempt),
            }
            if let Some(Err(error)) =
                self.options.reset.as_deref().map(|reset| check::run_reset(reset, self.options.timeout))
            {
                return Ok(RunTaskResponse { error: Some(error), ..attempt });
            }
        }
    }

    fn run_attempt(&mut self, failures: &[Record]) -> Result<RunTaskResponse> {
        let add_attempt_suffix = |id: &String| match failures.len() {
            0 => id.clone(),
            failure_count => format!("{id}.{}", failure_count + 1),
        };
        let request =
            Begin { run: self.request.run.as_ref().map(add_attempt_suffix), ..self.request.clone() };
        let failure_ids: Vec<_> = failures.iter().map(|failure| failure.id.clone()).collect();
        let started_run = match task_loop::start_run(self.engine, self.project, &request, &failure_ids) {
            Err(error) if self.options.tolerates_error(&error) => {
                StartedRun::without_store(self.engine, self.project, &request, failures.last(), &error)?
            }
            started_run => started_run?,
        };
        if let (Some(id), Some(_)) = (&request.run, &started_run.response.run)
            && let Some((record, trial)) = self.find_completed_record(id)?
        {
            let attempt =
                RunTaskResponse::new(started_run.response, SolverOutput::from_stored_record(&record));
            return Ok(RunTaskResponse {
                outcome: record.outcome.clone(),
                trial,
                record: Some(record),
                ..attempt
            });
        }
        self.edit_tracker.begin_attempt(self.options.reset.is_some());
        task_loop::complete_run(self, started_run)
    }

    /// Returns the record of the run `id` if a retry need not solve it again, and whether it is a trial. A
    /// run that lacks the requested outcome is solved again, because its stored answer is redacted.
    fn find_completed_record(&self, id: &str) -> Result<Option<(Record, bool)>> {
        let entry = self.engine.get_entry(self.project, id)?;
        let (Some(run), Some(record)) = (entry.run, entry.record) else { return Ok(None) };
        let requires_outcome = self.options.check.is_some() || self.options.exit_is_outcome;
        let is_completed = run.finished.is_some() && (record.outcome.is_verified() || !requires_outcome);
        let trial = run.get_trial_credit(&record).is_some();
        Ok(is_completed.then(|| (record.into_inner(), trial)))
    }

    /// Converts `output` to steps, and stores them as the record of `task`.
    pub(crate) fn store_attempt(
        &mut self,
        begin_response: BeginResponse,
        task: Record,
        output: SolverOutput,
    ) -> Result<UncheckedAttempt> {
        let Self { engine, project, options, .. } = *self;
        let SolverOutput { exit_status, is_truncated, usage, .. } = output;
        let mut response = RunTaskResponse::new(begin_response, output);
        let record =
            response.collect_steps(&task, &mut self.edit_tracker).map(|actions| Record { actions, ..task });
        if response.incomplete && (options.check.is_some() || options.applies_patch || exit_status == Some(0))
        {
            let message = "the answer holds a slot or a placeholder, so it was not checked and has no \
                           outcome; complete it, or give a solver after --";
            response.error.get_or_insert(Error::new(ErrorCode::Solver, message));
        }
        let mut stored = None;
        match (&response.begin_response.run.clone(), record) {
            // The caller has yet to complete a precedent, so its run stays open.
            (Some(_), _) if response.incomplete && response.solver == SolverKind::Precedent => {}
            (Some(run), Some(record)) => {
                let is_complete = response.error.is_none();
                let requires_outcome = response.solver != SolverKind::Command || !is_complete;
                let answer =
                    SolverAnswer { steps: record.actions.clone(), requires_outcome, is_complete, usage };
                let written = engine.recorder.store_answer(project, run, answer);
                let (finish_response, stored_record) =
                    response.handle_write_result(options, written)?.unzip();
                (stored, response.record) = (finish_response, stored_record.or(Some(record)));
            }
            (Some(run), None) if usage.calls > 0 => {
                response.handle_write_result(options, engine.recorder.add_usage(project, run, usage))?;
            }
            (None, record) if !self.request.preview => response.record = record,
            _ => {}
        }
        Ok(UncheckedAttempt { response, stored, exit_status, is_truncated })
    }

    /// Runs the check and stores its outcome, unless the solver failed.
    pub(crate) fn check_attempt(&self, attempt: UncheckedAttempt) -> Result<RunTaskResponse> {
        let UncheckedAttempt { mut response, stored, exit_status, is_truncated } = attempt;
        if response.error.is_some() {
            return Ok(response);
        }
        let CheckResult { mut outcome, error } = response.evaluate_outcome(exit_status, self.options);
        response.error = error;
        if is_truncated && outcome.status == Status::Failure {
            let message =
                format!("{TRUNCATED_ANSWER_WARNING}, so the failed check is not stored as an outcome");
            (response.error, outcome) = (Some(Error::new(ErrorCode::Model, message)), Outcome::default());
        }
        let written = stored.map(|stored| match outcome == Outcome::default() {
            true if response.error.is_some() => Ok(stored),
            true => self.engine.evaluate_if_configured(self.project, stored),
            false => {
                let (run, outcome, at) = (stored.run, Some(outcome.clone()), self.request.at);
                self.engine.set_outcome(
                    self.project,
                    OutcomeRequest { run, outcome, at, ..OutcomeRequest::default() },
                )
            }
        });
        if let Some(stored) = response.handle_write_result(self.options, written.transpose())?.flatten() {
            (outcome, response.trial) = (stored.outcome, stored.trial);
            response.add_warning(stored.warning);
        }
        response.record.iter_mut().for_each(|record| record.outcome.clone_from(&outcome));
        Ok(RunTaskResponse { outcome, ..response })
    }
}
