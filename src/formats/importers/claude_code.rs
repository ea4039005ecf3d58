//! Imports Claude Code transcripts, as one record per user request.
//!
//! Attachments, summaries and harness messages are ignored. A sub-agent's tool calls count as steps of the
//! request that it served.

use std::{collections::BTreeSet, io::BufRead, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::{
    conversation::{
        StepBuilder, extract_user_prompt, is_agent_state_path, is_confirmation, message::extract_text,
    },
    formats::{
        ImportedItem,
        documents::{self, JsonDocument},
        fields::{self, to_label},
        ids::ContentDigest,
        layout::JsonLayout,
        sink::{ReadResult, RecordSink},
        task_extraction,
    },
    json::{get_array, get_field, get_string, parse_json},
    limits,
    record::RecordInput,
    text::compile_regex,
};

static COMMAND: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"<command-name>(.*?)</command-name>"));
static ARGUMENTS: LazyLock<Regex> = LazyLock::new(|| compile_regex(r"(?s)<command-args>(.*)</command-args>"));
struct PendingRequest {
    line: u64,
    record: RecordInput,
    /// A command such as `/clear` is a request only if the agent acts on it.
    is_command: bool,
    builder: StepBuilder,
    paths: BTreeSet<String>,
    /// The working directory at the time of the request.
    working_directory: String,
    total_bytes: usize,
}

pub(super) fn read(text: &mut dyn BufRead, layout: &JsonLayout, sink: &mut RecordSink<'_>) -> ReadResult {
    let mut current: Option<PendingRequest> = None;
    documents::for_each_document(text, layout, &mut |JsonDocument { line, text, .. }| {
        let entry = match text.and_then(parse_json::<Value>) {
            Ok(entry) => entry,
            Err(error) => return sink.emit_item(line, Err(error)),
        };
        let is_generated =
            ["isMeta", "isCompactSummary", "isApiErrorMessage"].iter().any(|flag| entry[flag] == true);
        let is_message = matches!(get_string(&entry["type"]), "user" | "assistant");
        if is_generated || !is_message || entry["message"]["model"] == "<synthetic>" {
            return Ok(());
        }
        if let Some(request) = &mut current {
            request.add_entry(&entry);
        }
        let next = PendingRequest::from_entry(line, &entry);
        let next = next.filter(|next| current.is_none() || !is_confirmation(&next.record.task));
        next.and_then(|next| current.replace(next)).map_or(Ok(()), |request| request.emit_record(sink))
    })?;
    current.map_or(Ok(()), |request| request.emit_record(sink))
}

impl PendingRequest {
    fn from_entry(line: u64, entry: &Value) -> Option<Self> {
        let content = &entry["message"]["content"];
        let has_result = get_array(content).iter().any(|part| part["type"] == "tool_result");
        if entry["type"] != "user" || entry["isSidechain"] == true || has_result {
            return None;
        }
        let user_text = extract_user_prompt(&extract_text(content))?;
        let command =
            COMMAND.captures(&user_text).filter(|_| user_text.starts_with("<command-")).map(|name| {
                let arguments = ARGUMENTS.captures(&user_text).map(|arguments| arguments[1].to_owned());
                format!("{} {}", &name[1], arguments.unwrap_or_default())
            });
        let entry_key = to_label(&entry["uuid"]).unwrap_or_else(|| entry.to_string());
        let record = RecordInput {
            id: Some(ContentDigest::default().chain_bytes(entry_key).chain_bytes(&user_text).to_id()),
            at: fields::parse_timestamp(&entry["timestamp"]),
            tags: fields::build_tags([("session", to_label(&entry["sessionId"]))]),
            ..task_extraction::build_record(command.as_ref().unwrap_or(&user_text), "")
        };
        let (is_command, working_directory) = (command.is_some(), get_string(&entry["cwd"]).to_owned());
        Some(Self {
            line,
            record,
            is_command,
            builder: StepBuilder::default(),
            paths: BTreeSet::new(),
            working_directory,
            total_bytes: 0,
        })
    }

    fn add_entry(&mut self, entry: &Value) {
        let content = &entry["message"]["content"];
        let is_counted = |part: &&Value| part["type"] != "image";
        let count_bytes =
            |part: &Value| extract_text(get_field(part, &["text", "thinking", "input", "content"])).len() + 1;
        self.total_bytes += get_string(content).len()
            + get_array(content).iter().filter(is_counted).map(count_bytes).sum::<usize>();
        if self.total_bytes > limits::RECORD_BYTES.max {
            return;
        }
        self.builder.add_content_parts(content, entry["type"] == "assistant" && entry["isSidechain"] != true);
        for part in get_array(content) {
            let path = get_field(&part["input"], &["file_path", "notebook_path"]).as_str();
            if let Some(path) = path.filter(|path| !is_agent_state_path(path)) {
                let suffix =
                    path.strip_prefix(&self.working_directory).filter(|_| !self.working_directory.is_empty());
                let relative = suffix.and_then(|rest| rest.strip_prefix(['/', '\\']));
                self.paths.insert(relative.map_or_else(|| path.to_owned(), |path| path.replace('\\', "/")));
            }
        }
    }

    fn emit_record(self, sink: &mut RecordSink<'_>) -> ReadResult {
        let actions = self.builder.into_steps();
        if self.is_command && actions.is_empty() {
            return Ok(());
        }
        let paths = self.paths.into_iter().take(limits::LABEL_COUNT.max).collect();
        let item = ImportedItem::Record(RecordInput { actions, paths, ..self.record });
        sink.emit_item(self.line, limits::RECORD_BYTES.check_amount(self.total_bytes).map(|()| item))
    }
}
