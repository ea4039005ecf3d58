//! Maps the columns of a table to record fields.

use std::collections::BTreeMap;

use super::{TableRow, format_quoted_list, normalize_text, requester::RequesterColumns, values};
use crate::{
    error::Error,
    formats::{
        ImportOptions, RecordField,
        sink::{ReadError, ReadResult},
    },
};

/// Headers of a column with the full request text. It is the context if there is a subject column, and
/// otherwise the task.
const FULL_TEXT_HEADERS: &str = "description body details message customermessage text content";

/// Headers of a date that is set only when a ticket is closed.
const CLOSING_DATE_HEADERS: &str = "closedat dateclosed resolvedat solvedat";

/// The default headers of each field, in groups of descending rank. Two columns of the same rank are
/// ambiguous.
const DEFAULT_HEADERS: [(RecordField, &[&str]); 9] = [
    (
        RecordField::Task,
        &[
            "task",
            "subject question title request query problem issue prompt instruction goal inquiry enquiry \
             customerquestion shortdescription",
            "summary",
            FULL_TEXT_HEADERS,
        ],
    ),
    (RecordField::Context, &["context", "background", FULL_TEXT_HEADERS]),
    (
        RecordField::Actions,
        &[
            "actions",
            "action steps actiontaken actionstaken resolution resolutionnotes reply response answer \
             solution agentreply agentresponse",
            "closenotes",
        ],
    ),
    (RecordField::Correction, &["correction"]),
    (
        RecordField::Outcome,
        &["outcome", "status result success successful succeeded resolved solved verdict", "state"],
    ),
    (RecordField::Score, &["score", "reward"]),
    (RecordField::Detail, &["detail outcomedetail"]),
    (
        RecordField::Date,
        &[
            "at date",
            "timestamp datetime created createdat createdon createddate createdtime datecreated opened \
             openedat dateopened datetimeopened received",
            "conversationcreatedat",
            CLOSING_DATE_HEADERS,
        ],
    ),
    (RecordField::Id, &["id", "ticket case key number ticketno caseno reference", "conversationid"]),
];

/// Columns that become tags of the same name.
const DEFAULT_TAG_HEADERS: [(&str, &str); 7] = [
    ("customer", "customerid customer"),
    ("category", "category"),
    ("intent", "intent"),
    ("channel", "channel"),
    ("product", "product"),
    ("priority", "priority"),
    ("tags", "tags"),
];

/// Returns true if `name` is one of the space-separated `names`, ignoring a unit in parentheses and a prefix
/// such as "Ticket".
fn matches_any_header(name: &str, names: &str) -> bool {
    let name = normalize_text(name.split(['(', '（']).next().unwrap_or_default());
    let unprefixed = ["ticket", "case", "issue", "task"].iter().find_map(|word| name.strip_prefix(word));
    names.split(' ').any(|candidate| candidate == name || Some(candidate) == unprefixed)
}

pub(super) fn is_default_tag(key: &str) -> bool {
    DEFAULT_TAG_HEADERS.iter().any(|(default_key, _)| *default_key == key)
}

fn is_same_header(name: &str, requested: &str) -> bool {
    name.trim() == requested
        || !normalize_text(requested).is_empty() && normalize_text(name) == normalize_text(requested)
}

/// Returns the number of fields that would get a column if `names` were the header, or 0 if the task would
/// get none.
pub(super) fn count_known_columns(names: &[String], options: &ImportOptions) -> usize {
    let has_column = |(field, ranks): &(RecordField, &[&str])| match options
        .map
        .iter()
        .rfind(|mapping| mapping.field == *field)
    {
        Some(mapping) => names.iter().any(|name| is_same_header(name, &mapping.column)),
        None => names.iter().any(|name| ranks.iter().any(|candidate| matches_any_header(name, candidate))),
    };
    let column_count = names.iter().filter(|name| !name.trim().is_empty()).count();
    if has_column(&DEFAULT_HEADERS[0]) {
        DEFAULT_HEADERS.iter().filter(|candidate| has_column(candidate)).count().min(column_count)
    } else {
        0
    }
}

/// The column index of each mapped field.
#[derive(Debug)]
pub(super) struct ColumnMap {
    names: Vec<String>,
    indexes: BTreeMap<RecordField, usize>,
    pub requester: RequesterColumns,
}

