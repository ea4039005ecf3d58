//! The client for an OpenAI-compatible chat model.

#[cfg_attr(not(feature = "openai"), path = "endpoint_disabled.rs")]
pub(crate) mod endpoint;
pub(crate) mod error;
pub(crate) mod request;

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use endpoint::EndpointClient;
use error::EndpointError;
use request::{ChatRequest, EndpointRequest};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    error::{Error, ErrorCode, Result},
    record::ModelUsage,
    text::reasoning,
};

/// The maximum number of times that a prompt is shrunk after it overflows the context window.
const MAX_SHRINK_LEVEL: u32 = 2;
/// The factor by which `max_tokens` is raised after a model has used all its tokens on reasoning.
const REASONING_TOKEN_FACTOR: u32 = 8;

/// The `[model]` table of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// The model's name. Without one, no model is used.
    pub name: Option<String>,
    /// The base URL of the server, usually ending in `/v1`.
    pub base_url: Option<String>,
    /// The environment variable that holds the API key.
    pub api_key_env: String,
    /// The timeout for one reply, including retries.
    pub timeout_seconds: u32,
    /// The maximum number of retries after a transient error.
    pub retries: u32,
    /// The maximum number of tokens in a reply.
    pub max_tokens: u32,
    /// The sampling temperature. Defaults to the server's value.
    pub temperature: Option<f64>,
    /// Whether to make one extra call to select the source records of a hint.
    pub pick: bool,
    /// Whether to make one call to evaluate each run that finishes without an outcome.
    pub judge: bool,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            name: None,
            base_url: None,
            api_key_env: "OPENAI_API_KEY".to_owned(),
            timeout_seconds: 120,
            retries: 2,
            max_tokens: 1024,
            temperature: None,
            pick: false,
            judge: false,
        }
    }
}

/// A model's reply. It can contain a hint, so it has no `Debug`.
pub struct ModelReply {
    /// The text, without reasoning.
    pub text: String,
    /// True if the model reached the token limit before it finished.
    pub is_truncated: bool,
}

/// A client for one chat model.
pub struct ChatModel {
    name: String,
    config: ModelConfig,
    endpoint: EndpointClient,
    /// Ollama ignores `max_completion_tokens`, and some OpenAI models reject `max_tokens`.
    rejects_max_tokens: AtomicBool,
    needs_reasoning_budget: AtomicBool,
}

impl ChatModel {
    /// Creates a client, or returns `None` if `config` names no model. No request is sent.
    pub fn new(config: &ModelConfig) -> Result<Option<Self>> {
        let Some(name) = config.name.clone().filter(|name| !name.trim().is_empty()) else {
            return Ok(None);
        };
        let Some(base_url) = &config.base_url else {
            let message = format!(
                "the model {name:?} has no server; give --base-url or set AFRESH_BASE_URL, such as \
                 https://api.openai.com/v1 or http://localhost:11434/v1"
            );
            return Err(Error::new(ErrorCode::Config, message));
        };
        Ok(Some(Self {
            name,
            endpoint: EndpointClient::new(base_url, &config.api_key_env, config.retries)?,
            config: config.clone(),
            rejects_max_tokens: AtomicBool::new(false),
            needs_reasoning_budget: AtomicBool::new(false),
        }))
    }

    /// Returns the model name and the server URL, for use in messages.
    pub fn description(&self) -> String {
        format!("the model {} at {}", self.name, self.endpoint.to_redacted_url())
    }

    /// Sends one request and returns the reply text without reasoning. The cost is added to `usage`.
    ///
    /// `build_messages` returns the system and user messages for a shrink level. It is called with 0, then
    /// with 1 and 2 for a smaller prompt if the server reports a context overflow.
    pub(crate) fn request_text(
        &self,
        usage: &mut ModelUsage,
        build_messages: impl Fn(u32) -> Result<[String; 2]>,
    ) -> Result<String> {
        Ok(self.request_reply(usage, build_messages)?.text)
    }

    /// Like [`ChatModel::request_text`], but also reports whether the reply is truncated.
    pub fn request_reply(
        &self,
        usage: &mut ModelUsage,
        build_messages: impl Fn(u32) -> Result<[String; 2]>,
    ) -> Result<ModelReply> {
        self.send_with_fallbacks(usage, &[], build_messages)?
            .map_err(|error| error.to_error(ErrorCode::Model, &self.description()))
    }

    /// Like [`ChatModel::request_reply`], with extra `fields` in the request, such as `response_format`. An
    /// empty reply is returned as empty text instead of an error.
    #[cfg(feature = "internals")]
    pub fn request_reply_with_fields(
        &self,
        usage: &mut ModelUsage,
        fields: &[(&str, Value)],
        build_messages: impl Fn(u32) -> Result<[String; 2]>,
    ) -> Result<ModelReply> {
        self.send_with_fallbacks(usage, fields, build_messages)?.or_else(|error| match error {
            _ if error.is_unusable_reply() => {
                Ok(ModelReply { text: String::new(), is_truncated: error == EndpointError::OutOfTokens })
            }
            _ => Err(error.to_error(ErrorCode::Model, &self.description())),
        })
    }

