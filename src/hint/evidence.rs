//! The records, run segments and notes retrieved for one task.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

use super::{
    HintTip,
    consensus::Consensus,
    runs::{ClassifiedEvidence, group_by_key},
};
use crate::{
    analysis::is_step_error,
    personal_data::IdentifierMask,
    record::{Mode, Note, Record, Step},
    text::excerpt::ExcerptFocus,
};

/// The number of best matches that are sources of a hint even if no tip cites them.
const MAX_UNCITED_SOURCES: usize = 8;

/// The retrieval results for one task. Secrets are already redacted and thoughts removed.
#[derive(Clone, Debug, Default)]
pub struct HintEvidence {
    /// The task, with its context, paths, conditions and time.
    pub task: Record,
    /// The records that are returned to the agent, best match first.
    pub records: Vec<Arc<Record>>,
    /// The top-ranked successes and corrections, best match first.
    pub successes: Vec<Arc<Record>>,
    /// The top-ranked failures, best match first. A corrected failure is also in `successes`.
    pub failures: Vec<Arc<Record>>,
    /// Relevant segments of runs whose tasks otherwise differ.
    pub segments: Vec<RunSegment>,
    /// The notes that apply.
    pub notes: Vec<Note>,
    /// The ids of the records whose match is uncertain. They are labelled in the prompt, and never are the
    /// precedent or the only support of an unconditional tip.
    pub loose_matches: Vec<String>,
    /// The terms that excerpts of the records should preserve.
    pub focus: ExcerptFocus,
    /// Masks the identifiers that belong to other customers. It is applied to every text built from the
    /// records.
    pub identifier_mask: IdentifierMask,
    /// Overrides the configured character budget of the memory block.
    pub budget: Option<usize>,
}

/// Consecutive steps that are relevant to the task, from a run whose task otherwise differs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Part")]
pub struct RunSegment {
    /// The id of the source record.
    pub record: String,
    /// The zero-based index of the first step in the source record.
    pub first_step: usize,
    /// The steps of the segment.
    pub steps: Vec<Step>,
}

impl RunSegment {
    /// Returns true if the segment starts with a step error, so that the remaining steps show the recovery.
    pub(crate) fn is_recovery(&self) -> bool {
        self.steps.first().is_some_and(is_step_error)
    }
}

impl HintEvidence {
    /// Returns true if the evidence has the kind of record that a hint in `mode` needs.
    pub(crate) fn supports_mode(&self, mode: Mode) -> bool {
        let has_recovery = mode == Mode::Corrective && self.segments.iter().any(RunSegment::is_recovery);
        mode == Mode::None || has_recovery || !self.list_usable_records(mode).is_empty()
    }

    /// Returns `none` and the `modes` for which extraction yields a tip of their own, in the order of `modes`.
    pub(crate) fn filter_modes_with_tips(&self, modes: impl Iterator<Item = Mode>) -> Vec<Mode> {
        let classified = ClassifiedEvidence::new(self);
        let consensus = Consensus::from_evidence(&classified);
        let has_tips = |mode| !super::build_tips(mode, &classified, consensus.as_ref(), true).is_empty();
        modes.filter(|&mode| mode == Mode::None || has_tips(mode)).collect()
    }

    pub(super) fn list_usable_successes(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.successes.iter().filter(|record| record.get_successful_steps().is_some_and(has_action))
    }

    pub(super) fn list_usable_failures(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.failures.iter().filter(|record| {
            let has_explanation = record.outcome.detail.is_some() || record.outcome.reason.is_some();
            record.is_failure()
                && (has_explanation || has_action(&record.actions) || has_action(&record.correction))
        })
    }

    fn list_usable_records(&self, mode: Mode) -> Vec<&Arc<Record>> {
        match mode {
            Mode::None => Vec::new(),
            Mode::Imitation | Mode::Strategic => self.list_usable_successes().collect(),
            Mode::Corrective => self.list_usable_failures().collect(),
        }
    }

    /// Returns the source records of the hint for `mode`: those that `tips` cite, the best success if
    /// `contrast` is set, and the best others.
    pub(super) fn list_sources(&self, mode: Mode, tips: &[HintTip], contrast: bool) -> Vec<Arc<Record>> {
        let find_record =
            |id: &String| self.successes.iter().chain(&self.failures).find(|record| record.id == *id);
        let cited = tips.iter().flat_map(|tip| &tip.sources).filter_map(find_record);
        let best_success = self.list_usable_successes().take(usize::from(contrast));
        let others = self.list_usable_records(mode).into_iter().take(MAX_UNCITED_SOURCES);
        let groups = group_by_key(cited.chain(best_success).chain(others), |record| &record.id);
        groups.into_iter().map(|copies| Arc::clone(copies[0])).collect()
    }
}

fn has_action(steps: &[Step]) -> bool {
    steps.iter().any(|step| !step.action.trim().is_empty())
}
