//! Detects program output, and ranks its lines by the errors that they report.

use std::collections::HashMap;

use super::{
    fragment::{FragmentSalience, TextFragment, TextLine, count_words, ends_sentence, is_unspaced_script},
    log::{ERROR_FORMAT, LineKind, NOT_AN_ERROR, classify_line, find_repeated_lines, get_first_words},
};

/// A text without an error line is a log only if it has this many lines of program output.
const MIN_LINES_WITHOUT_ERROR: usize = 10;
/// The maximum number of lines on either side of an error that count as its detail.
const MAX_DETAIL_LINES: usize = 4;
/// The maximum number of lines with the same first two words that keep the `Error` salience.
const MAX_SIMILAR_ERRORS: usize = 2;
/// The maximum number of lines before a failure summary that are promoted if the log has no error line.
const MAX_CAUSE_LINES: usize = 10;
/// A job that printed this many lines after its last error may have failed for another reason.
const MIN_LINES_AFTER_HARMLESS_ERROR: usize = 20;

/// Returns a ranked fragment for each of `lines`, or `None` if they are not a log.
pub(super) fn rank_lines(lines: &[TextLine<'_>]) -> Option<Vec<TextFragment>> {
    let texts: Vec<_> = lines.iter().map(|line| line.text).collect();
    let is_repeated = find_repeated_lines::<1>(&texts);
    let is_output = find_output_lines(lines, &texts, &is_repeated)?;
    let kinds = classify_lines(&texts);
    let reports_failure = kinds.iter().any(|&kind| is_failure(kind));
    if !reports_failure && is_output.iter().filter(|&&is_output| is_output).count() < MIN_LINES_WITHOUT_ERROR
    {
        return None;
    }

    let mut saliences: Vec<_> =
        kinds.iter().zip(is_repeated).map(|(&kind, is_repeated)| rank_kind(kind, is_repeated)).collect();
    promote_unlabelled_cause(lines, &kinds, &mut saliences);
    let list_indexes =
        |kind: LineKind| Vec::from_iter((0..kinds.len()).filter(|&index| kinds[index] == kind));
    for index in list_indexes(LineKind::FailureSummary) {
        promote_failure_cause(&kinds, index, &mut saliences);
    }
    for index in list_indexes(LineKind::Error) {
        promote_error_detail(lines, &kinds, index, &mut saliences);
    }
    demote_similar_errors(&texts, &mut saliences);
    demote_test_statuses(&texts, &mut saliences);
    promote_request(lines, &is_output, &mut saliences);
    Some(
        lines
            .iter()
            .zip(saliences)
            .map(|(line, salience)| TextFragment { span: line.span(), salience })
            .collect(),
    )
}

/// Returns, for each of `lines`, true if it is program output. Returns `None` if most of the text is prose.
fn find_output_lines(lines: &[TextLine<'_>], texts: &[&str], is_repeated: &[bool]) -> Option<Vec<bool>> {
    let has_repeated_phrase = find_repeated_lines::<2>(texts);
    // Turns of a conversation also share their first word, but they are longer and differ in their second.
    let is_listing =
        |index: usize| has_repeated_phrase[index] || is_repeated[index] && count_words(texts[index]) <= 3;
    let is_output: Vec<_> = (0..lines.len())
        .map(|index| {
            lines[index].has_log_prefix || !is_natural_language_line(texts[index], is_listing(index))
        })
        .collect();
    let output_bytes: usize =
        texts.iter().zip(&is_output).filter(|(_, is_output)| **is_output).map(|(text, _)| text.len()).sum();
    (lines.len() >= 2 && output_bytes * 2 > texts.iter().map(|text| text.len()).sum()).then_some(is_output)
}

fn classify_lines(texts: &[&str]) -> Vec<LineKind> {
    let mut kinds: Vec<_> = texts.iter().map(|text| classify_line(text)).collect();
    // Linters start a report with a rule code and no severity label, and print the location on the next line.
    for (kind, pair) in kinds.iter_mut().zip(texts.windows(2)) {
        let is_report =
            pair[1].trim_start().starts_with("--> ") && pair[0].starts_with(|c: char| c.is_ascii_uppercase());
        *kind = if is_report && !NOT_AN_ERROR.is_match(pair[0]) { LineKind::Error } else { *kind };
    }
    kinds
}

fn is_failure(kind: LineKind) -> bool {
    matches!(kind, LineKind::Error | LineKind::FailureSummary)
}

fn rank_kind(kind: LineKind, is_repeated: bool) -> FragmentSalience {
    match kind {
        LineKind::Error => FragmentSalience::Error,
        LineKind::FailureSummary => FragmentSalience::Background,
        LineKind::RunnerStatus => FragmentSalience::Noise,
        _ if is_repeated => FragmentSalience::Noise,
        LineKind::ErrorKeyword => FragmentSalience::Body,
        LineKind::Command | LineKind::Other => FragmentSalience::Background,
    }
}

fn raise_salience(salience: &mut FragmentSalience, minimum: FragmentSalience) {
    *salience = minimum.max(*salience);
}

/// Promotes the last output of the failed step, if no error line is near the failure summary that follows it.
fn promote_unlabelled_cause(lines: &[TextLine<'_>], kinds: &[LineKind], saliences: &mut [FragmentSalience]) {
    let last_error = kinds.iter().rposition(|&kind| kind == LineKind::Error);
    let start = last_error.map_or(0, |index| index + 1);
    let Some(end) = (start..kinds.len()).find(|&index| kinds[index] == LineKind::FailureSummary) else {
        return;
    };
    let command = (start..end).rfind(|&index| kinds[index] == LineKind::Command);
    let output = (command.map_or(start, |index| index + 1)..end).rev();
    let mut causes = output.filter(|&index| kinds[index] != LineKind::RunnerStatus);
    if last_error.is_none() {
        // Without a command echo, only progress output indicates the start of the step.
        for index in causes.take(MAX_CAUSE_LINES) {
            match saliences[index] {
                FragmentSalience::Noise if command.is_none() => break,
                FragmentSalience::Noise => {}
                _ => raise_salience(&mut saliences[index], FragmentSalience::Body),
            }
        }
    } else if (command.is_some() || end - start >= MIN_LINES_AFTER_HARMLESS_ERROR)
        && let Some(index) = causes.next()
        && saliences[index] > FragmentSalience::Noise
        && !is_indented(lines[index].text)
    {
        saliences[index] = FragmentSalience::Error;
    }
}

/// Returns true if `line` starts with whitespace or with the margin of a source listing or a box.
fn is_indented(line: &str) -> bool {
    line.starts_with([' ', '\t', '>', '│', '┃', '║'])
        || line.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(" |")
}

/// Promotes the indented lines next to the error at `index`: its location, source line or innermost frame.
fn promote_error_detail(
    lines: &[TextLine<'_>],
    kinds: &[LineKind],
    index: usize,
    saliences: &mut [FragmentSalience],
) {
    let is_detail = |other: &usize| is_indented(lines[*other].text);
    // An error that ends with a colon continues on the next line.
    let continues = |other: &usize| *other == index + 1 && lines[index].text.ends_with(':');
    let following = (index + 1..lines.len())
        .take(2 * MAX_DETAIL_LINES)
        .take_while(|other| is_detail(other) || continues(other))
        .filter(|&other| lines[other].text.chars().nth(1).is_some());
    let preceding =
        (0..index).rev().take_while(|other| is_detail(other) && !lines[other + 1].starts_paragraph);
    for other in following.take(MAX_DETAIL_LINES).chain(preceding.take(MAX_DETAIL_LINES - 1)) {
        // A weak keyword ranks higher than detail, but only detail is matched together with its error.
        if kinds[other] != LineKind::FailureSummary && saliences[other] != FragmentSalience::Error {
            saliences[other] =
                if continues(&other) { FragmentSalience::Error } else { FragmentSalience::ErrorDetail };
        }
    }
}

/// Promotes the lines before the failure summary at `index`, unless one of them is an error already.
fn promote_failure_cause(kinds: &[LineKind], index: usize, saliences: &mut [FragmentSalience]) {
    let window = index.saturating_sub(MAX_DETAIL_LINES)..index;
    if kinds[window.clone()].iter().any(|&kind| is_failure(kind)) {
        return;
    }
    for other in window.rev() {
        match kinds[other] {
            LineKind::RunnerStatus => {}
            LineKind::ErrorKeyword => saliences[other] = FragmentSalience::Error,
            _ if saliences[other] > FragmentSalience::Noise || other + 1 == index => {
                raise_salience(&mut saliences[other], FragmentSalience::Body);
            }
            _ => {}
        }
        if kinds[other] == LineKind::Command {
            break;
        }
    }
}

/// Demotes similar error lines beyond `MAX_SIMILAR_ERRORS`, so that a long list of failed tests does not
/// displace their error message.
fn demote_similar_errors(texts: &[&str], saliences: &mut [FragmentSalience]) {
    let mut error_counts = HashMap::<_, usize>::new();
    for (text, salience) in
        texts.iter().zip(saliences).filter(|(_, salience)| **salience == FragmentSalience::Error)
    {
        let error_count = error_counts.entry(get_first_words::<2>(text)).or_default();
        *error_count += 1;
        *salience =
            if *error_count > MAX_SIMILAR_ERRORS { FragmentSalience::Body } else { FragmentSalience::Error };
    }
}

/// Demotes the lines that only give a test's status, if another line has an error message.
fn demote_test_statuses(texts: &[&str], saliences: &mut [FragmentSalience]) {
    let is_test_status = |&index: &usize| {
        let without_percentage =
            texts[index].trim_end_matches(|c: char| c.is_ascii_digit() || "[]% ".contains(c));
        without_percentage.ends_with(" FAILED") || without_percentage.ends_with(" ERROR")
    };
    let errors = (0..texts.len()).filter(|&index| saliences[index] == FragmentSalience::Error);
    let (statuses, messages): (Vec<_>, Vec<_>) = errors.partition(is_test_status);
    if !messages.is_empty() {
        statuses.into_iter().for_each(|index| saliences[index] = FragmentSalience::ErrorDetail);
    }
}

/// Promotes the paragraphs of prose above the output, which contain the user's request.
fn promote_request(lines: &[TextLine<'_>], is_output: &[bool], saliences: &mut [FragmentSalience]) {
    let first_output = is_output.iter().position(|&is_output| is_output).unwrap_or(0);
    let request_end = (0..=first_output).rfind(|&index| lines[index].starts_paragraph).unwrap_or(0);
    saliences[..request_end]
        .iter_mut()
        .for_each(|salience| raise_salience(salience, FragmentSalience::ErrorDetail));
}

/// Returns true if `line` is natural language: it has enough plain words and no error format. If `is_listing`
/// is true or `line` is indented, it must also be a complete sentence.
fn is_natural_language_line(line: &str, is_listing: bool) -> bool {
    let is_plain_word = |token: &&str| {
        let word = token.trim_matches(|c: char| ".,;:!?\"'()¿¡".contains(c) || !c.is_ascii());
        token.contains(is_unspaced_script) || word.chars().all(|c| c.is_alphabetic() || "'’-".contains(c))
    };
    let content = line.trim_start_matches(['>', ' ']);
    let tokens = || content.split_whitespace().take(100);
    let (token_count, plain_count) = (tokens().count(), tokens().filter(is_plain_word).count());
    let is_sentence = ends_sentence(content) && count_words(content) >= 3;
    match (is_sentence, is_listing || line.starts_with(['\t', ' '])) {
        (true, _) => plain_count * 3 >= token_count && !ERROR_FORMAT.is_match(line),
        (false, true) => false,
        (false, false) => plain_count * 4 >= token_count * 3 && !ERROR_FORMAT.is_match(line),
    }
}
