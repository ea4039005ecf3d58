//! Removes `<afresh-NAME>` blocks without knowledge of the prompt that was served.
//!
//! A complete block is removed whole. Of a truncated one, only the adjacent lines that have a block's layout
//! are removed, so the steps that an agent prints before or after it are preserved.

use std::{collections::HashMap, ops::Range, sync::LazyLock};

use regex::{Captures, Regex};

use super::{decode_text, remove_ranges, tips::find_tips};

/// Matches a block tag. An agent that rewraps its prompt may break a tag at its hyphen or between its
/// attributes.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"<(/)?(?i-u:afresh-\n?([a-z]+))(?:[ \n](?:[^<>\n]*?[=\x22][^<>\n]*?\n){0,2}?[^<>\n]*?)?>")
        .expect("a valid pattern")
});

/// Matches text that starts a hint even if its tags were removed: a tip's header, or the sentence before the
/// block.
static HINT_START: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r"Tip [0-9]+ \((?:strategy|recovery|optimisation), (?:high|medium|low) priority\)",
        r"|Advice for this task alone, drawn from past records\."
    ))
    .expect("a valid pattern")
});

/// The line prefixes of a hint. `MEMORY_LINE_STARTS` lists those of the other lines of a memory block,
/// including the wording of the first release, which a user's `memory.j2` or a stored log may have.
const HINT_LINE_STARTS: [&str; 7] =
    ["Tip ", "When:", "Do:", "Avoid:", "Advice:", "Advice for this task", "|"];
#[rustfmt::skip]
const MEMORY_LINE_STARTS: [&str; 20] = [
    "Background for the", "Notes are stated by", "Records of past tasks", "Stretches of other runs",
    "Some text was shortened", "The task follows", "Task:", "Context:", "Paths:", "Conditions:", "Outcome:",
    "Stated reason:", "A person says", "Placeholders in square brackets", "->",
    "Notes from your operators", "Segments of other runs", "Correction by a person",
    "Steps that came next", "After:",
];

/// An index into the texts, and a byte offset in the decoded text.
type TextPosition = (usize, usize);

struct BlockTag {
    name: String,
    is_closing: bool,
    span: Range<TextPosition>,
}

/// Removes every block and serialised tip from `texts`, which are read as one sequence: an agent that echoes
/// its prompt one line at a time spreads a block over many steps.
pub(crate) fn strip_blocks(texts: &mut [&mut String]) {
    // A removal can join two pieces into a new delimiter. Ordinary text needs one pass.
    const MAX_PASSES: usize = 4;
    for _ in 0..MAX_PASSES {
        if !texts.iter().any(|text| may_contain_echo(text)) {
            return;
        }
        let decoded: Vec<_> = texts.iter().map(|text| decode_text(text)).collect();
        let ranges = find_echoes(&decoded.iter().map(|it| it.text.as_str()).collect::<Vec<_>>());
        if ranges.iter().all(Vec::is_empty) {
            return;
        }
        for ((text, decoded), ranges) in
            texts.iter_mut().zip(&decoded).zip(ranges).filter(|(_, it)| !it.is_empty())
        {
            let ranges = ranges.into_iter().map(|range| decoded.map_to_source_with_styles(range)).collect();
            **text = remove_ranges(text, ranges).trim().to_owned();
        }
    }
}

/// Applies [`strip_blocks`] to a program's `output`, in which each line may be a step.
pub(crate) fn strip_blocks_from_output(output: &mut String) {
    if !may_contain_echo(output) {
        return;
    }
    // A serialised tip may span lines.
    let decoded = decode_text(output);
    *output = remove_ranges(
        output,
        find_tips(&decoded.text).into_iter().map(|tip| decoded.map_to_source(tip)).collect(),
    );
    let join_lines = |tag: &Captures<'_>| tag[0].replace("-\n", "-").replace('\n', " ");
    *output = TAG.replace_all(output, join_lines).into_owned();
    let mut lines: Vec<_> = output.split('\n').map(str::to_owned).collect();
    strip_blocks(&mut lines.iter_mut().collect::<Vec<_>>());
    let kept = lines
        .iter()
        .zip(output.split('\n'))
        .filter(|(line, original)| !line.is_empty() || original.is_empty());
    *output = kept.map(|(line, _)| line.as_str()).collect::<Vec<_>>().join("\n");
}

/// Returns true if `text` contains the opening or closing tag of a block.
pub(crate) fn contains_delimiter(text: &str) -> bool {
    may_contain_echo(text) && TAG.is_match(&decode_text(text).text)
}

