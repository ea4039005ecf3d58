//! The `fetch` subcommand: downloads the data sets listed in `datasets/public.tsv`. A file is written to its
//! final path only after its checksum is verified.

use std::{
    collections::BTreeSet,
    fs,
    io::{Write, stdout},
    path::PathBuf,
};

use afresh::internals::FileDownload;
use serde::Deserialize;

use crate::{EvalResult, digest::sha256_hex};

const MANIFEST: &str = include_str!("../../datasets/public.tsv");

/// The arguments of `fetch`.
#[derive(clap::Args)]
pub struct FetchArgs {
    /// The directory to download the data to
    #[arg(value_name = "FOLDER")]
    directory: PathBuf,
    /// The sets to download, such as banking77 [default: all]
    sets: Vec<String>,
    /// A server that has the files under REPOSITORY/COMMIT/PATH
    #[arg(long, default_value = "https://raw.githubusercontent.com", value_name = "URL")]
    mirror: String,
}

/// One row of the manifest.
#[derive(Deserialize)]
struct ManifestEntry {
    /// The path relative to the data directory. Its first component is the name of the data set.
    file: String,
    licence: String,
    repository: String,
    commit: String,
    path: String,
    bytes: u64,
    sha256: String,
}

impl ManifestEntry {
    fn set_name(&self) -> &str {
        self.file.split('/').next().unwrap_or_default()
    }
}

/// Downloads the files that are missing or have an incorrect checksum.
pub fn run_fetch(args: &FetchArgs) -> EvalResult<()> {
    fetch_entries(&parse_manifest(MANIFEST)?, args)
}

fn parse_manifest(manifest: &str) -> EvalResult<Vec<ManifestEntry>> {
    let reader = csv::ReaderBuilder::new().delimiter(b'\t').from_reader(manifest.as_bytes());
    Ok(reader.into_deserialize().collect::<csv::Result<_>>()?)
}

fn fetch_entries(
    entries: &[ManifestEntry],
    FetchArgs { directory, sets, mirror }: &FetchArgs,
) -> EvalResult<()> {
    let known_sets = BTreeSet::from_iter(entries.iter().map(ManifestEntry::set_name));
    if let Some(set) = sets.iter().find(|set| !known_sets.contains(set.as_str())) {
        return Err(format!(
            "unknown data set {set:?}; expected one of {}",
            Vec::from_iter(known_sets).join(", ")
        )
        .into());
    }
    for entry in
        entries.iter().filter(|entry| sets.is_empty() || sets.iter().any(|set| set == entry.set_name()))
    {
        let ManifestEntry { file, licence, repository, commit, path, .. } = entry;
        let destination = directory.join(file);
        let is_cached = fs::read(&destination).is_ok_and(|bytes| sha256_hex(bytes) == entry.sha256);
        if !is_cached {
            let download = FileDownload {
                url: &format!("{}/{repository}/{commit}/{path}", mirror.trim_end_matches('/')),
                size_bytes: entry.bytes,
                sha256: &entry.sha256,
                temporary_path: &directory.join(format!("{}.part", entry.sha256)),
                destination: &destination,
            };
            download
                .fetch_file(|_| {})
                .map_err(|error| error.with_remedy("retry, or pass a different --mirror or directory"))?;
        }
        writeln!(
            stdout(),
            "{file}: {} ({repository}, {licence})",
            if is_cached { "checked" } else { "downloaded" }
        )?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::mock_server::MockServer;

    /// Fetches `set` from a mock server on which `good.csv` is valid, `bad.csv` is corrupt and `gone.csv` is
    /// missing. Returns the result and the request count.
    fn fetch_from_mock(directory: &Path, set: &str) -> (EvalResult<()>, usize) {
        let server = MockServer::new(|path, _| match path {
            "/o/r/c/good.csv" => (200, "a,b\n".into()),
            "/o/r/c/bad.csv" => (200, "a,c\n".into()),
            _ => (404, String::new()),
        });
        let format_row =
            |name| format!("{name}/data.csv\tMIT\to/r\tc\t{name}.csv\t4\t{}\n", sha256_hex("a,b\n"));
        let manifest = format!(
            "{}\n{}",
            MANIFEST.lines().next().unwrap(),
            ["good", "bad", "gone"].map(format_row).concat()
        );
        let args =
            FetchArgs { directory: directory.into(), sets: vec![set.into()], mirror: server.url.clone() };
        (fetch_entries(&parse_manifest(&manifest).unwrap(), &args), server.requests().len())
    }

    #[test]
    fn fetch_downloads_only_missing_or_corrupt_file() {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("good/data.csv");
        assert!(matches!(fetch_from_mock(directory.path(), "good"), (Ok(()), 1)));
        assert!(matches!(fetch_from_mock(directory.path(), "good"), (Ok(()), 0)));
        fs::write(&file, "a,").unwrap();
        assert!(matches!(fetch_from_mock(directory.path(), "good"), (Ok(()), 1)));
        assert_eq!(fs::read_to_string(file).unwrap(), "a,b\n");
    }

    #[test]
    fn failed_download_reports_cause_and_writes_no_file() {
        let directory = tempfile::tempdir().unwrap();
        for (set, expected_message) in [("bad", "checksum"), ("gone", "404"), ("other", "bad, gone, good")] {
            let error = fetch_from_mock(directory.path(), set).0.unwrap_err().to_string();
            assert!(error.contains(expected_message), "{error}");
        }
        assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
    }

    #[test]
    fn manifest_entries_have_commit_and_checksum() {
        let entries = parse_manifest(MANIFEST).unwrap();
        assert!(entries.iter().any(|entry| entry.set_name() == "banking77"));
        assert!(entries.iter().all(|entry| entry.commit.len() == 40 && entry.sha256.len() == 64));
    }
}
