//! Measures the vector index's recall: how often its five nearest successful records match those of an exact
//! search.

use afresh::{
    internals::{CandidateQuery, POOL_SUCCESS_COUNT},
    record::{LabelMap, Status},
};

use super::{benchmark_store::BenchmarkStore, timing_table::TimingTable};
use crate::EvalResult;

const QUERY_COUNT: usize = 300;

pub fn measure_index_recall(store: &BenchmarkStore<'_>, table: &mut TimingTable) -> EvalResult<()> {
    let (engine, project) = (store.open_engine()?, &store.project);
    // Read the records from the store, because other benchmarks add to it.
    let successes = engine.get_store().read(|reader| {
        let mut successes = Vec::new();
        for entry in reader.scan_entries(project, 0..u64::MAX)? {
            if let Some(record) =
                entry?.record.filter(|record| record.is_served() && record.outcome.status == Status::Success)
            {
                successes.extend(
                    reader.get_vector(project, &record.task)?.map(|vector| (vector, record.tags.clone())),
                );
            }
        }
        Ok(successes)
    })?;
    table.add_column(&store.name);
    for (row, filter) in
        [("no filter", LabelMap::new()), ("a 1% filter", [("customer".into(), "u7".into())].into())]
    {
        let mut hit_count = 0;
        for case in store.corpus.held_out.iter().rev().take(QUERY_COUNT) {
            let vector = &store.corpus.vectors[&case.task];
            let nearest = [POOL_SUCCESS_COUNT, 0, 0];
            let search = CandidateQuery {
                vector,
                keys: &[],
                filter: &filter,
                before: None,
                nearest_counts: nearest,
                max_per_variant: 5,
                max_per_key: 0,
            };
            let search_hits = engine.get_store().read(|reader| reader.find_candidates(project, &search))?;
            let in_scope =
                successes.iter().filter(|(_, tags)| afresh::internals::matches_filter(tags, &filter));
            let exact = select_top_five(in_scope.map(|(other, _)| other.cosine_similarity(vector)));
            let min_similarity = exact.last().ok_or("no successful record matches the filter")?;
            let approximate =
                select_top_five(search_hits.iter().map(|hit| hit.candidate.vector.cosine_similarity(vector)));
            hit_count += approximate.iter().filter(|cosine| *cosine >= min_similarity).count();
        }
        table.set_value(
            &format!("top five as in an exact search, with {row}"),
            hit_count as f64 / (5 * QUERY_COUNT) as f64,
        );
    }
    Ok(())
}

fn select_top_five(cosines: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut cosines: Vec<_> = cosines.collect();
    cosines.sort_unstable_by(|a, b| b.total_cmp(a));
    cosines.truncate(5);
    cosines
}
