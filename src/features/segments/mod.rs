//! Finds the segments of a run that are reusable in another task: a recovery from an error, or an episode
//! such as a login.
//!
//! The store indexes a record under [`compute_index_keys`]. A task looks up the keys of its [`SegmentQuery`],
//! and only the records that match enough keys are loaded to find the segment.

mod episode;
mod recovery;
#[cfg(test)]
mod tests;

use std::ops::Range;

use crate::record::Record;

const MAX_SEGMENT_STEPS: usize = 8;

/// The kind of a segment key. It is stored above the 32 hash bits, so segment keys never collide with task
/// keys.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SegmentKeyKind {
    /// Two consecutive words of an error message.
    Phrase = 1,
    /// A code in an error message, or a whole message of one or two words.
    Code,
    /// A word of a step.
    Term,
    /// The whole name of a step's verb or tool.
    Name,
}

impl SegmentKeyKind {
    fn build_key(self, hash: u32) -> u64 {
        (self as u64) << 32 | u64::from(hash)
    }

    fn is_kind_of(self, key: u64) -> bool {
        key >> 32 == self as u64
    }
}

/// The range that contains every segment key.
pub(crate) const KEY_RANGE: Range<u64> =
    (SegmentKeyKind::Phrase as u64) << 32..(SegmentKeyKind::Name as u64 + 1) << 32;

/// Returns the keys under which the store indexes the segments of `record`: at most 48, and none for a short
/// run without a step error.
pub(crate) fn compute_index_keys(record: &Record) -> Vec<u64> {
    if !is_segment_source(record) {
        return Vec::new();
    }
    [recovery::compute_index_keys(record), episode::compute_index_keys(record)].concat()
}

/// Returns false if `record` is self-judged or corrected, because its steps are then not known to be right.
fn is_segment_source(record: &Record) -> bool {
    !record.is_self_judged() && record.correction.is_empty()
}

/// A query for the segments of other runs that are relevant to a task.
pub(crate) struct SegmentQuery {
    error_query: recovery::ErrorQuery,
    episode_query: episode::EpisodeQuery,
}

impl SegmentQuery {
    /// Builds a query from the errors quoted in `task` and from its terms that the `served` records lack.
    pub(crate) fn from_task<'a>(task: &Record, served: impl IntoIterator<Item = &'a Record>) -> Self {
        Self {
            error_query: recovery::ErrorQuery::from_task(task),
            episode_query: episode::EpisodeQuery::from_task(task, served),
        }
    }

    /// Returns the keys to look up.
    pub(crate) fn list_lookup_keys(&self) -> Vec<u64> {
        self.error_query.keys.iter().chain(&self.episode_query.keys).copied().collect()
    }

    /// Scores a record's `matched_keys` for a recovery. A record with a score of 0 need not be loaded.
    pub(crate) fn score_recovery_keys(&self, matched_keys: &[u64]) -> usize {
        score_keys(
            matched_keys,
            SegmentKeyKind::Phrase,
            SegmentKeyKind::Code,
            if self.error_query.is_fragment { 1 } else { 2 },
        )
    }

    /// Scores a record's `matched_keys` for an episode. A record with a score of 0 need not be loaded.
    pub(crate) fn score_episode_keys(&self, matched_keys: &[u64]) -> usize {
        score_keys(matched_keys, SegmentKeyKind::Term, SegmentKeyKind::Name, 2)
    }

    /// Returns the steps of `record` from an error similar to the task's up to the step that resolved it.
    pub(crate) fn find_recovery(&self, record: &Record) -> Option<Range<usize>> {
        self.error_query.find_recovery(record).filter(|_| is_segment_source(record))
    }

    /// Returns the steps of `record` that perform something the task requests.
    pub(crate) fn find_episode(&self, record: &Record) -> Option<Range<usize>> {
        self.episode_query.find_episode(record).filter(|_| is_segment_source(record))
    }
}

/// Counts 1 for each key of `weak_kind` and 2 for each of `strong_kind`. Returns 0 if the sum is below
/// `min_score`.
fn score_keys(
    matched_keys: &[u64],
    weak_kind: SegmentKeyKind,
    strong_kind: SegmentKeyKind,
    min_score: usize,
) -> usize {
    let score = matched_keys
        .iter()
        .map(|&key| usize::from(weak_kind.is_kind_of(key)) + 2 * usize::from(strong_kind.is_kind_of(key)))
        .sum();
    if score >= min_score { score } else { 0 }
}
