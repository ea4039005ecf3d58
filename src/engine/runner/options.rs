//! The options of `run-task` that only a local caller can set.

use std::time::Duration;

use crate::error::{Error, ErrorCode};

/// Options for solving and checking a task. They cannot be set through a JSON request.
#[derive(Clone, Debug)]
pub struct SolverOptions {
    /// A program and its arguments. It gets the prompt on standard input and prints its actions.
    pub command: Vec<String>,
    /// A shell command that gets the answer on standard input, and whose exit status determines the outcome.
    pub check: Option<String>,
    /// The solver command's exit status determines the outcome.
    pub exit_is_outcome: bool,
    /// The maximum number of attempts.
    pub max_attempts: u32,
    /// The default timeout of each command.
    pub timeout: Duration,
    /// The timeout of the solver command.
    pub solver_timeout: Option<Duration>,
    /// The timeout of the check.
    pub check_timeout: Option<Duration>,
    /// A shell command that undoes a failed attempt before the next one.
    pub reset: Option<String>,
    /// Exit statuses of the check or the solver that mean neither success nor failure.
    pub no_outcome_statuses: Vec<i32>,
    /// Record the solving command's changes to the git working tree around the current directory.
    pub records_diff: bool,
    /// Apply an answer that is a patch to the git working tree, before the check runs.
    pub applies_patch: bool,
    /// If the store or the embedder fails, solve and check without memory.
    pub fails_open: bool,
}

impl Default for SolverOptions {
    fn default() -> Self {
        Self {
            command: Vec::new(),
            check: None,
            exit_is_outcome: false,
            max_attempts: 1,
            timeout: Duration::from_secs(1800),
            solver_timeout: None,
            check_timeout: None,
            reset: None,
            no_outcome_statuses: Vec::new(),
            records_diff: true,
            applies_patch: false,
            fails_open: false,
        }
    }
}

impl SolverOptions {
    /// Returns true if the task continues without memory after `error`.
    pub(crate) fn tolerates_error(&self, error: &Error) -> bool {
        self.fails_open
            && matches!(
                error.code,
                ErrorCode::Store | ErrorCode::Damaged | ErrorCode::Busy | ErrorCode::Embedder | ErrorCode::Io
            )
    }
}
