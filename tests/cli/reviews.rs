//! Outcome history, undo, revisions and the authors of notes.

use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids};

const CHECK_DETAIL: &str = "serial number is not registered";

/// Creates a store with the run `r`, whose check failed.
fn create_checked_run() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "r"]);
    env.run_ok(&["finish", "r", "--action", "refund it", "--outcome", "failure", "--detail", CHECK_DETAIL]);
    env
}

fn get_record(env: &TestEnvironment) -> Value {
    env.run_json(&["show", "r"])["record"].clone()
}

#[test]
fn outcome_undo_restores_each_previous_outcome_and_keeps_history() {
    let env = create_checked_run();
    let checked = get_record(&env);
    env.run_ok(&["outcome", "r", "failure", "--source", "human", "--correction", "send a gasket"]);
    let corrected = get_record(&env);
    env.run_ok(&["outcome", "r", "success", "--source", "human"]);
    assert_eq!(get_record(&env)["history"][1]["correction"], corrected["correction"]);

    for (undo, expected) in [(&["unknown", "--source", "human"][..], &corrected), (&["--undo"], &checked)] {
        env.run_ok(&[&["outcome", "r"], undo].concat());
        let record = get_record(&env);
        assert_eq!(
            [&record["outcome"], &record["correction"]],
            [&expected["outcome"], &expected["correction"]]
        );
    }
    assert_eq!(env.run_json(&["outcome", "r", "--undo"])["outcome"]["status"], "unknown");
    assert_eq!(env.run_json(&["outcome", "r", "--undo"])["changed"], false);
    assert_eq!(get_ids(&env.run_json(&["list", "--awaiting"])["records"]), ["r"]);
    assert!(env.run_ok(&["show", "r"]).contains("send a gasket"));
}

#[test]
fn outcome_with_stale_revision_is_a_conflict_and_a_retry_is_not() {
    let env = create_checked_run();
    let revision = env.run_json(&["list"])["records"][0]["revision"].clone();
    assert_eq!(env.run_json(&["show", "r"])["revision"], revision);
    let mut session = env.start_jsonl();
    let correction = json!({"op": "outcome", "run": "r", "outcome": false, "correction": "send a gasket", "revision": revision});
    let current = session.request_ok(correction.clone())["revision"].clone();
    assert_eq!(session.request_ok(correction)["changed"], false);

    let export = env.export();
    for argument in ["success", "--undo"] {
        env.run_command(&["outcome", "r", argument, "--revision", as_text(&revision)])
            .assert_failure(2, &["with a correction"]);
    }
    assert_eq!(env.export(), export);
    env.run_ok(&["outcome", "r", "success", "--revision", as_text(&current)]);
}

#[test]
fn outcome_history_is_exported_and_never_served() {
    let env = create_checked_run();
    let (older_export, replica) = (env.export(), TestEnvironment::new());
    replica.run_with_stdin(&["import", "-"], &older_export).assert_success();
    env.run_ok(&["outcome", "r", "failure", "--correction", "send a gasket"]);
    env.run_ok(&["outcome", "r", "success"]);
    for command in [&["search", KETTLE_TASK][..], &["begin", KETTLE_TASK, "--preview", "--mode", "imitation"]]
    {
        let reply = env.run_json(command).to_string();
        assert!(
            reply.contains("refund it") && !reply.contains("gasket") && !reply.contains(CHECK_DETAIL),
            "{reply}"
        );
    }

    env.run_with_stdin(&["import", "-"], &older_export).assert_success();
    replica.run_with_stdin(&["import", "-"], &env.export()).assert_success();
    assert_eq!(replica.export(), env.export());
    let from_csv = TestEnvironment::new();
    from_csv.run_with_stdin(&["import", "-"], &env.run_ok(&["export", "--format", "csv"])).assert_success();
    assert_eq!(get_record(&from_csv), get_record(&env));
}

#[test]
fn outcome_history_on_import_passes_admission() {
    let env = TestEnvironment::new();
    let token = format!("ghp_{}", "k4".repeat(18));
    let entry =
        json!({"outcome": {"status": "failure", "detail": token}, "correction": ["think: hm", "retry"]});
    env.import_records(&[json!({"id": "r", "task": KETTLE_TASK, "history": [entry]})]);
    assert_eq!(get_record(&env)["history"][0]["correction"], json!([{"action": "retry"}]));
    assert!(env.find_files_containing("store", token).is_empty());
}

#[test]
fn outcome_before_steps_counts_once_the_steps_arrive() {
    let env = TestEnvironment::new();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "r"]);
    env.run_ok(&["outcome", "r", "success", "--source", "human"]);
    let get_state = || {
        (
            get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]).len(),
            env.run_json(&["stats"])["successes"].clone(),
        )
    };
    assert_eq!(get_state(), (0, json!(0)));
    assert_eq!(env.run_json(&["list"])["records"][0]["open"], true);
    env.run_ok(&["finish", "r", "--action", "refund it", "--outcome", "failure", "--detail", CHECK_DETAIL]);
    assert_eq!(get_state(), (1, json!(1)));
    assert_eq!(env.run_json(&["outcome", "r", "--undo"])["outcome"]["detail"], CHECK_DETAIL);
}

