//! Generates and deserializes the ids of records and runs.

use serde::Deserialize;

/// Generates a random 80-bit id in lowercase Crockford base 32.
pub fn generate_id() -> String {
    const ALPHABET: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";
    rand::random::<[u8; 16]>().iter().map(|byte| char::from(ALPHABET[usize::from(byte % 32)])).collect()
}

/// An id in input: a string, or an integer such as a ticket number.
#[derive(Deserialize)]
#[serde(untagged, expecting = "an id must be a string or a whole number")]
enum IdInput {
    Text(String),
    Number(u64),
}

pub(crate) fn deserialize_id<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    IdInput::deserialize(deserializer).map(String::from)
}

pub(crate) fn deserialize_optional_id<'de, D: serde::Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<String>, D::Error> {
    Ok(Option::<IdInput>::deserialize(deserializer)?.map(String::from))
}

impl From<IdInput> for String {
    fn from(id: IdInput) -> Self {
        match id {
            IdInput::Text(text) => text,
            IdInput::Number(number) => number.to_string(),
        }
    }
}
