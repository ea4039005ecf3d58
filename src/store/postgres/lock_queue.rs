//! Queues the writes to each project inside the engine, so that a blocked project occupies one pooled
//! connection and leaves the rest to other projects.

use std::{
    collections::{HashMap, VecDeque},
    thread::{self, Thread},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::error::{Error, ErrorCode, Result};

/// The threads that hold and await each project's lock, in order.
#[derive(Default)]
pub(super) struct ProjectLockQueue(Mutex<HashMap<i32, VecDeque<Thread>>>);

/// A thread's entry in one queue, which is removed on drop.
pub(super) struct LockQueueEntry<'a> {
    lock_queue: &'a ProjectLockQueue,
    pub lock_key: i32,
}

impl ProjectLockQueue {
    /// Blocks until this thread is first in the queue for `lock_key`. Fails after `timeout`.
    pub(crate) fn acquire_lock(&self, lock_key: i32, timeout: Duration) -> Result<LockQueueEntry<'_>> {
        self.0.lock().entry(lock_key).or_default().push_back(thread::current());
        let (entry, start_time) = (LockQueueEntry { lock_queue: self, lock_key }, Instant::now());
        while self.0.lock()[&lock_key][0].id() != thread::current().id() {
            let build_error = || {
                let message = format!("timed out after {timeout:?} waiting for the project's write lock");
                Error::new(ErrorCode::Busy, message).with_remedy("try again")
            };
            thread::park_timeout(timeout.checked_sub(start_time.elapsed()).ok_or_else(build_error)?);
        }
        Ok(entry)
    }
}

impl Drop for LockQueueEntry<'_> {
    fn drop(&mut self) {
        let mut queues = self.lock_queue.0.lock();
        let queue = queues.entry(self.lock_key).or_default();
        queue.retain(|waiter| waiter.id() != thread::current().id());
        match queue.front() {
            Some(next_waiter) => next_waiter.unpark(),
            None => drop(queues.remove(&self.lock_key)),
        }
    }
}
