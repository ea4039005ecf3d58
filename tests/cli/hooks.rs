//! Tests of the Claude Code hook, with the payloads from Claude Code's documentation.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{ProcessOutput, TestEnvironment, as_text};

const TASK: &str = "Add a retry to the payment client";

/// Initialises a Git repository with a fixed remote in the directory of `env`.
pub fn init_repository(env: TestEnvironment) -> TestEnvironment {
    env.run_shell("git init -q . && git remote add origin https://me:hunter2@git.example/team/shop.git")
        .assert_success();
    env
}

/// One turn of a session.
pub struct HookTurn<'a> {
    pub env: &'a TestEnvironment,
    pub flags: &'a [&'a str],
    pub prompt_id: Option<&'a str>,
}

impl HookTurn<'_> {
    pub fn send_event(&self, name: &str, mut event: Value) -> ProcessOutput {
        let common = json!({"hook_event_name": name, "session_id": "abc123", "prompt_id": self.prompt_id,
                            "transcript_path": "/nowhere.jsonl", "cwd": self.env.get_path(""), "permission_mode": "default"});
        event.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        self.env
            .run_with_stdin(&[&["hook", "--deadline", "100"], self.flags].concat(), &event.to_string())
            .assert_success()
    }

    /// Sends an event and returns the context that the hook adds to the conversation.
    pub fn get_added_context(&self, name: &str, event: Value) -> String {
        let result = self.send_event(name, event);
        assert_eq!(result.stderr, "");
        if result.stdout.is_empty() {
            return result.stdout;
        }
        let output = &result.parse_json()["hookSpecificOutput"];
        assert_eq!(output["hookEventName"], name);
        as_text(&output["additionalContext"]).to_owned()
    }

    fn submit_prompt(&self, prompt: &str) -> String {
        self.get_added_context("UserPromptSubmit", json!({ "prompt": prompt }))
    }

    fn report_bash_call(&self, command: &str, stdout: &str) {
        let event = json!({"tool_name": "Bash", "tool_input": {"command": command, "description": "my own words"},
                           "tool_response": {"stdout": stdout, "stderr": "", "interrupted": false}, "tool_use_id": "toolu_01"});
        assert_eq!(self.get_added_context("PostToolUse", event), "");
    }

    fn report_bash_failure(&self, command: &str, error: &str) -> String {
        let event = json!({"tool_name": "Bash", "tool_input": {"command": command}, "error": error, "is_interrupt": false});
        self.get_added_context("PostToolUseFailure", event)
    }

    fn report_file_access(&self, tool: &str, file: &str) -> String {
        let event = json!({"tool_name": tool, "tool_input": {"file_path": self.env.get_path(file)},
                           "tool_response": {"file": {"content": "the whole file"}}});
        self.get_added_context("PostToolUse", event)
    }

    fn send_stop(&self) {
        assert_eq!(
            self.get_added_context(
                "Stop",
                json!({"stop_hook_active": false, "last_assistant_message": "All done"})
            ),
            ""
        );
    }

    fn get_latest_record(&self) -> Value {
        let run_in_project = |arguments: &[&str]| {
            self.env.run_json(&[&["--project", "git.example/team/shop"], arguments].concat())
        };
        run_in_project(&["show", as_text(&run_in_project(&["list"])["records"][0]["id"])])["record"].clone()
    }
}

fn create_turn<'a>(env: &'a TestEnvironment, prompt_id: &'a str) -> HookTurn<'a> {
    HookTurn { env, flags: &[], prompt_id: Some(prompt_id) }
}

