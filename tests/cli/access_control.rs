//! Tests of server access control: API keys, their roles and projects, and cross-origin requests.

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text};

#[test]
fn serve_on_public_address_requires_unrevoked_key() {
    let env = TestEnvironment::new();
    for _ in 0..2 {
        env.run_command(&["serve", "--listen", "0.0.0.0:0"]).assert_failure(2, &["afresh key add"]);
        env.run_command(&["serve", "--listen", "127.0.0.1:0", "--allow-host", "memory.test"])
            .assert_failure(2, &["requires an API key"]);
        env.create_api_key("old", &[]);
        env.run_ok(&["key", "revoke", "old"]);
    }
}

#[test]
fn key_changes_apply_immediately_and_only_hashes_are_stored() {
    let env = TestEnvironment::with_sample_records();
    let server = env.start_server(&[]);
    server.call_ok("stats", json!({}));
    let key = env.create_api_key("bot", &[]);
    for path in ["/v1/access", "/metrics", "/mcp", "/v1/models"] {
        assert_eq!(server.send_get(path, &[]).assert_status(401).get_header("www-authenticate"), "Bearer");
    }
    server.call_with_key("afresh_wrong", "stats", json!({})).assert_status(401);
    server.send_post("/v1/stats", &[("authorization", &format!("bearer {key}"))], "").assert_status(200);
    env.run_command(&["key", "add", "bot"]).assert_failure(2, &["revoke"]);

    // These commands copy the database, and must preserve the keys.
    env.run_ok(&["forget", "other", "--yes"]);
    env.run_ok(&["reindex"]);
    env.run_ok(&["backup", "copy"]);
    assert!(env.run_ok(&["--store", "copy", "key", "list"]).contains("bot"));
    server.call_with_key(&key, "stats", json!({})).assert_status(200);

    env.run_ok(&["key", "revoke", "bot"]);
    server.call_with_key(&key, "stats", json!({})).assert_status(401);
    server.send_post("/v1/stats", &[], "").assert_status(401);
    assert!(
        env.find_files_containing("", &key).is_empty()
            && !env.run_ok(&["--json", "key", "list"]).contains(&key)
    );
}

#[test]
fn each_operation_requires_its_minimum_role() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["note", "add", "constitution", "Be kind", "--key", "law"]);
    let (keys, server) = (
        ["read", "write", "admin"].map(|role| env.create_api_key(role, &["--role", role])),
        env.start_server(&[]),
    );
    let build_note = |kind| json!({"kind": kind, "text": "Ask first", "by": "me"});
    for (min_role_index, op, body) in [
        (0, "search", json!({"task": KETTLE_TASK})),
        (0, "begin", json!({"task": KETTLE_TASK, "preview": true})),
        (1, "begin", json!({"task": KETTLE_TASK})),
        (1, "run-task", json!({"task": KETTLE_TASK})),
        (1, "record", json!({"record": {"task": KETTLE_TASK}})),
        (1, "outcome", json!({"run": "bad", "outcome": "failure"})),
        (1, "retract", json!({"select": {"ids": ["bad"]}})),
        (1, "note-add", build_note("fact")),
        (2, "note-add", build_note("Constitution")),
        (2, "note-edit", json!({"note": "law", "text": "Be fair", "by": "me"})),
        (2, "note-remove", json!({"note": "law"})),
        (2, "forget", json!({"select": {"ids": ["bad"]}})),
    ] {
        let original_export = env.export();
        keys[..min_role_index]
            .iter()
            .for_each(|key| drop(server.call_with_key(key, op, body.clone()).assert_status(403)));
        assert_eq!(env.export(), original_export);
        server.call_with_key(&keys[min_role_index], op, body).assert_status(200);
    }
}

#[test]
fn project_key_cannot_access_other_projects() {
    let env = TestEnvironment::with_sample_records();
    let (key, all_projects_key) = (
        env.create_api_key("shop", &["--role", "admin", "--for", "shop"]),
        env.create_api_key("ops", &["--all-projects"]),
    );
    let server = env.start_server(&[]);
    for op in afresh::internals::OPERATIONS {
        // The response must not reveal whether the project exists.
        let [existing, missing] = ["default", "nowhere"]
            .map(|project| server.call_with_key(&key, op.name, json!({"project": project})));
        assert!(matches!(existing.status, 400 | 403) && existing.body == missing.body, "{existing:#?}");
    }
    server
        .call_with_key(&key, "record", json!({"record": {"project": "default", "task": KETTLE_TASK}}))
        .assert_status(403);
    server.call_with_key(&key, "show", json!({"record": "good"})).assert_status(404);
    server.call_with_key(&key, "begin", json!({"task": "Another task", "run": "good"})).assert_status(200);
    assert_eq!(
        server.call_with_key(&key, "search", json!({"task": KETTLE_TASK})).parse_json()["records"],
        json!([])
    );
    server.call_with_key(&key, "forget", json!({"select": {"whole_project": true}})).assert_status(200);
    assert_eq!(server.call_with_key(&all_projects_key, "stats", json!({})).parse_json()["records"], 3);

    assert_eq!(
        server.send_get("/v1/access", &[("x-api-key", &key)]).parse_json()["projects"],
        json!(["shop"])
    );
    server.send_get("/metrics", &[("x-api-key", &key)]).assert_status(403);
    server
        .send_post("/mcp", &[("x-api-key", &key), ("x-afresh-project", "default")], "{}")
        .assert_status(403);
    assert!(
        !server
            .send_get("/metrics", &[("x-api-key", &all_projects_key)])
            .assert_status(200)
            .body
            .contains("shop")
    );
}

#[test]
fn cross_origin_request_is_rejected_on_every_route() {
    let env = TestEnvironment::with_sample_records();
    let server = env.start_server(&[]);
    let own_origin = format!("http://{}", server.address);
    for path in
        ["/", "/app.js", "/health", "/metrics", "/openapi.json", "/mcp", "/v1/stats", "/v1/chat/completions"]
    {
        for foreign_headers in [
            &[("origin", "https://elsewhere.test")][..],
            &[("origin", "null")],
            &[("origin", "http://127.0.0.1:1")],
            &[("host", "elsewhere.test")],
            &[("host", "localhost.elsewhere.test"), ("origin", "http://localhost.elsewhere.test")],
        ] {
            for response in
                [server.send_get(path, foreign_headers), server.send_post(path, foreign_headers, "{}")]
            {
                assert_eq!(as_text(&response.assert_status(403).parse_json()["error"]["code"]), "forbidden");
            }
        }
    }
    let response = server.send_post("/v1/stats", &[("origin", &own_origin)], "").assert_status(200);
    assert!(response.get_header("content-security-policy").contains("frame-ancestors 'none'"));
    assert!(!response.headers.contains_key("access-control-allow-origin"));

    let key = env.create_api_key("team", &[]);
    let allowed_host_headers =
        [("host", "Memory.test:443"), ("origin", "https://memory.test"), ("x-api-key", &key)];
    env.start_server(&["--allow-host", "memory.test"])
        .send_post("/v1/stats", &allowed_host_headers, "")
        .assert_status(200);
}
