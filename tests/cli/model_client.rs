//! Tests of the chat model client, against a mock server that injects errors.

use std::{thread, time::Duration};

use serde_json::json;

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text, count_trials, get_ids},
    mock_model::{HINT_MARKER, MockRequest, MockResponse, MockServer, start_disconnecting_server},
};

fn create_environment_with_model(
    handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static,
) -> (TestEnvironment, MockServer) {
    let mut env = TestEnvironment::with_sample_records();
    let server = MockServer::for_environment(&mut env, handler);
    (env, server)
}

#[test]
fn hint_costs_one_call_and_reaches_solver() {
    let (env, server) = create_environment_with_model(MockResponse::from_request);
    for (mode, call_count) in [("none", 1), ("imitation", 2), ("strategic", 2), ("corrective", 2)] {
        let response = env.run_json(&["run-task", KETTLE_TASK, "--mode", mode]);
        assert_eq!(
            response["usage"],
            json!({"calls": call_count, "prompt_tokens": 100 * call_count, "completion_tokens": 10 * call_count})
        );
        assert_eq!(
            (&response["mode"], &response["answer"]),
            (&json!(mode), &json!("exchange under warranty"))
        );
        assert_eq!(server.requests().last().unwrap().user_prompt().contains(HINT_MARKER), mode != "none");
    }
    assert_eq!((env.run_json(&["stats"])["calls"].as_u64(), server.requests().len()), (Some(7), 7));
}

#[test]
fn request_is_sent_only_with_configured_model_and_key_is_optional() {
    let (server, mut env) =
        (MockServer::new(MockResponse::from_request), TestEnvironment::with_sample_records());
    env.set_variable("OPENAI_BASE_URL", &server.url);
    env.run_ok(&["run-task", KETTLE_TASK, "--mode", "none", "--model", "m"]);
    env.set_variable("OPENAI_API_KEY", "key-1\n").run_ok(&["run-task", KETTLE_TASK, "--mode", "imitation"]);
    env.run_ok(&["run-task", KETTLE_TASK, "--mode", "none", "--model", "m"]);
    let heads: Vec<_> = server.requests().into_iter().map(|request| request.head).collect();
    assert!(
        heads.len() == 2 && !heads[0].contains("authorization") && heads[1].contains("bearer key-1\r"),
        "{heads:?}"
    );
    TestEnvironment::new()
        .set_variable("OPENAI_API_KEY", "key-1")
        .run_command(&["run-task", KETTLE_TASK, "--model", "m"])
        .assert_failure(2, &["--base-url"]);
}

#[test]
fn transient_errors_are_retried_up_to_limit() {
    let unavailable = || MockResponse::new(503, json!({"error": {"code": 503, "message": "loading"}}));
    let (env, _) = create_environment_with_model(move |request| {
        if request.index < 2 { unavailable() } else { MockResponse::from_request(request) }
    });
    assert_eq!(env.run_json(&["run-task", KETTLE_TASK, "--mode", "none"])["usage"]["calls"], 3);

    let rate_limited =
        || MockResponse { headers: "retry-after: 86400\r\n".into(), ..MockResponse::new(429, "") };
    let unauthorized = || MockResponse::new(401, "");
    for (reply, phrase, attempt_count) in [
        (unavailable as fn() -> MockResponse, "503", 3),
        (rate_limited, "429", 1),
        (unauthorized, "API key", 1),
    ] {
        let (env, server) = create_environment_with_model(move |_| reply());
        env.run_command(&["run-task", KETTLE_TASK, "--mode", "none"]).assert_failure(3, &[phrase]);
        assert_eq!(server.requests().len(), attempt_count);
    }
}

#[test]
fn unresponsive_server_times_out() {
    let (mut env, _) = create_environment_with_model(|request| {
        thread::sleep(Duration::from_secs(600));
        MockResponse::from_request(request)
    });
    env.set_config("[model]\ntimeout_seconds = 1")
        .run_command(&["run-task", KETTLE_TASK, "--mode", "none"])
        .assert_failure(3, &["in time"]);
}

