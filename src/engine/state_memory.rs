//! Builds the memory for the current state of a run, for `next-steps`, the proxy and the hooks.
//!
//! It consists of the steps that followed similar states, the recoveries from the last step's error, and the
//! records and notes that match the user's latest messages.

use std::sync::Arc;

use super::{
    Engine, NextStepsResponse, ServedRecord, retriever::RetrievalOptions, started_run::StartedRun,
    task_preparer::PreparedTask,
};
use crate::{
    analysis::is_step_error,
    conversation::is_confirmation,
    error::Result,
    features::step_states::{STATE_STEP_COUNT, list_indexed_steps, parse_tool_name},
    hint::{HintEvidence, NextStep, RunSegment, render_next_steps},
    record::{ModeSource, Note, Record, Run, Step},
    store::StoreReader,
    text::{excerpt::ExcerptFocus, truncate_middle},
};

/// The number of latest messages for which records are retrieved, as for a task.
const MAX_QUERY_MESSAGES: usize = 3;
const MAX_QUERY_MESSAGE_CHARS: usize = 4_000;
/// An incremental response contains a step only if its similarity and its share reach these.
const MIN_INCREMENTAL_SIMILARITY: f32 = 0.4;
const MIN_INCREMENTAL_SHARE: f32 = 0.5;

/// The state of a run.
#[derive(Clone, Copy)]
pub(crate) struct StateQuery<'a> {
    pub task: &'a PreparedTask,
    /// The stored run, if there is one.
    pub run: Option<&'a Run>,
    /// The steps so far, before admission.
    pub steps: &'a [Step],
    /// The records and the hint for the task, if the agent's context no longer contains them.
    pub task_memory: Option<&'a StartedRun>,
    /// Overrides the configured character budget.
    pub budget: Option<usize>,
    /// Return only what is new to `run` and likely to apply.
    pub is_incremental: bool,
}

impl Engine {
    /// Retrieves, masks and renders the memory for `query`, and adds its sources to the run's lineage.
    pub(super) fn build_state_memory(&self, query: &StateQuery<'_>) -> Result<NextStepsResponse> {
        if query.run.is_some_and(|run| run.chosen == ModeSource::Holdout) {
            return Ok(NextStepsResponse::default());
        }
        let mut actions: Vec<_> = query
            .steps
            .iter()
            .rev()
            .filter(|step| !step.is_thought())
            .take(STATE_STEP_COUNT)
            .cloned()
            .collect();
        actions.reverse();
        let latest = self.retriever.sanitize_record(Record { actions, ..query.task.record.clone() })?;
        let message_tasks = self.prepare_message_tasks(query.task, &latest.actions)?;
        let mut query = *query;
        loop {
            let (mut response, step_sources) = self
                .store
                .read(|reader| self.retrieve_for_state(reader, &query, &latest.actions, &message_tasks))?;
            self.masker.mask_next_steps(&query.task.record, &mut response.steps, &step_sources)?;
            self.render_state_memory(&query, &latest.actions, &mut response)?;
            let source_ids = (response.steps.iter().map(|step| &step.record))
                .chain(response.records.iter().map(|served| &served.record.id))
                .chain(response.parts.iter().map(|segment| &segment.record));
            if query.run.map_or(Ok(true), |run| self.recorder.add_sources(run, source_ids))? {
                return Ok(response);
            }
            // Another process has erased a source record since the read transaction, so retry without the
            // task's memory, which may contain it.
            query.task_memory = None;
        }
    }

    /// Prepares the latest observations of `steps` that are not tool results as tasks, latest first.
    fn prepare_message_tasks(&self, task: &PreparedTask, steps: &[Step]) -> Result<Vec<PreparedTask>> {
        let replies = steps.iter().rev().filter(|step| parse_tool_name(&step.action).is_none());
        let messages = replies.filter_map(|step| step.observation.as_deref());
        let prepare_message = |message| {
            let record = Record {
                task: truncate_middle(message, MAX_QUERY_MESSAGE_CHARS).into_owned(),
                context: None,
                matched: Default::default(),
                ..task.record.clone()
            };
            self.preparer.prepare_query_task(record, task.filter.clone())
        };
        messages
            .filter(|message| !is_confirmation(message))
            .take(MAX_QUERY_MESSAGES)
            .map(prepare_message)
            .collect()
    }

