//! The `demo` command. The example data is embedded in the binary.

use std::fs;

use serde::Deserialize;

use super::{CliSession, args::ImportArgs, import, output, process, run_task};
use crate::{
    config::Config,
    engine::{Begin, Engine, SolverOptions},
    error::{Error, ErrorCode, Result},
};

const HISTORY_JSONL: &str = include_str!("../../datasets/returns-desk.jsonl");
const SCENARIO_TOML: &str = include_str!("../../datasets/demo.toml");

#[derive(Deserialize)]
struct DemoScenario {
    task: String,
    check: String,
    seed: u64,
}

pub(crate) fn run_demo(session: &CliSession, task: Option<String>) -> Result<u8> {
    let scenario: DemoScenario = toml::from_str(SCENARIO_TOML).expect("the embedded demo.toml is valid");
    let temp_directory = process::create_temp_directory()?;
    let history_path = temp_directory.path().join("history.jsonl");
    fs::write(&history_path, HISTORY_JSONL)
        .map_err(|error| Error::new(ErrorCode::Io, format!("{}: {error}", history_path.display())))?;

    let mut config =
        Config { retention_days: None, project: "demo".to_owned(), ..session.engine.get_config().clone() };
    config.selector.seed.get_or_insert(scenario.seed);
    config.store = Some(temp_directory.path().join("store"));
    let demo_session = CliSession { engine: Engine::new(config)?.into(), ..*session };
    let import_args = ImportArgs { paths: vec![history_path], ..ImportArgs::default() };
    let summary = import::import_files(&demo_session, &import_args)?;
    output::print_diagnostic(format_args!(
        "loaded {} example records into a temporary store, which is removed on exit",
        summary.counts.records
    ));

    // The example's check is valid only for the example's task.
    let solver_options =
        SolverOptions { check: task.is_none().then_some(scenario.check), ..SolverOptions::default() };
    run_task::solve_and_print(
        &demo_session,
        &Begin { task: task.unwrap_or(scenario.task), ..Begin::default() },
        &solver_options,
    )
}
