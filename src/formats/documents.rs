//! Splits a JSON stream into its values, one at a time.

use std::io::{self, BufRead};

use super::{
    layout::JsonLayout,
    sink::{ReadError, ReadResult},
};
use crate::{
    error::{Error, Result},
    json::{JsonByte, JsonScanner, parse_json},
    limits::{self, InputLimit},
    text::lines,
};

const EPISODE_SIZE_LIMIT: InputLimit =
    InputLimit::new(limits::LINE_BYTES.max, "an episode", "bytes", "shorten its observations");

/// One unparsed JSON value of the file.
pub(super) struct JsonDocument<'a> {
    /// The line on which the value starts.
    pub line: u64,
    /// The name of the innermost field that contains the value, if any.
    pub name: Option<&'a str>,
    /// The text of the value, or an error if it exceeds the size limit.
    pub text: Result<&'a [u8]>,
}

type DocumentCallback<'a> = &'a mut dyn FnMut(JsonDocument<'_>) -> ReadResult;

/// Calls `on_document` with every value at the nesting that `layout` describes.
pub(super) fn for_each_document(
    text: &mut dyn BufRead,
    layout: &JsonLayout,
    on_document: DocumentCallback<'_>,
) -> ReadResult {
    if !layout.is_line_delimited {
        return JsonSplitter { text, line: 1, value: Vec::new() }
            .split_all(&layout.enclosing_brackets, on_document);
    }
    lines::for_each_line(text, |line, text| match text.map(<[u8]>::trim_ascii) {
        Ok([] | [b'#', ..] | [b'/', b'/', ..] | [b'`', b'`', b'`', ..]) => Ok(()),
        Ok([text @ .., b','] | text) => on_document(JsonDocument { line, name: None, text: Ok(text) }),
        Err(error) => on_document(JsonDocument { line, name: None, text: Err(error) }),
    })
}

/// Finds the boundaries of values, which `serde_json` then parses.
struct JsonSplitter<'a> {
    text: &'a mut dyn BufRead,
    line: u64,
    value: Vec<u8>,
}

impl JsonSplitter<'_> {
    fn split_all(&mut self, enclosing_brackets: &[u8], on_document: DocumentCallback<'_>) -> ReadResult {
        while self.peek_token()?.is_some() {
            self.split_nested(enclosing_brackets, None, on_document)?;
        }
        Ok(())
    }

    fn split_nested(
        &mut self,
        enclosing_brackets: &[u8],
        name: Option<&str>,
        on_document: DocumentCallback<'_>,
    ) -> ReadResult {
        let first_byte = self.peek_token()?;
        let line = self.line;
        let Some((&opening_bracket, inner_brackets)) = enclosing_brackets.split_first() else {
            let text = self.read_value()?.map(|()| &self.value[..]);
            return on_document(JsonDocument { line, name, text });
        };
        if first_byte != Some(opening_bracket) {
            // A named field of another type is skipped. Any other value is passed on, so that it is reported.
            return if name.is_some() {
                self.read_value().map(drop)
            } else {
                self.split_nested(&[], None, on_document)
            };
        }
        self.text.consume(1);
        loop {
            match self.peek_token()? {
                None => return Err(self.syntax_error("unexpected end of file")),
                Some(b']' | b'}') => {
                    self.text.consume(1);
                    return Ok(());
                }
                Some(_) if opening_bracket == b'[' => self.split_nested(inner_brackets, name, on_document)?,
                Some(_) => {
                    let name = self.read_field_name()?;
                    self.split_nested(inner_brackets, Some(&name), on_document)?;
                }
            }
        }
    }

    fn read_field_name(&mut self) -> ReadResult<String> {
        let name = self.read_value()?.and_then(|()| parse_json(&self.value));
        match (name, self.peek_token()?) {
            (Ok(name), Some(b':')) => {
                self.text.consume(1);
                Ok(name)
            }
            _ => Err(self.syntax_error("expected a field name and a colon")),
        }
    }

    fn syntax_error(&self, cause: &str) -> ReadError {
        ReadError::InvalidInput(Some(self.line), Error::invalid_input(format!("not valid JSON: {cause}")))
    }

    /// Skips whitespace and commas, and returns the next byte without consuming it.
    fn peek_token(&mut self) -> io::Result<Option<u8>> {
        self.consume_while(|byte| byte.is_ascii_whitespace() || byte == b',', |_| {})
    }

    /// Reads the next value into `self.value`. The inner error means that it was too long and was skipped.
    fn read_value(&mut self) -> ReadResult<Result<()>> {
        let mut value = std::mem::take(&mut self.value);
        value.clear();
        let mut scanner = JsonScanner::default();
        let (mut depth, mut has_started, mut is_complete) = (0_usize, false, false);
        let is_in_value = |byte: u8| {
            let is_bare_literal = has_started && depth == 0 && !scanner.is_in_string();
            if is_complete || is_bare_literal && (byte.is_ascii_whitespace() || b",]}".contains(&byte)) {
                return false;
            }
            has_started = true;
            match scanner.scan_byte(byte) {
                JsonByte::StringEnd => is_complete = depth == 0,
                JsonByte::OpeningBracket => depth += 1,
                JsonByte::ClosingBracket => (depth, is_complete) = (depth.saturating_sub(1), depth <= 1),
                _ => {}
            }
            true
        };
        let mut byte_count = 0_usize;
        self.consume_while(is_in_value, |bytes| {
            byte_count = byte_count.saturating_add(bytes.len());
            if byte_count <= EPISODE_SIZE_LIMIT.max {
                value.extend_from_slice(bytes);
            }
        })?;
        self.value = value;
        Ok(EPISODE_SIZE_LIMIT.check_amount(byte_count))
    }

    /// Consumes bytes while `predicate` is true and passes them to `on_bytes`. Returns the next byte, or
    /// `None` at the end of the input.
    fn consume_while(
        &mut self,
        mut predicate: impl FnMut(u8) -> bool,
        mut on_bytes: impl FnMut(&[u8]),
    ) -> io::Result<Option<u8>> {
        loop {
            let buffer = self.text.fill_buf()?;
            let count = buffer.iter().position(|&byte| !predicate(byte)).unwrap_or(buffer.len());
            let (consumed, next) = (&buffer[..count], buffer.get(count).copied());
            on_bytes(consumed);
            self.line += consumed.iter().filter(|&&byte| byte == b'\n').count() as u64;
            self.text.consume(count);
            if next.is_some() || count == 0 {
                return Ok(next);
            }
        }
    }
}
