//! An agent log, imported into a temporary store with the default configuration.

use std::path::Path;

use afresh::{
    Config, Engine,
    internals::{ImportEvent, ImportOptions, ImportedItem, read_files},
    record::{Record, RecordInput},
};
use tempfile::TempDir;

use crate::EvalResult;

pub(super) const PROJECT: &str = "eval";

/// Returns the episodes of the log at `path`, in order and with their steps as stored, or `None` if it does not exist.
pub(super) fn read_log(path: &Path) -> EvalResult<Option<Vec<RecordInput>>> {
    if !path.exists() {
        eprintln!("{} does not exist; skipping the measures that need it", path.display());
        return Ok(None);
    }
    let mut episodes = Vec::new();
    read_files(&[path.to_owned()], &ImportOptions::default(), &mut |event| {
        if let ImportEvent::Item(_, ImportedItem::Record(episode)) = event {
            // Admission removes thoughts, which shifts the indices of the other steps.
            let (id, task) = (episode.id.clone().unwrap_or_default(), episode.task.clone());
            let record =
                Record { id, project: PROJECT.into(), task, actions: episode.actions, ..Record::default() };
            let actions = Config::default().admission.admit_record(record)?.actions.clone();
            episodes.push(RecordInput { project: None, actions, ..episode });
        }
        Ok(())
    })?;
    Ok(Some(episodes))
}

/// An engine whose store is deleted on drop.
pub(super) struct ImportedLog {
    pub engine: Engine,
    _directory: TempDir,
}

impl ImportedLog {
    pub(super) fn new<'a>(episodes: impl IntoIterator<Item = &'a RecordInput>) -> EvalResult<Self> {
        let directory = tempfile::tempdir()?;
        let engine = Engine::new(Config { store: Some(directory.path().into()), ..Config::default() })?;
        for episode in episodes {
            engine.add_record(PROJECT, episode.clone())?;
        }
        engine.refresh_all_indexes()?;
        Ok(Self { engine, _directory: directory })
    }
}
