//! Renders tasks, records, run segments and notes as prompt blocks within a character budget.

use std::{cell::LazyCell, fmt::Write};

use super::{RunSegment, escape, fields::select_fields};
use crate::{
    analysis::{
        Trajectory,
        action_kind::{is_lookup, is_user_directed_message},
        is_step_error, redundancy,
    },
    record::{Note, OutcomeSource, Record, Status, Step},
    text::{excerpt::ExcerptFocus, is_prose, source::is_source_code, truncate_bytes},
};

/// The limits for rendering a record: characters per kind of text, and the number of steps.
#[derive(Clone, Copy)]
struct DetailLimits {
    max_text_chars: usize,
    max_action_chars: usize,
    max_observation_chars: usize,
    max_steps: usize,
}

/// The detail levels, from the full record to the smallest useful one. Observations are shortened before
/// steps are dropped.
const DETAIL_LEVELS: [DetailLimits; 13] = {
    const fn new_limits(
        max_text_chars: usize,
        max_action_chars: usize,
        max_observation_chars: usize,
        max_steps: usize,
    ) -> DetailLimits {
        DetailLimits { max_text_chars, max_action_chars, max_observation_chars, max_steps }
    }
    [
        new_limits(usize::MAX, usize::MAX, usize::MAX, usize::MAX),
        new_limits(600, usize::MAX, 240, 40),
        new_limits(2000, 2000, 1200, 120),
        new_limits(1000, 900, 500, 60),
        new_limits(600, 400, 240, 40),
        new_limits(400, 300, 140, 24),
        new_limits(300, 240, 120, 12),
        new_limits(200, 200, 100, 8),
        new_limits(140, 140, 100, 6),
        new_limits(120, 80, 100, 4),
        new_limits(100, 70, 100, 3),
        new_limits(90, 60, 90, 2),
        new_limits(80, 60, 40, 2),
    ]
};

/// The index in [`DETAIL_LEVELS`] that shortens everything else in order to keep a patch or a script
/// complete.
const SOURCE_CODE_LEVEL: usize = 1;
/// The maximum number of characters of a past task's log. Only the errors in a log are useful.
const MAX_LOG_CHARS: usize = 600;
/// The budget weight of the top-ranked record, if it contains a patch or a script and otherwise. Every other
/// record has weight 2.
const SOURCE_CODE_WEIGHT: usize = 8;
const BEST_MATCH_WEIGHT: usize = 3;
/// If observations are limited to this many characters, only those of lookups and step errors are rendered.
const SPARSE_OBSERVATION_CHARS: usize = 120;

/// The minimum number of characters of a block.
const MIN_BLOCK_CHARS: usize = 80;

/// A rendered block, and whether its content was truncated.
pub(super) struct RenderedBlock {
    pub text: String,
    pub is_truncated: bool,
}

/// Renders as many of the first `records` as fit in `char_budget` characters. Budget that short records do
/// not use goes to long ones. The records with `uncertain_ids` are labelled.
pub(super) fn render_records(
    records: &[&Record],
    uncertain_ids: &[String],
    char_budget: usize,
    focus: &ExcerptFocus,
) -> Vec<RenderedBlock> {
    let first_weight = if records.first().is_some_and(|first| has_source_code(first)) {
        SOURCE_CODE_WEIGHT
    } else {
        BEST_MATCH_WEIGHT
    };
    let get_weight = |index: usize| if index == 0 { first_weight } else { 2 };
    let try_render = |count: usize| {
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by_cached_key(|&index| {
            estimate_min_chars(records[index], DETAIL_LEVELS[0], 0..records[index].actions.len())
        });
        let (mut remaining, mut total_weight) = (char_budget, (0..count).map(get_weight).sum::<usize>());
        let mut blocks = Vec::new();
        for index in order {
            let item = render_record(
                records[index],
                uncertain_ids.contains(&records[index].id),
                (remaining / total_weight * get_weight(index)).checked_sub(1)?,
                focus,
            )?;
            total_weight -= get_weight(index);
            remaining -= item.text.chars().count() + 1;
            blocks.push((index, item));
        }
        blocks.sort_by_key(|(index, _)| *index);
        Some(blocks.into_iter().map(|(_, item)| item).collect())
    };
    let max_count = records.len().min(char_budget / MIN_BLOCK_CHARS);
    std::iter::successors(Some(max_count), |&count| (count > 1).then(|| count * 4 / 5))
        .find_map(try_render)
        .unwrap_or_default()
}

