//! Compares two whole logs, to distinguish a recurrence from a different failure with similar matched text.

use std::collections::HashSet;

use crate::{
    record::Record,
    text::{
        fragment::{FragmentSalience, segment_text},
        log, strip_ansi_escapes,
        tokenizer::hash_word,
    },
};

/// The failure region extends this many lines from an error and from the end, not counting progress output.
const REGION_RADIUS: usize = 8;
/// The minimum number of words absent from the other log at which a line counts as a different message.
const MIN_MESSAGE_WORDS: usize = 3;
/// The sentinel hash for the start and the end of a line in a word pair.
const LINE_BOUNDARY: u32 = 0;
const CALENDAR_WORDS: &str =
    "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec AM PM";

/// How the failures of two logs differ. Later variants differ more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FailureDifference {
    /// They differ at most in volatile values, in order, or in lines that only one of them has.
    None,
    /// One message names different identifiers or files.
    Identifier,
    /// Each has a message that the other lacks.
    Message,
}

/// The lines around a log's errors and at its end, with the word pairs of the whole log.
#[derive(Default)]
pub(crate) struct FailureRegion {
    /// The salience and the word hashes of each line of the region.
    lines: Vec<(FragmentSalience, Vec<u32>)>,
    /// Each pair of adjacent words in the whole log.
    word_pairs: HashSet<[u32; 2]>,
}

impl FailureRegion {
    /// Builds the region from the task and the context of `record`. Only a text that is a log contributes
    /// lines.
    pub(crate) fn from_record(record: &Record) -> Self {
        let mut region = Self::default();
        [&record.task].into_iter().chain(&record.context).for_each(|text| region.add_text(text));
        region
    }

    fn add_text(&mut self, text: &str) {
        let text = strip_ansi_escapes(text);
        let segmentation = segment_text(&text);
        let mut lines = Vec::new();
        for fragment in segmentation.fragments {
            let line = &text[fragment.span];
            let hashes = hash_stable_words(line);
            self.word_pairs.extend(hashes.array_windows());
            let is_command = log::is_command_echo(line);
            if segmentation.is_log && (fragment.salience > FragmentSalience::Noise || is_command) {
                lines.push((fragment.salience, hashes, is_command));
            }
        }
        // The output of other commands, such as a commit message, differs between recurrences.
        let steps: Vec<_> = lines.split(|(.., is_command)| *is_command).collect();
        for (step_index, step) in steps.iter().enumerate() {
            for (index, (salience, hashes, _)) in step.iter().enumerate() {
                let nearby =
                    &step[index.saturating_sub(REGION_RADIUS)..step.len().min(index + REGION_RADIUS + 1)];
                let is_at_end = step_index + 1 == steps.len() && index + REGION_RADIUS >= step.len();
                if is_at_end || nearby.iter().any(|(salience, ..)| *salience >= FragmentSalience::Body) {
                    self.lines.push((*salience, hashes.clone()));
                }
            }
        }
    }

    /// Returns the smaller of the two directional differences between `self` and `other`.
    pub(crate) fn compare_with(&self, other: &Self) -> FailureDifference {
        self.measure_difference(other).min(other.measure_difference(self))
    }

    /// Returns the greatest difference between a line of this region and the whole log of `other`.
    fn measure_difference(&self, other: &Self) -> FailureDifference {
        let is_new = |&&[previous, word, next]: &&[u32; 3]| {
            !other.word_pairs.contains(&[previous, word]) && !other.word_pairs.contains(&[word, next])
        };
        let measure_line = |(salience, hashes): &(FragmentSalience, Vec<u32>)| match hashes
            .array_windows()
            .filter(is_new)
            .count()
        {
            MIN_MESSAGE_WORDS.. => FailureDifference::Message,
            2 => FailureDifference::Identifier,
            1 if *salience > FragmentSalience::Background => FailureDifference::Identifier,
            _ => FailureDifference::None,
        };
        self.lines.iter().map(measure_line).max().unwrap_or(FailureDifference::None)
    }
}

/// Returns the hashes of the non-volatile words of `line`, between two [`LINE_BOUNDARY`] values. A path is
/// reduced to its file name, and a name with a digit is omitted as a generated id.
fn hash_stable_words(line: &str) -> Vec<u32> {
    let stable = log::remove_volatile_values(line);
    let tokens = stable.split(|c: char| !c.is_alphanumeric() && !"_-./\\".contains(c));
    let names = tokens.filter_map(|token| token.trim_end_matches('.').rsplit(['/', '\\']).next());
    let stable_names = names.filter(|name| {
        name.contains(char::is_alphabetic)
            && !name.contains(char::is_numeric)
            && (name.len() > 3 || !CALENDAR_WORDS.split(' ').any(|word| word == *name))
    });
    [LINE_BOUNDARY].into_iter().chain(stable_names.map(hash_word)).chain([LINE_BOUNDARY]).collect()
}
