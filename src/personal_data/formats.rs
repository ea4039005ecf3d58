//! Detects personal values by format: e-mail addresses, IBANs, phone numbers and dates of birth.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    PersonalDataMatch, ValueKind,
    tokens::{ScannedToken, get_span},
};
use crate::text::compile_regex;

/// A full date at least this many years before its record is treated as a date of birth.
const MIN_AGE_YEARS: i16 = 15;
const BIRTH_LABELS: &str = "born birth birthday birthdate dob d.o.b geboren geb geburtsdatum geburtstag \
                            naissance né née nacimiento nacido nacida nascita nascimento geboortedatum \
                            urodzenia doğum";
const PHONE_LABELS: &str = "phone telephone tel mobile cell whatsapp fax call ring telefon handy téléphone \
                            portable teléfono móvil telefono cellulare telefoon";
const CURRENCIES: &str = "eur euro euros usd gbp chf jpy dollars pounds kr sek nok dkk pln zł czk huf inr idr krw cny brl mxn \
     cad aud 円 元 원 km bytes ms ns";

pub(super) fn find_email_addresses(text: &str, findings: &mut Vec<PersonalDataMatch>) {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"[^\x00-\x20\x22-\x26\x28-\x2a,/:-@\[-^`{-~\x{3000}-\x{9fff}\x{ff00}-\x{ffef}]+",
            r"(?:@|%40|\\u0040| ?[(\[][Aa][Tt][)\]] ?)",
            r"(?:[^\x00-,./:-@\[-`{-~]+(?:\.| ?[(\[](?-u:(?i)dot)[)\]] ?))+[A-Za-z]{2,}",
        ))
    });
    const FILE_EXTENSIONS: &str = "png jpg jpeg gif svg webp js css json tgz service socket timer target";
    if !["@", "%40", "\\u0040", "at)", "at]", "AT)", "AT]"].iter().any(|sign| text.contains(sign)) {
        return;
    }
    for found in ADDRESS.find_iter(text) {
        let (before, after) = (&text[..found.start()], &text[found.end()..]);
        let is_login = found.as_str().starts_with("git@")
            || ["://", "ssh ", "[redacted]"].iter().any(|prefix| before.ends_with(prefix))
            || after
                .strip_prefix(':')
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit() || "/~".contains(c)));
        let ending = found.as_str().rsplit('.').next().unwrap_or_default();
        if !is_login && !FILE_EXTENSIONS.split(' ').any(|extension| extension == ending) {
            // The `n` of an escaped line break and an opening quotation mark are not part of the address.
            let skipped = usize::from(before.ends_with('\\') || found.as_str().starts_with('\''));
            findings.push(PersonalDataMatch::new_probable(
                found.start() + skipped..found.end(),
                ValueKind::Email,
            ));
        }
    }
}

