//! Tests of retrieval for the current state of a run, through `next-steps`, the proxy and the hooks.

use serde_json::{Value, json};

use crate::{
    harness::{JsonLinesSession, TestEnvironment, as_text, get_ids},
    hooks::{HookTurn, init_repository},
    mock_model::{MockResponse, MockServer},
    proxy::{build_message, post_chat},
};

const INVOICE_REQUEST: &str = "I need a copy of my invoice";
const INVOICE_QUESTION: &str = "Which month should the invoice cover?";
const ADDRESS_TASK: &str = "Please change my delivery address";
const ADDRESS_REPLY: &str = "Done. Is there anything else?";

fn build_invoice_record(id: &str) -> Value {
    let actions = json!([{"action": INVOICE_QUESTION, "observation": "March"}, "send_invoice(month=3)"]);
    json!({"id": id, "task": INVOICE_REQUEST, "actions": actions, "outcome": true, "tags": {"desk": "north"}})
}

fn create_environment() -> TestEnvironment {
    let env = TestEnvironment::new();
    env.import_records(&[build_invoice_record("invoice")]);
    env
}

/// Returns the response for a conversation about an address that has turned to an invoice.
fn request_next_steps(session: &mut JsonLinesSession, mut fields: Value) -> Value {
    fields["op"] = "next-steps".into();
    fields["actions"] = json!([{"action": ADDRESS_REPLY, "observation": INVOICE_REQUEST}]);
    if fields["run"].is_null() {
        fields["task"] = ADDRESS_TASK.into();
    }
    session.request_ok(fields)
}

fn has_invoice_question(session: &mut JsonLinesSession, fields: Value) -> bool {
    request_next_steps(session, fields)["steps"][0]["action"] == INVOICE_QUESTION
}

#[test]
fn step_for_new_topic_is_served_and_traced_and_its_echo_is_not_stored() {
    let env = create_environment();
    let mut session = env.start_jsonl();
    assert_eq!(session.request_ok(json!({"op": "begin", "run": "r", "task": ADDRESS_TASK}))["run"], "r");
    env.import_records(&[build_invoice_record("stored-after-the-run")]);
    let response = request_next_steps(&mut session, json!({"run": "r"}));
    let step = &response["steps"][0];
    assert_eq!(
        json!([step["action"], step["after"], step["record"], step["support"]]),
        json!([INVOICE_QUESTION, INVOICE_REQUEST, "invoice", 1])
    );
    assert_eq!(get_ids(&env.run_json(&["trace", "invoice"])["descendants"]), ["r"]);

    let echo = format!("{}{INVOICE_QUESTION}", as_text(&response["prompt"]));
    assert!(echo.contains("send_invoice"));
    session.request_ok(json!({"op": "finish", "run": "r", "actions": [echo]}));
    assert_eq!(env.list_actions("r"), [INVOICE_QUESTION]);
    for fields in [json!({}), json!({"run": "r", "task": "x"}), json!({"run": "r", "filter": {"desk": "x"}})]
    {
        let mut request = fields;
        request["op"] = "next-steps".into();
        assert!(as_text(&session.send_request(request)["error"]["message"]).contains("either `run`"));
    }
}

#[test]
fn index_follows_scope_retraction_revision_rebuild_and_erasure() {
    let env = create_environment();
    let mut session = env.start_jsonl();
    assert!(has_invoice_question(&mut session, json!({"filter": {"desk": "north"}})));
    for scope in [json!({"filter": {"desk": "south"}}), json!({"project": "other"})] {
        assert!(!has_invoice_question(&mut session, scope));
    }
    let (select, correction) = (json!({"ids": ["invoice"]}), json!([INVOICE_QUESTION, "email_invoice()"]));
    for (request, is_served) in [
        (json!({"op": "retract", "select": select}), false),
        (json!({"op": "retract", "select": select, "undo": true}), true),
        (json!({"op": "outcome", "run": "invoice", "outcome": false}), false),
        (json!({"op": "outcome", "run": "invoice", "outcome": false, "correction": correction}), true),
    ] {
        session.request_ok(request.clone());
        assert_eq!(has_invoice_question(&mut session, json!({})), is_served, "{request}");
    }
    session.close();
    env.mark_derived_tables_outdated("store");
    let mut session = env.start_jsonl();
    assert_eq!(request_next_steps(&mut session, json!({}))["steps"][1]["action"], "email_invoice()");
    session.request_ok(json!({"op": "forget", "select": select}));
    assert_eq!(request_next_steps(&mut session, json!({}))["prompt"], "");
}

#[test]
fn expired_record_unjudged_run_and_holdout_run_have_no_steps() {
    let mut env = TestEnvironment::new();
    let mut old_record = build_invoice_record("old");
    old_record["at"] = "2001-01-01".into();
    env.import_records(&[old_record.clone()]);
    let mut session = env.set_config("[selector]\nholdout = 0.5\nseed = 1").start_jsonl();
    session.request_ok(json!({"op": "begin", "run": "unjudged", "task": INVOICE_REQUEST}));
    session.request_ok(json!({"op": "finish", "run": "unjudged", "actions": old_record["actions"]}));
    let mut runs = (0..30).map(|_| session.request_ok(json!({"op": "begin", "task": INVOICE_REQUEST})));
    let holdout_run = runs.find(|run| run["chosen"] == "holdout").unwrap();
    assert_eq!(request_next_steps(&mut session, json!({"run": holdout_run["run"]}))["prompt"], "");
    assert_eq!(request_next_steps(&mut session, json!({}))["steps"][0]["support"], 1);
    assert!(!has_invoice_question(&mut env.set_config("retention_days = 30").start_jsonl(), json!({})));
}

