//! Dispatches each subcommand to the engine and prints the response.

use std::io::{self, IsTerminal};

use super::{
    CliSession,
    args::CliCommand,
    demo,
    flags::{GlobalFlags, MatchFlags, read_text_or_stdin},
    forget, generate, hook, import, output, render, replay, run_task, serve,
};
use crate::{
    conversation::parse_output,
    engine::{self, live_run::requests::EntryRequest},
    error::{Error, Result},
    jsonl, limits, mcp,
    privacy::echo,
    record::{Step, labels},
};

/// Runs `command` and returns the process exit status.
pub(crate) fn run_command(session: &CliSession, global: &GlobalFlags, command: CliCommand) -> Result<u8> {
    let (engine, printer) = (&session.engine, session.printer);
    if matches!(
        command,
        CliCommand::Search { .. } | CliCommand::List { .. } | CliCommand::Stats | CliCommand::Report { .. }
    ) && !engine.get_store().exists()
    {
        output::print_diagnostic(format_args!("there is no store at {} yet", engine.get_store()));
    }
    match command {
        CliCommand::Demo { task } => demo::run_demo(session, task),
        CliCommand::RunTask(arguments) => run_task::run_task_command(session, arguments),
        CliCommand::Begin(task) => session.call_and_print(task.into_begin_request()?, render::format_begin),
        CliCommand::Finish { run, actions, outcome, outcome_flags } => {
            let (actions, at, (outcome, correction)) =
                (read_steps(actions)?, outcome_flags.at, outcome_flags.into_outcome_and_correction(outcome));
            session.call_and_print(
                engine::Finish { run, actions, outcome, correction, at, broke_off: false },
                render::format_finish,
            )
        }
        CliCommand::Outcome { run, judge: true, .. } => {
            session.call_and_print(engine::JudgeRequest { run }, render::format_finish)
        }
        CliCommand::Outcome { run, outcome: status, outcome_flags, undo, revision, .. } => {
            let (at, (outcome, correction)) =
                (outcome_flags.at, outcome_flags.into_outcome_and_correction(status.unwrap_or_default()));
            let request = engine::OutcomeRequest {
                run,
                outcome: status.map(|_| outcome),
                correction,
                at,
                undo,
                revision,
            };
            session.call_and_print(request, render::format_finish)
        }
        CliCommand::Search {
            task,
            k,
            outcome,
            match_flags: MatchFlags { context, paths, conditions, filter },
        } => {
            let (task, conditions, filter) = (
                read_text_or_stdin(task, limits::TASK_BYTES)?,
                labels::from_pairs(conditions)?,
                labels::from_pairs(filter)?,
            );
            let request = engine::SearchRequest {
                task,
                context: context.read_context()?,
                k,
                outcome,
                filter,
                paths,
                conditions,
                at: None,
            };
            session.call_and_print(request, render::format_search)
        }
        CliCommand::CheckAction { action, task, after, at, match_flags } => {
            let MatchFlags { context, paths, conditions, filter } = match_flags;
            let (task, conditions, filter) = (
                read_text_or_stdin(task, limits::TASK_BYTES)?,
                labels::from_pairs(conditions)?,
                labels::from_pairs(filter)?,
            );
            let actions = (!after.is_empty()).then(|| after.into_iter().map(Step::new).collect());
            let request = engine::CheckActionRequest {
                task,
                action,
                actions,
                context: context.read_context()?,
                paths,
                conditions,
                filter,
                at,
            };
            let response = session.call(request)?;
            printer
                .print_response(&response, render::format_check_action)
                .map(|_| u8::from(response.dead_end))
        }
        CliCommand::DeadEnds { limit } => {
            session.call_and_print(engine::DeadEndsRequest { limit: Some(limit) }, render::format_dead_ends)
        }
        CliCommand::Show { id, closely } => {
            session.call_and_print(engine::ShowRequest { record: id, closely }, render::format_show)
        }
        CliCommand::List { limit, before, awaiting, outcome, filter } => {
            let request = engine::ListRequest {
                limit: Some(limit),
                before,
                awaiting,
                outcome,
                filter: labels::from_pairs(filter)?,
            };
            session.call_and_print(request, render::format_list)
        }
        CliCommand::Stats => session.call_and_print(engine::StatsRequest {}, render::format_stats),
        CliCommand::Explain { task, match_flags: MatchFlags { context, paths, conditions, filter } } => {
            let task = read_text_or_stdin(task, limits::TASK_BYTES)?;
            let is_run = session.call(EntryRequest::Id(task.clone()))?.run.is_some();
            let (task, run) = if is_run { (None, Some(task)) } else { (Some(task), None) };
            let request = engine::ExplainRequest {
                task,
                run,
                context: context.read_context()?,
                paths,
                conditions: labels::from_pairs(conditions)?,
                filter: labels::from_pairs(filter)?,
            };
            session.call_and_print(request, render::format_explanation)
        }
        CliCommand::Report { since, html: Some(file) } => {
            super::report::run_html_report(session, &engine::ReportRequest { since }, &file)
        }
        CliCommand::Report { since, html: None } => {
            session.call_and_print(engine::ReportRequest { since }, render::format_report)
        }
        CliCommand::Audit { file, since } => super::audit::run_audit(session, &file, since),
        CliCommand::Import(arguments) => import::run_import(session, &arguments),
        CliCommand::Export(arguments) => super::export::run_export(session, &arguments),
        CliCommand::Replay(arguments) => replay::run_replay(session, &arguments),
        CliCommand::Jsonl => {
            output::check_write_result(jsonl::serve_requests(&**engine, io::stdin().lock(), io::stdout()))
                .map(|_| 0)
        }
        CliCommand::Serve(arguments) => serve::run_serve(session, arguments),
        CliCommand::Key(command) => super::key::run_key_command(session, command),
        CliCommand::Mcp { hints } => {
            mcp::McpServer { service: engine.clone(), hints }.serve_stdio().map(|()| 0)
        }
        CliCommand::Hook(arguments) => {
            arguments.command.map_or(Ok(0), |command| hook::run_hook_command(session, global, command))
        }
        CliCommand::Completions { shell } => generate::run_completions(shell),
        CliCommand::Man { directory } => generate::run_man(directory.as_deref()),
        CliCommand::Note(command) => super::note::run_note_command(session, command),
        CliCommand::Trace { id, limit } => {
            session.call_and_print(engine::TraceRequest { record: id, limit }, render::format_trace)
        }
        CliCommand::Retract { select, undo } => {
            let request = engine::RetractRequest {
                descendants: select.descendants,
                undo,
                select: select.into_selection()?,
            };
            session.call_and_print(request, |response| render::format_retract(response, undo))
        }
        CliCommand::Forget { select, dry_run, yes } => forget::run_forget(
            session,
            engine::ForgetRequest {
                descendants: select.descendants,
                dry_run,
                select: select.into_selection()?,
                ..Default::default()
            },
            yes,
        ),
        CliCommand::Backup { directory } => super::maintenance::run_backup(session, &directory),
        CliCommand::Doctor => super::maintenance::run_doctor(session),
        CliCommand::Reindex => super::maintenance::run_reindex(session),
    }
}

/// Returns the steps from `--action`, or from standard input if `actions` is empty or `-`.
fn read_steps(actions: Vec<String>) -> Result<Vec<Step>> {
    if !actions.is_empty() && actions != ["-"] {
        return Ok(actions.into_iter().map(Step::new).collect());
    }
    let mut input = match io::stdin().is_terminal() && actions.is_empty() {
        true => String::new(),
        false => read_text_or_stdin("-".to_owned(), limits::RECORD_BYTES)?,
    };
    if input.trim().is_empty() {
        return Err(Error::invalid_input(
            "no actions were provided; pass each with --action, or send them on standard input",
        ));
    }
    if !input.trim_start().starts_with('[') {
        echo::strip_blocks_from_output(&mut input);
    }
    Ok(parse_output(&input).steps)
}
