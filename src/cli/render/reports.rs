//! Text output of `explain` and `report`.

use super::{build_header_row, format_percent, format_section, format_table, records, summarize_task};
use crate::{
    engine::ExplainResponse,
    report::{EstimateResult, IntervalEstimate, ReportResponse, ReportRow},
};

pub(crate) fn format_explanation(explanation: &ExplainResponse) -> String {
    let mut text = format_section("Task", &summarize_task(&explanation.task));
    if let Some(run) = &explanation.run {
        let caveat =
            "What follows is worked out again from what was stored before it, with today's outcomes.";
        text += &format_section("Run", &format!("{}\n{caveat}", records::format_run(run)));
    }
    let assessment = &explanation.assessment;
    let rows = assessment.modes.iter().map(|mode_estimate| {
        let penalty = if mode_estimate.waived && mode_estimate.penalty > 0.0 {
            "waived".to_owned()
        } else {
            format!("{:.2}", mode_estimate.penalty)
        };
        let interval = format!("{:.2} to {:.2}", mode_estimate.low, mode_estimate.high);
        let [estimate, probability] =
            [mode_estimate.estimate, mode_estimate.probability].map(|value| format!("{value:.3}"));
        [
            mode_estimate.mode.to_string(),
            format!("{:.1}", mode_estimate.trials),
            estimate,
            interval,
            penalty,
            probability,
        ]
    });
    let mut modes = format_table(
        build_header_row(["", "trials", "estimate", "90% interval", "penalty", "probability"])
            .into_iter()
            .chain(rows),
    );
    modes.extend(explanation.not_offered.values().map(|reason| format!("{reason}\n")));
    modes += &format!(
        "chance that the best mode differs by task: {:.2}; that it has lately changed: {:.2}",
        assessment.varies_by_task, assessment.changed
    );
    text += &format_section("Modes", &modes);

    let served = explanation.records.iter().map(|served| {
        let (record, reasons) =
            (&served.record, served.reasons.iter().map(ToString::to_string).collect::<Vec<_>>());
        let (id, state, task) = (&record.id, records::format_state(record), summarize_task(&record.task));
        format!(
            "{id} ({state}) {task}\n  relevance {:.2}, cosine {:.2}: {}\n",
            served.relevance,
            served.similarity,
            reasons.join("; ")
        )
    });
    text += &format_section(
        "Served",
        &Some(served.collect::<String>()).filter(|list| !list.is_empty()).unwrap_or("nothing".into()),
    );
    let excluded_lines = explanation.left_out.iter().map(|excluded| {
        let (id, state, task) = (
            &excluded.record.id,
            records::format_state(&excluded.record),
            summarize_task(&excluded.record.task),
        );
        format!("{id} ({state}) {task}\n  cosine {:.2}: {}\n", excluded.similarity, excluded.why)
    });
    if !explanation.left_out.is_empty() {
        text += &format_section("Left out", &excluded_lines.collect::<String>());
    }
    text
}

pub(crate) fn format_report(report: &ReportResponse) -> String {
    let over_time = report.over_time.iter().map(|(start, row)| (start.to_string(), row));
    let mut text = format_section(
        "Over time",
        &format_report_table(report.period, over_time.chain([("all".to_owned(), &report.total)])),
    );
    let held_out = (report.held_out.tasks > 0).then(|| ("held out".to_owned(), &report.held_out));
    if !report.modes.is_empty() || held_out.is_some() {
        text += &format_section(
            "By mode",
            &format_report_table(
                "mode",
                report.modes.iter().map(|(mode, row)| (mode.to_string(), row)).chain(held_out),
            ),
        );
    }
    text += &format_section(
        "Lift",
        &match &report.lift {
            EstimateResult::Estimated(IntervalEstimate { estimate, low, high }) => {
                let conclusion = if *low > 0.0 {
                    "memory helps"
                } else if *high < 0.0 {
                    "memory hurts"
                } else {
                    "too close to call"
                };
                let [estimate, low, high] = [estimate, low, high].map(|value| value * 100.0);
                format!(
                    "{estimate:+.1} points over no memory (95% interval {low:+.1} to {high:+.1}): \
                     {conclusion}"
                )
            }
            EstimateResult::Unavailable { refused } => refused.clone(),
        },
    );
    let fixed_mode_rows = report.fixed_modes.iter().map(|(mode, finding)| {
        [
            mode.to_string(),
            match finding {
                EstimateResult::Estimated(IntervalEstimate { estimate, low, high }) => {
                    format!("would have scored {estimate:.2} (95% interval {low:.2} to {high:.2})")
                }
                EstimateResult::Unavailable { refused } => format!("no estimate: {refused}"),
            },
        ]
    });
    text + &format_section("If always", &format_table(fixed_mode_rows))
}

fn format_report_table<'a>(
    first_column: &str,
    rows: impl Iterator<Item = (String, &'a ReportRow)>,
) -> String {
    let rows = rows.map(|(name, row)| {
        let [tasks, judged, calls, tokens] =
            [row.tasks, row.judged, row.calls, row.tokens].map(|number| number.to_string());
        [name, tasks, judged, format_percent(row.successes, row.judged), calls, tokens]
    });
    format_table(
        build_header_row([first_column, "tasks", "judged", "succeeded", "calls", "tokens"])
            .into_iter()
            .chain(rows),
    )
}
