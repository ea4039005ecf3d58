//! Snapshot files: sets of lines, each of which states one name, type or value.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::harness::get_repository_path;

pub type SnapshotLines = BTreeSet<String>;

pub fn get_fixture_path(name: &str) -> String {
    get_repository_path(&format!("tests/fixtures/contracts/{name}"))
}

pub fn is_update_requested() -> bool {
    std::env::var_os("AFRESH_UPDATE_SNAPSHOTS").is_some()
}

/// A snapshot that does not exist is empty.
pub fn read_snapshot(name: &str) -> SnapshotLines {
    fs::read_to_string(get_fixture_path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
}

pub fn write_snapshot(name: &str, lines: &SnapshotLines) {
    fs::write(get_fixture_path(name), lines.iter().map(|line| format!("{line}\n")).collect::<String>())
        .unwrap();
}

/// Asserts that `actual` contains every line of the snapshot. It may contain more.
#[track_caller]
pub fn assert_contains_snapshot(name: &str, actual: &SnapshotLines) {
    if is_update_requested() {
        write_snapshot(name, actual);
    }
    let released = read_snapshot(name);
    assert!(!released.is_empty(), "the snapshot {name} is missing or empty");
    let missing: Vec<_> = released.difference(actual).collect();
    assert!(missing.is_empty(), "these released lines of {name} no longer hold: {missing:#?}");
}

/// Every scalar in `value` with its path of object keys and array indexes.
pub fn list_scalars(value: &Value) -> Vec<(Vec<String>, &Value)> {
    let children: Vec<_> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (format!("[{index}]"), child)).collect()
        }
        scalar => return vec![(Vec::new(), scalar)],
    };
    let mut scalars = Vec::new();
    for (key, child) in children {
        for (mut path, scalar) in list_scalars(child) {
            path.insert(0, key.clone());
            scalars.push((path, scalar));
        }
    }
    scalars
}
