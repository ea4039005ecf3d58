//! Detects patches and source code, whose bytes must not be changed.

use std::borrow::Cow;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Returns true if `text` contains a unified diff or starts with `*** Begin Patch`.
pub(crate) fn is_patch(text: &str) -> bool {
    let mut line_pairs = text.lines().zip(text.lines().skip(1));
    line_pairs.any(|(line, next)| {
        line.starts_with("diff --git ") || line.starts_with("+++ ") && next.starts_with("@@")
    }) || text.starts_with("*** Begin Patch")
}

/// Returns the form of `action` that is used to compare steps. All patches start with the same words, so a
/// patch is replaced by one word: a hash of its changed lines.
pub(crate) fn to_comparable_action(action: &str) -> Cow<'_, str> {
    if !action.contains('\n') || !is_patch(action) {
        return Cow::Borrowed(action);
    }
    let changed_lines = action
        .lines()
        .filter(|line| line.starts_with(['+', '-']))
        .filter_map(|line| line.split("\t2").next());
    Cow::Owned(format!(
        "patch_{:x}",
        changed_lines.fold(0, |hash, line| xxh3_64_with_seed(line.as_bytes(), hash))
    ))
}

/// Returns the paths of the files that the unified diff `patch` changes, in order.
pub(crate) fn list_patched_files(patch: &str) -> Vec<&str> {
    let line_pairs = patch.lines().zip(patch.lines().skip(1));
    let headers =
        line_pairs.filter_map(|(line, next)| line.strip_prefix("--- ").zip(next.strip_prefix("+++ ")));
    let paths = headers.map(|(old, new)| if new.starts_with("/dev/null") { old } else { new });
    let paths = paths.filter_map(|path| path.split('\t').next());
    paths.map(|path| path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(path)).collect()
}

/// Returns true if `text` is a multi-line patch, script or source code, which must not be split.
pub(crate) fn is_source_code(text: &str) -> bool {
    let is_code_line = |line: &str| {
        line.starts_with("```")
            || line.ends_with(['\\', '{'])
            || line.ends_with("; do")
            || line.ends_with("; then")
            || line.starts_with([' ', '\t']) && !line.trim().is_empty()
    };
    text.trim_end().contains('\n')
        && (is_patch(text) || has_script_syntax(text) || text.lines().any(is_code_line))
}

/// Returns true if `text` starts with `#!` or has a line that starts a here-document.
pub(crate) fn has_script_syntax(text: &str) -> bool {
    let opens_heredoc = |line: &str| {
        let delimiter = line.split_once("<<").map(|(_, rest)| rest.trim_start_matches(['-', ' ', '\'', '"']));
        delimiter
            .is_some_and(|name| name.len() >= 2 && name.bytes().take(2).all(|byte| byte.is_ascii_uppercase()))
    };
    text.starts_with("#!") || text.contains("<<") && text.lines().any(opens_heredoc)
}
