//! Aggregates an experiment's journal into results, and writes them as JSON, Markdown and learning curves.

mod curves;
mod interval;
mod markdown;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fs, path::Path};

use afresh::record::{Mode, ModelUsage};
use interval::ConfidenceInterval;
use serde::Serialize;
use serde_json::Value;

use crate::{
    EvalResult,
    arms::{ExperimentArm, MemorySnapshot},
    journal::{JournalContents, RoundKey, RoundProgress},
    task_run::TaskRun,
};

/// The requested arms and the requested numbers of rounds, repeats and held-out tasks.
#[derive(Serialize)]
pub struct ExperimentScope {
    pub arms: Vec<ExperimentArm>,
    pub rounds: u32,
    pub repeats: u32,
    pub held_out: usize,
}

/// An experiment's results, with the setup needed to reproduce them.
#[derive(Serialize)]
pub struct ExperimentResults {
    commits: Vec<String>,
    setup: Value,
    asked: ExperimentScope,
    /// True if every requested run has completed.
    complete: bool,
    /// The repeats from which every round's metrics are computed.
    repeats: Vec<u32>,
    /// The arm that the others are compared with.
    reference: Option<ExperimentArm>,
    arms: Vec<ArmResults>,
}

/// The results of one arm.
#[derive(Serialize)]
struct ArmResults {
    arm: ExperimentArm,
    /// The cost of training runs and lesson writing.
    learning: PhaseCost,
    scoring: PhaseCost,
    /// The number of runs served in each mode.
    modes: BTreeMap<Mode, usize>,
    failed_hints: usize,
    rounds: Vec<RoundResults>,
}

#[derive(Default, Serialize)]
struct PhaseCost {
    runs: usize,
    successes: usize,
    steps: usize,
    #[serde(flatten)]
    usage: ModelUsage,
}

impl PhaseCost {
    fn add_run(&mut self, run: &TaskRun) {
        self.runs += 1;
        self.successes += usize::from(run.score.success);
        self.steps += run.steps.len();
        self.usage += run.usage;
    }
}

/// The held-out results of one arm after one round.
#[derive(Serialize)]
struct RoundResults {
    round: u32,
    success: ConfidenceInterval,
    /// The reference arm's success rate minus this arm's, paired by task.
    difference: Option<ConfidenceInterval>,
    /// The same difference within each repeat.
    difference_by_repeat: Vec<f64>,
    /// The mean score, with partial credit.
    score: f64,
    /// For each held-out task, a 1 or a 0 for each repeat.
    outcomes: BTreeMap<String, String>,
    /// The memory snapshot of each repeat.
    memory: Vec<MemorySnapshot>,
}

impl RoundResults {
    fn count_runs(&self) -> usize {
        self.outcomes.values().map(String::len).sum()
    }

    /// Returns true if the interval of the difference excludes zero and every repeat has the same sign. The
    /// tasks of a repeat share one memory, whose variance the interval does not cover.
    fn is_decided(&self) -> bool {
        self.difference.is_some_and(|overall| {
            overall.excludes_zero()
                && self.difference_by_repeat.iter().all(|difference| difference * overall.mean > 0.0)
        })
    }
}

impl ExperimentResults {
    /// Aggregates `journal`. All arms and rounds are measured on the same held-out tasks and repeats.
    pub fn new(journal: &JournalContents, scope: ExperimentScope) -> Self {
        let default_arm = scope.arms.iter().find(|&&arm| arm == ExperimentArm::AntiPersistence);
        let reference = default_arm.or(scope.arms.first()).copied();
        let view = JournalView::new(journal, &scope, reference);
        let arms: Vec<_> = scope.arms.iter().map(|&arm| view.summarize_arm(arm)).collect();
        let expected_run_count = scope.held_out * scope.rounds as usize * scope.repeats as usize;
        let complete = arms.iter().all(|arm| arm.scoring.runs == expected_run_count);
        Self {
            commits: journal.commits.clone(),
            setup: journal.setup.clone(),
            repeats: view.repeats,
            asked: scope,
            complete,
            reference,
            arms,
        }
    }

    /// Writes `results.json`, `results.md` and `curves.svg`.
    pub fn write_files(&self, directory: &Path) -> EvalResult<()> {
        let files = [
            ("results.json", serde_json::to_string_pretty(self)? + "\n"),
            ("results.md", self.to_string()),
            ("curves.svg", curves::render_svg(&self.arms, self.asked.rounds)),
        ];
        for (path, text) in files.map(|(name, text)| (directory.join(name), text)) {
            fs::write(&path, text).map_err(|error| format!("{}: {error}", path.display()))?;
        }
        Ok(())
    }
}

/// The part of a journal that is within the requested scope.
struct JournalView<'a> {
    journal: &'a JournalContents,
    scope: &'a ExperimentScope,
    reference: Option<ExperimentArm>,
    /// The repeats with the most fully scored rounds.
    repeats: Vec<u32>,
    /// The number of rounds that `repeats` have fully scored. The first round counts even if it is partly
    /// scored.
    round_count: u32,
}

/// The held-out runs of one arm and round, by task. Each task has one for each repeat that is compared.
type RunsByTask<'a> = BTreeMap<&'a String, Vec<&'a TaskRun>>;

