//! Detects that a number in the task decides between procedures, as in "within 30 days".
//!
//! An embedding does not compare numbers. Among the precedents of the likeliest procedures, each one's
//! procedure is therefore predicted twice: from the precedent with the nearest number, and from the one with
//! the most similar task. The number decides if it predicts nearly all of them, and clearly more than the task.

use super::{
    pool::CandidatePool,
    votes::{ProcedureVote, compute_support},
};
use crate::features::Quantity;

/// The maximum number of procedures that one number is tested to separate.
const MAX_PROCEDURE_COUNT: usize = 4;
/// The minimum fraction of precedents whose procedure the number must predict.
const MIN_ACCURACY: f32 = 0.75;
/// The minimum number of further precedents that it must predict, compared with the task's text.
const MIN_GAIN: usize = 3;

/// The value of a quantity in one precedent, and the index of its vote.
type QuantitySample = (f32, usize);

/// If a quantity of the query decides between the likeliest procedures, moves the weight of their votes to the
/// precedents with the next lower and the next higher value.
pub(super) fn reweight_by_quantity(pool: &CandidatePool<'_>, votes: &mut [ProcedureVote<'_>]) {
    let mut procedures = None;
    let mut best: Option<(usize, f32, Vec<QuantitySample>)> = None;
    for &Quantity { key, value } in &pool.query.tokens.quantities {
        let get_sample = |(index, vote): (usize, &ProcedureVote<'_>)| {
            let quantity =
                vote.entry.features.tokens.quantities.iter().find(|quantity| quantity.key == key)?;
            vote.entry.features.verified.then_some((quantity.value, index))
        };
        let mut samples = Vec::from_iter(votes.iter().enumerate().filter_map(get_sample));
        if samples.len() <= MIN_GAIN {
            continue;
        }
        samples.sort_by(|a, b| a.0.total_cmp(&b.0));
        let procedures: &Vec<usize> =
            procedures.get_or_insert_with(|| list_likeliest_procedures(pool, votes));
        for count in 2..=procedures.len() {
            let is_included = |&(_, index): &QuantitySample| {
                procedures[..count]
                    .iter()
                    .any(|&procedure| pool.is_same_procedure(procedure, votes[index].procedure))
            };
            let samples = Vec::from_iter(samples.iter().copied().filter(is_included));
            let gain = measure_gain(pool, votes, &samples);
            if gain >= MIN_GAIN && best.as_ref().is_none_or(|best| gain > best.0) {
                best = Some((gain, value, samples));
            }
        }
    }
    let Some((_, value, samples)) = best else { return };
    let total_weight: f32 = samples.iter().map(|&(_, index)| std::mem::take(&mut votes[index].weight)).sum();
    let lower = samples.iter().rfind(|sample| sample.0 <= value).unwrap_or(&samples[0]);
    let higher = samples.iter().find(|sample| sample.0 >= value).unwrap_or(lower);
    let higher_fraction = if higher.0 > lower.0 { (value - lower.0) / (higher.0 - lower.0) } else { 0.5 };
    votes[lower.1].weight += total_weight * (1.0 - higher_fraction);
    votes[higher.1].weight += total_weight * higher_fraction;
}

/// Returns the distinct procedures with the most support, in descending order of support.
fn list_likeliest_procedures(pool: &CandidatePool<'_>, votes: &[ProcedureVote<'_>]) -> Vec<usize> {
    let mut ranked =
        Vec::from_iter(votes.iter().map(|vote| (compute_support(pool, votes, vote.procedure), vote)));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut procedures = Vec::new();
    for (_, vote) in ranked {
        let is_new = procedures.iter().all(|&other| !pool.is_same_procedure(other, vote.procedure));
        procedures.extend((is_new && procedures.len() < MAX_PROCEDURE_COUNT).then_some(vote.procedure));
    }
    procedures
}

/// Returns how many more of `samples`, which are sorted by value, have the procedure of the sample with the
/// nearest value than that of the sample with the most similar task. Returns 0 below `MIN_ACCURACY`.
fn measure_gain(pool: &CandidatePool<'_>, votes: &[ProcedureVote<'_>], samples: &[QuantitySample]) -> usize {
    let count_correct = |measure_distance: &dyn Fn(&QuantitySample, &QuantitySample) -> f32| {
        let is_correct = |sample: &&QuantitySample| {
            let others = samples.iter().filter(|other| other.1 != sample.1);
            let nearest = others
                .map(|other| (measure_distance(sample, other), other.1))
                .min_by(|a, b| a.0.total_cmp(&b.0));
            nearest.is_some_and(|(_, index)| {
                pool.is_same_procedure(votes[sample.1].procedure, votes[index].procedure)
            })
        };
        samples.iter().filter(is_correct).count()
    };
    let value_count = count_correct(&|a, b| (a.0 - b.0).abs());
    if (value_count as f32) < MIN_ACCURACY * samples.len() as f32 {
        return 0;
    }
    let get_entry_index = |sample: &QuantitySample| votes[sample.1].entry.index;
    value_count
        .saturating_sub(count_correct(&|a, b| -pool.tasks.get_cosine(get_entry_index(a), get_entry_index(b))))
}
