//! Tests of the store's directory: creation, permissions and locking between handles.

use std::{
    os::unix::fs::PermissionsExt,
    sync::{Barrier, mpsc},
    thread,
};

use super::*;

#[test]
fn read_creates_no_files_and_sees_store_created_later() {
    let directory = create_temp_directory();
    let store = open_store(directory.path().join("store"));
    assert!(find_nearest_ids(&store, &make_task(0), 1).is_empty());
    store.refresh_project_index(PROJECT).unwrap();
    assert_eq!((store.check_integrity(), list_paths(&directory).len()), (Ok(0), 1));
    put_records(&open_store(store.to_string()), make_successes(0..1));
    assert_eq!(find_nearest_ids(&store, &make_task(0), 1), ["0"]);
}

#[test]
fn concurrent_creation_yields_one_store() {
    for _ in 0..5 {
        let (directory, barrier) = (create_temp_directory(), Barrier::new(6));
        let path = directory.path().join("not/yet/there");
        let create = |number| {
            barrier.wait();
            put_records(&open_store(&path), make_successes(number..number + 1));
        };
        thread::scope(|scope| (0..6).for_each(|number| drop(scope.spawn(move || create(number)))));
        assert_eq!(open_store(&path).check_integrity(), Ok(6));
    }
}

#[test]
fn read_succeeds_while_write_waits_for_other_process() {
    let directory = create_temp_directory();
    put_records(&open_store(&directory), make_successes(0..1));
    let (opening_sender, opening_receiver) = mpsc::channel();
    let opener: open::DatabaseOpener = Arc::new(move |builder, file| {
        opening_sender.send(()).unwrap();
        open::create_default_opener()(builder, file)
    });
    let store = open_store_with_opener(&directory, opener);
    thread::scope(|scope| {
        let read_while_locked = |_: &StoreWriter<'_>| {
            scope.spawn(|| put_records(&store, make_successes(1..2)));
            opening_receiver.recv().unwrap();
            Ok(find_nearest_ids(&store, &make_task(1), 9))
        };
        assert_eq!(open_store(&directory).write(read_while_locked).unwrap(), ["0"]);
    });
    assert_eq!(find_nearest_ids(&store, &make_task(1), 9), ["0", "1"]);
}

#[test]
fn store_files_have_owner_only_permissions() {
    let directory = create_temp_directory();
    let store = open_store(directory.path().join("store"));
    put_records(&store, make_successes(0..60));
    erase_entries(&store, &["0"]);
    store.refresh_project_index(PROJECT).unwrap();
    store.create_backup(&directory.path().join("copy")).unwrap();
    let created_paths = &list_paths(&directory)[1..];
    assert!(created_paths.iter().any(|path| path.ends_with("1-0.usearch")));
    for path in created_paths {
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[test]
fn backup_to_existing_store_fails_with_conflict() {
    let (directory, occupied_directory) = (create_temp_directory(), create_temp_directory());
    put_records(&open_store(&directory), make_successes(0..1));
    put_records(&open_store(&occupied_directory), make_successes(1..3));
    for target in [&directory, &occupied_directory] {
        assert_eq!(
            open_store(&directory).create_backup(target.path()).unwrap_err().code,
            ErrorCode::Conflict
        );
    }
    assert_eq!(open_store(&occupied_directory).check_integrity(), Ok(2));
}

#[test]
fn file_as_store_path_reports_directory_required() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let error = Store::new(file.path(), "seeded").err().unwrap();
    assert!(error.message.contains("a store is a directory"), "{error}");
    let store = open_store(file.path().join("inside"));
    for result in [
        StoreState::from_store(&store).map(drop),
        StoreOperation::PutRecords(make_successes(0..1)).apply_to_store(&store),
    ] {
        let error = result.unwrap_err();
        assert!(store.exists() && error.message.contains("a store is a directory"), "{error}");
    }
}
