//! Reads a project's latest trials. The selector needs thousands per task, so each process caches them and
//! reads only new ones, unless an earlier trial has changed.

use std::sync::Arc;

use super::{
    StoreReader,
    backend::ProjectRow,
    trial_cache::{CachedTrials, MAX_CACHED_PROJECTS},
};
use crate::{error::Result, record::Trial};

impl StoreReader<'_> {
    /// Returns the `max_count` latest trials of the project `name`, oldest first.
    pub(crate) fn get_latest_trials(&self, name: &str, max_count: usize) -> Result<Arc<Vec<Trial>>> {
        let (project, trial_cache) = (self.get_project(name)?, &self.tables.get_trial_cache().0);
        let version = (project.number, project.trial_edits, max_count);
        let cached = trial_cache.lock().get(name).filter(|cached| cached.version == version).cloned();
        let (first_number, mut trials) =
            cached.map(|cached| (cached.next_trial, cached.trials)).unwrap_or_default();
        // Another thread may have cached trials newer than this snapshot. Those are committed too.
        if first_number >= project.next_trial {
            return Ok(trials);
        }
        let new_trials = self.read_trials(&project, first_number, u64::MAX, max_count)?;
        let mut trial_cache = trial_cache.lock();
        if trial_cache.remove(name).is_none() && trial_cache.len() >= MAX_CACHED_PROJECTS {
            trial_cache.extract_if(|_, _| true).next();
        }
        let trial_list = Arc::make_mut(&mut trials);
        trial_list.drain(..(trial_list.len() + new_trials.len()).saturating_sub(max_count));
        trial_list.extend(new_trials);
        let cache_entry =
            CachedTrials { version, next_trial: project.next_trial, trials: Arc::clone(&trials) };
        trial_cache.insert(name.to_owned(), cache_entry);
        Ok(trials)
    }

    /// Returns the `max_count` latest trials of the runs with a row id below `before`, oldest first.
    pub(crate) fn list_trials_before(
        &self,
        project: &str,
        before: u64,
        max_count: usize,
    ) -> Result<Vec<Trial>> {
        self.read_trials(&*self.get_project(project)?, 0, before, max_count)
    }

    fn read_trials(
        &self,
        project: &ProjectRow,
        first_number: u64,
        before: u64,
        max_count: usize,
    ) -> Result<Vec<Trial>> {
        let mut trials = self.tables.list_trials(project, first_number, before, max_count)?;
        trials.reverse();
        Ok(trials)
    }
}
