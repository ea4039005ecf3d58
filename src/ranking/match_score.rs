//! Scores how well each candidate's task matches the query, by embedding, exact tokens, paths, context and
//! conditions.

use super::{overlap::OverlapMatrix, parameters::RankingParameters};
use crate::{
    features::{RankingCandidate, RecordFeatures, token_features::TokenFeatures},
    record::QuantizedVector,
};

/// How well one candidate's task matches the query.
#[derive(Clone, Copy, Debug)]
pub(super) struct MatchScore {
    pub cosine: f32,
    /// The match score of two logs, which replaces the cosine.
    log_similarity: Option<f32>,
    /// The lower bound on the match score that exact matches give, regardless of the cosine.
    pub boost: f32,
    /// The penalty for differences that the embedding does not capture, on the cosine scale.
    pub mismatch_penalty: f32,
    /// The total rarity of the exact tokens that the record shares with the query, up to 1.
    pub token_score: f32,
    pub is_quoted: bool,
    pub has_same_paths: bool,
    pub has_different_conditions: bool,
}

impl MatchScore {
    /// Returns the weighted mean of the cosine and `ngram_similarity`, raised by `boost`.
    pub(super) fn blend_with(&self, ngram_similarity: f32, ngram_weight: f32) -> f32 {
        let similarity = (1.0 - ngram_weight) * self.cosine.max(0.0) + ngram_weight * ngram_similarity;
        self.log_similarity.unwrap_or(1.0 - (1.0 - similarity) * (1.0 - self.boost))
    }

    /// Returns the amount by which penalties lower the cosine, less that by which `boost` raises it.
    pub(super) fn get_offset(&self) -> f32 {
        self.cosine.max(0.0) - self.net_score()
    }

    /// Returns the cosine raised by `boost`.
    pub(super) fn gross_score(&self) -> f32 {
        self.blend_with(0.0, 0.0)
    }

    /// Returns the cosine raised by `boost`, minus `mismatch_penalty`.
    pub(super) fn net_score(&self) -> f32 {
        self.gross_score() - self.mismatch_penalty
    }
}

/// Returns the match score of each of `candidates`.
pub(super) fn score_matches(
    parameters: &RankingParameters,
    query: &RecordFeatures,
    vector: &QuantizedVector,
    candidates: &[&RankingCandidate],
) -> Vec<MatchScore> {
    let rarities =
        Vec::from_iter(query.tokens.exact.iter().map(|token| measure_rarity(parameters, token, candidates)));
    let score_match = |(candidate, context_mismatch): (&&RankingCandidate, f32)| {
        let RankingCandidate { features, vector: candidate_vector, .. } = candidate;
        let cosine = candidate_vector.cosine_similarity(vector).clamp(-1.0, 1.0);
        let shared_tokens = query.tokens.exact.iter().zip(&rarities);
        let shared_tokens =
            shared_tokens.filter(|(token, _)| features.tokens.exact.binary_search(token).is_ok());
        // One of the many tokens of a log is weaker evidence than the only token of a question.
        let token_score =
            shared_tokens.map(|(_, rarity)| rarity).sum::<f32>() / (rarities.len().max(1) as f32).sqrt();
        let has_same_paths = query.paths.overlaps_with(&features.paths);
        let quotation_score = measure_quotation(&query.tokens, &features.tokens);
        let exact_score = token_score.max(quotation_score).max(has_same_paths.into()).min(1.0);
        // A program prints the same error with the same words, whereas any two errors have similar embeddings.
        let log_similarity = (query.tokens.is_log && features.tokens.is_log)
            .then(|| cosine.max(0.0).sqrt() * measure_overlap(&query.tokens, &features.tokens));
        let condition_mismatch = measure_condition_mismatch(query, features);
        MatchScore {
            cosine,
            log_similarity,
            boost: log_similarity.map_or(parameters.exact_match_boost * exact_score, |_| 0.0),
            mismatch_penalty: parameters.mismatch_penalty * (condition_mismatch + context_mismatch / 4.0),
            token_score: token_score.min(1.0),
            is_quoted: quotation_score > 0.0,
            has_same_paths,
            has_different_conditions: condition_mismatch > 0.0,
        }
    };
    let mut scores =
        Vec::from_iter(candidates.iter().zip(measure_context_mismatches(query, candidates)).map(score_match));
    let best = scores.iter().max_by(|a, b| a.gross_score().total_cmp(&b.gross_score()));
    let best_token_score = best.map_or(0.0, |best| best.token_score);
    for score in &mut scores {
        score.mismatch_penalty +=
            parameters.mismatch_penalty * (best_token_score - score.token_score).max(0.0) / 2.0;
    }
    scores
}

