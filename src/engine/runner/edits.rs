//! Tracks the steps that a solver reported and the files that it changed, across all attempts at a task.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{SystemTime, UNIX_EPOCH},
};

use super::worktree::{self, GitWorktree, TreeSnapshot};
use crate::{
    conversation::AgentOutput,
    privacy::secrets,
    record::Step,
    text::{
        fragment::count_content_words,
        source::{is_patch, is_source_code},
    },
};

/// A solver that changes more files than this has installed or generated them, so no diff is recorded.
const MAX_CHANGED_FILES: usize = 500;
const MAX_PATCH_BYTES: usize = 4 << 20;
/// The most words of an answer that are looked up as paths.
const MAX_PATH_LOOKUPS: usize = 2000;
/// Untracked top-level files with these suffixes are an agent's logs. In a subdirectory they may be fixtures.
const LOG_FILE_SUFFIXES: [&str; 3] = [".log", ".jsonl", ".out"];
/// Untracked files with these suffixes, or under these directories, are an agent's temporary files and notes.
const AGENT_FILE_SUFFIXES: [&str; 3] = [".tmp", ".orig", ".rej"];
const AGENT_FILE_PREFIXES: [&str; 4] = [".claude/", ".codex/", ".gemini/", ".aider"];

/// Tracks the attempts at one task, so that the record of each contains every change that its check
/// evaluated.
#[derive(Default)]
pub(crate) struct EditTracker {
    worktree: Option<GitWorktree>,
    /// The working tree before the first attempt since the last reset, and before the current one.
    snapshots: Option<(TreeSnapshot, TreeSnapshot)>,
    /// The files that the solver has changed. Those that only the check changed are left out.
    changed_paths: BTreeSet<String>,
    /// The steps of earlier attempts whose effects are still there.
    earlier_steps: Vec<Step>,
    /// The steps of the current attempt, and whether they have certainly been executed.
    current_steps: (Vec<Step>, bool),
    attempt_start: Option<SystemTime>,
    /// Why the recorded diff is missing or partial.
    pub warning: Option<String>,
}

impl EditTracker {
    /// Creates a tracker that also records the diff of the git working tree that contains the current
    /// directory, if any.
    pub(crate) fn with_worktree(store_directory: Option<&Path>) -> Self {
        let mut tracker = Self::default();
        let open_result =
            worktree::find_repository_root().map(|root| GitWorktree::open(root, store_directory));
        tracker.worktree = tracker.warn_on_error(open_result.transpose()).flatten();
        tracker
    }

    /// Call before the solver starts. `was_reset` says that the effects of earlier attempts were undone.
    pub(crate) fn begin_attempt(&mut self, was_reset: bool) {
        let (steps, was_executed) = std::mem::take(&mut self.current_steps);
        if was_reset {
            (self.snapshots, self.changed_paths, self.earlier_steps) = Default::default();
        } else if was_executed
            || self.attempt_start.is_some_and(|start| mentions_file_changed_since(&steps, start))
        {
            self.earlier_steps = append_steps(std::mem::take(&mut self.earlier_steps), steps);
        }
        let snapshot = self.worktree.as_ref().map(GitWorktree::take_snapshot);
        let base = self.snapshots.take().map(|(base, _)| base);
        let snapshot = self.warn_on_error(snapshot.transpose()).flatten();
        self.snapshots = snapshot.map(|snapshot| (base.unwrap_or_else(|| snapshot.clone()), snapshot));
        self.attempt_start = Some(SystemTime::now());
    }

    /// Returns the steps to store for an attempt whose solver printed `output`, and whether it edited files
    /// in place.
    pub(crate) fn collect_steps(&mut self, output: AgentOutput, is_repair: bool) -> (Vec<Step>, bool) {
        let patch = self.build_patch(&output, is_repair);
        let patch = self.warn_on_error(patch).unwrap_or_default();
        let AgentOutput { mut steps, is_transcript, .. } = output;
        if !patch.is_empty() && !is_transcript {
            // If there is a diff, any output that is not a command is only the agent's description of that
            // diff.
            steps.retain(|step| is_shell_command(&step.action));
        }
        self.current_steps = (steps.clone(), is_transcript || !patch.is_empty());
        let mut steps = append_steps(self.earlier_steps.clone(), steps);
        if patch.is_empty() {
            return (steps, false);
        }
        steps.push(Step::new(patch));
        (steps, true)
    }

