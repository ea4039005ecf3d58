//! Cosine similarity search for the lesson stores, with the same embedder as the engine.

use std::collections::HashMap;

use afresh::{config::EmbedderConfig, internals::Embedder, record::QuantizedVector};
use parking_lot::Mutex;

use crate::{EvalResult, baselines::select_top_k};

/// An embedder with an in-memory cache of its embeddings.
pub struct TextSimilarity {
    embedder: Embedder,
    cache: Mutex<HashMap<String, QuantizedVector>>,
}

impl TextSimilarity {
    /// Creates an empty cache. The embedding model is loaded on first use.
    pub fn new(config: &EmbedderConfig) -> EvalResult<Self> {
        Ok(Self { embedder: Embedder::new(config)?, cache: Mutex::default() })
    }

    /// The embedder's name.
    pub fn name(&self) -> &str {
        self.embedder.name()
    }

    /// Returns the cosine similarity of the texts `a` and `b`.
    pub fn compute_cosine(&self, a: &str, b: &str) -> EvalResult<f32> {
        Ok(self.get_or_embed(a)?.cosine_similarity(&self.get_or_embed(b)?))
    }

    /// Returns the `count` items whose texts are most similar to `query`, most similar first.
    pub fn find_nearest<'a, T>(
        &self,
        query: &str,
        count: usize,
        items: impl IntoIterator<Item = (&'a str, T)>,
    ) -> EvalResult<Vec<T>> {
        let scored = items.into_iter().map(|(text, item)| Ok((self.compute_cosine(query, text)?, item)));
        let scored = scored.collect::<EvalResult<Vec<_>>>()?;
        Ok(select_top_k(count, scored.into_iter()).into_iter().map(|(_, item)| item).collect())
    }

    fn get_or_embed(&self, text: &str) -> EvalResult<QuantizedVector> {
        if let Some(vector) = self.cache.lock().get(text) {
            return Ok(vector.clone());
        }
        let vector = self
            .embedder
            .embed_texts(&[text])?
            .pop()
            .ok_or("the embedder returned no vector for the text")?;
        self.cache.lock().insert(text.to_owned(), vector.clone());
        Ok(vector)
    }
}
