//! The experiment journal: one JSON line for each run and each lesson-writing reply.
//!
//! An experiment resumes by executing its main loop again and taking completed work from the journal. Only
//! the engine's store needs separate persistence: lessons are rebuilt from the runs and the replies.

use std::{
    collections::BTreeMap,
    fmt,
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use afresh::record::ModelUsage;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    EvalResult,
    arms::{ExperimentArm, MemorySnapshot},
    task_run::TaskRun,
};

/// The value of `hint.evidence_budget` in a journal that does not record it.
pub const IMPLICIT_EVIDENCE_BUDGET: usize = 24_000;

/// Identifies one round of one arm in one repeat. `repeat` and `number` count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RoundKey {
    pub arm: ExperimentArm,
    pub repeat: u32,
    pub number: u32,
}

impl fmt::Display for RoundKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, repeat {}, round {}", self.arm, self.repeat, self.number)
    }
}

/// An event within a round. The variants are in chronological order.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JournalEvent {
    /// The next training run.
    Learned(TaskRun),
    /// The next reply to a lesson-writing request.
    Wrote { reply: String, usage: ModelUsage },
    /// The memory snapshot taken before scoring.
    Frozen(MemorySnapshot),
    /// A held-out run.
    Scored(TaskRun),
    /// Scoring is complete, and the memory is verified to be unchanged.
    Checked,
}

impl JournalEvent {
    /// Returns the model usage of a run or a reply, or `None` for other events.
    pub fn usage(&self) -> Option<ModelUsage> {
        match self {
            Self::Learned(TaskRun { usage, .. })
            | Self::Scored(TaskRun { usage, .. })
            | Self::Wrote { usage, .. } => Some(*usage),
            Self::Frozen(_) | Self::Checked => None,
        }
    }
}

/// The accumulated events of one round.
#[derive(Debug, Default)]
pub struct RoundProgress {
    pub training_runs: Vec<TaskRun>,
    pub replies: Vec<String>,
    /// The model usage of `replies`.
    pub lesson_usage: ModelUsage,
    pub snapshot: Option<MemorySnapshot>,
    /// Keyed by task id.
    pub held_out_runs: BTreeMap<String, TaskRun>,
    pub is_verified: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum JournalLine {
    Started { setup: Value, commit: String },
    Happened(RoundKey, Box<JournalEvent>),
}

/// The state accumulated from all lines of a journal.
#[derive(Default)]
pub struct JournalContents {
    pub setup: Value,
    /// The commits of afresh that produced at least one run or lesson-writing reply.
    pub commits: Vec<String>,
    /// The commit of the latest start, until it produces a run or a reply.
    pending_commit: Option<String>,
    pub rounds: BTreeMap<RoundKey, RoundProgress>,
    pub total_usage: ModelUsage,
}

impl JournalContents {
    fn apply_event(&mut self, round: RoundKey, event: JournalEvent) {
        if let Some(usage) = event.usage() {
            self.total_usage += usage;
            self.commits.extend(self.pending_commit.take());
            self.commits.dedup();
        }
        let progress = self.rounds.entry(round).or_default();
        match event {
            JournalEvent::Learned(run) => progress.training_runs.push(run),
            JournalEvent::Wrote { reply, usage } => {
                progress.lesson_usage += usage;
                progress.replies.push(reply);
            }
            JournalEvent::Frozen(snapshot) => progress.snapshot = Some(snapshot),
            JournalEvent::Scored(run) => {
                progress.held_out_runs.insert(run.task.clone(), run);
            }
            JournalEvent::Checked => progress.is_verified = true,
        }
    }

    fn apply_line(&mut self, line: JournalLine) {
        match line {
            JournalLine::Started { setup, commit } => {
                self.setup = setup;
                self.pending_commit = Some(commit);
            }
            JournalLine::Happened(round, event) => self.apply_event(round, *event),
        }
    }
}

/// An open journal file, exclusively locked against other processes.
pub struct ExperimentJournal(Mutex<(File, JournalContents)>);

impl ExperimentJournal {
    /// Opens or creates the journal in `directory`. Fails if the journal was started with a different
    /// `setup`.
    pub fn open(directory: &Path, setup: Value, commit: String) -> EvalResult<Self> {
        let path = directory.join("journal.jsonl");
        let journal =
            Self::open_and_load(directory, &path).map_err(|error| format!("{}: {error}", path.display()))?;
        let mut recorded_setup = journal.0.lock().1.setup.clone();
        // Allow the model settings to change until the first call succeeds, so that a mistyped name can be
        // corrected.
        if journal.get_total_usage().calls == 0 && recorded_setup.is_object() {
            recorded_setup["model"] = setup["model"].clone();
        }
        accept_equivalent_settings(&mut recorded_setup, &setup);
        if let Some(name) = find_difference(&recorded_setup, &setup).filter(|_| !recorded_setup.is_null()) {
            let (directory, remedy) =
                (directory.display(), "pass the original flags to resume it, or use a different directory");
            return Err(
                format!("{directory} contains an experiment with another {}; {remedy}", name.trim()).into()
            );
        }
        journal.append_line(JournalLine::Started { setup, commit })?;
        Ok(journal)
    }

    fn open_and_load(directory: &Path, path: &Path) -> EvalResult<Self> {
        fs::create_dir_all(directory)?;
        let file = File::options().create(true).read(true).append(true).open(path)?;
        file.try_lock()
            .map_err(|error| format!("{error}; check whether another experiment is using this directory"))?;
        let journal = Self(Mutex::new((file, JournalContents::default())));
        journal.load_lines()?;
        Ok(journal)
    }

