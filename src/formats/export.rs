//! Exports records, runs and notes in a format that can be imported again.

use std::io::{self, Seek, Write};

use serde::Serialize;
use tempfile::SpooledTempFile;

use super::importers::{native::TaggedItem, table::native_csv};
use crate::record::{Note, Record, Run};

/// CSV rows beyond this size are buffered in an unnamed temporary file.
const MAX_BUFFERED_CSV_BYTES: usize = 16 << 20;

/// A format that can be exported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum ExportFormat {
    /// JSON lines with every record, run and note
    #[default]
    Jsonl,
    /// The records alone, for a spreadsheet
    Csv,
}

/// Writes records, runs and notes one at a time.
#[derive(Debug)]
pub(crate) struct RecordExporter<W: Write> {
    format: ExportFormat,
    writer: io::BufWriter<W>,
    /// The CSV rows so far. The header depends on all of them, so they are written at the end.
    csv_rows: csv::Writer<SpooledTempFile>,
    csv_column_count: usize,
}

impl<W: Write> RecordExporter<W> {
    /// Creates an exporter that writes `format` to `writer`.
    pub(crate) fn new(format: ExportFormat, writer: W) -> io::Result<Self> {
        let csv_rows = csv::WriterBuilder::new()
            .flexible(true)
            .from_writer(SpooledTempFile::new(MAX_BUFFERED_CSV_BYTES));
        Ok(Self {
            format,
            writer: io::BufWriter::new(writer),
            csv_rows,
            csv_column_count: native_csv::COLUMNS.len(),
        })
    }

    /// Writes a record.
    pub(crate) fn write_record(&mut self, record: &Record) -> io::Result<()> {
        match self.format {
            ExportFormat::Jsonl => self.write_json_line(record),
            ExportFormat::Csv => {
                let cells = native_csv::build_cells(record)?;
                self.csv_column_count = self.csv_column_count.max(cells.len());
                Ok(self.csv_rows.write_record(cells)?)
            }
        }
    }

    /// Writes an entry of the mode log. Does nothing for CSV.
    pub(crate) fn write_run(&mut self, run: &Run) -> io::Result<()> {
        self.write_tagged_item(TaggedItem::Run(run))
    }

    /// Writes a note. Does nothing for CSV.
    pub(crate) fn write_note(&mut self, note: &Note) -> io::Result<()> {
        self.write_tagged_item(TaggedItem::Note(note))
    }

    /// Writes all buffered output and flushes the writer.
    pub(crate) fn finish(mut self) -> io::Result<()> {
        if self.format == ExportFormat::Csv {
            let names = native_csv::COLUMNS
                .into_iter()
                .chain([native_csv::OTHER_FIELDS_COLUMN])
                .take(self.csv_column_count);
            // Without a byte-order mark, Excel reads UTF-8 as the local code page.
            write!(self.writer, "\u{FEFF}{}\r\n", Vec::from_iter(names).join(","))?;
            let mut rows = self.csv_rows.into_inner().map_err(csv::IntoInnerError::into_error)?;
            rows.rewind()?;
            let mut writer = csv::WriterBuilder::new()
                .quote_style(csv::QuoteStyle::Always)
                .terminator(csv::Terminator::CRLF)
                .from_writer(&mut self.writer);
            for row in
                csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(rows).byte_records()
            {
                // `csv::Error` would hide the kind of the I/O error, by which a closed pipe is recognised.
                let write_result =
                    writer.write_record(row?.iter().chain([&b""[..]]).take(self.csv_column_count));
                write_result.map_err(|error| match error.into_kind() {
                    csv::ErrorKind::Io(error) => error,
                    other => io::Error::other(format!("{other:?}")),
                })?;
            }
            writer.flush()?;
        }
        self.writer.flush()
    }

    fn write_tagged_item(&mut self, item: TaggedItem<&Run, &Note>) -> io::Result<()> {
        if self.format == ExportFormat::Jsonl { self.write_json_line(&item) } else { Ok(()) }
    }

    fn write_json_line(&mut self, item: &impl Serialize) -> io::Result<()> {
        self.writer.write_all(crate::json::to_json_line(item).as_bytes())
    }
}
