//! Ranks candidate records for a query and selects those to serve. Every function is pure.
//!
//! [`rank_candidates`] compares the candidates' tasks with the query and each other (`match_score`,
//! `similarity`), compares their procedures (`agreement`), detects displaced procedures (`displacement`), lets
//! the precedents vote (`votes`), converts the result to probabilities (`relevance`), and covers the likely
//! procedures (`diversify`).
//! `docs/internals/retrieval.md` describes the method.

mod agreement;
mod config;
mod displacement;
mod diversify;
mod match_score;
mod matrix;
mod overlap;
mod parameters;
mod pool;
mod regression;
mod relevance;
mod result;
mod scoring;
mod similarity;
#[cfg(test)]
mod tests;
mod thresholds;
mod votes;

pub use config::RankingConfig;
pub(crate) use config::validate_record_count;
pub(crate) use parameters::PARAMETERS;
pub use parameters::RankingParameters;
use pool::CandidatePool;
pub use result::{OmissionReason, RankReason};
pub(crate) use result::{OmittedCandidate, RankedRecord, RankingResult};
use scoring::ScoredCandidate;

use crate::{
    features::{MINILM_THRESHOLDS, RankingCandidate, RecordFeatures},
    record::{QuantizedVector, Status},
};

/// The number of nearest records with successful steps to retrieve as candidates.
pub const POOL_SUCCESS_COUNT: usize = 150;
/// The number of nearest failures to retrieve as candidates.
pub const POOL_FAILURE_COUNT: usize = 40;
/// The number of nearest records with an unknown outcome to retrieve as candidates.
pub(crate) const POOL_UNKNOWN_COUNT: usize = 10;
/// The number of newest records to retrieve for each variant of one task text.
pub(crate) const MAX_RECORDS_PER_VARIANT: usize = 5;
/// The number of newest records to retrieve for each lookup key of the query.
pub(crate) const MAX_RECORDS_PER_KEY: usize = 5;

/// The maximum number of successes, and of failures, that a hint uses.
const MAX_HINT_RECORDS_PER_OUTCOME: usize = 12;
const MAX_OMITTED_RECORDS: usize = 10;

/// Ranks `candidates` for `query` and serves at most `max_count`. If `status_filter` is set, only records
/// with that status are served.
pub(crate) fn rank_candidates(
    parameters: &RankingParameters,
    config: &RankingConfig,
    max_count: usize,
    status_filter: Option<Status>,
    query: &RecordFeatures,
    vector: &QuantizedVector,
    candidates: &[RankingCandidate],
) -> RankingResult {
    let pool = CandidatePool::new(parameters, query, vector, candidates);
    let scored = scoring::score_candidates(config, &pool);
    let list_undisplaced = || scored.iter().filter(|record| !record.procedure_status.is_displaced());
    let has_precedent = list_undisplaced()
        .any(|record| record.is_precedent() && record.estimate.plausibility >= config.floor);
    let is_relevant = |record: &ScoredCandidate<'_>| {
        record.estimate.plausibility >= config.floor || has_precedent && record.estimate.is_alternative
    };
    let matches_filter = |record: &ScoredCandidate<'_>| {
        status_filter.is_none_or(|status| record.entry.features.status == status)
    };
    let list_relevant = |predicate: &dyn Fn(&ScoredCandidate<'_>) -> bool| {
        Vec::from_iter(list_undisplaced().filter(|record| is_relevant(record) && predicate(record)))
    };
    // Beside a precedent, a failure that is probably about something else is only a distraction.
    let is_distracting = |record: &ScoredCandidate<'_>| {
        has_precedent
            && status_filter.is_none()
            && record.is_failure()
            && !record.is_precedent()
            && !record.estimate.is_on_topic
    };
    let servable = list_relevant(&|record| matches_filter(record) && !is_distracting(record));
    let served = diversify::select_records(&pool, servable, max_count);
    let select_for_hints =
        |records| diversify::select_hint_records(&pool, records, MAX_HINT_RECORDS_PER_OUTCOME);
    let successes = select_for_hints(list_relevant(&|record| record.is_precedent()));
    let failures = select_for_hints(list_relevant(&|record| record.is_failure()));

    let top_procedure = successes.first().and_then(|record| record.entry.successful_procedure);
    let to_ranked_record = |record: &&ScoredCandidate<'_>| {
        let is_other_procedure =
            top_procedure.is_some_and(|procedure| !pool.follows_procedure(record.entry, procedure));
        record.to_ranked_record(is_other_procedure && record.is_precedent())
    };
    let to_ranked_records = |records: &[&ScoredCandidate<'_>]| records.iter().map(to_ranked_record).collect();
    let to_omitted_record = |record: &ScoredCandidate<'_>| {
        let omissions = [
            (record.procedure_status.is_displaced(), OmissionReason::Displaced),
            (!is_relevant(record) || is_distracting(record), OmissionReason::BelowFloor),
            (!matches_filter(record), OmissionReason::OtherOutcome),
            (
                served.iter().any(|other| diversify::is_duplicate(&pool, other.entry, record.entry)),
                OmissionReason::Copy,
            ),
        ];
        let reason = omissions
            .into_iter()
            .find(|&(applies, _)| applies)
            .map_or(OmissionReason::Outranked, |(_, reason)| reason);
        OmittedCandidate {
            row_id: record.entry.row_id,
            similarity: record.entry.match_score.cosine,
            why: reason,
        }
    };
    let mut unserved: Vec<_> =
        scored.iter().filter(|record| !served.iter().any(|other| other.is_same_entry(record))).collect();
    unserved.sort_by(|a, b| b.entry.match_score.net_score().total_cmp(&a.entry.match_score.net_score()));
    RankingResult {
        served: to_ranked_records(&served),
        successes: to_ranked_records(&successes),
        failures: to_ranked_records(&failures),
        omitted: unserved.into_iter().take(MAX_OMITTED_RECORDS).map(to_omitted_record).collect(),
    }
}

/// Returns the net match score of each candidate on the cosine scale, or `None` if its score before penalties
/// shows that it is unrelated.
pub(crate) fn compute_match_scores(
    query: &RecordFeatures,
    vector: &QuantizedVector,
    candidates: &[RankingCandidate],
) -> Vec<Option<f32>> {
    let scores =
        match_score::score_matches(&PARAMETERS, query, vector, &candidates.iter().collect::<Vec<_>>());
    scores
        .iter()
        .map(|score| (score.gross_score() >= MINILM_THRESHOLDS.related_task).then(|| score.net_score()))
        .collect()
}

/// Returns true if the actions of `a` and `b` follow the same procedure, and false if either has no actions.
pub(crate) fn is_same_procedure(a: &RecordFeatures, b: &RecordFeatures) -> bool {
    agreement::compute_agreements(&PARAMETERS, &[&a.actions, &b.actions]).get_similarity(0, 1)
        >= agreement::SAME_PROCEDURE_AGREEMENT
}

/// Converts `log_odds` to a probability.
fn compute_sigmoid(log_odds: f32) -> f32 {
    (1.0 + (-log_odds).exp()).recip()
}
