//! Ranks the sentences of an e-mail, ticket or prompt by section: greeting, body, signature, quoted thread or
//! template.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    compile_regex, courtesy,
    fragment::{FragmentSalience, SENTENCE_TERMINATORS, TextFragment, TextLine, count_words, ends_sentence},
    log, mail_thread,
};

/// The maximum number of words in a greeting or a closing such as "Many thanks in advance,".
const MAX_SALUTATION_WORDS: usize = 6;
/// A line of at least this many bytes that does not end a sentence is treated as wrapped by a mail client.
const MIN_WRAPPED_LINE_BYTES: usize = 55;
/// The minimum number of bytes outside a task section for that text to be demoted as a template.
const MIN_TEMPLATE_BYTES: usize = 200;

/// Matches the tags and headings that mark the task in a prompt template, most specific first.
static TASK_SECTIONS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let report = r"(?:(?:pr|issue|problem|task|bug|user|customer|ticket|github)[_ ])?(?:issue|problem|description|statement|question|query|ticket|report|request|message)";
    [report, r"(?:(?:your|the|current)[_ ])?(?:task|assignment)"].map(|name| {
        compile_regex(&format!(r"(?i-u)^(?:<(?<tag>{name})>|(?<level>#+) {name}:?$|\**{name}\**:\**(?: |$))"))
    })
});

