//! Tests of the chat completions proxy.

use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids},
    http_harness::{HeaderPairs, HttpResponse, ServerProcess},
    mock_model::{HINT_MARKER, MockRequest, MockResponse, MockServer},
};

pub fn post_chat(server: &ServerProcess, headers: HeaderPairs, messages: &[Value]) -> HttpResponse {
    server.send_post("/v1/chat/completions", headers, json!({"model": "theirs", "messages": messages}))
}

pub fn build_message(role: &str, content: &str) -> Value {
    json!({"role": role, "content": content})
}

/// Starts a proxy whose mock model returns a marked hint for hint requests, and calls `handler` for all
/// others.
fn start_proxy(
    handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static,
) -> (TestEnvironment, MockServer, ServerProcess) {
    let mut env = TestEnvironment::with_sample_records();
    env.set_config("[selector]\nmodes = [\"imitation\", \"corrective\"]");
    let model = MockServer::for_environment(&mut env, move |request| {
        if request.is_hint_request() { MockResponse::from_request(request) } else { handler(request) }
    });
    let server = env.start_server(&[]);
    (env, model, server)
}

fn get_actions(env: &TestEnvironment, run: &str) -> Value {
    env.run_json(&["show", run])["record"]["actions"].clone()
}

#[test]
fn conversation_keeps_one_run_and_mode_and_is_stored_without_reasoning() {
    let call = json!({"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": "{\"order\": 7}"}});
    let first_message = json!({"role": "assistant", "content": "Let me see", "reasoning_content": "pondering", "tool_calls": [call]});
    let reply =
        json!({"choices": [{"message": first_message}], "novel": [1.5, null], "usage": {"prompt_tokens": 7}});
    let upstream_reply = reply.clone();
    let (env, model, server) =
        start_proxy(move |request| match request.body["messages"].as_array().unwrap().len() {
            2 => MockResponse::new(200, &upstream_reply),
            _ => MockResponse::from_content("<think>pondering</think>I will exchange it"),
        });
    let mut history = vec![build_message("system", "You help customers"), build_message("user", KETTLE_TASK)];
    let request = json!({"model": "theirs", "messages": history, "novel": {"seed": u64::MAX}});
    let first_response = server
        .send_post("/v1/chat/completions", &[("authorization", "Bearer their-key")], &request)
        .assert_status(200);
    assert_eq!(first_response.body, reply.to_string());
    let mut upstream = model.requests().pop().unwrap();
    assert!(
        upstream.user_prompt().contains(HINT_MARKER)
            && upstream.user_prompt().ends_with(KETTLE_TASK)
            && upstream.head.contains("their-key")
    );
    upstream.body["messages"][1]["content"] = KETTLE_TASK.into();
    assert_eq!(upstream.body, request);

    let (run, mode) = (first_response.get_header("x-afresh-run"), first_response.get_header("x-afresh-mode"));
    history.push(
        json!({"role": "assistant", "content": null, "refusal": null, "tool_calls": first_message["tool_calls"]}),
    );
    history.push(json!({"role": "tool", "tool_call_id": "c1", "content": "bought in May"}));
    // Any server process can handle the next turn.
    let second_response = post_chat(&env.start_server(&[]), &[], &history).assert_status(200);
    assert_eq!(
        (second_response.get_header("x-afresh-run"), second_response.get_header("x-afresh-mode")),
        (run, mode)
    );
    assert!(model.requests().pop().unwrap().get_last_message().contains(HINT_MARKER));
    let steps = json!([{"action": "look_up({\"order\":7})", "observation": "bought in May"}, {"action": "I will exchange it"}]);
    assert_eq!(get_actions(&env, run), steps);

    let is_retrieved = || {
        get_ids(&server.call_ok("search", json!({"task": KETTLE_TASK}))["records"]).contains(&run.to_owned())
    };
    assert!(!is_retrieved());
    assert_eq!(server.call_ok("outcome", json!({"run": run, "outcome": true}))["trial"], true);
    assert!(is_retrieved());
    // An outcome does not cover later turns, so they are not stored.
    history.extend([build_message("assistant", "I will exchange it"), build_message("user", "Thanks")]);
    assert_eq!(post_chat(&server, &[], &history).get_header("x-afresh-run"), run);
    assert_eq!(get_actions(&env, run), steps);
    assert!(env.find_files_containing("", "pondering").is_empty());
}