    fn load_lines(&self) -> EvalResult<()> {
        let (file, contents) = &mut *self.0.lock();
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A last line without a newline was truncated by an interruption, and is discarded.
        let complete_length = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |index| index + 1);
        for line in serde_json::Deserializer::from_slice(&bytes[..complete_length]).into_iter() {
            contents.apply_line(
                line.map_err(|error| {
                    format!("{error}; the journal is corrupt, so use a different directory")
                })?,
            );
        }
        Ok(file.set_len(complete_length as u64)?)
    }

    /// Appends `event` to the journal and syncs the file.
    pub fn append_event(&self, round: RoundKey, event: JournalEvent) -> EvalResult<()> {
        self.append_line(JournalLine::Happened(round, Box::new(event)))
    }

    fn append_line(&self, line: JournalLine) -> EvalResult<()> {
        let text = serde_json::to_string(&line)? + "\n";
        let (file, contents) = &mut *self.0.lock();
        let write_result = file.write_all(text.as_bytes()).and_then(|()| file.sync_data());
        write_result.map_err(|error| format!("cannot write to the journal: {error}"))?;
        contents.apply_line(line);
        Ok(())
    }

    /// Calls `inspect` with the current progress of `round`.
    pub fn with_progress<T>(&self, round: RoundKey, inspect: impl FnOnce(&RoundProgress) -> T) -> T {
        inspect(self.0.lock().1.rounds.get(&round).unwrap_or(&RoundProgress::default()))
    }

    /// Returns the model usage of the whole experiment so far.
    pub fn get_total_usage(&self) -> ModelUsage {
        self.0.lock().1.total_usage
    }

    /// Closes the journal and returns its contents.
    pub fn into_contents(self) -> JournalContents {
        std::mem::take(&mut self.0.lock().1)
    }
}

/// Unlocks explicitly. Closing the file is not enough: a child process that another thread is spawning shares
/// the descriptor, and therefore the lock.
impl Drop for ExperimentJournal {
    fn drop(&mut self) {
        let _ = self.0.lock().0.unlock();
    }
}

/// Replaces each text under `recorded.engine` with that in `current` if they differ only in the struct name,
/// or in whether they state the implicit evidence budget.
fn accept_equivalent_settings(recorded: &mut Value, current: &Value) {
    let implicit_field = format!(" evidence_budget: {IMPLICIT_EVIDENCE_BUDGET},");
    let get_fields = |text: &Value| Some(text.as_str()?.split_once(" { ")?.1.replace(&implicit_field, ""));
    for (table, recorded_text) in
        recorded.get_mut("engine").and_then(Value::as_object_mut).into_iter().flatten()
    {
        let current_text = &current["engine"][table];
        if get_fields(recorded_text).is_some_and(|fields| Some(fields) == get_fields(current_text)) {
            recorded_text.clone_from(current_text);
        }
    }
}

/// Returns the space-separated key path of the first difference between `old` and `new`, or `None` if they
/// are equal.
fn find_difference(old: &Value, new: &Value) -> Option<String> {
    match old.as_object().zip(new.as_object()) {
        Some((old_fields, new_fields)) => {
            let mut keys = new_fields.keys().chain(old_fields.keys());
            keys.find_map(|key| Some(format!("{key} {}", find_difference(&old[key], &new[key])?)))
        }
        None => (old != new).then(String::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn journal_drop_releases_lock_despite_shared_descriptor() {
        let directory = tempfile::tempdir().unwrap();
        let open_journal = || ExperimentJournal::open(directory.path(), Value::Null, String::new());
        let journal = open_journal().unwrap();
        let _inherited = journal.0.lock().0.try_clone().unwrap();
        assert!(open_journal().is_err());
        drop(journal);
        open_journal().unwrap();
    }

    #[test]
    fn journal_resumes_only_with_equivalent_settings() {
        let directory = tempfile::tempdir().unwrap();
        let can_resume = |hint: &str| {
            let setup = serde_json::json!({"model": null, "engine": {"hint": hint}});
            ExperimentJournal::open(directory.path(), setup, String::new()).is_ok()
        };
        assert!(can_resume("HintConfig { budget: 9000, evidence_budget: 24000, contrast: true }"));
        assert!(can_resume("Settings { budget: 9000, contrast: true }"));
        assert!(!can_resume("Settings { budget: 9000, evidence_budget: 5000, contrast: true }"));
        assert!(!can_resume("Settings { budget: 8000, contrast: true }"));
    }

    #[test]
    fn commit_without_runs_is_not_listed() {
        let directory = tempfile::tempdir().unwrap();
        let open_journal =
            |commit: &str| ExperimentJournal::open(directory.path(), Value::Null, commit.to_owned()).unwrap();
        let round = RoundKey { arm: ExperimentArm::Records, repeat: 1, number: 1 };
        open_journal("ran").append_event(round, JournalEvent::Learned(TaskRun::default())).unwrap();
        open_journal("froze").append_event(round, JournalEvent::Frozen(MemorySnapshot::default())).unwrap();
        open_journal("ran").append_event(round, JournalEvent::Scored(TaskRun::default())).unwrap();
        open_journal("ran later").append_event(round, JournalEvent::Scored(TaskRun::default())).unwrap();
        assert_eq!(open_journal("reported").into_contents().commits, ["ran", "ran later"]);
    }
}
