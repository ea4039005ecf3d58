//! Process-wide setup: logging, the panic hook, signal handlers and temporary directories.

use std::{
    fs, io,
    path::{Path, PathBuf},
    sync::Once,
};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::{
    filter::{FilterExt, LevelFilter, Targets, filter_fn},
    prelude::*,
};

use super::output;
use crate::{
    engine::command,
    error::{Error, ErrorCode, Result},
    runtime::RUNTIME,
};

/// Files and directories that contain user text and must be removed if the process is interrupted.
static TEMPORARY_PATHS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) fn initialize_process() {
    let targets = std::env::var("RUST_LOG").ok().and_then(|value| value.parse().ok());
    let targets: Targets = targets.unwrap_or_else(|| Targets::new().with_default(LevelFilter::WARN));
    // Other crates log prompts and model replies, so their events are dropped regardless of `RUST_LOG`.
    let is_afresh_target = filter_fn(|event| event.target().split("::").next() == Some("afresh"));
    let log_layer =
        tracing_subscriber::fmt::layer().with_writer(io::stderr).with_filter(is_afresh_target.and(targets));
    tracing_subscriber::registry().with(log_layer).init();

    // Log only the location: a panic message can quote the text being processed, which may be a hint.
    std::panic::set_hook(Box::new(|panic| {
        let location = panic.location().map(ToString::to_string).unwrap_or_default();
        tracing::debug!(location, "caught a panic");
    }));

    // With a handler, a write past the file size limit returns an error and does not end the process. Unlike
    // an ignored signal, a handler is not inherited by a solver.
    extern "C" fn ignore_signal(_: libc::c_int) {}
    // SAFETY: the handler does nothing, so it is async-signal-safe.
    unsafe { libc::signal(libc::SIGXFSZ, ignore_signal as *const () as libc::sighandler_t) };
}

/// Returns true if the parent process set `kind` to be ignored, as `nohup` does for SIGHUP.
fn is_signal_ignored(kind: SignalKind) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(kind.as_raw_value(), std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Installs handlers that stop any solver or check and remove temporary paths before the process exits.
///
/// No other cleanup is needed: every write is atomic, and an interrupted run has no outcome.
pub(crate) fn install_signal_handlers() {
    static INSTALL_ONCE: Once = Once::new();
    INSTALL_ONCE.call_once(|| {
        let _runtime = RUNTIME.enter();
        let terminal_signals =
            [SignalKind::hangup(), SignalKind::quit()].into_iter().filter(|&kind| !is_signal_ignored(kind));
        for kind in [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(terminal_signals) {
            let Ok(mut signals) = signal(kind) else { continue };
            RUNTIME.spawn(async move {
                signals.recv().await;
                let _stop_guard = command::terminate_all_commands();
                for path in TEMPORARY_PATHS.lock().iter() {
                    let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
                }
                output::print_diagnostic(
                    "interrupted; nothing stored is lost, and no task is counted as failed",
                );
                std::process::exit(128 + kind.as_raw_value());
            });
        }
    });
}

/// Creates a directory with mode 0700 that is removed on drop or when the process is interrupted.
pub(crate) fn create_temp_directory() -> Result<TempDir> {
    let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let directory = tempfile::Builder::new().prefix("afresh-").permissions(permissions).tempdir();
    let directory = directory.map_err(|error| {
        Error::new(ErrorCode::Io, format!("cannot create a temporary directory: {error}"))
    })?;
    remove_if_interrupted(directory.path());
    Ok(directory)
}

pub(crate) fn remove_if_interrupted(path: &Path) {
    TEMPORARY_PATHS.lock().push(path.to_owned());
    install_signal_handlers();
}
