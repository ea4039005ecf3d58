//! The `run-task` command.

use super::{CliSession, args::RunTaskArgs, output, process, render};
use crate::{
    api::ResponseEnvelope,
    engine::{Begin, SolverOptions},
    error::Result,
    json::to_json_line,
    record::Status,
};

pub(crate) fn run_task_command(session: &CliSession, arguments: RunTaskArgs) -> Result<u8> {
    let RunTaskArgs { task, check, .. } = arguments;
    if check.as_ref().is_some_and(|check| check.trim().is_empty()) {
        return Err(crate::error::Error::invalid_input(
            "--check is empty and would pass any answer; pass a command or omit --check",
        ));
    }
    let solver_options = SolverOptions {
        command: arguments.command,
        check,
        exit_is_outcome: arguments.exit_is_outcome,
        max_attempts: arguments.attempts,
        timeout: arguments.timeout,
        solver_timeout: arguments.solver_timeout,
        check_timeout: arguments.check_timeout,
        reset: arguments.reset,
        no_outcome_statuses: arguments.no_verdict_status,
        records_diff: !arguments.no_diff,
        applies_patch: arguments.apply,
        fails_open: arguments.fail_open,
    };
    solve_and_print(session, &task.into_begin_request()?, &solver_options)
}

/// Runs the task and prints each attempt as text, or only the last attempt with `--json`.
pub(crate) fn solve_and_print(
    session: &CliSession,
    request: &Begin,
    solver_options: &SolverOptions,
) -> Result<u8> {
    process::install_signal_handlers();
    let (mut runs, mut print_result) = (Vec::new(), Ok(true));
    let last_attempt = session.engine.run_task(session.project(), request, solver_options, |attempt| {
        runs.extend(attempt.begin_response.run.clone());
        if !session.printer.json && print_result.is_ok() {
            print_result =
                output::print_stdout(&render::format_attempt(attempt, solver_options.max_attempts));
        }
    })?;
    print_result?;
    if session.printer.json {
        #[derive(serde::Serialize)]
        struct RunTaskOutput<'a, T> {
            #[serde(flatten)]
            last_attempt: &'a T,
            runs: Vec<String>,
        }
        output::print_stdout(&to_json_line(&ResponseEnvelope::new(
            None,
            Some(&RunTaskOutput { last_attempt: &last_attempt, runs }),
            last_attempt.error.as_ref(),
        )))?;
    }
    Ok(match &last_attempt.error {
        Some(error) => {
            output::print_diagnostic(error);
            error.code.exit_status()
        }
        None => {
            u8::from(last_attempt.outcome.status == Status::Failure && last_attempt.outcome.is_verified())
        }
    })
}
