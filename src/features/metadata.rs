//! Defines the compact metadata of a run and its record, with hashes instead of text. Project-wide scans read
//! it because it is much faster to load than the full rows.

use jiff::{Timestamp, fmt::serde::timestamp::nanosecond};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::record::{LabelMap, Mode, ModeSource, Record, Run, Status};

/// The fields that counting, selection and lineage tracing need from a run, a record, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EntryMetadata {
    /// The [`EntryMetadata::hash_id`] of the id.
    #[serde(with = "postcard::fixint::le")]
    pub id: u64,
    /// The time of the record, or of the run if there is no record.
    #[serde(with = "nanosecond::required")]
    pub at: Timestamp,
    /// True if `at` is only the time of import.
    pub undated: bool,
    /// True if the entry is retracted.
    pub retracted: bool,
    status: u8,
    /// The credit, if a person or a verifier reported the outcome.
    pub credit: Option<f64>,
    tags: Vec<u64>,
    /// The metadata of the run, if there is one.
    pub run: Option<RunMetadata>,
}

/// The metadata of a [`Run`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunMetadata {
    /// When the run began.
    #[serde(with = "nanosecond::required")]
    pub at: Timestamp,
    mode: u8,
    /// How the mode was chosen.
    pub chosen: ModeSource,
    /// The selection probability of each mode in [`Mode::ALL`], or `None` if the mode was not eligible.
    pub probabilities: [Option<f64>; 4],
    /// The probability of being held out.
    pub holdout: f64,
    /// The number of model calls.
    pub calls: u64,
    /// The number of prompt and completion tokens.
    pub tokens: u64,
    /// The [`EntryMetadata::hash_id`] of each source record of the run.
    pub sources: Vec<u64>,
}

impl EntryMetadata {
    /// Extracts the metadata. Returns `None` if both `run` and `record` are `None`.
    pub(crate) fn from_run_and_record(run: Option<&Run>, record: Option<&Record>) -> Option<Self> {
        let run_fields = run.map(|run| (&run.id, run.at, run.retracted, &run.tags));
        let (id, at, retracted, tags) =
            record.map(|record| (&record.id, record.at, record.retracted, &record.tags)).or(run_fields)?;
        let outcome = record.map(|record| &record.outcome);
        Some(Self {
            id: Self::hash_id(id),
            at,
            undated: record.is_some_and(|record| record.undated),
            retracted,
            status: outcome.map_or(Status::Unknown, |outcome| outcome.status) as u8,
            credit: outcome.filter(|outcome| outcome.is_verified()).and_then(|outcome| outcome.credit()),
            tags: Self::hash_tags(tags),
            run: run.map(|run| RunMetadata {
                at: run.at,
                mode: run.mode as u8,
                chosen: run.chosen,
                probabilities: Mode::ALL.map(|mode| run.probabilities.get(&mode).copied()),
                holdout: run.holdout,
                calls: run.usage.calls,
                tokens: run.usage.tokens(),
                sources: run.list_source_ids().map(|id| Self::hash_id(id)).collect(),
            }),
        })
    }

    /// Returns the 64-bit hash that represents `id`.
    pub(crate) fn hash_id(id: &str) -> u64 {
        xxh3_64(id.as_bytes())
    }

    /// Returns the hash of each key-value pair in `tags`.
    pub(crate) fn hash_tags(tags: &LabelMap) -> Vec<u64> {
        tags.iter().map(|(key, value)| Self::hash_id(&format!("{key}\0{value}"))).collect()
    }

    /// Returns true if the entry has all of `tag_hashes`, as computed by [`EntryMetadata::hash_tags`].
    pub(crate) fn has_tags(&self, tag_hashes: &[u64]) -> bool {
        tag_hashes.iter().all(|hash| self.tags.contains(hash))
    }

    /// Returns the outcome status.
    pub(crate) fn status(&self) -> Status {
        Status::ALL[usize::from(self.status)]
    }
}

impl RunMetadata {
    /// Returns the mode that was served.
    pub(crate) fn mode(&self) -> Mode {
        Mode::ALL[usize::from(self.mode)]
    }
}
