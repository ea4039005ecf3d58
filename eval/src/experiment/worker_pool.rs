//! Processes items on several threads, each with its own environment.

use std::thread;

use parking_lot::Mutex;

use crate::{EvalResult, environment::TaskEnvironment};

/// One environment per worker thread.
pub struct WorkerPool(pub Vec<Box<dyn TaskEnvironment>>);

impl WorkerPool {
    /// Calls `process_item` on `items`, starting them in order. After an error no further item is started,
    /// and the first error is returned.
    pub fn try_for_each<T>(
        &mut self,
        items: impl Iterator<Item = T> + Send,
        process_item: impl Fn(&mut dyn TaskEnvironment, T) -> EvalResult<()> + Sync,
    ) -> EvalResult<()> {
        let (items, first_error) = (Mutex::new(items), Mutex::new(None));
        let next_item = || if first_error.lock().is_some() { None } else { items.lock().next() };
        thread::scope(|scope| {
            for environment in &mut self.0 {
                scope.spawn(|| {
                    while let Some(item) = next_item() {
                        if let Err(error) = process_item(environment.as_mut(), item) {
                            first_error.lock().get_or_insert(error);
                        }
                    }
                });
            }
        });
        first_error.lock().take().map_or(Ok(()), Err)
    }
}
