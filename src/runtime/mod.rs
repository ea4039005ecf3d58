//! The shared Tokio runtime on which the blocking engine API runs its network and subprocess I/O.

pub(crate) mod network;

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("the runtime's worker thread can be spawned")
});
