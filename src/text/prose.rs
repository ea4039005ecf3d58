//! Distinguishes sentences from commands and tool calls.

use super::truncate::truncate_bytes;

/// Returns true if `action` consists of sentences rather than a command or a call.
pub(crate) fn is_prose(action: &str) -> bool {
    let prefix = truncate_bytes(action.trim(), 400);
    let mut words = prefix.split_whitespace();
    let first = words.next().unwrap_or_default();
    let rest = prefix[first.len()..].trim_start();
    let body = if first.ends_with(':') { rest } else { prefix };
    !first.contains(['(', '[', '{', '_'])
        && !rest.starts_with(['{', '-'])
        && body.starts_with(char::is_uppercase)
        && words.nth(3).is_some()
        && (prefix.ends_with(['.', '?', '!'])
            || [". ", "? ", "! ", ":\n"].iter().any(|end| prefix.contains(end)))
}
