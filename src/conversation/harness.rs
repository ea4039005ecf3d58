//! Separates a user's text from the text that an agent's harness generates.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::compile_regex;

static HARNESS_MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(concat!(
        r"^(?:<(?:local-command-\w+|bash-\w+|task-notification|user-memory-input|[\w-]+-hook)>",
        r"|\[Request interrupted|This session is being continued from a previous conversation)"
    ))
});

/// Returns `text` without the blocks that an agent's harness inserts, such as `<system-reminder>`.
pub(super) fn strip_harness_blocks(text: &str) -> String {
    static HARNESS_BLOCK: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?s)<(?:system-reminder|ide_\w+)>.*?(?:</(?:system-reminder|ide_\w+)>|$)|</?tool_use_error>",
        )
    });
    HARNESS_BLOCK.replace_all(text, "").trim().to_owned()
}

/// Returns the user's text in `prompt` without harness blocks, or `None` if the harness generated all of it.
pub(crate) fn extract_user_prompt(prompt: &str) -> Option<String> {
    Some(strip_harness_blocks(prompt)).filter(|text| !text.is_empty() && !HARNESS_MESSAGE.is_match(text))
}