/// Renders `record` at the highest detail level that fits in `char_budget` characters.
pub(super) fn render_record(
    record: &Record,
    is_uncertain: bool,
    char_budget: usize,
    focus: &ExcerptFocus,
) -> Option<RenderedBlock> {
    let focus = &focus.clone().with_texts(record.matched.get());
    let is_log_truncated = record.matched.is_log()
        && [&record.task].into_iter().chain(&record.context).any(|text| text.len() > MAX_LOG_CHARS);
    let repeats = redundancy::detect_repeats(&record.actions);
    let distinct_indexes: Vec<_> =
        (0..record.actions.len()).filter(|&index| !repeats[index] || index + 1 == repeats.len()).collect();
    let ranked = LazyCell::new(|| rank_by_importance(record, &distinct_indexes));
    DETAIL_LEVELS.iter().enumerate().find_map(|(level, &limits)| {
        let mut selected_indexes = match level {
            0 => (0..repeats.len()).collect(),
            SOURCE_CODE_LEVEL if !has_source_code(record) => return None,
            _ if distinct_indexes.len() <= limits.max_steps => distinct_indexes.clone(),
            _ => ranked[..limits.max_steps].to_vec(),
        };
        selected_indexes.sort_unstable();

        if estimate_min_chars(record, limits, selected_indexes.iter().copied()) > char_budget {
            return None;
        }
        let is_truncated = level > 0 || is_log_truncated;
        let block = format_record(record, limits, &selected_indexes, is_uncertain, focus);
        (block.chars().count() <= char_budget).then_some(RenderedBlock { text: block, is_truncated })
    })
}

pub(super) fn has_source_code(record: &Record) -> bool {
    record
        .actions
        .iter()
        .chain(&record.correction)
        .any(|step| is_source_code(&step.action) && !is_user_directed_message(&step.action))
}

/// Returns the character limit that applies to the record's task.
fn get_task_limit(record: &Record, limits: DetailLimits) -> usize {
    if record.matched.is_log() { limits.max_text_chars.min(MAX_LOG_CHARS) } else { limits.max_text_chars }
}

/// Returns the character limit of the record's context, which may hold the error of a log.
fn get_context_limit(record: &Record, limits: DetailLimits) -> usize {
    get_task_limit(record, limits)
        / if record.matched.is_log() || limits.max_observation_chars > SPARSE_OBSERVATION_CHARS {
            1
        } else {
            3
        }
}

/// Sorts step `indexes` by importance: the last action; the first two errors of a failure and the first occurrence of each
/// mutating step; other first occurrences, such as lookups; other actions; non-action steps.
fn rank_by_importance(record: &Record, indexes: &[usize]) -> Vec<usize> {
    let trajectory = Trajectory::new(record, &record.actions);
    let first_errors: Vec<_> = indexes
        .iter()
        .copied()
        .filter(|&index| trajectory.step_errors[index] && record.is_failure())
        .take(2)
        .collect();
    let last_action = trajectory.actions.iter().rposition(|action| !action.is_non_action);
    let mut ranked = indexes.to_vec();
    ranked.sort_by_cached_key(|&index| {
        let (action, is_first_occurrence) =
            (&trajectory.actions[index], trajectory.distinct_steps.contains(&index));
        let rank = match () {
            () if index == last_action.unwrap_or(trajectory.steps.len() - 1) => 0,
            () if first_errors.contains(&index)
                || is_first_occurrence && action.is_mutating() && !action.is_incidental() =>
            {
                1
            }
            () if is_first_occurrence => 2,
            () if !action.is_non_action && !trajectory.step_errors[index] => 3,
            () => 4,
        };
        (rank, std::cmp::Reverse(index))
    });
    ranked
}

