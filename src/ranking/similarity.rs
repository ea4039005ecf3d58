//! Pairwise similarity of tasks, by their embeddings and their character n-grams.

use super::{matrix::SymmetricMatrix, overlap::OverlapMatrix, parameters::RankingParameters};
use crate::{features::NgramSet, record::QuantizedVector};

/// The similarities of every pair in a list of tasks.
pub(super) struct SimilarityMatrix {
    cosines: SymmetricMatrix,
    relative_similarities: SymmetricMatrix,
    ngrams: OverlapMatrix,
}

impl SimilarityMatrix {
    pub(super) fn from_tasks(
        parameters: &RankingParameters,
        tasks: &[(&QuantizedVector, &NgramSet)],
    ) -> Self {
        let size = tasks.len();
        let cosines = SymmetricMatrix::from_fn(size, |a, b| tasks[a].0.cosine_similarity(tasks[b].0));
        let ngrams = OverlapMatrix::from_hashes(tasks.iter().map(|task| task.1), NgramSet::iter_hashes);

        // The centre is the mean of the embeddings and of `prior_task_count` zero vectors, so a small pool is
        // hardly shifted. Its dot products follow from the cosines.
        let divisor = size as f32 + parameters.prior_task_count;
        let centre_products =
            Vec::from_iter((0..size).map(|index| cosines.get_row(index).iter().sum::<f32>() / divisor));
        let centre_square = centre_products.iter().sum::<f32>() / divisor;
        let get_product = |a: usize, b: usize| {
            cosines.get_cell(a, b) - centre_products[a] - centre_products[b] + centre_square
        };
        let inverse_norms = Vec::from_iter((0..size).map(|index| get_product(index, index).sqrt().recip()));
        let relative_similarities = SymmetricMatrix::from_fn(size, |a, b| {
            (1.0 - parameters.ngram_weight) * get_product(a, b) * inverse_norms[a] * inverse_norms[b]
                + parameters.ngram_weight * ngrams.get_similarity(a, b)
        });
        Self { cosines, relative_similarities, ngrams }
    }

    /// Returns the cosine of the embeddings of tasks `a` and `b`.
    pub(super) fn get_cosine(&self, a: usize, b: usize) -> f32 {
        self.cosines.get_cell(a, b)
    }

    /// Returns the cosine of the TF-IDF vectors of the n-grams of tasks `a` and `b`.
    pub(super) fn get_ngram_cosine(&self, a: usize, b: usize) -> f32 {
        self.ngrams.get_similarity(a, b)
    }

    /// Returns the similarity of tasks `a` and `b` apart from what all the tasks have in common: a weighted
    /// mean of the cosine of their centred embeddings and that of their n-grams.
    pub(super) fn get_relative(&self, a: usize, b: usize) -> f32 {
        self.relative_similarities.get_cell(a, b)
    }
}
