//! Generates and populates the benchmark stores from banking77. Once its messages are exhausted, a task is
//! the concatenation of two messages with the same intent, and its vector is a weighted mean of theirs.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering},
};

use afresh::{
    Config, Engine,
    record::{Mode, ModeSource, QuantizedVector, Record, Run, ServedRecordRef, Status, Step},
};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::SpeedArgs;
use crate::{
    EvalResult,
    datasets::{DataDirectory, LabelledTask},
    embedding_cache::{EmbeddingCache, EmbeddingMap},
    random::shuffle_with_seed,
};

/// The number of messages that are never stored, so that they can be used as new tasks.
const HELD_OUT_COUNT: usize = 3_000;
/// The number of distinct `customer` tags. A filter on one of them matches 1% of the records.
pub const CUSTOMER_COUNT: usize = 100;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum StoreShape {
    /// Three steps per record, and one trial per record in the mode log.
    Desk,
    /// Like `Desk`, with 200 steps per record.
    Long,
    /// Like `Desk`, with only ten distinct tasks.
    Repeated,
    /// Like `Desk`, with 100 records per project.
    Projects,
    /// Records without runs, as in the peer stores.
    #[value(skip)]
    Plain,
}

pub fn parse_store_spec(text: &str) -> EvalResult<(StoreShape, usize)> {
    let (shape, record_count) = text.split_once(':').ok_or("expected SHAPE:RECORDS, such as desk:100000")?;
    Ok((clap::ValueEnum::from_str(shape, true)?, parse_record_count(record_count)?))
}

/// Parses the size of a benchmark store, which must contain at least one record.
pub fn parse_record_count(text: &str) -> EvalResult<usize> {
    match text.parse()? {
        0 => Err("the record count is 0; expected at least 1".into()),
        record_count => Ok(record_count),
    }
}

pub struct BenchmarkCorpus {
    stored: Vec<LabelledTask>,
    pub held_out: Vec<LabelledTask>,
    /// The indices in `stored` of each intent's messages.
    indices_by_intent: BTreeMap<String, Vec<usize>>,
    pub vectors: EmbeddingMap,
}

impl BenchmarkCorpus {
    pub fn read(data: &DataDirectory, cache: &mut EmbeddingCache) -> EvalResult<Self> {
        let splits = data
            .read_banking("train")?
            .zip(data.read_banking("test")?)
            .ok_or("the banking77 data set is missing; download it with `afresh-eval fetch`")?;
        let mut stored = shuffle_with_seed(splits.0.into_iter().chain(splits.1), 0);
        let vectors = cache.get_or_embed(stored.iter().map(|case| case.task.as_str()))?;
        let (held_out, mut indices_by_intent) =
            (stored.split_off(stored.len() - HELD_OUT_COUNT), BTreeMap::<_, Vec<_>>::new());
        stored
            .iter()
            .enumerate()
            .for_each(|(index, case)| indices_by_intent.entry(case.kind.clone()).or_default().push(index));
        Ok(Self { stored, held_out, indices_by_intent, vectors })
    }

    /// Returns the text, intent and vector of task `number`.
    pub fn generate_task(&self, number: usize) -> (String, &str, QuantizedVector) {
        let (cycle, index) = (number / self.stored.len(), number % self.stored.len());
        let LabelledTask { task, kind, .. } = &self.stored[index];
        if cycle == 0 {
            return (task.clone(), kind, self.vectors[task].clone());
        }
        let same_intent = &self.indices_by_intent[kind];
        let other = &self.stored
            [same_intent[(same_intent.partition_point(|&other| other < index) + cycle) % same_intent.len()]]
        .task;
        let weighted_mean = self.vectors[task]
            .iter_normalized()
            .zip(self.vectors[other].iter_normalized())
            .map(|(a, b)| 0.6 * a + 0.4 * b);
        (
            format!("{task} {other}"),
            kind,
            QuantizedVector::new(&Vec::from_iter(weighted_mean))
                .expect("the weighted mean of two embeddings is non-zero"),
        )
    }
}

