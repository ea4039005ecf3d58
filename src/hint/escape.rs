//! Wraps text in `<afresh-*>` blocks, and escapes stored text and model output so that it cannot close or
//! open a block.

use std::borrow::Cow;

use crate::{
    text,
    text::excerpt::{ExcerptFocus, select_excerpt, select_line_excerpt},
};

/// The prefix of each continuation line, so that stored text cannot imitate a line that afresh generated.
const LINE_MARGIN: &str = "\n   | ";

/// Returns `body`, which must already be escaped, between `<afresh-NAME>` and `</afresh-NAME>`.
pub(super) fn wrap_in_block(name: &str, attributes: &[(&str, &str)], body: &str) -> String {
    let attributes: String =
        attributes.iter().map(|(key, value)| format!(" {key}=\"{}\"", escape_label(value))).collect();
    format!("<afresh-{name}{attributes}>\n{}\n</afresh-{name}>", body.trim_end())
}

/// Escapes an id or a name for use in an attribute or a citation.
pub(super) fn escape_label(value: &str) -> String {
    escape_line(value, 128).replace(['"', '<', '>', '[', ']'], "_")
}

/// Returns an escaped single-line excerpt of `text` of at most `max_chars` characters.
pub(super) fn escape_line(text: &str, max_chars: usize) -> String {
    escape_delimiters(&select_line_excerpt(text, max_chars)).into_owned()
}

/// Returns an escaped excerpt of `text` of at most `max_chars` characters, with its line breaks preserved.
pub(super) fn escape_excerpt(text: &str, max_chars: usize, focus: &ExcerptFocus) -> String {
    escape_multiline(&select_excerpt(text.trim(), max_chars, focus))
}

/// Escapes all of `text` and adds a margin before each line except the first.
pub(super) fn escape_multiline(text: &str) -> String {
    add_margin(&escape_delimiters(text.trim()))
}

/// Adds a margin before each line of `escaped` except the first.
pub(super) fn add_margin(escaped: &str) -> String {
    escaped.replace('\n', LINE_MARGIN)
}

/// Neutralises control codes, `<afresh` tags and the special tokens of chat templates in `raw`. Other `<` and
/// `&` characters are unchanged.
pub(super) fn escape_delimiters(raw: &str) -> Cow<'_, str> {
    const TAG_OPENERS: [&str; 6] = ["<", "＜", "﹤", "\\u003c", "&lt;", "\\x3c"];
    let printable = match text::strip_ansi_escapes(raw) {
        Cow::Borrowed(unstyled) => text::escape_unprintable(unstyled),
        Cow::Owned(unstyled) => Cow::Owned(text::escape_unprintable(&unstyled).into_owned()),
    };
    if !printable.contains(['<', '＜', '﹤', '\\', '&', '[']) {
        return printable;
    }
    let (mut escaped, mut copied_end) = (String::new(), 0);
    for (offset, _) in printable.match_indices(['<', '＜', '﹤', '\\', '&', '[']) {
        let is_at_offset = |opener: &&str| {
            printable
                .get(offset..offset + opener.len())
                .is_some_and(|candidate| candidate.eq_ignore_ascii_case(opener))
        };
        if let Some(opener) = TAG_OPENERS.into_iter().find(is_at_offset)
            && starts_with_tag_prefix(&printable[offset + opener.len()..])
        {
            escaped.extend([&printable[copied_end..offset], "‹"]);
            copied_end = offset + opener.len();
        } else if is_special_token(&printable[offset..]) {
            escaped.extend([
                &printable[copied_end..offset],
                if printable[offset..].starts_with('[') { "⟦" } else { "‹" },
            ]);
            copied_end = offset + 1;
        }
    }
    if copied_end == 0 { printable } else { Cow::Owned(escaped + &printable[copied_end..]) }
}

/// Returns true if `rest` starts with `afresh`, ignoring case, zero-width characters, and leading slashes and
/// whitespace.
fn starts_with_tag_prefix(rest: &str) -> bool {
    let is_invisible =
        |c: &char| matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}');
    let letters =
        rest.chars().filter(|c| !is_invisible(c)).skip_while(|&c| c.is_whitespace() || c == '/' || c == '\\');
    letters.take(6).map(|c| c.to_ascii_lowercase()).eq("afresh".chars())
}

/// Returns true if `text` starts with a token that a model server may parse as the start or end of a message.
fn is_special_token(text: &str) -> bool {
    const NAMED_TOKENS: &str = "<s> </s> <bos> <eos> <start_of_turn> <end_of_turn> <<SYS>> <</SYS>> [INST] \
                                [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CALLS] [TOOL_RESULTS] \
                                [/TOOL_RESULTS] [gMASK] <sop>";
    let after_pipe = text.strip_prefix("<|").or(text.strip_prefix("<｜"));
    let is_pipe_delimited = after_pipe.is_some_and(|rest| {
        let after_name = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "_-▁/:".contains(c));
        after_name.len() < rest.len() && after_name.trim_start_matches(['|', '｜']).starts_with('>')
    });
    is_pipe_delimited || NAMED_TOKENS.split(' ').any(|token| text.starts_with(token))
}
