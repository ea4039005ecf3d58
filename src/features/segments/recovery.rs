//! Finds a recovery by matching the words of the error message that it resolved.

use std::{collections::HashSet, ops::Range};

use super::{MAX_SEGMENT_STEPS, SegmentKeyKind};
use crate::{
    analysis::{ErrorRecovery, Trajectory, is_step_error, redundancy},
    features::{distinct::take_distinct, token_features::is_exact_token},
    record::{Record, Status, Step},
    text::{
        stop_words::is_stop_word,
        tokenizer::{combine_hashes, hash_word, is_one_of, split_words},
        truncate_bytes,
    },
};

const MAX_KEYS_PER_ERROR: usize = 8;
const MAX_INDEX_KEYS: usize = 24;
const MAX_LOOKUP_KEYS: usize = 48;
/// The number of leading words of an error message that are compared.
const MAX_MESSAGE_WORDS: usize = 24;
/// The number of lines at each end of a text that are searched for an error.
const MAX_LINES_PER_END: usize = 30;
const MAX_LINE_BYTES: usize = 400;
/// A text of at most this many words may be a fragment of an error message.
const MAX_FRAGMENT_WORDS: usize = 6;

/// The word hashes of one line, without the words that vary between occurrences of an error.
struct ErrorMessage {
    words: Vec<u32>,
    /// The words that identify the error, such as `E0432` and `ECONNRESET`.
    codes: Vec<u32>,
}

impl ErrorMessage {
    fn from_line(line: &str) -> Self {
        let is_code =
            |word: &str| word.starts_with(char::is_uppercase) && is_exact_token(word) && word.len() > 4;
        let is_status = |word: &str| word.parse::<u16>().is_ok_and(|status| (400..600).contains(&status));
        let is_stable = |word: &&str| {
            let has_no_digit = !word.contains(|c: char| c.is_ascii_digit());
            is_code(word)
                || is_status(word)
                || has_no_digit && !is_stop_word(word) && !word.eq_ignore_ascii_case("error")
        };
        let stable_words: Vec<_> = split_words(truncate_bytes(line, MAX_LINE_BYTES))
            .filter(is_stable)
            .take(MAX_MESSAGE_WORDS)
            .collect();
        let codes = stable_words.iter().copied().filter(|word| is_code(word)).map(hash_word).collect();
        Self { words: stable_words.into_iter().map(hash_word).collect(), codes }
    }

    fn list_keys(&self) -> impl Iterator<Item = u64> {
        let message_hash =
            (1..=2).contains(&self.words.len()).then(|| self.words.iter().copied().fold(0, combine_hashes));
        let codes =
            self.codes.iter().copied().chain(message_hash).map(|code| SegmentKeyKind::Code.build_key(code));
        codes.chain(
            self.words
                .windows(2)
                .map(|bigram| SegmentKeyKind::Phrase.build_key(combine_hashes(bigram[0], bigram[1]))),
        )
    }

    /// Returns the Jaccard similarity of the two word sets, or `None` if too few words of the shorter message
    /// are shared.
    fn compute_similarity(&self, stored: &Self) -> Option<f32> {
        let (query_words, stored_words): (HashSet<_>, HashSet<_>) =
            (self.words.iter().collect(), stored.words.iter().collect());
        let (shared_count, min_word_count) =
            (query_words.intersection(&stored_words).count(), query_words.len().min(stored_words.len()));
        let same_code = self.codes.iter().any(|code| stored.codes.contains(code));
        let is_match = match same_code {
            true => 2 * shared_count >= min_word_count,
            false => {
                shared_count > 0 && query_words == stored_words
                    || shared_count >= 2 && 3 * shared_count >= 2 * min_word_count
            }
        };
        is_match.then(|| shared_count as f32 / query_words.union(&stored_words).count() as f32)
    }
}

/// Returns true if `line` reports only an exit status, such as the `Exit code 1` that precedes every shell
/// error.
fn is_bare_status(line: &str) -> bool {
    const STATUS_WORDS: [&str; 11] = [
        "error",
        "exit",
        "exited",
        "code",
        "status",
        "returncode",
        "with",
        "command",
        "process",
        "failed",
        "non-zero",
    ];
    let is_status_word = |word: &str| is_one_of(word, &STATUS_WORDS) || word.parse::<u8>().is_ok();
    line.len() < 80 && line.split([' ', ':', '.', '=']).filter(|word| !word.is_empty()).all(is_status_word)
}

