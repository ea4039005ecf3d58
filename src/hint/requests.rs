//! Builds the requests to a language model. A template provides the instructions, and the data follows in
//! delimited blocks.

use std::{fmt, sync::Arc};

use serde_json::json;

use super::{AgentPrompt, Hint, HintEvidence, PromptBuilder, escape, render, shrink_budget, shrink_count};
use crate::{
    analysis::RunAnalysis,
    error::{Error, Result},
    record::{Mode, NoteKind, Outcome, Record},
    text::excerpt::ExcerptFocus,
};

/// The minimum character budget for the data of a request, regardless of the configured budget.
const MIN_DATA_CHARS: usize = 900;

/// The messages of one model request. They can contain a hint, so they have the same restrictions as
/// [`Hint`].
pub(crate) struct ChatMessages {
    system: String,
    user: String,
}

impl ChatMessages {
    /// Returns the system message, which holds the instructions.
    #[cfg(test)]
    pub(crate) fn system(&self) -> &str {
        &self.system
    }

    /// Returns the user message, which holds the data. The caller must not log or store it.
    #[cfg(test)]
    pub(crate) fn user(&self) -> &str {
        &self.user
    }

    /// Returns the system message and the user message, in that order.
    pub(crate) fn into_pair(self) -> [String; 2] {
        [self.system, self.user]
    }
}

impl fmt::Debug for ChatMessages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").finish_non_exhaustive()
    }
}

impl PromptBuilder {
    /// Builds the request for a hint. It contains the source records for `mode` and the extracted hint as a
    /// draft.
    ///
    /// Each `shrink_level` halves the size and the number of records.
    pub(crate) fn build_hint_request(
        &self,
        mode: Mode,
        evidence: &HintEvidence,
        shrink_level: u32,
    ) -> Result<ChatMessages> {
        if mode == Mode::None || !evidence.supports_mode(mode) {
            return Err(Error::invalid_input(format!(
                "the retrieved records do not support a hint in mode {mode}; choose another mode"
            )));
        }
        let system =
            self.templates.render_template("hint.j2", &json!({ "mode": mode, "contrast": self.contrast }))?;
        let mut char_budget = self.get_data_budget(&system, shrink_level);
        let tips = super::extract_tips(mode, evidence, self.contrast);
        let sources = evidence.list_sources(mode, &tips, self.contrast);
        let constitution = evidence.notes.iter().filter(|note| note.kind == NoteKind::Constitution);
        let mut blocks: Vec<_> = constitution.map(render::render_note).collect();
        let first_record_index = blocks.len();
        let segments =
            evidence.segments.iter().take(shrink_count(evidence.segments.len().min(2), shrink_level));
        blocks.extend(
            segments
                .filter_map(|segment| render::render_segment(segment, char_budget / 10, &evidence.focus))
                .map(|rendered| rendered.text),
        );
        blocks.extend(
            Hint::from_tips(mode, tips, char_budget / 4)
                .and_then(|draft| draft.render_within_budget(char_budget / 3).0),
        );
        blocks.push(render::render_task(&evidence.task, char_budget / 5, &evidence.focus));
        char_budget = char_budget.saturating_sub(blocks.iter().map(|block| block.chars().count() + 1).sum());
        let records: Vec<_> =
            sources.iter().take(shrink_count(sources.len(), shrink_level)).map(Arc::as_ref).collect();
        let rendered = render::render_records(
            &records,
            &evidence.loose_matches,
            char_budget.max(MIN_DATA_CHARS / 2),
            &evidence.focus,
        );
        blocks.splice(
            first_record_index..first_record_index,
            rendered.into_iter().map(|rendered| rendered.text),
        );
        Ok(ChatMessages { system, user: join_masked(&blocks, evidence) })
    }

    /// Builds the built-in solver's request for only the answer, one step per line.
    pub(crate) fn build_answer_request(&self, prompt: &AgentPrompt) -> Result<ChatMessages> {
        Ok(ChatMessages {
            system: self.templates.render_template("answer.j2", &json!({}))?,
            // A small model copies the prompt if it is sent without a question.
            user: self.templates.render_template("question.j2", &json!({ "prompt": prompt.reveal() }))?,
        })
    }

