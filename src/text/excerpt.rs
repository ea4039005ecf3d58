//! Shortens a text to its most salient fragments. Every served excerpt is built by [`select_excerpt`].

use std::{
    borrow::Cow,
    cmp::Reverse,
    collections::{BTreeSet, HashSet},
};

use super::{
    fragment::{FragmentSalience, TextFragment, TextSegmentation, segment_text},
    source, strip_ansi_escapes,
    tokenizer::{combine_hashes, hash_word, split_words},
};

const GAP_MARKER: &str = "…";
/// The length in characters of a gap marker and its separators.
const GAP_CHARS: usize = 3;

/// The words that an excerpt should keep, such as those of the current task.
#[derive(Clone, Debug, Default)]
pub struct ExcerptFocus {
    words: HashSet<u32>,
    /// The [`hash_sentence`] of each sentence that many of the project's replies share.
    common_sentences: HashSet<u32>,
}

impl ExcerptFocus {
    pub(crate) fn from_texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        Self::default().with_texts(texts)
    }

    /// Adds the words of `texts` to the focus.
    pub(crate) fn with_texts<'a>(mut self, texts: impl IntoIterator<Item = &'a str>) -> Self {
        self.words.extend(texts.into_iter().flat_map(hash_words));
        self
    }

    pub(crate) fn contains_word(&self, word: &str) -> bool {
        self.words.contains(&hash_word(word))
    }

    /// Limits a sentence to `Background` salience if it occurs in at least a third of the distinct `replies`,
    /// and in at least three.
    pub(crate) fn demote_common_sentences<'a>(&mut self, replies: impl IntoIterator<Item = &'a str>) {
        let hash_sentences = |reply: &str| -> BTreeSet<u32> {
            segment_text(reply)
                .fragments
                .into_iter()
                .map(|fragment| hash_sentence(&reply[fragment.span]))
                .collect()
        };
        let distinct_replies: BTreeSet<_> = replies.into_iter().map(hash_sentences).collect();
        let mut hashes: Vec<_> = distinct_replies.iter().flatten().copied().collect();
        hashes.sort_unstable();
        let min_reply_count = (distinct_replies.len() / 3).max(3);
        let common = hashes.chunk_by(|a, b| a == b).filter(|equal| equal.len() >= min_reply_count);
        self.common_sentences.extend(common.map(|equal| equal[0]));
    }

    fn score_fragment(&self, fragment: &str, salience: FragmentSalience) -> usize {
        match !self.common_sentences.is_empty() && self.common_sentences.contains(&hash_sentence(fragment)) {
            true => salience.min(FragmentSalience::Background) as usize,
            false => salience as usize + self.score_overlap(fragment),
        }
    }

    /// Returns a bonus from 0 to 3 salience levels for the share of `fragment`'s words that are in focus.
    fn score_overlap(&self, fragment: &str) -> usize {
        if self.words.is_empty() {
            return 0;
        }
        let (word_count, shared_count) = hash_words(fragment)
            .fold((0, 0), |(all, shared), word| (all + 1, shared + usize::from(self.words.contains(&word))));
        (3 * shared_count / word_count.max(2)).max(usize::from(shared_count >= 2))
    }
}

/// Returns a hash of `sentence` without its names and numbers.
fn hash_sentence(sentence: &str) -> u32 {
    let is_value = |word: &str| word.starts_with(|c: char| c.is_uppercase() || c.is_numeric());
    let kept = split_words(sentence).enumerate().filter(|&(index, word)| index == 0 || !is_value(word));
    kept.map(|(_, word)| hash_word(word)).fold(0, combine_hashes)
}

fn hash_words(text: &str) -> impl Iterator<Item = u32> {
    split_words(text).filter(|word| word.len() > 3).map(hash_word)
}

/// Returns an excerpt of `text` of at most `max_chars` characters, without ANSI styles. Omissions are marked
/// with `…`.
///
/// Errors and the body of a message are selected first, then the fragments nearest to them. If `text` must be
/// shortened, progress lines, signatures and repeated lines are omitted even if they would fit.
pub(crate) fn select_excerpt<'a>(text: &'a str, max_chars: usize, focus: &ExcerptFocus) -> Cow<'a, str> {
    let plain = strip_ansi_escapes(text);
    if plain.len() <= max_chars || plain.chars().nth(max_chars).is_none() {
        return plain;
    }
    let TextSegmentation { is_log, mut fragments } = segment_text(&plain);
    if source::is_patch(&plain) {
        fragments
            .iter_mut()
            .for_each(|fragment| fragment.salience = rank_patch_line(&plain[fragment.span.clone()]));
    }
    let order = order_by_priority(&plain, &fragments, is_log, focus);
    let (mut selected, mut seen_texts) = (vec![false; fragments.len()], HashSet::new());
    let mut remaining_chars = max_chars.saturating_sub(GAP_CHARS);
    for (rank, &index) in order.iter().enumerate() {
        let fragment = &plain[fragments[index].span.clone()];
        let is_selected = |other: Option<usize>| other.and_then(|other| selected.get(other)) == Some(&true);
        let extends_selection = is_selected(index.checked_sub(1)) || is_selected(Some(index + 1));
        let cost = fragment.chars().count() + if extends_selection { 2 } else { 2 + GAP_CHARS };
        if cost > remaining_chars && rank == 0 {
            return Cow::Owned(truncate_chars(fragment.trim(), max_chars).into_owned());
        } else if cost <= remaining_chars && (seen_texts.insert(fragment) || extends_selection && cost < 12) {
            (selected[index], remaining_chars) = (true, remaining_chars - cost);
        }
    }
    Cow::Owned(join_selected(&plain, &fragments, &selected))
}

