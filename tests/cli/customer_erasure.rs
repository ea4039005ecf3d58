//! Tests of finding and erasing one customer's data.

use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, get_ids};

fn import_csv(env: &TestEnvironment, header: &str, rows: &[&str]) -> Value {
    env.run_with_stdin(
        &["--json", "import", "-", "--format", "csv"],
        &format!("{header}\n{}\n", rows.join("\n")),
    )
    .assert_success()
    .parse_json()
}

fn export_records(env: &TestEnvironment) -> Vec<Value> {
    env.export().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn forget_by_text_searches_every_field_in_any_case() {
    let env = TestEnvironment::new();
    let step = json!({"action": "look up", "observation": r#"{"to":"Dear\nYsolde Brandt"}"#});
    env.import_records(&[
        json!({"id": "task", "task": "YSOLDE BRANDT wants a refund"}),
        json!({"id": "step", "task": KETTLE_TASK, "actions": [step]}),
        json!({"id": "tag", "task": KETTLE_TASK, "tags": {"from": "YB@Example.net"}}),
        json!({"id": "history", "task": KETTLE_TASK, "outcome": {"status": "failure", "detail": "ysolde brandt rang"}}),
        json!({"id": "namesake", "task": "Ysolde Brandtner, ruby.b@example.net, wants a refund"}),
    ]);
    env.run_ok(&["outcome", "history", "success"]);
    env.run_ok(&["begin", KETTLE_TASK, "--run", "open", "--context", "GET /users?mail=yb%40example.net"]);
    env.run_ok(&["note", "add", "fact", "Ysolde Brandt is abroad", "--key", "away"]);
    let command = ["forget", "--text", "Ysolde Brandt", "--text", "yb@example.net"];

    let preview = env.run_json(&[&command[..], &["--dry-run"]].concat());
    assert_eq!(get_ids(&preview["matches"]), ["task", "step", "tag", "history", "open", "away"]);
    assert_eq!(
        preview["matches"][3],
        json!({"id": "history", "field": "history", "excerpt": "ysolde brandt rang"})
    );
    assert_eq!(env.run_json(&[&command[..], &["--yes"]].concat())["records"], preview["records"]);
    assert_eq!(get_ids(&export_records(&env).into()), ["namesake"]);
    assert!(
        ["brandt rang", "is abroad"].iter().all(|text| env.find_files_containing("store", text).is_empty())
    );
    env.run_command(&[&command[..], &["--yes"]].concat()).assert_failure(2, &["matches nothing"]);
}

#[test]
fn forget_by_tag_ignores_case_except_in_opaque_ids() {
    let env = TestEnvironment::new();
    env.import_records(
        &["YB@example.net", "yb@Example.NET", "7hQx2", "7HqX2"]
            .map(|customer| json!({"id": customer, "task": KETTLE_TASK, "tags": {"customer": customer}})),
    );
    let erase = |tag| env.run_json(&["forget", "--yes", "--tag", tag])["records"].clone();
    assert_eq!(erase("customer=yb@example.net"), json!(["YB@example.net", "yb@Example.NET"]));
    assert_eq!(erase("customer=7hQx2"), json!(["7hQx2"]));
}

#[test]
fn forget_with_empty_or_null_list_erases_nothing() {
    let env = TestEnvironment::with_sample_records();
    let (export, mut session) = (env.export(), env.start_jsonl());
    for op in ["forget", "retract"] {
        for field in ["ids", "text"] {
            let request = |list: Value| json!({"op": op, "select": {field: list, "before": "2999-01-01"}});
            assert_eq!(session.request_ok(request(json!([])))["records"], json!([]));
            assert_eq!(session.send_request(request(Value::Null))["error"]["code"], "invalid");
        }
    }
    assert_eq!(env.export(), export);
}

#[test]
fn forget_reports_only_other_projects_that_key_can_access() {
    let env = TestEnvironment::new();
    env.import_records(
        &["shop", "billing", "legal"]
            .map(|project| json!({"project": project, "task": KETTLE_TASK, "tags": {"customer": "c-5"}})),
    );
    let unmatched = env
        .run_command(&["forget", "--tag", "customer=c-5", "--yes"])
        .assert_failure(2, &["matches nothing"]);
    assert!(["shop", "billing", "legal"].iter().all(|project| unmatched.stdout.contains(project)));

    let key = env.create_api_key("desk", &["--role", "admin", "--for", "shop", "--for", "billing"]);
    let reply = env
        .start_server(&[])
        .call_with_key(&key, "forget", json!({"project": "shop", "select": {"text": "C-5"}}))
        .assert_status(200);
    assert_eq!(
        reply.parse_json()["other_projects"],
        json!([{"project": "billing", "records": 1, "notes": 0}])
    );
    assert_eq!(export_records(&env).len(), 2);
}

#[test]
fn forget_with_confirmed_ids_keeps_later_matches() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    let mut request =
        json!({"op": "forget", "select": {"text": "drips water"}, "descendants": true, "dry_run": true});
    let records = session.request_ok(request.clone())["records"].clone();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "descendant"]);
    env.run_ok(&["note", "add", "fact", "It drips water", "--key", "note"]);
    (request["dry_run"], request["confirmed"]) = (false.into(), json!({"records": records}));
    let reply = session.request_ok(request);
    assert_eq!([&reply["records"], &reply["unconfirmed"]], [&json!(["bad"]), &json!(["descendant", "note"])]);
    env.run_ok(&["show", "descendant"]);
}

