//! Searches for literal text to erase: whole words, in any letter case and in the encodings that logs use.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

use super::{compile_regex, format_single_line};
use crate::{
    error::{Error, Result},
    limits,
};

/// The number of context characters on each side of a match in an excerpt.
const EXCERPT_CONTEXT_CHARS: usize = 24;
/// The characters that join the parts of an e-mail address or a user name.
const ADDRESS_SEPARATORS: [char; 4] = ['.', '_', '-', '+'];

/// A query that matches if any of its texts occurs.
pub(crate) struct TextQuery(Vec<Regex>);

impl TextQuery {
    pub(crate) fn new(texts: &[String]) -> Result<Self> {
        limits::LABEL_COUNT.check_amount(texts.len())?;
        let compile = |text: &String| {
            limits::NOTE_BYTES
                .check_amount(text.len())
                .map_err(|_| Error::invalid_input("`text` is over 8 KiB; pass a shorter excerpt"))?;
            let folded = fold_case(text);
            if !folded.contains(char::is_alphanumeric) {
                return Err(Error::invalid_input(format!(
                    "`text` is {text:?}, which has no letter or digit; give a name, an e-mail address or a \
                     phrase"
                )));
            }
            let source = build_number_pattern(&folded).unwrap_or_else(|| build_phrase_pattern(&folded));
            Regex::new(&source).map_err(|error| Error::invalid_input(format!("`text`: {error}")))
        };
        texts.iter().map(compile).collect::<Result<_>>().map(Self)
    }

    /// Returns the first match in `text` with its context, in lower case.
    pub(crate) fn find_excerpt(&self, text: &str) -> Option<String> {
        self.find_in_folded(&fold_case(text)).or_else(|| match decode_escapes(text) {
            Cow::Owned(decoded) => self.find_in_folded(&fold_case(&decoded)),
            Cow::Borrowed(_) => None,
        })
    }

    fn find_in_folded(&self, text: &str) -> Option<String> {
        for regex in &self.0 {
            let mut offset = 0;
            while let Some(found) = regex.find_at(text, offset) {
                let (before, matched, after) = (&text[..found.start()], found.as_str(), &text[found.end()..]);
                let is_address = matched.contains('@');
                if is_boundary(matched.chars().next(), before.chars().rev(), is_address)
                    && is_boundary(matched.chars().next_back(), after.chars(), is_address)
                {
                    let prefix_bytes: usize =
                        before.chars().rev().take(EXCERPT_CONTEXT_CHARS).map(char::len_utf8).sum();
                    let suffix: String = after.chars().take(EXCERPT_CONTEXT_CHARS).collect();
                    let prefix = &before[before.len() - prefix_bytes..];
                    return Some(format_single_line(&format!("{prefix}{matched}{suffix}"), 120));
                }
                offset = text.ceil_char_boundary(found.start() + 1);
            }
        }
        None
    }
}

/// Returns the pattern for the words of `query`, also joined as in `first.last` or `first_last`.
fn build_phrase_pattern(query: &str) -> String {
    Vec::from_iter(query.split_whitespace().map(regex::escape)).join(r"(?:\s+|[._+-])")
}

/// Returns a pattern that ignores grouping if `query` has the form of a phone number, an IBAN or a card
/// number.
fn build_number_pattern(query: &str) -> Option<String> {
    // A date has up to 8 digits, and its grouping is significant.
    const MIN_DIGIT_COUNT: usize = 9;
    const MAX_IBAN_CHARS: usize = 34;
    let is_separator = |c: char| c.is_whitespace() || "().-/".contains(c);
    let compact = query.trim_start_matches(['+', '(', ' ']).replace(is_separator, "");
    let digit_count = compact.bytes().filter(u8::is_ascii_digit).count();
    let is_iban = matches!(compact.as_bytes(), [b'a'..=b'z', b'a'..=b'z', b'0'..=b'9', b'0'..=b'9', ..])
        && compact.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_number = (is_iban || digit_count == compact.len())
        && digit_count >= MIN_DIGIT_COUNT
        && compact.len() <= MAX_IBAN_CHARS
        && query.trim().parse::<std::net::Ipv4Addr>().is_err();
    is_number.then(|| Vec::from_iter(compact.chars().map(String::from)).join(r"[\s()./_+\p{Pd}]*"))
}

/// Returns true if there is a word boundary between `edge`, the first or last character of a match, and the
/// characters `outside` it, nearest first.
fn is_boundary(edge: Option<char>, mut outside: impl Iterator<Item = char>, is_address: bool) -> bool {
    // Scripts from U+0E00 (Thai) onwards use no spaces, or attach particles to a name, so they have no
    // boundaries to test.
    let is_word_char = |c: char| c.is_alphanumeric() && matches!(c, ..'\u{e00}' | '\u{1e00}'..'\u{2000}');
    let neighbour = match outside.next() {
        Some(separator) if is_address && ADDRESS_SEPARATORS.contains(&separator) => outside.next(),
        other => other,
    };
    !(edge.is_some_and(is_word_char) && neighbour.is_some_and(is_word_char))
}

