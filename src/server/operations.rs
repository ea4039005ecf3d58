//! Handlers for the API operations and MCP. Each parses the request and passes it to the service.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::Uri,
    response::{IntoResponse, Response},
};
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    ServerState,
    limiter::{RequestPermit, WorkKind},
    middleware::get_header,
    response,
};
use crate::{
    api::{AccessGrant, ApiResponse, ListProjectsRequest, RequestEnvelope},
    error::{Error, ErrorCode, Result},
    mcp::McpCaller,
    record::ApiKeyRole,
};

/// Header that selects the project on routes whose body follows another protocol (MCP and the proxy).
pub(super) const PROJECT_HEADER: &str = "x-afresh-project";

/// The caller's permissions.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Access")]
pub(super) struct AccessResponse {
    /// Name of the API key, if the server requires one.
    key: Option<String>,
    /// Role of the API key.
    role: ApiKeyRole,
    /// Default project for requests that specify none.
    project: String,
    /// Projects that the key can access. For an unrestricted key, every project that contains data.
    projects: Vec<String>,
    /// Whether a model generates hints, in which case each hint costs a model call.
    model: bool,
}

pub(super) async fn execute_operation(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
    Extension(permit): Extension<RequestPermit>,
    uri: Uri,
    body: Body,
) -> Result<Response> {
    let op = uri.path().trim_start_matches("/v1/").to_owned();
    crate::api::find_operation(&op).map_err(|error| Error::new(ErrorCode::NotFound, error.message))?;
    let body = server.limiter.read_body(&permit, body).await?;
    let is_large = body.len() > 64 << 10;
    let parse = move || Ok(RequestEnvelope::parse_for_operation(&op, &body));
    let RequestEnvelope { id, project, request } = if is_large {
        server.limiter.run_blocking(&permit, WorkKind::CpuBound, parse).await?
    } else {
        parse()?
    };

    let validated = request
        .and_then(|request| Ok((grant.resolve_project(&*server.service, project.as_deref())?, request)));
    let (project, request) = match validated {
        Ok(validated) => validated,
        Err(error) => return Ok(response::build_api_response(id.as_ref(), &Err::<(), _>(error))),
    };
    let kind = match request.get_default_role() {
        _ if request.may_call_remote_server(&server.service.get_info()) => WorkKind::NetworkBound,
        ApiKeyRole::Read => WorkKind::CpuBound,
        _ => WorkKind::ProjectWrite(&project.clone()),
    };
    let shared_server = Arc::clone(&server);
    let work = move || {
        let ServerState { service, metrics, .. } = &*shared_server;
        let result = grant
            .authorize_request(request, &**service, &project)
            .and_then(|request| service.execute(&project, request));
        match &result {
            Ok(ApiResponse::Begin(response)) => metrics.record_prompt(response),
            Ok(ApiResponse::RunTask(attempt)) => metrics.record_prompt(&attempt.begin_response),
            _ => {}
        }
        service.schedule_maintenance();
        Ok(response::build_api_response(id.as_ref(), &result))
    };
    server.limiter.run_blocking(&permit, kind, work).await
}

pub(super) async fn get_access(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
    Extension(permit): Extension<RequestPermit>,
) -> Response {
    let service = Arc::clone(&server.service);
    let access = server.limiter.run_blocking(&permit, WorkKind::CpuBound, move || {
        let project = grant.resolve_project(&*service, None)?;
        let AccessGrant { key, role, mut projects } = grant;
        if projects.is_empty() {
            projects = service.call(&project, ListProjectsRequest)?;
        }
        Ok(AccessResponse { key, role, project, projects, model: service.get_info().has_model })
    });
    response::build_api_response(None, &access.await)
}

pub(super) async fn handle_mcp_request(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
    Extension(permit): Extension<RequestPermit>,
    request: Request,
) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let project = grant.resolve_project(&*server.service, get_header(&parts.headers, PROJECT_HEADER))?;
    parts.extensions.insert(McpCaller { grant, project });
    let body = Body::from(server.limiter.read_body(&permit, body).await?);
    Ok(server.mcp.handle(Request::from_parts(parts, body)).await.into_response())
}
