//! The `hook` command: handles one Claude Code event, and installs, uninstalls or sets outcomes through
//! subcommands.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::Duration,
};

use clap::{Args, Subcommand};
use serde_json::json;

use super::{
    CliSession,
    flags::{self, GlobalFlags},
    output, process, render,
};
use crate::{
    engine::{Engine, validate_check_syntax},
    error::{Error, ErrorCode, Result, catch_panic},
    hooks::{GitRepository, HookAction, HookEvent, HookHandler, settings},
    json::parse_json,
    limits,
    record::{Outcome, OutcomeSource, Status, Step},
    text,
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct HookArgs {
    #[command(subcommand)]
    pub command: Option<HookCommand>,
    #[command(flatten)]
    pub options: HookOptions,
}

#[derive(Args, Clone)]
pub(crate) struct HookOptions {
    /// Shell command, such as the test suite, whose exit status sets the outcome of each turn that made
    /// changes
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Timeout for the check command
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = flags::parse_duration)]
    check_timeout: Duration,
    /// Timeout for handling one event
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = flags::parse_duration)]
    deadline: Duration,
    /// Also serve generated hints. Claude Code stores them in its transcript, where later turns can read them
    #[arg(long)]
    hints: bool,
}

#[derive(Subcommand)]
pub(crate) enum HookCommand {
    /// Add the hook to this repository's Claude Code settings
    Install {
        #[command(flatten)]
        options: HookOptions,
        /// Write to the shared .claude/settings.json [default: .claude/settings.local.json]
        #[arg(long)]
        shared: bool,
    },
    /// Remove the hook from this repository's Claude Code settings
    Uninstall,
    /// Mark the last turn in this checkout as a failure
    Wrong {
        /// The steps that should have been taken, one per argument
        correction: Vec<String>,
        /// Reason for the failure
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Mark the last turn in this checkout as a success
    Right,
}

/// Handles the event on standard input in a worker thread, and returns when it finishes or times out.
///
/// Errors are printed and not returned, because the caller always exits with status 0.
pub(crate) fn handle_event_with_timeout(global: GlobalFlags, options: HookOptions) {
    let (timeout_sender, timeout_receiver) = mpsc::channel();
    let mut timeout = options.deadline;
    process::install_signal_handlers();
    thread::spawn(move || {
        if let Err(error) = catch_panic(|| {
            handle_event(&global, &options, |duration| timeout_sender.send(duration).unwrap_or(()))
        }) {
            output::print_diagnostic(error);
        }
    });
    loop {
        match timeout_receiver.recv_timeout(timeout) {
            Ok(duration) => timeout = duration,
            Err(mpsc::RecvTimeoutError::Timeout) => {
                return output::print_diagnostic(format_args!(
                    "the hook timed out after {timeout:?}; see --deadline and --check-timeout"
                ));
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => return,
        }
    }
}

fn handle_event(global: &GlobalFlags, options: &HookOptions, reset_timeout: impl Fn(Duration)) -> Result<()> {
    let mut bytes = Vec::new();
    let read_result = io::stdin().take(limits::LINE_BYTES.max as u64).read_to_end(&mut bytes);
    read_result.map_err(|error| Error::invalid_input(format!("standard input cannot be read: {error}")))?;
    let event: HookEvent = parse_json(&bytes)?;
    // Prefer `CLAUDE_PROJECT_DIR`: the agent may have changed its working directory since the turn began.
    let directory =
        std::env::var_os("CLAUDE_PROJECT_DIR").map_or(Path::new(".").join(&event.cwd), PathBuf::from);
    let mut config = global.load_config()?;
    config.embedder.is_short_lived = true;
    let (engine, repository) = (Engine::new(config)?, GitRepository::discover(&directory));
    let project = &global.project.clone().unwrap_or_else(|| repository.get_project_name());
    let hook = HookHandler { service: &engine, project, repository: &repository, hints: options.hints };
    match hook.handle_event(&event)? {
        HookAction::Done => {}
        HookAction::Print(output) => drop(output::print_stdout(&output)?),
        HookAction::RunCheck(turn) => {
            reset_timeout(options.check_timeout + options.deadline);
            if let Some(command) = &options.check {
                std::env::set_current_dir(&repository.root)
                    .map_err(|error| Error::new(ErrorCode::Io, error.to_string()))?;
                hook.run_turn_check(&turn, command, options.check_timeout)?;
            }
            engine.get_store().refresh_project_index(project)?;
        }
    }
    Ok(())
}

pub(crate) fn run_hook_command(
    session: &CliSession,
    global: &GlobalFlags,
    command: HookCommand,
) -> Result<u8> {
    let repository = GitRepository::discover(Path::new("."));
    let project = &global.project.clone().unwrap_or_else(|| repository.get_project_name());
    let [local_settings, shared_settings] =
        ["settings.local.json", "settings.json"].map(|name| repository.root.join(".claude").join(name));
    let set_outcome = |status: Status, reason, correction: Vec<String>| {
        let hook = HookHandler { service: &*session.engine, project, repository: &repository, hints: false };
        let outcome = Outcome { source: OutcomeSource::Human, reason, ..status.into() };
        let (task, response) =
            hook.set_last_turn_outcome(outcome, correction.into_iter().map(Step::new).collect())?;
        session.printer.print_response(&response, |response| {
            format!("Task      {}\n{}", text::format_single_line(&task, 100), render::format_finish(response))
        })
    };
    match command {
        HookCommand::Wrong { correction, reason } => set_outcome(Status::Failure, reason, correction),
        HookCommand::Right => set_outcome(Status::Success, None, Vec::new()),
        HookCommand::Uninstall => {
            let removed =
                settings::uninstall_hook(&local_settings)? | settings::uninstall_hook(&shared_settings)?;
            let message = if removed {
                "Removed the hook. Its records are kept.\n"
            } else {
                "The hook is not installed here.\n"
            };
            session.printer.print_response(&json!({ "removed": removed }), |_| message.to_owned())
        }
        HookCommand::Install { options, shared } => {
            let (flags, file) =
                (global.to_arguments()?, if shared { &shared_settings } else { &local_settings });
            if shared && flags.iter().any(|flag| !flag.starts_with("--project=")) {
                let remedy = "each developer should set `store` in their own configuration file";
                return Err(Error::invalid_input(format!(
                    "--shared cannot be combined with a path that is local to this machine; {remedy}"
                )));
            } else if !shared && settings::is_installed(&shared_settings) {
                let message = "the hook is already in .claude/settings.json, and a second one would double \
                               each recorded step; pass --shared to change it";
                return Err(Error::new(ErrorCode::Conflict, message));
            }
            options.check.as_deref().map_or(Ok(()), validate_check_syntax)?;
            // Download the embedding model now, because the hook's timeout is too short for a download.
            session.engine.get_embedder().verify_model()?;
            let program = std::env::current_exe().ok().filter(|_| !shared).unwrap_or_else(|| "afresh".into());
            let command = [&[program.display().to_string()], &flags[..], &options.to_arguments()].concat();
            settings::install_hook(file, &command, options.deadline, options.check_timeout)?;
            if shared {
                settings::uninstall_hook(&local_settings)?;
            }
            let file = file.display().to_string();
            let flags: String =
                flags.iter().map(|flag| format!("{} ", shlex::try_quote(flag).unwrap_or_default())).collect();
            session.printer.print_response(&json!({"settings": file, "project": project}), |_| {
                format!(
                    "Added the hook to {file}. Its records go in the project {project:?}.\n\
                     When a turn goes wrong: afresh {flags}hook wrong \"what should have been done\"\n"
                )
            })
        }
    }
}

impl HookOptions {
    /// Returns the arguments that run `hook` with these options.
    fn to_arguments(&self) -> Vec<String> {
        let format_seconds_flag =
            |name: &str, duration: Duration| format!("--{name}={}", duration.as_secs_f64());
        let check = self.check.iter().flat_map(|command| {
            [format!("--check={command}"), format_seconds_flag("check-timeout", self.check_timeout)]
        });
        let hints = self.hints.then(|| "--hints".to_owned());
        ["hook".to_owned(), format_seconds_flag("deadline", self.deadline)]
            .into_iter()
            .chain(check)
            .chain(hints)
            .collect()
    }
}
