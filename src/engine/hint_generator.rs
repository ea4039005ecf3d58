//! Generates the hint with the language model if one is configured, and otherwise by extraction.

use std::{fs, path::Path, sync::Arc};

use super::mode_chooser::ModeChoice;
use crate::{
    config::Config,
    error::{Error, ErrorCode, Result},
    hint::{AgentPrompt, Hint, HintEvidence, PromptBuilder},
    llm::ChatModel,
    record::{Mode, ModelUsage, Record},
};

/// Builds hints and prompts from evidence.
pub(crate) struct HintGenerator {
    pub prompt_builder: PromptBuilder,
    pub model: Option<ChatModel>,
    /// How many records the model selects before it writes a hint, if `model.pick` is set.
    pick_count: Option<usize>,
}

impl HintGenerator {
    pub(crate) fn from_config(config: &Config) -> Result<Self> {
        let overrides = config.hint.templates.as_deref().map(read_templates).transpose()?;
        Ok(Self {
            model: ChatModel::new(&config.model)?,
            prompt_builder: PromptBuilder::new(&config.hint, overrides.unwrap_or_default())?,
            pick_count: config.model.pick.then_some(config.recall.records),
        })
    }

    /// Returns the number of model calls that one hint costs.
    pub(crate) fn get_calls_per_hint(&self) -> u32 {
        self.model.as_ref().map_or(0, |_| 1 + u32::from(self.pick_count.is_some()))
    }

    /// Returns the hint and the prompt that contains it. The hint is built from `evidence`, whose task is
    /// redacted, and the prompt shows `unredacted_task`. If there is no hint, `choice` falls back to mode
    /// `none`.
    pub(crate) fn generate_prompt(
        &self,
        choice: &mut ModeChoice,
        evidence: &mut HintEvidence,
        unredacted_task: &Record,
        is_block_only: bool,
        usage: &mut ModelUsage,
    ) -> Result<(Option<Hint>, AgentPrompt)> {
        let hint = self.generate_hint(choice, evidence, usage);
        evidence.task = unredacted_task.clone();
        let prompt = self.render_prompt(evidence, hint.as_ref(), is_block_only)?;
        if hint.is_none() || prompt.has_hint() {
            return Ok((hint, prompt));
        }
        choice.fall_back_to_none(Error::new(
            ErrorCode::Config,
            "the budget or the template `memory.j2` left it out of the prompt",
        ));
        Ok((None, self.render_prompt(evidence, None, is_block_only)?))
    }

    /// Renders the whole prompt, or only its memory block if `is_block_only`.
    pub(crate) fn render_prompt(
        &self,
        evidence: &HintEvidence,
        hint: Option<&Hint>,
        is_block_only: bool,
    ) -> Result<AgentPrompt> {
        if is_block_only {
            self.prompt_builder.build_memory_block(evidence, hint)
        } else {
            self.prompt_builder.build_prompt(evidence, hint, 0)
        }
    }

    /// Returns the hint for `choice.mode`. If none can be generated, `choice` falls back to mode `none` with
    /// a warning.
    fn generate_hint(
        &self,
        choice: &mut ModeChoice,
        evidence: &HintEvidence,
        usage: &mut ModelUsage,
    ) -> Option<Hint> {
        if choice.mode == Mode::None {
            return None;
        }
        let hint = match &self.model {
            Some(model) if evidence.supports_mode(choice.mode) => {
                self.generate_model_hint(model, choice.mode, evidence, usage)
            }
            _ => Ok(self.prompt_builder.extract_hint(choice.mode, evidence)),
        };
        match hint {
            Ok(Some(hint)) => return Some(hint),
            Ok(None) => choice.abstain_from_hint(),
            Err(error) => choice.fall_back_to_none(error),
        }
        None
    }

    fn generate_model_hint(
        &self,
        model: &ChatModel,
        mode: Mode,
        evidence: &HintEvidence,
        usage: &mut ModelUsage,
    ) -> Result<Option<Hint>> {
        let selected =
            self.pick_count.map(|k| self.select_evidence(model, evidence, k, usage)).transpose()?;
        let evidence = selected.as_ref().filter(|selected| selected.supports_mode(mode)).unwrap_or(evidence);
        let reply = model.request_text(usage, |shrink| {
            Ok(self.prompt_builder.build_hint_request(mode, evidence, shrink)?.into_pair())
        })?;
        self.prompt_builder.parse_hint_reply(mode, evidence, &reply)
    }

    /// Asks `model` to select `k` of the candidate records, and returns `evidence` restricted to that
    /// selection.
    fn select_evidence(
        &self,
        model: &ChatModel,
        evidence: &HintEvidence,
        k: usize,
        usage: &mut ModelUsage,
    ) -> Result<HintEvidence> {
        let mut candidates = HintEvidence { records: Vec::new(), ..evidence.clone() };
        for record in evidence.successes.iter().chain(&evidence.failures) {
            if !candidates.records.iter().any(|other| other.id == record.id) {
                candidates.records.push(Arc::clone(record));
            }
        }
        let reply = model.request_text(usage, |_| {
            Ok(self.prompt_builder.build_pick_request(&candidates, k)?.into_pair())
        })?;
        let selected_ids = self.prompt_builder.parse_pick_reply(&candidates, &reply);
        let filter_selected = |records: &[Arc<Record>]| {
            selected_ids
                .iter()
                .filter_map(|id| records.iter().find(|record| record.id == *id))
                .cloned()
                .collect()
        };
        Ok(HintEvidence {
            records: filter_selected(&candidates.records),
            successes: filter_selected(&evidence.successes),
            failures: filter_selected(&evidence.failures),
            ..candidates
        })
    }
}

fn read_templates(directory: &Path) -> Result<Vec<(String, String)>> {
    let read_files = || -> std::io::Result<_> {
        let mut templates = Vec::new();
        for entry in fs::read_dir(directory)? {
            let (name, path) =
                entry.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()))?;
            if !name.starts_with('.') {
                templates.push((name, fs::read_to_string(path)?));
            }
        }
        Ok(templates)
    };
    read_files().map_err(|error| {
        Error::new(ErrorCode::Config, format!("hint.templates: {}: {error}", directory.display()))
    })
}
