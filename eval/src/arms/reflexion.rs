//! The Reflexion lesson store: after each failure, the model writes a new plan for that task.
//!
//! The original method has no retrieval. As an adaptation, a held-out task receives the plans of the most
//! similar training tasks.

use std::{collections::BTreeMap, ops::RangeInclusive};

use super::{
    LessonWriter, TaskInput, TextSimilarity,
    lesson_store::{LessonEntry, LessonStore, RetrievedLessons, format_numbered_list},
    lesson_writer::has_exposed_input,
};
use crate::{EvalResult, task_run::TaskRun};

/// The maximum number of plans stored per task, and retrieved for a task.
const MAX_PLANS: usize = 3;

const SYSTEM_PROMPT: &str = "It failed the run that you are shown, and will try the same task again. Find \
                             its mistake and give it a new plan that names the actions to take.";

/// The plans for each training task that has failed, by the task's id.
#[derive(Default)]
pub struct ReflexionStore(BTreeMap<String, TaskPlans>);

#[derive(Default)]
struct TaskPlans {
    goal: String,
    /// Oldest first.
    latest: Vec<LessonEntry>,
}

impl LessonStore for ReflexionStore {
    fn retrieve_lessons(
        &self,
        input: &TaskInput<'_>,
        similarity: &TextSimilarity,
    ) -> EvalResult<RetrievedLessons<'_>> {
        if input.run_id.is_some() {
            let lessons = self.0.get(input.task_id).into_iter().flat_map(|plans| &plans.latest).collect();
            return Ok(RetrievedLessons {
                heading: "Your plans after failing this task:",
                lessons,
                ..RetrievedLessons::default()
            });
        }
        let latest = self.0.values().filter_map(|plans| Some((&*plans.goal, plans.latest.last()?)));
        let lessons = similarity.find_nearest(input.goal, MAX_PLANS, latest)?;
        Ok(RetrievedLessons {
            heading: "Your plans after failing similar tasks:",
            lessons,
            ..RetrievedLessons::default()
        })
    }

    fn update_lessons(&mut self, runs: &[TaskRun], writer: &mut LessonWriter<'_>) -> EvalResult<()> {
        for run in runs.iter().filter(|run| !run.score.success) {
            let plans = self.0.entry(run.task.clone()).or_default();
            plans.goal.clone_from(&run.goal);
            let earlier_plans = format_numbered_list(&plans.latest);
            let user_prompt =
                format!("Earlier plans:\n{earlier_plans}\n\nWrite the new plan in two or three sentences.");
            let plan = writer.request_reply(SYSTEM_PROMPT, &[run], &user_prompt)?;
            if !plan.is_empty() {
                plans.latest.push(writer.create_lesson(&plan, has_exposed_input(&[run], &plans.latest))?);
                plans.latest.drain(..plans.latest.len().saturating_sub(MAX_PLANS));
            }
        }
        Ok(())
    }

    fn list_lessons(&self) -> Vec<&LessonEntry> {
        self.0.values().flat_map(|plans| &plans.latest).collect()
    }

    fn estimate_calls(&self, run_count: usize) -> RangeInclusive<usize> {
        0..=run_count
    }
}
