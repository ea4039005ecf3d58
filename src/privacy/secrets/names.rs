//! Detects secrets by the name they are assigned to, such as `password` or `STRIPE_KEY_PROD`.

use std::ops::Range;

use super::{
    assignments::{self, AssignedValue, AssignmentSyntax, is_environment_variable},
    get_last_line, is_listed, is_word_char,
    values::{
        has_letter_and_digit, is_description, is_identifier, is_key_type, is_label, is_location, is_message,
        is_opaque, is_password_like, is_path, is_placeholder, is_plain_words, is_random_mixed_case,
        is_version, names_credential, split_name_parts,
    },
};
use crate::text::{take_last_bytes, truncate_bytes};

/// Every credential name contains one of these.
const KEYWORDS: [&str; 11] =
    ["pass", "pw", "secret", "token", "key", "auth", "cred", "psk", "kennwort", "senha", "contrasena"];
/// The maximum length of a name on each side of its keyword.
const MAX_AFFIX_BYTES: usize = 64;
/// A value is classified by a prefix of this length, so that a long run of names takes linear time.
const CLASSIFIED_BYTES: usize = 256;

/// Suffixes that select one of several credentials, as in `DB_PASSWORD_PROD`.
const VARIANT_SUFFIXES: &str = "prod production dev development staging stage test qa uat live local old \
                                new current previous confirm confirmation repeat again primary secondary \
                                backup admin root value plain plaintext raw string base b v ro rw";
/// Suffixes that name a property of a credential, as in `PASSWORD_MIN_LENGTH`.
const PROPERTY_SUFFIXES: &str = "file path dir url uri endpoint length len size count min max header name \
                                 names id ids type kind ttl expiry expires expiration timeout policy field \
                                 label hint hash hasher digest algorithm alg method format regex pattern \
                                 prompt ref arn prefix version error message at date fingerprint sha md \
                                 checksum usage param env";
/// Qualifiers that make a name an action, a flag or a reference, as in `resetPassword` and `existingSecret`.
const INDIRECT_QUALIFIERS: &str = "reset forgot forgotten change update show hide toggle invalid wrong \
                                   incorrect bad missing weak require requires required use has is no need \
                                   needs ask prompt enter allow validate verify check on get existing pull \
                                   tls err error";

/// How strongly a name implies that its value is a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
enum NameClass {
    /// Any literal value is a password.
    Password,
    /// Any literal value is a secret: `client_secret`, `api_key`.
    Secret,
    /// `pass` or `pw`, which have other meanings.
    Abbreviation,
    /// A password with an unknown suffix or an indirect qualifier. The value must resemble a password.
    Indirect,
    /// Any other token or key, which may belong to a parser or a table. The value must look
    /// machine-generated.
    Token,
    /// `key` alone, whose value is often a hash. The value must be random mixed-case text.
    BareKey,
}

/// Appends the range of each secret that is assigned to a credential name in `text` to `secrets`.
pub(super) fn find_assigned_secrets(text: &str, lowercase: &str, secrets: &mut Vec<Range<usize>>) {
    let present = KEYWORDS.iter().filter(|keyword| lowercase.contains(**keyword));
    let mut offsets: Vec<_> =
        present.flat_map(|keyword| lowercase.match_indices(keyword)).map(|(offset, _)| offset).collect();
    offsets.sort_unstable();
    let mut scanned_end = 0;
    for offset in offsets {
        if offset >= scanned_end {
            let name = find_enclosing_name(text, offset);
            let secret = find_secret(text, name.clone());
            scanned_end = secret.as_ref().map_or(name.end, |secret| secret.end);
            secrets.extend(secret);
        }
    }
}

fn find_enclosing_name(text: &str, offset: usize) -> Range<usize> {
    let is_name_char = |c| is_word_char(c) || c == '-' || c == '.';
    let (before, after) =
        (take_last_bytes(&text[..offset], MAX_AFFIX_BYTES), truncate_bytes(&text[offset..], MAX_AFFIX_BYTES));
    let mut start = offset - (before.len() - before.trim_end_matches(is_name_char).len());
    if start < offset && text[..start].ends_with('\\') && text[start..].starts_with(['n', 'r', 't']) {
        start += 1;
    }
    let suffix = &after[..after.find(|c| !is_name_char(c)).unwrap_or(after.len())];
    start..offset + suffix.trim_end_matches(['-', '.']).len()
}

