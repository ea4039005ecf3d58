//! Text output of the commands that search, list, trace, retract and erase records and notes.

use super::{
    build_header_row, format_count, format_outcome, format_percent, format_section, format_status,
    format_table, push_line, summarize_task,
};
use crate::{
    engine::{
        EntrySummary, ForgetResponse, ListNotesResponse, ListResponse, RetractResponse, SearchResponse,
        ServedRecord, ShowResponse, StatsResponse, TraceResponse,
    },
    record::{HistoryEntry, LabelMap, Note, Record, Run, Step},
    text,
};

/// Maximum number of ids that are listed. The rest are only counted.
const MAX_LISTED_IDS: usize = 20;

pub(crate) fn format_search(response: &SearchResponse) -> String {
    let mut text = format_served_records(&response.records);
    for segment in &response.parts {
        let actions: Vec<_> = segment.steps.iter().map(|step| step.action.as_str()).collect();
        text += &format_section(
            "Part",
            &format!(
                "{}, from step {}: {}",
                segment.record,
                segment.first_step + 1,
                text::format_single_line(&actions.join("; "), 160)
            ),
        );
    }
    text.extend(
        response.notes.iter().map(|note| format_section("Note", &format!("({}) {}", note.kind, note.text))),
    );
    text
}

pub(super) fn format_served_records(records: &[ServedRecord]) -> String {
    if records.is_empty() {
        return "No record is relevant.\n".to_owned();
    }
    format_table(records.iter().map(|ServedRecord { record, relevance }| {
        let corrected = if record.correction.is_empty() { "" } else { ", corrected" };
        let status = format_status(record.outcome.status, record.outcome.source) + corrected;
        [format!("{relevance:.2}"), record.id.clone(), status, summarize_task(record.get_matched_text())]
    }))
}

pub(crate) fn format_show(response: &ShowResponse) -> String {
    let mut text = String::new();
    match (&response.record, &response.run) {
        (Some(record), _) => text += &format_record(record),
        (None, Some(run)) => {
            text += &(format_section("Open run", &format!("{}, begun {}", run.id, run.at))
                + &format_section("Task", &run.task))
        }
        (None, None) => {}
    }
    text += &format_section("Revision", &response.revision);
    text.extend(response.run.iter().map(|run| format_section("Run", &format_run(run))));
    text.extend(response.reading.iter().map(|analysis| format_section("Reading", &analysis.to_string())));
    text.extend(response.close_reading.iter().map(|analysis| format_section("By model", analysis)));
    text
}

pub(super) fn format_record(record: &Record) -> String {
    let date = if record.undated { "undated".to_owned() } else { record.at.to_string() };
    let retracted_suffix = if record.retracted { ", retracted" } else { "" };
    let sections = [
        ("Record", format!("{} in {}, {date}{retracted_suffix}", record.id, record.project)),
        ("Task", record.task.clone()),
        ("Context", record.context.clone().unwrap_or_default()),
        ("Steps", format_steps(&record.actions)),
        ("Outcome", format_outcome(&record.outcome)),
        ("Corrected", format_steps(&record.correction)),
        ("History", record.history.iter().rev().map(format_history_entry).collect()),
        ("Tags", format_labels(&record.tags)),
        ("Paths", record.paths.join(", ")),
        ("Given", format_labels(&record.conditions)),
    ];
    sections
        .iter()
        .filter(|(_, body)| !body.is_empty())
        .map(|(heading, body)| format_section(heading, body))
        .collect()
}

fn format_history_entry(entry: &HistoryEntry) -> String {
    let time = entry.judged_at.map(|at| at.strftime("%F %R UTC, ").to_string()).unwrap_or_default();
    let undone = if entry.undone { "undone: " } else { "" };
    let correction = if entry.correction.is_empty() { "" } else { "with the correction\n" };
    format!(
        "{time}{undone}{}\n{correction}{}",
        format_outcome(&entry.outcome),
        format_steps(&entry.correction)
    )
}

