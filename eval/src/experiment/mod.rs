//! The `experiment` subcommand, which reproduces the paper's experiment. `runner.rs` contains the main loop,
//! and `docs/internals/experiment.md` is the manual.

mod args;
mod plan;
mod runner;
mod settings_text;
#[cfg(test)]
mod tests;
mod worker_pool;

use std::{
    io::{Write, stdout},
    process::Command,
    time::Instant,
};

pub use args::ExperimentArgs;
use indicatif::{ProgressBar, ProgressStyle};
use plan::ExperimentPlan;
use runner::{BudgetExceeded, ExperimentRunner};
use worker_pool::WorkerPool;

use crate::{
    EvalResult,
    arms::TextSimilarity,
    chat::ChatClient,
    journal::ExperimentJournal,
    results::{ExperimentResults, ExperimentScope},
};

/// Runs or resumes an experiment, and prints its tables.
pub fn run_experiment(args: &ExperimentArgs) -> EvalResult<()> {
    execute_experiment(args)?.map_or(Ok(()), |results| Ok(write!(stdout(), "{results}")?))
}

/// Runs until the experiment is complete or a budget is exhausted, then saves and returns the results.
/// Returns `None` with `--estimate`.
fn execute_experiment(args: &ExperimentArgs) -> EvalResult<Option<ExperimentResults>> {
    let mut pool = WorkerPool(vec![args.environment.open()?]);
    let plan = ExperimentPlan::new(args, pool.0[0].describe()?)?;
    eprint!("{}", plan.format_estimate());
    if args.estimate {
        return Ok(None);
    }
    let mut chat = ChatClient::new(&plan.config.model, args.design.window as usize)?;
    let similarity = TextSimilarity::new(&plan.config.embedder)?;
    let journal = ExperimentJournal::open(
        &args.output_directory,
        plan.to_setup_json(similarity.name())?,
        get_commit(),
    )?;
    if args.traces {
        chat.enable_trace(&args.output_directory.join("traces.jsonl"))?;
    }
    for _ in 1..args.jobs.get() {
        pool.0.push(args.environment.open()?);
    }

    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} runs, {msg}, {eta} left")?;
    let run_count = plan.arms.iter().map(|&arm| plan.count_runs(arm)).fold(0, u64::saturating_add);
    let progress_bar = ProgressBar::new(run_count).with_style(style);
    let (plan, start_time) = (&plan, Instant::now());
    let result = ExperimentRunner {
        plan,
        chat: &chat,
        similarity: &similarity,
        journal: &journal,
        progress_bar: &progress_bar,
        start_time,
    }
    .run_rounds(&mut pool);
    progress_bar.finish_and_clear();
    match result {
        Err(error) if error.is::<BudgetExceeded>() => eprintln!("stopped: {error}"),
        result => result.inspect_err(|_| {
            eprintln!(
                "completed runs are saved: run the same command to resume, or add --budget-calls 0 to \
                 report them"
            );
        })?,
    }

    let (rounds, repeats) = (args.rounds.get(), args.repeats.get());
    let scope = ExperimentScope { arms: plan.arms.clone(), rounds, repeats, held_out: plan.held_out.len() };
    let results = ExperimentResults::new(&journal.into_contents(), scope);
    results.write_files(&args.output_directory)?;
    Ok(Some(results))
}

/// Returns the commit currently checked out in this program's source directory, with `-dirty` if it has
/// uncommitted changes.
fn get_commit() -> String {
    let git_arguments = ["describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"];
    let output = Command::new("git").args(git_arguments).current_dir(env!("CARGO_MANIFEST_DIR")).output();
    let output = output.ok().filter(|output| output.status.success());
    output.map_or_else(
        || "unknown".to_owned(),
        |output| String::from_utf8_lossy(&output.stdout).trim().to_owned(),
    )
}