/// Splits the `lines` of `text` into sentences, and ranks each by the part of the message that it is in.
pub(super) fn rank_sentences(text: &str, lines: &[TextLine<'_>]) -> Vec<TextFragment> {
    let mut saliences = vec![FragmentSalience::Body; lines.len()];
    demote_template(lines, &mut saliences);
    let referral_end = demote_message_frames(lines, &mut saliences);

    let (mut fragments, mut first_index) = (Vec::new(), 0);
    for paragraph in lines.chunk_by(|_, next| !next.starts_paragraph) {
        let paragraph_text = &text[paragraph[0].start..paragraph[paragraph.len() - 1].span().end];
        let is_disclaimer = first_index > 0 && courtesy::is_disclaimer(paragraph_text);
        let mut ranked_lines: Vec<_> =
            paragraph.iter().zip(saliences[first_index..].iter().copied()).collect();
        for (line, salience) in &mut ranked_lines {
            if is_disclaimer {
                *salience = FragmentSalience::Noise;
            } else if log::is_error_line(line.text) && !is_wrapped(line.text) {
                *salience = FragmentSalience::Error;
            }
        }
        let continues = |(line, salience): &(&TextLine<'_>, FragmentSalience),
                         (_, next): &(&TextLine<'_>, FragmentSalience)| {
            salience == next && *salience != FragmentSalience::Error && is_wrapped(line.text)
        };
        for block in ranked_lines.chunk_by(continues) {
            let (span, salience) = (block[0].0.start..block[block.len() - 1].0.span().end, block[0].1);
            fragments.extend(split_sentences(text, span).map(|span| {
                let sentence = &text[span.clone()];
                let is_referral = salience == FragmentSalience::Body
                    && span.end <= referral_end
                    && courtesy::is_referral(sentence);
                let is_formula =
                    is_referral || salience != FragmentSalience::Error && courtesy::is_formula(sentence);
                TextFragment { span, salience: if is_formula { FragmentSalience::Noise } else { salience } }
            }));
        }
        first_index += paragraph.len();
    }
    fragments
}

/// Demotes the headers, quotations and salutations of a message, and of each message that it forwards.
/// Returns the byte offset up to which a sentence may be a referral (see `courtesy::is_referral`).
fn demote_message_frames(lines: &[TextLine<'_>], saliences: &mut [FragmentSalience]) -> usize {
    let (mut start, mut referral_end) = (0, 0);
    for message in lines.split(|line| mail_thread::is_forward_marker(line.text)) {
        let end = start + message.len();
        let has_quotation = mail_thread::demote_quotations(message, &mut saliences[start..end]);
        demote_salutations(message, &mut saliences[start..end]);
        if let Some(marker) = lines.get(end) {
            (saliences[end], referral_end) = (FragmentSalience::Noise, marker.start);
        }
        if has_quotation {
            // A forwarded message inside a quoted thread stays quoted.
            cap_saliences(&mut saliences[end..], FragmentSalience::Background);
            return message.last().map_or(referral_end, |line| line.span().end);
        }
        start = end + 1;
    }
    referral_end
}

fn is_wrapped(line: &str) -> bool {
    line.len() >= MIN_WRAPPED_LINE_BYTES
        && !ends_sentence(line)
        && line.rsplit(' ').take(6).all(|word| !word.contains(['/', '_', '=', '`', ':', '\'']))
}

fn split_sentences(text: &str, span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = span.start;
    std::iter::from_fn(move || {
        let rest = text.get(start..span.end).filter(|rest| !rest.is_empty())?;
        let is_boundary = |&(index, terminator): &(usize, &str)| {
            let precedes_space = rest[index + terminator.len()..].starts_with(char::is_whitespace);
            !terminator.is_ascii()
                || precedes_space && !(terminator == "." && ends_with_abbreviation(&rest[..index]))
        };
        let boundary = rest.match_indices(SENTENCE_TERMINATORS).find(is_boundary);
        let length = boundary.map_or(rest.len(), |(index, terminator)| index + terminator.len());
        let sentence = start..start + length;
        start = span.end - rest[length..].trim_start().len();
        Some(sentence)
    })
}

/// Returns true if a period after `text` does not end the sentence, as in "Mr. Okafor", "e.g. this" and "3.
/// März".
fn ends_with_abbreviation(text: &str) -> bool {
    let last_word = text.rsplit([' ', '.', '\n']).next().unwrap_or_default();
    let preceding = text[..text.len() - last_word.len()].trim_end_matches(' ');
    let is_ordinal = last_word.parse::<u8>().is_ok_and(|day| (1..=31).contains(&day))
        && !preceding.ends_with(|c: char| c.is_numeric() || c == '.');
    let is_short_word = last_word.len() == 1
        || last_word.len() <= 3
            && !last_word.starts_with(char::is_lowercase)
            && last_word.contains(char::is_lowercase);
    is_ordinal || is_short_word && !last_word.contains(char::is_numeric)
}

fn cap_saliences(saliences: &mut [FragmentSalience], maximum: FragmentSalience) {
    saliences.iter_mut().for_each(|salience| *salience = maximum.min(*salience));
}

/// Demotes the text around a section such as `<issue>` or `## Problem statement`.
fn demote_template(lines: &[TextLine<'_>], saliences: &mut [FragmentSalience]) {
    let find_heading = |section: &Regex| {
        lines.iter().enumerate().skip(1).find_map(|(index, line)| Some((index, section.captures(line.text)?)))
    };
    let Some((start, heading)) = TASK_SECTIONS.iter().find_map(find_heading) else { return };
    let closing_tag = heading.name("tag").map(|tag| format!("</{}>", tag.as_str()));
    let ends_section = |line: &TextLine<'_>| match (&closing_tag, heading.name("level")) {
        (Some(closing_tag), _) => line.text.contains(closing_tag),
        (_, Some(level)) => line.text.strip_prefix(level.as_str()).is_some_and(|rest| rest.starts_with(' ')),
        _ => {
            line.starts_paragraph
                && line.text.trim_end_matches('*').ends_with(':')
                && count_words(line.text) <= 3
        }
    };
    let end = match closing_tag {
        Some(_) => (start..lines.len()).find(|&index| ends_section(&lines[index])).map(|index| index + 1),
        None => (start + 1..lines.len()).find(|&index| ends_section(&lines[index])),
    };
    let end = end.unwrap_or(lines.len());
    // A form or a bug report has a title or fields above the section. A template has instructions.
    let has_instructions =
        lines[..start].iter().any(|line| ends_sentence(line.text) && count_words(line.text) >= 5);
    let outside_bytes: usize = lines[..start].iter().chain(&lines[end..]).map(|line| line.text.len()).sum();
    if has_instructions && outside_bytes >= MIN_TEMPLATE_BYTES {
        cap_saliences(&mut saliences[..start], FragmentSalience::Background);
        cap_saliences(&mut saliences[end..], FragmentSalience::Background);
    }
}

/// Demotes the greeting, and the signature with everything below it except a postscript.
fn demote_salutations(lines: &[TextLine<'_>], saliences: &mut [FragmentSalience]) {
    let (mut has_body, mut is_in_list) = (false, false);
    for (index, line) in lines.iter().enumerate() {
        // The items below a colon resemble the lines of a signature.
        is_in_list = index > 0 && lines[index - 1].text.ends_with([':', '：']) && has_body
            || is_in_list && !line.starts_paragraph;
        if saliences[index] < FragmentSalience::Body
            || is_in_list && line.text != "--" && !courtesy::is_formula(line.text)
        {
            continue;
        }
        let is_short = count_words(line.text) <= MAX_SALUTATION_WORDS && !ends_sentence(line.text);
        let ends_with_comma = is_short && line.text.ends_with([',', '，', '、', '،']);
        let precedes_name = lines.get(index + 1).is_some_and(|next| is_name(next.text));
        let paragraph_length =
            1 + lines[index + 1..].iter().take(12).take_while(|it| !it.starts_paragraph).count();
        let paragraph = index..index + paragraph_length;
        let is_closing = ends_with_comma || line.text.len() < 40 && courtesy::is_formula(line.text);
        if has_body && (line.text == "--" || is_closing && precedes_name) {
            let postscript = lines[index..].iter().position(is_postscript);
            let end = postscript.map_or(lines.len(), |offset| index + offset);
            cap_saliences(&mut saliences[index..end], FragmentSalience::Background);
            let signature_length =
                2 + lines.iter().skip(index + 2).take(12).take_while(|it| !it.starts_paragraph).count();
            cap_saliences(&mut saliences[index..end.min(index + signature_length)], FragmentSalience::Noise);
        } else if has_body
            && line.starts_paragraph
            && is_short
            && is_signature_block(&lines[paragraph.clone()])
        {
            cap_saliences(&mut saliences[paragraph], FragmentSalience::Noise);
        } else if ends_with_comma && (line.starts_paragraph || index == 1) && !has_body {
            saliences[index] = FragmentSalience::Noise;
        } else {
            // A subject line does not count as body, because the greeting may still follow.
            has_body |= index > 0
                || ends_sentence(line.text)
                || count_words(line.text) > 2 * MAX_SALUTATION_WORDS
                || !lines.get(1).is_some_and(|next| next.text.ends_with(',') && lines.len() > 3);
        }
    }
}

/// Returns true if `paragraph` starts with a name, optionally after a closing, and contains no sentence.
fn is_signature_block(paragraph: &[TextLine<'_>]) -> bool {
    let after_closing = paragraph[0].text.split_once(", ").map(|(_, name)| name);
    let has_name = paragraph.iter().take(2).map(|line| line.text).chain(after_closing).any(is_name);
    has_name && !paragraph.iter().any(|line| ends_sentence(line.text))
}

/// Returns true if `line` has one to four words, of which the first and the last are capitalised.
fn is_name(line: &str) -> bool {
    let line = line.trim_start_matches(['-', '–', '—', '~', '/', ' ']);
    let words: Vec<_> = line.split_whitespace().take(5).collect();
    let is_capitalised = |word: Option<&&str>| word.is_some_and(|word| word.starts_with(char::is_uppercase));
    words.len() <= 4
        && is_capitalised(words.first())
        && is_capitalised(words.last())
        && line.chars().all(|c| c.is_alphabetic() || " .'’-".contains(c))
}

/// Returns true if `line`, which is below a signature, resumes the message. First-person singular pronouns
/// distinguish a postscript from a footer.
fn is_postscript(line: &TextLine<'_>) -> bool {
    static LABEL: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(
            r"(?i-u)^\(?(?:p\.? ?(?:p\.? ?)?s|p\.d|btw|by the way|also|(?:one more|one last|another) (?:thing|question))\b",
        )
    });
    static FIRST_PERSON: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(r"(?-u)\b(?:I|(?i:my|ich|meine?[mnr]?|je|mon|mes|mis?|mijn|mio|meu|minha))\b")
    });
    let is_sentence = ends_sentence(line.text) || is_wrapped(line.text);
    LABEL.is_match(line.text)
        || line.starts_paragraph
            && is_sentence
            && (FIRST_PERSON.is_match(line.text) || line.text.ends_with('?'))
}
