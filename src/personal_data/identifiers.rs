//! Detects numbers and codes that identify a customer, with or without a preceding label.

use super::{
    PersonalDataMatch, ValueKind,
    formats::{is_amount, parse_numeric_date},
    lexicon::WordClass,
    names::DETERMINERS,
    tokens::{ScannedToken, get_span, has_line_break},
};
use crate::text::tokenizer::split_identifiers;

/// Nouns for customer-specific items that have a number or a code.
const OWNED_NOUNS: &str = "user username customer client account order orders reservation reservations \
                           booking payment member membership tracking invoice confirmation reference policy \
                           claim patient passport licence license ssn tax insurance serial four last4 \
                           ending pnr mrn loyalty employee kundennummer bestellnummer bestellung \
                           kontonummer konto commande pedido cuenta ordine";
const NUMBER_NOUNS: &str = "id ids number numbers no nr num code ref is was in with";
/// Nouns for items whose number or code is the same for every customer.
const PUBLIC_NOUNS: &str = "error errors status exit part sku ean isbn upc model version build firmware \
                            update port flight form product item article fehler fehlercode modell artikel \
                            erreur modèle modelo errore";

/// Finds the codes that follow a label such as `order`, `user ID is` or `"reservation_id":`.
pub(super) fn find_labelled_identifiers(tokens: &[ScannedToken<'_>], findings: &mut Vec<PersonalDataMatch>) {
    for (index, value) in tokens.iter().enumerate() {
        let digit_count = value.count_digits();
        let is_booking_code =
            value.text.len() == 6 && value.text.bytes().all(|byte| byte.is_ascii_uppercase());
        let is_code = digit_count > 0 && value.text.len() >= 5 || digit_count >= 3 && value.text.len() >= 4;
        if !is_code && !is_booking_code
            || value.text.contains(['.', '/'])
            || starts_with_date(value.text)
            || value.before.ends_with(['$', '€', '£'])
        {
            continue;
        }
        // In a sentence, capital letters after `order` may be a word, as in `ORDER STATUS`.
        let is_owned = find_label(tokens, index).is_some_and(|label| {
            label.is_one_of(OWNED_NOUNS)
                && !label.before.ends_with('-')
                && (digit_count > 0 || label.text.contains(char::is_lowercase))
        });
        findings.extend(
            is_owned
                .then(|| PersonalDataMatch::new_probable(value.start..value.end(), ValueKind::Identifier)),
        );
    }
}

/// Returns the noun that labels the token at `index`, in the same clause.
fn find_label<'a>(tokens: &[ScannedToken<'a>], index: usize) -> Option<ScannedToken<'a>> {
    // The elements of a list share its label.
    let is_element =
        |token: &&ScannedToken<'_>| token.after.contains(',') && token.text.len() == tokens[index].text.len();
    let first_element = index - tokens[..index].iter().rev().take(20).take_while(is_element).count();
    let preceding = tokens[..first_element].iter().rev().take(3);
    let mut in_clause = preceding
        .take_while(|token| !token.after.contains(['.', ',', '?', '!']) && !has_line_break(token.after));
    let label = in_clause.find(|token| !token.is_one_of(NUMBER_NOUNS))?;
    split_identifiers(label.text)
        .map(|text| ScannedToken { text, ..*label })
        .filter(|piece| !piece.is_one_of(NUMBER_NOUNS))
        .last()
}

