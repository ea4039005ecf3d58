//! Finds the header row, which may follow a title and precede data cells that resemble column names.

use super::{TableRow, columns};
use crate::formats::{ImportOptions, RecordField};

/// A row with this many recognised column names is assumed not to be a data row.
const MIN_CONCLUSIVE_COLUMNS: usize = 3;

/// Returns the number of recognised columns in the header, and the header, among `leading_rows`.
///
/// The header is the first row with the most recognised names. "Question" and "Resolved" also occur as
/// values, so if that row has few names, an earlier row that spans the table and has no numeric cell is
/// preferred.
pub(super) fn find_header<'a>(
    leading_rows: &'a [TableRow],
    options: &ImportOptions,
) -> Option<(usize, &'a TableRow)> {
    let with_known_count = |row: &'a TableRow| (columns::count_known_columns(&row.1, options), row);
    let (known_count, best_row) =
        leading_rows.iter().rev().map(with_known_count).max_by_key(|(known_count, _)| *known_count)?;
    if known_count >= MIN_CONCLUSIVE_COLUMNS.min(count_filled_cells(best_row))
        || options.map.iter().any(|mapping| mapping.field == RecordField::Task)
    {
        return Some((known_count, best_row));
    }
    let is_numeric = |cell: &String| cell.trim_start().starts_with(|c: char| c.is_ascii_digit());
    let get_extent = |(_, cells): &TableRow| {
        cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    };
    let table_width = leading_rows.iter().filter(|row| row.0 >= best_row.0).map(get_extent).max();
    let mut earlier_rows = leading_rows.iter().take_while(|row| row.0 < best_row.0);
    Some(
        earlier_rows
            .find(|row| Some(count_filled_cells(row)) == table_width && !row.1.iter().any(is_numeric))
            .map_or((known_count, best_row), with_known_count),
    )
}

/// Returns the number of non-blank cells in a row.
pub(super) fn count_filled_cells((_, cells): &TableRow) -> usize {
    cells.iter().filter(|cell| !cell.trim().is_empty()).count()
}
