//! The hint modes.

use serde::{Deserialize, Serialize};

use super::enum_parse;

/// The kind of hint that a task is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Mode {
    /// The records only, with no hint.
    None,
    /// Action templates from successes, and when each applied.
    Imitation,
    /// Subgoals and a plan derived from successes.
    Strategic,
    /// What went wrong in failures, with one success for contrast.
    Corrective,
}

impl Mode {
    /// Every mode, in the order of their discriminants.
    pub const ALL: [Self; 4] = [Self::None, Self::Imitation, Self::Strategic, Self::Corrective];

    /// Returns the name used in input and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Imitation => "imitation",
            Self::Strategic => "strategic",
            Self::Corrective => "corrective",
        }
    }
}

enum_parse::impl_enum_names!(Mode, "mode", "Mode");
