//! `run-task` as the repair step of a pipeline: long logs, in-place edits, retries and a store that is down.

use serde_json::{Value, json};

use crate::harness::{TestEnvironment, as_text, count_trials, get_ids};

const LINKER_ERROR: &str = "ld: tax.c:(.text+0x9): undefined reference to `round'";
const GIT_SETUP: &str = "git init -q . && printf 'store\\ntmp\\n' > .gitignore && printf 'rate = 16\\n\\n\\nend\\n' > tax.cfg \
                         && git add . && git -c user.name=CI -c user.email=ci@example.com commit -qm start";

fn build_log(error: &str, minute: u32) -> String {
    let build_progress_lines =
        |verb: &str| Vec::from_iter((0..150).map(|index| format!("{verb} layer {index} of the image")));
    let lines =
        [build_progress_lines("Pulling"), vec![error.to_owned()], build_progress_lines("Pushing")].concat();
    lines.iter().map(|line| format!("2026-05-01T10:{minute:02}:00Z {line}\n")).collect()
}

fn run_task(env: &TestEnvironment, task: &str, arguments: &[&str]) -> Value {
    env.run_command(&[&["--json", "run-task", task], arguments].concat()).parse_json()
}

#[test]
fn long_log_retrieves_records_with_same_error_within_budget() {
    let env = TestEnvironment::new();
    env.import_records(&[
        json!({"id": "linker", "task": build_log(LINKER_ERROR, 1), "actions": ["add -lm"], "outcome": "success"}),
        json!({"id": "key", "task": build_log("KeyError: 'region'", 2), "actions": ["set REGION"], "outcome": "success"}),
    ]);
    let log_file = env.write_file("build.log", build_log(LINKER_ERROR, 3));
    for task in [&[&*build_log(LINKER_ERROR, 3)][..], &["Repair the build", "--context-file", &log_file]] {
        let begin_response =
            env.run_json(&[&["begin", "--mode", "imitation", "--budget", "2000", "-k", "1"], task].concat());
        let (memory, rest) = as_text(&begin_response["prompt"]).split_once("</afresh-memory>").unwrap();
        assert_eq!(get_ids(&begin_response["records"]), ["linker"]);
        assert!(
            memory.len() <= 2000 && memory.contains("Do: add -lm") && memory.contains(LINKER_ERROR),
            "{memory}"
        );
        assert!(rest.contains(LINKER_ERROR));
    }
    assert_eq!(
        get_ids(&env.run_json(&["search", &build_log("fatal: certificate has expired", 4)])["records"]),
        [""; 0]
    );
    assert!(env.run_ok(&["list"]).contains("KeyError: 'region'"));
    env.run_command(&["begin", "task", "--budget", "10"]).assert_failure(2, &["`budget` is 10"]);
}

#[test]
fn earlier_records_are_matched_again_once_their_template_is_learned() {
    let env = TestEnvironment::new();
    let apply_template = |request: &str| {
        format!(
            "Work in the staging cluster with the platform runbook.\nRecord each command in the change calendar.\n{request}"
        )
    };
    for (id, request) in [
        ("tls", "Rotate the TLS certificate."),
        ("disk", "Enlarge the database volume."),
        ("dns", "Add an MX entry for billing."),
    ] {
        run_task(&env, &apply_template(request), &["--run", id, "--check", "true", "--", "echo", id]);
    }
    assert_eq!(env.run_json(&["list"])["records"][2]["matched"], "Rotate the TLS certificate.");
    assert_eq!(
        get_ids(&env.run_json(&["search", &apply_template("Renew the expired TLS certificate.")])["records"]),
        ["tls"]
    );
    assert_eq!(
        get_ids(
            &env.run_json(&["search", &apply_template("Translate the newsletter into French.")])["records"]
        ),
        [""; 0]
    );
    env.run_ok(&["forget", "disk", "--yes"]);
    env.run_ok(&["doctor"]);
}

#[test]
fn hint_omitted_by_template_adds_no_trial() {
    let mut env = TestEnvironment::with_sample_records();
    env.write_file("templates/memory.j2", "{% for record in records %}{{ record }}{% endfor %}");
    env.set_config(
        "[hint]\ntemplates = 'templates'\n[selector]\nmodes = ['imitation', 'strategic']\nholdout = 0.0\n",
    );
    let reply = run_task(&env, crate::harness::KETTLE_TASK, &["--check", "true", "--", "echo", "exchange"]);
    assert_eq!((as_text(&reply["mode"]), count_trials(&env.run_json(&["stats"]))), ("none", 0));
}

