//! Stores that the released executable wrote.

use std::{fs, io};

use flate2::read::GzDecoder;
use serde_json::json;

use super::snapshot::get_fixture_path;
use crate::{
    database::TestDatabase,
    harness::{KETTLE_TASK, TestEnvironment, count_trials, get_ids},
};

fn open_compressed_fixture(name: &str) -> GzDecoder<fs::File> {
    GzDecoder::new(fs::File::open(get_fixture_path(&format!("stores/{name}.gz"))).unwrap())
}

/// A test environment whose store is a copy of the released embedded store.
pub fn restore_embedded_store() -> TestEnvironment {
    let mut env = TestEnvironment::new();
    let mut archive = tar::Archive::new(open_compressed_fixture("embedded.tar"));
    archive.unpack(env.get_path("")).unwrap();
    let store = env.get_path("store").display().to_string();
    env.set_variable("AFRESH_STORE", store);
    env
}

fn search_ids(env: &TestEnvironment, project: &str, task: &str) -> Vec<String> {
    get_ids(
        &env.run_json(&["--project", project, "search", task, "-k", "20", "--path", "build.rs"])["records"],
    )
}

fn assert_store_is_usable(env: &TestEnvironment, backend: &str) {
    let released_export = io::read_to_string(open_compressed_fixture(&format!("{backend}.jsonl"))).unwrap();
    assert!(env.export() == released_export, "the export differs from the released one");
    assert_eq!(env.run_json(&["doctor"])["healthy"], true);
    assert_eq!(count_trials(&env.run_json(&["stats"])), 8);
    assert_eq!(search_ids(env, "default", "The toaster trips the fuse"), ["undated"]);
    for (project, id) in [("ci", "linker"), ("ci", "yaml"), ("default", "invoice")] {
        let record = &env.run_json(&["--project", project, "show", id])["record"];
        assert!(search_ids(env, project, record["task"].as_str().unwrap()).contains(&id.to_owned()), "{id}");
    }
    assert_eq!(env.run_json(&["note", "list"])["notes"].as_array().unwrap().len(), 3);

    // Each of these depends on a persisted hash: a tombstone, a retry fingerprint and an API key's hash.
    let erased = json!({"id": "erased", "task": "The aquarium pump is noisy"}).to_string();
    assert_eq!(env.run_with_stdin(&["--json", "import", "-"], &erased).parse_json()["erased"], 1);
    let mut session = env.start_jsonl();
    session.request_ok(json!({"op": "outcome", "run": "run-0", "outcome": "failure"}));
    let retry = json!({"op": "finish", "run": "run-0", "at": "2026-05-05T09:00:00Z", "outcome": "success",
                       "actions": ["ask for a video", "exchange under warranty"]});
    assert_eq!(session.request_ok(retry)["changed"], false);
    let secret = fs::read_to_string(get_fixture_path(&format!("stores/{backend}.key"))).unwrap();
    let server = env.start_server(&[]);
    server.call_with_key(secret.trim(), "stats", json!({})).assert_status(200);
    server.call_with_key("another-secret", "stats", json!({})).assert_status(401);

    env.run_ok(&["finish", "open", "--action", "send a new lid", "--outcome", "success"]);
    assert!(search_ids(env, "default", "The kettle is leaking").contains(&"open".to_owned()));
    env.run_ok(&["--project", "ci", "outcome", "linker", "failure"]);
    assert_eq!(env.run_json(&["--project", "ci", "stats"])["failures"], 1);
    env.run_ok(&["retract", "undated"]);
    assert!(search_ids(env, "default", "The toaster trips the fuse").is_empty());

    env.run_ok(&["forget", "--tag", "customer=c-2", "--yes"]);
    assert!(!search_ids(env, "default", KETTLE_TASK).contains(&"drip".to_owned()));
    let export = env.export();
    assert!(!export.contains("Test Beta") && export.contains("Test Alpha"));
    assert_eq!(env.run_json(&["doctor"])["healthy"], true);
}

#[test]
fn released_embedded_store_is_searched_revised_erased_and_exported() {
    let env = restore_embedded_store();
    assert!(!env.list_files("store/index").is_empty());
    assert_store_is_usable(&env, "embedded");
    assert!(env.find_files_containing("store", "Test Beta").is_empty());
}

#[test]
fn released_store_and_its_backup_are_searched_without_being_changed() {
    let env = restore_embedded_store();
    env.run_ok(&["backup", "copy"]);
    let read_files = || Vec::from_iter(env.list_files("").into_iter().map(|path| fs::read(path).unwrap()));
    let files = read_files();
    for store in ["store", "copy"] {
        for id in ["linker", "yaml"] {
            let run_command =
                |command: &[&str]| env.run_json(&[&["--store", store, "--project", "ci"], command].concat());
            let record = &run_command(&["show", id])["record"];
            let response = run_command(&["search", record["task"].as_str().unwrap(), "--path", "build.rs"]);
            assert_eq!(get_ids(&response["records"])[0], id);
        }
        env.run_ok(&["--store", store, "doctor"]);
    }
    assert!(read_files() == files);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn released_postgres_dump_is_searched_revised_erased_and_exported() {
    let (database, mut env) = (TestDatabase::new(), TestEnvironment::new());
    database.execute_sql(&io::read_to_string(open_compressed_fixture("postgres.sql")).unwrap());
    assert_store_is_usable(env.set_variable("AFRESH_STORE", &database.url), "postgres");
    assert!(!database.contains_bytes(b"Test Beta"));
}
