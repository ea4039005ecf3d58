//! Tests of the HTTP API: parity with the other front ends, and request limits.

use std::{
    io::{Read, Write},
    net::TcpStream,
    sync::{Arc, OnceLock},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids, wait_until},
    mock_model::{MockResponse, MockServer},
};

/// Returns each request of the scenario as command-line arguments and as JSON.
fn build_scenario() -> Vec<(Vec<&'static str>, Value)> {
    let (at, later) = ("2026-04-01", "2026-04-02");
    vec![
        (
            vec!["begin", KETTLE_TASK, "--run", "r1", "--at", at],
            json!({"op": "begin", "task": KETTLE_TASK, "run": "r1", "at": at}),
        ),
        (
            vec!["finish", "r1", "--action", "refuse the request"],
            json!({"op": "finish", "run": "r1", "actions": ["refuse the request"]}),
        ),
        (vec!["list", "--awaiting"], json!({"op": "list", "awaiting": true})),
        (
            vec!["outcome", "r1", "failure", "--correction", "exchange it", "--at", later],
            json!({"op": "outcome", "run": "r1", "outcome": "failure", "correction": ["exchange it"], "at": later}),
        ),
        (
            vec!["finish", "r1", "--action", "other"],
            json!({"op": "finish", "run": "r1", "actions": ["other"]}),
        ),
        (
            vec!["begin", KETTLE_TASK, "--run", "r2", "--at", later],
            json!({"op": "begin", "task": KETTLE_TASK, "run": "r2", "at": later}),
        ),
        (
            vec!["check-action", "refuse the request", "--task", KETTLE_TASK, "--at", later],
            json!({"op": "check-action", "action": "refuse the request", "task": KETTLE_TASK, "at": later}),
        ),
        (vec!["dead-ends"], json!({"op": "dead-ends"})),
        (vec!["explain", "r2"], json!({"op": "explain", "run": "r2"})),
        (vec!["trace", "good"], json!({"op": "trace", "record": "good"})),
        (vec!["list", "-n", "2", "--before", "r1"], json!({"op": "list", "limit": 2, "before": "r1"})),
        (vec!["retract", "bad"], json!({"op": "retract", "select": {"ids": ["bad"]}})),
        (vec!["forget", "other", "--yes"], json!({"op": "forget", "select": {"ids": ["other"]}})),
        (vec!["show", "other"], json!({"op": "show", "record": "other"})),
        (vec!["report"], json!({"op": "report"})),
        (vec!["stats"], json!({"op": "stats"})),
    ]
}

#[test]
fn cli_jsonl_and_http_return_same_responses() {
    let [cli_env, jsonl_env, http_env] = [(); 3].map(|()| {
        let mut env = TestEnvironment::with_sample_records();
        env.set_variable("AFRESH_SEED", "5");
        env
    });
    let (mut session, server, mut error_statuses) =
        (jsonl_env.start_jsonl(), http_env.start_server(&[]), Vec::new());
    for (arguments, request) in build_scenario() {
        let expected = cli_env.run_command(&[&["--json"], &arguments[..]].concat()).parse_json();
        assert_eq!(session.send_request(request.clone()), expected, "{request}");
        let response = server.send_post(&format!("/v1/{}", as_text(&request["op"])), &[], &request);
        assert_eq!(response.parse_json(), expected, "{request}");
        error_statuses.extend((response.status != 200).then_some(response.status));
    }
    assert_eq!(error_statuses, [409, 404]);
    assert!(cli_env.export() == jsonl_env.export() && cli_env.export() == http_env.export());
}

#[test]
fn step_that_failed_twice_is_recurring_dead_end() {
    let env = TestEnvironment::with_sample_records();
    assert!(env.run_ok(&["dead-ends"]).starts_with("No step failed twice"));
    env.import_records(&[json!({"id": "again", "task": "The toaster sparks", "actions": ["Refuse the request"],
                        "outcome": {"status": "failure", "reason": "it is under warranty"}, "correction": ["exchange it"]})]);
    let dead_ends = &env.run_json(&["dead-ends"])["dead_ends"];
    assert_eq!(dead_ends.as_array().unwrap().len(), 1);
    let fields = ["died", "worked", "records", "reason", "instead"].map(|field| dead_ends[0][field].clone());
    assert_eq!(json!(fields), json!([2, 0, ["again", "bad"], "it is under warranty", ["exchange it"]]));
}

#[test]
fn record_and_note_are_written_and_found_in_one_call_each() {
    let env = TestEnvironment::new();
    let server = env.start_server(&[]);
    // `curl -d` sends this content type.
    let form = [("content-type", "application/x-www-form-urlencoded")];
    let record = json!({"project": "shop", "id": 7, "record": {"id": "k", "task": KETTLE_TASK, "actions": ["exchange"], "outcome": true}});
    assert_eq!(server.send_post("/v1/record", &form, record).assert_status(200).parse_json()["id"], 7);
    server.call_ok(
        "note-add",
        json!({"project": "shop", "kind": "fact", "by": "qa", "text": "Kettles of batch 7 leak"}),
    );
    let response = server.call_ok("search", json!({"project": "shop", "task": "leaking kettle"}));
    assert_eq!(
        (get_ids(&response["records"]), response["notes"].as_array().unwrap().len()),
        (vec!["k".to_owned()], 1)
    );
    assert_eq!(server.send_post("/v1/stats", &[], "").assert_status(200).parse_json()["records"], 0);
}

