//! One file per model API that the proxy speaks.

pub(crate) mod chat_completions;
