//! Detects payment card numbers, and distinguishes them from order numbers and other ids.

use std::ops::Range;

use super::{get_last_line, is_word_char};
use crate::text::truncate_bytes;

/// The digit group sizes of a card number that is written with separators.
const GROUPINGS: [&[usize]; 5] = [&[4, 4, 4, 4], &[4, 4, 4, 4, 3], &[4, 4, 4, 3], &[4, 6, 5], &[4, 6, 4]];

/// Appends the range of each card number in the lower-case `text` to `found`.
pub(super) fn find_card_numbers(text: &str, found: &mut Vec<Range<usize>>) {
    let mut from = 0;
    while let Some(offset) = text.as_bytes()[from..].iter().position(u8::is_ascii_digit) {
        let start = from + offset;
        // In `2027 4111 1111 1111 1111` the card starts at the second group, so each group is tried.
        from = start + count_leading_digits(&text[start..]);
        let before = &text[..start];
        let escaped = || ["\\n", "\\r", "\\t", "\\u00a0"].iter().any(|escape| before.ends_with(escape));
        if !matches!(from - start, 4 | 14..=19) || before.ends_with(is_word_char) && !escaped() {
            continue;
        }
        let lengths = GROUPINGS.iter().filter_map(|groups| match_digit_groups(&text[start..], groups));
        let end = lengths.chain([from - start]).map(|length| start + length).find(|&end| {
            let (number, after) = (&text[start..end], &text[end..]);
            !after.starts_with(is_word_char)
                && is_valid_card_number(number)
                && !has_non_card_context(before, number, after)
        });
        found.extend(end.map(|end| start..end));
    }
}

fn count_leading_digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

/// Returns the length in bytes of the number that starts `text`, if its digit groups have the sizes in
/// `groups`.
fn match_digit_groups(text: &str, groups: &[usize]) -> Option<usize> {
    let mut rest = text;
    for (index, &size) in groups.iter().enumerate() {
        if index > 0 {
            rest = strip_separator(rest)?;
        }
        rest = rest.get(size..).filter(|_| count_leading_digits(truncate_bytes(rest, size + 1)) == size)?;
    }
    Some(text.len() - rest.len())
}

/// Returns `text` after a leading separator: a dot, or up to three spaces and dashes of any kind.
fn strip_separator(text: &str) -> Option<&str> {
    let is_gap = |c| matches!(c, ' ' | '-' | '\u{a0}' | '\u{2002}'..='\u{2013}' | '\u{202f}' | '\u{3000}');
    let mut rest = text;
    for _ in 0..3 {
        rest = rest.strip_prefix(is_gap).or_else(|| rest.strip_prefix("\\u00a0")).unwrap_or(rest);
    }
    if rest.len() < text.len() { Some(rest) } else { text.strip_prefix('.') }
}

/// Returns true if `number` has a card network's prefix and length, and a valid Luhn check digit.
fn is_valid_card_number(number: &str) -> bool {
    if number.len() < 14 {
        return false;
    }
    let digits: Vec<u32> = number.replace("\\u00a0", "").chars().filter_map(|c| c.to_digit(10)).collect();
    let issued = matches!(
        (digits.as_slice(), digits.len()),
        ([4, ..], 16 | 19)
            | ([5, 1..=5, ..] | [2, 2..=7, ..] | [3, 5, ..], 16)
            | ([3, 4 | 7, ..], 15)
            | ([3, 0 | 6 | 8, ..], 14)
            | ([6, 0 | 2 | 4 | 5, ..], 16..=19)
            // Maestro, and RuPay's ranges outside those above.
            | ([5, 0, 1 | 2 | 3 | 8, ..] | [5, 6..=8, ..] | [6, 3 | 7, ..], 16 | 19)
            | ([8, 1 | 2, ..], 16)
    );
    let doubled = |digit: u32| digit * 2 % 10 + digit / 5;
    let sum: u32 =
        digits.iter().rev().enumerate().map(|(i, &d)| if i % 2 == 1 { doubled(d) } else { d }).sum();
    issued && sum.is_multiple_of(10)
}

/// Returns true if the context shows that `number` is not a card number: it follows a digit and `.` or `-`,
/// or a label such as `order`.
///
/// There are two card indicators: grouped digits, and a card keyword nearby. One indicator overrides a bare
/// label (`order`). Both are needed to override an explicit label (`order number`, `order #`).
fn has_non_card_context(before: &str, number: &str, after: &str) -> bool {
    const LABELS: [&str; 10] =
        ["order", "tracking", "invoice", "ticket", "reference", "ref", "serial", "imei", "commit", "run"];
    const CARDS: [&str; 8] = ["card", "maestro", "visa", "amex", "cvv", "cvc", "credit", "debit"];
    if before.strip_suffix(['.', '-']).is_some_and(|rest| rest.ends_with(|c: char| c.is_ascii_digit())) {
        return true;
    }
    let lead =
        get_last_line(before.trim_end().trim_end_matches("\\n")).replace("no.", "no").replace("ref.", "ref");
    let sentence = lead.rsplit(['.', '!', '?']).next().unwrap_or_default();
    let is_gap = |c: char| !c.is_ascii_alphanumeric();
    let mut words = sentence.rsplit(is_gap).filter(|word| !matches!(*word, "" | "is")).peekable();
    let mut explicit = sentence.trim_end().ends_with('#');
    while words.next_if(|word| matches!(*word, "number" | "numbers" | "no" | "id" | "ids")).is_some() {
        explicit = true;
    }
    let word = words.next().unwrap_or_default();
    let label = word.trim_end_matches("number").trim_end_matches("id");
    let following = truncate_bytes(after, 32).split(['.', '\n']).next().unwrap_or_default();
    let mut nearby = words.take(8).chain([word]).chain(following.split(is_gap));
    let has_card_keyword =
        nearby.any(|word| CARDS.iter().any(|card| word.starts_with(card)) || word == "mastercard");
    let signs = usize::from(has_card_keyword) + usize::from(count_leading_digits(number) < number.len());
    // Any 64-bit integer, such as an id or a constant, has about 19 digits.
    signs == 0 && number.len() > 16
        || LABELS.contains(&label) && signs <= usize::from(explicit || label != word)
}