#[test]
fn file_edits_over_two_attempts_are_stored_as_one_applicable_patch() {
    let env = TestEnvironment::new();
    env.run_shell(GIT_SETUP).assert_success();
    let solver = "cat > prompt.txt; if grep -q 19 tax.cfg; then echo x > new.cfg; else sed -i s/16/19/ tax.cfg; fi; echo 'I fixed it.'";
    let check = "date > report.xml; test -e new.cfg || { echo 'error: new.cfg is missing'; exit 1; }; grep -q 19 tax.cfg";
    let reply = run_task(
        &env,
        &build_log(LINKER_ERROR, 1),
        &["--attempts", "2", "--check", check, "--", "sh", "-c", solver],
    );
    let [patch] = &env.list_actions(as_text(&reply["run"]))[..] else { panic!("{reply}") };
    assert!(
        patch.contains("+rate = 19\n \n \n") && patch.contains("b/new.cfg") && !patch.contains("report.xml"),
        "{patch}"
    );
    assert!(as_text(&reply["prompt"]).contains("new.cfg is missing"));

    assert_eq!(env.run_shell("git diff --cached --quiet && git checkout -q . && git clean -qf").status, 0);
    let recurrence = run_task(&env, &build_log(LINKER_ERROR, 2), &["--apply", "--check", check]);
    assert_eq!(
        (as_text(&recurrence["answer"]), as_text(&recurrence["outcome"]["status"])),
        (patch.as_str(), "success")
    );
}

#[test]
fn reset_separates_attempts_and_wrong_answer_without_effect_is_dropped() {
    let solver = "if [ -e tried ]; then echo 'touch second'; else touch tried first; echo 'touch first'; fi";
    for (reset, expected) in
        [(&[][..], &["touch first", "touch second"][..]), (&["--reset", "rm first"], &["touch second"])]
    {
        let env = TestEnvironment::new();
        let arguments =
            [&["--attempts", "2", "--check", "grep -q second"], reset, &["--", "sh", "-c", solver]].concat();
        let reply = run_task(&env, "Two tests fail", &arguments);
        assert_eq!(env.list_actions(as_text(&reply["run"])), expected);
    }
    let (env, solver) =
        (TestEnvironment::new(), "if [ -e tried ]; then echo billing; else touch tried; echo fraud; fi");
    let reply = run_task(
        &env,
        "Route it",
        &["--attempts", "2", "--check", "grep -q billing", "--", "sh", "-c", solver],
    );
    assert_eq!(env.list_actions(as_text(&reply["run"])), ["billing"]);
}

#[test]
fn check_without_outcome_keeps_output_and_is_not_failure() {
    let env = TestEnvironment::new();
    let interruptible_check = "trap 'echo error: cut off; exit' TERM; sleep 30 & wait";
    for (check, flags) in [
        ("echo error: cut off; exit 134", &[][..]),
        ("echo error: cut off; exit 75", &["--no-verdict-status", "70,75"]),
        (interruptible_check, &["--check-timeout", "1s", "--solver-timeout", "5m"]),
    ] {
        let output = env.run_command(
            &[&["--json", "run-task", "The tests fail", "--check", check], flags, &["--", "echo", "make"]]
                .concat(),
        );
        let outcome =
            env.run_json(&["show", as_text(&output.parse_json()["run"])])["record"]["outcome"].clone();
        assert_eq!(
            (output.status, as_text(&outcome["status"]), as_text(&outcome["detail"])),
            (3, "unknown", "error: cut off")
        );
    }
}

#[test]
fn precedent_keeps_constants_and_unfilled_slot_skips_check() {
    let env = TestEnvironment::new();
    env.import_records(&[
        json!({"task": "The client times out early", "actions": ["set TIMEOUT_MS 30000", "migrate 0042_index"], "outcome": "success"}),
        json!({"task": "Job 7712399 is stuck; cancel it", "actions": ["jobctl cancel 7712399"], "outcome": "success"}),
    ]);
    assert_eq!(
        run_task(&env, "The client times out early", &[])["answer"],
        "set TIMEOUT_MS 30000\nmigrate 0042_index"
    );
    let output =
        env.run_command(&["--json", "run-task", "A job is stuck; cancel it", "--check", "touch checked"]);
    assert_eq!(
        (output.status, &output.parse_json()["incomplete"], env.get_path("checked").exists()),
        (3, &json!(true), false)
    );
}