/// A populated store and the executable to benchmark on it.
pub struct BenchmarkStore<'a> {
    pub corpus: &'a BenchmarkCorpus,
    pub shape: StoreShape,
    pub record_count: usize,
    pub name: String,
    pub executable: PathBuf,
    pub location: PathBuf,
    pub project: String,
    /// The directory for all other files that a benchmark writes.
    pub work_directory: PathBuf,
    /// The number of held-out messages that this process has used.
    used_task_count: AtomicUsize,
}

impl<'a> BenchmarkStore<'a> {
    /// Opens the store for `shape` and `record_count`, and populates it unless an earlier run has done so.
    pub fn open_or_populate(
        args: &SpeedArgs,
        corpus: &'a BenchmarkCorpus,
        shape: StoreShape,
        record_count: usize,
    ) -> EvalResult<Self> {
        let shape_name = clap::ValueEnum::to_possible_value(&shape)
            .map_or("plain".into(), |value| value.get_name().to_owned());
        let (name, work_directory) =
            (format!("{shape_name}:{record_count}"), std::path::absolute(&args.work)?);
        std::fs::create_dir_all(&work_directory)?;
        let location =
            args.postgres.clone().map_or(work_directory.join(name.replace(':', "-")), PathBuf::from);
        let (executable, project) = (std::path::absolute(&args.afresh)?, name.clone());
        let benchmark_store = Self {
            corpus,
            shape,
            record_count,
            name,
            executable,
            location,
            project,
            work_directory,
            used_task_count: AtomicUsize::new(0),
        };
        let engine = benchmark_store.open_engine()?;
        let (project, last_id) =
            (benchmark_store.get_project_name(record_count - 1), format!("c{}", record_count - 1));
        if engine.get_store().read(|reader| reader.get_entry(&project, &last_id))?.is_empty() {
            eprintln!("filling {}", benchmark_store.name);
            (0..record_count).step_by(4096).try_for_each(|first| {
                benchmark_store.insert_records(&engine, first..record_count.min(first + 4096))
            })?;
        }
        engine.refresh_all_indexes()?;
        Ok(benchmark_store)
    }

    pub fn open_engine(&self) -> EvalResult<Engine> {
        Ok(Engine::new(Config { store: Some(self.location.clone()), ..Config::default() })?)
    }

    fn get_project_name(&self, number: usize) -> String {
        match number / 100 {
            other @ 1.. if self.shape == StoreShape::Projects => format!("{} {other}", self.project),
            _ => self.project.clone(),
        }
    }

    /// Returns record `number` and its vector.
    pub fn generate_record(&self, number: usize) -> (Record, QuantizedVector) {
        let (task, intent, vector) =
            self.corpus.generate_task(if self.shape == StoreShape::Repeated { number % 10 } else { number });
        let record = Record {
            id: format!("c{number}"),
            project: self.get_project_name(number),
            at: Timestamp::constant(1_767_225_600, 0) + SignedDuration::from_secs(number as i64 * 30),
            task,
            actions: self.generate_steps(intent, number),
            outcome: Status::from(number % 10 >= 3).into(),
            tags: [("customer".to_owned(), format!("u{}", number / 10 % CUSTOMER_COUNT))].into(),
            ..Record::default()
        };
        (record, vector)
    }

    pub fn generate_steps(&self, intent: &str, number: usize) -> Vec<Step> {
        let create_extra_step = |step: usize| {
            let page = &self.corpus.stored[(number + step * 31) % self.corpus.stored.len()];
            Step::with_observation(format!("open_{}(page={step})", page.kind), &page.task)
        };
        let extra_steps = (0..if self.shape == StoreShape::Long { 197 } else { 0 }).map(create_extra_step);
        let final_steps = [format!("route to {intent}"), "reply to the customer".to_owned()].map(Step::new);
        [Step::new("look up the account")].into_iter().chain(extra_steps).chain(final_steps).collect()
    }

