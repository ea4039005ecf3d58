//! A closed-loop load test: concurrent loopback clients each begin and finish runs without pausing.

use std::{
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{
    benchmark_store::BenchmarkStore,
    clients::{BenchmarkHttpClient, OperationClient},
    timing_table::{TimingTable, compute_quantile, measure_milliseconds},
};
use crate::EvalResult;

#[derive(clap::Args)]
pub struct LoadArgs {
    /// The initial number of records in the store
    #[arg(long, default_value_t = 10_000, value_parser = super::benchmark_store::parse_record_count)]
    pub records: usize,
    /// The number of concurrent clients
    #[arg(long, default_value_t = 64)]
    clients: usize,
    /// The duration of the test, in seconds
    #[arg(long, default_value_t = 60)]
    seconds: u64,
}

/// Runs the load test. Fails if a request is rejected, or if an acknowledged run is missing from the store.
pub fn benchmark_load(
    store: &BenchmarkStore<'_>,
    args: &LoadArgs,
    table: &mut TimingTable,
) -> EvalResult<()> {
    let embedded_tasks = store.prepare_embedded_tasks(2_000)?;
    for (column, includes_embedding) in [("new tasks", true), ("store only", false)] {
        let (server, mut http) = BenchmarkHttpClient::spawn_server(store, &[])?;
        http.run_task(&store.generate_new_task())?;
        let initial_count = http.call_operation("stats", json!({}))?["records"]
            .as_u64()
            .ok_or("the `stats` response has no `records` count")?;
        let (start_time, duration) = (Instant::now(), Duration::from_secs(args.seconds));
        let run_client = |mut http: BenchmarkHttpClient| {
            let mut latencies = Vec::new();
            while start_time.elapsed() < duration {
                let task = if includes_embedding {
                    store.generate_new_task()
                } else {
                    embedded_tasks[rand::random_range(0..embedded_tasks.len())].clone()
                };
                latencies.push(measure_milliseconds(|| http.run_task(&task))?);
            }
            EvalResult::Ok(latencies)
        };
        table.add_column(column);
        let latencies = thread::scope(|scope| {
            let clients: Vec<_> =
                (0..args.clients).map(|_| scope.spawn(|| run_client(http.clone()))).collect();
            for quarter in 1..=4 {
                thread::sleep(duration / 4);
                table.set_value(
                    &format!("memory after {} s, MiB", args.seconds * quarter / 4),
                    server.read_memory_mib("VmRSS")?,
                );
            }
            clients
                .into_iter()
                .map(|client| client.join().map_err(|_| "a client panicked")?)
                .collect::<EvalResult<Vec<_>>>()
        })?;
        let latencies = latencies.concat();
        table.set_value("tasks a second", latencies.len() as f64 / start_time.elapsed().as_secs_f64());
        table.set_value("one task, median ms", compute_quantile(latencies.clone(), 0.5));
        table.set_value("one task, p99 ms", compute_quantile(latencies.clone(), 0.99));
        // The server is killed, so any acknowledged run that it had not written is lost.
        drop(server);
        let stored_count = store.open_engine()?.get_stats(&store.project)?.counts.records - initial_count;
        if stored_count != latencies.len() as u64 {
            return Err(
                format!("{} runs were acknowledged, and {stored_count} are stored", latencies.len()).into()
            );
        }
        table.set_value("runs acknowledged, and all stored", stored_count as f64);
    }
    Ok(())
}
