//! Splits a text into fragments (log lines or sentences), and ranks each by its structure alone.

use std::ops::Range;

use super::{log, log_ranking, mail_thread, message, truncate_bytes};

/// A longer line or sentence is split, so that minified JSON and unpunctuated text can be excerpted.
const MAX_FRAGMENT_BYTES: usize = 400;

/// How likely a fragment is to state what the text is about. Later variants rank higher.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) enum FragmentSalience {
    /// A progress line, greeting, signature, disclaimer or courtesy formula.
    Noise,
    /// A quoted message, the template around a named section, or an ordinary log line.
    Background,
    /// A log line that locates or explains an adjacent error.
    ErrorDetail,
    /// A sentence of the message itself, or a log line with a weak error keyword.
    Body,
    /// A line in the format of a compiler, interpreter or test runner error.
    Error,
}

/// One line of a log, or one sentence of a message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TextFragment {
    /// The byte range in the text, without a log prefix or trailing whitespace.
    pub span: Range<usize>,
    pub salience: FragmentSalience,
}

/// The fragments of a text, in text order.
#[derive(Debug, Default)]
pub(crate) struct TextSegmentation {
    /// True if most of the text is program output or source code.
    pub is_log: bool,
    pub fragments: Vec<TextFragment>,
}

/// One non-blank line of a text.
#[derive(Clone, Copy, Debug)]
pub(super) struct TextLine<'a> {
    /// The byte offset of `text` in the whole text.
    pub start: usize,
    /// The line without its log prefix and trailing whitespace. Indentation is kept.
    pub text: &'a str,
    pub has_log_prefix: bool,
    /// True if the line is the first or follows a blank line.
    pub starts_paragraph: bool,
}

impl TextLine<'_> {
    pub(crate) fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

/// Splits `text` into ranked fragments. `text` must contain no ANSI escape sequences. Time and memory are
/// linear in its length.
pub(crate) fn segment_text(text: &str) -> TextSegmentation {
    let lines = split_lines(text);
    // Mail headers resemble program output, so the body decides whether an e-mail is a log.
    let (headers, body) = lines.split_at(mail_thread::count_leading_headers(&lines));
    let rank_header =
        |line: &TextLine<'_>| TextFragment { span: line.span(), salience: FragmentSalience::Background };
    let log_fragments =
        log_ranking::rank_lines(body).map(|body| Vec::from_iter(headers.iter().map(rank_header).chain(body)));
    let is_log = log_fragments.is_some();
    let fragments = log_fragments.unwrap_or_else(|| message::rank_sentences(text, &lines));
    let fragments = fragments.into_iter().flat_map(|fragment| split_long_fragment(text, fragment));
    TextSegmentation { is_log, fragments: fragments.collect() }
}

fn split_lines(text: &str) -> Vec<TextLine<'_>> {
    let (mut lines, mut offset, mut starts_paragraph) = (Vec::new(), 0, true);
    for raw_line in text.split_inclusive('\n') {
        // A carriage return redraws a progress bar, so only the text after the last one was visible.
        let trimmed = raw_line.trim_end();
        let visible_start = trimmed.rfind('\r').map_or(0, |index| index + 1);
        let prefix_length = log::measure_prefix(&trimmed[visible_start..]);
        let content = &trimmed[visible_start + prefix_length..];
        if !content.is_empty() {
            let start = offset + visible_start + prefix_length;
            lines.push(TextLine {
                start,
                text: content,
                has_log_prefix: prefix_length > 0,
                starts_paragraph,
            });
        }
        starts_paragraph = content.is_empty();
        offset += raw_line.len();
    }
    lines
}

fn split_long_fragment(
    text: &str,
    TextFragment { span, salience }: TextFragment,
) -> impl Iterator<Item = TextFragment> {
    let mut start = span.start;
    std::iter::from_fn(move || {
        let rest = text.get(start..span.end).filter(|rest| !rest.is_empty())?;
        let window = truncate_bytes(rest, MAX_FRAGMENT_BYTES);
        let find_boundary = |separator: &&str| {
            let index = window.rfind(separator).filter(|&index| index >= MAX_FRAGMENT_BYTES / 4)?;
            Some(index + separator.len())
        };
        let boundary = ["\\n", ", ", " ", ","].iter().find_map(find_boundary);
        let length = boundary.filter(|_| window.len() < rest.len()).unwrap_or(window.len());
        let piece = start..start + rest[..length].trim_end().len();
        start += length;
        Some(TextFragment { span: piece, salience })
    })
    .filter(|fragment| !fragment.span.is_empty())
}

/// Returns true if `character` belongs to a script that is written without spaces between words.
pub(crate) fn is_unspaced_script(character: char) -> bool {
    matches!(character, '\u{0e00}'..='\u{0eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Returns the number of words in `text`. In a script without spaces, two characters count as one word.
pub(crate) fn count_words(text: &str) -> usize {
    let count_in_token = |token: &str| match token.chars().filter(|&c| is_unspaced_script(c)).count() {
        0 => usize::from(token.contains(char::is_alphabetic)),
        character_count => character_count.div_ceil(2),
    };
    text.split_whitespace().map(count_in_token).sum()
}

/// Returns true if `text` ends with a sentence terminator, ignoring closing quotes, `)` and `*`.
pub(crate) fn ends_sentence(text: &str) -> bool {
    text.trim_end_matches(['"', '\'', ')', '”', '»', '*']).ends_with(SENTENCE_TERMINATORS)
}

pub(super) const SENTENCE_TERMINATORS: [char; 9] = ['.', '?', '!', '。', '？', '！', '؟', '।', '…'];

/// Returns the number of words in `text` that are neither stop words nor part of a courtesy formula.
pub(crate) fn count_content_words(text: &str) -> usize {
    super::courtesy::WordCounts::from_text(text).content
}
