//! The backend contract: after random operations through two handles, a store must match the reference model.
//! This module, `model` and `operations` use only the store's public interface.

use rand::seq::IndexedRandom;

use super::{operations::PROJECTS, *};
use crate::{error::Error, features::RecordFeatures};

#[test]
fn embedded_backend_satisfies_contract() {
    for seed in 0..4 {
        let directory = create_temp_directory();
        assert_backend_contract(seed, || open_store(directory.path().join("store")));
    }
}

/// Checks the contract. `connect` must return a new handle to the same store, which starts empty.
pub(crate) fn assert_backend_contract(seed: u64, connect: impl Fn() -> Store) {
    let (mut model, mut rng) = (StoreModel::default(), StdRng::seed_from_u64(seed));
    let mut handles = [connect(), connect()];
    for step in 0..400 {
        let store = &mut handles[rng.random_range(0..2)];
        match rng.random_range(0..200) {
            0..3 => {
                StoreOperation::random_erasure(&model, &mut rng).apply_to_store_and_model(store, &mut model)
            }
            3 => store.rebuild_indexes(None).unwrap(),
            4 => store.rebuild_indexes(Some(&mut embed_texts)).unwrap(),
            5 => {
                let backup_directory = create_temp_directory();
                store.create_backup(backup_directory.path()).unwrap();
                assert_state_matches_model(&open_store(&backup_directory), &model, (seed, step));
            }
            6..10 => *store = connect(),
            10..18 => store.refresh_index().unwrap(),
            18..22 => store.refresh_project_index(PROJECT).unwrap(),
            22..26 => assert_failed_write_returns_error(store),
            _ => {
                StoreOperation::generate_random(&model, &mut rng).apply_to_store_and_model(store, &mut model)
            }
        }
        let store = &handles[rng.random_range(0..2)];
        store
            .read(|reader| assert_queries_match_model(reader, &model, &mut rng))
            .unwrap_or_else(|_| panic!("seed {seed}, step {step}"));
        if step % 20 == 19 {
            assert_state_matches_model(store, &model, (seed, step));
        }
    }
}

fn assert_failed_write_returns_error(store: &Store) {
    let error = Error::invalid_input("on second thoughts");
    let result = store.write(|writer| {
        writer.store_embedding(PROJECT, "abandoned", &embed_text("abandoned"))?;
        writer.put_record(&AdmittedValue::from_stored(make_record(
            "abandoned",
            "abandoned",
            Status::Success,
        )))?;
        Err::<(), _>(error.clone())
    });
    assert_eq!(result, Err(error));
}

fn assert_state_matches_model(store: &Store, model: &StoreModel, (seed, step): (u64, usize)) {
    let expected = model.to_state();
    assert_eq!(StoreState::from_store(store).unwrap(), expected, "seed {seed}, step {step}");
    for (project, listing) in &expected.0 {
        let oldest = store.read(|reader| reader.get_counts(project)).unwrap().oldest;
        assert!(listing.entries.iter().all(|entry| oldest.is_some() && oldest <= entry.at()));
    }
    for [project, id, text] in &model.erased {
        assert!(store.read(|reader| reader.is_erased(project, id, text)).unwrap());
        assert!(!store.read(|reader| reader.is_erased(project, id, "another text")).unwrap());
    }
}

/// Runs one random query of each kind, and compares its result with `model`.
fn assert_queries_match_model(reader: &StoreReader<'_>, model: &StoreModel, rng: &mut StdRng) -> Result<()> {
    let project = *PROJECTS.choose(rng).unwrap();
    let project_model = model.get_project(project);
    let (mut before, mut entry_count) = (None, project_model.entries.len());
    if entry_count > 0 && rng.random_bool(0.3) {
        entry_count = rng.random_range(0..entry_count);
        let entry = &project_model.entries[entry_count];
        assert_eq!(reader.get_entry(project, entry.id())?, *entry);
        before = reader.get_row_id(project, entry.id())?;
    }
    assert!(reader.get_entry(project, "no such id")?.is_empty());
    let id = operations::random_note(project, rng).id;
    assert_eq!(
        reader.get_note(project, &id)?.as_ref(),
        project_model.notes.iter().find(|note| note.id == id)
    );
    assert_eq!(*reader.get_latest_trials(project, 5)?, reader.list_trials_before(project, u64::MAX, 5)?);
    let trials = project_model.list_trials(entry_count);
    let latest_trials = &trials[trials.len().saturating_sub(5)..];
    assert_eq!(reader.list_trials_before(project, before.unwrap_or(u64::MAX), 5)?, latest_trials);

    let task = operations::random_task(rng);
    let query = CandidateQuery {
        vector: &embed_text(&task),
        keys: &RecordFeatures::from_record(&make_record("query", &task, Status::Unknown)).list_lookup_keys(),
        filter: &operations::random_tags(rng),
        before,
        nearest_counts: [rng.random_range(1..30), rng.random_range(0..10), rng.random_range(0..4)],
        max_per_variant: rng.random_range(1..9),
        max_per_key: rng.random_range(0..3),
    };
    assert_eq!(find_record_ids(reader, project, &query)?, project_model.find_record_ids(&query, entry_count));
    assert_eq!(
        reader.find_nearest_facts(project, query.vector, 2)?,
        project_model.find_nearest_facts(query.vector, 2)
    );
    Ok(())
}
