//! Classifies a value: random token, password, placeholder, message, identifier or expression.

use super::{REDACTED, is_listed, is_word_char, prose::is_password_keyword};

/// Words that denote a credential. A value made of these is a name or a label.
const CREDENTIAL_WORDS: &str = "password passwords passwd pass pwd pw passphrase secret secrets token key \
                                apikey credential credentials creds auth hash hashed";

/// Splits an identifier at separators, case changes and digits: `dbPassword2` gives `db` and `Password`.
pub(super) fn split_name_parts(identifier: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for part in identifier.split(|c: char| !c.is_ascii_alphabetic()).filter(|part| !part.is_empty()) {
        let (bytes, mut start) = (part.as_bytes(), 0);
        for index in 1..bytes.len() {
            let ends_acronym = bytes.get(index + 1).is_some_and(u8::is_ascii_lowercase);
            if bytes[index].is_ascii_uppercase() && (bytes[index - 1].is_ascii_lowercase() || ends_acronym) {
                words.push(&part[start..index]);
                start = index;
            }
        }
        words.push(&part[start..]);
    }
    words
}

/// Returns true if `token` is only lower-case words, as in `sk-learn-compatible-estimator`.
pub(super) fn is_words(token: &str) -> bool {
    token.split(['-', '_', '.']).all(|word| word.len() < 16 && word.bytes().all(|b| b.is_ascii_lowercase()))
}

/// Returns true if `token` is only words, each in lower case, capitalised or in upper case.
pub(super) fn is_plain_words(token: &str) -> bool {
    token.split(['-', '_', '.', '/']).all(|word| {
        let uncapitalised = word.strip_prefix(|c: char| c.is_ascii_uppercase()).unwrap_or(word);
        word.len() < 16 && (is_words(uncapitalised) || word.bytes().all(|b| b.is_ascii_uppercase()))
    })
}

pub(super) fn has_letter_and_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit()) && value.contains(char::is_alphabetic)
}

/// Returns true if `value` has at least 16 bytes and a part that looks machine-generated. Returns false for
/// `my-app-settings-v2`.
pub(super) fn is_opaque(value: &str) -> bool {
    let is_generated = |part: &str| {
        // Words in an identifier average more than three letters, and runs of random letters fewer.
        let has_short_words = || split_name_parts(part).len() * 7 > part.len() * 2;
        let is_single_case = || !part.contains(char::is_uppercase) || !part.contains(char::is_lowercase);
        match count_digit_runs(part) {
            0 => part.len() >= 16 && has_short_words(),
            1 => part.len() >= 16 && has_letter_and_digit(part) && (is_single_case() || has_short_words()),
            2 => part.len() >= 8 && (is_single_case() || split_name_parts(part).len() * 5 > part.len()),
            _ => part.len() >= 8,
        }
    };
    value.len() >= 16
        && !value.contains(' ')
        && value.split(|c: char| !c.is_ascii_alphanumeric()).any(is_generated)
}

/// Returns true if `value` is random base62 or base64 text. Hexadecimal hashes and UUIDs are not.
pub(super) fn is_random_mixed_case(value: &str) -> bool {
    let uppercase_count = value.bytes().filter(u8::is_ascii_uppercase).count();
    value.len() >= 20
        && (value.len() / 6..=value.len() * 3 / 4).contains(&uppercase_count)
        && value.bytes().all(|b| b.is_ascii_alphanumeric() || b"+/=_-".contains(&b))
        && is_opaque(value)
}

/// Returns true if `value` mixes letters with digits or symbols and is not a technical term, path or address.
pub(super) fn is_password_like(value: &str) -> bool {
    const TECHNICAL_WORDS: &str = "base b sha md utf aes rsa des rc hmac pbkdf argon id i d bcrypt scrypt \
                                   scram pkcs x oauth ntlm v wpa tls ssl iso latin ascii ipv http fa bit \
                                   bits byte bytes char chars character characters digit digits day days \
                                   hour hours min minutes encoded encrypted hashed hash le be cbc gcm ed u \
                                   int uint rfc pep cve stellig";
    let has_symbol = value.trim_end_matches(['!', '*']).contains(['!', '@', '#', '$', '%', '^', '&', '*']);
    (6..=128).contains(&value.len())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && (has_letter_and_digit(value) || has_symbol && value.starts_with(char::is_alphabetic))
        && !value.contains(|c: char| c.is_whitespace() || c == '`')
        && !split_name_parts(value).iter().all(|word| is_listed(TECHNICAL_WORDS, word))
        && !(is_placeholder(value) || is_location(value) || is_version(value) || is_timestamp(value))
}

fn count_digit_runs(word: &str) -> usize {
    word.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty()).count()
}

