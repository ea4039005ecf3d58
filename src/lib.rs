//! A memory for LLM agents that stores what happened, and never a model's conclusions.
//!
//! ```
//! use afresh::{Config, Engine, engine::{Begin, Finish}, record::{Status, Step}};
//!
//! let directory = tempfile::tempdir()?;
//! let memory = Engine::new(Config { store: Some(directory.path().into()), ..Config::default() })?;
//! let task = Begin { task: "The build cannot find openssl".into(), ..Begin::default() };
//!
//! let run = memory.begin("ci", &task)?.run.expect("only a preview has no id");
//! let actions = vec![Step::new("apt-get install libssl-dev")];
//! memory.finish("ci", Finish { run, actions, outcome: Status::Success.into(), ..Finish::default() })?;
//!
//! assert!(memory.begin("ci", &task)?.prompt.contains("libssl-dev"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Engine`] has one method per operation. Their request and response types are in [`engine`], the stored
//! types in [`record`], and the settings in [`config`].
//!
//! # Cargo features
//!
//! All of these are on by default. A build needs `local-embedder` or `openai` to embed text. Using a disabled
//! feature is an [`ErrorCode::Config`] error that names it.
//!
//! | feature | adds |
//! |---|---|
//! | `local-embedder` | runs an ONNX embedding model in the process, from `embedder.folder` |
//! | `model-download` | downloads the default embedding model on first use; implies `local-embedder` |
//! | `openai` | a chat model and an embedder on an OpenAI-compatible server |
//! | `postgres` | stores at a `postgres://` URL |
//! | `cli`, `server`, `mcp`, `xlsx` | the `afresh` executable, its HTTP and MCP servers, and Excel import |

// Code that only a disabled feature calls is unused in a reduced build.
#![cfg_attr(
    not(all(feature = "cli", feature = "model-download", feature = "postgres", feature = "xlsx")),
    allow(dead_code, unused_imports)
)]
// Without `internals`, the items that it exports are unreachable.
#![cfg_attr(feature = "internals", warn(unreachable_pub))]
#![warn(missing_docs)]

mod admission;
mod analysis;
mod api;
mod audit;
#[cfg(feature = "cli")]
mod cli;
pub mod config;
mod conversation;
#[cfg(feature = "server")]
mod dashboard;
mod dead_end;
mod embed;
pub mod engine;
pub mod error;
mod features;
mod formats;
mod hint;
#[cfg(feature = "cli")]
mod hooks;
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals;
mod json;
#[cfg(feature = "cli")]
mod jsonl;
mod limits;
mod llm;
#[cfg(feature = "mcp")]
mod mcp;
mod next_step;
mod personal_data;
mod privacy;
#[cfg(feature = "server")]
mod proxy;
mod ranking;
pub mod record;
mod report;
mod runtime;
mod selector;
#[cfg(feature = "server")]
mod server;
mod store;
mod text;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::run_process;
pub use config::Config;
pub use engine::Engine;
pub use error::{Error, ErrorCause, ErrorCode, Result};
