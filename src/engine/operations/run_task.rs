//! The `run-task` operation: runs the whole task loop, with retries.

use schemars::JsonSchema;
use serde::Deserialize;

use super::begin::Begin;
use crate::{
    engine::{
        Engine,
        runner::{TaskRunner, attempt::RunTaskResponse, options::SolverOptions},
    },
    error::Result,
};

/// Runs a task with the model or from a precedent. It has the fields of [`Begin`], and cannot name a command.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(transparent)]
pub(crate) struct RunTaskRequest(pub Begin);

impl Engine {
    /// Runs the task loop for `request` and returns the last attempt. Calls `on_attempt` after each attempt.
    pub fn run_task(
        &self,
        project: &str,
        request: &Begin,
        options: &SolverOptions,
        on_attempt: impl FnMut(&RunTaskResponse),
    ) -> Result<RunTaskResponse> {
        TaskRunner::new(self, project, request, options)?.run_attempts(on_attempt)
    }
}
