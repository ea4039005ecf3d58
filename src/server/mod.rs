//! The HTTP server: routes for the API operations, the dashboard, MCP and the chat proxy, behind shared
//! middleware.

mod health;
mod limiter;
mod listen;
mod metrics;
mod middleware;
mod openapi;
mod operations;
mod proxy_routes;
mod response;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    Router,
    http::header::CONTENT_TYPE,
    middleware::from_fn_with_state,
    routing::{any, get, post},
};
pub(crate) use listen::run_server;
use parking_lot::Mutex;
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};

use crate::{api::MemoryService, dashboard, limits, llm::ChatModel, mcp::McpServer, record::ApiKey};

/// Listen address and limits of the HTTP server.
#[derive(Clone, Debug)]
pub(crate) struct ServerConfig {
    /// Listen address. A non-loopback address requires API keys.
    pub listen: SocketAddr,
    /// Host names that clients may use, in addition to `localhost` and IP addresses. Setting any requires API
    /// keys.
    pub hosts: Vec<String>,
    /// Maximum number of concurrent requests. Additional requests receive status 429.
    pub max_requests: u16,
    /// Timeout for a client to send a request, or to read a chunk of the response.
    pub client_timeout: Duration,
    /// How long the proxy waits for retrieval and hint generation before forwarding the request without
    /// memory.
    pub memory_timeout: Duration,
    /// Whether MCP serves generated hints.
    pub mcp_hints: bool,
}

impl ServerConfig {
    /// Returns true if the server listens on loopback and allows no extra host names.
    fn is_local_only(&self) -> bool {
        self.listen.ip().is_loopback() && self.hosts.is_empty()
    }
}

/// State shared by all route handlers.
struct ServerState {
    service: Arc<dyn MemoryService>,
    /// The model that the proxy forwards to.
    upstream: Option<ChatModel>,
    config: ServerConfig,
    limiter: limiter::RequestLimiter,
    metrics: metrics::ServerMetrics,
    /// The most recently read API keys, used when the store is unavailable.
    cached_keys: Mutex<Arc<Vec<ApiKey>>>,
    health_probe_lock: Arc<tokio::sync::Mutex<()>>,
    mcp: StreamableHttpService<McpServer, NeverSessionManager>,
}

impl ServerState {
    fn new(service: Arc<dyn MemoryService>, upstream: Option<ChatModel>, config: ServerConfig) -> Self {
        let tools = McpServer { service: Arc::clone(&service), hints: config.mcp_hints };
        // MCP is stateless, so any server instance can answer any request. The middleware has checked `Host`.
        let stateless = StreamableHttpServerConfig::default().with_legacy_session_mode(false);
        let mcp_config = stateless
            .with_json_response(true)
            .disable_allowed_hosts()
            .with_max_request_body_bytes(limits::LINE_BYTES.max);
        Self {
            mcp: StreamableHttpService::new(move || Ok(tools.clone()), Arc::default(), mcp_config),
            limiter: limiter::RequestLimiter::new(&config),
            metrics: metrics::ServerMetrics::new(),
            cached_keys: Mutex::default(),
            health_probe_lock: Arc::default(),
            service,
            upstream,
            config,
        }
    }

    fn build_router(self: Arc<Self>) -> Router {
        let authenticated = Router::new()
            .route("/v1/{op}", post(operations::execute_operation))
            .route("/v1/access", get(operations::get_access))
            .route("/v1/chat/completions", post(proxy_routes::proxy_chat_completion))
            .route("/v1/models", get(proxy_routes::proxy_model_list))
            .route("/mcp", any(operations::handle_mcp_request))
            .route("/metrics", get(metrics::get_metrics))
            .route_layer(from_fn_with_state(Arc::clone(&self), middleware::authenticate_request));
        let mut router = authenticated
            .route("/health", get(health::get_health))
            .route("/openapi.json", get(async || response::build_json_response(&openapi::build_document())));
        for (path, content_type, content) in dashboard::STATIC_FILES {
            router = router.route(path, get(async move || ([(CONTENT_TYPE, content_type)], content)));
        }
        router
            .fallback(response::handle_unknown_route)
            .method_not_allowed_fallback(response::handle_wrong_method)
            .layer(from_fn_with_state(Arc::clone(&self), middleware::handle_request))
            .with_state(self)
    }
}
