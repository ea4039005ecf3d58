//! Tests of a run's lifecycle: `begin`, `finish` and `outcome`.

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, count_trials, get_ids};

#[test]
fn begin_in_every_mode_serves_same_records_as_search() {
    let env = TestEnvironment::with_sample_records();
    let records = env.run_json(&["search", KETTLE_TASK])["records"].clone();
    assert_eq!(get_ids(&records), ["good", "bad"]);
    for mode in ["none", "imitation", "strategic", "corrective"] {
        let begin_response = env.run_json(&["begin", KETTLE_TASK, "--mode", mode]);
        assert_eq!(
            (as_text(&begin_response["mode"]), get_ids(&begin_response["records"])),
            (mode, get_ids(&records))
        );
        assert_eq!(begin_response["hint"].is_null(), mode == "none");
        assert!(
            as_text(&begin_response["prompt"])
                .contains(begin_response["hint"].as_str().unwrap_or("exchange under warranty"))
        );
    }
}

#[test]
fn begin_with_unrelated_task_returns_task_as_prompt() {
    let task = "Translate this poem into Portuguese";
    let begin_response =
        TestEnvironment::with_sample_records().run_json(&["begin", task, "--mode", "imitation"]);
    assert_eq!((&begin_response["mode"], &begin_response["records"]), (&json!("none"), &json!([])));
    assert_eq!(as_text(&begin_response["prompt"]).trim(), task);
    assert!(as_text(&begin_response["warning"]).contains("needs a relevant success"));
}

#[test]
fn late_or_revised_outcome_updates_selector_and_retrieval_once() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    let mut get_state = || {
        let build_search = |status| json!({"op": "search", "task": KETTLE_TASK, "outcome": status});
        let [is_success, is_failure] = ["success", "failure"].map(|status| {
            get_ids(&session.request_ok(build_search(status))["records"]).contains(&"t1".into())
        });
        let explanation = session.request_ok(json!({"op": "explain", "task": KETTLE_TASK}));
        let estimates: f64 = explanation["modes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mode| mode["estimate"].as_f64().unwrap())
            .sum();
        (
            count_trials(&session.request_ok(json!({"op": "stats"}))),
            is_success,
            is_failure,
            (estimates * 1e4).round(),
        )
    };
    env.run_ok(&["begin", KETTLE_TASK, "--run", "t1"]);
    env.run_ok(&["finish", "t1", "--action", "exchange under warranty"]);
    assert_eq!(get_ids(&env.run_json(&["list", "--awaiting"])["records"]), ["t1"]);
    let before = get_state();
    assert_eq!((before.0, before.1, before.2), (0, false, false));

    env.run_ok(&["outcome", "t1", "success"]);
    let after_success = get_state();
    assert_eq!(env.run_json(&["outcome", "t1", "success"])["changed"], false);
    assert_eq!(get_state(), after_success);
    assert!(
        (after_success.0, after_success.1, after_success.2) == (1, true, false) && after_success.3 > before.3,
        "{before:?} {after_success:?}"
    );

    env.run_ok(&["outcome", "t1", "failure", "--source", "human"]);
    let after_failure = get_state();
    assert!(
        (after_failure.0, after_failure.1, after_failure.2) == (1, false, true) && after_failure.3 < before.3,
        "{before:?} {after_failure:?}"
    );
    assert_eq!(env.run_json(&["list", "--awaiting"])["records"], json!([]));
}

