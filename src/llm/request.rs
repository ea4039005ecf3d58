//! The requests that afresh sends to a model server, and their bodies in the OpenAI API.

#[cfg(feature = "openai")]
use async_openai::types::{
    chat::{ChatCompletionRequestMessage, CreateChatCompletionRequest},
    embeddings::{CreateEmbeddingRequest, EmbeddingInput},
};
use serde_json::Value;

pub(crate) enum EndpointRequest<'a> {
    Chat(ChatRequest<'a>),
    Embeddings(EmbeddingRequest<'a>),
}

pub(crate) struct ChatRequest<'a> {
    pub model: &'a str,
    /// The system message and the user message.
    pub messages: [String; 2],
    pub max_tokens: u32,
    /// True if `max_tokens` is sent as `max_completion_tokens`.
    pub uses_completion_tokens: bool,
    pub temperature: Option<f64>,
    /// Fields that are added to the body, replacing any with the same name.
    pub extra_fields: &'a [(&'a str, Value)],
}

pub(crate) struct EmbeddingRequest<'a> {
    pub model: &'a str,
    pub texts: Vec<String>,
}

#[cfg(feature = "openai")]
impl ChatRequest<'_> {
    #[expect(deprecated, reason = "Ollama reads only `max_tokens`")]
    pub(super) fn to_body(&self) -> Value {
        let [system, user] = self.messages.clone();
        let request = CreateChatCompletionRequest {
            model: self.model.to_owned(),
            messages: vec![
                ChatCompletionRequestMessage::System(system.into()),
                ChatCompletionRequestMessage::User(user.into()),
            ],
            max_tokens: (!self.uses_completion_tokens).then_some(self.max_tokens),
            max_completion_tokens: self.uses_completion_tokens.then_some(self.max_tokens),
            ..CreateChatCompletionRequest::default()
        };
        let mut body = serde_json::json!(request);
        // The typed field is an `f32`, which would turn 0.7 into 0.699999988079071.
        if let Some(temperature) = self.temperature {
            body["temperature"] = temperature.into();
        }
        for (name, value) in self.extra_fields {
            body[name] = value.clone();
        }
        body
    }
}

#[cfg(feature = "openai")]
impl EmbeddingRequest<'_> {
    pub(super) fn to_body(&self) -> CreateEmbeddingRequest {
        CreateEmbeddingRequest {
            model: self.model.to_owned(),
            input: EmbeddingInput::StringArray(self.texts.clone()),
            ..CreateEmbeddingRequest::default()
        }
    }
}

#[cfg(all(test, feature = "openai"))]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn chat_body_contains_only_configured_fields() {
        let request = ChatRequest {
            model: "m",
            messages: ["s", "u"].map(str::to_owned),
            max_tokens: 9,
            uses_completion_tokens: false,
            temperature: Some(0.7),
            extra_fields: &[("grammar", json!("g"))],
        };
        let messages = json!([{"role": "system", "content": "s"}, {"role": "user", "content": "u"}]);
        let expected =
            json!({"model": "m", "messages": messages, "max_tokens": 9, "temperature": 0.7, "grammar": "g"});
        assert_eq!(request.to_body(), expected);
    }
}
