//! Imports Reflexion's trial logs for ALFWorld and WebShop.
//!
//! An episode extends from `Environment #N:` to `STATUS:`. It contains the whole prompt, so few-shot examples
//! and reflections surround the task. A trial ends with its totals.

use std::{io::BufRead, sync::LazyLock};

use regex::Regex;

use crate::{
    error::{Error, Result},
    formats::{
        benchmark::STEP_PARSER,
        ids::ContentDigest,
        outcome::parse_observed_outcome,
        sink::{EpisodeKey, ReadResult, RecordSink},
        task_extraction,
        text_log::{self, EpisodeBuffer},
    },
    record::{Outcome, RecordInput, Status},
    text::compile_regex,
};

static HEADING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^Environment #(\d+):( Success)?$"));
static MEMORY: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^Your \w+ for the task below:"));

/// Later trials repeat failures verbatim, and a prompt shows only the last three reflections, so two trials
/// can start identically. In such a trial, the ids of this many first episodes depend on the text of all of
/// them.
const IDENTIFYING_EPISODE_COUNT: usize = 8;

#[derive(Default)]
struct ReflexionTrial {
    log_digest: ContentDigest,
    /// True if a task was skipped as already solved, so this is not the first trial.
    follows_success: bool,
    /// True if the reflections do not determine the trial number.
    is_unnumbered: bool,
    episode_count: usize,
    pending_episodes: Vec<(u64, Result<(RecordInput, ContentDigest)>)>,
}

pub(super) fn read(text: &mut dyn BufRead, sink: &mut RecordSink<'_>) -> ReadResult {
    let mut trial = ReflexionTrial::default();
    let mut current_block: Option<EpisodeBuffer> = None;
    text_log::for_each_line(text, |number, line| {
        let line_text = line.clone().unwrap_or_default();
        if let Some(heading) = HEADING.captures(line_text) {
            if let Some(block) = current_block.take() {
                trial.add_episode(block.start_line, Err(text_log::incomplete_episode_error()), sink)?;
            }
            trial.log_digest = trial.log_digest.chain_bytes(line_text);
            trial.follows_success |= heading.get(2).is_some();
            current_block = heading.get(2).is_none().then(EpisodeBuffer::default);
        } else if let Some(block) =
            current_block.take_if(|_| matches!(line_text, "STATUS: OK" | "STATUS: FAIL"))
        {
            let text = block.text();
            trial.log_digest =
                trial.log_digest.chain_bytes(text.clone().unwrap_or_default()).chain_bytes(line_text);
            trial.is_unnumbered |= text.as_ref().is_ok_and(|text| {
                if MEMORY.is_match(text) { text.contains("\nTrial 2:\n") } else { trial.follows_success }
            });
            trial.add_episode(
                block.start_line,
                text.and_then(|text| parse_episode(text, line_text == "STATUS: OK")),
                sink,
            )?;
        } else if current_block.is_none() && line_text.starts_with("ACCURACY:") {
            trial.flush_pending(sink)?;
            trial = ReflexionTrial::default();
        }
        if let Some(block) = &mut current_block {
            block.push_line(number, line);
        }
        Ok(())
    })?;
    trial.flush_pending(sink)?;
    current_block
        .map_or(Ok(()), |block| sink.emit_item(block.start_line, Err(text_log::incomplete_episode_error())))
}

impl ReflexionTrial {
    fn add_episode(
        &mut self,
        line: u64,
        record: Result<RecordInput>,
        sink: &mut RecordSink<'_>,
    ) -> ReadResult {
        self.pending_episodes.push((line, record.map(|record| (record, self.log_digest))));
        self.episode_count += 1;
        if self.is_unnumbered && self.episode_count < IDENTIFYING_EPISODE_COUNT {
            Ok(())
        } else {
            self.flush_pending(sink)
        }
    }

    fn flush_pending(&mut self, sink: &mut RecordSink<'_>) -> ReadResult {
        let Some((_, last)) = self.pending_episodes.last() else { return Ok(()) };
        let last_digest = last.as_ref().map_or(self.log_digest, |(_, digest)| *digest);
        self.pending_episodes.drain(..).try_for_each(|(line, episode)| {
            sink.emit_episode(
                line,
                episode.map(|(record, digest)| (record, EpisodeKey::InLog(digest.chain_digest(last_digest)))),
            )
        })
    }
}

fn parse_episode(text: &str, succeeded: bool) -> Result<RecordInput> {
    let (heading, text) = text.split_once('\n').unwrap_or_default();
    let start = task_extraction::END_OF_EXAMPLES.find_iter(text).last().map(|end| end.end()).or_else(|| {
        let before_task = text[..text.rfind("\nYour task is to:")?].trim_end();
        before_task.rfind('\n')
    });
    let (preamble, actions) = STEP_PARSER.parse_prompt_steps(&text[start.unwrap_or_default()..]);
    let preamble = MEMORY.split(preamble).next().unwrap_or_default();
    let mut record = task_extraction::parse_environment_prompt(preamble)
        .or_else(|| {
            (start.is_some() || !actions.is_empty()).then(|| task_extraction::build_record(preamble, ""))
        })
        .ok_or_else(|| {
            Error::invalid_input("this episode has no task; the environment may have failed to start")
        })?;
    record
        .tags
        .extend(HEADING.captures(heading).map(|heading| ("episode".to_owned(), heading[1].to_owned())));
    let score = parse_observed_outcome(&actions).and_then(|outcome| outcome.score);
    Ok(RecordInput { actions, outcome: Outcome { score, ..Status::from(succeeded).into() }, ..record })
}
