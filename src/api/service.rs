//! The interface through which front ends reach a memory.

use super::{ApiRequest, ApiResponse, TypedRequest, operations};
use crate::{engine::Engine, error::Result};

/// Executes API requests. Every call blocks.
pub(crate) trait MemoryService: Send + Sync {
    /// Executes `request` in `project`. It does not authorize the request; see `AccessGrant`.
    fn execute(&self, project: &str, request: ApiRequest) -> Result<ApiResponse>;

    /// Returns the settings that front ends depend on.
    fn get_info(&self) -> ServiceInfo<'_>;

    /// Starts any background maintenance that is due. A long-running front end calls this after each request.
    fn schedule_maintenance(&self);
}

/// The settings of a [`MemoryService`] that front ends depend on.
pub(crate) struct ServiceInfo<'a> {
    /// The project of requests that name none.
    pub default_project: &'a str,
    /// The default size of the memory block, in characters.
    pub memory_budget: usize,
    /// A language model writes the hints.
    pub has_model: bool,
    /// The language model evaluates runs that finish without an outcome.
    pub judges_runs: bool,
    /// Embedding a text waits for a server.
    pub has_remote_embedder: bool,
}

impl dyn MemoryService + '_ {
    /// Executes `request` in `project`, and returns the response type of its operation.
    pub(crate) fn call<R: TypedRequest>(&self, project: &str, request: R) -> Result<R::Response> {
        let response = self.execute(project, request.into())?;
        Ok(R::extract_response(response).expect("a service answers with the variant of the request"))
    }
}

impl MemoryService for Engine {
    fn execute(&self, project: &str, request: ApiRequest) -> Result<ApiResponse> {
        operations::dispatch_request(self, project, request)
    }

    fn get_info(&self) -> ServiceInfo<'_> {
        let config = self.get_config();
        ServiceInfo {
            default_project: &config.project,
            memory_budget: config.hint.budget,
            has_model: self.get_model().is_some(),
            judges_runs: config.model.judge,
            has_remote_embedder: self.get_embedder().is_remote(),
        }
    }

    fn schedule_maintenance(&self) {
        self.spawn_index_refresh();
    }
}
