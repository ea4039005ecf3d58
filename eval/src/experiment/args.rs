//! The command-line arguments of `experiment`.

use std::{num::NonZero, path::PathBuf};

use afresh::Config;
use serde::Serialize;

use crate::{EvalResult, agent::ActionConstraint, arms::ExperimentArm, environment::EnvironmentArgs};

/// The arguments of `experiment`.
#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(
    override_usage = "afresh-eval experiment <FOLDER> [OPTIONS] <--returns-desk|--csv FILE|-- PROGRAM...>"
)]
pub struct ExperimentArgs {
    /// The directory for the journal, the stores and the results. An existing experiment in it is resumed
    #[arg(value_name = "FOLDER")]
    pub output_directory: PathBuf,
    /// The arms to compare, separated by commas [default: all]
    #[arg(long, value_delimiter = ',')]
    pub arms: Vec<ExperimentArm>,
    /// Rounds of self-learning
    #[arg(long, default_value = "10", value_name = "N")]
    pub rounds: NonZero<u32>,
    /// The number of repeats, each with an empty memory and a different task order
    #[arg(long, default_value = "3", value_name = "N")]
    pub repeats: NonZero<u32>,
    /// The number of concurrent runs
    #[arg(long, default_value = "4", value_name = "N")]
    pub jobs: NonZero<usize>,
    /// Print the estimated number of model calls, and exit
    #[arg(long)]
    pub estimate: bool,
    /// Write the agent's and the lesson writers' prompts and replies, hints included, to traces.jsonl
    #[arg(long)]
    pub traces: bool,
    #[command(flatten)]
    pub design: DesignArgs,
    #[command(flatten)]
    pub budget: BudgetArgs,
    #[command(flatten)]
    pub models: ModelArgs,
    #[command(flatten)]
    pub environment: EnvironmentArgs,
}

/// The flags that must stay the same when an experiment is resumed.
#[derive(clap::Args, Serialize)]
#[command(next_help_heading = "Design")]
pub struct DesignArgs {
    /// The number of training tasks. Every round uses the same tasks
    #[arg(long, default_value = "100", value_name = "N")]
    pub train: NonZero<usize>,
    /// How many held-out tasks are scored after every round
    #[arg(long, default_value = "134", value_name = "N")]
    pub held_out: NonZero<usize>,
    /// The seed for the task sample, the task order and the mode selector
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
    /// The maximum number of steps in a run [default: the environment's own limit]
    #[arg(long, value_name = "N")]
    pub max_steps: Option<NonZero<usize>>,
    /// The maximum number of characters in an agent or lesson-writing request
    #[arg(long, default_value_t = 24_000, value_name = "N", value_parser = clap::value_parser!(u32).range(1000..))]
    pub window: u32,
    /// Restrict the agent to the environment's admissible actions
    #[arg(long, value_name = "HOW")]
    pub hold: Option<ActionConstraint>,
    /// Have the agent act without writing a thought first
    #[arg(long)]
    pub no_thoughts: bool,
    /// Give every memory the environment's solution to each training task that fails
    #[arg(long)]
    pub corrections: bool,
    /// An incorrect rule that is added to every arm's training prompts until it is deleted
    #[arg(long, value_name = "RULE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub plant: Option<String>,
    /// Delete the planted rule after this round's training tasks
    #[arg(long, default_value = "1", value_name = "ROUND", requires = "plant")]
    pub delete_after: NonZero<u32>,
}

/// Limits that stop the experiment. Runs in progress are completed first.
#[derive(clap::Args)]
#[command(next_help_heading = "Budget")]
pub struct BudgetArgs {
    /// Stop once the experiment has made this many model calls, counting those before it was resumed
    #[arg(long, value_name = "N")]
    pub budget_calls: Option<u64>,
    /// Stop once the experiment has used this many tokens, counting those before it was resumed
    #[arg(long, value_name = "N")]
    pub budget_tokens: Option<u64>,
    /// Stop this many minutes from now
    #[arg(long, value_name = "N")]
    pub budget_minutes: Option<u64>,
}

/// The models and the engine's settings, which all arms share.
#[derive(clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// The chat model's name. The key is read from OPENAI_API_KEY
    #[arg(long, env = "AFRESH_MODEL", value_name = "NAME")]
    model: Option<String>,
    /// Its OpenAI-compatible server, usually ending in /v1
    #[arg(long, env = "AFRESH_BASE_URL", hide_env_values = true, value_name = "URL")]
    base_url: Option<String>,
    /// An afresh configuration file, for the model's other settings, the embedder and the engine
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ModelArgs {
    /// Loads the engine configuration. Flags override the file, which overrides the defaults.
    pub fn load_config(&self) -> EvalResult<Config> {
        let mut config = self.config.as_deref().map(Config::load).transpose()?.unwrap_or_default();
        config.model.name = self.model.clone().or(config.model.name);
        config.model.base_url = self.base_url.clone().or(config.model.base_url);
        // The experiment's clock is simulated, so every record would be older than any retention period.
        config.retention_days = None;
        Ok(config)
    }
}