impl ColumnMap {
    /// Maps the columns by their `names`, their values in `sample_rows`, and the `--map` entries in
    /// `options`.
    pub(crate) fn new(
        names: &[String],
        sample_rows: &[TableRow],
        options: &ImportOptions,
    ) -> ReadResult<Self> {
        let names = names.iter().map(|name| name.trim().to_owned()).collect();
        let mut columns = Self { names, indexes: BTreeMap::new(), requester: RequesterColumns::default() };
        let column_list = format_quoted_list(columns.names.iter().filter(|name| !name.is_empty()));
        for mapping in options.map.iter().filter(|mapping| !mapping.column.is_empty()) {
            let matches = columns.find_matching(|name| is_same_header(name, &mapping.column)).collect();
            if !columns.assign_column(&mapping.field, matches)? {
                let requested = &mapping.column;
                return Err(Error::invalid_input(format!(
                    "no column is named {requested:?}; the columns are {column_list}"
                ))
                .into());
            }
        }
        let is_unmapped = |field: &RecordField| options.map.iter().all(|mapping| mapping.field != *field);
        let get_values = |index| {
            Vec::from_iter(sample_rows.iter().filter_map(|(_, cells)| cells.get(index).map(String::as_str)))
        };
        for (field, ranks) in DEFAULT_HEADERS.iter().filter(|(field, _)| is_unmapped(field)) {
            let find_best = |ignores_values: bool| {
                let is_plausible =
                    |&index: &usize| ignores_values || !values::contradicts_header(field, &get_values(index));
                let mut matches = ranks.iter().map(|headers| {
                    Vec::from_iter(columns.find_unassigned(headers).into_iter().filter(is_plausible))
                });
                matches.find(|matches| !matches.is_empty())
            };
            let best_matches =
                find_best(false).or_else(|| find_best(*field == RecordField::Task)).unwrap_or_default();
            if !columns.assign_column(field, best_matches)? && *field == RecordField::Task {
                let remedy = "specify the task column with --map task=COLUMN";
                return Err(ReadError::NoTasks(format!("its columns are {column_list}; {remedy}")));
            }
        }
        let (name, index) =
            (columns.get_name(&RecordField::Actions), columns.get_index(&RecordField::Actions));
        if is_unmapped(&RecordField::Actions)
            && matches_any_header(name, "resolution")
            && index.is_some_and(|index| values::are_codes_or_numbers(&get_values(index)))
        {
            return Err(Error::invalid_input(format!(
                "the column {name:?} contains codes or numbers instead of steps; select the steps with \
                 --map actions=COLUMN or import none with --map actions=, and if the column contains \
                 outcomes, add --map outcome={name:?}"
            ))
            .into());
        }
        for (key, headers) in DEFAULT_TAG_HEADERS {
            let field = RecordField::Tag(key.to_owned());
            let matches =
                headers.split(' ').find_map(|candidate| columns.find_unassigned(candidate).first().copied());
            columns.indexes.extend(matches.filter(|_| is_unmapped(&field)).map(|index| (field, index)));
        }
        let is_mapped = |tag: &str| !is_unmapped(&RecordField::Tag(tag.to_owned()));
        columns.requester =
            RequesterColumns::from_headers(&columns.names, |index| columns.is_unassigned(index), is_mapped);
        Ok(columns)
    }

    fn find_matching(&self, predicate: impl Fn(&str) -> bool) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(move |&index| predicate(&self.names[index]))
    }

    fn is_unassigned(&self, index: usize) -> bool {
        self.indexes.values().all(|&assigned| assigned != index)
    }

    fn find_unassigned(&self, headers: &str) -> Vec<usize> {
        self.find_matching(|name| matches_any_header(name, headers))
            .filter(|&index| self.is_unassigned(index))
            .collect()
    }

    /// Assigns the column in `matches` to `field`. Returns false if there is none, and an error if there are
    /// several.
    fn assign_column(&mut self, field: &RecordField, matches: Vec<usize>) -> ReadResult<bool> {
        if let [first, second, ..] = matches[..] {
            let ambiguous_names = format_quoted_list(matches.iter().map(|&index| &self.names[index]));
            let remedy = match is_same_header(&self.names[first], &self.names[second]) {
                true => "rename all but one".to_owned(),
                false => format!("choose one, as in --map {field}={:?}", self.names[first]),
            };
            return Err(Error::invalid_input(format!(
                "the columns {ambiguous_names} all match the {field} field; {remedy}"
            ))
            .into());
        }
        self.indexes.extend(matches.first().map(|&index| (field.clone(), index)));
        Ok(!matches.is_empty())
    }

    /// Returns the number of columns up to the last named one.
    pub(crate) fn width(&self) -> usize {
        self.names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)
    }

    /// Returns the name of the column of `field`, or `""` if it has none.
    pub(crate) fn get_name(&self, field: &RecordField) -> &str {
        self.get_cell(field, &self.names)
    }

    /// Returns the column index of `field`, if it has one.
    pub(crate) fn get_index(&self, field: &RecordField) -> Option<usize> {
        self.indexes.get(field).copied()
    }

    /// Returns the trimmed cell of `field` in `cells`, or `""` if it has none.
    pub(crate) fn get_cell<'a>(&self, field: &RecordField, cells: &'a [String]) -> &'a str {
        self.get_index(field).and_then(|index| cells.get(index)).map_or("", |cell| cell.trim())
    }

    pub(crate) fn has_closing_date(&self) -> bool {
        matches_any_header(self.get_name(&RecordField::Date), CLOSING_DATE_HEADERS)
    }

    /// The fields that have a column.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &RecordField> {
        self.indexes.keys()
    }

    /// Returns a warning that lists the ignored columns, if there are any.
    pub(crate) fn describe_ignored_columns(&self) -> Option<String> {
        let ignored = self.find_matching(|name| !name.is_empty()).filter(|&index| self.is_unassigned(index));
        let ignored = ignored.filter(|&index| !self.requester.contains_column(index));
        let ignored = format_quoted_list(ignored.map(|index| &self.names[index]));
        let remedy = "to read one, use --map FIELD=COLUMN or --map tag.NAME=COLUMN";
        (!ignored.is_empty()).then(|| format!("ignored columns: {ignored}; {remedy}"))
    }
}
