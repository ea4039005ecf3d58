//! Detects that a task has failed repeatedly in the same way.

use schemars::JsonSchema;
use serde::Serialize;

use crate::{
    engine::task_preparer::PreparedTask,
    error::Result,
    features::RankingCandidate,
    record::{Record, Status},
    store::StoreReader,
    text::log::remove_volatile_values,
};

/// The maximum number of the task's latest failures that are read.
const MAX_FAILURE_READS: usize = 6;

/// Failures of one task with the same steps and the same outcome detail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct RepeatedFailure {
    /// Their ids, latest first.
    pub records: Vec<String>,
}

/// Returns the failures of exactly this task since its last success that match each other, if there are at
/// least two.
pub(crate) fn find_repeated_failure(
    reader: &StoreReader<'_>,
    task: &PreparedTask,
    candidates: &[RankingCandidate],
) -> Result<Option<RepeatedFailure>> {
    let mut same_task: Vec<_> =
        candidates.iter().filter(|candidate| candidate.vector == task.vector).collect();
    same_task.sort_by_key(|candidate| std::cmp::Reverse((candidate.features.at, candidate.row_id)));
    let since_success =
        same_task.into_iter().take_while(|candidate| candidate.features.status != Status::Success);
    let failed_candidates: Vec<_> = since_success
        .filter(|candidate| candidate.features.status == Status::Failure)
        .take(MAX_FAILURE_READS)
        .collect();
    if failed_candidates.len() < 2 {
        return Ok(None);
    }
    let failures =
        failed_candidates.iter().map(|candidate| reader.get_record(&task.record.project, candidate.row_id));
    let mut failures = failures.collect::<Result<Vec<_>>>()?;
    failures.retain(|failure| {
        failure.get_matched_text() == task.record.get_matched_text() && failure.outcome.is_verified()
    });
    let list_matching_ids = |record: &Record| {
        failures
            .iter()
            .filter(|other| is_same_failure(record, other))
            .map(|matching| matching.id.clone())
            .collect()
    };
    Ok(failures
        .iter()
        .map(|record| RepeatedFailure { records: list_matching_ids(record) })
        .find(|repeated| repeated.records.len() > 1))
}

/// Returns true if `record` and `other` have the same actions and the same outcome detail, ignoring
/// timestamps, temporary paths and numbers in the detail.
pub(crate) fn is_same_failure(record: &Record, other: &Record) -> bool {
    fn iter_actions(record: &Record) -> impl Iterator<Item = &str> {
        record.actions.iter().filter(|step| !step.is_thought()).map(|step| step.action.trim())
    }
    fn normalize_detail(record: &Record) -> String {
        let lines =
            record.outcome.detail.iter().flat_map(|detail| detail.lines()).map(remove_volatile_values);
        lines.flat_map(|line| Vec::from_iter(line.chars().filter(|c| !c.is_ascii_digit()))).collect()
    }
    iter_actions(record).eq(iter_actions(other)) && normalize_detail(record) == normalize_detail(other)
}
