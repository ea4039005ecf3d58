//! Finds the root cause of a failed run, and rates the evidence for it.
//!
//! A correction decides. Otherwise the root cause is the earliest suspect step: an error that the run never
//! resolved, or a change that no similar success confirms. A run without one stopped too early.

use std::{fmt, sync::LazyLock};

use regex::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Divergence, Trajectory,
    divergence::{find_unresolved_error, format_attempt},
};
use crate::text::{
    compile_regex, is_prose,
    tokenizer::{self, ActionToken},
    truncate_bytes,
};

/// The number of leading steps in which suspects and identifiers are searched.
const MAX_SCANNED_STEPS: usize = 200;
/// The number of leading bytes of an action in which identifiers are searched.
const MAX_IDENTIFIER_SCAN_BYTES: usize = 240;

/// The strength of the evidence for a root cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CauseConfidence {
    /// The root cause is undetermined, and the step is only the first candidate.
    Low,
    /// The step is the only suspect, or the first at which a success of the same case differs.
    Medium,
    /// A correction or the stated reason identifies the step.
    High,
}

impl fmt::Display for CauseConfidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}

/// The root cause according to a language model. It is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ModelRootCause {
    /// The 0-based index of the step.
    pub step: usize,
    /// The confidence that the model stated.
    pub confidence: CauseConfidence,
}

impl ModelRootCause {
    /// Parses the last `Verdict: step N, CONFIDENCE` line of `reply`. Returns `None` if the model abstained,
    /// or `N` is not in `1..=step_count`.
    pub(crate) fn parse_reply(reply: &str, step_count: usize) -> Option<Self> {
        static VERDICT: LazyLock<Regex> = LazyLock::new(|| {
            compile_regex(r"(?im)^\W*verdict\W+(?:step (\d+)(?:.*?\b(low|medium|high)\b)?)?")
        });
        let verdict = VERDICT.captures_iter(reply).last()?;
        let step = verdict.get(1)?.as_str().parse::<usize>().ok()?.checked_sub(1)?;
        let confidence = match verdict.get(2).map(|word| word.as_str().to_lowercase()).as_deref() {
            Some("high") => CauseConfidence::High,
            Some("medium") => CauseConfidence::Medium,
            _ => CauseConfidence::Low,
        };
        (step < step_count).then_some(Self { step, confidence })
    }
}

pub(super) struct RootCause {
    pub step: usize,
    pub why: String,
    pub confidence: CauseConfidence,
    /// The id of the record that the run was compared with.
    pub reference_id: Option<String>,
}

/// Returns the root cause of `failure`, which must have a step. `peers` are the successes of similar tasks,
/// most similar first.
pub(super) fn find_root_cause(failure: &Trajectory, peers: &[Trajectory]) -> RootCause {
    let correction = Trajectory::from_successful_steps(failure.record);
    let same_case_peers: Vec<_> = peers.iter().filter(|peer| is_same_case(failure, peer)).collect();
    let reference = correction.as_ref().or(same_case_peers.first().copied()).or(peers.first());
    let agreeing_peers: Vec<_> = peers
        .iter()
        .filter(|peer| reference.is_some_and(|reference| reference.has_same_procedure(peer)))
        .collect();
    let divergence = Divergence::find_divergence(failure, reference, &agreeing_peers);
    let build_cause = |step, why, confidence| RootCause {
        step,
        why,
        confidence,
        reference_id: reference.map(|reference| reference.record.id.clone()),
    };
    let describe = |divergence: Divergence| divergence.format_description(failure, reference);
    if let Some(divergence) = divergence.filter(|_| correction.is_some()) {
        return build_cause(divergence.step(), describe(divergence), CauseConfidence::High);
    }

    let suspects = list_suspect_steps(failure, reference, peers, &same_case_peers);
    let reason = failure.record.outcome.reason.as_deref().unwrap_or_default();
    let named_step =
        suspects.iter().find(|&&index| tokenizer::contains_token(reason, failure.actions[index].verb_key));
    let Some(&step) = named_step.or(suspects.first()) else {
        let last_step = failure.steps.len() - 1;
        return match reference.and_then(|reference| find_missing_step(failure, reference)) {
            Some(required_step) => {
                let why = describe(Divergence::MissingAction { step: last_step, required_step });
                build_cause(last_step, why, CauseConfidence::Medium)
            }
            None => {
                let why = "no step is suspect, so the run may have stopped too early".to_owned();
                build_cause(last_step, why, CauseConfidence::Low)
            }
        };
    };
    let counterpart = reference.and_then(|reference| reference.find_action(&failure.actions[step]));
    let why = match (divergence.filter(|divergence| divergence.step() == step), counterpart) {
        (Some(divergence), _) if !matches!(divergence, Divergence::MissingAction { .. }) => {
            describe(divergence)
        }
        _ if failure.step_errors[step] => describe(Divergence::UnresolvedError { step }),
        (_, Some(expected_step)) if !same_case_peers.is_empty() => {
            describe(Divergence::DifferentArguments { step, expected_step })
        }
        _ => format!("{} is a change that no similar success confirms", format_attempt(failure, step)),
    };
    let confidence = match suspects.len() {
        _ if named_step.is_some() => CauseConfidence::High,
        _ if !same_case_peers.is_empty() => CauseConfidence::Medium,
        1 => CauseConfidence::Medium,
        _ => CauseConfidence::Low,
    };
    build_cause(step, why, confidence)
}

