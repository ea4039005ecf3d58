//! Decides whether a stored record may be served to a later task.

use super::{Record, Run, Status};

/// Returns true if `record`, which is the result of `run` if there is one, may be served.
///
/// The answer of a finished run is served only once it has an outcome or a correction, or it would confirm
/// itself. An imported record has no run. A hook's run is never finished, and its steps are tool calls, not
/// an answer.
pub(crate) fn is_servable(run: Option<&Run>, record: &Record) -> bool {
    let is_unjudged = record.outcome.status == Status::Unknown && record.correction.is_empty();
    record.is_served() && !(is_unjudged && run.is_some_and(|run| run.finished.is_some()))
}
