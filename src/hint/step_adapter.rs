//! Adapts the steps of a past run to the current task, by replacing task-specific entities with the current
//! values or with slots such as `<id>`.
//!
//! Only tokens that the run took from its own task, context or observations change, so the steps remain the
//! same procedure.

use super::{
    HintEvidence,
    entities::TaskEntities,
    runs::ClassifiedRun,
    slots::{EXAMPLE_SLOT_PREFIX, QUANTITY_SLOT, TASK_TEXT_SLOT, TEXT_SLOT, get_identifier_slot},
    tip::MAX_SOURCE_CODE_CHARS,
};
use crate::{
    analysis::{NormalizedAction, Trajectory, action_kind},
    personal_data::list_placeholders,
    text::{
        excerpt::select_excerpt,
        is_prose, source,
        tokenizer::{self, ActionToken},
    },
};

/// The maximum number of steps of a reference run that are searched for a matching action.
const MAX_REFERENCE_STEPS: usize = 64;
/// The character budget of one step of a tip.
pub(super) const MAX_ACTION_CHARS: usize = 200;

/// Adapts the steps of one past run to the current task.
pub(super) struct StepAdapter<'a> {
    trajectory: &'a Trajectory<'a>,
    /// Runs of the same procedure on other tasks. They show which tokens are constant in the procedure.
    references: Vec<&'a Trajectory<'a>>,
    entities: TaskEntities<'a>,
    evidence: &'a HintEvidence,
}

/// A step of a past run that is worth repeating.
#[derive(Clone, Copy)]
pub(super) struct ReusableStep {
    pub step_index: usize,
    /// The number of matching search steps before it that found nothing.
    pub probe_count: usize,
}

/// The replacement for one token of an action.
#[derive(Clone, Copy)]
enum TokenReplacement<'a> {
    /// The corresponding token of the current task, or the unchanged token.
    Literal(&'a str),
    /// A slot that hides the token.
    Slot(&'static str),
    /// A slot that shows the token as an example.
    Example,
}

/// The action whose tokens are being evaluated.
struct ActionContext<'a> {
    action: &'a str,
    normalized: &'a NormalizedAction,
    /// The matching actions of each reference run that has at least one.
    references: Vec<Vec<&'a NormalizedAction>>,
    is_prose: bool,
    /// The byte offset of the first opening bracket or double quote.
    arguments_start: Option<usize>,
}

impl ActionContext<'_> {
    /// Returns the number of reference runs that used the token `key`, and the number that used it without
    /// taking it from their context.
    fn count_references(&self, key: u64) -> (usize, usize) {
        let count_matching = |predicate: &dyn Fn(&NormalizedAction) -> bool| {
            self.references
                .iter()
                .filter(|actions| actions.iter().any(|normalized| predicate(normalized)))
                .count()
        };
        (
            count_matching(&|normalized| normalized.contains_key(key)),
            count_matching(&|normalized| normalized.contains_key(key) && !normalized.is_from_context(key)),
        )
    }
}

impl<'a> StepAdapter<'a> {
    pub(crate) fn new(
        trajectory: &'a Trajectory<'a>,
        agreeing: &[&'a ClassifiedRun<'a>],
        evidence: &'a HintEvidence,
    ) -> Self {
        let references = agreeing
            .iter()
            .map(|run| &run.trajectory)
            .filter(|other| other.record.task != trajectory.record.task)
            .collect();
        Self { trajectory, references, entities: TaskEntities::new(trajectory, &evidence.task), evidence }
    }

