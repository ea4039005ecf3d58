//! Selects a small set of relevant candidates that covers their distinct procedures.

use super::{
    pool::{CandidatePool, PoolEntry},
    relevance::RelevanceEstimate,
    scoring::{ReliabilityTier, ScoredCandidate},
};

/// Selects at most `max_count` records from `relevant`, best evidence first. One slot is reserved for the
/// most similar verified failure that is on topic.
pub(super) fn select_records<'a>(
    pool: &CandidatePool<'_>,
    relevant: Vec<&'a ScoredCandidate<'a>>,
    max_count: usize,
) -> Vec<&'a ScoredCandidate<'a>> {
    let failures = relevant.iter().copied().filter(|record| {
        record.is_failure() && record.tier == ReliabilityTier::Verified && record.estimate.is_on_topic
    });
    let failure = failures.min_by(|a, b| a.compare_by_quality(b));
    let mut selected =
        cover_procedures(pool, relevant, max_count, pool.parameters.repeat_value, |estimate| {
            estimate.plausibility
        });
    if let Some(failure) = failure {
        let index = selected.iter().position(|record| record.is_same_entry(failure));
        if should_rank_failure_first(pool, failure, &selected) {
            selected.retain(|record| !record.is_same_entry(failure));
            selected.insert(0, failure);
        } else if index.is_none() && max_count > 1 {
            selected.insert(selected.len().min(max_count - 1), failure);
        }
    }
    selected.truncate(max_count);
    selected
}

/// Selects at most `max_count` of `relevant` as evidence for a hint. The first half represents the procedures in
/// proportion to their relevance. The rest are the most similar other records, which may show a condition.
pub(super) fn select_hint_records<'a>(
    pool: &CandidatePool<'_>,
    mut relevant: Vec<&'a ScoredCandidate<'a>>,
    max_count: usize,
) -> Vec<&'a ScoredCandidate<'a>> {
    let mut selected =
        cover_procedures(pool, relevant.clone(), max_count / 2, 1.0, |estimate| estimate.relevance);
    relevant.retain(|record| selected.iter().all(|other| !other.is_same_entry(record)));
    relevant.sort_by(|a, b| a.compare_by_quality(b));
    relevant.sort_by_cached_key(|record| {
        selected.iter().any(|other| is_duplicate(pool, other.entry, record.entry))
    });
    selected.extend(relevant);
    selected.truncate(max_count);
    selected
}

/// Returns at most `max_count` of `records`: by tier, then precedents before other records, then by the
/// probability that a record's procedure is right and no earlier record shows it.
///
/// The n-th further record of a procedure counts with `repeat_value` divided by n of its probability. A
/// duplicate of an earlier record is selected only if no other record of its tier remains.
fn cover_procedures<'a>(
    pool: &CandidatePool<'_>,
    mut records: Vec<&'a ScoredCandidate<'a>>,
    max_count: usize,
    repeat_value: f32,
    get_probability: fn(&RelevanceEstimate) -> f32,
) -> Vec<&'a ScoredCandidate<'a>> {
    records.sort_by(|a, b| a.compare_by_quality(b));
    let mut pending = Vec::from_iter(records.into_iter().map(PendingCandidate::new));
    let mut selected = Vec::new();
    while selected.len() < max_count {
        let priorities = pending.iter().map(|candidate| {
            (candidate.get_rank_class(), candidate.get_log_gain(repeat_value, get_probability))
        });
        let best = priorities.enumerate().min_by(|(_, a), (_, b)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        let Some((best_index, (best_class, _))) = best else { break };
        // `pending` is in order of quality, so this finds the best example of the chosen procedure.
        let is_example = |candidate: &PendingCandidate<'_>| {
            let procedure = pending[best_index].record.entry.successful_procedure;
            candidate.get_rank_class() == best_class
                && procedure
                    .is_some_and(|procedure| pool.follows_procedure(candidate.record.entry, procedure))
        };
        let record = pending.remove(pending.iter().position(is_example).unwrap_or(best_index)).record;
        pending.iter_mut().for_each(|candidate| candidate.update_for_selection(pool, record));
        selected.push(record);
    }
    selected
}

/// Returns true if `a` and `b` have the same task, procedure and outcome status.
pub(super) fn is_duplicate(pool: &CandidatePool<'_>, a: &PoolEntry<'_>, b: &PoolEntry<'_>) -> bool {
    let is_same_procedure = |a, b| pool.agreements.are_identical(a, b) || pool.is_same_procedure(a, b);
    a.features.status == b.features.status
        && pool.is_same_task(a, b)
        && is_same_procedure(a.attempted_procedure, b.attempted_procedure)
        && is_same_procedure(
            a.successful_procedure.unwrap_or(a.attempted_procedure),
            b.successful_procedure.unwrap_or(b.attempted_procedure),
        )
}

/// Returns true if `failure` has no correction, and the best precedent in `selected` is either much less
/// similar or overturned by it.
fn should_rank_failure_first(
    pool: &CandidatePool<'_>,
    failure: &ScoredCandidate<'_>,
    selected: &[&ScoredCandidate<'_>],
) -> bool {
    const MIN_SIMILARITY_MARGIN: f32 = 0.2;
    let is_weaker = |best: &&ScoredCandidate<'_>| {
        best.procedure_status.is_overturned()
            && pool.follows_procedure(best.entry, failure.entry.attempted_procedure)
            || best.entry.match_score.net_score() + MIN_SIMILARITY_MARGIN
                < failure.entry.match_score.net_score()
    };
    !failure.is_precedent() && selected.iter().find(|record| record.is_precedent()).is_none_or(is_weaker)
}

/// A candidate that has not been selected yet.
struct PendingCandidate<'a> {
    record: &'a ScoredCandidate<'a>,
    /// The highest affinity of its procedure to that of a selected record.
    max_affinity: f32,
    /// The sum of those affinities.
    repeat_count: f32,
    is_duplicate: bool,
}

impl<'a> PendingCandidate<'a> {
    fn new(record: &'a ScoredCandidate<'a>) -> Self {
        Self { record, max_affinity: 0.0, repeat_count: 0.0, is_duplicate: false }
    }

    /// Returns the key that orders candidates before their gain. A higher key is selected first.
    fn get_rank_class(&self) -> (ReliabilityTier, bool, bool) {
        (self.record.tier, !self.is_duplicate, self.record.is_precedent())
    }

    /// Returns the logarithm of the value of selecting the candidate. It increases with the log odds even
    /// where the probability rounds to 1.
    fn get_log_gain(&self, repeat_value: f32, get_probability: fn(&RelevanceEstimate) -> f32) -> f32 {
        let novelty = (1.0 - self.max_affinity).max(repeat_value / self.repeat_count.max(1.0));
        (get_probability(&self.record.estimate) * novelty).ln() + self.record.estimate.log_odds * 1e-3
    }

    fn update_for_selection(&mut self, pool: &CandidatePool<'_>, selected: &ScoredCandidate<'_>) {
        self.is_duplicate |= is_duplicate(pool, selected.entry, self.record.entry);
        if let Some((own, other)) =
            self.record.entry.successful_procedure.zip(selected.entry.successful_procedure)
        {
            let affinity = pool.affinities.get_cell(own, other);
            (self.max_affinity, self.repeat_count) =
                (self.max_affinity.max(affinity), self.repeat_count + affinity);
        }
    }
}
