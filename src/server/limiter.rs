//! Limits the number of concurrent requests, the total size of their bodies and the number of worker threads.

use std::{num::NonZero, sync::Arc, thread, time::Duration};

use axum::body::{Body, Bytes, HttpBody};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::spawn_blocking,
    time::timeout,
};
use xxhash_rust::xxh3::xxh3_64;

use super::ServerConfig;
use crate::{
    error::{Error, ErrorCode, Result, catch_panic},
    limits::{self, InputLimit},
};

const BODY_LIMIT: InputLimit =
    InputLimit::new(limits::LINE_BYTES.max, "a request", "bytes", "send less in each");
/// Maximum combined size of the bodies of all in-flight requests.
const MAX_TOTAL_BODY_BYTES: usize = 2 * BODY_LIMIT.max;

pub(super) struct RequestLimiter {
    requests: Arc<Semaphore>,
    body_bytes: Arc<Semaphore>,
    /// Permits for the proxy's memory operations, which can outlive their request.
    best_effort_tasks: Arc<Semaphore>,
    workers: Arc<Semaphore>,
    /// Limits the workers that write to one project. Indexed by a hash of the project name.
    writers: [Arc<Semaphore>; 64],
    client_timeout: Duration,
}

/// The semaphore permits of one request. They are held until all work on the request ends, even if the client
/// has disconnected.
#[derive(Clone)]
pub(super) struct RequestPermit(Arc<Mutex<Vec<OwnedSemaphorePermit>>>);

/// What a blocking task spends its time on, which determines the permits that it needs.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum WorkKind<'a> {
    CpuBound,
    /// May wait for this project's write lock, so it must leave workers free for other projects.
    ProjectWrite(&'a str),
    /// May wait for a model server, so it takes no worker permit.
    NetworkBound,
}

impl RequestPermit {
    fn try_acquire(semaphore: &Arc<Semaphore>) -> Result<Self> {
        let permit = Arc::clone(semaphore).try_acquire_owned().map_err(|_| build_overload_error())?;
        Ok(Self(Arc::new(Mutex::new(vec![permit]))))
    }
}

impl RequestLimiter {
    pub(crate) fn new(config: &ServerConfig) -> Self {
        // Use more writers than cores: writers block on the disk, and concurrent writes share one commit.
        let writer_count = 4 * thread::available_parallelism().map_or(1, NonZero::get);
        let create_semaphore = |count| Arc::new(Semaphore::new(count));
        Self {
            requests: create_semaphore(config.max_requests.into()),
            best_effort_tasks: create_semaphore(config.max_requests.into()),
            body_bytes: create_semaphore(MAX_TOTAL_BODY_BYTES),
            workers: create_semaphore(2 * writer_count),
            writers: std::array::from_fn(|_| create_semaphore(writer_count)),
            client_timeout: config.client_timeout,
        }
    }

    pub(crate) fn try_acquire_request(&self) -> Result<RequestPermit> {
        RequestPermit::try_acquire(&self.requests)
    }

    /// Acquires a permit for work that its request may stop waiting for. These permits are counted
    /// separately, so stalled work cannot block new requests.
    pub(crate) fn try_acquire_best_effort(&self) -> Result<RequestPermit> {
        RequestPermit::try_acquire(&self.best_effort_tasks)
    }

    /// Returns how many more requests would be accepted.
    pub(crate) fn available_permits(&self) -> usize {
        self.requests.available_permits()
    }

    /// Reads the whole `body`, enforcing the size limits and `client_timeout`.
    pub(crate) async fn read_body(&self, permit: &RequestPermit, body: Body) -> Result<Bytes> {
        BODY_LIMIT.check_amount(body.size_hint().lower().try_into().unwrap_or(usize::MAX))?;
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        let mut byte_permits =
            Arc::clone(&self.body_bytes).try_acquire_many_owned(0).map_err(|_| build_overload_error())?;
        let read_chunks = async {
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|_| Error::invalid_input("the request body was truncated"))?;
                BODY_LIMIT.check_amount(bytes.len() + chunk.len())?;
                let chunk_permits = Arc::clone(&self.body_bytes).try_acquire_many_owned(chunk.len() as u32);
                byte_permits.merge(chunk_permits.map_err(|_| build_overload_error())?);
                bytes.extend_from_slice(&chunk);
            }
            Result::<_>::Ok(())
        };
        let to_timeout_error = |_| {
            Error::new(
                ErrorCode::TimedOut,
                "timed out reading the request body (--client-timeout); retry the request",
            )
        };
        timeout(self.client_timeout, read_chunks).await.map_err(to_timeout_error)??;
        permit.0.lock().push(byte_permits);
        Ok(bytes.into())
    }

    /// Runs `work` on a blocking thread, after acquiring the worker permits that `kind` requires.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        &self,
        permit: &RequestPermit,
        kind: WorkKind<'_>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let semaphores = match kind {
            WorkKind::CpuBound => vec![&self.workers],
            WorkKind::ProjectWrite(project) => {
                vec![&self.writers[xxh3_64(project.as_bytes()) as usize % self.writers.len()], &self.workers]
            }
            WorkKind::NetworkBound => Vec::new(),
        };
        let mut held_permits = (permit.clone(), Vec::new());
        for semaphore in semaphores {
            held_permits.1.extend(Arc::clone(semaphore).acquire_owned().await);
        }
        let result = spawn_blocking(move || (catch_panic(work), drop(held_permits)).0).await;
        result.unwrap_or_else(|_| Err(build_shutdown_error()))
    }
}

pub(super) fn build_shutdown_error() -> Error {
    Error::new(ErrorCode::Busy, "the server is shutting down; retry the request")
}

fn build_overload_error() -> Error {
    Error::new(ErrorCode::Busy, "the server has too many requests or body bytes in flight; retry shortly")
}
