//! Tests of database files that are corrupt or have another version.

use std::{fmt::Debug, ops::Range};

use rand::seq::IndexedRandom;

use super::{disk::SimulatedDisk, *};
use crate::error::Error;

fn assert_corruption_error(error: &Error) {
    let has_remedy = ["afresh doctor", "backup"].iter().all(|word| error.message.contains(word));
    assert!(error.code == ErrorCode::Damaged && has_remedy, "{error:?}");
}

fn assert_fails_as_corrupt<T: Debug>(result: Result<T>) {
    assert_corruption_error(&result.unwrap_err());
}

/// Returns the bytes of a compact database, and the model of its contents.
fn build_database_bytes() -> (Vec<u8>, StoreModel) {
    let directory = create_temp_directory();
    let store = SimulatedDisk::default().open_store(&directory);
    let model = populate_store(&store, 40);
    store.rebuild_indexes(None).unwrap();
    (fs::read(get_store_paths(&store).database_path()).unwrap(), model)
}

fn open_store_from_bytes(directory: &TempDir, bytes: &[u8]) -> Store {
    let store = SimulatedDisk::default().open_store(directory);
    fs::write(get_store_paths(&store).database_path(), bytes).unwrap();
    store
}

#[test]
fn empty_truncated_or_foreign_file_is_rejected_and_unmodified() {
    let (valid_bytes, _) = build_database_bytes();
    let truncated_files =
        [0, 5, 100, 4096, valid_bytes.len() / 4].map(|length| valid_bytes[..length].to_vec());
    for bytes in
        truncated_files.into_iter().chain([b"SQLite format 3\0".repeat(999), vec![0; valid_bytes.len()]])
    {
        let directory = create_temp_directory();
        let store = open_store_from_bytes(&directory, &bytes);
        assert_fails_as_corrupt(StoreState::from_store(&store));
        assert_fails_as_corrupt(store.check_integrity());
        assert_fails_as_corrupt(StoreOperation::PutRecords(make_successes(0..1)).apply_to_store(&store));
        assert_fails_as_corrupt(store.rebuild_indexes(None));
        assert_fails_as_corrupt(store.create_backup(&directory.path().join("copy")));
        assert!(fs::read(get_store_paths(&store).database_path()).unwrap() == bytes);
    }
}

/// Flips a bit or overwrites a sector. Most of a page is padding, so the offset is chosen near
/// `used_offsets`.
fn corrupt_random_bytes(bytes: &mut [u8], used_offsets: &[usize], rng: &mut StdRng) {
    let offset = *used_offsets.choose(rng).unwrap();
    match rng.random_range(0..10) {
        0 => bytes[offset / 512 * 512..][..512].fill(0),
        1 => rng.fill(&mut bytes[offset / 512 * 512..][..512]),
        2..5 => bytes[offset / 4096 * 4096 + rng.random_range(0..64)] ^= 1 << rng.random_range(0..8),
        _ => bytes[offset ^ rng.random_range(0..8)] ^= 1 << rng.random_range(0..8),
    }
}

/// Returns true if every read returned complete data. Panics if a read returns incorrect data.
fn are_reads_complete(store: &Store, model: &StoreModel) -> bool {
    let (expected, mut is_complete) = (model.to_state(), true);
    let mut run_check = |check: &dyn Fn() -> Result<bool>| {
        is_complete &= check().inspect_err(assert_corruption_error).unwrap_or(false);
    };
    run_check(&|| {
        let state = StoreState::from_store(store)?;
        for listing in state.0.values() {
            let list_stored_entries = || expected.0.values().flat_map(|listing| &listing.entries);
            for StoredEntry { run, record } in &listing.entries {
                assert!(run.is_none() || list_stored_entries().any(|entry| entry.run == *run));
                assert!(record.is_none() || list_stored_entries().any(|entry| entry.record == *record));
            }
            assert!(listing.notes.iter().all(|note| model.get_project(&note.project).notes.contains(note)));
        }
        Ok(state == expected)
    });
    let project_model = model.get_project(PROJECT);
    for stored_entry in &project_model.entries {
        run_check(&|| {
            let entry = store.read(|reader| reader.get_entry(PROJECT, stored_entry.id()))?;
            assert!(entry.run.is_none() || entry.run == stored_entry.run);
            assert!(entry.record.is_none() || entry.record == stored_entry.record);
            Ok(entry == *stored_entry)
        });
    }
    let vector = embed_text(&make_task(0));
    let query = CandidateQuery { nearest_counts: [99; 3], ..make_success_query(&vector, 0) };
    run_check(&|| {
        Ok(store.read(|reader| find_record_ids(reader, PROJECT, &query))?
            == project_model.find_record_ids(&query, project_model.entries.len()))
    });
    is_complete
}

