//! The Claude Code hook. Each event is handled by a new process, so all state between events is in the store.

mod repository;
pub(crate) mod settings;
mod tool_call;

use std::{path::PathBuf, time::Duration};

pub(crate) use repository::GitRepository;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{
        Begin, CheckOutcomeRequest, EntryRequest, EntryResponse, FileContextRequest, FinishResponse,
        ListRequest, MemoryService, NextStepsRequest, OutcomeRequest, PreviousStepsUpdate, ResumeRunRequest,
        RunUpdate, TypedRequest, UpdateRunRequest, get_check_outcome,
    },
    conversation,
    error::{Error, ErrorCode, Result},
    json::to_json_line,
    privacy::{echo::ServedPrompt, sanitize_excerpt},
    record::{ApiKey, LabelMap, Mode, Outcome, Step},
    text,
};

/// Maximum number of characters of additional context that Claude Code accepts.
const MAX_CONTEXT_CHARS: usize = 10_000;

/// Tag key for a turn whose prompt only tells the agent to continue. Such a turn reuses the previous turn's
/// task.
const ASSENT_TAG: &str = "prompt";

/// A hook event from Claude Code. Unknown fields are ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct HookEvent {
    hook_event_name: String,
    session_id: String,
    prompt_id: Option<String>,
    agent_id: Option<String>,
    /// The agent's working directory.
    pub cwd: PathBuf,
    prompt: String,
    tool_name: String,
    tool_input: Value,
    tool_response: Value,
    error: Value,
    is_interrupt: Option<bool>,
    last_assistant_message: Option<String>,
}

/// Handles hook events for one repository.
pub(crate) struct HookHandler<'a> {
    /// The service that stores and retrieves records.
    pub service: &'a dyn MemoryService,
    /// The project of the repository's records.
    pub project: &'a str,
    /// The repository that the agent works in.
    pub repository: &'a GitRepository,
    /// Whether to serve generated hints. Claude Code stores hook output in its transcript.
    pub hints: bool,
}

/// What the caller must do after an event is handled.
pub(crate) enum HookAction {
    /// No further action.
    Done,
    /// Print this JSON on standard output for Claude Code.
    Print(String),
    /// Run the check: a turn that may have modified files has ended.
    RunCheck(CompletedTurn),
}

/// The state of a turn when it ended.
pub(crate) struct CompletedTurn {
    run: String,
    thread: String,
    step_count: usize,
}