/// Finds the codes in a customer's record that have no known label.
///
/// If `is_from_customer` is true, every code counts except dates, amounts, versions and product codes.
/// Otherwise long numbers count if `is_message` is true. Handles such as `ann_lee_4821` count in any text.
pub(super) fn find_unlabelled_identifiers(
    tokens: &[ScannedToken<'_>],
    is_message: bool,
    is_from_customer: bool,
    findings: &mut Vec<PersonalDataMatch>,
) {
    let is_group = |token: &ScannedToken<'_>| {
        token.count_digits() > 0
            || token.text.len() <= 3 && token.text.bytes().all(|byte| byte.is_ascii_uppercase())
    };
    let mut end = 0;
    for groups in tokens.chunk_by(|a, b| is_from_customer && is_group(a) && is_group(b) && b.before == " ") {
        let range = end..end + groups.len();
        end = range.end;
        let is_candidate = match groups {
            _ if groups.iter().any(is_handle) => true,
            [word] if is_from_customer && word.before.ends_with(" @") => word.classify() != WordClass::Common,
            [.., word] if is_from_customer && word.after == "@" => word.count_digits() > 0,
            _ if is_from_customer => is_code(groups),
            _ => {
                is_message
                    && groups[0].count_digits() >= 7
                    && !groups[0].text.contains('.')
                    && is_code(groups)
            }
        };
        if !is_candidate
            || is_amount(&tokens[range.start], tokens.get(range.end))
            || groups.iter().any(|group| is_amount(group, Some(group)))
            || groups[0].is_one_of(PUBLIC_NOUNS)
            || find_label(tokens, range.start).is_some_and(|label| label.is_one_of(PUBLIC_NOUNS))
            || is_model_number(tokens, range.start)
        {
            continue;
        }
        // An abbreviation before a number is its label, as in `CPF 390.533.447-05`.
        let has_label = groups.len() == 2 && groups[0].count_digits() == 0 && groups[1].count_digits() >= 4;
        findings.push(PersonalDataMatch::new_probable(
            get_span(&groups[usize::from(has_label)..]),
            ValueKind::Identifier,
        ));
    }
}

/// Returns true if `token` is a user handle or a prefixed id, such as `ann_lee_4821` or `cus_Nf8Q2kLm91`.
fn is_handle(token: &ScannedToken<'_>) -> bool {
    token.text.rsplit_once('_').is_some_and(|(_, suffix)| {
        let digit_count = suffix.bytes().filter(u8::is_ascii_digit).count();
        let is_random = digit_count >= 2 && suffix.len() >= 8 && suffix.contains(char::is_uppercase);
        !token.text.contains(['.', '/']) && (digit_count >= 4 && digit_count == suffix.len() || is_random)
    })
}

/// Returns true if `groups` form a code rather than a quantity, a date, a time or a version.
fn is_code(groups: &[ScannedToken<'_>]) -> bool {
    let digit_count: usize = groups.iter().map(|it| it.text.chars().filter(|c| c.is_numeric()).count()).sum();
    let is_ordinary = |group: &ScannedToken<'_>| {
        let is_version = group.text.contains('.')
            && !group.text.contains(['-', '_'])
            && group
                .text
                .parse::<std::net::Ipv4Addr>()
                .ok()
                .is_none_or(|ip| ip.is_private() || ip.is_loopback());
        is_version
            || group.text.starts_with("0x")
            || group.text.ends_with("th")
            || group.text.contains("th-")
            || group.text.contains('/') && group.text.contains(char::is_alphabetic)
            || group.before.ends_with(':') && group.text.len() == 2
            || starts_with_date(group.text)
    };
    if digit_count < 2 || groups.iter().any(is_ordinary) {
        return false;
    }
    let text: String = groups.iter().map(|group| group.text).collect();
    // Letters after the only number are its unit, as in `128GB`.
    let without_unit = text.trim_end_matches(char::is_alphabetic);
    let is_range = without_unit.split(['-', '/']).count() == 2 && digit_count <= 4;
    let has_prefix = text
        .rsplit_once(['-', '_'])
        .is_some_and(|(prefix, _)| prefix.bytes().all(|byte| byte.is_ascii_uppercase()));
    match without_unit.contains(char::is_alphabetic) {
        // An error code such as `AUTH-403` has few digits.
        true if has_prefix => digit_count >= 5,
        true => {
            text.len() >= 6 && (digit_count >= 3 || text.contains('_') || !text.contains(char::is_lowercase))
        }
        false => {
            digit_count >= 5
                && !is_range
                && !without_unit.ends_with(if digit_count < 7 { "00" } else { "000" })
        }
    }
}

fn starts_with_date(text: &str) -> bool {
    parse_numeric_date(text).is_some_and(|year| year > 99 || !text.contains('-'))
}

/// Returns true if the token at `index` ends a phrase such as `my Sony WH-1000XM5`.
fn is_model_number(tokens: &[ScannedToken<'_>], index: usize) -> bool {
    let brand_length =
        tokens[..index].iter().rev().take(3).take_while(|it| it.is_capitalised() && it.after == " ").count();
    let phrase = &tokens[(index - brand_length).saturating_sub(1)..index];
    phrase.iter().rev().skip(1).any(|it| it.is_one_of(DETERMINERS))
        && brand_length > 0
        && !tokens[index].is_number()
}
