//! Masks one customer's personal data in the text that is served for another.
//!
//! [`RecordScan`] finds a record's personal values by format (`formats`, `addresses`), by field name
//! (`fields`), by position (`names`, `signatures`) and by rarity (`lexicon`, `identifiers`). [`OutputFilter`]
//! replaces them with typed placeholders, except those that the current task contains and those that recur
//! for many customers.
//!
//! The store indexes a record by [`RecordScan::list_value_keys`], so a change in detection needs a new
//! `DERIVED_TABLES_VERSION`.

mod addresses;
mod customer;
mod fields;
mod filter;
mod formats;
mod identifiers;
mod lexicon;
mod names;
mod replacer;
mod scan;
mod signatures;
#[cfg(test)]
mod tests;
mod tokens;
mod value;

use std::{borrow::Cow, ops::Range};

pub(crate) use filter::{IdentifierMask, OutputFilter};
pub(crate) use scan::RecordScan;
pub(crate) use value::CustomerCount;

/// The type of a personal value. Where two findings overlap, the earlier variant determines the placeholder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ValueKind {
    Signature,
    Email,
    Iban,
    Address,
    BirthDate,
    Phone,
    Identifier,
    Name,
}

/// The placeholder of each [`ValueKind`], in the order of its variants.
pub(crate) const PLACEHOLDERS: [&str; 8] =
    ["[signature]", "[e-mail]", "[iban]", "[address]", "[date-of-birth]", "[phone]", "[id]", "[name]"];

impl ValueKind {
    fn get_placeholder(self) -> &'static str {
        PLACEHOLDERS[self as usize]
    }
}

/// A detector's confidence that a value is personal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum DetectionConfidence {
    /// Capitalised words, which are a name if one of them is part of some customer's name in the project.
    Possible,
    /// Personal unless it recurs for many customers.
    Probable,
    /// Identified as the customer's by its position, regardless of how many other customers have it.
    Certain,
}

/// One personal value in a text.
#[derive(Clone, Debug, PartialEq)]
struct PersonalDataMatch {
    span: Range<usize>,
    kind: ValueKind,
    confidence: DetectionConfidence,
}

impl PersonalDataMatch {
    fn new_certain(span: Range<usize>, kind: ValueKind) -> Self {
        Self { span, kind, confidence: DetectionConfidence::Certain }
    }

    fn new_probable(span: Range<usize>, kind: ValueKind) -> Self {
        Self { span, kind, confidence: DetectionConfidence::Probable }
    }
}

/// Returns `sentence` without its e-mail addresses, IBANs, phone numbers, postal addresses and labelled dates
/// of birth.
pub(crate) fn remove_contacts(sentence: &str) -> Cow<'_, str> {
    if !sentence.contains(|c: char| c.is_ascii_digit() || c == '@') {
        return Cow::Borrowed(sentence);
    }
    let mut findings = Vec::new();
    find_formatted_values(sentence, &tokens::split_tokens(sentence), true, None, &mut findings);
    findings.sort_by_key(|finding| finding.span.start);
    let (mut kept, mut copied_end) = (String::new(), 0);
    for PersonalDataMatch { span, .. } in findings {
        kept += sentence.get(copied_end..span.start).unwrap_or_default();
        copied_end = copied_end.max(span.end);
    }
    Cow::Owned(kept + &sentence[copied_end..])
}

fn find_formatted_values(
    text: &str,
    tokens: &[tokens::ScannedToken<'_>],
    is_message: bool,
    record_year: Option<i16>,
    findings: &mut Vec<PersonalDataMatch>,
) {
    formats::find_email_addresses(text, findings);
    formats::find_ibans(tokens, findings);
    formats::find_phone_numbers(tokens, is_message, findings);
    formats::find_birth_dates(tokens, record_year, findings);
    addresses::find_addresses(tokens, findings);
    addresses::find_east_asian_addresses(text, findings);
}

/// Returns the placeholders that replace masked, redacted or invalid UTF-8 values.
pub(crate) fn list_placeholders() -> impl Iterator<Item = &'static str> {
    PLACEHOLDERS.into_iter().chain(["[redacted]", "\u{fffd}"])
}
