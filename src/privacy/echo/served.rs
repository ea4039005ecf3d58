//! Removes echoes of a known prompt, in any formatting, by aligning the output's words with the prompt's.
//!
//! An aligned passage is an echo only if it includes the prompt's framing: tags, fixed sentences or a hint's
//! labels. A passage without framing is a step that the agent took from a hint or a record, and is preserved.

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use xxhash_rust::xxh3::xxh3_64;

use super::{decode_text, remove_ranges, strip_blocks_from_output, tips::find_tips};

/// The minimum framing weight at which an aligned passage is an echo.
const MIN_ECHO_WEIGHT: usize = 6;
/// The number of consecutive matching words that starts or resumes an alignment.
const ANCHOR_WORDS: usize = 3;
/// The maximum number of words that a log prefix or markup may insert between two aligned words.
const MAX_INSERTED_WORDS: usize = 32;
/// The maximum number of words of a line, or whole lines, that formatting may drop between two aligned words.
const MAX_DROPPED_COUNT: usize = 4;
/// The maximum number of prompt positions that are tried for one output word. This keeps the time linear.
const MAX_CANDIDATES: usize = 8;

struct HashedWord {
    hash: u64,
    /// Offsets in the decoded text.
    range: Range<usize>,
    line_index: usize,
    /// True if a `|` precedes the word, as on the continuation lines of a hint.
    follows_margin: bool,
}

#[derive(Clone, Copy, Default)]
struct WordRole {
    framing_weight: usize,
    /// True for the first word of a step, after the step's number or label.
    starts_step: bool,
    is_in_hint: bool,
}

/// An index of a prompt's words. It contains hashes and no text, and must not be stored.
pub(crate) struct ServedPrompt {
    words: Vec<HashedWord>,
    roles: Vec<WordRole>,
    indexes_by_hash: HashMap<u64, Vec<usize>>,
    indexes_by_anchor: HashMap<[u64; ANCHOR_WORDS], Vec<usize>>,
    /// The index of the first word of each line that has one.
    line_starts: Vec<usize>,
    /// The word hashes of each step, without its number or label.
    steps: HashSet<Vec<u64>>,
}

/// Pairs of an output word's index and the index of the prompt word that it repeats.
type WordAlignment = Vec<(usize, usize)>;

impl ServedPrompt {
    /// Indexes `prompt`. A prompt without a memory block has no framing, so nothing is an echo of it.
    pub(crate) fn new(prompt: &str) -> Self {
        let text = if prompt.contains("<afresh-") { decode_text(prompt).text } else { String::new() };
        let words = split_hashed_words(&text);
        let (mut indexes_by_hash, mut indexes_by_anchor) =
            (HashMap::<_, Vec<_>>::new(), HashMap::<_, Vec<_>>::new());
        for (index, word) in words.iter().enumerate() {
            indexes_by_hash.entry(word.hash).or_default().push(index);
            if let Some(anchor) = get_anchor(&words, index) {
                indexes_by_anchor.entry(anchor).or_default().push(index);
            }
        }
        let line_starts = (0..words.len()).filter(|&index| starts_line(&words, index)).collect();
        let roles = assign_roles(&text, &words);
        let steps = (0..words.len()).filter(|&index| roles[index].starts_step).map(|index| {
            let step = words[index..].iter().take_while(|word| word.line_index == words[index].line_index);
            step.map(|word| word.hash).collect()
        });
        let steps = steps.collect();
        Self { words, roles, indexes_by_hash, indexes_by_anchor, line_starts, steps }
    }

