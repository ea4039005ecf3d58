//! The data model: records, runs, notes, trials and their field types. This module does no I/O.

mod api_key;
mod eligibility;
pub(crate) mod enum_parse;
mod history;
pub(crate) mod id;
mod input;
pub(crate) mod labels;
mod matched_text;
mod mode;
mod note;
mod outcome;
mod run;
pub(crate) mod schema;
pub(crate) mod step;
pub(crate) mod time;
pub(crate) mod trial;
mod vector;

pub(crate) use api_key::ApiKey;
pub use api_key::ApiKeyRole;
pub(crate) use eligibility::is_servable;
pub use history::HistoryEntry;
pub use id::generate_id;
pub use input::RecordInput;
use jiff::Timestamp;
pub use labels::LabelMap;
pub use matched_text::MatchedText;
pub use mode::Mode;
pub use note::{Note, NoteEdit, NoteKind};
pub use outcome::{Outcome, OutcomeSource, Status};
pub use run::{ModeSource, ModelUsage, Run, ServedRecordRef};
use schema::TimestampSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use step::Step;
pub(crate) use trial::Trial;
pub use vector::QuantizedVector;
pub(crate) use vector::VectorMatrix;

/// A task, the steps taken and the outcome.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Record {
    /// Unique within the project. A finished run's record has the run's id.
    pub id: String,
    /// The project that the record belongs to.
    pub project: String,
    /// When the task was performed, or when the record was imported if it is `undated`.
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    /// The record was imported without a date, so it never displaces a dated record.
    #[serde(skip_serializing_if = "is_false")]
    pub undated: bool,
    /// The task text.
    pub task: String,
    /// Background text. It is served with the record, but has less weight in matching than the task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The excerpt by which the record is indexed. Only the store serializes it.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub matched: MatchedText,
    /// The steps taken.
    pub actions: Vec<Step>,
    /// The outcome of the task.
    pub outcome: Outcome,
    /// When the outcome was reported, if separately from the actions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub judged_at: Option<Timestamp>,
    /// The steps that should have been taken, according to a person.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub correction: Vec<Step>,
    /// Labels for filtering and erasing records.
    #[serde(skip_serializing_if = "LabelMap::is_empty")]
    pub tags: LabelMap,
    /// The file paths or globs that the record concerns.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Conditions at the time of the task, such as a version or a policy revision.
    #[serde(skip_serializing_if = "LabelMap::is_empty")]
    pub conditions: LabelMap,
    /// The built-in solver wrote the actions, or a solver was interrupted. The record is served only after it
    /// has an outcome or a correction.
    #[serde(skip_serializing_if = "is_false")]
    pub own_answer: bool,
    /// The actions include thoughts, stored for analysis at a user's request.
    #[serde(skip_serializing_if = "is_false")]
    pub thoughts_kept: bool,
    /// A user has retracted the record, which excludes it from retrieval and from the selector.
    #[serde(skip_serializing_if = "is_false")]
    pub retracted: bool,
    /// The retractions that apply to the record. Each is undone separately.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub retractions: Vec<String>,
    /// The outcome was reported before any step was stored, or the steps were erased as a copy.
    #[serde(skip_serializing_if = "is_false")]
    pub steps_missing: bool,
    /// Earlier outcomes and corrections, in the order they were replaced. They are never served.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<HistoryEntry>,
}

impl Record {
    /// Returns the correction if there is one, or else the actions if the outcome is a success.
    pub fn get_successful_steps(&self) -> Option<&[Step]> {
        if !self.correction.is_empty() {
            return Some(&self.correction);
        }
        (self.outcome.status == Status::Success).then_some(&self.actions)
    }

    /// Returns the text by which the record is embedded and indexed.
    pub(crate) fn get_matched_text(&self) -> &str {
        self.matched.get().unwrap_or(&self.task)
    }

    /// Returns true if the outcome is a failure.
    pub(crate) fn is_failure(&self) -> bool {
        self.outcome.status == Status::Failure
    }

    /// Returns true if the record may be served to a later task.
    pub fn is_served(&self) -> bool {
        let is_unjudged = self.outcome.status == Status::Unknown && self.correction.is_empty();
        !(self.retracted || self.own_answer && is_unjudged || self.lacks_evidence())
    }

    /// Returns true if the steps are missing and there is no correction. The outcome then counts as unknown.
    pub(crate) fn lacks_evidence(&self) -> bool {
        self.steps_missing && self.correction.is_empty()
    }

    /// Returns true if a person or a verifier reported the outcome or a correction. The steps must then not
    /// change.
    pub fn is_verified(&self) -> bool {
        self.outcome.is_verified() || !self.correction.is_empty()
    }

    /// Returns true if only a model has evaluated the record.
    pub(crate) fn is_self_judged(&self) -> bool {
        self.outcome.status != Status::Unknown && !self.outcome.is_verified() && self.correction.is_empty()
    }

    /// Returns true if a condition key present in both records has a different value in `other`.
    pub(crate) fn has_different_conditions(&self, other: &Self) -> bool {
        self.conditions
            .iter()
            .any(|(key, value)| other.conditions.get(key).is_some_and(|other_value| other_value != value))
    }

    /// Returns the total length of the free-text fields, in bytes.
    pub(crate) fn count_text_bytes(&self) -> usize {
        self.list_texts().map(|(_, text)| text.len()).sum()
    }

    /// Returns each free-text value with the name of its field.
    pub(crate) fn list_texts(&self) -> impl Iterator<Item = (&'static str, &String)> {
        let history = self.history.iter().flat_map(|entry| {
            entry.outcome.list_texts().chain(entry.correction.iter().flat_map(Step::list_texts))
        });
        std::iter::once(("task", &self.task))
            .chain(self.context.iter().map(|text| ("context", text)))
            .chain(self.actions.iter().flat_map(Step::list_texts).map(|text| ("actions", text)))
            .chain(self.outcome.list_texts().map(|text| ("outcome", text)))
            .chain(self.correction.iter().flat_map(Step::list_texts).map(|text| ("correction", text)))
            .chain(history.map(|text| ("history", text)))
    }

    /// Removes the thoughts before the record is served, because stored thoughts restate old hints.
    pub(crate) fn without_thoughts(mut self) -> Self {
        self.actions.retain(|step| !step.is_thought());
        self.thoughts_kept = false;
        self
    }
}

pub(crate) fn is_false(value: &bool) -> bool {
    !value
}