    fn send_with_fallbacks(
        &self,
        usage: &mut ModelUsage,
        fields: &[(&str, Value)],
        build_messages: impl Fn(u32) -> Result<[String; 2]>,
    ) -> Result<Result<ModelReply, EndpointError>> {
        let deadline = Instant::now() + Duration::from_secs(self.config.timeout_seconds.into());
        let mut shrink_level = 0;
        loop {
            let (uses_completion_tokens, has_reasoning_budget) =
                (self.rejects_max_tokens.load(Relaxed), self.needs_reasoning_budget.load(Relaxed));
            let token_factor = if has_reasoning_budget { REASONING_TOKEN_FACTOR } else { 1 };
            let request = EndpointRequest::Chat(ChatRequest {
                model: &self.name,
                messages: build_messages(shrink_level)?,
                max_tokens: self.config.max_tokens.saturating_mul(token_factor),
                uses_completion_tokens,
                temperature: self.config.temperature,
                extra_fields: fields,
            });
            match self.send_request(&request, deadline, usage) {
                Err(EndpointError::ContextOverflow) if shrink_level < MAX_SHRINK_LEVEL => shrink_level += 1,
                Err(EndpointError::MaxTokensUnsupported) if !uses_completion_tokens => {
                    self.rejects_max_tokens.store(true, Relaxed)
                }
                Err(EndpointError::OutOfTokens) if !has_reasoning_budget => {
                    self.needs_reasoning_budget.store(true, Relaxed)
                }
                result => return Ok(result),
            }
        }
    }

    fn send_request(
        &self,
        request: &EndpointRequest<'_>,
        deadline: Instant,
        usage: &mut ModelUsage,
    ) -> Result<ModelReply, EndpointError> {
        let reply = self.endpoint.post_with_retries(request, deadline, &mut usage.calls)?;
        *usage += ModelUsage { calls: 0, ..parse_usage(&reply) };
        if is_aborted(&reply["choices"][0]) {
            return Err(EndpointError::Aborted);
        }
        parse_choice(&reply["choices"][0])
    }

    /// Forwards another client's request to the model server without retries, and returns the response
    /// unchanged.
    #[cfg(feature = "openai")]
    pub(crate) async fn forward_request(
        &self,
        path: &str,
        headers: http::HeaderMap,
        body: Option<bytes::Bytes>,
    ) -> Result<reqwest::Response> {
        let response = self.endpoint.forward_request(path, headers, body).await;
        response.map_err(|error| error.to_error(ErrorCode::Model, &self.description()))
    }
}

/// Returns the usage of the call that produced `reply`.
pub(crate) fn parse_usage(reply: &Value) -> ModelUsage {
    let get_token_count = |kind: &str| reply["usage"][kind].as_u64().unwrap_or(0);
    ModelUsage {
        calls: 1,
        prompt_tokens: get_token_count("prompt_tokens"),
        completion_tokens: get_token_count("completion_tokens"),
    }
}

/// Returns true if the provider ended `choice` early: by an error, a cancellation or a content filter.
///
/// Servers have no common name for a normal end (`stop`, `eos`, `end_turn`), so the abnormal ones are listed.
pub(crate) fn is_aborted(choice: &Value) -> bool {
    const ABORT_MARKERS: [&str; 14] = [
        "error",
        "abort",
        "cancel",
        "timeout",
        "interrupt",
        "fail",
        "insufficient",
        "filter",
        "safety",
        "sensitive",
        "recitation",
        "prohibited",
        "blocklist",
        "guardrail",
    ];
    let reason = choice["finish_reason"].as_str().unwrap_or_default().to_ascii_lowercase();
    choice["error"].is_object() || ABORT_MARKERS.iter().any(|marker| reason.contains(marker))
}

/// Returns the text of `choice`. Separate reasoning fields are never read.
fn parse_choice(choice: &Value) -> Result<ModelReply, EndpointError> {
    let text = match &choice["message"]["content"] {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts
            .iter()
            .filter(|part| part["type"] == "text")
            .filter_map(|part| part["text"].as_str())
            .collect(),
        _ if choice.is_object() => String::new(),
        _ => return Err(EndpointError::InvalidResponse),
    };
    let is_truncated = matches!(
        choice["finish_reason"].as_str(),
        Some("length" | "model_length" | "max_tokens" | "MAX_TOKENS")
    );
    match reasoning::strip_reasoning(&text) {
        text if !text.is_empty() => Ok(ModelReply { text, is_truncated }),
        _ if is_truncated => Err(EndpointError::OutOfTokens),
        _ => Err(EndpointError::EmptyReply),
    }
}
