//! Tests of `run-task` with a solver command or a precedent.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{
    KETTLE_TASK, ProcessOutput, TestEnvironment, as_text, count_trials, get_ids, wait_until,
};

#[test]
fn check_receives_answer_and_sets_outcome() {
    let env = TestEnvironment::with_sample_records();
    let check = "grep -q exchange || { echo 'no exchange' >&2; exit 4; }";
    let run_task = |answer| {
        env.run_command(&["--json", "run-task", KETTLE_TASK, "--check", check, "--", "echo", answer])
    };
    assert_eq!(run_task("exchange it").assert_success().parse_json()["outcome"]["status"], "success");
    let failure_response = run_task("refuse").assert_failure(1, &[]).parse_json();
    let record = &env.run_json(&["show", as_text(&failure_response["run"])])["record"];
    assert_eq!(record["actions"], json!([{"action": "refuse"}]));
    assert_eq!(
        record["outcome"],
        json!({"status": "failure", "detail": "no exchange", "source": "verifier"})
    );
    assert_eq!(count_trials(&env.run_json(&["stats"])), 2);
}

#[test]
fn solver_or_check_error_leaves_outcome_unknown() {
    let env = TestEnvironment::with_sample_records();
    let assert_result = |arguments: &[&str], status, phrase: &str, outcome: &str| {
        let output = env
            .run_command(&[&["--json", "run-task", KETTLE_TASK], arguments].concat())
            .assert_failure(status, &[phrase]);
        assert_eq!(output.parse_json()["outcome"]["status"], outcome, "{arguments:?}");
    };
    assert_result(&["--", "echo", "x"], 0, "", "unknown");
    assert_result(
        &["--check", "false", "--", "sh", "-c", "echo bad key; exit 1"],
        3,
        "--exit-is-outcome",
        "unknown",
    );
    assert_result(&["--exit-is-outcome", "--", "sh", "-c", "kill -SEGV $$"], 3, "crashed", "unknown");
    assert_result(&["--exit-is-outcome", "--", "no-such-solver"], 3, "could not be started", "unknown");
    assert_result(&["--check", "no-such-check", "--", "echo", "x"], 3, "127", "unknown");
    assert_result(&["--check", "sleep 60", "--timeout", "0.3", "--", "echo", "x"], 3, "--timeout", "unknown");
    assert_eq!(env.run_json(&["stats"])["failures"], 1);
    assert_result(&["--exit-is-outcome", "--", "true"], 0, "", "success");
    assert_result(&["--exit-is-outcome", "--", "false"], 1, "", "failure");
}

#[test]
fn answer_without_model_is_precedent_and_is_served_only_after_outcome() {
    let env = TestEnvironment::with_sample_records();
    let response = env.run_json(&["run-task", KETTLE_TASK, "--run", "own"]);
    assert_eq!(response["answer"], "ask for a video of the fault\nexchange under warranty");
    assert_eq!(
        (&response["solver"], &response["precedent"]["record"]),
        (&json!("precedent"), &json!("good"))
    );
    assert_eq!(get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]), ["good", "bad"]);
    env.run_ok(&["outcome", "own", "success"]);
    assert!(get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]).contains(&"own".to_owned()));

    assert!(env.run_ok(&["run-task", "Translate this poem"]).contains("no precedent"));
    env.run_command(&["run-task", "Translate this poem", "--check", "true"])
        .assert_failure(3, &["no precedent"]);
}

#[test]
fn retry_is_served_previous_failure() {
    let agent = "if grep -q 'use the blue one'; then echo blue; else echo red; fi";
    let check = "grep -q blue || { echo 'use the blue one'; exit 1; }";
    let env = TestEnvironment::new();
    let response = env.run_json(&[
        "run-task",
        "Paint the door",
        "--run",
        "r",
        "--attempts",
        "3",
        "--check",
        check,
        "--",
        "sh",
        "-c",
        agent,
    ]);
    assert_eq!((&response["runs"], &response["answer"]), (&json!(["r", "r.2"]), &json!("blue\n")));
    assert_eq!(get_ids(&response["records"]), ["r"]);
}

#[test]
fn attempts_stop_after_two_identical_failures_and_report_stuck() {
    let env = TestEnvironment::new();
    let output = env.run_command(&[
        "--json",
        "run-task",
        "Paint the door",
        "--attempts",
        "5",
        "--check",
        "false",
        "--",
        "echo",
        "red",
    ]);
    let response = output.assert_failure(1, &[]).parse_json();
    assert_eq!((&response["attempt"], &response["stuck"]), (&json!(2), &json!(true)));
    assert_eq!(
        env.run_json(&["begin", "Paint the door"])["repeated_failure"]["records"].as_array().unwrap().len(),
        2
    );
    env.run_ok(&["run-task", "Paint the door", "--check", "true", "--", "echo", "blue"]);
    assert!(env.run_json(&["begin", "Paint the door"])["repeated_failure"].is_null());
}

#[test]
fn finished_run_is_not_solved_again() {
    let env = TestEnvironment::with_sample_records();
    for _ in 0..2 {
        let response = env.run_json(&[
            "run-task",
            KETTLE_TASK,
            "--run",
            "r",
            "--check",
            "true",
            "--",
            "sh",
            "-c",
            "echo once | tee -a log",
        ]);
        assert_eq!(as_text(&response["answer"]).trim(), "once");
    }
    assert_eq!(fs::read_to_string(env.get_path("log")).unwrap(), "once\n");
}

