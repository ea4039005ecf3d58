//! All terminal output. Results go to standard output; errors, warnings and progress go to standard error.

use std::{
    fmt::Display,
    io::{self, Write},
};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{
    api::ResponseEnvelope,
    error::{Error, ErrorCode, Result},
    json::to_json_line,
    text,
};

#[derive(Clone, Copy)]
pub(crate) struct ResultPrinter {
    pub json: bool,
}

impl ResultPrinter {
    /// Prints `response` as JSON if `--json` is set, otherwise through `format_text`. Returns exit status 0.
    pub(crate) fn print_response<T: Serialize>(
        self,
        response: &T,
        format_text: impl FnOnce(&T) -> String,
    ) -> Result<u8> {
        let text = if self.json {
            to_json_line(&ResponseEnvelope::new(None, Some(response), None))
        } else {
            format_text(response)
        };
        print_stdout(&text).map(|_| 0)
    }

    /// Prints `error` and returns its exit status.
    pub(crate) fn report_error(self, error: &Error) -> u8 {
        if self.json {
            let _ = print_stdout(&to_json_line(&ResponseEnvelope::<()>::new(None, None, Some(error))));
        }
        print_diagnostic(error);
        error.code.exit_status()
    }
}

/// Prints `text` with control characters escaped. Returns false if the reader has closed the pipe.
pub(crate) fn print_stdout(text: &str) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    check_write_result(
        stdout.write_all(text::escape_unprintable(text).as_bytes()).and_then(|()| stdout.flush()),
    )
}

/// Returns true if the write succeeded and false on a broken pipe. Any other failure is an error.
pub(crate) fn check_write_result(result: io::Result<()>) -> Result<bool> {
    match result {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::new(ErrorCode::Io, format!("the output cannot be written: {error}"))),
    }
}

/// Prints `message` to standard error with control characters escaped.
pub(crate) fn print_diagnostic(message: impl Display) {
    let _ = writeln!(io::stderr(), "afresh: {}", text::escape_unprintable(&message.to_string()));
}

/// Creates a progress bar on standard error. It is drawn only on a terminal.
pub(crate) fn create_progress_bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the progress bar template is valid");
    ProgressBar::no_length().with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}
