//! Estimates the probability that the query needs a record's procedure.
//!
//! The log odds of the best precedent are linear in the best match score and in its support. Those of every other
//! precedent are lower in proportion to its difference in score.

use super::{
    compute_sigmoid,
    displacement::{ProcedureStatus, find_latest_correction},
    pool::{CandidatePool, PoolEntry},
    votes::{ProcedureVote, compute_support, compute_votes},
};
use crate::features::MINILM_THRESHOLDS;

/// The fraction of the best precedent's match score that a record needs to share in its procedure's votes, and
/// to be on topic.
const MIN_VOTED_MATCH_RATIO: f32 = 0.5;
const MIN_ON_TOPIC_MATCH_RATIO: f32 = 0.65;
/// The match score of a typical paraphrase. A duplicate of the query does not narrow the topic further.
const PARAPHRASE_MATCH: f32 = 0.8;
/// A confident match needs this plausibility and this share. The share is below one half because variants of a
/// procedure, which agree on its decisive step, divide their probability.
const MIN_CONFIDENT_PLAUSIBILITY: f32 = 0.5;
const MIN_CONFIDENT_SHARE: f32 = 0.25;
/// An alternative needs this plausibility, or a match that would be confident by itself.
const MIN_ALTERNATIVE_PLAUSIBILITY: f32 = 0.01;

/// How likely one record is to be what the query needs.
pub(super) struct RelevanceEstimate {
    /// The probability that the query needs the record's successful procedure or, if it has none, that its task
    /// is of the same kind. It ignores that equally likely procedures exclude each other, so that an ambiguous
    /// query is still served.
    pub plausibility: f32,
    /// The log odds of `plausibility`, which still differ where it rounds to 1.
    pub log_odds: f32,
    /// `plausibility`, limited to the procedure's share of the probability of all procedures.
    pub relevance: f32,
    /// False if the match is too uncertain to be the only basis of advice or of an answer.
    pub is_confident: bool,
    /// True for a precedent that is worth showing beside a likelier one.
    pub is_alternative: bool,
    /// True if the task is probably of the query's kind, and not much less similar than the best precedent.
    pub is_on_topic: bool,
}

/// What the precedents of one pool say about the query.
pub(super) struct RelevanceModel<'a> {
    pool: &'a CandidatePool<'a>,
    /// For each entry, the log odds of its successful procedure relative to the best one.
    relative_log_odds: Vec<Option<f32>>,
    /// Each undisplaced precedent's procedure and odds, divided among the records with that procedure.
    odds_shares: Vec<(usize, f32)>,
    /// The best absolute match score of a precedent.
    best_match: f32,
    /// The log odds that the votes add to those of `best_match`.
    vote_log_odds: f32,
    /// The procedures that replace a displaced one.
    successors: Vec<usize>,
}

