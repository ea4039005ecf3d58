//! The format of the agent's replies: the instructions for it, server-side constraints on it, and its parser.

use std::cmp::Reverse;

use afresh::internals::format_single_line;
use serde::Serialize;
use serde_json::{Value, json};

use super::labels::{ReplySection, SectionLabel, split_sections};

/// The maximum length of a thought or an action.
const MAX_FIELD_CHARS: usize = 400;
/// The maximum length of a reply that is accepted as an action although it has no label and is not
/// admissible.
const MAX_UNLABELLED_ACTION_CHARS: usize = 80;
/// The action recorded for a reply that contains none.
const NO_ACTION: &str = "(no action)";

/// How the agent is restricted to the admissible actions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum ActionConstraint {
    /// Use the admissible action that is most similar to the reply. Works with any server
    Nearest,
    /// Also send a JSON schema as `response_format`
    Schema,
    /// Also send a GBNF `grammar`, which llama.cpp supports
    Grammar,
}

impl ActionConstraint {
    /// Returns the request field that makes the server restrict its reply to `actions`, if this constraint
    /// has one.
    pub(super) fn build_request_field(
        self,
        actions: &[String],
        writes_thoughts: bool,
    ) -> Option<(&'static str, Value)> {
        match self {
            _ if actions.is_empty() => None,
            Self::Nearest => None,
            Self::Schema => {
                let mut properties = serde_json::Map::new();
                properties.extend(writes_thoughts.then(|| ("thought".to_owned(), json!({"type": "string"}))));
                properties.insert("action".to_owned(), json!({"type": "string", "enum": actions}));
                let required = Vec::from_iter(properties.keys());
                let schema = json!({
                    "type": "object", "properties": properties, "required": required, "additionalProperties": false,
                });
                let format = json!({"name": "step", "strict": true, "schema": schema});
                Some(("response_format", json!({"type": "json_schema", "json_schema": format})))
            }
            Self::Grammar => {
                let choices: Vec<_> = actions.iter().map(|action| json!(action).to_string()).collect();
                let thought = if writes_thoughts { r#""Thought: " [^\n]{1,200} "\nAction: " "# } else { "" };
                Some(("grammar", format!("root ::= {thought}({})", choices.join(" | ")).into()))
            }
        }
    }
}

/// Returns the part of the system message that specifies the reply format.
pub(super) fn get_format_instructions(
    writes_thoughts: bool,
    constraint: Option<ActionConstraint>,
) -> &'static str {
    match (writes_thoughts, constraint == Some(ActionConstraint::Schema)) {
        (true, false) => {
            "Take one step at a time. Reply with two lines:\nThought: one sentence on what to do next\n\
             Action: one action"
        }
        (false, false) => "Reply with one action and nothing else.",
        (true, true) => {
            r#"Take one step at a time. Reply in JSON: {"thought": "one sentence", "action": "..."}"#
        }
        (false, true) => r#"Reply with one action, in JSON: {"action": "..."}"#,
    }
}

/// Returns the thought and the action in `reply`. If `is_constrained`, the action is mapped to the nearest of
/// `admissible`.
///
/// Actions are stored and reasoning can restate hints, so an ambiguous reply yields `NO_ACTION`.
pub(super) fn parse_reply(reply: &str, admissible: &[String], is_constrained: bool) -> (String, String) {
    if admissible.iter().any(|action| action == reply) {
        return (String::new(), reply.to_owned());
    }
    let unfenced = reply.trim_start_matches("```json").trim_matches('`');
    let object = serde_json::from_str::<Value>(unfenced).unwrap_or_default();
    let (thought, action) = match ["thought", "action"].map(|name| object[name].as_str()) {
        [None, None] => {
            let sections = split_sections(reply);
            let thought = sections.iter().find(|section| section.label == Some(SectionLabel::Thought));
            (
                thought.map(|section| section.text),
                find_labelled_action(&sections).or_else(|| find_unlabelled_action(&sections, admissible)),
            )
        }
        [thought, action] => (thought, action),
    };
    let action_text = format_single_line(action.unwrap_or_default(), MAX_FIELD_CHARS);
    let action = match action_text.trim_matches(['>', '*', '`', '"', '.', ' ']) {
        "" => NO_ACTION,
        action_text if is_constrained => find_nearest_action(action_text, admissible).unwrap_or(action_text),
        action_text => action_text,
    };
    (format_single_line(thought.unwrap_or_default(), MAX_FIELD_CHARS), action.to_owned())
}

/// Returns the first line after `Action:`. A label in the middle of a line may be a quotation, so the first
/// label that starts a line is preferred, and otherwise the last label. Text after a hallucinated observation
/// belongs to a later step and is ignored.
fn find_labelled_action<'a>(sections: &[ReplySection<'a>]) -> Option<&'a str> {
    let is_action = |section: &&ReplySection<'_>| {
        section.label == Some(SectionLabel::Action) && section.lines().next().is_some()
    };
    let from_first_action = sections.iter().skip_while(|section| !is_action(section));
    let actions = from_first_action
        .take_while(|section| section.label != Some(SectionLabel::Observation))
        .filter(is_action);
    actions.clone().find(|section| section.starts_line).or_else(|| actions.last())?.lines().next()
}

/// Returns a line that cannot be reasoning: an admissible action outside a thought, or the whole of a short
/// reply.
fn find_unlabelled_action<'a>(sections: &[ReplySection<'a>], admissible: &[String]) -> Option<&'a str> {
    let leading_lines: Vec<_> = sections.first()?.lines().collect();
    let thought = sections.last().filter(|section| section.label == Some(SectionLabel::Thought));
    let after_thought = thought.and_then(|section| section.lines().skip(1).last());
    let is_admissible = |line: &&str| {
        let line = normalize_words(line);
        admissible.iter().any(|action| normalize_words(action) == line)
    };
    match leading_lines[..] {
        [line] if sections.len() == 1 && line.chars().count() <= MAX_UNLABELLED_ACTION_CHARS => Some(line),
        _ => leading_lines.into_iter().chain(after_thought).find(is_admissible),
    }
}

/// Returns the admissible action that occurs word for word in `action_text`, preferring the earliest and then
/// the longest. If none occurs, returns the one with the highest Sørensen-Dice similarity.
fn find_nearest_action<'a>(action_text: &str, admissible: &'a [String]) -> Option<&'a str> {
    let (normalized_text, actions) = (normalize_words(action_text), || admissible.iter().map(String::as_str));
    let exact_matches = actions().filter_map(|action| {
        let normalized_action = normalize_words(action);
        Some((
            (
                action != action_text,
                normalized_text.find(&normalized_action)?,
                Reverse(normalized_action.len()),
            ),
            action,
        ))
    });
    let similarities = actions()
        .rev()
        .map(|action| (strsim::sorensen_dice(&normalized_text, &normalize_words(action)), action));
    let best_exact_match = exact_matches.min_by_key(|&(rank, _)| rank).map(|(_, action)| action);
    best_exact_match.or_else(|| similarities.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, action)| action))
}

/// Returns the words of `text` in lower case, separated and surrounded by single spaces.
fn normalize_words(text: &str) -> String {
    let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    format!(" {} ", Vec::from_iter(words).join(" ").to_lowercase())
}
