//! Detects personal values by their field name, in JSON, XML, query strings, forms and tables.

use super::{
    DetectionConfidence, PersonalDataMatch, ValueKind,
    lexicon::WordClass,
    tokens::{ScannedToken, has_line_break, split_tokens},
};
use crate::text::tokenizer::split_identifiers;

/// The maximum length of a field's value.
const MAX_VALUE_BYTES: usize = 160;
/// Nouns for a person. In a field name, they show that `name` refers to a person's name.
const PERSON_NOUNS: &str = "first last given family middle full maiden sur customer client passenger \
                            passengers guest patient holder cardholder recipient consignee contact \
                            requester member buyer sender guardian kunde cliente";
pub(super) const NAME_FIELDS: &str = "firstname lastname fullname fname lname surname forename vorname nachname prénom prenom apellido \
     apellidos cognome";
/// Fields whose value may be the name of a person or of a thing.
const AMBIGUOUS_NAME_FIELDS: &str = "name nm nom nombre nome naam";
const ADDRESS_FIELDS: &str = "address street strt zip zipcode postcode postal line1 line2 adresse \
                              anschrift strasse straße plz dirección direccion indirizzo adres morada адрес \
                              адреса 住所 地址 주소";
const COORDINATE_FIELDS: &str = "lat lng lon latitude longitude";
const PHONE_FIELDS: &str = "phone telephone tel mobile mob msisdn telefon téléphone teléfono telefono";
const BIRTH_FIELDS: &str = "dob born birth birthday birthdate geburtsdatum naissance nacimiento nascita";

/// Returns the kind of personal value that `key`, a word of a field name or a question, denotes.
pub(super) fn get_field_kind(key: &ScannedToken<'_>) -> Option<ValueKind> {
    let is_postal =
        !has_identifier_part(key, "ip mac email mail bind listen server host remote local memory file");
    match () {
        () if has_identifier_part(key, BIRTH_FIELDS) => Some(ValueKind::BirthDate),
        () if has_identifier_part(key, PHONE_FIELDS) => Some(ValueKind::Phone),
        () if has_identifier_part(key, ADDRESS_FIELDS) && is_postal || key.is_one_of(COORDINATE_FIELDS) => {
            Some(ValueKind::Address)
        }
        () if has_identifier_part(key, NAME_FIELDS) || has_identifier_part(key, AMBIGUOUS_NAME_FIELDS) => {
            Some(ValueKind::Name)
        }
        () => None,
    }
}

fn has_identifier_part(token: &ScannedToken<'_>, words: &str) -> bool {
    let is_listed = |piece: &str| {
        ScannedToken { text: piece.trim_end_matches(char::is_numeric), ..*token }.is_one_of(words)
    };
    token.text.len() <= 40 && (token.is_one_of(words) || split_identifiers(token.text).any(is_listed))
}