    /// Returns an unmasked response without a prompt, and the records of its steps.
    fn retrieve_for_state(
        &self,
        reader: &StoreReader<'_>,
        query: &StateQuery<'_>,
        latest_steps: &[Step],
        message_tasks: &[PreparedTask],
    ) -> Result<(NextStepsResponse, Vec<Record>)> {
        // Lineage requires that a run is served only records that were stored before it.
        let before_row_id = query.run.map_or(Ok(None), |run| reader.get_row_id(&run.project, &run.id))?;
        let options = RetrievalOptions { before_row_id, ..RetrievalOptions::default() };
        let (mut steps, step_sources) =
            self.retriever.retrieve_next_steps(reader, query.task, latest_steps, before_row_id)?;
        let mut parts = match latest_steps.last().filter(|step| is_step_error(step)) {
            Some(failed_step) => {
                self.retriever.retrieve_recoveries(reader, query.task, failed_step, &options)?
            }
            None => Vec::new(),
        };
        if let Some(run) = query.run.filter(|_| query.is_incremental) {
            retain_new_items(run, query.steps, &mut steps, &mut parts);
        }

        let (mut rankings, mut notes) = (Vec::new(), Vec::<Note>::new());
        let task_notes = self.retriever.retrieve_notes(reader, query.task)?;
        for message_task in message_tasks {
            let retrieval = self.retriever.retrieve_evidence(reader, message_task, &options)?;
            rankings.push(retrieval.served);
            for note in retrieval.evidence.notes {
                if task_notes.iter().chain(&notes).all(|other| other.id != note.id) {
                    notes.push(note);
                }
            }
        }
        if let Some(StartedRun { response, .. }) = query.task_memory {
            rankings.push(response.records.clone());
            if steps.is_empty() && parts.is_empty() {
                parts.clone_from(&response.parts);
            }
        }
        let is_in_context = |record: &Record| {
            query.task_memory.is_none()
                && query.run.is_some_and(|run| run.shown.iter().any(|shown| shown.id == record.id))
        };
        // The steps that fit the current state stand for the records of the step index. A correction
        // is kept, because the steps that it replaces may still have more votes.
        let is_represented = |record: &Record| {
            record.correction.is_empty() && !steps.is_empty() && !list_indexed_steps(record).is_empty()
        };
        for ranking in &mut rankings {
            ranking.retain(|served| !is_in_context(&served.record) && !is_represented(&served.record));
        }
        let records = interleave_rankings(&rankings, self.config.recall.records);
        Ok((NextStepsResponse { steps, records, parts, notes, prompt: String::new() }, step_sources))
    }

    /// Sets the prompt of `response`, whose steps are already masked. They may use half of the budget.
    fn render_state_memory(
        &self,
        query: &StateQuery<'_>,
        latest_steps: &[Step],
        response: &mut NextStepsResponse,
    ) -> Result<()> {
        let observations = latest_steps.iter().filter_map(|step| step.observation.as_deref());
        let focus =
            ExcerptFocus::from_texts(observations.rev().chain([query.task.record.get_matched_text()]));
        let budget = query.budget.unwrap_or(self.config.hint.budget);
        let steps_block = render_next_steps(&mut response.steps, budget / 2, &focus);
        let mut evidence = HintEvidence {
            task: query.task.record.clone(),
            records: response.records.iter().map(|served| Arc::clone(&served.record)).collect(),
            segments: response.parts.clone(),
            notes: response.notes.clone(),
            focus,
            budget: Some(budget - steps_block.chars().count()),
            ..HintEvidence::default()
        };
        self.masker.prepare_for_serving(&mut evidence)?;
        let hint = query.task_memory.and_then(|started_run| started_run.hint.as_ref());
        response.prompt =
            self.hint_generator.render_prompt(&evidence, hint, true)?.reveal().to_owned() + &steps_block;
        response.parts = evidence.segments;
        Ok(())
    }
}

/// Removes the recoveries that `run` was served for an earlier error, and all `next_steps` but a confident
/// one from a record that is new to `run`.
fn retain_new_items(
    run: &Run,
    steps: &[Step],
    next_steps: &mut Vec<NextStep>,
    recoveries: &mut Vec<RunSegment>,
) {
    let has_earlier_error = steps.iter().rev().skip(1).any(is_step_error);
    recoveries.retain(|segment| !(has_earlier_error && run.evidence.contains(&segment.record)));
    next_steps.truncate(usize::from(recoveries.is_empty()));
    next_steps.retain(|next| {
        next.similarity >= MIN_INCREMENTAL_SIMILARITY
            && next.share >= MIN_INCREMENTAL_SHARE
            && next.support > 1
            && run.list_source_ids().all(|id| *id != next.record)
    });
}

/// Returns the first record of each of `rankings`, then the second, and so on: at most `max_count` distinct
/// records.
fn interleave_rankings(rankings: &[Vec<ServedRecord>], max_count: usize) -> Vec<ServedRecord> {
    let mut records: Vec<ServedRecord> = Vec::new();
    for served in (0..max_count).flat_map(|rank| rankings.iter().filter_map(move |ranking| ranking.get(rank)))
    {
        if records.len() < max_count && records.iter().all(|other| other.record.id != served.record.id) {
            records.push(served.clone());
        }
    }
    records
}
