//! A lesson store modelled on ALTK-Evolve: each run is split into subtasks, tips are written for each
//! subtask, and the new tips are merged with the stored ones.

use std::{cmp::Reverse, ops::RangeInclusive};

use super::{
    LessonWriter, TaskInput, TextSimilarity,
    lesson_store::{
        LessonEntry, LessonOperation, LessonStore, OPERATION_INSTRUCTIONS, RetrievedLessons, add_or_upvote,
        format_numbered_list, parse_list_items, parse_operations,
    },
    lesson_writer::has_exposed_input,
};
use crate::{EvalResult, task_run::TaskRun};

const MAX_SUBTASKS: usize = 5;
const MAX_TIPS_PER_SUBTASK: usize = 3;
const MAX_NEAREST_TIPS: usize = 10;
/// A tip with at least this support is retrieved for every task.
const MIN_GLOBAL_SUPPORT: i32 = 3;

const SPLIT_PROMPT: &str =
    "Split its run into the subtasks that it worked on, in words that fit other tasks too.";
const TIPS_PROMPT: &str = "Draw tips for one subtask from its run: what worked, what was wasted, how it \
                           recovered, or why it failed. A tip says when it applies and what to do.";
const RECONCILE_PROMPT: &str = "Merge new tips into the stored ones. Add a tip that is new, agree with or \
                                edit a stored tip that a new one repeats, and remove a stored tip that a \
                                new one proves wrong.";

/// Each tip with its support: the number of times that it was added or confirmed.
#[derive(Default)]
pub struct TipStore(Vec<(i32, LessonEntry)>);

impl TipStore {
    /// Returns the indices of the tips that are most similar to `text`.
    fn find_nearest_indices(&self, text: &str, similarity: &TextSimilarity) -> EvalResult<Vec<usize>> {
        similarity.find_nearest(
            text,
            MAX_NEAREST_TIPS,
            self.0.iter().enumerate().map(|(index, (_, tip))| (&*tip.text, index)),
        )
    }

    fn reconcile_tips(
        &mut self,
        run: &TaskRun,
        new_tips: &str,
        writer: &mut LessonWriter<'_>,
    ) -> EvalResult<()> {
        let nearest_indices = self.find_nearest_indices(new_tips, writer.similarity)?;
        let stored_tips = || nearest_indices.iter().map(|&index| &self.0[index].1);
        let user_prompt = format!(
            "New tips:\n{new_tips}\nStored tips:\n{}\n\n{OPERATION_INSTRUCTIONS}",
            format_numbered_list(stored_tips())
        );
        let is_exposed = has_exposed_input(&[run], stored_tips());
        for operation in parse_operations(
            &writer.request_reply(RECONCILE_PROMPT, &[], &user_prompt)?,
            nearest_indices.len(),
        ) {
            match operation {
                LessonOperation::Add(text) => {
                    add_or_upvote(&mut self.0, writer.create_lesson(text, is_exposed)?, 1)
                }
                LessonOperation::Agree(index) => self.0[nearest_indices[index]].0 += 1,
                LessonOperation::Edit(index, text) => {
                    self.0[nearest_indices[index]] =
                        (self.0[nearest_indices[index]].0 + 1, writer.create_lesson(text, is_exposed)?);
                }
                LessonOperation::Remove(index) => self.0[nearest_indices[index]].0 = 0,
            }
        }
        self.0.retain(|(support, _)| *support > 0);
        Ok(())
    }
}

impl LessonStore for TipStore {
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>> {
        let mut indices = self.find_nearest_indices(input.goal, similarity)?;
        let mut global_indices: Vec<_> = (0..self.0.len())
            .filter(|index| self.0[*index].0 >= MIN_GLOBAL_SUPPORT && !indices.contains(index))
            .collect();
        global_indices.sort_by_key(|&index| Reverse(self.0[index].0));
        indices.extend(global_indices);
        let lessons = indices.into_iter().map(|index| &self.0[index].1).collect();
        Ok(RetrievedLessons { heading: "Tips from past tasks:", lessons, ..RetrievedLessons::default() })
    }

    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        for run in runs {
            let mut new_tips = String::new();
            let subtasks =
                writer.request_reply(SPLIT_PROMPT, &[run], "List up to five subtasks, one a line.")?;
            for subtask in parse_list_items(&subtasks, MAX_SUBTASKS) {
                let user_prompt = format!("Subtask: {subtask}\n\nWrite up to three short tips, one a line.");
                let tips = writer.request_reply(TIPS_PROMPT, &[run], &user_prompt)?;
                new_tips.extend(
                    parse_list_items(&tips, MAX_TIPS_PER_SUBTASK).iter().map(|tip| format!("- {tip}\n")),
                );
            }
            if !new_tips.is_empty() {
                self.reconcile_tips(run, &new_tips, writer)?;
            }
        }
        Ok(())
    }

    fn list_lessons(&self) -> Vec<&LessonEntry> {
        self.0.iter().map(|(_, tip)| tip).collect()
    }

    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize> {
        run_count..=run_count * (MAX_SUBTASKS + 2)
    }
}