#[test]
fn conversations_with_same_first_message_get_separate_runs() {
    let (env, _, server) = start_proxy(|_| MockResponse::from_content("How can I help?"));
    let get_run_id =
        |history: &[Value]| post_chat(&server, &[], history).get_header("x-afresh-run").to_owned();
    let mut first_turn_runs = [(); 2].map(|()| get_run_id(&[build_message("user", "Something is broken")]));
    let mut runs = ["kettle", "toaster"].map(|item| {
        let run = get_run_id(&[
            build_message("user", "Something is broken"),
            build_message("assistant", "How can I help?"),
            build_message("user", item),
        ]);
        assert_eq!(get_actions(&env, &run)[0]["observation"], item);
        run
    });
    first_turn_runs.sort();
    runs.sort();
    assert!(runs == first_turn_runs && runs[0] != runs[1]);
}

#[test]
fn named_run_survives_trimmed_history_and_stores_tags() {
    let (env, _, server) = start_proxy(|request| {
        MockResponse::from_content(&format!("reply to {}", request.body["messages"][0]["name"]))
    });
    let headers = [("x-afresh-run", "ticket-9"), ("x-afresh-tags", "customer=c-1, desk=north")];
    for (name, content) in [(1, KETTLE_TASK), (2, "It is the lid")] {
        let message = json!({"role": "user", "name": name, "content": [{"type": "text", "text": content}]});
        assert_eq!(post_chat(&server, &headers, &[message]).get_header("x-afresh-run"), "ticket-9");
    }
    let record = &env.run_json(&["show", "ticket-9"])["record"];
    assert_eq!(
        record["actions"],
        json!([{"action": "reply to 1", "observation": "It is the lid"}, {"action": "reply to 2"}])
    );
    assert_eq!(
        (as_text(&record["task"]), &record["tags"]),
        (KETTLE_TASK, &json!({"customer": "c-1", "desk": "north"}))
    );
    // Repeating the first message does not discard the steps recorded since.
    post_chat(&server, &headers, &[json!({"role": "user", "name": 3, "content": KETTLE_TASK})]);
    let steps = get_actions(&env, "ticket-9");
    assert_eq!(
        (as_text(&steps[1]["observation"]), as_text(&steps[2]["action"])),
        (KETTLE_TASK, "reply to 3")
    );
    post_chat(&server, &[("x-afresh-filter", "customer")], &[build_message("user", KETTLE_TASK)])
        .assert_status(400);
}

#[test]
fn sliding_window_loses_no_step_and_regenerated_reply_replaces_previous() {
    let (env, _, server) =
        start_proxy(|request| MockResponse::from_content(&format!("reply {}", request.index / 2)));
    let mut history = vec![build_message("user", KETTLE_TASK)];
    for turn in 0..4 {
        let window = [&history[..1], &history[history.len().saturating_sub(2).max(1)..]].concat();
        post_chat(&server, &[("x-afresh-run", "r")], &window);
        history.extend([
            build_message("assistant", &format!("reply {turn}")),
            build_message("user", &format!("answer {turn}")),
        ]);
    }
    post_chat(&server, &[("x-afresh-run", "r")], &history[..7]);
    let build_step =
        |turn| json!({"action": format!("reply {turn}"), "observation": format!("answer {turn}")});
    assert_eq!(
        get_actions(&env, "r"),
        json!([build_step(0), build_step(1), build_step(2), {"action": "reply 4"}])
    );
    server.call_ok("outcome", json!({"run": "r", "outcome": true}));
    server
        .send_post("/v1/finish", &[], json!({"run": "r", "actions": ["something else"]}))
        .assert_status(409);
}

