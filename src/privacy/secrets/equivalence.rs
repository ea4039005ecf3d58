//! Compares texts that were redacted by different versions of the rules.

use super::{REDACTED, redact_secrets};
use crate::text::truncate_bytes;

/// The maximum length of the clear text that may correspond to one placeholder.
const MAX_SPAN_BYTES: usize = 8192;
/// The number of bytes after a placeholder that are used to find the end of the corresponding clear text.
const ANCHOR_BYTES: usize = 24;

/// Returns true if `stored` and `given` can be redactions of the same text: they are equal except that
/// one has [`REDACTED`] where the other has a single value.
pub(crate) fn is_same_source(stored: &str, given: &str) -> bool {
    stored == given || is_aligned(stored, given) || is_aligned(&redact_secrets(stored), given)
}

fn is_aligned(mut left: &str, mut right: &str) -> bool {
    let mut is_quoted = false;
    loop {
        let remainders = match (left.strip_prefix(REDACTED), right.strip_prefix(REDACTED)) {
            (Some(left_rest), Some(right_rest)) => Some((left_rest, right_rest)),
            (Some(left_rest), None) => skip_value(right, left_rest, is_quoted).map(|rest| (left_rest, rest)),
            (None, Some(right_rest)) => {
                skip_value(left, right_rest, is_quoted).map(|rest| (rest, right_rest))
            }
            (None, None) => {
                let Some(next) = left.chars().next() else { return right.is_empty() };
                is_quoted = matches!(next, '"' | '\'' | '>');
                right.strip_prefix(next).map(|rest| (&left[next.len_utf8()..], rest))
            }
        };
        let Some(remainders) = remainders else { return false };
        (left, right) = remainders;
    }
}

/// Returns `clear` without its leading value, which ends where `following`, the text after the placeholder,
/// starts.
fn skip_value<'a>(clear: &'a str, following: &str, is_quoted: bool) -> Option<&'a str> {
    let anchor =
        truncate_bytes(following, ANCHOR_BYTES + REDACTED.len()).split(REDACTED).next().unwrap_or_default();
    let anchor = truncate_bytes(anchor, ANCHOR_BYTES);
    let length = if following.is_empty() {
        clear.len()
    } else {
        truncate_bytes(clear, MAX_SPAN_BYTES).find(anchor)?
    };
    let value = &clear[..length];
    let is_single_value =
        !value.contains(|c| c == '\n' || c == ' ' && !is_quoted) || following.starts_with(['"', '\'']);
    (length > 0 && is_single_value).then(|| &clear[length..])
}
