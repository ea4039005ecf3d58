//! Reads delimited text tables, with commas, semicolons, tabs or vertical bars as separators.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use super::{MAX_COLUMNS, RowCallback, TableSource, header, is_blank};
use crate::{
    error::{Error, Result},
    formats::{
        ImportOptions,
        input::{self, ReadSeek},
        sink::{ReadError, ReadResult, RecordSink},
    },
    limits::{self, InputLimit},
    text::lines,
};

const ROW_SIZE_LIMIT: InputLimit =
    InputLimit::new(limits::RECORD_BYTES.max, "a row", "bytes", "look for an unclosed quotation mark");
const CELL_COUNT_LIMIT: InputLimit =
    InputLimit::new(MAX_COLUMNS, "a row", "cells", "put each record on a line of its own");

pub(in crate::formats) fn read(file: &mut dyn ReadSeek, sink: &mut RecordSink<'_>) -> ReadResult {
    file.rewind()?;
    let (separator, _) =
        detect_separator(&input::read_head(input::decode_to_utf8(&mut *file))?, sink.options);
    super::read(&mut DelimitedTable { file, separator }, sink)
}

/// Returns true if `head` has a recognisable header row. Used for files without a table extension.
pub(in crate::formats) fn is_likely_table(head: &[u8], options: &ImportOptions) -> bool {
    let (_, score) = detect_separator(head, options);
    score.known_count >= 2 || score.known_count == 1 && score.is_first_row
}

/// How well a separator splits the header. The fields are compared in declaration order.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct SeparatorScore {
    known_count: usize,
    cell_count: usize,
    is_first_row: bool,
}

fn detect_separator(head: &[u8], options: &ImportOptions) -> (u8, SeparatorScore) {
    let scores = b"|\t;,".map(|separator| {
        let mut leading_rows = Vec::new();
        // Errors are ignored: a wrong separator, or the truncation of `head`, may leave a quotation mark
        // unclosed.
        let _ =
            DelimitedTable { file: &mut Cursor::new(head), separator }.read_leading_rows(&mut leading_rows);
        let score = header::find_header(&leading_rows, options).map(|(known_count, (line, names))| {
            SeparatorScore { known_count, cell_count: names.len(), is_first_row: *line == leading_rows[0].0 }
        });
        (separator, score.unwrap_or_default())
    });
    scores.into_iter().max_by_key(|(_, score)| *score).unwrap_or_default()
}

struct DelimitedTable<'a> {
    file: &'a mut dyn ReadSeek,
    separator: u8,
}

impl TableSource for DelimitedTable<'_> {
    fn for_each_row(&mut self, on_row: RowCallback<'_>) -> ReadResult {
        self.file.rewind()?;
        let text =
            BoundedCsvReader::new(BufReader::new(input::decode_to_utf8(&mut *self.file)), self.separator);
        let mut reader = csv::ReaderBuilder::new()
            .delimiter(self.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        let mut row = csv::ByteRecord::new();
        loop {
            match reader.read_byte_record(&mut row) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(csv_error) => {
                    let BoundedCsvReader { error, row_line, .. } = reader.into_inner();
                    return Err(error.map_or(io::Error::from(csv_error).into(), |error| {
                        ReadError::InvalidInput(Some(row_line), error)
                    }));
                }
            }
            let line =
                reader.position().line() - 1 - row.as_slice().iter().filter(|&&b| b == b'\n').count() as u64;
            let cells: Result<Vec<_>> =
                row.iter().map(|cell| lines::decode_utf8(cell).map(strip_byte_order_mark)).collect();
            // One invalid byte suggests that the whole file has another encoding, so the file is rejected.
            let cells = cells.map_err(|error| ReadError::InvalidInput(Some(line), error))?;
            if !is_blank(&cells) && !on_row(line, Ok(cells))? {
                return Ok(());
            }
        }
    }
}

/// Removes a leading byte-order mark, which concatenated files contain, and the quotation marks that it hid
/// from the parser.
fn strip_byte_order_mark(cell: &str) -> String {
    cell.strip_prefix('\u{FEFF}').map_or(cell, |rest| rest.trim_matches('"')).to_owned()
}