/// Returns the indices of the first unresolved error and of the changes that no peer confirms, in order.
fn list_suspect_steps(
    failure: &Trajectory,
    reference: Option<&Trajectory>,
    peers: &[Trajectory],
    same_case_peers: &[&Trajectory],
) -> Vec<usize> {
    let is_confirmed = |index: usize| {
        let (action, text) = (&failure.actions[index], &failure.steps[index].action);
        // An identifier is a choice of object, which only a success of the same case can confirm.
        if list_identifiers(text).next().is_some() {
            return same_case_peers.iter().any(|peer| peer.steps.iter().any(|step| step.action == *text));
        }
        if !action.has_only_references() {
            return reference.is_some_and(|reference| reference.find_action(action).is_some());
        }
        // Where a success acts on an object that its task names, the run must do so too.
        let is_confirmed_by = |peer: &Trajectory| {
            let counterpart = peer.find_action(action).map(|index| &peer.actions[index]);
            counterpart.is_some_and(|counterpart| action.shares_task_word || !counterpart.shares_task_word)
        };
        action.is_incidental()
            || failure.is_routine(action)
            || peers.is_empty()
            || peers.iter().any(is_confirmed_by)
    };
    let is_conversation = failure.actions.iter().any(|action| action.is_non_action);
    let unresolved_step = find_unresolved_error(failure);
    let is_change = |index: usize| {
        let is_message = is_conversation && is_prose(&failure.steps[index].action);
        failure.actions[index].is_mutating()
            && !is_message
            && !failure.step_errors[index]
            && !failure.repeats[index]
    };
    let is_suspect =
        |&index: &usize| Some(index) == unresolved_step || is_change(index) && !is_confirmed(index);
    (0..failure.steps.len().min(MAX_SCANNED_STEPS)).filter(is_suspect).collect()
}

/// Returns the index of the first mutating step of `reference` that `failure` lacks.
fn find_missing_step(failure: &Trajectory, reference: &Trajectory) -> Option<usize> {
    reference.list_mutating_steps().into_iter().find(|&index| {
        let action = &reference.actions[index];
        action.is_mutating() && failure.find_action(action).is_none()
    })
}

/// Returns true if `peer` has the same task and context as `failure`, or both runs start with the same
/// identifier, such as an order number.
fn is_same_case(failure: &Trajectory, peer: &Trajectory) -> bool {
    let find_first_identifier = |trajectory: &Trajectory| {
        let steps = trajectory.steps.iter().zip(&trajectory.actions).take(MAX_SCANNED_STEPS);
        steps
            .filter(|(_, action)| !action.is_non_action)
            .find_map(|(step, _)| list_identifiers(&step.action).next())
    };
    let identifier = find_first_identifier(failure);
    (&failure.record.task, &failure.record.context) == (&peer.record.task, &peer.record.context)
        || identifier.is_some() && identifier == find_first_identifier(peer)
}

/// Returns the keys of the identifiers in `action`.
fn list_identifiers(action: &str) -> impl Iterator<Item = u64> {
    let action = truncate_bytes(action, MAX_IDENTIFIER_SCAN_BYTES);
    // A quoted code such as `"QXZRTB"` may have no digit.
    let is_quoted_code = move |token: &ActionToken<'_>| {
        token.text.len() >= 5
            && !token.text.contains(char::is_lowercase)
            && action[..token.span.start].ends_with('"')
    };
    let tokens = tokenizer::split_tokens(action);
    tokens.filter(move |token| token.is_identifier(action) || is_quoted_code(token)).map(|token| token.key)
}
