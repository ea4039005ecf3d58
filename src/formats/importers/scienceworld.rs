//! Imports ScienceWorld run histories: a `taskDescription`, and a `history` of steps with the score after
//! each.

use std::io::BufRead;

use serde_json::Value;

use crate::{
    error::Result,
    formats::{
        benchmark::STEP_PARSER,
        fields::{self, to_label},
        json_episodes::EpisodeParser,
        layout::JsonLayout,
        outcome::reward_to_outcome,
        sink::{ReadResult, RecordSink},
        task_extraction,
    },
    json::{get_array, get_string},
    record::RecordInput,
};

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    EpisodeParser::new(parse_episode).read_episodes(text, layout, sink)
}

fn parse_episode(episode: &Value, _name: Option<&str>) -> Option<Result<RecordInput>> {
    let task = episode["taskDescription"].as_str()?;
    let history = get_array(&episode["history"]);
    let actions = history.iter().filter_map(|step| {
        STEP_PARSER.build_step(get_string(&step["action"]), get_string(&step["observation"]))
    });
    // The simulator scores out of 1 and its Python wrapper out of 100. A fatal mistake scores below 0.
    let score = history.last().and_then(|step| fields::parse_number(&step["score"]));
    let score = score.map(|score| if score > 1.0 { score / 100.0 } else { score });
    Some(Ok(RecordInput {
        actions: actions.collect(),
        outcome: score.map(reward_to_outcome).unwrap_or_default(),
        tags: fields::build_tags([
            ("kind", to_label(&episode["taskName"])),
            ("episode", to_label(&episode["variationIdx"])),
        ]),
        ..task_extraction::build_record(task.trim_start_matches("Task Description:"), "")
    }))
}
