//! Derives the features by which records are matched. This module performs no I/O.

mod boilerplate;
mod distinct;
mod failure_region;
mod fingerprint;
mod matched_text;
pub(crate) mod metadata;
mod ngrams;
pub(crate) mod path_hashes;
pub(crate) mod procedure;
mod quantities;
pub(crate) mod record_features;
pub(crate) mod segments;
pub(crate) mod step_states;
#[cfg(test)]
mod tests;
pub(crate) mod thresholds;
pub(crate) mod token_features;

pub(crate) use boilerplate::BoilerplateSet;
pub(crate) use failure_region::{FailureDifference, FailureRegion};
pub(crate) use fingerprint::TaskFingerprint;
pub(crate) use matched_text::{TaskFragments, is_composite};
pub(crate) use metadata::EntryMetadata;
pub(crate) use ngrams::NgramSet;
pub(crate) use quantities::Quantity;
pub use record_features::RankingCandidate;
pub(crate) use record_features::RecordFeatures;
pub(crate) use step_states::StepStates;
pub(crate) use thresholds::MINILM_THRESHOLDS;
