//! The bytes that are derived from fixed source rows. A revision removes a record's postings by computing
//! them again, so any change to these bytes needs a higher `DERIVED_TABLES_VERSION`.

use std::fs;

use redb::{
    Builder, ConcurrencyMode, Key, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, Value,
};
use serde_json::json;
use sha2::{Digest, Sha256};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    snapshot::{SnapshotLines, get_fixture_path, is_update_requested, read_snapshot, write_snapshot},
    stores::restore_embedded_store,
};
use crate::{
    harness::TestEnvironment,
    mock_model::{MockRequest, MockResponse, MockServer},
};

const SNAPSHOT_NAME: &str = "derived-rows.txt";
const UPDATE_COMMAND: &str = "AFRESH_UPDATE_SNAPSHOTS=1 cargo test --test cli contracts::derived_rows";

/// Embeds by hashing, because a real model's output can differ between processors.
fn embed_by_hash(request: &MockRequest) -> MockResponse {
    let texts = request.body["input"].as_array().unwrap().iter();
    let rows = texts.map(|text| json!({"embedding": Sha256::digest(text.as_str().unwrap())[..8]}));
    MockResponse::new(200, json!({"data": Vec::from_iter(rows)}))
}

fn dump_table<K: Key + 'static, V: Value + 'static>(
    transaction: &ReadTransaction,
    name: &str,
) -> Vec<String> {
    let table = transaction.open_table(TableDefinition::<K, V>::new(name)).unwrap();
    let rows = table.iter().unwrap().map(Result::unwrap).map(|(key, value)| {
        let value = value.value();
        let hex: String = V::as_bytes(&value).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        format!("{name} {:x?} {hex}", key.value()).trim_end().to_owned()
    });
    rows.collect()
}

/// The line with the value of `DERIVED_TABLES_VERSION`, and the rows of each derived table.
fn dump_derived_tables(env: &TestEnvironment) -> (String, Vec<Vec<String>>) {
    let mut builder = Builder::new();
    builder.set_concurrency_mode(ConcurrencyMode::MultiWriter);
    let database = builder.open_read_only(env.get_path("store/afresh.redb")).unwrap();
    let transaction = database.begin_read().unwrap();
    let settings = transaction.open_table(TableDefinition::<&str, &str>::new("meta")).unwrap();
    let version_line = format!("CACHES {}", settings.get("caches").unwrap().unwrap().value());
    let tables = vec![
        dump_table::<(u32, u64, u64), ()>(&transaction, "postings"),
        dump_table::<(u32, u64), &[u8]>(&transaction, "summaries"),
        dump_table::<(u32, u64), &[u8]>(&transaction, "gists"),
        dump_table::<(u32, u64), &[u8]>(&transaction, "fingerprints"),
        dump_table::<(u32, u64), &[u8]>(&transaction, "step states"),
        dump_table::<(u32, u128), &[u8]>(&transaction, "vectors"),
        dump_table::<((u32, u8), u64), &[u8]>(&transaction, "piles"),
        dump_table::<((u32, u8), u64, i64, u64), u64>(&transaction, "members"),
        dump_table::<((u32, u8), u64), (u64, u64, &[u8])>(&transaction, "shelf log"),
        dump_table::<(u32, u64, u64), (i64, u8, f32, &[u8])>(&transaction, "trials"),
    ];
    (version_line, tables)
}

/// Two records for each line of `vocabulary.txt`, which put it wherever a word list is consulted.
fn build_vocabulary_records() -> Vec<serde_json::Value> {
    let mut records = Vec::new();
    for word in fs::read_to_string(get_fixture_path("vocabulary.txt")).unwrap().lines() {
        let mut add_record = |actions| {
            let (id, task) = (format!("r{}", records.len()), format!("Repair {word} printer"));
            records.push(
                json!({"id": id, "at": "2026-05-04", "task": task, "actions": actions, "outcome": true}),
            );
        };
        add_record(json!([
            {"action": format!("mount {word} tray"), "observation": format!("Error: tray {word} jammed badly")},
            format!("{word} paper tray"), format!("git {word} origin"), format!("mount {word} tray"),
        ]));
        let observations =
            [format!("{word}: code 1"), format!("The job {word} 1"), format!("It has {word} failed")];
        let steps = observations.iter().zip(["print", "scan", "copy"]).flat_map(|(observation, verb)| {
            [
                json!({"action": format!("{verb} page"), "observation": observation}),
                json!(format!("{verb} page slowly")),
            ]
        });
        add_record(steps.collect());
    }
    records
}

#[test]
fn derived_rows_change_only_with_the_caches_version() {
    let embedder = MockServer::new(embed_by_hash);
    let configuration = format!("[embedder]\nname = 'hash'\nbase_url = '{}'", embedder.url);
    let mut env = restore_embedded_store();
    env.set_config(&configuration).run_ok(&["reindex"]);
    let (version_line, tables) = dump_derived_tables(&env);
    assert!(tables.iter().all(|rows| !rows.is_empty()));
    let mut actual: SnapshotLines = tables.into_iter().flatten().chain([version_line.clone()]).collect();

    let mut env = TestEnvironment::new();
    env.set_config(&configuration).import_records(&build_vocabulary_records());
    env.run_ok(&["reindex"]);
    let digest = xxh3_128(dump_derived_tables(&env).1.concat().join("\n").as_bytes());
    actual.insert(format!("digest of the rows for vocabulary.txt {digest:032x}"));

    let expected = read_snapshot(SNAPSHOT_NAME);
    if !expected.contains(&version_line) {
        assert!(is_update_requested(), "{SNAPSHOT_NAME} is not for {version_line}; run `{UPDATE_COMMAND}`");
        return write_snapshot(SNAPSHOT_NAME, &actual);
    }
    let changed: Vec<_> = expected.symmetric_difference(&actual).collect();
    assert!(
        changed.is_empty(),
        "{} derived rows changed, such as `{}`; raise DERIVED_TABLES_VERSION in src/store/encoding.rs, then run `{UPDATE_COMMAND}`",
        changed.len(),
        changed[0]
    );
}
