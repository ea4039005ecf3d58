//! Imports history from files, with one importer per file format, and exports it.
//!
//! [`read_files`] lists the input files (`files`), detects the format of each (`detect`) and calls that
//! format's reader (`importers`). The reader passes its records to `sink`, which assigns their ids (`ids`)
//! and sends them to the caller.

mod benchmark;
mod detect;
mod documents;
mod export;
mod fields;
mod files;
mod ids;
mod importers;
mod input;
mod json_episodes;
mod layout;
mod options;
mod outcome;
mod sink;
mod task_extraction;
#[cfg(test)]
mod tests;
mod text_log;

use std::{fmt, sync::Arc};

pub(crate) use export::{ExportFormat, RecordExporter};
pub use files::read_files;
pub(crate) use options::{DateOrder, RecordField};
pub use options::{ImportFormat, ImportOptions};

use crate::{
    error::Error,
    record::{Note, RecordInput, Run},
};

/// A record, run or note read from a file.
#[derive(Clone, Debug, PartialEq)]
pub enum ImportedItem {
    /// A record, which always has an id.
    Record(RecordInput),
    /// An entry of the mode log. Only the native format contains runs.
    Run(Run),
    /// A note. Only the native format contains notes.
    Note(Note),
}

/// The file and line at which an item starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLocation {
    /// The file's path. A member of an archive is `ARCHIVE/MEMBER`.
    pub file: Arc<str>,
    /// The 1-based line number, or the row number in a worksheet.
    pub line: u64,
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// An event that [`read_files`] passes to its callback.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "most events are items, and none is kept")]
pub enum ImportEvent {
    /// The items and rejections that follow come from this file.
    Opened {
        /// Its path.
        file: Arc<str>,
        /// The format that it is read as.
        format: ImportFormat,
    },
    /// An item was read.
    Item(SourceLocation, ImportedItem),
    /// An item could not be read; the import continues. The error message does not include the location.
    Rejected(SourceLocation, Error),
    /// A file in a directory or an archive was skipped because it contains no tasks.
    Skipped {
        /// Its path.
        file: Arc<str>,
        /// Why the file was skipped.
        reason: String,
    },
    /// A warning about the current file, such as a list of ignored columns.
    Warning {
        /// Its path.
        file: Arc<str>,
        /// The warning message.
        text: String,
    },
    /// The progress of the import.
    Progress {
        /// Bytes read, over all files.
        bytes_read: u64,
        /// The total size of all files, or `None` if any input is a pipe.
        total_bytes: Option<u64>,
    },
}
