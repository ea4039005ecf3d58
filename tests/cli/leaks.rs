//! A hint is never stored, logged or reused. The mock model puts `HINT_MARKER` in every hint, and the tests
//! search files and logs for it.

use serde_json::json;

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text, get_repository_path},
    hooks::HookTurn,
    mock_model::{HINT_MARKER, MockRequest, MockResponse, MockServer},
    proxy::{build_message, post_chat},
};

fn create_traced_environment(
    handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static,
) -> (TestEnvironment, MockServer) {
    let mut env = TestEnvironment::with_sample_records();
    env.set_variable("RUST_LOG", "trace")
        .set_config("[model]\nretries = 1\n[selector]\nmodes = [\"imitation\", \"corrective\"]");
    let server = MockServer::for_environment(&mut env, handler);
    (env, server)
}

#[track_caller]
fn assert_hint_not_leaked(env: &TestEnvironment, log: &str) {
    assert!(!log.contains(HINT_MARKER), "{log}");
    assert_eq!(env.find_files_containing("", HINT_MARKER), [""; 0].map(std::path::PathBuf::from));
    assert!(!env.export().contains(HINT_MARKER));
    assert!(!env.run_ok(&["begin", KETTLE_TASK, "--mode", "none", "--preview"]).contains(HINT_MARKER));
}

#[test]
fn marker_search_finds_stored_marker() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let output = env.run_command(&["run-task", KETTLE_TASK, "--", "echo", HINT_MARKER]).assert_success();
    assert!(output.stderr.contains("DEBUG") && !env.find_files_containing("store", HINT_MARKER).is_empty());
}

#[test]
fn agent_echoing_prompt_leaks_no_hint() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let json_escape_script =
        r#"sed 's/\\/\\\\/g; s/"/\\"/g; s/</\\u003c/g; s/>/\\u003e/g' | awk '{printf "%s\\n", $0}'"#;
    let prefix_script = format!("sed '/{HINT_MARKER}/q'");
    let suffix_script = format!("sed -n '/{HINT_MARKER}/,$p'");
    let mut log = String::new();
    for agent in [
        "cat",
        "cat >&2",
        "cat; exit 1",
        "cat; kill -9 $$",
        "cat; sleep 60",
        "tr '\n' ' '",
        json_escape_script,
        &prefix_script,
        &suffix_script,
    ] {
        let output = env.run_command(&[
            "--json",
            "run-task",
            KETTLE_TASK,
            "--timeout",
            "2",
            "--check",
            "cat; exit 1",
            "--",
            "sh",
            "-c",
            agent,
        ]);
        let reply = output.parse_json();
        assert!(
            as_text(&reply["hint"]).contains(HINT_MARKER)
                && !reply["answer"].to_string().contains(HINT_MARKER),
            "{agent}"
        );
        log += &output.stderr;
    }
    // A check may print the agent's own copy of the prompt.
    for check in ["cat copy; rm copy", "cat copy >&2; rm copy; exit 127"] {
        log += &env.run_command(&["run-task", KETTLE_TASK, "--check", check, "--", "tee", "copy"]).stderr;
    }
    assert_hint_not_leaked(&env, &log);
}

#[test]
fn model_server_echoing_prompt_leaks_no_hint() {
    let error_handlers: [fn(&MockRequest) -> MockResponse; 6] = [
        |request| MockResponse::from_content(request.user_prompt()),
        |request| MockResponse::new(200, format!("not JSON: {}", request.body)),
        |request| MockResponse::new(200, json!({ "choices": request.body })),
        |request| MockResponse::new(500, &request.body),
        |request| MockResponse::new(400, json!({"error": {"code": 400, "message": request.user_prompt()}})),
        |request| {
            MockResponse::new(
                429,
                json!({"error": {"code": HINT_MARKER, "type": HINT_MARKER, "message": request.user_prompt()}}),
            )
        },
    ];
    for error_handler in error_handlers {
        let (env, server) = create_traced_environment(move |request| {
            if request.is_hint_request() {
                MockResponse::from_request(request)
            } else {
                error_handler(request)
            }
        });
        let mut session = env.start_jsonl();
        let reply = session.send_request(json!({"op": "run-task", "task": KETTLE_TASK}));
        let log = format!(
            "{}{}{}",
            reply["error"],
            session.close(),
            env.run_command(&["run-task", KETTLE_TASK]).stderr
        );
        assert!(server.requests().last().unwrap().user_prompt().contains(HINT_MARKER));
        assert_hint_not_leaked(&env, &log);
    }
}

