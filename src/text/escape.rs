//! Escapes unprintable characters and removes ANSI sequences from user text, for display.

use std::{borrow::Cow, fmt::Write, sync::LazyLock};

use regex::Regex;

/// Returns true if `c` can move the cursor, restyle a terminal, or reorder or hide text.
pub(crate) fn is_unprintable(c: char) -> bool {
    let is_invisible =
        matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{e0000}'..='\u{e007f}');
    is_invisible || matches!(c, '\u{2028}' | '\u{2029}') || c.is_control() && !matches!(c, '\n' | '\t')
}

/// Escapes unprintable characters, as in `\u{1b}`. Newlines and tabs are retained, and CR LF becomes a
/// newline.
pub(crate) fn escape_unprintable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_unprintable(c) {
            let _ = write!(escaped, "{}", c.escape_unicode());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Removes ANSI color and cursor sequences from `text`.
pub(crate) fn strip_ansi_escapes(text: &str) -> Cow<'_, str> {
    static ANSI_ESCAPE_REGEX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\x1b\[[0-?]*[ -/]*[@-~]").expect("a constant regular expression must compile")
    });
    if text.contains('\x1b') { ANSI_ESCAPE_REGEX.replace_all(text, "") } else { Cow::Borrowed(text) }
}

#[cfg(test)]
mod tests {
    use super::{super::truncate_middle, *};

    #[test]
    fn escape_unprintable_escapes_control_codes() {
        assert_eq!(escape_unprintable("a\x1b[2J\r\n\tb\r\u{202e}"), "a\\u{1b}[2J\n\tb\\u{d}\\u{202e}");
    }

    #[test]
    fn truncate_middle_keeps_both_ends_within_limit() {
        assert_eq!(truncate_middle("0123456789abcdefghij", 13), "012345 … ghij");
        for max_chars in 0..12 {
            assert!(truncate_middle("éééééééééé", max_chars).chars().count() <= max_chars);
        }
    }
}
