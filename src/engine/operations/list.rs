//! The `list` operation: pages through records and open runs, latest first.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Engine, build_not_found_error},
    error::Result,
    features::EntryMetadata,
    record::{LabelMap, Mode, OutcomeSource, Record, Status, id, labels, schema::TimestampSchema},
    store::StoredEntry,
};

/// Lists records and open runs, latest first.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListRequest {
    /// The maximum number of rows to list. Defaults to 20.
    pub limit: Option<usize>,
    /// Only those stored before this id, such as the last id of the previous page.
    #[serde(deserialize_with = "id::deserialize_optional_id")]
    pub before: Option<String>,
    /// Only runs that await an outcome.
    pub awaiting: bool,
    /// Only this outcome.
    pub outcome: Option<Status>,
    /// Only those with all of these tags.
    #[serde(deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
}

/// The latest records and runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Listing")]
pub struct ListResponse {
    /// One row for each.
    pub records: Vec<EntrySummary>,
    /// Whether more rows match than `limit`.
    pub more: bool,
}

/// A summary of a record or an open run.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Listed")]
pub struct EntrySummary {
    /// The id of the record or run.
    pub id: String,
    /// The time of the record, or the start time of the run.
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
    /// The task description.
    pub task: String,
    /// The part of a long task that it is matched by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<String>,
    /// The status of its outcome.
    pub status: Status,
    /// The source of its outcome.
    pub source: OutcomeSource,
    /// The mode, if it has a run.
    pub mode: Option<Mode>,
    /// The run is unfinished and has no steps yet.
    pub open: bool,
    /// It is retracted.
    pub retracted: bool,
    /// Its tags.
    pub tags: LabelMap,
    /// The revision to send with `outcome`.
    pub revision: String,
}

impl Engine {
    /// Lists the latest records and open runs.
    pub fn list_records(&self, project: &str, mut request: ListRequest) -> Result<ListResponse> {
        self.config.admission.admit_labels(&mut request.filter)?;
        let limit = request.limit.unwrap_or(20);
        let (read_limit, tag_keys) = (limit.saturating_add(1), EntryMetadata::hash_tags(&request.filter));
        let matches_request = |metadata: &EntryMetadata| {
            request.outcome.is_none_or(|status| status == metadata.status()) && metadata.has_tags(&tag_keys)
        };
        let mut records = self.store.read(|reader| {
            let find_row_id = |id: &String| {
                reader.get_row_id(project, id)?.ok_or_else(|| build_not_found_error(project, id))
            };
            let before_row_id = request.before.as_ref().map_or(Ok(u64::MAX), find_row_id)?;
            if request.awaiting {
                let summarize_match = |entry: StoredEntry| {
                    entry.to_metadata().filter(matches_request).and_then(|_| EntrySummary::from_entry(entry))
                };
                let entries = reader.scan_pending_runs(project, before_row_id)?;
                return entries
                    .filter_map(|entry| entry.map(summarize_match).transpose())
                    .take(read_limit)
                    .collect();
            }
            let select_row_id = |(row_id, metadata)| matches_request(&metadata).then_some(row_id);
            let row_ids = reader
                .scan_metadata(project, 0..before_row_id)?
                .rev()
                .filter_map(|row| row.map(select_row_id).transpose());
            reader.map_entries(
                project,
                &row_ids.take(read_limit).collect::<Result<Vec<_>>>()?,
                EntrySummary::from_entry,
            )
        })?;
        let more = records.len() > limit;
        records.truncate(limit);
        Ok(ListResponse { records, more })
    }
}

impl EntrySummary {
    /// Returns the matched text, or the whole task if there is none.
    pub(crate) fn get_matched_text(&self) -> &str {
        self.matched.as_deref().unwrap_or(&self.task)
    }

    pub(crate) fn from_entry(entry: StoredEntry) -> Option<Self> {
        let revision = entry.record.as_deref().unwrap_or(&Record::default()).compute_revision();
        let is_unfinished = entry.run.as_ref().is_some_and(|run| run.finished.is_none());
        let open = entry.record.as_ref().is_none_or(|record| record.steps_missing && is_unfinished);
        let mode = entry.run.as_ref().map(|run| run.mode);
        let Record { id, at, task, matched, outcome, retracted, tags, .. } =
            crate::engine::task_preparer::into_record_or_blank(entry)?;
        Some(Self {
            id,
            at,
            matched: matched.get().filter(|matched| *matched != task).map(str::to_owned),
            task,
            status: outcome.status,
            source: outcome.source,
            mode,
            open,
            retracted,
            tags,
            revision,
        })
    }
}
