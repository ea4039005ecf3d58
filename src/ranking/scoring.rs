//! Scores each candidate as evidence for the query.

use std::cmp::Ordering;

use super::{
    RankReason, RankedRecord, RankingConfig,
    displacement::{ProcedureStatus, compute_statuses},
    pool::{CandidatePool, PoolEntry},
    relevance::{RelevanceEstimate, RelevanceModel},
};
use crate::{features::MINILM_THRESHOLDS, record::Status};

const MILLISECONDS_PER_DAY: f32 = 86_400_000.0;
/// Age only breaks ties, so an old record that nothing contradicts remains useful.
const MAX_AGE_PENALTY: f32 = 0.01;
/// The quality penalty for a record that earned no credit, or that is about to be displaced.
const SHORTFALL_PENALTY: f32 = 0.2;

/// The reliability of a record's outcome. A higher tier is always served before a lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ReliabilityTier {
    Unknown,
    SelfJudged,
    Verified,
}

/// A candidate and its scores.
pub(super) struct ScoredCandidate<'a> {
    pub entry: &'a PoolEntry<'a>,
    pub tier: ReliabilityTier,
    pub procedure_status: ProcedureStatus,
    pub estimate: RelevanceEstimate,
    /// The quality as an example of its procedure: high if similar, recent, uncontested and fully successful.
    pub quality: f32,
}

impl ScoredCandidate<'_> {
    pub(super) fn is_same_entry(&self, other: &Self) -> bool {
        self.entry.index == other.entry.index
    }

    pub(super) fn is_failure(&self) -> bool {
        self.entry.features.status == Status::Failure
    }

    pub(super) fn is_precedent(&self) -> bool {
        self.entry.successful_procedure.is_some()
    }

    /// Orders best first: by tier, then by quality, then newest first.
    pub(super) fn compare_by_quality(&self, other: &Self) -> Ordering {
        let quality_order = other.quality.total_cmp(&self.quality);
        other.tier.cmp(&self.tier).then(quality_order).then(other.entry.index.cmp(&self.entry.index))
    }

    /// Converts the candidate to a result, with the reasons for its rank.
    pub(super) fn to_ranked_record(&self, is_alternative: bool) -> RankedRecord {
        let PoolEntry { row_id, features, match_score, .. } = self.entry;
        let relevance = self.estimate.relevance;
        let is_confident = self.estimate.is_confident;
        let reasons = [
            (match_score.cosine >= MINILM_THRESHOLDS.related_task, RankReason::SimilarTask),
            (match_score.token_score > 0.0, RankReason::ExactToken),
            (match_score.is_quoted, RankReason::SameWords),
            (match_score.has_same_paths, RankReason::SamePaths),
            (!is_alternative && is_confident && self.is_precedent(), RankReason::LikelyProcedure),
            (is_alternative, RankReason::Rival),
            (!is_confident, RankReason::Uncertain),
            (features.correction.is_some(), RankReason::Correction),
            (self.is_failure(), RankReason::Failure),
            (self.procedure_status.is_contested(), RankReason::Contested),
            (self.entry.get_credit() < 1.0, RankReason::PartialScore),
            (self.tier == ReliabilityTier::SelfJudged, RankReason::SelfJudged),
            (self.tier == ReliabilityTier::Unknown, RankReason::UnknownOutcome),
            (match_score.has_different_conditions, RankReason::OtherConditions),
        ];
        RankedRecord {
            row_id: *row_id,
            relevance,
            similarity: match_score.cosine,
            match_score: match_score.net_score(),
            reasons: reasons.into_iter().filter_map(|(applies, reason)| applies.then_some(reason)).collect(),
        }
    }
}

/// Scores every entry of `pool`.
pub(super) fn score_candidates<'a>(
    config: &RankingConfig,
    pool: &'a CandidatePool<'a>,
) -> Vec<ScoredCandidate<'a>> {
    let statuses = compute_statuses(pool);
    let matches = Vec::from_iter(pool.entries.iter().map(|entry| compute_aged_match(config, pool, entry)));
    let model = RelevanceModel::new(pool, &statuses, &matches);
    let score_entry = |entry: &'a PoolEntry<'a>| {
        let procedure_status = statuses[entry.index];
        let shortfall = 1.0 - entry.get_credit() + procedure_status.contradiction_score;
        ScoredCandidate {
            entry,
            tier: get_reliability_tier(entry),
            procedure_status,
            estimate: model.estimate_relevance(entry),
            quality: matches[entry.index] - SHORTFALL_PENALTY * shortfall,
        }
    };
    pool.entries.iter().map(score_entry).collect()
}

/// Returns the similarity of the query to the task and the steps of `entry`, minus an age penalty of at most
/// `MAX_AGE_PENALTY`.
fn compute_aged_match(config: &RankingConfig, pool: &CandidatePool<'_>, entry: &PoolEntry<'_>) -> f32 {
    let to_days =
        |time_millis: i64| time_millis.abs_diff(pool.get_query_time()) as f32 / MILLISECONDS_PER_DAY;
    let freshness = entry.features.at.map_or(0.0, |time| (-to_days(time) / config.half_life_days).exp2());
    let step_similarity =
        pool.compare_wording_with_query(entry.successful_procedure.unwrap_or(entry.attempted_procedure));
    pool.get_relative_match(entry) + pool.parameters.step_text_weight * step_similarity
        - MAX_AGE_PENALTY * (1.0 - freshness)
}

fn get_reliability_tier(entry: &PoolEntry<'_>) -> ReliabilityTier {
    match entry.features.status {
        _ if entry.features.verified => ReliabilityTier::Verified,
        Status::Unknown => ReliabilityTier::Unknown,
        Status::Success | Status::Failure => ReliabilityTier::SelfJudged,
    }
}
