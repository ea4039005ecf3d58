//! Measures `check-action` in a replay: each step is checked against the earlier episodes only.

use serde::Serialize;

use crate::{
    analysis::is_step_error,
    engine::{Engine, task_preparer::PreparedTask},
    error::Result,
    record::{Record, Status},
};

/// How well `check-action` predicted failing steps in a replay.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct PredictionMetrics {
    /// The steps that were checked.
    pub steps: StepCounts,
    /// The steps flagged when the check was given only the task, its context and the step.
    pub flagged: StepCounts,
    /// The steps flagged when it was also given the previous steps.
    pub flagged_given_steps: StepCounts,
}

/// Counts of steps and failed runs, by their actual result.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct StepCounts {
    /// Steps whose observation is an error, a refusal or no effect.
    #[serde(rename = "setbacks")]
    pub step_errors: u64,
    /// Steps without an error in successful, uncorrected runs. Flagging one is a false positive.
    #[serde(rename = "sound")]
    pub valid_steps: u64,
    /// Failed runs with at least one counted step.
    pub failures: u64,
}

impl PredictionMetrics {
    pub(crate) fn add_episode(
        &mut self,
        engine: &Engine,
        task: &PreparedTask,
        episode: &Record,
    ) -> Result<()> {
        let episode = engine.retriever.sanitize_record(episode.clone())?;
        let steps = &episode.actions;
        let (flags_without_steps, flags_with_steps) = engine.store.read(|reader| {
            let mut neighbours = engine.retriever.find_neighbours(reader, task)?;
            let mut compute_flags = |with_previous_steps: bool| -> Result<Vec<bool>> {
                let evaluate_step = |index: usize| {
                    neighbours
                        .evaluate_action(with_previous_steps.then(|| &steps[..index]), &steps[index].action)
                };
                (0..steps.len()).map(evaluate_step).map(|decision| Ok(decision?.evidence.is_some())).collect()
            };
            Ok((compute_flags(false)?, compute_flags(true)?))
        })?;
        self.steps.add_steps(&episode, &vec![true; steps.len()]);
        self.flagged.add_steps(&episode, &flags_without_steps);
        self.flagged_given_steps.add_steps(&episode, &flags_with_steps);
        Ok(())
    }
}

impl StepCounts {
    fn add_steps(&mut self, episode: &Record, step_mask: &[bool]) {
        let is_uncorrected_success =
            episode.outcome.status == Status::Success && episode.correction.is_empty();
        for (step, _) in episode.actions.iter().zip(step_mask).filter(|&(_, &is_counted)| is_counted) {
            let is_error = is_step_error(step);
            self.step_errors += u64::from(is_error);
            self.valid_steps += u64::from(!is_error && is_uncorrected_success);
        }
        self.failures += u64::from(episode.is_failure() && step_mask.contains(&true));
    }
}
