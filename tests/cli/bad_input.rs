//! Invalid input produces an error with its cause and remedy, returns the documented exit status, and changes
//! nothing.

use std::fs;

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment};

#[test]
fn invalid_arguments_leave_store_unchanged() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["begin", KETTLE_TASK, "--run", "r"]);
    let original_export = env.export();
    for (arguments, phrase) in [
        (&["run-task", " "][..], "the task is empty"),
        (&["begin", "-"], "the task is empty"),
        (&["run-task", KETTLE_TASK, "--check", ""], "would pass any answer"),
        (&["begin", KETTLE_TASK, "--mode", "imitaton"], r#"did you mean "imitation""#),
        (&["begin", KETTLE_TASK, "--tag", "customer"], "KEY=VALUE"),
        (&["begin", KETTLE_TASK, "--filter", "a=1", "--filter", "a=2"], "two values"),
        (&["begin", "Something else", "--run", "r"], "another id"),
        (&["outcome", "r", "sucess"], r#"did you mean "success""#),
        (&["outcome", "r", "success", "--score", "NaN"], "0 to 1"),
        (&["outcome", "nope", "success"], "afresh list"),
        (&["finish", "r"], "no actions"),
        (&["finish", "good", "--action", "x"], "already finished"),
        (&["search", KETTLE_TASK, "-k", "0"], "between 1 and 100"),
        (&["import", "missing.jsonl"], "missing.jsonl"),
        (&["retract"], "nothing is selected"),
        (&["forget", "--yes"], "nothing is selected"),
        (&["forget", "--yes", "--older-than", "6m"], "months"),
        (&["forget", "--yes", "good", "nope"], "nope"),
        (&["forget", "good"], "--yes"),
        (&["--store", "mysql://u:hunter2@localhost/db", "stats"], "postgres://USER"),
        (&["--store", "host=localhost password=hunter2", "stats"], "postgres://USER"),
    ] {
        assert!(!env.run_command(arguments).assert_failure(2, &[phrase]).stderr.contains("hunter2"));
    }
    assert_eq!(env.export(), original_export);
    assert_eq!(env.run_command(&["--json", "show", "nope"]).parse_json()["error"]["code"], "not_found");
}

#[test]
fn rejected_request_creates_no_store() {
    let env = TestEnvironment::new();
    for arguments in [
        &["run-task", ""][..],
        &["outcome", "r", "success"],
        &["retract", "r"],
        &["export"],
        &["note", "remove", "n"],
    ] {
        env.run_command(arguments).assert_failure(2, &[]);
    }
    assert!(!env.get_path("store").exists());
}

#[test]
fn invalid_config_error_names_file_and_key() {
    for (toml, phrase) in [
        ("[selector]\n\ncall_penalti = 1", "line 3: unknown field `call_penalti`"),
        ("[selector]\nmodes = [\"magic\"]", "unknown mode"),
        ("[selector]\nholdout = 2", "selector.holdout"),
        ("[model]\napi_key = \"hunter2\"", "api_key_env"),
        ("[hint]\nbudget = \"6000\"", "line 2, `budget`"),
        ("retention_days = 0", "at least 1"),
    ] {
        assert!(
            !TestEnvironment::new()
                .set_config(toml)
                .run_command(&["stats"])
                .assert_failure(2, &["config.toml", phrase])
                .stderr
                .contains("hunter2")
        );
    }
}

#[test]
fn config_precedence_is_flag_then_variable_then_file() {
    let mut env = TestEnvironment::new();
    assert_eq!(env.set_config("\u{feff}project = \"file\"\r\n").run_json(&["stats"])["project"], "file");
    assert_eq!(env.set_variable("AFRESH_PROJECT", "variable").run_json(&["stats"])["project"], "variable");
    assert_eq!(env.run_json(&["stats", "--project", "flag"])["project"], "flag");
}

#[test]
fn store_with_newer_format_is_rejected_and_unchanged() {
    let env = TestEnvironment::with_sample_records();
    let file = env.get_path("store/afresh.redb");
    {
        let database = redb::Database::open(&file).unwrap();
        let transaction = database.begin_write().unwrap();
        transaction
            .open_table(redb::TableDefinition::<&str, &str>::new("meta"))
            .unwrap()
            .insert("format", "99")
            .unwrap();
        transaction.commit().unwrap();
    }
    let original_bytes = fs::read(&file).unwrap();
    for arguments in [&["stats"][..], &["begin", KETTLE_TASK], &["outcome", "good", "failure"], &["reindex"]]
    {
        env.run_command(arguments).assert_failure(2, &["newer afresh", "upgrade"]);
    }
    assert!(fs::read(&file).unwrap() == original_bytes);
}

#[test]
fn corrupt_store_error_refers_to_doctor_which_gives_remedy() {
    let env = TestEnvironment::with_sample_records();
    assert_eq!(env.run_json(&["doctor"])["healthy"], true);
    let file = env.get_path("store/afresh.redb");
    let mut bytes = fs::read(&file).unwrap();
    let offsets: Vec<_> =
        (0..bytes.len()).filter(|&offset| bytes[offset..].starts_with(b"certbot")).collect();
    offsets.into_iter().for_each(|offset| bytes[offset] = b'C');
    fs::write(&file, bytes).unwrap();
    env.run_command(&["show", "other"]).assert_failure(3, &["damaged", "afresh doctor", "backup"]);
    assert!(env.run_command(&["doctor"]).assert_failure(3, &[]).stdout.contains("backup"));
}

#[test]
fn input_over_limit_is_rejected_and_session_continues() {
    let env = TestEnvironment::new();
    let mut session = env.start_jsonl();
    for (record, phrase) in [
        (json!({"task": "x".repeat((1 << 20) + 1)}), "1 MiB"),
        (json!({"task": "x", "actions": vec!["a"; 100_001]}), "100000 steps"),
        (json!({"task": "x", "actions": ["a".repeat(33 << 20)]}), "32 MiB"),
        (json!({"task": "x", "id": "a".repeat(2000)}), "1024 bytes"),
    ] {
        let error = session.send_request(json!({"op": "record", "record": record}))["error"].clone();
        assert!(error["message"].as_str().unwrap().contains(phrase), "{error}");
    }
    assert_eq!(session.request_ok(json!({"op": "stats"}))["records"], 0);
}

#[test]
#[cfg(target_os = "linux")]
fn gigabyte_line_is_rejected_within_memory_limit() {
    let env = TestEnvironment::new();
    let line = r#"ulimit -d 400000; { printf '{"task": "'; head -c 1000000000 /dev/zero | tr '\0' a; echo '"}'; echo '{"op": "stats"}'; }"#;
    let replies = env.run_shell(&format!("{line} | afresh jsonl")).assert_success().stdout;
    assert!(replies.contains("too_large") && replies.contains(r#""records":0"#), "{replies}");
    env.run_shell(&format!("{line} | afresh import -")).assert_failure(2, &["64 MiB"]);
    env.run_shell(&format!("{line} | afresh begin -")).assert_failure(2, &["1 MiB"]);
}

#[test]
#[cfg(target_os = "linux")]
fn workbook_zip_bomb_is_rejected_within_memory_limit() {
    use std::io::Write;
    let env = TestEnvironment::new();
    let mut workbook = zip::ZipWriter::new(fs::File::create(env.get_path("bomb.xlsx")).unwrap());
    let file_options = zip::write::SimpleFileOptions::default().compression_level(Some(2));
    workbook.start_file("xl/workbook.xml", file_options).unwrap();
    workbook.start_file("xl/sharedStrings.xml", file_options).unwrap();
    workbook.write_all(b"<sst><si><t>").unwrap();
    let mebibyte = vec![b'a'; 1 << 20];
    (0..600).for_each(|_| workbook.write_all(&mebibyte).unwrap());
    workbook.finish().unwrap();
    env.run_shell("ulimit -d 400000; afresh import bomb.xlsx").assert_failure(2, &["bomb.xlsx", "unpack"]);
}
