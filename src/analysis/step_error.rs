//! Detects step errors: observations that report an error, a refusal or no effect.
//!
//! The keywords are those of English and of common tools. They count only at the start of the observation or
//! on a line that a tool labels, because files and pages also mention errors.

use super::action_kind;
use crate::{
    record::Step,
    text::{tokenizer::is_one_of, truncate_bytes},
};

/// Labels that indicate an error when followed by a colon, a code or nothing.
const ERROR_LABELS: &[&str] =
    &["error", "err", "fatal", "fatal error", "exception", "failure", "fail", "panic", "timeout"];

/// Keywords that indicate an error at the start of the observation.
#[rustfmt::skip]
const ERROR_PREFIXES: &[&str] = &[
    "an error occurred", "bad request", "blocked", "can't", "cannot", "could not", "couldn't", "declined",
    "denied", "error while", "error in", "error at", "error from", "failed", "forbidden", "illegal",
    "invalid", "no effect", "no known", "no match", "no matches", "no matching", "no result", "no results",
    "no such", "not allowed", "not permitted", "not possible", "nothing changed", "nothing happened",
    "nothing happens", "refused", "rejected", "same error", "unable to", "unauthorized", "unknown action",
    "unknown command", "unknown option", "unknown tool", "unrecognized", "unsupported", "you can't",
    "you cannot",
];

/// Phrases that indicate an error anywhere in the first sentence.
#[rustfmt::skip]
const ERROR_PHRASES: &[&str] = &[
    "access denied", "connection refused", "does not exist", "doesn't exist", "is incorrect", "is invalid",
    "is not allowed", "is not permitted", "no such file", "not found", "not granted", "out of memory",
    "permission denied", "segmentation fault", "syntax error", "timed out", "too many requests", "was denied",
    "was refused", "was rejected",
];

/// Verbs that indicate an error in the first sentence, unless the step is a lookup whose result may mention
/// them.
const ERROR_VERBS: &[&str] = &["crashed", "failed", "fails"];

/// Prefixes of the error lines of compilers, interpreters and test runners.
#[rustfmt::skip]
const TOOL_ERROR_PREFIXES: &[&str] = &[
    "error:", "error[", "fatal:", "failed ", "npm err", "traceback (most recent call last)",
    "test result: failed",
];

const JSON_ERROR_FIELDS: &[&str] = &[
    r#""error":""#,
    r#""error":{"#,
    r#""errors":[{"#,
    r#""errors":[""#,
    r#""ok":false"#,
    r#""success":false"#,
    r#""status":"error""#,
];

const EXIT_CODE_KEYWORDS: &[&str] =
    &["exit code", "exit status", "exited with", "exited with code", "returncode"];

const NEGATIONS: &[&str] = &["0", "no", "not", "never", "none", "nothing", "without", "zero", "longer"];

/// Returns [`is_step_error`] for each of `steps`.
pub(crate) fn detect_step_errors(steps: &[Step]) -> Vec<bool> {
    steps.iter().map(is_step_error).collect()
}

/// Returns true if the observation of `step` reports an error, a refusal or no effect.
///
/// The detection favors precision over recall.
pub(crate) fn is_step_error(step: &Step) -> bool {
    let Some(observation) = step.observation.as_deref().map(str::trim) else { return false };
    let prefix = truncate_bytes(observation, 200).to_ascii_lowercase();
    let line = prefix.lines().next().unwrap_or_default().trim_end();
    if has_error_label(line, line.len() == observation.len()) {
        return true;
    }
    // A person's reply to a message is not a step error.
    if action_kind::is_user_directed_message(&step.action)
        && !is_one_of(line, ERROR_PREFIXES)
        && line.contains(' ')
    {
        return false;
    }
    if line.starts_with('{') {
        let compact_json: String = prefix.split_whitespace().collect();
        let top_level = compact_json[1..].split_inclusive('{').next().unwrap_or_default();
        return JSON_ERROR_FIELDS
            .iter()
            .any(|field| top_level.contains(field) || compact_json[1..].starts_with(field));
    }
    let sentence = line.split(". ").next().unwrap_or_default();
    let is_lookup = action_kind::is_lookup(&step.action);
    let is_short = observation.len() <= 200 && !observation.contains('\n');
    ERROR_PREFIXES.iter().any(|keyword| {
        line.strip_prefix(keyword).is_some_and(is_word_boundary) && !is_zero_count(line, keyword)
    }) || is_http_error(line)
        || (!is_lookup || is_short && !is_file_excerpt(line))
            && ERROR_PHRASES.iter().any(|keyword| contains_unnegated(sentence, keyword))
        || !is_lookup
            && (ERROR_VERBS.iter().any(|keyword| contains_unnegated(sentence, keyword))
                || has_tool_error_line(observation))
}

