//! Clusters task embeddings with spherical k-means, and measures the similarity of the clusters.

use std::array::from_fn;

use rand::{
    SeedableRng,
    distr::{Distribution, weighted::WeightedIndex},
    rngs::Xoshiro256PlusPlus,
};

use crate::record::QuantizedVector;

pub(super) const MAX_CLUSTERS: usize = 24;
const ITERATION_COUNT: usize = 3;
/// Tasks within this cosine distance of each other count as identical.
const DUPLICATE_COSINE_DISTANCE: f32 = 1e-4;

/// One number for each pair of clusters.
pub(super) type ClusterMatrix = [[f32; MAX_CLUSTERS]; MAX_CLUSTERS];

pub(super) fn build_cluster_matrix(get_cell: impl Fn(usize, usize) -> f32) -> ClusterMatrix {
    from_fn(|row| from_fn(|column| get_cell(row, column)))
}

/// A partition of the embedding space. Without centroids, every task is in cluster 0.
pub(super) struct TaskClusters {
    centroids: Vec<QuantizedVector>,
}

impl TaskClusters {
    /// Fits clusters to `sample`, at most one per distinct task.
    pub(crate) fn from_sample(sample: &[&QuantizedVector]) -> Self {
        let mut clusters = Self { centroids: sample_initial_centroids(sample) };
        for _ in 0..ITERATION_COUNT {
            let mut sums = vec![Vec::new(); clusters.centroids.len()];
            for task in sample {
                add_vector(&mut sums[clusters.find_nearest_cluster(task)], task);
            }
            clusters.centroids = sums.iter().filter_map(|sum| QuantizedVector::new(sum)).collect();
        }
        clusters
    }

    /// Returns the index of the cluster whose centroid is nearest to `task`.
    pub(crate) fn find_nearest_cluster(&self, task: &QuantizedVector) -> usize {
        let cosines = self.centroids.iter().map(|centroid| centroid.cosine_similarity(task));
        cosines.enumerate().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(cluster, _)| cluster)
    }

    /// Returns the prior correlation between the local effects of each pair of clusters.
    ///
    /// Two clusters are correlated if they are similar to the same clusters, which is more reliable than the
    /// cosine between them. Cosines are centred and normalised, because their scale differs between embedders.
    pub(crate) fn compute_kernel(&self) -> ClusterMatrix {
        let count = self.centroids.len();
        let mask_unused = |get_cell: &dyn Fn(usize, usize) -> f32| {
            build_cluster_matrix(|a, b| if a.max(b) < count { get_cell(a, b) } else { 0.0 })
        };
        let cosines = mask_unused(&|a, b| self.centroids[a].cosine_similarity(&self.centroids[b]));
        let compute_mean = |row: &[f32]| row.iter().sum::<f32>() / count.max(1) as f32;
        let row_means = cosines.map(|row| compute_mean(&row));
        let mean = compute_mean(&row_means);
        let centred =
            to_correlations(&mask_unused(&|a, b| cosines[a][b] + mean - (row_means[a] + row_means[b])));
        to_correlations(&build_cluster_matrix(|a, b| (0..count).map(|i| centred[a][i] * centred[b][i]).sum()))
    }
}

/// Scales `covariance` to a unit diagonal. A row of zeros remains zero.
fn to_correlations(covariance: &ClusterMatrix) -> ClusterMatrix {
    let deviations: [f32; MAX_CLUSTERS] = from_fn(|i| covariance[i][i].max(DUPLICATE_COSINE_DISTANCE).sqrt());
    build_cluster_matrix(|a, b| covariance[a][b] / (deviations[a] * deviations[b]))
}

/// Samples the initial centroids as in k-means++: tasks far from the centroids chosen so far are more
/// probable.
fn sample_initial_centroids(sample: &[&QuantizedVector]) -> Vec<QuantizedVector> {
    let (mut centroids, mut rng) = (Vec::new(), Xoshiro256PlusPlus::seed_from_u64(0));
    let mut distances = vec![2.0_f32; sample.len()];
    while centroids.len() < MAX_CLUSTERS
        && let Ok(distribution) = WeightedIndex::new(
            distances.iter().map(|&d| if d > DUPLICATE_COSINE_DISTANCE { d * d } else { 0.0 }),
        )
    {
        let centroid = sample[distribution.sample(&mut rng)];
        for (distance, task) in distances.iter_mut().zip(sample) {
            *distance = distance.min(1.0 - centroid.cosine_similarity(task));
        }
        centroids.push(centroid.clone());
    }
    centroids
}

fn add_vector(sum: &mut Vec<f32>, vector: &QuantizedVector) {
    sum.resize(sum.len().max(vector.codes().len()), 0.0);
    for (total, component) in sum.iter_mut().zip(vector.iter_normalized()) {
        *total += component;
    }
}
