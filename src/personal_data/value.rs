//! Defines a personal value, its index keys, and the count of customers for whom it occurs.

use xxhash_rust::xxh3::xxh3_64;

use super::{
    DetectionConfidence, ValueKind,
    lexicon::{WordClass, classify_word},
};

/// A value is not personal once it has been seen for this many customers.
const MIN_CUSTOMERS: usize = 3;
/// The threshold for records without a customer. It is higher, because they may all belong to one customer.
const MIN_ANONYMOUS_RECORDS: usize = 8;

/// The number of customers, and of records without a customer, for which a value occurs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CustomerCount {
    pub customers: usize,
    pub anonymous_records: usize,
}

impl CustomerCount {
    /// Returns true if the value is too widespread to be personal, such as the company's address or a product
    /// name.
    pub(crate) fn is_shared(self) -> bool {
        self.customers >= MIN_CUSTOMERS || self.anonymous_records >= MIN_ANONYMOUS_RECORDS
    }

    /// Like [`Self::is_shared`], but anonymous records do not count if `kind` is an IBAN or a date of birth.
    pub(super) fn is_shared_as(self, kind: ValueKind) -> bool {
        match kind {
            ValueKind::Iban | ValueKind::BirthDate => self.customers >= MIN_CUSTOMERS,
            _ => self.is_shared(),
        }
    }
}

/// A personal value as it is written in a record.
#[derive(Clone, Debug)]
pub(super) struct PersonalValue {
    pub text: String,
    pub kind: ValueKind,
    pub confidence: DetectionConfidence,
    /// True if the value was found in a step's action, and not in the task or an observation.
    pub is_from_agent: bool,
}

impl PersonalValue {
    pub(crate) fn is_certain(&self) -> bool {
        self.confidence == DetectionConfidence::Certain
    }

    /// Returns a key for each capitalised word of a name, under which the project's names are indexed.
    pub(crate) fn list_name_word_keys(&self) -> impl Iterator<Item = u64> {
        self.list_name_words().map(|word| xxh3_64(format!("name {word}").as_bytes()))
    }

    /// Returns true if `is_name_word` accepts the key of a rare word of the name, or the keys of all words of
    /// a multi-word name.
    pub(crate) fn has_name_words(&self, is_name_word: impl Fn(u64) -> bool) -> bool {
        let is_rare_name_word =
            |(word, key): (&str, u64)| is_name_word(key) && classify_word(word) > WordClass::Common;
        self.list_name_words().zip(self.list_name_word_keys()).any(is_rare_name_word)
            || self.list_name_words().count() > 1 && self.list_name_word_keys().all(&is_name_word)
    }

    fn list_name_words(&self) -> impl Iterator<Item = &str> {
        let is_capitalised = |word: &&str| word.len() > 2 && word.starts_with(char::is_uppercase);
        self.text.split(' ').filter(move |word| self.kind == ValueKind::Name && is_capitalised(word))
    }

    /// Returns a hash of the text that ignores letter case, spacing and punctuation.
    pub(crate) fn get_key(&self) -> u64 {
        xxh3_64(normalize_value(&self.text).as_bytes())
    }
}

pub(super) fn normalize_value(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
