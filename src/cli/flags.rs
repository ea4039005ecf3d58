//! Flag groups shared by several commands, and parsers for flag values.

use std::{
    io::{self, Read},
    path::PathBuf,
    time::Duration,
};

use clap::Args;
use jiff::{Span, Timestamp, tz::TimeZone};

use crate::{
    config::Config,
    engine::{Begin, RecordSelection},
    error::{Error, Result},
    limits,
    record::{Mode, Outcome, OutcomeSource, Status, Step, labels, time},
};

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct GlobalFlags {
    /// Store directory or postgres:// URL [default: afresh/store in the user data directory]
    #[arg(long, global = true, env = "AFRESH_STORE", value_name = "PATH|URL", hide_env_values = true)]
    pub store: Option<PathBuf>,
    /// TOML configuration file [default: afresh/config.toml in the user configuration directory]
    #[arg(long, global = true, env = "AFRESH_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// Project name [default: default]
    #[arg(long, global = true, env = "AFRESH_PROJECT", value_name = "NAME")]
    pub project: Option<String>,
    /// Chat model that generates hints and answers. If unset, no model is called
    #[arg(long, global = true, env = "AFRESH_MODEL", value_name = "NAME")]
    model: Option<String>,
    /// Base URL of the model's OpenAI-compatible API [fallback: OPENAI_BASE_URL]
    #[arg(long, global = true, env = "AFRESH_BASE_URL", value_name = "URL", hide_env_values = true)]
    base_url: Option<String>,
    /// Directory containing model.onnx and tokenizer.json, used instead of downloading the embedding model
    #[arg(long = "embedder-folder", global = true, env = "AFRESH_EMBEDDER_FOLDER", value_name = "PATH")]
    embedder_directory: Option<PathBuf>,
    /// Random seed that makes mode selection reproducible
    #[arg(long, global = true, env = "AFRESH_SEED", value_name = "NUMBER")]
    seed: Option<u64>,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl GlobalFlags {
    /// Loads the configuration file and overrides its values with environment variables and flags.
    pub(crate) fn load_config(&self) -> Result<Config> {
        let file = self.config.clone().or_else(Config::find_user_file);
        let mut config = file.map_or_else(|| Ok(Config::default()), |file| Config::load(&file))?;
        let is_non_empty = |url: &String| !url.is_empty();
        let base_url = self.base_url.clone().filter(is_non_empty).or(config.model.base_url);
        config.model.base_url =
            base_url.or_else(|| std::env::var("OPENAI_BASE_URL").ok().filter(is_non_empty));
        config.model.name = self.model.clone().or(config.model.name);
        config.store = self.store.clone().or(config.store);
        config.project = self.project.clone().unwrap_or(config.project);
        config.selector.seed = self.seed.or(config.selector.seed);
        if let Some(directory) = self.embedder_directory.clone() {
            config.embedder =
                crate::embed::EmbedderConfig { directory: Some(directory), ..Default::default() };
        }
        Ok(config)
    }

    /// Returns the arguments that select the same store and project from any working directory.
    ///
    /// Fails if `--store` is a URL, because a URL can contain a password.
    pub(crate) fn to_arguments(&self) -> Result<Vec<String>> {
        let url =
            self.store.as_ref().map(|store| store.to_string_lossy()).filter(|store| store.contains("://"));
        if url.is_some() {
            let remedy = "set `store` in a configuration file and pass that file with --config";
            return Err(Error::invalid_input(format!(
                "--store is a URL, which can contain a password, so it is not written to the settings \
                 file; {remedy}"
            )));
        }
        let to_absolute =
            |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string();
        let flags = [
            ("store", self.store.as_ref().map(to_absolute)),
            ("config", self.config.as_ref().map(to_absolute)),
            ("embedder-folder", self.embedder_directory.as_ref().map(to_absolute)),
            ("project", self.project.clone()),
        ];
        Ok(flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))).collect())
    }
}

