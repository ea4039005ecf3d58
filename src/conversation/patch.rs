//! Separates a unified diff from the text that an agent printed around it.

const HEADER_PREFIXES: [&str; 13] = [
    "diff -",
    "index ",
    "Index: ",
    "=====",
    "old mode ",
    "new mode ",
    "new file mode ",
    "deleted file mode ",
    "similarity index ",
    "rename ",
    "copy from ",
    "copy to ",
    "Binary files ",
];

/// Returns the lines of `output` that belong to a diff, byte for byte, and the text before the first of them.
pub(super) fn split_patch(output: &str) -> (String, &str) {
    let lines: Vec<_> = output.split_inclusive('\n').collect();
    let (mut patch, mut preamble_length) = (String::new(), 0);
    let (mut is_in_patch, mut remaining_lines) = (false, (0_usize, 0_usize));
    for (index, line) in lines.iter().enumerate() {
        let next = lines.get(index + 1).copied().unwrap_or_default();
        let opens_file = line.starts_with("diff -") || line.starts_with("--- ") && next.starts_with("+++ ");
        let is_in_hunk = remaining_lines != (0, 0);
        if is_in_patch && line.starts_with("@@") {
            remaining_lines = count_hunk_lines(line);
        } else if is_in_patch
            && (line.starts_with([' ', '+', '-', '\\']) || is_in_hunk && line.trim().is_empty())
        {
            // Models miscount hunk lines, so a line with a hunk prefix is kept even past the stated length.
            remaining_lines.0 = remaining_lines.0.saturating_sub(usize::from(!line.starts_with(['+', '\\'])));
            remaining_lines.1 = remaining_lines.1.saturating_sub(usize::from(!line.starts_with(['-', '\\'])));
        } else {
            is_in_patch =
                opens_file || is_in_patch && HEADER_PREFIXES.iter().any(|prefix| line.starts_with(prefix));
            remaining_lines = (0, 0);
        }
        if is_in_patch {
            patch += line;
        } else if patch.is_empty() {
            preamble_length += line.len();
        }
    }
    (patch, &output[..preamble_length])
}

/// Returns the old and the new line count of a hunk `header` such as `@@ -1,4 +1,5 @@`.
fn count_hunk_lines(header: &str) -> (usize, usize) {
    let mut ranges = header.split(' ').skip(1);
    let mut parse_count = || match ranges.next().map(|range| range.split_once(',')) {
        Some(Some((_, count))) => count.parse().unwrap_or(0),
        Some(None) => 1,
        None => 0,
    };
    (parse_count(), parse_count())
}
