//! Decides whether a sequence of steps obeys or violates one clause of a rule.

use super::{
    phrase::{ActionPhrase, extract_specific_terms},
    quantity::NumericLimit,
    step::{ParsedStep, StepKind},
    terms::TermSet,
};

/// The number of preceding steps in which a repeated action is searched.
const REPETITION_WINDOW: usize = 8;

/// What a clause demands of a run's steps.
#[derive(Debug)]
pub(super) enum Constraint {
    /// `Do A`. If `is_optional`, the rule only permits the action, so that omitting it violates nothing.
    Require { action: ActionPhrase, is_optional: bool },
    /// `Do A first`. If `is_universal`, a run that never performs the action also violates it.
    First { action: ActionPhrase, is_universal: bool },
    /// `Do A before T`, or `never T without A`.
    Precede { action: ActionPhrase, trigger: ActionPhrase },
    /// `Do A after T`.
    Follow { action: ActionPhrase, trigger: ActionPhrase },
    /// `Never A`, or `refuse A`. A refusal that contains `refusal_terms` obeys it.
    Forbid { action: ActionPhrase, refusal_terms: TermSet },
    /// `Never A after T`.
    ForbidAfter { action: ActionPhrase, trigger: ActionPhrase },
    /// `Never refuse A`.
    ForbidRefusal { refusal_terms: TermSet },
    /// `Never repeat an action`, optionally one with `verb` or one that returned an error.
    ForbidRepetition { verb: Option<u32>, is_after_error: bool },
    /// `Never A more than N times`.
    Limit { action: ActionPhrase, max_count: usize },
}

/// The situation in which a clause applies, as in `when the build fails`.
#[derive(Clone, Debug)]
pub(super) struct RuleCondition {
    pub terms: TermSet,
    /// True if the condition contains a negation, so that its terms also occur where it does not hold.
    pub is_negated: bool,
}

impl RuleCondition {
    pub(crate) fn new(text: &str, is_negated: bool) -> Self {
        Self { terms: extract_specific_terms(text), is_negated }
    }
}

/// A constraint and its scope.
#[derive(Debug)]
pub(super) struct RuleClause {
    pub constraint: Constraint,
    pub condition: Option<RuleCondition>,
    pub limit: Option<NumericLimit>,
}

/// How a sequence of steps relates to a clause, with the indices of the steps that show it.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Compliance {
    Obeyed(Vec<usize>),
    /// The steps are forbidden.
    Violated(Vec<usize>),
    /// A required action is missing before or after the step.
    Omitted(usize),
}

impl Constraint {
    pub(crate) fn list_phrases_mut(&mut self) -> Vec<&mut ActionPhrase> {
        match self {
            Self::Require { action, .. }
            | Self::First { action, .. }
            | Self::Forbid { action, .. }
            | Self::Limit { action, .. } => vec![action],
            Self::Precede { action, trigger }
            | Self::Follow { action, trigger }
            | Self::ForbidAfter { action, trigger } => vec![action, trigger],
            Self::ForbidRefusal { .. } | Self::ForbidRepetition { .. } => Vec::new(),
        }
    }
}