fn find_secret(text: &str, name_range: Range<usize>) -> Option<Range<usize>> {
    let (before, name, after) =
        (&text[..name_range.start], &text[name_range.clone()], &text[name_range.end..]);
    let mut window_bytes = CLASSIFIED_BYTES;
    let mut assigned = assignments::parse_value(before, name, truncate_bytes(after, window_bytes))?;
    if assigned.value.len() < 4 || !is_secret(classify_name(before, name)?, before, name, &assigned) {
        return None;
    }
    // The value may continue past the window, and a line of a block may straddle its end.
    while window_bytes < after.len() && assigned.get_end() + CLASSIFIED_BYTES / 2 >= window_bytes {
        window_bytes *= 2;
        match assignments::parse_value(before, name, truncate_bytes(after, window_bytes)) {
            Some(longer) if longer.start == assigned.start && longer.get_end() >= assigned.get_end() => {
                assigned = longer;
            }
            _ => break,
        }
    }
    Some(name_range.end + assigned.start..name_range.end + assigned.get_end())
}

/// Classifies `name` by its last credential word and by the words on each side of that.
fn classify_name(before: &str, name: &str) -> Option<NameClass> {
    let words = split_name_parts(name);
    let preceding_word = take_last_bytes(before, 24)
        .strip_suffix(' ')
        .and_then(|rest| rest.rsplit(|c| !is_word_char(c)).next());
    let (index, class) = (0..words.len()).rev().find_map(|index| {
        let qualifier = index.checked_sub(1).map(|previous| words[previous]);
        Some((index, classify_word(words[index], qualifier, preceding_word.unwrap_or_default())?))
    })?;
    let (class, suffixes) = (class?, &words[index + 1..]);
    if suffixes.iter().any(|word| is_listed(PROPERTY_SUFFIXES, word)) {
        return None;
    }
    let is_indirect = !suffixes.iter().all(|word| is_listed(VARIANT_SUFFIXES, word))
        || words[index.saturating_sub(2)..index].iter().any(|word| is_listed(INDIRECT_QUALIFIERS, word));
    Some(match class {
        NameClass::Password if is_indirect => NameClass::Indirect,
        NameClass::Secret if is_indirect => NameClass::Token,
        NameClass::Abbreviation if is_indirect => return None,
        NameClass::Token if is_indirect => NameClass::BareKey,
        _ => class,
    })
}

/// Returns `None` if `word` is not a credential word, and `Some(None)` if its qualifier gives it another
/// meaning.
fn classify_word(word: &str, qualifier: Option<&str>, preceding_word: &str) -> Option<Option<NameClass>> {
    const ENDINGS: &str = "password passwd passphrase passwort kennwort senha contrasena pass pwd pw psk \
                           secret token key auth credential credentials creds";
    const PASSWORD_OWNERS: &str = "db pg smtp mail ftp ssh admin user root mysql redis proxy store key login";
    const TOKEN_OWNERS: &str = "access auth api refresh session bot private secret";
    const KEY_OWNERS: &str = "api access secret private account auth signing encryption master";
    const OTHER_KEYS: &str = "cache idempotency partition primary foreign public pub sort object s commit \
                              row host issue dedup file order routing websocket";
    let lowercase = word.to_ascii_lowercase();
    let ending = ENDINGS.split(' ').find(|ending| lowercase.ends_with(ending))?;
    let prefix = &lowercase[..lowercase.len() - ending.len()];
    let qualifier = if prefix.is_empty() { qualifier } else { Some(prefix) };
    let has_qualifier = |list| qualifier.is_some_and(|qualifier| is_listed(list, qualifier));
    let follows = |list| has_qualifier(list) || qualifier.is_none() && is_listed(list, preceding_word);
    let is_uppercase = is_environment_variable(word);
    Some(Some(match ending {
        "pass" | "pwd" | "pw" if has_qualifier(PASSWORD_OWNERS) => NameClass::Password,
        "key" if has_qualifier(KEY_OWNERS) => NameClass::Secret,
        "pass" | "pwd" | "pw" | "psk" | "key" | "auth" if !prefix.is_empty() => return None,
        "pass" if follows("first second third last final single multi boarding render") => return Some(None),
        "pass" | "pwd" | "pw" if is_uppercase && qualifier.is_some() => NameClass::Password,
        "pass" | "pwd" | "pw" | "psk" => NameClass::Abbreviation,
        "token" if follows("unexpected page next continuation pagination") => return Some(None),
        "token" if is_uppercase && qualifier.is_none() || has_qualifier(TOKEN_OWNERS) => NameClass::Secret,
        "key" if follows(OTHER_KEYS) => return Some(None),
        "key" if qualifier.is_none() && !follows(KEY_OWNERS) => NameClass::BareKey,
        "token" | "key" | "auth" | "credential" | "credentials" | "creds" => NameClass::Token,
        "secret" => NameClass::Secret,
        _ => NameClass::Password,
    }))
}