pub(super) fn format_run(run: &Run) -> String {
    let sources = Some(format_ids(run.list_source_ids()))
        .filter(|ids| !ids.is_empty())
        .unwrap_or_else(|| "nothing".to_owned());
    format!(
        "mode {}, with probability {:.3}; {}\nshown {sources}",
        run.mode,
        run.probability(),
        format_count(run.usage.calls, "model call")
    )
}

fn format_steps(steps: &[Step]) -> String {
    let mut text = String::new();
    for (i, step) in steps.iter().enumerate() {
        push_line!(text, "{:>2}. {}", i + 1, step.action.replace('\n', "\n    "));
        step.observation
            .iter()
            .for_each(|observation| push_line!(text, "    -> {}", observation.replace('\n', "\n       ")));
    }
    text
}

fn format_labels(labels: &LabelMap) -> String {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

fn format_ids<'a>(ids: impl IntoIterator<Item = &'a String>) -> String {
    let mut ids = ids.into_iter().map(String::as_str);
    let listed = ids.by_ref().take(MAX_LISTED_IDS).collect::<Vec<_>>().join(", ");
    match ids.count() {
        0 => listed,
        remaining_count => format!("{listed} and {remaining_count} more"),
    }
}

pub(super) fn format_state(row: &EntrySummary) -> String {
    let state = if row.open { "open".to_owned() } else { format_status(row.status, row.source) };
    if row.retracted { state + ", retracted" } else { state }
}

pub(crate) fn format_list(response: &ListResponse) -> String {
    if response.records.is_empty() {
        return "There is nothing to list.\n".to_owned();
    }
    let rows = response.records.iter().map(|row| {
        let mode = row.mode.map_or("-", |mode| mode.name()).to_owned();
        [
            row.id.clone(),
            row.at.strftime("%F %R").to_string(),
            format_state(row),
            mode,
            summarize_task(row.get_matched_text()),
        ]
    });
    let more = if response.more { "There are more; raise --limit to see them.\n" } else { "" };
    format_table(build_header_row(["id", "at (UTC)", "outcome", "mode", "task"]).into_iter().chain(rows))
        + more
}

pub(crate) fn format_stats(StatsResponse { project, counts }: &StatsResponse) -> String {
    let mut text = format_section("Project", project);
    let (records, successes, failures, unknown) =
        (counts.records, counts.successes, counts.failures, counts.unknown);
    let retracted_suffix =
        if counts.retracted > 0 { format!("; {} retracted", counts.retracted) } else { String::new() };
    text += &format_section(
        "Records",
        &format!("{records}: {successes} succeeded, {failures} failed, {unknown} unknown{retracted_suffix}"),
    );
    text +=
        &format_section("Awaiting", &format!("{} with no outcome yet", format_count(counts.awaiting, "run")));
    text += &format_section("Notes", &counts.notes.to_string());
    text += &format_section(
        "Spent",
        &format!("{}, {}", format_count(counts.calls, "model call"), format_count(counts.tokens, "token")),
    );
    let rows = counts.modes.iter().map(|(mode, counts)| {
        [
            mode.to_string(),
            counts.runs.to_string(),
            counts.trials.to_string(),
            format_percent(counts.successes, counts.trials),
        ]
    });
    text + &format_section(
        "Modes",
        &format_table(build_header_row(["", "runs", "trials", "succeeded"]).into_iter().chain(rows)),
    )
}

