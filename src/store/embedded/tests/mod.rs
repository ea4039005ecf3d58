//! Tests of the embedded backend, and their shared helpers.

mod corruption;
mod crashes;
mod disk;
mod erasure;
mod group_commit;
mod index;
mod sharing;

use std::{fs, path::PathBuf};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;

use super::*;
use crate::{
    record::{LabelMap, Record, Status},
    store::{
        CandidateQuery, ErasureSelection, Store, StoredEntry, encoding,
        tests::{
            model::{StoreModel, StoreState},
            operations::StoreOperation,
            *,
        },
    },
};

fn get_store_paths(store: &Store) -> StorePaths {
    StorePaths::new(store.to_string().into())
}

/// Returns a store whose database files are opened for writing by `opener`.
fn open_store_with_opener(directory: impl AsRef<Path>, opener: open::DatabaseOpener) -> Store {
    let mut embedded = EmbeddedBackend::new(directory.as_ref(), "seeded");
    embedded.opener = opener;
    Store(Box::new(embedded), Default::default())
}

/// Runs `change` directly on the tables, bypassing the store's indexing.
fn modify_tables(directory: &TempDir, change: impl FnOnce(&EmbeddedWriteTransaction) -> Result<()>) {
    let store = EmbeddedBackend::new(directory.path(), "seeded");
    let connection = store.get_connection(AccessMode::Write).unwrap();
    let transaction = connection.begin_write().unwrap();
    change(&transaction).and_then(|()| transaction.commit()).unwrap();
}

/// Returns `directory` and every path under it.
fn list_paths(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    walkdir::WalkDir::new(directory).into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

fn find_offsets<'a>(bytes: &'a [u8], needle: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    (0..bytes.len()).filter(move |&offset| bytes[offset] == needle[0] && bytes[offset..].starts_with(needle))
}
