//! Prometheus metrics. Label values come from fixed sets, so they never contain user text.

use std::{sync::Arc, time::Duration};

use axum::{
    Extension,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::ServerState;
use crate::{
    api::{AccessGrant, BeginResponse, OPERATIONS},
    error::{Error, ErrorCode, Result},
    record::ModelUsage,
};

type MetricLabel = (&'static str, &'static str);

pub(super) struct ServerMetrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    request_seconds: Family<[MetricLabel; 1], Histogram, fn() -> Histogram>,
    in_flight: Gauge,
    runs: Family<[MetricLabel; 1], Counter>,
    calls: Counter,
    tokens: Counter,
    /// Number of times that the proxy continued without memory.
    pub bypasses: Counter,
}

impl ServerMetrics {
    pub(crate) fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("afresh"),
            requests: Family::default(),
            request_seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.001, 2.0, 16))
            }),
            in_flight: Gauge::default(),
            runs: Family::default(),
            calls: Counter::default(),
            tokens: Counter::default(),
            bypasses: Counter::default(),
        };
        metrics.registry.register("requests", "Requests answered", metrics.requests.clone());
        metrics.registry.register(
            "request_seconds",
            "Time until the response started",
            metrics.request_seconds.clone(),
        );
        metrics.registry.register("requests_under_way", "Requests in flight", metrics.in_flight.clone());
        metrics.registry.register("prompts", "Prompts served to runs, by mode", metrics.runs.clone());
        metrics.registry.register(
            "model_calls",
            "Calls to the model for hints and answers",
            metrics.calls.clone(),
        );
        metrics.registry.register(
            "model_tokens",
            "Tokens of those calls, in both directions",
            metrics.tokens.clone(),
        );
        metrics.registry.register(
            "proxy_bypasses",
            "Times that the proxy continued without memory",
            metrics.bypasses.clone(),
        );
        metrics
    }

    pub(crate) fn record_request(&self, route: &'static str, status: StatusCode, duration: Duration) {
        self.requests
            .get_or_create(&[("route", route.to_owned()), ("status", status.as_str().to_owned())])
            .inc();
        self.request_seconds.get_or_create(&[("route", route)]).observe(duration.as_secs_f64());
    }

    pub(crate) fn record_prompt(&self, response: &BeginResponse) {
        self.runs.get_or_create(&[("mode", response.mode.name())]).inc_by(response.run.is_some().into());
        self.record_usage(response.usage);
    }

    pub(crate) fn record_usage(&self, usage: ModelUsage) {
        self.calls.inc_by(usage.calls);
        self.tokens.inc_by(usage.tokens());
    }
}

/// Returns the `route` label for `path`, or `other` if the path is unknown.
pub(super) fn get_route_label(path: &str) -> &'static str {
    let others = ["chat/completions", "models", "access", "mcp", "metrics", "health"];
    let (mut names, path) =
        (OPERATIONS.iter().map(|op| op.name).chain(others), path.trim_start_matches("/v1"));
    names.find(|&name| path.strip_prefix('/') == Some(name)).unwrap_or("other")
}

pub(super) async fn get_metrics(
    State(server): State<Arc<ServerState>>,
    Extension(grant): Extension<AccessGrant>,
) -> Result<impl IntoResponse> {
    if !grant.projects.is_empty() {
        return Err(Error::new(
            ErrorCode::Forbidden,
            "metrics cover every project, so they require a key created with --all-projects",
        ));
    }
    let (metrics, mut text) = (&server.metrics, String::new());
    metrics.in_flight.set(i64::from(server.config.max_requests) - server.limiter.available_permits() as i64);
    encode(&mut text, &metrics.registry).expect("writing to a String cannot fail");
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}
