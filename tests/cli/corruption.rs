//! Tests of `export`, `backup`, `forget` and `doctor` on a store with corrupt rows.

use std::fs;

use serde_json::json;

use crate::harness::{TestEnvironment, get_ids};

const RECORD_COUNT: usize = 70;

/// Creates a store in which the record `r5`, of customer `c-5`, and the note `hours` are corrupt.
fn create_corrupt_store() -> TestEnvironment {
    let env = TestEnvironment::new();
    let build_record = |index| {
        json!({"id": format!("r{index}"), "task": "The printer jams", "actions": [format!("fit roller-{index}-x")],
               "outcome": true, "tags": {"customer": format!("c-{index}")}})
    };
    env.import_records(&Vec::from_iter((0..RECORD_COUNT).map(build_record)));
    env.run_ok(&["note", "add", "state", "Closed at noon-x", "--key", "hours"]);
    env.run_ok(&["note", "add", "fact", "Rollers wear out"]);
    corrupt_row(&env, "roller-5-x");
    corrupt_row(&env, "noon-x");
    env
}

/// Makes the row that contains `text` undecodable, and leaves all but the last byte of `text` in it.
fn corrupt_row(env: &TestEnvironment, text: &str) {
    if let Some(database) = env.get_database() {
        for (table, column) in [("entries", "record"), ("notes", "note")] {
            database.execute_sql(&format!(
                "UPDATE afresh.{table} SET {column} = to_json({column}::text) WHERE {column}::text LIKE '%{text}%'"
            ));
        }
        return;
    }
    let path = env.get_path("store/afresh.redb");
    let mut bytes = fs::read(&path).unwrap();
    let offsets: Vec<_> = bytes
        .windows(text.len())
        .enumerate()
        .filter(|(_, window)| *window == text.as_bytes())
        .map(|(offset, _)| offset)
        .collect();
    assert!(!offsets.is_empty());
    offsets.into_iter().for_each(|offset| bytes[offset + text.len() - 1] ^= 1);
    fs::write(path, bytes).unwrap();
}

const CORRUPT_ROW_NAMES: &[&str] = &[r#"record "r5""#, r#"note "hours""#];

#[test]
fn export_and_backup_copy_valid_rows_and_report_corrupt_rows() {
    let env = create_corrupt_store();
    let export = env.run_command(&["export"]).assert_failure(3, CORRUPT_ROW_NAMES).stdout;
    assert_eq!(export.lines().count(), RECORD_COUNT);
    assert!(!export.contains(r#""r5""#) && export.contains("Rollers wear out"));

    let previous_export = env.write_file("nightly.jsonl", "previous export");
    env.run_command(&["export", "-o", "nightly.jsonl"]).assert_failure(3, &["nightly.jsonl.partial"]);
    assert_eq!(fs::read_to_string(previous_export).unwrap(), "previous export");
    assert_eq!(fs::read_to_string(env.get_path("nightly.jsonl.partial")).unwrap(), export);

    env.run_command(&["backup", "copy"]).assert_failure(3, CORRUPT_ROW_NAMES);
    assert_eq!(env.run_ok(&["--store", "copy", "export"]), export);
    let diagnosis = env.run_command(&["doctor"]).assert_failure(3, &[]).stdout;
    assert!(CORRUPT_ROW_NAMES.iter().all(|name| diagnosis.contains(name)), "{diagnosis}");
}

#[test]
fn forget_erases_valid_rows_and_keeps_corrupt_rows_until_selected() {
    let env = create_corrupt_store();
    env.run_command(&["forget", "--tag", "customer=c-9", "--yes"]).assert_failure(3, CORRUPT_ROW_NAMES);
    assert!(env.find_files_containing("store", "roller-9-").is_empty());
    assert!(!env.find_files_containing("store", "roller-5-").is_empty());
    assert_eq!(
        env.run_command(&["export"]).assert_failure(3, CORRUPT_ROW_NAMES).stdout.lines().count(),
        RECORD_COUNT - 1
    );
    assert!(!get_ids(&env.run_json(&["search", "The printer jams"])["records"]).is_empty());

    env.run_command(&["forget", "--tag", "customer=c-5", "--yes"]).assert_failure(3, &CORRUPT_ROW_NAMES[1..]);
    env.run_ok(&["forget", "hours", "--yes"]);
    for text in ["roller-5-", "at noon"] {
        assert!(env.find_files_containing("store", text).is_empty(), "{text}");
    }
    assert_eq!(env.run_json(&["doctor"])["healthy"], true);
    assert_eq!(env.run_json(&["stats"])["records"], RECORD_COUNT - 2);
}

#[test]
fn corrupt_row_does_not_fail_erasure_in_another_project() {
    let env = create_corrupt_store();
    env.import_records(&[json!({"id": "invoice", "project": "billing", "task": "The invoice is wrong"})]);
    env.run_ok(&["--project", "billing", "forget", "invoice", "--yes"]);
    env.run_command(&["export"]).assert_failure(3, CORRUPT_ROW_NAMES);
}

#[test]
fn upgrade_keeps_corrupt_rows_and_exports_valid_rows() {
    let env = create_corrupt_store();
    env.mark_derived_tables_outdated("store");
    let export = env.run_command(&["export"]).assert_failure(3, CORRUPT_ROW_NAMES).stdout;
    assert_eq!(export.lines().count(), RECORD_COUNT);
    env.import_records(&[json!({"task": "The scanner hums"})]);
    assert_eq!(
        env.run_command(&["export"]).assert_failure(3, CORRUPT_ROW_NAMES).stdout.lines().count(),
        RECORD_COUNT + 1
    );
}
