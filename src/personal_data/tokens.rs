//! Splits text into word and number tokens with their surrounding punctuation, for the detectors.

use std::ops::Range;

use super::lexicon::{WordClass, classify_word};
use crate::text::fragment::is_unspaced_script;

/// A run of letters and digits, with any joiners such as `-`, `.` or `/` inside it.
#[derive(Clone, Copy, Debug)]
pub(super) struct ScannedToken<'a> {
    pub text: &'a str,
    pub start: usize,
    /// The text between the previous token and this one.
    pub before: &'a str,
    /// The text between this token and the next.
    pub after: &'a str,
}

impl ScannedToken<'_> {
    pub(crate) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub(crate) fn count_digits(&self) -> usize {
        self.text.bytes().filter(u8::is_ascii_digit).count()
    }

    pub(crate) fn is_number(&self) -> bool {
        self.count_digits() == self.text.len()
    }

    /// Returns true for a word such as `Okafor`, `O'Neil` or `McLeod`, and false for `EUR`, `E42` or
    /// `Main.java`.
    pub(crate) fn is_capitalised(&self) -> bool {
        self.text.starts_with(char::is_uppercase)
            && self.text.contains(char::is_lowercase)
            && self.text.chars().all(|c| c.is_alphabetic() || "'’-".contains(c))
    }

    /// Returns true if the token equals one of the lower-case, space-separated `words`, ignoring case.
    pub(crate) fn is_one_of(&self, words: &str) -> bool {
        // The vectorised substring search rejects most words much faster than splitting the list does.
        let is_listed = |word: &str| words.contains(word) && words.split(' ').any(|listed| listed == word);
        match self.text.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase()) {
            true => is_listed(self.text),
            false => is_listed(&self.text.to_lowercase()),
        }
    }

    pub(crate) fn classify(&self) -> WordClass {
        classify_word(self.text)
    }

    pub(crate) fn starts_line(&self) -> bool {
        self.start == self.before.len() || has_line_break(self.before)
    }

    pub(crate) fn starts_sentence(&self) -> bool {
        self.starts_line() || self.before.contains(['.', '?', '!', '¿', '¡', '"', '“'])
    }
}

/// Returns true if the script of `character` puts no space between a value and the word or particle beside
/// it.
pub(super) fn attaches_words(character: char) -> bool {
    is_unspaced_script(character) || ('가'..='힣').contains(&character)
}

/// Returns true if `gap` contains a literal or JSON-escaped line break.
pub(super) fn has_line_break(gap: &str) -> bool {
    gap.contains('\n') || gap.contains("\\n")
}

/// Returns the byte range from the first of `tokens` to the last.
pub(super) fn get_span(tokens: &[ScannedToken<'_>]) -> Range<usize> {
    tokens[0].start..tokens[tokens.len() - 1].end()
}

pub(super) fn split_tokens(text: &str) -> Vec<ScannedToken<'_>> {
    let (mut tokens, mut gap_start) = (Vec::<ScannedToken<'_>>::new(), 0);
    let mut characters = text.char_indices().peekable();
    while let Some((start, first)) = characters.next() {
        if first == '\\' {
            characters.next_if(|&(_, next)| matches!(next, 'n' | 'r' | 't'));
        }
        if !first.is_alphanumeric() {
            continue;
        }
        let continues = |c: char| c.is_alphanumeric() && attaches_words(c) == attaches_words(first);
        let is_inside = |&(index, c): &(usize, char)| {
            continues(c) || "-_./'’".contains(c) && text[index + c.len_utf8()..].starts_with(continues)
        };
        while characters.next_if(is_inside).is_some() {}
        let end = characters.peek().map_or(text.len(), |&(index, _)| index);
        let before = &text[gap_start..start];
        tokens.last_mut().into_iter().for_each(|previous| previous.after = before);
        tokens.push(ScannedToken { text: &text[start..end], start, before, after: &text[end..] });
        gap_start = end;
    }
    tokens
}
