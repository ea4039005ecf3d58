//! The form in which callers and files submit a record.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    HistoryEntry, LabelMap, Outcome, Record, Step, generate_id, id::deserialize_optional_id, labels,
    schema::TimestampSchema, step, time,
};

/// A record as submitted by a caller or a file. Only `task` is required; the fields are those of [`Record`].
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct RecordInput {
    #[serde(default, deserialize_with = "deserialize_optional_id")]
    pub id: Option<String>,
    pub project: Option<String>,
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
    #[serde(default)]
    pub undated: bool,
    pub task: String,
    pub context: Option<String>,
    #[serde(default, deserialize_with = "step::deserialize_steps")]
    pub actions: Vec<Step>,
    #[serde(default)]
    pub outcome: Outcome,
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub judged_at: Option<Timestamp>,
    #[serde(default, deserialize_with = "step::deserialize_steps")]
    pub correction: Vec<Step>,
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub tags: LabelMap,
    #[serde(default)]
    pub paths: Vec<String>,
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    #[serde(default)]
    pub own_answer: bool,
    #[serde(default)]
    pub thoughts_kept: bool,
    #[serde(default)]
    pub retracted: bool,
    #[serde(default)]
    pub retractions: Vec<String>,
    #[serde(default)]
    pub steps_missing: bool,
    #[serde(default)]
    pub history: Vec<HistoryEntry>,
    /// The ids that the same table row gets when fewer of its columns are mapped.
    #[serde(skip)]
    pub earlier_ids: Vec<String>,
}

impl RecordInput {
    /// The names of the serialized fields.
    #[rustfmt::skip]
    pub(crate) const FIELDS: &[&str] = &[
        "id", "project", "at", "undated", "task", "context", "actions", "outcome", "judged_at", "correction",
        "tags", "paths", "conditions", "own_answer", "thoughts_kept", "retracted", "retractions", "steps_missing",
        "history",
    ];

    /// Converts the input to a record. A missing project defaults to `project`, a missing time to `now`, and
    /// a missing id is generated.
    pub fn into_record(self, project: &str, now: Timestamp) -> Record {
        Record {
            id: self.id.unwrap_or_else(generate_id),
            project: self.project.unwrap_or_else(|| project.to_owned()),
            at: self.at.unwrap_or(now),
            undated: self.undated,
            task: self.task,
            context: self.context,
            matched: Default::default(),
            actions: self.actions,
            outcome: self.outcome,
            judged_at: self.judged_at,
            correction: self.correction,
            tags: self.tags,
            paths: self.paths,
            conditions: self.conditions,
            own_answer: self.own_answer,
            thoughts_kept: self.thoughts_kept,
            retracted: self.retracted,
            retractions: self.retractions,
            steps_missing: self.steps_missing,
            history: self.history,
        }
    }
}
