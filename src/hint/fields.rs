//! Reads the `name: value` fields of an observation, and shortens a JSON observation to its categorical ones.

use std::{cmp::Reverse, collections::HashSet};

use crate::text::{excerpt::ExcerptFocus, tokenizer::split_tokens, truncate_bytes};

/// The number of leading bytes of an observation that are searched for fields.
const MAX_SCAN_BYTES: usize = 8_000;

/// Returns the name and scalar value of each `"name": value`, `name: value` and `name=value` in `text`.
pub(super) fn list_fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let text = truncate_bytes(text, MAX_SCAN_BYTES);
    split_tokens(text).filter(|name| name.text.starts_with(char::is_alphabetic)).filter_map(|name| {
        let rest = text[name.span.end..].trim_start_matches(['"', '\'']).strip_prefix([':', '='])?;
        let rest = rest.trim_start_matches(' ');
        let value = match rest.chars().next()? {
            quote @ ('"' | '\'') => rest[1..].split(quote).next()?,
            '{' | '[' => return None,
            _ => rest.split([',', ';', ' ', '\n', '}', ')']).next()?.trim_end_matches('.'),
        };
        (!value.is_empty()).then_some((name.text, value))
    })
}

/// Returns true if `value` looks like a member of an enumeration, such as `basic_economy` or `true`.
pub(super) fn is_categorical(value: &str) -> bool {
    let is_word = value.chars().all(|c| c.is_alphabetic() || "_- ".contains(c));
    is_word && value.len() <= 24 && !matches!(value, "null" | "None")
}

/// Returns the fields of the JSON `text` that fit in `max_chars` characters, or `None` if `text` fits or is
/// not JSON. Fields in `focus` are selected first, then lowercase categorical values, then numbers.
pub(super) fn select_fields(text: &str, max_chars: usize, focus: &ExcerptFocus) -> Option<String> {
    let is_json = text.trim_start_matches(['[', ' ', '\n']).starts_with('{');
    if !is_json || text.len() <= max_chars {
        return None;
    }
    let mut fields: Vec<_> = list_fields(text).collect();
    // Of the values that one field has in the items of a list, only the categorical ones are all kept.
    let mut seen_fields = HashSet::new();
    fields.retain(|&(name, value)| seen_fields.insert((name, is_categorical(value).then_some(value))));
    fields.sort_by_cached_key(|&(name, value)| {
        let is_enumeration = is_categorical(value) && !value.contains(char::is_uppercase);
        let is_error = ["error", "message"].contains(&name);
        Reverse((is_error, focus.contains_word(name), is_enumeration, value.parse::<f64>().is_ok()))
    });
    let (mut selected, mut remaining_chars) = (Vec::new(), max_chars.checked_sub("{…}".len())?);
    for (name, value) in fields {
        let field = format!("{name}: {value}, ");
        // A long string, such as a command's output, is better served by an excerpt.
        if value.len() * 2 > text.len() {
            return None;
        } else if field.len() <= remaining_chars {
            remaining_chars -= field.len();
            selected.push(field);
        }
    }
    (!selected.is_empty()).then(|| format!("{{{}…}}", selected.concat()))
}
