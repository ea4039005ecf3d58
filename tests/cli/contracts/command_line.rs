//! Commands, flags, environment variables and configuration keys.

use regex::Regex;

use super::snapshot::{SnapshotLines, assert_contains_snapshot, get_fixture_path};
use crate::harness::TestEnvironment;

/// Adds what `--help` declares for `command` and its subcommands. Global options are listed for the root
/// only.
fn collect_declarations(env: &TestEnvironment, command: &[&str], lines: &mut SnapshotLines) {
    let help = env.run_ok(&[command, &["--help"]].concat());
    let prefix = [&["afresh"], command].concat().join(" ");
    let argument_pattern = Regex::new(r"^ {2,6}(?:(-\w), )?(--[\w-]+|[<\[][\w.]+[>\]])( \[?<)?").unwrap();
    let attribute_pattern = Regex::new(r"(AFRESH_\w+)|^\s+- ([\w-]+):|alias(?:es)?: (--[\w-]+)").unwrap();
    let subcommand_pattern = Regex::new(r"^  ([a-z][\w-]*)").unwrap();
    let (mut section, mut argument) = ("", String::new());
    lines.insert(prefix.clone());
    for line in help.lines() {
        if !line.starts_with(' ') && line.ends_with(':') {
            section = line;
        } else if section == "Commands:" {
            if let Some(name) = subcommand_pattern.captures(line).filter(|name| &name[1] != "help") {
                collect_declarations(env, &[command, &[&name[1]]].concat(), lines);
            }
        } else if section != "Global options:" || command.is_empty() {
            if let Some(declaration) = argument_pattern.captures(line) {
                argument = format!("{prefix} {}", declaration[2].trim_matches(['<', '>', '[', ']']));
                lines.insert(format!("{argument}{}", declaration.get(3).map_or("", |_| " VALUE")));
                lines.extend(declaration.get(1).map(|short| format!("{argument}: {}", short.as_str())));
            }
            for attribute in attribute_pattern.captures_iter(line) {
                lines.extend(
                    attribute.iter().skip(1).flatten().map(|group| format!("{argument}: {}", group.as_str())),
                );
            }
        }
    }
}

#[test]
fn command_tree_has_every_released_command_flag_and_variable() {
    let mut lines = SnapshotLines::new();
    collect_declarations(&TestEnvironment::new(), &[], &mut lines);
    assert_contains_snapshot("command-line.txt", &lines);
}

#[test]
fn configuration_with_every_released_key_loads() {
    let config = afresh::Config::load(get_fixture_path("every-key.toml").as_ref()).unwrap();
    assert_eq!((config.project.as_str(), config.retention_days), ("desk", Some(400)));
}

#[test]
fn exit_statuses_are_the_released_ones() {
    let env = TestEnvironment::new();
    let get_status =
        |check| env.run_command(&["run-task", "Print a word", "--check", check, "--", "echo", "word"]).status;
    assert_eq!(["true", "false", "exit 127"].map(get_status), [0, 1, 3]);
    assert_eq!(env.run_command(&["show", "unknown-id"]).status, 2);
}
