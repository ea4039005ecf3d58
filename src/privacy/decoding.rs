//! Decodes escaped or styled text while keeping a map back to the source offsets.
//!
//! Detection runs on the decoded text. Removal edits the source, so all other bytes stay as they were.

use std::ops::Range;

/// Decodes the escape sequence at the start of a text. Returns its length in bytes and the character that it
/// encodes, which is `None` for a non-printing sequence.
pub(super) type EscapeDecoder = fn(&str) -> Option<(usize, Option<char>)>;

/// A text with its escape sequences decoded.
pub(super) struct DecodedText {
    pub text: String,
    sequences: Vec<DecodedSequence>,
}

struct DecodedSequence {
    decoded_end: usize,
    source_end: usize,
    is_printed: bool,
}

impl DecodedText {
    /// Applies the first matching decoder at each offset. Returns `None` if `source` has no such sequence.
    pub(crate) fn decode_escapes(source: &str, decoders: &[EscapeDecoder]) -> Option<Self> {
        let (mut text, mut sequences, mut source_end) = (String::new(), Vec::new(), 0);
        for (offset, byte) in source.bytes().enumerate() {
            if matches!(byte, 0x1b | b'\\' | b'%' | b'&')
                && offset >= source_end
                && let Some((length, decoded)) = decoders.iter().find_map(|decode| decode(&source[offset..]))
            {
                text.push_str(&source[source_end..offset]);
                text.extend(decoded);
                source_end = offset + length;
                sequences.push(DecodedSequence {
                    decoded_end: text.len(),
                    source_end,
                    is_printed: decoded.is_some(),
                });
            }
        }
        (source_end > 0).then(|| Self { text: text + &source[source_end..], sequences })
    }

    /// Wraps a text that has no escape sequences.
    pub(crate) fn from_plain(text: &str) -> Self {
        Self { text: text.to_owned(), sequences: Vec::new() }
    }

    /// Maps a range of the decoded text to the source. Style sequences at either end stay outside it.
    pub(crate) fn map_to_source(&self, range: Range<usize>) -> Range<usize> {
        let start = self.map_offset(range.start, true);
        start..self.map_offset(range.end, false).max(start)
    }

    /// Maps a range of the decoded text to the source, including the style sequences at either end.
    pub(crate) fn map_to_source_with_styles(&self, range: Range<usize>) -> Range<usize> {
        self.map_offset(range.start, false)..self.map_offset(range.end, true)
    }

    fn map_offset(&self, offset: usize, skips_styles: bool) -> usize {
        let count = self.sequences.partition_point(|sequence| {
            sequence.decoded_end < offset
                || sequence.decoded_end == offset && (skips_styles || sequence.is_printed)
        });
        self.sequences[..count].last().map_or(offset, |last| last.source_end + offset - last.decoded_end)
    }
}

/// Decodes an ANSI control sequence, whose escape character may itself be escaped, as in JSON.
pub(super) fn decode_style(text: &str) -> Option<(usize, Option<char>)> {
    let unescaped = strip_backslashes(text);
    let rest = text.strip_prefix('\x1b').or_else(|| {
        ["u001b", "u001B", "x1b", "033", "u{1b}"].iter().find_map(|escape| unescaped?.strip_prefix(escape))
    })?;
    // `tput sgr0` selects the character set before it resets the style.
    if let Some(rest) = rest.strip_prefix("(B") {
        return Some((text.len() - rest.len(), None));
    }
    let rest = rest.strip_prefix('[')?.trim_start_matches(|c| matches!(c, '0'..='?'));
    Some((text.len() - rest.strip_prefix(|c: char| c.is_ascii_alphabetic())?.len(), None))
}

/// Decodes a backslash escape of JSON, of a string literal or of Markdown.
pub(super) fn decode_backslash(text: &str) -> Option<(usize, Option<char>)> {
    let rest = strip_backslashes(text)?;
    let (length, decoded) = match rest.chars().next()? {
        'n' => (1, '\n'),
        'r' | 't' => (1, ' '),
        // A lone surrogate is not a valid `char`. It is never part of a delimiter, so it becomes a space.
        'u' => (5, char::from_u32(parse_hex(rest.get(1..5)?)?).unwrap_or(' ')),
        'x' => (3, char::from_u32(parse_hex(rest.get(1..3)?)?)?),
        other if other.is_ascii_punctuation() => (1, other),
        _ => return None,
    };
    Some((text.len() - rest.len() + length, Some(decoded)))
}

/// Decodes one percent-encoded UTF-8 character.
pub(super) fn decode_percent(text: &str) -> Option<(usize, Option<char>)> {
    let mut bytes = [0; 4];
    for index in 0..bytes.len() {
        bytes[index] = parse_hex(text.get(3 * index..3 * index + 3)?.strip_prefix('%')?)? as u8;
        if let Ok(decoded) = str::from_utf8(&bytes[..=index]) {
            return Some((3 * index + 3, decoded.chars().next()));
        }
    }
    None
}

/// Decodes a numeric HTML character reference, or one of the named references that escaping produces.
pub(super) fn decode_entity(text: &str) -> Option<(usize, Option<char>)> {
    let length = text.bytes().take(10).position(|byte| byte == b';')?;
    let decoded = match text[..length].strip_prefix('&')? {
        "quot" => '"',
        "apos" => '\'',
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "nbsp" => ' ',
        name => {
            let number = name.strip_prefix('#')?;
            char::from_u32(number.strip_prefix('x').map_or_else(|| number.parse().ok(), parse_hex)?)?
        }
    };
    Some((length + 1, Some(decoded)))
}

/// Returns the text after one to eight leading backslashes: an escape nested up to four levels deep.
fn strip_backslashes(text: &str) -> Option<&str> {
    let count = text.bytes().take(8).take_while(|&byte| byte == b'\\').count();
    (count > 0).then(|| &text[count..])
}

fn parse_hex(digits: &str) -> Option<u32> {
    u32::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decoded_range_maps_to_its_source_without_adjacent_styles() {
        let source = "a=\x1b[1m%C3%A9b&quot;\x1b[0m c";
        let decoded =
            DecodedText::decode_escapes(source, &[decode_style, decode_percent, decode_entity]).unwrap();
        assert_eq!(decoded.text, "a=éb\" c");
        assert_eq!(&source[decoded.map_to_source(2..6)], "%C3%A9b&quot;");
        assert_eq!(&source[decoded.map_to_source(0..2)], "a=");
        assert!(DecodedText::decode_escapes("100% & more", &[decode_percent, decode_entity]).is_none());
    }
}
