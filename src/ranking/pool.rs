//! The candidates of one query in chronological order, with their match scores and pairwise similarities.

use super::{
    agreement::{SAME_PROCEDURE_AGREEMENT, compute_agreements},
    match_score::{MatchScore, score_matches},
    matrix::SymmetricMatrix,
    overlap::OverlapMatrix,
    parameters::RankingParameters,
    similarity::SimilarityMatrix,
};
use crate::{
    features::{MINILM_THRESHOLDS, NgramSet, RankingCandidate, RecordFeatures},
    record::QuantizedVector,
};

/// The maximum number of candidates that are scored together. The cost is cubic in this number.
const MAX_POOL_SIZE: usize = 320;

/// A candidate with its match score and procedure indices.
pub(super) struct PoolEntry<'a> {
    /// The index in [`CandidatePool::entries`].
    pub index: usize,
    pub row_id: u64,
    pub features: &'a RecordFeatures,
    pub match_score: MatchScore,
    /// The index of the actions among the pool's procedures.
    pub attempted_procedure: usize,
    /// The index of the successful steps among the pool's procedures, if there are any.
    pub successful_procedure: Option<usize>,
}

impl PoolEntry<'_> {
    /// Returns the credit of the actions if they are the successful steps, or else 1.
    pub(super) fn get_credit(&self) -> f32 {
        if self.successful_procedure == Some(self.attempted_procedure) { self.features.credit } else { 1.0 }
    }
}

/// The candidates of one query.
pub(super) struct CandidatePool<'a> {
    pub parameters: &'a RankingParameters,
    pub query: &'a RecordFeatures,
    /// Undated records first, then the rest from oldest to newest.
    pub entries: Vec<PoolEntry<'a>>,
    /// The similarities of the tasks of `entries`, followed by the query.
    pub tasks: SimilarityMatrix,
    /// The agreement of each pair of procedures.
    pub agreements: OverlapMatrix,
    /// The approximate probability that two procedures are interchangeable. Two replies in prose may be so
    /// without agreeing in their words, if their tasks are similar.
    pub affinities: SymmetricMatrix,
    /// The n-gram similarity of the text of the procedures, followed by the query's task.
    wordings: OverlapMatrix,
    procedure_count: usize,
}

impl<'a> CandidatePool<'a> {
    pub(super) fn new(
        parameters: &'a RankingParameters,
        query: &'a RecordFeatures,
        vector: &QuantizedVector,
        candidates: &'a [RankingCandidate],
    ) -> Self {
        let mut candidates: Vec<_> = candidates.iter().collect();
        candidates.sort_unstable_by_key(|candidate| (candidate.features.at, candidate.row_id));
        candidates.dedup_by_key(|candidate| candidate.row_id);
        let match_scores = score_matches(parameters, query, vector, &candidates);
        let mut scored: Vec<_> = candidates.into_iter().zip(match_scores).collect();
        if scored.len() > MAX_POOL_SIZE {
            scored.reverse();
            scored.sort_by(|a, b| b.1.net_score().total_cmp(&a.1.net_score()));
            scored.truncate(MAX_POOL_SIZE);
            scored.sort_unstable_by_key(|(candidate, _)| (candidate.features.at, candidate.row_id));
        }
        let tasks =
            scored.iter().map(|(candidate, _)| (&candidate.vector, &candidate.features.tokens.ngrams));
        let tasks = Vec::from_iter(tasks.chain([(vector, &query.tokens.ngrams)]));
        let tasks = SimilarityMatrix::from_tasks(parameters, &tasks);

        let (mut entries, mut procedures) = (Vec::new(), Vec::new());
        for (index, (RankingCandidate { row_id, features, .. }, match_score)) in
            scored.into_iter().enumerate()
        {
            let attempted_procedure = procedures.len();
            procedures.extend(
                [&features.actions].into_iter().chain(&features.correction).map(|steps| (steps, index)),
            );
            let successful_procedure = features.get_successful_procedure().map(|_| procedures.len() - 1);
            let row_id = *row_id;
            entries.push(PoolEntry {
                index,
                row_id,
                features,
                match_score,
                attempted_procedure,
                successful_procedure,
            });
        }
        let features = Vec::from_iter(procedures.iter().map(|&(features, _)| features));
        let ngrams = features.iter().map(|features| &features.ngrams).chain([&query.tokens.ngrams]);
        let wordings = OverlapMatrix::from_hashes(ngrams, NgramSet::iter_hashes);
        let agreements = compute_agreements(parameters, &features);
        let affinities = SymmetricMatrix::from_fn(procedures.len(), |a, b| {
            let agreement = agreements.get_similarity(a, b);
            if !(features[a].is_prose && features[b].is_prose) {
                return agreement;
            }
            let similarity =
                tasks.get_relative(procedures[a].1, procedures[b].1) + wordings.get_similarity(a, b);
            agreement.max(super::compute_sigmoid(
                parameters.paraphrase_slope * (similarity - parameters.paraphrase_midpoint),
            ))
        });
        Self {
            parameters,
            query,
            entries,
            tasks,
            agreements,
            affinities,
            wordings,
            procedure_count: procedures.len(),
        }
    }

