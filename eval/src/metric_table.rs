//! A table of metrics for each evaluated system, as means over seeds with standard errors.

use std::fmt;

use serde::Serialize;
use statrs::statistics::Statistics;

use crate::EvalResult;

/// The results of one measure.
#[derive(Serialize)]
pub struct MetricTable {
    title: String,
    seeds: u64,
    columns: Vec<String>,
    rows: Vec<MetricRow>,
}

#[derive(Serialize)]
struct MetricRow {
    #[serde(rename = "contender")]
    system: String,
    figures: Vec<MetricEstimate>,
}

#[derive(Debug, PartialEq, Serialize)]
struct MetricEstimate {
    mean: f64,
    /// The standard error of the mean, or `None` with a single seed.
    error: Option<f64>,
}

impl MetricTable {
    /// Creates a table with no rows.
    pub fn new(title: &str, columns: impl IntoIterator<Item: Into<String>>, seed_count: u64) -> Self {
        let columns = columns.into_iter().map(Into::into).collect();
        Self { title: title.to_owned(), seeds: seed_count, columns, rows: Vec::new() }
    }

    /// Adds a row for `system`. `run_with_seed` is called once per seed and returns one value per column.
    pub fn measure_system(
        &mut self,
        system: &str,
        run_with_seed: impl FnMut(u64) -> EvalResult<Vec<f64>>,
    ) -> EvalResult<()> {
        let runs = (0..self.seeds).map(run_with_seed).collect::<EvalResult<Vec<_>>>()?;
        let estimate_column = |column: usize| {
            let values = || runs.iter().map(|run| run[column]);
            let error = (runs.len() > 1).then(|| values().std_dev() / (runs.len() as f64).sqrt());
            MetricEstimate { mean: values().mean(), error }
        };
        let figures = (0..self.columns.len()).map(estimate_column).collect();
        self.rows.push(MetricRow { system: system.to_owned(), figures });
        Ok(())
    }
}

/// Writes Markdown.
impl fmt::Display for MetricTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} (seeds: {})\n", self.title, self.seeds)?;
        writeln!(f, "| | {} |\n|---|{}", self.columns.join(" | "), "---|".repeat(self.columns.len()))?;
        for MetricRow { system, figures } in &self.rows {
            write!(f, "| {system} |")?;
            for MetricEstimate { mean, error } in figures {
                let error = error.map(|error| format!(" ± {error:.1}")).unwrap_or_default();
                if mean.is_nan() { write!(f, " |") } else { write!(f, " {mean:.1}{error} |") }?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Returns the percentage of `flags` that are true, or NaN if `flags` is empty.
pub fn compute_percent(flags: impl IntoIterator<Item = bool>) -> f64 {
    flags.into_iter().map(|is_set| if is_set { 100.0 } else { 0.0 }).mean()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_last_row(seed_count: u64) -> String {
        let mut table = MetricTable::new("title", ["varies", "steady"], seed_count);
        table.measure_system("a", |seed| Ok(vec![10.0 + 4.0 * seed as f64, 3.0])).unwrap();
        table.to_string().lines().last().unwrap().to_owned()
    }

    #[test]
    fn table_shows_mean_and_standard_error_over_seeds() {
        assert_eq!(render_last_row(2), "| a | 12.0 ± 2.0 | 3.0 ± 0.0 |");
    }

    #[test]
    fn table_with_one_seed_omits_standard_error() {
        assert_eq!(render_last_row(1), "| a | 10.0 | 3.0 |");
    }
}
