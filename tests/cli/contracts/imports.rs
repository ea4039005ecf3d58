//! The records, ids included, that each file of `tests/fixtures/logs` imports as.

use std::fs;

use serde_json::Value;

use super::snapshot::{SnapshotLines, assert_contains_snapshot, list_scalars};
use crate::harness::{TestEnvironment, get_repository_path};

#[test]
fn log_fixtures_import_as_the_released_records() {
    let mut lines = SnapshotLines::new();
    for entry in fs::read_dir(get_repository_path("tests/fixtures/logs")).unwrap() {
        let (env, path) = (TestEnvironment::new(), entry.unwrap().path());
        let name = path.file_name().unwrap().display();
        env.run_command(&["import", path.to_str().unwrap()]);
        let export = env.export();
        lines.insert(format!("{name}: {} rows", export.lines().count()));
        for (index, line) in export.lines().enumerate() {
            let mut row: Value = line.parse().unwrap();
            if row["undated"] == true {
                row.as_object_mut().unwrap().remove("at");
            }
            if let Some(actions) = row["actions"].as_array() {
                lines.insert(format!("{name} {index}: {} actions", actions.len()));
            }
            let scalars = list_scalars(&row).into_iter();
            lines.extend(scalars.map(|(path, value)| format!("{name} {index} {} = {value}", path.join("."))));
        }
    }
    assert_contains_snapshot("imports.txt", &lines);
}