    /// Returns the Unix time of the query, in milliseconds.
    pub(super) fn get_query_time(&self) -> i64 {
        self.query.at.unwrap_or(i64::MAX)
    }

    /// Returns the match score of `entry`, with n-grams taken into account unless both tasks are logs. The
    /// scale does not depend on the other candidates.
    pub(super) fn get_absolute_match(&self, entry: &PoolEntry<'_>) -> f32 {
        let ngram_similarity = self.tasks.get_ngram_cosine(entry.index, self.entries.len());
        entry.match_score.blend_with(ngram_similarity, self.parameters.ngram_weight)
    }

    /// Returns the similarity of `entry` to the query on the scale of [`SimilarityMatrix::get_relative`],
    /// including its boost and penalties.
    pub(super) fn get_relative_match(&self, entry: &PoolEntry<'_>) -> f32 {
        self.tasks.get_relative(entry.index, self.entries.len()) - entry.match_score.get_offset()
    }

    /// Returns the n-gram similarity of the text of two procedures.
    pub(super) fn compare_wordings(&self, a: usize, b: usize) -> f32 {
        self.wordings.get_similarity(a, b)
    }

    /// Returns the n-gram similarity of the text of `procedure` and the query's task.
    pub(super) fn compare_wording_with_query(&self, procedure: usize) -> f32 {
        self.compare_wordings(procedure, self.procedure_count)
    }

    /// Returns true if the successful steps of `entry` follow `procedure`.
    pub(super) fn follows_procedure(&self, entry: &PoolEntry<'_>, procedure: usize) -> bool {
        entry.successful_procedure.is_some_and(|successful| self.is_same_procedure(successful, procedure))
    }

    /// Returns true if procedures `a` and `b` differ only in their arguments or a few words.
    pub(super) fn is_same_procedure(&self, a: usize, b: usize) -> bool {
        self.agreements.get_similarity(a, b) >= SAME_PROCEDURE_AGREEMENT
    }

    /// Returns true if `a` and `b` are the same procedure, or more likely than not paraphrases of one reply.
    pub(super) fn is_interchangeable(&self, a: usize, b: usize) -> bool {
        self.is_same_procedure(a, b)
            || self.affinities.get_cell(a, b) > self.agreements.get_similarity(a, b).max(0.5)
    }

    /// Returns true if the tasks of `a` and `b` are duplicates or differ only in numbers.
    pub(super) fn is_same_task(&self, a: &PoolEntry<'_>, b: &PoolEntry<'_>) -> bool {
        a.features.tokens.template_hash == b.features.tokens.template_hash
            || self.tasks.get_cosine(a.index, b.index) >= MINILM_THRESHOLDS.duplicate_task
    }
}
