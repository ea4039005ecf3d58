//! Downloads a file with a known checksum. The file gets its final path only after the checksum is verified.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::Path,
    time::Duration,
};

use sha2::{Digest, Sha256};
use url::Url;

use super::encode_hex;
use crate::{
    error::{Error, ErrorCode, Result},
    runtime::{RUNTIME, network},
};

/// The maximum time between two chunks of a response. A mirror may fetch the whole file before it responds.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// The parameters of one download.
pub struct FileDownload<'a> {
    /// The URL of the file. Errors omit its credentials and query.
    pub url: &'a str,
    /// The expected size. Reading stops once the response exceeds it.
    pub size_bytes: u64,
    /// The expected SHA-256 checksum, in lowercase hexadecimal.
    pub sha256: &'a str,
    /// The path of the incomplete file, on the file system of `destination`. An existing file is overwritten.
    pub temporary_path: &'a Path,
    /// The path of the verified file.
    pub destination: &'a Path,
}

impl FileDownload<'_> {
    /// Downloads the file, and calls `on_progress` with the number of bytes received so far. Missing parent
    /// directories are created.
    pub fn fetch_file(&self, on_progress: impl Fn(u64)) -> Result<()> {
        let result = RUNTIME.block_on(self.write_temporary_file(on_progress)).and_then(|()| {
            create_parent_directory(self.destination)
                .and_then(|()| fs::rename(self.temporary_path, self.destination))
                .map_err(|error| convert_io_error(self.destination, error))
        });
        if result.is_err() {
            let _ = fs::remove_file(self.temporary_path);
        }
        result
    }

    async fn write_temporary_file(&self, on_progress: impl Fn(u64)) -> Result<()> {
        let url = Url::parse(self.url).map_err(|error| {
            Error::new(ErrorCode::Config, format!("the mirror's URL is invalid: {error}"))
        })?;
        let redacted_url = network::redact_url(&url);
        let response_error = |reason: &str| Error::new(ErrorCode::Io, format!("{redacted_url}{reason}"));
        let network_error = |error: reqwest::Error| match error.status() {
            Some(status) => response_error(&format!(" answered {status}")),
            None => response_error(&format!(": {}", network::get_root_cause(&error))),
        };
        let io_error = |error| convert_io_error(self.temporary_path, error);

        let builder = network::create_http_client_builder(&url).read_timeout(READ_TIMEOUT);
        let response = builder.build().map_err(network_error)?.get(url).send().await;
        let mut response = response.and_then(reqwest::Response::error_for_status).map_err(network_error)?;
        create_parent_directory(self.temporary_path).map_err(io_error)?;
        let mut file = File::create(self.temporary_path).map_err(io_error)?;
        let (mut hasher, mut received_bytes) = (Sha256::new(), 0);
        while received_bytes <= self.size_bytes
            && let Some(chunk) = response.chunk().await.map_err(network_error)?
        {
            file.write_all(&chunk).map_err(io_error)?;
            hasher.update(&chunk);
            received_bytes += chunk.len() as u64;
            on_progress(received_bytes);
        }
        if encode_hex(&hasher.finalize()) != self.sha256 {
            return Err(response_error(" does not have the expected checksum"));
        }
        file.sync_all().map_err(io_error)
    }
}

fn create_parent_directory(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn convert_io_error(path: &Path, error: io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("{}: {error}", path.display())).with_source(error)
}
