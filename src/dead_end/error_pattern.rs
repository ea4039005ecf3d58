//! Reduces a step error to a pattern that is equal for all occurrences of that error.

use std::{collections::HashSet, sync::LazyLock};

use regex::Regex;

use crate::{
    analysis::is_step_error,
    record::Step,
    text::{
        compile_regex,
        tokenizer::{ActionToken, split_tokens},
        truncate_bytes,
    },
};

/// The number of leading lines, and of trailing lines, of an observation in which the error is searched.
const MAX_SCANNED_LINES: usize = 20;
/// The number of leading bytes of an action or an error line that are compared.
const MAX_COMPARED_BYTES: usize = 2_000;
/// The maximum number of tokens in the key of an error.
const MAX_KEY_TOKENS: usize = 12;
/// Lowercase text of the lines that report a failure without its cause.
const GENERIC_LINE_MARKERS: &[&str] = &["traceback (most", "exit code", "exit status", "exited with"];

static ADJACENT_GAPS: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"…(?:\W{0,4}…)+"));

/// Returns the line of the observation of `step` that states the error.
pub(super) fn find_error_line(step: &Step) -> &str {
    let lines = || {
        step.observation.iter().flat_map(|text| text.lines()).map(str::trim).filter(|line| !line.is_empty())
    };
    let is_specific = |line: &&str| {
        let line = truncate_bytes(line, 200).to_lowercase();
        GENERIC_LINE_MARKERS.iter().all(|marker| !line.contains(marker))
    };
    let mut candidates =
        lines().take(MAX_SCANNED_LINES).chain(lines().rev().take(MAX_SCANNED_LINES)).filter(is_specific);
    let error_line = candidates.find(|line| is_step_error(&Step::with_observation("", *line)));
    error_line.or_else(|| lines().rfind(is_specific)).or_else(|| lines().next()).unwrap_or_default()
}

/// Returns the key of the operation of `step`, followed by those of the first sentence of its error line. Numbers,
/// identifiers, paths and the arguments that the error repeats are omitted, but not error codes.
pub(super) fn compute_error_key(step: &Step) -> Vec<u64> {
    let action = truncate_bytes(&step.action, MAX_COMPARED_BYTES);
    let line = truncate_bytes(find_error_line(step), MAX_COMPARED_BYTES);
    let line = line.split(". ").next().unwrap_or(line);
    let mut action_tokens = split_tokens(action);
    let operation_key = action_tokens.next().map_or(0, |token| token.key);
    let argument_keys: HashSet<_> = action_tokens.map(|token| token.key).collect();
    let is_constant = |(index, token): &(usize, ActionToken<'_>)| {
        // `HTTP 503` and `error[E0432]` have the code among their first words.
        let is_code = *index < 2 && token.text.len() <= 6;
        !argument_keys.contains(&token.key)
            && !token.text.contains(['/', '.', '@'])
            && (is_code || !token.has_digit())
    };
    let error_keys = split_tokens(line).enumerate().filter(is_constant).map(|(_, token)| token.key);
    std::iter::once(operation_key).chain(error_keys.take(MAX_KEY_TOKENS)).collect()
}

/// Returns `text` with `…` in place of each run of tokens that `other` lacks.
pub(super) fn generalize_text(text: &str, other: &str) -> String {
    let other_keys: HashSet<_> = split_tokens(other).map(|token| token.key).collect();
    let (mut pattern, mut offset) = (String::new(), 0);
    for token in split_tokens(text).filter(|token| !other_keys.contains(&token.key)) {
        pattern.extend([&text[offset..token.span.start], "…"]);
        offset = token.span.end;
    }
    ADJACENT_GAPS.replace_all(&(pattern + &text[offset..]), "…").into_owned()
}

/// Returns true if `retry` contains more than half of the tokens of `action`.
pub(super) fn is_retry_of(retry: &str, action: &str) -> bool {
    let list_keys = |text| -> HashSet<_> {
        split_tokens(truncate_bytes(text, MAX_COMPARED_BYTES)).map(|token| token.key).collect()
    };
    let action_keys = list_keys(action);
    2 * action_keys.intersection(&list_keys(retry)).count() > action_keys.len()
}
