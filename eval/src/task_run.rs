//! The result of one attempt at one task.

use afresh::{
    internals::truncate_middle,
    record::{Mode, ModelUsage, Step},
};
use serde::{Deserialize, Serialize};

use crate::environment::TaskScore;

/// The journaled description of the context that a run received.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ContextMetadata {
    /// The engine's mode, in the arms that use the engine.
    pub mode: Option<Mode>,
    /// True if a hint was requested and the model returned no usable one.
    pub hint_failed: bool,
    /// The hint. Set only in the `hints-kept` arm.
    pub kept_hint: Option<String>,
    /// The lessons included in the prompt.
    pub lessons: Vec<String>,
    /// True if the context included the planted rule, a lesson that descends from it, or an exposed run.
    pub exposed: bool,
}

/// The agent's steps on a task, and their score.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskRun {
    /// The task's id.
    pub task: String,
    pub goal: String,
    pub steps: Vec<Step>,
    pub score: TaskScore,
    /// The reference solution, if the run failed and `--corrections` is set.
    pub correction: Vec<Step>,
    pub supplied: ContextMetadata,
    /// The model usage of the agent and the hint.
    pub usage: ModelUsage,
}

impl TaskRun {
    /// Renders the run for a prompt, in at most `char_budget` characters.
    pub fn render_transcript(&self, char_budget: usize) -> String {
        let mut suffix = format!("Outcome: {}", if self.score.success { "success" } else { "failure" });
        if !self.correction.is_empty() {
            let actions: Vec<_> = self.correction.iter().map(|step| step.action.as_str()).collect();
            suffix +=
                &format!("\nIt should have done: {}", truncate_middle(&actions.join("; "), char_budget / 4));
        }
        let chars_per_observation = (char_budget / self.steps.len().max(1)).max(80);
        let format_step = |step: &Step| match &step.observation {
            Some(observation) => format!(
                "Action: {}\nObservation: {}\n",
                step.action,
                truncate_middle(observation, chars_per_observation)
            ),
            None => format!("Action: {}\n", step.action),
        };
        let steps: String = self.steps.iter().map(format_step).collect();
        truncate_middle(&format!("Task: {}\n{steps}{suffix}", self.goal), char_budget).into_owned()
    }

    /// Returns a copy of the run if it succeeded, otherwise its correction as a successful run, or `None` if
    /// it has no correction.
    pub fn to_success(&self) -> Option<Self> {
        if self.score.success {
            return Some(self.clone());
        }
        (!self.correction.is_empty()).then(|| Self {
            task: self.task.clone(),
            goal: self.goal.clone(),
            steps: self.correction.clone(),
            score: TaskScore { success: true, score: None },
            ..Self::default()
        })
    }
}
