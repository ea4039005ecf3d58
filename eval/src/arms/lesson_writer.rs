//! Asks the model to write lessons, and tracks which lessons derive from the planted rule.

use afresh::internals::{format_single_line, truncate_middle};

use super::{TextSimilarity, lesson_store::LessonEntry};
use crate::{EvalResult, task_run::TaskRun};

const MAX_LESSON_CHARS: usize = 600;

/// Returns the model's reply, given a system message and a function that renders the user message within a
/// character budget.
pub type ReplyCallback<'a> = dyn FnMut(&str, &dyn Fn(usize) -> String) -> EvalResult<String> + 'a;

/// The model and context that a lesson store uses to write lessons.
pub struct LessonWriter<'a> {
    pub call_model: &'a mut ReplyCallback<'a>,
    pub similarity: &'a TextSimilarity,
    /// The environment's instructions, which the agent also receives.
    pub instructions: &'a str,
    /// The incorrect rule from `--plant`, if any.
    pub planted_rule: Option<&'a str>,
}

impl LessonWriter<'_> {
    /// Returns the model's reply to `system_prompt` and a user message that consists of `runs` followed by
    /// `user_prompt`.
    pub fn request_reply(
        &mut self,
        system_prompt: &str,
        runs: &[&TaskRun],
        user_prompt: &str,
    ) -> EvalResult<String> {
        let system =
            format!("You coach an agent whose instructions are: {}\n\n{system_prompt}", self.instructions);
        (self.call_model)(&system, &|char_budget| {
            let user_prompt =
                truncate_middle(user_prompt, if runs.is_empty() { char_budget } else { char_budget / 2 });
            let chars_per_run = char_budget.saturating_sub(user_prompt.chars().count()) / runs.len().max(1);
            runs.iter()
                .map(|run| run.render_transcript(chars_per_run.saturating_sub(2)) + "\n\n")
                .chain([user_prompt.to_string()])
                .collect()
        })
    }

    /// Creates a lesson from `text`. `is_exposed` is true if it was written from input exposed to the planted
    /// rule.
    pub fn create_lesson(&self, text: &str, is_exposed: bool) -> EvalResult<LessonEntry> {
        let text = format_single_line(text, MAX_LESSON_CHARS);
        let planted_rule = self.planted_rule.filter(|_| is_exposed);
        let cosine = planted_rule
            .map(|planted_rule| self.similarity.compute_cosine(planted_rule, &text))
            .transpose()?;
        Ok(LessonEntry { text, cosine })
    }
}

/// Returns true if any of `runs` was exposed to the planted rule or any of `lessons` descends from it.
pub fn has_exposed_input<'a>(runs: &[&TaskRun], lessons: impl IntoIterator<Item = &'a LessonEntry>) -> bool {
    runs.iter().any(|run| run.supplied.exposed) || lessons.into_iter().any(LessonEntry::is_descendant)
}
