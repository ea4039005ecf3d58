//! The accept loop and graceful shutdown.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    server::graceful::GracefulShutdown,
    service::TowerToHyperService,
};
use tokio::{
    net::TcpListener,
    runtime::Builder,
    signal::unix::{SignalKind, signal},
    sync::Semaphore,
    time::sleep,
};
use tokio_io_timeout::TimeoutStream;

use super::{ServerConfig, ServerState};
use crate::{
    api::{ListKeysRequest, MemoryService},
    error::{Error, ErrorCode, Result},
    llm::ChatModel,
};

/// Additional connections wait in the listen backlog. This leaves spare file descriptors under the usual
/// limit of 1,024.
const MAX_CONNECTIONS: usize = 768;
/// Covers one thread per request, plus the proxy's memory operations that have timed out but still run.
const MAX_BLOCKING_THREADS: usize = 2_000;
/// How long in-flight requests may continue after a shutdown signal.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(30);

/// Serves until SIGINT or SIGTERM, then waits for in-flight requests.
///
/// `on_listening` receives the bound address and whether API keys are required.
pub(crate) fn run_server(
    service: Arc<dyn MemoryService>,
    upstream: Option<ChatModel>,
    config: ServerConfig,
    on_listening: impl FnOnce(SocketAddr, bool),
) -> Result<()> {
    let keys = service.call("", ListKeysRequest)?;
    if !config.is_local_only() && keys.iter().all(|key| key.revoked.is_some()) {
        let remedy = "create one with `afresh key add NAME`, or listen only on 127.0.0.1";
        return Err(Error::new(
            ErrorCode::Config,
            format!(
                "a server with a non-loopback --listen address or --allow-host requires an API key; \
                 {remedy}"
            ),
        ));
    }
    let (address, needs_keys) = (config.listen, !keys.is_empty());
    let to_error = |error| {
        Error::new(ErrorCode::Io, format!("cannot listen on {address}: {error}; try another with --listen"))
    };
    let server = Arc::new(ServerState::new(service, upstream, config));
    *server.cached_keys.lock() = keys.into();

    let runtime = Builder::new_multi_thread()
        .max_blocking_threads(MAX_BLOCKING_THREADS)
        .enable_all()
        .build()
        .map_err(to_error)?;
    let result = runtime.block_on(async {
        let listener = TcpListener::bind(address).await?;
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut wait_for_signal = async || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} };
        on_listening(listener.local_addr()?, needs_keys);
        let connections = GracefulShutdown::new();
        tokio::select! { () = wait_for_signal() => {}, () = accept_connections(listener, server, &connections) => {} }
        tokio::select! { () = wait_for_signal() => {}, () = connections.shutdown() => {}, () = sleep(SHUTDOWN_TIMEOUT) => {} }
        Ok(())
    });
    // Remaining work can be dropped: it has not been acknowledged, and every write is atomic.
    runtime.shutdown_timeout(Duration::from_secs(1));
    result.map_err(to_error)
}

async fn accept_connections(listener: TcpListener, server: Arc<ServerState>, connections: &GracefulShutdown) {
    let (client_timeout, connection_permits) =
        (server.config.client_timeout, Arc::new(Semaphore::new(MAX_CONNECTIONS)));
    let service = TowerToHyperService::new(server.build_router());
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(client_timeout).max_buf_size(64 << 10);
    while let Ok(permit) = Arc::clone(&connection_permits).acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = stream.set_nodelay(true);
        let mut stream = TimeoutStream::new(stream);
        stream.set_write_timeout(Some(client_timeout));
        let connection =
            connections.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), service.clone()));
        tokio::spawn(async move {
            let _ = connection.await;
            drop(permit);
        });
    }
}
