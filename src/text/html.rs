//! Extracts the visible text of an HTML message.

use std::{borrow::Cow, sync::LazyLock};

use regex::{Captures, Regex};

use super::compile_regex;

/// Matches the start of an HTML document. Text that only mentions a tag later does not match.
static DOCUMENT_START: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(r"(?i-u)^\s*<(?:!doctype html|html|head|meta|body|div|p|table|span)[\s>]")
});

/// Matches an element without visible text, a tag, an entity or a line break in the source.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi) <(?:style|script|title)(?:\s[^<>]*)?>[^<]* | <[/!]?(?<tag>[a-z-][a-z0-9]*)[^<>]*>
        | &(?<entity>\#?[a-z0-9]{2,8}); | [\r\n]+",
    )
});

/// Returns `text` with tags removed, entities decoded and one paragraph per block element. Text that is not
/// HTML is returned unchanged.
pub(crate) fn to_plain_text(text: &str) -> Cow<'_, str> {
    if !DOCUMENT_START.is_match(text) {
        return Cow::Borrowed(text);
    }
    let plain =
        MARKUP.replace_all(text, |found: &Captures<'_>| match (found.name("tag"), found.name("entity")) {
            (Some(tag), _) => get_separator(&tag.as_str().to_ascii_lowercase()).to_owned(),
            (_, Some(entity)) => {
                decode_entity(entity.as_str()).map_or_else(|| found[0].to_owned(), String::from)
            }
            _ => " ".to_owned(),
        });
    Cow::Owned(plain.lines().map(str::trim).collect::<Vec<_>>().join("\n"))
}

fn get_separator(tag: &str) -> &'static str {
    match tag {
        "p" | "blockquote" | "table" | "h1" | "h2" | "h3" | "hr" => "\n\n",
        "br" | "div" | "li" | "tr" => "\n",
        "td" | "th" => " ",
        _ => "",
    }
}

fn decode_entity(name: &str) -> Option<char> {
    const NAMED: [(&str, char); 6] =
        [("nbsp", ' '), ("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];
    match (name.strip_prefix("#x"), name.strip_prefix('#')) {
        (Some(digits), _) => char::from_u32(u32::from_str_radix(digits, 16).ok()?),
        (_, Some(digits)) => char::from_u32(digits.parse().ok()?),
        _ => NAMED.iter().find(|(known, _)| *known == name).map(|(_, character)| *character),
    }
}
