//! Serializes values as JSON lines.

use serde::Serialize;

use crate::text;

/// Serializes `value` as one line of JSON. Also escapes the control characters that JSON allows unescaped.
pub fn to_json_line(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("responses and stored rows have only string keys");
    if json.is_ascii() && !json.contains('\x7f') {
        return json + "\n";
    }
    let mut line = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        if text::is_unprintable(c) {
            line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            line.push(c);
        }
    }
    line + "\n"
}
