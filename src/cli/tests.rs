//! Keeps the command-line reference equal to what clap declares.

use std::{env, fmt::Write, fs};

use clap::{Arg, Command, CommandFactory};

use super::CliArgs;

const REFERENCE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/cli.md");

fn format_argument_row(argument: &Arg) -> String {
    let value_name = argument.get_value_names().filter(|_| argument.get_action().takes_values());
    let names = [
        argument.get_short().map(|short| format!("-{short}")),
        argument.get_long().map(|long| format!("--{long}")),
        value_name.map(|names| names[0].to_string()),
    ];
    let names: Vec<_> = names.into_iter().flatten().collect();
    let mut help = argument.get_help().map(ToString::to_string).unwrap_or_default();
    if let ([default], Some(_)) = (argument.get_default_values(), value_name) {
        write!(help, " [default: {}]", default.display()).unwrap();
    }
    if let Some(variable) = argument.get_env() {
        write!(help, " [env: {}]", variable.display()).unwrap();
    }
    let [names, help] = [names.join(" "), help.replace('<', "\\<")].map(|cell| cell.replace('|', "\\|"));
    format!("| `{names}` | {help} |\n")
}

fn append_command(page: &mut String, command: &mut Command, is_root: bool) {
    let usage = command.render_usage().to_string();
    let usage = usage.trim_start_matches("Usage: ").lines().next().unwrap_or_default();
    let about = command.get_about().map(ToString::to_string).unwrap_or_default();
    write!(page, "\n## {}\n\n{about}: `{usage}`\n", command.get_bin_name().unwrap_or("afresh")).unwrap();
    let is_listed = |argument: &&Arg| {
        !argument.is_hide_set() && argument.get_id() != "help" && (is_root || !argument.is_global_set())
    };
    let rows: String = command.get_arguments().filter(is_listed).map(format_argument_row).collect();
    if !rows.is_empty() {
        write!(page, "\n| argument | meaning |\n|---|---|\n{rows}").unwrap();
    }
    for subcommand in command.get_subcommands_mut().filter(|subcommand| subcommand.get_name() != "help") {
        append_command(page, subcommand, false);
    }
}

/// Set `AFRESH_UPDATE_SNAPSHOTS=1` to rewrite the page.
#[test]
fn reference_page_matches_command_declarations() {
    let mut page =
        "# Command-line reference\n\nThis page is generated from the same definitions as `--help`.\n"
            .to_owned();
    let mut command = CliArgs::command();
    command.build();
    append_command(&mut page, &mut command, true);
    if env::var_os("AFRESH_UPDATE_SNAPSHOTS").is_some() {
        fs::write(REFERENCE_PATH, &page).unwrap();
    }
    assert!(fs::read_to_string(REFERENCE_PATH).unwrap() == page, "rerun with AFRESH_UPDATE_SNAPSHOTS=1");
}
