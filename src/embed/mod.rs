//! Computes text embeddings, in this process or through an OpenAI-compatible endpoint.

#[cfg(feature = "model-download")]
mod download;
#[cfg_attr(not(feature = "local-embedder"), path = "local_disabled.rs")]
mod local;
#[cfg(feature = "local-embedder")]
mod model_cache;
mod models;
mod remote;

use std::path::PathBuf;

#[cfg(feature = "model-download")]
pub use download::FileDownload;
use local::LazyLocalModel;
use models::DEFAULT_PROFILE;
use serde::Deserialize;

use crate::{
    error::{Error, ErrorCode, Result},
    record::QuantizedVector,
};

/// The `[embedder]` table of the configuration. An empty table selects all-MiniLM-L6-v2.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EmbedderConfig {
    /// A directory that contains `model.onnx` and `tokenizer.json`. If it is set, nothing is downloaded.
    #[serde(rename = "folder")]
    pub directory: Option<PathBuf>,
    /// The name of a model at `base_url`.
    pub name: Option<String>,
    /// The base URL of an OpenAI-compatible server.
    pub base_url: Option<String>,
    /// The environment variable that holds the API key.
    pub api_key_env: String,
    /// The timeout for one request, including retries.
    pub timeout_seconds: u32,
    /// True if the process embeds only a few texts, so that loading is optimised for startup time instead of
    /// throughput.
    #[serde(skip)]
    pub is_short_lived: bool,
}

impl Default for EmbedderConfig {
    fn default() -> Self {
        Self {
            directory: None,
            name: None,
            base_url: None,
            api_key_env: "OPENAI_API_KEY".into(),
            timeout_seconds: 60,
            is_short_lived: false,
        }
    }
}

/// Computes text embeddings. A local model is downloaded and loaded on first use.
pub struct Embedder {
    name: String,
    backend: EmbedderBackend,
}

enum EmbedderBackend {
    Local(LazyLocalModel),
    Remote(Box<remote::RemoteModel>),
}

impl Embedder {
    /// Creates the embedder that `config` describes.
    pub fn new(config: &EmbedderConfig) -> Result<Self> {
        let create_local_backend = |profile| EmbedderBackend::Local(LazyLocalModel::new(profile, config));
        let (name, backend) = match (&config.directory, &config.name, &config.base_url) {
            (None, None, None) => (DEFAULT_PROFILE.name.to_owned(), create_local_backend(DEFAULT_PROFILE)),
            (Some(directory), None, None) => {
                let (name, profile) = models::identify_model(directory)?;
                (name, create_local_backend(profile))
            }
            (None, Some(name), Some(url)) => (
                name.clone(),
                EmbedderBackend::Remote(Box::new(remote::RemoteModel::new(name, url, config)?)),
            ),
            _ => {
                let message =
                    "[embedder] takes either `folder`, or both `name` and `base_url`; give one or the other";
                return Err(Error::new(ErrorCode::Config, message));
            }
        };
        Ok(Self { name, backend })
    }

    /// Returns the name under which a store records this embedder.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Returns true if embedding sends requests to a server.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.backend, EmbedderBackend::Remote(_))
    }

    /// Returns one unit vector per text, in order.
    pub fn embed_texts(&self, texts: &[&str]) -> Result<Vec<QuantizedVector>> {
        let invalid_vector_error = || {
            embedder_error(format!(
                "the embedder {} returned a vector that is empty, zero or not a number",
                self.name
            ))
        };
        self.embed_unnormalized(texts)?
            .iter()
            .map(|vector| QuantizedVector::new(vector).ok_or_else(invalid_vector_error))
            .collect()
    }

    /// Like [`Embedder::embed_texts`], but at full precision and not scaled to unit length.
    pub fn embed_unnormalized(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        match &self.backend {
            _ if texts.is_empty() => Ok(Vec::new()),
            EmbedderBackend::Remote(remote) => remote.embed_texts(texts),
            EmbedderBackend::Local(local) => local.embed_texts(texts),
        }
    }

    /// Downloads and loads the model now, if it runs in this process.
    pub(crate) fn load_model(&self) -> Result<()> {
        if let EmbedderBackend::Local(local) = &self.backend { local.load_model() } else { Ok(()) }
    }

    /// Verifies the checksums of the downloaded model, if that model is in use, and embeds a test word.
    pub(crate) fn verify_model(&self) -> Result<QuantizedVector> {
        if let EmbedderBackend::Local(local) = &self.backend {
            local.verify_checksums()?;
        }
        Ok(self.embed_texts(&["check"])?.remove(0))
    }
}

fn embedder_error(message: String) -> Error {
    Error::new(ErrorCode::Embedder, message)
}

fn encode_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
