//! The `[hint]` table of the configuration.

use std::path::PathBuf;

use serde::Deserialize;

/// The smallest character budget that fits one record.
const MIN_BUDGET_CHARS: usize = 1_000;

/// The configuration of hints and prompts.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HintConfig {
    /// The character budget of a prompt's memory block. The task does not count against it.
    pub budget: usize,
    /// The character budget of a model request that writes a hint, evaluates a run or analyses a run.
    pub evidence_budget: usize,
    /// Whether a corrective hint includes one success in addition to the failures.
    pub contrast: bool,
    /// A directory of templates that override the built-in templates with the same names.
    pub templates: Option<PathBuf>,
}

impl Default for HintConfig {
    fn default() -> Self {
        Self { budget: 9_000, evidence_budget: 24_000, contrast: true, templates: None }
    }
}

impl HintConfig {
    /// Returns an error message if `budget` or `evidence_budget` is too small.
    pub(crate) fn validate(&self) -> Result<(), String> {
        validate_budget("budget", self.budget).and(validate_budget("evidence_budget", self.evidence_budget))
    }
}

/// Returns an error message that names the parameter `name` if `budget` is too small for one record.
pub(crate) fn validate_budget(name: &str, budget: usize) -> Result<(), String> {
    match budget {
        MIN_BUDGET_CHARS.. => Ok(()),
        _ => Err(format!(
            "`{name}` is {budget} characters, too few for a record; use {MIN_BUDGET_CHARS} or more"
        )),
    }
}