#[test]
fn error_responses_are_json_with_matching_status() {
    let env = TestEnvironment::new();
    let server = env.start_server(&[]);
    for (response, status, phrase) in [
        (server.send_post("/v1/begin", &[], "{"), 400, "unexpected end of input"),
        (server.send_post("/v1/begin", &[], json!({"task": "a", "command": "ls"})), 400, "command"),
        (server.send_post("/v1/stats", &[], json!({"op": "forget"})), 400, "differs"),
        (server.send_post("/v1/serach", &[], "{}"), 404, "search"),
        (server.send_post("/v1/begin", &[], json!({"task": "a".repeat(2 << 20)})), 413, "limit"),
        (server.send_get("/v1/stats", &[]), 405, "method"),
        (server.send_get("/nothing", &[]), 404, "openapi"),
        (server.send_post("/v1/chat/completions", &[], "{}"), 422, "--model"),
    ] {
        assert!(
            as_text(&response.assert_status(status).parse_json()["error"]["message"]).contains(phrase),
            "{phrase}"
        );
    }
    let document = server.send_get("/openapi.json", &[]).assert_status(200).parse_json();
    for op in afresh::internals::OPERATIONS {
        assert!(document["paths"][format!("/v1/{}", op.name)]["post"]["summary"].is_string(), "{}", op.name);
    }
}

#[test]
fn slow_or_oversized_request_is_rejected() {
    let env = TestEnvironment::new();
    let server = env.start_server(&["--client-timeout", "2"]);
    let send = |request: &str| {
        let (mut stream, mut reply) = (TcpStream::connect(&server.address).unwrap(), String::new());
        stream.write_all(request.as_bytes()).unwrap();
        let _ = stream.read_to_string(&mut reply);
        reply
    };
    let head = "POST /v1/stats HTTP/1.1\r\nhost: localhost\r\n";
    assert!(!send(head).contains("200 OK"));
    assert!(send(&format!("{head}content-length: 9\r\n\r\n{{")).starts_with("HTTP/1.1 408"));
    assert!(send(&format!("{head}content-length: 9999999999\r\n\r\n")).starts_with("HTTP/1.1 413"));
}

#[test]
fn overload_returns_429_and_shutdown_completes_in_flight_requests() {
    let (mut env, gate) = (TestEnvironment::with_sample_records(), Arc::new(OnceLock::new()));
    let gate_clone = Arc::clone(&gate);
    let model = MockServer::for_environment(&mut env, move |request| {
        let () = gate_clone.wait();
        MockResponse::from_request(request)
    });
    let server = env.start_server(&["--max-requests", "2"]);
    thread::scope(|scope| {
        let server = &server;
        let begin = |run| {
            scope.spawn(move || {
                server.call_ok("begin", json!({"task": KETTLE_TASK, "run": run, "mode": "imitation"}))
            })
        };
        let in_flight = ["r1", "r2"].map(begin);
        wait_until(|| model.requests().len() == 2);
        let (rejected, health) = (server.send_post("/v1/stats", &[], ""), server.send_get("/health", &[]));
        server.send_signal(Signal::TERM);
        wait_until(|| TcpStream::connect(&server.address).is_err());
        gate.set(()).unwrap();
        assert_eq!((rejected.assert_status(429).get_header("retry-after"), health.status), ("1", 200));
        assert!(in_flight.into_iter().all(|handle| handle.join().unwrap()["mode"] == "imitation"));
    });
    assert_eq!(env.run_json(&["stats"])["awaiting"], 2);
}

#[test]
fn concurrent_clients_lose_no_runs() {
    let env = TestEnvironment::with_sample_records();
    let server = env.start_server(&[]);
    thread::scope(|scope| {
        for client in 0..24 {
            let server = &server;
            scope.spawn(move || {
                for round in 0..4 {
                    let run = format!("{client}-{round}");
                    server.call_ok("begin", json!({"task": KETTLE_TASK, "run": run}));
                    server
                        .send_post("/v1/finish", &[], json!({"run": "missing", "actions": []}))
                        .assert_status(404);
                    server.call_ok("finish", json!({"run": run, "actions": ["exchange"], "outcome": true}));
                }
            });
        }
    });
    let metrics = server.send_get("/metrics", &[]).assert_status(200).body;
    assert!(metrics.contains("afresh_requests_total{route=\"finish\",status=\"200\"} 96"), "{metrics}");
    server.stop();
    assert_eq!(env.run_json(&["stats"])["successes"], 98);
}
