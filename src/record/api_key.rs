//! API keys for the server. A key's secret is shown once, and only its hash is stored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::enum_parse;

/// The permissions of an API key. Each role includes those of the preceding roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ApiKeyRole {
    /// May call operations that store nothing.
    Read,
    /// May also run tasks, report outcomes, retract, and write `state` and `fact` notes.
    Write,
    /// May also erase, and write `constitution` notes.
    Admin,
}

impl ApiKeyRole {
    /// Every role.
    pub const ALL: [Self; 3] = [Self::Read, Self::Write, Self::Admin];

    /// Returns the name used in input and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        }
    }
}

enum_parse::impl_enum_names!(ApiKeyRole, "role", "Role");

/// A stored API key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ApiKey {
    /// The display name.
    pub name: String,
    /// The permissions.
    pub role: ApiKeyRole,
    /// The projects that the key may access. An empty list allows all projects.
    pub projects: Vec<String>,
    /// When the key was created.
    pub created: Timestamp,
    /// When the key was revoked.
    pub revoked: Option<Timestamp>,
    /// The [`ApiKey::hash_secret`] of the secret.
    pub hash: String,
}

impl ApiKey {
    /// Generates a secret. Its 160 random bits cannot be guessed, so a fast hash is sufficient for storage.
    pub(crate) fn generate_secret() -> String {
        format!("afresh_{}{}", super::generate_id(), super::generate_id())
    }

    /// Returns the SHA-256 of `secret`, in hexadecimal.
    pub(crate) fn hash_secret(secret: &str) -> String {
        Sha256::digest(secret).iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
