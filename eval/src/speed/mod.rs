//! The `speed` subcommand: benchmarks the afresh executable as a separate process, against other stores,
//! across store sizes, and under load.

mod agreement;
mod benchmark_store;
mod clients;
mod features;
mod load;
mod peers;
mod timing_table;

use std::path::PathBuf;

use benchmark_store::{BenchmarkCorpus, BenchmarkStore, StoreShape};
use timing_table::TimingTable;

use crate::{EvalResult, datasets::DataDirectory, embedding_cache::EmbeddingCache};

/// The arguments of `speed`.
#[derive(clap::Args)]
pub struct SpeedArgs {
    /// The directory with the public data; banking77 is required
    #[arg(value_name = "DATA_FOLDER")]
    data_directory: PathBuf,
    /// The directory for the benchmark stores, which later runs reuse
    #[arg(long, value_name = "FOLDER", default_value = "target/speed")]
    work: PathBuf,
    /// The executable to time
    #[arg(long, value_name = "FILE", default_value = "target/release/afresh")]
    afresh: PathBuf,
    /// Store the records in this PostgreSQL database, with one project per benchmark store
    #[arg(long, value_name = "URL")]
    postgres: Option<String>,
    /// The embedding cache directory [default: afresh-eval in the user's cache directory]
    #[arg(long, value_name = "FOLDER")]
    cache: Option<PathBuf>,
    #[command(subcommand)]
    measure: SpeedBenchmark,
}

#[derive(clap::Subcommand)]
enum SpeedBenchmark {
    /// Task latency, startup time, import rate and memory, compared with other stores in the same run
    Peers(peers::PeersArgs),
    /// Every feature through every interface
    Features {
        /// Each store as SHAPE:RECORDS, where the shape is desk, long, repeated or projects
        #[arg(required = true, value_parser = benchmark_store::parse_store_spec)]
        stores: Vec<(StoreShape, usize)>,
        /// Also time export, backup, doctor and forget, whose duration is proportional to the store size
        #[arg(long = "upkeep")]
        maintenance: bool,
    },
    /// The recall of the index's five nearest records, relative to an exact search
    Agreement {
        /// The number of records in the store
        #[arg(value_parser = benchmark_store::parse_record_count)]
        records: usize,
    },
    /// Many clients beginning and finishing runs over HTTP
    Load(load::LoadArgs),
}

/// Runs one benchmark and prints its table as Markdown.
pub fn run_benchmark(args: &SpeedArgs) -> EvalResult<()> {
    let corpus = BenchmarkCorpus::read(
        &DataDirectory(args.data_directory.clone()),
        &mut EmbeddingCache::open(args.cache.as_deref())?,
    )?;
    let mut table = TimingTable::default();
    match &args.measure {
        SpeedBenchmark::Peers(peers) => peers::benchmark_peers(args, peers, &corpus, &mut table)?,
        SpeedBenchmark::Features { stores, maintenance } => {
            for &(shape, records) in stores {
                features::benchmark_features(
                    &BenchmarkStore::open_or_populate(args, &corpus, shape, records)?,
                    *maintenance,
                    &mut table,
                )?;
            }
        }
        SpeedBenchmark::Agreement { records } => {
            agreement::measure_index_recall(
                &BenchmarkStore::open_or_populate(args, &corpus, StoreShape::Desk, *records)?,
                &mut table,
            )?;
        }
        SpeedBenchmark::Load(load) => {
            let store = BenchmarkStore::open_or_populate(args, &corpus, StoreShape::Desk, load.records)?;
            load::benchmark_load(&store, load, &mut table)?;
            // The store now has more records than its name states, which would distort a later benchmark.
            if args.postgres.is_none() {
                std::fs::remove_dir_all(&store.location)?;
            }
        }
    }
    print!("{table}");
    Ok(())
}
