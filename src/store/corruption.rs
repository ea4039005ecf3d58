//! Handling of source rows that cannot be decoded.
//!
//! Normally such a row is an error. A transaction whose [`CorruptionLog`] is enabled logs the row and reads a
//! placeholder, which has the row's id and project but no text.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt,
};

use serde::Serialize;
use serde_json::json;

use super::{
    ErasuresByProject, StoreReader, StoredEntry,
    backend::{IdNamespace, ProjectRow, TableReader},
    encoding,
};
use crate::{
    admission::AdmittedValue,
    error::{Error, ErrorCode, Result},
    record::{Note, Record, time},
};

/// The maximum number of rows that one message names.
const MAX_LISTED_ROWS: usize = 20;

/// A record, run or note that cannot be decoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct CorruptRow {
    /// The project that contains it.
    pub project: String,
    /// Its id according to the id index, or a generated id if that has none.
    pub id: String,
    /// Whether it is a note, and not a record or run.
    pub is_note: bool,
}

impl CorruptRow {
    /// Names `rows` for an error message.
    pub(crate) fn format_list(rows: &[Self]) -> String {
        let names = rows.iter().take(MAX_LISTED_ROWS).map(Self::to_string);
        let remainder = rows.len().checked_sub(MAX_LISTED_ROWS).filter(|&count| count > 0);
        Vec::from_iter(names.chain(remainder.map(|count| format!("and {count} more")))).join(", ")
    }

    pub(super) fn is_selected_by(&self, erasures: &ErasuresByProject) -> bool {
        let erasure = erasures.get(&self.project);
        erasure.is_some_and(|erasure| {
            if self.is_note { &erasure.notes } else { &erasure.entries }.contains(&self.id)
        })
    }
}

impl fmt::Display for CorruptRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {:?} in project {:?}",
            if self.is_note { "note" } else { "record" },
            self.id,
            self.project
        )
    }
}

/// The corrupt rows that one transaction has read.
#[derive(Default)]
pub(super) struct CorruptionLog {
    is_enabled: Cell<bool>,
    /// By project name and row id.
    rows: RefCell<BTreeMap<(String, u64), CorruptRow>>,
}

impl CorruptionLog {
    pub(crate) fn enable(&self) {
        self.is_enabled.set(true);
    }

    /// Returns true if a row that failed with `error` is read as a placeholder.
    pub(crate) fn tolerates_error(&self, error: &Error) -> bool {
        self.is_enabled.get() && error.code == ErrorCode::Damaged
    }

    pub(crate) fn list_rows(&self) -> Vec<CorruptRow> {
        self.rows.borrow().values().cloned().collect()
    }

    pub(crate) fn list_row_ids(&self, project: &str) -> Vec<u64> {
        self.rows.borrow().keys().filter(|(name, _)| name == project).map(|&(_, row_id)| row_id).collect()
    }

    /// Fails with an error that names the corrupt rows, if there are any.
    pub(crate) fn check_empty(&self) -> Result<()> {
        match self.list_rows().as_slice() {
            [] => Ok(()),
            rows => Err(encoding::corruption_error(format_args!(
                "cannot decode {}",
                CorruptRow::format_list(rows)
            ))),
        }
    }
}

/// Logs a corrupt row and returns its id, or returns `error` if the log does not tolerate it.
fn log_row(
    tables: &dyn TableReader,
    project: &ProjectRow,
    namespace: IdNamespace,
    row_id: u64,
    error: Error,
) -> Result<String> {
    let (log, key) = (tables.get_corruption_log(), (project.name.clone(), row_id));
    if !log.tolerates_error(&error) {
        return Err(error);
    } else if let Some(row) = log.rows.borrow().get(&key) {
        return Ok(row.id.clone());
    }
    let id = tables.find_id(project, namespace, row_id)?.unwrap_or_else(|| format!("damaged-row-{row_id}"));
    let row = CorruptRow {
        project: project.name.clone(),
        id: id.clone(),
        is_note: namespace == IdNamespace::Notes,
    };
    log.rows.borrow_mut().insert(key, row);
    Ok(id)
}

/// Returns the placeholder for an entry that failed with `error`. It is retracted, so it enters no search
/// index.
pub(super) fn substitute_entry(
    tables: &dyn TableReader,
    project: &ProjectRow,
    row_id: u64,
    error: Error,
) -> Result<StoredEntry> {
    let id = log_row(tables, project, IdNamespace::Entries, row_id, error)?;
    let metadata = tables.list_metadata(project, row_id..row_id + 1).unwrap_or_default().pop();
    let at = metadata.map_or_else(time::now, |(_, metadata)| metadata.at);
    let record = Record { id, project: project.name.clone(), at, retracted: true, ..Record::default() };
    Ok(StoredEntry { run: None, record: Some(AdmittedValue::from_stored(record)) })
}

/// Returns the placeholder for a note that failed with `error`. No task can have its tag, so it is never
/// served.
pub(super) fn substitute_note(
    tables: &dyn TableReader,
    project: &ProjectRow,
    row_id: u64,
    error: Error,
) -> Result<Note> {
    let id = log_row(tables, project, IdNamespace::Notes, row_id, error)?;
    let fields = json!({"id": id, "project": project.name, "kind": "state", "text": "", "tags": {"\0damaged": ""}, "edits": []});
    Ok(serde_json::from_value(fields).expect("the required fields of a note"))
}

impl StoreReader<'_> {
    /// Makes later reads return a placeholder for each corrupt row instead of failing.
    pub(crate) fn tolerate_corruption(&self) {
        self.tables.get_corruption_log().enable();
    }

    /// The rows for which a placeholder has been read.
    pub(crate) fn list_corrupt_rows(&self) -> Vec<CorruptRow> {
        self.tables.get_corruption_log().list_rows()
    }
}

impl StoredEntry {
    /// Returns true if this replaces a corrupt row. Admission rejects an empty task, so no stored record has
    /// one.
    pub(crate) fn is_placeholder(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.task.is_empty())
    }
}

impl Note {
    /// Returns true if this replaces a corrupt row. Admission rejects an empty text, so no stored note has
    /// one.
    pub(crate) fn is_placeholder(&self) -> bool {
        self.text.is_empty()
    }
}

/// Returns `result` if `kept_rows` is empty. Otherwise returns an error that adds to `result` the corrupt
/// rows that the erasure could not search.
pub(super) fn report_kept_rows(result: Result<()>, kept_rows: &[CorruptRow]) -> Result<()> {
    if kept_rows.is_empty() {
        return result;
    }
    let summary =
        result.map_or_else(|error| error.message, |()| "every readable match was erased".to_owned());
    let message = format!(
        "{summary}; these rows are damaged, so they were not searched and are kept: {}; erase each with \
         `afresh forget ID`, or restore a backup",
        CorruptRow::format_list(kept_rows)
    );
    Err(Error::new(ErrorCode::Damaged, message))
}
