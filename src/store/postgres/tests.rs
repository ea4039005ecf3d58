//! Tests of the PostgreSQL backend. They need a server with pgvector, and each creates its own database:
//! `AFRESH_TEST_POSTGRES=postgres://... cargo test -- --ignored postgres`.

use std::{path::Path, thread};

use super::{
    PostgresBackend, PostgresSession, TransactionKind, schema::set_version, session::MAINTENANCE_TIMEOUT,
};
use crate::{
    error::ErrorCode,
    record::{LabelMap, Record, Status, generate_id},
    store::{
        CandidateQuery, Store,
        tests::{contract::assert_backend_contract, model::StoreState, *},
    },
};

struct TestDatabase {
    server: PostgresBackend,
    name: String,
    url: String,
}

impl TestDatabase {
    fn new() -> Self {
        let server = std::env::var("AFRESH_TEST_POSTGRES").expect("AFRESH_TEST_POSTGRES names a server");
        let name = format!("afresh_test_{}", generate_id());
        let url = format!("{}/{name}", server.rsplit_once('/').unwrap().0);
        let server = PostgresBackend::new(&server, "seeded").unwrap();
        drop(server.connect_and_execute(&format!("CREATE DATABASE {name}"), MAINTENANCE_TIMEOUT).unwrap());
        Self { server, name, url }
    }

    fn open(&self) -> Store {
        Store::new(Path::new(&self.url), "seeded").unwrap()
    }