    /// Returns the steps that succeeded, without repeated steps and search probes.
    pub(crate) fn select_reusable_steps(&self) -> Vec<ReusableStep> {
        let trajectory = self.trajectory;
        let list_non_empty =
            || (0..trajectory.steps.len()).filter(|&index| !trajectory.steps[index].action.trim().is_empty());
        let mut indexes: Vec<_> = list_non_empty()
            .filter(|&index| !trajectory.step_errors[index] && !trajectory.repeats[index])
            .collect();
        if indexes.is_empty() {
            indexes = list_non_empty().collect();
        }
        let mut reusable_steps: Vec<ReusableStep> = Vec::new();
        let mut next_mutation: Option<&NormalizedAction> = None;
        for step_index in indexes.into_iter().rev() {
            let normalized = &trajectory.actions[step_index];
            let is_routine = !normalized.is_non_action && trajectory.is_routine(normalized);
            if is_routine
                && !self.entities.is_same_task
                && next_mutation.is_some_and(|next_mutation| normalized.is_probe_before(next_mutation))
            {
                let similar_step = reusable_steps
                    .iter_mut()
                    .rev()
                    .take(3)
                    .find(|reusable| trajectory.actions[reusable.step_index].matches_action(normalized));
                // Opening an item by its identifier selects it, unless a later step opens another.
                let is_selection = similar_step.is_none() && normalized.has_only_identifiers();
                similar_step.into_iter().for_each(|reusable| reusable.probe_count += 1);
                if !is_selection {
                    continue;
                }
            }
            if !is_routine && !normalized.is_non_action {
                next_mutation = Some(normalized);
            }
            reusable_steps.push(ReusableStep { step_index, probe_count: 0 });
        }
        reusable_steps.reverse();
        reusable_steps
    }

