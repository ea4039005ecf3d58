//! The `search` operation: retrieves records for a task without starting a run.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Engine, ServedRecord, retriever::RetrievalOptions},
    error::{Error, Result},
    ranking,
    record::{LabelMap, Note, Status, labels, schema::TimestampSchema, time},
};

/// Finds the records that `begin` would serve.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchRequest {
    /// The task description.
    pub task: String,
    /// Additional context for the task.
    pub context: Option<String>,
    /// The maximum number of records to return. Defaults to the configured number.
    pub k: Option<usize>,
    /// Return only records with this outcome.
    pub outcome: Option<Status>,
    /// Return only records with all of these tags.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
    /// Files that the task touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// The current conditions.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    /// The reference time for recency. Defaults to now.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub at: Option<Timestamp>,
}

/// What a search found.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Matches")]
pub struct SearchResponse {
    /// The relevant records, best evidence first.
    pub records: Vec<ServedRecord>,
    /// Relevant step ranges from records of otherwise different tasks.
    pub parts: Vec<crate::hint::RunSegment>,
    /// The notes that apply.
    pub notes: Vec<Note>,
}

impl Engine {
    /// Returns the records, segments and notes that are relevant to a task.
    pub fn search_records(&self, project: &str, request: SearchRequest) -> Result<SearchResponse> {
        let SearchRequest { task, context, k, outcome, filter, paths, conditions, at } = request;
        k.map_or(Ok(()), |k| ranking::validate_record_count("k", k)).map_err(Error::invalid_input)?;
        let begin = crate::engine::Begin { task, context, paths, conditions, at, ..Default::default() };
        let task = self.preparer.prepare_query_task(begin.to_record(project), filter)?;
        let retrieval = self.store.read(|reader| {
            self.retriever.retrieve_evidence(
                reader,
                &task,
                &RetrievalOptions { k, status_filter: outcome, ..RetrievalOptions::default() },
            )
        })?;
        Ok(SearchResponse {
            records: retrieval.served,
            parts: retrieval.evidence.segments,
            notes: retrieval.evidence.notes,
        })
    }
}
