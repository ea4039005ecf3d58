//! The `report --html` command.

use std::{fs, io::Write, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;

use super::{
    CliSession, output,
    output_file::{OutputFile, build_write_error},
};
use crate::{
    dashboard, engine::operations::stats::StatsRequest, error::Result, record::time, report::ReportRequest,
};

pub(crate) fn run_html_report(session: &CliSession, request: &ReportRequest, file: &Path) -> Result<u8> {
    let project = session.project();
    if session.has_explicit_project {
        session.check_project_exists()?;
    }
    let (stats, report) = (session.call(StatsRequest {})?, session.call(request.clone())?);
    let page = dashboard::render_standalone_report(
        &json!({"project": project, "at": time::now(), "since": request.since, "stats": stats, "report": report}),
    );
    if file == "-" {
        return output::print_stdout(&page).map(|_| 0);
    }
    write_report_file(session, file, &page)?;
    session.printer.print_response(&json!({"report": file.display().to_string()}), |_| {
        format!("Wrote {}.\n", file.display())
    })
}

fn write_report_file(session: &CliSession, path: &Path, page: &str) -> Result<()> {
    let (metadata, to_error) = (path.metadata().ok(), |error| build_write_error(path, &error));
    // A device or a pipe has no contents to preserve.
    if metadata.as_ref().is_some_and(|metadata| !metadata.is_file()) {
        return fs::write(path, page).map_err(to_error);
    }
    let mut file =
        OutputFile::create(path, metadata.map_or(0o666, |metadata| metadata.permissions().mode() & 0o777))?;
    if session.check_project_exists().is_err() {
        file.refuse_replacement(&format!("project {:?} has nothing to report", session.project()))?;
    }
    file.get_writer().write_all(page.as_bytes()).map_err(to_error)?;
    file.commit().map(drop)
}
