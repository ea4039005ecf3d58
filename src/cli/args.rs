//! Subcommand and argument definitions. The doc comments are the `--help` text and the CLI reference.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Parser, Subcommand};
use jiff::Timestamp;

use super::flags::{self, GlobalFlags, MatchFlags, OutcomeFlags, SelectionFlags, TaskFlags};
use crate::{
    formats::{self, ExportFormat},
    record::{Mode, NoteKind, Status, labels, time},
};

const EXIT_STATUS_HELP: &str = "Exit status: 0 success; 1 the task ran and failed; 2 invalid input or \
                                configuration; 3 error in the store, the model, the solver or the check.";

/// A memory for LLM agents that stores what happened, and never a model's conclusions
#[derive(Parser)]
#[command(name = "afresh", version, after_help = EXIT_STATUS_HELP, max_term_width = 110)]
pub(crate) struct CliArgs {
    #[command(subcommand)]
    pub command: CliCommand,
    #[command(flatten)]
    pub global: GlobalFlags,
}

#[derive(Subcommand)]
pub(crate) enum CliCommand {
    /// Load the returns-desk example into a temporary store and run one task against it
    Demo {
        /// Task text to run instead of the example task
        task: Option<String>,
    },
    /// Run a task end to end: retrieve records, generate a hint, solve, check and store the result
    RunTask(RunTaskArgs),
    /// Begin a run and print the prompt to pass to your own agent
    Begin(TaskFlags),
    /// Finish a run: store its steps and its outcome
    Finish {
        /// Run id, as printed by `begin`
        run: String,
        /// A step that was taken (repeatable). If omitted, steps are read from standard input, one per line
        /// or as a JSON array
        #[arg(long = "action", value_name = "STEP", allow_hyphen_values = true)]
        actions: Vec<String>,
        /// Outcome of the run: success, failure or unknown
        #[arg(long, default_value = "unknown")]
        outcome: Status,
        #[command(flatten)]
        outcome_flags: OutcomeFlags,
    },
    /// Set or change the outcome of a run or record
    Outcome {
        /// Run or record id
        run: String,
        /// New outcome: success, failure or unknown
        #[arg(required_unless_present_any = ["judge", "undo"])]
        outcome: Option<Status>,
        /// Let the model evaluate the outcome. Only the status is stored, and it does not count as a trial
        /// for the mode selector
        #[arg(long, conflicts_with_all = ["outcome", "OutcomeFlags"])]
        judge: bool,
        /// Restore the previous outcome and correction
        #[arg(long, conflicts_with_all = ["outcome", "judge", "OutcomeFlags"])]
        undo: bool,
        /// Fail if the record has changed since this revision, as printed by `show`
        #[arg(long, conflicts_with = "judge")]
        revision: Option<String>,
        #[command(flatten)]
        outcome_flags: OutcomeFlags,
    },
    /// Find the records that would be retrieved for a task
    Search {
        /// Task text, or - to read it from standard input
        task: String,
        /// Maximum number of records to return [default: 5]
        #[arg(short, long)]
        k: Option<usize>,
        /// Return only records with this outcome
        #[arg(long)]
        outcome: Option<Status>,
        #[command(flatten)]
        match_flags: MatchFlags,
    },
    /// Check whether an action failed in earlier records of similar tasks. Exits with status 1 if it is a
    /// dead end
    CheckAction {
        /// The action to check
        action: String,
        /// Task text, or - to read it from standard input
        #[arg(long, allow_hyphen_values = true)]
        task: String,
        /// A step already taken in this task (repeatable, in order)
        #[arg(long, value_name = "STEP", allow_hyphen_values = true)]
        after: Vec<String>,
        /// Time to compare retry-after dates with [default: now]
        #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
        at: Option<Timestamp>,
        #[command(flatten)]
        match_flags: MatchFlags,
    },
    /// List the steps that failed repeatedly, across all tasks
    DeadEnds {
        /// Maximum number of steps to list
        #[arg(short = 'n', long, default_value = "20")]
        limit: usize,
    },
    /// Show a record or run, with its classification and the causes of a failure
    Show {
        /// Record or run id
        id: String,
        /// Also request a detailed analysis from the model. This costs one model call, and the result is not
        /// stored
        #[arg(long)]
        closely: bool,
    },
    /// List the most recent records and runs
    List {
        /// Maximum number of entries to list
        #[arg(short = 'n', long, default_value = "20")]
        limit: usize,
        /// List only entries stored before this id. To paginate, pass the last id of the previous page
        #[arg(long, value_name = "ID")]
        before: Option<String>,
        /// List only runs that have no outcome yet
        #[arg(long)]
        awaiting: bool,
        /// List only entries with this outcome
        #[arg(long)]
        outcome: Option<Status>,
        /// List only entries with this tag (repeatable)
        #[arg(long, visible_alias = "tag", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
        filter: Vec<(String, String)>,
    },
    /// Show the project's record, run and note counts and its model usage
    Stats,
    /// Explain how the mode and the records are selected for a task or a past run
    Explain {
        /// Task text or run id
        task: String,
        #[command(flatten)]
        match_flags: MatchFlags,
    },
    /// Report the success rate over time and by mode, and the estimated effect of memory
    Report {
        /// Exclude tasks before this date
        #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
        since: Option<Timestamp>,
        /// Print the dashboard overview as a self-contained HTML page, or write it to FILE. The page contains
        /// no record text
        #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
        html: Option<PathBuf>,
    },
    /// Check each rule in a rules file, such as CLAUDE.md or AGENTS.md, against the records. No file is
    /// modified
    Audit {
        /// Markdown file with the rules, or - for standard input
        #[arg(value_name = "RULES.md")]
        file: PathBuf,
        /// Date on which the rules were written [default: each line's date in git blame]
        #[arg(long, value_name = "DATE", value_parser = time::parse_timestamp)]
        since: Option<Timestamp>,
    },
    /// Import history from logs, transcripts, spreadsheets or an export
    Import(ImportArgs),
    /// Export records, runs and notes as JSON lines that `import` reads without loss
    Export(ExportArgs),
    /// Replay a log in order against a temporary store, and show the records and hint that each episode would
    /// have received
    Replay(ReplayArgs),
    /// Serve API requests on standard input and output, one JSON object per line
    Jsonl,
    /// Serve the HTTP API, the dashboard, MCP and the chat completions proxy
    Serve(super::serve::ServeArgs),
    /// Create, list and revoke the server's API keys
    #[command(subcommand)]
    Key(super::key::KeyCommand),
    /// Serve the Model Context Protocol on standard input and output
    Mcp {
        /// Also serve generated hints. The MCP host stores them in its transcript, where later turns can read
        /// them
        #[arg(long)]
        hints: bool,
    },
    /// Integrate with Claude Code. Without a subcommand, handle one hook event from standard input and always
    /// exit with status 0
    Hook(super::hook::HookArgs),
    /// Manage notes written by people: goals and constraints, current state, and verified facts
    #[command(subcommand)]
    Note(NoteCommand),
    /// List the runs that were served a record, and their descendants
    Trace {
        /// Record id
        id: String,
        /// List only the N oldest descendants [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Mark records as no longer applicable, so that they are not served. Nothing is erased
    Retract {
        #[command(flatten)]
        select: SelectionFlags,
        /// Undo the retraction made with the same selection or, if there is none, restore the selected
        /// records
        #[arg(long)]
        undo: bool,
    },
    /// Permanently erase records, runs and notes from every file of the store. Exits with status 2 if nothing
    /// matches
    Forget {
        #[command(flatten)]
        select: SelectionFlags,
        /// List what would be erased, without erasing it
        #[arg(long)]
        dry_run: bool,
        /// Skip the confirmation prompt
        #[arg(short, long)]
        yes: bool,
    },
    /// Copy the store to a new directory that can be opened as a store. Other processes can keep writing
    /// during the copy
    Backup {
        /// Destination directory to create
        #[arg(value_name = "FOLDER")]
        directory: PathBuf,
    },
    /// Check the store, the index, the embedder and the model, and suggest a fix for each problem
    Doctor,
    /// Recompute all embeddings with the configured embedder and rebuild every index
    Reindex,
    /// Print a shell completion script
    Completions {
        /// Shell to generate the script for
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one page per command to a directory
    Man {
        /// Output directory, such as ~/.local/share/man/man1
        #[arg(value_name = "FOLDER")]
        directory: Option<PathBuf>,
    },
}

impl CliCommand {
    /// Returns true if the command embeds at most one or two texts before the process exits.
    pub(crate) fn embeds_few_texts(&self) -> bool {
        use CliCommand::*;
        !matches!(
            self,
            Demo { .. } | Audit { .. } | Import(_) | Replay(_) | Jsonl | Serve(_) | Mcp { .. } | Reindex
        )
    }
}

#[derive(Args)]
pub(crate) struct RunTaskArgs {
    #[command(flatten)]
    pub task: TaskFlags,
    /// Shell command that receives the answer on standard input. Its exit status determines the outcome
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Use the solver command's exit status as the outcome
    #[arg(long, requires = "command")]
    pub exit_is_outcome: bool,
    /// Maximum number of attempts. Each retry can retrieve the failure just recorded, and gets a new hint
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..=100))]
    pub attempts: u32,
    /// Shell command that reverts a failed attempt before the next one. Without it, each attempt starts from
    /// the state left by the previous one
    #[arg(long, value_name = "CMD")]
    pub reset: Option<String>,
    /// Comma-separated exit statuses of the check or the solver that mean neither success nor failure, such
    /// as 75,125
    #[arg(long, value_name = "N", value_delimiter = ',', value_parser = clap::value_parser!(i32).range(1..=255))]
    pub no_verdict_status: Vec<i32>,
    /// Apply the answer, which must be a patch, to the git working tree before the check runs
    #[arg(long)]
    pub apply: bool,
    /// Do not record the solver's changes to the git working tree
    #[arg(long)]
    pub no_diff: bool,
    /// If the store or the embedder is unavailable, run the solver and the check without memory
    #[arg(long, env = "AFRESH_FAIL_OPEN")]
    pub fail_open: bool,
    /// Timeout for the solver [default: --timeout]
    #[arg(long, value_name = "TIME", value_parser = flags::parse_duration)]
    pub solver_timeout: Option<Duration>,
    /// Timeout for the check [default: --timeout]
    #[arg(long, value_name = "TIME", value_parser = flags::parse_duration)]
    pub check_timeout: Option<Duration>,
    /// Timeout for each command. On expiry, the command and its children receive SIGTERM, then SIGKILL 5
    /// seconds later
    #[arg(long, env = "AFRESH_TIMEOUT", value_name = "TIME", default_value = "30m", value_parser = flags::parse_duration)]
    pub timeout: Duration,
    /// Solver command. It receives the prompt on standard input and prints its actions [default: the model if
    /// configured, otherwise a precedent]
    #[arg(last = true, value_name = "CMD")]
    pub command: Vec<String>,
}

