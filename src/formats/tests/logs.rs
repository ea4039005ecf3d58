//! Tests of importing each third-party log format.

use super::{ImportResult, fixture_directory, read_fixture};
use crate::record::Status;

fn import_fixture(name: &str) -> ImportResult {
    ImportResult::from_bytes("unnamed", read_fixture(name), &[])
}

#[test]
fn import_excludes_examples_reflections_and_answer_keys() {
    let records = ImportResult::from_paths(&[fixture_directory()], &[]).records();
    assert_eq!(records.len(), 27);
    for word in ["EXAMPLE", "REFLECTION", "ANSWERKEY", "SYSTEM", "BRIEF", "HINT"] {
        assert!(!format!("{records:?}").contains(word), "{word}");
    }
}

#[test]
fn hotpotqa_without_headings_has_outcome_and_no_answer_key() {
    let log =
        "Question: Is X so?\nAction 1: Finish[no]\nObservation 1: Answer is INCORRECT\nCorrect answer: yes\n";
    assert_eq!(
        ImportResult::from_bytes("a", log, &[]).summaries(),
        ["Is X so? | Finish[no] -> Answer is INCORRECT | failure 0"]
    );
}

#[test]
fn chat_separates_actions_from_reasoning_and_examples() {
    let chat = |user_text: &str, agent_text: &str| {
        let messages = serde_json::json!([{"role": "user", "content": user_text}, {"role": "assistant", "content": agent_text}]);
        let mut record =
            ImportResult::from_bytes("a", serde_json::json!({"messages": messages}).to_string(), &[])
                .records()
                .remove(0);
        record.actions.retain(|step| !step.is_thought());
        (record.task, Vec::from_iter(record.actions.into_iter().map(|step| step.action)))
    };
    for agent_text in [
        "THOUGHT: look\n\n```bash\nls\n```",
        "Well.\nThought: look\nAction: ls",
        "So. Thought: look\nAction: ls",
        "look</think>\nls",
        "**Thought:** look\n**Action:** ls",
        "<reasoning>look</reasoning>ls",
    ] {
        assert_eq!(chat("List", agent_text).1, ["ls"], "{agent_text}");
    }
    for reply in ["Sorry for that.\nAction: restart it", "Observation: it leaks", "**Observation:** it leaks"]
    {
        assert_eq!(chat("Help", reply).1, [reply]);
    }
    let prompt = "Question: A?\nAction 1: Finish[a]\n(END OF EXAMPLES)\nReflections:\n- guess\nQuestion: B?";
    assert_eq!(chat(prompt, "b").0, "B?");
}

#[test]
fn chat_parses_vercel_and_bedrock_tool_calls() {
    for (call, role, result) in [
        (
            r#"{"type": "tool-call", "toolCallId": "c", "toolName": "pay", "input": {}}"#,
            "tool",
            r#"{"type": "tool-result", "toolCallId": "c", "output": "ok"}"#,
        ),
        (
            r#"{"toolUse": {"toolUseId": "c", "name": "pay", "input": {}}}"#,
            "user",
            r#"{"toolResult": {"toolUseId": "c", "content": [{"text": "ok"}]}}"#,
        ),
    ] {
        let chat = format!(
            r#"{{"messages": [{{"role": "user", "content": "Refund"}}, {{"role": "assistant", "content": [{call}]}}, {{"role": "{role}", "content": [{result}]}}]}}"#
        );
        assert_eq!(
            ImportResult::from_bytes("a", chat, &[]).summaries(),
            ["Refund | pay({}) -> ok | unknown"]
        );
    }
}

#[test]
fn episode_without_steps_emits_warning() {
    let log = "Environment #0:\nHere is the task:\nYour task is to: dig\nDoing: wait\nSTATUS: FAIL\n";
    assert!(format!("{:?}", ImportResult::from_bytes("a", log, &[]).events).contains("no steps were found"));
}

#[test]
fn reflexion_extracts_tasks_and_skips_solved_stubs() {
    let import = import_fixture("reflexion.log");
    assert_eq!(
        import.summaries(),
        [
            "put a kettle on hob. | think: Kettles sit on benches. | take kettle 1 from bench 1 -> You pick up \
             the kettle 1. | put kettle 1 in/on hob 1 -> You put the kettle 1 in/on the hob 1. | success",
            "find a sponge. | go to tub 1 -> Nothing happens. | failure",
            "i need a green tarpaulin | click[Buy Now] -> Your score (min 0.0, max 1.0): 0.5 | failure 0.5",
        ]
    );
    assert!(import.records()[1].context.as_ref().unwrap().ends_with("you see a tub 1."));
    import.assert_rejected(&[]);
}