fn run_corruption_seeds(seeds: Range<u64>) {
    let (valid_bytes, model) = build_database_bytes();
    let used_offsets: Vec<_> = (0..valid_bytes.len()).filter(|&offset| valid_bytes[offset] != 0).collect();
    let (mut detected_count, mut repaired_count) = (0, 0);
    for seed in seeds.clone() {
        println!("seed {seed}");
        let (directory, mut bytes) = (create_temp_directory(), valid_bytes.clone());
        corrupt_random_bytes(&mut bytes, &used_offsets, &mut StdRng::seed_from_u64(seed));
        let store = open_store_from_bytes(&directory, &bytes);
        let is_complete = are_reads_complete(&store, &model);
        let check_result = store.check_integrity().inspect_err(assert_corruption_error);
        assert!(is_complete || check_result.is_err());
        detected_count += u64::from(check_result.is_err());

        // A copy has new checksums, so a successful reindex must have copied every row.
        if store.rebuild_indexes(Some(&mut embed_texts)).inspect_err(assert_corruption_error).is_ok() {
            assert_eq!(StoreState::from_store(&store).unwrap().sort_by_id(), model.to_state().sort_by_id());
            repaired_count += u64::from(check_result.is_err());
        }

        let directory = create_temp_directory();
        let store = open_store_from_bytes(&directory, &bytes);
        let revised_records =
            model.get_project(PROJECT).entries.iter().filter_map(|entry| entry.record.as_deref());
        let revised_records =
            revised_records.take(5).map(|record| Record { retracted: true, ..record.clone() });
        let write_result = StoreOperation::PutRecords(revised_records.chain(make_successes(0..3)).collect())
            .apply_to_store(&store);
        assert!(write_result.inspect_err(assert_corruption_error).is_ok() || check_result.is_err());
    }
    println!("{detected_count} detected, {repaired_count} repaired");
    assert!(detected_count > (seeds.end - seeds.start) / 3 && repaired_count > detected_count / 5);
}

#[test]
fn random_corruption_never_returns_wrong_record() {
    run_corruption_seeds_in_subprocess("random_corruption_never_returns", 0..250);
}

#[test]
#[ignore = "takes minutes"]
fn thousands_of_corruptions_never_return_wrong_record() {
    run_corruption_seeds_in_subprocess("thousands_of_corruptions_never_return", 250..6000);
}

/// Runs the test that matches `test_filter` in a subprocess, and asserts that aborts are rare. Some
/// corruption of redb's free-page list causes a second panic during unwinding, which aborts the process.
fn run_corruption_seeds_in_subprocess(test_filter: &str, seeds: Range<u64>) {
    const FIRST_SEED_VARIABLE: &str = "AFRESH_TEST_FIRST_SEED";
    if let Ok(first_seed) = std::env::var(FIRST_SEED_VARIABLE) {
        return run_corruption_seeds(first_seed.parse().unwrap()..seeds.end);
    }
    let (mut first_seed, mut aborted_seeds) = (seeds.start, Vec::<u64>::new());
    loop {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        child
            .args(["--include-ignored", "--nocapture", test_filter])
            .env(FIRST_SEED_VARIABLE, first_seed.to_string());
        let output = child.env("RUST_BACKTRACE", "0").output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if output.status.success() {
            assert!(stdout.contains("1 passed"), "{stdout}");
            return println!("redb aborted on the seeds {aborted_seeds:?}");
        }
        aborted_seeds
            .extend(stdout.lines().rev().find_map(|line| line.strip_prefix("seed ")?.parse::<u64>().ok()));
        let is_known = stderr.contains("panic in a destructor") && stderr.contains("extract_freed_pages");
        assert!(
            is_known && aborted_seeds.len() <= seeds.clone().count().div_ceil(2000),
            "{aborted_seeds:?}: {stderr}"
        );
        first_seed = aborted_seeds[aborted_seeds.len() - 1] + 1;
    }
}

/// Changes the last byte of each copy of `text`.
fn corrupt_occurrences(bytes: &mut [u8], text: &[u8]) {
    let offsets: Vec<_> = find_offsets(bytes, text).collect();
    assert!(!offsets.is_empty());
    offsets.into_iter().for_each(|offset| bytes[offset + text.len() - 1] ^= 1);
}

#[test]
fn reindex_repairs_corrupt_derived_tables() {
    let (directory, (mut bytes, model)) = (create_temp_directory(), build_database_bytes());
    corrupt_occurrences(&mut bytes, &encoding::encode_vector(&embed_text(&make_task(0))));
    let store = open_store_from_bytes(&directory, &bytes);
    assert_fails_as_corrupt(store.check_integrity());
    assert_fails_as_corrupt(store.create_backup(&directory.path().join("copy")));
    assert_fails_as_corrupt(
        StoreOperation::random_erasure(&model, &mut StdRng::seed_from_u64(1)).apply_to_store(&store),
    );
    store.rebuild_indexes(Some(&mut embed_texts)).unwrap();
    assert!(store.check_integrity().is_ok() && are_reads_complete(&store, &model));
}

