//! The step index: one derived row for each record with indexed steps, and postings that find older rows.

use std::collections::BTreeSet;

use super::{
    StoreReader, StoreWriter,
    backend::{IndexOperation, ProjectRow, SearchScope},
    encoding,
};
use crate::{
    error::Result,
    features::StepStates,
    record::{LabelMap, Record},
};

/// The posting key of all records with indexed steps.
const INDEXED_RECORDS_KEY: u64 = u64::MAX - 3;
/// The number of latest records that are candidates for every query.
const MAX_LATEST_RECORDS: usize = 2_048;
/// The number of latest records that are candidates for each key of a query.
const MAX_RECORDS_PER_KEY: usize = 32;
/// The number of postings that are examined for each candidate, including those that the filter excludes.
const SCANNED_POSTINGS_PER_RECORD: usize = 4;
/// No further batch is read once the candidates have this many steps.
const MAX_CANDIDATE_STEPS: usize = 32_768;
const BATCH_ROW_COUNT: usize = 256;

impl StoreReader<'_> {
    /// Returns the row ids and states of the records to compare with `query`. They match
    /// `filter`, and their row ids are below `before`. Their number does not depend on the project's size.
    pub(crate) fn find_step_candidates(
        &self,
        project: &str,
        query: &StepStates,
        filter: &LabelMap,
        before: Option<u64>,
    ) -> Result<Vec<(u64, StepStates)>> {
        let (project, tag_keys) = (self.get_project(project)?, encoding::compute_tag_keys(filter));
        let find_rows = |keys: &[u64], tags: &[u64], max_count: usize| {
            let scope = SearchScope { tags, before: before.unwrap_or(u64::MAX) };
            let scan_limit = max_count * SCANNED_POSTINGS_PER_RECORD;
            let postings = self.tables.get_postings(&project, keys, scope, max_count, scan_limit)?;
            Result::<_>::Ok(BTreeSet::from_iter(postings.concat()))
        };
        // With a filter the postings of each tag are scanned too, which finds the old records of a rare tag.
        let required_keys = [&tag_keys[..], &[INDEXED_RECORDS_KEY]].concat();
        let tags = if filter.is_empty() { &[] } else { &required_keys[..] };
        let latest_rows = find_rows(&required_keys, tags, MAX_LATEST_RECORDS)?;
        if latest_rows.is_empty() {
            return Ok(Vec::new());
        }
        let keyed_rows = find_rows(&query.list_index_keys(), &tag_keys, MAX_RECORDS_PER_KEY)?;
        let other_rows = latest_rows.iter().rev().filter(|row_id| !keyed_rows.contains(row_id));
        let row_ids: Vec<_> = keyed_rows.iter().rev().chain(other_rows).copied().collect();

        let (mut candidates, mut step_count) = (Vec::new(), 0);
        for batch in row_ids.chunks(BATCH_ROW_COUNT) {
            for (&row_id, states) in batch.iter().zip(self.tables.get_step_states(&project, batch)?) {
                step_count += states.as_ref().map_or(0, |states| states.steps.len());
                candidates.extend(states.map(|states| (row_id, states)));
            }
            if step_count >= MAX_CANDIDATE_STEPS {
                break;
            }
        }
        let cutoff = self.get_cutoff(&project.name);
        candidates.retain(|(_, states)| cutoff.is_none_or(|cutoff| states.at >= cutoff));
        Ok(candidates)
    }
}

impl StoreWriter<'_> {
    pub(super) fn index_step_states(
        &self,
        project: &ProjectRow,
        row_id: u64,
        record: &Record,
        operation: IndexOperation,
    ) -> Result<()> {
        let Some(states) = StepStates::from_record(record) else { return Ok(()) };
        let keys = [states.list_index_keys(), vec![INDEXED_RECORDS_KEY]].concat();
        self.tables.update_postings(project, &keys, row_id, operation)?;
        self.tables.put_step_states(project, row_id, (operation == IndexOperation::Insert).then_some(&states))
    }
}