#[test]
fn react_webshop_without_purchase_scores_zero() {
    assert_eq!(
        import_fixture("react-webshop.log").summaries(),
        [
            "i need a green tarpaulin | search[green tarpaulin] -> [T1]\nTarpaulin, olive | think: Olive will \
             do. | click[Buy Now] -> Your score (min 0.0, max 1.0): 0.75 | failure 0.75",
            "i need tent pegs | click[pegs] -> Invalid action! | failure 0",
        ]
    );
}

#[test]
fn react_reads_outcomes_from_totals() {
    assert_eq!(
        import_fixture("react-alfworld.log").summaries(),
        [
            "put a kettle on hob. | think: Kettles sit on benches. | put kettle 1 in/on hob 1 -> You put the \
             kettle 1 in/on the hob 1. | success 1",
            "find a sponge. | go to tub 1 -> Nothing happens. | failure 0",
        ]
    );
    assert_eq!(
        import_fixture("react-questions.log").summaries(),
        [
            "Which river runs through Ellmouth? | think: Look up the town. | Finish[Tarn] -> Episode finished, \
          reward = 0 | failure 0"
        ]
    );
}

#[test]
fn log_without_outcomes_uses_outcome_option() {
    let log =
        "A shed.\nYour task is to: dig.\n> take spade\nTaken.\nA barn.\nYour task is to: rest.\n> sit\nOK\n";
    assert_eq!(
        ImportResult::from_bytes("a", log, &[]).summaries()[0],
        "dig. | take spade -> Taken. | unknown"
    );
    let with_outcome = ImportResult::from_bytes("a", log, &["--outcome", "success"]);
    assert_eq!(with_outcome.summaries()[1], "rest. | sit -> OK | success");
    assert_eq!(with_outcome.records()[1].context.as_deref(), Some("A barn."));
    assert_eq!(with_outcome.ids(), ImportResult::from_bytes("a", log, &[]).ids());
}

#[test]
fn hotpotqa_section_heading_sets_outcome() {
    let import = import_fixture("hotpotqa.txt");
    assert_eq!(
        import.summaries(),
        [
            "Which river runs through Ellmouth? | think: Look up the town. | Search[Ellmouth] -> Ellmouth is a \
             port.\n> It lies on the Ell. | Finish[Ell] -> Answer is CORRECT | success",
            "Who built Brack Hall? | Finish[Nobody] -> Answer is INCORRECT | failure",
            "How tall is Mount Orrin? | Search[Orrin] -> Could not find [Orrin]. | failure",
        ]
    );
    assert_eq!(import.records()[1].context.as_deref(), Some("Brack Hall was built twice."));
}

#[test]
fn adapt_joins_subtraces() {
    let import = import_fixture("adapt.json");
    assert_eq!(
        import.summaries(),
        [
            "put a kettle on hob. | take kettle 1 -> You pick up the kettle 1. | think: Task completed! | go to \
             hob 1 -> You arrive. | success 1",
            "find a sponge | failure 0",
            "i need tent pegs | search[pegs] | think: Cheap. | failure 0.5",
        ]
    );
    import.assert_rejected(&[]);
}

#[test]
fn adapt_trace_without_problem_is_rejected() {
    let import =
        ImportResult::from_bytes("a", read_fixture("adapt.json").replace("\"find a sponge\"", "null"), &[]);
    import.assert_rejected(&["9: the task is empty"]);
}

#[test]
fn scienceworld_outcome_uses_last_score() {
    assert_eq!(
        import_fixture("scienceworld.json").summaries(),
        [
            "Your task is to melt wax. | light stove -> The stove is on. | wait1 -> The wax melts. | success 1",
            "Your task is to melt tin. | focus on air -> You focus on the air. | failure 0",
        ]
    );
}

#[test]
fn tool_results_are_matched_to_calls() {
    let import = import_fixture("tau-bench.json");
    assert_eq!(
        import.summaries(),
        [
            "Move my ferry to Friday. | Which booking? -> F12. | think: Let me look. | find({\"booking\":\"F12\"}) \
          -> Thursday | think: It may be full. | sailings({}) -> Friday 09:00 | Moved. -> Thanks. | success 1"
        ]
    );
    import.assert_rejected(&["22: no message is from a user"]);
}

#[test]
fn sharegpt_preamble_is_removed() {
    assert_eq!(
        import_fixture("sharegpt.jsonl").summaries(),
        [
            "boil a kettle. | think: The hob. | go to hob 1 -> You arrive. | unknown",
            "Will it rain? | forecast({\"days\":1}) -> dry | think: Dry it is. | No. | success",
        ]
    );
}