/// Returns false if `text` cannot contain an echo. This cheap check avoids decoding ordinary text and
/// compiling the patterns.
fn may_contain_echo(text: &str) -> bool {
    let lowercase = text.to_ascii_lowercase();
    ["afresh-", "afresh\\", "afresh%", "task alone"].iter().any(|marker| lowercase.contains(marker))
        || text.contains("Tip") && text.contains("priority")
        || text.contains("trigger") && text.contains("kind")
}

/// Returns, for each of the decoded `texts`, the ranges to remove.
fn find_echoes(texts: &[&str]) -> Vec<Vec<Range<usize>>> {
    let tags = find_tags(texts);
    let closing_indexes = pair_tags(&tags);
    let (mut spans, mut removed_end) = (Vec::new(), (0, 0));
    for (tag, closing_index) in tags.iter().zip(closing_indexes) {
        let (text, is_hint) = (texts[tag.span.start.0], tag.name == "hint");
        let (before, after) = (&text[..tag.span.start.1], &text[tag.span.end.1..]);
        // A served tag ends its line or has attributes. Any other tag is ordinary text that mentions one.
        let ends_line = after.trim_start_matches(' ').is_empty() || after.starts_with(['\n', '\r']);
        let is_served = match tag.is_closing {
            true => {
                before.is_empty()
                    || before.ends_with('\n')
                    || ends_line && follows_log_prefix(texts, tag.span.start)
            }
            false => {
                ends_line
                    || after.starts_with(" Background")
                    || is_hint && text[tag.span.start.1..tag.span.end.1].contains('=')
            }
        };
        let span = match closing_index.map(|index| tags[index].span.end) {
            _ if tag.span.start < removed_end => continue,
            Some(end) if is_served || end.0 == tag.span.start.0 => tag.span.start..end,
            _ if !is_served => continue,
            _ if tag.is_closing && is_hint => {
                extend_backward(texts, tag.span.start, removed_end)..tag.span.end
            }

            _ if tag.is_closing => tag.span.clone(),
            _ => tag.span.start..extend_forward(texts, tag.span.clone(), is_hint),
        };
        removed_end = span.end;
        spans.push(span);
    }
    let mut removed_end = (0, 0);
    let tagged_spans = spans.clone();
    for (index, text) in texts.iter().enumerate() {
        for header in HINT_START.find_iter(text) {
            let header = (index, header.start())..(index, header.end());
            let enclosing = tagged_spans.get(tagged_spans.partition_point(|span| span.end <= header.start));
            if header.start >= removed_end && enclosing.is_none_or(|span| header.start < span.start) {
                removed_end = extend_forward(texts, header.clone(), true);
                spans.push(header.start..removed_end);
            }
        }
    }
    let mut ranges: Vec<_> = texts.iter().map(|text| find_tips(text)).collect();
    for Range { start, end } in spans {
        for index in start.0..=end.0 {
            ranges[index].push(
                if index == start.0 { start.1 } else { 0 }..if index == end.0 {
                    end.1
                } else {
                    texts[index].len()
                },
            );
        }
    }
    ranges
}

fn find_tags(texts: &[&str]) -> Vec<BlockTag> {
    let tags = texts.iter().enumerate().flat_map(|(index, text)| {
        TAG.captures_iter(text).map(move |tag| BlockTag {
            name: tag[2].to_ascii_lowercase(),
            is_closing: tag.get(1).is_some(),
            span: (index, tag.get_match().start())..(index, tag.get_match().end()),
        })
    });
    tags.collect()
}

/// Returns, for each opening tag that starts a complete block, the index of its closing tag.
///
/// An agent may log the start of its prompt, work, and log the end. Across texts, a memory block therefore
/// counts as complete only if it contains a block, and the first and last tags inside it open and close one.
fn pair_tags(tags: &[BlockTag]) -> Vec<Option<usize>> {
    let mut closing_indexes: Vec<Option<usize>> = vec![None; tags.len()];
    let (mut next_closing, mut next_unpaired) = (HashMap::new(), usize::MAX);
    for (index, tag) in tags.iter().enumerate().rev() {
        if tag.is_closing {
            let is_paired = index > 0 && !tags[index - 1].is_closing && tags[index - 1].name == tag.name;
            if !is_paired && tag.name != "memory" {
                next_unpaired = index;
            }
            next_closing.insert(&tag.name, index);
            continue;
        }
        closing_indexes[index] = next_closing.get(&tag.name).copied().filter(|&closing| {
            let has_blocks = closing > index + 1;
            tags[closing].span.start.0 == tag.span.start.0
                || next_unpaired >= closing && has_blocks == (tag.name == "memory")
        });
        if closing_indexes[index].is_none() {
            next_unpaired = index;
        }
    }
    closing_indexes
}