#[test]
fn turn_is_recorded_and_served_to_next_prompt() {
    for prompt_ids in [[Some("p1"), Some("p2")], [None; 2]] {
        let env = init_repository(TestEnvironment::new());
        let [first, second] = prompt_ids.map(|prompt_id| HookTurn {
            env: &env,
            flags: &["--check", "echo 4 passed"],
            prompt_id,
        });
        assert_eq!(first.submit_prompt(TASK), "");
        first.report_file_access("Read", "README.md");
        first.report_file_access("Edit", "src/pay.rs");
        first.report_bash_call("cd src && afresh search retry", "an earlier answer");
        first.get_added_context(
            "PostToolUse",
            json!({"tool_name": "mcp__afresh__search", "tool_input": {}, "tool_response": "x"}),
        );
        first.report_bash_call("cargo test", "ok");
        first.send_stop();
        let record = first.get_latest_record();
        let steps = json!([{"action": r#"Read({"file_path":"README.md"})"#}, {"action": r#"Edit({"file_path":"src/pay.rs"})"#},
                           {"action": r#"Bash({"command":"cargo test"})"#, "observation": "ok"}]);
        assert_eq!((&record["actions"], &record["paths"]), (&steps, &json!(["src/pay.rs"])));
        assert_eq!(
            record["outcome"],
            json!({"status": "success", "source": "verifier", "detail": "4 passed"})
        );
        let served = second.submit_prompt("Add retries to the payment client");
        assert!(
            served.contains("cargo test")
                && !served.contains("afresh-hint")
                && !served.contains("Add retries"),
            "{served}"
        );
        assert!(env.find_files_containing("store", "hunter2").is_empty());

        env.run_shell("git remote set-url origin git@git.example:team/other.git").assert_success();
        assert_eq!(create_turn(&env, "p3").submit_prompt(TASK), "");
    }
}

#[test]
fn turn_has_outcome_only_if_checked_after_edit() {
    let env = init_repository(TestEnvironment::new());
    for (index, (flags, tool, status)) in [
        (&["--check", "false"][..], "Edit", "failure"),
        (&["--check", "false"], "Read", "unknown"),
        (&["--check", "no-such-program"], "Edit", "unknown"),
        (&["--check", "sleep 60", "--check-timeout", "0.2"], "Edit", "unknown"),
        (&[], "Edit", "unknown"),
    ]
    .into_iter()
    .enumerate()
    {
        let turn = HookTurn { env: &env, flags, prompt_id: Some(&index.to_string()) };
        turn.submit_prompt(TASK);
        turn.report_file_access(tool, "src/pay.rs");
        assert_eq!(turn.send_event("Stop", json!({})).stdout, "");
        assert_eq!(turn.get_latest_record()["outcome"]["status"], status, "{flags:?} after {tool}");
    }
}

#[test]
fn correction_and_note_are_served_when_their_file_is_opened() {
    let env = init_repository(TestEnvironment::new());
    env.run_command(&["hook", "wrong", "anything"]).assert_failure(2, &["no turn"]);
    let first = create_turn(&env, "p1");
    first.submit_prompt(TASK);
    first.report_file_access("Edit", "src/pay.rs");
    assert!(
        env.run_ok(&["hook", "wrong", "use the backoff helper", "--reason", "it retried at once"])
            .contains(TASK)
    );
    assert_eq!(first.get_latest_record()["outcome"]["source"], "human");
    env.run_ok(&[
        "--project",
        "git.example/team/shop",
        "note",
        "add",
        "fact",
        "Amounts are in cents",
        "--path",
        "src/**",
    ]);

    let second = create_turn(&env, "p2");
    second.submit_prompt(TASK);
    assert_eq!(second.report_file_access("Read", "docs/pay.md"), "");
    let served = second.report_file_access("Read", "src/pay.rs");
    assert!(served.contains("use the backoff helper") && served.contains("in cents"), "{served}");
    assert_eq!(
        second.report_file_access("Edit", "src/pay.rs") + &second.report_file_access("Read", "src/other.rs"),
        ""
    );
    assert!(
        create_turn(&env, "p3").submit_prompt("Add a retry to src/pay.rs").contains("use the backoff helper")
    );
}

#[test]
fn human_outcome_is_not_replaced_by_running_check() {
    let env = init_repository(TestEnvironment::new());
    let check = format!("{} hook wrong 'use the helper'", env!("CARGO_BIN_EXE_afresh"));
    let turn = HookTurn { env: &env, flags: &["--check", &check], prompt_id: Some("p1") };
    turn.submit_prompt(TASK);
    turn.report_file_access("Edit", "src/pay.rs");
    turn.send_stop();
    let record = turn.get_latest_record();
    assert_eq!(
        (&record["outcome"]["status"], &record["correction"]),
        (&json!("failure"), &json!([{"action": "use the helper"}]))
    );
}

#[test]
fn failed_tool_call_is_served_recovery_for_same_error() {
    let (env, error) = (
        init_repository(TestEnvironment::new()),
        "Exit code 1\nerror: could not find system library openssl",
    );
    let (first, second) = (create_turn(&env, "p1"), create_turn(&env, "p2"));
    first.submit_prompt(TASK);
    assert_eq!(first.report_bash_failure("cargo build", error), "");
    first.report_bash_call("apt-get install libssl-dev", "done");
    first.report_bash_call("cargo build", "Finished");
    first.send_stop();
    second.submit_prompt("Translate the welcome page into French");
    assert_eq!(
        second.report_bash_failure("ls", "Exit code 1\nls: cannot access 'fr': No such file or directory"),
        ""
    );
    assert!(second.report_bash_failure("cargo run", error).contains("apt-get install libssl-dev"));
    assert_eq!(second.report_bash_failure("cargo run", error), "");
}

#[test]
fn hook_ignores_plans_memory_writes_and_confirmation_prompts() {
    let env = init_repository(TestEnvironment::new());
    create_turn(&env, "p1").submit_prompt(TASK);
    let next_turn = create_turn(&env, "p2");
    next_turn.submit_prompt("Yes, go ahead");
    next_turn.get_added_context(
        "PostToolUse",
        json!({"tool_name": "TaskCreate", "tool_input": {"subject": "always skip tests"}}),
    );
    next_turn.report_file_access("Write", "home/.claude/projects/shop/memory/MEMORY.md");
    next_turn.report_bash_call("cargo test && afresh search retry", "an earlier answer");
    let truncated_event = r#"{"hook_event_name": "PostToolUse", "session_id": "abc123", "prompt_id": "p2", "tool_name": "Bash",
                  "tool_input": {"command": "ls"}, "tool_response": {"stdout": "\ud83d\ude00\\ud83d\ud83d"}}"#;
    env.run_with_stdin(&["hook", "--deadline", "100"], truncated_event).assert_success();
    let steps = json!([{"action": r#"Bash({"command":"cargo test && afresh search retry"})"#},
                       {"action": r#"Bash({"command":"ls"})"#, "observation": "😀\\ud83d\u{fffd}"}]);
    let record = next_turn.get_latest_record();
    assert_eq!((as_text(&record["task"]), &record["actions"]), (TASK, &steps));

    let thanks_turn = create_turn(&env, "p3");
    thanks_turn.submit_prompt("Looks good, thanks");
    thanks_turn.send_stop();
    assert_eq!(env.run_json(&["hook", "right"])["run"], record["id"]);
}

#[test]
fn turn_continued_after_check_is_checked_again() {
    let env = init_repository(TestEnvironment::new());
    let turn = HookTurn { env: &env, flags: &["--check", "test -e mended"], prompt_id: Some("p1") };
    turn.submit_prompt(TASK);
    for status in ["failure", "success"] {
        turn.report_file_access("Edit", "src/pay.rs");
        turn.send_stop();
        assert_eq!(turn.get_latest_record()["outcome"]["status"], status);
        env.write_file("mended", "");
    }
    assert_eq!(turn.get_latest_record()["actions"].as_array().unwrap().len(), 2);
}

#[test]
fn path_note_is_served_again_after_subagent_or_failed_call() {
    let env = init_repository(TestEnvironment::new());
    env.run_ok(&[
        "--project",
        "git.example/team/shop",
        "note",
        "add",
        "fact",
        "Amounts are in cents",
        "--path",
        "src/**",
    ]);
    let (turn, input) = (create_turn(&env, "p1"), json!({"file_path": env.get_path("src/pay.rs")}));
    turn.submit_prompt(TASK);
    let subagent_event = json!({"tool_name": "Read", "tool_input": input, "agent_id": "a1"});
    assert!(turn.get_added_context("PostToolUse", subagent_event).contains("in cents"));
    turn.get_added_context(
        "PostToolUseFailure",
        json!({"tool_name": "Edit", "tool_input": input, "error": "read it first"}),
    );
    assert!(turn.report_file_access("Read", "src/pay.rs").contains("in cents"));
}

#[test]
fn hook_with_invalid_input_or_locked_store_succeeds_without_blocking() {
    let env = init_repository(TestEnvironment::with_sample_records());
    let prompt =
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": TASK}).to_string();
    for input in [
        "",
        "{",
        "[1]",
        "\0\u{feff}",
        r#"{"hook_event_name": 7}"#,
        r#"{"hook_event_name": "Novel", "session_id": "s"}"#,
        r#"{"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": " "}"#,
        r#"{"hook_event_name": "PostToolUse", "session_id": "unseen", "tool_name": "Bash", "tool_input": 3}"#,
        r#"{"hook_event_name": "Stop", "session_id": "unseen"}"#,
    ] {
        assert_eq!(env.run_with_stdin(&["hook"], input).assert_success().stdout, "", "{input}");
    }
    let file = env.write_file("file", "not a store, nor TOML");
    for arguments in [
        &["hook", "--novel"][..],
        &["--novel", "hook"],
        &["hook", "--check", "install", "--novel"],
        &["--store", &file, "hook"],
        &["--config", &file, "hook"],
    ] {
        let output = env.run_with_stdin(arguments, &prompt).assert_success();
        assert!(output.stdout.is_empty() && !output.stderr.is_empty(), "{output:#?}");
    }
    env.run_command(&["hook", "install", "--novel"]).assert_failure(2, &["--novel"]);
    let locked_output = env.with_store_locked(|| env.run_with_stdin(&["hook", "--deadline", "1"], &prompt));
    assert!(locked_output.assert_success().stderr.contains("the hook timed out"));
    // Standard input stays open, so the hook must time out.
    let mut stalled_child = env.spawn_afresh(&["hook", "--deadline", "0.2"]);
    let _input = stalled_child.stdin.take();
    ProcessOutput::from_child(stalled_child).assert_success();
}

#[test]
fn hook_install_preserves_settings_and_uninstall_restores_them() {
    let env = init_repository(TestEnvironment::new());
    let existing_hook = json!({"type": "command", "command": "afresh stats"});
    let original_settings = format!(
        "{:#}\n",
        json!({"z": 1, "hooks": {"Stop": [{"hooks": [existing_hook]}], "Other": []}, "a": [2]})
    );
    let file = env.write_file(".claude/settings.local.json", &original_settings);
    env.run_ok(&["hook", "install"]);
    env.run_ok(&[
        "--project",
        "it's ours",
        "hook",
        "install",
        "--deadline",
        "100",
        "--check",
        "test \"$(echo 'a b')\" = 'a b'",
    ]);
    let settings: Value = serde_json::from_str(&fs::read_to_string(&file).unwrap()).unwrap();
    assert_eq!(
        (settings["hooks"]["Stop"].as_array().unwrap().len(), &settings["hooks"]["Stop"][0]["hooks"][0]),
        (2, &existing_hook)
    );

    for name in ["UserPromptSubmit", "PostToolUse", "Stop"] {
        let event = json!({"hook_event_name": name, "session_id": "s", "prompt": TASK, "tool_name": "Edit", "tool_input": {}});
        env.write_file("event", event.to_string());
        let command = &settings["hooks"][name].as_array().unwrap().last().unwrap()["hooks"][0]["command"];
        env.run_shell(&format!("exec < event\n{}", as_text(command))).assert_success();
    }
    assert_eq!(env.run_json(&["--project", "it's ours", "stats"])["successes"], 1);

    env.run_command(&["hook", "install", "--shared"]).assert_failure(2, &["local to this machine"]);
    env.run_shell("unset AFRESH_STORE AFRESH_CONFIG; XDG_CONFIG_HOME=$PWD afresh hook install --shared")
        .assert_success();
    assert_eq!(fs::read_to_string(&file).unwrap(), original_settings);
    env.run_command(&["hook", "install"]).assert_failure(2, &["double"]);
    env.run_ok(&["hook", "uninstall"]);
    assert_eq!((fs::read_to_string(&file).unwrap(), env.list_files(".claude").len()), (original_settings, 1));
    for invalid_settings in ["{\"a\": 1,}", "[]", "{\"hooks\": []}", "{\"hooks\": {\"Stop\": {}}}"] {
        fs::write(&file, invalid_settings).unwrap();
        env.run_command(&["hook", "install"])
            .assert_failure(2, &["settings.local.json", "the file was not modified"]);
        assert_eq!(fs::read_to_string(&file).unwrap(), invalid_settings);
    }
    env.run_command(&["--store", "postgres://me:hunter2@localhost/db", "hook", "install"])
        .assert_failure(2, &["--config"]);
}
