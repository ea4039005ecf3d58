//! Builds the precedent: the best-supported successful steps, adapted to the current task.

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    HintEvidence,
    consensus::{Consensus, select_closest_runs},
    runs::ClassifiedEvidence,
    step_adapter::StepAdapter,
};
use crate::{
    personal_data::list_placeholders,
    record::Step,
    text::{self, source},
};

/// The best-supported successful steps, adapted to the current task.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Precedent {
    /// The id of the source record.
    pub record: String,
    /// The actions, without observations. Values specific to the source task are replaced, or left as
    /// `<slots>`.
    pub steps: Vec<Step>,
    /// The number of retrieved records that followed the same procedure, including the source record.
    pub support: usize,
    /// True if the steps are a person's correction.
    pub corrected: bool,
    /// True if only a model reported that the steps succeeded.
    pub self_judged: bool,
    /// True if a step contains a slot or a placeholder that must be filled in before the answer is used.
    pub incomplete: bool,
}

impl HintEvidence {
    /// Returns the precedent, which is the answer when neither a model nor a command is configured.
    pub(crate) fn get_precedent(&self) -> Option<Precedent> {
        self.build_precedent(false)
    }

    /// Returns the precedent without the lookups whose arguments the current task does not provide, if the
    /// remaining steps are complete. A lookup changes no state, so the other steps can still be checked.
    pub(crate) fn get_complete_precedent(&self) -> Option<Precedent> {
        self.build_precedent(true).filter(|precedent| !precedent.incomplete && !precedent.steps.is_empty())
    }

    fn build_precedent(&self, omits_unfilled_lookups: bool) -> Option<Precedent> {
        let classified = ClassifiedEvidence::new(self);
        let Consensus { procedure, .. } = Consensus::from_evidence(&classified)?;
        let mut candidates = select_closest_runs(&procedure).into_iter().chain(procedure.iter().copied());
        let best_match = candidates.find(|run| !run.is_uncertain)?;
        let top_run = &best_match.trajectory;
        let adapter = StepAdapter::new(top_run, &procedure, self);
        let last_index = top_run.steps.len() - 1;
        let is_same_task = top_run.record.get_matched_text() == self.task.get_matched_text();
        let indexes: Vec<_> = if source::is_patch(&top_run.steps[last_index].action) {
            // A final patch is the combined effect of the steps before it.
            vec![last_index]
        } else if is_same_task && top_run.steps.iter().all(|step| step.observation.is_none()) {
            // Steps without observations are the lines of one text, such as a program, so repeats are kept.
            (0..=last_index).collect()
        } else {
            adapter.select_reusable_steps().into_iter().map(|reusable| reusable.step_index).collect()
        };
        let adapt_step =
            |&index: &usize| match (&top_run.steps[index], adapter.adapt_action(index, usize::MAX)) {
                (step, adapted) if source::is_source_code(&step.action) => Step::new(adapted),
                (step, adapted) => {
                    Step::new(text::escape_unprintable(&format!("{}{adapted}", step.indent())))
                }
            };
        let mut steps: Vec<_> = indexes.iter().map(adapt_step).collect();
        steps.iter_mut().for_each(|step| self.identifier_mask.mask_text(&mut step.action));
        let is_incomplete = |(step, &index): (&Step, &usize)| {
            let has_slot =
                step.action.matches('<').count() > top_run.steps[index].action.matches('<').count();
            // In source code, `[name]` is more likely an index, unless the task shows that a name was masked.
            let is_masked = |placeholder: &&str| {
                !source::is_source_code(&step.action)
                    || !matches!(*placeholder, "[name]" | "[id]" | "[address]")
                    || top_run.record.task.contains(placeholder)
            };
            has_slot
                || list_placeholders().filter(is_masked).any(|placeholder| step.action.contains(placeholder))
        };
        let is_kept = |step: &(&Step, &usize)| {
            !(omits_unfilled_lookups && top_run.actions[*step.1].is_lookup && is_incomplete(*step))
        };
        let kept = steps.iter().zip(&indexes).filter(is_kept);
        Some(Precedent {
            record: top_run.record.id.clone(),
            incomplete: kept.clone().any(is_incomplete),
            steps: kept.map(|(step, _)| step.clone()).collect(),
            support: procedure.len(),
            corrected: top_run.is_correction(),
            self_judged: best_match.is_self_judged(),
        })
    }
}