    fn insert_records(&self, engine: &Engine, numbers: std::ops::Range<usize>) -> EvalResult<()> {
        let admission = engine.get_config().admission;
        Ok(engine.get_store().write(|writer| {
            numbers.into_iter().try_for_each(|number| {
                let (record, vector) = self.generate_record(number);
                let earlier_count = if self.shape == StoreShape::Projects { number % 100 } else { number };
                let run = (self.shape != StoreShape::Plain)
                    .then(|| admission.admit_run(build_run(&record, number, earlier_count)))
                    .transpose()?;
                let record = admission.admit_record(record)?;
                writer.store_embedding(&record.project, &record.task, &vector)?;
                writer.put_entry(run.as_ref(), Some(&record))
            })
        })?)
    }

    /// Returns a task that is not in the store, with its steps.
    pub fn generate_new_task(&self) -> (String, Vec<Step>) {
        let number = self.used_task_count.fetch_add(1, Ordering::Relaxed);
        let LabelledTask { task, kind, .. } = &self.corpus.held_out[number % HELD_OUT_COUNT];
        let task = if self.shape == StoreShape::Repeated {
            self.corpus.generate_task(number % 10).0
        } else {
            task.clone()
        };
        // An earlier run of the benchmark may have stored the message itself.
        (format!("{task} ({})", rand::random_range(100..1000)), self.generate_steps(kind, number))
    }

    /// Returns `count` new tasks and stores their vectors in advance, so that their timings exclude
    /// embedding.
    pub fn prepare_embedded_tasks(&self, count: usize) -> EvalResult<Vec<(String, Vec<Step>)>> {
        let first = self.used_task_count.fetch_add(count, Ordering::Relaxed);
        let create_task = |number: usize| {
            let LabelledTask { task, kind, .. } = &self.corpus.held_out[number % HELD_OUT_COUNT];
            let (task, kind, vector) = match self.shape {
                StoreShape::Repeated => self.corpus.generate_task(number % 10),
                _ => (task.clone(), kind.as_str(), self.corpus.vectors[task].clone()),
            };
            ((task, self.generate_steps(kind, number)), vector)
        };
        let (tasks, vectors): (Vec<_>, Vec<_>) = (first..first + count).map(create_task).unzip();
        self.open_engine()?.get_store().write(|writer| {
            tasks
                .iter()
                .zip(&vectors)
                .try_for_each(|((task, _), vector)| writer.store_embedding(&self.project, task, vector))
        })?;
        Ok(tasks)
    }
}

/// Builds the run of `record`, with its mode chosen by the selector and up to five of the project's
/// `earlier_count` preceding records served. One in 77 later runs descends from any given record, as with 77
/// kinds of task.
fn build_run(record: &Record, number: usize, earlier_count: usize) -> Run {
    let shown = (1..=5)
        .filter(|distance| distance * 77 <= earlier_count)
        .map(|distance| format!("c{}", number - distance * 77));
    let run = json!({
        "id": record.id, "project": record.project, "at": record.at, "task": record.task, "tags": record.tags,
        "mode": Mode::ALL[number * 7 / 10 % 4], "chosen": ModeSource::Selector, "usage": {}, "finished": "",
        "probabilities": BTreeMap::from(Mode::ALL.map(|mode| (mode, 0.25))),
        "shown": shown.map(|id| ServedRecordRef { id, relevance: 0.8 }).collect::<Vec<_>>(),
    });
    serde_json::from_value(run).expect("the JSON literal is a valid `Run`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_store_spec_rejects_zero_records() {
        assert!(matches!(parse_store_spec("desk:1"), Ok((StoreShape::Desk, 1))));
        assert!(parse_store_spec("desk:0").is_err_and(|error| error.to_string().contains("at least 1")));
    }
}
