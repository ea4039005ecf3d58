//! Parses the value assigned to a name in a shell, a configuration file, markup or source code.
//!
//! The text may be inside a JSON string, so quotes and line breaks may be escaped.

use super::{get_last_line, is_listed, is_word_char, strip_line_break, values::is_expression};
use crate::text::take_last_bytes;

const BLANK: [char; 2] = [' ', '\t'];
/// Text that may precede a string literal without changing its value.
const LITERAL_PREFIXES: [&str; 8] =
    ["b", "u", "r", "Some(", "String::from(", "SecretStr(", "new String(", "[]byte("];

/// How a value is attached to its name. The first three variants almost always indicate a literal.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AssignmentSyntax {
    /// In quotes or in an XML element.
    Quoted,
    /// `name=value`, as in a shell, a URL or a connection string.
    Unspaced,
    /// A whole line or block of YAML, of an INI file or of a form.
    Line,
    /// After an operator within a line, which may be prose or code.
    Inline,
    /// After white space alone, as in a table or a `.netrc` file.
    Adjacent,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AssignmentOperator {
    Equals,
    SpacedEquals,
    Colon,
    /// The space after a long flag, or a cell border in a table.
    Separator,
    /// White space.
    Space,
    /// A call or an SQL keyword, which assigns only a quoted value.
    BeforeLiteral,
}

/// A value, with its offset from the end of its name.
pub(super) struct AssignedValue<'a> {
    pub start: usize,
    pub value: &'a str,
    pub syntax: AssignmentSyntax,
    /// True if the surrounding punctuation is that of an argument list, an object literal or a statement.
    pub is_in_code: bool,
}

impl AssignedValue<'_> {
    pub(crate) fn get_end(&self) -> usize {
        self.start + self.value.len()
    }
}

/// Returns true if the last component of `name` is in upper case.
pub(super) fn is_environment_variable(name: &str) -> bool {
    !name.rsplit(['.', '-']).next().unwrap_or(name).contains(|c: char| c.is_ascii_lowercase())
}

