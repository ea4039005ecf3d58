//! Converts the messages of a conversation to steps.

use std::{
    collections::{HashMap, VecDeque},
    sync::LazyLock,
};

use regex::Regex;
use serde_json::Value;

use super::{
    harness::strip_harness_blocks,
    message::extract_text,
    step_parser::{self, StepParser},
    tools::{AfreshUsage, is_planning_call},
};
use crate::{
    json::{get_array, get_field, get_string},
    record::Step,
    text::{compile_regex, reasoning, trim_non_empty},
};

/// Accumulates the steps of a conversation, message by message.
#[derive(Debug, Default)]
pub(crate) struct StepBuilder {
    parser: StepParser,
    steps: Vec<Step>,
    /// The step index of each call that awaits a result, by call id, which may repeat. `None` means that the
    /// result is discarded.
    pending_calls: HashMap<String, VecDeque<Option<usize>>>,
    /// The index of the first step after the last tool call or observation.
    first_unanswered: usize,
}

impl StepBuilder {
    /// Creates a builder that reads the agent's text with `parser`.
    pub(crate) fn new(parser: StepParser) -> Self {
        Self { parser, ..Self::default() }
    }

    /// Adds text that the agent wrote, which may be structured as `Thought:` and `Action:`.
    pub(crate) fn add_agent_text(&mut self, text: &str) {
        static FENCED_COMMAND: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?ms)^```\w*\n(.+?)\n```"));
        let (text, thoughts) = reasoning::split_reasoning(text);
        thoughts.into_iter().for_each(|thought| self.add_thought(thought));
        match self.parser.parse_labelled_steps(&text) {
            (_, steps) if steps.is_empty() && text.trim_start_matches('*').starts_with("Obs") => {
                self.steps.extend(self.parser.build_step(&text, ""))
            }
            // A thought with no action after it may contain the command in a fenced code block.
            ("", steps) if steps.iter().all(Step::is_thought) => {
                self.steps.extend(steps);
                self.steps.extend(
                    FENCED_COMMAND
                        .captures_iter(&text)
                        .last()
                        .and_then(|captures| self.parser.build_step(&captures[1], "")),
                );
            }
            ("", steps) => self.steps.extend(steps),
            (preamble, steps)
                if reasoning::contains_thought_label(&text) && !steps.iter().all(Step::is_thought) =>
            {
                self.add_thought(preamble);
                self.steps.extend(steps);
            }
            _ => self.steps.extend(self.parser.build_step(&text, "")),
        }
    }

    pub(crate) fn add_thought(&mut self, text: &str) {
        self.steps.extend(step_parser::build_thought(text));
    }

    /// Adds a tool call. The agent's unanswered text before it is reclassified as reasoning.
    pub(crate) fn add_tool_call(&mut self, id: &str, name: &str, arguments: &Value) {
        for step in self.steps[self.first_unanswered..].iter_mut().filter(|step| !step.is_thought()) {
            step.action.insert_str(0, reasoning::THOUGHT_PREFIX);
        }
        let parsed = arguments.as_str().and_then(|text| serde_json::from_str::<Value>(text).ok());
        let arguments = parsed.as_ref().unwrap_or(arguments);
        let mut step_index = None;
        let afresh_usage = AfreshUsage::from_call(name, arguments);
        if is_planning_call(name, arguments) {
            self.add_thought(
                &arguments["thought"].as_str().map_or_else(|| extract_text(arguments), str::to_owned),
            );
        } else if afresh_usage != AfreshUsage::Exclusive {
            step_index = (afresh_usage == AfreshUsage::None).then_some(self.steps.len());
            let arguments = if arguments.is_array() || arguments.is_object() {
                arguments.to_string()
            } else {
                extract_text(arguments)
            };
            self.steps.push(Step::new(format!("{name}({arguments})")));
        }
        self.pending_calls.entry(id.to_owned()).or_default().push_back(step_index);
        self.first_unanswered = self.steps.len();
    }

    /// Sets `text` as the observation of the call with `id`. If `id` is empty and no call is pending, adds it
    /// to the last step.
    pub(crate) fn add_tool_result(&mut self, id: &str, text: &str) {
        match [id, ""].iter().find_map(|id| self.pending_calls.get_mut(*id)?.pop_front()) {
            Some(Some(step_index)) => self.steps[step_index].observation = trim_non_empty(text),
            Some(None) => {}
            None if id.is_empty() => self.add_observation(text),
            None => {}
        }
    }

    /// Appends the response of the user or the environment to the observation of the last step.
    pub(crate) fn add_observation(&mut self, text: &str) {
        let Some(text) = trim_non_empty(text.trim_start().trim_start_matches("Observation:")) else { return };
        self.first_unanswered = self.steps.len();
        if let Some(step) = self.steps.last_mut().filter(|step| !step.is_thought()) {
            match &mut step.observation {
                Some(observation) => observation.extend(["\n", &text]),
                none => *none = Some(text),
            }
        }
    }

    /// Adds the parts of a message in the Anthropic, Vercel or Bedrock format. Plain text is added only if
    /// `include_text` is true.
    pub(crate) fn add_content_parts(&mut self, content: &Value, include_text: bool) {
        if include_text && let Some(text) = content.as_str() {
            self.add_agent_text(text);
        }
        for part in get_array(content).iter().chain(content.is_object().then_some(content)) {
            match get_string(&part["type"]) {
                "thinking" | "reasoning" => {
                    self.add_thought(&extract_text(get_field(part, &["thinking", "text"])))
                }
                "tool-call" => {
                    let input = get_field(part, &["input", "args"]);
                    self.add_tool_call(get_string(&part["toolCallId"]), get_string(&part["toolName"]), input);
                }
                "tool-result" => self.add_tool_result(
                    get_string(&part["toolCallId"]),
                    &extract_text(get_field(part, &["output", "result"])),
                ),
                "" if let Some(call) = part.get("toolUse") => {
                    self.add_tool_call(
                        get_string(&call["toolUseId"]),
                        get_string(&call["name"]),
                        &call["input"],
                    );
                }
                "" if let Some(result) = part.get("toolResult") => {
                    self.add_tool_result(get_string(&result["toolUseId"]), &extract_text(&result["content"]));
                }
                "tool_use" => {
                    self.add_tool_call(get_string(&part["id"]), get_string(&part["name"]), &part["input"])
                }
                "tool_result" => {
                    let prefix = if part["is_error"] == true { "error: " } else { "" };
                    let result = format!("{prefix}{}", strip_harness_blocks(&extract_text(&part["content"])));
                    self.add_tool_result(get_string(&part["tool_use_id"]), &result);
                }
                _ if include_text => self.add_agent_text(part.as_str().unwrap_or(get_string(&part["text"]))),
                _ => {}
            }
        }
    }

    /// Adds a tool call in the OpenAI format.
    pub(crate) fn add_function_call(&mut self, call: &Value) {
        let function = call.get("function").or(call.get("custom")).unwrap_or(call);
        if let Some(name) = function["name"].as_str() {
            let id = get_string(get_field(call, &["call_id", "id"]));
            self.add_tool_call(id, name, get_field(function, &["arguments", "args", "parameters", "input"]));
        }
    }

    pub(crate) fn into_steps(self) -> Vec<Step> {
        self.steps
    }
}
