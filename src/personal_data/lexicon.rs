//! Classifies words by their usual letter case, which distinguishes `Active Directory` from `Anouk Dumas`.
//!
//! `lexicon.txt` lists frequent words of many languages in their usual letter case, sorted by byte value.
//! `eval/lexicon/build_lexicon.py` derives it from the vocabulary of OpenAI's o200k_base tokenizer (MIT
//! licence).

use std::cmp::Ordering;

const LEXICON: &[u8] = include_bytes!("lexicon.txt");

/// How a word is usually written, from the least to the most likely part of a person's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WordClass {
    /// In lower case, as `price` is.
    Common,
    /// In either case, as `apple` and `brown` are.
    Ambiguous,
    /// Capitalised, as `Spain`, `Helen` and German nouns are.
    Proper,
    /// Too rare to be in the lexicon.
    Unknown,
}

/// Returns the class of `word`, ignoring its letter case. A hyphenated word has the highest class of its
/// parts.
pub(super) fn classify_word(word: &str) -> WordClass {
    let classify_part =
        |part: &str| match (is_listed(&part.to_lowercase()), is_listed(&capitalise_word(part))) {
            (true, false) => WordClass::Common,
            (true, true) => WordClass::Ambiguous,
            (false, true) => WordClass::Proper,
            (false, false) => WordClass::Unknown,
        };
    let parts = word.split(|c: char| !c.is_alphabetic()).filter(|part| part.chars().count() > 1);
    parts.map(classify_part).max().unwrap_or(WordClass::Common)
}

pub(super) fn capitalise_word(word: &str) -> String {
    let mut characters = word.chars();
    let initial = characters.next().into_iter().flat_map(char::to_uppercase);
    initial.chain(characters.flat_map(char::to_lowercase)).collect()
}

/// Returns true if `word` is a line of `LEXICON`. A binary search over the raw bytes avoids building a table
/// at startup.
fn is_listed(word: &str) -> bool {
    let is_newline = |byte: &u8| *byte == b'\n';
    let mut lines = LEXICON;
    while !lines.is_empty() {
        let start = lines[..lines.len() / 2].iter().rposition(is_newline).map_or(0, |index| index + 1);
        let end = start + lines[start..].iter().position(is_newline).expect("each line ends with a newline");
        lines = match lines[start..end].cmp(word.as_bytes()) {
            Ordering::Equal => return true,
            Ordering::Less => &lines[end + 1..],
            Ordering::Greater => &lines[..start],
        };
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_found_and_words_are_classified_in_any_case() {
        assert!(str::from_utf8(LEXICON).unwrap().lines().all(is_listed));
        let classes = ["Directory", "apple", "HELEN", "Al-Sayedi"].map(classify_word);
        assert_eq!(classes, [WordClass::Common, WordClass::Ambiguous, WordClass::Proper, WordClass::Unknown]);
    }
}
