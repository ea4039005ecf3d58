//! Converts chat messages, tool calls and an agent's printed output to steps.

pub(crate) mod chat;
mod dialect;
mod event_stream;
mod harness;
mod live;
pub(crate) mod message;
mod patch;
mod plain_output;
mod small_talk;
mod step_builder;
pub(crate) mod step_parser;
#[cfg(test)]
mod tests;
mod tools;

pub(crate) use dialect::ChatDialect;
pub(crate) use harness::extract_user_prompt;
pub use live::parse_conversation;
pub(crate) use live::{parse_reply, parse_tool_call};
pub(crate) use small_talk::is_confirmation;
pub(crate) use step_builder::StepBuilder;
pub(crate) use tools::is_agent_state_path;

use crate::record::Step;

/// The steps in an agent's output.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct AgentOutput {
    pub steps: Vec<Step>,
    /// True if the steps are tool calls or commands that the agent ran, false if they are its answer.
    pub is_transcript: bool,
    /// The number of progress lines that were omitted.
    pub progress_line_count: usize,
    /// The error with which an event stream ended.
    pub error: Option<String>,
}

/// Reads an event stream of Claude Code or Codex, a JSON list of steps, a patch, a script or plain lines.
pub(crate) fn parse_output(output: &str) -> AgentOutput {
    event_stream::parse(output).unwrap_or_else(|| plain_output::parse(output))
}
