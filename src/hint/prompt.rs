//! Builds the agent's prompt: one memory block with notes, records, run segments and the hint, followed by
//! the task.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::Serialize;

use super::{Hint, HintEvidence, PromptBuilder, escape, render, shrink_budget, shrink_count};
use crate::{
    error::Result,
    personal_data::list_placeholders,
    record::{NoteKind, Record},
    text::excerpt::select_excerpt,
};

/// The records get the memory budget divided by this, but at least `MIN_RECORD_CHARS` each if that remains.
const RECORD_BUDGET_DIVISOR: usize = 4;
const MIN_RECORD_CHARS: usize = 450;

/// A complete prompt for the agent. It can contain a hint, so it has the same restrictions as [`Hint`].
pub struct AgentPrompt {
    text: String,
    shortened: TruncationSummary,
    has_hint: bool,
}

/// The content that was shortened or omitted to fit a prompt in its budget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[schemars(rename = "Shortened")]
pub struct TruncationSummary {
    /// The ids of the records that are shortened.
    pub records: Vec<String>,
    /// The ids of the records that are omitted.
    pub records_left_out: Vec<String>,
    /// The ids of the notes that are omitted. A constitution is never omitted.
    pub notes_left_out: Vec<String>,
    /// The number of run segments that are shortened or omitted.
    pub parts: usize,
    /// True if the hint is shortened or omitted.
    pub hint: bool,
    /// True if the task's context is reduced to an excerpt.
    pub context: bool,
}

impl AgentPrompt {
    /// Returns the prompt text. The caller must not log or store it.
    pub fn reveal(&self) -> &str {
        &self.text
    }

    /// Returns true if the text contains a hint. A long constitution or a user's template can exclude it.
    pub(crate) fn has_hint(&self) -> bool {
        self.has_hint
    }

    /// Returns what was shortened or omitted, or `None` if the prompt is complete.
    pub fn shortened(&self) -> Option<&TruncationSummary> {
        Some(&self.shortened).filter(|shortened| **shortened != TruncationSummary::default())
    }
}

impl fmt::Debug for AgentPrompt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prompt").field("shortened", &self.shortened).finish_non_exhaustive()
    }
}

impl fmt::Display for TruncationSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            (self.records.len(), "record", "shortened"),
            (self.records_left_out.len(), "record", "omitted"),
            (self.notes_left_out.len(), "note", "omitted"),
            (self.parts, "part", "shortened or omitted"),
        ];
        let counts = counts.into_iter().filter(|(count, ..)| *count > 0);
        let mut phrases: Vec<_> = counts
            .map(|(count, noun, effect)| {
                format!("{count} {noun}{} {effect}", if count == 1 { "" } else { "s" })
            })
            .collect();
        phrases.extend(self.hint.then(|| "the hint shortened".to_owned()));
        phrases.extend(self.context.then(|| "the task's context shortened".to_owned()));
        f.write_str(&phrases.join(", "))
    }
}

/// The variables of `memory.j2`. Each string is a complete block, already escaped.
#[derive(Clone, Default, Serialize)]
struct MemoryVariables {
    notes: Vec<String>,
    records: Vec<String>,
    parts: Vec<String>,
    hint: Option<String>,
    shortened: bool,
    /// True if a block contains a placeholder for a masked or redacted value.
    masked: bool,
    /// True if the task directly follows the memory block.
    task_follows: bool,
}

impl MemoryVariables {
    fn is_empty(&self) -> bool {
        self.notes.is_empty() && self.records.is_empty() && self.parts.is_empty() && self.hint.is_none()
    }
}

fn get_block_chars(block: &str) -> usize {
    block.chars().count() + 1
}

impl PromptBuilder {
    /// Builds only the memory block, for a conversation that already contains the task. The text may be
    /// empty.
    pub(crate) fn build_memory_block(
        &self,
        evidence: &HintEvidence,
        hint: Option<&Hint>,
    ) -> Result<AgentPrompt> {
        self.assemble_memory(evidence, hint, 0, false)
    }

    /// Builds the memory block within its budget, followed by the task's context and the task. The
    /// constitution is never truncated.
    ///
    /// Each `shrink_level` halves the budget and the number of records. The task is shortened only if
    /// `shrink_level` is above 0.
    pub fn build_prompt(
        &self,
        evidence: &HintEvidence,
        hint: Option<&Hint>,
        shrink_level: u32,
    ) -> Result<AgentPrompt> {
        let mut prompt = self.assemble_memory(evidence, hint, shrink_level, true)?;
        let (Record { task, context, .. }, budget) =
            (&evidence.task, self.get_memory_budget(evidence, shrink_level));
        if let Some(context) = context.as_deref().filter(|context| !context.trim().is_empty()) {
            let max_chars = shrink_budget(self.budget.max(evidence.budget.unwrap_or(0)), shrink_level);
            prompt.shortened.context = context.chars().nth(max_chars).is_some();
            prompt.text += &escape::escape_delimiters(&select_excerpt(context, max_chars, &evidence.focus));
            prompt.text += "\n\n";
        }
        let max_task_chars = if shrink_level == 0 { usize::MAX } else { budget };
        prompt.text += &escape::escape_delimiters(&select_excerpt(task, max_task_chars, &evidence.focus));
        Ok(prompt)
    }

