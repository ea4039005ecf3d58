//! Predicts the next step of a run by a weighted vote of the past steps that were taken in the most similar
//! states. This module performs no I/O.

mod similarity;
#[cfg(test)]
mod tests;

use similarity::StateComparator;

use crate::features::step_states::{StepStates, StepTraits, Term};

/// The number of most similar states that vote.
const NEIGHBOUR_COUNT: usize = 128;
/// Nothing is predicted unless one state is this similar. States of unrelated projects rarely are.
const MIN_NEAREST_SIMILARITY: f32 = 0.2;
/// A vote is the similarity raised to this power, so a close match outweighs many loose ones.
const VOTE_EXPONENT: i32 = 6;
/// The fraction of a vote that the following step also gets, because runs often skip or swap steps.
const FOLLOWING_STEP_WEIGHT: f32 = 0.15;
const SELF_JUDGED_WEIGHT: f32 = 0.5;
const HALF_LIFE_SECONDS: f32 = 30.0 * 86_400.0;
/// The weight of an old or undated record, relative to a new one.
const MIN_RECENCY_WEIGHT: f32 = 0.25;
/// Two texts are the same step if the Jaccard similarity of their terms reaches this.
const MIN_DUPLICATE_SIMILARITY: f32 = 0.8;
const MIN_VOTE_SHARE: f32 = 0.003;
/// A wrong call that changes something costs more than a wrong question, so it needs a larger share, and
/// `MIN_WRITE_VOTE_RATIO` of the votes of the likeliest such call.
const MIN_WRITE_VOTE_SHARE: f32 = 0.005;
const MIN_WRITE_VOTE_RATIO: f32 = 0.25;
const MAX_PREDICTIONS: usize = 12;
/// The number of predictions that are reserved for tool calls, which differently worded replies would displace.
const RESERVED_CALL_COUNT: usize = 5;

/// A past step that may be the next one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepPrediction {
    /// The row id of the record with the largest vote for the step.
    pub row_id: u64,
    /// The index among the indexed steps of that record.
    pub step_index: usize,
    /// The similarity of that state to the query, from 0 to 1.
    pub similarity: f32,
    /// The step's fraction of all votes.
    pub share: f32,
    /// The number of records that voted for the step.
    pub record_count: usize,
}

/// A step of a candidate, and the similarity of its state to the query.
#[derive(Clone, Copy)]
struct Neighbour<'a> {
    row_id: u64,
    states: &'a StepStates,
    step_index: usize,
    similarity: f32,
}

/// The votes for the occurrences of one step.
struct StepGroup<'a> {
    /// The occurrence with the largest vote, among those that did not fail.
    representative: Option<Neighbour<'a>>,
    traits: StepTraits,
    terms: &'a [Term],
    vote_sum: f32,
    voter_row_ids: Vec<u64>,
}

/// Returns the distinct steps of `candidates` that may follow `query`, likeliest first. `candidates` are row
/// ids with their states.
pub(crate) fn predict_steps(query: &StepStates, candidates: &[(u64, StepStates)]) -> Vec<StepPrediction> {
    let neighbours = find_neighbours(query, candidates);
    // The step after a write call may report its result, so it does not apply before that call.
    let is_skippable = |neighbour: &&Neighbour<'_>| !neighbour.states.steps[neighbour.step_index].may_write;
    let following_steps = neighbours.iter().filter(is_skippable).map(|&neighbour| {
        (Neighbour { step_index: neighbour.step_index + 1, ..neighbour }, FOLLOWING_STEP_WEIGHT)
    });
    let compute_vote = |(neighbour, weight): (Neighbour<'_>, f32)| {
        weight * neighbour.similarity.powi(VOTE_EXPONENT) * compute_record_weight(query, neighbour.states)
    };
    let voters = neighbours.iter().map(|&neighbour| (neighbour, 1.0)).chain(following_steps);
    let mut votes: Vec<_> = voters.map(|voter| (voter.0, compute_vote(voter))).collect();
    votes.sort_by(|a, b| b.1.total_cmp(&a.1));
    let mut groups = Vec::new();
    votes.into_iter().for_each(|(neighbour, vote)| add_vote(&mut groups, neighbour, vote));
    let total_votes: f32 = groups.iter().map(|group| group.vote_sum).sum();
    groups.sort_by(|a, b| b.vote_sum.total_cmp(&a.vote_sum));
    let max_write_votes =
        groups.iter().find(|group| group.traits.may_write).map_or(0.0, |group| group.vote_sum);
    let min_write_share = MIN_WRITE_VOTE_SHARE.max(MIN_WRITE_VOTE_RATIO * max_write_votes / total_votes);
    let to_prediction = |group: &StepGroup<'_>| {
        let Neighbour { row_id, step_index, similarity, .. } = group.representative?;
        let (share, record_count) = (group.vote_sum / total_votes, group.voter_row_ids.len());
        let min_share = if group.traits.may_write { min_write_share } else { MIN_VOTE_SHARE };
        let prediction =
            StepPrediction { row_id, step_index, similarity: similarity.min(1.0), share, record_count };
        (share >= min_share).then_some((prediction, group.traits.tool.is_some()))
    };
    let (mut reserved, mut others) = (Vec::new(), Vec::new());
    for (prediction, is_call) in groups.iter().filter_map(to_prediction) {
        match is_call && reserved.len() < RESERVED_CALL_COUNT {
            true => reserved.push(prediction),
            false => others.push(prediction),
        }
    }
    let mut predictions: Vec<_> = reserved.into_iter().chain(others).take(MAX_PREDICTIONS).collect();
    predictions.sort_by(|a, b| b.share.total_cmp(&a.share));
    predictions
}