pub(super) fn find_field_values(
    text: &str,
    tokens: &[ScannedToken<'_>],
    findings: &mut Vec<PersonalDataMatch>,
) {
    for (index, key) in tokens.iter().enumerate() {
        let separator = key.after.trim_start_matches(['"', '\'', '\\', '*', ' ']);
        let is_key = separator.starts_with([':', '=', '：'])
            && !separator.starts_with("::")
            && !separator.starts_with("==")
            || key.after == ">" && key.before.ends_with('<');
        findings.extend(is_key.then(|| find_field_value(text, tokens, index)).flatten());
    }
    find_table_cells(text, findings);
}

/// Returns the value of the field whose name ends at token `index`, if the name denotes personal data.
fn find_field_value(text: &str, tokens: &[ScannedToken<'_>], index: usize) -> Option<PersonalDataMatch> {
    let key = &tokens[index];
    let value = tokens
        .get(index + 1)
        .filter(|it| !has_line_break(it.before) && !it.before.contains(['{', ',', '<']))?;
    let is_quoted = value.before.trim_end_matches(['+', '(', '#']).ends_with(['"', '\'']);
    let rest = &text[value.start..text.floor_char_boundary(value.start + MAX_VALUE_BYTES)];
    let is_end = |c: char| {
        "\n\"\\&;}|<。".contains(c)
            || if is_quoted { c == '\'' && value.before.contains('\'') } else { c == ')' }
    };
    let mut value_text = rest.split(is_end).next()?;
    if !is_quoted {
        // A full stop after a short word ends an abbreviation, as in `ul. Długa`.
        let ends_sentence = |&(end, _): &(usize, &str)| {
            value_text[..end]
                .rsplit(' ')
                .next()
                .is_some_and(|word| word.chars().count() > 3 || word.contains(char::is_numeric))
        };
        let end = value_text.match_indices(". ").find(ends_sentence).map_or(value_text.len(), |(end, _)| end);
        value_text = value_text[..end].trim_end_matches(['.', ' ', '\r', ',', '*']);
    }
    let is_qualified = tokens[..index].last().is_some_and(|it| it.after == " " && it.is_one_of(PERSON_NOUNS));
    // A person's record has a contact field near the name. A product or a workflow step does not.
    let has_contact = || {
        let neighbours = &tokens[index.saturating_sub(12)..tokens.len().min(index + 16)];
        neighbours.iter().any(|it| it.is_one_of("email e-mail phone dob address"))
    };
    KeyValueField { key, value: value_text, start: value.start, is_delimited: is_quoted, is_qualified }
        .find_value(has_contact)
}

/// Finds the cells under personal column names, in CSV, TSV and tables drawn with `|`.
fn find_table_cells(text: &str, findings: &mut Vec<PersonalDataMatch>) {
    let (mut header, mut line_end) = (None::<(char, Vec<Option<ScannedToken<'_>>>)>, 0);
    for line in text.split_inclusive('\n') {
        let mut start = line_end;
        line_end += line.len();
        match header.as_ref().filter(|(delimiter, keys)| line.split(*delimiter).count() == keys.len()) {
            Some((delimiter, keys)) => {
                let personal_count = keys.iter().flatten().count();
                for (cell, key) in line.split(*delimiter).zip(keys) {
                    let value = cell.trim_start_matches([' ', '"']);
                    let (value, value_start) =
                        (value.trim_end_matches([' ', '"', '\r', '\n']), start + cell.len() - value.len());
                    start += cell.len() + 1;
                    let Some(key) = key else { continue };
                    let field = KeyValueField {
                        key,
                        value,
                        start: value_start,
                        is_delimited: true,
                        is_qualified: false,
                    };
                    findings.extend(field.find_value(|| personal_count > 1));
                }
            }
            // A separator line under the header may use characters other than the delimiter.
            None if line.contains(char::is_alphanumeric) => header = parse_header(line),
            None => {}
        }
    }
}

/// Returns the delimiter of `line` and, for each column, the word that marks it as personal. Returns `None`
/// if `line` is not a header with such a column.
fn parse_header(line: &str) -> Option<(char, Vec<Option<ScannedToken<'_>>>)> {
    let delimiter = ['|', '\t', ';', ','].into_iter().find(|&delimiter| line.contains(delimiter))?;
    let is_column_name = |cell: &str| cell.split_whitespace().count() <= 3 && !cell.contains([':', '=', '(']);
    if !line.split(delimiter).all(is_column_name) {
        return None;
    }
    let is_personal =
        |word: &ScannedToken<'_>| get_field_kind(word).is_some() || word.is_one_of(PERSON_NOUNS);
    let keys: Vec<_> =
        line.split(delimiter).map(|cell| split_tokens(cell).into_iter().find(is_personal)).collect();
    keys.iter().any(Option::is_some).then_some((delimiter, keys))
}

struct KeyValueField<'a> {
    key: &'a ScannedToken<'a>,
    value: &'a str,
    /// The byte offset of `value`.
    start: usize,
    /// True if quotation marks or a table cell show where `value` ends.
    is_delimited: bool,
    /// True if a noun for a person precedes `key`, as in `Customer name:`.
    is_qualified: bool,
}

impl KeyValueField<'_> {
    fn find_value(&self, has_contact: impl FnOnce() -> bool) -> Option<PersonalDataMatch> {
        let Self { key, value, start, .. } = *self;
        let digit_count = value.bytes().filter(u8::is_ascii_digit).count();
        match get_field_kind(key) {
            Some(kind @ ValueKind::BirthDate) if digit_count >= 4 => {
                Some(PersonalDataMatch::new_certain(start..start + value.split(", ").next()?.len(), kind))
            }
            Some(kind @ ValueKind::Phone) if digit_count >= 7 => {
                let number =
                    value.split(char::is_alphabetic).next()?.trim_end_matches(|c: char| !c.is_ascii_digit());
                (number.len() >= 7)
                    .then(|| PersonalDataMatch::new_probable(start..start + number.len(), kind))
            }
            Some(kind @ ValueKind::Address) => {
                let is_postal = value.contains(' ') && value.contains(char::is_uppercase)
                    || !value.is_ascii() && digit_count > 0
                    || !has_identifier_part(key, "address")
                        && digit_count >= 4
                        && !value.contains(' ')
                        && value.contains('.') == key.is_one_of(COORDINATE_FIELDS);
                is_postal.then(|| PersonalDataMatch::new_probable(start..start + value.len(), kind))
            }
            Some(ValueKind::Name) => self.find_name(true, has_contact),
            _ if key.is_one_of(PERSON_NOUNS) => self.find_name(false, has_contact),
            _ => None,
        }
    }

    fn find_name(&self, has_name_key: bool, has_contact: impl FnOnce() -> bool) -> Option<PersonalDataMatch> {
        let words = split_tokens(self.value);
        let is_name_word = |word: &&ScannedToken<'_>| {
            word.count_digits() == 0
                && !word.text.starts_with(char::is_lowercase)
                && matches!(word.before, "" | " ")
        };
        let words = match self.is_delimited {
            true => &words[..],
            false => &words[..words.iter().take_while(is_name_word).count()],
        };
        let (end, class) = (words.last()?.end(), words.iter().map(ScannedToken::classify).max()?);
        let is_title_case = words.iter().all(|word| !word.text.starts_with(char::is_lowercase));
        let is_of_person = self.is_qualified || has_identifier_part(self.key, PERSON_NOUNS);
        let confidence = match () {
            () if words.iter().any(|word| word.count_digits() > 0) => return None,
            () if has_identifier_part(self.key, NAME_FIELDS) || has_name_key && is_of_person => {
                DetectionConfidence::Certain
            }
            () if !is_title_case || words.len() > 4 => return None,
            () if is_of_person && class >= WordClass::Proper => DetectionConfidence::Certain,
            () if words.len() < 2 || !self.key.is_one_of(AMBIGUOUS_NAME_FIELDS) && !is_of_person => {
                return None;
            }
            // A form line such as `Name: Mark Price` contains only the name.
            () if !self.is_delimited && self.key.is_capitalised() && end == self.value.len() => {
                DetectionConfidence::Probable
            }
            () if class > WordClass::Common && has_contact() => DetectionConfidence::Probable,
            () => return None,
        };
        Some(PersonalDataMatch { span: self.start..self.start + end, kind: ValueKind::Name, confidence })
    }
}
