//! Measures what each ranking parameter contributes, and how well `relevance` is calibrated. Records are ranked
//! in memory, without a store.

use std::{cell::RefCell, sync::Arc};

use afresh::{
    internals::{
        POOL_FAILURE_COUNT, POOL_SUCCESS_COUNT, RankingCandidate, RankingParameters, rank_with_parameters,
    },
    record::{Record, Status},
};

use super::{
    MeasureContext,
    retrieval::{METRIC_NAMES, SeededSets, compute_error_rates, load_seeded_sets},
    unlearning::{ReplyStyle, UnlearningData},
};
use crate::{
    EvalResult,
    baselines::select_top_k,
    embedding_cache::EmbeddingMap,
    metric_table::{MetricTable, compute_percent},
    system::RetrievalSystem,
};

/// Each parameter of retrieval with the value that disables it.
const RETRIEVAL_ABLATIONS: &[(&str, f32)] = &[
    ("ngram_weight", 0.0),
    ("prior_task_count", 1e9),
    ("prior_procedure_count", 1e9),
    ("paraphrase_midpoint", 1e9),
    ("noise_variance", 1e3),
    ("match_weight", 0.0),
    ("step_text_weight", 0.0),
    ("repeat_value", 1.0),
];
/// Each parameter of displacement with the value that disables it.
const UNLEARNING_ABLATIONS: &[(&str, f32)] =
    &[("paraphrase_midpoint", 1e9), ("failure_contradiction", 0.0), ("correction_contradiction", 0.0)];
/// Sets with more stored tasks than this are skipped, because they take most of the time.
const MAX_STORED_COUNT: usize = 5000;
/// The upper bounds of the intervals of `relevance` in the calibration table.
const RELEVANCE_BOUNDS: [f32; 5] = [0.1, 0.3, 0.5, 0.8, 1.0];

/// The engine's ranking over an exact nearest-neighbour search.
struct InMemoryRanking<'a> {
    parameters: &'a RankingParameters,
    vectors: &'a EmbeddingMap,
    records: Vec<(Arc<Record>, RankingCandidate)>,
    /// The row ids and relevances that each search returned.
    results: RefCell<Vec<Vec<(u64, f32)>>>,
}

impl<'a> InMemoryRanking<'a> {
    fn new(parameters: &'a RankingParameters, vectors: &'a EmbeddingMap) -> Self {
        Self { parameters, vectors, records: Vec::new(), results: RefCell::default() }
    }
}

impl RetrievalSystem for InMemoryRanking<'_> {
    fn load_records(&mut self, records: &[Record]) -> EvalResult<()> {
        for record in records {
            let candidate = RankingCandidate::from_record(
                self.records.len() as u64,
                self.vectors[&record.task].clone(),
                record,
            );
            self.records.push((Arc::new(record.clone()), candidate));
        }
        Ok(())
    }

    fn search_records(&self, task: &Record) -> EvalResult<Vec<Arc<Record>>> {
        let vector = &self.vectors[&task.task];
        let find_nearest = |count, is_included: fn(&Record) -> bool| {
            let included = self.records.iter().filter(move |(record, _)| is_included(record));
            select_top_k(
                count,
                included.map(|(_, candidate)| (candidate.vector.cosine_similarity(vector), candidate)),
            )
        };
        let successes = find_nearest(POOL_SUCCESS_COUNT, |record| record.get_successful_steps().is_some());
        let nearest = successes
            .into_iter()
            .chain(find_nearest(POOL_FAILURE_COUNT, |record| record.outcome.status == Status::Failure));
        let candidates = Vec::from_iter(nearest.map(|(_, candidate)| candidate.clone()));
        let served = rank_with_parameters(self.parameters, task, vector, &candidates);
        let records =
            served.iter().map(|&(row_id, _)| Arc::clone(&self.records[row_id as usize].0)).collect();
        self.results.borrow_mut().push(served);
        Ok(records)
    }
}

/// Returns the default parameters and each of `ablations`, with their row labels.
fn list_variants(ablations: &[(&str, f32)]) -> EvalResult<Vec<(String, RankingParameters)>> {
    let mut variants = vec![("default".to_owned(), RankingParameters::default())];
    for &(name, value) in ablations {
        variants
            .push((format!("{name} = {value}"), serde_json::from_value(serde_json::json!({name: value}))?));
    }
    Ok(variants)
}

pub(super) fn measure_ablations(context: &mut MeasureContext) -> EvalResult<Vec<MetricTable>> {
    let mut tables = Vec::new();
    for SeededSets { sets, vectors } in load_seeded_sets(context)? {
        if sets[0].stored.len() <= MAX_STORED_COUNT {
            let title = format!("Ablations in {}, % of queries", sets[0].name);
            let mut table = MetricTable::new(&title, METRIC_NAMES, context.seed_count);
            for (label, parameters) in list_variants(RETRIEVAL_ABLATIONS)? {
                table.measure_system(&label, |seed| {
                    compute_error_rates(
                        &mut InMemoryRanking::new(&parameters, &vectors),
                        &sets[seed as usize],
                    )
                })?;
            }
            tables.push(table);
        }
    }
    let Some(data) = UnlearningData::load(context)? else { return Ok(tables) };
    for style in ReplyStyle::ALL {
        let mut table = style.create_table("Ablations of unlearning", context.seed_count);
        for (label, parameters) in list_variants(UNLEARNING_ABLATIONS)? {
            table.measure_system(&label, |seed| {
                data.compute_error_rates(&mut InMemoryRanking::new(&parameters, &data.vectors), style, seed)
            })?;
        }
        tables.push(table);
    }
    Ok(tables)
}

/// Returns, for each set and each interval of `relevance`, the percentage of served records whose procedure is
/// right.
pub(super) fn measure_calibration(context: &mut MeasureContext) -> EvalResult<Option<MetricTable>> {
    let columns = RELEVANCE_BOUNDS.map(|bound| format!("up to {bound}"));
    let mut table =
        MetricTable::new("Served records that are right, %, by relevance", columns, context.seed_count);
    let (seeded_sets, parameters) = (load_seeded_sets(context)?, RankingParameters::default());
    for SeededSets { sets, vectors } in &seeded_sets {
        table.measure_system(&sets[0].name, |seed| {
            let (set, mut system) = (&sets[seed as usize], InMemoryRanking::new(&parameters, vectors));
            compute_error_rates(&mut system, set)?;
            let mut intervals = RELEVANCE_BOUNDS.map(|_| Vec::new());
            for (query, served) in set.queries.iter().zip(system.results.take()) {
                for (row_id, relevance) in served {
                    let interval = RELEVANCE_BOUNDS.partition_point(|&bound| bound < relevance);
                    intervals[interval].push(set.stored[row_id as usize].kind == query.kind);
                }
            }
            Ok(intervals.map(compute_percent).into())
        })?;
    }
    Ok((!seeded_sets.is_empty()).then_some(table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ablation_names_a_parameter_and_changes_it() {
        let variants = list_variants(&[RETRIEVAL_ABLATIONS, UNLEARNING_ABLATIONS].concat()).unwrap();
        assert!(variants[1..].iter().all(|(_, parameters)| *parameters != variants[0].1));
    }
}