fn is_secret(class: NameClass, before: &str, name: &str, assigned: &AssignedValue<'_>) -> bool {
    let AssignedValue { value, syntax, .. } = *assigned;
    if is_placeholder(value) || is_non_secret_literal(name, value) || is_reference(before, name, assigned) {
        return false;
    }
    let is_literal =
        matches!(syntax, AssignmentSyntax::Quoted | AssignmentSyntax::Unspaced | AssignmentSyntax::Line);
    let is_generated = || is_opaque(value) && !is_location(value);
    match class {
        NameClass::Password | NameClass::Secret if is_literal => true,
        NameClass::Abbreviation if name.starts_with("PASS") && syntax != AssignmentSyntax::Unspaced => {
            // Test runners print `PASS: name`. A login has a user name nearby.
            let context = take_last_bytes(before, 80).to_ascii_lowercase();
            context.contains("user")
                && !context.contains("pass")
                && !value.starts_with("Test")
                && is_password_like(value)
        }
        NameClass::Abbreviation if syntax == AssignmentSyntax::Quoted && !name.contains('_') => {
            !value.contains(' ')
        }
        NameClass::Abbreviation
            if syntax == AssignmentSyntax::Unspaced && before.trim_end().ends_with(';') =>
        {
            true
        }
        NameClass::Password if syntax == AssignmentSyntax::Adjacent => {
            is_password_like(value) && !is_identifier(value)
        }
        NameClass::Secret | NameClass::Token if syntax == AssignmentSyntax::Adjacent => {
            is_random_mixed_case(value) || split_name_parts(name).len() > 1 && is_generated()
        }
        _ if syntax == AssignmentSyntax::Adjacent => false,
        NameClass::Password | NameClass::Abbreviation => is_password_like(value),
        NameClass::Indirect => is_password_like(value) && !value.contains('/'),
        NameClass::Secret => {
            is_generated() || value.len() >= 16 && is_password_like(value) && !is_identifier(value)
        }
        NameClass::Token => {
            let is_variable = syntax == AssignmentSyntax::Unspaced && is_environment_variable(name);
            let min_bytes = if name.ends_with("TOKEN") { 8 } else { 16 };
            is_generated() || is_variable && value.len() >= min_bytes && is_password_like(value)
        }
        NameClass::BareKey => {
            is_random_mixed_case(value) || (before.ends_with(['?', '&']) || name == "--key") && is_generated()
        }
    }
}

/// Returns true if `value` is a literal of another kind: a label, a message, a path, a version or a
/// constant's name.
fn is_non_secret_literal(name: &str, value: &str) -> bool {
    let (name_words, value_words) = (split_name_parts(name), split_name_parts(value));
    let is_in_name = |word: &&str| name_words.iter().any(|other| other.eq_ignore_ascii_case(word));
    let is_plain = value.chars().all(|c| c.is_ascii_alphabetic() || "_-./: ".contains(c));
    // `RESET_PASSWORD = "auth/RESET_PASSWORD"` and `DB_PASSWORD = "db.password"` repeat their names.
    let repeats_name = is_plain
        && (value_words.iter().all(is_in_name)
            || name_words.len() > 1
                && names_credential(value)
                && value_words.iter().filter(|word| is_in_name(word)).count() >= name_words.len())
        && !value_words.is_empty();
    let is_variable_name = value.contains('_')
        && is_environment_variable(value)
        && is_identifier(value)
        && names_credential(value);
    let is_passphrase = name.to_ascii_lowercase().ends_with("phrase");
    let is_token_index = name.to_ascii_lowercase().ends_with("token")
        && value.len() < 8
        && value.bytes().all(|b| b.is_ascii_digit());
    repeats_name
        || is_variable_name
        || is_token_index
        || is_label(value)
        || is_description(value)
        || is_version(value)
        || is_path(value)
        || value.contains("://") && !is_opaque(value)
        || !is_passphrase && is_message(value)
}

/// Returns true if an unquoted value is a variable or the name of a resource, as in
/// `password: hashedPassword`.
fn is_reference(before: &str, name: &str, assigned: &AssignedValue<'_>) -> bool {
    let AssignedValue { value, syntax, is_in_code, .. } = *assigned;
    let is_parameter = name.starts_with("--") || before.ends_with(['?', '&']);
    if syntax == AssignmentSyntax::Quoted
        || is_parameter
        || syntax == AssignmentSyntax::Unspaced && is_environment_variable(name) && !is_in_code
    {
        return false;
    }
    let is_name = value.chars().all(|c| is_word_char(c) || c == '.');
    let is_numbered_label = value.strip_suffix(|c: char| c.is_ascii_digit()).is_some_and(is_label);
    let is_resource_name = name.to_ascii_lowercase().ends_with("secret")
        && !is_environment_variable(name)
        && value.contains('-')
        && is_plain_words(value)
        && !get_last_line(before).is_empty();
    is_in_code && is_name && (!has_letter_and_digit(value) || is_identifier(value) || is_numbered_label)
        || (is_identifier(value) || is_resource_name) && names_credential(value)
        || is_key_type(value)
        || is_identifier(value) && value.contains('_') && is_environment_variable(value)
}
