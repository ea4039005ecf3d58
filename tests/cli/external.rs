//! Tests that need external resources: a real chat model and public agent logs. `.ci/run` runs them.

use serde_json::Value;

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text},
    import_export::get_import_counts,
};

fn get_required_variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

#[test]
#[ignore = "needs a server at AFRESH_TEST_BASE_URL with the model AFRESH_TEST_MODEL"]
fn real_model_completes_task_in_each_mode() {
    let mut env = TestEnvironment::with_sample_records();
    env.set_variable("AFRESH_BASE_URL", get_required_variable("AFRESH_TEST_BASE_URL"))
        .set_variable("AFRESH_MODEL", get_required_variable("AFRESH_TEST_MODEL"));
    env.set_config("[model]\nmax_tokens = 80\ntemperature = 0\ntimeout_seconds = 300");
    for (mode, call_count) in [("none", 1), ("imitation", 2), ("strategic", 2), ("corrective", 2)] {
        let response = env.run_json(&["run-task", KETTLE_TASK, "--mode", mode]);
        assert!(
            response["mode"] == mode
                && response["usage"]["calls"] == call_count
                && response["usage"]["prompt_tokens"] != 0,
            "{response}"
        );
        assert!(
            response["answer"] != "" || as_text(&response["warning"]).contains("only repeated"),
            "{response}"
        );
    }
    assert!(!env.export().contains("afresh-"));
}

fn get_public_data_path(path: &str) -> String {
    format!("{}/{path}", get_required_variable("AFRESH_PUBLIC_DATA"))
}

#[test]
#[ignore = "needs the public logs in AFRESH_PUBLIC_DATA"]
fn public_logs_import_with_expected_counts_and_without_prompts_or_thoughts() {
    for (path, [records, successes, failures], excluded_phrases) in [
        (
            "alfworld/reflexion-run",
            [701, 80, 621],
            &["think:", "Your memory for the task", "Here is the"][..],
        ),
        ("alfworld/adapt.json", [134, 107, 27], &["think:"]),
        ("alfworld/expert.tar.gz", [3554, 0, 0], &["Your task is to"]),
        ("webshop/react_500.log", [500, 179, 321], &["think[", "Warning"]),
        ("webshop/adapt.json", [100, 44, 56], &["think["]),
        ("tau-bench/gpt-4o-airline.json", [200, 84, 116], &["Airline Agent Policy", "Your user id is"]),
        ("hotpotqa/react_reflexion.txt", [498, 223, 275], &["Correct answer:", "Reflections:", "Thought 1"]),
        ("scienceworld", [10, 10, 0], &[]),
        ("claude-code", [2, 0, 0], &[]),
        ("swe-agent", [2, 0, 0], &["SETTING:"]),
    ] {
        let (env, copy) = (TestEnvironment::new(), TestEnvironment::new());
        let unknown = records - successes - failures;
        assert_eq!(
            get_import_counts(&env.run_json(&["import", &get_public_data_path(path)])),
            [records, successes, failures, unknown, 0, 0],
            "{path}"
        );
        assert_eq!(
            get_import_counts(&env.run_json(&["import", &get_public_data_path(path)])),
            [0, 0, 0, 0, records, 0],
            "{path}"
        );
        let exported = env.export();
        for phrase in excluded_phrases {
            assert!(!exported.contains(phrase), "{path}: {phrase}");
        }
        copy.run_with_stdin(&["import", "-"], &exported).assert_success();
        assert!(copy.export() == exported, "{path}");
    }
}

#[test]
#[ignore = "needs the public logs in AFRESH_PUBLIC_DATA"]
fn public_logs_replay_finds_precedents() {
    for (path, episodes) in
        [("alfworld/adapt.json", 134), ("alfworld/reflexion-run", 701), ("webshop/react_500.log", 500)]
    {
        let replay: Value =
            TestEnvironment::new().run_json(&["replay", "--summary", &get_public_data_path(path)]);
        assert!(replay["episodes"] == episodes && replay["afresh"]["with_precedent"] != 0, "{replay}");
    }
}
