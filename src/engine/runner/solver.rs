//! The fourth step of the loop: solving the task with a command, the model or a precedent.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    TaskRunner,
    command::{self, CommandOutput, StderrMode},
};
use crate::{
    engine::{SolverOptions, hint_generator::HintGenerator, started_run::StartedRun},
    error::{Error, ErrorCode},
    hint::{Precedent, PromptBuilder},
    llm::{ChatModel, ModelReply},
    privacy::echo,
    record::{ModelUsage, Record, Step},
    text::reasoning,
};

/// The kind of solver that answered a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "Solver")]
pub enum SolverKind {
    /// The caller's command.
    Command,
    /// The configured model.
    Model,
    /// The best-supported precedent.
    Precedent,
    /// The run's stored record, because the run was already finished.
    Stored,
}

/// The answer of a solver, which may be partial or missing.
pub(crate) struct SolverOutput {
    pub solver: SolverKind,
    /// The answer, without reasoning or any echo of the prompt.
    pub answer: Option<String>,
    pub precedent: Option<Precedent>,
    /// The command's exit status, if it determines the outcome.
    pub exit_status: Option<i32>,
    /// The model reached its token limit before the end of the answer.
    pub is_truncated: bool,
    pub usage: ModelUsage,
    pub warning: Option<String>,
    /// The error that stopped the solver.
    pub error: Option<Error>,
}

impl SolverOutput {
    fn new(solver: SolverKind) -> Self {
        Self {
            solver,
            answer: None,
            precedent: None,
            exit_status: None,
            is_truncated: false,
            usage: ModelUsage::default(),
            warning: None,
            error: None,
        }
    }

    /// Creates the output for a finished run from its stored `record`.
    pub(crate) fn from_stored_record(record: &Record) -> Self {
        Self { answer: Some(join_actions(&record.actions)), ..Self::new(SolverKind::Stored) }
    }
}

impl TaskRunner<'_> {
    /// Answers with the solver command if there is one, else with the model, else with a precedent.
    pub(crate) fn solve_task(&self, started_run: &StartedRun) -> SolverOutput {
        let HintGenerator { model, prompt_builder, .. } = &self.engine.hint_generator;
        match (self.options.command.first(), model) {
            (Some(program), _) => solve_with_command(program, started_run, self.options),
            (None, Some(model)) => solve_with_model(model, prompt_builder, started_run),
            (None, None) => solve_with_precedent(started_run, self.options),
        }
    }
}

fn solve_with_command(program: &str, started_run: &StartedRun, options: &SolverOptions) -> SolverOutput {
    let run_id = started_run.response.run.as_deref().unwrap_or_default();
    let timeout = options.solver_timeout.unwrap_or(options.timeout);
    let CommandOutput { output, status } = command::run_command(
        &options.command,
        &started_run.response.prompt,
        run_id,
        StderrMode::Relay,
        timeout,
    );
    let cause = match status.clone() {
        Ok(code) if options.no_outcome_statuses.contains(&code) => {
            Some(format!("exited with status {code}, which --no-verdict-status declares to be no verdict"))
        }
        Ok(code) if code != 0 && !options.exit_is_outcome => Some(format!(
            "exited with status {code}; pass --exit-is-outcome if that means that the task failed"
        )),
        status => status.err(),
    };
    let has_reasoning = reasoning::starts_with_think_tag(&output);
    let answer = if has_reasoning { reasoning::strip_reasoning_from_output(&output) } else { output };
    SolverOutput {
        answer: Some(answer).filter(|answer| cause.is_none() || !answer.trim().is_empty()),
        exit_status: status.ok().filter(|_| options.exit_is_outcome),
        error: cause.map(|cause| Error::new(ErrorCode::Solver, format!("the solver `{program}` {cause}"))),
        ..SolverOutput::new(SolverKind::Command)
    }
}

fn solve_with_model(
    model: &ChatModel,
    prompt_builder: &PromptBuilder,
    started_run: &StartedRun,
) -> SolverOutput {
    let mut usage = ModelUsage::default();
    let reply = model.request_reply(&mut usage, |shrink| {
        let prompt = prompt_builder.build_prompt(&started_run.evidence, started_run.hint.as_ref(), shrink)?;
        Ok(prompt_builder.build_answer_request(&prompt)?.into_pair())
    });
    let empty_output = SolverOutput { usage, ..SolverOutput::new(SolverKind::Model) };
    match reply {
        Ok(ModelReply { mut text, is_truncated }) => {
            echo::ServedPrompt::new(&started_run.response.prompt).strip_echoes(&mut text);
            echo::strip_blocks_from_output(&mut text);
            SolverOutput { answer: Some(text), is_truncated, ..empty_output }
        }
        Err(error) => SolverOutput { error: Some(error), ..empty_output },
    }
}

fn solve_with_precedent(started_run: &StartedRun, options: &SolverOptions) -> SolverOutput {
    let precedent = started_run.evidence.get_precedent();
    let needs_completion =
        options.check.is_some() && precedent.as_ref().is_some_and(|precedent| precedent.incomplete);
    let completed = needs_completion.then(|| started_run.evidence.get_complete_precedent()).flatten();
    let warning = completed
        .as_ref()
        .map(|_| "a look-up was left out of the answer, as the task does not give its argument".to_owned());
    let precedent = completed.or(precedent);
    let answer = precedent.as_ref().map(|precedent| join_actions(&precedent.steps));
    SolverOutput { answer, precedent, warning, ..SolverOutput::new(SolverKind::Precedent) }
}

fn join_actions(steps: &[Step]) -> String {
    steps.iter().map(|step| step.action.as_str()).collect::<Vec<_>>().join("\n")
}