/// Returns true if `value` refers to a secret that is stored elsewhere, or masks one.
pub(super) fn is_placeholder(value: &str) -> bool {
    let is_variable = |name: &str| name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
    let is_parameter = |name: &str| {
        let identifier = name.split(['.', '-', '[', ':', '(']).next().unwrap_or(name);
        is_variable(name)
            || identifier.chars().all(is_word_char)
                && (is_identifier(identifier)
                    || is_label(identifier)
                    || identifier.len() < name.len() && is_words(identifier))
    };
    let strip_pair = |open, close| value.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
    let is_mask = |rest: &str| rest.chars().all(|c| "*xX.•…_-#?:".contains(c));
    value.strip_prefix(['$', ':', '@']).is_some_and(is_parameter)
        || ["${", "$(", "#{", "%{", "{{", "%(", "%s", "(%", "\\("]
            .iter()
            .any(|opener| value.starts_with(opener))
        || ["${", "{{", "{%"].iter().any(|opener| value.contains(opener))
        || strip_pair('%', '%')
            .or(strip_pair('[', ']'))
            .is_some_and(|name| is_variable(name) || is_label(name))
        || value.starts_with(['=', '{', '<'])
        || value.contains(REDACTED)
        || is_mask(value.rsplit(['-', '_']).next().filter(|last| last.len() >= 3).unwrap_or(value))
        || value.ends_with("...")
        || is_listed("none null nil true false undefined redacted", value)
}

/// Returns true if `value` only names a credential: `password`, `X-Api-Key`, `your_token_here`,
/// `Mot de passe`.
pub(super) fn is_label(value: &str) -> bool {
    const MODIFIERS: &str = "your the a here api access client private user username db database new old \
                             current confirm x id name value bearer refresh session enter insert replace \
                             with goes app account proxy";
    let words = split_name_parts(value);
    let is_credential = |word: &&str| is_listed(CREDENTIAL_WORDS, word);
    let is_plain = value.chars().all(|c| c.is_ascii_alphabetic() || " _-.:".contains(c));
    is_password_keyword(value.trim_end_matches([':', ' ']))
        || is_plain
            && value != "secret"
            && words.iter().any(is_credential)
            && (words[0].eq_ignore_ascii_case("your")
                || words.iter().all(|word| is_credential(word) || is_listed(MODIFIERS, word)))
}

/// Returns true if `value` is a multi-word identifier in camel case or snake case, such as `hashedPassword2`.
pub(super) fn is_identifier(value: &str) -> bool {
    let has_plain_number = || {
        let rest = value.trim_start_matches(|c: char| !c.is_ascii_digit());
        let following = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = &rest[..rest.len() - following.len()];
        (number.len() <= 1 || is_listed("16 32 64 128 256 512", number))
            && !following.starts_with(char::is_lowercase)
            && count_digit_runs(following) == 0
    };
    value.chars().all(is_word_char)
        && !value.starts_with(|c: char| c.is_ascii_digit())
        && (split_name_parts(value).len() > 1 || value.starts_with('_'))
        && has_plain_number()
        // `Maple7Harbor` has the shape of a type name, but is far more often a password.
        && !(value.starts_with(char::is_uppercase) && !value.contains('_') && has_letter_and_digit(value))
        && !is_opaque(value)
}

/// Returns true if `value` has a word that denotes a credential and none that is typical of a weak password.
pub(super) fn names_credential(value: &str) -> bool {
    let words = split_name_parts(value);
    words.iter().any(|word| is_listed(CREDENTIAL_WORDS, word))
        && !words.iter().any(|word| is_listed("my super top very strong secure change changeme not", word))
}

/// Returns true if `value` names a key type or a function for one, such as `Ed25519PrivateKey`.
pub(super) fn is_key_type(value: &str) -> bool {
    ["PrivateKey", "PublicKey", "_private_key", "_public_key"].iter().any(|part| value.contains(part))
}

pub(super) fn is_path(value: &str) -> bool {
    let is_unix_path = value
        .trim_start_matches(['~', '.'])
        .strip_prefix('/')
        .is_some_and(|rest| !is_opaque(rest) && (rest.contains(['/', '.']) || is_plain_words(rest)));
    is_unix_path && value.chars().all(|c| is_word_char(c) || "/.-~ :{}".contains(c))
        || value.get(1..3) == Some(":\\")
}

/// Returns true if `value` is a path, a file name, a URL or an e-mail address.
pub(super) fn is_location(value: &str) -> bool {
    const EXTENSIONS: &str = "py js ts tsx jsx rs go rb php java c h sh md txt html json yml yaml toml xml \
                              conf cfg ini env pem crt log sql";
    let (stem, extension) = value.rsplit_once('.').unwrap_or_default();
    let is_address = stem.contains('@') && extension.len() >= 2 && is_words(extension);
    is_path(value)
        || value.contains("://")
        || value.starts_with("arn:")
        || is_address
        || is_listed(EXTENSIONS, extension)
}

/// Returns true if `value` is a version or a version range, such as `^4.0.1` or `>=2.1 <3`.
pub(super) fn is_version(value: &str) -> bool {
    let number =
        value.trim_start_matches("workspace:").trim_start_matches(['^', '~', '>', '<', '=', 'v', ' ']);
    let mut parts = number.split(['.', '-', '+', ' ', ',']);
    let is_component =
        |part: &str| (1..=3).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit() || b == b'x');
    number.contains('.') && parts.next().is_some_and(is_component) && parts.next().is_some_and(is_component)
}