#[derive(Clone, Copy, PartialEq)]
enum CsvState {
    CellStart,
    Unquoted,
    Quoted,
    /// Just after a quotation mark that either ends the cell or is the first of a pair.
    AfterQuote,
    AfterCarriageReturn,
    /// In the spaces after a closing quotation mark.
    AfterQuotedCell,
}

/// Preprocesses input for the `csv` crate, which accepts rows of any size, reads all rows after an unclosed
/// quotation mark as one cell, and does not recognise the quoted cell in `a, "b, c"`. Every output row ends
/// in one line feed.
struct BoundedCsvReader<R> {
    text: R,
    separator: u8,
    state: CsvState,
    line: u64,
    /// The line on which the current row starts.
    row_line: u64,
    row_bytes: usize,
    cell_count: usize,
    cell_line: u64,
    is_at_end: bool,
    error: Option<Error>,
}

impl<R> BoundedCsvReader<R> {
    fn new(text: R, separator: u8) -> Self {
        let (state, error) = (CsvState::CellStart, None);
        Self {
            text,
            separator,
            state,
            line: 1,
            row_line: 1,
            row_bytes: 0,
            cell_count: 0,
            cell_line: 1,
            is_at_end: false,
            error,
        }
    }

    /// Advances the state by `byte`, and returns the byte to output, if any.
    fn process_byte(&mut self, byte: u8) -> Result<Option<u8>> {
        if self.state == CsvState::AfterCarriageReturn {
            self.state = CsvState::CellStart;
            if byte == b'\n' {
                return Ok(None);
            }
        }
        self.row_bytes += 1;
        ROW_SIZE_LIMIT.check_amount(self.row_bytes)?;
        self.state = match (self.state, byte) {
            (CsvState::Quoted, b'"') => CsvState::AfterQuote,
            (CsvState::Quoted, _) | (CsvState::AfterQuote, b'"') => CsvState::Quoted,
            (_, b'\r' | b'\n') => {
                self.state = if byte == b'\r' { CsvState::AfterCarriageReturn } else { CsvState::CellStart };
                self.line += 1;
                (self.row_line, self.row_bytes, self.cell_count) = (self.line, 0, 0);
                return Ok(Some(b'\n'));
            }
            _ if byte == self.separator => {
                self.cell_count += 1;
                CELL_COUNT_LIMIT.check_amount(self.cell_count)?;
                CsvState::CellStart
            }
            (CsvState::CellStart, b' ') => return Ok(None),
            (CsvState::CellStart, b'"') => {
                self.cell_line = self.line;
                CsvState::Quoted
            }
            (CsvState::AfterQuote | CsvState::AfterQuotedCell, b' ') => CsvState::AfterQuotedCell,
            (CsvState::AfterQuote | CsvState::AfterQuotedCell, _) if self.cell_line < self.line => {
                return Err(unclosed_quote_error());
            }
            _ => CsvState::Unquoted,
        };
        self.line += u64::from(byte == b'\n');
        Ok(Some(byte))
    }
}

fn unclosed_quote_error() -> Error {
    Error::invalid_input(
        r#"a quotation mark opens a cell and is not closed; inside a quoted cell, write " as """#,
    )
}

impl<R: BufRead> Read for BoundedCsvReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut count = 0;
        while count < buffer.len() && !self.is_at_end && self.error.is_none() {
            let next = self.text.fill_buf()?.first().copied();
            self.text.consume(usize::from(next.is_some()));
            self.is_at_end = next.is_none();
            let is_truncated = self.is_at_end && self.state == CsvState::Quoted;
            match if is_truncated {
                Err(unclosed_quote_error())
            } else {
                self.process_byte(next.unwrap_or(b'\n'))
            } {
                Ok(Some(byte)) => (buffer[count], count) = (byte, count + 1),
                Ok(None) => {}
                Err(error) => self.error = Some(error),
            }
        }
        if count == 0 && self.error.is_some() { Err(io::ErrorKind::InvalidData.into()) } else { Ok(count) }
    }
}