    fn assemble_memory(
        &self,
        evidence: &HintEvidence,
        hint: Option<&Hint>,
        shrink_level: u32,
        task_follows: bool,
    ) -> Result<AgentPrompt> {
        let (mut memory, mut shortened) =
            (MemoryVariables { task_follows, ..MemoryVariables::default() }, TruncationSummary::default());
        let (constitution, notes): (Vec<_>, Vec<_>) =
            evidence.notes.iter().partition(|note| note.kind == NoteKind::Constitution);
        memory.notes = constitution.into_iter().map(render::render_note).collect();

        let make_placeholder = |is_present: bool| is_present.then(String::new);
        let skeleton = MemoryVariables {
            notes: memory.notes.iter().cloned().chain(make_placeholder(!notes.is_empty())).collect(),
            records: make_placeholder(!evidence.records.is_empty()).into_iter().collect(),
            parts: make_placeholder(!evidence.segments.is_empty()).into_iter().collect(),
            hint: hint.map(|_| " ".to_owned()),
            shortened: true,
            masked: true,
            task_follows: memory.task_follows,
        };
        let mut char_budget = self
            .get_memory_budget(evidence, shrink_level)
            .saturating_sub(get_block_chars(&self.render_memory(&skeleton)?));

        let mut notes_budget = char_budget / 3;
        for note in notes {
            let block = render::render_note(note);
            if let Some(remaining) = notes_budget.checked_sub(get_block_chars(&block)) {
                (notes_budget, char_budget) = (remaining, char_budget - get_block_chars(&block));
                memory.notes.push(block);
            } else {
                shortened.notes_left_out.push(note.id.clone());
            }
        }
        if let Some(hint) = hint {
            let (block, is_complete) = hint.render_within_budget(if evidence.records.is_empty() {
                char_budget
            } else {
                char_budget / 3 * 2
            });
            char_budget = char_budget.saturating_sub(block.as_deref().map_or(0, get_block_chars));
            (memory.hint, shortened.hint) = (block, !is_complete);
        }
        let segments = &evidence.segments[..shrink_count(evidence.segments.len(), shrink_level)];
        let segment_budget =
            char_budget / if evidence.records.is_empty() { 1 } else { 8 } / segments.len().max(1);
        shortened.parts = evidence.segments.len();
        for rendered in segments.iter().filter_map(|segment| {
            render::render_segment(segment, segment_budget.saturating_sub(1), &evidence.focus)
        }) {
            char_budget -= get_block_chars(&rendered.text);
            shortened.parts -= usize::from(!rendered.is_truncated);
            memory.parts.push(rendered.text);
        }
        let records: Vec<_> = evidence.records.iter().map(Arc::as_ref).collect();
        // A patch, a script or a reply is useful only if it is complete, so it may use all of the remaining
        // budget. The record of a reply has no observations to shorten.
        let is_reply = |record: &Record| record.actions.iter().all(|step| step.observation.is_none());
        if !records.first().is_some_and(|first| render::has_source_code(first) || is_reply(first)) {
            let share = self.get_memory_budget(evidence, shrink_level) / RECORD_BUDGET_DIVISOR;
            char_budget = char_budget.min(share.max(MIN_RECORD_CHARS * records.len()));
        }
        let mut blocks = render::render_records(
            &records[..shrink_count(records.len(), shrink_level)],
            &evidence.loose_matches,
            char_budget,
            &evidence.focus,
        )
        .into_iter();
        for record in records {
            let Some(rendered) = blocks.next() else {
                shortened.records_left_out.push(record.id.clone());
                continue;
            };
            shortened.records.extend(rendered.is_truncated.then(|| record.id.clone()));
            memory.records.push(rendered.text);
        }
        memory
            .records
            .iter_mut()
            .chain(&mut memory.parts)
            .for_each(|block| evidence.identifier_mask.mask_text(block));
        let mut blocks = memory.records.iter().chain(&memory.parts).chain(&memory.hint);
        memory.masked = blocks.any(|block| list_placeholders().any(|token| block.contains(token)));
        memory.shortened = shortened != TruncationSummary::default();
        let text = self.render_memory(&memory)?;
        let has_hint = memory.hint.is_some_and(|hint| text.contains(hint.lines().next().unwrap_or_default()));
        Ok(AgentPrompt { text, shortened, has_hint })
    }

    /// Renders the outer memory block and a trailing blank line, or an empty string if there is no content.
    fn render_memory(&self, variables: &MemoryVariables) -> Result<String> {
        if variables.is_empty() {
            return Ok(String::new());
        }
        Ok(escape::wrap_in_block("memory", &[], &self.templates.render_template("memory.j2", variables)?)
            + "\n\n")
    }
}
