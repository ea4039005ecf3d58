//! Tests of parsing an agent's output into steps.

use serde_json::json;

use super::parse_output;

const PATCH: &str =
    "--- a/tax.py\n+++ b/tax.py\n@@ -1,4 +1,4 @@\n-RATE = 16\r\n+RATE = 19\r\n <think>\n\n \n";

fn list_actions(output: &str) -> Vec<String> {
    parse_output(output).steps.into_iter().map(|step| step.action).collect()
}

#[test]
fn patches_scripts_and_replies_are_one_step_byte_for_byte() {
    for answer in [
        PATCH,
        "git apply <<'EOF'\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-a\n+b\nEOF\nmake  \n",
        "class Config:\n    thinking: bool = False\n\n\treflection: int = 1\n",
        "Dear customer,\n\nWe have sent a new lid.\n",
        &"INSERT INTO rates VALUES (1);\n".repeat(400),
    ] {
        assert_eq!(list_actions(answer), [answer]);
    }
    assert_eq!(list_actions("make clean\nmake\n"), ["make clean", "make"]);
}

#[test]
fn summaries_and_lessons_are_not_steps() {
    let fenced = format!("I found the cause.\n\n```diff\n{PATCH}```\n\n- The rate was stale.\n");
    assert_eq!(list_actions(&fenced), [PATCH]);
    assert_eq!(
        list_actions("pip install rich\n\nI installed it and the tests pass now.\n"),
        ["pip install rich"]
    );
    assert_eq!(
        list_actions("pip install rich\n\n## Key takeaways\n\n- Always pin it.\n"),
        ["pip install rich"]
    );
    assert_eq!(
        list_actions("refund 12\n\nI have refunded your order in full.\n").concat().matches("refund").count(),
        2
    );
}

#[test]
fn parse_output_omits_progress_lines() {
    let progress: String =
        (0..2000).map(|index| format!("\x1b[32mCompiling\x1b[0m unit-{index} v1.0\n")).collect();
    for command in ["cargo update -p time", "$ cargo update -p time"] {
        let output = parse_output(&format!("{progress}{command}\n{progress}"));
        assert_eq!((output.steps.len(), output.progress_line_count), (1, 4000));
        assert_eq!(output.steps[0].action, "cargo update -p time");
    }
}

#[test]
fn event_streams_give_tool_calls_without_reasoning_or_summary() {
    let assistant = |block| json!({"type": "assistant", "message": {"content": [block]}});
    let claude_code = [
        assistant(json!({"type": "thinking", "thinking": "It is the cache."})),
        assistant(json!({"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "make"}})),
        json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "a", "content": "built"}]}}),
        json!({"type": "result", "subtype": "success", "is_error": false, "result": "It was the cache."}),
    ];
    let item = |item| json!({"type": "item.completed", "item": item});
    let codex = [
        json!({"type": "thread.started", "thread_id": "t"}),
        item(json!({"type": "reasoning", "text": "It is the cache."})),
        item(
            json!({"type": "command_execution", "command": "make", "aggregated_output": "built", "exit_code": 0}),
        ),
        item(json!({"type": "agent_message", "text": "It was the cache."})),
    ];
    for (events, tool) in [(&claude_code, "Bash"), (&codex, "shell")] {
        let output =
            parse_output(&events.iter().map(|event| format!("{event}\nwarning: slow\n")).collect::<String>());
        assert_eq!(
            output.steps,
            [crate::record::Step::with_observation(format!(r#"{tool}({{"command":"make"}})"#), "built")]
        );
    }
    assert_eq!(list_actions(&claude_code[3].to_string()), ["It was the cache."]);
    let failed = json!({"type": "turn.failed", "error": {"message": "quota exceeded"}});
    assert_eq!(parse_output(&failed.to_string()).error.as_deref(), Some("quota exceeded"));
}

#[test]
fn code_that_resembles_progress_or_a_lesson_is_kept() {
    let repeat = |format: fn(usize) -> String| (0..60).map(format).collect::<String>();
    for code in [
        &repeat(|index| format!("print(\"step {index}...\")\n")),
        &repeat(|index| format!("INSERT INTO rates VALUES ({index}, '5%')\n")),
        "lessons: list = []\ndef count():\n    return len(lessons)\n",
        "name: agent\nreflection: true\n",
        "#!/bin/sh\necho '\x1b[31mred\x1b[0m'\n",
    ] {
        assert_eq!(list_actions(code).join("\n").trim_end(), code.trim_end());
    }
}

#[test]
fn status_lines_with_a_program_prefix_are_progress() {
    let progress: String =
        (0..300).map(|index| format!("go: downloading example.com/m{index} v1.0.0\n")).collect();
    assert_eq!(list_actions(&format!("{progress}go mod tidy\n{progress}")), ["go mod tidy"]);
}

#[test]
fn shell_loop_without_indentation_is_one_step() {
    let script = "set -e\nfor f in a b; do\necho $f\ndone\n";
    assert_eq!(list_actions(script), [script]);
}
