//! Shortens text to a number of characters or bytes.

use std::borrow::Cow;

use super::escape::escape_unprintable;

/// Removes the middle of `text` if it exceeds `max_chars` characters. The end is retained because errors
/// usually come last.
pub fn truncate_middle(text: &str, max_chars: usize) -> Cow<'_, str> {
    const ELLIPSIS: &str = " … ";
    if text.len() <= max_chars || text.chars().nth(max_chars).is_none() {
        return Cow::Borrowed(text);
    }
    let Some(kept_chars) = max_chars.checked_sub(ELLIPSIS.chars().count()) else {
        return Cow::Owned(text.chars().take(max_chars).collect());
    };
    let tail_chars = kept_chars * 2 / 5;
    let head_end = text.char_indices().nth(kept_chars - tail_chars).map_or(0, |(offset, _)| offset);
    let tail_start =
        text.char_indices().rev().take(tail_chars).last().map_or(text.len(), |(offset, _)| offset);
    Cow::Owned(format!("{}{ELLIPSIS}{}", text[..head_end].trim_end(), text[tail_start..].trim_start()))
}

/// Formats `text` as one escaped line of at most `max_chars` characters, for tables and messages.
pub fn format_single_line(text: &str, max_chars: usize) -> String {
    let words: Vec<_> =
        truncate_middle(text, max_chars.saturating_mul(8)).split_whitespace().map(str::to_owned).collect();
    truncate_middle(&escape_unprintable(&words.join(" ")), max_chars).into_owned()
}

/// Returns the longest prefix of `text` of at most `max_bytes` bytes that ends at a character boundary.
pub(crate) fn truncate_bytes(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

/// Returns the longest suffix of `text` of at most `max_bytes` bytes that starts at a character boundary.
pub(crate) fn take_last_bytes(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Returns `text` trimmed, or `None` if it is blank.
pub(crate) fn trim_non_empty(text: &str) -> Option<String> {
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::to_owned)
}