/// Parses the value assigned to `name`, which is between `before` and `after`.
pub(super) fn parse_value<'a>(before: &str, name: &str, after: &'a str) -> Option<AssignedValue<'a>> {
    let build = |rest: &'a str, length: usize, syntax| {
        let is_in_code = syntax != AssignmentSyntax::Quoted && is_in_code(before, &rest[length..]);
        Some(AssignedValue { start: after.len() - rest.len(), value: &rest[..length], syntax, is_in_code })
    };
    if let Some(content) = strip_start_tag(before, after) {
        let (value, end) = content.split_at(content.find(['<', '\n']).unwrap_or(content.len()));
        let is_truncated = end.len() < 2 && value.len() >= 64 && measure_word(value) == value.len();
        return build(content, value.len(), AssignmentSyntax::Quoted)
            .filter(|_| end.starts_with("</") || is_truncated);
    }
    let (operator, mut rest) = parse_operator(before, name, after)?;
    if operator == AssignmentOperator::Colon
        && let Some((block, length)) = parse_yaml_block(before, rest)
    {
        return build(block, length, AssignmentSyntax::Line);
    }
    // Formatters move a long string literal to the next line.
    if (operator == AssignmentOperator::SpacedEquals
        || operator == AssignmentOperator::Colon && (get_quote(after).is_some() || starts_line(before)))
        && let Some(next_line) =
            strip_line_break(rest.trim_start_matches('(')).map(|line| line.trim_start_matches(BLANK))
        && let Some(quote) = get_quote(next_line).filter(|_| !next_line.starts_with("\"\"\""))
        && measure_quoted(&next_line[quote.len()..], quote).is_some_and(|length| {
            !next_line[length..]
                .trim_start_matches(|c| c != '"' && c != '\'')
                .get(1..)
                .unwrap_or_default()
                .starts_with(':')
        })
    {
        rest = next_line;
    }
    let literal = LITERAL_PREFIXES
        .iter()
        .find_map(|prefix| rest.strip_prefix(prefix).filter(|rest| get_quote(rest).is_some()))
        .unwrap_or(rest);
    if let Some(quote) = get_quote(literal) {
        let content = &literal[quote.len()..];
        // In `print("Password: " + mask + "!")` the quote ends a string.
        let may_end =
            content.starts_with([' ', '+', ',', ')', ']', '}', '.', ';', ':', '%', '\\', '\n', '\r']);
        if may_end && get_quote(after).is_none() && get_last_line(before).matches(quote).count() % 2 == 1 {
            return None;
        }
        let syntax = if operator == AssignmentOperator::Space {
            AssignmentSyntax::Adjacent
        } else {
            AssignmentSyntax::Quoted
        };
        return match measure_quoted(content, quote) {
            Some(length) => build(content, length, syntax),
            None => build(content, measure_word(content), AssignmentSyntax::Adjacent),
        };
    }
    let rest = rest.strip_prefix('`').unwrap_or(rest);
    let (word, following) = rest.split_at(measure_word(rest));
    let is_environment = operator == AssignmentOperator::Equals
        && is_environment_variable(name)
        && (name.contains('_') || !before.ends_with(';'));
    // Minified code has no spaces, so the next field follows the value directly.
    let is_minified = operator == AssignmentOperator::Colon
        && !after.starts_with(": ")
        && word.split_once(',').is_some_and(|(_, next)| next.contains(':'));
    if is_minified {
        return None;
    }
    let may_be_code =
        !is_environment || word.contains('.') || word.ends_with("()") || get_quote(following).is_some();
    if operator == AssignmentOperator::BeforeLiteral || may_be_code && is_expression(word, following) {
        return None;
    }
    if is_environment {
        // An environment variable's value extends to the next space.
        return build(rest, word.trim_end_matches([',', '`']).len(), AssignmentSyntax::Unspaced);
    }
    let is_setting = match operator {
        AssignmentOperator::Colon if get_quote(after).is_some() => {
            get_last_line(before).chars().all(|c| " \t\"'".contains(c)) && !word.ends_with('}')
        }
        AssignmentOperator::Colon => {
            !after.trim_start_matches(BLANK)[1..].starts_with(word) && starts_line(before)
        }
        // Source code has the same syntax, but is seldom unindented.
        AssignmentOperator::SpacedEquals => {
            word.chars().all(char::is_alphabetic) && get_last_line(before).is_empty()
        }
        _ => false,
    };
    if is_setting
        && ends_line(following)
        && !word.ends_with([',', ';', '`'])
        && !word.starts_with(['[', '(', '*', '&', '!'])
    {
        return build(rest, word.len(), AssignmentSyntax::Line);
    }
    let length = measure_item(word);
    if operator == AssignmentOperator::Equals && !word[length..].starts_with([',', ')', '<', '>']) {
        return build(rest, word[..length].trim_end_matches(['`', '.']).len(), AssignmentSyntax::Unspaced);
    }
    let syntax = match operator {
        AssignmentOperator::Space => AssignmentSyntax::Adjacent,
        // A word between two flags is an argument, and not part of a sentence about the flag.
        AssignmentOperator::Separator
            if name.starts_with("--")
                && following.starts_with(" -")
                && !word.starts_with('-')
                && !is_environment_variable(word) =>
        {
            AssignmentSyntax::Unspaced
        }
        _ => AssignmentSyntax::Inline,
    };
    build(rest, word[..length].trim_end_matches(['.', '}', '`', '*', ':']).len(), syntax)
}

/// Returns the content of the XML element whose tag or last attribute is the name between `before` and
/// `after`.
fn strip_start_tag<'a>(before: &str, after: &'a str) -> Option<&'a str> {
    match get_quote(after) {
        Some(quote)
            if before.strip_suffix(quote)?.ends_with("name=")
                || before.strip_suffix(quote)?.ends_with("key=") =>
        {
            after[quote.len()..].strip_prefix('>')
        }
        Some(_) => None,
        None if before.ends_with(['<', ':']) => {
            let (attributes, content) = after.split_once('>')?;
            (attributes.is_empty() || attributes.starts_with(' ') && attributes.ends_with('"'))
                .then_some(content)
        }
        // A property list has `<key>Password</key><string>...`.
        None => after.strip_prefix("</key>")?.trim_start_matches("\\n").trim_start().strip_prefix("<string>"),
    }
}

