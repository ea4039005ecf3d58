//! Key-value labels, used for tags, conditions and filters.

use std::{collections::BTreeMap, fmt};

use serde::{Deserializer, de};
use serde_json::Value;

/// A map from label keys to values, ordered by key.
pub type LabelMap = BTreeMap<String, String>;

/// The tag in which table import stores the name of a ticket's requester.
pub(crate) const REQUESTER_TAG: &str = "requester";
/// The tag in which table import stores the e-mail address of a ticket's requester.
pub(crate) const REQUESTER_EMAIL_TAG: &str = "requester_email";
/// The tags that identify a customer, the most reliable first.
pub(crate) const CUSTOMER_TAGS: [&str; 3] = ["customer", REQUESTER_EMAIL_TAG, REQUESTER_TAG];

/// Returns true if `labels` contains every key-value pair of `filter`.
pub fn matches_filter(labels: &LabelMap, filter: &LabelMap) -> bool {
    filter.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// Parses `KEY=VALUE`.
pub(crate) fn parse_pair(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').map(|(key, value)| (key.trim().to_owned(), value.trim().to_owned()));
    parts
        .filter(|(key, value)| !key.is_empty() && !value.is_empty())
        .ok_or_else(|| "expected KEY=VALUE with a non-empty key and value".to_owned())
}

/// Collects `pairs` into a map. Returns an error if one key has two different values.
pub(crate) fn from_pairs(pairs: Vec<(String, String)>) -> crate::error::Result<LabelMap> {
    let mut labels = LabelMap::new();
    for (key, value) in pairs {
        if *labels.entry(key.clone()).or_insert_with(|| value.clone()) != value {
            let message = format!("the key {key:?} has two values; specify only one");
            return Err(crate::error::Error::invalid_input(message));
        }
    }
    Ok(labels)
}

/// Deserializes labels whose values may be strings, numbers or booleans. Null is an empty map.
pub(crate) fn deserialize_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LabelMap, D::Error> {
    struct LabelsVisitor;
    impl<'de> de::Visitor<'de> for LabelsVisitor {
        type Value = LabelMap;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a map")
        }

        fn visit_unit<E>(self) -> Result<LabelMap, E> {
            Ok(LabelMap::new())
        }

        fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<LabelMap, A::Error> {
            let mut pairs = Vec::new();
            while let Some((key, value)) = map.next_entry::<String, Value>()? {
                pairs.push(match value {
                    Value::String(text) => (key, text),
                    Value::Number(_) | Value::Bool(_) => (key, value.to_string()),
                    _ => {
                        let message = format!("the value of {key:?} must be a string, a number or a boolean");
                        return Err(de::Error::custom(message));
                    }
                });
            }
            from_pairs(pairs).map_err(de::Error::custom)
        }
    }
    deserializer.deserialize_any(LabelsVisitor)
}