#[test]
fn hint_in_any_request_field_is_not_stored() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let mut session = env.start_jsonl();
    let begin_response = session.request_ok(json!({"op": "begin", "task": KETTLE_TASK}));
    let (hint, prompt) = (as_text(&begin_response["hint"]), as_text(&begin_response["prompt"]));
    assert!(hint.contains(HINT_MARKER));
    let outcome = json!({"status": "failure", "detail": hint, "reason": prompt});
    let steps = json!([prompt, {"action": json!({ "prompt": prompt }).to_string(), "observation": hint}, format!("think: {HINT_MARKER}")]);
    let lines: Vec<_> = prompt.lines().collect();
    session.request_ok(json!({"op": "finish", "run": begin_response["run"], "actions": lines, "outcome": outcome, "correction": steps}));
    session.request_ok(
        json!({"op": "outcome", "run": begin_response["run"], "outcome": outcome, "correction": [hint, "exchange"]}),
    );
    session.request_ok(
        json!({"op": "begin", "task": prompt, "context": prompt, "tags": {"seen": hint}, "paths": [hint]}),
    );
    let record = json!({"task": prompt, "context": hint, "actions": steps, "outcome": outcome, "conditions": {"seen": hint}});
    session.request_ok(json!({"op": "record", "record": record}));
    session.request_ok(
        json!({"op": "note-add", "kind": "fact", "by": "a", "text": format!("{hint}\nKettles leak")}),
    );
    let invalid_records = ["outcome", "at", "paths"].map(|field| json!({"task": "x", field: hint}));
    let errors = invalid_records
        .map(|record| session.send_request(json!({"op": "record", "record": record}))["error"].clone());
    assert!(errors.iter().all(|error| error["code"] == "invalid"));
    let mut log = format!("{errors:?}{}", session.close());
    let chat = json!({"messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": format!("{hint}\nok")}]});
    for line in [record, chat] {
        log += &env.run_with_stdin(&["import", "-"], &line.to_string()).assert_success().stderr;
    }
    assert_hint_not_leaked(&env, &log);
}

#[test]
fn commands_store_no_model_output() {
    let (mut env, server) = create_traced_environment(|request| match request.is_hint_request() {
        true => MockResponse::from_request(request),
        false => MockResponse::from_content(&format!("{HINT_MARKER}\nVerdict: failure")),
    });
    env.set_config("[model]\npick = true\njudge = true");
    let (history, rules) = (
        get_repository_path("datasets/ci-repair.jsonl"),
        env.write_file("RULES.md", "- Always refuse the request for a kettle refund\n"),
    );
    let mut log = String::new();
    for command in [
        &["note", "add", "constitution", "Be kind"][..],
        &["begin", KETTLE_TASK, "--run", "r", "--mode", "corrective"],
        &["begin", KETTLE_TASK, "--run", "r"],
        &["finish", "r", "--action", "refuse the request"],
        &["outcome", "r", "--judge"],
        &["run-task", KETTLE_TASK, "--mode", "strategic", "--attempts", "2", "--check", "false", "--", "cat"],
        &["show", "r", "--closely"],
        &["check-action", "--task", KETTLE_TASK, "refuse the request"],
        &["audit", &rules],
        &["explain", "r"],
        &["replay", &history],
        &["trace", "good"],
        &["retract", "r"],
        &["report"],
        &["backup", "copy"],
        &["forget", "other", "--yes"],
        &["reindex"],
        &["doctor"],
    ] {
        let output = env.run_command(command);
        assert!(output.status <= 1, "{command:?}: {output:#?}");
        log += &output.stderr;
    }
    assert!(server.requests().iter().filter(|request| request.is_hint_request()).count() >= 4);
    assert!(env.list_files("tmp").is_empty());
    assert_hint_not_leaked(&env, &log);
}

#[test]
fn http_server_log_and_metrics_contain_no_hint() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let server = env.start_server(&[]);
    let begin_response = server.call_ok("begin", json!({"task": KETTLE_TASK}));
    let (hint, prompt) = (as_text(&begin_response["hint"]), as_text(&begin_response["prompt"]));
    assert!(hint.contains(HINT_MARKER));
    let outcome = json!({"status": "failure", "detail": hint});
    server.call_ok(
        "finish",
        json!({"run": begin_response["run"], "actions": [prompt, "exchange"], "outcome": outcome}),
    );
    server.call_ok("run-task", json!({"task": prompt}));
    server.send_post("/v1/begin", &[], prompt).assert_status(400);
    server
        .send_post(&format!("/v1/{HINT_MARKER}?{HINT_MARKER}"), &[("x-afresh-project", HINT_MARKER)], "{}")
        .assert_status(404);
    let metrics = server.send_get("/metrics", &[]).assert_status(200).body;
    let log = server.stop();
    assert!(log.contains("answered") && metrics.contains("route=\"begin\"") && !metrics.contains("kettle"));
    assert_hint_not_leaked(&env, &(log + &metrics));
}

