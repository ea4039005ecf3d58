//! The `forget` command.

use std::io::{self, IsTerminal};

use super::{CliSession, output, render};
use crate::{
    api::ResponseEnvelope,
    engine::ForgetRequest,
    error::{Error, ErrorCode, Result},
    json::to_json_line,
};

pub(crate) fn run_forget(session: &CliSession, mut request: ForgetRequest, is_confirmed: bool) -> Result<u8> {
    session.engine.get_store().check_exists()?;
    let (engine, project) = (&session.engine, session.project());
    if !is_confirmed && !request.dry_run {
        let preview = session.call(ForgetRequest { dry_run: true, ..request.clone() })?;
        if !io::stdin().is_terminal() {
            return Err(Error::invalid_input(
                "erasing cannot be undone; pass --yes to confirm, or --dry-run to preview",
            ));
        }
        let ids = preview.get_ids();
        if ids.is_empty() {
            request.dry_run = true;
        } else {
            output::print_diagnostic(format_args!(
                "{}Erase permanently? [y/N]",
                render::format_forget(&preview)
            ));
            let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
                return Err(Error::invalid_input("nothing was erased"));
            }
            request.confirmed = Some(ids);
        }
    }
    let response = session.call(request)?;
    let error = match response.corrupt_rows {
        0 if !response.get_ids().is_empty() => None,
        0 => Some(Error::new(
            ErrorCode::NotFound,
            format!(
                "the selection matches nothing in project {project:?}; check it, and --project and --store"
            ),
        )),
        count => Some(Error::new(
            ErrorCode::Damaged,
            format!("{count} corrupt rows could not be searched and may match; run `afresh doctor`"),
        )),
    };
    let text = match session.printer.json {
        true => to_json_line(&ResponseEnvelope::new(None, Some(&response), error.as_ref())),
        false => render::format_forget(&response),
    };
    output::print_stdout(&text)?;
    error.iter().for_each(output::print_diagnostic);
    if !response.dry_run {
        engine.refresh_all_indexes()?;
    }
    Ok(error.map_or(0, |error| error.code.exit_status()))
}
