//! Runs the user's shell commands: the check that determines the outcome, and the reset between attempts.

use std::time::Duration;

use super::command::{self, CommandOutput, StderrMode};
use crate::{
    error::{Error, ErrorCode, Result},
    privacy::secrets,
    record::{Outcome, Status},
    text,
    text::excerpt::{ExcerptFocus, select_excerpt, select_line_excerpt},
};

/// The characters of a check's output that are kept as the outcome's detail.
const MAX_DETAIL_CHARS: usize = 8000;
/// The characters of a command's output that an error message quotes.
const MAX_QUOTED_CHARS: usize = 300;

/// The result of a check. If it determined no outcome, the status is unknown and `error` has the cause.
pub(crate) struct CheckResult {
    pub outcome: Outcome,
    pub error: Option<Error>,
}

/// Runs the shell command `command` on `input`. An exit status in `no_outcome_statuses` determines no
/// outcome.
pub(crate) fn run_check(
    command: &str,
    input: &str,
    run_id: &str,
    timeout: Duration,
    no_outcome_statuses: &[i32],
) -> CheckResult {
    let CommandOutput { output, status } = run_shell(command, input, run_id, timeout);
    let cause = match status {
        Ok(code) if !no_outcome_statuses.contains(&code) => {
            return CheckResult { outcome: build_outcome(Status::from(code == 0), &output), error: None };
        }
        Ok(code) => format!("exited with status {code}, which --no-verdict-status declares to be no verdict"),
        Err(cause) => cause,
    };
    let error = Error::new(ErrorCode::Check, format!("the check {cause}{}", quote_output(&output)));
    CheckResult { outcome: build_outcome(Status::Unknown, &output), error: Some(error) }
}

/// Runs the shell command `command` on `input`, and returns the outcome of the run `run_id`: the status from
/// its exit status, and the detail from its output.
pub(crate) fn get_check_outcome(
    command: &str,
    input: &str,
    run_id: &str,
    timeout: Duration,
) -> Result<Outcome> {
    let CheckResult { outcome, error } = run_check(command, input, run_id, timeout, &[]);
    error.map_or(Ok(outcome), Err)
}

/// Runs the shell command that undoes a failed attempt.
pub(crate) fn run_reset(command: &str, timeout: Duration) -> Result<()> {
    let CommandOutput { output, status } = run_shell(command, "", "", timeout);
    let cause = match status {
        Ok(0) => return Ok(()),
        Ok(code) => format!("exited with status {code}"),
        Err(cause) => cause,
    };
    Err(Error::new(
        ErrorCode::Solver,
        format!("the --reset command {cause}, so no further attempt was made{}", quote_output(&output)),
    ))
}

/// Rejects a `command` that the shell cannot parse, whose exit status would count as a failure of every task.
pub(crate) fn validate_check_syntax(command: &str) -> Result<()> {
    let shell = ["sh", "-n", "-c", command].map(str::to_owned);
    match command::run_command(&shell, "", "", StderrMode::Capture, Duration::from_secs(60)) {
        CommandOutput { status: Ok(1..), output } => Err(Error::invalid_input(format!(
            "the check is not a valid shell command; correct its syntax{}",
            quote_output(&output)
        ))),
        _ => Ok(()),
    }
}

fn run_shell(command: &str, input: &str, run_id: &str, timeout: Duration) -> CommandOutput {
    command::run_command(
        &["sh", "-c", command].map(str::to_owned),
        input,
        run_id,
        StderrMode::Capture,
        timeout,
    )
}

/// Returns an outcome whose detail is the part of `output` that reports errors.
pub(crate) fn build_outcome(status: Status, output: &str) -> Outcome {
    // Redaction comes first, since half a secret would not be recognised.
    let unstyled = text::strip_ansi_escapes(output);
    let detail = select_excerpt(
        secrets::redact_secrets(unstyled.trim()).as_ref(),
        MAX_DETAIL_CHARS,
        &ExcerptFocus::default(),
    )
    .into_owned();
    Outcome { detail: Some(detail).filter(|detail| !detail.is_empty()), ..status.into() }
}

/// Returns `: ` and a one-line excerpt of `output`, or an empty string if `output` is blank.
pub(crate) fn quote_output(output: &str) -> String {
    match select_line_excerpt(&secrets::redact_secrets(&text::strip_ansi_escapes(output)), MAX_QUOTED_CHARS) {
        excerpt if excerpt.is_empty() => excerpt,
        excerpt => format!(": {}", text::escape_unprintable(&excerpt)),
    }
}
