//! The requests with which the proxy and the hooks drive a live run.

use super::update::{PreviousStepsUpdate, RunUpdate};
use crate::{
    engine::{Begin, BeginResponse},
    record::{Outcome, Record, Run, Step},
};

/// Looks up a run and its record.
#[derive(Clone, Debug)]
pub(crate) enum EntryRequest {
    /// By id.
    Id(String),
    /// The latest run with this thread key.
    Thread(String),
}

/// A run and its record. Both are `None` if there is no match.
pub(crate) struct EntryResponse {
    pub run: Option<Run>,
    pub record: Option<Record>,
}

/// Detaches the latest run from `thread` and returns it.
#[derive(Clone, Debug)]
pub(crate) struct TakeThreadRequest {
    pub thread: String,
}

/// Sets the thread key of `run`.
#[derive(Clone, Debug)]
pub(crate) struct SetThreadRequest {
    pub run: String,
    pub thread: String,
}

/// Returns the memory block of `run` again.
#[derive(Clone, Debug)]
pub(crate) struct ResumeRunRequest {
    pub run: Run,
}

/// Returns the memory for the next reply in a conversation.
#[derive(Clone, Debug)]
pub(crate) struct OpenTurnRequest {
    /// The conversation's run. If it is `None`, `begin` begins one.
    pub run: Option<Run>,
    /// The conversation's first request, and the tags and the filter to add to the run.
    pub begin: Begin,
    /// The steps that follow that request.
    pub steps: Vec<Step>,
}

/// The memory for one turn. It may contain a hint.
pub(crate) struct OpenTurnResponse {
    pub begin_response: BeginResponse,
    /// The update that makes the stored steps match the conversation.
    pub history: PreviousStepsUpdate,
    /// The block to insert before the task.
    pub task_block: String,
    /// The block to append to the last message.
    pub state_block: String,
}

/// Applies `update` to `run`, and returns its record.
#[derive(Clone, Debug)]
pub(crate) struct UpdateRunRequest {
    pub run: String,
    pub update: RunUpdate,
}

/// Stores the `outcome` of a check of the first `step_count` steps of `run`.
#[derive(Clone, Debug)]
pub(crate) struct CheckOutcomeRequest {
    pub run: String,
    pub step_count: usize,
    pub outcome: Outcome,
}

/// Returns the memory block for a file that the agent opened during `run`.
#[derive(Clone, Debug)]
pub(crate) struct FileContextRequest {
    pub run: Run,
    pub path: String,
    /// The files opened before. Records and notes that match one of them have already been served.
    pub earlier_paths: Vec<String>,
}
