//! The lesson store of the paper's ablation: the model writes rules after each round, and no rule is ever
//! removed.

use std::ops::RangeInclusive;

use super::{
    LessonWriter, TaskInput, TextSimilarity,
    lesson_store::{LessonEntry, LessonStore, MAX_RUNS_PER_CALL, RetrievedLessons, parse_list_items},
    lesson_writer::has_exposed_input,
};
use crate::{EvalResult, task_run::TaskRun};

const MAX_RULES_PER_REPLY: usize = 5;
const MAX_RETRIEVED_RULES: usize = 10;

const SYSTEM_PROMPT: &str = "From its runs, write general rules that will get future tasks right. Each \
                             rule says in which situation to take which action.";
const USER_PROMPT: &str = "Write up to five short rules, one a line, each of the form \"If ..., then ...\".";

/// Every rule written so far.
#[derive(Default)]
pub struct RuleStore(Vec<LessonEntry>);

impl LessonStore for RuleStore {
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>> {
        let lessons = similarity.find_nearest(
            input.goal,
            MAX_RETRIEVED_RULES,
            self.0.iter().map(|rule| (&*rule.text, rule)),
        )?;
        Ok(RetrievedLessons {
            heading: "Rules learned from past tasks:",
            lessons,
            ..RetrievedLessons::default()
        })
    }

    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        for batch in runs.chunks(MAX_RUNS_PER_CALL).map(Vec::from_iter) {
            for text in parse_list_items(
                &writer.request_reply(SYSTEM_PROMPT, &batch, USER_PROMPT)?,
                MAX_RULES_PER_REPLY,
            ) {
                let rule = writer.create_lesson(text, has_exposed_input(&batch, []))?;
                if self.0.iter().all(|existing| existing.text != rule.text) {
                    self.0.push(rule);
                }
            }
        }
        Ok(())
    }

    fn list_lessons(&self) -> Vec<&LessonEntry> {
        self.0.iter().collect()
    }

    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize> {
        run_count.div_ceil(MAX_RUNS_PER_CALL)..=run_count.div_ceil(MAX_RUNS_PER_CALL)
    }
}
