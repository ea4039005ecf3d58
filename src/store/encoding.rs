//! The encoding of rows and keys that all backends share.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::{
    error::{Error, ErrorCause, ErrorCode, Result},
    features::{EntryMetadata, RecordFeatures},
    record::{LabelMap, Mode, QuantizedVector, Trial},
};

/// The format version of the source rows. Every release opens every earlier format.
pub const FORMAT_VERSION: u32 = 1;
/// The layout version of the derived tables. Incrementing it needs no migration.
pub(super) const DERIVED_TABLES_VERSION: u32 = 8 + RecordFeatures::VERSION;

/// The posting key of the runs that await an outcome.
pub(super) const PENDING_RUNS_KEY: u64 = u64::MAX;

/// Returns true if the derived tables have the current layout. Fails if either version is newer than this
/// release supports.
pub(super) fn are_derived_tables_current(format: u32, derived_version: u32, location: &str) -> Result<bool> {
    if format > FORMAT_VERSION || derived_version > DERIVED_TABLES_VERSION {
        let message = format!(
            "the store at {location} was written by a newer afresh; upgrade afresh, which is {} here",
            env!("CARGO_PKG_VERSION")
        );
        return Err(Error::new(ErrorCode::Config, message));
    }
    Ok(derived_version == DERIVED_TABLES_VERSION)
}

pub(super) fn corruption_error(cause: impl Display) -> Error {
    Error::new(ErrorCode::Damaged, format!("the store is damaged ({cause})"))
        .with_cause(ErrorCause::CorruptData)
        .with_remedy("run `afresh doctor`, or restore a backup")
}

pub(super) fn compute_checksum(bytes: &[u8]) -> [u8; 4] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

/// Encodes a derived row as postcard followed by a checksum. Such rows are read for every task.
pub(super) fn encode_derived_row(value: &impl Serialize) -> Vec<u8> {
    let mut row = postcard::to_stdvec(value).expect("every sequence in a derived row has a known length");
    row.extend(compute_checksum(&row));
    row
}

pub(super) fn decode_derived_row<'a, T: Deserialize<'a>>(row: &'a [u8]) -> Result<T> {
    let verified_row = row
        .split_last_chunk()
        .filter(|(bytes, expected_checksum)| compute_checksum(bytes) == **expected_checksum);
    let value = verified_row.and_then(|(bytes, _)| postcard::from_bytes(bytes).ok());
    value.ok_or_else(|| corruption_error("a derived row cannot be decoded"))
}

pub(super) fn encode_vector(vector: &QuantizedVector) -> Vec<u8> {
    vector.codes().iter().map(|code| code.cast_unsigned()).collect()
}

pub(super) fn decode_vector(bytes: &[u8]) -> QuantizedVector {
    QuantizedVector::from_codes(bytes.iter().map(|byte| byte.cast_signed()).collect())
}

/// Decodes a trial from its time in milliseconds, its mode's discriminant, its credit and its vector.
pub(super) fn decode_trial(number: u64, (at, mode, credit, task): (i64, u8, f32, &[u8])) -> Result<Trial> {
    match (Timestamp::from_millisecond(at), Mode::ALL.get(usize::from(mode))) {
        (Ok(at), Some(&mode)) => Ok(Trial { number, at, task: decode_vector(task), mode, credit }),
        _ => Err(corruption_error("a trial cannot be decoded")),
    }
}

/// Returns the key of an encoded vector in a partition. It has 63 bits, because usearch reserves `u64::MAX`.
pub(super) fn hash_vector(bytes: &[u8]) -> u64 {
    xxh3_64(bytes) >> 1
}

pub(super) fn hash_text(text: &str) -> u128 {
    xxh3_128(text.as_bytes())
}

/// Returns the posting key of each tag. Exact tokens have keys below 2^32, segments just above, step states
/// from 2^40, and tags from 2^62.
pub(super) fn compute_tag_keys(tags: &LabelMap) -> Vec<u64> {
    EntryMetadata::hash_tags(tags).into_iter().map(|key| key >> 2 | 1 << 62).collect()
}

/// Returns the posting keys of pinned notes, which are not retrieved by similarity: one per tag, then the key
/// of untagged notes.
pub(super) fn compute_pinned_note_keys(tags: &LabelMap) -> Vec<u64> {
    compute_tag_keys(tags).into_iter().map(|key| key | 1 << 63).chain([PENDING_RUNS_KEY - 1]).collect()
}

/// Returns the posting key of the runs on `thread`. It collides with no tag, because tags contain no control
/// characters.
pub(super) fn compute_thread_key(thread: &str) -> u64 {
    compute_tag_keys(&LabelMap::from([("\0thread".to_owned(), thread.to_owned())]))[0]
}

/// Returns the tombstone that identifies an erased row by its `id` and its task or note `text` if it is
/// imported again.
pub(super) fn compute_tombstone(project: &str, id: &str, text: &str) -> [u8; 16] {
    let digest = Sha256::digest([project, id, text].join("\0"));
    std::array::from_fn(|i| digest[i])
}
