//! Imports Reflexion's question-answering logs, in which an optional section heading gives the outcome of the
//! section's episodes.
//!
//! An episode is the agent's last prompt followed by `Correct answer:`. That line is the answer key and is
//! not imported.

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

static SECTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^-+ BEGIN (\w+) AGENTS -+$"));
/// Matches the text that ends a question or its context: reflections, or a repetition of the question.
static FIELD_TERMINATOR: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?m)You have attempted to answer|^Reflections:|Question:"));

pub(super) fn read(text: &mut dyn BufRead, sink: &mut RecordSink<'_>) -> ReadResult {
    let (mut block, mut section, mut log_digest) = (EpisodeBuffer::default(), None, ContentDigest::default());
    text_log::for_each_line(text, |number, line| {
        let line_text = line.clone().unwrap_or_default();
        let heading = SECTION.captures(line_text);
        let is_new_trial = line_text.starts_with("BEGIN TRIAL") || line_text.starts_with("##########");
        let is_answer_key = line_text.starts_with("Correct answer:");
        if heading.is_none() && !is_new_trial && !is_answer_key {
            block.push_line(number, line);
            return Ok(());
        }
        let block = std::mem::take(&mut block);
        log_digest = log_digest.chain_bytes(block.text().unwrap_or_default()).chain_bytes(line_text);
        if block.start_line > 0 && (is_answer_key || section.is_some()) {
            let record = block.text().and_then(|text| parse_episode(text, section.as_ref()));
            sink.emit_episode(
                block.start_line,
                record.map(|record| (record, EpisodeKey::InLog(log_digest))),
            )?;
        }
        if heading.is_some() || is_new_trial {
            section = heading.map(|heading| parse_section_outcome(&heading[1]));
        }
        Ok(())
    })?;
    let has_partial_episode = block.start_line > 0
        && (section.is_some() || block.text().is_ok_and(|text| text.contains("Question:")));
    if has_partial_episode {
        sink.emit_item(block.start_line, Err(text_log::incomplete_episode_error()))
    } else {
        Ok(())
    }
}

fn parse_section_outcome(section: &str) -> Outcome {
    match section {
        "CORRECT" => Status::Success.into(),
        "INCORRECT" => Status::Failure.into(),
        "HALTED" => Outcome { detail: Some("halted without an answer".to_owned()), ..Status::Failure.into() },
        _ => Outcome::default(),
    }
}

fn parse_episode(text: &str, outcome: Option<&Outcome>) -> Result<RecordInput> {
    let text = task_extraction::END_OF_EXAMPLES.split(text).last().unwrap_or_default();
    // The prompt may contain the whole previous attempt.
    let (replayed, attempt) = text.rsplit_once("(END PREVIOUS TRIAL)").unwrap_or(("", text));
    let (preamble, actions) = STEP_PARSER.parse_labelled_steps(attempt);
    let prompt = [STEP_PARSER.parse_labelled_steps(replayed).0, preamble].concat();
    let (background, question) = prompt
        .rsplit_once("Question:")
        .ok_or_else(|| Error::invalid_input("this episode has no question"))?;
    let context = background.split_once("Context:").map_or("", |(_, context)| context);
    let [question, context] =
        [question, context].map(|text| FIELD_TERMINATOR.split(text).next().unwrap_or_default());
    let outcome = outcome.cloned().or_else(|| parse_observed_outcome(&actions)).unwrap_or_default();
    Ok(RecordInput { actions, outcome, ..task_extraction::build_record(question, context) })
}
