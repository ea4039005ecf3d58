//! The importers, one module per file format, and the table that selects one.

pub(crate) mod adapt;
pub(crate) mod chat;
pub(crate) mod claude_code;
pub(crate) mod hotpotqa;
pub(super) mod native;
pub(crate) mod react;
pub(crate) mod reflexion;
pub(crate) mod scienceworld;
pub(crate) mod swe_agent;
pub(super) mod table;

use std::io::BufRead;

use super::{
    ImportFormat,
    input::ReadSeek,
    layout::JsonLayout,
    sink::{ReadResult, RecordSink},
};

/// An importer's entry point, by the kind of input that it needs.
pub(super) enum FormatReader {
    /// Reads UTF-8 text once.
    Text(fn(&mut dyn BufRead, &mut RecordSink<'_>) -> ReadResult),
    /// Reads UTF-8 JSON with the detected layout once.
    Json(fn(&mut dyn BufRead, &JsonLayout, &mut RecordSink<'_>) -> ReadResult),
    /// Reads the undecoded bytes twice, so that every ambiguity is reported before any row is imported.
    Table(fn(&mut dyn ReadSeek, &mut RecordSink<'_>) -> ReadResult),
}

/// Returns the reader for `format`.
pub(super) fn get_reader(format: ImportFormat) -> FormatReader {
    match format {
        ImportFormat::Afresh => FormatReader::Json(native::read),
        ImportFormat::Adapt => FormatReader::Json(adapt::read),
        ImportFormat::Chat => FormatReader::Json(chat::read),
        ImportFormat::ClaudeCode => FormatReader::Json(claude_code::read),
        ImportFormat::Scienceworld => FormatReader::Json(scienceworld::read),
        ImportFormat::SweAgent => FormatReader::Json(swe_agent::read),
        ImportFormat::Hotpotqa => FormatReader::Text(hotpotqa::read),
        ImportFormat::React => FormatReader::Text(react::read),
        ImportFormat::Reflexion => FormatReader::Text(reflexion::read),
        ImportFormat::Csv => FormatReader::Table(table::read_csv),
        ImportFormat::Xlsx => FormatReader::Table(table::read_xlsx),
    }
}
