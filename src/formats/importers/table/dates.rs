//! Parses dates in spreadsheet formats, and detects their day and month order. A time with no offset is UTC.

use std::sync::LazyLock;

use jiff::{
    Timestamp,
    civil::{Date, Time},
    tz::Offset,
};
use regex::{Captures, Regex};

use crate::{
    error::Error,
    formats::{
        DateOrder,
        fields::epoch_to_timestamp,
        sink::{ReadError, ReadResult},
    },
    record::time,
    text::{compile_regex, truncate_middle},
};

static DATE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
        (?<a>[0-9]{1,4}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.\s]+
        (?<b>[0-9]{1,2}|[a-z]{3,9}) (?:st|nd|rd|th)? [-/.,\s]+
        (?<c>[0-9]{1,4})
        (?: (?:[T,\s]+|\s+at\s+) (?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})
            (?::(?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]{1,9}))?)? \s* (?<half>[ap]m)?
            \s* (?:Z|UTC|GMT)? (?:(?<sign>[-+])(?<hours>[0-9]{1,2}):?(?<minutes>[0-9]{2})?)? )?$",
    )
});
const MONTHS: &str = "january february march april may june july august september october november december";

/// Parses `text` as a timestamp. `order` applies only if the text does not determine the order of its
/// numbers.
pub(super) fn parse(text: &str, order: DateOrder) -> Option<Timestamp> {
    if let Some(captures) = DATE_PATTERN.captures(text) {
        return captures_to_timestamp(&captures, order);
    }
    time::parse_timestamp(text).ok().or_else(|| epoch_to_timestamp(text.parse().ok()?))
}

