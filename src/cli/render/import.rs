//! Text output of `import` and `replay`.

use super::{
    build_header_row, format_count, format_percent, format_section, format_table, push_line, records,
    summarize_task,
};
use crate::{
    cli::import::ImportSummary,
    engine::{EpisodeResult, ImportResponse, ReplayResponse, RetrievalMetrics},
    text,
};

/// Maximum number of characters that a dry run prints per sample record.
const MAX_SAMPLE_CHARS: usize = 2500;

pub(crate) fn format_import_summary(summary: &ImportSummary) -> String {
    let format_sample =
        |record| format!("{}\n", text::truncate_middle(&records::format_record(record), MAX_SAMPLE_CHARS));
    let mut text: String = summary.samples.iter().map(format_sample).collect();
    let ImportResponse {
        records,
        successes,
        failures,
        unknown,
        duplicates,
        rejected,
        updated,
        erased,
        runs,
        notes,
        projects,
    } = &summary.counts;
    text += &format!(
        "{} {}",
        if summary.dry_run { "Would store" } else { "Stored" },
        format_count(*records, "record")
    );
    if *records > 0 {
        text += &format!(" ({successes} succeeded, {failures} failed, {unknown} unknown)");
    }
    for (number, noun) in [(runs, "run"), (notes, "note")].into_iter().filter(|(number, _)| **number > 0) {
        text += &format!(", {}", format_count(*number, noun));
    }
    match Vec::from_iter(projects)[..] {
        [] => {}
        [project] => text += &format!(" in project {project}"),
        _ => text += &format!(" in {}", format_count(projects.len(), "project")),
    }
    push_line!(text, "; {}, {rejected} rejected.", format_count(*duplicates, "duplicate"));
    if *updated > 0 {
        push_line!(text, "{} with newer content.", format_count(*updated, "stored record"));
    }
    if *erased > 0 {
        push_line!(
            text,
            "{} left out, as erased before or past the retention period.",
            format_count(*erased, "record")
        );
    }
    text
}

pub(crate) fn format_episode(episode: &EpisodeResult) -> String {
    let mut text = format_section(
        &format!("#{}", episode.episode),
        &format!("{} ({})", summarize_task(&episode.task), episode.outcome),
    );
    text += &format_section("Records", &records::format_served_records(&episode.records));
    text.extend(episode.hint.iter().map(|hint| format_section("Hint", hint)));
    text + "\n"
}

pub(crate) fn format_replay_totals(totals: &ReplayResponse) -> String {
    let ReplayResponse { episodes, successes, failures, afresh, cosine, dead_ends, caveat, .. } = totals;
    let format_share = |count, total| format!("{count} of {total} ({})", format_percent(count, total));
    let build_row = |name: &str, cell: &dyn Fn(&RetrievalMetrics) -> String| {
        [name.to_owned(), cell(afresh), cell(cosine)]
    };
    let rows = [
        build_row("tasks shown any record", &|counts| format_share(counts.shown_records, *episodes)),
        build_row("tasks with a precedent", &|counts| format_share(counts.with_precedent, *episodes)),
        build_row("successes whose top precedent had their procedure", &|counts| {
            format_share(counts.top_precedent_right, counts.successes_with_precedent)
        }),
        build_row("failures that repeated a failure they were shown", &|counts| {
            format_share(counts.failures_foreseen, *failures)
        }),
        build_row("characters in a prompt, mean", &|counts| format!("{:.0}", counts.mean_prompt_characters)),
        build_row("characters in a prompt, largest", &|counts| counts.largest_prompt_characters.to_string()),
    ];
    let mut table = format_table(build_header_row(["", "afresh", "plain cosine"]).into_iter().chain(rows));
    table.extend(
        dead_ends.iter().map(|metrics| format!("\n{}", super::dead_ends::format_replay_metrics(metrics))),
    );
    if totals.duplicates > 0 {
        push_line!(
            table,
            "\n{} passed over, as their ids had come before.",
            format_count(totals.duplicates, "episode")
        );
    }
    if totals.out_of_order > 0 {
        let out_of_order = format_count(totals.out_of_order, "episode");
        push_line!(
            table,
            "\n{out_of_order} came after a later one, and may have seen the future. Put the log \
                     oldest first."
        );
    }
    format!(
        "Replayed {}: {successes} succeeded, {failures} failed.\n\n{table}\n{caveat}\n",
        format_count(*episodes, "episode")
    )
}
