//! Replaces `local.rs` in a build without the `local-embedder` feature.

use super::{EmbedderConfig, models::ModelProfile};
use crate::error::{Error, Result};

/// A model that fails on first use, so that operations which embed no text still succeed.
pub(super) struct LazyLocalModel;

impl LazyLocalModel {
    pub(crate) fn new(_profile: &'static ModelProfile, _config: &EmbedderConfig) -> Self {
        Self
    }

    pub(crate) fn load_model(&self) -> Result<()> {
        Err(Error::disabled_feature("an embedder without a `base_url`", "local-embedder"))
    }

    pub(crate) fn embed_texts(&self, _texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.load_model().map(|()| Vec::new())
    }

    pub(crate) fn verify_checksums(&self) -> Result<()> {
        self.load_model()
    }
}
