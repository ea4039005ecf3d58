//! Middleware that runs before the routes: `Host` and `Origin` checks, the request limit and API key
//! authentication.

use std::{
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{Request, State},
    http::{
        HeaderMap, HeaderValue,
        header::{AUTHORIZATION, HOST, ORIGIN},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use tokio::{task::spawn_blocking, time::timeout};

use super::{ServerConfig, ServerState};
use crate::{
    api::{AccessGrant, ListKeysRequest},
    error::{Error, ErrorCode, Result},
    record::ApiKey,
};

/// Routes that keep working when the store is unavailable.
const STORE_OPTIONAL_ROUTES: [&str; 3] = ["/v1/chat/completions", "/v1/models", "/metrics"];
/// How long those routes wait to read the API keys before using the cached ones.
const KEY_READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Marks a request that was authenticated against cached API keys. It must not access the store.
#[derive(Clone)]
pub(super) struct CachedKeyAuth;

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' \
         data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    // A response may contain a hint, which must not be cached.
    ("cache-control", "no-store"),
];

/// Rejects cross-site requests, adds the security headers and records the request's metrics.
pub(super) async fn handle_request(
    State(server): State<Arc<ServerState>>,
    request: Request,
    next: Next,
) -> Response {
    let (start_time, route) = (Instant::now(), super::metrics::get_route_label(request.uri().path()));
    let mut response = match check_host_and_origin(&server.config, request.headers()) {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    tracing::debug!(route, status = response.status().as_u16(), took = ?start_time.elapsed(), "answered");
    server.metrics.record_request(route, response.status(), start_time.elapsed());
    response
}

/// Rejects requests from other sites' pages: by `Origin`, or by `Host` in the case of DNS rebinding.
fn check_host_and_origin(config: &ServerConfig, headers: &HeaderMap) -> Result<()> {
    let host = get_header(headers, HOST.as_str()).unwrap_or_default();
    let is_listed = |name: &str| config.hosts.iter().any(|listed| listed.eq_ignore_ascii_case(name));
    let is_allowed_host = host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok()
            || is_listed(name)
            || is_listed(host)
    });
    if !is_allowed_host {
        return Err(Error::new(
            ErrorCode::Forbidden,
            "the Host header is not an allowed host name; start the server with --allow-host NAME",
        ));
    }
    let is_allowed_origin = |origin: &HeaderValue| {
        let origin_host = origin.to_str().ok().and_then(|origin| origin.split_once("://"));
        origin_host
            .is_some_and(|(_, origin_host)| origin_host.eq_ignore_ascii_case(host) || is_listed(origin_host))
    };
    match headers.get_all(ORIGIN).iter().all(is_allowed_origin) {
        true => Ok(()),
        false => Err(Error::new(
            ErrorCode::Forbidden,
            "the Origin header names another origin; cross-origin requests are not allowed",
        )),
    }
}

/// Acquires a request permit, authenticates the caller, and attaches the permit and the [`AccessGrant`] to
/// the request.
pub(super) async fn authenticate_request(
    State(server): State<Arc<ServerState>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let permit = server.limiter.try_acquire_request()?;
    let service = Arc::clone(&server.service);
    let read_keys = async {
        spawn_blocking(move || service.call("", ListKeysRequest))
            .await
            .map_err(|_| super::limiter::build_shutdown_error())?
    };
    let current_keys = if STORE_OPTIONAL_ROUTES.contains(&request.uri().path()) {
        timeout(KEY_READ_TIMEOUT, read_keys).await.ok().and_then(Result::ok)
    } else {
        Some(read_keys.await?)
    };
    let keys = if let Some(keys) = current_keys.map(Arc::new) {
        *server.cached_keys.lock() = Arc::clone(&keys);
        keys
    } else {
        request.extensions_mut().insert(CachedKeyAuth);
        Arc::clone(&server.cached_keys.lock())
    };
    let allows_anonymous = keys.is_empty() && server.config.is_local_only();
    let grant = if allows_anonymous {
        AccessGrant::UNRESTRICTED
    } else {
        authenticate_key(&keys, request.headers())?
    };
    request.extensions_mut().insert(grant);
    request.extensions_mut().insert(permit.clone());
    Ok(next.run(request).await)
}

fn authenticate_key(keys: &[ApiKey], headers: &HeaderMap) -> Result<AccessGrant> {
    let bearer = get_header(headers, AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret);
    let Some(secret) = get_header(headers, "x-api-key").or(bearer) else {
        let remedy = "send one as `Authorization: Bearer KEY` or `X-API-Key: KEY`";
        return Err(Error::new(
            ErrorCode::Unauthorized,
            format!("this server requires an API key; {remedy}"),
        ));
    };
    // Hashes are compared, so the comparison time reveals nothing about a secret.
    let hash = ApiKey::hash_secret(secret.trim());
    let key = keys.iter().find(|key| key.hash == hash && key.revoked.is_none());
    key.map(AccessGrant::from)
        .ok_or_else(|| Error::new(ErrorCode::Unauthorized, "the API key is unknown or has been revoked"))
}

/// Returns the value of header `name` if it is valid UTF-8. Non-ASCII values are accepted.
pub(super) fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}
