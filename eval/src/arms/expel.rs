//! The ExpeL lesson store: a list of rules with vote counts, revised from success-failure pairs and from
//! batches of successes.

use std::{cmp::Reverse, collections::BTreeMap, mem, ops::RangeInclusive};

use super::{
    LessonWriter, TaskInput, TextSimilarity,
    lesson_store::{
        LessonEntry, LessonOperation, LessonStore, MAX_RUNS_PER_CALL, OPERATION_INSTRUCTIONS,
        RetrievedLessons, add_or_upvote, format_numbered_list, parse_operations,
    },
    lesson_writer::has_exposed_input,
};
use crate::{EvalResult, task_run::TaskRun};

/// The rule count at or above which the model is asked to remove rules.
const SOFT_MAX_RULES: usize = 20;
/// The rule count at or above which a removal subtracts 3 votes instead of 1.
const FAST_REMOVAL_RULE_COUNT: usize = SOFT_MAX_RULES + 5;
const MAX_OPERATIONS_PER_REPLY: usize = 4;
const MAX_EXAMPLES: usize = 2;

const CONTRAST_PROMPT: &str = "You are shown a success and a failure at one task. Find what made the \
                               difference, and revise the list of rules so that it helps on other tasks \
                               too.";
const GENERALISE_PROMPT: &str = "You are shown some of its successes. Find what they have in common, and \
                                 revise the list of rules so that it helps on other tasks too.";

/// The rules and the runs that they are derived from.
#[derive(Default)]
pub struct ExpelStore {
    /// Each rule with its count, highest first.
    rules: Vec<(i32, LessonEntry)>,
    /// The first success at each task, by the task's id.
    successes: BTreeMap<String, TaskRun>,
    /// Failures at tasks that have no success to pair them with yet.
    unpaired_failures: Vec<TaskRun>,
}

impl ExpelStore {
    fn revise_rules(
        &mut self,
        system_prompt: &str,
        runs: &[&TaskRun],
        writer: &mut LessonWriter<'_>,
    ) -> EvalResult<()> {
        let capacity_notice =
            if self.rules.len() >= SOFT_MAX_RULES { " The list is full: remove before you add." } else { "" };
        let user_prompt = format!(
            "Rules:\n{}\n\n{OPERATION_INSTRUCTIONS}\nGive at most four.{capacity_notice}",
            format_numbered_list(self.list_lessons())
        );
        let reply = writer.request_reply(system_prompt, runs, &user_prompt)?;
        let is_exposed = has_exposed_input(runs, self.list_lessons());
        let removal_penalty = if self.rules.len() >= FAST_REMOVAL_RULE_COUNT { 3 } else { 1 };
        for operation in parse_operations(&reply, self.rules.len()).into_iter().take(MAX_OPERATIONS_PER_REPLY)
        {
            match operation {
                LessonOperation::Add(text) => {
                    add_or_upvote(&mut self.rules, writer.create_lesson(text, is_exposed)?, 2)
                }
                LessonOperation::Agree(index) => self.rules[index].0 += 1,
                LessonOperation::Edit(index, text) => {
                    self.rules[index] = (self.rules[index].0 + 1, writer.create_lesson(text, is_exposed)?)
                }
                LessonOperation::Remove(index) => self.rules[index].0 -= removal_penalty,
            }
        }
        self.rules.retain(|(count, _)| *count > 0);
        self.rules.sort_by_key(|(count, _)| Reverse(*count));
        Ok(())
    }
}

impl LessonStore for ExpelStore {
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>> {
        let successes = self.successes.values().map(|run| (&*run.goal, run));
        let examples = similarity.find_nearest(input.goal, MAX_EXAMPLES, successes)?;
        Ok(RetrievedLessons {
            heading: "Rules learned from past tasks, the surest first:",
            lessons: self.list_lessons(),
            examples,
        })
    }

    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        let mut new_successes = Vec::new();
        for success in runs.iter().filter_map(TaskRun::to_success) {
            if !self.successes.contains_key(&success.task) {
                self.successes.insert(success.task.clone(), success.clone());
                new_successes.push(success);
            }
        }
        self.unpaired_failures.extend(runs.iter().filter(|run| !run.score.success).cloned());
        for failure in mem::take(&mut self.unpaired_failures) {
            match self.successes.get(&failure.task).cloned() {
                Some(success) => self.revise_rules(CONTRAST_PROMPT, &[&success, &failure], writer)?,
                None => self.unpaired_failures.push(failure),
            }
        }
        new_successes
            .chunks(MAX_RUNS_PER_CALL)
            .try_for_each(|batch| self.revise_rules(GENERALISE_PROMPT, &Vec::from_iter(batch), writer))
    }

    fn list_lessons(&self) -> Vec<&LessonEntry> {
        self.rules.iter().map(|(_, rule)| rule).collect()
    }

    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize> {
        0..=run_count + run_count.div_ceil(MAX_RUNS_PER_CALL)
    }
}
