//! A symmetric matrix of similarities.

/// A square matrix that equals its transpose.
#[derive(Default)]
pub(super) struct SymmetricMatrix {
    size: usize,
    /// All cells in row-major order, so that a row is contiguous.
    cells: Vec<f32>,
}

impl SymmetricMatrix {
    /// Calls `compute_cell(a, b)` once for each `b <= a < size`.
    pub(super) fn from_fn(size: usize, compute_cell: impl Fn(usize, usize) -> f32) -> Self {
        let mut cells = vec![0.0; size * size];
        for a in 0..size {
            for b in 0..=a {
                let cell = compute_cell(a, b);
                (cells[a * size + b], cells[b * size + a]) = (cell, cell);
            }
        }
        Self { size, cells }
    }

    pub(super) fn get_row(&self, index: usize) -> &[f32] {
        &self.cells[index * self.size..][..self.size]
    }

    pub(super) fn get_cell(&self, a: usize, b: usize) -> f32 {
        self.cells[a * self.size + b]
    }

    pub(super) fn into_cells(self) -> Vec<f32> {
        self.cells
    }
}
