//! Measures afresh against baselines, through its `internals` feature. `README.md` defines the measures.

mod agent;
mod arms;
mod baselines;
mod chat;
mod datasets;
mod digest;
mod embedding_cache;
mod environment;
mod experiment;
mod fetch;
mod journal;
mod metric_table;
#[cfg(test)]
mod mock_server;
mod quality;
mod random;
mod results;
mod speed;
mod standalone_selector;
mod system;
mod task_run;
mod temporary_engine;

use std::process::ExitCode;

use clap::Parser;

type EvalResult<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Measures afresh beside its baselines, on public data.
#[derive(Parser)]
enum EvalCommand {
    /// Measure mode selection, precedent retrieval, abstention and unlearning
    Judgement(quality::QualityArgs),
    /// Let an agent learn with each kind of memory, and score it on held-out tasks
    Experiment(Box<experiment::ExperimentArgs>),
    /// Check an environment by executing its reference solutions, with no model
    Solutions(environment::solutions::SolutionsArgs),
    /// Benchmark the executable: against other stores, across store sizes, and under load
    Speed(speed::SpeedArgs),
    /// Download the public data sets and verify their checksums
    Fetch(fetch::FetchArgs),
}

fn main() -> ExitCode {
    let result = match EvalCommand::parse() {
        EvalCommand::Judgement(args) => quality::run_measures(&args),
        EvalCommand::Experiment(args) => experiment::run_experiment(&args),
        EvalCommand::Solutions(args) => environment::solutions::check_solutions(&args),
        EvalCommand::Speed(args) => speed::run_benchmark(&args),
        EvalCommand::Fetch(args) => fetch::run_fetch(&args),
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
