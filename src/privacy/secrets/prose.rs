//! Detects passwords stated in a sentence, such as "I have reset your password to ...", in about twenty
//! languages.
//!
//! The grammar is a keyword, optional modifiers, a copula or a colon, and a value that resembles a password.

use std::ops::Range;

use super::{
    assignments::{get_quote, measure_quoted, measure_word},
    is_listed, strip_line_break,
    values::{
        is_description, is_expression, is_identifier, is_label, is_opaque, is_password_like, is_placeholder,
        names_credential,
    },
};
use crate::text::truncate_bytes;

/// The word "password" in each supported language. Non-ASCII letters are matched case-sensitively, so their
/// capitalised forms are listed separately.
#[rustfmt::skip]
const PASSWORD_KEYWORDS: [&str; 34] = [
    "password", "passphrase", "passcode", "passwort", "kennwort", "contraseña", "contrasena", "clave", "mot de passe",
    "mdp", "senha", "palavra-passe", "wachtwoord", "lösenord", "passord", "adgangskode", "salasana", "hasło", "heslo",
    "jelszó", "şifre", "Şifre", "κωδικός", "parola", "kata sandi", "mật khẩu", "пароль", "Пароль", "密码", "密碼", "パスワード", "비밀번호",
    "पासवर्ड", "كلمة المرور",
];
/// Keywords whose value is a short number, with its minimum and maximum number of digits.
const NUMERIC_KEYWORDS: [(&str, usize, usize); 4] =
    [("pin", 4, 8), ("passcode", 4, 8), ("cvv", 3, 4), ("cvc", 3, 4)];
/// Keywords whose value is a generated token.
const TOKEN_KEYWORDS: [&str; 3] = ["key", "token", "secret"];

/// Words that directly precede the value.
const COPULAS: &str = "is was to be as now ist lautet war auf es era será sería a por est était sera è é \
                       para naar är er on jest je adalah là είναι это на 是 为 為 は 는 है هي";
/// Words that may come between the keyword and the copula.
const MODIFIERS: &str = "has have had been will should would i we you it use used set reset changed \
                         updated still currently actually always just tried entered typed code number wurde \
                         jetzt nun actual nueva temporal provisional ha sido actuel temporaire provisoire \
                         atual nova temporária provisória attuale temporanea nuova теперь μου saya";
/// Words that start a phrase such as "for the admin account".
const PREPOSITIONS: &str = "for of on to für von de del du pour para da do per di voor van для от";
const MAX_PHRASE_WORDS: usize = 4;
const MAX_SENTENCE_BYTES: usize = 200;

/// Returns true if `word` means "password" in a supported language.
pub(super) fn is_password_keyword(word: &str) -> bool {
    PASSWORD_KEYWORDS.iter().any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// Appends the range of each password, PIN or token that a sentence of `text` states to `secrets`.
pub(super) fn find_stated_passwords(text: &str, lowercase: &str, secrets: &mut Vec<Range<usize>>) {
    let is_number = |value: &str, digit_counts: Range<usize>| {
        digit_counts.contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_digit())
    };
    let mut find_values = |keyword: &str, is_secret: &dyn Fn(&str, &StatedValue<'_>) -> bool| {
        for (start, _) in
            lowercase.contains(keyword).then(|| lowercase.match_indices(keyword)).into_iter().flatten()
        {
            let end = start + keyword.len();
            let stated = find_value(truncate_bytes(&text[end..], MAX_SENTENCE_BYTES), keyword, &|value| {
                is_secret(&text[..start], value)
            });
            secrets.extend(stated.map(|range| end + range.start..end + range.end));
        }
    };
    for keyword in PASSWORD_KEYWORDS {
        find_values(keyword, &|before, &StatedValue { value, is_quoted, follows_colon }| {
            // After a colon, an English keyword or an identifier is an assignment, which has its own rules.
            let is_assignment =
                follows_colon && before.ends_with(|c: char| c.is_ascii_alphanumeric() || "_-./".contains(c));
            let is_phrase = is_quoted
                && !follows_colon
                && !value.contains('(')
                && value.len() >= 6
                && !is_description(value)
                && !is_label(value)
                && !is_placeholder(value);
            let is_variable = is_identifier(value) && names_credential(value)
                || follows_colon && value.strip_suffix(|c: char| c.is_ascii_digit()).is_some_and(is_label);
            let is_field_list = value.contains(',') && value.contains(':');
            !is_assignment
                && !is_variable
                && !is_field_list
                && (is_password_like(value) || is_phrase || is_number(value, 6..20))
        });
    }
    let starts_word =
        |before: &str| !before.ends_with(|c: char| c.is_ascii_alphanumeric()) || before.ends_with("\\n");
    for keyword in ["pw", "pwd"] {
        find_values(keyword, &|before, stated| {
            starts_word(before) && !stated.follows_colon && is_password_like(stated.value)
        });
    }
    for (keyword, min_digits, max_digits) in NUMERIC_KEYWORDS {
        find_values(keyword, &|before, stated| {
            starts_word(before) && is_number(stated.value, min_digits..max_digits + 1)
        });
    }
    for keyword in TOKEN_KEYWORDS {
        find_values(keyword, &|before, stated| {
            let qualifier =
                before.strip_suffix(' ').and_then(|rest| rest.rsplit(' ').next()).unwrap_or_default();
            let is_credential =
                keyword != "key" || is_listed("api access secret private license licence", qualifier);
            starts_word(before)
                && is_credential
                && !stated.follows_colon
                && is_opaque(stated.value)
                && is_password_like(stated.value)
        });
    }
}

