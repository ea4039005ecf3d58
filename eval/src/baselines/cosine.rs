//! The retrieval baseline: exact cosine search over task embeddings, as in a vector store.

use std::sync::Arc;

use afresh::record::{QuantizedVector, Record};

use super::select_top_k;
use crate::{
    EvalResult,
    embedding_cache::EmbeddingMap,
    system::{MAX_SERVED_RECORDS, RetrievalSystem},
};

const RECENCY_BONUS: f32 = 0.2;
const HALF_LIFE_SECONDS: f32 = 30.0 * 86_400.0;

/// Returns the records whose tasks are most similar to the query.
pub struct CosineBaseline<'a> {
    vectors: &'a EmbeddingMap,
    min_score: f32,
    recency_bonus: f32,
    records: Vec<(&'a QuantizedVector, Arc<Record>)>,
}

impl<'a> CosineBaseline<'a> {
    /// Creates a baseline with no similarity threshold and no recency bonus.
    pub fn new(vectors: &'a EmbeddingMap) -> Self {
        Self { vectors, min_score: f32::MIN, recency_bonus: 0.0, records: Vec::new() }
    }

    /// Creates a baseline that excludes records below the similarity `min_score`.
    pub fn with_floor(vectors: &'a EmbeddingMap, min_score: f32) -> Self {
        Self { min_score, ..Self::new(vectors) }
    }

    /// Creates a baseline that adds `RECENCY_BONUS` to each similarity, decayed exponentially by the record's
    /// age.
    pub fn with_recency(vectors: &'a EmbeddingMap) -> Self {
        Self { recency_bonus: RECENCY_BONUS, ..Self::new(vectors) }
    }
}

impl RetrievalSystem for CosineBaseline<'_> {
    fn load_records(&mut self, records: &[Record]) -> EvalResult<()> {
        self.records
            .extend(records.iter().map(|record| (&self.vectors[&record.task], Arc::new(record.clone()))));
        Ok(())
    }

    fn search_records(&self, task: &Record) -> EvalResult<Vec<Arc<Record>>> {
        let query = &self.vectors[&task.task];
        let scored = self.records.iter().map(|(vector, record)| {
            let half_lives = (task.at.as_second() - record.at.as_second()) as f32 / HALF_LIFE_SECONDS;
            (vector.cosine_similarity(query) + self.recency_bonus * (-half_lives).exp2(), record)
        });
        let best = select_top_k(MAX_SERVED_RECORDS, scored.filter(|&(score, _)| score >= self.min_score));
        Ok(best.into_iter().map(|(_, record)| Arc::clone(record)).collect())
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn search_with_baseline(create_baseline: fn(&EmbeddingMap) -> CosineBaseline<'_>) -> Vec<String> {
        let vectors =
            EmbeddingMap::from_angles(&[("query", 0.0), ("old", 10.0), ("new", 20.0), ("far", 80.0)]);
        let create_record = |task: &str, day: i64| Record {
            task: task.into(),
            at: Timestamp::from_second(day * 86_400).unwrap(),
            ..Record::default()
        };
        let mut system = create_baseline(&vectors);
        system
            .load_records(&[create_record("old", 0), create_record("far", 99), create_record("new", 99)])
            .unwrap();
        system
            .search_records(&create_record("query", 100))
            .unwrap()
            .iter()
            .map(|record| record.task.clone())
            .collect()
    }

    #[test]
    fn default_baseline_returns_all_records_by_similarity() {
        assert_eq!(search_with_baseline(|vectors| CosineBaseline::new(vectors)), ["old", "new", "far"]);
    }

    #[test]
    fn similarity_floor_excludes_distant_record() {
        assert_eq!(search_with_baseline(|vectors| CosineBaseline::with_floor(vectors, 0.5)), ["old", "new"]);
    }

    #[test]
    fn recency_bonus_outranks_slightly_higher_similarity() {
        assert_eq!(
            search_with_baseline(|vectors| CosineBaseline::with_recency(vectors)),
            ["new", "old", "far"]
        );
    }
}
