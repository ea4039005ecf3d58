//! Tests that an erasure leaves no data on disk, and is safe under concurrent operations.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use super::*;
use crate::record::{ApiKey, ApiKeyRole, ModeSource, Note, NoteKind, Run};

fn find_files_containing(directory: &TempDir, needle: &[u8]) -> Vec<PathBuf> {
    let contains_needle =
        |path: &PathBuf| path.is_file() && find_offsets(&fs::read(path).unwrap(), needle).next().is_some();
    list_paths(directory).into_iter().filter(contains_needle).collect()
}

#[test]
fn erasure_removes_text_and_vectors_from_all_files() {
    let (directory, mut rng) = (create_temp_directory(), StdRng::seed_from_u64(1));
    let (store, other_store) = (open_store(&directory), open_store(&directory));
    let [id, task, tag, fact_text, revised_text] =
        ["ticket-55017", "Mrs Okafor's kettle", "c-981-x", "She is deaf", "a first guess"];
    let tags = LabelMap::from([("customer".into(), tag.into())]);
    let run = operations::random_run(PROJECT, Vec::new(), &mut rng);
    let run = Run { id: id.into(), task: task.into(), chosen: ModeSource::Selector, ..run };
    let note = Note {
        matched: Default::default(),
        kind: NoteKind::Fact,
        text: fact_text.into(),
        paths: vec![],
        ..operations::random_note(PROJECT, &mut rng)
    };
    let erasure = ErasureSelection { entries: [id.into()].into(), notes: [note.id.clone()].into() };
    let history = [
        StoreOperation::PutRun(Box::new(run)),
        StoreOperation::PutRecords(vec![Record {
            context: Some(revised_text.into()),
            ..make_record(id, task, Status::Failure)
        }]),
        StoreOperation::PutRecords(vec![Record { tags, ..make_record(id, task, Status::Success) }]),
        StoreOperation::PutRun(Box::new(operations::random_run(PROJECT, vec![id.into(); 2], &mut rng))),
        StoreOperation::PutNote(note),
        StoreOperation::PutRecords(make_successes(0..60)),
    ];
    history.iter().for_each(|operation| operation.apply_to_store(&store).unwrap());
    store.refresh_project_index(PROJECT).unwrap();
    assert_eq!(find_nearest_ids(&other_store, task, 1), [id]);
    // Simulate the files that a killed erasure and a killed index build leave.
    fs::copy(get_store_paths(&store).database_path(), get_store_paths(&store).replacement_database_path())
        .unwrap();
    fs::copy(
        get_store_paths(&store).snapshot_directory().join("1-0.usearch"),
        get_store_paths(&store).snapshot_directory().join("next"),
    )
    .unwrap();

    let vectors = [task, fact_text].map(|text| encoding::encode_vector(&embed_text(text)));
    let needles: Vec<_> =
        [id, task, tag, fact_text].map(|text| text.as_bytes().to_vec()).into_iter().chain(vectors).collect();
    assert!(needles.iter().all(|needle| find_files_containing(&directory, needle).len() >= 2));
    StoreOperation::Erase(PROJECT.into(), erasure).apply_to_store(&store).unwrap();
    let assert_erased = || {
        for needle in needles.iter().map(Vec::as_slice).chain([revised_text.as_bytes()]) {
            assert_eq!(find_files_containing(&directory, needle), [] as [PathBuf; 0]);
        }
    };
    assert_erased();

    other_store.refresh_index().unwrap();
    assert_eq!(find_nearest_ids(&other_store, task, 99).len(), 60);
    assert!(
        other_store
            .read(|reader| Ok(
                reader.get_entry(PROJECT, id)?.is_empty() && reader.get_latest_trials(PROJECT, 9)?.is_empty()
            ))
            .unwrap()
    );
    other_store.refresh_index().unwrap();
    assert_erased();
}

