//! The `finish` operation: stores the steps of a run, for a caller that solved the task itself.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        Engine,
        recorder::{build_already_finished_error, compute_fingerprint},
    },
    error::{Error, Result},
    personal_data::list_placeholders,
    record::{HistoryEntry, Outcome, Record, Status, Step, id, schema::TimestampSchema, step, time},
};

/// Stores a run's actions, and its outcome if that is known.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Finish {
    /// The run's id.
    #[serde(deserialize_with = "id::deserialize_id")]
    pub run: String,
    /// The steps that were taken.
    #[serde(deserialize_with = "step::deserialize_steps")]
    pub actions: Vec<Step>,
    /// The outcome of the run.
    #[serde(default)]
    pub outcome: Outcome,
    /// The steps that a reviewer says should have been taken.
    #[serde(default, deserialize_with = "step::deserialize_steps")]
    pub correction: Vec<Step>,
    /// The time of the record. Defaults to the time when the run began.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// The agent crashed. Its steps are stored, no model evaluates them, and the run can still be finished.
    #[serde(default)]
    pub broke_off: bool,
}

/// The state of a record after `finish` or `outcome`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Finished")]
pub struct FinishResponse {
    /// The run's id.
    pub run: String,
    /// The record's current outcome.
    pub outcome: Outcome,
    /// The record's revision, to send with the next `outcome`.
    pub revision: String,
    /// Whether the request changed anything. False for a retry, and for an outcome that the stored one takes
    /// precedence over.
    pub changed: bool,
    /// Whether the selector learns from the run.
    pub trial: bool,
    /// Why the outcome was ignored, or why the model did not evaluate the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Engine {
    /// Stores the actions and outcome of a run. An identical retry changes nothing, and a different request
    /// for a finished run is a conflict.
    pub fn finish(&self, project: &str, request: Finish) -> Result<FinishResponse> {
        let Finish { run: id, actions, outcome, correction, at, broke_off } = request;
        if broke_off && (outcome != Outcome::default() || !correction.is_empty()) {
            return Err(Error::invalid_input(
                "a run that broke off has no outcome yet: with `broke_off`, omit `outcome` and \
                 `correction`, and send them later with the `outcome` operation",
            ));
        }
        let submitted = self.recorder.admit_partial_record(Record {
            actions,
            outcome,
            correction,
            ..Record::default()
        })?;
        let fingerprint = compute_fingerprint(&submitted, at);
        let (mut response, record) = self.recorder.update_entry(project, &id, |run, record| {
            let has_verified_steps = record.is_verified() && !record.actions.is_empty();
            let run = match run {
                Some(run) if run.finished.as_ref() == Some(&fingerprint) => return Ok(false),
                Some(run) if run.finished.is_none() && !has_verified_steps => run,
                _ => return Err(build_already_finished_error(&id)),
            };
            run.finished = (!broke_off).then_some(fingerprint);
            record.own_answer = broke_off;
            // A request without steps keeps the steps that a proxy or a hook has recorded for the run.
            if !submitted.actions.is_empty() || run.thread.is_none() {
                (record.actions, record.thoughts_kept) = (submitted.actions, submitted.thoughts_kept);
            }
            record.at = at.unwrap_or(run.at);
            record.steps_missing &= broke_off;
            let submitted_entry = HistoryEntry {
                outcome: submitted.outcome,
                judged_at: at,
                correction: submitted.correction,
                undone: false,
            };
            let mut current_entry = record.to_history_entry();
            if current_entry.correction.is_empty() {
                current_entry.correction.clone_from(&submitted_entry.correction);
            }
            // An external outcome that was set before `finish` takes precedence. An undo restores the one
            // sent with `finish`.
            if !record.outcome.is_verified() && submitted_entry.outcome != Outcome::default() {
                (current_entry.outcome, current_entry.judged_at) = (submitted_entry.outcome.clone(), at);
            }
            let is_outranked = submitted_entry.outcome.is_verified()
                && submitted_entry.outcome != current_entry.outcome
                || !submitted_entry.correction.is_empty()
                    && submitted_entry.correction != current_entry.correction;
            record.replace_outcome(current_entry);
            if is_outranked {
                record.append_history(submitted_entry);
            }
            Ok(true)
        })?;
        let is_unfilled = |token: &&str| {
            record.actions.iter().any(|step| step.action.contains(token)) && !record.task.contains(token)
        };
        if record.outcome.status == Status::Success
            && let Some(token) = list_placeholders().find(is_unfilled)
        {
            response.warning.get_or_insert(format!(
                "the stored `actions` hold the placeholder {token}, which must be filled in before they \
                 are used"
            ));
        }
        if broke_off { Ok(response) } else { self.evaluate_if_configured(project, response) }
    }
}
