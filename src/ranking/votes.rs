//! Lets the precedents vote on the procedure that the query needs.

use super::{
    displacement::ProcedureStatus,
    pool::{CandidatePool, PoolEntry},
    regression, thresholds,
};

/// One precedent's vote.
pub(super) struct ProcedureVote<'a> {
    pub entry: &'a PoolEntry<'a>,
    /// The record's successful procedure or, if that is displaced, its successor.
    pub procedure: usize,
    /// The weights of a pool sum to about 1, and some are negative.
    pub weight: f32,
}

/// Returns the vote of each precedent of `pool`.
pub(super) fn compute_votes<'a>(
    pool: &'a CandidatePool<'a>,
    statuses: &[ProcedureStatus],
) -> Vec<ProcedureVote<'a>> {
    let create_vote = |(entry, status): (&'a PoolEntry<'a>, &ProcedureStatus)| {
        let procedure = if status.is_displaced() { status.successor } else { entry.successful_procedure }?;
        Some(ProcedureVote { entry, procedure, weight: 0.0 })
    };
    let mut votes = Vec::from_iter(pool.entries.iter().zip(statuses).filter_map(create_vote));
    let weights = regression::compute_weights(pool, &Vec::from_iter(votes.iter().map(|vote| vote.entry)));
    votes.iter_mut().zip(weights).for_each(|(vote, weight)| vote.weight = weight);
    thresholds::reweight_by_quantity(pool, &mut votes);
    votes
}

/// Returns the approximate probability that the query needs `procedure`, given that it needs one of those
/// that `votes` are for.
pub(super) fn compute_support(
    pool: &CandidatePool<'_>,
    votes: &[ProcedureVote<'_>],
    procedure: usize,
) -> f32 {
    votes
        .iter()
        .map(|vote| vote.weight * pool.affinities.get_cell(procedure, vote.procedure))
        .sum::<f32>()
        .min(1.0)
}
