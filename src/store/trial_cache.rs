//! The per-process cache of each project's latest trials.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

use crate::record::Trial;

/// The maximum number of projects whose trials a process caches, at up to 2 MiB each.
pub(crate) const MAX_CACHED_PROJECTS: usize = 64;

/// The cached trials, by project name.
#[derive(Default)]
pub(super) struct TrialCache(pub Mutex<HashMap<String, CachedTrials>>);

#[derive(Clone)]
pub(super) struct CachedTrials {
    /// The project's `number` and `trial_edits` at the time of the read, and the requested `max_count`.
    pub version: (u32, u64, usize),
    /// The project's `next_trial` at the time of the read.
    pub next_trial: u64,
    pub trials: Arc<Vec<Trial>>,
}
