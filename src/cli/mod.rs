//! The command-line front end: resolves flags into a `Config`, then runs one subcommand against the engine.

mod args;
mod audit;
mod commands;
mod demo;
mod export;
mod flags;
mod forget;
mod generate;
mod hook;
mod import;
mod key;
mod maintenance;
mod note;
mod output;
mod output_file;
mod process;
mod render;
mod replay;
mod report;
mod run_task;
mod serve;
#[cfg(test)]
mod tests;

use std::{process::ExitCode, sync::Arc};

use args::{CliArgs, CliCommand};
use clap::{CommandFactory, Parser};
use output::ResultPrinter;

use crate::{
    api::{MemoryService, TypedRequest},
    engine::Engine,
    error::{self, Error, ErrorCode, Result},
};

/// State shared by all subcommands.
struct CliSession {
    engine: Arc<Engine>,
    /// True if a flag, an environment variable or the configuration file specifies the project.
    has_explicit_project: bool,
    printer: ResultPrinter,
}

impl CliSession {
    fn project(&self) -> &str {
        &self.engine.get_config().project
    }

    /// Executes `request` in the current project.
    fn call<R: TypedRequest>(&self, request: R) -> Result<R::Response> {
        <dyn MemoryService>::call(&*self.engine, self.project(), request)
    }

    /// Executes `request`, and prints its response as JSON or as the text from `render`.
    fn call_and_print<R>(&self, request: R, render: impl FnOnce(&R::Response) -> String) -> Result<u8>
    where
        R: TypedRequest<Response: serde::Serialize>,
    {
        self.printer.print_response(&self.call(request)?, render)
    }

    /// Fails unless the store and the current project exist.
    fn check_project_exists(&self) -> Result<()> {
        const MAX_LISTED_PROJECTS: usize = 20;
        let (store, project) = (self.engine.get_store(), self.project());
        store.check_exists()?;
        let projects = self.engine.list_projects()?;
        if projects.iter().any(|name| name == project) {
            return Ok(());
        }
        let listed_projects = &projects[..projects.len().min(MAX_LISTED_PROJECTS)];
        let message = format!(
            "the store at {store} has no project {project:?}; --project can be one of {listed_projects:?}"
        );
        Err(Error::new(ErrorCode::NotFound, message))
    }
}

/// Parses the process arguments, runs the subcommand and returns its exit status.
pub fn run_process() -> ExitCode {
    // Claude Code blocks the user's prompt if a hook exits with status 2, which clap uses for usage errors.
    let cli = match CliArgs::try_parse() {
        Err(error) if is_hook_event_invocation() => {
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        parsed => parsed.unwrap_or_else(|error| error.exit()),
    };
    process::initialize_process();
    if let CliCommand::Hook(hook::HookArgs { command: None, options }) = cli.command {
        hook::handle_event_with_timeout(cli.global, options);
        return ExitCode::SUCCESS;
    }
    let printer = ResultPrinter { json: cli.global.json };
    let status =
        error::catch_panic(|| run_cli(cli, printer)).unwrap_or_else(|error| printer.report_error(&error));
    ExitCode::from(status)
}

fn run_cli(cli: CliArgs, printer: ResultPrinter) -> Result<u8> {
    let mut config = cli.global.load_config()?;
    config.embedder.is_short_lived = cli.command.embeds_few_texts();
    let has_explicit_project = cli.global.project.is_some() || config.has_explicit_project();
    let session = CliSession { has_explicit_project, engine: Engine::new(config)?.into(), printer };
    let is_server = matches!(cli.command, CliCommand::Serve(_));
    let warns_if_project_missing =
        matches!(cli.command, CliCommand::CheckAction { .. } | CliCommand::DeadEnds { .. });
    let status = commands::run_command(&session, &cli.global, cli.command)?;
    // A new project and a misspelled one both have no dead ends, so warn without failing.
    if warns_if_project_missing && let Err(error) = session.check_project_exists() {
        output::print_diagnostic(error);
    }
    if !is_server {
        session.engine.refresh_index();
    }
    Ok(status)
}

/// Returns true if the process arguments, which failed to parse, invoke `hook` without a subcommand.
fn is_hook_event_invocation() -> bool {
    let (mut cli, mut arguments) = (CliArgs::command(), std::env::args_os().skip(1));
    cli.build();
    let mut command = &cli;
    while let Some(argument) = arguments.next() {
        let long = argument.to_str().and_then(|argument| argument.strip_prefix("--"));
        let flag = command.get_arguments().find(|flag| long.is_some() && flag.get_long() == long);
        if flag.is_some_and(|flag| flag.get_action().takes_values()) {
            arguments.next();
        }
        command = command.find_subcommand(&argument).unwrap_or(command);
    }
    command.get_name() == "hook"
}