/// Returns the result of [`select_excerpt`] as a single line, for a table row or a sentence.
pub(crate) fn select_line_excerpt(text: &str, max_chars: usize) -> String {
    let excerpt = select_excerpt(text.trim(), max_chars, &ExcerptFocus::default());
    let words: Vec<_> = excerpt.trim_start_matches(GAP_MARKER).split_whitespace().collect();
    words.join(" ")
}

fn rank_patch_line(line: &str) -> FragmentSalience {
    match line.as_bytes() {
        [b'-', b'-', b'-', b' ', ..] => FragmentSalience::Background,
        [b'+' | b'-', ..] => FragmentSalience::Error,
        _ => FragmentSalience::Background,
    }
}

/// Returns the indexes of `fragments` by descending priority. Fragments with a score of 0 are omitted, unless
/// all have that score.
fn order_by_priority(
    text: &str,
    fragments: &[TextFragment],
    is_log: bool,
    focus: &ExcerptFocus,
) -> Vec<usize> {
    let score =
        |fragment: &TextFragment| focus.score_fragment(&text[fragment.span.clone()], fragment.salience);
    let scores: Vec<_> = fragments.iter().map(score).collect();
    let top_score = scores.iter().copied().max().unwrap_or(0);
    let top_indexes: Vec<_> = (0..scores.len()).filter(|&index| scores[index] == top_score).collect();
    let measure_distance = |index: usize| {
        let next = top_indexes.partition_point(|&top| top < index);
        let neighbours = &top_indexes[next.saturating_sub(1)..top_indexes.len().min(next + 1)];
        neighbours.iter().map(|top| top.abs_diff(index)).min().unwrap_or(0)
    };
    let mut order: Vec<_> = (0..scores.len()).filter(|&index| scores[index] > 0 || top_score == 0).collect();
    // Output without an error has its result at the end and its command at the start.
    let prefers_ends = is_log && top_score <= FragmentSalience::Background as usize;
    order.sort_by_cached_key(|&index| {
        let position = if prefers_ends { (2 * index).min(scores.len() - 1 - index) } else { index };
        (Reverse(scores[index]), measure_distance(index), position)
    });
    order
}

fn join_selected(text: &str, fragments: &[TextFragment], selected: &[bool]) -> String {
    let (mut excerpt, mut previous) = (String::new(), None::<usize>);
    let get_separator = |from: usize, to: usize| match &text[from..to] {
        between if between.contains('\n') => "\n",
        "" => "",
        _ => " ",
    };
    for index in (0..fragments.len()).filter(|&index| selected[index]) {
        let span = &fragments[index].span;
        let separator =
            get_separator(previous.map_or(0, |previous| fragments[previous].span.end), span.start);
        match previous {
            Some(previous) if previous + 1 == index => excerpt += separator,
            Some(_) => excerpt.extend([separator, GAP_MARKER, separator]),
            None if index > 0 => excerpt.extend([GAP_MARKER, separator]),
            None => {}
        }
        excerpt += &text[span.clone()];
        previous = Some(index);
    }
    if previous.is_some_and(|previous| previous + 1 < fragments.len()) {
        excerpt.extend([" ", GAP_MARKER]);
    }
    excerpt
}

/// Truncates `text` to at most `max_chars` characters, at a word boundary if possible, and marks the
/// omission.
pub(crate) fn truncate_chars(text: &str, max_chars: usize) -> Cow<'_, str> {
    if text.chars().nth(max_chars).is_none() {
        return Cow::Borrowed(text);
    }
    let Some(kept_chars) = max_chars.checked_sub(2) else { return Cow::Borrowed("") };
    let kept = &text[..text.char_indices().nth(kept_chars).map_or(0, |(index, _)| index)];
    let boundary = kept.rfind([' ', ',', '\n']).filter(|&index| index * 2 > kept.len());
    Cow::Owned(format!("{} {GAP_MARKER}", kept[..boundary.unwrap_or(kept.len())].trim_end()))
}
