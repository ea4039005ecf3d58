//! Expands vertically merged cells. A workbook stores the value in the first row only, but it applies to
//! every row of the region.

use std::collections::BTreeMap;

use calamine::Dimensions;

use crate::{
    error::{Error, Result},
    limits,
};

/// Tracks the merged regions of a sheet while its rows are read in order.
pub(super) struct MergedCells<'a> {
    /// The regions that have not started yet, sorted by first row.
    pending_regions: &'a [Dimensions],
    /// The last row and the value of the current region in each column.
    active_values: BTreeMap<usize, (u32, String)>,
    task_column: Option<usize>,
}

impl<'a> MergedCells<'a> {
    /// `regions` must be sorted by first row. `task_column` is the index of the task column.
    pub(crate) fn new(regions: &'a [Dimensions], task_column: Option<usize>) -> Self {
        Self { pending_regions: regions, active_values: BTreeMap::new(), task_column }
    }

    /// Returns the `cells` of the next non-blank `row`, with the values of regions that started above it
    /// filled in.
    pub(crate) fn fill_row(&mut self, row: u32, mut cells: Vec<String>) -> Result<Vec<String>> {
        self.active_values.retain(|_, (last_row, _)| *last_row >= row);
        if self.task_column.is_some_and(|column| self.active_values.contains_key(&column)) {
            return Err(Error::invalid_input(
                "this row's task is merged with the one above, so it is ambiguous whether it is a separate \
                 record; use one row per record",
            ));
        }
        let merged_values = self.active_values.values().map(|(_, value)| value);
        limits::RECORD_BYTES.check_amount(merged_values.chain(&cells).map(String::len).sum())?;
        for (&column, (_, value)) in &self.active_values {
            cells.resize(cells.len().max(column + 1), String::new());
            cells[column].clone_from(value);
        }
        let (started_regions, pending_regions) = self
            .pending_regions
            .split_at(self.pending_regions.partition_point(|region| region.start.0 <= row));
        self.pending_regions = pending_regions;
        for Dimensions { start, end } in started_regions.iter().filter(|region| region.start.0 == row) {
            if let Some(value) = cells.get(start.1 as usize) {
                self.active_values.entry(start.1 as usize).or_insert_with(|| (end.0, value.clone()));
            }
        }
        Ok(cells)
    }
}