/// Returns the observation of `step` if it is rendered under `limits`.
fn get_rendered_observation(step: &Step, limits: DetailLimits) -> Option<&str> {
    let is_rendered = limits.max_observation_chars > SPARSE_OBSERVATION_CHARS
        || is_lookup(&step.action)
        || is_step_error(step)
        || is_prose(&step.action);
    step.observation.as_deref().filter(|text| is_rendered && !text.trim().is_empty())
}

/// Estimates the characters of the task and the steps at `selected_indexes`, without building excerpts.
fn estimate_min_chars(
    record: &Record,
    limits: DetailLimits,
    selected_indexes: impl Iterator<Item = usize>,
) -> usize {
    let count_chars = |text: &str, max_chars: usize| {
        truncate_bytes(text.trim(), max_chars.saturating_mul(4)).chars().take(max_chars).count()
    };
    let count_step_chars = |step: &Step| {
        let observation = get_rendered_observation(step, limits).unwrap_or_default();
        count_chars(&step.action, limits.max_action_chars)
            + count_chars(observation, limits.max_observation_chars)
    };
    let steps = selected_indexes
        .map(|index| &record.actions[index])
        .chain(record.correction.iter().take(limits.max_steps));
    count_chars(&record.task, get_task_limit(record, limits)) + steps.map(count_step_chars).sum::<usize>()
}

