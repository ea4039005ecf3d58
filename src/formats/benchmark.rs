//! The conventions of benchmark logs and training data sets, which apply only to imported files.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::task_extraction;
use crate::{
    conversation::{
        ChatDialect,
        message::{extract_text, get_content},
        step_parser::StepParser,
    },
    record::{RecordInput, Step},
    text::compile_regex,
};

/// Omits `reset`, with which a benchmark's driver starts an episode.
pub(super) const STEP_PARSER: StepParser = StepParser { ignored_action: Some("reset") };

/// The conventions of tau-bench, SWE-agent, AgentInstruct and the ReAct prompts.
pub(super) struct BenchmarkDialect;

impl ChatDialect for BenchmarkDialect {
    const STEP_PARSER: StepParser = STEP_PARSER;

    fn is_example(message: &Value) -> bool {
        message["is_demo"] == true
    }

    fn is_scripted_reply(reply: &Value) -> bool {
        reply["loss"] == false
    }

    /// tau-bench's simulated user ends a conversation with `###STOP###`.
    fn strip_markers(text: String) -> String {
        text.replace("###STOP###", "")
    }

    fn find_task_index(user_texts: impl Iterator<Item = (usize, String)>, first_request: usize) -> usize {
        let tasks = user_texts.filter_map(|(index, text)| {
            let record = task_extraction::parse_environment_prompt(&text)?;
            (index == first_request || task_extraction::is_environment_prompt(&text))
                .then_some((index, record.task))
        });
        // WebShop repeats its initial observation during an episode, so only a different task moves the
        // start.
        let start = tasks.reduce(|start, next| if next.1 == start.1 { start } else { next });
        start.map_or(first_request, |(index, _)| index)
    }

    fn parse_request(request: &str) -> RecordInput {
        task_extraction::parse_request(request)
    }
}

/// Returns true if a conversation is an episode of a benchmark that reports its reward in an observation: one
/// of `messages` is an ALFWorld or WebShop prompt, or one of `steps` ends a WebShop, HotpotQA or FEVER
/// episode.
pub(super) fn is_benchmark_episode(messages: &[Value], steps: &[Step]) -> bool {
    static FINAL_ACTION: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r"(?i-u)\b(?:finish\[|click\[buy now\])"));
    steps.iter().any(|step| FINAL_ACTION.is_match(&step.action))
        || messages
            .iter()
            .any(|message| task_extraction::is_environment_prompt(&extract_text(get_content(message))))
}
