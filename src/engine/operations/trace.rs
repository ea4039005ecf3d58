//! The `trace` operation: lists the runs that were served a record, directly or transitively.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        Engine, EntrySummary, RecordSelection, build_not_found_error,
        selection::descendants::SelectionLineage,
    },
    error::Result,
    record::id,
};

/// Lists the sources and descendants of a record.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    /// The record's id.
    #[serde(deserialize_with = "id::deserialize_id")]
    pub record: String,
    /// The maximum number of descendants to list. Defaults to all.
    pub limit: Option<usize>,
}

/// The sources and descendants of a record.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Traced")]
pub struct TraceResponse {
    /// The record's id.
    pub record: String,
    /// The ids of the records that were served to its run.
    pub sources: Vec<String>,
    /// The runs that were served this record, directly or transitively, oldest first.
    pub descendants: Vec<DescendantRun>,
    /// The total number of descendants, including those beyond `limit`.
    pub descendant_count: usize,
}

/// A run that a record may have influenced.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Descendant")]
pub struct DescendantRun {
    /// A summary of the run.
    #[serde(flatten)]
    pub run: EntrySummary,
    /// 1 if it was served the record itself, 2 if it was served the record of such a run, and so on.
    pub generation: u32,
    /// The id of the record through which it descends.
    pub through: String,
}

impl Engine {
    /// Returns the sources of a record, and the runs that were served it directly or transitively.
    pub fn trace_lineage(
        &self,
        project: &str,
        TraceRequest { record, limit }: TraceRequest,
    ) -> Result<TraceResponse> {
        let selection = RecordSelection::from_ids([record.clone()]);
        self.store.read(|reader| {
            let lineage = SelectionLineage::from_selection(reader, project, &selection)?;
            let id = lineage.selected_ids.first().ok_or_else(|| build_not_found_error(project, &record))?;
            let run = reader.get_entry(project, id)?.run;
            Ok(TraceResponse {
                record,
                sources: run.iter().flat_map(|run| run.list_source_ids().cloned()).collect(),
                descendants: lineage.load_oldest_descendants(reader, project, limit.unwrap_or(usize::MAX))?,
                descendant_count: lineage.descendants.len(),
            })
        })
    }
}
