//! Builds recovery tips from segments of runs whose tasks otherwise differ from the current task.

use super::{
    HintEvidence, HintTip, RunSegment, TipKind, TipPriority,
    step_adapter::{MAX_ACTION_CHARS, StepAdapter},
};
use crate::{analysis::Trajectory, record::Record, text::excerpt::select_line_excerpt};

/// Adds a tip for each segment that recovers from a step error, unless an existing tip has the same steps.
/// The current task has hit that error, so the new tips go first, after any leading correction tips.
pub(super) fn add_segment_tips(tips: &mut Vec<HintTip>, evidence: &HintEvidence) {
    let is_corrected = |id: &String| {
        evidence.successes.iter().any(|record| record.id == *id && !record.correction.is_empty())
    };
    let is_correction_tip =
        |tip: &&HintTip| tip.kind == TipKind::Recovery && tip.sources.iter().any(is_corrected);
    let mut insert_index = tips.iter().take_while(is_correction_tip).count();
    for tip in evidence
        .segments
        .iter()
        .filter(|segment| segment.is_recovery())
        .map(|segment| build_segment_tip(segment, evidence))
    {
        match tips.iter_mut().find(|existing| existing.kind == tip.kind && existing.steps == tip.steps) {
            Some(existing) => tip.sources.iter().for_each(|id| existing.add_source(id)),
            None => {
                tips.insert(insert_index, tip);
                insert_index += 1;
            }
        }
    }
}

fn build_segment_tip(segment: &RunSegment, evidence: &HintEvidence) -> HintTip {
    let record = Record { id: segment.record.clone(), actions: segment.steps.clone(), ..Record::default() };
    let trajectory = Trajectory::new(&record, &record.actions);
    let adapter = StepAdapter::new(&trajectory, &[], evidence);
    let action = select_line_excerpt(&adapter.adapt_action(0, MAX_ACTION_CHARS), 70);
    let error = select_line_excerpt(segment.steps[0].observation.as_deref().unwrap_or_default(), 120);
    let mut tip =
        HintTip::new(TipKind::Recovery, TipPriority::High, format!("`{action}` returns \"{error}\""));
    let successful_indexes = (0..segment.steps.len())
        .filter(|&index| !trajectory.step_errors[index] && !trajectory.actions[index].is_non_action);
    tip.steps = successful_indexes.map(|index| adapter.adapt_action(index, MAX_ACTION_CHARS)).collect();
    tip.add_source(&segment.record);
    tip
}