#[test]
fn erasure_of_project_removes_its_name_from_all_files() {
    let directory = create_temp_directory();
    let store = open_store(&directory);
    put_records(&store, [Record { project: "okafor-ltd".into(), ..make_record("a", "b", Status::Success) }]);
    put_records(&store, make_successes(0..2));
    let erasure = ErasureSelection { entries: ["a".into()].into(), ..ErasureSelection::default() };
    StoreOperation::Erase("okafor-ltd".into(), erasure).apply_to_store(&store).unwrap();
    assert_eq!(find_files_containing(&directory, b"okafor-ltd"), [] as [PathBuf; 0]);
    assert_eq!(find_nearest_ids(&store, &make_task(1), 1), ["1"]);
}

#[test]
fn write_removes_replacement_file_of_interrupted_erasure() {
    let directory = create_temp_directory();
    put_records(&open_store(&directory), make_successes(0..1));
    let store = open_store(&directory);
    fs::copy(get_store_paths(&store).database_path(), get_store_paths(&store).replacement_database_path())
        .unwrap();
    put_records(&store, make_successes(1..2));
    assert!(!get_store_paths(&store).replacement_database_path().exists());
}

#[test]
fn read_spanning_erasure_does_not_affect_later_reads() {
    let directory = create_temp_directory();
    let store = open_store(&directory);
    put_records(&store, make_successes(0..10));
    let vector = embed_text(&make_task(0));
    let stale_read_result = store.read(|reader| {
        erase_entries(&open_store(&directory), &["0", "1", "2"]);
        put_records(&store, make_successes(10..11));
        find_record_ids(reader, PROJECT, &make_success_query(&vector, 1))
    });
    assert_eq!(stale_read_result.unwrap(), ["0"]);
    assert_eq!(find_nearest_ids(&store, &make_task(10), 1), ["10"]);
}

#[test]
fn erasure_keeps_writes_made_during_copy() {
    for seed in 0..6 {
        let (directory, mut rng) = (create_temp_directory(), StdRng::seed_from_u64(seed));
        let (store, other_store) = (open_store(&directory), open_store(&directory));
        let mut model = populate_store(&store, 120);
        let id = model.get_project(PROJECT).entries[seed as usize].id().to_owned();
        let (erasure, mut call_count) =
            (ErasureSelection { entries: [id].into(), ..ErasureSelection::default() }, 0);
        let select_rows = |_: &StoreReader<'_>| {
            call_count += 1;
            for _ in (0..60).filter(|_| call_count == 1) {
                StoreOperation::generate_random(&model, &mut rng)
                    .apply_to_store_and_model(&other_store, &mut model);
            }
            Ok(([(PROJECT.into(), erasure.clone())].into(), ()))
        };
        store.erase_selected_rows(select_rows).unwrap();
        model.apply_operation(&StoreOperation::Erase(PROJECT.into(), erasure));
        assert_eq!(
            (call_count, StoreState::from_store(&other_store).unwrap()),
            (2, model.to_state()),
            "seed {seed}"
        );
    }
}

#[test]
fn erasure_removes_rows_selected_during_copy() {
    let directory = create_temp_directory();
    let (store, other_store) = (open_store(&directory), open_store(&directory));
    let private_record = make_record("late", "Mrs Okafor's kettle", Status::Success);
    put_records(&store, make_successes(0..3).into_iter().chain([private_record.clone()]));
    let select_rows = |reader: &StoreReader<'_>| {
        let mut erasure = ErasureSelection { entries: ["0".into()].into(), ..ErasureSelection::default() };
        match reader.get_entry(PROJECT, "late")?.record.unwrap().retracted {
            true => drop(erasure.entries.insert("late".into())),
            false => put_records(&other_store, [Record { retracted: true, ..private_record.clone() }]),
        }
        Ok(([(PROJECT.into(), erasure.clone())].into(), erasure.entries.len()))
    };
    assert_eq!(store.erase_selected_rows(select_rows), Ok(2));
    assert_eq!(find_files_containing(&directory, b"Okafor"), [] as [PathBuf; 0]);
    assert_eq!(other_store.check_integrity(), Ok(2));
}

