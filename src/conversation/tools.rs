//! Classifies tool calls that must not be stored as actions: an agent's planning, and calls to afresh, which
//! return earlier hints and records.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::{json::get_string, text::compile_regex};

/// Returns true if the call only records the agent's plans or lessons, or sends them to another agent.
pub(super) fn is_planning_call(name: &str, arguments: &Value) -> bool {
    const PLANNING_TOOLS: &str = "think EnterPlanMode ExitPlanMode exit_plan_mode update_plan TodoWrite \
                                  TodoRead TaskCreate TaskUpdate TaskGet TaskList SendMessage";
    PLANNING_TOOLS.split(' ').any(|tool| tool == name)
        || name.ends_with("sequentialthinking")
        || is_agent_state_path(get_string(&arguments["file_path"]))
}

/// Returns true if `path` is one of Claude Code's plan or memory files.
pub(crate) fn is_agent_state_path(path: &str) -> bool {
    [".claude/plans/", ".claude/projects/"].iter().any(|directory| path.contains(directory))
}

/// How much of a tool call invokes afresh, whose output must not be stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AfreshUsage {
    None,
    /// afresh is one of several commands in the call.
    Partial,
    Exclusive,
}

impl AfreshUsage {
    pub(crate) fn from_call(name: &str, arguments: &Value) -> Self {
        static TOOL: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^(?:mcp_\w*_)?afresh[_.]"));
        static COMMAND: LazyLock<Regex> =
            LazyLock::new(|| compile_regex(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(?:\S*/)?afresh\s"));
        let command_line = get_string(&arguments["command"]);
        let mut commands =
            command_line.split("&&").flat_map(|part| part.split([';', '\n'])).map(str::trim_start);
        if TOOL.is_match(name) {
            Self::Exclusive
        } else if !COMMAND.is_match(command_line) {
            Self::None
        } else if commands
            .all(|command| command.is_empty() || command.starts_with("cd ") || COMMAND.is_match(command))
        {
            Self::Exclusive
        } else {
            Self::Partial
        }
    }
}
