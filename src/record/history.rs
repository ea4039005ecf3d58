//! The outcome history of a record. Replaced outcomes and corrections are retained so that each change can be
//! undone.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Outcome, Record, Step, is_false, schema::TimestampSchema, step, time};

/// At this many entries, an append drops the oldest entry that has only a status, or else the oldest without
/// a correction.
const MAX_HISTORY_ENTRIES: usize = 100;

/// A replaced outcome and correction of a record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HistoryEntry {
    /// The outcome.
    pub outcome: Outcome,
    /// When the outcome was reported, if separately from the actions.
    #[serde(
        default,
        deserialize_with = "time::deserialize_optional_time",
        skip_serializing_if = "Option::is_none"
    )]
    #[schemars(with = "Option<TimestampSchema>")]
    pub judged_at: Option<Timestamp>,
    /// The correction that the record had with this outcome.
    #[serde(default, deserialize_with = "step::deserialize_steps", skip_serializing_if = "Vec::is_empty")]
    pub correction: Vec<Step>,
    /// The entry was removed by an undo, so a later undo does not restore it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub undone: bool,
}

impl HistoryEntry {
    /// Returns true if the entry has neither an outcome nor a correction.
    pub(crate) fn is_blank(&self) -> bool {
        self.outcome == Outcome::default() && self.correction.is_empty()
    }

    /// Returns true if `other` has the same outcome and correction.
    pub(crate) fn has_same_outcome_and_correction(&self, other: &Self) -> bool {
        self.outcome == other.outcome && self.correction == other.correction
    }
}

impl Record {
    /// A token that changes whenever the steps, the outcome, the correction or the history change.
    pub(crate) fn compute_revision(&self) -> String {
        hash_revision(&(&self.actions, &self.outcome, &self.correction, self.judged_at, &self.history))
    }

    /// The current outcome and correction, as a history entry.
    pub(crate) fn to_history_entry(&self) -> HistoryEntry {
        let (outcome, correction) = (self.outcome.clone(), self.correction.clone());
        HistoryEntry { outcome, judged_at: self.judged_at, correction, undone: false }
    }

    /// Sets the outcome and the correction, and moves those that they replace to the history.
    pub(crate) fn replace_outcome(&mut self, replacement: HistoryEntry) {
        let previous = self.to_history_entry();
        // An undo with an empty history restores a blank outcome, so the first blank outcome needs no entry.
        let is_implied = previous.is_blank() && self.history.iter().all(|entry| entry.undone);
        if !is_implied && !previous.has_same_outcome_and_correction(&replacement) {
            self.append_history(previous);
        }
        (self.outcome, self.correction, self.judged_at) =
            (replacement.outcome, replacement.correction, replacement.judged_at);
    }

    /// Restores the previous outcome and correction as of `now`. Returns false if there is nothing to undo.
    pub(crate) fn undo_outcome(&mut self, now: Timestamp) -> bool {
        let current = HistoryEntry { undone: true, ..self.to_history_entry() };
        let previous = match self.history.iter().rposition(|entry| !entry.undone) {
            Some(index) => self.history.remove(index),
            None if current.is_blank() => return false,
            None => HistoryEntry::default(),
        };
        self.append_history(current);
        (self.outcome, self.correction, self.judged_at) = (previous.outcome, previous.correction, Some(now));
        true
    }

    /// Appends the entries and the current outcome of `older`, another copy of this record, that this record
    /// lacks.
    pub(crate) fn merge_history(&mut self, older: &Self) {
        let current = self.to_history_entry();
        for entry in older.history.iter().cloned().chain([older.to_history_entry()]) {
            let is_known = self
                .history
                .iter()
                .chain([&current])
                .any(|known| known.has_same_outcome_and_correction(&entry));
            if !is_known && !entry.is_blank() {
                self.append_history(entry);
            }
        }
    }

    /// Appends `entry` to the history.
    pub(crate) fn append_history(&mut self, entry: HistoryEntry) {
        let uncorrected = self.history.iter().enumerate().filter(|(_, entry)| entry.correction.is_empty());
        if self.history.len() >= MAX_HISTORY_ENTRIES
            && let Some((index, _)) =
                uncorrected.min_by_key(|(_, entry)| entry.outcome.list_texts().next().is_some())
        {
            self.history.remove(index);
        }
        self.history.push(entry);
    }
}

/// The revision token of `content`.
pub(super) fn hash_revision(content: &impl Serialize) -> String {
    format!("{:016x}", xxh3_64(&serde_json::to_vec(content).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Status;

    #[test]
    fn replace_outcome_at_entry_limit_keeps_details() {
        let detailed_outcome = Outcome { detail: Some("2 tests fail".into()), ..Status::Failure.into() };
        let mut record = Record { outcome: detailed_outcome.clone(), ..Record::default() };
        for index in 0..2 * MAX_HISTORY_ENTRIES {
            record.replace_outcome(HistoryEntry {
                outcome: Status::from(index % 2 == 0).into(),
                ..Default::default()
            });
        }
        assert_eq!(
            (record.history.len(), &record.history[0].outcome),
            (MAX_HISTORY_ENTRIES, &detailed_outcome)
        );
    }
}
