//! The chat model client that all arms share, with an optional trace of its prompts and replies.

use std::{cell::RefCell, fs::File, io::Write, path::Path};

use afresh::{
    config::ModelConfig,
    internals::{ChatModel, ModelReply},
    record::ModelUsage,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::EvalResult;

/// A chat model client that limits the size of each request.
pub struct ChatClient {
    model: ChatModel,
    max_request_chars: usize,
    trace_file: Option<Mutex<File>>,
}

/// The inputs of one chat request.
pub struct ChatPrompt<'a> {
    /// Identifies the caller in the trace file.
    pub trace_label: &'a str,
    pub system: &'a str,
    /// Renders the user message within approximately the given number of characters.
    pub render_user: &'a dyn Fn(usize) -> String,
    /// Additional fields of the JSON request body.
    pub extra_fields: &'a [(&'a str, Value)],
}

impl ChatClient {
    /// Creates a client for the model in `config`. No request is sent.
    pub fn new(config: &ModelConfig, max_request_chars: usize) -> EvalResult<Self> {
        let model = ChatModel::new(config)?.ok_or("no model is configured; pass --model and --base-url")?;
        Ok(Self { model, max_request_chars, trace_file: None })
    }

    /// Appends every later prompt and reply to the file at `path`.
    pub fn enable_trace(&mut self, path: &Path) -> EvalResult<()> {
        let file = File::options().create(true).append(true).open(path);
        self.trace_file = Some(Mutex::new(file.map_err(|error| format!("{}: {error}", path.display()))?));
        Ok(())
    }

    /// Sends `prompt` and adds its cost to `usage`. Retries with half the character budget each time the
    /// server rejects the request as too long.
    pub fn request_reply(&self, prompt: &ChatPrompt<'_>, usage: &mut ModelUsage) -> EvalResult<ModelReply> {
        let ChatPrompt { trace_label, system, render_user, extra_fields } = prompt;
        let char_budget =
            self.max_request_chars.saturating_sub(system.chars().count()).max(self.max_request_chars / 4);
        let user_message = RefCell::new(String::new());
        let reply = self.model.request_reply_with_fields(usage, extra_fields, |halving_count| {
            user_message.replace(render_user(char_budget >> halving_count));
            Ok([(*system).to_owned(), user_message.borrow().clone()])
        })?;
        if let Some(trace_file) = &self.trace_file {
            let line = json!({"asker": trace_label, "system": system, "user": user_message.take(), "reply": reply.text});
            trace_file.lock().write_all(format!("{line}\n").as_bytes())?;
        }
        Ok(reply)
    }
}