#[test]
fn forget_removes_the_steps_of_precedent_copies_only() {
    let env = TestEnvironment::new();
    env.import_records(&[json!({"id": "source", "task": KETTLE_TASK, "actions": ["exchange it at the quillfeather depot"], "outcome": true})]);
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "copy", "--tag", "line=2", "--check", "cat"]);
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "second-copy", "--filter", "line=2", "--check", "true"]);
    env.run_ok(&[
        "run-task",
        KETTLE_TASK,
        "--run",
        "own-work",
        "--check",
        "true",
        "--",
        "echo",
        "exchange it",
    ]);
    assert_eq!(
        env.run_json(&["show", "second-copy"])["record"]["actions"],
        env.run_json(&["show", "source"])["record"]["actions"]
    );

    let reply = env.run_json(&["forget", "source", "--yes"]);
    assert_eq!([&reply["records"], &reply["copies"]], [&json!(["source"]), &json!(["copy", "second-copy"])]);
    assert!(env.find_files_containing("store", "quillfeather").is_empty());
    assert_eq!(env.run_json(&["show", "copy"])["record"]["task"], KETTLE_TASK);
    assert_eq!(get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]), ["own-work"]);
}

#[test]
fn forget_keeps_a_copy_of_another_precedent() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["run-task", KETTLE_TASK, "--run", "copy", "--check", "true"]);
    let reply = env.run_json(&["forget", "bad", "--yes"]);
    assert_eq!([&reply["shown_to"], &reply["copies"]], [&json!(["copy"]), &json!([])]);
}

#[test]
fn import_keeps_the_requester_without_changing_ids() {
    let baseline_env = TestEnvironment::new();
    import_csv(&baseline_env, "Subject,Reply", &["Lamp flickers,swap it"]);
    let expected_id = export_records(&baseline_env)[0]["id"].clone();
    let name_and_email = json!({"requester": "Ysolde Brandt", "requester_email": "yb@example.net"});
    for (headers, cells, expected_tags) in [
        ("Requester,Requester E-mail", "Ysolde Brandt,yb@example.net", &name_and_email),
        ("From", "Ysolde Brandt <yb@example.net>", &name_and_email),
        (
            "First name,Last name,Email,Assignee email",
            "Ysolde,Brandt,yb@example.net,desk@example.net",
            &name_and_email,
        ),
        (
            "Customer Name,Customer Email",
            "#N/A,yb@example.net",
            &json!({"requester_email": "yb@example.net"}),
        ),
        ("Name,Agent name", "Lamps,Sam", &Value::Null),
    ] {
        let env = TestEnvironment::new();
        import_csv(&env, &format!("Subject,Reply,{headers}"), &[&format!("Lamp flickers,swap it,{cells}")]);
        let record = &export_records(&env)[0];
        assert_eq!((&record["id"], &record["tags"]), (&expected_id, expected_tags), "{headers}");
    }
}

#[test]
fn import_of_an_edited_erased_ticket_is_skipped() {
    for (header, original, edited, unrelated) in [
        (
            "Ticket,Created,Subject",
            "7,2026-03-02 09:14:33,Lamp",
            "7,2026-03-02 09:14,Old lamp",
            "7,2026-05-06 10:00,Fan",
        ),
        (
            "Ticket,Subject,Email",
            "7,Lamp,yb@example.net",
            "7,Old lamp,YB@example.net",
            "8,Lamp,yb@example.net",
        ),
        ("Ticket,Subject", "70012,Lamp", "70012,Old lamp", "70013,Lamp"),
        (
            "Created,Subject,Status",
            "2026-03-02 09:14,Lamp,open",
            "2026-03-02 09:14,Lamp,solved",
            "2026-03-02 09:14,Fan,open",
        ),
        ("Subject,Status,Requester", "Lamp,open,Ysolde", "Lamp,solved,Ysolde", "Lamp,failed,Tam"),
    ] {
        let env = TestEnvironment::new();
        import_csv(&env, header, &[original]);
        env.run_ok(&["forget", "--yes", "--text", "lamp"]);
        let reply = import_csv(&env, header, &[edited, unrelated]);
        assert_eq!([&reply["erased"], &reply["records"]], [1, 1], "{header}");
    }
}
