//! Import options: the file format, the column mapping and the meaning of outcome values.

use std::{fmt, str::FromStr};

use serde::Serialize;

use crate::record::{Status, enum_parse};

/// A format that can be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum ImportFormat {
    /// Our own records, as JSON lines or JSON
    #[cfg_attr(feature = "cli", value(alias = "jsonl", alias = "json"))]
    Afresh,
    /// The printed output of a ReAct run
    React,
    /// A Reflexion trial log of ALFWorld or WebShop
    Reflexion,
    /// A Reflexion log of questions, in sections by outcome
    Hotpotqa,
    /// ADaPT results
    Adapt,
    /// ScienceWorld run histories
    Scienceworld,
    /// OpenAI or Anthropic chat messages, ShareGPT turns or tau-bench results
    #[cfg_attr(feature = "cli", value(alias = "openai", alias = "sharegpt", alias = "tau-bench"))]
    Chat,
    /// A Claude Code transcript
    ClaudeCode,
    /// A SWE-agent trajectory
    SweAgent,
    /// A table with commas, semicolons, tabs or bars between its cells
    #[cfg_attr(feature = "cli", value(alias = "tsv"))]
    Csv,
    /// An Excel workbook
    Xlsx,
}

impl fmt::Display for ImportFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(serde_json::json!(self).as_str().ok_or(fmt::Error)?)
    }
}

/// The order of the numbers in a date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
    /// Year, month, day
    Ymd,
}

/// How to read the files. Usually none of it is needed.
#[derive(Clone, Debug, Default)]
#[cfg_attr(feature = "cli", derive(clap::Args))]
pub struct ImportOptions {
    /// Read every file as this format, without recognising it
    #[cfg_attr(feature = "cli", arg(long, value_name = "FORMAT"))]
    pub format: Option<ImportFormat>,
    /// The outcome of tasks for which the file gives none: success or failure
    #[cfg_attr(feature = "cli", arg(long, value_name = "OUTCOME"))]
    pub outcome: Option<Status>,
    /// Say which column of a table holds a field, as in `--map task=Subject` (may be repeated)
    ///
    /// The fields are task, context, actions, correction, outcome, score, detail, date, id and tag.NAME.
    /// `--map score=` reads no column as that field.
    #[cfg_attr(feature = "cli", arg(long, value_name = "FIELD=COLUMN"))]
    pub map: Vec<ColumnMapping>,
    /// Values in a table's outcome column that mean success, with commas between
    #[cfg_attr(feature = "cli", arg(long, value_name = "VALUES", value_delimiter = ','))]
    pub success: Vec<String>,
    /// Values in a table's outcome column that mean failure
    #[cfg_attr(feature = "cli", arg(long, value_name = "VALUES", value_delimiter = ','))]
    pub failure: Vec<String>,
    /// Values in a table's outcome column that mean an unknown outcome
    #[cfg_attr(feature = "cli", arg(long, value_name = "VALUES", value_delimiter = ','))]
    pub unknown: Vec<String>,
    /// How to read a date such as 01/02/2026, when the table does not show it
    #[cfg_attr(feature = "cli", arg(long, value_name = "ORDER"))]
    pub date_order: Option<DateOrder>,
    /// The worksheet to read, when several hold tasks (may be repeated)
    #[cfg_attr(feature = "cli", arg(long, value_name = "NAME"))]
    pub sheet: Vec<String>,
}

/// A record field that a table column can be mapped to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordField {
    /// The task text.
    Task,
    /// Background information for the task.
    Context,
    /// The steps that were taken.
    Actions,
    /// The steps that should have been taken.
    Correction,
    /// The outcome status.
    Outcome,
    /// The outcome score, from 0 to 1.
    Score,
    /// The outcome detail.
    Detail,
    /// The record's timestamp.
    Date,
    /// The source's own id, such as a ticket number.
    Id,
    /// A tag with this key.
    Tag(String),
}

impl RecordField {
    const NAMED_FIELDS: [(&str, Self); 9] = [
        ("task", Self::Task),
        ("context", Self::Context),
        ("actions", Self::Actions),
        ("correction", Self::Correction),
        ("outcome", Self::Outcome),
        ("score", Self::Score),
        ("detail", Self::Detail),
        ("date", Self::Date),
        ("id", Self::Id),
    ];
}

impl fmt::Display for RecordField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(key) => write!(f, "tag.{key}"),
            _ => Self::NAMED_FIELDS
                .iter()
                .find(|(_, field)| field == self)
                .map_or(Ok(()), |(name, _)| f.pad(name)),
        }
    }
}

/// One `--map FIELD=COLUMN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ColumnMapping {
    /// The record field.
    pub field: RecordField,
    /// The column name. If it is empty, no column is mapped to `field`.
    pub column: String,
}

impl FromStr for ColumnMapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (field, column) = text.split_once('=').ok_or("expected FIELD=COLUMN, such as task=Subject")?;
        let field = match field.trim() {
            "at" => RecordField::Date,
            name => match name.strip_prefix("tag.").or(name.strip_prefix("tags.")) {
                Some(key) if !key.is_empty() => RecordField::Tag(key.to_owned()),
                _ => enum_parse::parse_choice(
                    "field",
                    name,
                    &RecordField::NAMED_FIELDS.each_ref(),
                    |(name, _)| name,
                )
                .map_err(|message| message + ", tag.NAME")?
                .1
                .clone(),
            },
        };
        Ok(Self { field, column: column.trim().to_owned() })
    }
}