#[test]
fn reindex_reports_corrupt_source_rows_and_tables() {
    let (valid_bytes, _) = build_database_bytes();
    for text in ["exchange the item", "records", "runs", "notes", "erased"] {
        let (directory, mut bytes) = (create_temp_directory(), valid_bytes.clone());
        corrupt_occurrences(&mut bytes, text.as_bytes());
        let store = open_store_from_bytes(&directory, &bytes);
        assert_fails_as_corrupt(store.rebuild_indexes(Some(&mut embed_texts)));
        assert_fails_as_corrupt(store.check_integrity());
        assert!(!get_store_paths(&store).replacement_database_path().exists());
    }
}

#[test]
fn reindex_rejects_run_at_row_id_of_unrelated_record() {
    let directory = create_temp_directory();
    put_records(&open_store(&directory), make_successes(0..1));
    let run = operations::random_run(PROJECT, Vec::new(), &mut StdRng::seed_from_u64(1));
    modify_tables(&directory, |writer| writer.set_row(tables::RUNS, (1, 0), Some(&tables::encode_row(&run))));
    assert_fails_as_corrupt(open_store(&directory).rebuild_indexes(Some(&mut embed_texts)));
}

#[test]
fn panic_on_valid_store_is_internal_error() {
    let directory = create_temp_directory();
    let store = open_store(&directory);
    put_records(&store, make_successes(0..1));
    let results: [Result<()>; 2] = [store.read(|_| panic!("a bug")), store.write(|_| panic!("a bug"))];
    assert_eq!(results.map(|result| result.unwrap_err().code), [ErrorCode::Internal; 2]);
    put_records(&store, make_successes(1..2));
    assert_eq!(store.check_integrity(), Ok(2));
}

fn set_version(writer: &EmbeddedWriteTransaction, setting_name: &str, version: &str) -> Result<()> {
    writer.set_row(tables::META, setting_name, Some(version))
}

#[test]
fn store_from_newer_release_is_rejected_and_unmodified() {
    for setting_name in ["format", "caches"] {
        let directory = create_temp_directory();
        modify_tables(&directory, |writer| set_version(writer, setting_name, "999"));
        let store = open_store(&directory);
        let bytes = fs::read(get_store_paths(&store).database_path()).unwrap();
        let write_result = StoreOperation::PutRecords(make_successes(0..1)).apply_to_store(&store);
        for result in [
            write_result,
            store.rebuild_indexes(None),
            store.check_integrity().map(drop),
            StoreState::from_store(&store).map(drop),
        ] {
            let error = result.unwrap_err();
            assert!(error.code == ErrorCode::Config && error.message.contains("upgrade afresh"), "{error}");
        }
        drop(store);
        assert!(fs::read(get_store_paths(&open_store(&directory)).database_path()).unwrap() == bytes);
    }
}

#[test]
fn outdated_derived_tables_are_rebuilt_under_concurrent_access() {
    let (directory, (bytes, model)) = (create_temp_directory(), build_database_bytes());
    let downgrade_layout = |writer: &EmbeddedWriteTransaction| {
        writer.inner.delete_table(tables::SEARCH_ROWS)?;
        writer.inner.delete_table(tables::PROJECTS)?;
        writer.inner.open_table(redb::TableDefinition::<u8, u8>::new("projects"))?;
        set_version(writer, "caches", "0")
    };
    open_store_from_bytes(&directory, &bytes);
    modify_tables(&directory, downgrade_layout);
    let stores = [open_store(&directory), open_store(&directory)];
    std::thread::scope(|scope| {
        for store in &stores {
            scope.spawn(|| assert!(are_reads_complete(store, &model)));
            scope.spawn(|| store.rebuild_indexes(None).unwrap());
        }
    });
}

#[test]
fn different_embedder_is_rejected_until_reindex() {
    let directory = create_temp_directory();
    put_records(&open_store(&directory), make_successes(0..3));
    let other_store = Store::new(directory.path(), "another").unwrap();
    let error = StoreOperation::PutRecords(make_successes(3..4)).apply_to_store(&other_store).unwrap_err();
    assert!(error.code == ErrorCode::Config && error.message.contains("afresh reindex"), "{error}");
    other_store.rebuild_indexes(Some(&mut embed_texts)).unwrap();
    assert_eq!(find_nearest_ids(&other_store, &make_task(2), 1), ["2"]);
    assert_eq!(
        open_store(&directory).read(|reader| reader.get_vector(PROJECT, &make_task(2))).unwrap_err().code,
        ErrorCode::Config
    );
}