#[derive(Args, Default)]
pub(crate) struct ImportArgs {
    /// Files or directories to import, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Show how the first records are parsed, without storing anything
    #[arg(long)]
    pub dry_run: bool,
    /// Import everything into this project, overriding any project named in the records
    #[arg(long, value_name = "PROJECT")]
    pub into: Option<String>,
    /// Add this tag to every record, such as source=helpdesk (repeatable)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
    pub tags: Vec<(String, String)>,
    /// Store the agent's reasoning text for analysis. It is never served to later tasks
    #[arg(long)]
    pub keep_thoughts: bool,
    #[command(flatten)]
    pub options: formats::ImportOptions,
}

#[derive(Args)]
pub(crate) struct ExportArgs {
    /// Output format. CSV contains only the records
    #[arg(long, default_value = "jsonl")]
    pub format: ExportFormat,
    /// Write to this file, readable only by its owner [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Export every project. This is the default when no project is specified
    #[arg(long)]
    pub all_projects: bool,
}

#[derive(Args)]
pub(crate) struct ReplayArgs {
    /// Files or directories to replay, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Generate every hint in this mode [default: a random mode among those that the records support]
    #[arg(long)]
    pub mode: Option<Mode>,
    /// Also count the steps that check-action would have flagged, both correctly and incorrectly
    #[arg(long)]
    pub dead_ends: bool,
    /// Print only the totals
    #[arg(long)]
    pub summary: bool,
    #[command(flatten)]
    pub options: formats::ImportOptions,
}

