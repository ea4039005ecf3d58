//! Reads the lines of a text log, and buffers those of one episode.

use std::{borrow::Cow, io::BufRead, sync::LazyLock};

use regex::Regex;

use super::sink::ReadResult;
use crate::{
    error::{Error, Result},
    limits,
    text::{compile_regex, lines},
};

/// Calls `on_line` with the number and text of every line, without ANSI colour codes or trailing whitespace.
pub(super) fn for_each_line(
    text: &mut dyn BufRead,
    mut on_line: impl FnMut(u64, Result<&str>) -> ReadResult,
) -> ReadResult {
    static ANSI_COLOUR: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"\x1b\[[0-9;]*m"));
    lines::for_each_line(text, |line_number, line| {
        let line: Result<Cow<'_, str>> =
            line.and_then(lines::decode_utf8).map(|line| ANSI_COLOUR.replace_all(line, ""));
        on_line(line_number, line.as_deref().map(str::trim_end).map_err(Error::clone))
    })
}

/// The lines of one episode, in bounded memory.
#[derive(Debug, Default)]
pub(super) struct EpisodeBuffer {
    /// The number of the first non-blank line, or 0 if there is none yet.
    pub start_line: u64,
    text: String,
    error: Option<Error>,
}

impl EpisodeBuffer {
    /// Appends `line`. If it is an error or exceeds the record size limit, the whole episode becomes an
    /// error.
    pub(crate) fn push_line(&mut self, line_number: u64, line: Result<&str>) {
        if self.start_line == 0 {
            if line == Ok("") {
                return;
            }
            self.start_line = line_number;
        }
        match line
            .and_then(|line| limits::RECORD_BYTES.check_amount(self.text.len() + line.len()).map(|()| line))
        {
            Ok(line) if self.error.is_none() => self.text.extend([line, "\n"]),
            Ok(_) => {}
            Err(error) => drop(
                self.error.get_or_insert_with(|| error.with_location(format_args!("line {line_number}"))),
            ),
        }
    }

    /// Removes and returns the last non-blank line.
    pub(crate) fn pop_line(&mut self) -> String {
        let start = self.text.trim_end().rfind('\n').map_or(0, |index| index + 1);
        self.text.split_off(start)
    }

    pub(crate) fn text(&self) -> Result<&str> {
        self.error.clone().map_or(Ok(&self.text), Err)
    }
}

/// Returns the error for an episode that is still being written or was truncated.
pub(super) fn incomplete_episode_error() -> Error {
    Error::invalid_input(
        "this episode is incomplete; if the run is still in progress, import the log again later",
    )
}
