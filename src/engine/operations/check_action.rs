//! The `check-action` operation: reports whether an action failed in earlier records of similar tasks.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    dead_end::{DeadEndDecision, DeadEndEvidence, ExpiredFailure, SimilarRecord},
    engine::{Begin, Engine, ServedRecord},
    error::{Error, Result},
    record::{LabelMap, Record, Step, labels, schema::TimestampSchema, step, time},
};

/// Checks whether an action is a dead end. Only `task` and `action` are required.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckActionRequest {
    /// The task description.
    pub task: String,
    /// The step that is about to be taken.
    pub action: String,
    /// The steps taken so far. An empty list means that `action` is the first step.
    #[serde(default, deserialize_with = "step::deserialize_optional_steps")]
    pub actions: Option<Vec<Step>>,
    /// Additional context for the task.
    pub context: Option<String>,
    /// Files that the task touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The current conditions, such as a version or a policy revision.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    /// Use only records with all of these tags.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
    /// The time to compare `retry_after` dates with. Defaults to now.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
}

/// Whether a step is a dead end.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Checked")]
pub struct CheckActionResponse {
    /// Whether the action failed in records of similar tasks, and that evidence has not expired.
    pub dead_end: bool,
    /// The records in which it failed, most similar first. Empty unless `dead_end` is true.
    pub records: Vec<ServedRecord>,
    /// The failed action, its observation, the reason, the count and last time of the failures, and what
    /// succeeded instead.
    #[serde(flatten)]
    pub evidence: Option<DeadEndEvidence>,
    /// Failures of the action that have expired or been superseded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "lapsed")]
    pub expired: Vec<ExpiredFailure>,
}

impl Engine {
    /// Reports whether an action failed in earlier records of similar tasks. Stores nothing and calls no
    /// model. A missing store is an error, because it would report every action as safe.
    pub fn check_action(&self, project: &str, request: CheckActionRequest) -> Result<CheckActionResponse> {
        self.store.check_exists()?;
        let CheckActionRequest { task, action, actions, context, paths, conditions, filter, at } = request;
        let begin = Begin { task, context, paths, conditions, at, ..Begin::default() };
        let task = self.preparer.prepare_query_task(begin.to_record(project), filter)?;
        // The steps are sanitized like stored steps, so that the two are comparable.
        let sanitize_steps =
            |actions| self.retriever.sanitize_record(Record { actions, ..task.record.clone() });
        let previous_steps = actions.map(sanitize_steps).transpose()?;
        let action_record = sanitize_steps(vec![Step::new(action.as_str())])?;
        let action = match action_record.actions.first() {
            Some(step) => step.action.as_str(),
            None if action.trim().is_empty() => "",
            None => {
                return Err(Error::invalid_input(
                    "`action` contains only a thought or a hint; pass the step itself",
                ));
            }
        };
        let steps = previous_steps.as_ref().map(|record| record.actions.as_slice());
        let DeadEndDecision { mut evidence, records, expired } = self
            .store
            .read(|reader| self.retriever.find_neighbours(reader, &task)?.evaluate_action(steps, action))?;
        if let Some(evidence) = &mut evidence {
            self.masker.mask_dead_end(
                &task.record,
                evidence,
                records.iter().map(|similar| &*similar.record),
            )?;
        }
        let to_served_record = |similar: SimilarRecord| ServedRecord {
            record: similar.record,
            relevance: similar.match_score.clamp(0.0, 1.0),
        };
        Ok(CheckActionResponse {
            dead_end: evidence.is_some(),
            records: records.into_iter().map(to_served_record).collect(),
            evidence,
            expired,
        })
    }
}
