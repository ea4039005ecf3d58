//! Retrieves the records against which an action is checked for being a dead end.

use std::{collections::HashMap, sync::Arc};

use super::Retriever;
use crate::{
    dead_end::{self, ActionQuery, DeadEndDecision, SimilarRecord},
    engine::task_preparer::PreparedTask,
    error::Result,
    features::RankingCandidate,
    ranking,
    record::{Record, Status, Step, time},
    store::StoreReader,
};

/// The maximum number of failed records, and of other records, that one check reads.
const MAX_FAILURE_READS: usize = 16;
const MAX_NON_FAILURE_READS: usize = 12;
/// A check reads no further record once it has read this many bytes.
const MAX_READ_BYTES: usize = 16 << 20;

impl Retriever {
    pub(crate) fn find_neighbours<'a>(
        &'a self,
        reader: &'a StoreReader<'a>,
        task: &'a PreparedTask,
    ) -> Result<NeighbourRecords<'a>> {
        let config = &self.config;
        let (query, candidates) = self.find_candidates(reader, task, 1, None)?;
        let ranking = ranking::rank_candidates(
            &ranking::PARAMETERS,
            config,
            1,
            None,
            &query,
            &task.vector,
            &candidates,
        );
        let match_scores = ranking::compute_match_scores(&query, &task.vector, &candidates);
        let mut scored_candidates: Vec<_> = match_scores
            .into_iter()
            .zip(candidates)
            .filter_map(|(match_score, candidate)| Some((match_score?, candidate)))
            .collect();
        scored_candidates.retain(|(_, candidate)| {
            candidate.features.verified || candidate.features.status == Status::Unknown
        });
        scored_candidates.sort_by(|(score, candidate), (other_score, other)| {
            other_score
                .total_cmp(score)
                .then((other.features.at, other.row_id).cmp(&(candidate.features.at, candidate.row_id)))
        });
        let precedent_row_id = ranking.successes.first().map(|ranked| ranked.row_id);
        Ok(NeighbourRecords {
            retriever: self,
            reader,
            task: &task.record,
            scored_candidates,
            precedent_row_id,
            record_cache: HashMap::new(),
        })
    }
}

/// The records most similar to one task, loaded on demand.
pub(crate) struct NeighbourRecords<'a> {
    retriever: &'a Retriever,
    reader: &'a StoreReader<'a>,
    task: &'a Record,
    /// The candidates with their match scores, highest first.
    scored_candidates: Vec<(f32, RankingCandidate)>,
    precedent_row_id: Option<u64>,
    record_cache: HashMap<u64, Arc<Record>>,
}

impl NeighbourRecords<'_> {
    pub(crate) fn evaluate_action(
        &mut self,
        steps: Option<&[Step]>,
        action: &str,
    ) -> Result<DeadEndDecision> {
        let (mut quotas, mut selected_rows) = ([MAX_NON_FAILURE_READS, MAX_FAILURE_READS], Vec::new());
        for (match_score, candidate) in self
            .scored_candidates
            .iter()
            .filter(|(_, candidate)| candidate.features.may_contain_action(action))
        {
            let quota = &mut quotas[usize::from(candidate.features.status == Status::Failure)];
            if let Some(new_quota) = quota.checked_sub(1) {
                *quota = new_quota;
                selected_rows.push((*match_score, candidate.row_id));
            }
        }
        let (mut similar_records, mut byte_count) = (Vec::new(), 0);
        for (match_score, row_id) in selected_rows {
            if byte_count < MAX_READ_BYTES {
                let record = self.load_record(row_id)?;
                byte_count += record.count_text_bytes();
                let is_future_dated = record.at > time::get_latest_plausible_time(self.task.at);
                similar_records.push(SimilarRecord { record, number: row_id, match_score, is_future_dated });
            }
        }
        let precedent = self.precedent_row_id.map(|row_id| self.load_record(row_id)).transpose()?;
        Ok(dead_end::evaluate_action(
            &ActionQuery { task: self.task, steps, action },
            &similar_records,
            precedent.as_deref(),
        ))
    }

    fn load_record(&mut self, row_id: u64) -> Result<Arc<Record>> {
        if !self.record_cache.contains_key(&row_id) {
            let record =
                self.retriever.sanitize_record(self.reader.get_record(&self.task.project, row_id)?)?;
            self.record_cache.insert(row_id, record);
        }
        Ok(Arc::clone(&self.record_cache[&row_id]))
    }
}
