//! The profiles of the embedding models that run in this process: files, checksums and token window.

use std::{
    fs::File,
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use xxhash_rust::xxh3::Xxh3;

use crate::error::{Error, ErrorCode, Result};

/// The properties of one embedding model.
pub(super) struct ModelProfile {
    /// The name under which a store records the model, and the name of its cache directory.
    pub name: &'static str,
    /// The result of `compute_fingerprint` for the model file, which identifies a copy in any directory.
    fingerprint: u64,
    /// The Hugging Face repository that contains `files`.
    pub repository: &'static str,
    pub files: &'static [ModelFile],
    pub token_window: TokenWindow,
}

pub(super) struct ModelFile {
    /// The path within the repository and within the cache directory.
    pub path: &'static str,
    pub size_bytes: u64,
    pub sha256: &'static str,
}

/// The tokens that are kept of a text longer than the model's input. The tail of a log contains its error.
#[derive(Clone, Copy)]
pub(super) struct TokenWindow {
    pub head_tokens: usize,
    pub tail_tokens: usize,
}

pub(super) const DEFAULT_PROFILE: &ModelProfile = &ModelProfile {
    name: "all-MiniLM-L6-v2",
    fingerprint: 0xa219_0c57_2e94_4432,
    repository: "Xenova/all-MiniLM-L6-v2",
    files: &[
        ModelFile {
            path: "tokenizer.json",
            size_bytes: 711_661,
            sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
        },
        ModelFile {
            path: "onnx/model.onnx",
            size_bytes: 90_387_606,
            sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        },
    ],
    // The model was trained on 256 tokens.
    token_window: TokenWindow { head_tokens: 65, tail_tokens: 191 },
};

const KNOWN_PROFILES: [&ModelProfile; 1] = [DEFAULT_PROFILE];

/// Returns the name under which a store records the model in `directory`, and its profile. An unknown model
/// is named after its fingerprint and runs with `DEFAULT_PROFILE`.
pub(super) fn identify_model(directory: &Path) -> Result<(String, &'static ModelProfile)> {
    let path = get_model_path(directory);
    let fingerprint = compute_fingerprint(&path).map_err(|error| {
        Error::new(ErrorCode::Config, format!("{}: {error}", path.display()))
            .with_remedy("the directory `embedder.folder` must contain model.onnx and tokenizer.json")
            .with_source(error)
    })?;
    Ok(match KNOWN_PROFILES.into_iter().find(|profile| profile.fingerprint == fingerprint) {
        Some(profile) => (profile.name.to_owned(), profile),
        None => (format!("onnx-{fingerprint:016x}"), DEFAULT_PROFILE),
    })
}

/// Hashes samples of the file at `path`, because reading all of it would slow every command.
fn compute_fingerprint(path: &Path) -> io::Result<u64> {
    let (file, mut hasher, mut sample) = (File::open(path)?, Xxh3::new(), [0; 256]);
    let length = file.metadata()?.len();
    for sample_index in 0..64 {
        let bytes_read = file.read_at(&mut sample, length / 64 * sample_index)?;
        hasher.update(&sample[..bytes_read]);
    }
    Ok(hasher.digest() ^ length)
}

/// Returns the path of the model file. A copy of a Hugging Face repository has it in `onnx/`.
pub(super) fn get_model_path(directory: &Path) -> PathBuf {
    Some(directory.join("onnx/model.onnx"))
        .filter(|path| path.exists())
        .unwrap_or_else(|| directory.join("model.onnx"))
}
