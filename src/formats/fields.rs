//! Reads the labels, numbers and timestamps that third-party JSON logs have in common.

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    json::get_string,
    record::{LabelMap, time},
};

/// Returns a non-empty string or a number as text.
pub(super) fn to_label(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Builds tags from the `pairs` that have a value.
pub(super) fn build_tags<const N: usize>(pairs: [(&str, Option<String>); N]) -> LabelMap {
    pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

/// Parses a finite number, which may be written as a string or a boolean.
pub(super) fn parse_number(value: &Value) -> Option<f64> {
    let number = value.as_f64().or(value.as_bool().map(f64::from)).or_else(|| get_string(value).parse().ok());
    number.filter(|number| number.is_finite())
}

/// Parses an ISO 8601 time, or a Unix time in seconds or milliseconds.
pub(super) fn parse_timestamp(value: &Value) -> Option<Timestamp> {
    parse_number(value).map_or_else(|| time::parse_timestamp(value.as_str()?).ok(), epoch_to_timestamp)
}

/// Converts a Unix time in seconds or milliseconds. Only the years 1973 to 5138, in which the unit is
/// unambiguous, are accepted. A number whose digits form a date and time, such as `202609181030`, is parsed
/// as such.
pub(super) fn epoch_to_timestamp(count: f64) -> Option<Timestamp> {
    let digits = count.to_string();
    if matches!(digits.len(), 12 | 14)
        && (digits.starts_with("19") || digits.starts_with("20"))
        && let Ok(timestamp) =
            crate::record::time::parse_timestamp(&format!("{}T{}", &digits[..8], &digits[8..]))
    {
        return Some(timestamp);
    }
    let milliseconds = if count < 1e11 { count * 1e3 } else { count };
    Timestamp::from_millisecond(milliseconds as i64).ok().filter(|_| (1e11..1e14).contains(&milliseconds))
}
