//! The `dead-ends` operation: lists the actions that fail repeatedly in a project.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    dead_end::{FailureCounter, RecurringDeadEnd},
    engine::Engine,
    error::Result,
    record::time,
};

/// The maximum number of records, and of record bytes, that one request reads.
const MAX_RECORD_READS: usize = 5_000;
const MAX_READ_BYTES: usize = 16 << 20;

/// Lists the recurring dead ends among the latest records.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DeadEndsRequest {
    /// The maximum number of dead ends to list. Defaults to 20.
    pub limit: Option<usize>,
}

/// The actions that fail repeatedly.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "DeadEnds")]
pub struct DeadEndsResponse {
    /// The dead ends. Those that fail often and rarely succeed come first.
    pub dead_ends: Vec<RecurringDeadEnd>,
    /// How many of the latest records were read.
    pub read: usize,
}

impl Engine {
    /// Lists the actions that failed in more than one of the latest records.
    pub fn list_dead_ends(&self, project: &str, request: &DeadEndsRequest) -> Result<DeadEndsResponse> {
        let (mut failure_counter, mut read_count, mut byte_count) = (FailureCounter::default(), 0, 0);
        let latest_plausible_time = time::get_latest_plausible_time(time::now());
        self.store.read(|reader| {
            for entry in reader.scan_entries(project, 0..u64::MAX)?.rev() {
                if read_count == MAX_RECORD_READS || byte_count > MAX_READ_BYTES {
                    break;
                } else if let Some(record) = entry?.record {
                    (read_count, byte_count) = (read_count + 1, byte_count + record.count_text_bytes());
                    let mut record = record.into_inner().without_thoughts();
                    record.undated |= record.at > latest_plausible_time;
                    failure_counter.add_record(&record);
                }
            }
            Ok(())
        })?;
        let mut dead_ends = failure_counter.into_recurring();
        dead_ends.truncate(request.limit.unwrap_or(20));
        Ok(DeadEndsResponse { dead_ends, read: read_count })
    }
}
