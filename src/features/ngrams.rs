//! Hashes the character n-grams of a text, which match despite misspellings and in scripts without spaces.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::text::{tokenizer::split_words, truncate_bytes};

const NGRAM_LENGTHS: RangeInclusive<usize> = 2..=4;
/// Only this many leading bytes of a text are read.
const MAX_TEXT_BYTES: usize = 2000;

/// The distinct hashes of the character n-grams within the words of a text, in ascending order. Each
/// takes two bytes, which is less than a serialized `u16` does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct NgramSet(Vec<u8>);

impl NgramSet {
    /// Keeps the `max_count` lowest hashes, so that two long texts are sampled consistently.
    pub(super) fn from_text(text: &str, max_count: usize) -> Self {
        let mut hashes = Vec::new();
        for word in split_words(&truncate_bytes(text, MAX_TEXT_BYTES).to_lowercase()) {
            let padded = format!(" {word} ");
            let offsets =
                Vec::from_iter(padded.char_indices().map(|(offset, _)| offset).chain([padded.len()]));
            for length in NGRAM_LENGTHS {
                let hash_ngram =
                    |window: &[usize]| xxh3_64(&padded.as_bytes()[window[0]..window[length]]) as u16;
                hashes.extend(offsets.windows(length + 1).map(hash_ngram));
            }
        }
        hashes.sort_unstable();
        hashes.dedup();
        hashes.truncate(max_count);
        Self(hashes.into_iter().flat_map(u16::to_le_bytes).collect())
    }

    pub(crate) fn iter_hashes(&self) -> impl Iterator<Item = u32> {
        self.0.as_chunks().0.iter().map(|&bytes| u16::from_le_bytes(bytes).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count_shared_ngrams(a: &str, b: &str) -> usize {
        let [a, b] = [a, b].map(|text| Vec::from_iter(NgramSet::from_text(text, usize::MAX).iter_hashes()));
        a.iter().filter(|hash| b.contains(hash)).count()
    }

    #[test]
    fn ngrams_match_misspelled_and_unspaced_words() {
        assert!(count_shared_ngrams("Withdrawal", "withdrawl") > 20);
        assert!(count_shared_ngrams("我想申请退款", "怎么申请退款呢") >= 6);
        assert_eq!(count_shared_ngrams("withdrawal", "coupon"), 0);
    }
}
