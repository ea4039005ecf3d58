//! Tests of retrieving segments: step ranges from runs of otherwise unrelated tasks.

use serde_json::{Value, json};

use crate::{
    harness::{TestEnvironment, as_text},
    mock_model::{HINT_MARKER, MockResponse, MockServer},
};

const RATE_LIMIT_ERROR: &str = "Error: rate limit exceeded, slow down";
const AVATAR_TASK: &str = "Log in and change my avatar";

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.import_records(&[json!({
        "id": "export", "task": "Export last month's invoices to a spreadsheet", "outcome": "success",
        "tags": {"team": "books"}, "paths": ["billing/export.py"], "conditions": {"api": 2},
        "actions": [
            "read_secret(portal)", "login(user=ada)", "select_account(main)", "list_invoices(page=1)",
            {"action": "list_invoices(page=2)", "observation": RATE_LIMIT_ERROR}, "sleep 30", "list_invoices(page=2)"]})]);
    env
}

fn get_segment_starts(reply: &Value) -> Vec<u64> {
    reply["parts"].as_array().unwrap().iter().map(|segment| segment["first_step"].as_u64().unwrap()).collect()
}

#[test]
fn login_segment_is_served_to_different_task_but_not_unrelated_task() {
    let env = create_environment();
    let begin_response = env.run_json(&["begin", AVATAR_TASK]);
    assert_eq!((get_segment_starts(&begin_response), &begin_response["records"]), (vec![0], &json!([])));
    assert!(
        as_text(&begin_response["prompt"]).contains("login(user=ada)")
            && !as_text(&begin_response["prompt"]).contains("sleep")
    );
    assert!(env.run_ok(&["trace", "export"]).contains(as_text(&begin_response["run"])));
    assert!(get_segment_starts(&env.run_json(&["search", "What is the speed limit in France?"])).is_empty());
}

#[test]
fn error_in_task_or_context_retrieves_recovery_segment_and_tip() {
    let env = create_environment();
    assert_eq!(get_segment_starts(&env.run_json(&["search", RATE_LIMIT_ERROR])), [4]);
    let begin_response =
        env.run_json(&["begin", "Tag all photos", "--context", RATE_LIMIT_ERROR, "--mode", "corrective"]);
    let tip = &begin_response["tips"][0];
    assert_eq!(json!([tip["kind"], tip["sources"]]), json!(["recovery", ["export"]]));
    assert!(
        as_text(&tip["trigger"]).contains("rate limit") && as_text(&tip["steps"][0]).starts_with("sleep")
    );
}

#[test]
fn segment_is_excluded_by_filter_path_condition_retraction_or_time() {
    let env = TestEnvironment::new();
    let early_response = env.run_json(&["begin", AVATAR_TASK, "--run", "early"]);
    env.run_with_stdin(&["import", "-"], &create_environment().export()).assert_success();
    assert_eq!(env.run_json(&["begin", AVATAR_TASK, "--run", "early"])["parts"], early_response["parts"]);
    let count_segments = |extra_arguments: &[&str]| {
        get_segment_starts(&env.run_json(&[&["search", RATE_LIMIT_ERROR], extra_arguments].concat())).len()
    };
    assert_eq!(
        count_segments(&["--filter", "team=books", "--path", "billing/export.py", "--condition", "api=2"]),
        1
    );
    for extra_arguments in [["--filter", "team=web"], ["--path", "web/app.js"], ["--condition", "api=3"]] {
        assert_eq!(count_segments(&extra_arguments), 0, "{extra_arguments:?}");
    }
    env.run_ok(&["retract", "export"]);
    assert_eq!(count_segments(&[]), 0);
}

#[test]
fn hint_generated_from_segment_is_not_stored() {
    let mut env = create_environment();
    let server = MockServer::for_environment(&mut env, MockResponse::from_request);
    assert!(
        as_text(&env.run_json(&["begin", RATE_LIMIT_ERROR, "--mode", "corrective"])["hint"])
            .contains(HINT_MARKER)
    );
    assert!(server.requests()[0].user_prompt().contains("<afresh-part record=\"export\""));
    assert!(env.find_files_containing("", HINT_MARKER).is_empty());
}
