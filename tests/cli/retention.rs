//! The retention period: reads hide expired records, and writes erase them.

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment, get_ids};

const EXPIRED_TASK: &str = "My kettle leaks all over Quillfeather Lane";

#[test]
fn retention_on_reads_hides_expired_records_and_erases_nothing() {
    let mut env = TestEnvironment::new();
    let step = json!({"action": "call Quillfeather", "observation": "Error: no answer"});
    let expired =
        |id| json!({"id": id, "task": EXPIRED_TASK, "at": "2001-01-01", "actions": [step], "outcome": false});
    let undated =
        json!({"id": "undated", "task": KETTLE_TASK, "at": "2001-01-01", "undated": true, "outcome": true});
    env.import_records(&[
        expired("old-1"),
        expired("old-2"),
        undated,
        json!({"id": "new", "task": KETTLE_TASK}),
    ]);
    env.run_ok(&["begin", EXPIRED_TASK, "--run", "old-run", "--at", "2001-01-02"]);
    let export = env.export();

    env.set_config("retention_days = 30");
    assert_eq!(get_ids(&env.run_json(&["search", EXPIRED_TASK])["records"]), ["new"]);
    assert_eq!(get_ids(&env.run_json(&["list"])["records"]), ["new"]);
    let stats = env.run_json(&["stats"]);
    assert_eq!([&stats["records"], &stats["failures"], &stats["awaiting"]], [1, 0, 0]);
    assert_eq!(env.run_json(&["report"])["total"]["tasks"], 1);
    for command in [
        &["begin", KETTLE_TASK, "--preview"][..],
        &["explain", KETTLE_TASK],
        &["check-action", "call Quillfeather", "--task", KETTLE_TASK],
        &["list", "--awaiting"],
        &["dead-ends"],
        &["export"],
        &["backup", "copy"],
    ] {
        let reply = env.run_ok(&[&["--json"], command].concat());
        assert!(!reply.contains("Quillfeather"), "{command:?}: {reply}");
    }
    for command in ["show", "trace"] {
        env.run_command(&[command, "old-1"]).assert_failure(2, &["no run or record"]);
    }
    assert_eq!(env.set_config("").export(), export);
}

#[test]
fn retention_with_many_expired_neighbours_still_finds_the_unexpired_record() {
    let mut env = TestEnvironment::new();
    let build_record = |id: String, task: String, at| json!({"id": id, "task": task, "at": at, "actions": ["exchange"], "outcome": true});
    let mut records = Vec::from_iter(
        (0..150)
            .map(|i| build_record(format!("old-{i}"), format!("{KETTLE_TASK} ({i})"), Some("2001-01-01"))),
    );
    records.push(build_record(
        "new".into(),
        "The kettle drips water and the customer wants the money back".into(),
        None,
    ));
    env.import_records(&records);
    assert_eq!(
        get_ids(&env.set_config("retention_days = 30").run_json(&["search", KETTLE_TASK])["records"]),
        ["new"]
    );
}

#[test]
fn retention_on_write_erases_expired_records() {
    let mut env = TestEnvironment::new();
    let expired = json!({"task": EXPIRED_TASK, "at": "2001-01-01"});
    env.import_records(std::slice::from_ref(&expired));
    env.set_config("retention_days = 30").run_ok(&["begin", KETTLE_TASK]);
    assert!(env.find_files_containing("store", "Quillfeather").is_empty());
    let reply = env
        .run_with_stdin(&["--json", "import", "-", "--into", "elsewhere"], &expired.to_string())
        .parse_json();
    assert_eq!(reply["erased"], 1);
}

#[test]
fn retention_of_one_project_keeps_the_others() {
    let mut env = TestEnvironment::new();
    env.import_records(
        &["desk", "lab", "default"]
            .map(|project| json!({"project": project, "task": EXPIRED_TASK, "at": "2001-01-01"})),
    );
    env.set_config("project = \"desk\"\nretention_days = 30").run_ok(&["begin", KETTLE_TASK]);
    env.run_ok(&["--project", "lab", "begin", KETTLE_TASK]);
    assert_eq!(env.set_config("").export().matches("Quillfeather").count(), 2);
    env.set_config("retention_days = 30").run_ok(&["begin", KETTLE_TASK]);
    assert!(!env.set_config("").export().contains("Quillfeather"));
}
