//! Defines the English stop words for actions and for sentences.

use super::tokenizer::is_one_of;

/// The length of the longest stop word.
const MAX_STOP_WORD_BYTES: usize = 6;

/// The words that are ignored in any text, including actions.
#[rustfmt::skip]
const COMMON_STOP_WORDS: &[&str] = &[
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "i", "in", "is", "it", "its", "my", "of", "or",
    "some", "that", "the", "their", "this", "to", "with",
];

/// The words that are ignored in sentences only. In an action they can be a subcommand or an argument, as in
/// `docker compose up` and `make all`.
#[rustfmt::skip]
const PROSE_STOP_WORDS: &[&str] = &[
    "all", "any", "been", "but", "can", "do", "each", "every", "has", "have", "how", "into", "me", "on", "our",
    "please", "s", "so", "than", "them", "then", "there", "they", "up", "was", "we", "were", "what", "will", "you",
    "your",
];

/// Returns true if `word` is ignored when sentences are compared. ASCII case is ignored.
pub(crate) fn is_stop_word(word: &str) -> bool {
    is_action_stop_word(word) || word.len() <= MAX_STOP_WORD_BYTES && is_one_of(word, PROSE_STOP_WORDS)
}

/// Returns true if `word` is ignored when actions are compared. ASCII case is ignored.
pub(super) fn is_action_stop_word(word: &str) -> bool {
    word.len() <= MAX_STOP_WORD_BYTES && is_one_of(word, COMMON_STOP_WORDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn subcommands_are_stop_words_only_in_sentences() {
        for word in ["up", "all", "On"] {
            assert!(is_stop_word(word) && !is_action_stop_word(word), "{word}");
        }
        assert!(COMMON_STOP_WORDS.iter().chain(PROSE_STOP_WORDS).all(|word| is_stop_word(word)));
    }
}
