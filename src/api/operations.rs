//! The table of operations: the name, role, request type, response type and engine method of each.

use schemars::{Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::Value;

use super::{ServiceInfo, deserialize_fields};
use crate::{
    engine::{
        self, Engine, SolverOptions,
        live_run::{LiveRunTracker, requests as live},
    },
    error::{Error, Result},
    record::{ApiKey, ApiKeyRole, Record, Run, enum_parse},
};

/// An entry in [`OPERATIONS`].
#[derive(Clone, Copy)]
pub struct OperationSpec {
    /// The name used in the `op` field and in the URL path.
    pub name: &'static str,
    /// The minimum role required by default. See `AccessGrant::authorize_request` for the exceptions.
    pub role: ApiKeyRole,
    /// Returns the request schema from the first generator and the response schema from the second.
    pub(crate) schemas: fn(&mut SchemaGenerator, &mut SchemaGenerator) -> (Schema, Schema),
}

/// Returns the operation called `name`, or an error if there is none.
pub(crate) fn find_operation(name: &str) -> Result<OperationSpec> {
    enum_parse::parse_choice("op", name, &OPERATIONS, |operation| operation.name)
        .map_err(Error::invalid_input)
}

/// The request type of one operation.
pub(crate) trait TypedRequest: Into<ApiRequest> {
    /// The response type of that operation.
    type Response;

    /// Returns `None` if `response` belongs to another operation.
    fn extract_response(response: ApiResponse) -> Option<Self::Response>;
}

/// Lists the API keys of the store, in any project.
#[derive(Debug)]
pub(crate) struct ListKeysRequest;

/// Lists the non-empty projects of the store.
#[derive(Debug)]
pub(crate) struct ListProjectsRequest;

/// Generates the request and response enums and their dispatch. A `named` operation can be sent as JSON. An
/// `unnamed` one can only be constructed by a front end.
macro_rules! operations {
    (
        |$engine:ident, $project:ident, $request:ident|
        named { $($role:ident $name:literal $variant:ident($input:ty) -> $output:ty = $call:expr;)* }
        unnamed { $($role2:ident $variant2:ident($input2:ty) -> $output2:ty = $call2:expr;)* }
    ) => {
        /// A request for any operation.
        #[derive(Debug)]
        #[allow(clippy::large_enum_variant, reason = "one short-lived value exists per request")]
        pub(crate) enum ApiRequest {
            $($variant($input),)*
            $($variant2($input2),)*
        }

        /// The response to any operation. It does not implement `Debug`, because it may contain a hint.
        #[derive(Serialize)]
        #[serde(untagged)]
        #[allow(clippy::large_enum_variant, reason = "one short-lived value exists per request")]
        pub(crate) enum ApiResponse {
            $($variant($output),)*
            $(#[serde(skip)] $variant2($output2),)*
        }

        /// Every operation that can be sent as JSON.
        pub const OPERATIONS: [OperationSpec; [$($name),*].len()] = [$(OperationSpec {
            name: $name,
            role: ApiKeyRole::$role,
            schemas: |requests, responses| {
                (requests.subschema_for::<$input>(), responses.subschema_for::<$output>())
            },
        }),*];

        impl ApiRequest {
            /// Deserializes `fields` as a request for the operation `name`.
            pub(super) fn parse(name: &str, fields: Value) -> Result<Self> {
                match find_operation(name)?.name {
                    $($name => deserialize_fields(fields).map(Self::$variant),)*
                    _ => unreachable!("`find_operation` returns only names in `OPERATIONS`"),
                }
            }

            /// Returns the minimum role that the request's operation requires by default.
            pub(crate) fn get_default_role(&self) -> ApiKeyRole {
                match self {
                    $(Self::$variant(_) => ApiKeyRole::$role,)*
                    $(Self::$variant2(_) => ApiKeyRole::$role2,)*
                }
            }
        }

        pub(super) fn dispatch_request(
            $engine: &Engine,
            $project: &str,
            request: ApiRequest,
        ) -> Result<ApiResponse> {
            match request {
                $(ApiRequest::$variant($request) => $call.map(ApiResponse::$variant),)*
                $(ApiRequest::$variant2($request) => $call2.map(ApiResponse::$variant2),)*
            }
        }

        $(impl_typed_request!($variant, $input, $output);)*
        $(impl_typed_request!($variant2, $input2, $output2);)*
    };
}

macro_rules! impl_typed_request {
    ($variant:ident, $input:ty, $output:ty) => {
        impl From<$input> for ApiRequest {
            fn from(request: $input) -> Self {
                Self::$variant(request)
            }
        }

        impl TypedRequest for $input {
            type Response = $output;

            fn extract_response(response: ApiResponse) -> Option<$output> {
                if let ApiResponse::$variant(response) = response { Some(response) } else { None }
            }
        }
    };
}

operations! {
    |engine, project, request|
    named {
        Write "begin" Begin(engine::Begin) -> engine::BeginResponse =
            engine.begin(project, &request);
        Write "finish" Finish(engine::Finish) -> engine::FinishResponse =
            engine.finish(project, request);
        Write "outcome" Outcome(engine::OutcomeRequest) -> engine::FinishResponse =
            engine.set_outcome(project, request);
        Write "run-task" RunTask(engine::RunTaskRequest) -> engine::RunTaskResponse =
            run_task(engine, project, &request.0);
        Write "record" Record(engine::RecordRequest) -> engine::RecordResponse =
            engine.add_record(project, request.record);
        Read "search" Search(engine::SearchRequest) -> engine::SearchResponse =
            engine.search_records(project, request);
        Read "next-steps" NextSteps(engine::NextStepsRequest) -> engine::NextStepsResponse =
            engine.suggest_next_steps(project, request);
        Read "check-action" CheckAction(engine::CheckActionRequest) -> engine::CheckActionResponse =
            engine.check_action(project, request);
        Read "dead-ends" DeadEnds(engine::DeadEndsRequest) -> engine::DeadEndsResponse =
            engine.list_dead_ends(project, &request);
        Read "show" Show(engine::ShowRequest) -> engine::ShowResponse =
            engine.show_record(project, &request);
        Read "list" List(engine::ListRequest) -> engine::ListResponse =
            engine.list_records(project, request);
        Read "stats" Stats(engine::StatsRequest) -> engine::StatsResponse =
            { let engine::StatsRequest {} = request; engine.get_stats(project) };
        Read "explain" Explain(engine::ExplainRequest) -> engine::ExplainResponse =
            engine.explain_task(project, request);
        Read "report" Report(engine::ReportRequest) -> engine::ReportResponse =
            engine.build_report(project, &request);
        Read "trace" Trace(engine::TraceRequest) -> engine::TraceResponse =
            engine.trace_lineage(project, request);
        Write "retract" Retract(engine::RetractRequest) -> engine::RetractResponse =
            engine.retract_selection(project, request);
        Admin "forget" Forget(engine::ForgetRequest) -> engine::ForgetResponse =
            engine.forget_selection(project, request);
        Write "note-add" AddNote(engine::AddNoteRequest) -> engine::NoteResponse =
            engine.add_note(project, request);
        Write "note-edit" EditNote(engine::EditNoteRequest) -> engine::NoteResponse =
            engine.edit_note(project, request);
        Write "note-remove" RemoveNote(engine::RemoveNoteRequest) -> engine::NoteResponse =
            engine.remove_note(project, &request);
        Read "note-list" ListNotes(engine::ListNotesRequest) -> engine::ListNotesResponse =
            engine.list_notes(project, &request);
    }
    unnamed {
        Write Judge(engine::JudgeRequest) -> engine::FinishResponse =
            engine.evaluate_record(project, &request.run);
        Read Entry(live::EntryRequest) -> live::EntryResponse =
            LiveRunTracker { engine, project }.get_entry(&request);
        Write TakeThread(live::TakeThreadRequest) -> Option<Run> =
            LiveRunTracker { engine, project }.take_thread(&request.thread);
        Write SetThread(live::SetThreadRequest) -> () =
            LiveRunTracker { engine, project }.set_thread(&request.run, request.thread);
        Write ResumeRun(live::ResumeRunRequest) -> engine::BeginResponse =
            LiveRunTracker { engine, project }.resume_run(request.run);
        Write OpenTurn(live::OpenTurnRequest) -> live::OpenTurnResponse =
            LiveRunTracker { engine, project }.open_turn(request);
        Write UpdateRun(live::UpdateRunRequest) -> Record =
            LiveRunTracker { engine, project }.append_progress(&request.run, request.update);
        Write CheckOutcome(live::CheckOutcomeRequest) -> () =
            LiveRunTracker { engine, project }
                .set_check_outcome(&request.run, request.step_count, request.outcome);
        Write FileContext(live::FileContextRequest) -> String =
            LiveRunTracker { engine, project }.get_file_context(request);
        Admin ListKeys(ListKeysRequest) -> Vec<ApiKey> =
            { let ListKeysRequest = request; engine.list_keys() };
        Admin ListProjects(ListProjectsRequest) -> Vec<String> =
            { let ListProjectsRequest = request; engine.list_projects() };
    }
}

impl ApiRequest {
    /// Returns the id of the run or record that the request refers to. Requests with the same id are executed
    /// in order.
    pub(crate) fn get_target_id(&self) -> Option<&str> {
        match self {
            Self::Begin(request) | Self::RunTask(engine::RunTaskRequest(request)) => request.run.as_deref(),
            Self::Finish(request) => Some(&request.run),
            Self::Outcome(request) => Some(&request.run),
            Self::Record(request) => request.record.id.as_deref(),
            Self::Show(request) => Some(&request.record),
            Self::NextSteps(request) => request.run.as_deref(),
            Self::Explain(request) => request.run.as_deref(),
            _ => None,
        }
    }

    /// Returns true if executing the request may wait for a model server or a remote embedder.
    pub(crate) fn may_call_remote_server(&self, info: &ServiceInfo<'_>) -> bool {
        let calls_model = match self {
            Self::Begin(_) | Self::RunTask(_) => true,
            Self::Finish(_) => info.judges_runs,
            Self::Show(request) => request.closely,
            _ => false,
        };
        let embeds = matches!(
            self,
            Self::Begin(_)
                | Self::RunTask(_)
                | Self::Search(_)
                | Self::NextSteps(_)
                | Self::Explain(_)
                | Self::CheckAction(_)
                | Self::Record(_)
                | Self::AddNote(_)
                | Self::EditNote(_)
        );
        calls_model && info.has_model || embeds && info.has_remote_embedder
    }
}

/// Runs the task with the model or from a precedent. An API request cannot supply a solver command.
fn run_task(engine: &Engine, project: &str, request: &engine::Begin) -> Result<engine::RunTaskResponse> {
    let mut attempt = engine.run_task(project, request, &SolverOptions::default(), |_| {})?;
    match (attempt.error.take(), &attempt.begin_response.run) {
        (Some(error), Some(run)) => {
            Err(Error::new(error.code, format!("{error} (the run {run} stays open)")))
        }
        (error, _) => error.map_or(Ok(attempt), Err),
    }
}
