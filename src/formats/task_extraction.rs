//! Extracts the task and its context from an agent's first prompt.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    record::RecordInput,
    text::{compile_regex, trim_non_empty},
};

/// Matches the line that ends a prompt's few-shot examples and memories.
pub(super) static END_OF_EXAMPLES: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?m)^(?:Here is the (?:current )?task[:.]|\(END OF EXAMPLES\))[ \t]*"));
static ALFWORLD_PROMPT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(You are in the middle of a room\..*)\s*Your task is to:(.*)"));
static WEBSHOP_PROMPT: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"Instruction:\s*(?:\[SEP\])?\s*(.+?)\s*(?:\[SEP\] Search|\[Search\])"));
static TRAILING_TASK_LINE: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?:^|\n)Your task is to:(.+)$"));

/// Returns a record with the task and context, if `text` contains the initial observation of a text game or
/// of WebShop.
///
/// The last match is used, because few-shot examples precede the real task.
pub(super) fn parse_environment_prompt(text: &str) -> Option<RecordInput> {
    if let Some(captures) = ALFWORLD_PROMPT.captures_iter(text).last() {
        return Some(build_record(&captures[2], &captures[1]));
    }
    if let Some(captures) = WEBSHOP_PROMPT.captures_iter(text).last() {
        return Some(build_record(&captures[1], ""));
    }
    let text = END_OF_EXAMPLES.split(text).last()?.trim();
    TRAILING_TASK_LINE
        .captures(text)
        .map(|captures| build_record(&captures[1], &text[..text.len() - captures[0].len()]))
}

/// Returns true if `text` contains the initial observation of ALFWorld or WebShop. A `Your task is to:` line
/// alone does not count.
pub(super) fn is_environment_prompt(text: &str) -> bool {
    ALFWORLD_PROMPT.is_match(text) || is_webshop_prompt(text)
}

/// Returns true if `text` contains the initial observation of WebShop.
pub(super) fn is_webshop_prompt(text: &str) -> bool {
    WEBSHOP_PROMPT.is_match(text)
}

/// Returns a record with the task and context in `text`. If it is not a known environment prompt, the whole
/// text is the task, except for few-shot examples and the reflections between them and the question.
pub(super) fn parse_request(text: &str) -> RecordInput {
    let after_examples = text.rsplit_once("(END OF EXAMPLES)").map(|(_, rest)| rest.trim());
    let question = after_examples
        .and_then(|rest| rest.rsplit("Question:").next())
        .filter(|question| !question.is_empty());
    parse_environment_prompt(text).unwrap_or_else(|| build_record(question.unwrap_or(text), ""))
}

/// Returns a record with only `task` and `context` set.
pub(super) fn build_record(task: &str, context: &str) -> RecordInput {
    RecordInput { task: task.trim().to_owned(), context: trim_non_empty(context), ..RecordInput::default() }
}
