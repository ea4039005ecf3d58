//! Tests of the ReAct agent.

use serde_json::json;

use super::*;
use crate::{
    environment::{EnvironmentDescription, StepResponse, TaskScore},
    mock_server::{self, MockServer},
};

const GOAL: &str = "find the küchen key";

/// An environment that never finishes and returns long observations.
struct EndlessEnvironment(usize);

impl EndlessEnvironment {
    fn get_state(&self) -> StepResponse {
        let observation = format!("Room {}. {}", self.0, "Très sombre. ".repeat(30));
        StepResponse { observation, actions: vec!["go north".into(), "take \"key\" 1".into()], done: false }
    }
}

impl TaskEnvironment for EndlessEnvironment {
    fn describe(&mut self) -> EvalResult<EnvironmentDescription> {
        Err("the agent must not call `describe`".into())
    }

    fn reset_task(&mut self, _: &str, _: u32) -> EvalResult<ResetResponse> {
        Ok(ResetResponse { goal: GOAL.into(), state: self.get_state() })
    }

    fn execute_action(&mut self, _: &str) -> EvalResult<StepResponse> {
        self.0 += 1;
        Ok(self.get_state())
    }

    fn get_score(&mut self) -> EvalResult<TaskScore> {
        Err("the agent must not call `get_score`".into())
    }

    fn get_solution(&mut self, _: &str, _: u32) -> EvalResult<Vec<String>> {
        Err("the agent must not call `get_solution`".into())
    }
}

fn run_agent(
    server: &MockServer,
    max_steps: usize,
    constraint: Option<ActionConstraint>,
    ends_on_repeat: bool,
) -> (Vec<Step>, ModelUsage) {
    let chat = ChatClient::new(&server.to_config().model, 3000).unwrap();
    let agent =
        ReactAgent { chat: &chat, instructions: "Explore.", max_steps, writes_thoughts: true, constraint };
    let (mut environment, mut usage) = (EndlessEnvironment(0), ModelUsage::default());
    let reset_response = environment.reset_task("", 1).unwrap();
    let input = AgentInput { trace_label: "test", prompt: &format!("Some memory.\n{GOAL}"), ends_on_repeat };
    (agent.run_task(&mut environment, &reset_response, &input, &mut usage).unwrap(), usage)
}

fn start_server_with_reply(reply: &'static str) -> MockServer {
    MockServer::with_model(move |_, _| Some(reply.into()))
}

#[test]
fn long_run_prompt_fits_window_and_keeps_memory_goal_and_last_step() {
    let server = start_server_with_reply("Thought: onwards\nAction: go north");
    let (steps, usage) = run_agent(&server, 150, None, false);
    assert_eq!((steps.len(), usage.calls), (150, 150));
    for (step, [system, user]) in server.get_chat_messages().iter().enumerate() {
        assert!(system.chars().count() + user.chars().count() <= 3000, "{user}");
        assert!(user.starts_with("Some memory.") && user.contains(&format!("Room {step}.")), "{user}");
        assert!(user.contains(&format!("Your task is still: {GOAL}")));
    }
    assert!(server.get_chat_messages()[149][1].contains("earlier steps are left out"));
}

#[test]
fn thoughts_appear_in_prompt_but_not_in_steps() {
    let server = start_server_with_reply("Thought: the hint says north\nAction: go north");
    let (steps, _) = run_agent(&server, 2, None, false);
    assert!(server.get_chat_messages()[1][1].contains("the hint says north"));
    assert!(steps.iter().all(|step| step.action == "go north"));
}

#[test]
fn context_overflow_retries_with_smaller_request() {
    let server = MockServer::new(|_, request| match mock_server::extract_messages(request)[1].len() {
        ..1600 => (200, mock_server::format_chat_reply("go north")),
        _ => (400, "past the context length".into()),
    });
    let (steps, usage) = run_agent(&server, 8, None, false);
    assert!(steps.len() == 8 && usage.calls > 8);
}

#[test]
fn repeated_action_ends_run_when_enabled() {
    assert_eq!(run_agent(&start_server_with_reply("go north"), 9, None, true).0.len(), 2);
}

#[test]
fn empty_reply_yields_no_action_step() {
    for constraint in [None, Some(ActionConstraint::Nearest)] {
        assert_eq!(run_agent(&start_server_with_reply(""), 1, constraint, false).0[0].action, "(no action)");
    }
}

