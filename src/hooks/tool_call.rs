//! Converts a Claude Code tool call to a step: its arguments and result, without whole files or model-written
//! descriptions.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{GitRepository, HookEvent};
use crate::{
    conversation,
    privacy::sanitize_excerpt,
    record::Step,
    text::{self, compile_regex},
};

/// Maximum number of characters stored for an argument or for a successful call's output.
const MAX_ARGUMENT_CHARS: usize = 600;
/// Maximum number of characters stored for an error or for the agent's final message.
pub(super) const MAX_MESSAGE_CHARS: usize = 2_000;

/// Tools that modify nothing. A turn that used only these is not checked.
const READ_ONLY_TOOLS: [&str; 10] = [
    "Read",
    "Grep",
    "Glob",
    "LS",
    "WebFetch",
    "WebSearch",
    "ToolSearch",
    "AskUserQuestion",
    "NotebookRead",
    "Skill",
];

static TOOL_CALL_PATTERN: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^([\w.-]+)\(\{"));
static FILE_PATH_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#""(?:file|notebook)_path":("(?:[^"\\]|\\.)*")"#));

pub(super) struct HookToolCall {
    pub step: Step,
    pub has_failed: bool,
    /// The file that the call refers to, relative to the repository root if it is inside the repository.
    pub file: Option<String>,
    pub changes_file: bool,
}

impl HookToolCall {
    /// Returns `None` for a call to afresh, a planning tool call, or a call that the user interrupted.
    pub(crate) fn from_event(event: &HookEvent, repository: &GitRepository) -> Option<Self> {
        let HookEvent { tool_name: name, tool_input, tool_response: response, error, .. } = event;
        if name.is_empty() || event.is_interrupt == Some(true) {
            return None;
        }
        let sanitize = |text: &str, max_chars| {
            sanitize_excerpt(&repository.relativize_paths(&text::strip_ansi_escapes(text)), max_chars)
        };
        let mut arguments = tool_input.as_object().cloned().unwrap_or_default();
        // Drop the model's own description of the step, which may restate a hint.
        let is_delegating = matches!(name.as_str(), "Task" | "Agent");
        arguments.retain(|key, _| {
            !(key == "description" && !name.starts_with("mcp__") || is_delegating && key == "prompt")
        });
        for value in arguments
            .values_mut()
            .filter(|value| value.is_string() || value.to_string().len() > MAX_ARGUMENT_CHARS)
        {
            *value = sanitize(&extract_text(value), MAX_ARGUMENT_CHARS).into();
        }
        arguments.extend(event.agent_id.is_some().then(|| ("by".to_owned(), "sub-agent".into())));
        let failed = event.hook_event_name == "PostToolUseFailure";
        let error = failed.then(|| sanitize(&extract_text(error), MAX_MESSAGE_CHARS));
        let result = match (&error, name.as_str()) {
            (Some(error), _) => format!("error: {error}"),
            (None, "Bash") => sanitize(
                &format!("{}\n{}", extract_text(&response["stdout"]), extract_text(&response["stderr"])),
                MAX_ARGUMENT_CHARS,
            ),
            (None, name) if name.starts_with("mcp__") => {
                sanitize(&extract_text(response), MAX_ARGUMENT_CHARS)
            }
            _ => String::new(),
        };
        let step = conversation::parse_tool_call(name, &arguments.into(), &result)?;
        let file = get_file_path(&step);
        Some(Self { changes_file: !failed && may_modify(&step), step, has_failed: failed, file })
    }
}

/// Returns the text of `value`: a string as is, the joined text parts of an array, or else its JSON.
fn extract_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) if parts.iter().all(|part| part["text"].is_string()) => {
            parts.iter().map(|part| extract_text(&part["text"])).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

pub(super) fn is_tool_call(step: &Step) -> bool {
    TOOL_CALL_PATTERN.is_match(&step.action)
}

pub(super) fn may_modify(step: &Step) -> bool {
    TOOL_CALL_PATTERN.captures(&step.action).is_some_and(|call| !READ_ONLY_TOOLS.contains(&&call[1]))
}

fn get_file_path(step: &Step) -> Option<String> {
    serde_json::from_str(&FILE_PATH_PATTERN.captures(&step.action)?[1]).ok()
}

/// Returns the files opened before the last step by the agent that took it. Sub-agent steps are considered
/// separately, because a sub-agent has its own conversation.
pub(super) fn list_previously_opened_files(steps: &[Step]) -> Vec<String> {
    let Some((last, earlier)) = steps.split_last() else { return Vec::new() };
    let is_delegated = |step: &Step| step.action.ends_with(r#""by":"sub-agent"})"#);
    let has_failed =
        |step: &Step| step.observation.as_ref().is_some_and(|observation| observation.starts_with("error: "));
    earlier
        .iter()
        .filter(|step| is_delegated(step) == is_delegated(last) && !has_failed(step))
        .filter_map(get_file_path)
        .collect()
}
