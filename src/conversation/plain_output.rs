//! Parses plain output into steps: a JSON list, a patch, a script, a shell transcript, a reply or one step
//! per line.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde::Deserialize;

use super::{AgentOutput, patch::split_patch};
use crate::{
    error::Error,
    json::parse_json,
    record::Step,
    text::{
        compile_regex,
        excerpt::{ExcerptFocus, select_excerpt},
        is_prose,
        log::find_progress_lines,
        reasoning::{self, SectionKind},
        source::{has_script_syntax, is_patch, is_source_code},
        strip_ansi_escapes,
    },
};

/// An answer of more lines than this is one text, not a list of steps.
const MAX_LINE_STEPS: usize = 200;
/// Progress lines are omitted if there are at least this many.
const MIN_PROGRESS_LINES: usize = 50;
/// The maximum length of the command output that is stored as an observation.
const MAX_OBSERVATION_CHARS: usize = 2000;

/// Matches a label or heading that introduces an agent's lesson for later tasks.
static LESSON_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    compile_regex(
        r"(?xi-u) ^(?<heading>\#+\ )? [*_\ -]*
          (?: (?:key\ )?(?:lessons?(?:\ learn(?:ed|t))? | takeaways? | learnings?) | what\ i\ learn(?:ed|t)
            | note\ (?:to\ self|for\ (?:the\ future|next\ time)) | (?:for\ )?next\ time | rule\ of\ thumb
            | for\ future\ reference | reflections? ) [*_]* (?::|\s*$)",
    )
});

pub(super) fn parse(output: &str) -> AgentOutput {
    // A script or a patch may contain escape codes or reasoning tags as data. A patch is coloured only if its
    // headers are.
    let is_verbatim = output.starts_with("#!")
        || is_patch(output) && !output.trim_start().starts_with('<') && !output.contains("\x1b[1mdiff");
    let plain = if is_verbatim { Cow::Borrowed(output) } else { strip_ansi_escapes(output) };
    let answer = match reasoning::strip_reasoning(&plain) {
        bare if is_verbatim || bare.trim() == plain.trim() => plain,
        _ => Cow::Owned(reasoning::strip_reasoning_from_output(&plain)),
    };
    if let Some(steps) = parse_json_steps(&answer) {
        let is_transcript = steps.iter().any(|step| step.observation.is_some());
        return AgentOutput { steps, is_transcript, ..AgentOutput::default() };
    }
    let (patch, preamble) = if is_patch(&answer) { split_patch(&answer) } else { (String::new(), &*answer) };
    let is_mailbox = answer.starts_with("From ") || answer.contains("\nGIT binary patch\n");
    let is_script = has_script_syntax(preamble) && !preamble.starts_with("$ ") && !is_react(preamble);
    if is_patch(&answer) && (is_mailbox || patch.is_empty()) || is_script {
        return AgentOutput { steps: vec![Step::new(&*answer)], ..AgentOutput::default() };
    }
    let mut parsed = parse_lines(&remove_lessons(preamble));
    if !patch.is_empty() {
        parsed.steps.retain(|step| step.observation.is_some() || parsed.is_transcript);
        parsed.steps.push(Step::new(patch));
    }
    parsed
}

fn parse_json_steps(answer: &str) -> Option<Vec<Step>> {
    /// A step that ignores unknown fields, which may contain the agent's thoughts.
    #[derive(Deserialize)]
    struct LenientStep {
        action: String,
        observation: Option<String>,
    }
    let parse_leniently = |_| {
        let steps = parse_json::<Vec<LenientStep>>(answer.as_bytes())?.into_iter();
        Ok::<_, Error>(
            steps.map(|LenientStep { action, observation }| Step { action, observation }).collect(),
        )
    };
    answer
        .trim_start()
        .starts_with('[')
        .then(|| parse_json(answer.as_bytes()).or_else(parse_leniently).ok())?
}

fn is_react(text: &str) -> bool {
    [SectionKind::Thought, SectionKind::Action]
        .into_iter()
        .all(|kind| text.lines().any(|line| SectionKind::from_line(line) == Some(kind)))
}

/// Returns `text` without labelled lessons. Each extends to the end of its paragraph or section.
fn remove_lessons(text: &str) -> Cow<'_, str> {
    let Some(label_line) = text.lines().find(|line| LESSON_LABEL.is_match(line)) else {
        return Cow::Borrowed(text);
    };
    // In source code a lower-case label is an identifier, and a heading is a comment.
    let is_code = is_source_code(text) && !text.contains("```");
    let has_comments = is_code && label_line.starts_with("# ");
    let is_code_line = |line: &str| {
        let value = line.split_once(':').map_or("", |(_, value)| value);
        let is_assignment = value.split_whitespace().count() == 1 || value.contains(" = ");
        line.starts_with(char::is_lowercase) && (is_assignment || is_code && !is_prose(value))
            || has_comments && line.starts_with("# ")
    };
    if text
        .lines()
        .filter(|line| LESSON_LABEL.is_match(line))
        .all(|line| line.starts_with(' ') || is_code_line(line))
    {
        return Cow::Borrowed(text);
    }
    let (mut is_in_section, mut is_in_paragraph, mut is_in_fence) = (false, false, false);
    let is_kept = |line: &&str| {
        is_in_fence ^= line.starts_with("```");
        if let Some(label) = LESSON_LABEL
            .captures(line)
            .filter(|_| !is_in_fence && !line.starts_with(' ') && !is_code_line(line))
        {
            is_in_section = label.name("heading").is_some() || label[0].len() >= line.trim_end().len() - 2;
            is_in_paragraph = true;
        } else {
            is_in_section &= !line.starts_with('#');
            is_in_paragraph &=
                !line.trim().is_empty() && (line.starts_with(['-', '*', ' ']) || is_prose(line));
        }
        !is_in_section && !is_in_paragraph
    };
    Cow::Owned(text.split_inclusive('\n').filter(is_kept).collect::<String>().trim_end().to_owned())
}

