//! A table of benchmark results that is filled one column at a time, and the timing functions that fill it.

use std::{
    fmt,
    time::{Duration, Instant},
};

use statrs::statistics::{Data, OrderStatistics};

use crate::EvalResult;

/// Sampling stops after `MAX_SAMPLES` samples or `SAMPLING_DURATION`. With fewer than three samples, it
/// continues for up to four times that duration.
const MAX_SAMPLES: usize = 200;
const SAMPLING_DURATION: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub struct TimingTable {
    columns: Vec<String>,
    /// Each row's name and its value in each column so far.
    rows: Vec<(String, Vec<Option<f64>>)>,
}

impl TimingTable {
    /// Appends a column, which becomes the target of `set_value`.
    pub fn add_column(&mut self, name: impl Into<String>) {
        self.columns.push(name.into());
    }

    /// Sets the value of `row` in the last column.
    pub fn set_value(&mut self, row: &str, value: f64) {
        eprintln!("{}: {row}: {value:.3}", self.columns.last().map_or("", |name| name));
        let row_index = self.rows.iter().position(|(name, _)| name == row).unwrap_or_else(|| {
            self.rows.push((row.to_owned(), Vec::new()));
            self.rows.len() - 1
        });
        self.rows[row_index].1.resize(self.columns.len() - 1, None);
        self.rows[row_index].1.push(Some(value));
    }

    /// Runs `operation` repeatedly and sets `row` to its median duration in milliseconds.
    pub fn measure_median(
        &mut self,
        row: &str,
        mut operation: impl FnMut() -> EvalResult<()>,
    ) -> EvalResult<()> {
        let (start_time, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < MAX_SAMPLES
            && (start_time.elapsed() < SAMPLING_DURATION
                || samples.len() < 3 && start_time.elapsed() < 4 * SAMPLING_DURATION)
        {
            samples.push(measure_milliseconds(&mut operation).map_err(|error| format!("{row}: {error}"))?);
        }
        self.set_value(row, compute_quantile(samples, 0.5));
        Ok(())
    }

    /// Returns the values of `row_name` in column order, skipping empty cells.
    pub fn get_row_values(&self, row_name: &str) -> Vec<f64> {
        self.rows
            .iter()
            .filter(|(name, _)| name == row_name)
            .flat_map(|(_, values)| values)
            .flatten()
            .copied()
            .collect()
    }
}

pub fn measure_milliseconds(operation: impl FnOnce() -> EvalResult<()>) -> EvalResult<f64> {
    let start_time = Instant::now();
    operation().map(|()| start_time.elapsed().as_secs_f64() * 1e3)
}

pub fn compute_quantile(samples: Vec<f64>, fraction: f64) -> f64 {
    Data::new(samples).quantile(fraction)
}

/// Writes Markdown, with about three significant digits per value.
impl fmt::Display for TimingTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| | {} |\n|---|{}", self.columns.join(" | "), "---|".repeat(self.columns.len()))?;
        for (name, values) in &self.rows {
            write!(f, "| {name} |")?;
            for column in 0..self.columns.len() {
                match values.get(column).copied().flatten() {
                    Some(value) if value < 1.0 && value != 0.0 => write!(f, " {value:.3} |")?,
                    Some(value) if value < 100.0 && value != 0.0 => write!(f, " {value:.1} |")?,
                    Some(value) => write!(f, " {value:.0} |")?,
                    None => write!(f, " |")?,
                }
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_value_renders_as_empty_cell() {
        let mut table = TimingTable::default();
        for (column, row, value) in [("a", "first", 0.25), ("b", "second", 1234.4)] {
            table.add_column(column);
            table.set_value(row, value);
        }
        assert_eq!(
            table.to_string(),
            "| | a | b |\n|---|---|---|\n| first | 0.250 | |\n| second | | 1234 |\n"
        );
    }
}