#[test]
fn greeting_is_not_task_and_does_not_link_conversations() {
    let (env, _, server) = start_proxy(|request| {
        MockResponse::new(if request.user_prompt().ends_with(KETTLE_TASK) { 500 } else { 200 }, "{}")
    });
    assert!(
        !post_chat(&server, &[], &[build_message("user", "Hi there!")]).headers.contains_key("x-afresh-run")
    );
    let photo = json!({"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]});
    let messages = [
        build_message("user", "Hi, I need help"),
        build_message("assistant", "Yes?"),
        photo,
        build_message("assistant", "And?"),
        build_message("user", "It is bent"),
    ];
    assert_eq!(
        env.run_json(&["show", post_chat(&server, &[], &messages).get_header("x-afresh-run")])["run"]["task"],
        "It is bent"
    );
    for task in [KETTLE_TASK, "Close my account"] {
        let response = post_chat(
            &server,
            &[],
            &[build_message("assistant", "How can I help?"), build_message("user", task)],
        );
        assert_eq!(env.run_json(&["show", response.get_header("x-afresh-run")])["run"]["task"], task);
    }
}

#[test]
fn stream_is_forwarded_unchanged_and_reassembled_for_record() {
    let build_delta = |function: Value| json!({"tool_calls": [{"index": 0, "function": function}]});
    let deltas = [
        json!({"reasoning": "pondering"}),
        build_delta(json!({"name": "exchange"})),
        build_delta(json!({"arguments": "{\"it"})),
        build_delta(json!({"arguments": "em\": \"é\"}"})),
    ];
    let events: String = deltas
        .iter()
        .map(|delta| format!("data: {}\r\n\r\n", json!({"choices": [{"delta": delta}]})))
        .collect();
    let complete_stream = format!(": ping\n\n{events}data: [DONE]\n\n");
    let bodies = [events, complete_stream.clone()];
    let (env, _, server) = start_proxy(move |request| MockResponse {
        headers: "content-type: text/event-stream\r\n".to_owned(),
        ..MockResponse::new(200, &bodies[request.index / 2])
    });
    let [truncated_response, response] =
        [(); 2].map(|()| post_chat(&server, &[], &[build_message("user", KETTLE_TASK)]));
    assert_eq!(
        (&response.body, response.get_header("content-type")),
        (&complete_stream, "text/event-stream")
    );
    assert_eq!(truncated_response.get_header("x-afresh-run"), response.get_header("x-afresh-run"));
    assert_eq!(
        get_actions(&env, response.get_header("x-afresh-run")),
        json!([{"action": "exchange({\"item\":\"é\"})"}])
    );
}

#[test]
fn upstream_error_is_forwarded_unchanged_and_retry_reuses_run() {
    let (env, model, server) = start_proxy(|_| MockResponse {
        headers: "retry-after: 7\r\n".to_owned(),
        ..MockResponse::new(429, "slow down")
    });
    for _ in 0..3 {
        let response = post_chat(&server, &[], &[build_message("user", KETTLE_TASK)]).assert_status(429);
        assert_eq!((response.body.as_str(), response.get_header("retry-after")), ("slow down", "7"));
    }
    let stats = env.run_json(&["stats"]);
    assert_eq!((&stats["awaiting"], &stats["records"]), (&json!(1), &json!(3)));
    server.send_post("/v1/chat/completions", &[], json!({"messages": "none"})).assert_status(429);
    assert_eq!(model.requests().pop().unwrap().body, json!({"messages": "none"}));
}

#[test]
fn request_is_forwarded_without_afresh_key_when_memory_fails() {
    let mut env = TestEnvironment::with_sample_records();
    let model = MockServer::for_environment(&mut env, |_| MockResponse::from_content("hello"));
    let key = format!("Bearer {}", env.create_api_key("bot", &[]));
    let assert_passthrough = |server: &ServerProcess| {
        let response = post_chat(server, &[("authorization", &key)], &[build_message("user", KETTLE_TASK)])
            .assert_status(200);
        let upstream = model.requests().into_iter().rfind(|request| !request.is_hint_request()).unwrap();
        assert_eq!(upstream.body["messages"], json!([build_message("user", KETTLE_TASK)]));
        assert!(!response.headers.contains_key("x-afresh-run") && !upstream.head.contains("authorization"));
        post_chat(server, &[], &[build_message("user", KETTLE_TASK)]).assert_status(401);
    };
    let server = env.start_server(&["--memory-timeout", "0.3", "--max-requests", "2"]);
    env.with_store_locked(|| (0..4).for_each(|_| assert_passthrough(&server)));
    env.set_config(&format!(
        "[embedder]\nname = \"gone\"\nbase_url = \"{}\"",
        crate::mock_model::start_disconnecting_server()
    ));
    assert_passthrough(&env.start_server(&[]));
}

#[test]
fn later_turn_adds_tags_and_other_customer_bypasses_run() {
    let (env, _, server) = start_proxy(|_| MockResponse::from_content("noted"));
    let send_turn = |tags, content| {
        post_chat(
            &server,
            &[("x-afresh-run", "t"), ("x-afresh-tags", tags)],
            &[build_message("user", content)],
        )
    };
    send_turn("desk=north", KETTLE_TASK);
    send_turn("customer=c-1", "I am Ann");
    assert_eq!(
        send_turn("customer=c-2", "I am Bo").assert_status(200).get_header("x-afresh-bypassed"),
        "409"
    );
    server.call_ok("finish", json!({"run": "t", "actions": []}));
    send_turn("customer=c-1", KETTLE_TASK);
    assert_eq!(
        get_actions(&env, "t"),
        json!([{"action": "noted", "observation": "I am Ann"}, {"action": "noted"}])
    );
    assert_eq!(env.run_json(&["forget", "--yes", "--tag", "customer=c-1"])["records"], json!(["t"]));
}

#[test]
fn streamed_tool_calls_with_repeated_index_or_name_stay_separate() {
    let build_event = |id, name, arguments| {
        let call = json!({"index": 0, "id": id, "function": {"name": name, "arguments": arguments}});
        format!("data: {}\n\n", json!({"choices": [{"delta": {"tool_calls": [call]}}]}))
    };
    let events =
        [build_event("a", "look", "{"), build_event("a", "look", "}"), build_event("b", "refund", "{}")]
            .concat();
    let (env, _, server) = start_proxy(move |_| MockResponse::new(200, format!("{events}data: [DONE]\n\n")));
    let response = post_chat(&server, &[], &[build_message("user", KETTLE_TASK)]);
    assert_eq!(
        get_actions(&env, response.get_header("x-afresh-run")),
        json!([{"action": "look({})"}, {"action": "refund({})"}])
    );
}

#[test]
fn reply_with_copied_placeholder_is_flagged() {
    let (env, model, server) =
        start_proxy(|_| MockResponse::from_content("Dear Ms [name], we will exchange it."));
    let task = "The lid of my blender cracked";
    env.import_records(&[json!({"task": task, "actions": ["Dear Ms Sandqvist,\n\nWe will exchange it."], "outcome": "success"})]);
    assert_eq!(
        post_chat(&server, &[], &[build_message("user", task)])
            .assert_status(200)
            .get_header("x-afresh-incomplete"),
        "true"
    );
    assert!(model.requests().pop().unwrap().body.to_string().contains("never the placeholder"));
    let own_placeholder =
        post_chat(&server, &[], &[build_message("user", &format!("{task}. Sign it [name]."))])
            .assert_status(200);
    assert!(!own_placeholder.headers.contains_key("x-afresh-incomplete"));
}

#[test]
fn conversation_that_resembles_a_benchmark_is_stored_verbatim() {
    let (env, _model, server) = start_proxy(|_| MockResponse::from_content("reset"));
    let task = "My terminal prints ###STOP### in a loop.\nYour task is to: clear it";
    let response = post_chat(&server, &[], &[build_message("user", task)]).assert_status(200);
    let record = &env.run_json(&["show", response.get_header("x-afresh-run")])["record"];
    assert_eq!((&record["task"], &record["actions"]), (&json!(task), &json!([{"action": "reset"}])));
}