/// Criteria for matching records, in addition to the task text.
#[derive(Args)]
pub(crate) struct MatchFlags {
    #[command(flatten)]
    pub context: ContextFlags,
    /// A file that the task touches (repeatable)
    #[arg(long = "path", value_name = "PATH")]
    pub paths: Vec<String>,
    /// A condition of the current environment, such as node=20 (repeatable)
    #[arg(long = "condition", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
    pub conditions: Vec<(String, String)>,
    /// Use only records with this tag (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
    pub filter: Vec<(String, String)>,
}

#[derive(Args)]
pub(crate) struct ContextFlags {
    /// Additional context. It is used for matching if it is a failure log, or if the task is only a subject
    /// line
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    /// Read the context from this file, such as a build log
    #[arg(long, value_name = "FILE", conflicts_with = "context")]
    context_file: Option<PathBuf>,
}

impl ContextFlags {
    pub(crate) fn read_context(self) -> Result<Option<String>> {
        let Some(path) = self.context_file else { return Ok(self.context) };
        let describe_error =
            |error| Error::invalid_input(format!("--context-file {}: {error}", path.display()));
        let mut bytes = Vec::new();
        let file = std::fs::File::open(&path).map_err(describe_error)?;
        limits::RECORD_BYTES.check_amount(
            file.take(limits::RECORD_BYTES.max as u64 + 1).read_to_end(&mut bytes).map_err(describe_error)?,
        )?;
        // Decode lossily: a log with a few bytes in another encoding is still usable.
        Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
    }
}

#[derive(Args)]
pub(crate) struct TaskFlags {
    /// Task text, or - to read it from standard input
    pub task: String,
    #[command(flatten)]
    match_flags: MatchFlags,
    /// Add this tag to the run, such as customer=c-981 (repeatable)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
    tags: Vec<(String, String)>,
    /// Force a mode: none, imitation, strategic or corrective. The run then does not count as a trial for the
    /// mode selector
    #[arg(long)]
    mode: Option<Mode>,
    /// Id to assign to the run, such as a ticket number
    #[arg(long, value_name = "ID")]
    run: Option<String>,
    /// Timestamp of the task [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
    at: Option<Timestamp>,
    /// Maximum number of records to serve [default: 5]
    #[arg(short, long)]
    k: Option<usize>,
    /// Maximum number of characters of memory in the prompt [default: 9000]
    #[arg(long, value_name = "CHARACTERS")]
    budget: Option<usize>,
    /// Do not store anything
    #[arg(long)]
    preview: bool,
}

impl TaskFlags {
    pub(crate) fn into_begin_request(self) -> Result<Begin> {
        let Self {
            task,
            match_flags: MatchFlags { context, paths, conditions, filter },
            tags,
            mode,
            run,
            at,
            k,
            budget,
            preview,
        } = self;
        let (tags, conditions, filter) =
            (labels::from_pairs(tags)?, labels::from_pairs(conditions)?, labels::from_pairs(filter)?);
        Ok(Begin {
            task: read_text_or_stdin(task, limits::TASK_BYTES)?,
            context: context.read_context()?,
            tags,
            paths,
            conditions,
            filter,
            at,
            mode,
            k,
            budget,
            preview,
            run,
            ..Begin::default()
        })
    }
}

/// Optional fields of an outcome, in addition to its status.
#[derive(Args)]
pub(crate) struct OutcomeFlags {
    /// Score for partial success, from 0 to 1
    #[arg(long)]
    score: Option<f64>,
    /// Output of the check, or the reviewer's comment
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    detail: Option<String>,
    /// Source of the outcome: human, verifier or self
    #[arg(long, default_value = "verifier")]
    source: OutcomeSource,
    /// Reason for the failure
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Time after which the failed action may be retried
    #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
    retry_after: Option<Timestamp>,
    /// A step that should have been taken (repeatable)
    #[arg(long, value_name = "STEP", allow_hyphen_values = true)]
    correction: Vec<String>,
    /// Timestamp of the outcome
    #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
    pub at: Option<Timestamp>,
}

