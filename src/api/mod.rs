//! What every front end uses: the table of operations, the service that executes them, the JSON envelope and
//! authorization.

mod access;
mod envelope;
mod operations;
mod service;
mod unique_keys;

pub(crate) use access::AccessGrant;
pub use envelope::ResponseEnvelope;
pub(crate) use envelope::{ErrorBody, RequestEnvelope, deserialize_fields};
pub use operations::OPERATIONS;
pub(crate) use operations::{
    ApiRequest, ApiResponse, ListKeysRequest, ListProjectsRequest, TypedRequest, find_operation,
};
pub(crate) use service::{MemoryService, ServiceInfo};

// Front ends import the request and response types from here, and never the engine.
pub(crate) use crate::engine::Begin;
pub(crate) use crate::engine::{
    BeginResponse, CheckActionRequest, Finish, FinishResponse, ListNotesRequest, ListRequest,
    NextStepsRequest, OutcomeRequest, get_check_outcome,
    live_run::{
        requests::{
            CheckOutcomeRequest, EntryRequest, EntryResponse, FileContextRequest, OpenTurnRequest,
            OpenTurnResponse, ResumeRunRequest, SetThreadRequest, TakeThreadRequest, UpdateRunRequest,
        },
        update::{PreviousStepsUpdate, RunUpdate},
    },
};
