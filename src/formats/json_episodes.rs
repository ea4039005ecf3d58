//! Reads the JSON formats in which each value is one episode.

use std::io::BufRead;

use serde_json::Value;

use super::{
    documents::{JsonDocument, for_each_document},
    ids::ContentDigest,
    layout::JsonLayout,
    sink::{EpisodeKey, ReadResult, RecordSink},
};
use crate::{
    error::{Error, Result},
    json::parse_json,
    record::RecordInput,
};

/// The functions that read one episode of a JSON format.
pub(super) struct EpisodeParser {
    /// Parses a value, given the name of the field that contains it. Returns `None` if the value is not an
    /// episode.
    pub parse_episode: fn(&Value, Option<&str>) -> Option<Result<RecordInput>>,
    /// Returns a digest that identifies the episode in any file, if it has one.
    pub get_global_digest: fn(&Value, &RecordInput) -> Option<ContentDigest>,
}

impl EpisodeParser {
    /// Creates a parser for a format whose episodes are identified only by their content.
    pub(crate) fn new(parse_episode: fn(&Value, Option<&str>) -> Option<Result<RecordInput>>) -> Self {
        Self { parse_episode, get_global_digest: |_, _| None }
    }

    /// Sends every episode in `text` to `sink`.
    pub(crate) fn read_episodes(
        &self,
        text: &mut dyn BufRead,
        layout: &JsonLayout,
        sink: &mut RecordSink<'_>,
    ) -> ReadResult {
        for_each_document(text, layout, &mut |JsonDocument { line, name, text }| {
            let value = match text.and_then(parse_json::<Value>) {
                Ok(value) => value,
                Err(error) => return sink.emit_item(line, Err(error)),
            };
            let hash_content = || {
                ContentDigest::default().chain_bytes(name.unwrap_or_default()).chain_bytes(value.to_string())
            };
            let add_key = |record| {
                let key = (self.get_global_digest)(&value, &record)
                    .map_or_else(|| EpisodeKey::InFile(hash_content()), EpisodeKey::Global);
                (record, key)
            };
            match (self.parse_episode)(&value, name) {
                Some(record) => sink.emit_episode(line, record.map(add_key)),
                // An object of results often has other fields too, such as totals and settings.
                None if name.is_some() => Ok(()),
                None => {
                    let message = format!("this value is not in the {} format", sink.format);
                    sink.emit_item(line, Err(Error::invalid_input(message)))
                }
            }
        })
    }
}
