//! Simple baselines for retrieval and mode selection, which use the same embeddings as the engine.

mod bandit;
mod cosine;
mod step_tf_idf;

pub use bandit::{RoundRobin, WeightedMean};
pub use cosine::CosineBaseline;
pub use step_tf_idf::StepTfIdfBaseline;

/// Returns the `count` items with the highest scores, in descending order.
pub fn select_top_k<T>(count: usize, scored: impl Iterator<Item = (f32, T)>) -> Vec<(f32, T)> {
    let mut scored: Vec<_> = scored.collect();
    let compare_descending = |a: &(f32, T), b: &(f32, T)| b.0.total_cmp(&a.0);
    if count < scored.len() {
        scored.select_nth_unstable_by(count, compare_descending);
        scored.truncate(count);
    }
    scored.sort_by(compare_descending);
    scored
}
