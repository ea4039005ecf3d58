//! The routes of the proxy. They run its memory operations within the server's limits, and relay the upstream
//! response unchanged. A request is forwarded even if memory is unavailable.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    body::{Body, Bytes},
    extract::State,
    http::{HeaderMap, HeaderValue},
    response::Response,
};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::time::timeout;

use super::{
    ServerState,
    limiter::{RequestPermit, WorkKind},
    middleware::{CachedKeyAuth, get_header},
    operations::PROJECT_HEADER,
};
use crate::{
    api::AccessGrant,
    error::{Error, ErrorCode, Result},
    json::parse_json,
    llm::ChatModel,
    proxy::{
        headers::{RUN_HEADER, STRIPPED_RESPONSE_HEADERS, parse_label_header, select_forwarded_headers},
        placeholders::{flag_placeholders, list_inserted_placeholders},
        protocols::chat_completions::CapturedResponse,
        turn::{ConversationTurn, TurnOptions},
    },
    record::ApiKeyRole,
};

/// Maximum time that the end of a response is delayed while the turn is stored.
const STORE_REPLY_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) async fn proxy_chat_completion(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
    Extension(permit): Extension<RequestPermit>,
    cached_key_auth: Option<Extension<CachedKeyAuth>>,
    headers: HeaderMap,
    body: Body,
) -> Result<Response> {
    grant.require_role(ApiKeyRole::Write)?;
    let model = require_upstream(&server)?;
    let options = TurnOptions {
        project: grant.resolve_project(&*server.service, get_header(&headers, PROJECT_HEADER))?,
        key: grant.key.clone(),
        run: get_header(&headers, RUN_HEADER).filter(|id| !id.is_empty()).map(str::to_owned),
        tags: parse_label_header(&headers, "x-afresh-tags")?,
        filter: parse_label_header(&headers, "x-afresh-filter")?,
    };
    let original_body = server.limiter.read_body(&permit, body).await?;

    let (shared_server, request) = (Arc::clone(&server), original_body.clone());
    let open_turn = move || {
        if cached_key_auth.is_some() {
            return Err(Error::new(
                ErrorCode::Store,
                "the store is unavailable: its API keys could not be read",
            ));
        }
        let Ok(request @ Value::Object(_)) = parse_json(&request) else { return Ok(None) };
        let Some((turn, begin_response, request)) =
            ConversationTurn::open(&*shared_server.service, options, request)?
        else {
            return Ok(None);
        };
        shared_server.metrics.record_prompt(&begin_response);
        shared_server.service.schedule_maintenance();
        Ok(Some((turn, begin_response.mode, Bytes::from(request.to_string()))))
    };
    let opened_turn = server.run_best_effort(server.config.memory_timeout, open_turn).await;
    let bypass_status = opened_turn.as_ref().err().map(|error| HeaderValue::from(error.code.http_status()));
    let opened_turn = opened_turn.ok().flatten();
    let request =
        opened_turn.as_ref().map_or_else(|| original_body.clone(), |(_, _, request)| request.clone());
    let placeholders = list_inserted_placeholders(&original_body, &request);
    let afresh_headers = opened_turn
        .iter()
        .flat_map(|(turn, mode, _)| [(RUN_HEADER, turn.run.as_str()), ("x-afresh-mode", mode.name())]);
    let afresh_headers: Vec<_> =
        afresh_headers.filter_map(|(name, value)| Some((name, HeaderValue::from_str(value).ok()?))).collect();
    let relay = ResponseRelay {
        server: Arc::clone(&server),
        _permit: permit,
        turn: opened_turn.map(|(turn, ..)| turn),
    };

    let upstream = model
        .forward_request("/chat/completions", select_forwarded_headers(&headers, &grant), Some(request))
        .await?;
    let mut response = flag_placeholders(relay.stream_response(upstream), &placeholders).await?;
    afresh_headers
        .into_iter()
        .chain(bypass_status.map(|status| ("x-afresh-bypassed", status)))
        .for_each(|(name, value)| drop(response.headers_mut().insert(name, value)));
    Ok(response)
}

