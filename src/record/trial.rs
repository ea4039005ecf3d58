//! Defines `Trial`, a scored entry of the mode log.

use jiff::Timestamp;

use super::{Mode, QuantizedVector};

/// A run whose mode the selector chose and whose outcome a person or a verifier reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// The 0-based index among the project's trials, in the order they were first scored.
    pub number: u64,
    /// When the run began.
    pub at: Timestamp,
    /// The task's embedding.
    pub task: QuantizedVector,
    /// The mode that was served.
    pub mode: Mode,
    /// The credit of the outcome, from 0 to 1.
    pub credit: f32,
}
