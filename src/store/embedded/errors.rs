//! Converts redb and file system errors to errors that state a remedy.

use std::{fmt::Display, io};

use crate::{
    error::{Error, ErrorCode},
    store::encoding::corruption_error,
};

/// Returns the error that reports a panic inside redb as corruption.
pub(super) fn parse_panic_error() -> Error {
    corruption_error("the database file cannot be parsed")
}

pub(super) fn lock_timeout_error() -> Error {
    Error::new(ErrorCode::Busy, "timed out waiting for another process to release the store's lock")
        .with_remedy("try again, or stop that process")
}

fn unusable_store_error(cause: impl Display, remedy: &str) -> Error {
    Error::new(ErrorCode::Store, format!("the store cannot be used: {cause}")).with_remedy(remedy)
}

const RETRY_REMEDY: &str = "no acknowledged write is lost; try again";
const FILE_LOCKS_REMEDY: &str =
    "it requires a local file system with file locks; pass another location to --store";

pub(super) fn convert_io_error(error: io::Error) -> Error {
    use io::ErrorKind::*;
    let remedy = match error.kind() {
        InvalidData | UnexpectedEof => return corruption_error(&error).with_source(error),
        StorageFull | QuotaExceeded => "the disk is full, so free some space and try again",
        FileTooLarge => "raise the file size limit (`ulimit -f`), or use another file system",
        NotADirectory | AlreadyExists => "a store is a directory; pass a directory to --store",
        PermissionDenied | ReadOnlyFilesystem => {
            "check its owner and permissions, or pass another location to --store"
        }
        Unsupported => FILE_LOCKS_REMEDY,
        _ => RETRY_REMEDY,
    };
    unusable_store_error(&error, remedy).with_source(error)
}

impl From<redb::Error> for Error {
    fn from(error: redb::Error) -> Self {
        use redb::Error::*;
        match error {
            Io(error) => convert_io_error(error),
            Corrupted(_)
            | TableDoesNotExist(_)
            | TableTypeMismatch(_)
            | TypeDefinitionChanged(_)
            | TableIsMultimap(_)
            | UpgradeRequired(_) => corruption_error(error),
            DatabaseAlreadyOpen | WouldBlock => lock_timeout_error(),
            Unsupported => unusable_store_error(error, FILE_LOCKS_REMEDY),
            LockProtocolMismatch => unusable_store_error(
                "another release of afresh has it open",
                "stop that process, or upgrade it",
            ),
            PreviousIo => unusable_store_error("an I/O error occurred in another request", RETRY_REMEDY),
            _ => unusable_store_error(error, RETRY_REMEDY),
        }
    }
}

macro_rules! impl_from_redb_errors {
    ($($kind:ident),*) => {$(
        impl From<redb::$kind> for Error {
            fn from(error: redb::$kind) -> Self {
                redb::Error::from(error).into()
            }
        }
    )*};
}
impl_from_redb_errors!(StorageError, TableError, DatabaseError, TransactionError, CommitError);