#[test]
fn import_of_a_reviewed_ticket_keeps_the_reviewers_correction() {
    let env = TestEnvironment::new();
    let import = |reply: &str| {
        let table =
            format!("Ticket,Subject,Reply,Status,Correction\n1,Lamp flickers,{reply},failed,swap the bulb\n");
        env.run_with_stdin(&["import", "-", "--format", "csv"], &table).assert_success();
    };
    import("wait");
    let id = get_ids(&env.run_json(&["list"])["records"]).remove(0);
    env.run_ok(&["outcome", &id, "failure", "--source", "human", "--correction", "swap the lamp"]);
    import("wait a week");
    let record = &env.run_json(&["show", &id])["record"];
    assert_eq!(record["correction"][0]["action"], "swap the lamp");
    assert_eq!(record["history"][0]["correction"][0]["action"], "swap the bulb");
}

#[test]
fn note_author_is_the_key() {
    let env = TestEnvironment::new();
    let (key, server) = (env.create_api_key("bot", &["--role", "write"]), env.start_server(&[]));
    server
        .call_with_key(
            &key,
            "note-add",
            json!({"kind": "fact", "key": "n", "text": "Lamps ship free", "by": "manager"}),
        )
        .assert_status(200);
    let edits = &server
        .call_with_key(&key, "note-edit", json!({"note": "n", "text": "Fans ship free"}))
        .assert_status(200)
        .parse_json()["note"]["edits"];
    assert_eq!([&edits[0]["by"], &edits[0]["on_behalf_of"], &edits[1]["by"]], ["bot", "manager", "bot"]);
}

#[test]
fn note_change_with_stale_revision_is_a_conflict() {
    let env = TestEnvironment::new();
    let added = env.run_json(&["note", "add", "state", "Depot is shut", "--key", "depot"]);
    let revision = as_text(&added["revision"]);
    assert_eq!(env.run_json(&["note", "list"])["revisions"]["depot"], revision);
    env.run_ok(&["note", "edit", "depot", "Depot is open", "--by", "ops", "--revision", revision]);
    env.run_command(&["note", "edit", "depot", "Depot is slow", "--revision", revision])
        .assert_failure(2, &["changed by ops"]);
    env.run_command(&["note", "remove", "depot", "--revision", revision])
        .assert_failure(2, &["changed by ops"]);
    assert!(env.run_ok(&["note", "list"]).contains("Depot is open"));
}

#[test]
fn note_edit_of_expired_state_renews_it() {
    let env = TestEnvironment::new();
    let added = env.run_command(&[
        "note",
        "add",
        "state",
        "Depot is shut",
        "--key",
        "depot",
        "--expires",
        "2001-01-01",
    ]);
    assert!(added.assert_success().stderr.contains("not served"));
    env.run_ok(&["note", "edit", "depot", "Depot is open"]);
    assert!(env.run_ok(&["begin", KETTLE_TASK, "--preview"]).contains("Depot is open"));
}

#[test]
fn request_with_repeated_tag_name_is_invalid() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    session.send_line(r#"{"id": 4, "op": "forget", "select": {"tags": {"line": "1", "line": "2"}}}"#);
    let reply = session.receive();
    assert!(
        reply["id"] == 4 && as_text(&reply["error"]["message"]).contains("`select.tags.line`"),
        "{reply}"
    );
    let record = r#"{"task": "t", "actions": [], "outcome": true, "tags": {"line": "1", "line": "2"}}"#;
    env.run_with_stdin(&["import", "-"], record).assert_failure(2, &["two values"]);
}

#[test]
fn request_with_too_many_steps_is_too_large() {
    let env = create_checked_run();
    let request = json!({"op": "outcome", "run": "r", "outcome": false, "correction": vec!["wait"; 100_001]});
    assert_eq!(env.start_jsonl().send_request(request)["error"]["code"], "too_large");
}

#[test]
fn verifier_outcome_replaces_human_correction_only_with_revision() {
    let env = create_checked_run();
    env.run_ok(&["outcome", "r", "failure", "--source", "human", "--correction", "send a gasket"]);
    let corrected = get_record(&env);
    let outcome_arguments = ["outcome", "r", "success", "--source", "verifier"];
    assert_eq!(env.run_json(&outcome_arguments)["changed"], false);
    assert_eq!(get_record(&env), corrected);

    let revision = env.run_json(&["show", "r"])["revision"].clone();
    env.run_ok(&[&outcome_arguments[..], &["--revision", as_text(&revision)]].concat());
    assert_eq!(get_record(&env)["outcome"]["status"], "success");
}
