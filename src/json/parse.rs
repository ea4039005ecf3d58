//! Parses JSON within the input limits.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::error::Category;

use super::{JsonByte, scan_json};
use crate::{
    error::{Error, Result},
    limits::InputLimit,
    privacy::sanitize_excerpt,
    text::{compile_regex, lines, truncate_middle},
};

/// Bounds the number of values, because a parsed value takes far more memory than its text.
const VALUE_COUNT_LIMIT: InputLimit =
    InputLimit::new(2_000_000, "a JSON document", "values", "split it into several records");

/// Parses one JSON value. An error names the invalid field, and quotes at most a short excerpt of the input.
pub(crate) fn parse_json<T: DeserializeOwned>(text: &[u8]) -> Result<T> {
    if text.len() > VALUE_COUNT_LIMIT.max {
        VALUE_COUNT_LIMIT.check_amount(count_values(text))?;
    }
    let text = &*replace_lone_surrogates(lines::decode_utf8(text)?);
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path is slow, so it is done in a second parse, after a failure.
        let tracked_result =
            serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        let path = tracked_result.err().map(|error| error.path().to_string()).filter(|path| path != ".");
        let message = error.to_string();
        let cause =
            sanitize_excerpt(message.rsplit_once(" at line ").map_or(&message, |(cause, _)| cause), 280);
        Error::invalid_input(match (error.classify(), path, error.line()) {
            (Category::Data, Some(path), _) => format!("`{}`: {cause}", truncate_middle(&path, 80)),
            (Category::Data, None, _) => cause,
            (Category::Eof, ..) => "not valid JSON: unexpected end of input".to_owned(),
            _ if cause == "trailing characters" => {
                "unexpected text after the JSON value; put each value on its own line, terminated by LF or \
                 CR LF"
                    .to_owned()
            }
            (_, _, 1) => format!("not valid JSON: {cause} at column {}", error.column()),
            (_, _, line) => format!("not valid JSON: {cause} on line {line} of this value"),
        })
    })
}

/// Replaces each escaped lone surrogate with U+FFFD. JavaScript writes one when it truncates a string inside
/// a surrogate pair, and a Rust string cannot contain it.
fn replace_lone_surrogates(json: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i-u)\\\\|\\ud[89ab][[:xdigit:]]{2}\\ud[c-f][[:xdigit:]]{2}|(?<half>\\ud[89a-f][[:xdigit:]]{2})",
        )
    });
    if !json.contains(r"\ud") && !json.contains(r"\uD") {
        return json.into();
    }
    ESCAPE.replace_all(json, |captures: &Captures<'_>| {
        captures.name("half").map_or(&captures[0], |_| r"\ufffd").to_owned()
    })
}

/// Estimates the number of values by counting the commas and opening brackets outside strings.
fn count_values(text: &[u8]) -> usize {
    scan_json(text).filter(|role| matches!(role, JsonByte::Comma | JsonByte::OpeningBracket)).count()
}