/// Returns true for lines such as `Error: ...`, `error[E0432]`, `ValueError: ...` and `<tool_error>`.
fn has_error_label(line: &str, is_whole_observation: bool) -> bool {
    if let Some((tag, _)) = line.strip_prefix(['<', '[']).and_then(|rest| rest.split_once(['>', ']'])) {
        return tag.ends_with("error") && !tag.contains(' ');
    }
    let is_label_suffix = |rest: &str| match rest.strip_prefix(' ') {
        Some(code) => code.starts_with(|c: char| matches!(c, '1'..='9' | '(')),
        None => rest.starts_with([':', '[', '!']) || is_whole_observation && matches!(rest, "" | "."),
    };
    let has_error_type_name = line.split_once(": ").is_some_and(|(name, _)| {
        !name.contains([' ', '/', '"']) && (name.ends_with("error") || name.ends_with("exception"))
    });
    let has_empty_value =
        line.split_once(':').is_some_and(|(_, rest)| matches!(rest.trim(), "0" | "none" | "null" | "false"));
    !has_empty_value
        && (has_error_type_name
            || ERROR_LABELS.iter().any(|label| line.strip_prefix(label).is_some_and(is_label_suffix)))
}

/// Returns true if `rest` does not continue the preceding word, as `_test.rs` and `.log` would.
fn is_word_boundary(rest: &str) -> bool {
    let rest = rest.strip_prefix(['.', '-', '/']).unwrap_or(rest);
    !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && !rest.starts_with("  ")
        && !rest.starts_with('\t')
}

/// Returns true if `keyword`, at the start of `line`, is followed by a zero count, as in `failed: 0`.
fn is_zero_count(line: &str, keyword: &str) -> bool {
    line[keyword.len()..].trim_start_matches([':', '=', ' ']).starts_with('0')
}

/// Returns true for search output such as `src/main.rs:12: ...`.
fn is_file_excerpt(line: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| !name.contains(' ') && name.contains(['.', '/']))
        || line.starts_with(|c: char| c.is_ascii_digit())
}

fn contains_unnegated(sentence: &str, keyword: &str) -> bool {
    // `contains` is much faster than `match_indices` when there is no match, which is the usual case.
    sentence.contains(keyword)
        && sentence.match_indices(keyword).any(|(offset, _)| {
            let (before, after) = (&sentence[..offset], &sentence[offset + keyword.len()..]);
            (before.is_empty() || before.ends_with(' '))
                && is_word_boundary(after)
                && !is_zero_count(&sentence[offset..], keyword)
                && !before.split_whitespace().rev().take(2).any(|word| NEGATIONS.contains(&word))
        })
}

/// Returns true for lines such as `HTTP 503` and `429 Too Many Requests`.
fn is_http_error(line: &str) -> bool {
    const REASON_PHRASE_WORDS: &[&str] =
        &["bad", "conflict", "forbidden", "gateway", "internal", "not", "service", "too", "unauthorized"];
    let mut words = line.split([' ', ':']).filter(|word| !word.is_empty());
    let is_code = |word: &str| word.parse::<u16>().is_ok_and(|code| (400..600).contains(&code));
    match (words.next(), words.next()) {
        (Some(first), Some(second)) => {
            (first == "http" || first.starts_with("http/") || first == "status") && is_code(second)
                || is_code(first) && REASON_PHRASE_WORDS.contains(&second)
        }
        _ => false,
    }
}

/// Returns true if one of the first 20 or last 10 lines of `output` is a tool error or a non-zero exit code.
fn has_tool_error_line(output: &str) -> bool {
    output.lines().take(20).chain(output.lines().rev().take(10)).any(|line| {
        let line = truncate_bytes(line, 60).to_ascii_lowercase();
        TOOL_ERROR_PREFIXES.iter().any(|keyword| line.starts_with(keyword) && !is_zero_count(&line, keyword))
            || EXIT_CODE_KEYWORDS
                .iter()
                .filter(|keyword| line.contains(*keyword))
                .filter_map(|keyword| line.split_once(keyword))
                .any(|(_, code)| {
                    code.trim_start_matches([':', '=', '>', ' '])
                        .starts_with(|c: char| matches!(c, '1'..='9'))
                })
    })
}
