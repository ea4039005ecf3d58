//! Converts a list of chat messages to a task and its steps.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{
    ChatDialect,
    harness::strip_harness_blocks,
    message::{MessageRole, extract_text, get_content, get_role},
    small_talk,
    step_builder::StepBuilder,
};
use crate::{
    error::{Error, Result},
    json::{get_array, get_field, get_string},
    record::RecordInput,
    text::compile_regex,
};

/// A longer user message that the agent only acknowledges is treated as general instructions.
const MAX_SHORT_REQUEST_BYTES: usize = 200;

/// Returns the record of a conversation, and the index in `messages` of the message that states the task.
pub(crate) fn parse_messages<D: ChatDialect>(messages: &[Value]) -> Result<(RecordInput, usize)> {
    let is_example =
        |message: &&Value| D::is_example(message) || get_string(&message["name"]).starts_with("example_");
    let (original_indexes, messages): (Vec<_>, Vec<_>) = messages
        .iter()
        .enumerate()
        .filter(|(_, message)| get_role(message) != MessageRole::Other && !is_example(message))
        .unzip();
    let start = find_task_message::<D>(&messages)
        .ok_or_else(|| Error::invalid_input("no message is from a user, so there is no task"))?;
    let request_messages =
        messages[start..].iter().take_while(|message| get_role(message) == MessageRole::User);
    let request: Vec<_> = request_messages.map(|message| get_user_text::<D>(message)).collect();
    let mut builder = StepBuilder::new(D::STEP_PARSER);
    for message in &messages[start + request.len()..] {
        let content = get_content(message);
        match get_role(message) {
            MessageRole::Agent => {
                builder.add_thought(get_string(get_field(message, &["reasoning_content", "reasoning"])));
                builder.add_content_parts(content, true);
                let calls = get_array(&message["tool_calls"]).iter().chain(message.get("function_call"));
                calls.for_each(|call| builder.add_function_call(call));
            }
            MessageRole::ToolCall => match serde_json::from_str(get_string(content)) {
                Ok(Value::Array(calls)) => calls.iter().for_each(|call| builder.add_function_call(call)),
                Ok(call) => builder.add_function_call(&call),
                Err(_) if content.is_null() => builder.add_function_call(message),
                Err(_) => builder.add_agent_text(&extract_text(content)),
            },
            MessageRole::ToolResult if content[0]["type"] == "tool-result" => {
                builder.add_content_parts(content, false)
            }
            MessageRole::ToolResult => {
                builder.add_tool_result(
                    get_string(get_field(message, &["tool_call_id", "call_id", "id"])),
                    &extract_text(content),
                );
            }
            MessageRole::User | MessageRole::Other => {
                builder.add_content_parts(content, false);
                builder.add_observation(&get_user_text::<D>(message));
            }
        }
    }
    Ok((
        RecordInput { actions: builder.into_steps(), ..D::parse_request(&request.join("\n\n")) },
        original_indexes[start],
    ))
}

/// Returns the text of a user message, without harness blocks and control markers.
fn get_user_text<D: ChatDialect>(message: &Value) -> String {
    D::strip_markers(strip_harness_blocks(&extract_text(get_content(message))))
}

/// Returns the index of the message that states the task. Greetings, instructions and few-shot examples may
/// precede it as earlier turns.
fn find_task_message<D: ChatDialect>(messages: &[&Value]) -> Option<usize> {
    static ACKNOWLEDGEMENT: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"^(?:OK|Ok|Okay|Understood)[.!,]?(?: I(?:'ll| will) follow .*)?$"));
    let user_indexes = || (0..messages.len()).filter(|&index| get_role(messages[index]) == MessageRole::User);
    // A short request that is answered with "OK" is a completed task, not a preamble.
    let is_preamble = |index: &usize| {
        messages.get(index + 1).is_some_and(|reply| {
            let (reply_text, user_text) =
                (get_string(get_content(reply)).trim(), get_user_text::<D>(messages[*index]));
            let is_instruction = user_text.len() > MAX_SHORT_REQUEST_BYTES
                || reply_text.contains("follow")
                || user_text.starts_with("You ");
            get_role(reply) == MessageRole::Agent
                && get_array(&reply["tool_calls"]).is_empty()
                && (D::is_scripted_reply(reply) || is_instruction && ACKNOWLEDGEMENT.is_match(reply_text))
        })
    };
    let first_request = user_indexes()
        .find(|index| !is_preamble(index) && !small_talk::is_greeting(&get_user_text::<D>(messages[*index])))
        .or_else(|| user_indexes().next())?;
    let user_texts = user_indexes().map(|index| (index, get_user_text::<D>(messages[index])));
    Some(D::find_task_index(user_texts, first_request))
}
