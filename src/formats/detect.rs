//! Detects a file's format from its name and its first bytes.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{
    ImportFormat, ImportOptions,
    importers::table,
    layout::{self, JsonLayout},
    sink::{ReadError, ReadResult},
};
use crate::text::compile_byte_regex;

static JSON: LazyLock<Regex> =
    LazyLock::new(|| compile_byte_regex(r#"^(?:\s*(?:#|//|```).*\n)*\s*(?:\{\s*["}/]|\[\s*[\[\]{"/])"#));
static REFLEXION: LazyLock<Regex> =
    LazyLock::new(|| compile_byte_regex(r"(?m)^Environment #\d+:(?: Success)?\s*$"));
static HOTPOTQA: LazyLock<Regex> = LazyLock::new(|| compile_byte_regex(r"(?m)^-+ BEGIN \w+ AGENTS -+\s*$"));
static ANSWER_KEY: LazyLock<Regex> = LazyLock::new(|| compile_byte_regex(r"(?m)^Correct answer:"));
static TASK: LazyLock<Regex> = LazyLock::new(|| {
    compile_byte_regex(r"(?m)^(?:Your task is to:|Instruction:|(?:\d+ )?(?:Question|Claim):)")
});
static STEP: LazyLock<Regex> = LazyLock::new(|| compile_byte_regex(r"(?m)^(?:Act(?:ion)?(?: \d+)?:|> ?\w)"));

pub(super) fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(b"\x1f\x8b")
}

pub(super) fn is_tar(head: &[u8]) -> bool {
    matches!(head.get(257..263), Some(b"ustar\0" | b"ustar ")) && head[..257].contains(&0)
}

/// Returns the format of the file that starts with `head` and, for JSON, the layout of its episodes.
pub(super) fn detect_format(
    name: &str,
    head: &[u8],
    options: &ImportOptions,
) -> ReadResult<(ImportFormat, JsonLayout)> {
    let no_tasks = |reason: &str| Err(ReadError::NoTasks(reason.to_owned()));
    if head.trim_ascii().is_empty() {
        return no_tasks("the file is empty");
    }
    if let Some(format) = options.format {
        return Ok((format, layout::detect_layout(head, format)));
    }
    let name = name.to_lowercase();
    let has_extension = |extensions: &[&str]| {
        extensions.iter().any(|extension| name.trim_end_matches(".gz").ends_with(extension))
    };
    let format = if head.starts_with(b"PK\x03\x04") {
        ImportFormat::Xlsx
    } else if head.starts_with(b"\xD0\xCF\x11\xE0") {
        return no_tasks(
            "it is a legacy or password-protected Office file; save it as unencrypted xlsx or CSV",
        );
    } else if JSON.is_match(head) || has_extension(&[".json", ".jsonl", ".ndjson"]) && !is_binary(head) {
        return layout::detect_format(head).map_err(ReadError::NoTasks);
    } else if is_binary(head) {
        return no_tasks("it is not UTF-8 text; unpack it, or save it as UTF-8");
    } else if has_extension(&[".csv", ".tsv"]) || table::is_likely_table(head, options) {
        ImportFormat::Csv
    } else if REFLEXION.is_match(head) {
        ImportFormat::Reflexion
    } else if HOTPOTQA.is_match(head) || ANSWER_KEY.is_match(head) && TASK.is_match(head) {
        ImportFormat::Hotpotqa
    } else if TASK.is_match(head) && STEP.is_match(head) {
        ImportFormat::React
    } else {
        return no_tasks("the format was not recognised; specify it with --format");
    };
    Ok((format, JsonLayout::default()))
}

/// Returns true if the first 1,024 bytes contain more than 3 NULs. Text may contain an occasional one.
fn is_binary(head: &[u8]) -> bool {
    head.iter().take(1024).filter(|&&byte| byte == 0).count() > 3
}
