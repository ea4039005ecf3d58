//! Assigns ids to the records read from one file, validates them and sends them to the caller.

use std::{io, path::Path, sync::Arc};

use super::{
    ImportEvent, ImportFormat, ImportOptions, ImportedItem, SourceLocation,
    ids::{ContentDigest, DuplicateCounter},
};
use crate::{
    error::{Error, Result},
    limits,
    record::{OutcomeSource, RecordInput, Status, Step},
};

/// Why a file was not read to its end.
#[derive(Debug)]
pub(super) enum ReadError {
    /// The caller's event callback failed, which aborts the whole import.
    Sink(Error),
    /// The file contains no tasks. Holds the reason.
    NoTasks(String),
    /// The file is invalid or unreadable. Holds the line number, if it is known, and the error.
    InvalidInput(Option<u64>, Error),
}

impl From<Error> for ReadError {
    fn from(error: Error) -> Self {
        Self::InvalidInput(None, error)
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        error
            .downcast()
            .unwrap_or_else(|error| Error::invalid_input(format!("cannot be read: {error}")))
            .into()
    }
}

/// The result of reading a file, or a part of one.
pub(super) type ReadResult<T = ()> = Result<T, ReadError>;

/// The digest from which an episode's id is derived, and the scope in which it identifies the episode.
#[derive(Clone, Copy, Debug)]
pub(super) enum EpisodeKey {
    /// Identifies the episode in any file, and stays the same if the episode grows.
    Global(ContentDigest),
    /// A digest of the content. It is combined with that of the file's first episode, to distinguish runs.
    InFile(ContentDigest),
    /// A digest of the episode's text and all log text before it.
    InLog(ContentDigest),
}

/// Assigns ids to the records of one file, and sends them to the caller as events.
pub(super) struct RecordSink<'a> {
    pub options: &'a ImportOptions,
    pub format: ImportFormat,
    file: Arc<str>,
    on_event: &'a mut dyn FnMut(ImportEvent) -> Result<()>,
    duplicates: &'a mut DuplicateCounter,
    first_digest: Option<ContentDigest>,
    has_sent_opened: bool,
    last_warning: Option<String>,
}

impl<'a> RecordSink<'a> {
    pub(crate) fn new(
        file: Arc<str>,
        format: ImportFormat,
        options: &'a ImportOptions,
        duplicates: &'a mut DuplicateCounter,
        on_event: &'a mut dyn FnMut(ImportEvent) -> Result<()>,
    ) -> Self {
        Self {
            options,
            file,
            format,
            on_event,
            duplicates,
            first_digest: None,
            has_sent_opened: false,
            last_warning: None,
        }
    }

    /// Assigns an id to `episode` and emits it, or emits a rejection if it is an error.
    pub(crate) fn emit_episode(
        &mut self,
        line: u64,
        episode: Result<(RecordInput, EpisodeKey)>,
    ) -> ReadResult {
        let is_log = !matches!(self.format, ImportFormat::Afresh | ImportFormat::Csv | ImportFormat::Xlsx);
        if is_log
            && self.last_warning.is_none()
            && episode.as_ref().is_ok_and(|(record, _)| record.actions.iter().all(Step::is_thought))
        {
            self.emit_warning_once(format!(
                "no steps were found in the episode at line {line}, and perhaps in others"
            ))?;
        }
        let item = episode.map(|(record, key)| {
            ImportedItem::Record(RecordInput { id: Some(self.assign_id(key)), ..record })
        });
        self.emit_item(line, item)
    }

    /// Like [`RecordSink::emit_episode`], for a table row. `earlier_digests` are the digests that the row has
    /// with fewer `--map` options.
    pub(crate) fn emit_row(
        &mut self,
        line: u64,
        row: Result<(RecordInput, ContentDigest)>,
        mut earlier_digests: Vec<ContentDigest>,
    ) -> ReadResult {
        let row = row.map(|(record, digest)| {
            earlier_digests.retain(|&other| other != digest);
            earlier_digests.dedup();
            let earlier_ids = earlier_digests
                .into_iter()
                .map(|digest| self.assign_id(EpisodeKey::Global(digest)))
                .collect();
            (RecordInput { earlier_ids, ..record }, EpisodeKey::Global(digest))
        });
        self.emit_episode(line, row)
    }

    /// Validates and emits `item`, or emits a rejection if it is an error or is invalid.
    pub(crate) fn emit_item(&mut self, line: u64, item: Result<ImportedItem>) -> ReadResult {
        let location = SourceLocation { file: self.file.clone(), line };
        self.send_event(match item {
            Ok(ImportedItem::Record(record)) if record.task.trim().is_empty() => ImportEvent::Rejected(
                location,
                Error::invalid_input("the task is empty; provide the task text"),
            ),
            Ok(ImportedItem::Record(record))
                if record.actions.len().max(record.correction.len()) > limits::STEP_COUNT.max =>
            {
                ImportEvent::Rejected(location, limits::STEP_COUNT.to_error())
            }
            Ok(ImportedItem::Record(mut record)) => {
                // `--outcome` does not override an unknown status that a person set, as for an open ticket.
                if record.outcome.status == Status::Unknown && record.outcome.source != OutcomeSource::Human {
                    record.outcome.status = self.options.outcome.unwrap_or_default();
                }
                ImportEvent::Item(location, ImportedItem::Record(record))
            }
            Ok(item) => ImportEvent::Item(location, item),
            Err(error) => ImportEvent::Rejected(location, error),
        })
    }

    /// Emits a warning about the file.
    pub(crate) fn emit_warning(&mut self, text: String) -> ReadResult {
        self.send_event(ImportEvent::Warning { file: self.file.clone(), text })
    }

    /// Like [`RecordSink::emit_warning`], but does nothing if `text` equals `last_warning`.
    pub(crate) fn emit_warning_once(&mut self, text: String) -> ReadResult {
        if self.last_warning.replace(text.clone()).is_some_and(|last_warning| last_warning == text) {
            Ok(())
        } else {
            self.emit_warning(text)
        }
    }

    /// Returns [`ReadError::NoTasks`] if the file produced no event.
    pub(crate) fn finish(self) -> ReadResult {
        let no_tasks_error =
            || ReadError::NoTasks(format!("no task with steps was found in the {} format", self.format));
        self.has_sent_opened.then_some(()).ok_or_else(no_tasks_error)
    }

    fn send_event(&mut self, event: ImportEvent) -> ReadResult {
        if !std::mem::replace(&mut self.has_sent_opened, true) {
            (self.on_event)(ImportEvent::Opened { file: self.file.clone(), format: self.format })
                .map_err(ReadError::Sink)?;
        }
        (self.on_event)(event).map_err(ReadError::Sink)
    }

    fn assign_id(&mut self, key: EpisodeKey) -> String {
        // Within one directory or archive, logs with the same name (`a/run.json`, `b/run.json`) or in one
        // series (`trial_1.log`, `trial_2.log`) are separate runs even if their content is identical.
        let file_name =
            Path::new(&*self.file).file_name().and_then(|file_name| file_name.to_str()).unwrap_or_default();
        match key {
            EpisodeKey::Global(digest) => self.duplicates.next_id(&self.file, digest),
            EpisodeKey::InFile(content) => self
                .duplicates
                .next_id(file_name, self.first_digest.get_or_insert(content).chain_digest(content)),
            EpisodeKey::InLog(text) => {
                self.duplicates.next_id(&file_name.replace(|c: char| c.is_ascii_digit(), ""), text)
            }
        }
    }
}