fn parse_lines(text: &str) -> AgentOutput {
    let lines: Vec<_> = text.lines().collect();
    let is_long = lines.len() > MIN_PROGRESS_LINES;
    let is_progress = if is_long { find_progress_lines(&lines) } else { Vec::new() };
    let kept_lines: Vec<_> = lines
        .iter()
        .zip(is_progress)
        .filter_map(|(line, is_progress)| (!is_progress).then_some(*line))
        .collect();
    let (text, progress_line_count) = match lines.len() - kept_lines.len() {
        count @ MIN_PROGRESS_LINES.. if is_long => {
            (Cow::Owned(kept_lines.join("\n").trim().to_owned()), count)
        }
        _ => (Cow::Borrowed(text), 0),
    };
    // In a short answer, a `$` prompt after the first line marks a suggested command, not an executed one.
    let is_transcript = text.trim_start().starts_with("$ ") || is_long && text.contains("\n$ ");
    let steps = if is_transcript { parse_transcript(&text) } else { split_answer(&text) };
    AgentOutput { steps, is_transcript, progress_line_count, error: None }
}

/// Returns a step for each `$ command` in `text`, with an excerpt of its output as the observation.
fn parse_transcript(text: &str) -> Vec<Step> {
    let parse_command = |block: &str| {
        let mut command_length = 0;
        for line in block.split_inclusive('\n') {
            command_length += line.len();
            if !line.trim_end().ends_with('\\') {
                break;
            }
        }
        let (command, output) = block.split_at(if has_script_syntax(block.lines().next()?) {
            block.len()
        } else {
            command_length
        });
        let output = select_excerpt(
            remove_closing_summary(output).trim(),
            MAX_OBSERVATION_CHARS,
            &ExcerptFocus::default(),
        );
        Some(Step {
            action: command.trim_end().to_owned(),
            observation: (!output.is_empty()).then(|| output.into_owned()),
        })
    };
    format!("\n{text}").split("\n$ ").skip(1).filter_map(parse_command).collect()
}

/// Returns `text` without trailing summary paragraphs: prose or a "Summary" section without "you" or "your".
/// The first paragraph is always kept.
fn remove_closing_summary(text: &str) -> &str {
    let is_summary = |paragraph: &str| {
        let is_addressed = paragraph
            .split(|c: char| !c.is_alphabetic())
            .any(|word| matches!(word, "you" | "your" | "You" | "Your"));
        !is_addressed
            && (is_prose(paragraph) || paragraph.trim_start_matches(['#', '*', ' ']).starts_with("Summary"))
    };
    let mut kept = text;
    while let Some((before, _)) = kept.trim_end().rsplit_once("\n\n").filter(|(_, last)| is_summary(last)) {
        kept = before;
    }
    kept
}

/// Returns `text` as one step if its layout is significant, and otherwise one step per line.
fn split_answer(text: &str) -> Vec<Step> {
    let opens_with_command = text.trim_start().starts_with(|c: char| c.is_ascii_lowercase() || c == '.');
    let text = if opens_with_command && !is_source_code(text) { remove_closing_summary(text) } else { text };
    let lines = text.lines().map(str::trim_end).filter(|line| !line.is_empty());
    let has_thought =
        lines.clone().any(|line| !line.starts_with([' ', '\t']) && Step::new(line).is_thought());
    let has_layout =
        is_source_code(text) || text.trim().contains("\n\n") || lines.clone().nth(MAX_LINE_STEPS).is_some();
    if has_layout && !(has_thought && (is_react(text) || !is_source_code(text))) {
        return vec![Step::new(text)];
    }
    let (mut steps, mut thought_start) = (Vec::<Step>::new(), None);
    for step in lines.map(Step::new) {
        let kind = SectionKind::from_line(&step.action);
        // A `Thought:` extends to the next action, whereas a `think:` is a single line.
        if let Some(start) = thought_start.take_if(|_| kind == Some(SectionKind::Action)) {
            let thought_lines: Vec<_> = steps.drain(start..).map(|step| step.action).collect();
            steps.push(Step::new(thought_lines.join(" ")));
        } else if kind == Some(SectionKind::Thought) {
            thought_start.get_or_insert(steps.len());
        }
        steps.push(step);
    }
    steps
}
