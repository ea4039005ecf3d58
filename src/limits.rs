//! Input size limits. Each is far above normal use and bounds memory and time.

use crate::error::{Error, ErrorCode, Result};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// One line of JSON lines or of a text log, or one episode of a JSON file, in bytes.
pub(crate) const LINE_BYTES: InputLimit =
    InputLimit::new(64 * MIB, "a line", "bytes", "put one request or record on each line");
/// All the text of one record, in bytes.
pub(crate) const RECORD_BYTES: InputLimit =
    InputLimit::new(32 * MIB, "a record", "bytes", "shorten its observations");
/// A task, in bytes.
pub(crate) const TASK_BYTES: InputLimit =
    InputLimit::new(MIB, "a task", "bytes", "move the background to `context`");
/// The steps in a record's actions or correction.
pub(crate) const STEP_COUNT: InputLimit =
    InputLimit::new(100_000, "a list of steps", "steps", "split the run into several");
/// An id, a project's name, or the key or value of a tag or condition, in bytes.
pub(crate) const NAME_BYTES: InputLimit =
    InputLimit::new(KIB, "an id, project, tag or condition", "bytes", "use a shorter one");
/// A path or a glob, in bytes.
pub(crate) const PATH_BYTES: InputLimit =
    InputLimit::new(4 * KIB, "a path", "bytes", "make it relative to the repository");
/// A note's text, in bytes.
pub(crate) const NOTE_BYTES: InputLimit =
    InputLimit::new(8 * KIB, "a note", "bytes", "keep each note to one statement");
/// A rules file, in bytes.
pub(crate) const RULES_FILE_BYTES: InputLimit =
    InputLimit::new(MIB, "a rules file", "bytes", "audit it in parts");
/// The tags, the conditions or the paths of one record.
pub(crate) const LABEL_COUNT: InputLimit =
    InputLimit::new(1_000, "a list of tags, conditions or paths", "entries", "use fewer entries");

/// The maximum size of one kind of input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputLimit {
    /// The largest allowed amount, in `unit`.
    pub max: usize,
    subject: &'static str,
    unit: &'static str,
    remedy: &'static str,
}

impl InputLimit {
    /// Creates a limit of `max` `unit`s on `subject`. `remedy` ends the error message.
    pub(crate) const fn new(
        max: usize,
        subject: &'static str,
        unit: &'static str,
        remedy: &'static str,
    ) -> Self {
        Self { max, subject, unit, remedy }
    }

    /// Returns an error if `amount` exceeds the limit.
    pub(crate) fn check_amount(self, amount: usize) -> Result<()> {
        if amount <= self.max { Ok(()) } else { Err(self.to_error()) }
    }

    /// Returns the error for input that exceeds the limit.
    pub(crate) fn to_error(self) -> Error {
        let Self { max, subject, unit, remedy } = self;
        let size = match unit {
            "bytes" if max >= MIB => format!("{} MiB", max / MIB),
            _ => format!("{max} {unit}"),
        };
        Error::new(ErrorCode::TooLarge, format!("{subject} exceeds the limit of {size}")).with_remedy(remedy)
    }
}
