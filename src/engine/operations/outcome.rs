//! The `outcome` operation: sets, revises or undoes the outcome of a record.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::finish::FinishResponse;
use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    record::{
        HistoryEntry, Outcome, OutcomeSource, Record, Status, Step, id, schema::TimestampSchema, step, time,
    },
};

/// Sets or revises the outcome of a run or a record.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutcomeRequest {
    /// The id of the run or record.
    #[serde(deserialize_with = "id::deserialize_id")]
    pub run: String,
    /// The new outcome. Required unless `undo` is set.
    pub outcome: Option<Outcome>,
    /// The steps that a reviewer says should have been taken.
    #[serde(default, deserialize_with = "step::deserialize_steps")]
    pub correction: Vec<Step>,
    /// When the outcome was determined. Defaults to now. An outcome older than the stored one is ignored.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// Restore the previous outcome and correction.
    #[serde(default)]
    pub undo: bool,
    /// The revision that the sender read. If the record has changed since, the request is a conflict.
    pub revision: Option<String>,
}

impl Engine {
    /// Sets or revises an outcome. Retrieval and the selector use it immediately, and count the run once.
    pub fn set_outcome(&self, project: &str, request: OutcomeRequest) -> Result<FinishResponse> {
        let OutcomeRequest { run: id, outcome, correction, at, undo, revision } = request;
        let outcome = match (outcome, undo) {
            (Some(outcome), false) => outcome,
            (None, true) if correction.is_empty() && at.is_none() => Outcome::default(),
            (None, false) => {
                return Err(Error::invalid_input("missing field `outcome`; set `outcome` or `undo`"));
            }
            _ => {
                return Err(Error::invalid_input(
                    "`undo` takes no `outcome`, `correction` or `at`; omit these fields",
                ));
            }
        };
        let submitted =
            self.recorder.admit_partial_record(Record { outcome, correction, ..Record::default() })?;
        let mut warning = None;
        let (response, _) = self.recorder.update_entry(project, &id, |run, record| {
            let has_revision = revision.is_some();
            let stale_revision = revision.filter(|revision| *revision != record.compute_revision());
            let conflict = stale_revision.map(|revision| build_revision_conflict(record, &revision));
            if undo || is_withdrawal(record, &submitted) {
                return conflict.map_or_else(|| Ok(record.undo_outcome(time::now())), Err);
            }
            if record.outcome.is_verified() && submitted.outcome.source == OutcomeSource::SelfJudged {
                warning = Some("a model's outcome does not replace a person's or a check's".to_owned());
            } else if !has_revision
                && submitted.outcome.source == OutcomeSource::Verifier
                && record.outcome.source == OutcomeSource::Human
                && !record.correction.is_empty()
            {
                warning = Some(
                    "a verifier's outcome does not replace a person's correction; pass the record's \
                     `revision` to replace it"
                        .to_owned(),
                );
            } else if let Some(stored) = record.judged_at.filter(|&stored| at.is_some_and(|at| at < stored))
                && record.outcome.is_verified()
            {
                warning =
                    Some(format!("the stored outcome is from {stored}, so this earlier one is ignored"));
            }
            let changed = warning.is_none() && revise_outcome(record, submitted, at);
            if changed && record.actions.is_empty() && run.is_some_and(|run| run.finished.is_none()) {
                record.steps_missing = true;
            }
            // A retry also has a stale revision, but it changes nothing and so is not a conflict.
            conflict.filter(|_| changed).map_or(Ok(changed), Err)
        })?;
        Ok(FinishResponse { warning, ..response })
    }
}

/// Applies the outcome and correction of `submitted` to `record`. Returns true if that changed `record`.
fn revise_outcome(record: &mut Record, submitted: Record, at: Option<Timestamp>) -> bool {
    let (stored_outcome, mut outcome) = (&record.outcome, submitted.outcome);
    // An outcome with the same status keeps the stored fields that it does not set.
    if outcome.status == stored_outcome.status && outcome.source != OutcomeSource::SelfJudged {
        outcome.score = outcome.score.or(stored_outcome.score);
        outcome.detail = outcome.detail.or_else(|| stored_outcome.detail.clone());
        outcome.reason = outcome.reason.or_else(|| stored_outcome.reason.clone());
        outcome.retry_after = outcome.retry_after.or(stored_outcome.retry_after);
    }
    // A correction is kept until another replaces it, or the status changes from failure to success.
    let is_now_success = record.is_failure() && outcome.status == Status::Success;
    let correction = if submitted.correction.is_empty() && !is_now_success {
        record.correction.clone()
    } else {
        submitted.correction
    };
    if outcome == *stored_outcome && correction == record.correction && at <= record.judged_at {
        return false;
    }
    let judged_at = Some(at.unwrap_or_else(time::now));
    record.replace_outcome(HistoryEntry { outcome, judged_at, correction, undone: false });
    true
}

/// Returns true if `submitted` is a human `unknown` with no other fields and `record` has a human outcome.
/// That withdraws the outcome, like an undo.
fn is_withdrawal(record: &Record, submitted: &Record) -> bool {
    submitted.outcome == Outcome { source: OutcomeSource::Human, ..Outcome::default() }
        && submitted.correction.is_empty()
        && record.outcome.source == OutcomeSource::Human
        && record.outcome.is_verified()
        && record.judged_at.is_some()
}

fn build_revision_conflict(record: &Record, revision: &str) -> Error {
    let Outcome { status, source, .. } = &record.outcome;
    let source = if *status == Status::Unknown { String::new() } else { format!(" ({source})") };
    let correction = if record.correction.is_empty() { "" } else { " with a correction" };
    let message = format!(
        "the record {:?} has changed since revision {:?}, and its outcome is now \
         {status}{source}{correction}; nothing was stored, so review it again",
        record.id,
        crate::text::format_single_line(revision, 40)
    );
    Error::new(ErrorCode::Conflict, message)
}
