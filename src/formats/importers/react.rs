//! Imports the output of ReAct's notebooks for ALFWorld, WebShop, HotpotQA and FEVER.
//!
//! An episode consists of its prompt, its steps, a line of running totals and a line of dashes.

use std::{io::BufRead, sync::LazyLock};

use regex::Regex;

use crate::{
    conversation::step_parser,
    error::{Error, Result},
    formats::{
        benchmark::STEP_PARSER,
        ids::ContentDigest,
        outcome::{parse_observed_outcome, parse_reward, reward_to_outcome},
        sink::{EpisodeKey, ReadResult, RecordSink},
        task_extraction,
        text_log::{self, EpisodeBuffer},
    },
    record::{Outcome, RecordInput},
    text::compile_regex,
};

static SEPARATOR_LINE: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^-{10,}$"));
/// Matches the running totals, with ALFWorld's reward for the episode, or the line with HotpotQA's answer
/// key.
static TOTALS: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"^(?:\d+ r (\S+) rs .*|\d+ [\d.]+ \d\.\d+ [\d.e-]+|\{'steps': (?:.*'reward': ([\w.]+))?.*\})$",
    )
});
static WARNING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"^\S.*:\d+: \w*Warning: "));
static QUESTION: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^(?:\d+ )?(?:Question|Claim):(.*)"));
static START_OF_EXAMPLES: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"^Interact with a household .* examples[.:]$"));

#[derive(Default)]
struct ReactEpisode {
    block: EpisodeBuffer,
    has_steps: bool,
    /// True if the totals line has been read, so the episode ran to completion.
    is_complete: bool,
    outcome: Option<Outcome>,
}

#[derive(Default)]
struct ReactLogParser {
    episode: ReactEpisode,
    log_digest: ContentDigest,
    has_totals: bool,
    in_examples: bool,
    after_warning: bool,
    after_blank: bool,
}

pub(super) fn read(text: &mut dyn BufRead, sink: &mut RecordSink<'_>) -> ReadResult {
    let mut parser = ReactLogParser::default();
    text_log::for_each_line(text, |line_number, line| match line {
        Ok(line) => parser.process_line(line_number, line, sink),
        Err(_) => {
            parser.episode.has_steps = true;
            parser.episode.block.push_line(line_number, line);
            Ok(())
        }
    })?;
    let ReactEpisode { block, has_steps, is_complete, .. } = &parser.episode;
    if parser.has_totals && *has_steps && !is_complete {
        return sink.emit_item(block.start_line, Err(text_log::incomplete_episode_error()));
    }
    parser.finish_episode(sink)
}

impl ReactLogParser {
    fn process_line(&mut self, line_number: u64, line: &str, sink: &mut RecordSink<'_>) -> ReadResult {
        let after_blank = std::mem::replace(&mut self.after_blank, line.is_empty());
        let after_warning = std::mem::replace(&mut self.after_warning, WARNING.is_match(line));
        if self.after_warning || after_warning && line.starts_with(' ') {
            return Ok(());
        }
        if self.in_examples {
            self.in_examples =
                !task_extraction::END_OF_EXAMPLES.is_match(line) && !SEPARATOR_LINE.is_match(line);
            return Ok(());
        }
        if SEPARATOR_LINE.is_match(line) || START_OF_EXAMPLES.is_match(line) {
            self.in_examples = !line.starts_with('-');
            return self.finish_episode(sink);
        }
        if let Some(totals) = TOTALS.captures(line).filter(|_| self.episode.has_steps) {
            (self.episode.is_complete, self.has_totals) = (true, true);
            let reward = totals.get(1).or(totals.get(2)).and_then(|reward| parse_reward(reward.as_str()));
            self.episode.outcome = reward.or(self.episode.outcome.take());
            return Ok(());
        }
        if self.episode.has_steps && line.starts_with("Your task is to:") {
            let context_line = self.episode.block.pop_line();
            self.finish_episode(sink)?;
            self.episode.block.push_line(line_number - 1, Ok(context_line.trim_end()));
        } else if self.episode.is_complete && !line.is_empty()
            || self.episode.has_steps && (line == "Action: reset" || after_blank && QUESTION.is_match(line))
        {
            self.finish_episode(sink)?;
        }
        self.episode.has_steps |= step_parser::is_step_start(line);
        self.episode.block.push_line(line_number, Ok(line));
        Ok(())
    }

    fn finish_episode(&mut self, sink: &mut RecordSink<'_>) -> ReadResult {
        let episode = std::mem::take(&mut self.episode);
        if !episode.has_steps {
            return Ok(());
        }
        self.log_digest = self.log_digest.chain_bytes(episode.block.text().unwrap_or_default().trim_end());
        sink.emit_episode(
            episode.block.start_line,
            episode.to_record().map(|record| (record, EpisodeKey::InLog(self.log_digest))),
        )
    }
}

impl ReactEpisode {
    fn to_record(&self) -> Result<RecordInput> {
        let text = self.block.text()?;
        let (preamble, actions) = STEP_PARSER.parse_steps(text);
        // WebShop shows its task as the observation of a first step, `reset`.
        let record = QUESTION
            .captures(preamble)
            .map(|question| task_extraction::build_record(&question[1], ""))
            .or_else(|| task_extraction::parse_environment_prompt(preamble))
            .or_else(|| task_extraction::parse_environment_prompt(text))
            .ok_or_else(|| Error::invalid_input("no task precedes these steps"))?;
        let outcome = self.outcome.clone().or_else(|| parse_observed_outcome(&actions)).or_else(|| {
            let detail = Some("ended without a purchase".to_owned());
            (self.is_complete && task_extraction::is_webshop_prompt(text))
                .then(|| Outcome { detail, ..reward_to_outcome(0.0) })
        });
        Ok(RecordInput { actions, outcome: outcome.unwrap_or_default(), ..record })
    }
}
