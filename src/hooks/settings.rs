//! Adds the hook to, and removes it from, a Claude Code settings file, preserving all other settings.

use std::{fs, io, path::Path, time::Duration};

use serde_json::{Map, Value, json};

use crate::{
    error::{Error, ErrorCode, Result},
    json::parse_json,
};

const HOOK_EVENTS: [&str; 4] = ["UserPromptSubmit", "PostToolUse", "PostToolUseFailure", "Stop"];
/// Suffix of afresh's hook commands. `|| true` keeps a hook that cannot start from failing the prompt, and
/// the shell comment identifies the hook.
const COMMAND_SUFFIX: &str = " || true # afresh";

/// Configures `file` to run `command` on each event, replacing any existing afresh hook.
///
/// The timeout given to Claude Code covers `event_timeout`, and for `Stop` also `check_timeout`.
pub(crate) fn install_hook(
    file: &Path,
    command: &[String],
    event_timeout: Duration,
    check_timeout: Duration,
) -> Result<()> {
    let command = shlex::try_join(command.iter().map(String::as_str))
        .map_err(|_| Error::invalid_input("the hook command cannot contain a NUL byte"))?;
    update_settings(file, |hooks| {
        for event in HOOK_EVENTS {
            let (command, timeout) = (command.clone() + COMMAND_SUFFIX, event_timeout.as_secs() + 2);
            let mut hook = json!({"type": "command", "command": command, "timeout": timeout});
            if event == "Stop" {
                // Run the check asynchronously, so that it does not block the user.
                (hook["async"], hook["timeout"]) =
                    (true.into(), (2 * event_timeout + check_timeout).as_secs().saturating_add(2).into());
            }
            hooks.entry(event).or_insert_with(|| json!([])).as_array_mut()?.push(json!({"hooks": [hook]}));
        }
        Some(())
    })
    .map(drop)
}

/// Returns true if `file` contains an afresh hook.
pub(crate) fn is_installed(file: &Path) -> bool {
    fs::read_to_string(file).is_ok_and(|settings| settings.contains(COMMAND_SUFFIX))
}

/// Removes afresh's hooks from `file`. Returns true if there were any.
pub(crate) fn uninstall_hook(file: &Path) -> Result<bool> {
    update_settings(file, |_| Some(()))
}

/// Removes afresh's hooks, then calls `add_hooks` on the `hooks` object. Returns true if the file changed.
fn update_settings(
    file: &Path,
    add_hooks: impl FnOnce(&mut Map<String, Value>) -> Option<()>,
) -> Result<bool> {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let to_io_error =
        |error: io::Error| Error::new(ErrorCode::Io, error.to_string()).with_location(file.display());
    let to_invalid_error = |cause: &str| {
        Error::invalid_input(format!("{cause}; the file was not modified, so fix it and retry"))
            .with_location(file.display())
    };
    let text = match fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        read => read.map_err(to_io_error)?,
    };
    let original: Map<String, Value> = match text.trim_ascii() {
        [] => Map::new(),
        json => parse_json(json).map_err(|error| to_invalid_error(&error.message))?,
    };
    let mut settings = original.clone();
    let hooks = settings.entry("hooks").or_insert_with(|| json!({})).as_object_mut();
    let to_shape_error = || to_invalid_error("`hooks` must be an object of arrays");
    let hooks = hooks.ok_or_else(to_shape_error)?;
    let had_afresh_hooks = remove_afresh_hooks(hooks);
    add_hooks(hooks).ok_or_else(to_shape_error)?;
    if hooks.is_empty() && (had_afresh_hooks || !original.contains_key("hooks")) {
        settings.shift_remove("hooks");
    }
    if settings == original {
        return Ok(false);
    } else if settings.is_empty() {
        return fs::remove_file(&file).map(|()| true).map_err(to_io_error);
    }
    write_settings(&file, &text, &settings).map(|()| true).map_err(to_io_error)
}

/// Returns true if any hook was removed. A group or event is removed only if it contained nothing but afresh
/// hooks.
fn remove_afresh_hooks(hooks: &mut Map<String, Value>) -> bool {
    let is_afresh_hook =
        |hook: &Value| hook["command"].as_str().is_some_and(|command| command.ends_with(COMMAND_SUFFIX));
    let mut found = false;
    hooks.retain(|_, groups| {
        let Some(groups) = groups.as_array_mut() else { return true };
        let removed_groups = groups.extract_if(.., |group| {
            let Some(list) = group.get_mut("hooks").and_then(Value::as_array_mut) else { return false };
            let had_afresh_hooks = list.extract_if(.., |hook| is_afresh_hook(hook)).count() > 0;
            found |= had_afresh_hooks;
            had_afresh_hooks && list.is_empty()
        });
        removed_groups.count() == 0 || !groups.is_empty()
    });
    found
}

/// Replaces `file` atomically, preserving its indentation and permissions.
fn write_settings(file: &Path, old_contents: &[u8], settings: &Map<String, Value>) -> io::Result<()> {
    let second_line = old_contents.split(|&byte| byte == b'\n').nth(1).unwrap_or_default();
    let indent = &second_line[..second_line.len() - second_line.trim_ascii_start().len()];
    let format =
        serde_json::ser::PrettyFormatter::with_indent(if indent.is_empty() { b"  " } else { indent });
    let directory = file.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let mut temporary_file = tempfile::NamedTempFile::new_in(directory)?;
    serde::Serialize::serialize(
        settings,
        &mut serde_json::Serializer::with_formatter(&mut temporary_file, format),
    )?;
    io::Write::write_all(&mut temporary_file, b"\n")?;
    if let Ok(metadata) = fs::metadata(file) {
        temporary_file.as_file().set_permissions(metadata.permissions())?;
    }
    temporary_file.as_file().sync_all()?;
    temporary_file.persist(file).map(drop).map_err(|error| error.error)
}
