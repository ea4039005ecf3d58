//! Reads lines in bounded memory.

use std::io::{self, BufRead, Read};

use crate::{
    error::{Error, Result},
    limits::{self, InputLimit},
};

/// Reads lines. A line longer than [`limits::LINE_BYTES`] yields an error, and reading continues with the
/// next.
#[derive(Debug)]
pub(crate) struct LineReader<R> {
    reader: R,
    limit: InputLimit,
    line: Vec<u8>,
    /// True if the rest of an oversized line is unread. The next call skips it, so that the error is returned
    /// immediately.
    has_unread_overflow: bool,
}

impl<R: BufRead> LineReader<R> {
    /// Creates a line reader for `reader`.
    pub(crate) fn new(reader: R) -> Self {
        Self { reader, limit: limits::LINE_BYTES, line: Vec::new(), has_unread_overflow: false }
    }

    /// Returns the next line without its terminator, or `None` at the end of the input.
    ///
    /// The inner error means that the line is too long; reading can continue after it.
    pub(crate) fn next_line(&mut self) -> io::Result<Option<Result<&[u8]>>> {
        if std::mem::take(&mut self.has_unread_overflow) {
            self.reader.skip_until(b'\n')?;
        }
        self.line.clear();
        let max_bytes = self.limit.max as u64 + b"\r\n".len() as u64;
        if self.reader.by_ref().take(max_bytes).read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        let has_newline = self.line.pop_if(|byte| *byte == b'\n').is_some();
        self.line.pop_if(|byte| *byte == b'\r');
        if let Err(error) = self.limit.check_amount(self.line.len()) {
            (self.has_unread_overflow, self.line) = (!has_newline, Vec::new());
            return Ok(Some(Err(error)));
        }
        Ok(Some(Ok(&self.line)))
    }
}

/// Calls `on_line` with the 1-based number of each line of `reader` and the line, or an error if it is too
/// long.
pub(crate) fn for_each_line<E: From<io::Error>>(
    reader: impl BufRead,
    mut on_line: impl FnMut(u64, Result<&[u8]>) -> Result<(), E>,
) -> Result<(), E> {
    let (mut lines, mut line_number) = (LineReader::new(reader), 0);
    while let Some(line) = lines.next_line()? {
        line_number += 1;
        on_line(line_number, line)?;
    }
    Ok(())
}

/// Returns `bytes` as a string, or an error that names the first invalid byte.
pub(crate) fn decode_utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|error| {
        let byte = bytes[error.valid_up_to()];
        Error::invalid_input(format!("the text is not UTF-8 (byte 0x{byte:02X}); save it as UTF-8"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorCode;

    #[test]
    fn next_line_over_limit_fails_and_continues() {
        let input = "four\r\nfive!\nmuch too long\n\nend".as_bytes();
        let mut lines =
            LineReader { limit: InputLimit::new(4, "a line", "bytes", "cut it"), ..LineReader::new(input) };
        let mut results = Vec::new();
        while let Some(line) = lines.next_line().unwrap() {
            results.push(line.map(|line| decode_utf8(line).unwrap().to_owned()).map_err(|error| error.code));
        }
        let too_large = || Err(ErrorCode::TooLarge);
        assert_eq!(
            results,
            [Ok("four".into()), too_large(), too_large(), Ok(String::new()), Ok("end".into())]
        );
    }

    #[test]
    fn next_line_on_endless_input_fails() {
        let mut lines = LineReader::new(io::BufReader::new(io::repeat(b'x')));
        assert_eq!(lines.next_line().unwrap().unwrap().unwrap_err().code, ErrorCode::TooLarge);
    }
}
