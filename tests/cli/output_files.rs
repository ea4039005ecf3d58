//! `export --output` and `report --html` protect stores and earlier files.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::harness::TestEnvironment;

const COMMANDS: [[&str; 2]; 2] = [["export", "--output"], ["report", "--html"]];

#[test]
fn output_path_of_any_store_file_is_refused() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["backup", "copy"]);
    let database = env.get_path("copy/afresh.redb");
    let bytes = fs::read(&database).unwrap();
    fs::create_dir(env.get_path("copy/index")).unwrap();
    symlink(&database, env.get_path("symbolic")).unwrap();
    symlink(env.get_path("copy/index"), env.get_path("vectors")).unwrap();
    fs::hard_link(&database, env.get_path("hard")).unwrap();
    let paths = [
        "copy/afresh.redb",
        "tmp/../copy/lock",
        "copy/afresh.redb.next",
        "vectors/1-0.usearch",
        "symbolic",
        "hard",
    ];
    for (command, path) in COMMANDS.iter().flat_map(|command| paths.map(|path| (command, path))) {
        env.run_command(&[&command[..], &[path]].concat()).assert_failure(2, &["belongs to a store"]);
    }
    env.run_command(&["backup", "copy/index/nested"]).assert_failure(2, &["belongs to a store"]);
    assert!(fs::read(database).unwrap() == bytes);
    env.run_ok(&["export", "--output", "copy/export.jsonl"]);
}

#[test]
fn unknown_project_or_empty_store_leaves_the_previous_file() {
    let env = TestEnvironment::new();
    let path = env.write_file("previous", "previous contents");
    let assert_refused = |flags: &[&str], message: &str| {
        for command in COMMANDS {
            env.run_command(&[flags, &command, &[&path]].concat()).assert_failure(2, &[message]);
            assert_eq!(fs::read_to_string(&path).unwrap(), "previous contents");
        }
    };
    assert_refused(&[], "--store");
    env.import_records(&[json!({"id": "only", "project": "billing", "task": "The invoice is wrong"})]);
    assert_refused(&["--project", "biling"], r#"no project "biling"; --project can be one of ["billing"]"#);
    env.run_ok(&["--project", "billing", "forget", "only", "--yes"]);
    assert_refused(&[], "was not replaced");
}

#[test]
fn file_size_limit_is_an_error_that_leaves_the_previous_file() {
    let env = TestEnvironment::with_returns_dataset();
    let path = env.write_file("out/previous", "previous contents");
    for [command, flag] in COMMANDS {
        env.run_shell(&format!("ulimit -f 1; afresh {command} {flag} out/previous"))
            .assert_failure(3, &["cannot be written"]);
        assert_eq!(fs::read_to_string(&path).unwrap(), "previous contents");
        assert_eq!(env.list_files("out").len(), 1);
    }
}

#[test]
fn output_path_that_is_a_symbolic_link_replaces_its_target() {
    let env = TestEnvironment::with_sample_records();
    let target = env.write_file("volume/export.jsonl", "previous contents");
    symlink(&target, env.get_path("latest.jsonl")).unwrap();
    env.run_ok(&["export", "--output", "latest.jsonl"]);
    assert_eq!(fs::read_to_string(target).unwrap(), env.export());
}
