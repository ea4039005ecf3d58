//! Parses the steps of a run for comparison with rules.

use std::{cell::OnceCell, sync::LazyLock};

use regex::{Captures, Regex};

use super::terms::{MAX_TEXT_BYTES, TermSet, extract_flags, extract_terms, list_words, to_term};
use crate::{
    analysis::{Trajectory, action_kind},
    record::{Record, Step},
    text::{compile_regex, is_prose, stop_words::is_stop_word, tokenizer::hash_word, truncate_bytes},
};

/// The maximum number of steps of one run that are compared with the rules.
const MAX_STEPS: usize = 2_000;
/// The maximum number of leading words of a command that name its operation, as in `npm cache clean`.
const MAX_OPERATION_WORDS: usize = 3;
/// A quoted argument with at least this many words is free text.
const MIN_FREE_TEXT_WORDS: usize = 5;

/// The command in a call to a shell tool.
static SHELL_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r#""(?:command|cmd)": ?"((?:[^"\\]|\\.)*)"#));
static QUOTED_STRING: LazyLock<Regex> = LazyLock::new(|| compile_regex(r#""(?:[^"\\]|\\.)*(?:"|$)"#));
static COMMAND_SEPARATOR: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"&&|[;|\n]|: | and | then |\bsudo |\bnpx | -m "));
static PROSE_REFUSAL: LazyLock<Regex> =
    LazyLock::new(|| compile_regex(r"(?i)\b(?:cannot|can['’]t|unable to|not able to|won['’]t|declined?)\b"));

/// The effect of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StepKind {
    /// A message within a conversation. It mentions operations without performing them.
    Message,
    Lookup,
    Mutation,
    /// The step refuses a request.
    Refusal,
}

/// A step, parsed for comparison with rules.
pub(super) struct ParsedStep<'a> {
    pub step: &'a Step,
    pub kind: StepKind,
    pub is_error: bool,
    /// The term of the first word.
    pub first_term: Option<u32>,
    /// The terms that name the operation of each command in the step.
    pub operation_terms: TermSet,
    /// The terms of the action, without its free-text arguments.
    pub action_terms: TermSet,
    /// The hashed words of the action, in order and not stemmed.
    pub word_hashes: Vec<u32>,
    pub flags: TermSet,
    observation_terms: OnceCell<TermSet>,
}

/// Parses `steps`, which are the actions or the correction of `record`.
pub(super) fn parse_steps<'a>(record: &'a Record, steps: &'a [Step]) -> Vec<ParsedStep<'a>> {
    let trajectory = Trajectory::new(record, &steps[..steps.len().min(MAX_STEPS)]);
    let parse_step = |index: usize| {
        ParsedStep::new(&steps[index], trajectory.actions[index].is_non_action, trajectory.step_errors[index])
    };
    (0..trajectory.steps.len()).map(parse_step).collect()
}

impl<'a> ParsedStep<'a> {
    fn new(step: &'a Step, is_message: bool, is_error: bool) -> Self {
        let action = truncate_bytes(&step.action, MAX_TEXT_BYTES);
        let is_reply = is_message || is_prose(action);
        let action = if is_reply { action.to_owned() } else { strip_free_text(action) };
        let (words, action_terms) = (list_words(&action), extract_terms(&action));
        let is_refusal = words.iter().take(2).any(|word| to_term(word) == to_term("refuse"))
            || is_reply && PROSE_REFUSAL.is_match(&action);
        let kind = match () {
            () if is_message => StepKind::Message,
            () if is_refusal => StepKind::Refusal,
            () if action_kind::is_lookup(&action) && !action.contains("&&") => StepKind::Lookup,
            () => StepKind::Mutation,
        };
        let list_operation_terms = |command| {
            let words = list_words(command).into_iter().take(MAX_OPERATION_WORDS);
            words.take_while(|word| !is_stop_word(word)).map(|word| to_term(&word))
        };
        Self {
            step,
            kind,
            is_error,
            first_term: words.first().map(|word| to_term(word)),
            operation_terms: match is_reply {
                true => action_terms.clone(),
                false => COMMAND_SEPARATOR.split(&action).flat_map(list_operation_terms).collect(),
            },
            action_terms,
            word_hashes: words.iter().map(|word| hash_word(word)).collect(),
            flags: extract_flags(&action),
            observation_terms: OnceCell::new(),
        }
    }

    pub(crate) fn get_observation_terms(&self) -> &TermSet {
        self.observation_terms.get_or_init(|| extract_terms(self.step.observation.as_deref().unwrap_or("")))
    }
}

/// Returns the command of a call to a shell tool, or else `action`, without its free-text arguments. A
/// summary or a commit message mentions operations that the step does not perform.
fn strip_free_text(action: &str) -> String {
    let command =
        SHELL_COMMAND.captures(action).map(|call| call[1].replace("\\\"", "\"").replace("\\n", "\n"));
    let strip_string = |string: &Captures<'_>| match string[0].split_whitespace().count() {
        MIN_FREE_TEXT_WORDS.. => String::new(),
        _ => string[0].to_owned(),
    };
    QUOTED_STRING.replace_all(command.as_deref().unwrap_or(action), strip_string).into_owned()
}
