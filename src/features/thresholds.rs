//! Defines the cosine similarity thresholds that depend on the embedding model.

/// Cosine similarities at which two texts count as related or equal. Models distribute their similarities
/// differently, so the values are valid for one model only.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SimilarityThresholds {
    /// The minimum similarity at which two tasks count as related.
    pub related_task: f32,
    /// The minimum similarity at which two tasks count as duplicates.
    pub duplicate_task: f32,
    /// The minimum similarity at which a correction of one task also applies to the other.
    pub same_task: f32,
    /// The minimum match score at which the dead-end check treats a task as a paraphrase of the query's task.
    pub paraphrase: f32,
    /// The minimum similarity of a `fact` note to a task at which the note is retrieved.
    pub fact_note: f32,
}

/// The thresholds for all-MiniLM-L6-v2, the default embedding model. They are applied to every model.
pub(crate) const MINILM_THRESHOLDS: SimilarityThresholds = SimilarityThresholds {
    related_task: 0.4,
    duplicate_task: 0.97,
    same_task: 0.92,
    paraphrase: 0.88,
    fact_note: 0.35,
};
