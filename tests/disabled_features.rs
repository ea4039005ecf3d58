//! Tests that using a disabled Cargo feature is a `config` error which names the feature.
//!
//! Run with `cargo test --no-default-features --test disabled_features`.

#![cfg(not(any(feature = "local-embedder", feature = "openai", feature = "postgres", feature = "xlsx")))]

use afresh::{
    Config, Engine, ErrorCode, Result,
    engine::Begin,
    internals::{ImportFormat, ImportOptions, read_files},
};

#[track_caller]
fn assert_requires_feature<T>(result: Result<T>, feature_name: &str) {
    let error = result.err().expect("the operation must fail");
    assert_eq!(error.code, ErrorCode::Config, "{error}");
    assert!(error.message.contains(&format!("feature `{feature_name}`")), "{error}");
}

#[test]
fn postgres_store_requires_feature() {
    let config = Config { store: Some("postgres://localhost/db".into()), ..Config::default() };
    assert_requires_feature(Engine::new(config), "postgres");
}

#[test]
fn chat_model_and_remote_embedder_require_feature() {
    let directory = tempfile::tempdir().unwrap();
    for table in ["model", "embedder"] {
        let text = format!("[{table}]\nname = 'm'\nbase_url = 'http://localhost/v1'");
        let config = Config { store: Some(directory.path().into()), ..toml::from_str(&text).unwrap() };
        assert_requires_feature(Engine::new(config), "openai");
    }
}

#[test]
fn local_embedder_requires_feature_on_first_use() {
    let directory = tempfile::tempdir().unwrap();
    let engine = Engine::new(Config { store: Some(directory.path().into()), ..Config::default() }).unwrap();
    let request = Begin { task: "The build cannot find openssl".into(), ..Begin::default() };
    assert_requires_feature(engine.begin("ci", &request), "local-embedder");
}

#[test]
fn workbook_import_requires_feature() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("tickets.xlsx");
    std::fs::write(&path, b"PK\x03\x04").unwrap();
    let options = ImportOptions { format: Some(ImportFormat::Xlsx), ..ImportOptions::default() };
    assert_requires_feature(read_files(&[path], &options, &mut |_| Ok(())), "xlsx");
}
