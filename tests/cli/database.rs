//! A temporary database on the PostgreSQL server at `AFRESH_TEST_POSTGRES`.

use tokio_postgres::{NoTls, SimpleQueryMessage};

use crate::http_harness::RUNTIME;

pub struct TestDatabase {
    pub url: String,
    name: String,
}

fn get_server_url() -> String {
    std::env::var("AFRESH_TEST_POSTGRES")
        .expect("AFRESH_TEST_POSTGRES must be set to the URL of a PostgreSQL server")
}

/// Runs `sql` and returns the first column of each row.
fn query_first_column(url: &str, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
    RUNTIME.block_on(async {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        let get_first_column = |message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        };
        Ok(client.simple_query(sql).await?.into_iter().filter_map(get_first_column).collect())
    })
}

impl TestDatabase {
    pub fn new() -> Self {
        let name = format!("afresh_test_{}", afresh::internals::generate_id());
        query_first_column(&get_server_url(), &format!("CREATE DATABASE {name}")).unwrap();
        Self { url: format!("{}/{name}", get_server_url().rsplit_once('/').unwrap().0), name }
    }

    pub fn execute_sql(&self, sql: &str) {
        query_first_column(&self.url, sql).unwrap();
    }

    /// Returns true if any row contains `needle`, as text or in a binary column.
    pub fn contains_bytes(&self, needle: &[u8]) -> bool {
        let hex: String = needle.iter().map(|byte| format!("{byte:02x}")).collect();
        let tables =
            query_first_column(&self.url, "SELECT tablename FROM pg_tables WHERE schemaname = 'afresh'")
                .unwrap();
        let read_rows = |table: &String| {
            query_first_column(&self.url, &format!("SELECT t::text FROM afresh.{table} t")).unwrap()
        };
        tables
            .iter()
            .flat_map(read_rows)
            .any(|row| row.contains(&*String::from_utf8_lossy(needle)) || row.contains(&hex))
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        let _ = query_first_column(&get_server_url(), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
