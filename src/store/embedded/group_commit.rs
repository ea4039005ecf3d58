//! Group commit. A writer passes its transaction to the next waiting writer, and the last one commits for
//! all. Each waits for that commit, so no write is acknowledged before it is durable.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use parking_lot::Mutex;

use super::connection::{EmbeddedConnection, EmbeddedWriteTransaction};
use crate::error::{Error, ErrorCode, Result};

/// The maximum number of writes in one commit, which bounds the wait of the first writer.
const MAX_WRITES_PER_COMMIT: usize = 32;

#[derive(Default)]
pub(super) struct WriterQueue {
    /// The uncommitted transaction that the previous writer passed on.
    open_group: Mutex<Option<CommitGroup>>,
    waiting_count: AtomicUsize,
}

struct CommitGroup {
    transaction: EmbeddedWriteTransaction,
    /// The file stays open for as long as its transaction.
    _connection: Arc<EmbeddedConnection>,
    write_count: usize,
    has_changes: bool,
    commit_result: CommitResult,
}

/// The result of a group's commit. It is set to an error if the group is dropped before committing.
#[derive(Default)]
struct CommitResult(Arc<OnceLock<Result<()>>>);

impl Drop for CommitResult {
    fn drop(&mut self) {
        let message =
            "another write in the same group commit failed, so this write was not stored; try again";
        self.0.get_or_init(|| Err(Error::new(ErrorCode::Store, message)));
    }
}

impl WriterQueue {
    /// Returns the number of writers that are waiting in the queue.
    pub(crate) fn waiting_count(&self) -> usize {
        self.waiting_count.load(SeqCst)
    }

    /// Runs `write` in the open group's transaction, or in a new one from `begin_transaction`, and waits for
    /// the commit.
    pub(crate) fn run_in_group(
        &self,
        begin_transaction: impl FnOnce() -> Result<(EmbeddedWriteTransaction, Arc<EmbeddedConnection>)>,
        write: impl FnOnce(&EmbeddedWriteTransaction) -> Result<()>,
    ) -> Result<()> {
        self.waiting_count.fetch_add(1, SeqCst);
        let mut open_group = self.open_group.lock();
        self.waiting_count.fetch_sub(1, SeqCst);
        let mut group = match open_group.take() {
            Some(group) => group,
            None => {
                let (transaction, _connection) = begin_transaction()?;
                CommitGroup {
                    transaction,
                    _connection,
                    write_count: 0,
                    has_changes: false,
                    commit_result: CommitResult::default(),
                }
            }
        };
        let write_result = write(&group.transaction);
        if group.transaction.has_changed.take() {
            write_result.clone()?;
            group.has_changes = true;
        }
        // A rejected write also waits, because its error may depend on an earlier uncommitted write of the
        // group.
        let commit_result = Arc::clone(&group.commit_result.0);
        group.write_count += 1;
        if group.write_count < MAX_WRITES_PER_COMMIT && self.waiting_count() > 0 {
            *open_group = Some(group);
        } else {
            commit_result.get_or_init(|| if group.has_changes { group.transaction.commit() } else { Ok(()) });
        }
        drop(open_group);
        commit_result.wait().clone().and(write_result)
    }
}
