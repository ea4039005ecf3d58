//! Redacts credentials and card numbers.
//!
//! A secret is detected by its format ([`providers`], [`patterns`], [`cards`]) or by its context: the name
//! it is assigned to ([`names`]), a command's flag ([`commands`]) or a sentence ([`prose`]).
//! No rule uses entropy alone, because hashes, commit ids and order numbers must be preserved.

mod assignments;
mod cards;
mod commands;
mod equivalence;
mod names;
mod patterns;
mod prose;
mod providers;
#[cfg(test)]
mod tests;
mod values;

use std::{borrow::Cow, ops::Range};

pub(crate) use equivalence::is_same_source;

use super::decoding::{DecodedText, EscapeDecoder, decode_entity, decode_percent, decode_style};
use crate::text::take_last_bytes;

/// The replacement for a secret.
pub(crate) const REDACTED: &str = "[redacted]";

/// Replaces each secret in `text` with [`REDACTED`]. Idempotent, and linear in the length of `text`.
pub fn redact_secrets(text: &str) -> Cow<'_, str> {
    // A replacement changes the context of adjacent values. The bound keeps the time linear.
    const MAX_PASSES: usize = 8;
    let mut text = Cow::Borrowed(text);
    for _ in 0..MAX_PASSES {
        let Some(redacted) = redact_once(&text) else { break };
        text = Cow::Owned(redacted);
    }
    text
}

/// Returns true if `question` ends by asking for a password, and `answer` is one word that resembles a
/// password.
pub(crate) fn is_password_answer(question: &str, answer: &str) -> bool {
    let (question, answer) = (take_last_bytes(question.trim_end(), 60), answer.trim());
    question.ends_with('?')
        && question.split(|c: char| !c.is_alphabetic()).any(prose::is_password_keyword)
        && !answer.contains(char::is_whitespace)
        && redact_secrets(&format!("my password is {answer}")).ends_with(REDACTED)
}

fn redact_once(text: &str) -> Option<String> {
    let mut secrets = find_decoded(text, &[decode_style]).unwrap_or_else(|| find_secrets(text));
    // An encoded delimiter indicates a nested URL or document, such as a redirect target.
    if ["%3D", "%3d", "%3A", "%3a", "&quot;", "&#"].iter().any(|delimiter| text.contains(delimiter)) {
        let nested = find_decoded(text, &[decode_style, decode_percent, decode_entity]);
        secrets.extend(nested.into_iter().flatten());
    }
    secrets.retain(|secret| !secret.is_empty() && text[secret.clone()] != *REDACTED);
    if secrets.is_empty() {
        return None;
    }
    secrets.sort_by_key(|secret| secret.start);
    let (mut redacted, mut copied_end) = (String::new(), 0);
    for secret in secrets {
        if secret.start >= copied_end {
            redacted.extend([&text[copied_end..secret.start], REDACTED]);
        }
        copied_end = copied_end.max(secret.end);
    }
    Some(redacted + &text[copied_end..])
}

/// Returns the source ranges of the secrets in the decoded `text`, or `None` if there is nothing to decode.
fn find_decoded(text: &str, decoders: &[EscapeDecoder]) -> Option<Vec<Range<usize>>> {
    let decoded = DecodedText::decode_escapes(text, decoders)?;
    Some(find_secrets(&decoded.text).into_iter().map(|secret| decoded.map_to_source(secret)).collect())
}

fn find_secrets(text: &str) -> Vec<Range<usize>> {
    let lowercase = text.to_ascii_lowercase();
    let mut secrets = Vec::new();
    providers::find_tokens(text, &mut secrets);
    patterns::find_matches(text, &lowercase, &mut secrets);
    names::find_assigned_secrets(text, &lowercase, &mut secrets);
    commands::find_password_arguments(text, &mut secrets);
    prose::find_stated_passwords(text, &lowercase, &mut secrets);
    cards::find_card_numbers(&lowercase, &mut secrets);
    secrets
}

/// Returns the last line of `text`, limited to its last 200 bytes, whether line breaks are literal or
/// JSON-escaped.
fn get_last_line(text: &str) -> &str {
    let line = take_last_bytes(text, 200).rsplit(['\n', '\r']).next().unwrap_or_default();
    line.rsplit("\\n").next().unwrap_or_default()
}

/// Returns the text after a leading line break, which may be JSON-escaped.
fn strip_line_break(text: &str) -> Option<&str> {
    ["\r\n", "\n", "\\r\\n", "\\n"].iter().find_map(|line_break| text.strip_prefix(line_break))
}

fn is_word_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Returns true if `word` is in the space-separated `list`, ignoring ASCII case.
fn is_listed(list: &str, word: &str) -> bool {
    list.as_bytes().split(|&byte| byte == b' ').any(|entry| entry.eq_ignore_ascii_case(word.as_bytes()))
}