/// Returns a form of `text` that is equal for all its letter cases and Unicode normalization forms.
pub(crate) fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Converting through upper case unifies ß with ss, and the two forms of sigma.
    let folded =
        text.nfkc().flat_map(char::to_lowercase).flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    // U+0307 is the combining dot that lowercasing a Turkish İ produces.
    folded.filter(|&c| c != '\u{307}').map(|c| if c == '’' { '\'' } else { c }).nfc().collect()
}

/// Decodes JSON escapes, percent-encoding and numeric HTML entities, and removes terminal styles.
fn decode_escapes(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?x) \\+u(?<hex>[[:xdigit:]]{4}) | \\+(?<space>[nrt]) | (?<percent>(?:%[[:xdigit:]]{2})+)
            | &\#(?<decimal>[0-9]{1,7}); | &\#x(?<entity>[[:xdigit:]]{1,6}); | (?<nbsp>&nbsp;) | \x1b\[[0-9;]*m",
        )
    });
    ESCAPE.replace_all(text, |escape: &Captures<'_>| {
        let parse_char =
            |group, radix| char::from_u32(u32::from_str_radix(escape.name(group)?.as_str(), radix).ok()?);
        if let Some(encoded) = escape.name("percent") {
            return percent_encoding::percent_decode_str(encoded.as_str()).decode_utf8_lossy().into_owned();
        }
        let space = escape.name("space").or(escape.name("nbsp")).map(|_| ' ');
        String::from_iter(
            space.or(parse_char("hex", 16)).or(parse_char("entity", 16)).or(parse_char("decimal", 10)),
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(query: &str, text: &str) -> bool {
        TextQuery::new(&[query.to_owned()]).unwrap().find_excerpt(text).is_some()
    }

    #[test]
    fn find_excerpt_other_case_or_encoding_matches() {
        for (query, text) in [
            ("jörg weiß", "Signed, JÖRG\n  WEISS."),
            ("Jörg", "Jo\u{308}rg called"),
            ("Jörg Weiß", r#"{"body":"Regards,\nJ\u00f6rg Wei\u00df"}"#),
            ("Jörg", "GET /users?name=J%C3%B6rg"),
            ("rui@example.net", "GET /users?email=RUI%40example.net&page=2"),
            ("rui@example.net", "Write to <rui&#64;example.net>."),
            ("Rui Tavares", "user rui_tavares_77"),
            ("Tavares", "\x1b[1mTavares\x1b[0m's order"),
            ("ismail", "İSMAİL"),
            ("Οδυσσεύς", "ΟΔΥΣΣΕΎΣ"),
            ("O'Neill", "Ms O’Neill"),
            ("田中", "こんにちは田中様"),
            ("Ann", "cannot reach Ann"),
        ] {
            assert!(is_match(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn find_excerpt_longer_word_or_address_does_not_match() {
        for (query, text) in [
            ("Ann", "the annual plan cannot be cancelled"),
            ("Ann Lee", "Thanks, Ann. Lee will call."),
            ("c-1", "customer c-10"),
            ("rui@example.net", "ana.rui@example.net, arui@example.net and rui@example.net.br"),
            ("a.c", "abc"),
        ] {
            assert!(!is_match(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn find_excerpt_number_with_other_grouping_matches() {
        for (query, text) in [
            ("07700900123", "call 07700 900123."),
            ("07700 900123", "tel:07700900123"),
            ("+1 415-555-0132", "on +1 (415) 555.0132"),
            ("GB82WEST12345698765432", "IBAN GB82 WEST 1234 5698 7654 32"),
            ("4111-1111-1111-1111", "card 4111 1111\n1111 1111"),
        ] {
            assert!(is_match(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn find_excerpt_different_number_does_not_match() {
        for (query, text) in [
            ("07700900123", "call 07700 9001234"),
            ("07700900123", "rows 07700, 900123"),
            ("1250", "costs 12.50"),
            ("2026-1-12", "due 2026-11-2"),
            ("192.168.1.110", "host 192.168.11.10"),
        ] {
            assert!(!is_match(query, text), "{query} in {text}");
        }
    }

    #[test]
    fn new_text_without_letters_or_digits_is_rejected() {
        assert!(["", " ", "@"].iter().all(|text| TextQuery::new(&[(*text).to_owned()]).is_err()));
    }
}
