//! The result of one `run-task` attempt: extracts steps from the solver's answer and evaluates the outcome.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    check::{self, CheckResult},
    command::{self, CommandOutput, StderrMode},
    edits::EditTracker,
    solver::SolverOutput,
    worktree,
};
use crate::{
    conversation::{AgentOutput, parse_output},
    engine::{BeginResponse, SolverKind, SolverOptions},
    error::{Error, ErrorCode, Result},
    hint::{Precedent, find_unfilled_slot},
    record::{Outcome, Record, Status, Step},
    text::source::is_patch,
};

pub(crate) const TRUNCATED_ANSWER_WARNING: &str = "the answer was cut short at `model.max_tokens`";
const STORED_ANSWER_WARNING: &str =
    "the run was finished before, so the answer is its stored steps, redacted and one per line";

/// The result of one attempt at a task. It contains the hint, so it has no `Debug` and must not be logged.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Attempt")]
pub struct RunTaskResponse {
    /// The records, hint and prompt for the task.
    #[serde(flatten)]
    pub begin_response: BeginResponse,
    /// The answer, if there was one.
    pub answer: Option<String>,
    /// The kind of solver that produced the answer.
    pub solver: SolverKind,
    /// The precedent that the answer was taken from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precedent: Option<Precedent>,
    /// The answer contains a slot or a placeholder. It was not checked, and must be completed before use.
    pub incomplete: bool,
    /// The outcome of the attempt.
    pub outcome: Outcome,
    /// Whether the attempt counts as a trial for the selector.
    pub trial: bool,
    /// The attempt number, starting at 1.
    pub attempt: u32,
    /// The attempt failed in the same way as an earlier one, so no further attempt is made.
    pub stuck: bool,
    /// The record of the attempt. It was stored unless `begin_response.run` is `None`. If there is no record,
    /// the run is still open.
    #[serde(skip)]
    pub record: Option<Record>,
    /// The error of the solver or the check. The outcome is then unknown.
    #[serde(skip)]
    pub error: Option<Error>,
}

impl RunTaskResponse {
    pub(crate) fn new(mut begin_response: BeginResponse, solution: SolverOutput) -> Self {
        let SolverOutput { solver, answer, precedent, usage, warning, error, is_truncated, .. } = solution;
        begin_response.usage += usage;
        let is_prompt_echo = solver == SolverKind::Model && answer.as_deref() == Some("");
        let answer_warning = is_prompt_echo
            .then_some("the model only repeated its prompt, which is not stored")
            .or(is_truncated.then_some(TRUNCATED_ANSWER_WARNING))
            .or((solver == SolverKind::Stored).then_some(STORED_ANSWER_WARNING));
        begin_response.warning = begin_response.warning.or(answer_warning.map(str::to_owned)).or(warning);
        let outcome = Outcome::default();
        Self {
            begin_response,
            answer,
            solver,
            incomplete: precedent.as_ref().is_some_and(|precedent| precedent.incomplete),
            precedent,
            outcome,
            trial: false,
            attempt: 1,
            stuck: false,
            record: None,
            error,
        }
    }

    pub(crate) fn add_warning(&mut self, warning: Option<String>) {
        let warnings: Vec<_> = self.begin_response.warning.take().into_iter().chain(warning).collect();
        self.begin_response.warning = Some(warnings.join("; ")).filter(|joined| !joined.is_empty());
    }

    /// Returns the value of `write_result`. If it is an error that `options` tolerates, adds a warning and
    /// returns `None`.
    pub(crate) fn handle_write_result<T>(
        &mut self,
        options: &SolverOptions,
        write_result: Result<T>,
    ) -> Result<Option<T>> {
        match write_result {
            Err(error) if options.tolerates_error(&error) => {
                self.add_warning(Some(format!("the result was not stored: {error}")));
                Ok(None)
            }
            write_result => write_result.map(Some),
        }
    }

