//! The `record` operation: stores a record that has no run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::Engine,
    error::{Error, ErrorCode, Result},
    record::{Record, RecordInput, time},
};

/// Stores one record.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RecordRequest {
    /// The record to store.
    pub record: RecordInput,
}

/// The result of storing a record.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Recorded")]
pub struct RecordResponse {
    /// The record's id.
    pub record: String,
    /// An identical record was already stored.
    pub duplicate: bool,
}

impl Engine {
    /// Stores a record in `project`, unless `input` names another project. The record is not a trial of any
    /// mode.
    pub fn add_record(&self, project: &str, input: RecordInput) -> Result<RecordResponse> {
        let has_timestamp = input.at.is_some();
        let record = self.config.admission.admit_record(input.into_record(project, time::now()))?;
        self.preparer.retention.purge_expired(&record.project)?;
        let record =
            self.preparer.matcher.match_record(record, crate::engine::task_matcher::TaskAccess::Write)?;
        let vector = self.embeddings.get_or_embed(&record.project, record.get_matched_text())?;
        self.store.write(|writer| {
            let entry = writer.get_entry(&record.project, &record.id)?;
            let duplicate = entry
                .record
                .as_ref()
                .is_some_and(|stored| is_duplicate_record(stored, &record, has_timestamp));
            if entry.is_empty() {
                writer.store_embedding(&record.project, record.get_matched_text(), &vector)?;
                writer.put_record(&record)?;
            } else if !duplicate {
                return Err(build_id_conflict_error(&record.id));
            }
            Ok(RecordResponse { record: record.id.clone(), duplicate })
        })
    }
}

/// Returns true if `incoming` equals `stored`, ignoring thoughts and later retractions or outcome revisions.
pub(crate) fn is_duplicate_record(stored: &Record, incoming: &Record, has_timestamp: bool) -> bool {
    let mut incoming =
        Record { retracted: stored.retracted, retractions: stored.retractions.clone(), ..incoming.clone() };
    incoming.adopt_stored_redaction(stored);
    if !has_timestamp {
        (incoming.at, incoming.undated) = (stored.at, stored.undated);
    }
    if stored.judged_at > incoming.judged_at {
        incoming.outcome.clone_from(&stored.outcome);
        incoming.correction.clone_from(&stored.correction);
        incoming.judged_at = stored.judged_at;
        incoming.history.clone_from(&stored.history);
    }
    incoming == *stored || incoming.without_thoughts() == stored.clone().without_thoughts()
}

pub(crate) fn build_id_conflict_error(id: &str) -> Error {
    let remedy = "use another id, or use `outcome` to revise the stored record";
    Error::new(ErrorCode::Conflict, format!("the id {id:?} is already used for different content; {remedy}"))
}
