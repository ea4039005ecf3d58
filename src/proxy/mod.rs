//! Adds memory to conversations that pass through afresh on their way to a model, and records them as runs.
//! The server mounts the routes.

pub(crate) mod headers;
pub(crate) mod placeholders;
pub(crate) mod protocols;
pub(crate) mod turn;
