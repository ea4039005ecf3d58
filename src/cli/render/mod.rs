//! Formats responses as human-readable text. The `output` module escapes control characters before printing.

mod audit;
mod dead_ends;
mod import;
mod keys;
mod records;
mod reports;
mod runs;

pub(crate) use audit::format_audit;
pub(crate) use dead_ends::{format_check_action, format_dead_ends};
pub(crate) use import::{format_episode, format_import_summary, format_replay_totals};
pub(crate) use keys::{format_key_projects, format_keys};
pub(crate) use records::{
    format_forget, format_list, format_notes, format_retract, format_search, format_show, format_stats,
    format_trace,
};
pub(crate) use reports::{format_explanation, format_report};
pub(crate) use runs::{format_attempt, format_begin, format_finish};
use unicode_width::UnicodeWidthStr;

use crate::{
    record::{Outcome, OutcomeSource, Status},
    text,
};

/// Appends a formatted line to a `String`.
macro_rules! push_line {
    ($text:expr, $($format:tt)*) => {{
        $text.push_str(&format!($($format)*));
        $text.push('\n');
    }};
}
use push_line;

/// Formats `heading` with `body` beside it. Continuation lines are indented, so `body` cannot imitate a
/// heading.
fn format_section(heading: &str, body: &str) -> String {
    let indented = body.trim_end().replace('\n', &format!("\n{:10}", ""));
    format!("{heading:<9} {indented}\n")
}

/// Formats `rows` with columns aligned by display width.
fn format_table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let get_column_width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(get_column_width);
    let format_row = |row: &[String; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.width())))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(format_row).collect()
}

fn build_header_row<const N: usize>(names: [&str; N]) -> [[String; N]; 1] {
    [names.map(str::to_owned)]
}

fn summarize_task(task: &str) -> String {
    text::escape_unprintable(&crate::text::excerpt::select_line_excerpt(task, 80)).into_owned()
}

fn format_count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

fn format_percent(numerator: u64, total: u64) -> String {
    if total == 0 { "-".to_owned() } else { format!("{:.0}%", 100.0 * numerator as f64 / total as f64) }
}

/// Formats `status`, with a suffix if it was self-judged by a model.
fn format_status(status: Status, source: OutcomeSource) -> String {
    match source {
        OutcomeSource::SelfJudged if status != Status::Unknown => format!("{status} (self-judged)"),
        _ => status.to_string(),
    }
}

fn format_outcome(outcome: &Outcome) -> String {
    let mut text = format_status(outcome.status, outcome.source);
    if outcome.is_verified() {
        text += &format!(" ({})", outcome.source);
    }
    text.extend(outcome.score.map(|score| format!(", score {score}")));
    text.extend(outcome.detail.iter().map(|detail| format!(": {detail}")));
    text.extend(outcome.reason.iter().map(|reason| format!("\nreason: {reason}")));
    text.extend(outcome.retry_after.map(|time| format!("\nworth retrying after {time}")));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn table_aligns_double_width_characters() {
        let rows = [["退款", "a"], ["refund", "b"]].map(|row| row.map(str::to_owned));
        assert_eq!(format_table(rows), "退款    a\nrefund  b\n");
    }
}