impl<'a> JournalView<'a> {
    fn new(
        journal: &'a JournalContents,
        scope: &'a ExperimentScope,
        reference: Option<ExperimentArm>,
    ) -> Self {
        let is_fully_scored = |round| {
            journal.rounds.get(&round).is_some_and(|progress| progress.held_out_runs.len() == scope.held_out)
        };
        let find_last_scored_round = |repeat| {
            let is_round_complete = |&number: &u32| {
                scope.arms.iter().all(|&arm| is_fully_scored(RoundKey { arm, repeat, number }))
            };
            (1..=scope.rounds).take_while(is_round_complete).last()
        };
        let max_round = (1..=scope.repeats).filter_map(find_last_scored_round).max();
        let (repeats, rounds) = match max_round {
            Some(rounds) => (
                (1..=scope.repeats).filter(|&repeat| find_last_scored_round(repeat) == max_round).collect(),
                rounds,
            ),
            None => (vec![1], 1),
        };
        Self { journal, scope, reference, repeats, round_count: rounds }
    }

    fn summarize_arm(&self, arm: ExperimentArm) -> ArmResults {
        let (mut learning, mut scoring) = (PhaseCost::default(), PhaseCost::default());
        let (mut modes, mut failed_hints) = (BTreeMap::new(), 0);
        for (_, progress) in (1..=self.scope.rounds).flat_map(|number| self.get_round_progress(arm, number)) {
            learning.usage += progress.lesson_usage;
            progress.training_runs.iter().for_each(|run| learning.add_run(run));
            progress.held_out_runs.values().for_each(|run| scoring.add_run(run));
            for run in progress.training_runs.iter().chain(progress.held_out_runs.values()) {
                run.supplied.mode.into_iter().for_each(|mode| *modes.entry(mode).or_default() += 1);
                failed_hints += usize::from(run.supplied.hint_failed);
            }
        }
        let rounds = (1..=self.round_count).filter_map(|number| self.summarize_round(arm, number)).collect();
        ArmResults { arm, learning, scoring, modes, failed_hints, rounds }
    }

    fn summarize_round(&self, arm: ExperimentArm, round: u32) -> Option<RoundResults> {
        let runs_by_task = self.group_runs_by_task(arm, round);
        let success_value = |run: &TaskRun| f64::from(run.score.success);
        let successes = compute_task_means(&runs_by_task, success_value);
        let reference = self.reference.filter(|&reference| reference != arm);
        let reference = reference.map(|reference| self.group_runs_by_task(reference, round));
        let difference_by_repeat = reference.iter().flat_map(|reference| {
            (0..self.repeats.len()).map(|repeat_index| {
                (count_successes(reference, repeat_index) - count_successes(&runs_by_task, repeat_index))
                    / runs_by_task.len() as f64
            })
        });
        let difference_by_repeat = difference_by_repeat.collect();
        let reference = reference.map(|reference| compute_task_means(&reference, success_value));
        let format_outcomes =
            |runs: &[&TaskRun]| runs.iter().map(|run| if run.score.success { '1' } else { '0' }).collect();
        Some(RoundResults {
            round,
            success: ConfidenceInterval::from_rates(&successes)?,
            difference: reference
                .and_then(|reference| ConfidenceInterval::from_paired_rates(&reference, &successes)),
            difference_by_repeat,
            score: ConfidenceInterval::from_rates(&compute_task_means(&runs_by_task, |run| {
                run.score.score.unwrap_or(success_value(run))
            }))?
            .mean,
            outcomes: runs_by_task
                .iter()
                .map(|(&task, runs)| (task.clone(), format_outcomes(runs)))
                .collect(),
            memory: self
                .get_compared_progress(arm, round)
                .filter_map(|(_, progress)| progress.snapshot.clone())
                .collect(),
        })
    }

    fn group_runs_by_task(&self, arm: ExperimentArm, number: u32) -> RunsByTask<'_> {
        let mut runs_by_task = RunsByTask::new();
        for (round, progress) in self.get_compared_progress(arm, number) {
            let all_arms =
                || self.scope.arms.iter().map(|&arm| self.journal.rounds.get(&RoundKey { arm, ..round }));
            for (task, run) in &progress.held_out_runs {
                if all_arms().all(|other| other.is_some_and(|other| other.held_out_runs.contains_key(task))) {
                    runs_by_task.entry(task).or_default().push(run);
                }
            }
        }
        runs_by_task
    }

    fn get_compared_progress(
        &self,
        arm: ExperimentArm,
        number: u32,
    ) -> impl Iterator<Item = (RoundKey, &RoundProgress)> {
        self.get_round_progress(arm, number).filter(|(round, _)| self.repeats.contains(&round.repeat))
    }

    fn get_round_progress(
        &self,
        arm: ExperimentArm,
        number: u32,
    ) -> impl Iterator<Item = (RoundKey, &RoundProgress)> {
        let rounds = (1..=self.scope.repeats).map(move |repeat| RoundKey { arm, repeat, number });
        rounds.filter_map(|round| Some((round, self.journal.rounds.get(&round)?)))
    }
}

/// Returns each task's mean of `metric` over its repeats.
fn compute_task_means(runs_by_task: &RunsByTask<'_>, metric: impl Fn(&TaskRun) -> f64) -> Vec<f64> {
    runs_by_task
        .values()
        .map(|runs| runs.iter().map(|run| metric(run)).sum::<f64>() / runs.len() as f64)
        .collect()
}

/// Returns the number of successful tasks in the repeat at `repeat_index`.
fn count_successes(runs_by_task: &RunsByTask<'_>, repeat_index: usize) -> f64 {
    runs_by_task.values().filter(|runs| runs[repeat_index].score.success).count() as f64
}
