//! Detects tokens in the format of a known service, using the `redact-secret` crate.

use std::{ops::Range, sync::LazyLock};

use redact_secret::{BuiltInRegistry, DefaultPolicy, DetectionSelection};

use super::values::{is_opaque, is_placeholder};

/// Every supported token contains at least this many consecutive letters, digits, `-` and `_`.
const MIN_TOKEN_RUN_BYTES: usize = 16;
/// Context on each side of a candidate, for the rest of the token and for detectors that need a keyword.
const CONTEXT_BYTES: usize = 256;
/// Keeps each scan below the crate's limits on input size and on the number of findings.
const MAX_WINDOW_BYTES: usize = 64 << 10;

/// The excluded detectors are context rules. The sibling modules replace them, and also read JSON-escaped
/// text.
static REGISTRY: LazyLock<BuiltInRegistry> = LazyLock::new(|| {
    let selection =
        DetectionSelection::exclude(["generic-token", "bearer-token", "connection-string", "private-key"]);
    let registry = BuiltInRegistry::with_built_in().expect("the built-in detectors are valid");
    registry.with_detection(&selection).expect("the excluded detector ids exist")
});

/// Appends the range of each service token in `text` to `secrets`. Only text near a candidate is scanned.
pub(super) fn find_tokens(text: &str, secrets: &mut Vec<Range<usize>>) {
    let (mut window, mut run_start) = (0..0, 0);
    for run in text.as_bytes().split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'-' && byte != b'_') {
        let run_end = run_start + run.len();
        if run.len() >= MIN_TOKEN_RUN_BYTES && is_opaque(&text[run_start..run_end]) {
            let start = text.floor_char_boundary(run_start.saturating_sub(CONTEXT_BYTES));
            if start > window.end || window.len() > MAX_WINDOW_BYTES {
                scan_window(text, window.clone(), secrets);
                window.start = start;
            }
            window.end = text.floor_char_boundary(run_end + CONTEXT_BYTES);
        }
        run_start = run_end + 1;
    }
    scan_window(text, window, secrets);
}

fn scan_window(text: &str, window: Range<usize>, secrets: &mut Vec<Range<usize>>) {
    if window.is_empty() {
        return;
    }
    // Detectors require a word boundary. These replacements keep every offset.
    let input = text[window.clone()].replace("\\n", " \n").replace("\\t", "  ").replace("/bot", "/   ");
    for finding in REGISTRY.scan(&input, &DefaultPolicy).unwrap_or_default() {
        let range = window.start + finding.range().start()..window.start + finding.range().end();
        if !is_placeholder(&text[range.clone()]) {
            secrets.push(range);
        }
    }
}
