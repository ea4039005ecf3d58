//! Embedding vectors quantized to one byte per dimension.

use std::sync::Arc;

/// The direction of an embedding, quantized to `i8`.
///
/// Each vector is scaled so that its largest component is ±127. The cosine similarity of two vectors is then
/// within about 0.002 of the exact value, so no full-precision copy is stored.
#[derive(Clone, Debug)]
pub struct QuantizedVector {
    codes: Arc<[i8]>,
    inverse_length: f32,
}

impl QuantizedVector {
    /// Quantizes `components`. Returns `None` if they are empty, all zero or not finite.
    pub fn new(components: &[f32]) -> Option<Self> {
        let max_magnitude = components.iter().fold(0.0_f32, |max, c| max.max(c.abs()));
        if !max_magnitude.is_normal() || components.iter().any(|c| c.is_nan()) {
            return None;
        }
        Some(Self::from_codes(components.iter().map(|c| (c / max_magnitude * 127.0).round() as i8).collect()))
    }

    /// Restores a vector from the output of [`QuantizedVector::codes`].
    pub fn from_codes(codes: Arc<[i8]>) -> Self {
        Self { inverse_length: compute_inverse_length(&codes), codes }
    }

    /// Returns the quantized components.
    pub fn codes(&self) -> &[i8] {
        &self.codes
    }

    /// Returns the components scaled to unit length.
    pub fn iter_normalized(&self) -> impl ExactSizeIterator<Item = f32> + '_ {
        self.codes.iter().map(|&code| f32::from(code) * self.inverse_length)
    }

    /// Returns the cosine of the angle between `self` and `other`.
    pub fn cosine_similarity(&self, other: &Self) -> f32 {
        dot_product(&self.codes, &other.codes) as f32 * self.inverse_length * other.inverse_length
    }
}

/// Compares pointers first, because the selector compares thousands of vectors with cached ones that mostly
/// share the allocation.
impl PartialEq for QuantizedVector {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.codes, &other.codes)
            || self.inverse_length == other.inverse_length && self.codes == other.codes
    }
}

/// Vectors of equal dimension, stored contiguously for fast scans.
#[derive(Default)]
pub(crate) struct VectorMatrix {
    codes: Vec<i8>,
    inverse_lengths: Vec<f32>,
}

impl VectorMatrix {
    pub(crate) fn push(&mut self, codes: impl IntoIterator<Item = i8>) {
        let start = self.codes.len();
        self.codes.extend(codes);
        self.inverse_lengths.push(compute_inverse_length(&self.codes[start..]));
    }

    /// Removes the vector at `index` and moves the last vector to that index.
    pub(crate) fn swap_remove(&mut self, index: usize) {
        let (dimension_count, last_offset) =
            (self.dimension_count(), self.codes.len() - self.dimension_count());
        self.codes.copy_within(last_offset.., index * dimension_count);
        self.codes.truncate(last_offset);
        self.inverse_lengths.swap_remove(index);
    }

    /// The codes of each vector.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[i8]> {
        self.codes.chunks_exact(self.dimension_count().max(1))
    }

    /// Returns the cosine similarity of each vector with `other`.
    pub(crate) fn compute_similarities(&self, other: &QuantizedVector) -> impl Iterator<Item = f32> {
        let cosine_similarity = |(codes, inverse): (_, &f32)| {
            dot_product(codes, &other.codes) as f32 * inverse * other.inverse_length
        };
        self.iter().zip(&self.inverse_lengths).map(cosine_similarity)
    }

    fn dimension_count(&self) -> usize {
        self.codes.len().checked_div(self.inverse_lengths.len()).unwrap_or(0)
    }
}

fn compute_inverse_length(codes: &[i8]) -> f32 {
    (dot_product(codes, codes).max(1) as f32).sqrt().recip()
}

fn dot_product(a: &[i8], b: &[i8]) -> i32 {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has the one feature that the function needs.
        return unsafe { dot_product_avx2(a, b) };
    }
    dot_product_scalar(a, b)
}

fn dot_product_scalar(a: &[i8], b: &[i8]) -> i32 {
    a.iter().zip(b).fold(0, |sum, (&x, &y)| sum.wrapping_add(i32::from(x) * i32::from(y)))
}

/// Twice as fast as the auto-vectorized [`dot_product_scalar`], because it assumes that no code is -128.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn dot_product_avx2(a: &[i8], b: &[i8]) -> i32 {
    use std::arch::x86_64::*;

    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<32>(), b.as_chunks::<32>());
    let mut sums = _mm256_setzero_si256();
    for (&x, &y) in a.iter().zip(b) {
        let (x, y) = (bytemuck::cast(x), bytemuck::cast(y));
        let pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(x), _mm256_sign_epi8(y, x));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    }
    bytemuck::cast::<_, [i32; 8]>(sums)
        .into_iter()
        .fold(dot_product_scalar(a_rest, b_rest), i32::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cosine_similarity_error_after_quantization_is_small() {
        let build_components =
            |step: f32| (0..384).map(|i| (i as f32 * step).sin() + 0.3).collect::<Vec<_>>();
        let (a, b) = (build_components(0.37), build_components(0.372));
        let product = |x: &[f32], y: &[f32]| x.iter().zip(y).map(|(x, y)| x * y).sum::<f32>();
        let exact = product(&a, &b) / (product(&a, &a) * product(&b, &b)).sqrt();
        let quantised =
            QuantizedVector::new(&a).unwrap().cosine_similarity(&QuantizedVector::new(&b).unwrap());
        assert!((exact - quantised).abs() < 0.002, "exact {exact}, quantized {quantised}");
    }

    #[test]
    fn dot_product_equals_scalar_for_all_sizes_and_extremes() {
        for dimension_count in [0, 1, 31, 32, 33, 384, 1000] {
            let build_components =
                |step: i32| (0..dimension_count).map(|i| ((i * step) % 255 - 127) as i8).collect::<Vec<_>>();
            for (a, b) in [
                (build_components(7), build_components(101)),
                (build_components(0), build_components(0)),
                (build_components(0), vec![127; dimension_count as usize]),
            ] {
                assert_eq!(dot_product(&a, &b), dot_product_scalar(&a, &b));
            }
        }
    }

    #[test]
    fn new_rejects_empty_zero_and_non_finite_components() {
        for components in [&[][..], &[0.0, 0.0], &[1.0, f32::NAN], &[f32::INFINITY, 1.0]] {
            assert_eq!(QuantizedVector::new(components), None);
        }
    }
}
