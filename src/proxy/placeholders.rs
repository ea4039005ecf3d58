//! Detects a reply that has copied a placeholder, such as `[name]`, from the memory block.

use axum::{body::to_bytes, http::HeaderValue, response::Response};

use crate::{
    error::{Error, ErrorCode, Result},
    personal_data::list_placeholders,
};

/// Returns the placeholders that `forwarded_body` has and `original_body` lacks.
pub(crate) fn list_inserted_placeholders(original_body: &[u8], forwarded_body: &[u8]) -> Vec<&'static str> {
    list_placeholders()
        .filter(|token| has_token(forwarded_body, token) && !has_token(original_body, token))
        .collect()
}

/// Sets `X-Afresh-Incomplete` if `response` contains one of the `placeholders` from the memory block.
///
/// Streamed responses are not checked, because their headers are sent before their text is known.
pub(crate) async fn flag_placeholders(response: Response, placeholders: &[&str]) -> Result<Response> {
    let is_stream = response
        .headers()
        .get("content-type")
        .is_some_and(|value| has_token(value.as_bytes(), "event-stream"));
    if placeholders.is_empty() || is_stream {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let body =
        to_bytes(body, usize::MAX).await.map_err(|error| Error::new(ErrorCode::Model, error.to_string()))?;
    if placeholders.iter().any(|token| has_token(&body, token)) {
        parts.headers.insert("x-afresh-incomplete", HeaderValue::from_static("true"));
    }
    Ok(Response::from_parts(parts, body.into()))
}

fn has_token(body: &[u8], token: &str) -> bool {
    String::from_utf8_lossy(body).contains(token)
}
