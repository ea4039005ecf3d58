//! The engine under evaluation, with the default configuration, no language model and a temporary store.

use std::sync::Arc;

use afresh::{
    Config, Engine,
    engine::{Begin, BeginResponse, Finish, NextStepsRequest, SearchRequest, ServedRecord},
    record::{Mode, Record},
};
use tempfile::TempDir;

use crate::{
    EvalResult,
    embedding_cache::EmbeddingMap,
    system::{MAX_SERVED_RECORDS, ModeChooser, RetrievalSystem},
};

const PROJECT: &str = "eval";

/// An engine whose store is deleted on drop.
pub struct TemporaryEngine {
    engine: Engine,
    _directory: TempDir,
}

impl TemporaryEngine {
    /// Creates an engine with no records and with `vectors` already stored, so that it embeds nothing. `seed`
    /// seeds its mode selector.
    pub fn new(vectors: &EmbeddingMap, seed: u64) -> EvalResult<Self> {
        let directory = tempfile::tempdir()?;
        let mut config = Config { store: Some(directory.path().into()), ..Config::default() };
        config.selector.seed = Some(seed);
        let engine = Engine::new(config)?;
        engine.get_store().write(|writer| {
            vectors.iter().try_for_each(|(text, vector)| writer.store_embedding(PROJECT, text, vector))
        })?;
        Ok(Self { engine, _directory: directory })
    }

    /// Returns the response to `task` in `mode`, and stores nothing.
    pub fn preview_task(&self, task: &str, mode: Mode) -> EvalResult<BeginResponse> {
        let request = Begin { task: task.to_owned(), mode: Some(mode), preview: true, ..Begin::default() };
        Ok(self.engine.begin(PROJECT, &request)?)
    }

    /// Returns the `next-steps` prompt for the task and the steps of `run`.
    pub fn build_state_prompt(&self, run: &Record) -> EvalResult<String> {
        let (task, actions, at) = (Some(run.task.clone()), Some(run.actions.clone()), Some(run.at));
        let request = NextStepsRequest { task, actions, at, ..NextStepsRequest::default() };
        Ok(self.engine.suggest_next_steps(PROJECT, request)?.prompt)
    }

    fn begin_run(&self, task: &Record) -> EvalResult<BeginResponse> {
        let (run, at) = (Some(task.id.clone()), Some(task.at));
        Ok(self.engine.begin(PROJECT, &Begin { task: task.task.clone(), run, at, ..Begin::default() })?)
    }
}

impl RetrievalSystem for TemporaryEngine {
    fn load_records(&mut self, records: &[Record]) -> EvalResult<()> {
        let admission = self.engine.get_config().admission;
        self.engine.get_store().write(|writer| {
            records.iter().try_for_each(|record| {
                let vector = writer.get_vector(PROJECT, &record.task)?;
                let admitted =
                    admission.admit_record(Record { project: PROJECT.into(), ..record.clone() })?;
                // Admission may have normalized the task text, which is the key of the embedding.
                vector
                    .iter()
                    .try_for_each(|vector| writer.store_embedding(PROJECT, &admitted.task, vector))?;
                writer.put_record(&admitted)
            })
        })?;
        Ok(self.engine.refresh_all_indexes()?)
    }

    fn search_records(&self, task: &Record) -> EvalResult<Vec<Arc<Record>>> {
        let search = SearchRequest {
            task: task.task.clone(),
            k: Some(MAX_SERVED_RECORDS),
            at: Some(task.at),
            ..SearchRequest::default()
        };
        Ok(into_records(self.engine.search_records(PROJECT, search)?.records))
    }

    fn begin_task(&mut self, task: &Record) -> EvalResult<Vec<Arc<Record>>> {
        Ok(into_records(self.begin_run(task)?.records))
    }

    fn finish_task(&mut self, Record { id, actions, outcome, correction, .. }: Record) -> EvalResult<()> {
        self.engine.finish(PROJECT, Finish { run: id, actions, outcome, correction, ..Finish::default() })?;
        if self.engine.get_store().needs_index_refresh() {
            self.engine.refresh_index();
        }
        Ok(())
    }
}

impl ModeChooser for TemporaryEngine {
    fn choose_mode(&mut self, task: &Record) -> EvalResult<Mode> {
        Ok(self.begin_run(task)?.mode)
    }

    fn record_trial(&mut self, record: Record, _: Mode) -> EvalResult<()> {
        self.finish_task(record)
    }
}

fn into_records(served: Vec<ServedRecord>) -> Vec<Arc<Record>> {
    served.into_iter().map(|served| served.record).collect()
}
