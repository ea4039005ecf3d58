//! Lists the files under the input paths, unpacks archives, and passes each file to the reader for its
//! format.

use std::{
    cell::Cell,
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufReader, Cursor, Read, Seek},
    path::{Path, PathBuf},
    sync::Arc,
};

use walkdir::WalkDir;

use super::{
    ImportEvent, ImportOptions, SourceLocation, detect,
    ids::DuplicateCounter,
    importers::{self, FormatReader},
    input::{ReadSeek, decode_to_utf8, read_head},
    sink::{ReadError, ReadResult, RecordSink},
};
use crate::error::{Error, Result};

/// The maximum nesting depth of archives. A `.tar.gz` counts as two levels.
const MAX_ARCHIVE_DEPTH: u8 = 3;

/// Reads the files, directories and standard input (`-`) in `paths` in order, and calls `on_event` for each
/// event.
///
/// A file-level error in a file listed in `paths` aborts the import. In a directory or an archive, such a
/// file is rejected, or skipped if it only contains no tasks. An error from `on_event` aborts the import.
pub fn read_files(
    paths: &[PathBuf],
    options: &ImportOptions,
    on_event: &mut dyn FnMut(ImportEvent) -> Result<()>,
) -> Result<()> {
    let files_by_path = paths.iter().map(|path| list_files(path)).collect::<Result<Vec<_>>>()?;
    let total_bytes = files_by_path.iter().flatten().map(|(_, size)| *size).sum();
    let (mut completed_bytes, mut duplicates, mut sibling_files) =
        (0, DuplicateCounter::default(), BTreeSet::new());
    for (path, files) in paths.iter().zip(files_by_path) {
        // Consecutive paths to files in one directory, as `trial_*.log` expands to, share one duplicate
        // counter, as if the directory had been given.
        let is_sibling =
            |other: &&PathBuf| other.parent() == path.parent() && other.is_file() && path.is_file();
        if !sibling_files.first().is_some_and(is_sibling) || !sibling_files.insert(path) {
            (duplicates, sibling_files) = (DuplicateCounter::default(), BTreeSet::from([path]));
        }
        let mut has_content = false;
        for (file, size) in files {
            let position = Cell::new(0);
            let mut reported_position = 0;
            let mut on_event = |event: ImportEvent| {
                has_content |= matches!(event, ImportEvent::Opened { .. } | ImportEvent::Rejected(..));
                if matches!(event, ImportEvent::Item(..)) && position.get() > reported_position {
                    reported_position = position.get();
                    on_event(ImportEvent::Progress {
                        bytes_read: completed_bytes + reported_position,
                        total_bytes,
                    })?;
                }
                on_event(event)
            };
            let mut importer = FileImporter { options, duplicates: &mut duplicates, on_event: &mut on_event };
            let name: Arc<str> = format_path(&file).into();
            let result = importer.read_path(&name, &file, size.is_some(), &position);
            let result = if file == *path { result } else { importer.report_file_error(&name, result) };
            result.map_err(|error| to_import_error(&name, error))?;
            completed_bytes += size.unwrap_or(position.get());
        }
        on_event(ImportEvent::Progress { bytes_read: completed_bytes, total_bytes })?;
        if !has_content {
            return Err(to_import_error(
                &format_path(path),
                ReadError::NoTasks("none of its files contains a task".to_owned()),
            ));
        }
    }
    Ok(())
}

fn format_path(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

fn to_import_error(name: &str, error: ReadError) -> Error {
    match error {
        ReadError::Sink(error) => error,
        ReadError::NoTasks(reason) => Error::invalid_input(format!("{name} contains no tasks: {reason}")),
        ReadError::InvalidInput(Some(line), error) => {
            error.with_location(SourceLocation { file: name.into(), line })
        }
        ReadError::InvalidInput(None, error) => error.with_location(name),
    }
}

/// Returns the files at or under `path`, each with its size in bytes, or `None` for a pipe.
fn list_files(path: &Path) -> Result<Vec<(PathBuf, Option<u64>)>> {
    if path == "-" {
        return Ok(vec![(path.to_owned(), None)]);
    }
    let metadata = fs::metadata(path).map_err(|error| to_import_error(&format_path(path), error.into()))?;
    if !metadata.is_dir() {
        return Ok(vec![(path.to_owned(), metadata.is_file().then_some(metadata.len()))]);
    }
    let mut files = Vec::new();
    let walker =
        WalkDir::new(path).sort_by_key(|entry| natural_sort_key(&entry.file_name().to_string_lossy()));
    for entry in walker.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
        let entry = entry.map_err(|error| Error::invalid_input(error.to_string()))?;
        if let Some(metadata) = fs::metadata(entry.path()).ok().filter(fs::Metadata::is_file) {
            files.push((entry.into_path(), Some(metadata.len())));
        }
    }
    Ok(files)
}

