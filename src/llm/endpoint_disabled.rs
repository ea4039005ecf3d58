//! Replaces `endpoint.rs` in a build without the `openai` feature.

use serde_json::Value;
use tokio::time::Instant;

use super::{error::EndpointError, request::EndpointRequest};
use crate::error::{Error, Result};

/// A client that cannot be constructed.
pub(crate) enum EndpointClient {}

impl EndpointClient {
    pub(crate) fn new(_base_url: &str, _key_variable: &str, _max_retries: u32) -> Result<Self> {
        Err(Error::disabled_feature("a model or embedder with a `base_url`", "openai"))
    }

    pub(crate) fn to_redacted_url(&self) -> String {
        match *self {}
    }

    pub(crate) fn post_with_retries(
        &self,
        _request: &EndpointRequest<'_>,
        _deadline: Instant,
        _call_count: &mut u64,
    ) -> Result<Value, EndpointError> {
        match *self {}
    }
}
