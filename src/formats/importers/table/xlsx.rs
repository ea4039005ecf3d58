//! Reads Excel workbooks, one cell at a time.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::{self, BufReader, Read},
};

use calamine::{DataRef, Dimensions, Reader, SheetType, SheetVisible, Xlsx};

use super::{
    ColumnMap, MAX_COLUMNS, RowCallback, TableSource, format_quoted_list, header, is_blank,
    merged::MergedCells, row::UNCALCULATED,
};
use crate::{
    error::{Error, ErrorCode, Result},
    formats::{
        RecordField,
        input::ReadSeek,
        sink::{ReadError, ReadResult, RecordSink},
    },
    limits::{self, InputLimit},
};

const SIZE_REMEDY: &str = "save the sheet as CSV";
const UNCOMPRESSED_SIZE_LIMIT: InputLimit =
    InputLimit::new(2 << 30, "an unpacked workbook", "bytes", SIZE_REMEDY);
/// Worksheets are streamed, but the shared strings and the styles are loaded into memory.
const IN_MEMORY_SIZE_LIMIT: InputLimit =
    InputLimit::new(256 << 20, "a workbook's text", "bytes", SIZE_REMEDY);
/// The typical ratio is about 10. It is not checked for parts up to `MAX_RATIO_EXEMPT_BYTES`.
const MAX_COMPRESSION_RATIO: u64 = 200;
const MAX_RATIO_EXEMPT_BYTES: u64 = 8 << 20;

type XlsxWorkbook<'a> = Xlsx<BufReader<&'a mut dyn ReadSeek>>;

pub(in crate::formats) fn read(file: &mut dyn ReadSeek, sink: &mut RecordSink<'_>) -> ReadResult {
    check_size(file)?;
    file.rewind()?;
    let mut workbook: XlsxWorkbook<'_> = Xlsx::new(BufReader::new(file)).map_err(corrupt_workbook_error)?;
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<_> = sheets
        .filter(|sheet| !sink.options.sheet.is_empty() || sheet.visible == SheetVisible::Visible)
        .map(|sheet| sheet.name.clone())
        .collect();
    let find_sheet = |requested: &String| {
        let name = names.iter().find(|name| requested.trim().to_lowercase() == name.trim().to_lowercase());
        name.ok_or_else(|| {
            Error::invalid_input(format!(
                "no sheet is named {requested:?}; the sheets are {}",
                format_quoted_list(&names)
            ))
        })
    };
    let selected: BTreeSet<_> = match &sink.options.sheet[..] {
        [] => [find_task_sheet(&mut workbook, &names, sink)?].into(),
        requested => requested.iter().map(find_sheet).collect::<Result<_>>()?,
    };
    for name in names.iter().filter(|name| selected.contains(name)) {
        if selected.len() > 1 {
            sink.emit_warning(format!("reading the sheet {name:?}"))?;
        }
        super::read(&mut WorksheetTable::new(&mut workbook, name), sink)?;
    }
    Ok(())
}

/// Returns the name of the only sheet that contains tasks, and warns about other non-empty sheets.
fn find_task_sheet<'a>(
    workbook: &mut XlsxWorkbook<'_>,
    names: &'a [String],
    sink: &mut RecordSink<'_>,
) -> ReadResult<&'a String> {
    let (mut selected, mut others) = (Vec::new(), Vec::new());
    for name in names {
        let mut leading_rows = Vec::new();
        WorksheetTable::new(workbook, name).read_leading_rows(&mut leading_rows)?;
        match header::find_header(&leading_rows, sink.options) {
            // A single cell such as "Summary" is more often a title than a header.
            Some((1.., row)) if header::count_filled_cells(row) > 1 || !sink.options.map.is_empty() => {
                selected.push(name)
            }
            Some(_) => others.push(name),
            None => {}
        }
    }
    match (&selected[..], &others[..]) {
        (&[name], []) | ([], &[name]) => Ok(name),
        (&[name], _) => {
            let remedy = "to read one, give --sheet and --map task=COLUMN";
            sink.emit_warning(format!("ignored sheets: {}; {remedy}", format_quoted_list(others)))
                .map(|()| name)
        }
        ([], _) => {
            let remedy = "specify it with --map task=COLUMN, or select a sheet with --sheet";
            Err(ReadError::NoTasks(format!(
                "no sheet of {} has a task column; {remedy}",
                format_quoted_list(names)
            )))
        }
        _ => {
            let message = format!(
                "the sheets {} all contain tasks; select each sheet to import with --sheet",
                format_quoted_list(selected)
            );
            Err(Error::invalid_input(message).into())
        }
    }
}

fn corrupt_workbook_error(cause: impl Display) -> Error {
    Error::invalid_input(format!(
        "the workbook is corrupt ({cause}); save it again from the spreadsheet application"
    ))
}