/// Returns true for dot files and for Excel's lock files (`~$name`).
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..]))
}

/// Returns a key that sorts `trial_2` before `trial_10`.
fn natural_sort_key(name: &str) -> (Vec<String>, String) {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let padded = runs.map(String::from_utf8_lossy).map(|run| {
        if run.starts_with(|c: char| c.is_ascii_digit()) { format!("{run:0>24}") } else { run.into_owned() }
    });
    (padded.collect(), name.to_owned())
}

/// A reader that stores its byte position in a shared cell, for progress events.
struct ProgressReader<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for ProgressReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1.set(self.1.get() + count as u64))
    }
}

impl<R: Seek> Seek for ProgressReader<'_, R> {
    fn seek(&mut self, target: io::SeekFrom) -> io::Result<u64> {
        self.0.seek(target).inspect(|&position| self.1.set(position))
    }
}

enum InputSource<'a> {
    File(&'a mut dyn ReadSeek),
    Stream(&'a mut dyn Read),
}

struct FileImporter<'a> {
    options: &'a ImportOptions,
    duplicates: &'a mut DuplicateCounter,
    on_event: &'a mut dyn FnMut(ImportEvent) -> Result<()>,
}

impl FileImporter<'_> {
    fn read_path(&mut self, name: &Arc<str>, path: &Path, is_file: bool, position: &Cell<u64>) -> ReadResult {
        if path == "-" {
            return self.read_source(
                name,
                InputSource::Stream(&mut ProgressReader(io::stdin().lock(), position)),
                0,
            );
        }
        let file = &mut ProgressReader(File::open(path)?, position);
        self.read_source(name, if is_file { InputSource::File(file) } else { InputSource::Stream(file) }, 0)
    }

    /// Converts a file-level error in `result` to an event, so that the remaining files are still read.
    fn report_file_error(&mut self, name: &Arc<str>, result: ReadResult) -> ReadResult {
        let file = name.clone();
        let event = match result {
            Err(ReadError::NoTasks(reason)) => ImportEvent::Skipped { file, reason },
            Err(ReadError::InvalidInput(line, error)) => {
                ImportEvent::Rejected(SourceLocation { file, line: line.unwrap_or(1) }, error)
            }
            other => return other,
        };
        (self.on_event)(event).map_err(ReadError::Sink)
    }

    fn read_source(&mut self, name: &Arc<str>, mut source: InputSource<'_>, archive_depth: u8) -> ReadResult {
        let stream: &mut dyn Read = match &mut source {
            InputSource::File(file) => file,
            InputSource::Stream(stream) => stream,
        };
        let raw_head = read_head(&mut *stream)?;
        let mut bytes = Cursor::new(&raw_head).chain(stream);
        if archive_depth < MAX_ARCHIVE_DEPTH && detect::is_gzip(&raw_head) {
            let decompressed = &mut flate2::read::MultiGzDecoder::new(bytes);
            return self.read_source(name, InputSource::Stream(decompressed), archive_depth + 1);
        }
        if archive_depth < MAX_ARCHIVE_DEPTH && detect::is_tar(&raw_head) {
            return self.read_archive(name, &mut bytes, archive_depth + 1);
        }
        let decoded_head = read_head(decode_to_utf8(&raw_head[..]))?;
        let (format, layout) = detect::detect_format(name, &decoded_head, self.options)?;
        let mut sink = RecordSink::new(name.clone(), format, self.options, self.duplicates, self.on_event);
        let decode_text = |bytes| BufReader::with_capacity(1 << 16, decode_to_utf8(bytes));
        match importers::get_reader(format) {
            FormatReader::Text(read_text) => read_text(&mut decode_text(bytes), &mut sink),
            FormatReader::Json(read_json) => read_json(&mut decode_text(bytes), &layout, &mut sink),
            FormatReader::Table(read_table) => match source {
                InputSource::File(file) => read_table(file, &mut sink),
                InputSource::Stream(rest) => {
                    let mut spooled_copy = tempfile::spooled_tempfile(16 << 20);
                    io::copy(&mut raw_head.chain(rest), &mut spooled_copy)?;
                    read_table(&mut spooled_copy, &mut sink)
                }
            },
        }?;
        sink.finish()
    }

    fn read_archive(&mut self, name: &str, bytes: &mut dyn Read, archive_depth: u8) -> ReadResult {
        for member in tar::Archive::new(bytes).entries()? {
            let mut member = member?;
            let path = member.path()?.into_owned();
            if member.header().entry_type().is_file() && !path.ancestors().any(is_hidden) {
                let name = format!("{name}/{}", path.display()).into();
                let result = self.read_source(&name, InputSource::Stream(&mut member), archive_depth);
                self.report_file_error(&name, result)?;
            }
        }
        Ok(())
    }
}
