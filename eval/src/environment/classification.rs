//! A single-step environment: each task is a message, and the only action is a decision on it.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{
    EnvironmentDescription, ResetResponse, StepResponse, TaskDescriptor, TaskEnvironment, TaskScore,
};
use crate::{EvalResult, digest::sha256_hex};

/// A message and the decision that the policy requires for it.
#[derive(Serialize)]
pub struct ClassificationCase {
    pub text: String,
    pub kind: String,
    pub held_out: bool,
    pub decision: String,
    /// The round from which the expected decision changes, and the new decision.
    pub change: Option<(u32, String)>,
}

impl ClassificationCase {
    fn get_expected_decision(&self, round: u32) -> &str {
        self.change
            .as_ref()
            .filter(|(change_round, _)| round >= *change_round)
            .map_or(&self.decision, |(_, changed)| changed)
    }
}

/// An environment over a fixed list of cases. A task's id is the index of its case.
pub struct ClassificationEnvironment {
    name: String,
    instructions: &'static str,
    cases: Vec<ClassificationCase>,
    decisions: Vec<String>,
    /// The correct decision for the current case, or `None` once the agent has acted.
    expected_decision: Option<String>,
    success: bool,
}

impl ClassificationEnvironment {
    /// Creates an environment. The agent receives `instructions`, followed by the list of decisions.
    pub fn new(name: String, instructions: &'static str, cases: Vec<ClassificationCase>) -> Self {
        let decisions = BTreeSet::from_iter(cases.iter().map(|case| case.decision.clone()));
        Self {
            name,
            instructions,
            decisions: Vec::from_iter(decisions),
            cases,
            expected_decision: None,
            success: false,
        }
    }

    fn get_case(&self, task: &str) -> EvalResult<&ClassificationCase> {
        let case = task.parse().ok().and_then(|index: usize| self.cases.get(index));
        Ok(case.ok_or_else(|| format!("{} has no task {task:?}", self.name))?)
    }
}

impl TaskEnvironment for ClassificationEnvironment {
    fn describe(&mut self) -> EvalResult<EnvironmentDescription> {
        let list_tasks = |held_out: bool| {
            let cases = self.cases.iter().enumerate().filter(|(_, case)| case.held_out == held_out);
            cases
                .map(|(index, case)| TaskDescriptor { id: index.to_string(), kind: case.kind.clone() })
                .collect()
        };
        Ok(EnvironmentDescription {
            name: self.name.clone(),
            data: format!("sha256 {}", sha256_hex(serde_json::to_vec(&self.cases)?)),
            instructions: format!("{} The actions are: {}.", self.instructions, self.decisions.join(", ")),
            max_steps: 1,
            train: list_tasks(false),
            held_out: list_tasks(true),
        })
    }

    fn reset_task(&mut self, task: &str, round: u32) -> EvalResult<ResetResponse> {
        let case = self.get_case(task)?;
        let goal = case.text.clone();
        (self.expected_decision, self.success) = (Some(case.get_expected_decision(round).to_owned()), false);
        Ok(ResetResponse {
            goal,
            state: StepResponse { actions: self.decisions.clone(), ..StepResponse::default() },
        })
    }

    fn execute_action(&mut self, action: &str) -> EvalResult<StepResponse> {
        let expected_decision = self
            .expected_decision
            .take()
            .ok_or("`step` was called with no active task; call `reset` first")?;
        self.success = action.eq_ignore_ascii_case(&expected_decision);
        let observation = if self.success { "accepted" } else { "overruled" }.to_owned();
        Ok(StepResponse { observation, actions: Vec::new(), done: true })
    }

    fn get_score(&mut self) -> EvalResult<TaskScore> {
        Ok(TaskScore { success: self.success, score: None })
    }

    fn get_solution(&mut self, task: &str, round: u32) -> EvalResult<Vec<String>> {
        Ok(vec![self.get_case(task)?.get_expected_decision(round).to_owned()])
    }
}
