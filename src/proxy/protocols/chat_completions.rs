//! OpenAI's Chat Completions protocol: inserts memory into a request, and reconstructs the assistant message
//! from a response, either plain JSON or server-sent events.

use std::{collections::BTreeMap, convert::Infallible};

use eventsource_stream::Eventsource;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Deserializer, Value, json};

use crate::{
    conversation::message::{MessageRole, get_role},
    limits,
    llm::is_aborted,
    record::ModelUsage,
};

/// Inserts `block` before the content of the message at `task_index` in `request`.
pub(crate) fn insert_memory_block(request: &mut Value, task_index: usize, block: &str) {
    match &mut request["messages"][task_index]["content"] {
        _ if block.is_empty() => {}
        Value::Array(parts) => parts.insert(0, json!({"type": "text", "text": block})),
        Value::String(text) => text.insert_str(0, block),
        part @ Value::Object(_) => *part = json!([{"type": "text", "text": block}, part.take()]),
        _ => {}
    }
}

/// Appends `block` to the last user or tool message in `request`, so that the messages before it remain a
/// prefix that the provider has cached. It adds no message, because some providers reject a user message
/// after a tool result, and others then discard the model's reasoning.
pub(crate) fn append_memory_block(request: &mut Value, block: &str) {
    let messages = request["messages"].as_array_mut().filter(|_| !block.is_empty());
    let is_input =
        |message: &&mut Value| matches!(get_role(message), MessageRole::User | MessageRole::ToolResult);
    let Some(message) = messages.into_iter().flatten().rfind(is_input) else { return };
    let text = format!("\n\n{}", block.trim_end());
    match &mut message["content"] {
        Value::Array(parts) => parts.push(json!({"type": "text", "text": text})),
        Value::String(content) => content.push_str(&text),
        part @ Value::Object(_) => *part = json!([part.take(), {"type": "text", "text": text}]),
        content @ Value::Null => *content = text.into(),
        _ => {}
    }
}

/// A copy of the response body, up to the size limit.
#[derive(Default)]
pub(crate) struct CapturedResponse {
    bytes: Vec<u8>,
    is_too_long: bool,
}

impl CapturedResponse {
    pub(crate) fn append_chunk(&mut self, chunk: &[u8]) {
        self.is_too_long |= self.bytes.len() + chunk.len() > limits::LINE_BYTES.max;
        self.bytes.extend_from_slice(if self.is_too_long { &[] } else { chunk });
    }

    /// Returns true if the stream has ended with `data: [DONE]`.
    pub(crate) fn is_done(&self) -> bool {
        let last = self.bytes.trim_ascii_end().strip_suffix(b"[DONE]").map(<[u8]>::trim_ascii_end);
        last.is_some_and(|rest| rest.ends_with(b"\ndata:"))
    }

    /// Returns the first choice's message, without its reasoning, and the token usage. Returns `None` if the
    /// response is incomplete, aborted or too long.
    pub(crate) fn parse_message(&self) -> Option<(Value, ModelUsage)> {
        let body = serde_json::from_slice(&self.bytes).ok();
        let body: Value = body.or_else(|| self.merge_events()).filter(|_| !self.is_too_long)?;
        if is_aborted(&body["choices"][0]) {
            return None;
        }
        let mut message = body["choices"][0].get("message").filter(|value| value.is_object())?.clone();
        if message["content"].is_null() {
            message["content"] = message["refusal"].clone();
        }
        let fields = ["content", "tool_calls", "function_call"].map(|field| (field, message[field].clone()));
        let fields =
            fields.into_iter().filter(|(_, value)| !value.is_null()).chain([("role", "assistant".into())]);
        Some((fields.collect(), crate::llm::parse_usage(&body)))
    }

