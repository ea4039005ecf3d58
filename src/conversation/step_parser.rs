//! Parses steps written as text: `> action`, or `Thought:`, `Action:` and `Observation:`.

use std::sync::LazyLock;

use regex::Regex;

use crate::{
    limits,
    record::Step,
    text::{
        compile_regex,
        reasoning::{self, SectionKind, THOUGHT_PREFIX},
        trim_non_empty,
    },
};

/// Parsing stops one step past the limit, because the record is then rejected.
pub(crate) const MAX_PARSED_STEPS: usize = limits::STEP_COUNT.max + 1;

static PROMPT: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?m)^>"));

/// Returns true if `line` starts a step.
pub(crate) fn is_step_start(line: &str) -> bool {
    line.starts_with('>') || reasoning::find_first_section(line).is_some()
}

/// Returns the agent's reasoning as a `think:` step, which admission removes.
pub(crate) fn build_thought(text: &str) -> Option<Step> {
    trim_non_empty(text).map(|text| Step::new(format!("{THOUGHT_PREFIX}{text}")))
}

/// Parses text into steps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StepParser {
    /// An action that the environment's driver issues, and that is therefore not a step of the agent.
    pub ignored_action: Option<&'static str>,
}

impl StepParser {
    /// Returns the text before the first step, and the steps. The syntax of the first step applies to all.
    pub(crate) fn parse_steps(self, text: &str) -> (&str, Vec<Step>) {
        let first_section = reasoning::find_first_section(text).unwrap_or(text.len());
        if PROMPT.find(text).is_some_and(|prompt| prompt.start() < first_section) {
            self.parse_prompt_steps(text)
        } else {
            self.parse_labelled_steps(text)
        }
    }

    /// Returns the text before the first step, and the steps written as `> action` followed by the
    /// observation.
    pub(crate) fn parse_prompt_steps(self, text: &str) -> (&str, Vec<Step>) {
        let mut parts = PROMPT.split(text);
        let preamble = parts.next().unwrap_or_default();
        let steps = parts.filter_map(|part| {
            let (action, observation) = part.split_once('\n').unwrap_or((part, ""));
            self.build_step(action.trim_start_matches(['>', ' ']), observation)
        });
        (preamble, steps.take(MAX_PARSED_STEPS).collect())
    }

    /// Returns the text before the first step, and the steps written as `Thought:`, `Action:` and
    /// `Observation:`.
    pub(crate) fn parse_labelled_steps(self, text: &str) -> (&str, Vec<Step>) {
        let (preamble, sections) = reasoning::split_sections(text);
        let (mut sections, mut steps) = (sections.peekable(), Vec::new());
        while let Some((kind, body)) = sections.next().filter(|_| steps.len() < MAX_PARSED_STEPS) {
            let observation =
                sections.next_if(|(kind, _)| *kind == SectionKind::Observation).map_or("", |(_, body)| body);
            steps.extend(match kind {
                SectionKind::Thought => build_thought(body),
                SectionKind::Action => self.build_step(body, observation),
                SectionKind::Observation => None,
            });
        }
        (preamble, steps)
    }

    /// Returns a step, or `None` if `action` is empty or is the ignored action.
    pub(crate) fn build_step(self, action: &str, observation: &str) -> Option<Step> {
        let action = trim_non_empty(action).filter(|action| self.ignored_action != Some(action))?;
        if let Some(text) = reasoning::parse_think_action(&action) {
            return build_thought(text);
        }
        let step = Step::new(action);
        Some(if step.is_thought() { step } else { Step { observation: trim_non_empty(observation), ..step } })
    }
}
