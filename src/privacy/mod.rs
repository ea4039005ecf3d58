//! Removes text that must not be stored or served. Nothing here does I/O.

mod decoding;
pub(crate) mod echo;
pub(crate) mod secrets;

/// Removes hints and secrets from a `message` that quotes input, and truncates it to `max_chars` characters.
pub(crate) fn sanitize_excerpt(message: &str, max_chars: usize) -> String {
    let mut message = message.to_owned();
    echo::strip_blocks(&mut [&mut message]);
    crate::text::truncate_middle(&secrets::redact_secrets(&message), max_chars).into_owned()
}