impl HookHandler<'_> {
    /// Handles `event`. Unsupported event types and events without a session id are ignored.
    pub(crate) fn handle_event(&self, event: &HookEvent) -> Result<HookAction> {
        let block = match (event.hook_event_name.as_str(), event.session_id.is_empty()) {
            ("UserPromptSubmit", false) => self.handle_user_prompt(event)?,
            ("PostToolUse" | "PostToolUseFailure", false) => self.handle_tool_use(event)?,
            ("Stop", false) => return self.handle_stop(event),
            _ => String::new(),
        };
        if block.is_empty() {
            return Ok(HookAction::Done);
        }
        // Truncate in the middle to preserve the delimiters, which keep the block out of the store if it is
        // echoed.
        let context = text::truncate_middle(block.trim_end(), MAX_CONTEXT_CHARS);
        let output = json!({"hookEventName": event.hook_event_name, "additionalContext": context});
        Ok(HookAction::Print(to_json_line(&json!({ "hookSpecificOutput": output }))))
    }

    fn handle_user_prompt(&self, event: &HookEvent) -> Result<String> {
        let user_text = conversation::extract_user_prompt(&event.prompt);
        let is_assent = user_text.as_deref().is_some_and(conversation::is_confirmation);
        let task = match is_assent {
            true => self.call(EntryRequest::Thread(event.compute_thread_key()))?.run.map(|run| run.task),
            false => user_text,
        };
        let Some(task) = task else { return Ok(String::new()) };
        let request = Begin {
            task: self.repository.relativize_paths(&task),
            run: event.compute_run_id(),
            tags: self
                .get_checkout_tag()
                .into_iter()
                .chain([("session".to_owned(), event.session_id.clone())])
                .chain(is_assent.then(|| (ASSENT_TAG.to_owned(), "assent".to_owned())))
                .collect(),
            mode: (!self.hints).then_some(Mode::None),
            thread: Some(event.compute_thread_key()),
            budget: Some(self.service.get_info().memory_budget.min(MAX_CONTEXT_CHARS)),
            block_only: true,
            ..Begin::default()
        };
        Ok(self.call(request)?.prompt)
    }

    fn handle_tool_use(&self, event: &HookEvent) -> Result<String> {
        let (Some(run), Some(call)) =
            (self.find_entry(event)?.run, tool_call::HookToolCall::from_event(event, self.repository))
        else {
            return Ok(String::new());
        };
        let changed_file = call.file.clone().filter(|_| call.changes_file);
        // Another hook can make the agent continue after `Stop`, which invalidates an earlier check.
        let invalidates_check = event.agent_id.is_none() && tool_call::may_modify(&call.step);
        let (steps, paths) = (vec![call.step], Vec::from_iter(changed_file));
        let update = RunUpdate { steps, paths, invalidates_check, ..RunUpdate::default() };
        let record = self.call(UpdateRunRequest { run: run.id.clone(), update })?;
        let earlier_paths = tool_call::list_previously_opened_files(&record.actions);
        let next_steps_request = NextStepsRequest {
            run: Some(run.id.clone()),
            actions: Some(record.actions),
            incremental: true,
            ..NextStepsRequest::default()
        };
        let file_block = match call.file.filter(|path| !call.has_failed && !earlier_paths.contains(path)) {
            Some(path) => self.call(FileContextRequest { run, path, earlier_paths })?,
            None => String::new(),
        };
        Ok(file_block + &self.call(next_steps_request)?.prompt)
    }

    fn handle_stop(&self, event: &HookEvent) -> Result<HookAction> {
        let EntryResponse { run: Some(run), record } = self.find_entry(event)? else {
            return Ok(HookAction::Done);
        };
        let has_tool_calls = record.is_some_and(|record| record.actions.iter().any(tool_call::is_tool_call));
        if !has_tool_calls && run.tags.contains_key(ASSENT_TAG) {
            return Ok(HookAction::Done);
        }
        // A turn without tool calls stores only its answer. As in the proxy, that is not served until it has
        // an outcome.
        let mut answer = event.last_assistant_message.clone().filter(|_| !has_tool_calls);
        // The hint is not stored, but without a model it can be regenerated at no cost to strip its echoes.
        if let Some(answer) =
            answer.as_mut().filter(|_| run.mode != Mode::None && !self.service.get_info().has_model)
        {
            ServedPrompt::new(&self.call(ResumeRunRequest { run: run.clone() })?.prompt).strip_echoes(answer);
        }
        let steps = answer
            .iter()
            .map(|answer| Step::new(sanitize_excerpt(answer, tool_call::MAX_MESSAGE_CHARS)))
            .collect();
        let update = RunUpdate {
            previous_steps: if has_tool_calls {
                PreviousStepsUpdate::Keep
            } else {
                PreviousStepsUpdate::Clear
            },
            steps,
            is_final: has_tool_calls,
            ..RunUpdate::default()
        };
        let record = self.call(UpdateRunRequest { run: run.id.clone(), update })?;
        let needs_check =
            has_tool_calls && !record.is_verified() && record.actions.iter().any(tool_call::may_modify);
        Ok(if needs_check {
            HookAction::RunCheck(CompletedTurn {
                run: record.id,
                thread: event.compute_thread_key(),
                step_count: record.actions.len(),
            })
        } else {
            HookAction::Done
        })
    }

    /// Runs `command` and stores its result as the outcome of `turn`, unless a person has set an outcome or
    /// the agent has made further changes since.
    pub(crate) fn run_turn_check(
        &self,
        turn: &CompletedTurn,
        command: &str,
        timeout: Duration,
    ) -> Result<()> {
        let outcome = get_check_outcome(command, "", &turn.run, timeout)?;
        let latest = self.call(EntryRequest::Thread(turn.thread.clone()))?.record;
        if latest
            .is_some_and(|latest| latest.id != turn.run && latest.actions.iter().any(tool_call::may_modify))
        {
            return Ok(());
        }
        self.call(CheckOutcomeRequest { run: turn.run.clone(), step_count: turn.step_count, outcome })
    }

    /// Sets a human `outcome` and `correction` on the latest turn in this checkout. Returns that turn's task
    /// and the response.
    pub(crate) fn set_last_turn_outcome(
        &self,
        outcome: Outcome,
        correction: Vec<Step>,
    ) -> Result<(String, FinishResponse)> {
        let list_request = ListRequest { filter: self.get_checkout_tag(), ..ListRequest::default() };
        let mut turns = self.call(list_request)?.records.into_iter();
        let last = turns.find(|turn| !(turn.open && turn.tags.contains_key(ASSENT_TAG)));
        let message =
            || format!("project {:?} has no turn from this checkout; is the hook installed?", self.project);
        let last = last.ok_or_else(|| Error::new(ErrorCode::NotFound, message()))?;
        let request =
            OutcomeRequest { run: last.id, outcome: Some(outcome), correction, ..OutcomeRequest::default() };
        Ok((last.task, self.call(request)?))
    }

    fn call<R: TypedRequest>(&self, request: R) -> Result<R::Response> {
        self.service.call(self.project, request)
    }

    fn get_checkout_tag(&self) -> LabelMap {
        [("checkout".to_owned(), self.repository.compute_checkout_id())].into()
    }

    fn find_entry(&self, event: &HookEvent) -> Result<EntryResponse> {
        match event.compute_run_id() {
            Some(id) => self.call(EntryRequest::Id(id)),
            None => self.call(EntryRequest::Thread(event.compute_thread_key())),
        }
    }
}

impl HookEvent {
    /// Returns the run id of the turn, if the event has a `prompt_id`.
    fn compute_run_id(&self) -> Option<String> {
        self.prompt_id
            .as_ref()
            .map(|prompt| ApiKey::hash_secret(&format!("{}\0{prompt}", self.session_id))[..16].to_owned())
    }

    fn compute_thread_key(&self) -> String {
        ApiKey::hash_secret(&self.session_id)[..32].to_owned()
    }
}
