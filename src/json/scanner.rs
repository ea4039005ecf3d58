//! Finds the strings and brackets in JSON that may be invalid, truncated or only partly in memory.

/// The syntactic role of one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum JsonByte {
    /// The quotation mark that opens a string.
    StringStart,
    /// The quotation mark that closes a string.
    StringEnd,
    /// `[` or `{` outside a string.
    OpeningBracket,
    /// `]` or `}` outside a string.
    ClosingBracket,
    /// `,` outside a string.
    Comma,
    /// Any other byte, including the content of a string.
    Other,
}

/// Classifies the bytes of JSON text one at a time.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct JsonScanner {
    in_string: bool,
    is_escaped: bool,
}

impl JsonScanner {
    /// Consumes the next `byte` and returns its role.
    #[inline]
    pub(crate) fn scan_byte(&mut self, byte: u8) -> JsonByte {
        match (self.in_string, byte) {
            // A JSON string cannot span lines, so a missing quotation mark invalidates only its own line.
            (true, b'\n') => *self = Self::default(),
            (true, _) if self.is_escaped => self.is_escaped = false,
            (true, b'\\') => self.is_escaped = true,
            (_, b'"') => {
                self.in_string = !self.in_string;
                return if self.in_string { JsonByte::StringStart } else { JsonByte::StringEnd };
            }
            (false, b'[' | b'{') => return JsonByte::OpeningBracket,
            (false, b']' | b'}') => return JsonByte::ClosingBracket,
            (false, b',') => return JsonByte::Comma,
            _ => {}
        }
        JsonByte::Other
    }

    /// Returns true if the next byte belongs to a string.
    pub(crate) fn is_in_string(self) -> bool {
        self.in_string
    }
}

/// Returns the role of each byte of `text`.
pub(crate) fn scan_json(text: &[u8]) -> impl Iterator<Item = JsonByte> {
    let mut scanner = JsonScanner::default();
    text.iter().map(move |&byte| scanner.scan_byte(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scan_json_ignores_string_content_and_recovers_after_a_line_break() {
        for (text, expected_syntax) in [
            (r#"{"a,]": [1, 2]}"#, r#"{""[,]}"#),
            (r#"["\"]", "\\"]"#, r#"["",""]"#),
            ("[\"unclosed]\\\n{}", r#"["{}"#),
        ] {
            let roles = text.bytes().zip(scan_json(text.as_bytes()));
            let syntax: String = roles
                .filter(|(_, role)| *role != JsonByte::Other)
                .map(|(byte, _)| char::from(byte))
                .collect();
            assert_eq!(syntax, expected_syntax);
        }
    }
}
