//! Text output of `begin`, `finish` and `run-task`.

use super::{format_count, format_outcome, format_section, push_line, records::format_served_records};
use crate::{
    cli::output,
    engine::{BeginResponse, FinishResponse, RunTaskResponse, SolverKind},
    record::{Mode, ModeSource, ModelUsage, Status},
};

pub(crate) fn format_begin(response: &BeginResponse) -> String {
    let mut text = format_section("Run", response.run.as_deref().unwrap_or("a preview; nothing is stored"));
    text += &format_section("Mode", &format_mode_choice(response));
    text += &format_warnings(response);
    push_line!(text, "\n{}", response.prompt);
    text
}

pub(crate) fn format_finish(response: &FinishResponse) -> String {
    response.warning.iter().for_each(output::print_diagnostic);
    let verb = if response.changed { "Stored" } else { "Unchanged" };
    format_section(
        verb,
        &format!(
            "{}: {}\n{}",
            response.run,
            format_outcome(&response.outcome),
            format_trial_status(response.trial, response.outcome.status, &response.run)
        ),
    )
}

pub(crate) fn format_attempt(attempt: &RunTaskResponse, max_attempts: u32) -> String {
    let (response, mut text) = (&attempt.begin_response, String::new());
    if max_attempts > 1 {
        push_line!(
            text,
            "{}Attempt {} of {max_attempts}",
            if attempt.attempt > 1 { "\n" } else { "" },
            attempt.attempt
        );
    }
    text.extend(attempt.record.iter().map(|record| {
        format_section("Task", &crate::text::excerpt::select_excerpt(&record.task, 400, &Default::default()))
    }));
    text += &format_section("Mode", &format_mode_choice(response));
    text += &format_section("Records", &format_served_records(&response.records));
    text.extend(response.hint.iter().map(|hint| format_section("Hint", hint)));
    text += &format_warnings(response);
    let source = match (&attempt.precedent, attempt.solver) {
        (Some(precedent), _) => format!(
            "(no model or command, so this is the precedent {}{}, whose procedure {} followed)",
            precedent.record,
            if precedent.self_judged {
                ", self-judged"
            } else if precedent.corrected {
                " as corrected"
            } else {
                ""
            },
            format_count(precedent.support, "record")
        ),
        (None, SolverKind::Precedent) => "(none: there is no model, no command and no precedent)".to_owned(),
        (None, SolverKind::Stored) => "(as stored when this run was finished)".to_owned(),
        (None, _) if attempt.answer.is_none() => "(none)".to_owned(),
        (None, _) => String::new(),
    };
    text += &format_section(
        "Answer",
        format!("{}\n{source}", attempt.answer.as_deref().unwrap_or_default().trim_end())
            .trim_start_matches('\n'),
    );
    text += &format_section("Outcome", &format_outcome(&attempt.outcome));
    if response.usage != ModelUsage::default() {
        let ModelUsage { calls, prompt_tokens, completion_tokens } = response.usage;
        text += &format_section(
            "Spent",
            &format!(
                "{}, {prompt_tokens} tokens in, {completion_tokens} out",
                format_count(calls, "model call")
            ),
        );
    }
    text += &format_section(
        "Stored",
        &match (&response.run, &attempt.record) {
            (None, None) => "nothing, as this is a preview".to_owned(),
            (None, Some(_)) => "nothing".to_owned(),
            (Some(run), None) => format!("the open run {run}\nGive what was done with: afresh finish {run}"),
            (Some(run), Some(record)) => format!(
                "record {run}: the task, {} and the outcome{}\n{}",
                format_count(record.actions.len(), "step"),
                if response.hint.is_some() { ". The hint is gone" } else { "" },
                format_trial_status(attempt.trial, attempt.outcome.status, run)
            ),
        },
    );
    if attempt.stuck {
        text +=
            &format_section("Stopped", "it has failed the same way twice, so another attempt would not help");
    }
    text
}

fn format_trial_status(is_trial: bool, status: Status, run: &str) -> String {
    match status {
        _ if is_trial => "It counts as a trial of its mode.".to_owned(),
        Status::Unknown => format!("Give the outcome with: afresh outcome {run} success|failure"),
        _ => String::new(),
    }
}

/// Formats the selected mode and the reason for selecting it.
fn format_mode_choice(response: &BeginResponse) -> String {
    let reason = match response.chosen {
        ModeSource::Selector => format!("drawn with probability {:.2}", response.probability),
        ModeSource::Caller => "as you asked".to_owned(),
        ModeSource::OnlyOption if response.records.is_empty() => "as no record is relevant".to_owned(),
        ModeSource::OnlyOption => "the only one on offer".to_owned(),
        ModeSource::HintFailed => "as there is no hint".to_owned(),
        ModeSource::Holdout => "as this task is held out, and served no memory".to_owned(),
    };
    let selected = response.standings.iter().find(|estimate| estimate.mode == response.mode);
    let list_modes = || {
        response.standings.iter().map(|estimate| estimate.mode).map(Mode::name).collect::<Vec<_>>().join(", ")
    };
    let evidence =
        selected.map(|selected| match response.standings.iter().all(|estimate| estimate.trials == 0.0) {
            true => format!(" from {}: none has been tried on tasks like this", list_modes()),
            false => format!(
                ": expected to earn {:.2} ({:.2} to {:.2}), after {:.0} trials on similar tasks",
                selected.estimate, selected.low, selected.high, selected.trials
            ),
        });
    format!("{}, {reason}{}", response.mode, evidence.unwrap_or_default())
}

fn format_warnings(response: &BeginResponse) -> String {
    let repeated = response.repeated_failure.iter();
    let repeated = repeated.map(|failure| {
        format!("this task has already failed the same way in {}", failure.records.join(", "))
    });
    let shortened =
        response.shortened.iter().map(|shortened| format!("to fit the prompt's budget: {shortened}"));
    response
        .warning
        .iter()
        .cloned()
        .chain(repeated)
        .chain(shortened)
        .map(|warning| format_section("Note", &warning))
        .collect()
}
