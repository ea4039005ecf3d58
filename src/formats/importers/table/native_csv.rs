//! Writes and parses the rows of `export --format csv`, each of which contains a whole record.

use std::{io, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::row;
use crate::{
    error::Result,
    json::{get_string, parse_json},
    record::{Record, RecordInput, Step},
    text::compile_regex,
};

/// The record's fields, with those of its outcome flattened.
pub(in crate::formats) const COLUMNS: [&str; 21] = [
    "id",
    "project",
    "at",
    "task",
    "context",
    "actions",
    "outcome",
    "score",
    "detail",
    "source",
    "reason",
    "retry_after",
    "judged_at",
    "correction",
    "tags",
    "paths",
    "conditions",
    "undated",
    "own_answer",
    "thoughts_kept",
    "retracted",
];

/// An optional last column: a JSON object of the fields that have no column, such as `history`.
pub(in crate::formats) const OTHER_FIELDS_COLUMN: &str = "other_fields";

/// Matches text that a spreadsheet would convert to a formula, number, date or boolean.
static NEEDS_TEXT_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?i)^(?:[^\p{L}\[{]|(?:true|false)\s*$|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[-/., ]*[0-9][-/.,:0-9apm ]*$)",
    )
});

/// Returns true if `names` is the header of an export, in any order and with any additional columns.
pub(super) fn is_header(names: &[String]) -> bool {
    ["task", "retry_after", "own_answer"]
        .iter()
        .all(|column| names.iter().any(|name| matches_column(name, column)))
}

fn matches_column(name: &str, column: &str) -> bool {
    super::normalize_text(name) == super::normalize_text(column)
}

fn is_outcome_column(column: &str) -> bool {
    matches!(column, "score" | "detail" | "source" | "reason" | "retry_after")
}

/// Returns the cells of `record`, with one for [`OTHER_FIELDS_COLUMN`] only if it is needed. A cell that a
/// spreadsheet would not keep as text is prefixed with an apostrophe.
pub(in crate::formats) fn build_cells(record: &Record) -> io::Result<Vec<String>> {
    let fields = serde_json::to_value(record)?;
    let cells = COLUMNS.map(|column| {
        let value = match column {
            "outcome" => &fields["outcome"]["status"],
            _ if is_outcome_column(column) => &fields["outcome"][column],
            _ => &fields[column],
        };
        let text = match (column, value) {
            ("actions", _) => join_steps_losslessly(&record.actions).unwrap_or_else(|| value.to_string()),
            ("correction", _) => {
                join_steps_losslessly(&record.correction).unwrap_or_else(|| value.to_string())
            }
            (_, Value::String(_) | Value::Null) => get_string(value).to_owned(),
            _ => value.to_string(),
        };
        if value == "" || text.trim_end() != text || NEEDS_TEXT_PREFIX.is_match(&text) {
            format!("'{text}")
        } else {
            text
        }
    });
    let mut other_fields = if let Value::Object(fields) = fields { fields } else { Map::new() };
    other_fields.retain(|name, _| !COLUMNS.contains(&name.as_str()));
    let other_fields = (!other_fields.is_empty()).then(|| Value::from(other_fields).to_string());
    Ok(cells.into_iter().chain(other_fields).collect())
}

/// Returns `steps` with one per line, or `None` if that text would not parse back to the same steps.
fn join_steps_losslessly(steps: &[Step]) -> Option<String> {
    let text = steps.iter().map(|step| step.action.as_str()).collect::<Vec<_>>().join("\n");
    (row::parse_steps(&text, true) == steps).then_some(text)
}

/// Parses the `cells` of an exported row with the header `names`.
pub(super) fn parse_row(names: &[String], cells: &[String]) -> Result<RecordInput> {
    let mut fields = Map::new();
    let mut outcome = Map::from_iter([("status".to_owned(), "unknown".into())]);
    let mut steps = [Vec::new(), Vec::new()];
    for (name, cell) in names.iter().zip(cells).filter(|(_, cell)| !cell.is_empty()) {
        if matches_column(name, OTHER_FIELDS_COLUMN) {
            let other_fields = parse_json::<Map<String, Value>>(cell.as_bytes());
            fields.extend(
                other_fields.map_err(|error| error.with_location(format_args!("`{OTHER_FIELDS_COLUMN}`")))?,
            );
        }
        let Some(column) = COLUMNS.into_iter().find(|column| matches_column(name, column)) else { continue };
        let text = cell.strip_prefix('\'').unwrap_or(cell.trim());
        let parse_cell = |text: &str| {
            parse_json(text.as_bytes()).map_err(|error| error.with_location(format_args!("`{column}`")))
        };
        let value = match column {
            "actions" | "correction" => {
                steps[usize::from(column == "correction")] = row::parse_steps(text, true);
                continue;
            }
            "score" | "undated" | "own_answer" | "thoughts_kept" | "retracted" => {
                parse_cell(&text.to_lowercase())?
            }
            "tags" | "paths" | "conditions" => parse_cell(text)?,
            _ => Value::from(text),
        };
        match column {
            "outcome" => outcome.insert("status".to_owned(), value),
            _ if is_outcome_column(column) => outcome.insert(column.to_owned(), value),
            _ => fields.insert(column.to_owned(), value),
        };
    }
    fields.insert("outcome".to_owned(), outcome.into());
    let [actions, correction] = steps;
    Ok(RecordInput { actions, correction, ..parse_json(Value::from(fields).to_string().as_bytes())? })
}
