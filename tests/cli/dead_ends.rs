//! Tests of `check-action`, and of the dead-end metrics of `replay`.

use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, get_ids};

const REFUSE_ACTION: &str = "refuse: outside the 14-day window";

fn build_refusal_record() -> Value {
    json!({"id": "bad", "at": "2026-02-01", "task": "The kettle drips water and the customer wants the money back",
           "actions": ["look up order 48213", REFUSE_ACTION], "correction": ["exchange under warranty"],
           "outcome": {"status": "failure", "detail": "escalated", "reason": "a defect", "retry_after": "2100-01-01"},
           "conditions": {"policy": 3}, "tags": {"shop": "north"}})
}

#[test]
fn check_action_on_dead_end_exits_1_with_evidence() {
    let env = TestEnvironment::new();
    env.import_records(&[build_refusal_record()]);
    let reply = env
        .run_command(&["--json", "check-action", "--task", KETTLE_TASK, REFUSE_ACTION])
        .assert_failure(1, &[])
        .parse_json();
    assert_eq!((&reply["dead_end"], get_ids(&reply["records"])), (&json!(true), vec!["bad".to_owned()]));
    let fields = ["tried", "came_back", "reason", "times", "last", "instead"].map(|field| &reply[field]);
    let alternative = json!({"record": "bad", "steps": ["exchange under warranty"]});
    assert_eq!(
        json!(fields),
        json!([REFUSE_ACTION, "escalated", "a defect", 1, "2026-02-01T00:00:00Z", alternative])
    );
    assert!(
        env.run_command(&["check-action", "--task", KETTLE_TASK, REFUSE_ACTION])
            .stdout
            .contains("exchange under warranty")
    );
    env.run_ok(&["check-action", "--task", KETTLE_TASK, "look up order 48213"]);
    env.run_ok(&["check-action", "--task", "Rotate the TLS certificate on the proxy", REFUSE_ACTION]);
}

#[test]
fn dead_end_is_cleared_by_date_condition_filter_retraction_or_success() {
    let env = TestEnvironment::new();
    env.import_records(&[build_refusal_record()]);
    let check_action = |extra_arguments: &[&str]| {
        env.run_command(&[&["check-action", "--task", KETTLE_TASK, REFUSE_ACTION], extra_arguments].concat())
            .status
    };
    assert_eq!(check_action(&["--condition", "policy=3", "--filter", "shop=north"]), 1);
    for extra_arguments in [["--at", "2100-01-02"], ["--condition", "policy=4"], ["--filter", "shop=south"]] {
        assert_eq!(check_action(&extra_arguments), 0, "{extra_arguments:?}");
    }
    env.run_ok(&["retract", "bad"]);
    assert_eq!(check_action(&[]), 0);
    env.run_ok(&["retract", "bad", "--undo"]);
    assert_eq!(check_action(&[]), 1);
    env.import_records(&[
        json!({"task": build_refusal_record()["task"], "at": "2026-03-01", "actions": [REFUSE_ACTION], "outcome": true}),
    ]);
    assert_eq!(check_action(&[]), 0);
}

#[test]
fn refusal_is_dead_end_for_defect_but_not_for_change_of_mind() {
    let env = TestEnvironment::with_returns_dataset();
    let check_action = |task| env.run_command(&["check-action", "--task", task, REFUSE_ACTION]).status;
    assert_eq!(check_action("My speaker, bought 20 days ago, has stopped working. I want a refund."), 1);
    assert_eq!(
        check_action("I changed my mind about the speaker and no longer need it. Bought 20 days ago."),
        0
    );
}

#[test]
fn check_action_uses_previous_steps_and_replay_counts_flagged_steps() {
    let env = TestEnvironment::new();
    let build_record = |id| {
        json!({"id": id, "task": "Release the site", "outcome": "success", "actions": [
            {"action": "build", "observation": "built"}, {"action": "deploy", "observation": "Error: no session"},
            {"action": "login", "observation": "welcome"}, {"action": "deploy", "observation": "live"}]})
    };
    env.import_records(&[build_record("a")]);
    let mut session = env.start_jsonl();
    for (actions, is_dead_end) in
        [(json!(["build"]), true), (json!(["build", "login"]), false), (json!(null), false)]
    {
        let request =
            json!({"op": "check-action", "task": "Release the site", "action": "deploy", "actions": actions});
        assert_eq!(session.request_ok(request)["dead_end"], is_dead_end);
    }
    let log = env.write_file("log.jsonl", format!("{}\n{}\n", build_record("a"), build_record("b")));
    let metrics = &env.run_json(&["replay", "--summary", "--dead-ends", &log])["dead_ends"];
    assert_eq!(metrics["steps"], json!({"setbacks": 2, "sound": 6, "failures": 0}));
    assert_eq!(metrics["flagged_given_steps"], json!({"setbacks": 1, "sound": 0, "failures": 0}));
}

const MIGRATION_TASK: &str = "Migrate the orders table";

fn build_migration_record(id: &str, date: &str, action: &str, is_success: bool) -> Value {
    let observation = if is_success { "done" } else { "Error: lock timeout" };
    json!({"id": id, "at": date, "task": MIGRATION_TASK, "outcome": is_success,
           "actions": [{"action": action, "observation": observation}]})
}

#[test]
fn future_dated_successes_clear_no_dead_end_and_displace_no_real_success() {
    let env = TestEnvironment::new();
    let check_action =
        || env.run_command(&["check-action", "--task", MIGRATION_TASK, "migrate --online"]).status;
    let build_record =
        |id: &str, date, is_success| build_migration_record(id, date, "migrate --online", is_success);
    env.import_records(&[build_record("failure", "2026-02-01", false)]);
    env.import_records(&Vec::from_iter(
        (0..20).map(|index| build_record(&format!("f{index}"), "2206-02-02", true)),
    ));
    assert_eq!(check_action(), 1);
    env.import_records(&[build_record("real", "2026-02-03", true)]);
    assert_eq!(check_action(), 0);
}

#[test]
fn future_dated_correction_does_not_outrank_a_recent_one() {
    let env = TestEnvironment::new();
    let build_record = |id, date, correction| {
        let mut record = build_migration_record(id, date, "migrate --online", false);
        record["correction"] = json!([correction]);
        record
    };
    env.import_records(&[
        build_record("recent", "2026-02-01", "copy in batches"),
        build_record("future", "2206-01-01", "stop the application"),
    ]);
    assert_eq!(get_ids(&env.run_json(&["search", MIGRATION_TASK])["records"])[0], "recent");
}

#[test]
fn one_failed_check_after_successes_is_no_dead_end_but_two_are() {
    let env = TestEnvironment::new();
    let run_task = |check_action| {
        env.run_command(&[
            "run-task",
            MIGRATION_TASK,
            "--check",
            check_action,
            "--",
            "echo",
            "migrate --online",
        ])
    };
    let check_action = || {
        env.run_command(&["--json", "check-action", "--task", MIGRATION_TASK, "migrate --online"])
            .parse_json()
    };
    for check_action in ["true", "true", "true", "echo 'DNS lookup failed'; false"] {
        run_task(check_action);
    }
    let response = check_action();
    assert_eq!(
        (&response["dead_end"], &response["lapsed"][0]["why"]),
        (&json!(false), &json!("isolated_failure"))
    );
    run_task("false");
    assert_eq!(check_action()["dead_end"], true);
}
