//! The environments in which an agent acts. The types here are the messages of the adapter protocol in
//! `docs/internals/experiment.md`.

mod classification;
mod returns;
mod routing;
pub mod solutions;
mod subprocess;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{EvalResult, random::shuffle_with_seed};

/// Provides tasks, executes actions and scores the result. One task is active at a time.
pub trait TaskEnvironment: Send {
    /// Returns the environment's metadata and task lists.
    fn describe(&mut self) -> EvalResult<EnvironmentDescription>;

    /// Starts `task`. `round` counts from 1 and lets the environment change during the experiment.
    fn reset_task(&mut self, task: &str, round: u32) -> EvalResult<ResetResponse>;

    /// Executes `action`, which may be any text.
    fn execute_action(&mut self, action: &str) -> EvalResult<StepResponse>;

    /// Scores the active task in its current state.
    fn get_score(&mut self) -> EvalResult<TaskScore>;

    /// Returns actions that solve `task` from its initial state. Call `reset_task` before the next
    /// `execute_action`.
    fn get_solution(&mut self, task: &str, round: u32) -> EvalResult<Vec<String>>;
}

/// The response to the `describe` request.
#[derive(Clone, Debug, Deserialize)]
pub struct EnvironmentDescription {
    pub name: String,
    /// A version or a checksum that changes when the tasks do.
    pub data: String,
    /// The instructions that the agent receives for every task.
    pub instructions: String,
    /// The step limit of one task.
    pub max_steps: usize,
    pub train: Vec<TaskDescriptor>,
    pub held_out: Vec<TaskDescriptor>,
}

/// The id and kind of a task.
#[derive(Clone, Debug, Deserialize)]
pub struct TaskDescriptor {
    pub id: String,
    /// The stratum for sampling. Hidden from the agent and its memory.
    #[serde(default)]
    pub kind: String,
}

/// The response to the `reset` request: the goal and the initial state.
#[derive(Debug, Deserialize)]
pub struct ResetResponse {
    pub goal: String,
    #[serde(flatten)]
    pub state: StepResponse,
}

/// The response to the `step` request: the observation and the available actions.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct StepResponse {
    pub observation: String,
    /// The admissible actions. Empty if they cannot be enumerated.
    pub actions: Vec<String>,
    pub done: bool,
}

/// The response to the `score` request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskScore {
    pub success: bool,
    /// Partial credit, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f64>,
}

/// The flags that select and configure an environment.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Environment")]
#[command(group(clap::ArgGroup::new("environment").required(true).args(["returns_desk", "csv", "program"])))]
pub struct EnvironmentArgs {
    /// The built-in returns desk
    #[arg(long)]
    returns_desk: bool,
    /// Change the returns desk's policy, unannounced, from this round on
    #[arg(long, value_name = "ROUND", conflicts_with_all = ["csv", "program"])]
    policy_change: Option<u32>,
    /// A routing desk made of a CSV file with a header, a column of messages and a column of labels
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Take the held-out messages from this file [default: a fifth of --csv]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["returns_desk", "program"])]
    held_out_csv: Option<PathBuf>,
    /// The column of messages [default: the first]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["returns_desk", "program"])]
    text_column: Option<String>,
    /// The column of labels [default: the last]
    #[arg(long, value_name = "NAME", conflicts_with_all = ["returns_desk", "program"])]
    label_column: Option<String>,
    /// A program that implements the JSON-lines protocol, with its arguments
    #[arg(last = true)]
    program: Vec<String>,
}

impl EnvironmentArgs {
    /// Returns the flags of the built-in environments for the journal, with file names in place of paths. An
    /// external program reports its own configuration in `describe`.
    pub fn to_setup_json(&self) -> Value {
        let held_out = self.held_out_csv.as_deref().and_then(Path::file_name).map(OsStr::to_string_lossy);
        json!({
            "policy_change": self.policy_change, "held_out_csv": held_out,
            "text_column": self.text_column, "label_column": self.label_column,
        })
    }

    /// Starts an instance of the environment.
    pub fn open(&self) -> EvalResult<Box<dyn TaskEnvironment>> {
        Ok(match (&self.csv, self.program.split_first()) {
            (Some(file), _) => {
                let columns = [self.text_column.as_deref(), self.label_column.as_deref()];
                Box::new(routing::load_environment(file, self.held_out_csv.as_deref(), columns)?)
            }
            (_, Some((name, arguments))) => {
                Box::new(subprocess::SubprocessEnvironment::spawn_program(name, arguments)?)
            }
            _ => Box::new(returns::create_environment(self.policy_change)),
        })
    }
}

/// Returns the ids of at most `count` tasks, sampled round-robin from each kind.
pub fn sample_stratified(tasks: &[TaskDescriptor], count: usize, seed: u64) -> Vec<String> {
    let mut count_by_kind = BTreeMap::<&str, usize>::new();
    let mut ranked = Vec::new();
    for task in shuffle_with_seed(tasks, seed) {
        let rank = count_by_kind.entry(&task.kind).or_default();
        ranked.push((*rank, &task.id));
        *rank += 1;
    }
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().take(count).map(|(_, id)| id.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stratified_sample_represents_rare_and_common_kinds_equally() {
        let create_task = |n: u32| TaskDescriptor { id: n.to_string(), kind: (n < 3).to_string() };
        let tasks: Vec<_> = (0..100).map(create_task).collect();
        let sampled_ids = sample_stratified(&tasks, 6, 1);
        assert_eq!(sampled_ids.iter().filter(|id| ["0", "1", "2"].contains(&id.as_str())).count(), 3);
        assert_ne!(sampled_ids, sample_stratified(&tasks, 6, 2));
        assert_eq!(sample_stratified(&tasks, 500, 1).len(), 100);
    }
}