    /// Removes every echo of the prompt from `output`. Lines that contain none are unchanged.
    pub(crate) fn strip_echoes(&self, output: &mut String) {
        if self.words.is_empty() {
            return;
        }
        let decoded = decode_text(output);
        let mut words = split_hashed_words(&decoded.text);
        // A line that equals a step without its label is the agent's own output, even next to an echo.
        for line in words.chunk_by_mut(|left, right| left.line_index == right.line_index) {
            if self.steps.contains(&line.iter().map(|word| word.hash).collect::<Vec<_>>()) {
                line.iter_mut().for_each(|word| word.hash = 0);
            }
        }
        let (mut ranges, mut index) = (find_tips(&decoded.text), 0);
        while index < words.len() {
            let alignments =
                self.list_candidates(&words, index).map(|start| self.extend_alignment(&words, index, start));
            let best = alignments.max_by_key(|alignment| (self.is_echo(&words, alignment), alignment.len()));
            let alignment = best.unwrap_or_default();
            if self.is_echo(&words, &alignment) {
                self.collect_ranges(&decoded.text, &words, &alignment, &mut ranges);
            }
            index = alignment.last().map_or(index, |&(last, _)| last) + 1;
        }
        if !ranges.is_empty() {
            let ranges = ranges.into_iter().map(|range| decoded.map_to_source_with_styles(range));
            *output = remove_ranges(output, ranges.map(|range| include_log_prefix(output, range)).collect());
            output.drain(..output.len() - output.trim_start_matches('\n').len());
        }
    }

    /// Returns `line`, a line of a diagnostic stream, without echoes, or an empty string if it repeats a line
    /// of the hint.
    ///
    /// The line is relayed before its context is known. It is never a step, so no framing is required.
    pub(crate) fn strip_from_line(&self, line: &str) -> String {
        let mut kept = line.to_owned();
        self.strip_echoes(&mut kept);
        strip_blocks_from_output(&mut kept);
        let words = split_hashed_words(&decode_text(&kept).text);
        let repeats_hint = (0..words.len()).any(|index| {
            self.list_candidates(&words, index).any(|start| {
                let length = (index..words.len())
                    .zip(start..self.words.len())
                    .take_while(|&(left, right)| words[left].hash == self.words[right].hash)
                    .count();
                let is_whole_line =
                    starts_line(&self.words, start) && starts_line(&self.words, start + length);
                self.roles[start].is_in_hint && (length >= ANCHOR_WORDS || is_whole_line)
            })
        });
        if repeats_hint || kept != line && kept.trim().is_empty() { String::new() } else { kept }
    }

    /// Returns the prompt positions at which an alignment of `output[index..]` may start.
    fn list_candidates(&self, output: &[HashedWord], index: usize) -> impl Iterator<Item = usize> {
        let anchored = get_anchor(output, index).and_then(|anchor| self.indexes_by_anchor.get(&anchor));
        // The first line of an echo may be shorter than an anchor.
        let is_line_end = (1..ANCHOR_WORDS).any(|count| starts_line(output, index + count));
        let unanchored = self.indexes_by_hash.get(&output[index].hash).filter(|_| is_line_end);
        let unanchored = unanchored.into_iter().flatten().rev().take(MAX_CANDIDATES);
        let anchored = anchored.into_iter().flatten().rev().take(MAX_CANDIDATES);
        anchored.chain(unanchored).copied().filter(move |&start| self.is_anchor(output, index, start))
    }

    /// Returns true if `output[index..]` repeats the prompt from `start` for `ANCHOR_WORDS` words or to the
    /// end of a line.
    fn is_anchor(&self, output: &[HashedWord], index: usize, start: usize) -> bool {
        let is_match = |offset: &usize| {
            output.get(index + offset).zip(self.words.get(start + offset)).is_some_and(|(left, right)| {
                left.hash == right.hash && left.line_index == output[index].line_index
            })
        };
        let match_count = (0..ANCHOR_WORDS).take_while(is_match).count();
        let ends_both_lines =
            starts_line(output, index + match_count) && starts_line(&self.words, start + match_count);
        let is_truncated = match_count == ANCHOR_WORDS - 1
            && starts_line(&self.words, start)
            && starts_line(output, index + ANCHOR_WORDS)
            && !starts_line(output, index + match_count);
        match_count == ANCHOR_WORDS || match_count > 0 && ends_both_lines || is_truncated
    }