fn captures_to_timestamp(captures: &Captures<'_>, order: DateOrder) -> Option<Timestamp> {
    let (a, b, c) = (&captures["a"], &captures["b"], &captures["c"]);
    let is_month_name = |part: &str| part.starts_with(char::is_alphabetic);
    let (year, month, day) = match order {
        _ if is_month_name(a) => (c, a, b),
        _ if a.len() == 4 => (a, b, c),
        DateOrder::Ymd => (a, b, c),
        DateOrder::Mdy if !is_month_name(b) => (c, a, b),
        _ => (c, b, a),
    };
    let year = match (year.len(), year.parse::<i16>().ok()?) {
        (4, year) => year,
        (2, year) => year + if year < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    let find_month_by_name =
        || (1..).zip(MONTHS.split(' ')).find(|(_, name)| name.starts_with(&month.to_lowercase()));
    let date =
        Date::new(year, month.parse().ok().or_else(|| Some(find_month_by_name()?.0))?, day.parse().ok()?)
            .ok()?;

    let get_group = |name| captures.name(name).map_or("", |group| group.as_str());
    let get_number = |name| get_group(name).parse::<i8>().unwrap_or(0);
    let hour = match get_group("half").to_lowercase().as_str() {
        "am" if get_number("hour") <= 12 => get_number("hour") % 12,
        "pm" if get_number("hour") < 12 => get_number("hour") + 12,
        _ => get_number("hour"),
    };
    let nanoseconds = format!("{:0<9}", get_group("fraction")).parse().ok()?;
    let time = Time::new(hour, get_number("minute"), get_number("second"), nanoseconds).ok()?;
    let offset_seconds = i32::from(get_number("hours")) * 3600 + i32::from(get_number("minutes")) * 60;
    let offset =
        Offset::from_seconds(if get_group("sign") == "-" { -offset_seconds } else { offset_seconds }).ok()?;
    offset.to_timestamp(date.to_datetime(time)).ok()
}

/// Formats `timestamp` for a row's digest. The result does not change if the day and month are swapped, or if
/// a spreadsheet drops the seconds.
pub(super) fn format_for_digest(timestamp: Timestamp) -> String {
    let timestamp = Offset::UTC.to_datetime(timestamp);
    format!(
        "{} {} {} {}",
        timestamp.year(),
        timestamp.day().min(timestamp.month()),
        timestamp.day().max(timestamp.month()),
        timestamp.strftime("%H:%M:00")
    )
}

/// Infers the date order from all values of a column.
#[derive(Debug, Default)]
pub(super) struct DateOrderDetector {
    explicit_order: Option<DateOrder>,
    /// The line and text of the first date that is valid only day first. The next two fields hold the first
    /// that is valid only month first, and the first that is valid both ways.
    day_first: Option<(u64, String)>,
    month_first: Option<(u64, String)>,
    ambiguous: Option<(u64, String)>,
    /// The first value that is not a date. It is reported only if no value is a date.
    invalid: Option<(u64, String)>,
    has_valid_date: bool,
    /// The first date that may start with a two-digit year. It is reported only if all dates may.
    year_first: Option<(u64, String)>,
    excludes_year_first: bool,
    /// The minimum and maximum of the first number, and of the last number, of such dates.
    outer_ranges: Option<[(u8, u8); 2]>,
}

impl DateOrderDetector {
    pub(crate) fn new(explicit_order: Option<DateOrder>) -> Self {
        Self { explicit_order, ..Self::default() }
    }

    pub(crate) fn observe_date(&mut self, line: u64, text: &str) {
        if super::is_missing(text) {
            return;
        }
        let timestamps =
            [DateOrder::Dmy, DateOrder::Mdy].map(|order| parse(text, self.explicit_order.unwrap_or(order)));
        self.observe_outer_numbers(line, text);
        self.has_valid_date |= timestamps != [None, None];
        let example = match timestamps {
            [None, None] => &mut self.invalid,
            [Some(_), None] => &mut self.day_first,
            [None, Some(_)] => &mut self.month_first,
            [one, other] if one != other => &mut self.ambiguous,
            _ => return,
        };
        example.get_or_insert_with(|| (line, truncate_middle(text, 40).into_owned()));
    }

    fn observe_outer_numbers(&mut self, line: u64, text: &str) {
        let Some(captures) = DATE_PATTERN.captures(text) else { return };
        let parse_two_digits = |part: &str| part.parse::<u8>().ok().filter(|_| part.len() == 2);
        match (
            parse_two_digits(&captures["a"]),
            parse_two_digits(&captures["c"]),
            captures_to_timestamp(&captures, DateOrder::Ymd),
        ) {
            (Some(a), Some(c), Some(_)) if self.explicit_order.is_none() => {
                let [first, last] = self.outer_ranges.unwrap_or([(a, a), (c, c)]);
                self.outer_ranges = Some([(first.0.min(a), first.1.max(a)), (last.0.min(c), last.1.max(c))]);
                self.year_first.get_or_insert_with(|| (line, truncate_middle(text, 40).into_owned()));
            }
            _ => self.excludes_year_first = true,
        }
    }

    /// Returns the date order of the column, or an error if it is ambiguous or no value is a date.
    pub(crate) fn resolve_order(self) -> ReadResult<DateOrder> {
        let ambiguity_error = |line, ambiguity: String| {
            let message = format!("{ambiguity}; specify the order with --date-order dmy, mdy or ymd");
            Err(ReadError::InvalidInput(Some(line), Error::invalid_input(message)))
        };
        if let Some((line, text)) = self.invalid.filter(|_| !self.has_valid_date) {
            return Err(ReadError::InvalidInput(Some(line), invalid_date_error(&text)));
        }
        // Years vary less than days do.
        let first_varies_less =
            self.outer_ranges.is_some_and(|[first, last]| first.1 - first.0 < last.1 - last.0);
        if let Some((line, text)) = self.year_first.filter(|_| first_varies_less && !self.excludes_year_first)
        {
            return ambiguity_error(line, format!("{text:?} could have its year first or last"));
        }
        match (self.day_first, self.month_first, self.ambiguous) {
            (Some((line, one)), Some((other_line, other)), _) => ambiguity_error(
                line,
                format!("{one:?} has its day first, but {other:?} on line {other_line} has its month first"),
            ),
            (None, None, Some((line, text))) => {
                ambiguity_error(line, format!("{text:?} could have its day or its month first"))
            }
            (_, Some(_), _) => Ok(DateOrder::Mdy),
            _ => Ok(self.explicit_order.unwrap_or(DateOrder::Dmy)),
        }
    }
}

pub(super) fn invalid_date_error(text: &str) -> Error {
    let remedy = match text.parse::<f64>() {
        Ok(_) => "if it is a spreadsheet serial date, format the column as dates",
        Err(_) => "write it as 2026-09-18 or check --date-order",
    };
    let text = truncate_middle(text, 40);
    Error::invalid_input(format!("{text:?} is not a date; {remedy}, or ignore the column with --map date="))
}