fn format_record(
    record: &Record,
    limits: DetailLimits,
    selected_indexes: &[usize],
    is_uncertain: bool,
    focus: &ExcerptFocus,
) -> String {
    let task_limit = get_task_limit(record, limits);
    let mut body = format_task_fields(
        record,
        task_limit,
        get_context_limit(record, limits),
        limits.max_text_chars,
        focus,
    );
    body.extend(
        selected_indexes.iter().map(|&index| format_step(index, &record.actions[index], limits, focus)),
    );
    if selected_indexes.len() < record.actions.len() {
        let _ = writeln!(
            body,
            "({} of {} steps omitted)",
            record.actions.len() - selected_indexes.len(),
            record.actions.len()
        );
    }
    let outcome = &record.outcome;
    body +=
        &format_field("Outcome", outcome.detail.as_deref().unwrap_or_default(), limits.max_text_chars, focus);
    body += &format_field(
        "Stated reason",
        outcome.reason.as_deref().unwrap_or_default(),
        limits.max_text_chars,
        focus,
    );
    if !record.correction.is_empty() {
        body += "Correction by a person:\n";
        let shown_count = limits.max_steps.max(4).min(record.correction.len());
        body.extend(
            record.correction[..shown_count]
                .iter()
                .enumerate()
                .map(|(index, item)| format_step(index, item, limits, focus)),
        );
        if shown_count < record.correction.len() {
            let _ = writeln!(body, "({} steps omitted)", record.correction.len() - shown_count);
        }
    }
    let status = match (outcome.status, outcome.source) {
        (Status::Unknown, _) => "unknown, not known to have succeeded".to_owned(),
        (status, OutcomeSource::SelfJudged) => format!("{status}, self-judged and unverified"),
        (status, _) => status.to_string(),
    };
    let format_date = |timestamp: jiff::Timestamp| timestamp.strftime("%Y-%m-%d").to_string();
    let optional = [
        (
            "score",
            outcome.score.filter(|score| 0.0 < *score && *score < 1.0).map(|score| format!("{score:.2}")),
        ),
        ("date", (!record.undated).then(|| format_date(record.at))),
        ("retry-after", outcome.retry_after.map(format_date)),
        ("label", is_uncertain.then(|| "uncertain match".to_owned())),
    ];
    let mut attributes = vec![("id", record.id.as_str()), ("outcome", &status)];
    attributes.extend(optional.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
    escape::wrap_in_block("record", &attributes, &body)
}

/// Formats the line `name: text`, with at most `max_chars` characters of `text`. A blank `text` has no line.
fn format_field(name: &str, text: &str, max_chars: usize, focus: &ExcerptFocus) -> String {
    if text.trim().is_empty() {
        return String::new();
    }
    format!("{name}: {}\n", escape::escape_excerpt(text, max_chars, focus))
}

/// Formats the task, context, paths and conditions of `record`. `max_list_chars` limits each of the last two.
fn format_task_fields(
    record: &Record,
    max_task_chars: usize,
    max_context_chars: usize,
    max_list_chars: usize,
    focus: &ExcerptFocus,
) -> String {
    let conditions: Vec<_> = record.conditions.iter().map(|(key, value)| format!("{key}={value}")).collect();
    [
        format_field("Task", &record.task, max_task_chars, focus),
        format_field("Context", record.context.as_deref().unwrap_or_default(), max_context_chars, focus),
        format_field("Paths", &record.paths.join(", "), max_list_chars, focus),
        format_field("Conditions", &conditions.join(", "), max_list_chars, focus),
    ]
    .concat()
}

/// Renders the current `task` as a block of about `char_budget` characters.
pub(super) fn render_task(task: &Record, char_budget: usize, focus: &ExcerptFocus) -> String {
    const MAX_LIST_CHARS: usize = 200;
    let body = format_task_fields(task, char_budget, char_budget / 2, MAX_LIST_CHARS, focus);
    escape::wrap_in_block("task", &[], &body)
}

fn format_step(index: usize, step: &Step, limits: DetailLimits, focus: &ExcerptFocus) -> String {
    let action = match is_source_code(&step.action) && step.action.len() <= limits.max_action_chars {
        // Every line of a whole patch or script gets the same margin, and its blank context lines stay.
        true => escape::add_margin(&format!(
            "\n{}",
            escape::escape_delimiters(step.action.trim_end_matches('\n'))
        )),
        false => format!(
            "{}{}",
            step.indent(),
            escape::escape_excerpt(&step.action, limits.max_action_chars, focus)
        ),
    };
    let observation = get_rendered_observation(step, limits).map(|text| {
        let fields = select_fields(text, limits.max_observation_chars, focus);
        format!(
            "   -> {}\n",
            escape::escape_excerpt(fields.as_deref().unwrap_or(text), limits.max_observation_chars, focus)
        )
    });
    format!("{}. {action}\n{}", index + 1, observation.unwrap_or_default())
}

/// Renders `segment` at the highest detail level that fits in `char_budget` characters.
pub(super) fn render_segment(
    segment: &RunSegment,
    char_budget: usize,
    focus: &ExcerptFocus,
) -> Option<RenderedBlock> {
    let fits_limits = |step: &Step, limits: &DetailLimits| {
        step.action.len() <= limits.max_action_chars
            && step.observation.as_ref().is_none_or(|text| text.len() <= limits.max_observation_chars)
    };
    DETAIL_LEVELS[SOURCE_CODE_LEVEL + 1..].iter().find_map(|limits| {
        let is_truncated = segment.steps.len() > limits.max_steps
            || !segment.steps.iter().all(|step| fits_limits(step, limits));
        let steps = segment.steps.iter().take(limits.max_steps).enumerate();
        let body: String = steps
            .map(|(index, item)| format_step(segment.first_step + index, item, *limits, focus))
            .collect();
        let attributes = [("record", segment.record.as_str()), ("shortened", "yes")];
        let block = escape::wrap_in_block("part", &attributes[..=usize::from(is_truncated)], &body);
        (block.chars().count() <= char_budget).then_some(RenderedBlock { text: block, is_truncated })
    })
}

/// Renders `note` without truncation.
pub(super) fn render_note(note: &Note) -> String {
    let mut attributes = vec![("kind", note.kind.name()), ("id", &note.id)];
    attributes.extend(note.edits.last().map(|edit| ("by", edit.by.as_str())));
    escape::wrap_in_block("note", &attributes, &escape::escape_multiline(&note.text))
}