impl OutcomeFlags {
    /// Returns the outcome with `status`, and the correction steps.
    pub(crate) fn into_outcome_and_correction(self, status: Status) -> (Outcome, Vec<Step>) {
        let Self { score, detail, source, reason, retry_after, correction, .. } = self;
        (
            Outcome { status, score, detail, source, reason, retry_after },
            correction.into_iter().map(Step::new).collect(),
        )
    }
}

#[derive(Args)]
pub(crate) struct SelectionFlags {
    /// Select entries with these ids
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Select entries with this tag (repeatable; all must match)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = labels::parse_pair)]
    tags: Vec<(String, String)>,
    /// Select entries that contain this text, such as an e-mail address or a name. Matches whole words,
    /// ignoring case (repeatable; any may match)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    text: Vec<String>,
    /// Select entries dated before this time
    #[arg(long, value_name = "TIME", value_parser = time::parse_timestamp)]
    before: Option<Timestamp>,
    /// Select entries older than this age, such as 90d or 6mo
    #[arg(long, value_name = "AGE", value_parser = parse_age_cutoff, conflicts_with = "before")]
    older_than: Option<Timestamp>,
    /// Select everything in the project
    #[arg(long, conflicts_with_all = ["ids", "tags", "text", "before", "older_than"])]
    whole_project: bool,
    /// Also select the runs that were served the selected records, and their descendants
    #[arg(long)]
    pub descendants: bool,
}

impl SelectionFlags {
    pub(crate) fn into_selection(self) -> Result<RecordSelection> {
        let Self { ids, tags, text, before, older_than, whole_project, .. } = self;
        let [ids, text] = [ids, text].map(|values| Some(values).filter(|values| !values.is_empty()));
        Ok(RecordSelection {
            ids,
            tags: labels::from_pairs(tags)?,
            text,
            before: before.or(older_than),
            whole_project,
        })
    }
}

fn parse_span(text: &str) -> Result<Span, String> {
    let span = text.parse().ok().filter(|span: &Span| span.is_positive());
    span.ok_or_else(|| "expected a positive duration with a unit, such as 12h, 90d or 6mo".to_owned())
}

fn add_to_now(span: Span) -> Result<Timestamp, String> {
    let offset_time = time::now().to_zoned_datetime(TimeZone::UTC).checked_add(span);
    offset_time.map(|time| time.timestamp()).map_err(|_| "the duration is out of range".to_owned())
}

fn parse_age_cutoff(age: &str) -> Result<Timestamp, String> {
    // `6m` could mean months or minutes, and reading it as minutes would erase nearly everything.
    if age.trim_end().trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ') == "m" {
        return Err("the unit `m` is ambiguous; use `mo` for months or `min` for minutes".to_owned());
    }
    add_to_now(-parse_span(age)?)
}

/// Parses a timestamp, or a duration relative to the current time.
pub(crate) fn parse_expiry(text: &str) -> Result<Timestamp, String> {
    parse_span(text).and_then(add_to_now).or_else(|_| time::parse_timestamp(text))
}

/// Parses a non-zero duration: a number of seconds, or a value with a unit.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let parse_with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let duration = seconds.or_else(parse_with_unit).filter(|duration: &Duration| !duration.is_zero());
    duration.ok_or_else(|| {
        "expected a positive number of seconds, or a duration such as 90s, 5m or 1h".to_owned()
    })
}

/// Returns `argument`, or the contents of standard input if `argument` is `-`. Fails if standard input
/// exceeds `limit`.
pub(crate) fn read_text_or_stdin(argument: String, limit: limits::InputLimit) -> Result<String> {
    if argument != "-" {
        return Ok(argument);
    }
    let mut bytes = Vec::new();
    let read_result = io::stdin().take(limit.max as u64 + 1).read_to_end(&mut bytes);
    limit.check_amount(
        read_result
            .map_err(|error| Error::invalid_input(format!("standard input cannot be read: {error}")))?,
    )?;
    Ok(crate::text::lines::decode_utf8(&bytes)?.trim_start_matches('\u{feff}').to_owned())
}
