//! Tests of `trace`, `retract`, and the run analysis of `show`.

use serde_json::json;

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, count_trials, get_ids},
    mock_model::{HINT_MARKER, MockResponse, MockServer},
};

#[test]
fn retract_with_descendants_is_reversible() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "child", "--tag", "line=2", "--check", "true"]);
    env.run_ok(&["begin", KETTLE_TASK, "--run", "grandchild", "--filter", "line=2"]);
    env.run_ok(&["run-task", "Renew the proxy's TLS certificate", "--run", "stranger", "--check", "true"]);
    let descendants = env.run_json(&["trace", "good"])["descendants"].clone();
    assert_eq!(get_ids(&descendants), ["child", "grandchild"]);
    assert_eq!((&descendants[1]["generation"], &descendants[1]["through"]), (&json!(2), &json!("child")));
    let first_page = env.run_json(&["trace", "good", "--limit", "1"]);
    assert_eq!(
        (&first_page["descendants"], &first_page["descendant_count"]),
        (&json!([descendants[0]]), &json!(2))
    );

    let get_counts = || {
        (
            get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]).len(),
            count_trials(&env.run_json(&["stats"])),
        )
    };
    assert_eq!(get_counts(), (3, 2));
    assert_eq!(
        env.run_json(&["retract", "good", "--descendants"])["records"],
        json!(["good", "child", "grandchild"])
    );
    env.run_ok(&["finish", "grandchild", "--action", "exchange", "--outcome", "success"]);
    assert_eq!(get_counts(), (1, 1));
    env.run_ok(&["retract", "good", "--descendants", "--undo"]);
    assert_eq!(get_counts(), (4, 3));
}

#[test]
fn retract_selects_by_date_or_tag() {
    let env = TestEnvironment::with_sample_records();
    env.import_records(&[json!({"id": "tagged", "task": KETTLE_TASK, "actions": ["x"], "outcome": true, "tags": {"policy": 1}, "at": "2026-04-01"})]);
    assert_eq!(env.run_json(&["retract", "--before", "2026-02-15"])["records"], json!(["bad"]));
    assert_eq!(env.run_json(&["retract", "--tag", "policy=1"])["records"], json!(["tagged"]));
    assert_eq!(get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]), ["good"]);
}

#[test]
fn retract_undo_leaves_other_retractions_in_force() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "early", "--check", "true"]);
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "late", "--tag", "line=2", "--check", "true"]);
    env.run_ok(&["begin", KETTLE_TASK, "--run", "open"]);
    env.run_ok(&["retract", "early"]);
    env.run_ok(&["retract", "good", "--descendants"]);
    env.run_ok(&["retract", "--tag", "line=2"]);
    env.run_ok(&["finish", "open", "--action", "exchange"]);

    let copy = TestEnvironment::new();
    copy.run_with_stdin(&["import", "-"], &env.export()).assert_success();
    for env in [&env, &copy] {
        let reply = env.run_json(&["retract", "good", "--descendants", "--undo"]);
        assert_eq!(reply["records"], json!(["good", "open"]));
        assert_eq!(reply["still_retracted"], json!(["early", "late"]));
    }
    assert_eq!(env.run_json(&["retract", "--before", "2999-01-01", "--undo"])["records"], json!(["late"]));
    assert_eq!(copy.run_json(&["retract", "--whole-project", "--undo"])["records"], json!(["early", "late"]));
}

#[test]
fn retract_undo_keeps_an_imported_retraction() {
    let env = TestEnvironment::new();
    env.import_records(&[
        json!({"id": "old", "task": KETTLE_TASK, "retracted": true}),
        json!({"id": "new", "task": KETTLE_TASK}),
    ]);
    let export = env.export();
    env.run_ok(&["retract", "--text", "KETTLE"]);
    assert_eq!(env.run_json(&["retract", "--text", "KETTLE", "--undo"])["records"], json!(["new"]));
    assert_eq!(env.export(), export);
    assert_eq!(env.run_json(&["retract", "old", "--undo"])["records"], json!(["old"]));
}

#[test]
fn show_distinguishes_root_cause_from_immediate_cause() {
    let env = TestEnvironment::new();
    let build_step = |action, observation| json!({"action": action, "observation": observation});
    let task = "Release the new version";
    let failed_steps = [
        build_step("git pull", "ok"),
        build_step("delete the lock file", "ok"),
        build_step("build the package", "ok"),
        build_step("publish it", "Error: wrong dependency"),
    ];
    let successful_steps = [
        build_step("git pull", "ok"),
        build_step("build the package", "ok"),
        build_step("publish it", "published"),
    ];
    env.import_records(&[
        json!({"id": "lost", "task": task, "actions": failed_steps, "outcome": false}),
        json!({"id": "won", "task": task, "actions": successful_steps, "outcome": true}),
    ]);
    let causes = &env.run_json(&["show", "lost"])["reading"]["causes"];
    assert_eq!([&causes["root"]["step"], &causes["immediate"]["step"]], [1, 3]);
    assert!(env.run_ok(&["show", "won"]).contains("clean success"));
}

#[test]
fn show_closely_sends_the_reference_and_returns_an_unstored_root_cause() {
    let mut env = TestEnvironment::new();
    env.import_records(&[
        json!({"id": "lost", "task": "Publish the crate", "actions": ["bump it", "yank it"], "outcome": false}),
        json!({"id": "won", "task": "Publish the crate", "actions": ["bump it", "upload it"], "outcome": true}),
    ]);
    let server = MockServer::for_environment(&mut env, |_| {
        MockResponse::from_content(&format!("{HINT_MARKER}\nVerdict: step 2, confidence high"))
    });
    assert!(env.run_json(&["show", "lost"])["model_root_cause"].is_null() && server.requests().is_empty());
    let response = env.run_json(&["show", "lost", "--closely"]);
    assert_eq!(response["model_root_cause"], json!({"step": 1, "confidence": "high"}));
    let [request] = &server.requests()[..] else { panic!("expected one model call") };
    assert!(request.user_prompt().contains("upload it"));
    assert!(env.find_files_containing("", HINT_MARKER).is_empty());
}
