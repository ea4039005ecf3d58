//! The errors of a request to a model server. No variant contains text that the server sent.

use std::time::Duration;

use http::StatusCode;

use crate::{
    error::{Error, ErrorCause, ErrorCode},
    runtime::network::get_root_cause,
};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EndpointError {
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    #[error("did not answer in time")]
    TimedOut,
    #[error("rejected the prompt as too long for its context window")]
    ContextOverflow,
    #[error("does not accept `max_tokens`")]
    MaxTokensUnsupported,
    #[error("reports that the account's quota is exhausted")]
    QuotaExceeded,
    #[error("answered {status}")]
    HttpStatus { status: StatusCode, retry_after: Option<Duration> },
    #[error("sent a reply that is not an OpenAI-compatible one")]
    InvalidResponse,
    #[error("used up its tokens before it answered")]
    OutOfTokens,
    #[error("aborted its reply before the end (see `finish_reason` in the server's log)")]
    Aborted,
    #[error("sent an empty answer")]
    EmptyReply,
}

impl EndpointError {
    pub(crate) fn from_transport(error: &dyn std::error::Error) -> Self {
        Self::Unreachable(get_root_cause(error))
    }

    /// Classifies an error response. Servers have no common error codes, so `body` is searched for known
    /// phrases.
    pub(crate) fn from_response(status: StatusCode, body: &[u8], retry_after: Option<Duration>) -> Self {
        let body = String::from_utf8_lossy(body).to_lowercase().replace('_', " ");
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| body.contains(phrase));
        let overflow_phrases =
            ["context length", "context size", "context window", "prompt is too long", "maximum context"];
        match status.as_u16() {
            413 => Self::ContextOverflow,
            400 | 422 | 500 if contains_any(&overflow_phrases) => Self::ContextOverflow,
            400 if contains_any(&["max completion tokens"]) => Self::MaxTokensUnsupported,
            429 if contains_any(&["insufficient quota"]) => Self::QuotaExceeded,
            _ => Self::HttpStatus { status, retry_after },
        }
    }

    /// Converts to a user-facing error. Its code is `transient_code`, unless the same request would fail
    /// again.
    pub(crate) fn to_error(&self, transient_code: ErrorCode, server: &str) -> Error {
        let is_transient =
            self.get_retry_delay(0).is_some() || matches!(self, Self::TimedOut | Self::EmptyReply);
        let code = if is_transient { transient_code } else { ErrorCode::Refused };
        let mut error = Error::new(code, format!("{server} {self}")).with_source(self.clone());
        if let Some(remedy) = self.get_remedy() {
            error = error.with_remedy(remedy);
        }
        if self.is_unusable_reply() { error.with_cause(ErrorCause::UnusableReply) } else { error }
    }

    /// Returns true if the server completed a reply that contains no text.
    pub(crate) fn is_unusable_reply(&self) -> bool {
        matches!(self, Self::EmptyReply | Self::OutOfTokens)
    }

    fn get_remedy(&self) -> Option<&'static str> {
        Some(match self {
            Self::Unreachable(_) => "check that it is running and that the base URL is right",
            Self::TimedOut => "raise `timeout_seconds` if the server is slow",
            Self::ContextOverflow => "lower `hint.budget`",
            Self::HttpStatus { status, .. } => get_status_remedy(*status),
            Self::InvalidResponse => "check the base URL, which usually ends in /v1",
            Self::OutOfTokens => "raise `model.max_tokens`",
            Self::Aborted => "run the task again",
            Self::MaxTokensUnsupported | Self::QuotaExceeded | Self::EmptyReply => return None,
        })
    }

    /// Returns the delay before retry number `retry_index`, or `None` if a retry cannot succeed.
    pub(crate) fn get_retry_delay(&self, retry_index: u32) -> Option<Duration> {
        let backoff = Duration::from_millis(rand::random_range(200..400) << retry_index.min(6));
        match self {
            Self::Unreachable(_) => Some(backoff),
            Self::HttpStatus { status, retry_after }
                if status.is_server_error() || matches!(status.as_u16(), 408 | 429) =>
            {
                Some(retry_after.unwrap_or(backoff))
            }
            _ => None,
        }
    }
}

fn get_status_remedy(status: StatusCode) -> &'static str {
    match status.as_u16() {
        300..=399 => "redirects are not followed, so give the final address as the base URL",
        401 | 403 => "check the API key",
        404 => "check the model's name and the base URL, which usually ends in /v1",
        429 => "try again later",
        _ => {
            "see the server's own log for details, which are omitted here because they can quote the \
             prompt"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn to_error_sets_unusable_reply_only_for_reply_without_text() {
        let get_cause = |error: EndpointError| error.to_error(ErrorCode::Model, "the model").cause;
        assert_eq!(get_cause(EndpointError::EmptyReply), Some(ErrorCause::UnusableReply));
        assert_eq!(get_cause(EndpointError::OutOfTokens), Some(ErrorCause::UnusableReply));
        assert_eq!(get_cause(EndpointError::Aborted), None);
        assert_eq!(get_cause(EndpointError::TimedOut), None);
    }

    #[test]
    fn to_error_omits_response_body_from_message_and_source() {
        let error = EndpointError::from_response(StatusCode::UNAUTHORIZED, b"private prompt", None)
            .to_error(ErrorCode::Model, "the model");
        assert_eq!(error.message, "the model answered 401 Unauthorized; check the API key");
        assert!(!format!("{error:?}").contains("private prompt"));
    }
}