pub(super) fn find_ibans(tokens: &[ScannedToken<'_>], findings: &mut Vec<PersonalDataMatch>) {
    const MAX_GROUPS: usize = 9;
    for (index, first) in tokens.iter().enumerate() {
        let &[a, b, c, d, ..] = first.text.as_bytes() else { continue };
        if !(a.is_ascii_alphabetic() && b.is_ascii_alphabetic() && c.is_ascii_digit() && d.is_ascii_digit()) {
            continue;
        }
        let group_count =
            1 + tokens[index + 1..].iter().take(MAX_GROUPS).take_while(|it| it.before == " ").count();
        let join_groups = |count: usize| -> String {
            tokens[index..index + count].iter().flat_map(|group| group.text.split('-')).collect()
        };
        let valid_count =
            (1..=group_count).find(|&count| join_groups(count).to_uppercase().parse::<iban::Iban>().is_ok());
        // An IBAN with a typing error fails its checksum and still identifies the account.
        let is_group = |(offset, group): &(usize, &ScannedToken<'_>)| {
            group.count_digits() > 0 || *offset == 1 && group.text.len() == 4
        };
        let shaped_count = tokens[index..index + group_count].iter().enumerate().take_while(is_group).count();
        let shaped = join_groups(shaped_count);
        let has_shape = (15..=34).contains(&shaped.len())
            && shaped.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
            && shaped.bytes().filter(u8::is_ascii_digit).count() * 3 >= shaped.len() * 2;
        let count = valid_count.or(has_shape.then_some(shaped_count));
        findings.extend(count.map(|count| {
            PersonalDataMatch::new_probable(get_span(&tokens[index..index + count]), ValueKind::Iban)
        }));
    }
}

/// Finds phone numbers. If `is_message` is true, any 9 to 15 digits in groups count as a phone number.
pub(super) fn find_phone_numbers(
    tokens: &[ScannedToken<'_>],
    is_message: bool,
    findings: &mut Vec<PersonalDataMatch>,
) {
    let is_digit_group = |token: &ScannedToken<'_>| {
        token.text.bytes().all(|byte| byte.is_ascii_digit() || b"-./".contains(&byte))
    };
    let is_joined =
        |gap: &str| matches!(gap, " " | "\u{a0}" | ") " | " (" | ")" | "(" | ")-" | " - " | " / ");
    let mut index = 0;
    for groups in tokens.chunk_by(|a, b| is_digit_group(a) && is_digit_group(b) && is_joined(b.before)) {
        let (preceding, next) = (&tokens[index.max(4) - 4..index], tokens.get(index + groups.len()));
        index += groups.len();
        let (first, digit_count) = (&groups[0], groups.iter().map(ScannedToken::count_digits).sum::<usize>());
        if !is_digit_group(first)
            || !(7..=15).contains(&digit_count)
            || groups.iter().any(|it| parse_numeric_date(it.text).is_some())
        {
            continue;
        }
        let lengths: Vec<_> =
            groups.iter().flat_map(|it| it.text.split(['-', '.', '/'])).map(str::len).collect();
        let is_dotted = first.text.contains('.')
            && (lengths.len() == 2 || first.text.parse::<std::net::Ipv4Addr>().is_ok());
        let is_international =
            first.before.ends_with('+') && digit_count >= 8 && !first.text.starts_with('0');
        let is_national = first.text.starts_with('0')
            && digit_count >= 9
            && (is_message || lengths.len() > 1 && lengths[0] > 1);
        let is_north_american = lengths.ends_with(&[3, 3, 4])
            && digit_count <= 11
            && groups.iter().any(|it| !it.is_number() || it.before.contains('('));
        let is_labelled = preceding.iter().any(|label| label.is_one_of(PHONE_LABELS));
        let is_grouped = is_message
            && digit_count >= 8 + usize::from(lengths.len() == 2)
            && lengths.len() > 1
            && lengths[usize::from(first.after == " (")..].iter().all(|length| (2..=7).contains(length));
        if is_international
            || !is_amount(first, next)
                && !is_dotted
                && (is_national || is_north_american || is_labelled || is_grouped)
        {
            let span = get_span(groups);
            let has_opener = first.before.ends_with('+')
                || first.before.ends_with('(') && first.after.starts_with(')') && groups.len() > 1;
            findings.push(PersonalDataMatch::new_probable(
                span.start - usize::from(has_opener)..span.end,
                ValueKind::Phone,
            ));
        }
    }
}

/// Returns true if the number that starts with `first` has a currency or a unit. `next` is the token after
/// it.
pub(super) fn is_amount(first: &ScannedToken<'_>, next: Option<&ScannedToken<'_>>) -> bool {
    first.before.trim_end().ends_with(['$', '€', '£', '¥', '₹', '₽', '₩'])
        || first.before == ","
        || next.is_some_and(|next| {
            next.is_one_of(CURRENCIES) || next.before.trim_start().starts_with(['€', '%', '₽'])
        })
}

/// Finds dates after a label such as "born". If `record_year` is set, also finds dates at least
/// `MIN_AGE_YEARS` before it.
pub(super) fn find_birth_dates(
    tokens: &[ScannedToken<'_>],
    record_year: Option<i16>,
    findings: &mut Vec<PersonalDataMatch>,
) {
    for (index, token) in
        tokens.iter().enumerate().filter(|(_, token)| token.text.starts_with(|c: char| c.is_ascii_digit()))
    {
        let numeric = parse_numeric_date(token.text).map(|year| (index..index + 1, year));
        let Some((range, year)) = numeric.or_else(|| find_written_date(tokens, index)) else { continue };
        let is_labelled =
            tokens[range.start.max(4) - 4..range.start].iter().any(|it| it.is_one_of(BIRTH_LABELS));
        let mut span = get_span(&tokens[range.clone()]);
        span.end += if tokens.get(range.end).is_some_and(|next| next.text.starts_with('日')) {
            '日'.len_utf8()
        } else {
            0
        };
        if is_labelled {
            findings.push(PersonalDataMatch::new_certain(span, ValueKind::BirthDate));
        } else if record_year.is_some_and(|record_year| (1900..=record_year - MIN_AGE_YEARS).contains(&year))
        {
            findings.push(PersonalDataMatch::new_probable(span, ValueKind::BirthDate));
        }
    }
}

/// Returns the year of a date such as `14/03/1986` or `1986-03-14`. A two-digit year is returned unchanged.
pub(super) fn parse_numeric_date(text: &str) -> Option<i16> {
    let mut parts = text
        .split('T')
        .next()?
        .split(['/', '.', '-'])
        .map(|part| Some((part.parse::<i16>().ok()?, part.len())));
    let (Some(first), Some(middle), Some(last), None) =
        (parts.next()?, parts.next()?, parts.next()?, parts.next())
    else {
        return None;
    };
    let ((year, year_length), outer) = if first.1 == 4 { (first, last.0) } else { (last, first.0) };
    let is_valid = (1..=31).contains(&outer) && (1..=31).contains(&middle.0) && outer.min(middle.0) <= 12;
    (is_valid && (year_length == 2 || (1900..2200).contains(&year))).then_some(year)
}

/// Returns the token range and year of a date whose year is at `index`: `2 November 1979`, `May 3rd, 1980`,
/// `1979年11月2日`.
fn find_written_date(tokens: &[ScannedToken<'_>], index: usize) -> Option<(std::ops::Range<usize>, i16)> {
    let year = tokens[index].text.parse().ok().filter(|year| (1900..2200).contains(year))?;
    if let [_, year_sign, _, month_sign, _, ..] = &tokens[index..]
        && (year_sign.text, month_sign.text) == ("年", "月")
    {
        return Some((index..index + 5, year));
    }
    let is_day = |token: &ScannedToken<'_>| {
        let digits = token.text.trim_end_matches(char::is_alphabetic);
        token.text.len() <= digits.len() + 2 && digits.parse().is_ok_and(|day: u8| (1..=31).contains(&day))
    };
    let is_month =
        |token: &ScannedToken<'_>| token.text.len() >= 3 && token.text.chars().all(char::is_alphabetic);
    let is_particle = |token: &ScannedToken<'_>| token.text.len() == 2 && token.count_digits() == 0;
    let length = match &tokens[..index] {
        [.., day, month] if is_day(day) && is_month(month) => 2,
        [.., month, day]
            if is_day(day) && is_month(month) && (month.is_capitalised() || !day.is_number()) =>
        {
            2
        }
        [.., day, of, month] if is_day(day) && is_particle(of) && is_month(month) => 3,
        [.., day, of, month, also_of]
            if is_day(day) && is_particle(of) && is_month(month) && of.text == also_of.text =>
        {
            4
        }
        _ => return None,
    };
    Some((index - length..index + 1, year))
}
