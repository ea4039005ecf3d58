//! Echoed prompts, reasoning, aborted replies, media data and unjudged answers, through each front end.

use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text},
    mock_model::{HINT_MARKER, MockResponse, MockServer},
    proxy::{build_message, post_chat},
};

#[test]
fn solver_that_logs_part_of_its_prompt_keeps_its_steps_and_stores_no_hint() {
    let mut env = TestEnvironment::with_sample_records();
    let _model = MockServer::for_environment(&mut env, MockResponse::from_request);
    let filters = ["head -n 4", "tail -n 6 | sed 's/^/[bot] /'", "sed 's/<[^>]*>//g'", "tr '\\n<>' '   '"];
    for (index, filter) in filters.iter().enumerate() {
        let script = format!(
            "p=$(cat); echo 'ask for a video of the fault'; echo \"$p\" | {filter}; echo; echo \"$p\" | {filter} >&2; echo 'send a label'"
        );
        let run_id = format!("run-{index}");
        let result = env
            .run_command(&[
                "run-task",
                KETTLE_TASK,
                "--mode",
                "imitation",
                "--run",
                &run_id,
                "--",
                "sh",
                "-c",
                &script,
            ])
            .assert_success();
        let stored_actions = env.list_actions(&run_id).join("\n");
        assert_eq!(
            stored_actions.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>(),
            ["ask for a video of the fault", "send a label"],
            "{filter}"
        );
        assert!(!result.stderr.contains(HINT_MARKER), "{filter}: {}", result.stderr);
    }
    assert!(env.find_files_containing("", HINT_MARKER).is_empty());
}

#[test]
fn begin_response_in_an_observation_and_reasoning_in_an_action_are_not_stored() {
    let mut env = TestEnvironment::with_sample_records();
    let _model = MockServer::for_environment(&mut env, MockResponse::from_request);
    let response = env.run_json(&["begin", KETTLE_TASK, "--mode", "imitation", "--run", "r"]);
    assert!(response["tips"].to_string().contains(HINT_MARKER));
    let patch = "diff --git a/t b/t\n@@ -0,0 +1 @@\n+Done.</think>";
    let actions = json!([{"action": "recall", "observation": format!("{response:#}")}, format!("Does {HINT_MARKER} apply?</think>swap it"), patch]);
    env.start_jsonl().request_ok(json!({"op": "finish", "run": "r", "actions": actions}));
    assert_eq!(env.list_actions("r"), ["recall", "swap it", patch]);
    assert!(env.find_files_containing("", HINT_MARKER).is_empty());
}

#[test]
fn proxy_stores_no_hint_that_the_model_repeats_without_tags() {
    let mut env = TestEnvironment::with_sample_records();
    env.set_config("[selector]\nmodes = [\"imitation\", \"corrective\"]");
    let _model = MockServer::for_environment(&mut env, |request| match request.is_hint_request() {
        true => MockResponse::from_request(request),
        false => {
            let prompt = request.get_last_message().replace(['<', '>', '('], " ");
            MockResponse::from_content(&format!(
                "{}\nI will swap it",
                &prompt[prompt.find("When:").unwrap()..]
            ))
        }
    });
    let server = env.start_server(&[]);
    let first = post_chat(&server, &[], &[build_message("user", KETTLE_TASK)]).assert_status(200);
    assert!(first.body.contains(HINT_MARKER));
    let history = [
        build_message("user", KETTLE_TASK),
        build_message("assistant", as_text(&first.parse_json()["choices"][0]["message"]["content"])),
        build_message("user", "When?"),
    ];
    post_chat(&server, &[], &history).assert_status(200);
    assert_eq!(env.list_actions(first.get_header("x-afresh-run")), ["I will swap it"; 2]);
    assert!(env.find_files_containing("", HINT_MARKER).is_empty());
}

#[test]
fn aborted_reply_is_neither_checked_nor_stored() {
    for finish_reason in ["abort", "error", "content_filter"] {
        let mut env = TestEnvironment::with_sample_records();
        let _model = MockServer::for_environment(&mut env, move |request| {
            let build_body = |field: &str| json!({"choices": [{field: {"content": "Swap the ket"}, "finish_reason": finish_reason}]});
            match request.body["stream"] == true {
                true => MockResponse::new(200, format!("data: {}\n\ndata: [DONE]\n\n", build_body("delta"))),
                false => MockResponse::new(200, build_body("message")),
            }
        });
        env.run_command(&["run-task", KETTLE_TASK, "--mode", "none", "--check", "false"])
            .assert_failure(3, &["aborted"]);
        let server = env.start_server(&[]);
        for is_streamed in [false, true] {
            let request = json!({"model": "m", "stream": is_streamed, "messages": [build_message("user", KETTLE_TASK)]});
            assert!(
                server
                    .send_post("/v1/chat/completions", &[], request)
                    .assert_status(200)
                    .body
                    .contains("Swap the ket")
            );
        }
        assert!(!env.export().contains("Swap the ket"), "{finish_reason}");
    }
}

#[test]
fn media_in_a_single_content_object_is_not_stored() {
    let (env, data) = (TestEnvironment::new(), "R0lGODlh".repeat(40));
    let parts = [
        json!({"type": "image_url", "image_url": {"url": format!("data:image/gif;base64,{data}")}}),
        json!({"type": "image", "source": {"type": "base64", "data": data}}),
        json!({"inlineData": {"mimeType": "image/gif", "data": data}}),
    ];
    let mut messages: Vec<Value> =
        parts.iter().map(|part| json!({"role": "user", "content": part})).collect();
    messages.push(json!({"role": "user", "content": {"type": "text", "text": "The lid is bent"}}));
    messages.push(json!({"role": "assistant", "content": {"type": "text", "text": "send a new lid"}}));
    env.run_ok(&["import", &env.write_file("chat.json", json!(messages).to_string())]);
    let record: Value = serde_json::from_str(&env.export()).unwrap();
    assert_eq!(
        (as_text(&record["task"]), &record["actions"]),
        ("The lid is bent", &json!([{"action": "send a new lid"}]))
    );
}

#[test]
fn unjudged_answer_is_served_only_after_outcome_even_if_reimported() {
    let env = TestEnvironment::new();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "finished"]);
    env.run_ok(&["finish", "finished", "--action", "promise a lifetime guarantee"]);
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "solved", "--", "echo", "promise a free toaster"]);
    env.import_records(&[json!({"id": "imported", "task": KETTLE_TASK, "actions": ["ask for the receipt"]})]);
    let copy = TestEnvironment::new();
    copy.run_ok(&["import", &copy.write_file("export.jsonl", env.export())]);
    for env in [env, copy] {
        assert_eq!(env.start_jsonl().search_ids(KETTLE_TASK), ["imported"]);
        env.run_ok(&["outcome", "finished", "success"]);
        assert_eq!(env.start_jsonl().search_ids(KETTLE_TASK), ["finished", "imported"]);
    }
}