    /// Builds the request to select at most `max_picks` of `evidence.records` that help with the task.
    pub(crate) fn build_pick_request(
        &self,
        evidence: &HintEvidence,
        max_picks: usize,
    ) -> Result<ChatMessages> {
        let system = self.templates.render_template("pick.j2", &json!({ "k": max_picks }))?;
        let char_budget = self.get_data_budget(&system, 0);
        let task = render::render_task(&evidence.task, char_budget / 5, &evidence.focus);
        let records: Vec<_> = evidence.records.iter().map(Arc::as_ref).collect();
        let rendered = render::render_records(
            &records,
            &evidence.loose_matches,
            char_budget.saturating_sub(task.chars().count()),
            &evidence.focus,
        );
        let blocks: Vec<_> = rendered.into_iter().map(|rendered| rendered.text).chain([task]).collect();
        Ok(ChatMessages { system, user: join_masked(&blocks, evidence) })
    }

    /// Builds the request to evaluate whether a run completed its task. It omits the outcome, the correction
    /// and thoughts.
    pub(crate) fn build_judge_request(&self, record: &Record) -> Result<ChatMessages> {
        let system = self.templates.render_template("judge.j2", &json!({}))?;
        let without_outcome =
            Record { outcome: Outcome::default(), correction: Vec::new(), ..record.clone() };
        let user = render_run(&without_outcome.without_thoughts(), self.get_data_budget(&system, 0));
        Ok(ChatMessages { system, user })
    }

    /// Builds the request for a more detailed analysis of a run than `analysis`. It includes stored thoughts,
    /// and `reference`, the success with which a failure was compared.
    pub(crate) fn build_analysis_request(
        &self,
        record: &Record,
        reference: Option<&Record>,
        analysis: &RunAnalysis,
    ) -> Result<ChatMessages> {
        let has_thoughts = record.actions.iter().any(|step| step.is_thought());
        let system = self.templates.render_template(
            "read.j2",
            &json!({ "failed": record.is_failure(), "thoughts": has_thoughts, "reference": reference.is_some() }),
        )?;
        let char_budget = self.get_data_budget(&system, 0);
        let analysis = escape::wrap_in_block(
            "reading",
            &[],
            &escape::escape_excerpt(&analysis.to_string(), char_budget / 4, &ExcerptFocus::default()),
        );
        let reference = reference
            .and_then(|reference| {
                render::render_record(reference, false, char_budget / 4, &ExcerptFocus::default())
            })
            .map_or_else(String::new, |rendered| rendered.text + "\n");
        let run_budget = char_budget.saturating_sub(reference.chars().count() + analysis.chars().count() + 1);
        let user = format!("{}\n{reference}{analysis}", render_run(record, run_budget));
        Ok(ChatMessages { system, user })
    }

    /// Builds the request to rewrite `rule` with a condition, given the `supporting` and `opposing` records.
    pub(crate) fn build_rewrite_request(
        &self,
        rule: &str,
        supporting: &[Arc<Record>],
        opposing: &[Arc<Record>],
        shrink_level: u32,
    ) -> Result<ChatMessages> {
        let system =
            self.templates.render_template("rewrite.j2", &json!({ "opposed": !opposing.is_empty() }))?;
        let char_budget = self.get_data_budget(&system, shrink_level);
        let render_group = |name, records: &[Arc<Record>]| {
            let records: Vec<_> =
                records.iter().take(shrink_count(records.len(), shrink_level)).map(Arc::as_ref).collect();
            let rendered: Vec<_> =
                render::render_records(&records, &[], char_budget / 5 * 2, &ExcerptFocus::from_texts([rule]))
                    .into_iter()
                    .map(|item| item.text)
                    .collect();
            escape::wrap_in_block(name, &[], &rendered.join("\n"))
        };
        let rule = escape::wrap_in_block(
            "rule",
            &[],
            &escape::escape_excerpt(rule, char_budget / 8, &ExcerptFocus::default()),
        );
        Ok(ChatMessages {
            system,
            user: [render_group("for", supporting), render_group("against", opposing), rule].join("\n"),
        })
    }

    fn get_data_budget(&self, system: &str, shrink_level: u32) -> usize {
        shrink_budget(self.evidence_budget.saturating_sub(system.chars().count()), shrink_level)
            .max(MIN_DATA_CHARS)
    }
}

fn join_masked(blocks: &[String], evidence: &HintEvidence) -> String {
    let mut text = blocks.join("\n");
    evidence.identifier_mask.mask_text(&mut text);
    text
}

fn render_run(record: &Record, char_budget: usize) -> String {
    let rendered = [char_budget, char_budget.saturating_add(8 * MIN_DATA_CHARS)]
        .into_iter()
        .find_map(|char_budget| render::render_record(record, false, char_budget, &ExcerptFocus::default()));
    rendered.map(|rendered| rendered.text).unwrap_or_default()
}
