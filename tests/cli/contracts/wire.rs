//! Field names and types in JSON lines, HTTP and MCP.

use std::fs;

use serde_json::{Value, json};

use super::{
    snapshot::{SnapshotLines, assert_contains_snapshot, get_fixture_path, list_scalars},
    stores::restore_embedded_store,
};
use crate::harness::{TestEnvironment, as_text};

/// The keywords of a schema that a client depends on. Descriptions and defaults are not among them.
const SCHEMA_KEYWORDS: [&str; 6] = ["type", "$ref", "enum", "const", "operationId", "required"];
/// Path segments that are dropped, so that a type may gain alternatives.
const SCHEMA_COMBINATORS: [&str; 7] =
    ["anyOf", "oneOf", "allOf", "properties", "content", "application/json", "schema"];

fn list_schema_lines(prefix: &str, document: &Value) -> SnapshotLines {
    let mut lines = SnapshotLines::new();
    for (mut path, value) in list_scalars(document) {
        path.retain(|key| !key.starts_with('[') && !SCHEMA_COMBINATORS.contains(&key.as_str()));
        let keyword = path.last().map_or("", String::as_str);
        // A request field may become optional.
        let is_request = path.iter().any(|key| key == "requestBody" || key == "inputSchema");
        if SCHEMA_KEYWORDS.contains(&keyword) && !(is_request && keyword == "required") {
            lines.insert(format!("{prefix}{} = {value}", path.join(".")));
        }
    }
    lines
}

#[test]
fn responses_have_every_released_field_with_its_type() {
    let mut env = restore_embedded_store();
    let (mut session, mut lines) = (env.set_variable("AFRESH_SEED", "1").start_jsonl(), SnapshotLines::new());
    for line in fs::read_to_string(get_fixture_path("requests.jsonl")).unwrap().lines() {
        let request: Value = line.parse().unwrap();
        let (name, response) = (as_text(&request["id"]).to_owned(), session.send_request(request));
        assert_eq!(response["ok"], !name.starts_with("error"), "{response}");
        lines.extend(response["error"]["code"].as_str().map(|code| format!("{name} error.code = {code}")));
        for (path, value) in list_scalars(&response) {
            let path: Vec<_> = path.iter().map(|key| if key.starts_with('[') { "[]" } else { key }).collect();
            let type_name = match value {
                Value::Bool(_) => "boolean",
                Value::Number(_) => "number",
                Value::String(_) => "string",
                _ => continue,
            };
            lines.insert(format!("{name} {}: {type_name}", path.join(".")));
        }
    }
    assert_contains_snapshot("responses.txt", &lines);
}

#[test]
fn openapi_document_has_every_released_path_schema_and_field() {
    let env = TestEnvironment::new();
    let document = env.start_server(&[]).send_get("/openapi.json", &[]).assert_status(200).parse_json();
    assert_contains_snapshot("openapi.txt", &list_schema_lines("", &document));
}

#[test]
fn metrics_have_every_released_name() {
    let env = TestEnvironment::new();
    let server = env.start_server(&[]);
    server.call_ok("begin", json!({"task": "Count one prompt"}));
    let metrics = server.send_get("/metrics", &[]).assert_status(200).body;
    let declarations = metrics.lines().filter_map(|line| line.strip_prefix("# TYPE "));
    assert_contains_snapshot("metrics.txt", &declarations.map(str::to_owned).collect());
}

#[test]
fn mcp_tool_list_has_every_released_tool_and_field() {
    let env = TestEnvironment::new();
    let mut session = env.start_session(&["mcp"]);
    let parameters = json!({"protocolVersion": "2025-06-18", "capabilities": {},
                            "clientInfo": {"name": "test", "version": "1"}});
    session.send_request(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters}));
    session.send_line(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let response = session.send_request(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}));
    let tools = response["result"]["tools"].as_array().unwrap().iter();
    let lines = tools.flat_map(|tool| list_schema_lines(&format!("{} ", as_text(&tool["name"])), tool));
    assert_contains_snapshot("mcp-tools.txt", &lines.collect());
}
