//! One transaction on one pooled connection. Writes are queued and pipelined with the next query.

use std::{
    cell::{OnceCell, RefCell},
    time::Duration,
};

use deadpool_postgres::Object;
use futures_util::future::try_join_all;
use tokio::time::timeout;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};
use xxhash_rust::xxh3::xxh3_64;

use super::{PostgresBackend, errors, lock_queue::LockQueueEntry};
use crate::{error::Result, runtime::RUNTIME, store::corruption::CorruptionLog};

/// The first key of every advisory lock. The second is 0 for the whole store, 1 for the HNSW indexes, or a
/// project's hash.
pub(super) const ADVISORY_LOCK_NAMESPACE: i32 = i32::from_be_bytes(*b"afsh");
/// The timeout of one statement of an erasure, a rebuild or an index build.
pub(super) const MAINTENANCE_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const CLIENT_TIMEOUT_MARGIN: Duration = Duration::from_secs(5);
const MAX_QUEUED_STATEMENTS: usize = 24;

/// Every query has one efficient plan, so the alternatives are disabled. All settings are local to the
/// transaction, which is compatible with a connection pooler.
const PLANNER_SETTINGS_SQL: &str = "SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off; SET LOCAL \
                                    jit = off; SET LOCAL hnsw.ef_search = 100; SET LOCAL \
                                    hnsw.iterative_scan = relaxed_order";
/// Makes commits durable even if the server's default is `synchronous_commit = off`.
const SYNCHRONOUS_COMMIT_SQL: &str =
    "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum TransactionKind {
    Read,
    Write,
    /// A long-running write.
    Erase,
    /// A long-running write that blocks all other writes.
    Rebuild,
}

pub(super) type SqlParameter = Box<dyn ToSql + Sync>;

pub(super) struct PostgresSession<'a> {
    pub store: &'a PostgresBackend,
    kind: TransactionKind,
    /// The connection, held from the first query until the transaction ends.
    client: OnceCell<Object>,
    queued_statements: RefCell<Vec<(&'static str, Vec<SqlParameter>)>>,
    lock_queue_entries: RefCell<Vec<LockQueueEntry<'a>>>,
    pub corruption_log: CorruptionLog,
}

impl TransactionKind {
    fn statement_timeout(self) -> Duration {
        match self {
            Self::Read => Duration::from_secs(60),
            Self::Write => Duration::from_secs(120),
            Self::Erase | Self::Rebuild => MAINTENANCE_TIMEOUT,
        }
    }

    fn format_begin_sql(self) -> String {
        let seconds = self.statement_timeout().as_secs();
        let settings = format!("{PLANNER_SETTINGS_SQL}; SET LOCAL statement_timeout = '{seconds}s'");
        let lock_function = match self {
            Self::Read => return format!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {settings}"),
            Self::Write | Self::Erase => "pg_advisory_xact_lock_shared",
            Self::Rebuild => "pg_advisory_xact_lock",
        };
        // An engine that hangs during a write must not hold its project's lock indefinitely.
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; {settings}; {SYNCHRONOUS_COMMIT_SQL}; SET LOCAL \
             idle_in_transaction_session_timeout = '{}s'; SELECT {lock_function}({ADVISORY_LOCK_NAMESPACE}, \
             0)",
            seconds / 4
        )
    }
}

/// Blocks on `response` for slightly longer than the server's `statement_timeout`, in case the server hangs.
pub(super) fn block_on_with_timeout<T>(
    statement_timeout: Duration,
    response: impl Future<Output = Result<T>>,
) -> Result<T> {
    RUNTIME
        .block_on(async { timeout(statement_timeout + CLIENT_TIMEOUT_MARGIN, response).await })
        .unwrap_or_else(|_| Err(errors::no_response_error()))
}

impl PostgresBackend {
    /// Returns a connection that has executed `sql`. Skips pooled connections that a server restart has
    /// closed.
    pub(super) fn connect_and_execute(&self, sql: &str, statement_timeout: Duration) -> Result<Object> {
        let mut retries = 0..self.pool.status().size;
        loop {
            let client = RUNTIME.block_on(self.pool.get())?;
            let response =
                block_on_with_timeout(statement_timeout, async { Ok(client.batch_execute(sql).await) });
            if let Ok(Ok(())) = response {
                return Ok(client);
            }
            drop(Object::take(client));
            if let Err(error) = response?
                && (error.as_db_error().is_some_and(|error| error.severity() != "FATAL")
                    || retries.next().is_none())
            {
                return Err(error.into());
            }
        }
    }
}

