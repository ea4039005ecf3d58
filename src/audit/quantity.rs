//! Parses a numeric limit such as `after 14 days`, and compares it with the quantities in a text.

use std::{ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

use super::terms::{MAX_TEXT_BYTES, to_term};
use crate::text::{compile_regex, tokenizer::is_one_of, truncate_bytes};

#[rustfmt::skip]
const NUMBER_WORDS: &[&str] =
    &["one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"];
const DAYS_PER_UNIT: &[(&str, f64)] =
    &[("hour", 1.0 / 24.0), ("day", 1.0), ("week", 7.0), ("month", 30.0), ("year", 365.0)];
const CURRENCY_WORDS: &[&str] = &["dollar", "dollars", "eur", "euro", "euros", "pound", "pounds", "usd"];

static QUANTITY_PATTERN: LazyLock<String> = LazyLock::new(|| {
    format!(
        r"(?<symbol>[$€£])?\b(?<number>\d[\d,]*(?:\.\d+)?|once|twice|{})\b(?:[ -](?<unit>[a-z]+))?",
        NUMBER_WORDS.join("|")
    )
});
static QUANTITY: LazyLock<Regex> = LazyLock::new(|| compile_regex(&format!("(?i){}", *QUANTITY_PATTERN)));
static LIMIT: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(&format!(
        r"(?i)\b(?:(?<above>above|after|beyond|exceeding|outside|over|past|(?:greater|higher|longer|more|older) than)|at most|below|under|up to|within|(?:fewer|less|lower|newer) than) (?:the )?{}(?: ago| old| window)?",
        *QUANTITY_PATTERN
    ))
});

/// A number and the term of its unit. Durations are in days, and all currencies are one unit.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Quantity {
    value: f64,
    unit: u32,
}

impl Quantity {
    fn from_captures(captures: &Captures<'_>) -> Option<Self> {
        let number = captures["number"].to_lowercase().replace(',', "");
        if let Some(index) = ["once", "twice"].iter().position(|word| *word == number) {
            return Some(Self { value: (index + 1) as f64, unit: to_term("times") });
        }
        let word_value = NUMBER_WORDS.iter().position(|word| *word == number).map(|index| (index + 1) as f64);
        let value = word_value.or_else(|| number.parse().ok())?;
        let unit = captures.name("unit").map(|unit| unit.as_str());
        if captures.name("symbol").is_some() || unit.is_some_and(|unit| is_one_of(unit, CURRENCY_WORDS)) {
            return Some(Self { value, unit: to_term("dollar") });
        }
        let unit = to_term(unit?);
        Some(match DAYS_PER_UNIT.iter().find(|(name, _)| to_term(name) == unit) {
            Some((_, days)) => Self { value: value * days, unit: to_term("day") },
            None => Self { value, unit },
        })
    }
}

/// The range of a quantity to which a rule applies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct NumericLimit {
    threshold: Quantity,
    /// True if the range is above the threshold; otherwise it is at or below it.
    is_above: bool,
}

impl NumericLimit {
    /// Returns the first limit in `text`, with its byte range.
    pub(crate) fn find_limit(text: &str) -> Option<(Self, Range<usize>)> {
        let captures = LIMIT.captures(text)?;
        let limit = Self {
            threshold: Quantity::from_captures(&captures)?,
            is_above: captures.name("above").is_some(),
        };
        Some((limit, captures.get_match().range()))
    }

    pub(crate) fn to_complement(self) -> Self {
        Self { is_above: !self.is_above, ..self }
    }

    /// Returns `N` if the limit is `more than N times`.
    pub(crate) fn get_max_repetitions(self) -> Option<usize> {
        (self.is_above && self.threshold.unit == to_term("times")).then_some(self.threshold.value as usize)
    }

    /// Returns true if `text` has a quantity in the limit's unit, and every such quantity is in the range.
    pub(crate) fn is_satisfied_by(self, text: &str) -> bool {
        let quantities = QUANTITY.captures_iter(truncate_bytes(text, MAX_TEXT_BYTES));
        let mut quantities = quantities
            .filter_map(|captures| Quantity::from_captures(&captures))
            .filter(|quantity| quantity.unit == self.threshold.unit)
            .peekable();
        quantities.peek().is_some()
            && quantities.all(|quantity| (quantity.value > self.threshold.value) == self.is_above)
    }
}
