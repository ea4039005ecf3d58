//! Avoids embedding a text twice: looks in the store, then among recent queries, then runs the embedder.

use std::{
    collections::{BTreeSet, HashMap},
    num::NonZero,
    sync::Arc,
};

use lru::LruCache;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use crate::{embed::Embedder, error::Result, record::QuantizedVector, store::Store};

/// The maximum number of embeddings in `EmbeddingCache::recent`.
const EMBEDDING_CACHE_SIZE: NonZero<usize> = NonZero::new(256).unwrap();

/// The embedder, behind the embeddings that are already known.
pub(crate) struct EmbeddingCache {
    pub embedder: Embedder,
    store: Arc<Store>,
    /// Recent embeddings, keyed by a hash of project and text. A task is often searched for before it is
    /// stored.
    recent: Mutex<LruCache<u128, QuantizedVector>>,
}

impl EmbeddingCache {
    pub(crate) fn new(embedder: Embedder, store: Arc<Store>) -> Self {
        Self { embedder, store, recent: Mutex::new(LruCache::new(EMBEDDING_CACHE_SIZE)) }
    }

    /// Drops the recent embeddings, which may be those of erased text.
    pub(crate) fn clear(&self) {
        self.recent.lock().clear();
    }

    /// Returns the embedding of `text` from the store or the cache, or computes it if neither has it.
    pub(crate) fn get_or_embed(&self, project: &str, text: &str) -> Result<QuantizedVector> {
        if let Some(vector) = self.store.read(|reader| reader.get_vector(project, text))? {
            return Ok(vector);
        }
        // The key includes the project. Otherwise the response time would reveal to one project what another
        // has queried.
        let key = xxh3_128(format!("{project}\0{text}").as_bytes());
        if let Some(vector) = self.recent.lock().get(&key) {
            return Ok(vector.clone());
        }
        let vector = self.embedder.embed_texts(&[text])?.remove(0);
        self.recent.lock().put(key, vector.clone());
        Ok(vector)
    }

    /// Returns the embedding of each `(project, text)` pair, keyed by text. Texts that the store lacks are
    /// embedded in one batch.
    pub(crate) fn get_or_embed_batch<'a>(
        &self,
        project_texts: &[(&'a str, &'a str)],
    ) -> Result<HashMap<&'a str, QuantizedVector>> {
        let mut vectors = HashMap::new();
        self.store.read(|reader| {
            project_texts.iter().try_for_each(|&(project, text)| {
                vectors.extend(reader.get_vector(project, text)?.map(|vector| (text, vector)));
                Ok(())
            })
        })?;
        let missing_texts =
            project_texts.iter().map(|&(_, text)| text).filter(|text| !vectors.contains_key(text));
        let missing_texts = Vec::from_iter(missing_texts.collect::<BTreeSet<_>>());
        vectors.extend(missing_texts.iter().copied().zip(self.embedder.embed_texts(&missing_texts)?));
        Ok(vectors)
    }
}