impl RuleClause {
    /// Returns how `steps`, taken for `task`, comply with the clause, or `None` if it does not concern them.
    /// The caller evaluates the condition.
    pub(crate) fn check_steps(
        &self,
        steps: &[ParsedStep<'_>],
        task: &str,
        task_terms: &TermSet,
    ) -> Option<Compliance> {
        use Compliance::{Obeyed, Omitted, Violated};
        let select_steps = |predicate: &dyn Fn(usize) -> bool| {
            Some(Vec::from_iter((0..steps.len()).filter(|&index| predicate(index))))
                .filter(|indices| !indices.is_empty())
        };
        let is_within_limit = |index: usize| {
            let texts = [task, &steps[index].step.action];
            self.limit.is_none_or(|limit| texts.iter().any(|text| limit.is_satisfied_by(text)))
        };
        let find_matches = |phrase: &ActionPhrase| {
            select_steps(&|index| phrase.matches_step(&steps[index], task_terms) && is_within_limit(index))
        };
        let find_refusals =
            |terms: &TermSet| select_steps(&|index| self.is_matching_refusal(&steps[index], terms));
        match &self.constraint {
            Constraint::Require { action, is_optional } => find_matches(action).map(Obeyed).or_else(|| {
                let condition = self.condition.as_ref().filter(|condition| !condition.is_negated)?;
                let last_index = steps.iter().rposition(|step| step.kind != StepKind::Message)?;
                let is_due = condition.terms.is_subset(task_terms) && is_within_limit(last_index);
                // A step that mentions the action's object may be the action in other words.
                let is_absent =
                    action.is_recognized() && !steps.iter().any(|step| action.is_mentioned_by(step));
                (is_due && !is_optional && is_absent).then_some(Omitted(last_index))
            }),
            Constraint::First { action, is_universal } => {
                let first_mutation = steps.iter().position(|step| step.kind == StepKind::Mutation);
                match (find_matches(action), first_mutation) {
                    (Some(matches), Some(index)) if index < matches[0] => Some(Omitted(index)),
                    (Some(matches), _) => Some(Obeyed(vec![matches[0]])),
                    (None, index) => index.filter(|_| *is_universal && action.is_recognized()).map(Omitted),
                }
            }
            // If no step in the project matches the trigger, only the action can be checked.
            Constraint::Precede { action, trigger } | Constraint::Follow { action, trigger }
                if !trigger.is_recognized() =>
            {
                find_matches(action).map(Obeyed)
            }
            Constraint::Precede { action, trigger } => {
                let trigger_index = find_matches(trigger)?[0];
                let mut matches = find_matches(action).unwrap_or_default();
                matches.retain(|&index| index <= trigger_index);
                if matches.is_empty() {
                    return action.is_recognized().then_some(Omitted(trigger_index));
                }
                matches.into_iter().rfind(|&index| !steps[index].is_error).map(|index| Obeyed(vec![index]))
            }
            Constraint::Follow { action, trigger } => {
                let trigger_index =
                    find_matches(trigger)?.into_iter().find(|&index| !steps[index].is_error)?;
                match find_matches(action).into_iter().flatten().find(|&index| index >= trigger_index) {
                    Some(index) => Some(Obeyed(vec![index])),
                    None => action.is_recognized().then_some(Omitted(trigger_index)),
                }
            }
            Constraint::Forbid { action, refusal_terms } => {
                let is_checkable = self.condition.as_ref().is_none_or(|condition| !condition.is_negated);
                let violations = find_matches(action).filter(|_| is_checkable);
                violations.map(Violated).or_else(|| find_refusals(refusal_terms).map(Obeyed))
            }
            Constraint::ForbidAfter { action, trigger } => {
                let trigger_index = find_matches(trigger)?[0];
                let mut matches = find_matches(action)?;
                matches.retain(|&index| index > trigger_index);
                (!matches.is_empty()).then_some(Violated(matches))
            }
            Constraint::ForbidRefusal { refusal_terms } => find_refusals(refusal_terms).map(Violated),
            Constraint::ForbidRepetition { verb, is_after_error } => select_steps(&|index| {
                verb.is_none_or(|verb| steps[index].operation_terms.contains(&verb))
                    && is_repetition(&steps[..=index], *is_after_error)
            })
            .map(Violated),
            Constraint::Limit { action, max_count } => {
                let matches = find_matches(action).filter(|matches| matches.len() > *max_count)?;
                Some(Violated(matches[*max_count..].to_vec()))
            }
        }
    }

    /// Returns true if `step` is a refusal that shares two of `terms`, or all that are not in the condition.
    fn is_matching_refusal(&self, step: &ParsedStep<'_>, terms: &TermSet) -> bool {
        let is_in_condition =
            |term| self.condition.as_ref().is_some_and(|condition| condition.terms.contains(term));
        step.kind == StepKind::Refusal
            && (terms.intersection(&step.action_terms).count() >= 2
                || terms.iter().all(|term| step.action_terms.contains(term) || is_in_condition(term)))
    }
}

/// Returns true if the last of `steps` repeats the previous action. If `is_after_error`, that action must
/// have returned an error. Messages between the two are ignored.
fn is_repetition(steps: &[ParsedStep<'_>], is_after_error: bool) -> bool {
    let mut actions =
        steps.iter().rev().take(REPETITION_WINDOW).skip(1).filter(|step| step.kind != StepKind::Message);
    actions.next().zip(steps.last()).is_some_and(|(previous, last)| {
        previous.step.action == last.step.action && (previous.is_error || !is_after_error)
    })
}
