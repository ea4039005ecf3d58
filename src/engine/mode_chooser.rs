//! Chooses the mode of a run among those that the retrieved evidence supports.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Begin, task_preparer::PreparedTask};
use crate::{
    error::{Error, Result},
    hint::HintEvidence,
    record::{Mode, ModeSource, Run, Trial},
    selector::{self, EligibleMode, ModeAssessment, ModeEstimate, ModeSelector, SelectorConfig},
    store::{MAX_CACHED_PROJECTS, StoreReader},
};

/// The chosen mode, its source and the selection probabilities.
pub(crate) struct ModeChoice {
    pub mode: Mode,
    pub source: ModeSource,
    pub probabilities: BTreeMap<Mode, f64>,
    pub holdout_rate: f64,
    pub estimates: Vec<ModeEstimate>,
    pub warning: Option<String>,
    pub hint_error: Option<Error>,
}

impl ModeChoice {
    pub(crate) fn from_run(run: &Run) -> Self {
        Self {
            probabilities: run.probabilities.clone(),
            ..Self::from_fixed_mode(run.mode, run.chosen, run.holdout)
        }
    }

    /// Changes the mode to `none` with a warning, because `cause` prevented the chosen mode's hint. The run
    /// is then not a trial.
    pub(crate) fn fall_back_to_none(&mut self, cause: Error) {
        let warning = Some(format!("no {} hint, so the records are served alone: {cause}", self.mode));
        *self = Self {
            warning,
            hint_error: Some(cause),
            ..Self::from_fixed_mode(Mode::None, ModeSource::HintFailed, self.holdout_rate)
        };
    }

    /// Changes the mode to `none`, because the records support no tip in the chosen mode. This is no failure,
    /// and the run is not a trial.
    pub(crate) fn abstain_from_hint(&mut self) {
        let warning = Some(format!("no hint: {}", describe_missing_tips(self.mode)));
        *self =
            Self { warning, ..Self::from_fixed_mode(Mode::None, ModeSource::OnlyOption, self.holdout_rate) };
    }

    pub(crate) fn from_fixed_mode(mode: Mode, source: ModeSource, holdout_rate: f64) -> Self {
        Self {
            mode,
            source,
            probabilities: [(mode, 1.0)].into(),
            holdout_rate,
            estimates: Vec::new(),
            warning: None,
            hint_error: None,
        }
    }
}

/// Samples modes from the selector of each project.
pub(crate) struct ModeChooser {
    config: SelectorConfig,
    calls_per_hint: u32,
    /// The selector of each project. A selector holds only cached state.
    selectors: Mutex<HashMap<String, Arc<Mutex<ModeSelector>>>>,
}

impl ModeChooser {
    pub(crate) fn new(config: SelectorConfig, calls_per_hint: u32) -> Self {
        Self { config, calls_per_hint, selectors: Mutex::default() }
    }

    /// Drops the cached selectors, which may hold the vectors of erased trials.
    pub(crate) fn clear_selectors(&self) {
        self.selectors.lock().clear();
    }

    /// Returns the requested mode if `evidence` supports it, and otherwise samples an eligible mode or the
    /// holdout.
    pub(crate) fn choose_mode(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        evidence: &HintEvidence,
        request: &Begin,
    ) -> Result<ModeChoice> {
        if let Some(mode) = request.mode {
            let warning = Some(format!("no hint: {}", describe_unsupported_mode(mode)));
            return Ok(match evidence.supports_mode(mode) {
                true => ModeChoice::from_fixed_mode(mode, ModeSource::Caller, 0.0),
                false => ModeChoice {
                    warning,
                    ..ModeChoice::from_fixed_mode(Mode::None, ModeSource::OnlyOption, 0.0)
                },
            });
        }
        let (project, config) = (&task.record.project, &self.config);
        // With a seed, the sample depends only on the task and the store, and not on the process.
        let mut rng = StdRng::seed_from_u64(match config.seed {
            Some(seed) => xxh3_64_with_seed(
                format!("{} {}", reader.get_next_row_id(project)?, task.record.task).as_bytes(),
                seed,
            ),
            None => rand::random(),
        });
        let holdout_rate = if request.preview { 0.0 } else { config.holdout };
        if rng.random_bool(holdout_rate) {
            return Ok(ModeChoice::from_fixed_mode(Mode::None, ModeSource::Holdout, holdout_rate));
        }
        let eligible_modes = self.list_eligible_modes(evidence);
        if let [only_mode] = eligible_modes[..] {
            return Ok(ModeChoice::from_fixed_mode(only_mode.mode, ModeSource::OnlyOption, holdout_rate));
        }
        let selector = self.get_selector(project);
        // The trials are read under the lock, because an older list than the previous one forces a refit.
        let assessment = selector.lock().assess_modes(
            config,
            &reader.get_latest_trials(project, selector::MAX_WINDOW_TRIALS)?,
            &task.vector,
            task.record.at,
            &eligible_modes,
        );
        Ok(ModeChoice {
            mode: assessment.sample_mode(&mut rng),
            source: ModeSource::Selector,
            probabilities: assessment
                .modes
                .iter()
                .map(|estimate| (estimate.mode, estimate.probability))
                .collect(),
            holdout_rate,
            estimates: assessment.modes,
            warning: None,
            hint_error: None,
        })
    }

    /// Returns the configured modes that `evidence` supports, or only `none` if there are none.
    pub(crate) fn list_eligible_modes(&self, evidence: &HintEvidence) -> Vec<EligibleMode> {
        let to_eligible_mode = |mode| EligibleMode {
            mode,
            call_count: if mode == Mode::None { 0 } else { self.calls_per_hint },
        };
        let modes = Mode::ALL.into_iter().filter(|mode| self.config.modes.contains(mode));
        let modes = modes.filter(|&mode| evidence.supports_mode(mode));
        // If a mode abstained after it was sampled, its trials would be only the tasks with strong evidence.
        let modes =
            if self.calls_per_hint == 0 { evidence.filter_modes_with_tips(modes) } else { modes.collect() };
        let eligible_modes: Vec<_> = modes.into_iter().map(to_eligible_mode).collect();
        if eligible_modes.is_empty() { vec![to_eligible_mode(Mode::None)] } else { eligible_modes }
    }

    /// Assesses `eligible_modes` on any list of `trials`, without replacing the project's cached model.
    pub(crate) fn assess_modes(
        &self,
        trials: &[Trial],
        task: &PreparedTask,
        eligible_modes: &[EligibleMode],
    ) -> ModeAssessment {
        ModeSelector::default().assess_modes(
            &self.config,
            trials,
            &task.vector,
            task.record.at,
            eligible_modes,
        )
    }

    fn get_selector(&self, project: &str) -> Arc<Mutex<ModeSelector>> {
        let mut selectors = self.selectors.lock();
        if selectors.len() >= MAX_CACHED_PROJECTS && !selectors.contains_key(project) {
            selectors.extract_if(|_, _| true).next();
        }
        Arc::clone(selectors.entry(project.to_owned()).or_default())
    }
}

/// Returns the message for a `mode` in which the records support no tip.
pub(crate) fn describe_missing_tips(mode: Mode) -> String {
    format!("the records support no {mode} tip for this task")
}

/// Returns the message for a `mode` that the evidence does not support.
pub(crate) fn describe_unsupported_mode(mode: Mode) -> String {
    let required_status = if mode == Mode::Corrective { "failure" } else { "success" };
    format!("{mode} needs a relevant {required_status} to learn from, and there is none")
}
