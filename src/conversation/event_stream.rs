//! Parses the JSON events of `claude -p --output-format stream-json` (or `json`) and of `codex exec --json`.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{AgentOutput, live, plain_output};
use crate::{
    json::{get_string, parse_json},
    record::Step,
    text::strip_ansi_escapes,
};

/// A tool call's name, arguments and result.
type ToolCall<'a> = (&'a str, Value, String);

/// Returns the tool calls in `output` as steps, or its parsed final message if there are none. Returns `None`
/// if `output` is not an event stream.
pub(super) fn parse(output: &str) -> Option<AgentOutput> {
    let events = match output.trim_start().starts_with(['[', '{']).then(|| parse_json(output.as_bytes())) {
        Some(Ok(Value::Array(events))) => events,
        Some(Ok(event)) => vec![event],
        // Wrappers and the agents themselves print warnings between events.
        _ => output
            .lines()
            .filter(|line| line.starts_with('{'))
            .filter_map(|line| parse_json(line.as_bytes()).ok())
            .collect(),
    };
    if !events.iter().any(is_agent_event) {
        return None;
    }
    let (mut calls, mut call_indexes) = (Vec::<ToolCall<'_>>::new(), HashMap::new());
    let (mut final_message, mut error) = ("", None);
    for event in &events {
        match get_string(&event["type"]) {
            "assistant" | "user" => {
                for block in event["message"]["content"].as_array().into_iter().flatten() {
                    match get_string(&block["type"]) {
                        "tool_use" => {
                            call_indexes.insert(get_string(&block["id"]), calls.len());
                            calls.push((get_string(&block["name"]), block["input"].clone(), String::new()));
                        }
                        "tool_result"
                            if let Some(&index) = call_indexes.get(get_string(&block["tool_use_id"])) =>
                        {
                            let label = if block["is_error"] == true { "error: " } else { "" };
                            calls[index].2 = format!("{label}{}", join_text(&block["content"]));
                        }
                        "text" if event["type"] == "assistant" => final_message = get_string(&block["text"]),
                        _ => {}
                    }
                }
            }
            "result" if event["is_error"] == true => {
                error = Some(event["result"].as_str().unwrap_or(get_string(&event["subtype"])).to_owned());
            }
            "result" => final_message = event["result"].as_str().unwrap_or(final_message),
            "item.completed" if event["item"]["type"] == "agent_message" => {
                final_message = get_string(&event["item"]["text"])
            }
            "item.completed" => calls.extend(read_codex_item(&event["item"])),
            "turn.failed" => error = Some(get_string(&event["error"]["message"]).to_owned()),
            _ => {}
        }
    }
    if calls.is_empty() && error.is_none() {
        return Some(plain_output::parse(final_message));
    }
    // A sub-agent's report is a model's conclusion. Its own tool calls are in the stream.
    calls.retain(|(name, ..)| !matches!(*name, "Task" | "Agent"));
    let build_step = |(name, arguments, result): &ToolCall<'_>| {
        live::parse_tool_call(name, arguments, &strip_ansi_escapes(result))
    };
    let steps: Vec<Step> = calls.iter().filter_map(build_step).collect();
    Some(AgentOutput { steps, is_transcript: true, error, ..AgentOutput::default() })
}

fn is_agent_event(event: &Value) -> bool {
    match get_string(&event["type"]) {
        "assistant" => event["message"]["content"].is_array(),
        "result" => {
            event["subtype"].is_string() && (event["is_error"].is_boolean() || event["result"].is_string())
        }
        "thread.started" | "turn.failed" => true,
        "item.completed" => event["item"].is_object(),
        _ => false,
    }
}

/// Returns the tool call in a completed Codex `item`, or `None` for items such as reasoning and to-do lists.
fn read_codex_item(item: &Value) -> Option<ToolCall<'_>> {
    Some(match get_string(&item["type"]) {
        "command_execution" => {
            let output = get_string(&item["aggregated_output"]);
            let result = match item["exit_code"].as_i64() {
                Some(0) | None => output.to_owned(),
                Some(code) => format!("error: exit status {code}\n{output}"),
            };
            ("shell", json!({"command": item["command"]}), result)
        }
        "file_change" => {
            ("apply_patch", json!({"changes": item["changes"]}), get_string(&item["status"]).to_owned())
        }
        "mcp_tool_call" if item["server"] != "afresh" => {
            let result = item["error"]["message"].as_str().map(|message| format!("error: {message}"));
            (
                get_string(&item["tool"]),
                item["arguments"].clone(),
                result.unwrap_or_else(|| join_text(&item["result"]["content"])),
            )
        }
        "web_search" => ("web_search", json!({"query": item["query"]}), String::new()),
        _ => return None,
    })
}

/// Returns the text of `content`, which is a string or a list of blocks.
fn join_text(content: &Value) -> String {
    let blocks = content.as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    content.as_str().into_iter().chain(blocks).collect::<Vec<_>>().join("\n")
}
