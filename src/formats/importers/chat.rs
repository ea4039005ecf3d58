//! Parses conversations: OpenAI and Anthropic messages, ShareGPT turns, and tau-bench results.
//!
//! Only the messages, outcome, date and id are read, so user-simulator instructions and answer keys are never
//! imported.

use std::io::BufRead;

use serde_json::Value;

use crate::{
    conversation::{
        chat::parse_messages,
        message::{MessageRole, get_role},
    },
    error::Result,
    formats::{
        benchmark::{BenchmarkDialect, is_benchmark_episode},
        documents,
        fields::{self, to_label},
        ids::ContentDigest,
        json_episodes::EpisodeParser,
        layout::JsonLayout,
        outcome::{parse_observed_outcome, parse_outcome},
        sink::{EpisodeKey, ReadResult, RecordSink},
    },
    json::{get_field, parse_json},
    limits,
    record::{Outcome, RecordInput, Status},
};

const CONVERSATION_ID_FIELDS: [&str; 3] = ["conversation_id", "session_id", "thread_id"];

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    if layout.has_bare_messages {
        return read_bare_messages(text, layout, sink);
    }
    EpisodeParser { parse_episode, get_global_digest }.read_episodes(text, layout, sink)
}

/// Parses an object that contains messages, or a bare array of messages.
fn parse_episode(episode: &Value, _name: Option<&str>) -> Option<Result<RecordInput>> {
    let wrapped_messages = get_field(episode, &["messages", "traj", "conversations"]).as_array();
    let get_bare_messages = || {
        episode
            .as_array()
            .filter(|messages| messages.iter().any(|message| get_role(message) != MessageRole::Other))
    };
    let messages = wrapped_messages.or_else(get_bare_messages)?;
    Some(parse_messages::<BenchmarkDialect>(messages).and_then(|(record, _)| {
        let outcome = match &episode["outcome"] {
            Value::Null => parse_outcome(episode),
            explicit_outcome => parse_json::<Outcome>(explicit_outcome.to_string().as_bytes())
                .map_err(|error| error.with_location("`outcome`"))?,
        };
        let is_known = outcome.status != Status::Unknown;
        let get_timestamp = |value| {
            fields::parse_timestamp(get_field(value, &["at", "timestamp", "created_at", "created", "date"]))
        };
        let id = to_label(get_field(episode, &CONVERSATION_ID_FIELDS))
            .or(to_label(get_field(episode, &["id", "task_id"])));
        Ok(RecordInput {
            at: get_timestamp(episode).or_else(|| messages.iter().find_map(get_timestamp)),
            outcome: if is_known {
                outcome
            } else {
                parse_observed_outcome(&record.actions)
                    .filter(|_| is_benchmark_episode(messages, &record.actions))
                    .unwrap_or(outcome)
            },
            tags: fields::build_tags([("episode", id)]),
            ..record
        })
    }))
}

/// Returns a digest that identifies the conversation in any file: of its id, if that is too long to be a
/// counter, or else of its content and date. Returns `None` if it has neither such an id nor a date.
fn get_global_digest(episode: &Value, record: &RecordInput) -> Option<ContentDigest> {
    let id = to_label(get_field(episode, &CONVERSATION_ID_FIELDS)).filter(|id| id.len() >= 16);
    let id_digest = id.map(|id| ContentDigest::default().chain_bytes(id).chain_bytes(&record.task));
    id_digest.or_else(|| Some(ContentDigest::from_record(record).chain_bytes(record.at?.to_string())))
}

/// Reads a file that is one conversation, with one message per line.
fn read_bare_messages(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    let (mut messages, mut total_bytes) = (Vec::new(), 0);
    documents::for_each_document(text, layout, &mut |document| {
        total_bytes += document.text.as_ref().map_or(0, |text| text.len());
        limits::RECORD_BYTES.check_amount(total_bytes)?;
        document
            .text
            .and_then(parse_json::<Value>)
            .map(|message| messages.push(message))
            .or_else(|error| sink.emit_item(document.line, Err(error)))
    })?;
    let messages = Value::Array(messages);
    let key = EpisodeKey::InFile(ContentDigest::default().chain_bytes(messages.to_string()));
    parse_episode(&messages, None)
        .map_or(Ok(()), |record| sink.emit_episode(1, record.map(|record| (record, key))))
}