pub(super) async fn proxy_model_list(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
    Extension(permit): Extension<RequestPermit>,
    headers: HeaderMap,
) -> Result<Response> {
    let upstream = require_upstream(&server)?
        .forward_request("/models", select_forwarded_headers(&headers, &grant), None)
        .await?;
    Ok(ResponseRelay { server, _permit: permit, turn: None }.stream_response(upstream))
}

fn require_upstream(server: &ServerState) -> Result<&ChatModel> {
    let message = "the proxy has no upstream model; start the server with --model and --base-url";
    server.upstream.as_ref().ok_or_else(|| Error::new(ErrorCode::Config, message))
}

impl ServerState {
    /// Runs a memory operation and waits at most `max_wait` for it. A failure is logged and counted as a
    /// bypass.
    async fn run_best_effort<T: Send + 'static>(
        &self,
        max_wait: Duration,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let work = async {
            self.limiter
                .run_blocking(&self.limiter.try_acquire_best_effort()?, WorkKind::NetworkBound, work)
                .await
        };
        let to_timeout_error = |_| {
            Err(Error::new(ErrorCode::TimedOut, format!("the memory operation timed out after {max_wait:?}")))
        };
        timeout(max_wait, work).await.unwrap_or_else(to_timeout_error).inspect_err(|error| {
            tracing::warn!(%error, "the proxy is continuing without memory");
            self.metrics.bypasses.inc();
        })
    }
}

/// Streams an upstream response to the client. If it is dropped while `turn` is set, the turn is released for
/// a retry.
struct ResponseRelay {
    server: Arc<ServerState>,
    _permit: RequestPermit,
    turn: Option<ConversationTurn>,
}

impl ResponseRelay {
    fn stream_response(self, upstream: reqwest::Response) -> Response {
        let (status, mut headers) = (upstream.status(), upstream.headers().clone());
        STRIPPED_RESPONSE_HEADERS.iter().for_each(|&name| drop(headers.remove(name)));
        let state = (self, Some(upstream), CapturedResponse::default());
        let chunks = stream::unfold(state, move |(mut relay, upstream, mut captured)| async move {
            let mut upstream = upstream?;
            let chunk = upstream.chunk().await.transpose();
            if let Some(Ok(chunk)) = chunk.as_ref().filter(|_| status.is_success() && relay.turn.is_some()) {
                captured.append_chunk(chunk);
            }
            // Store the turn before sending the last chunk, so that the client's next request finds it.
            let has_more = matches!(chunk, Some(Ok(_)));
            if !has_more || captured.is_done() {
                relay.finish_turn(std::mem::take(&mut captured)).await;
            }
            Some((chunk?, (relay, has_more.then_some(upstream), captured)))
        });
        let mut response = Response::new(Body::from_stream(chunks.fuse()));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }

    async fn finish_turn(&mut self, captured: CapturedResponse) {
        let Some(turn) = self.turn.take() else { return };
        let server = Arc::clone(&self.server);
        let store_turn = move || match captured.parse_message() {
            Some((reply, usage)) => {
                server.metrics.record_usage(usage);
                turn.store_reply(&*server.service, reply, usage)
            }
            None => turn.release_for_retry(&*server.service),
        };
        let _ = self
            .server
            .run_best_effort(STORE_REPLY_TIMEOUT.min(self.server.config.memory_timeout), store_turn)
            .await;
    }
}

impl Drop for ResponseRelay {
    fn drop(&mut self) {
        if let (Some(turn), Ok(runtime)) = (self.turn.take(), tokio::runtime::Handle::try_current()) {
            let (server, service) = (Arc::clone(&self.server), Arc::clone(&self.server.service));
            runtime.spawn(async move {
                server.run_best_effort(STORE_REPLY_TIMEOUT, move || turn.release_for_retry(&*service)).await
            });
        }
    }
}
