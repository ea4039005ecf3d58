//! Tests of notes, and of notes and records that are scoped to paths.

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids};

fn get_served_note_ids(env: &TestEnvironment, arguments: &[&str]) -> Vec<String> {
    get_ids(&env.run_json(&[&["begin", "--preview"], arguments].concat())["notes"])
}

#[test]
fn constitution_is_in_every_prompt_regardless_of_budget() {
    let mut env = TestEnvironment::with_sample_records();
    let constitution = format!("Never refund over 100 euros. {}", "Really. ".repeat(200));
    env.run_ok(&["note", "add", "constitution", &constitution]);
    env.set_config("[hint]\nbudget = 1000");
    for task in [KETTLE_TASK, "Translate this poem"] {
        let begin_response = env.run_json(&["begin", task]);
        assert!(
            as_text(&begin_response["prompt"]).contains(constitution.trim())
                && as_text(&begin_response["prompt"]).trim_end().ends_with(task)
        );
    }
}

#[test]
fn state_note_is_replaced_by_key_expires_and_keeps_edit_history() {
    let env = TestEnvironment::new();
    env.run_command(&["note", "add", "state", "No key"]).assert_failure(2, &["needs a key"]);
    env.run_ok(&["note", "add", "state", "The courier is on strike", "--key", "courier", "--by", "ops"]);
    env.run_ok(&[
        "note",
        "add",
        "state",
        "The courier is back",
        "--key",
        "courier",
        "--by",
        "desk",
        "--expires",
        "2d",
    ]);
    env.run_ok(&["note", "edit", "courier", "The courier is slow", "--by", "lead"]);
    let notes = env.run_json(&["note", "list"])["notes"].clone();
    assert_eq!((get_ids(&notes).len(), as_text(&notes[0]["text"])), (1, "The courier is slow"));
    assert_eq!([0, 1, 2].map(|i| as_text(&notes[0]["edits"][i]["by"])), ["ops", "desk", "lead"]);
    assert_eq!(get_served_note_ids(&env, &[KETTLE_TASK]), ["courier"]);
    assert!(get_served_note_ids(&env, &[KETTLE_TASK, "--at", "2999-01-01"]).is_empty());
    env.run_ok(&["note", "remove", "courier"]);
    assert!(get_served_note_ids(&env, &[KETTLE_TASK]).is_empty());
}

#[test]
fn fact_note_is_found_by_similarity_and_scoped_to_customer() {
    let env = TestEnvironment::new();
    env.run_ok(&["note", "add", "fact", "Leaking kettles are covered for two years", "--key", "cover"]);
    env.run_ok(&["note", "add", "fact", "The staging database is rebuilt nightly", "--key", "staging"]);
    env.run_ok(&[
        "note",
        "add",
        "fact",
        "Their kettle has leaked before",
        "--key",
        "theirs",
        "--tag",
        "customer=c-1",
    ]);
    assert_eq!(get_served_note_ids(&env, &[KETTLE_TASK, "--tag", "customer=c-2"]), ["cover"]);
    assert_eq!(get_served_note_ids(&env, &[KETTLE_TASK]), ["cover"]);
    assert_eq!(get_served_note_ids(&env, &[KETTLE_TASK, "--tag", "customer=c-1"]).len(), 2);
    env.run_ok(&["note", "edit", "staging", "A leaking kettle is refunded in full"]);
    assert!(get_served_note_ids(&env, &[KETTLE_TASK]).contains(&"staging".to_owned()));
}

#[test]
fn path_scoped_items_are_served_only_for_matching_paths() {
    let env = TestEnvironment::new();
    let task = "Add a column to the orders table";
    env.run_ok(&[
        "note",
        "add",
        "fact",
        "Applied migrations are never edited",
        "--key",
        "frozen",
        "--path",
        "db/**/*.sql",
    ]);
    env.import_records(&[json!({"id": "fix", "task": task, "actions": ["edit 001.sql"], "outcome": false,
                        "correction": ["write a new migration"], "paths": ["db/**/*.sql"]})]);
    let get_served_ids = |arguments: &[&str]| {
        let begin_response = env.run_json(&[&["begin", "--preview"], arguments].concat());
        [get_ids(&begin_response["records"]), get_ids(&begin_response["notes"])].concat()
    };
    assert_eq!(get_served_ids(&["Tidy up the comments", "--path", "db/old/001.sql"]), ["fix", "frozen"]);
    assert_eq!(get_served_ids(&["Tidy up the comments in db/old/001.sql"]), ["fix", "frozen"]);
    assert!(get_served_ids(&[task, "--path", "web/app.ts"]).is_empty() && get_served_ids(&[task]).is_empty());
}

#[test]
fn notes_of_other_customers_neither_hide_nor_replace_note() {
    let env = TestEnvironment::new();
    let mut session = env.start_jsonl();
    let build_note_request = |kind, key: &str, text, customer| json!({"op": "note-add", "kind": kind, "key": key, "text": text, "by": "a", "tags": {"customer": customer}});
    for i in 0..30 {
        session.request_ok(build_note_request("fact", &i.to_string(), format!("{KETTLE_TASK} ({i})"), i));
    }
    session.request_ok(build_note_request("fact", "mine", "Their kettle has leaked before".into(), 99));
    session.request_ok(build_note_request("state", "delivery", "Away this week".into(), 1));
    assert_eq!(
        session.send_request(build_note_request("state", "delivery", "At home".into(), 2))["error"]["code"],
        "conflict"
    );
    assert_eq!(get_served_note_ids(&env, &[KETTLE_TASK, "--tag", "customer=99"]), ["mine"]);
}
