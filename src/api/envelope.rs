//! The fields common to all operations: `op`, `id` and `project` in requests, and `ok` and `error` in
//! responses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ApiRequest, OPERATIONS, unique_keys::CheckedJson};
use crate::{
    admission,
    error::{Error, ErrorCode, Result},
    json::parse_json,
    privacy::sanitize_excerpt,
};

/// A parsed request with its `id` and `project` fields.
#[derive(Debug)]
pub(crate) struct RequestEnvelope {
    /// The caller's request id, which is echoed in the response.
    pub id: Option<Value>,
    /// The project that the request specifies.
    pub project: Option<String>,
    /// The request, or the parse error.
    pub request: Result<ApiRequest>,
}

impl RequestEnvelope {
    /// Parses one request. The `id` is preserved even if the other fields are invalid.
    pub(crate) fn parse(json: Result<&[u8]>) -> Self {
        Self::from_json(json.and_then(parse_json), None)
    }

    /// Parses `body` as a request for the operation `op`. An empty body is treated as `{}`.
    pub(crate) fn parse_for_operation(op: &str, body: &[u8]) -> Self {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
        Self::from_json(parse_json(if body.is_empty() { b"{}" } else { body }), Some(op))
    }

    fn from_json(json: Result<CheckedJson>, path_op: Option<&str>) -> Self {
        let (mut fields, repeated_key) = match json {
            Ok(CheckedJson { value: Value::Object(fields), repeated_key }) => (fields, repeated_key),
            other => {
                let not_an_object =
                    || Error::invalid_input(r#"a request must be an object, such as {"op": "stats"}"#);
                return Self {
                    id: None,
                    project: None,
                    request: Err(other.err().unwrap_or_else(not_an_object)),
                };
            }
        };
        // Treat null as absent, because clients send null for unused optional fields.
        fields.retain(|_, value| !value.is_null());
        let (id, op, project) = (fields.remove("id"), fields.remove("op"), fields.remove("project"));
        let project = project.map(|project| match project {
            Value::String(name) => admission::validate_name("project", &name).map(|()| name),
            _ => Err(Error::invalid_input("`project` must be a string")),
        });
        let request = match (op.or(path_op.map(Value::from)), &project) {
            _ if let Some(path) = repeated_key => Err(Error::invalid_input(format!(
                "the key `{}` is given two values; send only one of them",
                sanitize_excerpt(&path, 80)
            ))),
            (_, Some(Err(error))) => Err(error.clone()),
            (Some(op), _) if path_op.is_some_and(|path_op| op != path_op) => {
                Err(Error::invalid_input("`op` differs from the operation in the URL path; omit `op`"))
            }
            (Some(Value::String(op)), _) => ApiRequest::parse(&op, fields.into()),
            _ => Err(Error::invalid_input(format!(
                "a request needs `op`, one of: {}",
                OPERATIONS.map(|op| op.name).join(", ")
            ))),
        };
        let mut envelope = Self { id, project: project.and_then(Result::ok), request };
        if let Ok(ApiRequest::Record(record_request)) = &envelope.request
            && let Some(record_project) = &record_request.record.project
            && envelope.project.get_or_insert_with(|| record_project.clone()) != record_project
        {
            envelope.request = Err(Error::invalid_input(
                "the request and its record name different projects; specify only one `project`",
            ));
        }
        envelope
    }
}

/// A serializable response with its `id`, `ok` and `error` fields.
#[derive(Serialize)]
pub struct ResponseEnvelope<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a Value>,
    ok: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorBody<'a>>,
    #[serde(flatten)]
    body: Option<&'a T>,
}

/// Describes why a request failed.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Problem")]
pub(crate) struct ErrorBody<'a> {
    code: ErrorCode,
    /// Human-readable description of the cause, the location and the remedy.
    message: &'a str,
    /// Whether the same request may succeed if it is sent again.
    retryable: bool,
}

impl<'a, T> ResponseEnvelope<'a, T> {
    /// Wraps `body` or `error`. Both are set if the operation was partly completed before the error.
    pub fn new(id: Option<&'a Value>, body: Option<&'a T>, error: Option<&'a Error>) -> Self {
        let error = error.map(|Error { code, message, .. }| ErrorBody {
            code: *code,
            message,
            retryable: code.is_retryable(),
        });
        Self { id, ok: error.is_none(), error, body }
    }
}

/// Deserializes a request's `fields`. An error names the invalid field.
pub(crate) fn deserialize_fields<T: for<'de> Deserialize<'de>>(fields: Value) -> Result<T> {
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let message = match error.path().to_string().as_str() {
            "." => error.inner().to_string(),
            path => format!("`{path}`: {}", error.inner()),
        };
        Error::invalid_input(sanitize_excerpt(&message, 400))
    })
}
