//! Signals that a terminal sends while a solver runs.

use std::{fs, process::Child};

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{ProcessOutput, TestEnvironment, wait_until};

/// Starts `run-task` through `env` with `signal_flag`, and returns once its solver is waiting for the file
/// `done`.
fn start_solver(env: &TestEnvironment, signal_flag: &str) -> Child {
    let solver = "echo $$ > pid.tmp; mv pid.tmp pid; until [ -e done ]; do sleep 0.05; done; echo answer";
    let arguments = [signal_flag, env!("CARGO_BIN_EXE_afresh"), "run-task", "Wait", "--", "sh", "-c", solver];
    let child = env.build_command("env").args(arguments).spawn().unwrap();
    wait_until(|| env.get_path("pid").exists());
    child
}

#[test]
fn hangup_and_quit_end_the_solver() {
    for signal in [Signal::HUP, Signal::QUIT] {
        let env = TestEnvironment::new();
        let child = start_solver(&env, "--default-signal");
        kill_process(Pid::from_child(&child), signal).unwrap();
        ProcessOutput::from_child(child).assert_failure(128 + signal.as_raw(), &["interrupted"]);
        let status_path = format!("/proc/{}/stat", fs::read_to_string(env.get_path("pid")).unwrap().trim());
        wait_until(|| fs::read_to_string(&status_path).map_or(true, |status| status.contains(") Z ")));
    }
}

#[test]
fn ignored_hangup_lets_the_run_finish() {
    let env = TestEnvironment::new();
    let child = start_solver(&env, "--ignore-signal=HUP");
    kill_process(Pid::from_child(&child), Signal::HUP).unwrap();
    env.write_file("done", "");
    assert!(ProcessOutput::from_child(child).assert_success().stdout.contains("answer"));
}
