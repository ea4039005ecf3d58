//! Validates one table row and converts it to a record.

use super::{
    columns::{self, ColumnMap},
    dates, is_blank, is_missing, normalize_text,
    outcomes::{self, OutcomeMapping},
};
use crate::{
    conversation::step_parser::MAX_PARSED_STEPS,
    error::{Error, Result},
    formats::{DateOrder, RecordField, ids::ContentDigest, task_extraction},
    json::parse_json,
    record::{Outcome, OutcomeSource, RecordInput, Step},
    text::{trim_non_empty, truncate_middle},
};

/// The values that a spreadsheet shows for a failed formula.
pub(super) const FORMULA_ERRORS: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!"];

/// The placeholder for a formula with no cached value, as in a workbook that a program generated.
pub(super) const UNCALCULATED: &str = "#UNCALCULATED";

/// Returns an error if `cells` cannot be a record, regardless of how its outcome and date are interpreted.
pub(super) fn validate_row(columns: &ColumnMap, cells: &[String]) -> Result<()> {
    let get_cell = |field: &RecordField| columns.get_cell(field, cells);
    if !is_blank(cells.get(columns.width()..).unwrap_or_default()) {
        return Err(Error::invalid_input(
            "this row has more cells than the header has names; name every column, and put any cell that \
             holds the separator in quotation marks",
        ));
    }
    if let Some(field) = columns.fields().find(|field| get_cell(field) == UNCALCULATED) {
        return Err(Error::invalid_input(format!(
            "the column {:?} contains a formula with no value; open the workbook in a spreadsheet \
             application and save it",
            columns.get_name(field)
        )));
    }
    if let Some(field) = columns.fields().find(|field| FORMULA_ERRORS.contains(&get_cell(field))) {
        let (column, error) = (columns.get_name(field), get_cell(field));
        return Err(Error::invalid_input(format!(
            "the column {column:?} contains the error {error}; fix or clear the cell"
        )));
    }
    if get_cell(&RecordField::Task).is_empty() && get_cell(&RecordField::Context).is_empty() {
        let column = columns.get_name(&RecordField::Task);
        return Err(Error::invalid_input(format!("the task is empty; fill in {column:?} or remove the row")));
    }
    let is_total = |cell: &str| matches!(normalize_text(cell).as_str(), "total" | "totals" | "grandtotal");
    let is_sum =
        get_cell(&RecordField::Task).parse::<f64>().is_ok() && cells.iter().any(|cell| is_total(cell));
    let labelled_count = get_cell(&RecordField::Task)
        .split_once(':')
        .filter(|(_, rest)| rest.trim_start().starts_with(|c: char| c.is_ascii_digit()));
    if is_total(labelled_count.map_or(get_cell(&RecordField::Task), |(label, _)| label)) || is_sum {
        return Err(Error::invalid_input("this is a row of totals, not a task"));
    }
    Ok(())
}

/// Returns the record for `cells`, and the digest from which its id is derived.
pub(super) fn parse_row(
    columns: &ColumnMap,
    outcomes: &OutcomeMapping,
    order: DateOrder,
    cells: &[String],
) -> Result<(RecordInput, ContentDigest)> {
    validate_row(columns, cells)?;
    let get_cell = |field: &RecordField| match columns.get_cell(field, cells) {
        id if *field == RecordField::Id && is_missing(id) => "",
        cell => cell,
    };
    let get_text = |field: &RecordField| get_cell(field).replace("\r\n", "\n");
    let mut record = match get_text(&RecordField::Task) {
        task if task.is_empty() => task_extraction::build_record(&get_text(&RecordField::Context), ""),
        task => task_extraction::build_record(&task, &get_text(&RecordField::Context)),
    };
    let date = Some(get_cell(&RecordField::Date)).filter(|date| !is_missing(date));
    record.at = date
        .map(|date| dates::parse(date, order).ok_or_else(|| dates::invalid_date_error(date)))
        .transpose()?;
    let is_step_list = matches!(
        normalize_text(columns.get_name(&RecordField::Actions)).as_str(),
        "actions" | "steps" | "actionstaken"
    );
    record.actions = parse_steps(&get_text(&RecordField::Actions), is_step_list);
    record.correction = parse_steps(&get_text(&RecordField::Correction), is_step_list);
    record.outcome = Outcome {
        status: outcomes.get_status(get_cell(&RecordField::Outcome)).unwrap_or_default(),
        score: parse_score(get_cell(&RecordField::Score))?,
        detail: trim_non_empty(&get_text(&RecordField::Detail)),
        source: if get_cell(&RecordField::Outcome).is_empty() {
            OutcomeSource::default()
        } else {
            OutcomeSource::Human
        },
        ..Outcome::default()
    };
    for field in columns.fields() {
        let key = match field {
            RecordField::Tag(key) => key,
            RecordField::Id => "ticket",
            _ => continue,
        };
        record.tags.extend(trim_non_empty(get_cell(field)).map(|value| (key.to_owned(), value)));
    }
    for (name, value) in columns.requester.read_tags(cells) {
        record.tags.entry(name).or_insert(value);
    }
    // A row with an id keeps its digest when its reply or status changes. A row without one is identified by
    // its content.
    let digest = match get_cell(&RecordField::Id) {
        "" => {
            // Mapping another column to a tag must not change the row ids.
            let tags =
                record.tags.clone().into_iter().filter(|(key, _)| columns::is_default_tag(key)).collect();
            ContentDigest::from_record(&RecordInput { tags, ..record.clone() })
                .chain_bytes(outcomes::normalize_value(get_cell(&RecordField::Outcome)))
        }
        id => ContentDigest::default()
            .chain_bytes(id)
            .chain_bytes(&record.task)
            .chain_bytes(record.context.as_deref().unwrap_or_default()),
    };
    let stable_date =
        record.at.filter(|_| get_cell(&RecordField::Id).is_empty() || !columns.has_closing_date());
    Ok((record, digest.chain_bytes(stable_date.map(dates::format_for_digest).unwrap_or_default())))
}

/// Parses `cell` as a JSON array of steps, or else as one step per line if `is_step_list`, or else as a
/// single step.
pub(super) fn parse_steps(cell: &str, is_step_list: bool) -> Vec<Step> {
    if let Some(Ok(steps)) = cell.starts_with('[').then(|| parse_json(cell.as_bytes())) {
        return steps;
    }
    cell.split(|c| is_step_list && c == '\n')
        .filter_map(trim_non_empty)
        .map(Step::new)
        .take(MAX_PARSED_STEPS)
        .collect()
}

/// Returns an error for a numeric score outside 0 to 1. Otherwise the worst rating on a scale of 1 to 5 would
/// be imported as a perfect score.
pub(super) fn validate_score_range(cell: &str) -> Result<()> {
    if cell.replace(',', ".").parse::<f64>().is_ok() { parse_score(cell).map(drop) } else { Ok(()) }
}

fn parse_score(cell: &str) -> Result<Option<f64>> {
    if is_missing(cell) {
        return Ok(None);
    }
    let (digits, scale) = cell.strip_suffix('%').map_or((cell, 1.0), |digits| (digits, 100.0));
    let score = digits.trim().replace(',', ".").parse::<f64>().ok().map(|score| score / scale);
    score.filter(|score| (0.0..=1.0).contains(score)).map(Some).ok_or_else(|| {
        let cell = truncate_middle(cell, 40);
        Error::invalid_input(format!(
            "the score {cell:?} is not from 0 to 1; to ignore the column, use --map score="
        ))
    })
}