/// Returns an error if the workbook's uncompressed size or compression ratio exceeds a limit, before any part
/// is loaded.
fn check_size(file: &mut dyn ReadSeek) -> ReadResult {
    let mut archive = zip::ZipArchive::new(BufReader::new(file)).map_err(corrupt_workbook_error)?;
    if !archive.file_names_raw().any(|name| name.to_ascii_lowercase().ends_with(b"workbook.xml")) {
        return Err(ReadError::NoTasks(
            "it is a zip file but not an xlsx workbook; unpack it, or save it as xlsx".into(),
        ));
    }
    let (mut uncompressed_bytes, mut in_memory_bytes) = (0_usize, 0_usize);
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(corrupt_workbook_error)?;
        let size = part.size();
        if size > MAX_RATIO_EXEMPT_BYTES && size / MAX_COMPRESSION_RATIO > part.compressed_size() {
            let message =
                format!("the workbook unpacks to over {MAX_COMPRESSION_RATIO} times its size; {SIZE_REMEDY}");
            return Err(Error::new(ErrorCode::TooLarge, message).into());
        }
        let name = String::from_utf8_lossy(part.name_raw()).into_owned();
        let bytes = usize::try_from(size).unwrap_or(usize::MAX);
        uncompressed_bytes = uncompressed_bytes.saturating_add(bytes);
        if name.ends_with(".xml") && !name.contains("worksheets/") {
            in_memory_bytes = in_memory_bytes.saturating_add(bytes);
        }
        UNCOMPRESSED_SIZE_LIMIT
            .check_amount(uncompressed_bytes)
            .and(IN_MEMORY_SIZE_LIMIT.check_amount(in_memory_bytes))?;
        if io::copy(&mut part.take(size + 1), &mut io::sink()).map_err(corrupt_workbook_error)? > size {
            return Err(corrupt_workbook_error("a part is larger than its declared size").into());
        }
    }
    Ok(())
}

struct WorksheetTable<'a, 'b> {
    workbook: &'a mut XlsxWorkbook<'b>,
    name: &'a str,
    /// The vertically merged regions, sorted by first row.
    merged_regions: Vec<Dimensions>,
    task_column: Option<usize>,
    /// The number of header columns. Cells to the right of them are ignored.
    width: usize,
}

impl<'a, 'b> WorksheetTable<'a, 'b> {
    fn new(workbook: &'a mut XlsxWorkbook<'b>, name: &'a str) -> Self {
        Self { workbook, name, merged_regions: Vec::new(), task_column: None, width: MAX_COLUMNS }
    }
}

impl TableSource for WorksheetTable<'_, '_> {
    fn set_columns(&mut self, columns: &ColumnMap) -> ReadResult {
        (self.task_column, self.width) = (columns.get_index(&RecordField::Task), columns.width());
        self.merged_regions =
            self.workbook.merge_cells_by_sheet_name(self.name).map_err(corrupt_workbook_error)?;
        self.merged_regions.retain(|region| region.end.0 > region.start.0);
        self.merged_regions.sort_by_key(|region| region.start);
        Ok(())
    }

    fn for_each_row(&mut self, on_row: RowCallback<'_>) -> ReadResult {
        let mut reader = self.workbook.worksheet_cells_reader(self.name).map_err(corrupt_workbook_error)?;
        let (mut row, mut cells, mut size) = (0, Vec::new(), 0);
        let mut merged = MergedCells::new(&self.merged_regions, self.task_column);
        loop {
            let cell = reader.next_cell_with_formula_metadata().map_err(corrupt_workbook_error)?;
            let next_row = cell.as_ref().map(|cell| cell.pos.0);
            if next_row != Some(row) {
                let completed_row: Result<_> =
                    limits::RECORD_BYTES.check_amount(size).map(|()| std::mem::take(&mut cells));
                if !completed_row.as_deref().is_ok_and(is_blank)
                    && !on_row(
                        u64::from(row) + 1,
                        completed_row.and_then(|cells| merged.fill_row(row, cells)),
                    )?
                {
                    return Ok(());
                }
                (row, cells, size) = (next_row.unwrap_or_default(), Vec::new(), 0);
            }
            let Some(cell) = cell else { return Ok(()) };
            let (column, is_empty) = (cell.pos.1 as usize, cell.value == DataRef::Empty);
            if column >= MAX_COLUMNS {
                return Err(corrupt_workbook_error("a cell lies beyond the last column").into());
            }
            if size <= limits::RECORD_BYTES.max
                && column < self.width
                && (!is_empty || cell.formula.is_some())
            {
                cells.resize(cells.len().max(column + 1), String::new());
                cells[column] = if is_empty { UNCALCULATED.to_owned() } else { format_cell(&cell.value) };
                size += cells[column].len();
            }
        }
    }
}

fn format_cell(value: &DataRef<'_>) -> String {
    /// The serial date of the first day of the year 10000.
    const MAX_SERIAL_DATE: f64 = 2_958_466.0;
    match value {
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::DateTime(datetime)
            if datetime.is_datetime() && (1.0..MAX_SERIAL_DATE).contains(&datetime.as_f64()) =>
        {
            let (year, month, day, hour, minute, second, milli) = datetime.to_ymd_hms_milli();
            format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{milli:03}")
                .trim_end_matches(".000")
                .trim_end_matches(" 00:00:00")
                .to_owned()
        }
        DataRef::DateTime(days) => days.as_f64().to_string(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}
