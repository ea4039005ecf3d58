//! `GET /health`: reports whether the server can read its store.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, response::Response};
use tokio::{task::spawn_blocking, time::timeout};

use super::{ServerState, response::build_json_response};
use crate::{
    api::ListKeysRequest,
    error::{Error, ErrorCode, Result},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) async fn get_health(State(server): State<Arc<ServerState>>) -> Result<Response> {
    let probe = async {
        // This route is unauthenticated, so the lock keeps a hung store from blocking one thread per request.
        let guard = Arc::clone(&server.health_probe_lock).lock_owned().await;
        let service = Arc::clone(&server.service);
        spawn_blocking(move || (service.call("", ListKeysRequest), guard).0).await
    };
    match timeout(PROBE_TIMEOUT, probe).await {
        Ok(Ok(Ok(_))) => {
            return Ok(build_json_response(
                &serde_json::json!({"ok": true, "version": env!("CARGO_PKG_VERSION")}),
            ));
        }
        Ok(Ok(Err(error))) => tracing::warn!(%error, "the health check failed"),
        _ => tracing::warn!("the health check got no answer from the store within {PROBE_TIMEOUT:?}"),
    }
    // The underlying error contains the store's location, so it is only logged.
    Err(Error::new(
        ErrorCode::Store,
        "the store cannot be read; see the server's log, or run `afresh doctor`",
    ))
}
