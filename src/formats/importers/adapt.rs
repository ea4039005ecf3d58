//! Imports ADaPT results: a `problem` with a `trace` or an `action_history`. The model-generated `plans` are
//! ignored.

use std::{io::BufRead, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    error::Result,
    formats::{
        benchmark::STEP_PARSER,
        fields,
        json_episodes::EpisodeParser,
        layout::JsonLayout,
        outcome::parse_outcome,
        sink::{ReadResult, RecordSink},
        task_extraction,
    },
    json::{get_array, get_field, get_string},
    record::RecordInput,
    text::{compile_regex, trim_non_empty},
};

/// Sub-traces are concatenated. Each ends with an empty `>` prompt, to which the next one's first action
/// belongs.
static SUBTRACE_BOUNDARY: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^>[ \t]*\n\n+"));

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    EpisodeParser::new(parse_episode).read_episodes(text, layout, sink)
}

fn parse_episode(episode: &Value, name: Option<&str>) -> Option<Result<RecordInput>> {
    if get_field(episode, &["problem", "trace", "action_history"]).is_null() {
        return None;
    }
    let record = task_extraction::parse_request(get_string(&episode["problem"]));
    let trace =
        format!(">{}", SUBTRACE_BOUNDARY.replace_all(get_string(&episode["trace"]), ">").trim_start());
    let (_, mut actions) = STEP_PARSER.parse_prompt_steps(&trace);
    actions.extend(
        get_array(&episode["action_history"])
            .iter()
            .filter_map(|step| STEP_PARSER.build_step(get_string(step), "")),
    );
    Some(Ok(RecordInput {
        context: record.context.or_else(|| trim_non_empty(get_string(&episode["commands"]))),
        actions,
        outcome: parse_outcome(episode),
        tags: fields::build_tags([("episode", name.map(str::to_owned))]),
        ..record
    }))
}
