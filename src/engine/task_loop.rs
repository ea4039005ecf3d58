//! The five steps of the task loop. `begin` runs the first three, and `run-task` all five.

use super::{
    Engine,
    mode_chooser::ModeChoice,
    operations::begin::Begin,
    retriever::RetrievalOptions,
    runner::{TaskRunner, attempt::RunTaskResponse},
    started_run::{StartedRun, build_run, find_retried_run},
    task_matcher::TaskAccess,
};
use crate::{
    error::Result,
    record::{ModeSource, ModelUsage, Run},
};

/// Runs steps 1 to 3 and stores the open run. `attempt_ids` are the earlier attempts at this task.
pub(crate) fn start_run(
    engine: &Engine,
    project: &str,
    request: &Begin,
    attempt_ids: &[String],
) -> Result<StartedRun> {
    request.validate_limits()?;
    let access = if request.preview { TaskAccess::Read } else { TaskAccess::Write };
    let task = engine.preparer.prepare_task(request.to_record(project), request.filter.clone(), access)?;
    loop {
        let (is_retry, mut retrieval, mut choice) = engine.store.read(|reader| {
            if let Some(run) = find_retried_run(reader.get_entry(project, &task.record.id)?, request, &task)?
            {
                let retrieval = engine.retriever.retrieve_for_retry(reader, &task, &run)?;
                return Ok((true, retrieval, ModeChoice::from_run(&run)));
            }

            // 1. Retrieve the records of similar tasks.
            let options = RetrievalOptions { k: request.k, attempt_ids, ..RetrievalOptions::default() };
            let mut retrieval = engine.retriever.retrieve_evidence(reader, &task, &options)?;

            // 2. Choose a mode among those that the records support.
            let choice = engine.mode_chooser.choose_mode(reader, &task, &retrieval.evidence, request)?;
            if choice.source == ModeSource::Holdout {
                retrieval.clear_for_holdout();
            }
            Ok((false, retrieval, choice))
        })?;

        // 3. Build the hint from the masked records. No transaction is open during the model call.
        let (evidence, mut usage) = (&mut retrieval.evidence, ModelUsage::default());
        evidence.budget = request.budget;
        engine.masker.prepare_for_serving(evidence)?;
        let (hint, prompt) = engine.hint_generator.generate_prompt(
            &mut choice,
            evidence,
            &task.unredacted,
            request.block_only,
            &mut usage,
        )?;

        let run = Run {
            filter: task.filter.clone(),
            thread: request.thread.clone(),
            ..build_run(&task.record, &retrieval, &choice, hint.as_ref(), usage)
        };
        let started_run = StartedRun::new(retrieval, choice, hint, &prompt, &run, request);
        if request.preview || engine.recorder.store_run(run, &task, is_retry)? {
            return Ok(started_run);
        }
        // Another process has used the id or erased a source record since the read transaction, so retry.
    }
}

/// Runs steps 4 and 5 for `started_run`, then checks the answer.
pub(crate) fn complete_run(runner: &mut TaskRunner<'_>, started_run: StartedRun) -> Result<RunTaskResponse> {
    // 4. Solve the task with a command, the model or a precedent.
    let output = runner.solve_task(&started_run);

    // 5. Discard the hint and store the record. The check runs afterwards, so interrupting it loses nothing.
    let StartedRun { response, evidence, hint } = started_run;
    drop(hint);
    let attempt = runner.store_attempt(response, evidence.task, output)?;
    runner.check_attempt(attempt)
}
