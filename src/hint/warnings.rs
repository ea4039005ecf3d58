//! Builds the tips that warn about the wrong and the omitted steps of failed runs.

use super::{
    HintTip, TipKind, TipPriority,
    consensus::Consensus,
    plan_tips::{format_steps, format_support, format_trigger},
    runs::{ClassifiedEvidence, ClassifiedRun, RunGroup, StepClass, count_runs, group_by_key},
    step_adapter::{MAX_ACTION_CHARS, StepAdapter},
    support::is_similar_task,
};
use crate::{
    record::{Mode, Step},
    text::excerpt::select_line_excerpt,
};

/// The maximum number of tips about failed runs, and about step errors.
pub(super) const MAX_WARNINGS: usize = 2;

/// What a failed run did wrong.
#[derive(Clone, Copy, PartialEq)]
enum Mistake {
    /// It took a step that the supported procedure or its correction lacks.
    WrongStep(StepClass),
    /// It omitted a step of the supported procedure.
    OmittedStep(StepClass),
    /// A person corrected a step that the supported procedure contains, so the two tasks may differ.
    DisputedStep(StepClass),
    /// It was on the same task, but no one step can be blamed.
    Unattributed,
}

/// Builds the warnings for one task.
pub(super) struct WarningBuilder<'a> {
    pub classified: &'a ClassifiedEvidence<'a>,
    /// The runs of the procedure that is advised, if any is.
    pub supporters: RunGroup<'a>,
    priority: TipPriority,
}

impl<'a> WarningBuilder<'a> {
    pub(super) fn new(classified: &'a ClassifiedEvidence<'a>, consensus: Option<&Consensus<'a>>) -> Self {
        let supporters = consensus.map(Consensus::list_supporters).unwrap_or_default();
        let priority = consensus.and_then(|consensus| consensus.priority).unwrap_or(TipPriority::Medium);
        Self { classified, supporters, priority }
    }

    pub(super) fn is_advised(&self, class: StepClass) -> bool {
        count_runs(&self.supporters, |run| run.has_completed(class)) * 2 > self.supporters.len()
    }

    /// Returns a tip for each mistake that the evidence supports, corrected ones first. With `contrast`, a tip
    /// also states the steps that succeeded.
    pub(super) fn build_mistake_tips(&self, contrast: bool) -> Vec<HintTip> {
        let failures = self.classified.failures.iter().filter(|run| !run.is_uncertain);
        let mistakes = failures.filter_map(|run| Some((run, self.find_mistake(run)?)));
        let mut groups = group_by_key(mistakes, |&(run, mistake)| (mistake, self.is_expired(run)));
        groups.iter_mut().for_each(|group| group.sort_by_key(|(run, _)| run.record.correction.is_empty()));
        let mut tips: Vec<_> = groups
            .iter()
            .filter_map(|group| {
                self.build_mistake_tip(&Vec::from_iter(group.iter().map(|item| item.0)), group[0].1, contrast)
            })
            .collect();
        tips.sort_by_key(|tip| tip.priority);
        tips.truncate(MAX_WARNINGS);
        tips
    }

    /// Adds to `plan` the step that a person corrected in one of its records, unless `plan` advises it.
    pub(super) fn add_corrected_step(&self, plan: &mut HintTip) {
        let mut failures =
            self.classified.failures.iter().filter(|run| plan.sources.contains(&run.record.id));
        let corrected_step = failures.find_map(|run| match self.find_mistake(run)? {
            Mistake::WrongStep(class) => self.format_class(run, class),
            _ => None,
        });
        plan.avoid.extend(corrected_step);
    }

    fn format_class(&self, run: &ClassifiedRun, class: StepClass) -> Option<String> {
        let &(index, _) = run.actions.iter().find(|(_, other)| *other == class)?;
        Some(self.format_attempt(run, index))
    }

