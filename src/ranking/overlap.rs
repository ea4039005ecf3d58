//! Compares every pair in a list of feature sets by the weight of the features that they share.

use std::{collections::HashMap, hash::Hash};

use multiversion::multiversion;
use xxhash_rust::xxh3::Xxh3DefaultBuilder;

use super::matrix::SymmetricMatrix;

/// How often one feature occurs in the distinct sets of an [`OverlapMatrix`].
pub(super) struct FeatureFrequency {
    /// The number of distinct sets that contain the feature.
    pub containing_count: f32,
    /// The number of distinct sets.
    pub set_count: f32,
    /// The mean weight of the feature in the sets that contain it.
    pub mean_weight: f32,
}

/// The overlap of two sets.
pub(super) struct SetOverlap {
    /// The total weight of the features in both sets.
    pub shared_weight: f32,
    /// The total weight of each set.
    pub total_weights: [f32; 2],
    /// The number of features in the larger set.
    pub max_feature_count: usize,
}

/// The similarity of each pair of sets. Identical sets share a row, so duplicates change no weight.
pub(super) struct OverlapMatrix {
    /// The matrix row of each input set.
    rows: Vec<usize>,
    similarities: SymmetricMatrix,
}

impl OverlapMatrix {
    /// `list_features` returns the distinct hashes of a set with their weights, and `compute_weight` a
    /// feature's contribution to each pair that shares it.
    pub(super) fn from_sets<'a, S: Hash + Eq + 'a, F: Iterator<Item = (u32, u8)>>(
        sets: impl Iterator<Item = &'a S>,
        list_features: impl Fn(&'a S) -> F,
        compute_weight: impl Fn(FeatureFrequency) -> f32,
        compute_similarity: impl Fn(SetOverlap) -> f32,
    ) -> Self {
        let mut row_by_set = HashMap::with_hasher(Xxh3DefaultBuilder);
        let (mut postings, mut feature_counts) = (Vec::new(), Vec::new());
        let get_or_insert_row = |set| {
            *row_by_set.entry(set).or_insert_with(|| {
                let (row, old_length) = (feature_counts.len(), postings.len());
                postings
                    .extend(list_features(set).map(|(hash, weight)| FeaturePosting::new(hash, row, weight)));
                feature_counts.push(postings.len() - old_length);
                row
            })
        };
        let rows = sets.map(get_or_insert_row).collect();
        postings.sort_unstable();

        let size = feature_counts.len();
        let (mut shared_weights, mut dense_row) = (vec![0.0; size * size], vec![0.0; size]);
        for group in postings.chunk_by(|a, b| a.get_hash() == b.get_hash()) {
            let weight = compute_weight(FeatureFrequency {
                containing_count: group.len() as f32,
                set_count: size as f32,
                mean_weight: group.iter().map(|posting| posting.get_weight()).sum::<f32>()
                    / group.len() as f32,
            });
            add_to_pairs(&mut shared_weights, &mut dense_row, group, weight);
        }
        let similarities = SymmetricMatrix::from_fn(size, |a, b| {
            compute_similarity(SetOverlap {
                shared_weight: shared_weights[a * size + b],
                total_weights: [a, b].map(|row| shared_weights[row * size + row]),
                max_feature_count: feature_counts[a].max(feature_counts[b]),
            })
        });
        Self { rows, similarities }
    }

    /// Computes the cosines of TF-IDF vectors with binary term frequencies. An empty set has cosine 0 with every set.
    pub(super) fn from_hashes<'a, S: Hash + Eq + 'a, H: Iterator<Item = u32>>(
        sets: impl Iterator<Item = &'a S>,
        list_hashes: impl Fn(&'a S) -> H,
    ) -> Self {
        Self::from_sets(
            sets,
            |set| list_hashes(set).map(|hash| (hash, 1)),
            |feature| ((feature.set_count + 1.0) / feature.containing_count).ln().powi(2),
            |SetOverlap { shared_weight, total_weights: [a, b], .. }| {
                shared_weight / (a * b).sqrt().max(f32::MIN_POSITIVE)
            },
        )
    }

    /// Returns true if the input sets at indices `a` and `b` are equal.
    pub(super) fn are_identical(&self, a: usize, b: usize) -> bool {
        self.rows[a] == self.rows[b]
    }

    /// Returns the similarity of the input sets at indices `a` and `b`.
    pub(super) fn get_similarity(&self, a: usize, b: usize) -> f32 {
        self.similarities.get_cell(self.rows[a], self.rows[b])
    }
}

/// A feature's hash, a row that contains it and its weight there, packed into one integer for fast sorting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FeaturePosting(u64);

impl FeaturePosting {
    fn new(hash: u32, row: usize, weight: u8) -> Self {
        Self(u64::from(hash) << 32 | (row as u64) << 8 | u64::from(weight))
    }

    fn get_hash(self) -> u64 {
        self.0 >> 32
    }

    fn get_row(self) -> usize {
        (self.0 as u32 >> 8) as usize
    }

    fn get_weight(self) -> f32 {
        f32::from(self.0 as u8)
    }
}

/// Adds `weight` to the cell in the lower triangle of `cells` for each pair of rows in `group`. `dense_row` is
/// a zeroed buffer with one element for each row.
#[multiversion(targets("x86_64+avx2", "aarch64+neon"))]
fn add_to_pairs(cells: &mut [f32], dense_row: &mut [f32], group: &[FeaturePosting], weight: f32) {
    /// Adding a whole row with vector instructions is faster if the feature occurs in one of this many rows.
    const MAX_DENSE_STRIDE: usize = 6;
    let size = dense_row.len();
    let is_dense = group.len() * MAX_DENSE_STRIDE > size;
    for (index, posting) in group.iter().enumerate() {
        let row = posting.get_row();
        let row_cells = &mut cells[row * size..][..=row];
        if is_dense {
            dense_row[row] = weight;
            row_cells.iter_mut().zip(&*dense_row).for_each(|(cell, addend)| *cell += addend);
        } else {
            group[..=index].iter().for_each(|other| row_cells[other.get_row()] += weight);
        }
    }
    group.iter().for_each(|posting| dense_row[posting.get_row()] = 0.0);
}
