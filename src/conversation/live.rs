//! Converts live conversations and tool calls to steps. No benchmark convention applies to them.

use serde_json::Value;

use super::{
    chat, dialect::LiveDialect, harness::strip_harness_blocks, small_talk, step_builder::StepBuilder,
};
use crate::record::{RecordInput, Step};

/// Returns the task and steps of a conversation, and the index of the message that states the task. Returns
/// `None` if the user has sent only greetings.
pub fn parse_conversation(messages: &[Value]) -> Option<(RecordInput, usize)> {
    let (mut record, task_index) = chat::parse_messages::<LiveDialect>(messages).ok()?;
    record.actions.retain(|step| !step.is_thought());
    (!small_talk::is_greeting(&record.task)).then_some((record, task_index))
}

/// Returns the steps in one model reply.
pub(crate) fn parse_reply(message: &Value) -> Vec<Step> {
    let exchange = [serde_json::json!({"role": "user", "content": "any task"}), message.clone()];
    parse_conversation(&exchange).map(|(record, _)| record.actions).unwrap_or_default()
}

/// Returns the step for a tool call, or `None` if the call only invokes afresh or is a planning call.
pub(crate) fn parse_tool_call(name: &str, arguments: &Value, result: &str) -> Option<Step> {
    let mut builder = StepBuilder::default();
    builder.add_tool_call("", name, arguments);
    builder.add_tool_result("", &strip_harness_blocks(result));
    builder.into_steps().pop().filter(|step| !step.is_thought())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::conversation::{extract_user_prompt, parse_output};

    fn build_message(role: &str, content: &str) -> Value {
        json!({"role": role, "content": content})
    }

    #[test]
    fn parse_conversation_keeps_requests_that_resemble_benchmark_prompts() {
        for request in [
            "You are in the middle of a room. Describe it.\nYour task is to: write a scene",
            "Fix this label. Instruction: type a name and press [Search]",
            "The build is red.\nYour task is to: fix it",
            "Grade these (END OF EXAMPLES) Question: is 7 prime?",
            "Why does the simulator print ###STOP### twice?",
        ] {
            let (record, _) = parse_conversation(&[build_message("user", request)]).unwrap();
            assert_eq!((record.task.as_str(), record.context), (request, None));
            assert_eq!(extract_user_prompt(request).as_deref(), Some(request));
        }
    }

    #[test]
    fn parse_conversation_ignores_data_set_fields_and_later_prompts() {
        let observation = "Instruction: find pegs [Search] ###STOP###";
        let messages = [
            json!({"role": "user", "content": "Clear the terminal", "is_demo": true}),
            json!({"role": "assistant", "content": "reset", "loss": false}),
            build_message("user", observation),
        ];
        let (record, task_index) = parse_conversation(&messages).unwrap();
        assert_eq!((record.task.as_str(), task_index), ("Clear the terminal", 0));
        assert_eq!(record.actions, [Step::with_observation("reset", observation)]);
    }

    #[test]
    fn reset_is_a_step_of_live_traffic() {
        for reply in ["reset", "Thought: the screen is garbled\nAction: reset"] {
            assert_eq!(parse_reply(&build_message("assistant", reply)), [Step::new("reset")]);
        }
        assert_eq!(parse_output("reset\n").steps, [Step::new("reset")]);
    }
}