struct StatedValue<'a> {
    value: &'a str,
    is_quoted: bool,
    /// True if only a colon separates the value from the keyword.
    follows_colon: bool,
}

/// Returns the range of the first value in `sentence`, the text after `keyword`, that `is_secret` accepts.
fn find_value(
    sentence: &str,
    keyword: &str,
    is_secret: &dyn Fn(&StatedValue<'_>) -> bool,
) -> Option<Range<usize>> {
    // Turkish attaches a possessive suffix and has no copula. A card's security code often has none either.
    let needs_copula =
        !matches!(keyword, "şifre" | "Şifre" | "cvv" | "cvc") && keyword.chars().any(|c| c.is_ascii());
    let mut rest =
        if keyword.ends_with("ifre") { sentence.trim_start_matches(char::is_alphabetic) } else { sentence };
    let is_contraction = rest.starts_with("'s ");
    rest = &rest[if is_contraction { 2 } else { 0 }..];
    if rest.starts_with(|c: char| c.is_ascii_alphanumeric() || "_-.,;=()[]\"'".contains(c))
        && keyword.is_ascii()
    {
        return None;
    }
    let (mut expects_value, mut word_count, mut phrase_budget) =
        (!needs_copula || is_contraction, usize::from(is_contraction), 0_usize);
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\u{a0}', '*']);
        if let Some(after_colon) = rest.strip_prefix([':', '：']) {
            rest = after_colon.trim_start_matches([' ', '*']);
            for _ in 0..2 {
                rest = strip_line_break(rest).unwrap_or(rest);
            }
            (rest, expects_value) = (rest.trim_start_matches([' ', '\t']), true);
        }
        let (range, is_quoted) = measure_token(rest)?;
        let (value, following) = (&rest[range.clone()], &rest[range.end..]);
        if expects_value
            && !is_expression(value, following)
            && is_secret(&StatedValue { value, is_quoted, follows_colon: word_count == 0 })
        {
            let offset = sentence.len() - rest.len();
            return Some(offset + range.start..offset + range.end);
        }
        // A script without spaces attaches its particles to the keyword.
        let is_particle = word_count == 0 && !needs_copula && !value.is_ascii();
        expects_value = is_particle || is_listed(COPULAS, value);
        if is_listed(PREPOSITIONS, value) {
            phrase_budget = MAX_PHRASE_WORDS;
        } else if expects_value || is_listed(MODIFIERS, value) {
            phrase_budget = 0;
        } else {
            phrase_budget = phrase_budget.checked_sub(1)?;
        }
        (rest, word_count) = (following, word_count + 1);
    }
}

/// Returns the range of the word or quoted phrase that starts `text`, and whether it is quoted.
fn measure_token(text: &str) -> Option<(Range<usize>, bool)> {
    if let Some(quote) = get_quote(text) {
        let length = measure_quoted(&text[quote.len()..], quote)?;
        let content = &text[quote.len()..quote.len() + length];
        // A quote before a space or punctuation closes an enclosing string.
        let is_opening =
            content.starts_with(char::is_alphanumeric) && content.len() + quote.len() < text.len();
        return is_opening.then_some((quote.len()..quote.len() + length, true));
    }
    let start = text.len() - text.trim_start_matches(['`', '“', '„', '«', '‘', '「', ' ']).len();
    let word = &text[start..start + measure_word(&text[start..])];
    // A change between ASCII and a script without spaces ends a word.
    let is_unspaced = |c: char| c >= '\u{2e80}';
    let starts_unspaced = word.starts_with(is_unspaced);
    let word = word.split(|c| is_unspaced(c) != starts_unspaced || "：<`”“»’".contains(c)).next()?;
    let word = word.trim_end_matches(['.', ',', ';', ':', '?', '*']);
    let word = if word.contains('(') { word } else { word.trim_end_matches(')') };
    (!word.is_empty()).then_some((start..start + word.len(), false))
}
