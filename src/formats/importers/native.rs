//! Imports the native format: a record, `{"run": ...}` or `{"note": ...}` on each line.

use std::{io::BufRead, sync::LazyLock};

use regex::bytes::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    error::{Error, Result},
    formats::{
        ImportedItem,
        documents::{JsonDocument, for_each_document},
        ids::ContentDigest,
        layout::JsonLayout,
        sink::{EpisodeKey, ReadResult, RecordSink},
    },
    json::parse_json,
    record::{Note, RecordInput, Run, enum_parse},
    text,
};

/// A run or a note, wrapped in an object whose only key names its kind.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(in crate::formats) enum TaggedItem<R, N> {
    Run(R),
    Note(N),
}

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    for_each_document(text, layout, &mut |document| read_document(document, sink))
}

fn read_document(document: JsonDocument<'_>, sink: &mut RecordSink<'_>) -> ReadResult {
    match (document.text.clone().and_then(parse_item), document.text) {
        (Ok(ImportedItem::Record(record)), _) => emit_record(document.line, record, sink),
        (Err(_), Ok(text)) if let Some((record, unknown_fields)) = parse_with_unknown_fields(text) => {
            sink.emit_warning_once(format!(
                "ignored fields: {}",
                text::format_single_line(&unknown_fields.join(", "), 200)
            ))?;
            emit_record(document.line, record, sink)
        }
        (other, _) => sink.emit_item(document.line, other),
    }
}

/// Parses a record that has unknown fields, and returns it with their names. Returns `None` if an unknown
/// field resembles a known one, or if `actions` or `outcome` is missing and so may be in an unknown field.
fn parse_with_unknown_fields(text: &[u8]) -> Option<(RecordInput, Vec<String>)> {
    let mut fields: Map<String, Value> = parse_json(text).ok()?;
    let unknown_fields: Vec<_> =
        fields.keys().filter(|name| !RecordInput::FIELDS.contains(&name.as_str())).cloned().collect();
    let is_complete = ["actions", "outcome"].iter().all(|name| fields.contains_key(*name));
    if !is_complete
        || unknown_fields.is_empty()
        || unknown_fields.iter().any(|name| enum_parse::suggest_name(name, RecordInput::FIELDS).is_some())
    {
        return None;
    }
    fields.retain(|name, _| RecordInput::FIELDS.contains(&name.as_str()));
    Some((RecordInput::deserialize(Value::from(fields)).ok()?, unknown_fields))
}

/// Emits a native `record`. An id is derived only if it has none.
pub(super) fn emit_record(line: u64, record: RecordInput, sink: &mut RecordSink<'_>) -> ReadResult {
    if record.id.is_some() {
        return sink.emit_item(line, Ok(ImportedItem::Record(record)));
    }
    let digest = ContentDigest::from_record(&record).chain_bytes(record.outcome.status.name());
    let key = record.at.map_or(EpisodeKey::InFile(digest), |timestamp| {
        EpisodeKey::Global(digest.chain_bytes(timestamp.to_string()))
    });
    sink.emit_episode(line, Ok((record, key)))
}

fn parse_item(text: &[u8]) -> Result<ImportedItem> {
    static TAGGED_ITEM: LazyLock<Regex> =
        LazyLock::new(|| text::compile_byte_regex(r#"^\{\s*"(?:run|note)"\s*:\s*\{"#));
    if matches!(text, [b'[' | b'"' | b'0'..=b'9', ..]) {
        return Err(Error::invalid_input(r#"a record must be an object, such as {"task": "..."}"#));
    }
    if !TAGGED_ITEM.is_match(text) {
        return parse_json(text).map(ImportedItem::Record);
    }
    Ok(match parse_json::<TaggedItem<Run, Note>>(text)? {
        TaggedItem::Run(run) => ImportedItem::Run(run),
        TaggedItem::Note(note) => ImportedItem::Note(note),
    })
}
