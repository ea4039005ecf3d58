//! Builds the memory for one turn of a conversation whose history contains no earlier memory.

use super::{
    LiveRunTracker, build_retry_request,
    requests::{OpenTurnRequest, OpenTurnResponse},
    update::PreviousStepsUpdate,
};
use crate::{
    engine::{
        Begin, build_not_found_error, state_memory::StateQuery, task_loop, task_preparer::build_blank_record,
    },
    error::Result,
    hint::HintEvidence,
    store::StoredEntry,
};

impl LiveRunTracker<'_> {
    /// Begins or resumes the run of `request`, and returns the memory blocks for its next reply.
    ///
    /// Before the first step, all memory is in the task block. Afterwards that block has only the notes,
    /// which do not change between turns, and everything else is in the state block.
    pub(crate) fn open_turn(&self, request: OpenTurnRequest) -> Result<OpenTurnResponse> {
        let OpenTurnRequest { run, begin, steps } = request;
        let history = match &run {
            _ if !steps.is_empty() => PreviousStepsUpdate::Resync(steps),
            Some(run) if !self.is_task_of(&begin.task, run) => {
                PreviousStepsUpdate::SetObservation(begin.task.clone())
            }
            _ => PreviousStepsUpdate::RepeatTask(begin.task.clone()),
        };
        let begin = match run {
            Some(run) => build_retry_request(self.add_labels(run, begin.tags, begin.filter)?),
            None => Begin { block_only: true, ..begin },
        };
        let started_run = task_loop::start_run(self.engine, self.project, &begin, &[])?;
        let id = started_run.response.run.as_deref().unwrap_or_default();
        let StoredEntry { run, record } = self.engine.get_entry(self.project, id)?;
        let run = run.ok_or_else(|| build_not_found_error(self.project, id))?;
        let mut steps = record.map(|record| record.into_inner().actions).unwrap_or_default();
        history.clone().apply_to(&mut steps);

        let task = self.engine.preparer.prepare_stored_task(build_blank_record(&run), run.filter.clone())?;
        let state_memory = self.engine.build_state_memory(&StateQuery {
            task: &task,
            run: Some(&run),
            steps: &steps,
            task_memory: (!steps.is_empty()).then_some(&started_run),
            budget: None,
            is_incremental: false,
        })?;
        let (task_block, state_block) = if steps.is_empty() {
            (started_run.response.prompt.clone() + &state_memory.prompt, String::new())
        } else {
            let notes = HintEvidence { notes: started_run.response.notes.clone(), ..HintEvidence::default() };
            (
                self.engine.hint_generator.render_prompt(&notes, None, true)?.reveal().to_owned(),
                state_memory.prompt,
            )
        };
        Ok(OpenTurnResponse { begin_response: started_run.response, history, task_block, state_block })
    }
}
