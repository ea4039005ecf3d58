//! Retrieves segments: ranges of steps that are relevant to a task, from records of otherwise different
//! tasks.

use std::{cmp::Reverse, ops::Range};

use super::{RetrievalOptions, Retriever, is_path_restricted};
use crate::{
    analysis::paths,
    engine::{ServedRecord, task_preparer::PreparedTask},
    error::Result,
    features::{RankingCandidate, segments::SegmentQuery},
    hint::RunSegment,
    record::{Record, Step},
    store::StoreReader,
};

/// The maximum number of records read for each kind of segment (error recoveries and episodes).
const MAX_RECORD_READS_PER_KIND: usize = 3;
/// The maximum number of segments returned of each kind.
const MAX_SEGMENTS_PER_KIND: usize = 2;

impl Retriever {
    /// Returns the recoveries from the error of `failed_step` in a run of `task`.
    pub(crate) fn retrieve_recoveries(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        failed_step: &Step,
        scope: &RetrievalOptions<'_>,
    ) -> Result<Vec<RunSegment>> {
        let record = Record { context: failed_step.observation.clone(), ..task.record.clone() };
        let mut segments =
            self.retrieve_segments(reader, &PreparedTask { record, ..task.clone() }, scope, &[], &[])?;
        segments.retain(RunSegment::is_recovery);
        Ok(segments)
    }

    /// Returns the recoveries from an error that `task` quotes, followed by the episodes that it asks for.
    pub(crate) fn retrieve_segments(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        scope: &RetrievalOptions<'_>,
        served: &[ServedRecord],
        candidates: &[RankingCandidate],
    ) -> Result<Vec<RunSegment>> {
        let (project, mut segments) = (&task.record.project, Vec::new());
        if !reader.has_segments(project)? {
            return Ok(segments);
        }
        let query = SegmentQuery::from_task(&task.record, served.iter().map(|served| &*served.record));
        let matching_rows = reader.find_rows_by_keys(
            project,
            &query.list_lookup_keys(),
            &task.filter,
            scope.before_row_id,
        )?;
        // Records of similar tasks were ranked as a whole. One that ranking rejected must not be returned as
        // a segment.
        let was_ranked = |row_id: u64| {
            let is_similar = |candidate: &RankingCandidate| {
                candidate.vector.cosine_similarity(&task.vector)
                    >= crate::features::MINILM_THRESHOLDS.related_task
            };
            !served.is_empty()
                && candidates.iter().any(|candidate| candidate.row_id == row_id && is_similar(candidate))
        };
        let mut add_segments =
            |score_row: &dyn Fn(u64, &[u64]) -> usize,
             find_range: &dyn Fn(&Record) -> Option<Range<usize>>| {
                let mut scored_rows: Vec<_> = matching_rows
                    .iter()
                    .map(|(&row_id, matched_keys)| (score_row(row_id, matched_keys), row_id))
                    .collect();
                scored_rows.retain(|&(score, _)| score > 0);
                scored_rows.sort_unstable_by_key(|&scored_row| Reverse(scored_row));
                let max_segment_count = segments.len() + MAX_SEGMENTS_PER_KIND;
                for (_, row_id) in scored_rows.into_iter().take(MAX_RECORD_READS_PER_KIND) {
                    let record = reader.get_record(project, row_id)?.without_thoughts();
                    let has_requested_status =
                        scope.status_filter.is_none_or(|status| status == record.outcome.status);
                    let Some(step_range) = find_range(&record)
                        .filter(|_| has_requested_status && is_applicable(&record, &task.record))
                    else {
                        continue;
                    };
                    let segment_record =
                        Record { actions: record.actions[step_range.clone()].to_vec(), ..record };
                    let segment_record = self.sanitize_record(segment_record)?;
                    let segment = RunSegment {
                        record: segment_record.id.clone(),
                        first_step: step_range.start,
                        steps: segment_record.actions.clone(),
                    };
                    if segments.len() < max_segment_count
                        && !segments.iter().any(|other| is_duplicate_segment(&segment, other))
                    {
                        segments.push(segment);
                    }
                }
                Result::<_>::Ok(())
            };
        add_segments(&|_, matched_keys| query.score_recovery_keys(matched_keys), &|record| {
            query.find_recovery(record)
        })?;
        let score_episode = |row_id, matched_keys: &[u64]| {
            Some(query.score_episode_keys(matched_keys)).filter(|&score| score > 0 && !was_ranked(row_id))
        };
        add_segments(&|row_id, matched_keys| score_episode(row_id, matched_keys).unwrap_or(0), &|record| {
            query.find_episode(record)
        })?;
        Ok(segments)
    }
}

/// Returns true if the paths and conditions of `record` allow serving a segment of it to `task`.
pub(super) fn is_applicable(record: &Record, task: &Record) -> bool {
    let touches_record_path = || {
        let touched_paths = paths::list_task_paths(task);
        record.paths.iter().any(|path| paths::matches_any_path(path, &touched_paths))
    };
    !record.has_different_conditions(task)
        && (!is_path_restricted(&record.paths, !record.correction.is_empty(), task) || touches_record_path())
}

/// Returns true if `segment` overlaps `other`, or has the same verbs in the same order.
fn is_duplicate_segment(segment: &RunSegment, other: &RunSegment) -> bool {
    fn iter_verbs(segment: &RunSegment) -> impl Iterator<Item = Option<&str>> {
        segment.steps.iter().map(|step| crate::text::tokenizer::split_words(&step.action).next())
    }
    let get_end_index = |segment: &RunSegment| segment.first_step + segment.steps.len();
    segment.record == other.record
        && segment.first_step < get_end_index(other)
        && other.first_step < get_end_index(segment)
        || iter_verbs(segment).eq(iter_verbs(other))
}