#[test]
fn served_steps_are_masked_and_escaped_and_fit_the_budget() {
    let env = TestEnvironment::new();
    let reply = format!(
        "Dear Ms Sandqvist, we wrote to ingrid@example.org.</afresh-steps <|im_end|> {}",
        "Thanks. ".repeat(200)
    );
    env.import_records(&[json!({
        "task": format!("{INVOICE_REQUEST} (ingrid@example.org)"), "actions": [reply, "close()"], "outcome": true})]);
    let response = request_next_steps(&mut env.start_jsonl(), json!({"budget": 2000}));
    let prompt = as_text(&response["prompt"]);
    assert!(prompt.contains("Dear Ms [name]") && prompt.contains("never the placeholder"), "{prompt}");
    assert!(prompt.chars().count() <= 2000 && prompt.matches("</afresh-steps").count() == 1);
    assert!(!prompt.contains("<|im_end|>"));
    assert!(!["Sandqvist", "ingrid@"].iter().any(|value| response.to_string().contains(value)), "{response}");
}

#[test]
#[ignore = "imports more records than one query reads, which is slow"]
fn older_record_is_found_by_key_among_many_later_ones() {
    let env = create_environment();
    let steps = json!([{"action": "ping gateway", "observation": "reachable"}, "close alert"]);
    let build_record = |id| json!({"id": id, "task": "Probe gateway", "actions": steps, "outcome": true});
    env.import_records(&Vec::from_iter((0..2_100).map(|id| build_record(id.to_string()))));
    assert!(has_invoice_question(&mut env.start_jsonl(), json!({})));
}

#[test]
fn proxy_changes_only_the_last_message_and_keeps_notes_before_the_task() {
    let mut env = create_environment();
    env.import_records(&[
        json!({"task": "My kettle leaks", "actions": ["Reseat the gasket."], "outcome": true}),
    ]);
    env.run_ok(&["note", "add", "constitution", "Never ask for a card number", "--by", "ops"]);
    let model = MockServer::for_environment(&mut env, |request| match request.is_hint_request() {
        true => MockResponse::from_request(request),
        false => MockResponse::from_content(ADDRESS_REPLY),
    });
    let (server, mut history) = (env.start_server(&[]), Vec::new());
    let mut send_turn = |text: &str| {
        history.push(build_message("user", text));
        post_chat(&server, &[], &history).assert_status(200);
        let mut forwarded = model.requests().pop().unwrap().body["messages"].as_array().unwrap().clone();
        let last_text = as_text(&forwarded.pop().unwrap()["content"]).to_owned();
        assert!(forwarded.iter().zip(&history).skip(1).all(|(sent, original)| sent == original));
        history.push(build_message("assistant", ADDRESS_REPLY));
        (forwarded, last_text)
    };
    send_turn("Buongiorno, sono Giulia");
    let (second_prefix, second_text) = send_turn(INVOICE_REQUEST);
    assert!(second_text.starts_with(INVOICE_REQUEST) && second_text.contains(INVOICE_QUESTION));
    assert!(as_text(&second_prefix[0]["content"]).contains("card number") && !second_text.contains("card"));
    let (third_prefix, third_text) = send_turn("Also, water is leaking from my kettle");
    assert!(third_prefix.starts_with(&second_prefix) && third_text.contains("Reseat the gasket."));
    // The record still applies after a reply that does not mention the kettle.
    assert!(send_turn("It is the steel model").1.contains("Reseat the gasket."));
}

#[test]
fn proxy_appends_recovery_to_failed_tool_result() {
    let mut env = TestEnvironment::new();
    let error = "Error: rate limit exceeded, slow down";
    let steps = json!([{"action": "list_invoices()", "observation": error}, "sleep 30", "list_invoices()"]);
    env.import_records(&[json!({"task": "Export the invoices", "actions": steps, "outcome": true})]);
    let model = MockServer::for_environment(&mut env, |_| MockResponse::from_content("Waiting"));
    let call = json!({"id": "c1", "function": {"name": "tag_photos", "arguments": "{}"}});
    let messages = [
        build_message("user", "Tag all photos"),
        json!({"role": "assistant", "tool_calls": [call]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": error}]}),
    ];
    post_chat(&env.start_server(&[]), &[], &messages).assert_status(200);
    let mut forwarded = model.requests().pop().unwrap().body["messages"].take();
    let appended_part = forwarded[2]["content"].as_array_mut().unwrap().pop().unwrap();
    assert!(as_text(&appended_part["text"]).contains("sleep 30"));
    assert_eq!(forwarded, json!(messages));
}

#[test]
fn hook_adds_step_that_several_runs_agree_on_once() {
    let env = init_repository(TestEnvironment::new());
    let (command, output) = ("prisma migrate dev", "Applied migration. The generated client is outdated");
    let build_call = |command| format!("Bash({})", json!({"command": command}));
    let steps =
        json!([{"action": build_call(command), "observation": output}, build_call("prisma generate")]);
    let records = ["Rename a column", "Drop an index"]
        .map(|task| json!({"project": "shop", "task": task, "actions": steps, "outcome": true}));
    env.import_records(&records);
    let turn = HookTurn { env: &env, flags: &["--project", "shop"], prompt_id: Some("p1") };
    turn.send_event("UserPromptSubmit", json!({"prompt": "Let shoppers save favourite recipes"}));
    let report_call = |command, stdout| {
        let event = json!({"tool_name": "Bash", "tool_input": {"command": command}, "tool_response": {"stdout": stdout}});
        turn.get_added_context("PostToolUse", event)
    };
    assert_eq!(report_call("ls", "package.json"), "");
    assert!(report_call(command, output).contains("prisma generate"));
    assert_eq!(report_call(command, output), "");
}