    /// Returns the steps that the solver took on `task`, or `None` if it gave no answer and changed no file.
    pub(crate) fn collect_steps(
        &mut self,
        task: &Record,
        edit_tracker: &mut EditTracker,
    ) -> Option<Vec<Step>> {
        let mut output = self.answer.as_deref().map(parse_output).unwrap_or_default();
        let AgentOutput { is_transcript, progress_line_count, .. } = output;
        if let Some(cause) = output.error.take() {
            let message = format!("the solver reported an error{}", check::quote_output(&cause));
            self.error.get_or_insert(Error::new(ErrorCode::Solver, message));
        }
        let (steps, has_edits) = edit_tracker.collect_steps(output, task.matched.is_log());
        if !has_edits && !is_transcript {
            self.incomplete |= steps
                .iter()
                .any(|step| find_unfilled_slot(&step.action, &self.begin_response.prompt, task).is_some());
        }
        self.add_warning(
            self.incomplete
                .then(|| "the answer holds a slot or a placeholder that must be filled in".to_owned()),
        );
        self.add_warning(
            (progress_line_count > 0)
                .then(|| format!("{progress_line_count} progress lines of the output were not stored")),
        );
        self.add_warning(edit_tracker.warning.take());
        (self.answer.is_some() || has_edits).then_some(steps)
    }

    /// Determines the outcome from the solver's `exit_status` and then from the check. The status is unknown
    /// if neither determines it.
    pub(crate) fn evaluate_outcome(&self, exit_status: Option<i32>, options: &SolverOptions) -> CheckResult {
        let build_result =
            |status, detail: &str| CheckResult { outcome: check::build_outcome(status, detail), error: None };
        let build_error_result = |message| CheckResult {
            outcome: Outcome::default(),
            error: Some(Error::new(ErrorCode::Solver, message)),
        };
        if let Some(code @ 1..) = exit_status {
            return build_result(Status::Failure, &format!("the solver exited with status {code}"));
        }
        let input = match self.answer.as_deref() {
            Some(answer) if answer.ends_with('\n') => answer.to_owned(),
            Some(answer) => format!("{answer}\n"),
            None if options.check.is_none() && !options.applies_patch => {
                return build_result(Status::Unknown, "");
            }
            None => {
                return build_error_result(
                    "there is no precedent, so no answer to check; name a model with --model, or give a \
                 command after --"
                        .to_owned(),
                );
            }
        };
        let run_id = self.begin_response.run.as_deref().unwrap_or_default();
        let patch = options.applies_patch.then(|| parse_output(&input).steps.pop()).flatten();
        match patch
            .filter(|step| is_patch(&step.action))
            .map(|patch| apply_patch(&patch.action, options.timeout))
        {
            None if options.applies_patch => {
                return build_error_result(
                    "the answer is not a patch, so --apply cannot apply it".to_owned(),
                );
            }
            Some(CommandOutput { status: Err(cause), .. }) => {
                return build_error_result(format!("`git apply` {cause}"));
            }
            Some(CommandOutput { status: Ok(1..), output }) => return build_result(Status::Failure, &output),
            _ => {}
        }
        match &options.check {
            Some(command) => {
                let timeout = options.check_timeout.unwrap_or(options.timeout);
                check::run_check(command, &input, run_id, timeout, &options.no_outcome_statuses)
            }
            None => build_result(exit_status.map_or(Status::Unknown, |_| Status::Success), ""),
        }
    }
}

/// Applies `patch` atomically at the root of the working tree, to which its paths are relative.
fn apply_patch(patch: &str, timeout: Duration) -> CommandOutput {
    let root = worktree::find_repository_root().unwrap_or_else(|| ".".into());
    let mut git_command = ["git", "-C", &root.to_string_lossy(), "apply"].map(str::to_owned).to_vec();
    if !patch.contains("\n ") {
        git_command.push("--unidiff-zero".to_owned());
    }
    command::run_command(&git_command, patch, "", StderrMode::Capture, timeout)
}