/// Returns the steps whose states are the most similar to `query`, most similar first, and latest first among
/// equals.
fn find_neighbours<'a>(query: &StepStates, candidates: &'a [(u64, StepStates)]) -> Vec<Neighbour<'a>> {
    let comparator = StateComparator::new(query, candidates.iter().map(|(_, states)| states));
    let mut neighbours = Vec::new();
    for &(row_id, ref states) in candidates.iter().filter(|(_, it)| !it.has_different_conditions(query)) {
        let similarities = comparator.compute_similarities(states).into_iter().enumerate();
        neighbours.extend(similarities.map(|(step_index, similarity)| Neighbour {
            row_id,
            states,
            step_index,
            similarity,
        }));
    }
    let compare = |a: &Neighbour<'_>, b: &Neighbour<'_>| {
        b.similarity.total_cmp(&a.similarity).then((b.row_id, a.step_index).cmp(&(a.row_id, b.step_index)))
    };
    if neighbours.len() > NEIGHBOUR_COUNT {
        neighbours.select_nth_unstable_by(NEIGHBOUR_COUNT, compare);
        neighbours.truncate(NEIGHBOUR_COUNT);
    }
    neighbours.sort_unstable_by(compare);
    let has_match = neighbours.first().is_some_and(|nearest| nearest.similarity >= MIN_NEAREST_SIMILARITY);
    if has_match { neighbours } else { Vec::new() }
}

fn compute_record_weight(query: &StepStates, states: &StepStates) -> f32 {
    let age_seconds = (query.at.as_second() - states.at.as_second()).abs() as f32;
    let recency = if states.is_undated { 0.0 } else { (-age_seconds / HALF_LIFE_SECONDS).exp2() };
    recency.max(MIN_RECENCY_WEIGHT) * if states.is_self_judged { SELF_JUDGED_WEIGHT } else { 1.0 }
}

/// Adds `vote` to the group of the step of `neighbour`, unless its record has already voted for that group.
fn add_vote<'a>(groups: &mut Vec<StepGroup<'a>>, neighbour: Neighbour<'a>, vote: f32) {
    let Neighbour { row_id, states, step_index, .. } = neighbour;
    let Some(&traits) = states.steps.get(step_index) else { return };
    let terms = states.list_messages()[2 * step_index + 1];
    let is_same_step = |group: &StepGroup<'_>| {
        group.traits.tool == traits.tool && (traits.tool.is_some() || is_near_duplicate(group.terms, terms))
    };
    let group_index = groups.iter().position(is_same_step).unwrap_or_else(|| {
        groups.push(StepGroup {
            representative: None,
            traits,
            terms,
            vote_sum: 0.0,
            voter_row_ids: Vec::new(),
        });
        groups.len() - 1
    });
    let group = &mut groups[group_index];
    group.representative = group.representative.or((!traits.has_failed).then_some(neighbour));
    if !group.voter_row_ids.contains(&row_id) {
        group.vote_sum += vote;
        group.voter_row_ids.push(row_id);
    }
}

fn is_near_duplicate(first: &[Term], second: &[Term]) -> bool {
    let shared_count = first.iter().filter(|term| second.binary_search(term).is_ok()).count();
    shared_count as f32 >= MIN_DUPLICATE_SIMILARITY * (first.len() + second.len() - shared_count) as f32
}
