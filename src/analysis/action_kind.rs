//! Classifies an action as a lookup or as a message to the user.

use crate::text::{
    is_prose,
    tokenizer::{is_one_of, split_tokens},
    truncate_bytes,
};

/// Verbs of read-only steps.
#[rustfmt::skip]
const LOOKUP_VERBS: &[&str] = &[
    "calculate", "cat", "check", "compute", "count", "describe", "examine", "fetch", "find", "get", "glob",
    "grep", "head", "inspect", "list", "look", "lookup", "ls", "query", "read", "rg", "search", "show", "tail",
    "view",
];

/// Read-only subcommands, as in `git log`.
const LOOKUP_SUBCOMMANDS: &[&str] =
    &["describe", "diff", "list", "log", "logs", "ls", "show", "status", "view"];

/// Words that indicate a message addressed to a person.
const MESSAGE_KEYWORDS: &[&str] =
    &["i", "i'll", "i'm", "i've", "let's", "me", "please", "we", "you", "you're", "your"];

/// Returns true if `action` is read-only, such as `grep ...`, `get_user(...)` or `listFiles`.
pub(crate) fn is_lookup(action: &str) -> bool {
    let mut words = split_tokens(truncate_bytes(action, 80));
    words.next().is_some_and(|first_token| {
        let is_verb_end = |&(offset, c): &(usize, char)| offset > 0 && (c == '_' || c.is_uppercase());
        let verb = first_token
            .text
            .char_indices()
            .find(is_verb_end)
            .map_or(first_token.text, |(offset, _)| &first_token.text[..offset]);
        is_one_of(verb, LOOKUP_VERBS)
            || is_one_of(first_token.text, LOOKUP_VERBS)
            || words.next().is_some_and(|word| {
                word.span.start == first_token.span.end + 1 && LOOKUP_SUBCOMMANDS.contains(&word.text)
            })
    })
}

/// Returns true if `action` is prose addressed to a person.
pub(crate) fn is_user_directed_message(action: &str) -> bool {
    is_prose(action)
        && split_tokens(truncate_bytes(action, 1_000)).any(|word| is_one_of(word.text, MESSAGE_KEYWORDS))
}