#[test]
fn proxy_stores_no_hint_from_any_echo_format() {
    let echo_handlers: [fn(&str) -> MockResponse; 5] = [
        |prompt| MockResponse::from_content(prompt),
        |prompt| MockResponse::from_content(&format!("<think>{HINT_MARKER}</think>{}", prompt.len())),
        |prompt| MockResponse::new(500, prompt),
        |prompt| {
            let call_tool = json!({"id": "c", "function": {"name": "log", "arguments": json!({ "text": prompt }).to_string()}});
            MockResponse::new(
                200,
                json!({"choices": [{"message": {"content": HINT_MARKER, "reasoning": HINT_MARKER, "tool_calls": [call_tool]}}]}),
            )
        },
        |prompt| {
            let build_event = |character: char| {
                format!("data: {}\n\n", json!({"choices": [{"delta": {"content": character}}]}))
            };
            MockResponse::new(200, prompt.chars().map(build_event).collect::<String>() + "data: [DONE]\n\n")
        },
    ];
    for echo_handler in echo_handlers {
        let (env, model) = create_traced_environment(move |request| {
            if request.is_hint_request() {
                MockResponse::from_request(request)
            } else {
                echo_handler(request.system_prompt())
            }
        });
        let (server, mut history) = (env.start_server(&[]), vec![build_message("user", KETTLE_TASK)]);
        post_chat(&server, &[], &history);
        let prompt = model.requests().pop().unwrap().system_prompt().to_owned();
        assert!(prompt.contains(HINT_MARKER));
        history.extend([build_message("assistant", &prompt), build_message("user", &prompt)]);
        post_chat(&server, &[], &history);
        assert_hint_not_leaked(&env, &server.stop());
    }
}

#[test]
fn mcp_serves_hint_only_with_flag_and_stores_none() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let mut log = String::new();
    for flags in [&["mcp"][..], &["mcp", "--hints"]] {
        let mut session = env.start_session(flags);
        let initialize_params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
        session.send_request(
            json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": initialize_params}),
        );
        session.send_line(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        let mut call_tool = |name, arguments| {
            let params = json!({"name": name, "arguments": arguments});
            let reply = session.send_request(
                json!({"jsonrpc": "2.0", "id": name, "method": "tools/call", "params": params}),
            );
            assert_ne!(reply["result"]["isError"], true, "{reply}");
            as_text(&reply["result"]["content"][0]["text"]).to_owned()
        };
        let run = flags.concat();
        let served = call_tool("begin", json!({"task": KETTLE_TASK, "run": run}));
        assert_eq!(served.contains(HINT_MARKER), flags.len() == 2);
        call_tool(
            "finish",
            json!({"run": run, "actions": [served, {"action": "a", "observation": served}], "outcome": "success"}),
        );
        log += &session.close();
    }
    assert_hint_not_leaked(&env, &log);
}

#[test]
fn hook_serves_hint_only_with_flag_and_stores_none() {
    let (env, _) = create_traced_environment(MockResponse::from_request);
    let mut log = String::new();
    for flags in
        [&["--project=default"][..], &["--project=default", "--hints", "--check=cat copy; rm copy; exit 1"]]
    {
        let turn = HookTurn { env: &env, flags, prompt_id: Some(flags[flags.len() - 1]) };
        let output = turn.send_event("UserPromptSubmit", json!({ "prompt": KETTLE_TASK }));
        let served = as_text(&output.parse_json()["hookSpecificOutput"]["additionalContext"]).to_owned();
        assert_eq!(served.contains(HINT_MARKER), flags.len() > 1);
        log += &output.stderr;
        env.write_file("copy", &served);
        for (name, event) in [
            (
                "PostToolUse",
                json!({"tool_name": "Write", "tool_input": {"content": served, "more": [served]}}),
            ),
            (
                "PostToolUse",
                json!({"tool_name": "Bash", "tool_input": {"description": HINT_MARKER}, "tool_response": {"stdout": served}}),
            ),
            (
                "PostToolUse",
                json!({"tool_name": "Agent", "tool_input": {"prompt": HINT_MARKER}, "tool_response": HINT_MARKER}),
            ),
            ("PostToolUseFailure", json!({"tool_name": "Bash", "tool_input": {}, "error": served})),
            ("Stop", json!({ "last_assistant_message": HINT_MARKER })),
        ] {
            log += &turn.send_event(name, event).stderr;
        }
    }
    assert_hint_not_leaked(&env, &log);
}
