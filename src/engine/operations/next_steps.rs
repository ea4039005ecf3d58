//! The `next-steps` operation: retrieves for the current state of a run instead of its task.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        Begin, Engine, NextStep, RunSegment, ServedRecord, build_not_found_error, state_memory::StateQuery,
        task_preparer::build_blank_record,
    },
    error::{Error, Result},
    hint,
    record::{LabelMap, Note, Step, id, labels, schema::TimestampSchema, step, time},
    store::StoredEntry,
};

/// Finds what may follow the steps taken so far. Either `run` or `task` is required.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NextStepsRequest {
    /// The id of a run, whose task, filter and holdout apply. The records used are added to its lineage.
    #[serde(default, deserialize_with = "id::deserialize_optional_id")]
    pub run: Option<String>,
    /// The task description, for a request that stores nothing.
    pub task: Option<String>,
    /// The steps taken so far. A user's reply is the observation of the step before it. Defaults to the
    /// stored steps of `run`.
    #[serde(default, deserialize_with = "step::deserialize_optional_steps")]
    pub actions: Option<Vec<Step>>,
    /// Files that `task` touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The current conditions of `task`.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    /// Use only records with all of these tags for `task`.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
    /// The time of `task`. Defaults to now.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
    /// The maximum size of `prompt`, in characters. Defaults to the configured budget.
    pub budget: Option<usize>,
    /// The caller's transcript keeps every response, so return only what is new to `run` and likely to apply.
    #[serde(skip)]
    pub incremental: bool,
}

/// The memory for the current state of a run.
#[derive(Default, Serialize, JsonSchema)]
pub struct NextStepsResponse {
    /// The distinct steps that followed similar states in successful runs, likeliest first.
    pub steps: Vec<NextStep>,
    /// Unmasked records that are relevant to the latest messages.
    pub records: Vec<ServedRecord>,
    /// Recoveries from the error of the last step.
    pub parts: Vec<RunSegment>,
    /// The notes that apply to the latest messages but not to the task.
    pub notes: Vec<Note>,
    /// All of these as text to append to the last message. It is empty if there are none.
    pub prompt: String,
}

impl Engine {
    /// Returns the steps, records and notes that are relevant after the steps taken so far. Calls no language
    /// model.
    pub fn suggest_next_steps(&self, project: &str, request: NextStepsRequest) -> Result<NextStepsResponse> {
        let NextStepsRequest { run, task, actions, paths, conditions, filter, at, budget, incremental } =
            request;
        budget
            .map_or(Ok(()), |budget| hint::validate_budget("budget", budget))
            .map_err(Error::invalid_input)?;
        let has_task_fields =
            !(paths.is_empty() && conditions.is_empty() && filter.is_empty() && at.is_none());
        let (task, run, stored_steps) = match (run, task) {
            (Some(id), None) if !has_task_fields => {
                let StoredEntry { run, record } = self.get_entry(project, &id)?;
                let run = run.ok_or_else(|| build_not_found_error(project, &id))?.into_inner();
                let task = self.preparer.prepare_stored_task(build_blank_record(&run), run.filter.clone())?;
                (task, Some(run), record.map(|record| record.into_inner().actions))
            }
            (None, Some(task)) => {
                let begin = Begin { task, paths, conditions, at, ..Begin::default() };
                (self.preparer.prepare_query_task(begin.to_record(project), filter)?, None, None)
            }
            _ => {
                return Err(Error::invalid_input(
                    "give either `run`, or `task` with any of `paths`, `conditions`, `filter` and `at`",
                ));
            }
        };
        self.build_state_memory(&StateQuery {
            task: &task,
            run: run.as_ref(),
            steps: &actions.or(stored_steps).unwrap_or_default(),
            task_memory: None,
            budget,
            is_incremental: incremental,
        })
    }
}
