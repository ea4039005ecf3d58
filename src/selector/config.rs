//! The `[selector]` section of the configuration.

use serde::Deserialize;

use crate::record::Mode;

/// Configures how modes are chosen.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SelectorConfig {
    /// The modes that may be served.
    pub modes: Vec<Mode>,
    /// The credit that is subtracted from a mode's estimate for each model call.
    pub call_penalty: f64,
    /// The random seed, which makes mode sampling reproducible.
    pub seed: Option<u64>,
    /// The fraction of tasks that are served no memory, as a control group.
    pub holdout: f64,
    /// The autocorrelation of a mode's effect is halved once this many days and `half_life_trials` trials have
    /// passed.
    pub half_life_days: f64,
    /// The autocorrelation of a mode's effect is halved once this many trials and `half_life_days` days have
    /// passed.
    pub half_life_trials: f64,
    /// How often a mode with a lower estimate is chosen: at 0.01 almost never, at 10 about as often as the
    /// best.
    pub exploration: f64,
    /// The minimum probability of any eligible mode. A higher value lowers the variance of estimates made
    /// from the trial log.
    pub floor: f64,
}

impl Default for SelectorConfig {
    fn default() -> Self {
        Self {
            modes: Mode::ALL.to_vec(),
            call_penalty: 0.02,
            seed: None,
            holdout: 0.0,
            half_life_days: 30.0,
            half_life_trials: 4000.0,
            exploration: 0.1,
            floor: 0.002,
        }
    }
}

impl SelectorConfig {
    /// Checks that every value is in range.
    ///
    /// # Errors
    /// Returns a message with the first key that is out of range, and its valid range.
    pub(crate) fn validate(&self) -> Result<(), String> {
        if self.modes.is_empty() {
            return Err("selector.modes is empty; list at least one mode, such as \"none\"".into());
        }
        if let Some(mode) = Mode::ALL.iter().find(|&a| self.modes.iter().filter(|&b| a == b).count() > 1) {
            return Err(format!("selector.modes names \"{}\" more than once; list it once", mode.name()));
        }
        let check_range = |key: &str, value: f64, is_in_range: fn(f64) -> bool, range: &str| {
            if is_in_range(value) {
                Ok(())
            } else {
                Err(format!("selector.{key} is {value}; give a number {range}"))
            }
        };
        check_range("call_penalty", self.call_penalty, |v| (0.0..=1.0).contains(&v), "from 0 to 1")?;
        check_range("holdout", self.holdout, |v| (0.0..1.0).contains(&v), "from 0 to below 1")?;
        check_range("half_life_days", self.half_life_days, |v| v > 0.0, "above 0")?;
        check_range("half_life_trials", self.half_life_trials, |v| v > 0.0, "above 0")?;
        check_range("exploration", self.exploration, |v| (0.01..=10.0).contains(&v), "from 0.01 to 10")?;
        check_range("floor", self.floor, |v| v > 0.0 && v <= 0.25, "above 0 and at most 0.25")
    }
}
