//! Detects the headers, quotations and forwarded messages of an e-mail thread.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    compile_regex,
    fragment::{FragmentSalience, TextLine, count_words, ends_sentence},
};

/// The maximum number of header lines after the sender line of a quoted message.
const MAX_QUOTED_HEADERS: usize = 40;
const SENDER_FIELDS: [&str; 6] = ["from", "von", "de", "da", "van", "от"];
const SUBJECT_FIELDS: [&str; 5] = ["subject", "betreff", "objet", "asunto", "oggetto"];

/// Returns true if `line` is the separator that a mail client puts above a forwarded message.
pub(super) fn is_forward_marker(line: &str) -> bool {
    static FORWARDED: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"[Ff]orwarded [Mm]essage|[Ww]eitergeleitete|transféré|réexpédié|reenviado|inoltrato|[Dd]oorgestuurd",
        )
    });
    (line.starts_with("--") || line.ends_with(':') && count_words(line) <= 4) && FORWARDED.is_match(line)
}

/// Returns the number of header lines at the start of `lines`. The fields may be in any order.
pub(super) fn count_leading_headers(lines: &[TextLine<'_>]) -> usize {
    let paragraph = lines.chunk_by(|_, next| !next.starts_paragraph).next().unwrap_or_default();
    let is_header = |line: &TextLine<'_>| is_field(line.text) || line.text.starts_with([' ', '\t']);
    let is_sender =
        |line: &TextLine<'_>| starts_with_field(line.text, &SENDER_FIELDS) && line.text.contains('@');
    // A form has fields too, but no body below them.
    if paragraph.len() < lines.len() && paragraph.iter().all(is_header) && paragraph.iter().any(is_sender) {
        paragraph.len()
    } else {
        count_headers_from_sender(lines)
    }
}

/// Returns the number of header lines at the start of `lines`, of which the first must name the sender.
fn count_headers_from_sender(lines: &[TextLine<'_>]) -> usize {
    if !lines.first().is_some_and(|line| starts_with_field(line.text, &SENDER_FIELDS)) {
        return 0;
    }
    let following = lines[1..].iter().take(MAX_QUOTED_HEADERS);
    match following.take_while(|line| is_field(line.text) && !line.starts_paragraph).count() {
        0 => 0,
        count => count + 1,
    }
}

fn is_field(line: &str) -> bool {
    let name = line.split_once(": ").map(|(name, _)| name).or(line.strip_suffix(':'));
    name.is_some_and(|name| count_words(name) == 1)
}

fn starts_with_field(line: &str, names: &[&str]) -> bool {
    let name = line.split_once(':').map(|(name, _)| name.trim()).filter(|name| name.len() < 12);
    name.is_some_and(|name| names.contains(&name.to_lowercase().as_str()))
}

/// Returns the number of lines at the start of `lines` that form "On DATE, SENDER wrote:". Mail clients may
/// wrap it onto a second line.
fn count_attribution_lines(lines: &[TextLine<'_>]) -> usize {
    let ends_with_colon = |line: &TextLine<'_>| line.text.ends_with([':', '：']);
    let has_digit = |line: &TextLine<'_>| line.text.contains(|c: char| c.is_ascii_digit());
    match lines {
        [first, ..] if has_digit(first) && ends_with_colon(first) => 1,
        [first, second, ..] if has_digit(first) && ends_with_colon(second) && !second.starts_paragraph => {
            let is_wrapped = first.text.ends_with(['<', '>']) || count_words(second.text) <= 2;
            if is_wrapped && !ends_sentence(first.text) { 2 } else { 0 }
        }
        _ => 0,
    }
}

/// Demotes headers, `>` lines with their attribution, and everything below a quoted header.
/// Returns true if the message quotes another.
pub(super) fn demote_quotations(lines: &[TextLine<'_>], saliences: &mut [FragmentSalience]) -> bool {
    let is_quoted = |index: usize| lines.get(index).is_some_and(|line| line.text.starts_with('>'));
    let (mut index, mut thread_start) = (0, lines.len());
    while let Some(line) = lines.get(index) {
        let rest = &lines[index..];
        let header_count =
            if index == 0 { count_leading_headers(rest) } else { count_headers_from_sender(rest) };
        let attribution = index..index + count_attribution_lines(rest);
        let has_address = lines[attribution.clone()].iter().any(|line| line.text.contains('@'));
        if header_count > 0 {
            thread_start = if index > 0 { thread_start.min(index) } else { thread_start };
            let headers = rest.iter().zip(&mut saliences[index..]).take(header_count);
            headers
                .filter(|(header, _)| !starts_with_field(header.text, &SUBJECT_FIELDS))
                .for_each(|(_, salience)| *salience = FragmentSalience::Noise);
        } else if is_quoted(index) {
            saliences[index] = saliences[index].min(FragmentSalience::Background);
        } else if is_quoted(attribution.end) && !attribution.is_empty() {
            index = attribution.end - 1;
            saliences[attribution].fill(FragmentSalience::Noise);
        } else if has_address && index > 0 {
            thread_start = thread_start.min(index);
            saliences[attribution].fill(FragmentSalience::Noise);
        } else if line.text.starts_with("---") && line.text.ends_with("---") && count_words(line.text) > 0 {
            saliences[index] = FragmentSalience::Noise;
        }
        index += header_count.max(1);
    }
    saliences[thread_start..]
        .iter_mut()
        .for_each(|salience| *salience = FragmentSalience::Background.min(*salience));
    thread_start < lines.len() || (0..lines.len()).any(is_quoted)
}
