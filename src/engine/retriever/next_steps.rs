//! Retrieves the steps that followed states like that of a run in progress.

use std::collections::{BTreeSet, HashMap};

use super::{Retriever, segments::is_applicable};
use crate::{
    engine::task_preparer::PreparedTask,
    error::Result,
    features::{StepStates, step_states::list_indexed_steps},
    hint::NextStep,
    next_step::{StepPrediction, predict_steps},
    record::{Record, Step},
    store::StoreReader,
};

impl Retriever {
    /// Returns the steps that may follow `steps` in a run of `task`, likeliest first, and their records.
    /// Neither is masked. Only records with a row id below `before_row_id` are used.
    pub(crate) fn retrieve_next_steps(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        steps: &[Step],
        before_row_id: Option<u64>,
    ) -> Result<(Vec<NextStep>, Vec<Record>)> {
        let (project, query) = (&task.record.project, StepStates::from_query(&task.record, steps));
        let candidates = reader.find_step_candidates(project, &query, &task.filter, before_row_id)?;
        if candidates.is_empty() {
            return Ok(Default::default());
        }
        let predictions = predict_steps(&query, &candidates);
        let row_ids = Vec::from_iter(BTreeSet::from_iter(predictions.iter().map(|step| step.row_id)));
        let mut records: HashMap<_, _> = row_ids.iter().zip(reader.get_records(project, &row_ids)?).collect();
        records.retain(|_, record| is_applicable(record, &task.record));
        let mut next_steps = Vec::new();
        for prediction in &predictions {
            if let Some(record) = records.get(&prediction.row_id) {
                next_steps.extend(self.build_next_step(prediction, record)?);
            }
        }
        Ok((next_steps, records.into_values().collect()))
    }

    /// Returns the step of `record` that `prediction` refers to, or `None` if admission removes it.
    fn build_next_step(&self, prediction: &StepPrediction, record: &Record) -> Result<Option<NextStep>> {
        let &StepPrediction { step_index, similarity, share, record_count, .. } = prediction;
        let steps = list_indexed_steps(record);
        let Some([earlier_steps @ .., step]) = steps.get(..=step_index) else { return Ok(None) };
        let previous_message = earlier_steps.last().and_then(|previous| previous.list_texts().last());
        let after = previous_message.map_or(record.get_matched_text(), String::as_str);
        // Only the served texts are sanitized, since the whole record may be large.
        let excerpt = self.sanitize_record(Record {
            id: record.id.clone(),
            project: record.project.clone(),
            task: "-".to_owned(),
            actions: vec![Step::with_observation(&step.action, after)],
            ..Record::default()
        })?;
        Ok(excerpt.actions.first().cloned().map(|Step { action, observation }| NextStep {
            action,
            after: observation.unwrap_or_default(),
            record: record.id.clone(),
            verified: record.is_verified(),
            similarity,
            share,
            support: record_count,
        }))
    }
}
