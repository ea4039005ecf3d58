//! Tests of retrieval and mode selection with the real embedding model.

use serde_json::{Value, json};

use crate::harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids};

#[test]
fn search_distinguishes_long_logs_with_same_preamble_by_error() {
    let build_lines =
        |start, end| (start..end).map(|i| format!("   Compiling crate-{i} v1.{i}.0\n")).collect::<String>();
    let errors =
        ["error[E0432]: unresolved import `serde`", "linker `cc` not found", "No space left on device"];
    for trailing_line_count in [0, 90] {
        let build_log = |error: &str| {
            format!("{}{error}\n{}", build_lines(0, 60), build_lines(60, 60 + trailing_line_count))
        };
        let env = TestEnvironment::new();
        env.import_records(&errors.map(|error| json!({"id": error, "task": build_log(error), "actions": [format!("fix {error}")], "outcome": true})));
        let mut session = env.start_jsonl();
        for error in errors {
            assert_eq!(session.search_ids(&format!("Job 77\n{}", build_log(error)))[0], error);
        }
    }
}

#[test]
fn search_with_hundreds_of_duplicates_returns_alternative_and_failure() {
    let env = TestEnvironment::new();
    let build_record = |task: String, action: &str, is_success| json!({"task": task, "actions": [action], "outcome": is_success, "at": "2026-03-01"});
    let copies = (0..300).map(|_| build_record(KETTLE_TASK.into(), "exchange under warranty", true));
    let near_copies = (0..100).map(|i| {
        build_record(format!("{KETTLE_TASK} (order {})", 51000 + i), "exchange under warranty", true)
    });
    let others = [
        build_record("My kettle leaks and I would like a refund".into(), "refund to the card", true),
        build_record(KETTLE_TASK.into(), "refuse", false),
    ];
    env.import_records(&others.into_iter().chain(copies).chain(near_copies).collect::<Vec<_>>());
    let served = env.run_json(&["search", KETTLE_TASK])["records"].to_string();
    assert!(
        ["exchange under warranty", "refund to the card", "refuse"]
            .iter()
            .all(|action| served.contains(action)),
        "{served}"
    );
}

#[test]
fn search_by_exact_token_finds_record() {
    let env = TestEnvironment::new();
    env.import_records(&[4839201, 5512870, 7790314].map(|order| json!({"id": order, "task": format!("Parcel for order {order} is late"), "actions": ["trace it"], "outcome": true})));
    assert_eq!(get_ids(&env.run_json(&["search", "Any news on 5512870?"])["records"])[0], "5512870");
}

#[test]
fn precedent_is_changed_by_correction_but_not_by_isolated_failure() {
    let env = TestEnvironment::new();
    let build_record = |day, outcome, correction: Value| json!({"task": KETTLE_TASK, "actions": ["send to repairs"], "outcome": outcome, "correction": correction, "at": format!("2026-03-{day:02}")});
    let get_answer = || env.run_json(&["run-task", KETTLE_TASK, "--preview"])["answer"].clone();
    env.import_records(
        &(1..10)
            .map(|day| build_record(day, true, json!([])))
            .chain([build_record(10, false, json!([]))])
            .collect::<Vec<_>>(),
    );
    assert_eq!(get_answer(), "send to repairs");
    env.import_records(&[build_record(11, false, json!(["exchange at once"]))]);
    assert_eq!(get_answer(), "exchange at once");
    assert!(env.run_ok(&["explain", KETTLE_TASK]).contains("has since failed or been corrected"));
}

#[test]
fn selector_learns_best_mode_from_stored_trials_and_report_shows_lift() {
    let mut env = TestEnvironment::with_sample_records();
    let mut session = env.set_config("[selector]\nseed = 3\nholdout = 0.2").start_jsonl();
    for i in 0..260 {
        let begin_response = session.request_ok(json!({"op": "begin", "task": KETTLE_TASK, "run": i}));
        assert_eq!(
            begin_response["chosen"] == "holdout",
            as_text(&begin_response["prompt"]).trim() == KETTLE_TASK
        );
        let is_success = begin_response["mode"] == "strategic";
        session.request_ok(json!({"op": "finish", "run": i, "actions": [if is_success { "exchange" } else { "refuse" }], "outcome": is_success}));
    }
    let explain = json!({"op": "explain", "task": KETTLE_TASK});
    let summarise = |reply: Value| {
        let probabilities = reply["modes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|mode| (mode["probability"].as_f64().unwrap() * 1e4).round());
        (probabilities.collect::<Vec<_>>(), get_ids(&reply["records"]))
    };
    let cached_summary = summarise(session.request_ok(explain.clone()));
    assert!(cached_summary.0[2] > 9000.0, "{cached_summary:?}");
    env.run_ok(&["reindex"]);
    assert_eq!(summarise(env.start_jsonl().request_ok(explain)), cached_summary);

    let past_explanation = env.run_json(&["explain", "3"]);
    assert!(!get_ids(&past_explanation["records"]).is_empty());
    assert!(
        get_ids(&past_explanation["records"])
            .iter()
            .all(|id| id.parse::<u32>().ok().is_none_or(|run| run < 3))
    );
    let report = env.run_json(&["report"]);
    assert!(report["lift"]["low"].as_f64().unwrap() > 0.5 && report["total"]["tasks"] == 263, "{report}");
    assert!(env.run_ok(&["report"]).contains("memory helps"));
}
