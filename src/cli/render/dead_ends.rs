//! Text output of `check-action`, `dead-ends` and `replay --dead-ends`.

use super::{build_header_row, format_count, format_section, format_table, records};
use crate::{
    dead_end::{ExpiredFailure, ExpiryReason, RecurringDeadEnd},
    engine::{CheckActionResponse, DeadEndsResponse, PredictionMetrics, StepCounts},
    text,
};

/// Maximum number of characters shown for an action or an observation.
const MAX_STEP_CHARS: usize = 400;

pub(crate) fn format_check_action(response: &CheckActionResponse) -> String {
    let Some(evidence) = &response.evidence else {
        let expired_lines = response.expired.iter().map(|ExpiredFailure { record, why: reason }| {
            let reason = match reason {
                ExpiryReason::LaterSuccess => "it has worked since",
                ExpiryReason::IsolatedFailure => "only once, after repeated successes on this task",
                ExpiryReason::RetryAfter => "the date for retrying has passed",
                ExpiryReason::OtherConditions => "the conditions differed",
            };
            format_section("Expired", &format!("it failed in {record}, but {reason}"))
        });
        return "Not a known dead end.\n".to_owned() + &expired_lines.collect::<String>();
    };
    let last_failure =
        evidence.last.map(|at| format!(", last on {}", at.strftime("%Y-%m-%d"))).unwrap_or_default();
    let alternative = evidence.instead.as_ref().map(|alternative| {
        let steps: String = alternative
            .steps
            .iter()
            .map(|step| text::format_single_line(step, MAX_STEP_CHARS) + "\n")
            .collect();
        format!("{steps}(as in {})", alternative.record)
    });
    let shorten = |text: &String| text::truncate_middle(text, MAX_STEP_CHARS).into_owned();
    let mut records = response.records.iter().map(|served| &served.record);
    let reason = records
        .find_map(|record| Some(format!("{} (in {})", shorten(record.outcome.reason.as_ref()?), record.id)));
    let sections = [
        ("Tried", Some(shorten(&evidence.tried))),
        ("Got", evidence.observation.as_ref().map(shorten)),
        ("Reason", reason),
        ("Retry", evidence.retry_after.map(|time| format!("after {time}"))),
        ("Instead", alternative),
        ("Records", Some(records::format_served_records(&response.records))),
    ];
    let sections: String =
        sections.into_iter().filter_map(|(heading, body)| Some(format_section(heading, &body?))).collect();
    format!(
        "Dead end: this step failed {} in similar tasks{last_failure}.\n{sections}",
        format_count(evidence.times, "time")
    )
}

pub(crate) fn format_dead_ends(response: &DeadEndsResponse) -> String {
    let format_dead_end = |step: &RecurringDeadEnd| {
        let counts = format!(
            "failed in {}, and succeeded in {}",
            format_count(step.failure_count, "record"),
            step.success_count
        );
        let sections = [
            ("Dead end", Some(step.why.clone())),
            ("Tried", Some(step.tried.clone())),
            ("Got", step.observation.clone()),
            ("Reason", step.reason.clone()),
            ("Instead", Some(step.instead.join("\n")).filter(|steps| !steps.is_empty())),
            ("Records", Some(format!("{counts}; latest {}", step.records.join(", ")))),
        ];
        sections
            .into_iter()
            .filter_map(|(heading, body)| Some(format_section(heading, &body?)))
            .collect::<String>()
    };
    match response.dead_ends.iter().map(format_dead_end).collect::<Vec<_>>() {
        blocks if blocks.is_empty() => {
            format!("No step failed twice in the latest {}.\n", format_count(response.read, "record"))
        }
        blocks => blocks.join("\n"),
    }
}

pub(super) fn format_replay_metrics(metrics: &PredictionMetrics) -> String {
    let build_row = |name: &str, get_count: fn(&StepCounts) -> u64| {
        let format_share = |flagged| match (get_count(flagged), get_count(&metrics.steps)) {
            (_, 0) => "-".to_owned(),
            (count, total) => format!("{count} of {total} ({:.1}%)", 100.0 * count as f64 / total as f64),
        };
        [name.to_owned(), format_share(&metrics.flagged), format_share(&metrics.flagged_given_steps)]
    };
    let rows = [
        build_row("steps that returned an error", |counts| counts.step_errors),
        build_row("failed runs, at any step", |counts| counts.failures),
        build_row("valid steps of successful runs (false positives)", |counts| counts.valid_steps),
    ];
    format_table(
        build_header_row(["flagged by check-action", "step alone", "given the steps so far"])
            .into_iter()
            .chain(rows),
    )
}
