//! The user-configurable settings of retrieval.

use serde::Deserialize;

/// The upper bound on the number of records served to one task.
pub(crate) const MAX_SERVED_RECORDS: usize = 100;

/// The settings of retrieval.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct RankingConfig {
    /// The maximum number of records served to a task.
    pub records: usize,
    /// The relevance, from 0 to 1, that a record must reach. If a precedent does, less likely alternatives to
    /// it are also served.
    pub floor: f32,
    /// The age in days at which a record's small recency bonus is halved.
    pub half_life_days: f32,
}

impl Default for RankingConfig {
    fn default() -> Self {
        Self { records: 5, floor: 0.21, half_life_days: 30.0 }
    }
}

impl RankingConfig {
    /// Returns an error that names the first setting that is out of range.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let Self { records, floor, half_life_days } = *self;
        validate_record_count("records", records)?;
        if !(0.0..=1.0).contains(&floor) {
            return Err(format!("`floor` is {floor}; set it between 0 and 1"));
        }
        if half_life_days.is_nan() || half_life_days <= 0.0 {
            return Err(format!("`half_life_days` is {half_life_days}; set it above 0"));
        }
        Ok(())
    }
}

/// Returns an error that names the parameter `name` if `record_count` is not from 1 to `MAX_SERVED_RECORDS`.
pub(crate) fn validate_record_count(name: &str, record_count: usize) -> Result<(), String> {
    match record_count {
        1..=MAX_SERVED_RECORDS => Ok(()),
        _ => Err(format!("`{name}` is {record_count}; set it between 1 and {MAX_SERVED_RECORDS}")),
    }
}