#[test]
fn chat_layout_does_not_change_record() {
    let (request, reply) =
        (r#"{"role": "user", "content": "Hi"}"#, r#"{"role": "assistant", "content": "Hello"}"#);
    for text in [
        format!("{request}\n{reply}\n"),
        format!("[{request}, {reply}]"),
        format!("[\n{request},\n{reply}\n]"),
        format!("[[{request}, {reply}]]"),
        format!("{{\"messages\": [\n{request},\n{reply}\n]}}"),
        format!(
            r#"{{"tools": [{{"name": "x"}}], "runs": [{{"task": {{}}, "messages": [{request}, {reply}]}}]}}"#
        ),
    ] {
        let import = ImportResult::from_bytes("a", &text, &[]);
        assert_eq!(import.summaries(), ["Hi | Hello | unknown"], "{text}");
        import.assert_rejected(&[]);
    }
}

#[test]
fn claude_code_yields_one_record_per_request() {
    let import = import_fixture("claude-code.jsonl");
    assert_eq!(
        import.summaries(),
        [
            "Fix the clock test | think: I will read it. | Read({\"file_path\":\"/src/app/clock.rs\"}) -> error: \
             No such file | Bash({\"command\":\"ls\"}) -> time.rs | It is in time.rs. | unknown",
            "/review time.rs | It is sound. | unknown",
        ]
    );
    let first = &import.records()[0];
    assert_eq!(first.paths, ["clock.rs"]);
    assert_eq!(first.at, "2026-05-04T10:00:00Z".parse().ok());
}

#[test]
fn swe_agent_submitted_patch_has_unknown_outcome() {
    let import = import_fixture("swe-agent.traj");
    assert_eq!(import.summaries(), ["Clock runs slow | think: That should do. | submit -> done | unknown"]);
    let record = &import.records()[0];
    assert_eq!(record.context.as_deref(), Some("It loses a minute a day."));
    assert_eq!(record.paths, ["src/clock.py"]);
}

#[test]
fn invalid_utf8_rejects_only_its_episode() {
    let log = read_fixture("reflexion.log").replace("go to tub", "go to t\u{1}b").into_bytes();
    let import = ImportResult::from_bytes(
        "a",
        log.iter().map(|&b| if b == 1 { 0xFC } else { b }).collect::<Vec<_>>(),
        &[],
    );
    assert_eq!(import.records().len(), 2);
    import.assert_rejected(&["38: line 52: the text is not UTF-8"]);
}

#[test]
fn chat_keeps_first_request_and_parses_string_outcome() {
    let chat = |turns: &[&str], outcome_field: &str| {
        let turns = turns.iter().zip(["user", "assistant"].iter().cycle());
        let turns: Vec<_> =
            turns.map(|(text, role)| format!(r#"{{"role":"{role}","content":"{text}"}}"#)).collect();
        ImportResult::from_bytes(
            "a.jsonl",
            format!(r#"{{{outcome_field},"messages":[{}]}}"#, turns.join(",")),
            &[],
        )
        .summaries()
    };
    assert_eq!(
        chat(&["Lights off", "OK", "thanks"], r#""success":"False""#),
        ["Lights off | OK -> thanks | failure"]
    );
    let later = chat(&["Write tests", "done", "Your task is to: write docs"], r#""status":"success""#);
    assert_eq!(later, ["Write tests | done -> Your task is to: write docs | success"]);
}

#[test]
fn chat_applies_benchmark_conventions() {
    let chat = serde_json::json!([
        {"role": "user", "content": "An example", "is_demo": true},
        {"role": "user", "content": "Shop for me"},
        {"role": "assistant", "content": "Ready.", "loss": false},
        {"role": "user", "content": "A shop.\nYour task is to: buy pegs"},
        {"role": "assistant", "content": "reset"},
        {"role": "assistant", "content": "pay"},
        {"role": "user", "content": "Paid. ###STOP###"},
    ]);
    assert_eq!(
        ImportResult::from_bytes("a", chat.to_string(), &[]).summaries(),
        ["buy pegs | pay -> Paid. | unknown"]
    );
}

#[test]
fn chat_reads_reward_strings_only_in_benchmark_episodes() {
    const SCORE: &str = "Your score (min 0.0, max 1.0): 1.0";
    for (request, action, observation, expected_status) in [
        ("WebShop [SEP] Instruction: [SEP] i need pegs [SEP] Search", "buy", SCORE, Status::Success),
        ("i need pegs", "click[Buy Now]", SCORE, Status::Success),
        ("Question: Is X so?", "Action 1: Finish[no]", "Answer is INCORRECT", Status::Failure),
        ("Show the grader's log", "cat grader.log", SCORE, Status::Unknown),
        ("What does the quiz print?", "./quiz", "Answer is INCORRECT", Status::Unknown),
    ] {
        let chat = serde_json::json!([
            {"role": "user", "content": request},
            {"role": "assistant", "content": action},
            {"role": "user", "content": observation},
        ]);
        let records = ImportResult::from_bytes("a", chat.to_string(), &[]).records();
        assert_eq!(records[0].outcome.status, expected_status, "{request}");
    }
}
