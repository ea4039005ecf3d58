//! Detects personal values in the signature, headers and recurring sentences of a customer's message.

use super::{
    PersonalDataMatch, ValueKind,
    names::{MAX_NAME_WORDS, list_name_runs},
    tokens::{ScannedToken, get_span},
};
use crate::text::fragment::{FragmentSalience, TextFragment, count_content_words, ends_sentence};

/// Finds the signature of a customer's message, and the names in its headers and its recurring sentences.
///
/// `is_matched` returns true for a sentence in the task's matched text. The other sentences are the same for
/// many customers except for their values, as "Nazywam się Jan Kowalski" is, so those values are personal in
/// any language.
pub(super) fn find_in_message_parts(
    text: &str,
    tokens: &[ScannedToken<'_>],
    fragments: &[TextFragment],
    is_matched: impl Fn(&str) -> bool,
    findings: &mut Vec<PersonalDataMatch>,
) {
    let (mut has_body, mut has_signer) = (false, false);
    for TextFragment { span, salience } in fragments {
        let sentence = &text[span.clone()];
        let range = tokens.partition_point(|it| it.start < span.start)
            ..tokens.partition_point(|it| it.start < span.end);
        let tokens = &tokens[range];
        let is_header = sentence.contains(": ")
            && tokens.first().is_some_and(|it| it.is_one_of("from to cc von an de à para da aan van"))
            || sentence.ends_with(':');
        let is_signature = has_body
            && *salience == FragmentSalience::Noise
            && !is_header
            && (!ends_sentence(sentence)
                || tokens.len() > 1 && tokens.iter().all(ScannedToken::is_capitalised));
        has_body |= *salience >= FragmentSalience::Body;
        if is_signature && count_content_words(sentence) > 0 && !sentence.ends_with(',') {
            findings.push(PersonalDataMatch::new_certain(span.clone(), ValueKind::Signature));
        } else if *salience >= FragmentSalience::Body && is_matched(sentence) {
            continue;
        }
        for run in list_name_runs(tokens) {
            let run_span = get_span(&tokens[run.clone()]);
            let opens_with_closing = run.start == 1 || tokens[run.start].before == ", ";
            let is_signer = is_signature
                && !has_signer
                && run.end == tokens.len()
                && !sentence.ends_with(',')
                && (run.start == 0 || opens_with_closing);
            if is_signer && run.len() <= MAX_NAME_WORDS {
                // One word alone may be a closing in an unknown language, with the name on the next line.
                has_signer = tokens.len() > 1;
                findings.push(PersonalDataMatch::new_certain(run_span, ValueKind::Name));
            } else if !is_signature && (run.start > 0 || run.len() > 1) {
                let first = run.start.max(usize::from(ends_sentence(sentence)));
                let is_date_part =
                    tokens[..run.start].last().into_iter().chain(tokens.get(run.end)).any(|it| {
                        it.is_number() && it.text.len() <= 4 && (it.after == " " || it.before == " ")
                    });
                findings.extend((!is_date_part).then(|| {
                    PersonalDataMatch::new_probable(get_span(&tokens[first..run.end]), ValueKind::Name)
                }));
            }
        }
    }
}
