//! The crate's error type, and the mapping from error codes to exit status, HTTP status and retryability.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Serialize;

/// The result of any fallible operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Machine-readable error category.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Code")]
pub enum ErrorCode {
    /// The request, a record or a file is malformed.
    Invalid,
    /// The input exceeds a documented limit.
    TooLarge,
    /// No record, run or note has that id.
    NotFound,
    /// The id already exists with different content.
    Conflict,
    /// The server requires an API key, and the request has no valid one.
    Unauthorized,
    /// The API key or the request's origin is not permitted to do this.
    Forbidden,
    /// The request was not received within the timeout.
    TimedOut,
    /// The configuration is invalid or incompatible with the store.
    Config,
    /// The store could not be read or written.
    Store,
    /// The store is corrupt.
    Damaged,
    /// Another process held the store's lock for too long, or the server is overloaded.
    Busy,
    /// The embedding model or endpoint failed.
    Embedder,
    /// The language model failed.
    Model,
    /// The model or embedding server rejected the request, and retrying will not help.
    Refused,
    /// The solver command produced no answer.
    Solver,
    /// The check command produced no outcome.
    Check,
    /// A file or a stream outside the store could not be written.
    Io,
    /// The user interrupted the operation.
    Interrupted,
    /// A bug in afresh.
    Internal,
}

impl ErrorCode {
    /// The process exit status for this kind of error.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Invalid | Self::TooLarge | Self::NotFound | Self::Conflict | Self::Config => 2,
            Self::Interrupted => 130,
            _ => 3,
        }
    }

    /// The HTTP status for this kind of error.
    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Unauthorized => 401,
            Self::Forbidden => 403,
            Self::NotFound => 404,
            Self::TimedOut => 408,
            Self::Conflict => 409,
            Self::TooLarge => 413,
            Self::Config | Self::Solver | Self::Check => 422,
            Self::Busy => 429,
            Self::Damaged | Self::Io | Self::Internal => 500,
            Self::Embedder | Self::Model | Self::Refused => 502,
            Self::Store | Self::Interrupted => 503,
        }
    }

    /// Returns true if the same request may succeed when it is retried.
    pub fn is_retryable(self) -> bool {
        matches!(self, Self::Store | Self::Busy | Self::TimedOut | Self::Embedder | Self::Model)
    }
}

/// Runs `work` and converts a panic into an `Internal` error, so that one request cannot terminate the
/// process.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let message = "internal error: afresh panicked; no acknowledged write is lost; RUST_LOG=debug logs the \
                   location";
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::new(ErrorCode::Internal, message)))
}

/// A cause that callers handle differently from other errors with the same [`ErrorCode`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorCause {
    /// The model server responded, but the reply contains no usable text.
    UnusableReply,
    /// Stored data failed a checksum or cannot be decoded.
    CorruptData,
}

/// An error whose message states the cause, the location and the remedy.
///
/// Neither the message nor the source quotes a password, a prompt or a model's reply. A prompt or a reply may
/// contain a hint.
#[derive(Clone, Debug)]
pub struct Error {
    /// The kind of error.
    pub code: ErrorCode,
    /// The complete human-readable text, including the remedy.
    pub message: String,
    /// The specific cause, if `code` does not identify it.
    pub cause: Option<ErrorCause>,
    remedy: Option<Box<str>>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Creates an error with `code` and `message`.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), cause: None, remedy: None, source: None }
    }

    /// Creates an [`ErrorCode::Invalid`] error for malformed input.
    pub(crate) fn invalid_input(message: impl Into<String>) -> Self {
        Self::new(ErrorCode::Invalid, message)
    }

    /// Creates an [`ErrorCode::Config`] error which reports that `subject` requires the disabled Cargo
    /// feature `feature_name`.
    #[allow(dead_code, reason = "only a build with a disabled feature calls it")]
    pub(crate) fn disabled_feature(subject: &str, feature_name: &str) -> Self {
        Self::new(ErrorCode::Config, format!("{subject} requires the Cargo feature `{feature_name}`"))
            .with_remedy("rebuild afresh with that feature enabled")
    }

    /// Returns the error with `location` prepended to its message.
    pub(crate) fn with_location(self, location: impl fmt::Display) -> Self {
        Self { message: format!("{location}: {}", self.message), ..self }
    }

    /// Returns the error with `cause` as its typed cause.
    pub(crate) fn with_cause(self, cause: ErrorCause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// Returns the error with `remedy` at the end of its message, replacing any earlier remedy.
    pub fn with_remedy(self, remedy: &str) -> Self {
        Self { message: format!("{}; {remedy}", self.get_summary()), remedy: Some(remedy.into()), ..self }
    }

    /// Returns the error with `source` as its [`std::error::Error::source`]. No error in the chain of
    /// `source` may quote a password, a prompt or a reply.
    pub(crate) fn with_source(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// Returns the remedy that [`Error::with_remedy`] set.
    pub fn get_remedy(&self) -> Option<&str> {
        self.remedy.as_deref()
    }

    /// Returns the message without the remedy that [`Error::with_remedy`] set.
    pub fn get_summary(&self) -> &str {
        let summary =
            self.get_remedy().and_then(|remedy| self.message.strip_suffix(remedy)?.strip_suffix("; "));
        summary.unwrap_or(&self.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Compares the code, the message and the cause. Sources are not comparable.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        (self.code, &self.message, self.cause) == (other.code, &other.message, other.cause)
    }
}

impl Eq for Error {}

#[cfg(test)]
mod tests {
    use std::{error::Error as _, io};

    use super::*;

    #[test]
    fn with_location_preserves_cause_remedy_and_source() {
        let error = Error::new(ErrorCode::Damaged, "invalid page; offset 7")
            .with_remedy("restore a backup")
            .with_cause(ErrorCause::CorruptData)
            .with_source(io::Error::other("short read"))
            .with_location("store");
        assert_eq!(error.message, "store: invalid page; offset 7; restore a backup");
        assert_eq!(error.get_summary(), "store: invalid page; offset 7");
        assert_eq!(error.get_remedy(), Some("restore a backup"));
        assert_eq!(error.cause, Some(ErrorCause::CorruptData));
        assert!(error.source().unwrap().is::<io::Error>());
    }

    #[test]
    fn with_remedy_replaces_earlier_remedy() {
        let error = Error::invalid_input("invalid row").with_remedy("retry").with_remedy("delete it");
        assert_eq!(error.to_string(), "invalid row; delete it");
    }
}
