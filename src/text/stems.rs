//! Stems words, so that a task, a rule and a step match despite different inflections.

use rust_stemmers::{Algorithm, Stemmer};

use super::tokenizer::hash_word;

/// The number of leading characters of a stem that are hashed, so that `config` matches `configuration`.
const MAX_STEM_CHARS: usize = 6;

/// Returns the hash of the Snowball stem of `word`, which is equal for `page`, `Pages` and `paging`. A word
/// that contains a digit is not stemmed.
pub(crate) fn hash_stem(word: &str) -> u32 {
    if word.bytes().any(|byte| byte.is_ascii_digit()) {
        return hash_word(word);
    }
    let lowercase = word.to_lowercase();
    let stem = Stemmer::create(Algorithm::English).stem(&lowercase);
    hash_word(&stem[..stem.char_indices().nth(MAX_STEM_CHARS).map_or(stem.len(), |(offset, _)| offset)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hash_stem_is_equal_for_inflections() {
        for inflections in [
            "page Pages paging",
            "retry retries retried",
            "commit committed",
            "paginate pagination",
            "refuse refusal",
            "try tries",
            "config configuration",
        ] {
            assert!(
                inflections
                    .split(' ')
                    .map(hash_stem)
                    .all(|stem_hash| Some(stem_hash) == inflections.split(' ').map(hash_stem).next())
            );
        }
        assert_ne!(hash_stem("refund"), hash_stem("refuse"));
        assert_ne!(hash_stem("été"), hash_stem("étés2"));
    }
}
