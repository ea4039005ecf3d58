//! Derives ids for imported records that have none.
//!
//! An id is a hash of the episode's identifying content and of the number of identical episodes before it.
//! The file name is never hashed. Stores persist these ids, so changing the hash makes a repeated import add
//! duplicates.

use std::collections::HashMap;

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::record::RecordInput;

/// A hash of a sequence of parts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct ContentDigest(u128);

impl ContentDigest {
    /// Returns the digest with `part` appended.
    pub(crate) fn chain_bytes(self, part: impl AsRef<[u8]>) -> Self {
        let hashes = [self.0, xxh3_128_with_seed(part.as_ref(), 0)].map(u128::to_le_bytes);
        Self(xxh3_128_with_seed(hashes.as_flattened(), 1))
    }

    /// Returns the digest with `next` appended as one part.
    pub(crate) fn chain_digest(self, next: Self) -> Self {
        self.chain_bytes(next.0.to_le_bytes())
    }

    /// Hashes the task, context, actions, correction and tags of `record`.
    pub(crate) fn from_record(record: &RecordInput) -> Self {
        let task_digest = Self::default()
            .chain_bytes(&record.task)
            .chain_bytes(record.context.as_deref().unwrap_or_default());
        let steps_digest =
            [&record.actions, &record.correction].into_iter().fold(task_digest, |digest, steps| {
                steps.iter().fold(digest.chain_bytes("steps"), |digest, step| {
                    digest
                        .chain_bytes(&step.action)
                        .chain_bytes(step.observation.as_deref().unwrap_or_default())
                })
            });
        record.tags.iter().fold(steps_digest.chain_bytes("tags"), |digest, (key, value)| {
            digest.chain_bytes(key).chain_bytes(value)
        })
    }

    /// Formats the digest as a record id: `i-` and the top 80 bits in hexadecimal.
    pub(crate) fn to_id(self) -> String {
        format!("i-{:020x}", self.0 >> 48)
    }
}

/// Counts episodes with the same digest, so that each gets a distinct id.
#[derive(Debug, Default)]
pub(super) struct DuplicateCounter(HashMap<u64, u32>);

impl DuplicateCounter {
    /// Returns the id for the next episode with `digest` among the files that share `scope`.
    pub(crate) fn next_id(&mut self, scope: &str, digest: ContentDigest) -> String {
        let count = self.0.entry(xxh3_64_with_seed(scope.as_bytes(), digest.0 as u64)).or_default();
        *count = count.wrapping_add(1);
        digest.chain_bytes(count.to_le_bytes()).to_id()
    }
}