#[test]
fn retry_is_idempotent_and_different_content_is_conflict() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    let begin = json!({"op": "begin", "task": KETTLE_TASK, "run": 4711});
    let first = session.request_ok(begin.clone());
    session.request_ok(
        json!({"op": "record", "record": {"task": KETTLE_TASK, "actions": ["shrug"], "outcome": true}}),
    );
    let retry = session.request_ok(begin);
    for field in ["run", "mode", "probability", "records", "hint"] {
        assert_eq!(first[field], retry[field], "{field}");
    }
    let finish = json!({"op": "finish", "run": "4711", "actions": ["exchange"], "outcome": "success"});
    session.request_ok(finish.clone());
    session.request_ok(json!({"op": "outcome", "run": 4711, "outcome": false}));
    let original_export = env.export();
    assert_eq!(session.request_ok(finish)["outcome"]["status"], "failure");
    for conflicting_request in [
        json!({"op": "begin", "task": "something else", "run": 4711}),
        json!({"op": "begin", "task": KETTLE_TASK, "run": "good"}),
        json!({"op": "finish", "run": 4711, "actions": ["refund"], "outcome": "success"}),
        json!({"op": "record", "record": {"id": "good", "task": "something else"}}),
    ] {
        assert_eq!(session.send_request(conflicting_request)["error"]["code"], "conflict");
    }
    assert_eq!(env.export(), original_export);
    assert_eq!(count_trials(&session.request_ok(json!({"op": "stats"}))), 1);
}

#[test]
fn outcome_may_precede_actions_and_older_outcome_is_ignored() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "t1"]);
    env.run_ok(&["outcome", "t1", "failure", "--correction", "exchange it", "--at", "2026-05-02"]);
    env.run_with_stdin(&["finish", "t1"], "look it up\nrefuse\n").assert_success();
    assert_eq!(env.run_json(&["outcome", "t1", "success", "--at", "2026-05-01"])["changed"], false);
    let record = &env.run_json(&["show", "t1"])["record"];
    assert_eq!(record["actions"], json!([{"action": "look it up"}, {"action": "refuse"}]));
    assert_eq!(
        (&record["outcome"]["status"], &record["correction"][0]["action"]),
        (&json!("failure"), &json!("exchange it"))
    );
}

#[test]
fn trial_requires_selector_choice_and_external_outcome() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    let mut is_trial = |begin, outcome| {
        let run = session.request_ok(begin)["run"].clone();
        session.request_ok(
            json!({"op": "finish", "run": run, "actions": ["exchange under warranty"], "outcome": outcome}),
        )["trial"]
            == true
    };
    let begin = json!({"op": "begin", "task": KETTLE_TASK});
    assert!(is_trial(begin.clone(), json!({"status": "failure", "score": 0.5})));
    assert!(!is_trial(begin.clone(), json!("unknown")));
    assert!(!is_trial(begin, json!({"status": "success", "source": "self"})));
    assert!(!is_trial(json!({"op": "begin", "task": KETTLE_TASK, "mode": "imitation"}), json!(true)));
    assert!(!is_trial(json!({"op": "begin", "task": "Translate this poem into Portuguese"}), json!(true)));
    assert_eq!(count_trials(&env.run_json(&["stats"])), 1);
}

#[test]
fn self_judged_outcome_does_not_replace_external_outcome() {
    let env = TestEnvironment::with_sample_records();
    assert_eq!(
        env.run_json(&["outcome", "bad", "success", "--source", "self"])["outcome"]["status"],
        "failure"
    );
}

#[test]
fn read_commands_and_previews_store_nothing() {
    let env = TestEnvironment::new();
    for command in [
        &["begin", KETTLE_TASK, "--preview"][..],
        &["search", KETTLE_TASK],
        &["explain", KETTLE_TASK],
        &["list"],
        &["stats"],
        &["report"],
    ] {
        env.run_ok(command);
    }
    assert!(!env.get_path("store").exists());
    let env = TestEnvironment::with_sample_records();
    let original_export = env.export();
    assert_eq!(
        env.run_json(&["run-task", KETTLE_TASK, "--preview", "--check", "true"])["outcome"]["status"],
        "success"
    );
    assert_eq!(env.export(), original_export);
}

