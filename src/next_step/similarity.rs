//! Compares the state of a run with the states before past steps.
//!
//! Messages are aligned by their distance from the next step. The similarity of two states is a weighted mean
//! of the IDF-weighted cosines of their aligned messages and of their tasks. A message's weight decays with
//! its distance and is proportional to its norm, so "yes" counts for less than a request. A step also
//! gains from terms that its own action shares with the last two messages, such as the name of a tool.

use crate::features::step_states::{STATE_STEP_COUNT, StepStates, Term};

const MESSAGE_COUNT: usize = 2 * STATE_STEP_COUNT;
/// A field is one of the query's last `MESSAGE_COUNT` messages, latest first, or its task.
const TASK_FIELD: usize = MESSAGE_COUNT;
const FIELD_COUNT: usize = MESSAGE_COUNT + 1;
/// The weight of a message relative to the one after it.
const MESSAGE_DECAY: f32 = 0.7;
/// The weight of the task relative to the last message.
const TASK_WEIGHT: f32 = 0.3;
/// The weight of a match with the step's own action, relative to a match with the aligned message.
const ACTION_WEIGHT: f32 = 0.3;
const TERM_COUNT: usize = 1 << u16::BITS;

/// A query, with the term statistics of its candidates.
pub(super) struct StateComparator {
    /// The squared inverse document frequency of each term.
    term_weights: Vec<f32>,
    /// The bit set of the query's fields that contain each term.
    term_fields: Vec<u16>,
    /// The weight of each field, divided by the weighted sum of the fields' norms.
    field_weights: [f32; FIELD_COUNT],
}

impl StateComparator {
    /// Creates a comparator for `query`. The messages of `candidates` are the documents of the IDF.
    pub(super) fn new<'a>(query: &StepStates, candidates: impl Iterator<Item = &'a StepStates>) -> Self {
        let (mut frequencies, mut document_count) = (vec![0.5_f32; TERM_COUNT], 1.0_f32);
        for message in candidates.flat_map(StepStates::list_messages) {
            document_count += 1.0;
            message.iter().for_each(|term| frequencies[usize::from(term.0)] += 1.0);
        }
        let term_weights: Vec<_> =
            frequencies.into_iter().map(|frequency| (document_count / frequency).ln().powi(2)).collect();

        let messages = query.list_messages();
        let fields =
            messages.iter().rev().take(MESSAGE_COUNT).enumerate().chain([(TASK_FIELD, &messages[0])]);
        let (mut term_fields, mut field_weights, mut norm_sum) =
            (vec![0; TERM_COUNT], [0.0; FIELD_COUNT], 0.0);
        for (field, terms) in fields {
            let weight = if field == TASK_FIELD { TASK_WEIGHT } else { MESSAGE_DECAY.powi(field as i32) };
            let squared_norm: f32 = terms.iter().map(|term| term_weights[usize::from(term.0)]).sum();
            terms.iter().for_each(|term| term_fields[usize::from(term.0)] |= 1 << field);
            (field_weights[field], norm_sum) = (weight, norm_sum + weight * squared_norm.sqrt());
        }
        let field_weights = field_weights.map(|weight| weight / norm_sum.max(f32::EPSILON));
        Self { term_weights, term_fields, field_weights }
    }

    /// Returns the similarity of the query to the state before each step of `states`. It is about 1 for
    /// equal states.
    pub(super) fn compute_similarities(&self, states: &StepStates) -> Vec<f32> {
        let scores: Vec<_> =
            states.list_messages().into_iter().map(|terms| self.score_message(terms)).collect();
        let compute_similarity = |step_index: usize| {
            let aligned_scores = scores[..=2 * step_index].iter().rev().take(MESSAGE_COUNT).enumerate();
            let message_score: f32 = aligned_scores.map(|(field, scores)| scores[field]).sum();
            let action_score: f32 = scores[2 * step_index + 1][..2].iter().sum();
            message_score + scores[0][TASK_FIELD] + ACTION_WEIGHT * action_score
        };
        (0..states.steps.len()).map(compute_similarity).collect()
    }

    /// Returns the contribution to the similarity of a message with `terms`, for each field that it may be
    /// aligned with.
    fn score_message(&self, terms: &[Term]) -> [f32; FIELD_COUNT] {
        let (mut dot_products, mut squared_norm) = ([0.0; FIELD_COUNT], f32::EPSILON);
        for &Term(term) in terms {
            let (weight, mut fields) =
                (self.term_weights[usize::from(term)], self.term_fields[usize::from(term)]);
            squared_norm += weight;
            while fields != 0 {
                dot_products[fields.trailing_zeros() as usize] += weight;
                fields &= fields - 1;
            }
        }
        let norm = squared_norm.sqrt();
        std::array::from_fn(|field| self.field_weights[field] * dot_products[field] / norm)
    }
}
