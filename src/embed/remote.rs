//! Requests embeddings from an OpenAI-compatible endpoint.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

use super::EmbedderConfig;
use crate::{
    error::{ErrorCode, Result},
    llm::{
        endpoint::EndpointClient,
        error::EndpointError,
        request::{EmbeddingRequest, EndpointRequest},
    },
    text,
};

const MAX_BATCH_TEXTS: usize = 32;
const MAX_RETRIES: u32 = 2;
/// About 500 tokens, the context window of the smallest models that servers offer.
const MAX_INPUT_CHARS: usize = 1500;

pub(super) struct RemoteModel {
    name: String,
    timeout: Duration,
    endpoint: EndpointClient,
}

#[derive(Deserialize)]
struct EmbeddingRow {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl RemoteModel {
    pub(crate) fn new(name: &str, base_url: &str, config: &EmbedderConfig) -> Result<Self> {
        Ok(Self {
            name: name.to_owned(),
            timeout: Duration::from_secs(config.timeout_seconds.into()),
            endpoint: EndpointClient::new(base_url, &config.api_key_env, MAX_RETRIES)?,
        })
    }

    pub(crate) fn embed_texts(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let batches: Result<Vec<_>, _> =
            texts.chunks(MAX_BATCH_TEXTS).map(|batch| self.embed_batch(batch)).collect();
        let describe_server = || format!("the embedder {} at {}", self.name, self.endpoint.to_redacted_url());
        let to_error = |error: EndpointError| error.to_error(ErrorCode::Embedder, &describe_server());
        Ok(batches.map_err(to_error)?.concat())
    }

    fn embed_batch(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, EndpointError> {
        let request = EndpointRequest::Embeddings(EmbeddingRequest {
            model: &self.name,
            texts: texts
                .iter()
                .map(|text| text::truncate_middle(text, MAX_INPUT_CHARS).into_owned())
                .collect(),
        });
        let reply = self.endpoint.post_with_retries(&request, Instant::now() + self.timeout, &mut 0)?;
        let rows =
            Vec::<EmbeddingRow>::deserialize(&reply["data"]).ok().filter(|rows| rows.len() == texts.len());
        let mut rows = rows.ok_or(EndpointError::InvalidResponse)?;
        rows.sort_by_key(|row| row.index);
        Ok(rows.into_iter().map(|row| row.embedding).collect())
    }
}