#[test]
fn projects_and_filters_isolate_records() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    for (id, project, customer) in [("a", "shop", "c-1"), ("b", "shop", "c-2"), ("a", "lab", "c-2")] {
        let record = json!({"id": id, "task": KETTLE_TASK, "actions": [project], "outcome": true, "tags": {"customer": customer}});
        session.request_ok(json!({"op": "record", "project": project, "record": record}));
    }
    let search_ids = |project, filter| {
        get_ids(&env.run_json(&["--project", project, "search", KETTLE_TASK, "--filter", filter])["records"])
    };
    assert_eq!(search_ids("shop", "customer=c-2"), ["b"]);
    assert_eq!(search_ids("lab", "customer=c-2"), ["a"]);
    assert_eq!(search_ids("lab", "customer=c-1"), [""; 0]);
    assert_eq!(session.search_ids(KETTLE_TASK), ["good", "bad"]);
    env.run_command(&["--project", "lab", "show", "b"]).assert_failure(2, &["no run or record"]);
}

#[test]
fn mode_sampling_is_reproducible_with_seed_and_limited_to_configured_modes() {
    let sample_modes = |config: &str| {
        let mut env = TestEnvironment::with_sample_records();
        let mut session = env.set_config(config).start_jsonl();
        let sample_mode =
            |_| as_text(&session.request_ok(json!({"op": "begin", "task": KETTLE_TASK}))["mode"]).to_owned();
        (0..24).map(sample_mode).collect::<Vec<_>>()
    };
    let seeded = sample_modes("[selector]\nseed = 5");
    assert_eq!(seeded, sample_modes("[selector]\nseed = 5"));
    assert_ne!(seeded, sample_modes("[selector]\nseed = 6"));
    assert_eq!(sample_modes("[selector]\nmodes = [\"corrective\"]"), ["corrective"; 24]);
}

#[test]
fn large_record_is_stored_in_full_and_truncated_in_prompt() {
    let env = TestEnvironment::new();
    let steps: Vec<_> = (0..2500)
        .map(|i| json!({"action": format!("read page {i}"), "observation": "lorem ipsum ".repeat(170)}))
        .collect();
    env.import_records(&[json!({"id": "long", "task": KETTLE_TASK, "actions": steps, "outcome": true})]);
    let begin_response = env.run_json(&["begin", KETTLE_TASK, "--mode", "imitation"]);
    assert_eq!(begin_response["records"][0]["actions"], json!(steps));
    assert!(as_text(&begin_response["prompt"]).chars().count() <= 9000);
    assert_eq!(begin_response["shortened"]["records"], json!(["long"]));
}

#[test]
fn outcome_with_same_status_keeps_check_detail_and_advances_time() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "r"]);
    env.run_ok(&[
        "finish",
        "r",
        "--action",
        "x",
        "--outcome",
        "failure",
        "--detail",
        "2 tests fail",
        "--at",
        "2026-05-02",
    ]);
    let report_outcome = |arguments: &[&str]| env.run_json(&[&["outcome", "r"], arguments].concat());
    assert!(as_text(&report_outcome(&["success", "--at", "2026-05-01"])["warning"]).contains("ignored"));
    let corrected =
        report_outcome(&["failure", "--source", "human", "--correction", "y", "--at", "2026-05-03"]);
    assert_eq!(
        corrected["outcome"],
        json!({"status": "failure", "detail": "2 tests fail", "source": "human"})
    );
    report_outcome(&["failure", "--source", "human", "--at", "2026-05-05"]);
    assert_eq!(report_outcome(&["success", "--at", "2026-05-04"])["outcome"]["status"], "failure");
}

#[test]
fn aborted_run_is_served_and_immutable_only_after_outcome() {
    let env = TestEnvironment::new();
    let mut session = env.start_jsonl();
    let build_aborted_finish =
        |action| json!({"op": "finish", "run": "r", "actions": [action], "broke_off": true});
    session.request_ok(json!({"op": "begin", "task": KETTLE_TASK, "run": "r"}));
    session.request_ok(build_aborted_finish("exchange it"));
    assert!(session.search_ids(KETTLE_TASK).is_empty());
    session.request_ok(json!({"op": "outcome", "run": "r", "outcome": true}));
    session.send_line(build_aborted_finish("delete the account"));
    assert_eq!(session.receive()["error"]["code"], "conflict");
    assert_eq!(session.search_ids(KETTLE_TASK), ["r"]);
}