fn is_timestamp(value: &str) -> bool {
    value.contains(['-', ':']) && value.bytes().all(|b| b.is_ascii_digit() || b"-:.+TZ".contains(&b))
}

/// Returns true if `value` is a type name or a status, as in `password: required`.
pub(super) fn is_description(value: &str) -> bool {
    const WORDS: &str = "string secretstr secretstring bytes bool boolean text object number integer none \
                         null true false undefined unknown optional required incorrect invalid expired \
                         missing empty unset hidden forgotten changed unchanged reset enabled disabled done \
                         pass passed fail failed skipped pending wrong correct valid weak strong updated \
                         locked read write always never include omit inherit same-origin varchar unicode";
    is_listed(WORDS, value.trim_end_matches('?'))
}

/// Returns true if `value` is a label or a validation message. Other phrases may be passphrases.
pub(super) fn is_message(value: &str) -> bool {
    #[rustfmt::skip]
    const PHRASES: [&str; 17] = [
        "required", "invalid", "incorrect", "missing", "expired", "must be", "must contain", "must have", "cannot be",
        "can't be", "not be ", "not match", "not set", "too short", "too common", "at least", "please ",
    ];
    let lowercase = value.to_ascii_lowercase();
    let contains_phrase = |phrase: &&str| {
        lowercase.match_indices(phrase).any(|(offset, _)| !lowercase[..offset].ends_with(is_word_char))
    };
    let is_sentence = value.starts_with(char::is_uppercase) && !value.contains(|c: char| c.is_ascii_digit());
    let mentions_credential =
        names_credential(value) || is_sentence && value.split([' ', '?', '.']).any(is_password_keyword);
    value.contains(' ')
        && (PHRASES.iter().any(contains_phrase)
            || mentions_credential
            || value.trim_end().ends_with(':')
            || is_sentence && value.ends_with(['.', '?']))
}

/// Returns true if the unquoted `word`, followed by `after`, starts a call, an index or a field access.
pub(super) fn is_expression(word: &str, after: &str) -> bool {
    if word.starts_with("(_") || word.starts_with("!0,") || word.starts_with("!1,") {
        // Transpiled or minified JavaScript.
        return true;
    }
    let word = word.trim_start_matches(['&', '*', '!', '(', '[']).replace("->", ".");
    let (path, rest) =
        word.split_at(word.find(|c| !is_word_char(c) && !".:?".contains(c)).unwrap_or(word.len()));
    let is_name = |name: &str| {
        (count_digit_runs(name) < 2 || is_key_type(name)) && !name.starts_with(|c: char| c.is_ascii_digit())
    };
    if !path.starts_with(is_word_char) || !path.split(['.', ':', '?']).all(is_name) {
        return false;
    }
    let rest = rest.strip_prefix('!').filter(|rest| rest.starts_with(['(', '['])).unwrap_or(rest);
    let closer = match rest.bytes().next() {
        Some(b'(') => ')',
        Some(b'[') => ']',
        Some(b'<') => '>',
        _ => {
            return !path.replace("::", "").contains(':')
                && rest.bytes().all(|b| b",;)]}!`".contains(&b))
                && (is_field_access(path) || path.contains("::"));
        }
    };
    let line = after.lines().next().unwrap_or_default();
    let is_closed = match rest[1..].split_once(closer) {
        // `Summer(2026)` is a password, and `parts[1]` is not.
        Some((inside, following)) => {
            let is_year = inside.len() >= 4 && inside.bytes().all(|b| b.is_ascii_digit());
            !is_year && !following.starts_with(is_word_char)
        }
        None => rest.ends_with(['(', '[', '{', ',']) || line.contains(closer),
    };
    is_closed && !rest.contains(['@', '#', '%', '^', '~'])
}

/// Returns true if the dotted `path` reads a field, as `settings.DB_PASSWORD` does and `my.secret` does not.
fn is_field_access(path: &str) -> bool {
    const OWNERS: &str = "self this settings config conf cfg env process os args opts options params props \
                          request req user form data var local secrets credentials creds z t ctx";
    let Some((owner, fields)) = path.split_once('.') else { return false };
    let field = fields.rsplit('.').next().unwrap_or_default();
    let is_owned = count_digit_runs(field) == 0 && is_listed(OWNERS, owner.trim_end_matches('?'));
    let has_identifier = count_digit_runs(field) == 0 && path.split('.').any(is_identifier);
    let unnumbered = path.strip_suffix(|c: char| c.is_ascii_digit()).unwrap_or(path);
    let reads_credential = names_credential(path) && count_digit_runs(unnumbered) == 0;
    !field.is_empty()
        && (is_owned || has_identifier || reads_credential || is_identifier(field) && names_credential(field))
}
