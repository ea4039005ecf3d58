//! Local operations on the indexes and the embedder.

use std::sync::Arc;

use crate::{engine::Engine, error::Result};

impl Engine {
    /// Embeds every task and `fact` note again with the configured embedder. Calls `on_progress` with the
    /// size of each batch.
    pub fn reindex_store(&self, mut on_progress: impl FnMut(usize)) -> Result<()> {
        self.store.rebuild_indexes(Some(&mut |texts| {
            self.embeddings.embedder.embed_texts(texts).inspect(|_| on_progress(texts.len()))
        }))?;
        for project in self.list_projects()? {
            while self.preparer.matcher.match_unmatched_records(&project)? {}
        }
        self.refresh_all_indexes()
    }

    /// Refreshes the vector index of every project.
    pub fn refresh_all_indexes(&self) -> Result<()> {
        self.list_projects()?.iter().try_for_each(|name| self.store.refresh_project_index(name))
    }

    /// Returns the names of the non-empty projects.
    pub fn list_projects(&self) -> Result<Vec<String>> {
        self.store.read(|reader| reader.list_projects())
    }

    /// Refreshes the vector index that this process has used, if it is stale. Call it before the process
    /// exits, so that the next one starts faster. Searches are correct with a stale index too.
    pub fn refresh_index(&self) {
        self.index_maintainer.refresh_now();
    }

    /// Runs [`Engine::refresh_index`] on a background thread. A long-running process calls this after each
    /// request.
    pub fn spawn_index_refresh(&self) {
        self.index_maintainer.spawn_refresh();
    }

    /// Loads the embedding model on a background thread, so that the first request does not wait for it.
    pub(crate) fn spawn_model_load(&self) {
        let embeddings = Arc::clone(&self.embeddings);
        std::thread::spawn(move || {
            embeddings.embedder.load_model().inspect_err(|error| tracing::warn!(%error))
        });
    }
}
