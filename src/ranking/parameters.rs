//! The numeric parameters of ranking. The similarity thresholds of the embedding model are in
//! [`crate::features::thresholds::SimilarityThresholds`], and the user's settings are in
//! [`super::RankingConfig`].

use serde::Deserialize;

/// The weights and rates of the ranking stages. `afresh-eval judgement ablations` overrides them by name.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RankingParameters {
    // Similarity of tasks
    /// The weight of character n-grams. The embedding has the rest.
    pub(super) ngram_weight: f32,
    /// Embeddings are centred half-way in a pool of this many tasks.
    pub(super) prior_task_count: f32,
    /// The boost for matching paths, a quotation, or an exact token that only one task contains.
    pub(super) exact_match_boost: f32,
    /// The weight of an exact token halves when this many additional tasks contain it.
    pub(super) rarity_halving_task_count: f32,
    /// The penalty when every condition present in both the query and the record differs. A missing
    /// exact token costs at most half of it, and a different context a quarter.
    pub(super) mismatch_penalty: f32,

    // Agreement of procedures
    /// The number of unseen procedures that are assumed to lack a feature when its frequency is estimated.
    pub(super) prior_procedure_count: f32,
    /// The cost of a unit of unshared feature weight between long procedures.
    pub(super) base_difference_cost: f32,
    /// In procedures with about this many features or fewer, such as labels, any difference is decisive.
    pub(super) short_procedure_features: f32,
    /// The log odds that two replies are paraphrases, per unit of the similarity of their tasks and wording.
    pub(super) paraphrase_slope: f32,
    /// The similarity at which those log odds are 0.
    pub(super) paraphrase_midpoint: f32,

    // Displacement
    /// The cosine distance over which the weight of an outcome decays by a factor of e.
    pub(super) outcome_distance_decay: f32,
    /// The contradiction score that one failure gives a single success. A procedure is displaced at 1.
    pub(super) failure_contradiction: f32,
    /// The failure rate at or below which a failure has full weight.
    pub(super) base_failure_rate: f32,
    /// The contradiction score of a correction to a new procedure, or of a later use of that procedure, on a
    /// task identical to a precedent's.
    pub(super) correction_contradiction: f32,

    // Relevance
    /// The noise variance of a fully reliable vote, relative to a signal variance of 1.
    pub(super) noise_variance: f32,
    /// The weight of a record's match relative to its support, in a pool where no procedure recurs.
    pub(super) match_weight: f32,
    /// The weight in that match of the n-grams that the query shares with the record's steps.
    pub(super) step_text_weight: f32,
    /// The log odds per unit of the best match score.
    pub(super) match_slope: f32,
    /// The best match score at which the log odds are 0, if there is only one candidate.
    pub(super) neutral_match: f32,
    /// The log odds lost per logarithm of the number of candidates, of which one may be similar by chance.
    pub(super) pool_size_penalty: f32,
    /// The log odds per unit of support.
    pub(super) support_slope: f32,
    /// The support at which the votes give no evidence.
    pub(super) neutral_support: f32,
    /// The value of a second record of a procedure, relative to the first.
    pub(super) repeat_value: f32,
}

impl Default for RankingParameters {
    fn default() -> Self {
        PARAMETERS
    }
}

/// The values that the engine uses.
pub(crate) const PARAMETERS: RankingParameters = RankingParameters {
    ngram_weight: 0.25,
    prior_task_count: 20.0,
    exact_match_boost: 0.7,
    rarity_halving_task_count: 8.0,
    mismatch_penalty: 0.3,
    prior_procedure_count: 5.0,
    base_difference_cost: 0.2,
    short_procedure_features: 10.0,
    paraphrase_slope: 8.0,
    paraphrase_midpoint: 0.4,
    outcome_distance_decay: 0.05,
    failure_contradiction: 0.55,
    base_failure_rate: 0.1,
    correction_contradiction: 0.97,
    noise_variance: 0.08,
    match_weight: 1.5,
    step_text_weight: 0.5,
    match_slope: 7.7,
    neutral_match: 0.4,
    pool_size_penalty: 0.2,
    support_slope: 8.0,
    neutral_support: 0.27,
    repeat_value: 0.01,
};
