//! The `export` command.

use std::io::{self, IsTerminal, Write};

use super::{
    CliSession,
    args::ExportArgs,
    output,
    output_file::{OutputFile, build_write_error},
};
use crate::{
    error::{Error, ErrorCode, Result},
    formats::{ExportFormat, RecordExporter},
    store::{CorruptRow, StoreReader},
};

#[derive(Default)]
struct ExportSummary {
    written_count: u64,
    /// A description of each part of the store that could not be read.
    omissions: Vec<String>,
}

/// The outer error comes from the store and the inner error from the writer.
type WriteResult<T> = Result<io::Result<T>>;

pub(crate) fn run_export(session: &CliSession, arguments: &ExportArgs) -> Result<u8> {
    let store = session.engine.get_store();
    store.check_exists()?;
    let only_project = (session.has_explicit_project && !arguments.all_projects).then(|| session.project());
    if only_project.is_some() {
        session.check_project_exists()?;
    }
    let write = |writer: &mut dyn Write| {
        store.read(|reader| write_store(reader, only_project, arguments.format, writer))
    };
    let Some(path) = &arguments.output else {
        if arguments.format == ExportFormat::Csv && io::stdout().is_terminal() {
            return Err(Error::invalid_input("CSV is not written to a terminal; pass --output FILE"));
        }
        return match write(&mut io::stdout().lock())? {
            Ok(summary) => summary.get_exit_status("the export"),
            Err(error) => output::check_write_result(Err(error)).map(|_| 0),
        };
    };
    let mut file = OutputFile::create(path, 0o600)?;
    let summary = write(file.get_writer())?.map_err(|error| build_write_error(path, &error))?;
    if !summary.omissions.is_empty() && file.would_replace_content() {
        file.redirect_to_partial_file();
    } else if summary.written_count == 0 {
        file.refuse_replacement("there is nothing to export")?;
    }
    summary.get_exit_status(&file.commit()?.display().to_string())
}

impl ExportSummary {
    fn get_exit_status(&self, destination: &str) -> Result<u8> {
        if self.omissions.is_empty() {
            return Ok(0);
        }
        let message = format!(
            "the store is damaged: {destination} has {} rows, but skips {}; run `afresh doctor`, or \
             restore a backup",
            self.written_count,
            self.omissions.join(", and ")
        );
        Err(Error::new(ErrorCode::Damaged, message))
    }
}

fn write_store(
    reader: &StoreReader<'_>,
    only_project: Option<&str>,
    format: ExportFormat,
    writer: &mut dyn Write,
) -> WriteResult<ExportSummary> {
    let mut exporter = match RecordExporter::new(format, writer) {
        Ok(exporter) => exporter,
        Err(error) => return Ok(Err(error)),
    };
    let mut summary = ExportSummary::default();
    reader.tolerate_corruption();
    for project in
        reader.list_projects()?.iter().filter(|name| only_project.is_none_or(|selected| selected == *name))
    {
        match write_project(reader, project, format, &mut exporter, &mut summary) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => return Ok(Err(error)),
            Err(error) if error.code == ErrorCode::Damaged => {
                summary.omissions.push(format!("all or part of project {project:?}"));
            }
            Err(error) => return Err(error),
        }
    }
    let corrupt_rows = reader.list_corrupt_rows();
    summary.omissions.extend((!corrupt_rows.is_empty()).then(|| CorruptRow::format_list(&corrupt_rows)));
    Ok(exporter.finish().map(|()| summary))
}

fn write_project(
    reader: &StoreReader<'_>,
    project: &str,
    format: ExportFormat,
    exporter: &mut RecordExporter<&mut dyn Write>,
    summary: &mut ExportSummary,
) -> WriteResult<()> {
    let has_runs_and_notes = format == ExportFormat::Jsonl;
    let mut record_count = 0;
    for entry in reader.scan_entries(project, 0..u64::MAX)? {
        let entry = entry?;
        record_count += u64::from(entry.record.is_some());
        if entry.is_placeholder() {
            continue;
        }
        let write_result = entry.run.iter().try_for_each(|run| exporter.write_run(run));
        if let Err(error) = write_result
            .and_then(|()| entry.record.iter().try_for_each(|record| exporter.write_record(record)))
        {
            return Ok(Err(error));
        }
        summary.written_count +=
            u64::from(entry.record.is_some()) + u64::from(entry.run.is_some() && has_runs_and_notes);
    }
    let (notes, counts) = (reader.list_notes(project)?, reader.get_counts(project)?);
    // A row with a corrupt key is skipped without an error, so compare with the stored counts.
    let hidden_count =
        counts.records.saturating_sub(record_count) + counts.notes.saturating_sub(notes.len() as u64);
    if hidden_count > 0 {
        summary.omissions.push(format!("{hidden_count} unreachable rows of project {project:?}"));
    }
    Ok(notes.iter().filter(|note| !note.is_placeholder()).try_for_each(|note| {
        summary.written_count += u64::from(has_runs_and_notes);
        exporter.write_note(note)
    }))
}
