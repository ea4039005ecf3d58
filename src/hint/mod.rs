//! Builds hints and prompts for one task from retrieved records. This module does no I/O and calls no model.
//!
//! [`PromptBuilder::extract_hint`] builds a hint without a model. With a model,
//! [`PromptBuilder::build_hint_request`] builds the request and [`PromptBuilder::parse_hint_reply`] parses
//! the reply. [`PromptBuilder::build_prompt`] builds the prompt for the agent.

mod conditions;
mod config;
mod consensus;
mod entities;
mod error_tips;
mod escape;
mod evidence;
mod fields;
mod next_steps;
mod plan_tips;
mod precedent;
mod prompt;
mod render;
mod reply;
mod requests;
mod runs;
mod segment_tips;
mod slots;
mod step_adapter;
mod support;
mod templates;
#[cfg(test)]
mod tests;
mod tip;
mod warnings;

pub use config::HintConfig;
pub(crate) use config::validate_budget;
pub use evidence::{HintEvidence, RunSegment};
pub use next_steps::NextStep;
pub(crate) use next_steps::render_next_steps;
pub use precedent::Precedent;
pub(crate) use prompt::AgentPrompt;
pub use prompt::TruncationSummary;
pub(crate) use slots::find_unfilled_slot;
use templates::TemplateSet;
pub(crate) use tip::Hint;
pub use tip::{HintTip, TipKind, TipPriority};

use self::{consensus::Consensus, runs::ClassifiedEvidence, warnings::WarningBuilder};
use crate::{error::Result, record::Mode};

/// Builds hints, prompts and model requests, and parses model replies.
#[derive(Debug)]
pub struct PromptBuilder {
    budget: usize,
    evidence_budget: usize,
    contrast: bool,
    templates: TemplateSet,
}

impl PromptBuilder {
    /// Creates a builder. `overrides` holds the name and content of each file in the directory
    /// `config.templates`.
    pub fn new(config: &HintConfig, overrides: Vec<(String, String)>) -> Result<Self> {
        Ok(Self {
            budget: config.budget,
            evidence_budget: config.evidence_budget,
            contrast: config.contrast,
            templates: TemplateSet::new(overrides)?,
        })
    }

    /// Builds a hint from `evidence` without a model. Returns `None` if the evidence does not support `mode`.
    pub fn extract_hint(&self, mode: Mode, evidence: &HintEvidence) -> Option<Hint> {
        let tips = extract_tips(mode, evidence, self.contrast);
        let sources = evidence.list_sources(mode, &tips, self.contrast);
        Some(Hint::from_tips(mode, tips, self.get_hint_budget(evidence))?.with_sources(&sources))
    }

    /// Returns the character budget of the memory block after `shrink_level` context overflows.
    fn get_memory_budget(&self, evidence: &HintEvidence, shrink_level: u32) -> usize {
        shrink_budget(evidence.budget.unwrap_or(self.budget), shrink_level)
    }

    fn get_hint_budget(&self, evidence: &HintEvidence) -> usize {
        self.get_memory_budget(evidence, 0) / 10 * 3
    }
}

/// Returns how many of `count` records are included after `shrink_level` context overflows.
fn shrink_count(count: usize, shrink_level: u32) -> usize {
    count.div_ceil(get_shrink_divisor(shrink_level))
}

/// Returns what remains of `char_budget` after `shrink_level` context overflows.
fn shrink_budget(char_budget: usize, shrink_level: u32) -> usize {
    char_budget / get_shrink_divisor(shrink_level)
}

fn get_shrink_divisor(shrink_level: u32) -> usize {
    const MAX_HALVINGS: u32 = 8;
    1 << shrink_level.min(MAX_HALVINGS)
}

fn extract_tips(mode: Mode, evidence: &HintEvidence, contrast: bool) -> Vec<HintTip> {
    if mode == Mode::None || !evidence.supports_mode(mode) {
        return Vec::new();
    }
    let classified = ClassifiedEvidence::new(evidence);
    let consensus = Consensus::from_evidence(&classified);
    let mut tips = build_tips(mode, &classified, consensus.as_ref(), contrast);
    let states_steps = tips.iter().any(|tip| tip.priority < TipPriority::Low && !tip.steps.is_empty());
    if let Some(consensus) = consensus.filter(|_| mode == Mode::Corrective && contrast && !states_steps) {
        tips.extend(plan_tips::build_plan_tips(mode, &consensus, evidence));
    }
    for HintTip { trigger, steps, avoid, .. } in &mut tips {
        steps
            .iter_mut()
            .chain(avoid)
            .chain([trigger])
            .for_each(|text| evidence.identifier_mask.mask_text(text));
    }
    tips
}

/// Returns the tips that are specific to `mode`, before masking.
fn build_tips<'a>(
    mode: Mode,
    classified: &'a ClassifiedEvidence<'a>,
    consensus: Option<&Consensus<'a>>,
    contrast: bool,
) -> Vec<HintTip> {
    let warnings = WarningBuilder::new(classified, consensus);
    let build_plan = || {
        consensus
            .map(|consensus| plan_tips::build_plan_tips(mode, consensus, classified.evidence))
            .unwrap_or_default()
    };
    let mut tips = match mode {
        Mode::None => return Vec::new(),
        Mode::Imitation => [build_plan(), warnings.build_error_tips(true, true)].concat(),
        Mode::Strategic => build_plan().into_iter().chain(warnings.build_optimisation_tip()).collect(),
        Mode::Corrective => {
            [warnings.build_mistake_tips(contrast), warnings.build_error_tips(contrast, false)].concat()
        }
    };
    if let Some(plan) =
        tips.first_mut().filter(|_| mode == Mode::Imitation && !warnings.supporters.is_empty())
    {
        warnings.add_corrected_step(plan);
    }
    tips.extend(warnings.build_replacement_tips());
    tips.extend(
        consensus.and_then(|consensus| warnings.build_condition_tip(consensus, mode == Mode::Corrective)),
    );
    segment_tips::add_segment_tips(&mut tips, classified.evidence);
    tips.retain(|tip| !tip.steps.is_empty() || !tip.avoid.is_empty());
    tips
}
