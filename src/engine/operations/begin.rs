//! The `begin` operation: the first three steps of the task loop, for a caller that solves the task itself.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Engine, RepeatedFailure, ServedRecord, task_loop},
    error::{Error, Result},
    hint::{self, HintTip, RunSegment, TruncationSummary},
    ranking,
    record::{
        LabelMap, Mode, ModeSource, ModelUsage, Note, Record, generate_id, id, labels,
        schema::TimestampSchema, time,
    },
    selector::ModeEstimate,
};

/// Begins a run. Only `task` is required.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Begin {
    /// The task description.
    pub task: String,
    /// Additional context. It is included in the prompt, and weighs less than `task` in matching.
    pub context: Option<String>,
    /// Labels for the run and its record.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub tags: LabelMap,
    /// Files that the task touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The current conditions, such as a version or a policy revision.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    /// Retrieve only records with all of these tags.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
    /// The time of the task. Defaults to now.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// Use this mode. The run then does not count as a trial for the selector.
    pub mode: Option<Mode>,
    /// The maximum number of records to return. Defaults to the configured number.
    pub k: Option<usize>,
    /// The maximum size of the memory block, in characters. Defaults to the configured budget.
    pub budget: Option<usize>,
    /// Do not store the run.
    #[serde(default)]
    pub preview: bool,
    /// A caller-supplied id for the run, such as a ticket number.
    #[serde(default, deserialize_with = "id::deserialize_optional_id")]
    pub run: Option<String>,
    /// A secondary lookup key for the run.
    #[serde(skip)]
    pub thread: Option<String>,
    /// Return only the memory block as `prompt`, for a conversation that already contains the task.
    #[serde(skip)]
    pub block_only: bool,
}

/// The records, hint and prompt for a task. It contains the hint, so it has no `Debug` and must not be
/// logged.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Begun")]
pub struct BeginResponse {
    /// The run's id. A preview has none.
    pub run: Option<String>,
    /// The mode that is served.
    pub mode: Mode,
    /// The probability with which `mode` was chosen.
    pub probability: f64,
    /// How `mode` was chosen.
    pub chosen: ModeSource,
    /// The relevant records, best evidence first. They are the same in every mode.
    pub records: Vec<ServedRecord>,
    /// The hint between its delimiters, or none in mode `none`.
    pub hint: Option<String>,
    /// The hint's tips as structured data.
    pub tips: Vec<HintTip>,
    /// Notes, records, hint and task, ready to paste.
    pub prompt: String,
    /// The model calls and tokens used by this request.
    pub usage: ModelUsage,
    /// The ids of the records, other than `records`, that the hint or the prompt is based on.
    pub evidence: Vec<String>,
    /// Relevant step ranges from records of otherwise different tasks.
    pub parts: Vec<RunSegment>,
    /// The notes that apply.
    pub notes: Vec<Note>,
    /// The estimate for each mode, if the selector chose the mode.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub standings: Vec<ModeEstimate>,
    /// Set if this exact task has failed in the same way more than once since its last success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeated_failure: Option<RepeatedFailure>,
    /// What was removed from the prompt to fit the budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortened: Option<TruncationSummary>,
    /// Why there is no hint, if the mode called for one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// The error for which the chosen mode's hint is missing, if any. `warning` describes it.
    #[serde(skip)]
    pub hint_error: Option<Error>,
}

impl Engine {
    /// Retrieves records and generates a hint for a task, and stores an open run. A retry with the same `run`
    /// keeps the mode and the records, generates the hint again, and adds no trial.
    pub fn begin(&self, project: &str, request: &Begin) -> Result<BeginResponse> {
        Ok(task_loop::start_run(self, project, request, &[])?.response)
    }
}

impl Begin {
    pub(crate) fn validate_limits(&self) -> Result<()> {
        let budget = self.budget.map_or(Ok(()), |budget| hint::validate_budget("budget", budget));
        budget
            .and(self.k.map_or(Ok(()), |k| ranking::validate_record_count("k", k)))
            .map_err(Error::invalid_input)
    }

    /// Converts the request to a record with no steps.
    pub(crate) fn to_record(&self, project: &str) -> Record {
        Record {
            id: self.run.clone().unwrap_or_else(generate_id),
            project: project.to_owned(),
            at: self.at.unwrap_or_else(time::now),
            task: self.task.clone(),
            context: self.context.clone(),
            tags: self.tags.clone(),
            paths: self.paths.clone(),
            conditions: self.conditions.clone(),
            ..Record::default()
        }
    }
}