    /// Returns the action of step `step_index`, adapted to the current task, in about `char_budget`
    /// characters. Source code is never altered.
    pub(crate) fn adapt_action(&self, step_index: usize, char_budget: usize) -> String {
        let (action, record_id) = (&self.trajectory.steps[step_index].action, &self.trajectory.record.id);
        let is_too_long = action.len() > char_budget.max(MAX_SOURCE_CODE_CHARS);
        match source::list_patched_files(action).as_slice() {
            _ if !source::is_source_code(action) || action_kind::is_user_directed_message(action) => {}
            _ if !is_too_long => return action.clone(),
            [] => {
                return format!(
                    "use the script or source code in step {} of record {record_id}",
                    step_index + 1
                );
            }
            files => {
                return format!("apply the patch of record {record_id}, which changes {}", files.join(", "));
            }
        }
        if let Some(adapted) = self.adapt_bracket_call(action) {
            return adapted;
        }
        // A natural-language reply needs more characters than a command.
        let max_chars = if is_prose(action) || action.contains("\n\n") {
            char_budget.saturating_mul(2)
        } else {
            char_budget
        };
        let action =
            select_excerpt(&self.mask_free_text(action.trim()), max_chars, &self.evidence.focus).into_owned();
        let normalized = &self.trajectory.actions[step_index];
        let find_matching_actions = |reference: &&'a Trajectory| -> Vec<&NormalizedAction> {
            reference
                .actions
                .iter()
                .take(MAX_REFERENCE_STEPS)
                .filter(|other| other.matches_action(normalized))
                .collect()
        };
        let context = ActionContext {
            action: &action,
            normalized,
            references: self
                .references
                .iter()
                .map(find_matching_actions)
                .filter(|actions| !actions.is_empty())
                .collect(),
            is_prose: is_prose(&action),
            arguments_start: action.find(['(', '[', '{', '"']),
        };
        let mut previous_key = 0;
        let evaluate = |token: ActionToken| {
            let replacement = self.get_token_replacement(&token, previous_key, &context);
            previous_key = if token.is_stop_word() { previous_key } else { token.key };
            (token.span, replacement)
        };
        let replacements: Vec<_> = tokenizer::split_tokens(&action).map(evaluate).collect();
        let (mut adapted, mut copied_end) = (String::new(), 0);
        // Adjacent slots are merged into one.
        let is_slot = |replacement: &Option<TokenReplacement>| {
            matches!(replacement, Some(TokenReplacement::Slot(_) | TokenReplacement::Example))
        };
        let token_groups = replacements.chunk_by(|(previous, replacement), (next, next_replacement)| {
            is_slot(replacement)
                && is_slot(next_replacement)
                && action[previous.end..next.start].trim_matches([' ', ',', '-']).is_empty()
        });
        for group in token_groups {
            let span = group[0].0.start..group[group.len() - 1].0.end;
            let hides_value = |(_, replacement): &(_, Option<TokenReplacement>)| match replacement {
                Some(TokenReplacement::Slot(slot)) => *slot != QUANTITY_SLOT,
                _ => false,
            };
            adapted += &action[copied_end..span.start];
            copied_end = span.end;
            match group {
                [(_, None)] => adapted += &action[span],
                [(_, Some(TokenReplacement::Literal(text) | TokenReplacement::Slot(text)))] => {
                    adapted += text
                }
                _ if group.iter().any(hides_value) => adapted += TEXT_SLOT,
                _ => adapted.extend([EXAMPLE_SLOT_PREFIX, &action[span], ">"]),
            }
        }
        adapted + &action[copied_end..]
    }

    /// Adapts an `action` of the form `verb[free text]`, whose argument is kept or replaced as a whole.
    fn adapt_bracket_call(&self, action: &str) -> Option<String> {
        let (verb, argument) = split_bracket_call(action)?;
        let tokens: Vec<_> = tokenizer::split_tokens(argument).collect();
        let is_identifier =
            matches!(&tokens[..], [token] if token.is_identifier(argument) && !token.is_number());
        if self.entities.is_same_task || self.trajectory.steps.len() == 1 || is_identifier {
            return None;
        }
        let has_action = |run: &&&Trajectory| run.steps.iter().any(|step| step.action == action);
        let task_word_count =
            tokens.iter().filter(|token| self.entities.source_task_keys.contains(&token.key)).count();
        let slot = match self.references.iter().filter(has_action).count() {
            count if count >= 2 && count * 4 >= self.references.len() * 3 => argument,
            _ if task_word_count * 2 > tokens.len() => TASK_TEXT_SLOT,
            0 => TEXT_SLOT,
            _ if self.references.len() > 2 => TEXT_SLOT,
            _ => &format!("{EXAMPLE_SLOT_PREFIX}{argument}>"),
        };
        Some(format!("{verb}[{slot}]"))
    }

    /// Replaces prose in the string fields of a tool call with a slot, because it describes the source task.
    fn mask_free_text(&self, action: &str) -> String {
        let is_field = |before: &str| before.trim() == ":" && !self.entities.is_same_task;
        let fragments = action.split('"').scan("", |before, fragment| {
            Some(if is_field(std::mem::replace(before, fragment)) && is_prose(fragment) {
                TEXT_SLOT
            } else {
                fragment
            })
        });
        fragments.collect::<Vec<_>>().join("\"")
    }

    /// Returns the replacement for `token`, or `None` to keep it. `previous_key` is the key of the previous
    /// token that is not a stop word.
    fn get_token_replacement(
        &self,
        token: &ActionToken,
        previous_key: u64,
        context: &ActionContext,
    ) -> Option<TokenReplacement<'a>> {
        let entities = &self.entities;
        let from_bracket = context.action.get(token.span.start.wrapping_sub(1)..).unwrap_or_default();
        if list_placeholders().any(|placeholder| from_bracket.starts_with(placeholder)) {
            return None;
        }
        let (before, after) = (&context.action[..token.span.start], &context.action[token.span.end..]);
        let (is_identifier, has_digit) = (token.is_identifier(context.action), token.has_digit());
        let is_syntax = before.is_empty() || before.ends_with(" -") || before.ends_with("--");
        let is_in_current_task = entities.current_task_keys.contains(&token.key)
            && (is_identifier || !has_digit || entities.source_task_keys.contains(&token.key));
        if is_syntax && !is_identifier
            || is_in_current_task
            || after.starts_with("\":")
            || token.is_stop_word()
        {
            return None;
        }
        let (reference_count, independent_count) = context.count_references(token.key);
        if is_identifier {
            // Two runs can belong to one customer; three runs show that an identifier is part of the
            // procedure.
            let get_replacement = || {
                entities
                    .find_matching_identifier(token.text, previous_key)
                    .map_or(TokenReplacement::Slot(get_identifier_slot(token)), TokenReplacement::Literal)
            };
            let is_specific = match self.trajectory.record.matched.is_log() {
                // The constants of a fix do not depend on the job, unless the error message contains them.
                true => entities.source_task_keys.contains(&token.key),
                false
                    if entities.is_known_entity(token.text)
                        || self.evidence.identifier_mask.contains(token.text) =>
                {
                    true
                }
                // An identifier that a reply introduces by itself is a constant, and so is an option value.
                false => {
                    independent_count < 2
                        && !entities.is_same_task
                        && !context.is_prose
                        && !follows_option(before)
                }
            };
            return is_specific.then(get_replacement);
        }
        let substitution = entities.substitutions.get(&token.key).copied().map(TokenReplacement::Literal);
        let is_path = self.trajectory.record.paths.iter().any(|path| path == token.text);
        let is_quoted = before.ends_with('"');
        let is_known_entity = || {
            entities.input_entities.contains(token.text)
                || (context.is_prose || is_quoted) && entities.is_known_entity(token.text)
        };
        let is_shared = reference_count >= 2 && !context.is_prose && !is_quoted;
        if is_proper_name(token, before) && !is_shared && !is_path && is_known_entity() {
            return substitution.or(Some(TokenReplacement::Slot(TEXT_SLOT)));
        }
        if entities.is_same_task || independent_count > 0 {
            return None;
        }
        if substitution.is_some() && (has_digit || !context.is_prose) {
            return substitution;
        }
        let is_from_context = context.normalized.is_from_context(token.key);
        if self.trajectory.record.matched.is_log() {
            return None;
        }
        if context.is_prose {
            return (has_digit && (before.ends_with(['$', '€', '£']) || is_known_entity()))
                .then_some(TokenReplacement::Slot(QUANTITY_SLOT));
        }
        if is_from_context
            && token.is_number()
            && (entities.is_known_entity(token.text) || reference_count < context.references.len())
        {
            return Some(TokenReplacement::Slot(QUANTITY_SLOT));
        }
        let is_argument = context.arguments_start.is_some_and(|start| start < token.span.start);
        let varies = match context.references.len() {
            0 => is_argument && entities.source_task_keys.contains(&token.key),
            total_references => {
                (is_from_context || is_argument && (has_digit || is_quoted && after.starts_with('"')))
                    && reference_count * 2 <= total_references
            }
        };
        varies.then_some(TokenReplacement::Example)
    }
}

