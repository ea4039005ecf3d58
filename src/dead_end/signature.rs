//! Compares actions to decide whether they are the same step.

use crate::text::{
    source::to_comparable_action,
    tokenizer::{hash_word, split_tokens, split_words},
};

/// The hashed words of an action, ignoring case, spacing and punctuation.
#[derive(Debug, PartialEq)]
pub(super) struct ActionSignature {
    word_hashes: Vec<u32>,
    /// The hashes without ids and stop words.
    distinctive_hashes: Vec<u32>,
}

impl ActionSignature {
    pub(crate) fn from_action(action: &str) -> Self {
        let action = &*to_comparable_action(action);
        let is_flag = |start: usize| action[..start].ends_with('-');
        let distinctive_words = split_tokens(action)
            .filter(|word| !word.is_identifier(action) && (!word.is_stop_word() || is_flag(word.span.start)));
        let mut word_hashes: Vec<_> = split_words(action).map(hash_word).collect();
        if word_hashes.is_empty() {
            word_hashes.push(hash_word(action.trim()));
        }
        let mut distinctive_hashes: Vec<_> =
            distinctive_words.flat_map(|word| split_words(word.text)).map(hash_word).collect();
        // `/build`, `./build` and `~/build` are different paths.
        for path in action.split_whitespace().filter(|token| token.contains('/')) {
            let root = &path[..path.len() - path.trim_start_matches(['.', '/', '~']).len()];
            word_hashes.extend((!root.is_empty()).then(|| hash_word(root)));
            distinctive_hashes.extend((!root.is_empty()).then(|| hash_word(root)));
        }
        Self { word_hashes, distinctive_hashes }
    }

    /// Returns a key that is equal for steps that differ only in ids.
    pub(crate) fn into_key(self) -> Vec<u32> {
        if self.distinctive_hashes.is_empty() { self.word_hashes } else { self.distinctive_hashes }
    }

    /// Returns true if `action` has the same first word. This is a cheap precondition for a match.
    pub(crate) fn has_same_first_word(&self, action: &str) -> bool {
        let action = &*to_comparable_action(action);
        self.word_hashes.first() == Some(&hash_word(split_words(action).next().unwrap_or(action.trim())))
    }

    /// Returns true if all words are equal. Step errors are matched this way, because an error may concern
    /// any one word.
    pub(crate) fn has_same_words(&self, other: &Self) -> bool {
        self.word_hashes == other.word_hashes
    }

    /// Returns true if the actions differ only in ids, or one has a few extra words between the same first
    /// and last word.
    pub(crate) fn is_equivalent_to(&self, other: &Self) -> bool {
        let (short, long) = match self.distinctive_hashes.len() <= other.distinctive_hashes.len() {
            true => (&self.distinctive_hashes, &other.distinctive_hashes),
            false => (&other.distinctive_hashes, &self.distinctive_hashes),
        };
        let mut rest = long.iter();
        // Words before or after a step tend to negate or qualify it.
        let is_near_subsequence = short.len() >= 3
            && 4 * short.len() >= 3 * long.len()
            && (short.first(), short.last()) == (long.first(), long.last())
            && short.iter().all(|word| rest.any(|other| other == word));
        self.has_same_words(other) || !short.is_empty() && short == long || is_near_subsequence
    }

    /// Returns true if `text` contains one of the action's distinctive words other than its verb.
    pub(crate) fn shares_argument_with(&self, text: &str) -> bool {
        let argument_hashes = self.distinctive_hashes.get(1..).unwrap_or_default();
        let argument_hashes = &argument_hashes[..argument_hashes.len().min(32)];
        split_words(text).any(|word| word.len() > 1 && argument_hashes.contains(&hash_word(word)))
    }
}
