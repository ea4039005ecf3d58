//! Converts server and pool errors to errors that state a remedy. Only the primary message is included
//! and no source is attached, because the detail field can quote rows.

use std::error::Error as _;

use deadpool_postgres::{PoolError, TimeoutType};
use tokio_postgres::error::SqlState;

use crate::error::{Error, ErrorCode};

const RETRY_REMEDY: &str = "no acknowledged write is lost; try again";

pub(super) fn no_response_error() -> Error {
    Error::new(ErrorCode::Store, "timed out waiting for the database to respond").with_remedy(RETRY_REMEDY)
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(db_error) = error.as_db_error() else {
            let cause = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
            // tokio-postgres does not expose the kind of an error, so only its text identifies a TLS failure.
            let remedy = match cause.contains("TLS") {
                true => {
                    "specify its certificate with sslrootcert=FILE, or on a private network set \
                     sslmode=disable"
                }
                false => RETRY_REMEDY,
            };
            return Self::new(ErrorCode::Store, format!("the database cannot be reached ({cause})"))
                .with_remedy(remedy);
        };
        let (code, remedy) = match *db_error.code() {
            SqlState::LOCK_NOT_AVAILABLE
            | SqlState::T_R_DEADLOCK_DETECTED
            | SqlState::QUERY_CANCELED
            | SqlState::TOO_MANY_CONNECTIONS => (ErrorCode::Busy, RETRY_REMEDY),
            SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
                (ErrorCode::Config, "check the user and the password in the store's URL, or PGPASSWORD")
            }
            SqlState::INVALID_CATALOG_NAME => {
                (ErrorCode::Config, "create it, or name another in the store's URL")
            }
            SqlState::INSUFFICIENT_PRIVILEGE => (
                ErrorCode::Config,
                "have an administrator run CREATE EXTENSION vector, and give this user the schema `afresh`",
            ),
            SqlState::FEATURE_NOT_SUPPORTED | SqlState::UNDEFINED_FILE | SqlState::UNDEFINED_OBJECT => {
                (ErrorCode::Config, "the server needs pgvector 0.8 or later, in a schema on the search path")
            }
            _ => (ErrorCode::Store, RETRY_REMEDY),
        };
        Self::new(code, format!("the database returned an error: {}", db_error.message())).with_remedy(remedy)
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Timeout(TimeoutType::Wait) => Self::new(ErrorCode::Busy, "every connection is in use")
                .with_remedy("try again, or raise pool_size in the URL"),
            _ => no_response_error(),
        }
    }
}
