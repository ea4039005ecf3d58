//! The experiment plan: the command-line arguments resolved against the environment's task lists.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    path::Path,
};

use afresh::Config;
use clap::ValueEnum;
use serde_json::{Value, json};

use super::{ExperimentArgs, settings_text};
use crate::{
    EvalResult,
    arms::ExperimentArm,
    digest::sha256_hex,
    environment::{EnvironmentDescription, sample_stratified},
    random::shuffle_with_seed,
};

/// All inputs that determine which runs are executed.
pub struct ExperimentPlan<'a> {
    pub args: &'a ExperimentArgs,
    pub config: Config,
    pub description: EnvironmentDescription,
    pub arms: Vec<ExperimentArm>,
    pub train: Vec<String>,
    pub held_out: Vec<String>,
    pub max_steps: usize,
}

impl<'a> ExperimentPlan<'a> {
    /// Validates `description` and samples the training and held-out tasks.
    pub fn new(args: &'a ExperimentArgs, description: EnvironmentDescription) -> EvalResult<Self> {
        let (design, name) = (&args.design, &description.name);
        let mut seen_ids = BTreeSet::new();
        if let Some(task) =
            description.train.iter().chain(&description.held_out).find(|task| !seen_ids.insert(&task.id))
        {
            return Err(format!(
                "environment {name} lists task id {:?} twice; task ids must be unique",
                task.id
            )
            .into());
        }
        if description.train.is_empty() || description.held_out.is_empty() {
            return Err(format!(
                "environment {name} must have at least one training task and one held-out task"
            )
            .into());
        }
        let arms = if args.arms.is_empty() { ExperimentArm::value_variants() } else { &args.arms };
        Ok(Self {
            config: args.models.load_config()?,
            arms: Vec::from_iter(BTreeSet::from_iter(arms.iter().copied())),
            train: sample_stratified(&description.train, design.train.get(), design.seed),
            held_out: sample_stratified(&description.held_out, design.held_out.get(), design.seed),
            max_steps: design.max_steps.map_or(description.max_steps, usize::from),
            description,
            args,
        })
    }

    /// Returns the random seed of `repeat`.
    pub fn get_repeat_seed(&self, repeat: u32) -> u64 {
        self.args.design.seed.rotate_left(48) ^ (u64::from(repeat) << 32)
    }

    /// Returns the training tasks in the order that all arms use in `round` of `repeat`.
    pub fn get_training_order(&self, repeat: u32, round: u32) -> Vec<&String> {
        shuffle_with_seed(&self.train, self.get_repeat_seed(repeat) ^ u64::from(round))
    }

    /// Returns the settings that the results depend on, which must match when an experiment is resumed.
    /// Contains no URL or API key.
    pub fn to_setup_json(&self, embedder: &str) -> EvalResult<Value> {
        let Config { model, selector, recall, hint, admission, .. } = &self.config;
        let templates = hint.templates.as_deref().map(|directory| {
            compute_file_checksums(directory)
                .map_err(|error| format!("hint.templates: {}: {error}", directory.display()))
        });
        Ok(json!({
            "environment": {
                "name": self.description.name, "flags": self.args.environment.to_setup_json(), "data": self.description.data,
                "instructions": self.description.instructions, "max_steps": self.max_steps,
            },
            "model": {
                "name": model.name, "temperature": model.temperature, "max_tokens": model.max_tokens,
                "pick": model.pick,
            },
            "embedder": embedder,
            "engine": {
                "selector": settings_text::format_selector(selector), "recall": settings_text::format_recall(recall), "hint": settings_text::format_hint(hint),
                "admission": settings_text::format_admission(admission), "templates": templates.transpose()?,
            },
            "design": self.args.design,
            "tasks": {"train": self.train, "held_out": self.held_out},
        }))
    }

    /// Returns the total number of runs of `arm`.
    pub fn count_runs(&self, arm: ExperimentArm) -> u64 {
        self.scale_to_all_rounds(self.held_out.len() + if arm.is_trained() { self.train.len() } else { 0 })
    }

    /// Returns the minimum and maximum total number of model calls of `arm`, excluding retries.
    pub fn estimate_calls(&self, arm: ExperimentArm) -> [u64; 2] {
        let (run_count, lesson_calls) = (self.count_runs(arm), arm.estimate_lesson_calls(self.train.len()));
        let hint_calls = u64::from(arm.writes_hints()) * (1 + u64::from(self.config.model.pick));
        let max_calls = run_count.saturating_mul(hint_calls.saturating_add(self.max_steps as u64));
        [
            run_count.saturating_add(self.scale_to_all_rounds(*lesson_calls.start())),
            max_calls.saturating_add(self.scale_to_all_rounds(*lesson_calls.end())),
        ]
    }

    /// Formats the run and call counts of each arm, for display before the experiment starts.
    pub fn format_estimate(&self) -> String {
        let (name, train, held_out) = (&self.description.name, self.train.len(), self.held_out.len());
        let mut text = format!(
            "{name}: repeats {}, rounds {}, training tasks {train}, held-out tasks {held_out}\n",
            self.args.repeats, self.args.rounds
        );
        let format_line = |name: &str, [run_count, min_calls, max_calls]: [u64; 3]| {
            format!("  {name:<18} {run_count:>8} runs, {min_calls} to {max_calls} calls\n")
        };
        let mut total = [0_u64; 3];
        for &arm in &self.arms {
            let [min_calls, max_calls] = self.estimate_calls(arm);
            let counts = [self.count_runs(arm), min_calls, max_calls];
            text += &format_line(&arm.to_string(), counts);
            total = std::array::from_fn(|index| total[index].saturating_add(counts[index]));
        }
        text + &format_line("in all", total)
    }

    fn scale_to_all_rounds(&self, count_per_round: usize) -> u64 {
        let rounds = u64::from(self.args.rounds.get()) * u64::from(self.args.repeats.get());
        rounds.saturating_mul(count_per_round as u64)
    }
}

/// Returns the checksum of each file in `directory`, by file name. Hidden files are skipped, as in the
/// engine.
fn compute_file_checksums(directory: &Path) -> io::Result<BTreeMap<String, String>> {
    let mut checksums = BTreeMap::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') {
            checksums.insert(name, sha256_hex(fs::read(entry.path())?));
        }
    }
    Ok(checksums)
}