#[test]
fn task_and_answer_are_not_interpreted_by_shell() {
    let env = TestEnvironment::new();
    let task = "$(touch pwned) `touch pwned`; '\"; touch pwned";
    let response = env
        .run_with_stdin(&["--json", "run-task", "-", "--check", "cat", "--", "cat"], task)
        .assert_success()
        .parse_json();
    assert_eq!(response["outcome"]["detail"], task);
    assert!(!env.get_path("pwned").exists());
}

const SLEEPING_CHILD_SCRIPT: &str = "sleep 600 & echo $! > pid.tmp; mv pid.tmp pid; wait";

fn assert_child_exits(env: &TestEnvironment) {
    let pid = fs::read_to_string(env.get_path("pid")).unwrap();
    wait_until(|| {
        let state = env.run_shell(&format!("ps -o stat= -p {pid}")).stdout;
        state.trim().is_empty() || state.contains('Z')
    });
}

#[test]
fn timeout_kills_solver_and_its_children() {
    let env = TestEnvironment::new();
    let arguments =
        ["run-task", "Wait", "--exit-is-outcome", "--timeout", "2s", "--", "sh", "-c", SLEEPING_CHILD_SCRIPT];
    env.run_command(&arguments).assert_failure(3, &["stopped after 2 s"]);
    assert_child_exits(&env);
    assert_eq!(env.run_json(&["stats"])["failures"], 0);
}

#[test]
fn sigint_kills_check_keeps_answer_and_records_no_failure() {
    let env = TestEnvironment::new();
    let child = env.spawn_afresh(&[
        "run-task",
        "Wait",
        "--run",
        "r",
        "--check",
        SLEEPING_CHILD_SCRIPT,
        "--",
        "echo",
        "my answer",
    ]);
    wait_until(|| env.get_path("pid").exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    ProcessOutput::from_child(child).assert_failure(130, &["interrupted"]);
    assert_child_exits(&env);
    let record = &env.run_json(&["show", "r"])["record"];
    assert_eq!(
        (&record["actions"][0]["action"], &record["outcome"]["status"]),
        (&json!("my answer"), &json!("unknown"))
    );
}

#[test]
fn solver_with_background_process_does_not_block_run() {
    let response = TestEnvironment::new().run_json(&[
        "run-task",
        "Start it",
        "--timeout",
        "15",
        "--",
        "sh",
        "-c",
        "sleep 20 & echo started",
    ]);
    assert_eq!(response["answer"], "started\n");
}

#[test]
fn closed_stdout_is_not_error_and_run_is_stored() {
    let env = TestEnvironment::with_sample_records();
    for arguments in [&["run-task", KETTLE_TASK, "--check", "true"][..], &["export"], &["list"]] {
        let mut child = env.spawn_afresh(arguments);
        drop(child.stdout.take());
        assert_eq!(ProcessOutput::from_child(child).assert_success().stderr, "");
    }
    assert_eq!(env.run_json(&["stats"])["successes"], 3);
}

#[test]
fn run_with_aborted_solver_skips_check_and_is_solved_again() {
    let env = TestEnvironment::with_sample_records();
    let run_task = |solver| {
        env.run_command(&[
            "--json",
            "run-task",
            KETTLE_TASK,
            "--run",
            "r",
            "--check",
            "grep -q fixed",
            "--",
            "sh",
            "-c",
            solver,
        ])
    };
    run_task("echo 'Error: invalid API key'; exit 1").assert_failure(3, &[]);
    assert_eq!(run_task("echo fixed").assert_success().parse_json()["outcome"]["status"], "success");
    assert_eq!(env.run_json(&["show", "r"])["record"]["actions"], json!([{"action": "fixed"}]));
    assert_eq!(count_trials(&env.run_json(&["stats"])), 1);
}

#[test]
fn solver_reasoning_in_any_format_is_not_stored() {
    let env = TestEnvironment::new();
    for answer in [
        "Thought: the hint says so.\nSo pondering is right.\nAction: exchange",
        "Sure.\n<think>\npondering\n</think>\nexchange",
        "pondering\n</think>\nexchange",
        "<reasoning>\npondering\n</reasoning>\nexchange",
        "think: pondering\nexchange\nFinal answer: done",
        "Thought 1: pondering\nAct 1: exchange\nThought 2: pondering\nFinal answer: done",
        r#"[{"action": "exchange", "observation": "ok", "thought": "pondering"}]"#,
    ] {
        env.run_ok(&["run-task", KETTLE_TASK, "--", "printf", "%s", answer]);
    }
    let export = env.export();
    assert!(export.matches("exchange").count() == 7 && !export.contains("pondering"), "{export}");
}

#[test]
fn check_with_shell_syntax_error_is_rejected_before_run() {
    let env = TestEnvironment::new();
    env.run_command(&["run-task", KETTLE_TASK, "--check", "grep -q 'x", "--", "echo", "x"])
        .assert_failure(2, &["not a valid shell command"]);
    assert!(!env.get_path("store").exists());
}
