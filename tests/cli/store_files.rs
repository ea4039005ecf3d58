//! Backups, missing stores and symbolic links.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
};

use serde_json::json;

use crate::harness::{KETTLE_TASK, TestEnvironment, get_ids};

fn read_directory(env: &TestEnvironment, directory: &str) -> BTreeMap<PathBuf, Vec<u8>> {
    env.list_files(directory).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn assert_reads_change_nothing(env: &TestEnvironment) {
    let files = read_directory(env, "copy");
    assert_eq!(env.run_ok(&["--store", "copy", "export"]), env.export());
    assert!(
        get_ids(&env.run_json(&["--store", "copy", "search", KETTLE_TASK])["records"])
            .contains(&"good".to_owned())
    );
    let commands: [&[&str]; 8] = [
        &["doctor"],
        &["stats"],
        &["list"],
        &["report"],
        &["trace", "good"],
        &["begin", KETTLE_TASK, "--preview"],
        &["check-action", "--task", KETTLE_TASK, "exchange under warranty"],
        &["forget", "good", "--dry-run"],
    ];
    for command in commands {
        env.run_ok(&[&["--store", "copy"], command].concat());
        assert!(read_directory(env, "copy") == files, "{command:?} changed the backup");
    }
}

#[test]
fn reading_a_backup_changes_none_of_its_bytes() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["backup", "copy"]);
    assert_reads_change_nothing(&env);
    env.run_ok(&["--store", "copy", "retract", "other"]);
    assert!(!env.get_path("copy/backup-marker").exists());
}

#[test]
fn reading_a_read_only_backup_of_an_older_release_changes_none_of_its_bytes() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["backup", "copy"]);
    fs::remove_file(env.get_path("copy/backup-marker")).unwrap();
    env.mark_derived_tables_outdated("copy");
    let set_modes = |directory_mode: u32| {
        for (path, mode) in [("copy", directory_mode), ("copy/afresh.redb", directory_mode & 0o600)] {
            fs::set_permissions(env.get_path(path), fs::Permissions::from_mode(mode)).unwrap();
        }
    };
    set_modes(0o500);
    assert_reads_change_nothing(&env);
    set_modes(0o700);

    let mut reader = env.start_session(&["--store", "copy", "jsonl"]);
    assert_eq!(reader.request_ok(json!({"op": "stats"}))["retracted"], 0);
    env.run_ok(&["--store", "copy", "retract", "other"]);
    assert_eq!(reader.request_ok(json!({"op": "stats"}))["retracted"], 1);
}

#[test]
fn interrupted_backup_fails_every_command_until_it_is_repeated() {
    let env = TestEnvironment::with_sample_records();
    for (limit, directory) in [(0, "empty"), (8, "short")] {
        env.run_shell(&format!("ulimit -f {limit}; afresh backup {directory}"))
            .assert_failure(3, &["ulimit -f"]);
        assert!(
            env.run_command(&["--store", directory, "doctor"])
                .assert_failure(3, &[])
                .stdout
                .contains("interrupted")
        );
        for command in ["search", "begin"] {
            env.run_command(&["--store", directory, command, KETTLE_TASK])
                .assert_failure(3, &["interrupted"]);
        }
        env.run_ok(&["backup", directory]);
        env.run_ok(&["--store", directory, "doctor"]);
    }
    env.write_file("unmarked/lock", "");
    assert!(
        env.run_command(&["--store", "unmarked", "doctor"])
            .assert_failure(3, &[])
            .stdout
            .contains("interrupted")
    );
}

#[test]
fn health_and_writes_fail_once_the_store_is_gone() {
    let env = TestEnvironment::with_sample_records();
    let server = env.start_server(&[]);
    server.send_get("/health", &[]).assert_status(200);
    let rename_store = |from: &str, to: &str| match env.get_database() {
        Some(database) => {
            database.execute_sql(&format!("ALTER SCHEMA {from} RENAME TO {to}").replace("store", "afresh"))
        }
        None => fs::rename(env.get_path(from), env.get_path(to)).unwrap(),
    };
    rename_store("store", "moved");
    assert_eq!(server.send_get("/health", &[]).assert_status(503).parse_json()["error"]["code"], "store");
    server.send_post("/v1/begin", &[], json!({"task": KETTLE_TASK})).assert_status(503);
    server.send_get("/health", &[]).assert_status(503);
    rename_store("moved", "store");
    server.send_get("/health", &[]).assert_status(200);
}

#[test]
fn check_action_without_a_store_is_an_error_and_without_the_project_a_warning() {
    let env = TestEnvironment::new();
    let command = ["check-action", "--task", KETTLE_TASK, "refuse the request"];
    env.run_command(&["search", KETTLE_TASK]).assert_success();
    assert_eq!(env.run_command(&command).assert_failure(2, &["there is no store"]).stdout, "");
    let request = json!({"op": "check-action", "task": KETTLE_TASK, "action": "refuse the request"});
    assert_eq!(env.start_jsonl().send_request(request)["error"]["code"], "not_found");
    env.import_records(&[json!({"project": "returns", "task": KETTLE_TASK})]);
    env.run_command(&command).assert_failure(0, &[r#"no project "default""#]);
}

#[test]
fn forget_with_linked_files_erases_from_their_targets() {
    let env = TestEnvironment::with_sample_records();
    env.run_ok(&["backup", "linked"]);
    let snapshot = env.write_file("volume/index/1-0.usearch", "vectors");
    fs::rename(env.get_path("linked/afresh.redb"), env.get_path("volume/data.redb")).unwrap();
    symlink("../volume/data.redb", env.get_path("linked/afresh.redb")).unwrap();
    symlink("../volume/index", env.get_path("linked/index")).unwrap();
    env.run_ok(&["--store", "linked", "forget", "other", "--yes"]);
    assert!(env.get_path("linked/afresh.redb").is_symlink() && !fs::exists(snapshot).unwrap());
    assert!(env.find_files_containing("volume", "certbot").is_empty());
    assert_eq!(env.find_files_containing("volume", "exchange under warranty").len(), 1);

    fs::rename(env.get_path("volume"), env.get_path("unmounted")).unwrap();
    env.run_command(&["--store", "linked", "begin", KETTLE_TASK]).assert_failure(3, &["symbolic link"]);
}
