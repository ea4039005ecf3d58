//! The arms of the experiment: afresh, its ablations and competing methods.
//!
//! An arm's memory consists of an engine store of records, a lesson store, both, or neither.

mod autorefine;
mod engine_memory;
mod expel;
mod lesson_store;
mod lesson_writer;
mod memory;
mod reflexion;
mod rules;
mod similarity;
#[cfg(test)]
mod tests;
mod tips;

use std::{fmt, ops::RangeInclusive};

use afresh::record::Mode;
use clap::ValueEnum;
use engine_memory::ModePolicy;
use lesson_store::LessonStore;
pub use lesson_writer::LessonWriter;
pub use memory::{ArmMemory, MemorySnapshot, TaskInput};
use serde::{Deserialize, Serialize};
pub use similarity::TextSimilarity;

/// A memory configuration under comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum ExperimentArm {
    /// ReAct alone
    NoMemory,
    /// The engine's records with no hint, which is the fixed mode `none`
    Records,
    /// Rules that the model writes after each round
    Rules,
    /// Both records and rules
    RecordsAndRules,
    /// The engine with its default mode selection
    AntiPersistence,
    /// The engine, fixed to this mode
    Imitation,
    /// The engine, fixed to this mode
    Strategic,
    /// The engine, fixed to this mode
    Corrective,
    /// The engine, with each hint stored and served again with its record
    HintsKept,
    /// Reflexion, adapted to held-out tasks
    ReflexionAdapted,
    /// ExpeL
    Expel,
    /// Stored tips, as in ALTK-Evolve
    StoredTips,
    /// Counted and pruned patterns, after AutoRefine
    AutorefineStyle,
}

impl ExperimentArm {
    /// Returns true if the arm runs the training tasks.
    pub fn is_trained(self) -> bool {
        self != Self::NoMemory
    }

    /// Returns true if two identical consecutive actions end a training run in this arm.
    pub fn ends_on_repeat(self) -> bool {
        self == Self::ReflexionAdapted
    }

    /// Returns true if a task may require a model call to generate a hint.
    pub fn writes_hints(self) -> bool {
        self.get_mode_policy().is_some_and(|policy| policy != ModePolicy::Fixed(Mode::None))
    }

    /// Returns the range of the average number of model calls that write lessons after a round of `run_count`
    /// runs.
    pub fn estimate_lesson_calls(self, run_count: usize) -> RangeInclusive<usize> {
        self.create_lesson_store().map_or(0..=0, |store| store.estimate_calls(run_count))
    }

    fn get_mode_policy(self) -> Option<ModePolicy> {
        match self {
            Self::Records | Self::RecordsAndRules => Some(ModePolicy::Fixed(Mode::None)),
            Self::Imitation => Some(ModePolicy::Fixed(Mode::Imitation)),
            Self::Strategic => Some(ModePolicy::Fixed(Mode::Strategic)),
            Self::Corrective => Some(ModePolicy::Fixed(Mode::Corrective)),
            Self::AntiPersistence => Some(ModePolicy::Selected),
            Self::HintsKept => Some(ModePolicy::KeepingHints),
            _ => None,
        }
    }

    fn create_lesson_store(self) -> Option<Box<dyn LessonStore>> {
        match self {
            Self::Rules | Self::RecordsAndRules => Some(Box::<rules::RuleStore>::default()),
            Self::ReflexionAdapted => Some(Box::<reflexion::ReflexionStore>::default()),
            Self::Expel => Some(Box::<expel::ExpelStore>::default()),
            Self::StoredTips => Some(Box::<tips::TipStore>::default()),
            Self::AutorefineStyle => Some(Box::<autorefine::PatternStore>::default()),
            _ => None,
        }
    }
}

/// Writes the arm's command-line name.
impl fmt::Display for ExperimentArm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