    fn find_mistake(&self, failure: &ClassifiedRun) -> Option<Mistake> {
        let ClassifiedEvidence { evidence, task_stems, successes, .. } = self.classified;
        let is_similar = is_similar_task(task_stems, failure);
        let list_classes =
            || failure.actions.iter().map(|&(_, class)| class).filter(|class| class.is_decisive);
        if !failure.record.correction.is_empty() {
            let correction = successes.iter().find(|run| run.record.id == failure.record.id)?;
            let class = list_classes().find(|&class| !correction.has_completed(class));
            let is_supporter = correction.is_in(&self.supporters)
                || correction.list_decisive_actions().all(|(_, class)| self.is_advised(class));
            return match class {
                Some(class) if self.is_advised(class) => Some(Mistake::DisputedStep(class)),
                Some(class) if is_supporter || is_similar && self.supporters.is_empty() => {
                    Some(Mistake::WrongStep(class))
                }
                _ => None,
            };
        }
        // If tasks follow templates, a failure with another template needed another procedure.
        if !failure.has_same_template
            && failure.actions.len() > 1
            && self.supporters.iter().any(|run| run.has_same_template)
        {
            return None;
        }
        let has_succeeded = |class| successes.iter().any(|run| run.has_completed(class));
        let is_required = |&class: &StepClass| self.supporters.iter().all(|run| run.has_completed(class));
        let advised = self.supporters.iter().take(1).flat_map(|run| run.list_decisive_actions());
        let omitted =
            advised.map(|(_, class)| class).filter(is_required).find(|&class| !failure.has_completed(class));
        let wrong = list_classes().find(|&class| !has_succeeded(class));
        // Without a procedure to compare with, a step is blamed only if it was the failure's only decision.
        let is_only_decision = |class| !failure.is_dialogue && list_classes().all(|other| other == class);
        let is_skipped = |class| {
            list_classes().any(|other| self.is_advised(other)) && list_classes().all(|other| other != class)
        };
        match (wrong, omitted) {
            _ if !is_similar => None,
            (Some(class), Some(_)) if !failure.is_dialogue && failure.has_completed(class) => {
                Some(Mistake::WrongStep(class))
            }
            (Some(class), _) if is_only_decision(class) => Some(Mistake::WrongStep(class)),
            (None, Some(class)) if !failure.is_dialogue && is_skipped(class) => {
                Some(Mistake::OmittedStep(class))
            }
            _ => (failure.record.task == evidence.task.task).then_some(Mistake::Unattributed),
        }
    }

    fn has_succeeded_verbatim(&self, step: &Step) -> bool {
        let mut steps = self.classified.successes.iter().flat_map(|run| run.trajectory.steps);
        steps.any(|other| other.action == step.action)
    }

    fn is_expired(&self, run: &ClassifiedRun) -> bool {
        let task = &self.classified.evidence.task;
        let differs = |(name, value): (&String, &String)| {
            task.conditions.get(name).is_some_and(|current| current != value)
        };
        run.record.outcome.retry_after.is_some_and(|date| date <= task.at)
            || run.record.conditions.iter().any(differs)
    }

