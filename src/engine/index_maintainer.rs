//! Refreshes stale vector indexes, in the calling thread or in the background.

use std::{
    sync::Arc,
    thread::JoinHandle,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::store::Store;

/// The minimum time between two background index refreshes. A refresh can fail repeatedly, for example while
/// another process is refreshing or the disk is full.
const MIN_INDEX_REFRESH_INTERVAL: Duration = Duration::from_secs(1);

/// Runs at most one index refresh at a time.
pub(crate) struct IndexMaintainer {
    store: Arc<Store>,
    /// The most recently spawned refresh thread, and its start time.
    last_refresh: Mutex<Option<(JoinHandle<()>, Instant)>>,
}

impl IndexMaintainer {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, last_refresh: Mutex::default() }
    }

    /// Waits for any background refresh, then refreshes the index that this process has used if it is stale.
    pub(crate) fn refresh_now(&self) {
        let running_refresh = self.last_refresh.lock().take();
        let _ = running_refresh.map(|(thread, _)| thread.join());
        refresh_or_warn(&self.store);
    }

    /// Starts a background refresh if the index is stale and no refresh is running.
    pub(crate) fn spawn_refresh(&self) {
        let mut last_refresh = self.last_refresh.lock();
        let is_due = |(thread, started_at): &(JoinHandle<()>, Instant)| {
            thread.is_finished() && started_at.elapsed() > MIN_INDEX_REFRESH_INTERVAL
        };
        if last_refresh.as_ref().is_none_or(is_due) && self.store.needs_index_refresh() {
            let store = Arc::clone(&self.store);
            *last_refresh = Some((std::thread::spawn(move || refresh_or_warn(&store)), Instant::now()));
        }
    }
}

/// A failure is only logged, because searches are correct with a stale index.
fn refresh_or_warn(store: &Store) {
    if let Err(error) = store.refresh_index() {
        tracing::warn!(%error, "failed to refresh the vector index");
    }
}