    /// Returns the diff of every file that the solver has changed since the last reset.
    fn build_patch(&mut self, output: &AgentOutput, is_repair: bool) -> io::Result<String> {
        let (Some(worktree), Some((base, before))) = (&self.worktree, &self.snapshots) else {
            return Ok(String::new());
        };
        let after = worktree.take_snapshot()?;
        let mut changes =
            if after == *before { Vec::new() } else { worktree.list_changes(before, &after)? };
        if changes.len() > MAX_CHANGED_FILES {
            return Err(io::Error::other(format!(
                "{} files changed; list generated files in .gitignore",
                changes.len()
            )));
        } else if !changes.is_empty() {
            let tracked = worktree
                .list_tracked_paths(&Vec::from_iter(changes.iter().map(|change| change.path.as_str())))?;
            if let Some(binary) =
                changes.iter().find(|change| change.is_binary && tracked.contains(&change.path))
            {
                self.warning =
                    Some(format!("the recorded diff leaves out the binary file {:?}", binary.path));
            }
            changes.retain(|change| {
                !change.is_binary && (tracked.contains(&change.path) || !is_agent_file(&change.path))
            });
            // A solver that gives an answer and only updates untracked files of its own has edited nothing.
            let is_mentioned =
                |path: &str| output.steps.iter().any(|step| step.action.contains(get_file_name(path)));
            let has_answer =
                output.steps.iter().map(|step| count_content_words(&step.action)).sum::<usize>() >= 2;
            let is_edit = |path: &String| tracked.contains(path) || is_mentioned(path);
            if is_repair
                || output.is_transcript
                || !has_answer
                || changes.iter().any(|change| is_edit(&change.path))
            {
                self.changed_paths.extend(changes.into_iter().map(|change| change.path));
            }
        }
        let patch = worktree.build_patch(base, &after, &self.changed_paths, 3)?;
        if patch.len() > MAX_PATCH_BYTES {
            return Err(io::Error::other(format!(
                "it has {} bytes, and the limit is {MAX_PATCH_BYTES}",
                patch.len()
            )));
        }
        let patch = remove_saved_prompts(&patch);
        if is_stored_verbatim(&patch) {
            return Ok(patch);
        }
        for context_lines in [1, 0] {
            let reduced = worktree.build_patch(base, &after, &self.changed_paths, context_lines)?;
            let reduced = remove_hunk_headings(&remove_saved_prompts(&reduced));
            if is_stored_verbatim(&reduced) {
                return Ok(reduced);
            }
        }
        self.warning = Some(
            "the recorded diff cannot be replayed: a changed line holds a secret or is not UTF-8".to_owned(),
        );
        Ok(patch)
    }

    fn warn_on_error<T>(&mut self, result: io::Result<T>) -> Option<T> {
        result
            .inspect_err(|error| {
                self.warning = Some(format!("the working tree's diff was not recorded: {error}"))
            })
            .ok()
    }
}

/// Appends `later` to `earlier`, unless `earlier` already ends with it. Two single patches are concatenated.
fn append_steps(mut earlier: Vec<Step>, later: Vec<Step>) -> Vec<Step> {
    let has_same_actions =
        |steps: &[Step]| steps.iter().map(|step| &step.action).eq(later.iter().map(|step| &step.action));
    match (earlier.as_mut_slice(), later.as_slice()) {
        ([first], [second]) if first.action.ends_with(&second.action) => {}
        ([first], [second]) if is_patch(&first.action) && is_patch(&second.action) => {
            first.action += &second.action
        }
        (steps, _) if has_same_actions(&steps[steps.len().saturating_sub(later.len())..]) => {}
        _ => earlier.extend(later),
    }
    earlier
}

/// Returns `patch` without the files into which the solver has saved its prompt, which contains the hint.
fn remove_saved_prompts(patch: &str) -> String {
    let lines: Vec<_> = patch.split_inclusive('\n').collect();
    let files = lines.chunk_by(|_, next| !next.starts_with("diff --git "));
    let contains_prompt =
        |file: &[&str]| file.iter().any(|line| line.starts_with('+') && line.contains("afresh-memory>"));
    files.filter(|file| !contains_prompt(file)).flatten().copied().collect()
}

/// Whether `patch` lost no bytes to UTF-8 decoding, and will lose none to redaction.
fn is_stored_verbatim(patch: &str) -> bool {
    !patch.contains(char::REPLACEMENT_CHARACTER) && secrets::redact_secrets(patch) == patch
}

/// Returns `patch` without the source line that git quotes after each hunk's line numbers.
fn remove_hunk_headings(patch: &str) -> String {
    let remove_heading = |line: &str| match line.split_once(" @@ ") {
        Some((ranges, _)) if line.starts_with("@@ ") => format!("{ranges} @@\n"),
        _ => line.to_owned(),
    };
    patch.split_inclusive('\n').map(remove_heading).collect()
}

fn is_agent_file(path: &str) -> bool {
    !path.contains('/') && LOG_FILE_SUFFIXES.iter().any(|suffix| path.ends_with(suffix))
        || AGENT_FILE_SUFFIXES.iter().any(|suffix| path.ends_with(suffix))
        || AGENT_FILE_PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

fn get_file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether `action` starts with a program on `PATH_BYTES`, a path to one, or a shell builtin.
fn is_shell_command(action: &str) -> bool {
    let program = action.split_whitespace().next().unwrap_or_default();
    let directories = std::env::var_os("PATH").unwrap_or_default();
    let is_installed =
        || std::env::split_paths(&directories).any(|directory| directory.join(program).is_file());
    let is_script = is_source_code(action) && action.starts_with("#!");
    !action.starts_with("diff ")
        && (is_script
            || matches!(program, "cd" | "export" | "source")
            || program.starts_with("./")
            || is_installed())
}

/// Returns true if a word of `steps` is the path of a file that has changed since `start`, which shows that
/// the steps were executed.
fn mentions_file_changed_since(steps: &[Step], start: SystemTime) -> bool {
    // File time stamps come from a clock that lags by up to one timer tick.
    const CLOCK_LAG_SECONDS: f64 = 0.01;
    let start = start.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64() - CLOCK_LAG_SECONDS;
    let is_separator = |c: char| c.is_whitespace() || "\"'`<>;,()=".contains(c);
    let words = steps.iter().flat_map(|step| step.action.split(is_separator)).filter(|word| !word.is_empty());
    let mut paths =
        words.take(MAX_PATH_LOOKUPS).flat_map(|word| [word, word.strip_prefix("b/").unwrap_or(word)]);
    paths.any(|path| {
        fs::metadata(path)
            .is_ok_and(|file| file.is_file() && file.ctime() as f64 + file.ctime_nsec() as f64 / 1e9 >= start)
    })
}
