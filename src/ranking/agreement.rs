//! Pairwise similarity (agreement) of the procedures in a candidate pool.

use super::{
    overlap::{FeatureFrequency, OverlapMatrix, SetOverlap},
    parameters::RankingParameters,
};
use crate::features::procedure::ProcedureFeatures;

/// The minimum agreement at which two lists of steps count as the same procedure.
pub(super) const SAME_PROCEDURE_AGREEMENT: f32 = 0.9;
/// Agreement rises linearly from 0 to 1 between these ratios of shared to total cost.
const MIN_OVERLAP_RATIO: f32 = 0.45;
const FULL_OVERLAP_RATIO: f32 = 0.84;

/// Returns the agreement, from 0 to 1, of every pair of `procedures`. A feature that most of them have, such as
/// a greeting or a routine step, has little weight. A procedure with no steps agrees with none, not even itself.
pub(super) fn compute_agreements(
    parameters: &RankingParameters,
    procedures: &[&ProcedureFeatures],
) -> OverlapMatrix {
    let compute_weight = |FeatureFrequency { containing_count, set_count, mean_weight }| {
        mean_weight.powi(2)
            * (1.0 - (containing_count - 1.0) / (set_count + parameters.prior_procedure_count))
    };
    let compute_agreement = |SetOverlap { shared_weight, total_weights: [a, b], max_feature_count }| {
        let unit_cost = parameters.base_difference_cost
            + parameters.short_procedure_features / max_feature_count.max(1) as f32;
        let ratio = shared_weight / (shared_weight + unit_cost * (a + b - 2.0 * shared_weight)).max(1.0);
        ((ratio - MIN_OVERLAP_RATIO) / (FULL_OVERLAP_RATIO - MIN_OVERLAP_RATIO)).clamp(0.0, 1.0)
    };
    let feature_lists = procedures.iter().map(|procedure| &procedure.features);
    OverlapMatrix::from_sets(
        feature_lists,
        |features| features.iter().copied(),
        compute_weight,
        compute_agreement,
    )
}
