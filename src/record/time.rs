//! Parses timestamps in user input and reads the clock.

use jiff::{Timestamp, civil::DateTime, tz::TimeZone};
use serde::{Deserialize, Deserializer, de};

/// Parses an RFC 3339 timestamp, or an ISO date with an optional time of day, which is interpreted as UTC.
pub(crate) fn parse_timestamp(text: &str) -> Result<Timestamp, String> {
    let text = text.trim();
    text.parse().or_else(|_| TimeZone::UTC.to_timestamp(text.parse::<DateTime>()?)).map_err(
        |_: jiff::Error| {
            let text = crate::privacy::sanitize_excerpt(text, 40);
            format!("{text:?} is not a time; write it as 2026-09-18 or 2026-09-18T10:00:00Z")
        },
    )
}

/// Returns the current time, truncated to milliseconds.
pub(crate) fn now() -> Timestamp {
    let now = Timestamp::now();
    Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
}

/// The latest date that is plausible for a record, seen from a request at `request_time`. A local time that
/// is read as UTC can be 14 hours ahead.
pub(crate) fn get_latest_plausible_time(request_time: Timestamp) -> Timestamp {
    request_time.max(now()).checked_add(jiff::SignedDuration::from_hours(14)).unwrap_or(Timestamp::MAX)
}

pub(crate) fn deserialize_optional_time<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Timestamp>, D::Error> {
    Option::<String>::deserialize(deserializer)?
        .map(|text| parse_timestamp(&text).map_err(de::Error::custom))
        .transpose()
}
