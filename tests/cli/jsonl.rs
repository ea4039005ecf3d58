//! Tests of the JSON-lines protocol.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text},
    mock_model::{MockResponse, MockServer},
};

#[test]
fn invalid_line_returns_error_and_session_continues() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    for (line, code, phrase) in [
        ("{not json", "invalid", "not valid JSON"),
        ("[1]", "invalid", "must be an object"),
        (r#"{"task": "x"}"#, "invalid", "needs `op`"),
        (r#"{"op": "serch", "task": "x"}"#, "invalid", r#"did you mean "search""#),
        (r#"{"op": "begin", "task": " "}"#, "invalid", "task is empty"),
        (r#"{"op": "begin", "task": "x", "filtre": {}}"#, "invalid", "unknown field `filtre`"),
        (r#"{"op": "begin", "task": "x", "at": "yesterday"}"#, "invalid", "`at`"),
        (r#"{"op": "run-task", "task": "x", "check": "true"}"#, "invalid", "unknown field `check`"),
        (r#"{"op": "outcome", "run": "good", "outcome": "sucess"}"#, "invalid", r#"did you mean "success""#),
        (r#"{"op": "outcome", "run": "good"}"#, "invalid", "missing field `outcome`"),
        (
            r#"{"op": "outcome", "run": "good", "outcome": {"status": "success", "score": 7}}"#,
            "invalid",
            "0 to 1",
        ),
        (r#"{"op": "finish", "run": "nope", "actions": []}"#, "not_found", "nope"),
        (r#"{"op": "stats", "project": ""}"#, "invalid", "project is empty"),
        (
            r#"{"op": "record", "project": "a", "record": {"project": "b", "task": "x"}}"#,
            "invalid",
            "different projects",
        ),
        (&"[".repeat(100_000), "invalid", "recursion limit"),
    ] {
        session.send_line(line);
        let error = session.receive()["error"].clone();
        assert!(
            error["code"] == code
                && as_text(&error["message"]).contains(phrase)
                && error["retryable"] == false,
            "{error}"
        );
    }
    session.send_line("\r\n\u{feff}{\"op\": \"stats\", \"id\": [1, \"a\"], \"project\": null}\r");
    let reply = session.receive();
    assert_eq!((&reply["id"], &reply["records"]), (&json!([1, "a"]), &json!(3)));
    assert_eq!(session.send_request(json!({"op": "nope", "id": 7}))["id"], 7);
}

#[test]
fn slow_model_call_blocks_only_dependent_requests() {
    let (mut env, gate) = (TestEnvironment::with_sample_records(), Arc::new(OnceLock::<()>::new()));
    let gate_clone = Arc::clone(&gate);
    let _server = MockServer::for_environment(&mut env, move |request| {
        if request.user_prompt().contains("slowly") {
            gate_clone.wait();
        }
        MockResponse::from_request(request)
    });
    let mut session = env.start_jsonl();
    let slow_task = format!("{KETTLE_TASK}, slowly");
    session
        .send_line(json!({"id": "slow", "op": "begin", "run": "r", "task": slow_task, "mode": "imitation"}));
    session.send_line(json!({"id": "follows", "op": "finish", "run": "r", "actions": ["x"]}));
    session.send_line(json!({"op": "begin", "task": slow_task, "mode": "imitation"}));
    session.send_line(json!({"op": "stats"}));
    assert_eq!(
        session
            .request_ok(json!({"id": "quick", "op": "run-task", "task": KETTLE_TASK, "mode": "imitation"}))["id"],
        "quick"
    );
    assert_eq!(
        session.request_ok(json!({"id": "search", "op": "search", "task": KETTLE_TASK}))["id"],
        "search"
    );

    gate.get_or_init(|| ());
    let replies: Vec<_> = (0..4).map(|_| session.receive()).collect();
    assert!(replies.iter().all(|reply| reply["ok"] == true));
    let (with_id, without_id): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply["id"].is_string());
    assert_eq!([&with_id[0]["id"], &with_id[1]["id"]], ["slow", "follows"]);
    assert!(without_id[0]["hint"].is_string() && without_id[1]["modes"].is_object());
}

#[test]
fn all_requests_are_answered_before_exit() {
    let mut env = TestEnvironment::with_sample_records();
    let _server = MockServer::for_environment(&mut env, MockResponse::from_request);
    let requests = (0..150).flat_map(|i| {
        [
            json!({"id": 2 * i, "op": "begin", "run": i, "task": KETTLE_TASK}),
            json!({"id": 2 * i + 1, "op": "finish", "run": i, "actions": ["exchange"], "outcome": true}),
        ]
    });
    let output = env
        .run_with_stdin(&["jsonl"], &requests.map(|request| format!("{request}\n")).collect::<String>())
        .assert_success();
    let replies: Vec<Value> = output.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut reply_ids: Vec<_> = replies
        .iter()
        .filter(|reply| reply["ok"] == true)
        .map(|reply| reply["id"].as_u64().unwrap())
        .collect();
    reply_ids.sort_unstable();
    assert_eq!(reply_ids, Vec::from_iter(0..300));
    assert_eq!(env.run_json(&["stats"])["records"], 153);
}
