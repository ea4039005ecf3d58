//! The engine's mode selector with the default configuration and no store, which is fast enough for hundreds of
//! seeds. Every mode is eligible for every task, as it is for the baselines.

use afresh::{
    internals::{EligibleMode, ModeSelector, SelectorConfig, Trial},
    record::{Mode, Record},
};
use rand::SeedableRng;

use crate::{EvalResult, embedding_cache::EmbeddingMap, random::SeededRng, system::ModeChooser};

/// A selector and its trials.
pub struct StandaloneSelector<'a> {
    vectors: &'a EmbeddingMap,
    selector: ModeSelector,
    trials: Vec<Trial>,
    rng: SeededRng,
}

impl<'a> StandaloneSelector<'a> {
    /// Creates a selector with no trials. `seed` determines its samples.
    pub fn new(vectors: &'a EmbeddingMap, seed: u64) -> Self {
        // The scenarios use `seed` itself, and the two sequences must be independent.
        let rng = SeededRng::seed_from_u64(!seed);
        Self { vectors, selector: ModeSelector::default(), trials: Vec::new(), rng }
    }
}

impl ModeChooser for StandaloneSelector<'_> {
    fn choose_mode(&mut self, task: &Record) -> EvalResult<Mode> {
        let modes = Mode::ALL.map(|mode| EligibleMode { mode, call_count: 0 });
        let (config, vector) = (SelectorConfig::default(), &self.vectors[&task.task]);
        Ok(self
            .selector
            .assess_modes(&config, &self.trials, vector, task.at, &modes)
            .sample_mode(&mut self.rng))
    }

    fn record_trial(&mut self, record: Record, mode: Mode) -> EvalResult<()> {
        let (number, task) = (self.trials.len() as u64, self.vectors[&record.task].clone());
        let credit = record.outcome.credit().map(|credit| credit as f32);
        self.trials.extend(credit.map(|credit| Trial { number, at: record.at, task, mode, credit }));
        Ok(())
    }
}
