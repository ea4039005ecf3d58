//! Replaces the personal values in served records with typed placeholders.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use super::{
    CustomerCount, DetectionConfidence, RecordScan, ValueKind,
    customer::is_same_customer,
    lexicon::capitalise_word,
    replacer::{ValueReplacer, collapse_whitespace},
    tokens::split_tokens,
    value::{PersonalValue, normalize_value},
};
use crate::{
    error::Result,
    record::{Record, Step},
    text::fragment::is_unspaced_script,
};

/// Masks the order numbers and other ids of past records in rendered text.
///
/// Ids are masked last, because a hint or a precedent first replaces them with those of the current task.
#[derive(Clone, Debug, Default)]
pub struct IdentifierMask(ValueReplacer);

/// Masks the customers' personal values in the records that are served for one task.
#[derive(Debug, Default)]
pub(crate) struct OutputFilter {
    values: ValueReplacer,
    pub identifiers: IdentifierMask,
}

impl OutputFilter {
    /// Creates the filter for serving `records` to `task`. `count_customers` returns the store's count for
    /// each value key.
    pub(crate) fn new<'a>(
        task: &Record,
        records: impl IntoIterator<Item = &'a Record>,
        count_customers: impl FnOnce(&[u64]) -> Result<Vec<CustomerCount>>,
    ) -> Result<Self> {
        let (mut values, mut record_ids) = (Vec::new(), HashSet::new());
        for record in records {
            record_ids.insert(record.id.as_str());
            if !is_same_customer(&task.tags, &record.tags) {
                values.extend(RecordScan::from_record(record).values);
            }
        }
        let uncertain = || values.iter().filter(|value| !value.is_certain());
        let name_keys = uncertain().flat_map(PersonalValue::list_name_word_keys);
        let keys =
            Vec::from_iter(uncertain().map(PersonalValue::get_key).chain(name_keys).collect::<BTreeSet<_>>());
        let counts = if keys.is_empty() { Vec::new() } else { count_customers(&keys)? };
        let get_count =
            |key| keys.binary_search(&key).map_or(CustomerCount::default(), |index| counts[index]);
        let certain_words: HashSet<_> =
            values.iter().filter(|it| it.is_certain()).flat_map(PersonalValue::list_name_word_keys).collect();
        values.retain(|value| match value.confidence {
            // Record ids are not masked: hints cite records by id, which is often the ticket number.
            _ if value.kind == ValueKind::Identifier && record_ids.contains(value.text.as_str()) => false,
            DetectionConfidence::Certain => true,
            _ if value.has_name_words(|key| certain_words.contains(&key)) => true,
            // A common first name also recurs for many customers, but must still be masked.
            _ if !value.text.contains(' ') && value.has_name_words(|key| get_count(key).customers > 0) => {
                true
            }
            _ if get_count(value.get_key()).is_shared_as(value.kind) => false,
            DetectionConfidence::Probable => true,
            DetectionConfidence::Possible => value.has_name_words(|key| get_count(key).customers > 0),
        });
        if values.is_empty() {
            return Ok(Self::default());
        }

        let own_text = [task.task.as_str(), task.context.as_deref().unwrap_or_default()].join("\n");
        let (own_words, own_normalized) = (
            split_tokens(&own_text).iter().map(|it| it.text).collect::<HashSet<_>>(),
            normalize_value(&own_text),
        );
        let is_own = |spelling: &str| match normalize_value(spelling) {
            normalized
                if normalized.len() >= 9 || !spelling.is_ascii() && spelling.contains(is_unspaced_script) =>
            {
                own_normalized.contains(&normalized)
            }
            _ => split_tokens(spelling).iter().all(|token| own_words.contains(token.text)),
        };
        let mut patterns = [BTreeMap::new(), BTreeMap::new()];
        for value in &values {
            for spelling in list_spellings(value).into_iter().filter(|spelling| !is_own(spelling)) {
                let kind = patterns[usize::from(value.kind == ValueKind::Identifier)]
                    .entry(spelling)
                    .or_insert(value.kind);
                // A signer's name is masked as a name, since replies use it too.
                *kind = if *kind == ValueKind::Signature { value.kind } else { *kind };
            }
        }
        let [values, identifiers] = patterns.map(ValueReplacer::new);
        Ok(Self { values, identifiers: IdentifierMask(identifiers) })
    }

    /// Masks the personal values in `record` except identifiers, which [`Self::identifiers`] masks in
    /// rendered text.
    pub(crate) fn mask_values(&self, record: &mut Record) {
        self.values.mask_record(record);
    }

    /// Masks all personal values in `record`, including identifiers, for callers that return it directly.
    pub(crate) fn mask_record(&self, record: &mut Record) {
        self.values.mask_record(record);
        self.identifiers.0.mask_record(record);
    }

    /// Masks all personal values in `text`, a quotation from one of the records.
    pub(crate) fn mask_text(&self, text: &mut String) {
        self.values.mask_text(text);
        self.identifiers.mask_text(text);
    }

    /// Like [`Self::mask_text`], for a `text` that may be a record's matched text.
    pub(crate) fn mask_matched_text(&self, text: &mut String) {
        self.mask_text(text);
        self.values.mask_matched_text(text, false);
        self.identifiers.0.mask_matched_text(text, false);
    }

    /// Like [`Self::mask_values`], for `steps` only.
    pub(crate) fn mask_steps(&self, steps: &mut [Step]) {
        self.values.mask_steps(steps);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.values.is_empty() && self.identifiers.0.is_empty()
    }
}

impl IdentifierMask {
    pub fn contains(&self, word: &str) -> bool {
        matches!(self.0.replace_values(word, false), Cow::Owned(_))
    }

    pub(crate) fn mask_text(&self, text: &mut String) {
        self.0.mask_text(text);
    }
}

/// Returns the spellings of `value` to mask. For a name, these include its single words and other letter
/// cases.
fn list_spellings(value: &PersonalValue) -> Vec<String> {
    let mut spellings = vec![value.text.clone(), collapse_whitespace(&value.text)];
    if value.kind == ValueKind::Name {
        let is_lowercase = !value.text.contains(char::is_uppercase);
        let words = split_tokens(&value.text);
        for word in words.iter().filter(|word| {
            word.text.chars().count() > 1 && (is_lowercase || !word.text.starts_with(char::is_lowercase))
        }) {
            spellings.extend([word.text.to_owned(), capitalise_word(word.text)]);
            spellings.extend((word.text.len() > 3).then(|| word.text.to_uppercase()));
        }
        spellings.extend((words.len() > 1).then(|| value.text.to_lowercase()));
    } else if value.kind == ValueKind::Address {
        // A reply may repeat only some parts of an address.
        let parts = value.text.split([',', '\n']).map(str::trim);
        let is_specific = |part: &&str| part.contains(char::is_numeric) && part.contains(' ');
        spellings.extend(parts.filter(is_specific).map(str::to_owned));
    } else if value.kind == ValueKind::Email {
        spellings.push(value.text.to_lowercase());
    }
    spellings.retain(|spelling| spelling.contains(char::is_alphanumeric));
    spellings
}
