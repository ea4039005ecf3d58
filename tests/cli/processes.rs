//! Tests of concurrent processes on one store, including killed writers.

use std::{collections::BTreeSet, thread, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, count_trials, get_ids};

#[test]
fn concurrent_writers_lose_no_records_and_see_writes_immediately() {
    let env = TestEnvironment::new();
    let mut session = env.start_jsonl();
    assert_eq!(session.request_ok(json!({"op": "stats"}))["records"], 0);
    let session = std::sync::Mutex::new(session);
    thread::scope(|scope| {
        for worker in 0..8 {
            let (env, session) = (&env, &session);
            scope.spawn(move || {
                for round in 0..3 {
                    let (session_record_id, worker_run_id) = (format!("s{worker}{round}"), format!("w{worker}{round}"));
                    let task = format!("Restart the service billing_{worker}{round}");
                    let record = json!({"id": session_record_id, "task": task, "actions": ["restart"], "outcome": true});
                    session.lock().unwrap().request_ok(json!({"op": "record", "record": record}));
                    let response = env.run_json(&[
                        "run-task",
                        &task,
                        "--run",
                        &worker_run_id,
                        "--check",
                        "true",
                        "--",
                        "echo",
                        "restart now",
                    ]);
                    assert!(get_ids(&response["records"]).contains(&session_record_id));
                    assert!(session.lock().unwrap().search_ids(&task).contains(&worker_run_id));
                }
            });
        }
    });
    let stats = env.run_json(&["stats"]);
    assert_eq!((&stats["successes"], count_trials(&stats)), (&json!(48), 24));
}

/// Kills two writers after a random delay, `round_count` times, then asserts that every acknowledged write is
/// stored.
fn kill_writers(round_count: usize) {
    let (env, mut rng) = (TestEnvironment::with_sample_records(), StdRng::seed_from_u64(7));
    let mut acknowledged = BTreeSet::new();
    for round in 0..round_count {
        let mut sessions = [env.start_jsonl(), env.start_jsonl()];
        for (writer, session) in sessions.iter_mut().enumerate() {
            for i in 0..40 {
                let run = format!("{round}-{writer}-{i}");
                session.send_line(json!({"op": "begin", "run": run, "task": KETTLE_TASK}));
                session.send_line(
                    json!({"op": "finish", "run": run, "actions": ["exchange"], "outcome": i % 3 > 0}),
                );
                if writer == 0 && i == 2 && round % 4 == 3 && round < 60 {
                    session.send_line(json!({"op": "forget", "select": {"ids": [run]}}));
                }
            }
            assert_eq!(session.receive()["ok"], true);
        }
        thread::sleep(Duration::from_micros(rng.random_range(0..80_000)));
        for session in &mut sessions {
            session.child.kill().unwrap();
        }
        for session in &mut sessions {
            while let Some(reply) = session.try_receive() {
                assert_eq!(reply["ok"], true, "{reply}");
                if reply["changed"] == true && !as_text(&reply["run"]).ends_with("-0-2") {
                    acknowledged.insert(as_text(&reply["run"]).to_owned());
                }
            }
        }
    }
    let lines: Vec<Value> = env.export().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let records: BTreeSet<_> =
        lines.iter().filter_map(|line| line["id"].as_str().map(str::to_owned)).collect();
    assert!(!acknowledged.is_empty() && acknowledged.is_subset(&records));
    let runs = lines.iter().map(|line| &line["run"]).filter(|run| run["chosen"] == "selector");
    let checked_runs =
        runs.inspect(|run| assert_eq!(run["trial"].is_u64(), records.contains(as_text(&run["id"]))));
    assert_eq!(
        checked_runs.filter(|run| run["trial"].is_u64()).count() as u64,
        count_trials(&env.run_json(&["stats"]))
    );
    assert_eq!(env.run_json(&["doctor"])["healthy"], true);
}

#[test]
fn killed_writers_lose_no_acknowledged_writes() {
    kill_writers(8);
}

#[test]
#[ignore = "takes minutes; .ci/full runs it"]
fn thousand_killed_writers_lose_no_acknowledged_writes() {
    kill_writers(500);
}

#[test]
fn backup_during_writes_opens_as_store() {
    let env = TestEnvironment::with_sample_records();
    let mut session = env.start_jsonl();
    let build_request = |i| json!({"op": "record", "record": {"id": i, "task": KETTLE_TASK, "actions": ["exchange"], "outcome": true}});
    (0..300).for_each(|i| session.send_line(build_request(i)));
    session.receive();
    env.run_ok(&["backup", "copy"]);
    (1..300).for_each(|_| assert_eq!(session.receive()["ok"], true));
    let backup_export = env.run_ok(&["--store", "copy", "export"]);
    assert!(backup_export.lines().count() > 3 && env.export().starts_with(&backup_export));
    assert!(!get_ids(&env.run_json(&["--store", "copy", "search", KETTLE_TASK])["records"]).is_empty());
    env.run_command(&["backup", "copy"]).assert_failure(2, &["already holds a store"]);
}

#[test]
fn full_disk_returns_error_and_loses_no_records() {
    let env = TestEnvironment::with_sample_records();
    let large_record = json!({"task": KETTLE_TASK, "actions": ["x".repeat(8 << 20)]});
    let small_record = json!({"id": "small", "task": KETTLE_TASK});
    let requests = env.write_file(
        "requests",
        format!(
            "{}\n{}\n",
            json!({"op": "record", "record": large_record}),
            json!({"op": "record", "record": small_record})
        ),
    );
    let replies = env
        .run_shell(&format!("trap '' XFSZ; ulimit -f 4096; afresh jsonl < {requests}"))
        .assert_success()
        .stdout;
    let replies: Vec<Value> = replies.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        as_text(&replies[0]["error"]["message"]).contains("file size limit") && replies[1]["ok"] == true,
        "{replies:?}"
    );
    assert_eq!(env.run_json(&["stats"])["records"], 4);
}