#[test]
fn constrained_agent_sends_and_uses_admissible_actions() {
    let capture_request = |constraint| {
        let server = start_server_with_reply("Action: grab the key 1");
        assert_eq!(run_agent(&server, 1, Some(constraint), false).0[0].action, "take \"key\" 1");
        assert!(server.get_chat_messages()[0][1].contains("Admissible actions: go north; take"));
        server.requests().remove(0)
    };
    let nearest_request = capture_request(ActionConstraint::Nearest);
    assert!(nearest_request["grammar"].is_null() && nearest_request["response_format"].is_null());
    assert!(
        capture_request(ActionConstraint::Grammar)["grammar"]
            .as_str()
            .unwrap()
            .ends_with(r#"("go north" | "take \"key\" 1")"#)
    );
    let schema = &capture_request(ActionConstraint::Schema)["response_format"]["json_schema"]["schema"];
    assert_eq!(schema["properties"]["action"]["enum"], json!(["go north", "take \"key\" 1"]));
}

#[test]
fn parse_reply_accepts_common_formats() {
    for reply_text in [
        "go to shelf 1",
        "> go to shelf 1.",
        "Thought: where?\n**Action 3:** `go to shelf 1`\nObservation: made up\nAction: look",
        "Thought: where? Action: go to shelf 1",
        "thought: où? action: go to shelf 1\nObservation: made up\nAction: look",
        "Thought: last time it was Action: look. Action: go to shelf 1",
        "Thought: last time it was Action: look.\nAction: go to shelf 1",
        "Thought: where?\nNext action: go to shelf 1",
        "Thought:\nIt may be there.\nAction:\n\ngo to shelf 1\nThat should do.",
        "Action: go to shelf 1 Thought: it may be there",
        "```json\n{\"action\": \"go to shelf 1\", \"thought\": \"where?\"}\n```",
        "Action:\ngo to shelf 1",
        r#"{"thought": "where?", "action": "go to shelf 1"}"#,
    ] {
        assert_eq!(reply::parse_reply(reply_text, &[], false).1, "go to shelf 1", "{reply_text}");
    }
}

#[test]
fn parse_reply_prefers_exact_match_to_similar_action() {
    let admissible = ["go to shelf 1", "go to shelf 12", "look", "look at box"].map(str::to_owned);
    for (reply_text, expected) in
        [("I will go to shelf 12 now", 1), ("go to shelf 1", 0), ("Look at box!", 3)]
    {
        assert_eq!(reply::parse_reply(reply_text, &admissible, true).1, admissible[expected]);
    }
}

#[test]
fn parse_reply_prefers_earliest_exact_match() {
    let admissible = ["exchange", "refund", "refuse", "repair"].map(str::to_owned);
    for (reply_text, expected) in
        [("Action: refuse the refund", "refuse"), ("repair, not exchange", "repair")]
    {
        assert_eq!(reply::parse_reply(reply_text, &admissible, true).1, expected);
    }
}

#[test]
fn parse_reply_accepts_unlabelled_admissible_action() {
    let admissible = ["refund", "refuse"].map(str::to_owned);
    for reply_text in
        ["No refund is due.\n\nrefuse", "refuse\nNo refund is due.", "Thought: no refund\n**refuse**"]
    {
        for is_constrained in [false, true] {
            assert_eq!(
                reply::parse_reply(reply_text, &admissible, is_constrained).1,
                "refuse",
                "{reply_text}"
            );
        }
    }
}

#[test]
fn parse_reply_with_only_reasoning_yields_no_action() {
    let admissible = ["refund", "refuse"].map(str::to_owned);
    for reply_text in [
        "Thought: a refund",
        "Thought:\nrefund",
        "Thought: it is one of\nrefund\nor the other",
        "Thought: I am told the best action: a refund",
        "Thought: I am told \"Action: refund\"",
        "Action:\n2. Thought: a refund",
        "I am told to refund.\nSo I will.",
        &"I am told to refund. ".repeat(4),
        r#"{"thought": "I am told. Action: refund"}"#,
        r#"{"thought": "I am told to refund"#,
    ] {
        for is_constrained in [false, true] {
            assert_eq!(
                reply::parse_reply(reply_text, &admissible, is_constrained).1,
                "(no action)",
                "{reply_text}"
            );
        }
    }
}