#[test]
fn fail_open_with_unavailable_store_runs_solver_and_check() {
    let env = TestEnvironment::new();
    env.write_file("broken/afresh.redb", "not a database");
    let solver = "grep -q 'error: no luck' && echo right || echo wrong";
    let run_with_flags = |flags: &[&str]| {
        let base_arguments = [
            "--store",
            "broken",
            "--json",
            "run-task",
            "Fix it",
            "--attempts",
            "2",
            "--check",
            "grep -q right || ! echo error: no luck",
        ];
        env.run_command(&[&base_arguments, flags, &["--", "sh", "-c", solver]].concat())
    };
    assert_eq!(run_with_flags(&[]).status, 3);
    let reply = run_with_flags(&["--fail-open"]).assert_success().parse_json();
    assert!(reply["attempt"] == 2 && as_text(&reply["warning"]).contains("without memory"), "{reply}");
}

#[test]
fn steps_that_failed_once_after_working_are_not_under_avoid() {
    let env = TestEnvironment::new();
    for check in ["true", "true", "echo 'banner\nFAILED test_fetch - connection reset'; false"] {
        run_task(&env, "The install fails", &["--check", check, "--", "echo", "npm install left-pad"]);
    }
    let tips =
        env.run_json(&["begin", "The install fails", "--preview", "--mode", "corrective"])["tips"].clone();
    let avoided: String = tips.as_array().unwrap().iter().map(|tip| tip["avoid"].to_string()).collect();
    assert!(avoided.contains("test_fetch") && !avoided.contains("left-pad"), "{tips}");
}

#[test]
fn diff_with_fixtures_and_unstorable_context_is_stored_and_applies() {
    let env = TestEnvironment::new();
    let context = "printf 'url = postgres://app:s3cr3tPw9@db/app\\nrate = 16\\n# caf\\351\\n' > db.cfg";
    env.run_shell(&format!("{context} && {GIT_SETUP}")).assert_success();
    let solver = "sed -i s/16/19/ db.cfg; mkdir testdata; echo 19 > testdata/case.out; echo 'sed -i s/16/19/ db.cfg testdata/case.out'";
    let check = "grep -q 19 db.cfg && grep -q 19 testdata/case.out";
    let reply = run_task(&env, "The rate is stale", &["--check", check, "--", "sh", "-c", solver]);
    assert!(!env.list_actions(as_text(&reply["run"])).concat().contains("s3cr3tPw9"));
    env.run_shell("git checkout -q . && rm -r testdata").assert_success();
    let recurrence = run_task(&env, "The rate is stale", &["--apply", "--check", check]);
    assert_eq!(as_text(&recurrence["outcome"]["status"]), "success", "{recurrence}");
}

#[test]
fn check_with_20_mb_output_reports_outcome_and_last_error() {
    let check = "yes 'Compiling a unit of the workspace' | head -n 600000; echo 'error: rate is 16'; exit 1";
    let reply =
        run_task(&TestEnvironment::new(), "The tests fail", &["--check", check, "--", "echo", "make"]);
    assert_eq!(as_text(&reply["outcome"]["status"]), "failure");
    assert!(as_text(&reply["outcome"]["detail"]).contains("error: rate is 16"));
}

#[test]
fn answer_with_placeholder_is_not_success_by_exit_status_and_finish_warns() {
    let (env, task, answer) =
        (TestEnvironment::new(), "Log in to the registry", "login --password [redacted]");
    env.import_records(&[json!({"task": task, "actions": [answer], "outcome": "success"})]);
    let reply = run_task(&env, task, &["--mode", "imitation", "--exit-is-outcome", "--", "echo", answer]);
    assert_eq!((as_text(&reply["outcome"]["status"]), &reply["trial"]), ("unknown", &json!(false)));
    let begin_response = env.run_json(&["begin", task]);
    let command = format!(
        "echo '{answer}' | afresh --json finish {} --outcome success",
        as_text(&begin_response["run"])
    );
    assert!(
        as_text(&env.run_shell(&command).assert_success().parse_json()["warning"]).contains("[redacted]")
    );
}
