//! Measures mode selection by regret: the expected successes lost relative to always choosing the best mode.
//! Outcomes are simulated.

use afresh::record::{Record, Status};
use rand::SeedableRng;

use super::{
    MeasureContext, SeededRng, get_task_texts, schedule_tasks,
    selector_scenarios::{FAMILY_COUNT, FIXED_GAP_SCENARIOS, GRADED_SCENARIOS, SimulatedTask, TASK_COUNT},
};
use crate::{
    EvalResult,
    baselines::{RoundRobin, WeightedMean},
    embedding_cache::EmbeddingMap,
    metric_table::MetricTable,
    standalone_selector::StandaloneSelector,
    system::ModeChooser,
    temporary_engine::TemporaryEngine,
};

const HISTORY_DAYS: i64 = 60;

/// The name of a system, and a function that creates it from the task embeddings and a seed.
type ChooserFactory = (&'static str, fn(&EmbeddingMap, u64) -> EvalResult<Box<dyn ModeChooser + '_>>);

pub(super) const ENGINE: ChooserFactory =
    ("afresh", |vectors, seed| Ok(Box::new(TemporaryEngine::new(vectors, seed)?)));
pub(super) const STANDALONE_SELECTOR: ChooserFactory =
    ("afresh, selector only", |vectors, seed| Ok(Box::new(StandaloneSelector::new(vectors, seed))));
const BASELINES: [ChooserFactory; 4] = [
    ("round robin", |_, _| Ok(Box::new(RoundRobin::default()))),
    ("weighted mean, textbook", |vectors, _| Ok(Box::new(WeightedMean::with_textbook_parameters(vectors)))),
    ("weighted mean, tuned on fixed gaps", |vectors, _| {
        Ok(Box::new(WeightedMean::with_fixed_gap_parameters(vectors)))
    }),
    ("weighted mean, tuned on graded effects", |vectors, _| {
        Ok(Box::new(WeightedMean::with_graded_parameters(vectors)))
    }),
];

/// Returns the regret of the baselines and of `system`, in one table for each group of scenarios.
pub(super) fn measure_selector(
    context: &mut MeasureContext,
    system: ChooserFactory,
) -> EvalResult<Vec<MetricTable>> {
    let Some(domains) = context.data.read_clinc_domains()? else { return Ok(Vec::new()) };
    if domains.len() < FAMILY_COUNT || domains.iter().any(Vec::is_empty) {
        return Err("clinc150/domains.json does not match data_full.json; download both again".into());
    }
    let mut tables = Vec::new();
    for (group, scenarios) in [("fixed gaps", FIXED_GAP_SCENARIOS), ("graded effects", GRADED_SCENARIOS)] {
        let columns = scenarios.iter().map(|&(_, name)| name).chain(["total"]);
        let title = format!(
            "Choosing a mode with {group}, successes lost in {TASK_COUNT} tasks with simulated outcomes"
        );
        let mut table = MetricTable::new(&title, columns, context.seed_count);
        for (name, create_chooser) in BASELINES.into_iter().chain([system]) {
            table.measure_system(name, |seed| {
                let (mut rng, mut regrets) = (SeededRng::seed_from_u64(seed), Vec::new());
                for (scenario, _) in scenarios {
                    let trials = scenario.simulate_tasks(&domains, &mut rng);
                    let vectors =
                        context.cache.get_or_embed(get_task_texts(trials.iter().map(|trial| trial.case)))?;
                    regrets.push(compute_regret(&mut *create_chooser(&vectors, seed)?, &trials)?);
                }
                regrets.push(regrets.iter().sum());
                Ok(regrets)
            })?;
        }
        tables.push(table);
    }
    Ok(tables)
}

/// Returns the expected number of successes that `chooser` loses on `trials` relative to the best mode.
fn compute_regret(chooser: &mut dyn ModeChooser, trials: &[SimulatedTask<'_>]) -> EvalResult<f64> {
    let tasks = schedule_tasks(&Vec::from_iter(trials.iter().map(|trial| trial.case)), HISTORY_DAYS);
    let (mut regret, mut pending_outcomes) = (0.0, Vec::new());
    for (index, (task, trial)) in tasks.into_iter().zip(trials).enumerate() {
        let mode = chooser.choose_mode(&task)?;
        let success_probability = trial.success_probabilities[mode as usize];
        let outcome = Status::from(trial.threshold < success_probability).into();
        let record = Record { actions: trial.case.steps.clone(), outcome, ..task };
        pending_outcomes.extend(trial.outcome_delay.map(|delay| (index + delay, record, mode)));
        for (_, record, mode) in pending_outcomes.extract_if(.., |(due_index, ..)| *due_index == index) {
            chooser.record_trial(record, mode)?;
        }
        regret +=
            trial.success_probabilities.into_iter().fold(success_probability, f64::max) - success_probability;
    }
    Ok(regret)
}

#[cfg(test)]
mod tests {
    use afresh::record::Mode;

    use super::*;
    use crate::datasets::LabelledTask;

    fn create_trial(case: &LabelledTask, threshold: f64, outcome_delay: Option<usize>) -> SimulatedTask<'_> {
        SimulatedTask { case, success_probabilities: [0.25, 0.75, 0.5, 0.5], threshold, outcome_delay }
    }

    #[test]
    fn regret_is_independent_of_sampled_outcomes() {
        let case = LabelledTask::from_intent("task", "cards");
        let trials = [0.0, 0.9, 0.3, 0.6].map(|threshold| create_trial(&case, threshold, Some(0)));
        assert_eq!(compute_regret(&mut RoundRobin::default(), &trials).unwrap(), 1.0);
    }

    #[test]
    fn outcome_is_reported_after_its_delay() {
        struct CallLog(Vec<String>);
        impl ModeChooser for CallLog {
            fn choose_mode(&mut self, task: &Record) -> EvalResult<Mode> {
                self.0.push(format!("begin {}", task.id));
                Ok(Mode::None)
            }

            fn record_trial(&mut self, record: Record, _: Mode) -> EvalResult<()> {
                self.0.push(format!("finish {}", record.id));
                Ok(())
            }
        }
        let (case, mut log) = (LabelledTask::from_intent("task", "cards"), CallLog(Vec::new()));
        compute_regret(&mut log, &[Some(2), Some(0), None].map(|delay| create_trial(&case, 0.5, delay)))
            .unwrap();
        assert_eq!(log.0, ["begin 0", "begin 1", "finish 1", "begin 2", "finish 0"]);
    }
}
