//! The `judgement` subcommand: quality measures of retrieval, advice and mode selection.

mod ablation;
mod advice;
mod audit;
mod causes;
mod imported_log;
mod next_step;
mod retrieval;
mod retrieval_sets;
mod selector;
mod selector_scenarios;
mod unlearning;

use std::{io::Write, path::PathBuf};

use afresh::record::{Record, Status};
use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};

use crate::{
    EvalResult,
    datasets::{DataDirectory, LabelledTask},
    embedding_cache::EmbeddingCache,
    random::SeededRng,
};

/// The start time of every simulated history.
const START_TIME: Timestamp = Timestamp::constant(1_700_000_000, 0);

/// The arguments of `judgement`.
#[derive(clap::Args)]
pub struct QualityArgs {
    /// The directory with the public data, in the layout that eval/README.md describes
    #[arg(value_name = "DATA_FOLDER")]
    data_directory: PathBuf,
    /// The measures to run [default: all]
    measures: Vec<QualityMeasure>,
    /// How many times to run each, with seeds from 0
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    /// Print each table as a line of JSON
    #[arg(long)]
    json: bool,
    /// The embedding cache directory [default: afresh-eval in the user's cache directory]
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum QualityMeasure {
    Selector,
    SelectorOnly,
    Retrieval,
    Calibration,
    Ablations,
    Unlearning,
    Advice,
    Causes,
    Audit,
    NextStep,
}

/// The inputs that all measures share.
struct MeasureContext {
    data: DataDirectory,
    cache: EmbeddingCache,
    seed_count: u64,
}

/// Runs the requested measures and prints each table as soon as it is complete.
pub fn run_measures(args: &QualityArgs) -> EvalResult<()> {
    let cache = EmbeddingCache::open(args.cache.as_deref())?;
    let mut context =
        MeasureContext { data: DataDirectory(args.data_directory.clone()), cache, seed_count: args.seeds };
    let mut has_output = false;
    for measure in if args.measures.is_empty() { QualityMeasure::value_variants() } else { &args.measures } {
        let tables = match measure {
            QualityMeasure::Selector => selector::measure_selector(&mut context, selector::ENGINE)?,
            QualityMeasure::SelectorOnly => {
                selector::measure_selector(&mut context, selector::STANDALONE_SELECTOR)?
            }
            QualityMeasure::Retrieval => retrieval::measure_retrieval(&mut context)?,
            QualityMeasure::Ablations => ablation::measure_ablations(&mut context)?,
            QualityMeasure::Calibration => Vec::from_iter(ablation::measure_calibration(&mut context)?),
            QualityMeasure::Unlearning => unlearning::measure_unlearning(&mut context)?,
            QualityMeasure::Advice => advice::measure_advice(&mut context)?,
            QualityMeasure::Causes => causes::measure_causes(&context)?,
            QualityMeasure::Audit => Vec::from_iter(audit::measure_audit(&context)?),
            QualityMeasure::NextStep => next_step::measure_next_step(&mut context)?,
        };
        for table in tables {
            let text = if args.json { serde_json::to_string(&table)? } else { table.to_string() };
            writeln!(std::io::stdout(), "{text}")?;
            has_output = true;
        }
    }
    if has_output {
        Ok(())
    } else {
        Err("no measure ran because the data files are missing; see eval/README.md for the required files"
            .into())
    }
}

/// Converts `cases` to tasks with timestamps evenly spaced over `days`. Each task's id is its index.
fn schedule_tasks(cases: &[&LabelledTask], days: i64) -> Vec<Record> {
    let interval = SignedDuration::from_hours(24 * days) / cases.len().max(1) as i32;
    let to_task = |(index, case): (i32, &&LabelledTask)| Record {
        id: index.to_string(),
        task: case.task.clone(),
        at: START_TIME + interval * index,
        ..Record::default()
    };
    (0..).zip(cases).map(to_task).collect()
}

/// Returns each of `tasks` as a successful record with the steps of the corresponding case.
fn to_successful_records(tasks: &[Record], cases: &[&LabelledTask]) -> Vec<Record> {
    let to_record = |(task, case): (&Record, &&LabelledTask)| Record {
        actions: case.steps.clone(),
        outcome: Status::Success.into(),
        ..task.clone()
    };
    tasks.iter().zip(cases).map(to_record).collect()
}

/// Returns `case` as a task with the timestamp of the last record in `history`.
fn build_query(history: &[Record], case: &LabelledTask) -> Record {
    Record {
        task: case.task.clone(),
        at: history.last().map_or(START_TIME, |last| last.at),
        ..Record::default()
    }
}

fn get_task_texts<'a>(cases: impl IntoIterator<Item = &'a LabelledTask>) -> impl Iterator<Item = &'a str> {
    cases.into_iter().map(|case| case.task.as_str())
}
