//! Splits text at three granularities, and hashes the pieces. `src/db_pool.rs` is one token
//! ([`split_tokens`]), three words ([`split_words`]) and four identifier parts ([`split_identifiers`]).

use std::ops::Range;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{stop_words::is_action_stop_word, truncate_bytes};

/// One token of a text. Identifiers, paths and dates are single tokens.
#[derive(Clone, Debug)]
pub(crate) struct ActionToken<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
    /// A hash of `text` that ignores case.
    pub key: u64,
}

impl ActionToken<'_> {
    pub(crate) fn has_digit(&self) -> bool {
        self.text.bytes().any(|byte| byte.is_ascii_digit())
    }

    pub(crate) fn is_number(&self) -> bool {
        self.text.bytes().all(|byte| byte.is_ascii_digit())
    }

    pub(crate) fn is_stop_word(&self) -> bool {
        is_action_stop_word(self.text)
    }

    /// Returns true if the token looks like an order number, a booking code or a user id. `text` is the
    /// string that was tokenized.
    pub(crate) fn is_identifier(&self, text: &str) -> bool {
        let count_bytes = |predicate: fn(&u8) -> bool| self.text.bytes().filter(predicate).count();
        let (digit_count, lowercase_count) =
            (count_bytes(u8::is_ascii_digit), count_bytes(u8::is_ascii_lowercase));
        if digit_count == 0 || self.text.contains(['.', '/', '@']) {
            return false;
        }
        let is_parameter_value =
            digit_count == self.text.len() && digit_count < 5 && text[..self.span.start].ends_with('=');
        let is_prefixed_number =
            digit_count >= 3 && self.text.contains(['-', '_']) && self.text.ends_with(char::is_numeric);
        !is_parameter_value
            && (digit_count >= 4 || is_prefixed_number || lowercase_count == 0 && self.text.len() >= 5)
    }
}

/// Returns the tokens of `text`, in order.
pub(crate) fn split_tokens(text: &str) -> impl Iterator<Item = ActionToken<'_>> {
    let bytes = text.as_bytes();
    let is_word_byte = move |offset: usize| match bytes.get(offset) {
        Some(byte) if byte.is_ascii() => byte.is_ascii_alphanumeric() || *byte == b'_',
        Some(_) => text[text.floor_char_boundary(offset)..].starts_with(char::is_alphanumeric),
        None => false,
    };
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = (offset..bytes.len()).find(|&offset| is_word_byte(offset))?;
        offset = start;
        while is_word_byte(offset)
            || matches!(bytes.get(offset), Some(b'-' | b'.' | b'/' | b'@' | b'\''))
                && is_word_byte(offset + 1)
        {
            offset += 1;
        }
        let text = &text[start..offset];
        Some(ActionToken { text, span: start..offset, key: hash_lowercase(text) })
    })
}

/// Returns true if the first 1,000 bytes of `text` contain a token with `key`.
pub(crate) fn contains_token(text: &str, key: u64) -> bool {
    split_tokens(truncate_bytes(text, 1_000)).any(|word| word.key == key)
}

/// Returns the runs of letters, digits and underscores in `text`.
pub(crate) fn split_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// Returns the words of `text`, splitting `snake_case` and `camelCase` identifiers.
pub(crate) fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    split_words(text).flat_map(|word| word.split('_')).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let is_case_boundary = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            let end =
                rest.as_bytes().windows(2).position(is_case_boundary).map_or(rest.len(), |offset| offset + 1);
            let piece;
            (piece, rest) = rest.split_at(end);
            Some(piece).filter(|piece| !piece.is_empty())
        })
    })
}

/// Returns a case-insensitive hash of `word`.
pub(crate) fn hash_word(word: &str) -> u32 {
    hash_lowercase(word) as u32
}

fn hash_lowercase(text: &str) -> u64 {
    if text.chars().any(char::is_uppercase) {
        xxh3_64(text.to_lowercase().as_bytes())
    } else {
        xxh3_64(text.as_bytes())
    }
}

/// Returns an order-dependent hash of `first` and `second`.
pub(crate) fn combine_hashes(first: u32, second: u32) -> u32 {
    xxh3_64_with_seed(&second.to_le_bytes(), first.into()) as u32
}

pub(crate) fn is_one_of(word: &str, list: &[&str]) -> bool {
    list.iter().any(|entry| entry.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn token_key_ignores_case_of_non_ascii_letters() {
        let list_keys = |text| Vec::from_iter(split_tokens(text).map(|token| token.key));
        assert_eq!(list_keys("Öffne src/Été.rs"), list_keys("öffne SRC/été.rs"));
        assert_ne!(list_keys("öffne"), list_keys("offne"));
    }

    #[test]
    fn split_identifiers_splits_snake_and_camel_case() {
        assert_eq!(
            Vec::from_iter(split_identifiers("api.getNext_page(__x)")),
            ["api", "get", "Next", "page", "x"]
        );
    }
}