/// Returns the end of the truncated block that starts with `opening`.
fn extend_forward(texts: &[&str], opening: Range<TextPosition>, is_hint: bool) -> TextPosition {
    let (first_index, text) = (opening.start.0, texts[opening.start.0]);
    let prefix_length = measure_prefix(text, opening.start.1);
    let line_end = text[opening.end.1..].find('\n').map_or(text.len(), |offset| opening.end.1 + offset);
    let mut end = (first_index, line_end);
    for (index, text) in texts.iter().enumerate().skip(first_index) {
        let mut start = if index == first_index { line_end + 1 } else { 0 };
        for line in text.get(start..).into_iter().flat_map(|rest| rest.split('\n')) {
            if has_block_layout(line, prefix_length, is_hint) {
                end = (index, start + line.len());
            } else if index == first_index && end.1 == line_end && !TAG.is_match(line) {
                // The layout is unknown, so the block may extend to the end of this text.
                return (index, text.len());
            } else {
                return end;
            }
            start += line.len() + 1;
        }
    }
    end
}

/// Returns the start of the truncated hint whose closing tag is at `closing`. It is not before `limit`.
fn extend_backward(texts: &[&str], closing: TextPosition, limit: TextPosition) -> TextPosition {
    let (text, prefix_length) = (texts[closing.0], measure_prefix(texts[closing.0], closing.1));
    // A text of several lines is one field, so it contains no other step.
    if text[..closing.1].contains('\n') {
        return limit.max((closing.0, 0));
    }
    let mut start = (closing.0, 0);
    while start > limit && start.0 > 0 && !texts[start.0 - 1].contains('\n') {
        let line = texts[start.0 - 1];
        let is_complete = has_block_layout(line, prefix_length, true);
        let has_log_prefix = !text[..closing.1].trim().is_empty()
            && line.get(..prefix_length.min(4)) == text.get(..prefix_length.min(4));
        if is_complete || has_log_prefix || is_sentence_fragment(line) {
            start.0 -= 1;
        }
        if !is_complete || line.contains("Tip 1 (") || line.contains("Advice:") {
            break;
        }
    }
    start.max(limit)
}

/// Returns true if `line` ends a sentence that it does not start, as the first line of a truncated hint may.
fn is_sentence_fragment(line: &str) -> bool {
    let ends_sentence =
        line.strip_suffix(['.', '!', '?']).is_some_and(|rest| rest.ends_with(char::is_alphanumeric));
    ends_sentence && !line.starts_with(char::is_uppercase) || line.contains(" priority)")
}

/// Returns true if the text before `position` on its line is blank, or starts like the previous line.
fn follows_log_prefix(texts: &[&str], (index, offset): TextPosition) -> bool {
    const COMPARED_CHARS: usize = 4;
    const MAX_LINE_BYTES: usize = 8192;
    let (earlier, prefix) = texts[index][..offset].split_at(offset - measure_prefix(texts[index], offset));
    let previous =
        earlier.strip_suffix('\n').or_else(|| Some(texts[index.checked_sub(1)?])).unwrap_or_default();
    let previous_line = previous
        [previous.ceil_char_boundary(previous.len().saturating_sub(MAX_LINE_BYTES))..]
        .rsplit('\n')
        .next()
        .unwrap_or_default();
    prefix.trim().is_empty()
        || !previous_line.is_empty()
            && prefix
                .chars()
                .zip(previous_line.chars())
                .take(COMPARED_CHARS)
                .all(|(left, right)| left == right)
}

/// Returns the length of the log prefix that precedes `offset` on its line. The result is at most
/// `MAX_PREFIX_BYTES`.
fn measure_prefix(text: &str, offset: usize) -> usize {
    const MAX_PREFIX_BYTES: usize = 120;
    let prefix = &text[text.ceil_char_boundary(offset.saturating_sub(MAX_PREFIX_BYTES))..offset];
    prefix.rsplit('\n').next().map_or(0, str::len)
}

/// Returns true if `line` starts like a line of a block, with or without a log prefix of `prefix_length`
/// bytes.
fn has_block_layout(line: &str, prefix_length: usize, is_hint: bool) -> bool {
    [Some(line), line.get(prefix_length..)].into_iter().flatten().any(|line| {
        let content = line.trim_start();
        let is_numbered = content.split_once(". ").is_some_and(|(number, _)| number.parse::<u16>().is_ok());
        let mut starts = HINT_LINE_STARTS.iter().chain(if is_hint { &[][..] } else { &MEMORY_LINE_STARTS });
        // An agent may number its own steps, but only a hint indents them.
        is_numbered && line.starts_with("  ") || starts.any(|start| content.starts_with(start))
    })
}
