//! Detects a JSON object key that occurs twice with different values. A plain parse would keep only the last
//! value.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// A JSON value, and the path of the first key in it that has two different values.
pub(super) struct CheckedJson {
    pub value: Value,
    pub repeated_key: Option<String>,
}

impl<T: Into<Value>> From<T> for CheckedJson {
    fn from(value: T) -> Self {
        Self { value: value.into(), repeated_key: None }
    }
}

impl<'de> Deserialize<'de> for CheckedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(CheckedJsonVisitor)
    }
}

struct CheckedJsonVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $scalar:ty),*) => {$(
        fn $method<E>(self, value: $scalar) -> Result<CheckedJson, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for CheckedJsonVisitor {
    type Value = CheckedJson;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<CheckedJson, E> {
        Ok(Value::Null.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<CheckedJson, A::Error> {
        let (mut items, mut repeated_key) = (Vec::new(), None);
        while let Some(item) = sequence.next_element::<CheckedJson>()? {
            repeated_key = repeated_key.or(item.repeated_key);
            items.push(item.value);
        }
        Ok(CheckedJson { value: items.into(), repeated_key })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<CheckedJson, A::Error> {
        let (mut fields, mut repeated_key) = (Map::new(), None);
        while let Some((key, field)) = map.next_entry::<String, CheckedJson>()? {
            repeated_key = repeated_key
                .or_else(|| field.repeated_key.map(|path| format!("{key}.{path}")))
                .or_else(|| fields.get(&key).filter(|earlier| **earlier != field.value).map(|_| key.clone()));
            fields.insert(key, field.value);
        }
        Ok(CheckedJson { value: fields.into(), repeated_key })
    }
}