/// Returns 1 if one task among `candidates` contains the exact `token`, and less the more tasks contain it.
fn measure_rarity(parameters: &RankingParameters, token: &u32, candidates: &[&RankingCandidate]) -> f32 {
    let tokens = candidates.iter().map(|candidate| &candidate.features.tokens);
    let containing = tokens.filter(|tokens| tokens.exact.binary_search(token).is_ok());
    let mut template_hashes = Vec::from_iter(containing.map(|tokens| tokens.template_hash));
    template_hashes.sort_unstable();
    template_hashes.dedup();
    (1.0 + template_hashes.len().saturating_sub(1) as f32 / parameters.rarity_halving_task_count).recip()
}

/// Returns, for each candidate, the amount by which its context is less similar to the query's than the
/// most similar one.
fn measure_context_mismatches(query: &RecordFeatures, candidates: &[&RankingCandidate]) -> Vec<f32> {
    if query.tokens.context.is_empty() {
        return vec![0.0; candidates.len()];
    }
    let contexts = candidates.iter().map(|candidate| &candidate.features.tokens.context);
    let overlap =
        OverlapMatrix::from_hashes(contexts.chain([&query.tokens.context]), |words| words.iter().copied());
    let similarities = (0..candidates.len()).map(|index| overlap.get_similarity(index, candidates.len()));
    let max_similarity = similarities.clone().fold(0.0, f32::max);
    similarities.map(|similarity| max_similarity - similarity).collect()
}

/// The Dice coefficient of the words and exact tokens of two matched texts.
fn measure_overlap(query: &TokenFeatures, record: &TokenFeatures) -> f32 {
    let shared_count =
        count_shared_terms(&query.task, &record.task) + count_shared_terms(&query.exact, &record.exact);
    let total_count = query.task.len() + query.exact.len() + record.task.len() + record.exact.len();
    2.0 * shared_count as f32 / total_count.max(1) as f32
}

/// Returns 0 if the log or context of `record` contains at most half of the query's words, rising to 1 if it
/// contains all.
fn measure_quotation(query: &TokenFeatures, record: &TokenFeatures) -> f32 {
    if query.is_log {
        return 0.0;
    }
    let shared_count =
        count_shared_terms(if record.is_log { &record.task } else { &record.context }, &query.task);
    (2.0 * shared_count as f32 / query.task.len().max(3) as f32 - 1.0).max(0.0)
}

/// Returns the square root of the fraction of shared condition keys whose values differ. The root keeps one
/// difference among many significant.
fn measure_condition_mismatch(query: &RecordFeatures, record: &RecordFeatures) -> f32 {
    let compare_condition =
        |&(key, value): &(u32, u32)| record.conditions.iter().find(|c| c.0 == key).map(|c| c.1 != value);
    let (shared_count, differing_count) = query
        .conditions
        .iter()
        .filter_map(compare_condition)
        .fold((0_u8, 0_u8), |(shared, different), differs| (shared + 1, different + u8::from(differs)));
    (f32::from(differing_count) / f32::from(shared_count.max(1))).sqrt()
}

/// Returns the number of `terms` that occur in `sorted_terms`.
fn count_shared_terms(terms: &[u32], sorted_terms: &[u32]) -> usize {
    terms.iter().filter(|term| sorted_terms.binary_search(term).is_ok()).count()
}
