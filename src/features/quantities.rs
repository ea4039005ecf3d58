//! Extracts the numbers of a task, on which the choice of a procedure may depend.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::text::{
    stems::hash_stem,
    tokenizer::{combine_hashes, split_words},
};

const MAX_NUMBERS: usize = 6;

/// A number that is not part of a word, a date or a version.
static NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[A-Za-z_]?[0-9]+(?:[-.,:/][0-9]+)*").expect("the pattern is valid"));

/// A number, with a key that it shares with the corresponding number of a similar task.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Quantity {
    pub key: u32,
    pub value: f32,
}

/// Returns the first numbers of `text`. Each is keyed by the word after it ("30 days") and by the word or
/// symbol before it ("age: 30", "$30"). The only number of a text also has a key that needs no word.
pub(super) fn list_quantities(text: &str) -> Vec<Quantity> {
    let numbers = NUMBER.find_iter(text).filter_map(|number| Some((number, parse_number(number.as_str())?)));
    let numbers = Vec::from_iter(numbers.take(MAX_NUMBERS));
    let mut quantities = Vec::new();
    for &(number, value) in &numbers {
        let before = &text[..number.start()];
        let symbol = before.matches(|c: char| !c.is_alphanumeric()).next_back().filter(|symbol| {
            before.ends_with(symbol) && !symbol.starts_with(|c: char| c.is_whitespace() || ":=(".contains(c))
        });
        let previous_word = before.rsplit(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
        let keys = [
            split_words(&text[number.end()..]).next().map(hash_stem),
            symbol.or(previous_word).map(|label| combine_hashes(hash_stem(label), 0)),
            (numbers.len() == 1).then_some(0),
        ];
        quantities.extend(keys.into_iter().flatten().map(|key| Quantity { key, value }));
    }
    quantities
}

/// Parses `1200`, `1,200.50`, `1.200,50` and `49,99`. A separator before exactly three digits groups
/// thousands.
fn parse_number(text: &str) -> Option<f32> {
    let (whole, fraction) = text
        .rsplit_once(['.', ','])
        .filter(|(whole, last)| last.len() != 3 || *whole == "0")
        .unwrap_or((text, "0"));
    let is_grouped = whole.split(['.', ',']).skip(1).all(|group| group.len() == 3);
    format!("{}.{fraction}", whole.replace(['.', ','], ""))
        .parse()
        .ok()
        .filter(|value: &f32| is_grouped && value.is_finite())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_paired_values(a: &str, b: &str) -> Vec<(f32, f32)> {
        let pair_with_b = |a: Quantity| {
            list_quantities(b).into_iter().filter(move |b| b.key == a.key).map(move |b| (a.value, b.value))
        };
        let mut pairs = Vec::from_iter(list_quantities(a).into_iter().flat_map(pair_with_b));
        pairs.dedup();
        pairs
    }

    #[test]
    fn corresponding_numbers_share_a_key() {
        assert_eq!(list_paired_values("2 lamps, 1 day old", "after 45 days, 3 mugs"), [(1.0, 45.0)]);
        assert_eq!(list_paired_values("paid $1,200.50 for 2", "7 chairs at $80"), [(1200.5, 80.0)]);
        assert_eq!(list_paired_values("Es kostete 49,99€", "I paid EUR 1.200"), [(49.99, 1200.0)]);
    }

    #[test]
    fn dates_versions_and_codes_are_not_quantities() {
        assert_eq!(list_quantities("E0432 in 1.82.0 on 2026-05-01 at 10:30, 3/4"), []);
    }
}
