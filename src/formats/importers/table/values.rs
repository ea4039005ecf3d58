//! Checks a column's first values against its header: "Issue" may contain keys, and "Resolved" dates.

use super::{dates, is_missing, normalize_text};
use crate::formats::{DateOrder, RecordField};

const HONORIFICS: [&str; 7] = ["mr", "mrs", "ms", "miss", "mx", "dr", "prof"];
/// The values that issue trackers store in a "Resolution" column.
#[rustfmt::skip]
const RESOLUTION_CODES: [&str; 10] = [
    "done", "fixed", "unresolved", "wontfix", "wontdo", "duplicate", "incomplete", "cannotreproduce", "declined", "knownerror",
];

/// Returns true if at least one value is present and all present values satisfy `predicate`.
fn all_values_match(values: &[&str], predicate: impl Fn(&str) -> bool) -> bool {
    let mut present_values =
        values.iter().map(|value| value.trim()).filter(|value| !is_missing(value)).peekable();
    present_values.peek().is_some() && present_values.all(predicate)
}

/// Returns true if a column with `values` cannot be the `field` that its header suggests.
pub(super) fn contradicts_header(field: &RecordField, values: &[&str]) -> bool {
    let is_key = |value: &str| {
        !value.contains(' ') && value.is_ascii() && value.contains(|c: char| c.is_ascii_digit())
    };
    let is_date = |value: &str| {
        [DateOrder::Dmy, DateOrder::Mdy].iter().any(|&order| dates::parse(value, order).is_some())
    };
    match field {
        RecordField::Task => all_values_match(values, |value| {
            is_key(value) || HONORIFICS.contains(&normalize_text(value).as_str())
        }),
        RecordField::Outcome => all_values_match(values, is_date),
        _ => false,
    }
}

/// Returns true if the `values` of a "Resolution" column are resolution codes or durations instead of steps.
pub(super) fn are_codes_or_numbers(values: &[&str]) -> bool {
    all_values_match(values, |value| {
        RESOLUTION_CODES.contains(&normalize_text(value).as_str())
            || value.replace([',', ':'], ".").parse::<f64>().is_ok()
    })
}