    /// Merges the server-sent events into the shape of a non-streamed response.
    fn merge_events(&self) -> Option<Value> {
        let (mut content, mut usage, mut has_ended) = (String::new(), Value::Null, self.is_done());
        let mut tool_calls = ToolCallAccumulator::default();
        for event in parse_events(&self.bytes) {
            if !event["error"].is_null() {
                return None;
            }
            usage = Some(&event["usage"]).filter(|usage| usage.is_object()).cloned().unwrap_or(usage);
            for choice in
                iter_array(&event["choices"]).filter(|choice| choice["index"].as_u64().unwrap_or(0) == 0)
            {
                if is_aborted(choice) {
                    return None;
                }
                has_ended |= choice["finish_reason"].is_string();
                let delta = &choice["delta"];
                let parts = iter_array(&delta["content"])
                    .filter(|part| part["type"] == "text")
                    .map(|part| &part["text"]);
                content.extend(
                    [&delta["content"], &delta["refusal"]].into_iter().chain(parts).filter_map(Value::as_str),
                );
                iter_array(&delta["tool_calls"]).for_each(|call| tool_calls.add_delta(call));
                delta
                    .get("function_call")
                    .filter(|value| value.is_object())
                    .into_iter()
                    .for_each(|value| tool_calls.add_delta(&json!({"index": 0, "function": value})));
            }
        }
        let to_tool_call = |[id, name, arguments]: [String; 3]| {
            let function = json!({"name": name, "arguments": arguments});
            json!({"id": id, "function": function})
        };
        let tool_calls: Value = tool_calls.calls.into_iter().map(to_tool_call).collect();
        let message = json!({"content": content, "tool_calls": tool_calls});
        has_ended.then(|| json!({"choices": [{"message": message}], "usage": usage}))
    }
}

/// Assembles tool calls from streamed deltas.
#[derive(Default)]
struct ToolCallAccumulator {
    /// The id, name and arguments of each call.
    calls: Vec<[String; 3]>,
    /// Maps each `index` in the stream to its current position in `calls`.
    positions: BTreeMap<u64, usize>,
}

impl ToolCallAccumulator {
    /// Merges `delta` into its call. Some servers send complete calls without an index, some use one index
    /// for all calls, and some repeat the id and name in every delta.
    fn add_delta(&mut self, delta: &Value) {
        let function = delta.get("function").unwrap_or(&delta["custom"]);
        let arguments = function.get("arguments").unwrap_or(&function["input"]);
        let [id, name, arguments] =
            [&delta["id"], &function["name"], arguments].map(|value| value.as_str().unwrap_or_default());
        let index = delta["index"].as_u64();
        let existing = index.and_then(|index| self.positions.get(&index).copied());
        let position = existing
            .filter(|&position| id.is_empty() || name.is_empty() || self.calls[position][0] == id)
            .unwrap_or_else(|| {
                self.calls.push([id.to_owned(), String::new(), String::new()]);
                self.calls.len() - 1
            });
        self.positions.extend(index.map(|index| (index, position)));
        let [_, call_name, call_arguments] = &mut self.calls[position];
        call_name.push_str(if call_name == name { "" } else { name });
        call_arguments.push_str(arguments);
    }
}

/// Returns the JSON values in the server-sent events of `body`, even if blank lines between events are
/// missing.
fn parse_events(body: &[u8]) -> Vec<Value> {
    // The parser copies the rest of its buffer after each line, so it is given one line at a time. It
    // panics on a leading byte-order mark.
    let lines = body.split_inclusive(|&byte| byte == b'\n').chain([&b"\n\n"[..]]);
    let lines = lines.map(|line| {
        Ok::<_, Infallible>(String::from_utf8_lossy(line).trim_start_matches('\u{feff}').to_owned())
    });
    let mut events = stream::iter(lines).eventsource();
    let mut values = Vec::new();
    while let Some(Some(Ok(event))) = events.next().now_or_never() {
        values.extend(Deserializer::from_str(&event.data).into_iter::<Value>().map_while(Result::ok));
    }
    values
}

fn iter_array(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stream_is_assembled_with_any_event_framing() {
        let [first, second] =
            ["Ex", "change it"].map(|text| json!({"choices": [{"delta": {"content": text}}]}));
        let multiline_first = format!("{first:#}").replace('\n', "\ndata: ");
        for body in [
            format!("data: {first}\n\n: comment\n\ndata: {second}\n\ndata: [DONE]\n\n"),
            format!("data: {first}\r\n\r\ndata: {second}\r\n\r\ndata: [DONE]"),
            format!("\u{feff}data: {first}\n\ndata: {second}\n\ndata: [DONE]\n\n"),
            format!("data: {first}\ndata: {second}\ndata: [DONE]\n"),
            format!("data: {multiline_first}\n\ndata: {second}\n\ndata: [DONE]\n\n"),
        ] {
            let mut response = CapturedResponse::default();
            response.append_chunk(body.as_bytes());
            assert_eq!(response.parse_message().unwrap().0["content"], "Exchange it", "{body}");
        }
    }
}
