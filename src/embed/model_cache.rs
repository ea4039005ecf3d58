//! The copy of an embedding model in the user's cache directory.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    embedder_error, encode_hex,
    models::{ModelFile, ModelProfile},
};
use crate::error::{Error, Result};

/// Returns the cache directory of `profile`, after downloading any file that is missing or has the wrong
/// size.
pub(super) fn ensure_model_cached(profile: &ModelProfile) -> Result<PathBuf> {
    let cache_directory = dirs::cache_dir().ok_or_else(|| {
        download_error(profile, "the user's cache directory is unknown because there is no home directory")
    })?;
    let directory = cache_directory.join("afresh").join(profile.name);
    if !profile.files.iter().all(|file| is_cached(&directory, file)) {
        download_missing_files(profile, &directory)?;
    }
    Ok(directory)
}

/// Verifies the SHA-256 checksums of the cached files of `profile`.
pub(super) fn verify_checksums(profile: &ModelProfile) -> Result<()> {
    let directory = ensure_model_cached(profile)?;
    profile.files.iter().try_for_each(|file| {
        let path = directory.join(file.path);
        match fs::read(&path) {
            Ok(bytes) if encode_hex(&Sha256::digest(&bytes)) == file.sha256 => Ok(()),
            _ => Err(embedder_error(format!(
                "{} is damaged (unreadable, or SHA-256 mismatch)",
                path.display()
            ))
            .with_remedy("delete it to download it again")),
        }
    })
}

fn is_cached(directory: &Path, file: &ModelFile) -> bool {
    directory.join(file.path).metadata().is_ok_and(|metadata| metadata.len() == file.size_bytes)
}

/// Downloads the files that are not in `directory`, under a lock that excludes other processes.
#[cfg(feature = "model-download")]
fn download_missing_files(profile: &ModelProfile, directory: &Path) -> Result<()> {
    use indicatif::{ProgressBar, ProgressStyle};

    let lock_file = fs::create_dir_all(directory).and_then(|()| fs::File::create(directory.join("lock")));
    let _lock = lock_file
        .and_then(|file| file.lock().map(|()| file))
        .map_err(|error| download_error(profile, format_args!("{}: {error}", directory.display())))?;
    let hub_url = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".to_owned());
    for file in profile.files.iter().filter(|file| !is_cached(directory, file)) {
        let style = ProgressStyle::with_template("Fetching {msg}, once {wide_bar} {bytes}/{total_bytes}");
        let progress_bar = ProgressBar::new(file.size_bytes)
            .with_style(style.expect("the progress bar template is valid"))
            .with_message(profile.name);
        let download = super::FileDownload {
            url: &format!(
                "{}/{}/resolve/main/{}",
                hub_url.trim_end_matches('/'),
                profile.repository,
                file.path
            ),
            size_bytes: file.size_bytes,
            sha256: file.sha256,
            temporary_path: &directory.join("download.part"),
            destination: &directory.join(file.path),
        };
        let result = download.fetch_file(|received_bytes| progress_bar.set_position(received_bytes));
        progress_bar.finish_and_clear();
        result.map_err(|error| download_error(profile, &error).with_source(error))?;
    }
    Ok(())
}

#[cfg(not(feature = "model-download"))]
fn download_missing_files(profile: &ModelProfile, _directory: &Path) -> Result<()> {
    let remedy = format!("enable it, or set `embedder.folder` to a copy of {}", profile.repository);
    Err(Error::disabled_feature("downloading the embedding model", "model-download").with_remedy(&remedy))
}

fn download_error(profile: &ModelProfile, cause: impl Display) -> Error {
    embedder_error(format!("the embedding model could not be fetched ({cause})")).with_remedy(&format!(
        "try again, or copy {} to a directory and pass it with --embedder-folder",
        profile.repository
    ))
}