#[derive(Subcommand)]
pub(crate) enum NoteCommand {
    /// Add a note
    Add {
        /// Note kind: constitution (included in every prompt), state (replaced by key, expires) or fact
        /// (retrieved by similarity)
        kind: NoteKind,
        /// Note text, or - to read it from standard input
        text: String,
        /// Note id. Required for a state note
        #[arg(long)]
        key: Option<String>,
        /// Serve the note only to tasks with this tag or filter (repeatable)
        #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
        tags: Vec<(String, String)>,
        #[command(flatten)]
        note_flags: NoteFlags,
    },
    /// List notes
    List {
        /// List only notes of this kind
        #[arg(long)]
        kind: Option<NoteKind>,
        /// Include expired notes
        #[arg(long)]
        expired: bool,
    },
    /// Edit a note, recording the author and time of the change
    Edit {
        /// Note id
        id: String,
        /// New note text
        #[arg(required_unless_present_any = ["paths", "expires"])]
        text: Option<String>,
        /// Fail if the note has changed since this revision, as printed by `note list`
        #[arg(long)]
        revision: Option<String>,
        #[command(flatten)]
        note_flags: NoteFlags,
    },
    /// Remove a note and erase its text from every file of the store
    Remove {
        /// Note id
        id: String,
        /// Fail if the note has changed since this revision, as printed by `note list`
        #[arg(long)]
        revision: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct NoteFlags {
    /// Author of the note, or the check that verified it
    #[arg(long, env = "USER", value_name = "NAME", default_value = "unnamed", hide_default_value = true)]
    pub by: String,
    /// Serve the note only to tasks that touch this file or glob (repeatable)
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,
    /// Expiry of the note: a date, or a duration such as 3d [default: 7d for state notes, otherwise never]
    #[arg(long, value_name = "WHEN", value_parser = flags::parse_expiry)]
    pub expires: Option<Timestamp>,
}