    /// Extends an alignment from `output[index]` and the prompt word at `start`.
    fn extend_alignment(&self, output: &[HashedWord], mut index: usize, mut start: usize) -> WordAlignment {
        let (mut alignment, mut has_framing) = (Vec::new(), false);
        loop {
            alignment.push((index, start));
            has_framing |= self.roles[start].framing_weight > 0;
            (index, start) = (index + 1, start + 1);
            if index == output.len() || start == self.words.len() {
                return alignment;
            }
            if !starts_line(output, index) && output[index].hash == self.words[start].hash {
                continue;
            }
            let same_line = (start..self.words.len().min(start + MAX_DROPPED_COUNT)).take_while(|&next| {
                next == start || !self.roles[next].starts_step && !starts_line(&self.words, next)
            });
            let next_lines =
                self.line_starts[self.line_starts.partition_point(|&next| next <= start)..].iter();
            // Before any framing, the passage may be a step that precedes an echo, so only framing is
            // skipped.
            let mut skipped_start = start;
            let next_lines = next_lines.copied().take(MAX_DROPPED_COUNT).take_while(|&next| {
                let skipped = std::mem::replace(&mut skipped_start, next);
                has_framing || !starts_line(&self.words, skipped) || self.roles[skipped].framing_weight > 0
            });
            let targets: Vec<_> = same_line.chain(next_lines).collect();
            let resumed = (index..output.len().min(index + MAX_INSERTED_WORDS)).find_map(|next| {
                targets
                    .iter()
                    .find(|&&target| self.is_anchor(output, next, target))
                    .map(|&target| (next, target))
            });
            let Some(resumed) = resumed else { return alignment };
            (index, start) = resumed;
        }
    }

    fn is_echo(&self, output: &[HashedWord], alignment: &WordAlignment) -> bool {
        let get_weight = |&(index, start): &(usize, usize)| {
            let has_margin = self.roles[start].is_in_hint
                && self.words[start].follows_margin
                && output[index].follows_margin;
            if has_margin { MIN_ECHO_WEIGHT } else { self.roles[start].framing_weight }
        };
        alignment.len() >= ANCHOR_WORDS && alignment.iter().map(get_weight).sum::<usize>() >= MIN_ECHO_WEIGHT
    }

    /// Appends the ranges of `text` that `alignment` covers. A line without an aligned word is preserved.
    fn collect_ranges(
        &self,
        text: &str,
        output: &[HashedWord],
        alignment: &WordAlignment,
        ranges: &mut Vec<Range<usize>>,
    ) {
        let is_adjacent = |&(left, _): &(usize, usize), &(right, _): &(usize, usize)| {
            let gap = &output[left..right];
            let is_on_line = |word: &HashedWord, index: usize| word.line_index == output[index].line_index;
            // A blank line of the prompt is logged as the log prefix alone.
            let is_prefix = |word: &HashedWord| {
                gap.iter().any(|other| is_on_line(other, right) && other.hash == word.hash)
            };
            gap.iter().all(|word| is_on_line(word, left) || is_prefix(word))
        };
        // Quotes and brackets may belong to a document that encloses the echo.
        let is_punctuation = |c: char| !c.is_alphanumeric() && !"\n\"'[]{}".contains(c);
        for passage in alignment.chunk_by(is_adjacent) {
            let (first, (mut last, last_in_prompt)) = (passage[0].0, passage[passage.len() - 1]);
            // Truncation may have left a part of the next word.
            let is_truncated = !starts_line(output, last + 1) && starts_line(output, last + 2);
            last += usize::from(is_truncated && !starts_line(&self.words, last_in_prompt + 1));
            let before = text[..output[first].range.start].trim_end_matches(|c| " </|".contains(c));
            let after = &text[output[last].range.end..];
            let after = after.strip_prefix(']').unwrap_or(after).trim_start_matches(is_punctuation);
            let after = after.strip_prefix("\">").unwrap_or(after);
            ranges.push(before.len()..text.len() - after.len());
        }
    }
}