/// Returns up to three lines near either end of `text` that report an error, or else its first
/// `fallback_line_count` lines.
fn extract_error_messages(text: &str, fallback_line_count: usize) -> Vec<ErrorMessage> {
    let mut lines = text.lines().map(str::trim).filter(|line| !is_bare_status(line));
    let head: Vec<_> = lines.by_ref().take(MAX_LINES_PER_END).collect();
    let mut tail: Vec<_> = lines.rev().take(MAX_LINES_PER_END).collect();
    tail.reverse();
    let is_error_line = |line: &&&str| {
        // A traceback's header is the same for every error.
        !line.starts_with("Traceback")
            && is_step_error(&Step::with_observation("", truncate_bytes(line, MAX_LINE_BYTES)))
    };
    let error_lines: Vec<_> = head.iter().chain(&tail).filter(is_error_line).take(3).collect();
    let lines =
        if error_lines.is_empty() { head.iter().take(fallback_line_count).collect() } else { error_lines };
    lines.into_iter().map(|line| ErrorMessage::from_line(line)).collect()
}

/// Returns each recovery of at most `MAX_SEGMENT_STEPS` steps, with the messages of its step error.
fn list_recoveries(record: &Record) -> Vec<(Range<usize>, Vec<ErrorMessage>)> {
    if !record.actions.iter().any(is_step_error) {
        return Vec::new();
    }
    let trajectory = Trajectory::new(record, &record.actions);
    let to_segment = |ErrorRecovery { error_step, steps }| {
        let end = steps.last()? + 1;
        let observation = record.actions[error_step].observation.as_deref()?;
        (end - error_step <= MAX_SEGMENT_STEPS)
            .then(|| (error_step..end, extract_error_messages(observation, 1)))
    };
    let recoveries = redundancy::find_recoveries(&trajectory, record.outcome.status == Status::Success);
    recoveries.into_iter().filter_map(to_segment).take(MAX_INDEX_KEYS).collect()
}

pub(super) fn compute_index_keys(record: &Record) -> Vec<u64> {
    let compute_error_keys = |(_, messages): (_, Vec<ErrorMessage>)| {
        take_distinct(messages.iter().flat_map(ErrorMessage::list_keys), MAX_KEYS_PER_ERROR)
    };
    take_distinct(list_recoveries(record).into_iter().flat_map(compute_error_keys), MAX_INDEX_KEYS)
}

/// The error messages that a task or its context may quote.
pub(super) struct ErrorQuery {
    messages: Vec<ErrorMessage>,
    pub keys: Vec<u64>,
    pub is_fragment: bool,
}

impl ErrorQuery {
    pub(crate) fn from_task(task: &Record) -> Self {
        let log_errors = task.matched.get().filter(|_| task.matched.is_log());
        let texts = log_errors.into_iter().chain([task.task.as_str()]).chain(task.context.as_deref());
        let mut messages: Vec<_> = texts.flat_map(|text| extract_error_messages(text, 4)).collect();
        messages.sort_by_key(|message| message.words.len());
        Self {
            keys: take_distinct(messages.iter().flat_map(ErrorMessage::list_keys), MAX_LOOKUP_KEYS),
            is_fragment: messages.first().is_some_and(|message| message.words.len() <= MAX_FRAGMENT_WORDS),
            messages,
        }
    }

    pub(crate) fn find_recovery(&self, record: &Record) -> Option<Range<usize>> {
        let max_similarity = |stored: &[ErrorMessage]| {
            let pairs = self.messages.iter().flat_map(|message| {
                stored.iter().filter_map(|stored_message| message.compute_similarity(stored_message))
            });
            pairs.max_by(f32::total_cmp)
        };
        let matches = list_recoveries(record)
            .into_iter()
            .filter_map(|(steps, stored)| Some((max_similarity(&stored)?, steps)));
        matches.rev().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, steps)| steps)
    }
}
