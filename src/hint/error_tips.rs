//! Builds the tips about step errors and repeated lookups.

use super::{
    HintTip, TipKind, TipPriority,
    consensus::list_replaced_actions,
    runs::{ClassifiedEvidence, ClassifiedRun, StepClass, count_runs, group_by_key, list_content_words},
    step_adapter::{MAX_ACTION_CHARS, StepAdapter, has_free_text_argument},
    warnings::{MAX_WARNINGS, WarningBuilder},
};
use crate::text::excerpt::select_line_excerpt;

/// The number of leading words by which two error messages are compared.
const ERROR_KEY_WORDS: usize = 3;

impl<'a> WarningBuilder<'a> {
    /// Returns a tip for each command that a newer one has replaced.
    pub(super) fn build_replacement_tips(&self) -> impl Iterator<Item = HintTip> {
        list_replaced_actions(self.classified).map(|(run, index, _)| {
            let trigger = "an older record uses this command, which has only failed since".to_owned();
            let mut tip = HintTip::new(TipKind::Recovery, TipPriority::Medium, trigger).with_sources(&[run]);
            tip.avoid.push(self.format_attempt(run, index));
            tip
        })
    }

    /// Returns a tip for each step error that recurs, with the step that preceded the action where it
    /// succeeded. `needs_remedy` omits the errors without such a step.
    pub(super) fn build_error_tips(&self, contrast: bool, needs_remedy: bool) -> Vec<HintTip> {
        let ClassifiedEvidence { evidence, successes, failures, .. } = self.classified;
        let runs = failures.iter().filter(|_| !needs_remedy).chain(successes).filter(|run| !run.is_uncertain);
        let errors =
            runs.flat_map(|run| run.list_failed_actions().map(move |(index, class)| (run, index, class)));
        let get_error = |run: &'a ClassifiedRun, index: usize| {
            run.trajectory.steps[index].observation.as_deref().unwrap_or_default()
        };
        let get_key = |&(run, index, class): &(&'a ClassifiedRun, usize, StepClass)| {
            let words = list_content_words(get_error(run, index))
                .filter(|word| !run.trajectory.steps[index].action.contains(word));
            (class, Vec::from_iter(words.take(ERROR_KEY_WORDS)))
        };
        let get_previous = |run: &ClassifiedRun, index: usize| {
            run.list_completed_actions().rfind(|&(other, _)| other < index)
        };
        let build_tip = |errors: Vec<(&'a ClassifiedRun<'a>, usize, StepClass)>| {
            let (run, index, class) = errors[0];
            let mut runs = Vec::from_iter(errors.iter().map(|error| error.0));
            runs.dedup_by_key(|run| &run.record.id);
            let is_relevant = self.is_advised(class) || self.supporters.is_empty() && class.is_decisive;
            let is_search = !class.is_decisive && run.trajectory.is_routine(&run.trajectory.actions[index]);
            if !is_relevant || is_search || runs.len() < 2 && !run.has_same_template {
                return None;
            }
            let find_prerequisite = |run: &ClassifiedRun| {
                get_previous(run, run.list_completed_actions().find(|&(_, other)| other == class)?.0)
            };
            let prerequisite =
                self.supporters.first().and_then(|run| find_prerequisite(run)).filter(|&(_, previous)| {
                    let is_previous =
                        |step: Option<(usize, StepClass)>| step.is_some_and(|(_, other)| other == previous);
                    // With a free-text argument, the argument is the more likely cause.
                    contrast
                        && !has_free_text_argument(&run.trajectory.steps[index].action)
                        && count_runs(&self.supporters, |run| is_previous(find_prerequisite(run))) * 3
                            > self.supporters.len() * 2
                        && errors
                            .iter()
                            .filter(|&&(run, index, _)| is_previous(get_previous(run, index)))
                            .count()
                            * 2
                            < errors.len()
                });
            let source = self.supporters.iter().find_map(|run| {
                Some((*run, run.list_completed_actions().find(|&(_, other)| other == class)?.0))
            });
            let (source_run, source_index) = source.unwrap_or((run, index));
            let adapter = StepAdapter::new(&source_run.trajectory, &Vec::from_iter(successes), evidence);
            let action = select_line_excerpt(&adapter.adapt_action(source_index, MAX_ACTION_CHARS), 70);
            let error = select_line_excerpt(get_error(run, index), 120);
            let mut tip =
                HintTip::new(TipKind::Recovery, TipPriority::Medium, String::new()).with_sources(&runs);
            match prerequisite {
                Some((previous_index, _)) => {
                    tip.trigger = format!("`{action}` returns \"{error}\"");
                    tip.steps = [previous_index, source_index]
                        .map(|index| adapter.adapt_action(index, MAX_ACTION_CHARS))
                        .into();
                    tip.add_source(&source_run.record.id);
                }
                // An error message without details, such as "Invalid action", identifies no argument to change.
                None if needs_remedy
                    || !class.is_decisive
                    || list_content_words(&error).count() <= ERROR_KEY_WORDS =>
                {
                    return None;
                }
                None => {
                    tip.trigger =
                        format!("you use `{}`", action.split_once("({").map_or(&*action, |(tool, _)| tool));
                    tip.avoid.push(format!("arguments that cause an error like \"{error}\""));
                }
            }
            Some(tip)
        };
        group_by_key(errors, get_key).into_iter().filter_map(build_tip).take(MAX_WARNINGS).collect()
    }

    /// Returns a tip about a lookup that the supporting runs repeated to no effect.
    pub(super) fn build_optimisation_tip(&self) -> Option<HintTip> {
        let find_repeat = |run: &ClassifiedRun| {
            run.list_completed_actions()
                .find(|&(index, _)| run.trajectory.repeats[index] && run.trajectory.actions[index].is_lookup)
        };
        let (run, (index, class)) = self.supporters.iter().find_map(|run| Some((run, find_repeat(run)?)))?;
        let mut runs = self.supporters.clone();
        runs.retain(|run| find_repeat(run).is_some_and(|(_, other)| other == class));
        let action = StepAdapter::new(&run.trajectory, &self.supporters, self.classified.evidence)
            .adapt_action(index, MAX_ACTION_CHARS / 2);
        let mut tip = HintTip::new(
            TipKind::Optimisation,
            TipPriority::Low,
            format!("`{action}` has already returned its result"),
        );
        tip.avoid.push("repeating it with the same arguments".to_owned());
        (runs.len() > 1 || run.has_same_template).then(|| tip.with_sources(&runs))
    }
}