#[test]
fn redirect_is_not_followed() {
    let redirect_target = MockServer::new(MockResponse::from_request);
    let location = format!("location: {}/chat/completions\r\n", redirect_target.url);
    let (env, _) = create_environment_with_model(move |_| MockResponse {
        headers: location.clone(),
        ..MockResponse::new(307, "")
    });
    env.run_command(&["run-task", KETTLE_TASK, "--mode", "none"]).assert_failure(3, &["redirects"]);
    assert!(redirect_target.requests().is_empty());
}

#[test]
fn unreachable_model_serves_records_only_and_adds_no_trial() {
    let mut env = TestEnvironment::with_sample_records();
    env.set_config("[selector]\nmodes = [\"imitation\", \"strategic\"]\n[model]\nretries = 0");
    env.set_variable("AFRESH_MODEL", "m")
        .set_variable("AFRESH_BASE_URL", start_disconnecting_server().replace("//", "//user:hunter2@"));
    let begin_response = env.run_json(&["begin", KETTLE_TASK, "--run", "r"]);
    assert_eq!((&begin_response["mode"], get_ids(&begin_response["records"]).len()), (&json!("none"), 2));
    assert!(
        as_text(&begin_response["warning"]).contains("cannot be reached")
            && !as_text(&begin_response["warning"]).contains("hunter2")
    );
    env.run_ok(&["finish", "r", "--action", "x", "--outcome", "success"]);
    env.run_command(&["run-task", KETTLE_TASK, "--check", "false"]).assert_failure(3, &["cannot be reached"]);
    let stats = env.run_json(&["stats"]);
    assert_eq!((count_trials(&stats), &stats["failures"], &stats["awaiting"]), (0, &json!(1), &json!(1)));
}

#[test]
fn reasoning_gets_larger_token_limit_and_is_removed() {
    let (env, _) = create_environment_with_model(|request| match request.body["max_tokens"].as_u64() {
        Some(..2000) => MockResponse::new(
            200,
            json!({"choices": [{"message": {"content": null}, "finish_reason": "length"}]}),
        ),
        _ => MockResponse::new(
            200,
            json!({"choices": [{"finish_reason": "odd", "message": {
            "reasoning_content": "private musing", "content": "private musing</think>\n\nexchange"}}]}),
        ),
    });
    assert_eq!(env.run_json(&["run-task", KETTLE_TASK, "--mode", "none"])["answer"], "exchange");
    assert!(env.find_files_containing("", "private musing").is_empty());
}

#[test]
fn rejected_max_tokens_is_retried_as_max_completion_tokens() {
    let (env, _) =
        create_environment_with_model(|request| match request.body["max_completion_tokens"].is_null() {
            true => {
                MockResponse::new(400, json!({"error": {"message": "Use 'max_completion_tokens' instead."}}))
            }
            false => MockResponse::from_request(request),
        });
    assert_eq!(env.run_json(&["run-task", KETTLE_TASK, "--mode", "imitation"])["usage"]["calls"], 3);
}

