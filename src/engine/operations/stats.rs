//! The `stats` operation: returns the counts of a project.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{engine::Engine, error::Result, record::Mode, store::ProjectCounts};

/// Returns a project's record, run and note counts and its model usage.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct StatsRequest {}

/// The statistics of a project.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Stats")]
pub struct StatsResponse {
    /// The project.
    pub project: String,
    /// Its totals.
    #[serde(flatten)]
    pub counts: ProjectCounts,
}

impl Engine {
    /// Returns the counts of `project`.
    pub fn get_stats(&self, project: &str) -> Result<StatsResponse> {
        let mut counts = self.store.read(|reader| reader.get_counts(project))?;
        for mode in Mode::ALL {
            counts.modes.entry(mode).or_default();
        }
        Ok(StatsResponse { project: project.to_owned(), counts })
    }
}