impl PostgresSession<'_> {
    /// Runs `callback` in a transaction, and commits if it succeeds.
    pub(crate) fn run_transaction<T>(
        store: &PostgresBackend,
        kind: TransactionKind,
        callback: impl FnOnce(&PostgresSession<'_>) -> Result<T>,
    ) -> Result<T> {
        let (client, queued_statements, lock_queue_entries, corruption_log) = Default::default();
        let mut session =
            PostgresSession { store, kind, client, queued_statements, lock_queue_entries, corruption_log };
        let value = callback(&session)?;
        // A failed queued statement turns the commit into a rollback, and its error is returned first.
        session.run_query("COMMIT", &[])?;
        session.client.take();
        Ok(value)
    }

    fn get_client(&self) -> Result<&Object> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client =
            self.store.connect_and_execute(&self.kind.format_begin_sql(), self.kind.statement_timeout())?;
        Ok(self.client.get_or_init(|| client))
    }

    /// In a write, acquires the lock of `project`: first in this engine's queue, then on the server.
    pub(crate) fn lock_project(&self, project: &str) -> Result<()> {
        let lock_key = xxh3_64(project.as_bytes()) as i32 | i32::MIN;
        if matches!(self.kind, TransactionKind::Read | TransactionKind::Rebuild) {
            return Ok(());
        }
        if self.lock_queue_entries.borrow().iter().all(|entry| entry.lock_key != lock_key) {
            self.lock_queue_entries
                .borrow_mut()
                .push(self.store.lock_queue.acquire_lock(lock_key, self.kind.statement_timeout())?);
        }
        self.queue_statement(
            "SELECT pg_advisory_xact_lock($1, $2)",
            values![ADVISORY_LOCK_NAMESPACE, lock_key],
        )
    }

    /// Sends the queued statements, then runs `sql` and returns its rows.
    pub(crate) fn run_query(&self, sql: &str, values: &[&(dyn ToSql + Sync)]) -> Result<Vec<Row>> {
        let (client, queued_statements) = (self.get_client()?, self.queued_statements.take());
        let pending_statements = queued_statements
            .iter()
            .map(|(sql, values)| (*sql, values.iter().map(|value| &**value).collect()));
        block_on_with_timeout(self.kind.statement_timeout(), async {
            let mut statements = Vec::new();
            for (sql, values) in pending_statements.chain([(sql, values.to_vec())]) {
                statements.push((client.prepare_cached(sql).await?, values));
            }
            // Each is sent when it is first polled, which is in this order.
            let responses =
                try_join_all(statements.iter().map(|(statement, values)| client.query(statement, values)));
            Ok(responses.await?.pop().unwrap_or_default())
        })
    }

    /// Runs a query that is planned for its parameter values, which is required to use a partial index.
    pub(crate) fn query_unprepared(
        &self,
        sql: &str,
        values: &[(&(dyn ToSql + Sync), Type)],
    ) -> Result<Vec<Row>> {
        let client = self.flush_and_get_client()?;
        block_on_with_timeout(self.kind.statement_timeout(), async {
            Ok(client.query_typed(sql, values).await?)
        })
    }

    /// Executes statements that have no parameters.
    pub(crate) fn execute_script(&self, sql: &str) -> Result<()> {
        let client = self.flush_and_get_client()?;
        block_on_with_timeout(self.kind.statement_timeout(), async { Ok(client.batch_execute(sql).await?) })
    }

    fn flush_and_get_client(&self) -> Result<&Object> {
        if !self.queued_statements.borrow().is_empty() {
            self.run_query("SELECT", &[])?;
        }
        self.get_client()
    }

    /// Queues a statement. If the queue is full, sends the queue and the statement immediately.
    pub(crate) fn queue_statement(&self, sql: &'static str, values: Vec<SqlParameter>) -> Result<()> {
        if self.queued_statements.borrow().len() < MAX_QUEUED_STATEMENTS {
            self.queued_statements.borrow_mut().push((sql, values));
            return Ok(());
        }
        self.run_query(sql, &values.iter().map(|value| &**value).collect::<Vec<_>>()).map(drop)
    }
}

impl Drop for PostgresSession<'_> {
    fn drop(&mut self) {
        if let Some(client) = self.client.take()
            && block_on_with_timeout(Duration::ZERO, async { Ok(client.batch_execute("ROLLBACK").await?) })
                .is_err()
        {
            drop(Object::take(client));
        }
    }
}

/// Boxes the parameters of a queued statement.
macro_rules! values {
    ($($value:expr),*) => { vec![$(Box::new($value) as $crate::store::postgres::session::SqlParameter),*] };
}
pub(super) use values;

/// Converts a row id, trial number or count to a `bigint`, saturating so that order is preserved.
pub(super) fn to_bigint(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

/// Reinterprets hashes or existing row ids as `bigint`s.
pub(super) fn to_bigints(numbers: &[u64]) -> Vec<i64> {
    numbers.iter().map(|number| number.cast_signed()).collect()
}

pub(super) fn from_bigints(numbers: Vec<i64>) -> Vec<u64> {
    numbers.into_iter().map(i64::cast_unsigned).collect()
}
