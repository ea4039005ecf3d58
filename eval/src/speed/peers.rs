//! Benchmarks afresh and other stores in one run, with the same records, tasks, vectors and embedding model.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Map, Value, json};

use super::{
    benchmark_store::{BenchmarkCorpus, BenchmarkStore, StoreShape},
    clients::{self, JsonLinesClient, OperationClient},
    timing_table::{TimingTable, compute_quantile, measure_milliseconds},
};
use crate::EvalResult;

const TASK_COUNT: usize = 200;
const IMPORT_RECORD_COUNT: usize = 2_000;
/// For each metric: its key in the output of `peers/measure.py`, its row name, and whether higher is better.
const METRIC_ROWS: [(&str, &str, bool); 5] = [
    ("store_only", "one task, store only, ms", false),
    ("task", "one task with its embedding, ms", false),
    ("start", "new process to first answer, ms", false),
    ("import", "import with embedding, texts a second", true),
    ("memory", "peak memory, MiB", false),
];

#[derive(clap::Args)]
pub struct PeersArgs {
    /// A Python interpreter that has eval/peers/requirements.txt installed
    python: PathBuf,
    /// The peers to run
    #[arg(long, value_delimiter = ',', default_value = "chroma,lancedb,mem0")]
    with: Vec<String>,
    /// The number of records in each store
    #[arg(long, default_value_t = 10_000, value_parser = super::benchmark_store::parse_record_count)]
    records: usize,
}

pub fn benchmark_peers(
    speed_args: &super::SpeedArgs,
    args: &PeersArgs,
    corpus: &BenchmarkCorpus,
    table: &mut TimingTable,
) -> EvalResult<()> {
    let _ = fs::remove_dir_all(speed_args.work.join(format!("plain-{}", args.records)));
    let store = BenchmarkStore::open_or_populate(speed_args, corpus, StoreShape::Plain, args.records)?;
    let (embedded_tasks, temporary_directory) =
        (store.prepare_embedded_tasks(TASK_COUNT)?, tempfile::tempdir_in(&store.work_directory)?);
    let new_tasks: Vec<_> = corpus
        .held_out
        .iter()
        .rev()
        .take(TASK_COUNT)
        .map(|case| (case.task.clone(), store.generate_steps(&case.kind, 0)))
        .collect();
    let history: Vec<_> = (0..args.records).map(|number| store.generate_record(number).0).collect();
    let import_path = temporary_directory.path().join("import.jsonl");
    fs::write(
        &import_path,
        history.iter().take(IMPORT_RECORD_COUNT).map(afresh::internals::to_json_line).collect::<String>(),
    )?;

    table.add_column("afresh");
    let build_single_thread_command = |arguments: &[&str]| {
        let mut command = store.build_command(arguments);
        command.env("RTEN_NUM_THREADS", "1").env("RAYON_NUM_THREADS", "1");
        command
    };
    let mut client = JsonLinesClient::spawn_process(&mut build_single_thread_command(&["jsonl"]))?;
    for ((_, row, _), tasks) in METRIC_ROWS.iter().zip([&embedded_tasks, &new_tasks]) {
        let latencies = tasks
            .iter()
            .map(|task| measure_milliseconds(|| client.run_task(task)))
            .collect::<EvalResult<_>>()?;
        table.set_value(row, compute_quantile(latencies, 0.5));
    }
    table.measure_median(METRIC_ROWS[2].1, || {
        clients::run_to_completion(
            &mut build_single_thread_command(&["search", "-"]),
            &store.generate_new_task().0,
        )
    })?;
    let measure_import_rate = |mut command: Command, directory_name: &str| {
        let elapsed_ms = measure_milliseconds(|| {
            clients::run_to_completion(
                command
                    .arg(&import_path)
                    .env("AFRESH_STORE", temporary_directory.path().join(directory_name)),
                "",
            )
        })?;
        EvalResult::Ok(history.len().min(IMPORT_RECORD_COUNT) as f64 / elapsed_ms * 1e3)
    };
    table.set_value(METRIC_ROWS[3].1, measure_import_rate(build_single_thread_command(&["import"]), "one")?);
    table.set_value("the same on all cores", measure_import_rate(store.build_command(&["import"]), "all")?);
    table.set_value(METRIC_ROWS[4].1, client.process.read_memory_mib("VmHWM")?);
    drop(client);

    let texts = history.iter().map(|record| &record.task).chain(embedded_tasks.iter().map(|(task, _)| task));
    let vectors: Vec<_> = (0..args.records).map(|number| store.generate_record(number).1).collect();
    let vectors = vectors.iter().chain(embedded_tasks.iter().map(|(task, _)| &corpus.vectors[task]));
    let bytes: Vec<u8> =
        vectors.flat_map(|vector| vector.iter_normalized()).flat_map(f32::to_le_bytes).collect();
    fs::write(temporary_directory.path().join("vectors.f32"), bytes)?;
    let model = dirs::cache_dir()
        .ok_or("cannot determine the user's cache directory, which contains the embedding model")?
        .join("afresh")
        .join(store.open_engine()?.get_embedder().name());
    let job = json!({"history": history, "known": embedded_tasks, "new": new_tasks, "imported": IMPORT_RECORD_COUNT, "model": model,
                     "texts": texts.collect::<Vec<_>>()});
    fs::write(temporary_directory.path().join("job.json"), job.to_string())?;
    for peer in &args.with {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/peers/measure.py");
        let output =
            Command::new(&args.python).args([script, peer]).arg(temporary_directory.path()).output()?;
        let values: Map<String, Value> = serde_json::from_slice(&output.stdout)
            .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?;
        table.add_column(values["name"].as_str().unwrap_or(peer));
        METRIC_ROWS
            .iter()
            .for_each(|(key, row, _)| table.set_value(row, values[*key].as_f64().unwrap_or(f64::NAN)));
    }

    table.add_column("times better than the best peer");
    for (_, row, is_higher_better) in METRIC_ROWS {
        let values = table.get_row_values(row);
        let ratios = values[1..]
            .iter()
            .map(|peer_value| if is_higher_better { values[0] / peer_value } else { peer_value / values[0] });
        table.set_value(row, ratios.fold(f64::INFINITY, f64::min));
    }
    Ok(())
}
