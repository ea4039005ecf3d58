//! The result of ranking: the records to serve, and the reasons for each rank and omission.

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

/// The result of ranking one candidate pool for one query.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RankingResult {
    /// The records to serve, best first. Empty if no record is relevant.
    pub served: Vec<RankedRecord>,
    /// The best relevant, undisplaced records with successful steps, whether served or not.
    pub successes: Vec<RankedRecord>,
    /// The failures, selected in the same way as `successes`.
    pub failures: Vec<RankedRecord>,
    /// The nearest records that were not served.
    pub omitted: Vec<OmittedCandidate>,
}

/// A relevant record.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct RankedRecord {
    /// The candidate's row id.
    #[serde(rename = "number")]
    pub row_id: u64,
    /// The probability that the task needs the record's successful procedure or, if it has none, that the
    /// two tasks are of the same kind.
    pub relevance: f32,
    /// How well the two tasks match, on the cosine scale.
    pub match_score: f32,
    /// The cosine similarity of the record's task to the query.
    pub similarity: f32,
    /// The factors that raised or lowered the rank.
    pub reasons: Vec<RankReason>,
}

/// A record that was not served.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct OmittedCandidate {
    /// The candidate's row id.
    #[serde(rename = "number")]
    pub row_id: u64,
    /// The cosine similarity of the record's task to the query.
    pub similarity: f32,
    /// Why the record was not served.
    pub why: OmissionReason,
}

/// A factor that raised or lowered the rank of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Reason")]
pub enum RankReason {
    /// The record's task is similar to the query.
    SimilarTask,
    /// The record shares a rare exact token with the task.
    ExactToken,
    /// The record's context, or the errors in its log, contain the words of the task.
    SameWords,
    /// The record concerns the same files.
    SamePaths,
    /// The record follows the procedure that similar tasks support.
    LikelyProcedure,
    /// The record follows an alternative procedure that may apply.
    Rival,
    /// The record is too unlikely to apply to be the only basis of advice.
    Uncertain,
    /// The record has a correction.
    Correction,
    /// The record is a failure.
    Failure,
    /// The record's procedure later failed on a similar task, but not often enough to be displaced.
    Contested,
    /// The record is a partial success.
    PartialScore,
    /// Only a model has evaluated the record.
    SelfJudged,
    /// The record has no outcome.
    UnknownOutcome,
    /// The record's conditions differ from the task's.
    OtherConditions,
}

impl fmt::Display for RankReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SimilarTask => "a similar task",
            Self::ExactToken => "shares an exact code, number or name",
            Self::SameWords => "holds the words of the task",
            Self::SamePaths => "concerns the same files",
            Self::LikelyProcedure => "follows the procedure that similar tasks point to",
            Self::Rival => "shows another procedure that may apply",
            Self::Uncertain => "an uncertain match",
            Self::Correction => "holds a correction",
            Self::Failure => "shows what did not work",
            Self::Contested => "what it did has failed since",
            Self::PartialScore => "succeeded only in part",
            Self::SelfJudged => "judged only by a model",
            Self::UnknownOutcome => "its outcome is unknown",
            Self::OtherConditions => "happened under other conditions",
        })
    }
}

/// Why a record was not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Omission")]
pub enum OmissionReason {
    /// The record's relevance is below `floor`.
    BelowFloor,
    /// The record's procedure later failed or was corrected on similar tasks.
    Displaced,
    /// The record duplicates a served record.
    Copy,
    /// The request asked for a different outcome.
    OtherOutcome,
    /// Higher-ranked records filled the result.
    Outranked,
}

impl fmt::Display for OmissionReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::BelowFloor => "not relevant enough",
            Self::Displaced => "what it did has since failed or been corrected",
            Self::Copy => "repeats a record that is served",
            Self::OtherOutcome => "not the outcome asked for",
            Self::Outranked => "better evidence took every slot",
        })
    }
}
