//! Test helpers that both backends share.

pub(crate) mod contract;
pub(crate) mod model;
pub(crate) mod operations;

use std::path::Path;

use model::{StoreModel, StoreState};
use operations::StoreOperation;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64;

use super::*;
use crate::{
    admission::AdmittedValue,
    record::{LabelMap, QuantizedVector, Record, Status},
};

pub(crate) const PROJECT: &str = "desk";

pub(crate) fn create_temp_directory() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub(crate) fn open_store(directory: impl AsRef<Path>) -> Store {
    Store::new(directory.as_ref(), "seeded").unwrap()
}

/// Returns a pseudorandom vector seeded by `text`. The vector of `TEXT ~ ANYTHING` is close to that of
/// `TEXT`.
pub(crate) fn embed_text(text: &str) -> QuantizedVector {
    let random_components = |text: &str| {
        let mut rng = StdRng::seed_from_u64(xxh3_64(text.as_bytes()));
        (0..32).map(move |_| rng.random_range(-1.0_f32..1.0))
    };
    let stem = text.split_once(" ~ ").map_or(text, |(stem, _)| stem);
    QuantizedVector::new(
        &random_components(stem).zip(random_components(text)).map(|(a, b)| a + b / 30.0).collect::<Vec<_>>(),
    )
    .unwrap()
}

pub(crate) fn embed_texts(texts: &[&str]) -> Result<Vec<QuantizedVector>> {
    Ok(texts.iter().map(|text| embed_text(text)).collect())
}

pub(crate) fn make_record(id: impl ToString, task: impl ToString, status: Status) -> Record {
    let (id, task) = (id.to_string(), task.to_string());
    // Tasks that differ only in a number would count as one variant, of which a search takes few.
    let conditions = LabelMap::from([("variant".into(), format!("{:x}", xxh3_64(task.as_bytes())))]);
    Record { id, project: PROJECT.into(), task, conditions, outcome: status.into(), ..Record::default() }
}

/// Returns successful records with the ids in `numbers`, each with its own task from [`make_task`].
pub(crate) fn make_successes(numbers: std::ops::Range<usize>) -> Vec<Record> {
    numbers.map(|number| make_record(number, make_task(number), Status::Success)).collect()
}

pub(crate) fn make_task(number: usize) -> String {
    format!("task {number}")
}

pub(crate) fn put_records(store: &Store, records: impl IntoIterator<Item = Record>) {
    StoreOperation::PutRecords(records.into_iter().collect()).apply_to_store(store).unwrap();
}

pub(crate) fn erase_entries(store: &Store, ids: &[&str]) {
    let erasure = ErasureSelection {
        entries: ids.iter().map(|&id| id.into()).collect(),
        ..ErasureSelection::default()
    };
    StoreOperation::Erase(PROJECT.into(), erasure).apply_to_store(store).unwrap();
}

/// Returns the ids of approximately the `count` successes nearest to `task`.
pub(crate) fn find_nearest_ids(store: &Store, task: &str, count: usize) -> Vec<String> {
    store
        .read(|reader| find_record_ids(reader, PROJECT, &make_success_query(&embed_text(task), count)))
        .unwrap()
}

pub(crate) fn make_success_query(vector: &QuantizedVector, count: usize) -> CandidateQuery<'_> {
    static NO_FILTER: LabelMap = LabelMap::new();
    let nearest_counts = [count, 0, 0];
    CandidateQuery {
        vector,
        keys: &[],
        filter: &NO_FILTER,
        before: None,
        nearest_counts,
        max_per_variant: 2,
        max_per_key: 0,
    }
}

pub(crate) fn find_record_ids(
    reader: &StoreReader<'_>,
    project: &str,
    query: &CandidateQuery<'_>,
) -> Result<Vec<String>> {
    let get_record_id = |hit: SearchHit| Ok(reader.get_record(project, hit.candidate.row_id)?.id);
    reader.find_candidates(project, query)?.into_iter().map(get_record_id).collect()
}

/// Applies `operation_count` seeded random operations, covering every kind of source row, and returns the
/// matching model.
pub(crate) fn populate_store(store: &Store, operation_count: usize) -> StoreModel {
    let (mut model, mut rng) = (StoreModel::default(), StdRng::seed_from_u64(7));
    for _ in 0..operation_count {
        StoreOperation::generate_random(&model, &mut rng).apply_to_store_and_model(store, &mut model);
    }
    model
}
