//! Maps one turn of a proxied chat conversation to a run: finds the run, inserts the memory blocks into the
//! request and stores the model's reply.
//!
//! A client sends its whole history with each turn and no conversation id, so a run is looked up by a thread
//! key, which is a hash of the messages so far. No state is kept in memory between turns, so any server
//! instance can handle the next turn.

use serde_json::{Value, json};

use super::protocols::chat_completions::{append_memory_block, insert_memory_block};
use crate::{
    api::{
        Begin, BeginResponse, EntryRequest, MemoryService, OpenTurnRequest, OpenTurnResponse,
        PreviousStepsUpdate, RunUpdate, SetThreadRequest, TakeThreadRequest, UpdateRunRequest,
    },
    conversation,
    error::Result,
    json::to_json_line,
    privacy::echo::ServedPrompt,
    record::{ApiKey, LabelMap, ModelUsage, RecordInput, Run},
};

/// Per-turn options from the request headers and the caller's API key.
pub(crate) struct TurnOptions {
    pub project: String,
    /// Name of the caller's API key.
    pub key: Option<String>,
    pub run: Option<String>,
    pub tags: LabelMap,
    pub filter: LabelMap,
}

/// A conversation turn that is waiting for the model's reply.
pub(crate) struct ConversationTurn {
    options: TurnOptions,
    pub run: String,
    /// The request's `user` and `safety_identifier` fields, which identify the end user.
    user: Value,
    /// The messages as the client sent them.
    messages: Vec<Value>,
    /// The run's earlier steps, as implied by `messages`.
    history: PreviousStepsUpdate,
    /// The memory of this turn and of the first, used to strip echoes of it from the replies.
    served_prompt: ServedPrompt,
}

impl ConversationTurn {
    /// Resumes or begins the run. Returns the turn, the response and `request` with the memory blocks
    /// inserted, or `None` if the request contains no task.
    pub(crate) fn open(
        service: &dyn MemoryService,
        options: TurnOptions,
        mut request: Value,
    ) -> Result<Option<(Self, BeginResponse, Value)>> {
        let messages = request["messages"].as_array().cloned().unwrap_or_default();
        let Some((RecordInput { task, context, actions, .. }, task_index)) =
            conversation::parse_conversation(&messages)
        else {
            return Ok(None);
        };
        let user = json!([request["user"], request["safety_identifier"]]);
        let mut turn = Self {
            options,
            run: String::new(),
            user,
            messages,
            history: PreviousStepsUpdate::Keep,
            served_prompt: ServedPrompt::new(""),
        };
        let TurnOptions { project, run, tags, filter, .. } = &turn.options;
        let (run, tags, filter) = (run.clone(), tags.clone(), filter.clone());
        let begin = Begin { task, context, run, tags, filter, ..Begin::default() };
        let OpenTurnResponse { begin_response: response, history, task_block, state_block } = service.call(
            project,
            OpenTurnRequest { run: turn.find_existing_run(service)?, begin, steps: actions },
        )?;
        (turn.run, turn.history) = (response.run.clone().unwrap_or_default(), history);
        let task_text = turn.messages[task_index]["content"].as_str().unwrap_or_default();
        let first_block =
            if task_block.starts_with(&response.prompt) { &task_block } else { &response.prompt };
        turn.served_prompt = ServedPrompt::new(&format!("{state_block}{first_block}{task_text}"));
        // The client's history contains earlier replies verbatim, including their echoes of the memory block.
        if let PreviousStepsUpdate::Resync(steps) = &mut turn.history {
            steps.iter_mut().for_each(|step| turn.served_prompt.strip_echoes(&mut step.action));
        }
        insert_memory_block(&mut request, task_index, &task_block);
        append_memory_block(&mut request, &state_block);
        Ok(Some((turn, response, request)))
    }

    /// Returns the run named in the headers. If none is named, returns the run for which an identical request
    /// got no reply, or else the run that produced the last assistant message.
    fn find_existing_run(&self, service: &dyn MemoryService) -> Result<Option<Run>> {
        let project = &self.options.project;
        if let Some(id) = &self.options.run {
            return Ok(service.call(project, EntryRequest::Id(id.clone()))?.run);
        }
        let replied_count = self
            .messages
            .iter()
            .rposition(|message| message["role"] == "assistant")
            .map_or(0, |index| index + 1);
        for thread in [self.messages.len(), replied_count]
            .into_iter()
            .filter_map(|message_count| self.compute_thread_key(message_count))
        {
            if let Some(run) = service.call(project, TakeThreadRequest { thread })? {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Stores the conversation up to and including the model's `reply`.
    pub(crate) fn store_reply(
        mut self,
        service: &dyn MemoryService,
        reply: Value,
        usage: ModelUsage,
    ) -> Result<()> {
        let mut steps = conversation::parse_reply(&reply);
        steps.iter_mut().for_each(|step| self.served_prompt.strip_echoes(&mut step.action));
        self.messages.push(reply);
        let thread = self.compute_thread_key(self.messages.len());
        let update = RunUpdate { previous_steps: self.history, steps, usage, thread, ..RunUpdate::default() };
        service.call(&self.options.project, UpdateRunRequest { run: self.run, update }).map(drop)
    }

    /// Stores the thread key of the unanswered request, so that a retry finds the same run.
    pub(crate) fn release_for_retry(self, service: &dyn MemoryService) -> Result<()> {
        let thread = self.compute_thread_key(self.messages.len());
        thread.map_or(Ok(()), |thread| {
            service.call(&self.options.project, SetThreadRequest { run: self.run, thread })
        })
    }

    /// Returns a hash of the caller's identity and the first `message_count` messages, or `None` if they
    /// contain no task.
    ///
    /// It hashes the parsed steps and not the raw messages, because clients add or drop fields when they
    /// resend a reply.
    fn compute_thread_key(&self, message_count: usize) -> Option<String> {
        let messages = &self.messages[..message_count];
        let (RecordInput { task, actions, .. }, _) = conversation::parse_conversation(messages)?;
        let reply_count = messages.iter().filter(|message| message["role"] == "assistant").count();
        let TurnOptions { key, tags, filter, .. } = &self.options;
        Some(
            ApiKey::hash_secret(&to_json_line(&(key, &self.user, tags, filter, task, actions, reply_count)))
                [..32]
                .to_owned(),
        )
    }
}