    fn run_in_session<T>(&self, callback: impl FnOnce(&PostgresSession<'_>) -> crate::Result<T>) -> T {
        PostgresSession::run_transaction(
            &PostgresBackend::new(&self.url, "seeded").unwrap(),
            TransactionKind::Write,
            callback,
        )
        .unwrap()
    }

    fn count_rows(&self, from_clause: &str) -> i64 {
        self.run_in_session(|session| session.run_query(&format!("SELECT count(*) FROM {from_clause}"), &[]))
            [0]
        .get(0)
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let _ = self
            .server
            .connect_and_execute(&format!("DROP DATABASE {} WITH (FORCE)", self.name), MAINTENANCE_TIMEOUT);
    }
}

const HNSW_INDEXES_FROM_CLAUSE: &str = "pg_indexes WHERE indexname LIKE 'graph%'";

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_backend_satisfies_contract() {
    for seed in 0..2 {
        let database = TestDatabase::new();
        assert_backend_contract(seed, || database.open());
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn concurrent_startup_migrates_once_and_keeps_all_writes() {
    let database = TestDatabase::new();
    thread::scope(|scope| {
        for number in 0..8 {
            let store = database.open();
            scope.spawn(move || {
                (0..5).for_each(|offset| {
                    put_records(&store, make_successes(number * 5 + offset..number * 5 + offset + 1))
                })
            });
        }
    });
    assert_eq!(database.open().check_integrity(), Ok(40));
    assert_eq!(database.open().read(|reader| reader.get_counts(PROJECT)).unwrap().records, 40);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn search_with_large_index_finds_rare_failure_small_project_and_rare_tag() {
    let (database, filter) = (TestDatabase::new(), LabelMap::from([("customer".into(), "c-1".into())]));
    let store = database.open();
    put_records(&store, make_successes(0..600));
    put_records(&store, [make_record("failure", "far away", Status::Failure)]);
    put_records(
        &store,
        [Record { project: "small".into(), ..make_record("small", "far away", Status::Success) }],
    );
    put_records(
        &store,
        [Record { tags: filter.clone(), ..make_record("tagged", "far away", Status::Success) }],
    );
    store.refresh_project_index(PROJECT).unwrap();
    assert_eq!(database.count_rows(HNSW_INDEXES_FROM_CLAUSE), 1);

    let vector = embed_text(&format!("{} ~ nearly", make_task(7)));
    let find_ids = |project, search: CandidateQuery<'_>| {
        store.read(|reader| find_record_ids(reader, project, &search)).unwrap()
    };
    assert_eq!(
        find_ids(PROJECT, CandidateQuery { nearest_counts: [1, 1, 0], ..make_success_query(&vector, 0) }),
        ["7", "failure"]
    );
    assert_eq!(find_ids("small", make_success_query(&vector, 1)), ["small"]);
    assert_eq!(
        find_ids(PROJECT, CandidateQuery { filter: &filter, ..make_success_query(&vector, 1) }),
        ["tagged"]
    );
    assert_eq!(find_ids(PROJECT, make_success_query(&vector, 400)).len(), 400);

    put_records(&store, (1000..1300).map(|id| make_record(id, make_task(7), Status::Success)));
    assert_eq!(database.count_rows("afresh.points"), 603);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn erasure_of_all_rows_leaves_only_tombstones_and_settings() {
    let database = TestDatabase::new();
    let store = database.open();
    let model = populate_store(&store, 150);
    for (name, listing) in model.to_state().0 {
        let entries = listing.entries.iter().map(|entry| entry.id().to_owned()).collect();
        let notes = listing.notes.into_iter().map(|note| note.id).collect();
        operations::StoreOperation::Erase(name, crate::store::ErasureSelection { entries, notes })
            .apply_to_store(&store)
            .unwrap();
    }
    let sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'afresh' ORDER BY 1";
    let tables = database.run_in_session(|session| session.run_query(sql, &[]));
    let mut non_empty_tables: Vec<String> = tables.iter().map(|row| row.get(0)).collect();
    non_empty_tables.retain(|table| database.count_rows(&format!("afresh.{table}")) > 0);
    assert_eq!(non_empty_tables, ["erased", "settings"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn open_rebuilds_outdated_derived_tables_and_rejects_newer_format() {
    let database = TestDatabase::new();
    let model = populate_store(&database.open(), 60);
    database.run_in_session(|session| {
        session.execute_script("DELETE FROM afresh.ids").and(set_version(session, "caches", 0))
    });
    assert_eq!(StoreState::from_store(&database.open()).unwrap(), model.to_state());
    database.run_in_session(|session| set_version(session, "format", 999));
    let error = database.open().check_integrity().unwrap_err();
    assert!(error.code == ErrorCode::Config && error.message.contains("upgrade afresh"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn terminated_connections_are_replaced_without_error() {
    let database = TestDatabase::new();
    let store = database.open();
    for number in 0..3 {
        put_records(&store, make_successes(number..number + 1));
        let terminate_sql = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname";
        drop(
            database
                .server
                .connect_and_execute(&format!("{terminate_sql} = '{}'", database.name), MAINTENANCE_TIMEOUT)
                .unwrap(),
        );
    }
    assert_eq!(store.check_integrity(), Ok(3));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn special_characters_round_trip_and_are_valid_in_lookups() {
    let database = TestDatabase::new();
    let (store, special_record) =
        (database.open(), make_record("it's \"odd\"; --", "a \0 \u{1f600} $1 \\u0000", Status::Success));
    put_records(&store, [special_record.clone()]);
    let get_entry = |project, id| store.read(|reader| reader.get_entry(project, id)).unwrap();
    assert_eq!(get_entry(PROJECT, &special_record.id).record.as_deref(), Some(&special_record));
    assert!(get_entry(PROJECT, "a\0b").is_empty() && get_entry("a\0b", &special_record.id).is_empty());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn writes_blocked_on_one_project_do_not_exhaust_pool() {
    let database = TestDatabase::new();
    let store = Store::new(Path::new(&format!("{}?pool_size=2", database.url)), "seeded").unwrap();
    put_records(&store, make_successes(0..1));
    thread::scope(|scope| {
        let write_while_locked = |writer: &crate::store::StoreWriter<'_>| {
            writer.lock_projects(&[PROJECT].into())?;
            for number in 1..6 {
                let store = &store;
                scope.spawn(move || {
                    store.write(|writer| writer.remove_note(PROJECT, &number.to_string())).unwrap()
                });
            }
            while database.count_rows("pg_locks WHERE locktype = 'advisory' AND NOT granted") == 0 {
                thread::yield_now();
            }
            put_records(
                &store,
                [Record { project: "other".into(), ..make_record("a", "b", Status::Success) }],
            );
            Ok(())
        };
        database.open().write(write_while_locked).unwrap();
    });
    assert_eq!(store.check_integrity(), Ok(2));
}