#[test]
fn reindex_keeps_concurrent_write_and_key_revocation() {
    let directory = create_temp_directory();
    let (store, other_store) = (open_store(&directory), open_store(&directory));
    let (name, hash, created) = ("bot".into(), ApiKey::hash_secret("a secret"), jiff::Timestamp::UNIX_EPOCH);
    let key = ApiKey { name, role: ApiKeyRole::Write, projects: Vec::new(), created, revoked: None, hash };
    let revoked = ApiKey { revoked: Some(created), ..key.clone() };
    put_records(&store, make_successes(0..3));
    store.write(|writer| writer.put_api_key(&key)).unwrap();
    let mut concurrent_write = Some(|| {
        assert!(other_store.is_maintenance_running());
        put_records(&other_store, make_successes(3..4));
        other_store.write(|writer| writer.put_api_key(&revoked)).unwrap();
    });
    let mut embed_and_write = |texts: &[&str]| {
        concurrent_write.take().into_iter().for_each(|write| write());
        embed_texts(texts)
    };
    store.rebuild_indexes(Some(&mut embed_and_write)).unwrap();
    assert_eq!(find_nearest_ids(&store, &make_task(3), 1), ["3"]);
    assert_eq!(store.read(|reader| reader.list_api_keys()), Ok(vec![revoked]));
}

#[test]
fn concurrent_erase_index_check_and_backup_lose_no_write() {
    let directory = create_temp_directory();
    let (stores, is_done) =
        ([open_store(&directory), open_store(&directory), open_store(&directory)], AtomicBool::new(false));
    put_records(&stores[0], make_successes(0..60));
    let write = |writer: usize| {
        let (store, first_number) = (&stores[writer % 3], 1_000_000 * (writer + 1));
        let numbers = (first_number..first_number + 500)
            .take_while(|&number| number == first_number || !is_done.load(Ordering::Relaxed));
        let written_ids = numbers.inspect(|&number| {
            put_records(store, make_successes(number..number + 1));
            assert_eq!(find_nearest_ids(store, &make_task(number), 1), [number.to_string()]);
            store.refresh_index().unwrap();
        });
        written_ids.collect::<Vec<_>>()
    };
    let erase_and_back_up = |eraser: usize| {
        for number in eraser * 4..eraser * 4 + 4 {
            erase_entries(&stores[eraser], &[&number.to_string()]);
            assert_ne!(find_nearest_ids(&stores[2], &make_task(number), 1), [number.to_string()]);
            stores[2].check_integrity().unwrap();
            let backup_directory = create_temp_directory();
            stores[eraser].create_backup(backup_directory.path()).unwrap();
            assert!(open_store(&backup_directory).check_integrity().unwrap() >= 52);
        }
    };
    let mut written_ids = thread::scope(|scope| {
        let writers = [0, 1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
        let eraser_results =
            [0, 1].map(|eraser| scope.spawn(move || erase_and_back_up(eraser))).map(|eraser| eraser.join());
        is_done.store(true, Ordering::Relaxed);
        assert!(eraser_results.iter().all(Result::is_ok));
        writers.map(|writer| writer.join().unwrap()).concat()
    });
    written_ids.extend(8..60);
    written_ids.sort_unstable();
    let state = StoreState::from_store(&open_store(&directory)).unwrap();
    let mut stored_ids: Vec<usize> =
        state.0[PROJECT].entries.iter().map(|entry| entry.id().parse().unwrap()).collect();
    stored_ids.sort_unstable();
    assert_eq!(stored_ids, written_ids);
    assert!((0..8).all(|number| {
        find_files_containing(&directory, &encoding::encode_vector(&embed_text(&make_task(number))))
            .is_empty()
    }));
}
