//! Defines `Run`, the decisions made when a task begins. The runs of a project form its mode log.

use std::{collections::BTreeMap, ops::AddAssign};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LabelMap, Mode, Record, is_false, schema::TimestampSchema};

/// How the mode of a run was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Chosen")]
pub enum ModeSource {
    /// The selector sampled it from two or more eligible modes.
    Selector,
    /// The caller specified it.
    Caller,
    /// The records and the configuration left only one eligible mode.
    OnlyOption,
    /// Hint generation failed, so only the records were served.
    HintFailed,
    /// The task was served no memory, to measure the effect of memory.
    Holdout,
}

/// Counts of model calls and tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Usage")]
pub struct ModelUsage {
    /// Requests sent to the model, retries included.
    pub calls: u64,
    /// Tokens sent, as the server counted them.
    pub prompt_tokens: u64,
    /// Tokens received, as the server counted them.
    pub completion_tokens: u64,
}

impl ModelUsage {
    /// Returns the sum of prompt and completion tokens.
    pub fn tokens(self) -> u64 {
        self.prompt_tokens.saturating_add(self.completion_tokens)
    }
}

impl AddAssign for ModelUsage {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.prompt_tokens = self.prompt_tokens.saturating_add(other.prompt_tokens);
        self.completion_tokens = self.completion_tokens.saturating_add(other.completion_tokens);
    }
}

/// A reference to a record that was served to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Shown")]
pub struct ServedRecordRef {
    /// The record's id.
    pub id: String,
    /// The record's relevance to the task, from 0 to 1.
    pub relevance: f32,
}

/// The decisions made when a task began. A run stores ids and numbers, never the hint.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Run {
    /// Unique within the project. The run's record has the same id.
    pub id: String,
    /// The project that the run belongs to.
    pub project: String,
    /// When the run began.
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    /// The task text.
    pub task: String,
    /// Background text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The excerpt by which the run is indexed. Only the store serializes it.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub matched: super::MatchedText,
    /// Labels for the run and its record.
    #[serde(default, skip_serializing_if = "LabelMap::is_empty")]
    pub tags: LabelMap,
    /// Files that the task touches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// Conditions at the time of the task.
    #[serde(default, skip_serializing_if = "LabelMap::is_empty")]
    pub conditions: LabelMap,
    /// The tags that retrieval was restricted to.
    #[serde(default, skip_serializing_if = "LabelMap::is_empty")]
    pub filter: LabelMap,
    /// The mode that was served.
    pub mode: Mode,
    /// How the mode was chosen.
    pub chosen: ModeSource,
    /// The selection probability of each eligible mode.
    pub probabilities: BTreeMap<Mode, f64>,
    /// The probability that the run would be held out.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub holdout: f64,
    /// The records served, best first.
    pub shown: Vec<ServedRecordRef>,
    /// The ids of additional records used in the hint or the prompt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evidence: Vec<String>,
    /// The model calls and tokens used by the run.
    pub usage: ModelUsage,
    /// The run's index among the project's trials, assigned when its outcome first scores its mode.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub trial: Option<u64>,
    /// A hash of the `finish` request, which identifies a retry even after the outcome is revised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished: Option<String>,
    /// The run was retracted while open, so its record will be retracted too.
    #[serde(default, skip_serializing_if = "is_false")]
    pub retracted: bool,
    /// The retractions applied to the run while it was open.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retractions: Vec<String>,
    /// A hash that links the next message of a conversation or session to the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
}

impl Run {
    /// Returns the text by which the run's trial is embedded.
    pub(crate) fn get_matched_text(&self) -> &str {
        self.matched.get().unwrap_or(&self.task)
    }

    /// Returns the probability with which the mode was chosen.
    pub(crate) fn probability(&self) -> f64 {
        self.probabilities.get(&self.mode).copied().unwrap_or(1.0)
    }

    /// Returns the ids of all records that were served or used in the hint.
    pub(crate) fn list_source_ids(&self) -> impl Iterator<Item = &String> {
        self.shown.iter().map(|shown| &shown.id).chain(&self.evidence)
    }

    /// Returns the credit that `record` earns for the run's mode, or `None` if the run is not a trial.
    pub(crate) fn get_trial_credit(&self, record: &Record) -> Option<f64> {
        let is_trial =
            self.chosen == ModeSource::Selector && record.outcome.is_verified() && !record.retracted;
        record.outcome.credit().filter(|_| is_trial)
    }
}

fn is_zero(value: &f64) -> bool {
    *value == 0.0
}