    fn build_mistake_tip(
        &self,
        runs: &[&ClassifiedRun],
        mistake: Mistake,
        contrast: bool,
    ) -> Option<HintTip> {
        let (run, evidence) = (runs[0], self.classified.evidence);
        let correction = self.classified.successes.iter().find(|other| other.record.id == run.record.id);
        let outcome = &run.record.outcome;
        let has_verdict = correction.is_some() || outcome.detail.is_some() || outcome.reason.is_some();
        if runs.len() == 1 && !has_verdict && run.record.task != evidence.task.task && run.actions.len() > 1 {
            return None;
        }
        let is_supported = run.has_same_template
            || self.priority == TipPriority::High && (runs.len() > 1 || correction.is_some());
        let priority = match mistake {
            Mistake::DisputedStep(_) => TipPriority::Low,
            _ if self.is_expired(run) => TipPriority::Low,
            Mistake::Unattributed => TipPriority::Medium,
            _ if is_supported => TipPriority::High,
            _ => TipPriority::Medium,
        };
        let mut tip =
            HintTip::new(TipKind::Recovery, priority, format_trigger(priority, runs, &evidence.task))
                .with_sources(runs);
        match run.record.outcome.retry_after {
            _ if self.is_expired(run) => tip.trigger += "; this failure may have expired, so check again",
            Some(date) => tip.trigger += &format!("; until {}", date.strftime("%Y-%m-%d")),
            None => {}
        }
        let mut avoid = match mistake {
            Mistake::WrongStep(class) | Mistake::DisputedStep(class) => self.format_class(run, class)?,
            Mistake::OmittedStep(_) if contrast => "omitting this step".to_owned(),
            Mistake::OmittedStep(_) => format!(
                "stopping after {}",
                self.format_attempt(run, run.list_decisive_actions().next_back()?.0)
            ),
            Mistake::Unattributed => match run.list_decisive_actions().next_back() {
                Some((index, _)) if !self.has_succeeded_verbatim(&run.trajectory.steps[index]) => {
                    format!("repeating that run, which ended with {}", self.format_attempt(run, index))
                }
                _ if has_verdict => "the cause of this failure, which may not be its steps".to_owned(),
                _ => return None,
            },
        };
        for (label, text) in [("Outcome", &outcome.detail), ("Stated reason", &outcome.reason)] {
            avoid
                .extend(text.as_deref().map(|text| format!(". {label}: {}", select_line_excerpt(text, 160))));
        }
        tip.avoid.push(avoid);
        let (group, only_class) = match (mistake, correction) {
            (_, Some(correction)) => (vec![correction], None),
            (Mistake::OmittedStep(class), _) if contrast => (self.supporters.clone(), Some(class)),
            (Mistake::WrongStep(_), _) if contrast => (self.supporters.clone(), None),
            _ => return Some(tip),
        };
        tip.steps = format_steps(Mode::Corrective, &group, evidence, &|class| {
            only_class.is_none_or(|only| only == class)
        });
        let is_confirmed = contrast && !matches!(mistake, Mistake::DisputedStep(_));
        Some(tip.with_sources(if is_confirmed { &self.supporters } else { &[] }))
    }

    /// Formats step `index` of `run`, with its observation if that is short or an error.
    pub(super) fn format_attempt(&self, run: &ClassifiedRun, index: usize) -> String {
        let action = StepAdapter::new(&run.trajectory, &self.supporters, self.classified.evidence)
            .adapt_action(index, MAX_ACTION_CHARS / 2);
        let Step { observation, .. } = &run.trajectory.steps[index];
        let observation = observation
            .as_deref()
            .filter(|text| run.trajectory.step_errors[index] || (1..=100).contains(&text.len()));
        let result = observation.map(|text| format!(" (result: {})", select_line_excerpt(text, 100)));
        format!("`{}`{}", select_line_excerpt(&action, MAX_ACTION_CHARS), result.unwrap_or_default())
    }

    /// Returns a tip about the condition under which the procedure of `consensus` failed. If the task does not
    /// meet that condition, there is a tip only if `includes_unmet`.
    pub(super) fn build_condition_tip(&self, consensus: &Consensus, includes_unmet: bool) -> Option<HintTip> {
        let (failures, condition) =
            consensus.alternative.as_ref().filter(|(runs, _)| runs[0].is_failure())?;
        let priority = match condition.task_group {
            Some(0) if includes_unmet => TipPriority::Low,
            Some(0) => return None,
            _ => TipPriority::Medium,
        };
        let trigger = format!("only if {}; {}", condition.descriptions[1], format_support(failures));
        let (_, class) = consensus.procedure[0].list_decisive_actions().next()?;
        let mut tip = HintTip::new(TipKind::Recovery, priority, trigger).with_sources(failures);
        tip.avoid.push(format!(
            "{}, which succeeded only if {}",
            self.format_class(failures[0], class)?,
            condition.descriptions[0]
        ));
        Some(tip)
    }
}
