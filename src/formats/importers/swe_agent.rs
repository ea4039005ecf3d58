//! Imports SWE-agent `.traj` files: the steps are in `trajectory`, and the issue is in the prompt in
//! `history`.

use std::{collections::BTreeSet, io::BufRead, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    conversation::{message::extract_text, step_parser},
    error::{Error, Result},
    formats::{
        benchmark::STEP_PARSER,
        fields::to_label,
        json_episodes::EpisodeParser,
        layout::JsonLayout,
        outcome::parse_outcome,
        sink::{ReadResult, RecordSink},
        task_extraction,
    },
    json::{get_array, get_string},
    limits,
    record::{Outcome, RecordInput},
    text::compile_regex,
};

static ISSUE: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?s)ISSUE:\r?\n(.*)\nINSTRUCTIONS:|<(?:pr_description|issue)>\s*\n(.*?)</(?:pr_description|issue)>",
    )
});
static PATCHED_FILE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^diff --git a/.* b/([^\r\n]+)"));

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    EpisodeParser::new(parse_episode).read_episodes(text, layout, sink)
}

fn parse_episode(episode: &Value, _name: Option<&str>) -> Option<Result<RecordInput>> {
    let steps = episode["trajectory"].as_array()?;
    let is_request = |message: &&Value| message["role"] == "user" && message["is_demo"] != true;
    let Some(request) = get_array(&episode["history"]).iter().find(is_request) else {
        return Some(Err(Error::invalid_input("`history` has no user message, so there is no task")));
    };
    let prompt = extract_text(&request["content"]);
    let issue = ISSUE.captures(&prompt).and_then(|issue| issue.get(1).or(issue.get(2)));
    let record = match issue.and_then(|issue| issue.as_str().trim().split_once('\n')) {
        Some((title, body)) => task_extraction::build_record(title, body),
        None => task_extraction::build_record(issue.map_or(&prompt, |issue| issue.as_str()), ""),
    };
    let actions = steps.iter().flat_map(|step| {
        let action = STEP_PARSER.build_step(get_string(&step["action"]), get_string(&step["observation"]));
        step_parser::build_thought(get_string(&step["thought"])).into_iter().chain(action)
    });
    let info = &episode["info"];
    let paths: BTreeSet<_> =
        PATCHED_FILE.captures_iter(get_string(&info["submission"])).map(|file| file[1].to_owned()).collect();
    // The exit status `submitted` means that the agent stopped, not that its patch works.
    let detail = to_label(&info["exit_status"]).map(|status| format!("exit status: {status}"));
    Some(Ok(RecordInput {
        actions: actions.collect(),
        outcome: Outcome { detail, ..parse_outcome(info) },
        paths: paths.into_iter().take(limits::LABEL_COUNT.max).collect(),
        ..record
    }))
}
