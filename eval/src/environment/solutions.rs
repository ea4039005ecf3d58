//! The `solutions` subcommand: checks, without a model, that an environment's reference solutions succeed and
//! that no task succeeds before its first step.

use std::io::{Write, stdout};

use super::{EnvironmentArgs, TaskEnvironment, sample_stratified};
use crate::EvalResult;

/// The arguments of `solutions`.
#[derive(clap::Args)]
#[command(override_usage = "afresh-eval solutions [OPTIONS] <--returns-desk|--csv FILE|-- PROGRAM...>")]
pub struct SolutionsArgs {
    /// The number of training tasks to check, and of held-out tasks
    #[arg(long, default_value_t = 6, value_name = "N")]
    tasks: usize,
    #[command(flatten)]
    environment: EnvironmentArgs,
}

/// Prints the result of each reference solution, and fails unless all of them succeed.
pub fn check_solutions(args: &SolutionsArgs) -> EvalResult<()> {
    let mut environment = args.environment.open()?;
    let description = environment.describe()?;
    let tasks = [&description.train, &description.held_out]
        .map(|tasks| sample_stratified(tasks, args.tasks, 0))
        .concat();
    let mut success_count = 0;
    for task in &tasks {
        let (success, step_count) = execute_solution(environment.as_mut(), task)?;
        success_count += usize::from(success);
        writeln!(stdout(), "{task}: {} in {step_count} steps", if success { "won" } else { "lost" })?;
    }
    let summary = format!("{}: {success_count} of {} known solutions won", description.name, tasks.len());
    if success_count < tasks.len() || success_count == 0 {
        return Err(
            format!("{summary}; check the environment's `solution`, `step` and `score` operations").into()
        );
    }
    Ok(writeln!(stdout(), "{summary}")?)
}

/// Executes the reference solution of `task`. Returns whether it succeeded and the number of steps executed.
fn execute_solution(environment: &mut dyn TaskEnvironment, task: &str) -> EvalResult<(bool, usize)> {
    let actions = environment.get_solution(task, 1)?;
    environment.reset_task(task, 1)?;
    if environment.get_score()?.success {
        return Err(format!(
            "task {task} is scored as a success before any step; check the environment's `reset` and \
             `score` operations"
        )
        .into());
    }
    let mut step_count = 0;
    for action in &actions {
        step_count += 1;
        if environment.execute_action(action)?.done {
            break;
        }
    }
    Ok((environment.get_score()?.success, step_count))
}
