//! Tests of `forget`.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, get_ids, wait_until},
    mock_model::{MockResponse, MockServer},
};

const PRIVATE_TASK: &str = "My kettle leaks all over Quillfeather Lane";

fn build_customer_record() -> Value {
    json!({"id": "ticket-981", "task": PRIVATE_TASK, "actions": ["exchange it for Quillfeather"], "outcome": true,
           "tags": {"customer": "c-981"}})
}

#[test]
fn forget_removes_data_from_all_files_and_running_processes() {
    let env = TestEnvironment::with_sample_records();
    env.import_records(&[build_customer_record()]);
    env.run_ok(&["begin", PRIVATE_TASK, "--run", "open-981", "--tag", "customer=c-981"]);
    env.run_ok(&[
        "note",
        "add",
        "fact",
        "Quillfeather is a flat",
        "--key",
        "home",
        "--tag",
        "customer=c-981",
    ]);
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "later", "--", "echo", "exchange"]);
    let mut session = env.start_jsonl();
    assert_eq!(session.search_ids(PRIVATE_TASK)[0], "ticket-981");
    let embedder = afresh::internals::Embedder::new(&Default::default()).unwrap();
    let vector: Vec<u8> = embedder.embed_texts(&[PRIVATE_TASK]).unwrap()[0]
        .codes()
        .iter()
        .map(|code| code.cast_unsigned())
        .collect();
    let needles = [&b"Quillfeather"[..], b"c-981", b"ticket-981", &vector];

    let dry_run_reply = env.run_json(&["forget", "--tag", "customer=c-981", "--dry-run"]);
    assert!(needles.iter().all(|needle| !env.find_files_containing("store", needle).is_empty()));
    let forget_reply = env.run_json(&["forget", "--tag", "customer=c-981", "--yes"]);
    for reply in [dry_run_reply, forget_reply] {
        assert_eq!(
            [&reply["records"], &reply["notes"]],
            [&json!(["ticket-981", "open-981"]), &json!(["home"])]
        );
        assert_eq!(reply["shown_to"], json!(["later"]));
    }
    assert!(needles.iter().all(|needle| env.find_files_containing("", needle).is_empty()));
    assert!(!session.search_ids(PRIVATE_TASK).contains(&"ticket-981".to_owned()));
    session.request_ok(json!({"op": "outcome", "run": "later", "outcome": true}));
    assert_eq!(env.run_json(&["stats"])["successes"], 3);
}

#[test]
fn reimport_does_not_restore_erased_record() {
    let env = TestEnvironment::new();
    let file = env.write_file(
        "sheet.csv",
        format!("task,resolution,status\n{PRIVATE_TASK},exchange,success\nReset it,reset,success\n"),
    );
    env.run_ok(&["import", &file]);
    env.run_ok(&["forget", "--yes", &get_ids(&env.run_json(&["search", PRIVATE_TASK])["records"])[0]]);
    let second_import = env.run_json(&["import", &file]);
    assert_eq!(
        [&second_import["records"], &second_import["duplicates"], &second_import["erased"]],
        [0, 1, 1]
    );
    assert!(env.find_files_containing("store", "Quillfeather").is_empty());
}

#[test]
fn forget_selects_by_descendants_date_and_project() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "child", "--check", "true"]);
    env.run_ok(&["--project", "secret-client", "run-task", PRIVATE_TASK, "--", "echo", "x"]);
    assert_eq!(env.run_json(&["forget", "--yes", "--before", "2026-02-15"])["records"], json!(["bad"]));
    assert_eq!(
        env.run_json(&["forget", "--yes", "good", "--descendants"])["records"],
        json!(["good", "child"])
    );
    env.run_ok(&["--project", "secret-client", "forget", "--yes", "--whole-project"]);
    assert!(env.find_files_containing("", "secret-client").is_empty());
    assert_eq!(env.export().lines().count(), 1);
}

#[test]
fn forget_during_writes_keeps_acknowledged_records() {
    let env = TestEnvironment::with_sample_records();
    let mut writer = env.start_jsonl();
    let mut eraser = env.start_jsonl();
    for i in 0..400 {
        writer.send_line(json!({"op": "record", "record": {"id": i, "task": KETTLE_TASK}}));
    }
    for id in ["good", "bad", "other"] {
        assert_eq!(writer.receive()["ok"], true);
        eraser.request_ok(json!({"op": "forget", "select": {"ids": [id]}}));
    }
    (3..400).for_each(|_| assert_eq!(writer.receive()["ok"], true));
    assert_eq!(env.run_json(&["stats"])["records"], 400);
}

#[test]
fn note_remove_erases_every_version_and_allows_a_restore() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["note", "add", "fact", PRIVATE_TASK, "--key", "n"]);
    env.run_ok(&["note", "edit", "n", "Quillfeather has moved"]);
    let export = env.export();
    env.run_ok(&["note", "remove", "n"]);
    assert!(env.find_files_containing("store", "Quillfeather").is_empty());
    assert_eq!(env.run_with_stdin(&["--json", "import", "-"], &export).parse_json()["notes"], 1);
}

#[test]
fn record_erased_during_hint_generation_is_not_served() {
    let (mut env, gate) = (TestEnvironment::with_sample_records(), Arc::new(OnceLock::<()>::new()));
    env.import_records(&[build_customer_record()]);
    let gate_clone = Arc::clone(&gate);
    let server = MockServer::for_environment(&mut env, move |request| {
        gate_clone.wait();
        MockResponse::from_request(request)
    });
    let mut session = env.start_jsonl();
    session.send_line(json!({"id": 1, "op": "begin", "task": KETTLE_TASK, "mode": "imitation", "run": "r", "tags": {"customer": "c-2"}}));
    session.send_line(json!({"id": 2, "op": "forget", "select": {"tags": {"customer": "c-2"}}}));
    wait_until(|| !server.requests().is_empty());
    env.run_ok(&["forget", "--yes", "ticket-981"]);
    gate.get_or_init(|| ());
    assert!(server.requests()[0].user_prompt().contains("exchange it for"));
    let reply = session.receive().to_string();
    assert!(!reply.contains("exchange it for") && !reply.contains("Quillfeather"), "{reply}");
    assert_eq!(session.receive()["records"], json!(["r"]));
}