/// Returns the operator that follows `name`, and the text from the value on.
fn parse_operator<'a>(before: &str, name: &str, after: &'a str) -> Option<(AssignmentOperator, &'a str)> {
    let closing_quote = get_quote(after).unwrap_or_default();
    let rest = &after[closing_quote.len()..];
    let rest = ["]", "**", "`"].iter().find_map(|closer| rest.strip_prefix(closer)).unwrap_or(rest);
    // A list of variables has `name: DB_PASSWORD` and then `value: ...`.
    let next = rest.trim_start_matches("\\n").trim_start_matches([' ', ',', '\r', '\n', '"', '\\']);
    if let Some(rest) = ["value", "Value", "ParameterValue"]
        .iter()
        .find_map(|field| next.strip_prefix(field))
        .filter(|_| next.len() < rest.len())
    {
        return parse_sign(&rest[get_quote(rest).map_or(0, str::len)..]);
    }
    if let Some(signed) = parse_sign(rest) {
        // In `isReset ? "password" : "login"` the colon belongs to a conditional expression.
        let is_conditional = rest.starts_with(" :") && get_last_line(before).contains("? ");
        return Some(signed).filter(|_| !is_conditional);
    }
    if let Some(rest) = rest.strip_prefix(',') {
        let call = get_last_line(before).trim_end_matches(['"', '\'', '\\', ' ', '#']).strip_suffix('(')?;
        let call = call.rsplit(|c| !is_word_char(c) && c != '.').next()?.to_ascii_lowercase();
        let function = call.rsplit('.').next()?;
        let is_setter = call.contains("env")
            || ["define", "set", "put", "fill"].iter().any(|verb| function.starts_with(verb));
        return (is_setter && !closing_quote.is_empty())
            .then(|| (AssignmentOperator::BeforeLiteral, rest.trim_start_matches(BLANK)));
    }
    if !closing_quote.is_empty() {
        return None;
    }
    if let Some(argument) = rest.strip_prefix('(') {
        let method = name.rsplit('.').next().unwrap_or(name);
        let is_setter =
            method.starts_with("set") || method.starts_with("with") || name.ends_with(".password");
        return is_setter.then_some((AssignmentOperator::BeforeLiteral, argument));
    }
    let rest = rest.strip_prefix(BLANK).or_else(|| rest.strip_prefix("\\t"))?.trim_start_matches(BLANK);
    let previous_word = get_last_line(take_last_bytes(before, 16))
        .trim_end()
        .rsplit([' ', '\t', '"'])
        .next()
        .unwrap_or_default();
    Some(if let Some(cell) = rest.strip_prefix("| ").filter(|_| previous_word.starts_with('|')) {
        (AssignmentOperator::Separator, cell.trim_start_matches(BLANK))
    } else if is_environment_variable(name)
        && name.contains('_')
        && ["ENV", "setenv", "setx"].contains(&previous_word)
        || before.ends_with("config set ")
        || before.ends_with("configure set ")
    {
        (AssignmentOperator::Equals, rest)
    } else if name.starts_with('-') || name.starts_with("aws_") {
        (AssignmentOperator::Separator, rest)
    } else if previous_word == "#define"
        || name == "PASSWORD" && rest.starts_with('\'')
        || is_listed("with encrypted", previous_word) && name == "password" && rest.starts_with('\'')
    {
        (AssignmentOperator::BeforeLiteral, rest)
    } else {
        (AssignmentOperator::Space, rest)
    })
}

/// Parses the `=`, `:`, `=>`, `:=` or `?=` that starts `text`, and returns the text from the value on.
fn parse_sign(text: &str) -> Option<(AssignmentOperator, &str)> {
    let signed = text.trim_start_matches(BLANK);
    if signed.starts_with("==") || signed.starts_with("::") {
        return None;
    }
    // In `PASSWORD=>x7` the `>` is part of the value.
    let is_arrow =
        signed.strip_prefix("=>").is_some_and(|rest| rest.starts_with(BLANK) || get_quote(rest).is_some());
    let sign = if is_arrow {
        "=>"
    } else {
        [":=", "?=", "=", ":** ", ":"].into_iter().find(|sign| signed.starts_with(sign))?
    };
    let rest = signed[sign.len()..].trim_start_matches(BLANK);
    // A type annotation may precede the value, as in `password: str = "..."`.
    let annotated = rest.trim_start_matches(|c| is_word_char(c) || c == '&').strip_prefix(" = ");
    Some(match (sign, annotated) {
        (":", Some(value)) => (AssignmentOperator::SpacedEquals, value),
        (":" | ":** ", _) => (AssignmentOperator::Colon, rest),
        ("=", _) if rest.len() + 1 == text.len() => (AssignmentOperator::Equals, rest),
        _ => (AssignmentOperator::SpacedEquals, rest),
    })
}

/// Returns the start and the length of a YAML scalar that is on the lines below its key. `rest` follows the
/// colon.
fn parse_yaml_block<'a>(before: &str, rest: &'a str) -> Option<(&'a str, usize)> {
    let block_header = rest.strip_prefix(['|', '>']).map(|header| header.trim_start_matches(['-', '+', ' ']));
    let mut remaining = strip_line_break(block_header.unwrap_or(rest)).filter(|_| starts_line(before))?;
    // Comparing columns also works behind the prefix of a listing or a diff.
    let key_column = get_last_line(before).rsplit('"').next().unwrap_or_default().chars().count();
    let (mut block, mut length) = (None, 0);
    loop {
        let line = remaining.split(['\r', '\n', '"']).next().unwrap_or_default();
        let line = line.split("\\n").next().unwrap_or_default().trim_end_matches("\\r");
        let Some((indent, ' ')) = line.char_indices().nth(key_column) else { break };
        let content = line[indent..].trim_start();
        if content.is_empty() || !starts_line(&line[..indent]) {
            break;
        }
        let start = *block.get_or_insert(&remaining[line.len() - content.len()..]);
        length = start.len() + line.len() - remaining.len();
        let Some(next) = strip_line_break(&remaining[line.len()..]) else { break };
        remaining = next;
    }
    // Without a block header, only a single word is a scalar. Anything else may be a nested mapping, a list
    // or a description.
    let block = block?;
    let is_scalar = block_header.is_some()
        || !block[..length].contains([' ', ':', '\'', '(', '[', '\\'])
            && !block[..length].ends_with([',', '.']);
    is_scalar.then_some((block, length))
}

