//! Finds the `tips` field of a `begin` response, serialised as JSON or printed by a client library.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// Matches a field name of a tip. Group 1 is the bracket or comma before it, and group 3 a valid value of
/// `kind`.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r#"(?x-u) ([{(,]) \s* ["']? (kind|trigger|steps|avoid|priority|sources) ["']? \s* [:=] \s*
           (["'](?:strategy|recovery|optimisation)["'])?"#,
    )
    .expect("a valid pattern")
});
/// Matches the end of a tip's last value, and of the tip.
static END: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)[\]"'],?\s*[})]"#).expect("a valid pattern"));

/// Returns the range of the fields of each tip in the decoded `text`. The enclosing brackets are not
/// included.
pub(super) fn find_tips(text: &str) -> Vec<Range<usize>> {
    if !text.contains("trigger") || !text.contains("kind") {
        return Vec::new();
    }
    let fields: Vec<_> = FIELD.captures_iter(text).collect();
    let objects: Vec<_> = fields.chunk_by(|_, next| &next[1] == ",").collect();
    let mut tips = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        // A repeated name belongs to later text, such as the `steps` of the response's `parts`.
        let is_repeated = |count: &usize| object[..*count].iter().any(|field| field[2] == object[*count][2]);
        let object = &object[..(1..object.len()).find(is_repeated).unwrap_or(object.len())];
        let has_kind = object.iter().any(|field| &field[2] == "kind" && field.get(3).is_some());
        let has_field = |name| object.iter().any(|field| &field[2] == name);
        if &object[0][1] != ","
            && has_kind
            && has_field("trigger")
            && (has_field("steps") || object.len() == 2 && index + 1 == objects.len())
        {
            let limit = objects.get(index + 1).map_or(text.len(), |next| next[0].get_match().start());
            let last_field = object[object.len() - 1].get_match().start();
            // A truncated tip extends to the end of its line.
            let end = END.find(&text[last_field..limit]).map_or_else(
                || {
                    text[last_field..limit]
                        .find('\n')
                        .filter(|&offset| offset > 1)
                        .map_or(limit, |offset| last_field + offset)
                },
                |end| last_field + end.end() - 1,
            );
            tips.push(object[0].get_match().start() + 1..end);
        }
    }
    tips
}
