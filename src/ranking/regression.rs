//! Kernel ridge regression that weights the candidates' tasks as predictors of the query.

use multiversion::multiversion;

use super::{
    matrix::SymmetricMatrix,
    pool::{CandidatePool, PoolEntry},
};

/// The reliability of a success that is self-judged or earned no credit.
const MIN_RELIABILITY: f32 = 0.05;

/// Returns the weights with which the tasks of `samples` best approximate the query.
///
/// Unlike weights proportional to similarity, duplicates share one vote, and two tasks that differ from the
/// query in the same direction can cancel. Some weights are therefore negative.
pub(super) fn compute_weights(pool: &CandidatePool<'_>, samples: &[&PoolEntry<'_>]) -> Vec<f32> {
    let apply_kernel = |similarity: f32| (similarity - 1.0).exp();
    // Boosts and penalties are coordinates on an extra axis, on which the query has the lowest.
    let offsets = Vec::from_iter(samples.iter().map(|sample| sample.match_score.get_offset()));
    let min_offset = offsets.iter().copied().fold(f32::MAX, f32::min);
    let kernel_matrix = SymmetricMatrix::from_fn(samples.len(), |a, b| {
        if a != b {
            return apply_kernel(
                pool.tasks.get_relative(samples[a].index, samples[b].index) - (offsets[a] - offsets[b]).abs(),
            );
        }
        let reliability = if samples[a].features.verified { samples[a].get_credit() } else { 0.0 };
        1.0 + pool.parameters.noise_variance / reliability.max(MIN_RELIABILITY)
    });
    let mut weights = Vec::from_iter(
        samples.iter().map(|sample| apply_kernel(pool.get_relative_match(sample) + min_offset)),
    );
    solve_linear_system(&mut kernel_matrix.into_cells(), &mut weights);
    weights
}

/// Solves a positive definite system by Gaussian elimination. `columns` contains the lower triangle in
/// column-major order; `values` is the right-hand side and receives the solution.
#[multiversion(targets("x86_64+avx2", "aarch64+neon"))]
fn solve_linear_system(columns: &mut [f32], values: &mut [f32]) {
    let size = values.len();
    for i in 0..size {
        let (pivot, later_columns) = columns[i * size..].split_at_mut(size);
        for (j, column) in (i + 1..).zip(later_columns.chunks_exact_mut(size)) {
            let factor = pivot[j] / pivot[i];
            column[j..]
                .iter_mut()
                .zip(&pivot[j..])
                .for_each(|(cell, pivot_cell)| *cell -= factor * pivot_cell);
            values[j] -= factor * values[i];
        }
    }
    for i in (0..size).rev() {
        let column = &columns[i * size..][..size];
        let solved_sum: f32 = column[i + 1..].iter().zip(&values[i + 1..]).map(|(a, x)| a * x).sum();
        values[i] = (values[i] - solved_sum) / column[i];
    }
}
