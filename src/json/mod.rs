//! Parses and writes JSON within the input limits, and reads values leniently.

mod access;
mod parse;
mod scanner;
mod write;

pub(crate) use access::{get_array, get_field, get_string};
pub(crate) use parse::parse_json;
pub(crate) use scanner::{JsonByte, JsonScanner, scan_json};
pub use write::to_json_line;
