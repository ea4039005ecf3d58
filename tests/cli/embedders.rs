//! Tests of embedders: reference vectors, model download, local directories, remote endpoints and reindexing.

use std::{fs, path::PathBuf, thread};

use afresh::internals::Embedder;
use serde_json::{Value, json};

use crate::{
    harness::{KETTLE_TASK, TestEnvironment, as_text, get_ids, get_repository_path},
    mock_model::{MockRequest, MockResponse, MockServer},
};

/// Returns the directory of the default model, which is downloaded if it is not cached.
fn get_model_directory() -> PathBuf {
    Embedder::new(&Default::default()).unwrap().embed_texts(&["x"]).unwrap();
    dirs::cache_dir().unwrap().join("afresh/all-MiniLM-L6-v2")
}

#[test]
fn embeddings_match_reference_implementation() {
    let reference: Value = serde_json::from_slice(
        &fs::read(get_repository_path("tests/fixtures/reference-vectors.json")).unwrap(),
    )
    .unwrap();
    let texts: Vec<_> = reference["texts"].as_array().unwrap().iter().map(as_text).collect();
    let actual = Embedder::new(&Default::default()).unwrap().embed_unnormalized(&texts).unwrap();
    for (actual, expected) in actual.iter().zip(reference["components"].as_array().unwrap()) {
        let norm = actual.iter().map(|x| x * x).sum::<f32>().sqrt();
        assert_eq!(actual.len(), 384);
        for (actual, expected) in actual.iter().step_by(16).zip(expected.as_array().unwrap()) {
            assert!((f64::from(actual / norm) - expected.as_f64().unwrap()).abs() < 1e-4);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn download_discards_corrupt_file_and_fetches_each_file_once_under_concurrency() {
    let directory = get_model_directory();
    let hub = MockServer::new(move |request| {
        let name = if request.head.contains("model.onnx") { "onnx/model.onnx" } else { "tokenizer.json" };
        let mut body = fs::read(directory.join(name)).unwrap();
        body[100] ^= u8::from(request.index == 0);
        MockResponse { body, ..MockResponse::new(200, "") }
    });
    let mut env = TestEnvironment::new();
    let cache = env.get_path("cache").display().to_string();
    env.set_variable("XDG_CACHE_HOME", cache)
        .set_variable("HF_ENDPOINT", &hub.url)
        .set_variable("NO_PROXY", "127.0.0.1");
    env.run_ok(&["stats"]);
    env.run_command(&["search", KETTLE_TASK]).assert_failure(3, &["checksum", "--embedder-folder"]);
    env.write_file("cache/afresh/all-MiniLM-L6-v2/download.part", "left by an interrupted download");
    thread::scope(|scope| [(); 3].map(|()| drop(scope.spawn(|| env.run_ok(&["search", KETTLE_TASK])))));
    assert_eq!(hub.requests().len(), 3);
}

#[test]
fn model_in_local_directory_is_same_embedder() {
    let env = TestEnvironment::with_sample_records();
    let response =
        env.run_json(&["search", KETTLE_TASK, "--embedder-folder", get_model_directory().to_str().unwrap()]);
    assert_eq!(get_ids(&response["records"]), ["good", "bad"]);
    env.run_command(&["search", KETTLE_TASK, "--embedder-folder", "nowhere"])
        .assert_failure(2, &["model.onnx"]);
}

/// Returns one-hot embeddings that encode whether each text contains "kettle", in reverse order.
fn embed_by_keyword(request: &MockRequest, dimensions: usize) -> MockResponse {
    let rows = request.body["input"].as_array().unwrap().iter().enumerate().rev().map(|(index, input)| {
        let axis = usize::from(as_text(input).contains("kettle"));
        json!({"index": index, "embedding": (0..dimensions).map(|i| f32::from(u8::from(i == axis))).collect::<Vec<_>>()})
    });
    MockResponse::new(200, json!({ "data": rows.collect::<Vec<_>>() }))
}

fn build_embedder_config(server: &MockServer) -> String {
    format!("[embedder]\nname = \"tiny\"\nbase_url = \"{}\"", server.url)
}

#[test]
fn changed_embedder_is_rejected_until_reindex() {
    let (mut env, server) =
        (TestEnvironment::with_sample_records(), MockServer::new(|request| embed_by_keyword(request, 4)));
    let original_export = env.export();
    env.set_config(&build_embedder_config(&server));
    for arguments in [
        &["search", KETTLE_TASK][..],
        &["run-task", KETTLE_TASK],
        &["import", &get_repository_path("datasets/ci-repair.jsonl")],
    ] {
        env.run_command(arguments).assert_failure(2, &["all-MiniLM-L6-v2", "tiny", "afresh reindex"]);
    }
    assert!(server.requests().is_empty());
    env.run_ok(&["reindex"]);
    assert_eq!(env.export(), original_export);
    assert_eq!(get_ids(&env.run_json(&["search", "a kettle"])["records"]), ["good", "bad"]);

    let wider_server = MockServer::new(|request| embed_by_keyword(request, 8));
    env.set_config(&build_embedder_config(&wider_server))
        .run_command(&["begin", "a kettle"])
        .assert_failure(2, &["4 dimensions", "afresh reindex"]);
}

#[test]
fn text_is_embedded_once_and_failed_reindex_changes_nothing() {
    let server = MockServer::new(|request| {
        if request.index == 0 { embed_by_keyword(request, 4) } else { MockResponse::new(404, "") }
    });
    let mut env = TestEnvironment::new();
    env.set_config(&build_embedder_config(&server));
    for _ in 0..2 {
        env.run_ok(&["run-task", KETTLE_TASK, "--check", "true", "--", "echo", "exchange"]);
    }
    env.run_command(&["reindex"]).assert_failure(3, &["404"]);
    assert_eq!(get_ids(&env.run_json(&["search", KETTLE_TASK])["records"]).len(), 2);
}