/// Returns the quote that starts `text`, with the backslashes that escape it.
pub(super) fn get_quote(text: &str) -> Option<&str> {
    let backslash_count = text.bytes().take(3).take_while(|&b| b == b'\\').count();
    text[backslash_count..].starts_with(['"', '\'']).then(|| &text[..=backslash_count])
}

/// Returns the byte offset of the closing `quote` or of the end of `text`, or `None` if the line ends first.
pub(super) fn measure_quoted(text: &str, quote: &str) -> Option<usize> {
    let mut chars = text.char_indices();
    while let Some((offset, c)) = chars.next() {
        if text[offset..].starts_with(quote) {
            return Some(offset);
        }
        if c == '\n' || c == '\\' && chars.next().is_some_and(|(_, escaped)| escaped == 'n') {
            return None;
        }
    }
    Some(text.len())
}

/// Returns the length in bytes of `text` up to the first white space, quote or escape sequence of either.
pub(super) fn measure_word(text: &str) -> usize {
    let is_end = |&(offset, c): &(usize, char)| match c {
        '\\' => text[offset + 1..]
            .chars()
            .next()
            .is_none_or(|next| next.is_whitespace() || "nrt\"'\\".contains(next)),
        _ => c.is_whitespace() || c == '"' || c == '\'',
    };
    text.char_indices().find(is_end).map_or(text.len(), |(offset, _)| offset)
}

/// Returns the length of the part of `word` that precedes the next argument, parameter or statement.
fn measure_item(word: &str) -> usize {
    let mut depth = 0;
    let is_end = |&(offset, c): &(usize, char)| {
        depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        let starts_parameter = || {
            let rest = &word[offset + 1..];
            let after_name = rest.trim_start_matches(|c| is_word_char(c) || "-.%".contains(c));
            rest.is_empty() || rest.starts_with("amp;") || after_name.starts_with(['=', '&', '['])
        };
        let is_closer = depth < 0 && matches!(c, ')' | ']') && !word[offset + 1..].starts_with(is_word_char);
        is_closer || ",;<>".contains(c) || c == '&' && starts_parameter()
    };
    word.char_indices().find(is_end).map_or(word.len(), |(offset, _)| offset)
}

/// Returns true if the assignment between `before` and `following` is an argument, a field or a statement.
fn is_in_code(before: &str, following: &str) -> bool {
    let is_margin = |c: char| c.is_whitespace() || c == '+' || c == '-';
    let previous = take_last_bytes(before, 80).trim_end_matches(is_margin).trim_end_matches("\\n");
    let next = strip_line_break(following).map(|line| line.trim_start_matches(is_margin));
    let is_statement =
        following.strip_prefix([';', ',']).is_some_and(|rest| strip_line_break(rest).is_some());
    previous.ends_with(['{', '('])
        || previous.ends_with(',') && !before.ends_with(',')
        || is_statement
        || next.is_some_and(|line| line.starts_with(['}', ')']))
}

/// Returns true if the last line of `before` is only indentation and the prefix of a listing, a diff or a
/// log.
fn starts_line(before: &str) -> bool {
    let line = get_last_line(before).replace("\\t", " ");
    let prefix = line.trim_matches([' ', '\t', '-', '+', '<', '>', '#', '!']);
    let is_location = prefix.ends_with(|c: char| c == ':' || c.is_ascii_digit());
    let start = prefix.rsplit('"').next().unwrap_or_default().trim_start();
    start.is_empty() || prefix.ends_with(['→', '|', '│', '\'']) || is_location && !start.contains(' ')
}

/// Returns true if the rest of the line is empty or a comment.
fn ends_line(after: &str) -> bool {
    let rest = after.trim_start_matches(BLANK);
    let escape = rest.strip_prefix('\\').map(|rest| rest.trim_start_matches('\\'));
    rest.is_empty()
        || rest.starts_with(['\r', '\n', '#'])
        || after.starts_with(['"', '\''])
        || escape.is_some_and(|rest| rest.starts_with(['n', 'r', '"']))
}
