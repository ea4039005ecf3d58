//! Reads JSON values of an unknown shape, with a default for a missing or mistyped one.

use serde_json::Value;

/// Returns the first of the fields `names` that is not null, or null.
pub(crate) fn get_field<'a>(value: &'a Value, names: &[&str]) -> &'a Value {
    names.iter().map(|name| &value[name]).find(|field| !field.is_null()).unwrap_or(&Value::Null)
}

/// Returns the text of a string, or `""` for any other value.
pub(crate) fn get_string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns the elements of an array, or an empty slice for any other value.
pub(crate) fn get_array(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
