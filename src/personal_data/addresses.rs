//! Detects postal addresses: a house number and a street, identified by a following postcode or by the street
//! type.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    PersonalDataMatch, ValueKind,
    tokens::{ScannedToken, get_span, has_line_break},
};
use crate::text::{compile_regex, stop_words::is_stop_word};

/// The maximum number of tokens from the start of an address to its postcode.
const MAX_STREET_TOKENS: usize = 10;
/// Street types that follow the street name. `LEADING_TYPES` precede it, and `TYPE_SUFFIXES` end a compound
/// name.
const TRAILING_TYPES: &str = "road rd street st avenue ave lane ln drive dr court ct close terrace \
                              crescent boulevard blvd way place square gardens row grove highway parkway \
                              mews straße strasse str allee weg";
const LEADING_TYPES: &str = "rue avenue boulevard impasse allée chemin quai calle avenida paseo plaza \
                             carrer rua travessa via viale piazza corso ul ulica";
const TYPE_SUFFIXES: [&str; 15] = [
    "straße", "strasse", "str", "weg", "gasse", "allee", "platz", "straat", "laan", "gracht", "gatan",
    "vägen", "gade", "veien", "katu",
];

/// Returns the token range of the address whose street name is at `name`, if a house number precedes or
/// follows it.
pub(super) fn extend_over_house_number(
    tokens: &[ScannedToken<'_>],
    name: Range<usize>,
) -> Option<Range<usize>> {
    let is_number = |token: &ScannedToken<'_>| {
        is_house_number(token) && token.count_digits() <= 3 || token.text.contains('/')
    };
    let is_joined = |token: &ScannedToken<'_>| matches!(token.before, " " | ", " | ". " | ":" | ".");
    let label_count = tokens[name.end..]
        .iter()
        .take(2)
        .take_while(|it| is_joined(it) && it.is_one_of("no nr cad sok д"))
        .count();
    let number_index = name.end + label_count;
    if tokens.get(number_index).is_some_and(|it| is_joined(it) && is_number(it) && it.count_digits() > 0) {
        return Some(name.start..extend_over_town(tokens, number_index + 1));
    }
    let number =
        tokens[..name.start].last().filter(|it| it.after == " " && it.before != " " && is_house_number(it));
    number.map(|_| name.start - 1..name.end)
}

/// Finds Chinese, Japanese and Korean addresses by the characters for administrative units.
pub(super) fn find_east_asian_addresses(text: &str, findings: &mut Vec<PersonalDataMatch>) {
    static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
        compile_regex(concat!(
            r"(?:〒[0-9-]{8} ?)?[一-鿿]{1,6}[都道府県省市][一-鿿]{1,10}[区市町村县路街][一-鿿]{0,10}(?:[0-9０-９]+[-−－丁目番地号栋单元室楼]*)+",
            r"|(?:[가-힣]+[시도구군] ){1,3}[가-힣0-9]+[로길동] [0-9-]+",
        ))
    });
    if text.contains(['区', '市', '県', '省', '구', '시']) {
        findings.extend(
            ADDRESS.find_iter(text).map(|it| PersonalDataMatch::new_probable(it.range(), ValueKind::Address)),
        );
    }
}

pub(super) fn find_addresses(tokens: &[ScannedToken<'_>], findings: &mut Vec<PersonalDataMatch>) {
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| token.count_digits() > 0) {
        let range = find_by_postcode(tokens, index)
            .or_else(|| is_house_number(token).then(|| find_by_street_type(tokens, index))?);
        findings.extend(
            range.map(|range| PersonalDataMatch::new_probable(get_span(&tokens[range]), ValueKind::Address)),
        );
    }
}

