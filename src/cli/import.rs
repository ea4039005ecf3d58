//! The `import` command.

use serde::Serialize;

use super::{CliSession, args::ImportArgs, output, render};
use crate::{
    admission,
    engine::ImportResponse,
    error::{Error, ErrorCode, Result},
    formats::{self, ImportEvent, ImportFormat, ImportedItem, SourceLocation},
    record::{Record, labels},
};

/// Maximum number of records that a dry run shows.
const MAX_SAMPLE_RECORDS: usize = 3;
/// Maximum number of rejected rows in the JSON response.
const MAX_REPORTED_REJECTIONS: usize = 100;

#[derive(Default, Serialize)]
pub(crate) struct ImportSummary {
    #[serde(flatten)]
    pub counts: ImportResponse,
    rejections: Vec<RejectedRow>,
    /// In a dry run, the first records as they would be stored.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Record>,
    pub dry_run: bool,
}

#[derive(Serialize)]
struct RejectedRow {
    file: String,
    line: u64,
    message: String,
}

pub(crate) fn run_import(session: &CliSession, arguments: &ImportArgs) -> Result<u8> {
    let summary = import_files(session, arguments)?;
    session.printer.print_response(&summary, render::format_import_summary)?;
    Ok(if summary.counts.rejected > 0 { ErrorCode::Invalid.exit_status() } else { 0 })
}

pub(crate) fn import_files(session: &CliSession, arguments: &ImportArgs) -> Result<ImportSummary> {
    let project = arguments.into.as_deref().unwrap_or(session.project());
    admission::validate_name("project", project)?;
    let (tags, progress_bar) = (
        labels::from_pairs(arguments.tags.clone())?,
        output::create_progress_bar("Importing {wide_bar} {bytes}/{total_bytes} {eta}"),
    );
    let (mut rejections, mut samples, mut is_foreign_format) = (Vec::new(), Vec::new(), false);
    let mut on_rejected = |location: &SourceLocation, error: &Error| {
        progress_bar.suspend(|| output::print_diagnostic(format_args!("{location}: {error}")));
        let rejection = RejectedRow {
            file: location.file.to_string(),
            line: location.line,
            message: error.message.clone(),
        };
        rejections.extend((rejections.len() < MAX_REPORTED_REJECTIONS).then_some(rejection));
    };
    let mut importer = session.engine.start_import(project, &mut on_rejected);
    importer.override_project = arguments.into.is_some();
    importer.dry_run = arguments.dry_run;
    importer.admission.keep_thoughts |= arguments.keep_thoughts;
    let read_result = formats::read_files(&arguments.paths, &arguments.options, &mut |event| {
        match event {
            ImportEvent::Opened { file, format } => {
                is_foreign_format = format != ImportFormat::Afresh;
                if arguments.dry_run && samples.len() < MAX_SAMPLE_RECORDS {
                    progress_bar
                        .suspend(|| output::print_diagnostic(format_args!("{file}: read as {format}")));
                }
            }
            ImportEvent::Item(location, mut item) => {
                if let ImportedItem::Record(input) = &mut item {
                    input.tags.extend(tags.clone());
                    if arguments.dry_run && samples.len() < MAX_SAMPLE_RECORDS {
                        samples
                            .extend(importer.admit_record(input.clone()).map(|record| record.into_inner()));
                    }
                }
                if let ImportedItem::Run(run) = &mut item {
                    run.tags.extend(tags.clone());
                }
                importer.add_item(location, item, is_foreign_format)?;
            }
            ImportEvent::Rejected(location, error) => importer.reject_item(&location, &error),
            other => report_read_event(&progress_bar, other),
        }
        Ok(())
    });
    // Records read before a read error are also stored, so that the counts match the store's contents.
    let counts = importer.finish_import();
    progress_bar.finish_and_clear();
    match (read_result, counts?) {
        (Err(error), counts) if counts.records == 0 || arguments.dry_run => Err(error),
        (Err(Error { code, message, .. }), ImportResponse { records, .. }) => Err(Error::new(
            code,
            format!("{message} ({records} records before that were stored; running it again is safe)"),
        )),
        (Ok(()), counts) => Ok(ImportSummary { counts, rejections, samples, dry_run: arguments.dry_run }),
    }
}

/// Prints the warning or updates the progress for `event`. Ignores `Opened` and `Item` events.
pub(crate) fn report_read_event(progress_bar: &indicatif::ProgressBar, event: ImportEvent) {
    match event {
        ImportEvent::Skipped { file, reason } => {
            progress_bar.suspend(|| output::print_diagnostic(format_args!("{file}: skipped: {reason}")))
        }
        ImportEvent::Warning { file, text } => {
            progress_bar.suspend(|| output::print_diagnostic(format_args!("{file}: {text}")))
        }
        ImportEvent::Rejected(location, error) => {
            progress_bar.suspend(|| output::print_diagnostic(format_args!("{location}: {error}")))
        }
        ImportEvent::Progress { bytes_read: done, total_bytes: total } => {
            progress_bar.set_length(total.unwrap_or(done));
            progress_bar.set_position(done);
        }
        ImportEvent::Opened { .. } | ImportEvent::Item(..) => {}
    }
}