fn split_bracket_call(action: &str) -> Option<(&str, &str)> {
    let (verb, argument) = action.trim().strip_suffix(']')?.split_once('[')?;
    (!verb.is_empty() && verb.chars().all(|c| c.is_alphabetic() || c == '_')).then_some((verb, argument))
}

/// Returns true if `action` has the form `verb[text]`, or is a call with prose in a string argument.
pub(super) fn has_free_text_argument(action: &str) -> bool {
    split_bracket_call(action).is_some()
        || action.contains("({") && action.split('"').skip(1).take(32).any(is_prose)
}

fn follows_option(before: &str) -> bool {
    before
        .split_whitespace()
        .next_back()
        .is_some_and(|option| option.starts_with("--") && !option.contains("id"))
}

/// Returns true if `token` is capitalised other than by its position in the sentence, and is not a short
/// abbreviation.
fn is_proper_name(token: &ActionToken, before: &str) -> bool {
    let before = before.trim_end_matches(' ');
    let after_label = before.len() <= 16 && before.ends_with(':') && !before.contains(' ');
    token.text.starts_with(char::is_uppercase)
        && !token.text.starts_with("I'")
        && (token.text.len() > 2 || token.text.ends_with(char::is_lowercase))
        && !after_label
        && !before.ends_with(['.', '?', '!', '\n'])
}