/// Extends `range` to whole lines, if only a log prefix such as `[agent]` or `prompt:` precedes it.
fn include_log_prefix(source: &str, range: Range<usize>) -> Range<usize> {
    const MAX_PREFIX_BYTES: usize = 120;
    let before =
        &source[source.ceil_char_boundary(range.start.saturating_sub(MAX_PREFIX_BYTES))..range.start];
    let prefix = before.rsplit('\n').next().unwrap_or_default();
    let is_prefix = prefix.len() < MAX_PREFIX_BYTES
        && !prefix.contains(['"', '\''])
        && (prefix.trim_end().ends_with([':', ']', '='])
            || !prefix.contains(char::is_alphanumeric)
            || prefix.get(..4).is_some_and(|start| source[range.clone()].contains(&format!("\n{start}"))));
    match is_prefix {
        true => range.start - prefix.len()..range.end + usize::from(source[range.end..].starts_with('\n')),
        false => range,
    }
}

/// Splits `text` into case-folded alphanumeric words. Each character of a script without spaces is a word.
fn split_hashed_words(text: &str) -> Vec<HashedWord> {
    let mut words = Vec::new();
    let (mut chars, mut line_index, mut follows_margin) = (text.char_indices().peekable(), 0, false);
    let is_spaced = |c: char| c.is_alphanumeric() && c < '\u{2e80}';
    while let Some((start, c)) = chars.next() {
        if c.is_alphanumeric() {
            while chars.next_if(|&(_, next)| is_spaced(c) && is_spaced(next)).is_some() {}
            let range = start..chars.peek().map_or(text.len(), |&(end, _)| end);
            let hash = xxh3_64(text[range.clone()].to_lowercase().as_bytes());
            words.push(HashedWord { hash, range, line_index, follows_margin });
        }
        line_index += usize::from(c == '\n');
        follows_margin = c == '|' || follows_margin && c == ' ';
    }
    words
}

fn get_anchor(words: &[HashedWord], index: usize) -> Option<[u64; ANCHOR_WORDS]> {
    let anchor = words.get(index..index + ANCHOR_WORDS)?;
    Some(std::array::from_fn(|offset| anchor[offset].hash))
}

/// Returns true if `words[index]` is the first of its line, or if `index` is past the end.
fn starts_line(words: &[HashedWord], index: usize) -> bool {
    index == 0 || words.get(index).is_none_or(|word| word.line_index != words[index - 1].line_index)
}

/// Returns the role of each of the `words` of the prompt `text`.
fn assign_roles(text: &str, words: &[HashedWord]) -> Vec<WordRole> {
    let lines: Vec<_> = text.split('\n').collect();
    let (mut roles, mut open_blocks) = (Vec::new(), Vec::new());
    for line_words in words.chunk_by(|left, right| left.line_index == right.line_index) {
        let line = lines[line_words[0].line_index];
        let (first_word, is_in_hint) =
            (&text[line_words[0].range.clone()], open_blocks.last() == Some(&"hint"));
        let has_label = !line_words[0].follows_margin;
        // The weights of the first word and of each later one.
        let (first_weight, later_weight) = if let Some(tag) = line.strip_prefix("<afresh-") {
            open_blocks.extend(tag.split([' ', '>']).next());
            (MIN_ECHO_WEIGHT, 0)
        } else if line.starts_with("</afresh-") {
            open_blocks.pop();
            (MIN_ECHO_WEIGHT, 0)
        } else if open_blocks.last() == Some(&"memory") {
            (3, 1)
        } else {
            match first_word {
                "Tip" | "When" | "Avoid" | "Advice" if is_in_hint && has_label => (MIN_ECHO_WEIGHT, 0),
                "Do" if is_in_hint && has_label => (MIN_ECHO_WEIGHT / 2, 0),
                _ => (0, 0),
            }
        };
        let is_step =
            has_label && (first_word == "Do" || first_word.bytes().all(|byte| byte.is_ascii_digit()));
        roles.extend((0..line_words.len()).map(|index| WordRole {
            framing_weight: if index == 0 { first_weight } else { later_weight },
            starts_step: is_step && index == 1,
            is_in_hint,
        }));
    }
    roles
}
