//! Splits text into words and exact tokens, and hashes them for matching.

use serde::{Deserialize, Serialize};

use super::{NgramSet, Quantity, distinct::take_distinct_sorted, quantities::list_quantities};
use crate::{
    record::Record,
    text::{
        excerpt::{ExcerptFocus, select_excerpt},
        tokenizer::{combine_hashes, hash_word, split_words},
    },
};

/// The maximum length of the context excerpt from which words are extracted.
const MAX_CONTEXT_CHARS: usize = 1000;
const MAX_TASK_WORDS: usize = 512;
const MAX_TASK_NGRAMS: usize = 256;
const MAX_CONTEXT_WORDS: usize = 64;
const MAX_INDEX_KEYS: usize = 48;

/// Returns the hashes of the words of `text` that have no digit and at least three bytes.
fn hash_plain_words(text: &str) -> impl Iterator<Item = u32> {
    split_words(text).filter(|word| word.len() > 2 && !has_digit(word)).map(hash_word)
}

fn has_digit(word: &str) -> bool {
    word.bytes().any(|byte| byte.is_ascii_digit())
}

/// Returns true if `token` identifies one thing, such as an error code, an order number or a path.
pub(super) fn is_exact_token(token: &str) -> bool {
    let digit_count = token.bytes().filter(u8::is_ascii_digit).count();
    if !token.starts_with(char::is_alphabetic) {
        // Years, round amounts, dates and measures such as `1080p` recur in unrelated tasks.
        return match token.parse::<u64>() {
            Ok(number @ ..10_000) => digit_count >= 4 && number % 100 != 0 && !(1900..2100).contains(&number),
            Ok(number) => number % 1000 != 0,
            Err(_) => digit_count >= 3 && token.len() >= 7 && token.chars().all(char::is_alphanumeric),
        };
    }
    let case_boundaries =
        token.as_bytes().windows(2).filter(|w| w[0].is_ascii_lowercase() && w[1].is_ascii_uppercase());
    let has_extension = token.rsplit_once('.').is_some_and(|(_, extension)| extension.len() <= 4);
    let is_path = has_extension || token.matches(['/', '.', '\\']).count() > 1;
    let is_name = token.contains('_') || case_boundaries.count() > 1;
    let is_constant = token.len() >= 8 && token.bytes().all(|byte| byte.is_ascii_uppercase());
    digit_count >= 3 || is_constant || token.len() >= 6 && (is_path || is_name)
}

/// Returns the hashes of the exact tokens of `line`, both whole (`src/io.rs`, `ORD-1042`) and as words
/// (`E0432`).
fn hash_exact_tokens(line: &str) -> impl Iterator<Item = u32> {
    line.split(|c: char| !c.is_alphanumeric() && !"_-./\\".contains(c))
        .map(|token| token.trim_matches(|c: char| !c.is_alphanumeric()))
        .flat_map(|token| split_words(token).filter(move |word| word.len() < token.len()).chain([token]))
        .filter(|token| is_exact_token(token))
        .map(hash_word)
}

/// The word hashes of a record's matched text and context. Each list is sorted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct TokenFeatures {
    /// The words of the matched text.
    pub task: Vec<u32>,
    /// The character n-grams of the matched text.
    pub ngrams: NgramSet,
    /// The numbers in the matched text and the context, unless the task is a log.
    pub quantities: Vec<Quantity>,
    /// The context's words.
    pub context: Vec<u32>,
    /// The exact tokens: error codes, order numbers, paths and identifiers.
    pub exact: Vec<u32>,
    /// True if the matched text is from a log, in which case the record is also indexed by its words.
    pub is_log: bool,
    /// The hash of the matched text without its numbers. Near-duplicates share it.
    pub template_hash: u32,
}

impl TokenFeatures {
    pub(super) fn from_record(record: &Record) -> Self {
        let (matched, is_log) = (record.get_matched_text(), record.matched.is_log());
        let context = record.context.as_deref().filter(|_| !is_log).unwrap_or_default();
        // An order number is distinctive anywhere in a message. In a log, text outside the errors is noise.
        let unmatched = if is_log { "" } else { &record.task };
        let exact = [matched, unmatched, context].into_iter().flat_map(hash_exact_tokens);
        let context_excerpt = select_excerpt(context, MAX_CONTEXT_CHARS, &ExcerptFocus::default());
        Self {
            task: take_distinct_sorted(
                hash_plain_words(matched),
                if is_log { MAX_INDEX_KEYS } else { MAX_TASK_WORDS },
            ),
            ngrams: NgramSet::from_text(matched, MAX_TASK_NGRAMS),
            quantities: if is_log {
                Vec::new()
            } else {
                list_quantities(&format!("{matched}\n{context_excerpt}"))
            },
            context: take_distinct_sorted(hash_plain_words(&context_excerpt), MAX_CONTEXT_WORDS),
            exact: take_distinct_sorted(exact, MAX_INDEX_KEYS),
            is_log,
            template_hash: split_words(matched)
                .filter(|word| !has_digit(word))
                .map(hash_word)
                .fold(0, combine_hashes),
        }
    }

    /// Returns the words under which the store indexes the record.
    pub(crate) fn get_indexed_words(&self) -> &[u32] {
        if self.is_log { &self.task } else { &[] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_exact_tokens(task: &str) -> Vec<u32> {
        TokenFeatures::from_record(&Record { task: task.into(), ..Record::default() }).exact
    }

    #[test]
    fn exact_tokens_include_codes_numbers_paths_and_identifiers() {
        let tokens =
            "E0432 48213 4471 ORD-1042 7f3a9c2b src/io.rs ECONNREFUSED ModuleNotFoundError pg_isready";
        for token in tokens.split(' ') {
            assert!(list_exact_tokens(&format!("see ({token}).")).contains(&hash_word(token)), "{token}");
        }
    }

    #[test]
    fn exact_tokens_exclude_common_words_and_numbers() {
        let text =
            "On 2026-05-01, i.e. 18 days ago, I paid 1500 and/or 20000 for a 1080p iPhone. PLEASE help";
        assert_eq!(list_exact_tokens(text), [0; 0]);
    }
}
