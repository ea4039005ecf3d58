//! The `audit` command.

use std::{
    collections::HashMap,
    fs::File,
    io::Read,
    path::Path,
    process::{Command, Stdio},
};

use jiff::Timestamp;

use super::{CliSession, flags::read_text_or_stdin, output, render};
use crate::{
    error::{Error, Result},
    limits,
    text::lines,
};

pub(crate) fn run_audit(session: &CliSession, file: &Path, since: Option<Timestamp>) -> Result<u8> {
    let (markdown, dates) = match file.to_str() {
        Some("-") => (read_text_or_stdin("-".to_owned(), limits::RULES_FILE_BYTES)?, HashMap::new()),
        _ => (
            read_rules_file(file).map_err(|error| error.with_location(file.display()))?,
            if since.is_none() { get_line_dates(file) } else { HashMap::new() },
        ),
    };
    let get_line_date = |line| since.or_else(|| dates.get(&line).copied());
    let response = session.engine.audit_rules(session.project(), &markdown, &get_line_date)?;
    response.warning.iter().for_each(output::print_diagnostic);
    session.printer.print_response(&response, render::format_audit)
}

fn read_rules_file(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    let read_result = File::open(file)
        .and_then(|file| file.take(limits::RULES_FILE_BYTES.max as u64 + 1).read_to_end(&mut bytes));
    let to_error =
        |error| Error::invalid_input(format!("{error}; name a rules file, such as CLAUDE.md or AGENTS.md"));
    limits::RULES_FILE_BYTES.check_amount(read_result.map_err(to_error)?)?;
    Ok(lines::decode_utf8(&bytes)?.trim_start_matches('\u{feff}').to_owned())
}

/// Returns the author time of each line from `git blame`, keyed by 1-based line number. The map is empty
/// outside a git repository.
fn get_line_dates(file: &Path) -> HashMap<usize, Timestamp> {
    let blame_output = file.canonicalize().ok().and_then(|file| {
        let mut git = Command::new("git");
        git.args(["blame", "-w", "--line-porcelain", "--no-textconv", "--"]).arg(file.file_name()?);
        git.current_dir(file.parent()?).stdin(Stdio::null()).output().ok()
    });
    let porcelain =
        blame_output.filter(|output| output.status.success()).map(|output| output.stdout).unwrap_or_default();
    let porcelain = String::from_utf8_lossy(&porcelain);
    let times = porcelain.lines().filter_map(|line| line.strip_prefix("author-time "));
    (1..)
        .zip(times)
        .filter_map(|(line, time)| Some((line, Timestamp::from_second(time.parse().ok()?).ok()?)))
        .collect()
}
