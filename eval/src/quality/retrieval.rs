//! Measures retrieval: whether the served records have the procedure that a task needs, and whether a task
//! with no precedent is served none.

use std::collections::HashSet;

use super::{
    MeasureContext, build_query, get_task_texts,
    retrieval_sets::{RetrievalSet, build_retrieval_sets},
    schedule_tasks, to_successful_records,
};
use crate::{
    EvalResult,
    baselines::CosineBaseline,
    embedding_cache::EmbeddingMap,
    metric_table::{MetricTable, compute_percent},
    system::RetrievalSystem,
    temporary_engine::TemporaryEngine,
};

const HISTORY_DAYS: i64 = 30;
pub(super) const METRIC_NAMES: [&str; 4] =
    ["first wrong", "missed", "given none", "out of scope, given records"];

/// One set for each seed, with the embeddings of all their tasks.
pub(super) struct SeededSets {
    pub sets: Vec<RetrievalSet>,
    pub vectors: EmbeddingMap,
}

/// Returns each retrieval set in the variants of all seeds.
pub(super) fn load_seeded_sets(context: &mut MeasureContext) -> EvalResult<Vec<SeededSets>> {
    let mut variants = Vec::<Vec<_>>::new();
    for seed in 0..context.seed_count {
        let sets = build_retrieval_sets(&context.data, seed)?;
        variants.resize_with(sets.len(), Vec::new);
        variants.iter_mut().zip(sets).for_each(|(variant, set)| variant.push(set));
    }
    let embed_tasks = |sets: Vec<RetrievalSet>| {
        let cases = sets.iter().flat_map(|set| set.stored.iter().chain(&set.queries));
        Ok(SeededSets { vectors: context.cache.get_or_embed(get_task_texts(cases))?, sets })
    };
    variants.into_iter().map(embed_tasks).collect()
}

pub(super) fn measure_retrieval(context: &mut MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let mut tables = Vec::new();
    for SeededSets { sets, vectors } in load_seeded_sets(context)? {
        let title = format!("Retrieval in {}, % of queries", sets[0].name);
        let mut table = MetricTable::new(&title, METRIC_NAMES, context.seed_count);
        for floor in [0.0, 0.4, 0.5] {
            table.measure_system(&format!("cosine with a floor of {floor}"), |seed| {
                compute_error_rates(&mut CosineBaseline::with_floor(&vectors, floor), &sets[seed as usize])
            })?;
        }
        table.measure_system("afresh", |seed| {
            compute_error_rates(&mut TemporaryEngine::new(&vectors, seed)?, &sets[seed as usize])
        })?;
        tables.push(table);
    }
    Ok(tables)
}

/// Loads the stored tasks of `set` into `system`, and returns the percentages that `METRIC_NAMES` names. The
/// first three are of the in-scope queries.
pub(super) fn compute_error_rates(
    system: &mut dyn RetrievalSystem,
    set: &RetrievalSet,
) -> EvalResult<Vec<f64>> {
    let cases = Vec::from_iter(&set.stored);
    let history = to_successful_records(&schedule_tasks(&cases, HISTORY_DAYS), &cases);
    system.load_records(&history)?;
    let stored_kinds: HashSet<_> = cases.iter().map(|case| &case.kind).collect();
    let (mut in_scope, mut out_of_scope) = (Vec::new(), Vec::new());
    for query in &set.queries {
        let served = system.search_records(&build_query(&history, query))?;
        let matches = served.iter().map(|record| Ok(cases[record.id.parse::<usize>()?].kind == query.kind));
        let results = if stored_kinds.contains(&query.kind) { &mut in_scope } else { &mut out_of_scope };
        results.push(matches.collect::<EvalResult<Vec<bool>>>()?);
    }
    Ok(vec![
        compute_percent(in_scope.iter().map(|matches| matches.first() != Some(&true))),
        compute_percent(in_scope.iter().map(|matches| !matches.contains(&true))),
        compute_percent(in_scope.iter().map(Vec::is_empty)),
        compute_percent(out_of_scope.iter().map(|matches| !matches.is_empty())),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datasets::LabelledTask;

    #[test]
    fn error_rates_separate_wrong_missed_unanswered_and_out_of_scope() {
        let vectors = EmbeddingMap::from_angles(&[("a", 0.0), ("b", 10.0), ("far", 90.0)]);
        let build_cases = |cases: &[(&str, &str)]| {
            cases.iter().map(|(task, kind)| LabelledTask::from_intent(task, kind)).collect()
        };
        let set = RetrievalSet {
            name: String::new(),
            stored: build_cases(&[("a", "cards"), ("b", "loans")]),
            queries: build_cases(&[
                ("a", "cards"),
                ("b", "loans"),
                ("a", "loans"),
                ("far", "loans"),
                ("a", "fraud"),
            ]),
        };
        let error_rates = compute_error_rates(&mut CosineBaseline::with_floor(&vectors, 0.5), &set).unwrap();
        assert_eq!(Vec::from_iter(error_rates.iter().map(|rate| rate.round())), [50.0, 25.0, 25.0, 100.0]);
    }
}
