//! Removes echoes of a served prompt from an agent's output.
//!
//! [`ServedPrompt`] matches the exact text, where the process that served it also receives the output.
//! [`strip_blocks`] needs no such knowledge: it recognises delimiters, the layout of a hint, and serialised
//! tips. Neither removes text only because a hint contains it: an agent that follows a hint repeats its
//! commands.

mod blocks;
mod served;
#[cfg(test)]
mod tests;
mod tips;

use std::ops::Range;

pub(crate) use blocks::{contains_delimiter, strip_blocks, strip_blocks_from_output};
pub(crate) use served::ServedPrompt;

use super::decoding::{DecodedText, decode_backslash, decode_entity, decode_percent, decode_style};

/// Decodes the escaping that loggers and chat clients apply.
fn decode_text(source: &str) -> DecodedText {
    DecodedText::decode_escapes(source, &[decode_style, decode_backslash, decode_percent, decode_entity])
        .unwrap_or_else(|| DecodedText::from_plain(source))
}

/// Returns `source` without `ranges`, which may overlap.
fn remove_ranges(source: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_by_key(|range| range.start);
    let (mut kept, mut copied_end) = (String::new(), 0);
    for range in ranges {
        kept.push_str(&source[copied_end..range.start.max(copied_end)]);
        copied_end = copied_end.max(range.end);
    }
    kept + &source[copied_end..]
}
