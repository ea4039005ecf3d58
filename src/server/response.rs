//! Converts results and errors to HTTP responses. The body is the same as in the JSON-lines front end.

use axum::{
    http::{
        HeaderValue, StatusCode,
        header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::Value;

use crate::{
    api,
    error::{Error, ErrorCode, Result},
    json::to_json_line,
};

pub(super) fn build_json_response(value: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, "application/json")], to_json_line(value)).into_response()
}

/// Builds the response for `result`, echoing the caller's `id` if there is one.
pub(super) fn build_api_response(id: Option<&Value>, result: &Result<impl Serialize>) -> Response {
    let mut response =
        build_json_response(&api::ResponseEnvelope::new(id, result.as_ref().ok(), result.as_ref().err()));
    if let Err(Error { code, .. }) = result {
        *response.status_mut() = StatusCode::from_u16(code.http_status()).expect("a valid status");
        if code.is_retryable() {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        } else if *code == ErrorCode::Unauthorized {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
    }
    response
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        build_api_response(None, &Err::<(), _>(self))
    }
}

pub(super) async fn handle_unknown_route() -> Error {
    Error::new(
        ErrorCode::NotFound,
        "no route matches this path; operations are at POST /v1/OP, and /openapi.json lists them",
    )
}

pub(super) async fn handle_wrong_method() -> impl IntoResponse {
    let error = Error::invalid_input(
        "this path does not support the request method; /openapi.json lists the methods",
    );
    (StatusCode::METHOD_NOT_ALLOWED, error)
}