/// Returns the token range of the address whose postcode starts at `index`.
fn find_by_postcode(tokens: &[ScannedToken<'_>], index: usize) -> Option<Range<usize>> {
    let shapes: Vec<_> = tokens[index..].iter().take(2).map(|token| get_shape(token.text)).collect();
    let second_shape = shapes.get(1).filter(|_| tokens[index].after == " ").map_or("", String::as_str);
    // British and Canadian postcodes have a distinctive format. Other postcodes require a preceding street.
    let (length, is_distinctive) = match (shapes[0].as_str(), second_shape) {
        ("A9" | "A99" | "AA9" | "AA99" | "A9A" | "AA9A", "9AA") | ("A9A", "9A9") => (2, true),
        ("9999", "AA") | ("999", "99") => (2, false),
        (
            "9999" | "99999" | "999999" | "9999AA" | "99-999" | "9999-999" | "99999-999" | "99999-9999"
            | "999-9999",
            _,
        ) => (1, false),
        _ => return None,
    };
    let town_length = tokens[index + length..]
        .iter()
        .take(2)
        .take_while(|it| it.before == " " && it.is_capitalised())
        .count();
    let is_separator = |gap: &str| gap.contains(',') || has_line_break(gap);
    let end = index + length + if is_distinctive { 0 } else { town_length };
    let follows_town = tokens[index].before == " "
        && tokens[index.max(3) - 3..index]
            .iter()
            .rev()
            .take_while(|it| it.text.starts_with(char::is_uppercase))
            .any(|it| is_separator(it.before));
    let is_year = tokens[index].text.parse().is_ok_and(|number: u16| (1900..2100).contains(&number));
    let precedes_town = town_length > 0
        && (is_separator(tokens[index].before) || index > 0 && is_house_number(&tokens[index - 1]));
    let has_town = precedes_town
        && !(is_year
            && length == 1
            && index > 1
            && tokens[index - 2].is_capitalised()
            && tokens[index].text.starts_with("20"))
        || follows_town && !is_year;
    let start = (is_distinctive || has_town).then(|| find_street_start(tokens, index)).flatten();
    start.or(is_distinctive.then_some(index)).map(|start| start..end)
}

/// Returns the index of the first token of the street before the postcode at `postcode_index`.
fn find_street_start(tokens: &[ScannedToken<'_>], postcode_index: usize) -> Option<usize> {
    let is_inside = |index: &usize| {
        let (token, gap) = (&tokens[*index], tokens[*index].after.trim_matches([' ', '\r']));
        let is_abbreviation = gap.starts_with('.')
            && (token.text.len() <= 4 && token.count_digits() == 0 || token.text.ends_with("str"));
        matches!(gap, "" | "," | "\n" | "\\n" | ",\n" | "-" | "#" | "°") || is_abbreviation && gap.len() <= 2
    };
    let (mut number_index, mut lowercase_run) = (None, 0);
    for index in
        (postcode_index.saturating_sub(MAX_STREET_TOKENS)..postcode_index).rev().take_while(is_inside)
    {
        lowercase_run =
            if tokens[index].text.starts_with(char::is_lowercase) { lowercase_run + 1 } else { 0 };
        let is_above_street = number_index.is_some() && has_line_break(tokens[index].after);
        if is_above_street || lowercase_run > if number_index.is_some() { 1 } else { 4 } {
            break;
        }
        number_index = if is_house_number(&tokens[index]) { Some(index) } else { number_index };
    }
    let number_index = number_index?;
    let precedes_street = tokens[number_index].after == " " && number_index + 1 < postcode_index;
    let start = if precedes_street { number_index } else { extend_over_name(tokens, number_index) };
    tokens[start..postcode_index].iter().any(ScannedToken::is_capitalised).then_some(start)
}

/// Returns the index at which the street name before the house number at `number_index` starts.
fn extend_over_name(tokens: &[ScannedToken<'_>], number_index: usize) -> usize {
    let mut start = number_index;
    for index in (number_index.saturating_sub(6)..number_index).rev() {
        let token = &tokens[index];
        let is_joined = token.after == " "
            || index + 1 == number_index && matches!(token.after, ", " | ". " | ". No " | ".");
        if !is_joined
            || !token.is_capitalised()
                && !token.is_one_of(LEADING_TYPES)
                && !token.is_one_of("de del des la las los dei di da do van der")
        {
            break;
        }
        start = if token.is_capitalised() || token.is_one_of(LEADING_TYPES) { index } else { start };
    }
    start
}

/// Returns the token range of the street whose house number is at `index`, including a following town.
fn find_by_street_type(tokens: &[ScannedToken<'_>], index: usize) -> Option<Range<usize>> {
    let following: Vec<_> =
        tokens[index + 1..].iter().take(6).take_while(|token| token.before == " ").collect();
    let name_length = following
        .iter()
        .take_while(|token| token.text.starts_with(|c: char| c.is_uppercase() || c.is_numeric()))
        .count();
    let trailing_type = (1..name_length).rfind(|&offset| following[offset].is_one_of(TRAILING_TYPES));
    let leading_type =
        following.iter().take(2).position(|token| token.is_one_of(LEADING_TYPES) && token.text != "via");
    let name_start = extend_over_name(tokens, index);
    let has_type = |token: &ScannedToken<'_>| {
        let is_compound = TYPE_SUFFIXES
            .iter()
            .any(|suffix| token.text.len() > suffix.len() && token.text.ends_with(suffix));
        token.is_capitalised()
            && (is_compound
                || token.is_one_of(LEADING_TYPES) && name_start + 1 < index
                || token.is_one_of("straße strasse str allee weg"))
    };
    // In lower-case text, only street types that are not common words are accepted.
    let lowercase_type =
        following.iter().take(4).position(|token| token.is_one_of("road rd street st avenue ave blvd cres"));
    let trailing_type = trailing_type.or(lowercase_type.filter(|&offset| {
        offset > 0 && following[..offset].iter().all(|word| !is_stop_word(&word.text.to_lowercase()))
    }));
    let range = match (trailing_type, leading_type) {
        _ if index > 1 && tokens[index - 1].is_one_of("box") && tokens[index - 2].is_one_of("po p.o") => {
            index - 2..index + 1
        }
        _ if index > 0 && tokens[index - 1].is_one_of("postfach apt") => index - 1..index + 1,
        (Some(offset), _) => index..index + offset + 2,
        (_, Some(_)) => index..index + 2 + following.iter().rposition(|token| token.is_capitalised())?,
        _ if tokens[name_start..index].iter().any(has_type) => name_start..index + 1,
        _ => return None,
    };
    Some(range.start..extend_over_town(tokens, range.end))
}

/// Returns the end index of the unit, town and postcode that follow a street whose end index is `end`.
fn extend_over_town(tokens: &[ScannedToken<'_>], end: usize) -> usize {
    let is_part = |it: &&ScannedToken<'_>| {
        matches!(it.before, " " | ", ") && (it.is_capitalised() || it.count_digits() > 0)
    };
    let is_postcode = |it: &ScannedToken<'_>| it.is_number() && (4..=6).contains(&it.text.len());
    let has_town = tokens.get(end).is_some_and(|town| town.before == ", " && town.is_capitalised());
    end + tokens[end..]
        .iter()
        .take(4)
        .take_while(is_part)
        .position(is_postcode)
        .map_or(usize::from(has_town), |it| it + 1)
}

/// Returns true if `token` has the form of a house number, such as `14`, `27a`, `5/7` or `2º`.
fn is_house_number(token: &ScannedToken<'_>) -> bool {
    let digit_count = token.text.bytes().take_while(u8::is_ascii_digit).count();
    let suffix = &token.text[digit_count..];
    (1..=5).contains(&digit_count)
        && (suffix.chars().count() <= 1 || suffix.starts_with(['/', '-']) && suffix.len() <= 4)
}

/// Returns `text` with each digit replaced by `9` and each capital letter by `A`, or an empty string if it is
/// too long for a postcode.
fn get_shape(text: &str) -> String {
    let classify = |c: char| match c {
        '0'..='9' => '9',
        'A'..='Z' => 'A',
        other => other,
    };
    if text.len() <= 10 { text.chars().map(classify).collect() } else { String::new() }
}