pub(crate) fn format_notes(ListNotesResponse { notes, revisions }: &ListNotesResponse) -> String {
    let format_note = |note: &Note| {
        let edits = note.edits.last().map(|edit| {
            let principal = edit.on_behalf_of.as_ref().map(|name| format!(" for {name}")).unwrap_or_default();
            format!(", by {}{principal} on {}", edit.by, edit.at.strftime("%F"))
        });
        let revision = revisions.get(&note.id).map(|revision| format!(", revision {revision}"));
        let expiry = note.expires.map(|time| format!(", until {}", time.strftime("%F %R UTC")));
        let paths = (!note.paths.is_empty()).then(|| format!(", for {}", note.paths.join(" ")));
        let tags = (!note.tags.is_empty()).then(|| format!(", tagged {}", format_labels(&note.tags)));
        let attributes: String = [edits, expiry, paths, tags, revision].into_iter().flatten().collect();
        format!("{} ({}{attributes})\n  {}\n", note.id, note.kind, note.text.trim_end().replace('\n', "\n  "))
    };
    if notes.is_empty() {
        "There are no notes.\n".to_owned()
    } else {
        notes.iter().map(format_note).collect()
    }
}

pub(crate) fn format_trace(response: &TraceResponse) -> String {
    let mut text = String::new();
    if !response.sources.is_empty() {
        push_line!(text, "{} was itself shown {}.", response.record, format_ids(&response.sources));
    }
    push_line!(text, "{} has {}.", response.record, format_count(response.descendant_count, "descendant"));
    let rows = response.descendants.iter().map(|descendant| {
        [
            descendant.generation.to_string(),
            descendant.run.id.clone(),
            descendant.through.clone(),
            format_state(&descendant.run),
            summarize_task(descendant.run.get_matched_text()),
        ]
    });
    if !response.descendants.is_empty() {
        text += &format_table(
            build_header_row(["generation", "run", "was shown", "outcome", "task"]).into_iter().chain(rows),
        );
    }
    text
}

pub(crate) fn format_retract(
    RetractResponse { records, still_retracted, descendants_left }: &RetractResponse,
    undo: bool,
) -> String {
    let mut text =
        format!("{} {}", if undo { "Restored" } else { "Retracted" }, format_counted_ids(records, "record"));
    if !still_retracted.is_empty() {
        text += &format!("Another retraction still covers {}", format_counted_ids(still_retracted, "record"));
    }
    if *descendants_left > 0 {
        push_line!(
            text,
            "{} left as they were; --descendants includes them.",
            format_count(*descendants_left, "descendant")
        );
    }
    text
}

pub(crate) fn format_forget(response: &ForgetResponse) -> String {
    let verb = if response.dry_run { "Would erase" } else { "Erased" };
    let mut text = format!("{verb} {}", format_counted_ids(&response.records, "record"));
    if !response.notes.is_empty() {
        text += &format!("{verb} {}", format_counted_ids(&response.notes, "note"));
    }
    if !response.matches.is_empty() {
        let rows = response.matches.iter().map(|text_match| {
            [text_match.id.clone(), text_match.field.to_owned(), text_match.excerpt.clone()]
        });
        text += &format_table(build_header_row(["id", "field", "match"]).into_iter().chain(rows));
    }
    if !response.copies.is_empty() {
        text += &format!(
            "{verb} the steps that were copied from them into {}",
            format_counted_ids(&response.copies, "run")
        );
    }
    if !response.unconfirmed.is_empty() {
        text += &format!(
            "Kept, because the confirmation did not list them, {}",
            format_counted_ids(&response.unconfirmed, "new item")
        );
    }
    for other in &response.other_projects {
        let (records, notes) = (format_count(other.records, "record"), format_count(other.notes, "note"));
        push_line!(
            text,
            "The project {:?} also has {records} and {notes} that match; erase them with --project.",
            other.project
        );
    }
    if !response.shown_to.is_empty() {
        let remedy =
            if response.dry_run { "--descendants erases those too" } else { "`forget` erases those by id" };
        text += &format!(
            "They were shown to {}Such a run's steps may repeat them; {remedy}.\n",
            format_counted_ids(&response.shown_to, "later run")
        );
    }
    text
}

fn format_counted_ids(names: &[String], noun: &str) -> String {
    format!(
        "{}{}{}.\n",
        format_count(names.len(), noun),
        if names.is_empty() { "" } else { ": " },
        format_ids(names)
    )
}
