//! Imports tables: a header row that names the columns, and one record per row below it.
//!
//! A table is read twice. The first pass validates its outcomes, scores and dates, so that no row is imported
//! from a table that needs another command-line option.

mod columns;
mod dates;
mod delimited;
mod header;
#[cfg(feature = "xlsx")]
mod merged;
pub(in crate::formats) mod native_csv;
mod outcomes;
mod requester;
mod row;
mod values;
#[cfg_attr(not(feature = "xlsx"), path = "xlsx_disabled.rs")]
mod xlsx;

use columns::ColumnMap;
use dates::DateOrderDetector;
pub(in crate::formats) use delimited::{is_likely_table, read as read_csv};
use outcomes::OutcomeMapping;
pub(in crate::formats) use xlsx::read as read_xlsx;

use super::native;
use crate::{
    error::Result,
    formats::{
        ImportOptions, RecordField,
        sink::{ReadError, ReadResult, RecordSink},
    },
};

/// The number of leading rows searched for the header, which a title or export metadata may precede.
const MAX_HEADER_SEARCH_ROWS: usize = 30;

/// The maximum number of columns in a table, which is that of an Excel worksheet.
const MAX_COLUMNS: usize = 16_384;

/// A row's line number and its cells.
type TableRow = (u64, Vec<String>);

/// Receives the line number and the cells (or the error) of each non-blank row. Returns false to stop
/// reading.
type RowCallback<'a> = &'a mut dyn FnMut(u64, Result<Vec<String>>) -> ReadResult<bool>;

/// A table whose rows can be read repeatedly from the start.
trait TableSource {
    fn for_each_row(&mut self, on_row: RowCallback<'_>) -> ReadResult;

    /// Receives the column mapping before the data rows are read.
    fn set_columns(&mut self, _: &ColumnMap) -> ReadResult {
        Ok(())
    }

    /// Appends the first `MAX_HEADER_SEARCH_ROWS` non-blank rows to `leading_rows`.
    fn read_leading_rows(&mut self, leading_rows: &mut Vec<TableRow>) -> ReadResult {
        self.for_each_row(&mut |line, cells| {
            // Each cell is truncated to a length that is sufficient for a column name.
            let truncate_cell = |cell: &String| cell.chars().take(200).collect();
            leading_rows.push((line, cells.unwrap_or_default().iter().map(truncate_cell).collect()));
            Ok(leading_rows.len() < MAX_HEADER_SEARCH_ROWS)
        })
    }
}

fn read(table: &mut dyn TableSource, sink: &mut RecordSink<'_>) -> ReadResult {
    let options = sink.options;
    let mut leading_rows = Vec::new();
    table.read_leading_rows(&mut leading_rows)?;
    let (_, (header_line, names)) = header::find_header(&leading_rows, options)
        .ok_or_else(|| ReadError::NoTasks("the table is empty".to_owned()))?;
    let sample_rows = &leading_rows[leading_rows.partition_point(|(line, _)| line <= header_line)..];
    let is_native = options.map.is_empty() && native_csv::is_header(names);
    let columns = (!is_native).then(|| ColumnMap::new(names, sample_rows, options)).transpose()?;
    columns.iter().try_for_each(|columns| table.set_columns(columns))?;
    let mut has_rows = false;
    let mut for_each_data_row = |on_row: &mut dyn FnMut(u64, Result<Vec<String>>) -> ReadResult| {
        table.for_each_row(&mut |line, cells| {
            // Concatenated exports repeat their header.
            if line > *header_line
                && !cells
                    .as_ref()
                    .is_ok_and(|cells| names.starts_with(cells) && is_blank(&names[cells.len()..]))
            {
                has_rows = true;
                on_row(line, cells)?;
            }
            Ok(true)
        })?;
        has_rows.then_some(()).ok_or_else(|| ReadError::NoTasks("it has a header but no rows".to_owned()))
    };
    let Some(columns) = columns else {
        for_each_data_row(&mut |_, _| Ok(()))?;
        return for_each_data_row(&mut |line, cells| match cells
            .and_then(|cells| native_csv::parse_row(names, &cells))
        {
            Ok(record) => native::emit_record(line, record, sink),
            Err(error) => sink.emit_item(line, Err(error)),
        });
    };
    let (mut outcomes, mut date_detector) =
        (OutcomeMapping::new(options)?, DateOrderDetector::new(options.date_order));
    for_each_data_row(&mut |line, cells| {
        if let Some(cells) = cells.ok().filter(|cells| row::validate_row(&columns, cells).is_ok()) {
            outcomes.observe_value(line, columns.get_cell(&RecordField::Outcome, &cells));
            date_detector.observe_date(line, columns.get_cell(&RecordField::Date, &cells));
            row::validate_score_range(columns.get_cell(&RecordField::Score, &cells))
                .map_err(|error| ReadError::InvalidInput(Some(line), error))?;
        }
        Ok(())
    })?;
    outcomes.check_all_recognised(columns.get_name(&RecordField::Outcome))?;
    let order = date_detector.resolve_order()?;
    if let Some(warning) = columns.describe_ignored_columns() {
        sink.emit_warning(warning)?;
    }
    // Users often import a table, add a `--map` for an ignored column, and import it again. The ids under
    // each shorter list of mappings identify the rows that are already stored.
    let map_columns_with_prefix = |mapping_count| {
        ColumnMap::new(
            names,
            sample_rows,
            &ImportOptions { map: options.map[..mapping_count].to_vec(), ..options.clone() },
        )
    };
    let earlier_columns: Vec<_> = (0..options.map.len()).rev().flat_map(map_columns_with_prefix).collect();
    for_each_data_row(&mut |line, cells| {
        let parse_row =
            |columns| row::parse_row(columns, &outcomes, order, cells.as_ref().map_err(Clone::clone)?);
        let earlier_digests = earlier_columns.iter().flat_map(parse_row).map(|(_, digest)| digest).collect();
        sink.emit_row(line, parse_row(&columns), earlier_digests)
    })
}

fn is_blank(cells: &[String]) -> bool {
    cells.iter().all(|cell| cell.trim().is_empty())
}

/// Returns true if `cell` is empty or is a placeholder such as "N/A".
fn is_missing(cell: &str) -> bool {
    matches!(outcomes::normalize_value(cell).as_str(), "" | "na" | "nan" | "none" | "null" | "unknown")
}

/// Normalizes `text` for comparison: lower case, half width, letters and digits only.
fn normalize_text(text: &str) -> String {
    let to_half_width = |c: char| match c {
        '\u{FF01}'..='\u{FF5E}' => char::from_u32(c as u32 - 0xFEE0).unwrap_or(c),
        _ => c,
    };
    text.chars().map(to_half_width).filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Formats up to `MAX_LISTED_ITEMS` of `texts` as a quoted, comma-separated list for a message.
fn format_quoted_list<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    const MAX_LISTED_ITEMS: usize = 20;
    let mut quoted: Vec<_> = texts
        .into_iter()
        .take(MAX_LISTED_ITEMS + 1)
        .map(|text| format!("{:?}", crate::text::truncate_middle(text, 40)))
        .collect();
    if let Some(last) = quoted.get_mut(MAX_LISTED_ITEMS) {
        *last = "and more".to_owned();
    }
    quoted.join(", ")
}