#[test]
fn context_overflow_is_retried_with_fewer_records() {
    let count_records = |request: &MockRequest| request.user_prompt().matches("<afresh-record ").count();
    let (env, server) = create_environment_with_model(move |request| match count_records(request) {
        2.. => MockResponse::new(
            400,
            json!({"error": {"code": 400, "message": "the request exceeds the available context size"}}),
        ),
        _ => MockResponse::from_request(request),
    });
    env.run_ok(&["run-task", KETTLE_TASK, "--mode", "none"]);
    assert_eq!(server.requests().iter().map(count_records).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn citation_of_record_not_in_prompt_is_removed() {
    let tip = json!({"kind": "strategy", "trigger": "a leak", "steps": ["exchange"], "sources": ["good", "other", "made-up"]});
    let (env, _) = create_environment_with_model(move |_| {
        MockResponse::from_content(&json!({ "tips": [tip] }).to_string())
    });
    assert_eq!(
        env.run_json(&["begin", KETTLE_TASK, "--mode", "imitation"])["tips"][0]["sources"],
        json!(["good"])
    );
}

#[test]
fn empty_list_of_tips_is_not_a_failed_call() {
    let (env, _) = create_environment_with_model(|_| MockResponse::from_content(r#"{"tips": []}"#));
    let response = env.run_json(&["begin", KETTLE_TASK, "--mode", "imitation"]);
    assert_eq!(json!([response["mode"], response["chosen"]]), json!(["none", "only_option"]));
}

#[test]
fn template_override_is_used_and_unknown_name_is_rejected() {
    let (mut env, server) = create_environment_with_model(MockResponse::from_request);
    env.write_file("prompts/answer.j2", "Answer in verse.");
    env.set_config("[hint]\ntemplates = \"prompts\"").run_ok(&["run-task", KETTLE_TASK, "--mode", "none"]);
    assert_eq!(server.requests()[0].system_prompt(), "Answer in verse.");
    env.write_file("prompts/anser.j2", "");
    env.run_command(&["begin", KETTLE_TASK]).assert_failure(2, &["anser.j2"]);
}

#[test]
fn pick_costs_second_call_included_in_penalty() {
    let (mut env, server) = create_environment_with_model(|request| {
        if request.is_hint_request() {
            MockResponse::from_request(request)
        } else {
            MockResponse::from_content(r#"["good"]"#)
        }
    });
    env.set_config("[model]\npick = true");
    let begin_response = env.run_json(&["begin", KETTLE_TASK, "--mode", "imitation"]);
    assert_eq!(
        (&begin_response["usage"]["calls"], get_ids(&begin_response["records"]).len()),
        (&json!(2), 2)
    );
    assert!(!server.requests()[1].user_prompt().contains("drips"));
    assert_eq!(env.run_json(&["explain", KETTLE_TASK])["modes"][1]["penalty"], 0.04);
}

#[test]
fn self_judged_outcome_stores_only_status_and_adds_no_trial() {
    let (mut env, _) = create_environment_with_model(|_| {
        MockResponse::from_content("It went splendidly.\nVerdict: success")
    });
    env.set_config("[model]\njudge = true").run_ok(&["begin", KETTLE_TASK, "--run", "r"]);
    let finish_response = env.run_json(&["finish", "r", "--action", "exchange"]);
    assert_eq!(
        (&finish_response["outcome"], &finish_response["trial"]),
        (&json!({"status": "success", "source": "self"}), &json!(false))
    );
    assert!(env.find_files_containing("", "splendidly").is_empty());
    for command in
        [&["show", "r"][..], &["list"], &["search", KETTLE_TASK], &["begin", KETTLE_TASK, "--mode", "none"]]
    {
        assert!(env.run_ok(command).contains("self-judged"), "{command:?}");
    }
    env.run_ok(&["outcome", "r", "failure"]);
    assert_eq!(env.run_json(&["outcome", "r", "--judge"])["outcome"]["status"], "failure");
}

#[test]
fn answer_truncated_by_token_limit_is_not_failure() {
    let (env, _) = create_environment_with_model(|_| {
        MockResponse::new(
            200,
            json!({"choices": [{"message": {"content": "ask for a"}, "finish_reason": "length"}]}),
        )
    });
    env.run_command(&["run-task", KETTLE_TASK, "--mode", "none", "--check", "false"])
        .assert_failure(3, &["max_tokens"]);
    assert_eq!(env.run_json(&["stats"])["failures"], 1);
    assert!(
        as_text(&env.run_json(&["run-task", KETTLE_TASK, "--mode", "none"])["warning"]).contains("cut short")
    );
}

#[test]
fn error_is_retryable_only_if_transient() {
    for (status, retryable) in [(503, true), (401, false)] {
        let (mut env, _) = create_environment_with_model(move |_| MockResponse::new(status, ""));
        let request = json!({"op": "run-task", "task": KETTLE_TASK, "mode": "none", "run": "r7"});
        let error =
            env.set_config("[model]\nretries = 0").start_jsonl().send_request(request)["error"].clone();
        assert!(error["retryable"] == retryable && as_text(&error["message"]).contains("r7"), "{error}");
    }
}