impl<'a> RelevanceModel<'a> {
    /// `statuses` and `matches` contain the procedure status and the relative match score of each entry.
    pub(super) fn new(pool: &'a CandidatePool<'a>, statuses: &[ProcedureStatus], matches: &[f32]) -> Self {
        let (parameters, votes) = (pool.parameters, compute_votes(pool, statuses));
        let vote_count = votes.len().max(1) as f32;
        let uniqueness =
            votes.iter().map(|vote| count_agreeing_votes(pool, &votes, vote.procedure).recip()).sum::<f32>()
                / vote_count;
        let best_relative_match = votes.iter().map(|vote| matches[vote.entry.index]).fold(f32::MIN, f32::max);

        // Similarity misleads where a procedure has many precedents, and votes say little where each has one.
        let latest_correction = find_latest_correction(pool);
        let compute_score = |entry: &PoolEntry<'_>| {
            let procedure = entry.successful_procedure.filter(|_| !statuses[entry.index].is_displaced())?;
            if latest_correction.is_some_and(|correction| pool.is_same_procedure(procedure, correction)) {
                return Some((1.0, procedure));
            }
            let support = compute_support(pool, &votes, procedure).min(0.99) * entry.get_credit();
            Some((
                support + uniqueness * parameters.match_weight * (matches[entry.index] - best_relative_match),
                procedure,
            ))
        };
        let scores = Vec::from_iter(pool.entries.iter().map(compute_score));
        let best = scores.iter().flatten().copied().max_by(|a, b| a.0.total_cmp(&b.0));
        let to_relative_log_odds =
            |score: f32| parameters.support_slope * (score - best.map_or(score, |best| best.0));
        let compute_odds_share = |&(score, procedure): &(f32, usize)| {
            let affinities =
                scores.iter().flatten().map(|&(_, other)| pool.affinities.get_cell(procedure, other));
            (procedure, to_relative_log_odds(score).exp() / affinities.sum::<f32>().max(1.0))
        };
        // Support is no evidence that the query has a precedent if no procedure recurs, or if there is only one.
        let vote_log_odds = best.map_or(0.0, |(score, procedure)| {
            let share = (count_agreeing_votes(pool, &votes, procedure) / vote_count).min(1.0);
            parameters.support_slope
                * (score - parameters.neutral_support)
                * (1.0 - uniqueness.powi(2))
                * (1.0 - share)
        });
        Self {
            pool,
            relative_log_odds: scores
                .iter()
                .map(|score| score.map(|(score, _)| to_relative_log_odds(score)))
                .collect(),
            odds_shares: scores.iter().flatten().map(compute_odds_share).collect(),
            best_match: votes.iter().map(|vote| pool.get_absolute_match(vote.entry)).fold(0.0, f32::max),
            vote_log_odds,
            successors: statuses
                .iter()
                .filter_map(|status| status.successor.filter(|_| status.is_displaced()))
                .collect(),
        }
    }

    pub(super) fn estimate_relevance(&self, entry: &PoolEntry<'_>) -> RelevanceEstimate {
        let absolute_match = self.pool.get_absolute_match(entry);
        let (own_log_odds, boost) = (self.compute_match_log_odds(absolute_match), entry.match_score.boost);
        // Votes do not raise a record whose task is much less similar than the best one, unless it replaces a
        // displaced record.
        let shares_votes = absolute_match >= MIN_VOTED_MATCH_RATIO * self.best_match
            || self.successors.iter().any(|&successor| self.pool.follows_procedure(entry, successor));
        let relative_log_odds = self.relative_log_odds[entry.index];
        let log_odds = relative_log_odds.map_or(own_log_odds, |relative_log_odds| {
            let voted_log_odds =
                self.compute_match_log_odds(self.best_match) + self.vote_log_odds + relative_log_odds;
            if shares_votes { voted_log_odds } else { voted_log_odds.min(own_log_odds) }
        });
        let plausibility = compute_sigmoid(log_odds).max(boost);
        // Procedures that succeeded on the query's own task do not exclude each other.
        let share = entry
            .successful_procedure
            .filter(|_| entry.match_score.net_score() < MINILM_THRESHOLDS.same_task)
            .map_or(1.0, |procedure| self.compute_probability_share(procedure));
        RelevanceEstimate {
            plausibility,
            log_odds,
            relevance: plausibility.min(share),
            is_confident: plausibility >= MIN_CONFIDENT_PLAUSIBILITY && share >= MIN_CONFIDENT_SHARE,
            is_alternative: relative_log_odds.is_some()
                && shares_votes
                && (plausibility >= MIN_ALTERNATIVE_PLAUSIBILITY || own_log_odds >= 0.0),
            is_on_topic: own_log_odds >= 0.0
                && absolute_match >= MIN_ON_TOPIC_MATCH_RATIO * self.best_match.min(PARAPHRASE_MATCH)
                || boost >= MIN_CONFIDENT_PLAUSIBILITY,
        }
    }

    /// Returns the fraction of the odds of all procedures that `procedure` has.
    fn compute_probability_share(&self, procedure: usize) -> f32 {
        let weigh_odds =
            |&(other, odds): &(usize, f32)| odds * self.pool.affinities.get_cell(procedure, other);
        let own_odds: f32 = self.odds_shares.iter().map(weigh_odds).sum();
        own_odds / self.odds_shares.iter().map(|&(_, odds)| odds).sum::<f32>().max(f32::MIN_POSITIVE)
    }

    /// Returns the log odds that a task with `absolute_match` is of the query's kind.
    fn compute_match_log_odds(&self, absolute_match: f32) -> f32 {
        let parameters = self.pool.parameters;
        parameters.match_slope * (absolute_match - parameters.neutral_match)
            - parameters.pool_size_penalty * (self.pool.entries.len() as f32).ln()
    }
}

/// Returns the number of `votes` for `procedure`, each scaled by its agreement. It is at least 1.
fn count_agreeing_votes(pool: &CandidatePool<'_>, votes: &[ProcedureVote<'_>], procedure: usize) -> f32 {
    votes.iter().map(|vote| pool.agreements.get_similarity(procedure, vote.procedure)).sum::<f32>().max(1.0)
}
