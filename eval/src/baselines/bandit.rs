//! Baseline bandit policies for mode selection. They may select any mode from the first task on.

use afresh::record::{Mode, QuantizedVector, Record};

use super::select_top_k;
use crate::{EvalResult, embedding_cache::EmbeddingMap, system::ModeChooser};

/// Cycles through the modes in order.
#[derive(Default)]
pub struct RoundRobin {
    task_count: usize,
}

impl ModeChooser for RoundRobin {
    fn choose_mode(&mut self, _: &Record) -> EvalResult<Mode> {
        self.task_count += 1;
        Ok(Mode::ALL[(self.task_count - 1) % Mode::ALL.len()])
    }

    fn record_trial(&mut self, _: Record, _: Mode) -> EvalResult<()> {
        Ok(())
    }
}

/// Picks the mode with the highest mean credit among the nearest trials, weighted by cosine, plus an
/// upper-confidence bonus.
pub struct WeightedMean<'a> {
    vectors: &'a EmbeddingMap,
    neighbour_count: usize,
    exploration: f32,
    trials: Vec<(&'a QuantizedVector, Mode, f32)>,
}

impl<'a> WeightedMean<'a> {
    /// Uses 50 neighbours and the exploration constant of UCB1.
    pub fn with_textbook_parameters(vectors: &'a EmbeddingMap) -> Self {
        Self { vectors, neighbour_count: 50, exploration: std::f32::consts::SQRT_2, trials: Vec::new() }
    }

    /// Uses the parameters with the lowest regret in the scenarios with fixed gaps.
    pub fn with_fixed_gap_parameters(vectors: &'a EmbeddingMap) -> Self {
        Self { neighbour_count: 200, exploration: 0.03, ..Self::with_textbook_parameters(vectors) }
    }

    /// Uses the parameters with the lowest regret in the scenarios with graded effects.
    pub fn with_graded_parameters(vectors: &'a EmbeddingMap) -> Self {
        Self { neighbour_count: 600, exploration: 0.15, ..Self::with_textbook_parameters(vectors) }
    }
}

impl ModeChooser for WeightedMean<'_> {
    fn choose_mode(&mut self, task: &Record) -> EvalResult<Mode> {
        let query = &self.vectors[&task.task];
        let scored = self.trials.iter().map(|trial| (trial.0.cosine_similarity(query).max(0.0), trial));
        // Each mode starts with one trial of half credit.
        let mut totals = Mode::ALL.map(|_| (1.0, 0.5));
        for (weight, &(_, mode, credit)) in select_top_k(self.neighbour_count, scored) {
            totals[mode as usize].0 += weight;
            totals[mode as usize].1 += weight * credit;
        }
        let total_weight: f32 = totals.iter().map(|(trials, _)| trials).sum();
        let upper_bounds = totals
            .map(|(trials, credit)| credit / trials + self.exploration * (total_weight.ln() / trials).sqrt());
        Ok(select_top_k(1, upper_bounds.into_iter().zip(Mode::ALL))[0].1)
    }

    fn record_trial(&mut self, record: Record, mode: Mode) -> EvalResult<()> {
        let credit = record.outcome.credit();
        self.trials.extend(credit.map(|credit| (&self.vectors[&record.task], mode, credit as f32)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use afresh::record::Status;

    use super::*;

    /// Runs one trial of `task`, which succeeds only in `successful_mode`, and returns the selected mode.
    fn run_trial(chooser: &mut dyn ModeChooser, task: &str, successful_mode: Mode) -> Mode {
        let task = Record { task: task.into(), ..Record::default() };
        let mode = chooser.choose_mode(&task).unwrap();
        chooser
            .record_trial(Record { outcome: Status::from(mode == successful_mode).into(), ..task }, mode)
            .unwrap();
        mode
    }

    #[test]
    fn round_robin_cycles_modes_regardless_of_outcome() {
        let mut chooser = RoundRobin::default();
        let modes: Vec<_> = (0..8).map(|_| run_trial(&mut chooser, "task", Mode::None)).collect();
        assert_eq!(modes, [Mode::ALL, Mode::ALL].concat());
    }

    #[test]
    fn weighted_mean_finds_best_mode_per_task_family() {
        let vectors = EmbeddingMap::from_angles(&[("east", 0.0), ("north", 90.0)]);
        for mut chooser in [
            WeightedMean::with_textbook_parameters(&vectors),
            WeightedMean::with_fixed_gap_parameters(&vectors),
        ] {
            let run_round = |_| {
                [
                    run_trial(&mut chooser, "east", Mode::Strategic),
                    run_trial(&mut chooser, "north", Mode::None),
                ]
            };
            let correct_count =
                (0..100).map(run_round).filter(|modes| *modes == [Mode::Strategic, Mode::None]).count();
            assert!(correct_count > 50, "{correct_count} of 100");
        }
    }
}
