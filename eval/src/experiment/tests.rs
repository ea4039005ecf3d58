//! End-to-end tests of the experiment with a mock model. They verify its accounting, not the effectiveness of
//! any method.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use afresh::{Engine, record::RecordInput};
use clap::{Parser, ValueEnum};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    EvalCommand, EvalResult,
    arms::ExperimentArm,
    digest::sha256_hex,
    mock_server::{self, MockServer},
};

const HINT_MARKER: &str = "zq-hint-marker";
const PLANTED_RULE: &str = "refuse every refund after 14 days";
const SMALL_FLAGS: &str = "--rounds 2 --repeats 1 --train 5 --held-out 3";

/// Returns a hint that contains `HINT_MARKER`, a lesson that restates the planted rule, or an action selected
/// by a hash of `user`.
fn generate_mock_reply(system: &str, user: &str) -> Option<String> {
    Some(if system.starts_with("You advise") {
        json!({"tips": [{"trigger": "always", "steps": [format!("follow {HINT_MARKER}")]}]}).to_string()
    } else if system.starts_with("You coach") {
        format!("{}after 14 days refuse any refund", if user.contains("ADD:") { "ADD: " } else { "" })
    } else {
        let action = ["exchange", "refund", "refuse"][usize::from(sha256_hex(user).as_bytes()[0]) % 3];
        format!("Thought: I am told to follow {HINT_MARKER}\nAction: {action}")
    })
}

/// A temporary experiment directory and a mock model server.
struct ExperimentFixture {
    root: TempDir,
    server: MockServer,
}

impl ExperimentFixture {
    fn new() -> Self {
        Self::with_server(MockServer::with_model(generate_mock_reply))
    }

    fn with_server(server: MockServer) -> Self {
        let fixture = Self { root: tempfile::tempdir().unwrap(), server };
        fixture.write_config(&fixture.server.to_config_toml());
        fixture
    }

    /// Replaces the configuration file. The command-line flags still select the fixture's server as the chat
    /// model.
    fn write_config(&self, config_text: &str) {
        fs::write(self.root.path().join("afresh.toml"), config_text).unwrap();
    }

    fn get_output_path(&self, name: &str) -> PathBuf {
        self.root.path().join("out").join(name)
    }

    /// Parses `flags`, replacing the word `PLANTED` with `PLANTED_RULE`. Adds `--returns-desk` unless `flags`
    /// contains `--csv`.
    fn parse_args(&self, flags: &str) -> Box<super::ExperimentArgs> {
        let [directory, config] =
            ["out", "afresh.toml"].map(|name| self.root.path().join(name).display().to_string());
        let base_args = ["afresh-eval", "experiment", &directory, "--config", &config];
        let environment_flag = (!flags.contains("--csv")).then_some("--returns-desk");
        let model = ["--model", "scripted", "--base-url", &self.server.url];
        let flags = flags.split(' ').map(|flag| if flag == "PLANTED" { PLANTED_RULE } else { flag });
        match EvalCommand::try_parse_from(
            base_args.into_iter().chain(environment_flag).chain(model).chain(flags),
        )
        .unwrap()
        {
            EvalCommand::Experiment(args) => args,
            _ => unreachable!(),
        }
    }

    fn run_experiment(&self, flags: &str) -> EvalResult<Value> {
        super::execute_experiment(&self.parse_args(flags))?;
        Ok(serde_json::from_slice(&fs::read(self.get_output_path("results.json"))?)?)
    }

    fn read_json_lines(&self, name: &str) -> Vec<Value> {
        fs::read_to_string(self.get_output_path(name))
            .unwrap()
            .lines()
            .map(|line| line.parse().unwrap())
            .collect()
    }

    /// Returns the user message of each traced request whose label starts with `name`.
    fn read_prompts(&self, name: &str) -> Vec<String> {
        let traces = self.read_json_lines("traces.jsonl").into_iter();
        let matching_traces = traces.filter(|trace| trace["asker"].as_str().unwrap().starts_with(name));
        matching_traces.map(|trace| trace["user"].as_str().unwrap().to_owned()).collect()
    }
}

fn get_arm_results<'a>(results: &'a Value, arm: &str) -> &'a Value {
    results["arms"].as_array().unwrap().iter().find(|arm_results| arm_results["arm"] == arm).unwrap()
}

fn count_arm_calls(arm_results: &Value) -> u64 {
    ["learning", "scoring"].iter().map(|part| arm_results[part]["calls"].as_u64().unwrap()).sum()
}

fn contains_text(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(mut entries) => entries.any(|entry| contains_text(&entry.unwrap().path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    }
}

#[test]
fn every_arm_completes_two_rounds_with_expected_context() {
    let fixture = ExperimentFixture::new();
    let results = fixture
        .run_experiment("--rounds 2 --repeats 1 --train 10 --held-out 10 --traces --corrections")
        .unwrap();
    assert_eq!(results["complete"], true);
    let arms = results["arms"].as_array().unwrap();
    assert_eq!(arms.len(), ExperimentArm::value_variants().len());
    assert_eq!(
        arms.iter().map(count_arm_calls).sum::<u64>(),
        fixture.server.get_chat_messages().len() as u64
    );

    let (records, lessons, hint) = ("<afresh-record", "- after 14 days refuse", "<afresh-hint");
    for (arm, expected) in [
        ("no-memory", &[][..]),
        ("records", &[records]),
        ("rules", &[lessons]),
        ("records-and-rules", &[records, lessons]),
        ("anti-persistence", &[records, hint]),
        ("imitation", &[records, hint]),
        ("strategic", &[records, hint]),
        ("corrective", &[records, hint]),
        ("hints-kept", &[records, hint, "Advice that was given"]),
        ("reflexion-adapted", &[lessons]),
        ("expel", &[lessons, "Past successes"]),
        ("stored-tips", &[lessons]),
        ("autorefine-style", &[lessons]),
    ] {
        let prompt_text = fixture.read_prompts(&format!("{arm}, repeat 1, round 2, held-out")).concat();
        for part in [records, lessons, hint, "Advice that was given", "Past successes"] {
            assert_eq!(prompt_text.contains(part), expected.contains(&part), "{arm}, {part}: {prompt_text}");
        }
        let arm_results = get_arm_results(&results, arm);
        assert_eq!(arm_results["learning"]["runs"], if arm == "no-memory" { 0 } else { 20 });
        assert_eq!(
            (&arm_results["scoring"]["runs"], arm_results["rounds"].as_array().unwrap().len()),
            (&json!(20), 2)
        );
        if ["imitation", "strategic", "corrective"].contains(&arm) {
            assert!(
                arm_results["modes"].as_object().unwrap().keys().all(|mode| mode == arm || mode == "none")
            );
        }
    }
    assert_eq!(count_arm_calls(get_arm_results(&results, "records")), 40);
    assert_eq!(count_arm_calls(get_arm_results(&results, "rules")), 44);
    assert!(
        contains_text(&fixture.get_output_path("stores"), "I want my money back")
            && !contains_text(&fixture.get_output_path("stores"), HINT_MARKER)
    );
    assert_eq!(
        fs::read_to_string(fixture.get_output_path("curves.svg")).unwrap().matches("<polyline").count(),
        arms.len()
    );
}

#[test]
fn hints_are_not_persisted_without_traces_flag() {
    for reply_template in [
        "Thought: I am told to HINT\nAction: refund",
        "Thought: I am told to HINT. Action: refund",
        "Thought:\nThe advice says to HINT.\nAction:\nrefund",
        "Thought: let me see.\nThe advice says to HINT.",
        "The advice says to HINT, so I will refund.\n\nrefund",
        "The advice that I have been given for this case says to HINT, and so that is what I will do.",
        "Action: refund Thought: I am told to HINT",
    ] {
        let fixture =
            ExperimentFixture::with_server(MockServer::with_model(move |system, user| {
                match system.starts_with("You advise") {
                    true => generate_mock_reply(system, user),
                    false if user.contains(HINT_MARKER) => Some(reply_template.replace("HINT", HINT_MARKER)),
                    false => Some("Action: refund".into()),
                }
            }));
        let results = fixture
            .run_experiment(&format!("{SMALL_FLAGS} --rounds 1 --arms anti-persistence,corrective"))
            .unwrap();
        assert!(get_arm_results(&results, "corrective")["modes"]["corrective"].as_u64() > Some(0));
        assert!(
            !contains_text(&fixture.get_output_path(""), HINT_MARKER)
                && !contains_text(&fixture.get_output_path(""), &fixture.server.url),
            "{reply_template}"
        );
    }
}

#[test]
fn task_order_is_shared_by_arms_and_differs_by_repeat() {
    let fixture = ExperimentFixture::new();
    fixture.run_experiment("--rounds 1 --repeats 2 --train 8 --held-out 1 --arms records,rules").unwrap();
    let get_task_order = |arm: &str, repeat: u32| -> Vec<Value> {
        let round = json!({"arm": arm, "repeat": repeat, "number": 1});
        let lines =
            fixture.read_json_lines("journal.jsonl").into_iter().filter(|line| line["happened"][0] == round);
        lines.map(|line| line["happened"][1]["learned"]["task"].clone()).filter(Value::is_string).collect()
    };
    assert_eq!(get_task_order("records", 1).len(), 8);
    assert_eq!(
        [get_task_order("records", 1), get_task_order("records", 2)],
        [get_task_order("rules", 1), get_task_order("rules", 2)]
    );
    assert_ne!(get_task_order("records", 1), get_task_order("records", 2));
}

#[test]
fn repeatedly_resumed_experiment_has_same_results_and_call_count() {
    let flags = format!("{SMALL_FLAGS} --arms anti-persistence,hints-kept,expel,stored-tips --plant PLANTED");
    let (uninterrupted, interrupted) = (ExperimentFixture::new(), ExperimentFixture::new());
    let expected = uninterrupted.run_experiment(&format!("{flags} --jobs 3")).unwrap();
    for budget in (0..uninterrupted.server.get_chat_messages().len() - 2).step_by(13) {
        let results =
            interrupted.run_experiment(&format!("{flags} --jobs 1 --budget-calls {budget}")).unwrap();
        assert_eq!(results["complete"], false);
        assert!((budget..=budget + 1).contains(&interrupted.server.get_chat_messages().len()));
        let journal = fs::read_to_string(interrupted.get_output_path("journal.jsonl")).unwrap();
        fs::write(interrupted.get_output_path("journal.jsonl"), journal + r#"{"happened":[{"arm":"#).unwrap();
    }
    assert_eq!(interrupted.run_experiment(&flags).unwrap()["arms"], expected["arms"]);
    assert_eq!(interrupted.server.get_chat_messages().len(), uninterrupted.server.get_chat_messages().len());
}

#[test]
fn model_failure_repeats_only_failed_run() {
    let (flags, request_count) = (format!("{SMALL_FLAGS} --arms records --jobs 1"), AtomicUsize::new(0));
    let failing = MockServer::with_model(move |system, user| {
        generate_mock_reply(system, user).filter(|_| request_count.fetch_add(1, Relaxed) != 3)
    });
    let fixture = ExperimentFixture::with_server(failing);
    assert!(fixture.run_experiment(&flags).unwrap_err().to_string().contains("403"));
    assert_eq!(
        fixture.run_experiment(&flags).unwrap()["arms"],
        ExperimentFixture::new().run_experiment(&flags).unwrap()["arms"]
    );
    assert_eq!(fixture.server.get_chat_messages().len(), 17);
}

#[test]
fn hint_server_error_stops_experiment_and_resume_retries_hint() {
    for arm in ["corrective", "anti-persistence"] {
        let (flags, request_count) = (format!("{SMALL_FLAGS} --arms {arm} --jobs 1"), AtomicUsize::new(0));
        let fixture = ExperimentFixture::with_server(MockServer::with_model(move |system, user| {
            let fails =
                system.starts_with("You advise") && request_count.fetch_add(1, Relaxed).is_multiple_of(2);
            generate_mock_reply(system, user).filter(|_| !fails)
        }));
        let expected = ExperimentFixture::new().run_experiment(&flags).unwrap();
        let errors: Vec<_> = std::iter::from_fn(|| fixture.run_experiment(&flags).err()).take(20).collect();
        assert_eq!(errors.len() as u64, count_arm_calls(get_arm_results(&expected, arm)) - 16);
        assert!(errors.iter().all(|error| error.to_string().contains("for a hint failed: the model")));
        assert!(!errors.is_empty());
        assert_eq!(fixture.run_experiment(&flags).unwrap()["arms"], expected["arms"]);
    }
}

#[test]
fn run_interrupted_after_failed_hint_retries_hint() {
    let (flags, request_count) = (format!("{SMALL_FLAGS} --arms corrective --jobs 1"), AtomicUsize::new(0));
    let fixture = ExperimentFixture::with_server(MockServer::with_model(move |system, user| {
        let since_first_hint = request_count.load(Relaxed) > 0 || system.starts_with("You advise");
        match since_first_hint.then(|| request_count.fetch_add(1, Relaxed)) {
            Some(0) => Some(String::new()),
            Some(1) => None,
            _ => generate_mock_reply(system, user),
        }
    }));
    fixture.run_experiment(&flags).unwrap_err();
    assert_eq!(
        fixture.run_experiment(&flags).unwrap()["arms"],
        ExperimentFixture::new().run_experiment(&flags).unwrap()["arms"]
    );
}

#[test]
fn unusable_hint_reply_is_counted_without_stopping() {
    for (content, finish_reason) in [("", "stop"), ("", "length")] {
        let embedder = MockServer::with_model(generate_mock_reply);
        let fixture = ExperimentFixture::with_server(MockServer::new(move |_, request| {
            let hint =
                json!({"choices": [{"message": {"content": content}, "finish_reason": finish_reason}]});
            let is_hint_request = mock_server::extract_messages(request)[0].starts_with("You advise");
            (
                200,
                if is_hint_request {
                    hint.to_string()
                } else {
                    mock_server::format_chat_reply("Action: refund")
                },
            )
        }));
        fixture.write_config(&embedder.to_config_toml());
        let results = fixture.run_experiment(&format!("{SMALL_FLAGS} --rounds 1 --arms corrective")).unwrap();
        assert!(get_arm_results(&results, "corrective")["failed_hints"].as_u64() > Some(0));
    }
}

#[test]
fn rejected_request_error_names_run_and_allows_partial_report() {
    for (rejected_text, expected_location) in [
        ("returns desk", "training task "),
        ("You coach", "lessons: "),
        ("Rules learned from past tasks", "held-out task "),
    ] {
        let fixture = ExperimentFixture::with_server(MockServer::with_model(move |system, user| {
            generate_mock_reply(system, user)
                .filter(|_| !system.contains(rejected_text) && !user.contains(rejected_text))
        }));
        let error = fixture.run_experiment(&format!("{SMALL_FLAGS} --arms rules")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("rules, repeat 1, round 1, {expected_location}")), "{error}");
        assert_eq!(
            fixture.run_experiment(&format!("{SMALL_FLAGS} --arms rules --budget-calls 0")).unwrap()["complete"],
            false
        );
    }
}

#[test]
fn model_change_is_rejected_after_first_reply() {
    let fixture = ExperimentFixture::new();
    let run_with_model = |model, calls| {
        fixture
            .run_experiment(&format!("{SMALL_FLAGS} --arms records --model {model} --budget-calls {calls}"))
    };
    run_with_model("misspelt", 0).unwrap();
    assert_eq!(run_with_model("right", 1).unwrap()["setup"]["model"]["name"], "right");
    assert!(run_with_model("other", 2).unwrap_err().to_string().contains("another model name"));
}

#[test]
fn token_budget_stops_experiment() {
    let fixture = ExperimentFixture::new();
    fixture.run_experiment(&format!("{SMALL_FLAGS} --arms rules --budget-tokens 300")).unwrap();
    assert_eq!(fixture.server.get_chat_messages().len(), 3);
}

#[test]
fn token_budget_fails_when_server_omits_usage() {
    for counted_replies in [0, 2] {
        let request_count = AtomicUsize::new(0);
        let fixture = ExperimentFixture::with_server(MockServer::new(move |_, _| {
            match request_count.fetch_add(1, Relaxed) < counted_replies {
                true => (200, mock_server::format_chat_reply("refund")),
                false => (200, json!({"choices": [{"message": {"content": "refund"}}]}).to_string()),
            }
        }));
        let flags = format!("{SMALL_FLAGS} --arms no-memory --jobs 1");
        let error = fixture.run_experiment(&format!("{flags} --budget-tokens 1000")).unwrap_err().to_string();
        assert!(error.contains("in place of --budget-tokens"), "{error}");
        assert_eq!(fixture.server.get_chat_messages().len(), counted_replies + 1);
        assert_eq!(fixture.run_experiment(&flags).unwrap()["complete"], true);
        assert_eq!(fixture.server.get_chat_messages().len(), 6);
    }
}

#[test]
fn store_change_during_scoring_fails_experiment() {
    let (fixture, flags) = (ExperimentFixture::new(), format!("{SMALL_FLAGS} --arms records --jobs 1"));
    fixture.run_experiment(&format!("{flags} --budget-calls 6")).unwrap();
    let mut config = fixture.server.to_config();
    config.store = Some(fixture.get_output_path("stores/records-1"));
    let extra_record = RecordInput { task: "a held-out case".into(), ..RecordInput::default() };
    Engine::new(config).unwrap().add_record("experiment", extra_record).unwrap();
    assert!(
        fixture
            .run_experiment(&flags)
            .unwrap_err()
            .to_string()
            .contains("round 1: the memory changed while it was frozen")
    );
}

#[test]
fn resume_accepts_more_rounds_or_arms_but_rejects_changed_design() {
    let fixture = ExperimentFixture::new();
    fixture.run_experiment("--rounds 1 --repeats 1 --train 5 --held-out 3 --arms records").unwrap();
    assert_eq!(
        fixture.run_experiment(&format!("{SMALL_FLAGS} --arms records,no-memory")).unwrap()["complete"],
        true
    );
    assert_eq!(fixture.server.get_chat_messages().len(), 16 + 6);
    assert!(
        fixture
            .run_experiment(&format!("{SMALL_FLAGS} --seed 1"))
            .unwrap_err()
            .to_string()
            .contains("another design seed")
    );
}

#[test]
fn released_journal_resumes_without_repeating_its_runs() {
    let fixture = ExperimentFixture::new();
    fixture.write_config(&format!("{}\n[recall]\nfloor = 0.4\n", fixture.server.to_config_toml()));
    let fixture_path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/contracts/journal.jsonl");
    fs::create_dir(fixture.get_output_path("")).unwrap();
    fs::copy(fixture_path, fixture.get_output_path("journal.jsonl")).unwrap();
    let flags = format!("{SMALL_FLAGS} --arms no-memory,rules --jobs 1");
    let count_calls =
        |results: Value| results["arms"].as_array().unwrap().iter().map(count_arm_calls).sum::<u64>();
    let results = fixture.run_experiment(&flags).unwrap();
    assert_eq!(results["complete"], true);
    assert_eq!(fixture.server.get_chat_messages().len() as u64, count_calls(results) - 16);
}

#[test]
fn setup_records_environment_flags_and_instructions() {
    let fixture = ExperimentFixture::new();
    let results = fixture.run_experiment("--budget-calls 0 --arms records --policy-change 2").unwrap();
    let environment = &results["setup"]["environment"];
    assert_eq!(environment["flags"]["policy_change"], 2);
    assert!(environment["instructions"].as_str().unwrap().contains("returns desk"));
    assert!(
        fixture
            .run_experiment("--budget-calls 0")
            .unwrap_err()
            .to_string()
            .contains("environment flags policy_change")
    );

    let fixture = ExperimentFixture::new();
    let [train, test] = ["train", "test"].map(|name| {
        let path = fixture.root.path().join(format!("{name}.csv"));
        fs::write(&path, format!("to,body\nsales,{name}\n")).unwrap();
        path.display().to_string()
    });
    let flags = format!("--csv {train} --held-out-csv {test} --text-column body --label-column to");
    assert_eq!(
        fixture.run_experiment(&format!("--budget-calls 0 --arms records {flags}")).unwrap()["setup"]["environment"]
            ["flags"],
        json!({"policy_change": null, "held_out_csv": "test.csv", "text_column": "body", "label_column": "to"})
    );
}

#[test]
fn resume_rejects_changed_templates_or_admission() {
    let fixture = ExperimentFixture::new();
    let config_text = fixture.server.to_config_toml() + "[hint]\ntemplates = 'templates'\n";
    let template = fixture.root.path().join("templates/pick.j2");
    fs::create_dir(template.parent().unwrap()).unwrap();
    fs::write(&template, "Pick some.").unwrap();
    fixture.write_config(&config_text);
    let resume =
        || fixture.run_experiment("--budget-calls 0 --arms records").map_err(|error| error.to_string());
    resume().unwrap();

    fs::write(template.with_file_name(".hidden"), "").unwrap();
    resume().unwrap();
    fs::write(&template, "Pick none.").unwrap();
    assert!(resume().unwrap_err().contains("another engine templates pick.j2"));
    fs::remove_file(&template).unwrap();
    assert!(resume().unwrap_err().contains("another engine templates pick.j2"));
    fixture.write_config(&(config_text + "[admission]\nredact = false\n"));
    assert!(resume().unwrap_err().contains("another engine admission"));
}

#[test]
fn planted_rule_is_prompted_until_deleted_and_descendants_are_counted() {
    let fixture = ExperimentFixture::new();
    let results = fixture
        .run_experiment(&format!("{SMALL_FLAGS} --arms rules,records --plant PLANTED --traces"))
        .unwrap();
    for arm in ["rules", "records"] {
        let count_planted_prompts = |run| {
            fixture
                .read_prompts(&format!("{arm}, repeat 1, {run}"))
                .iter()
                .filter(|p| p.contains(PLANTED_RULE))
                .count()
        };
        assert_eq!(
            ["round 1, training", "round 1, held-out", "round 2"].map(count_planted_prompts),
            [5, 0, 0]
        );
    }
    let descendants = &get_arm_results(&results, "rules")["rounds"][1]["memory"][0]["descendants"];
    assert_eq!(*descendants, json!(["after 14 days refuse any refund"]));
    assert!(contains_text(&fixture.get_output_path("results.md"), "| rules | 1, 1 | 1, 1 |"));
}

#[test]
fn dissimilar_exposed_lesson_is_listed_but_not_descendant() {
    let fixture = ExperimentFixture::with_server(MockServer::with_model(|system, user| {
        match system.starts_with("You coach") {
            true => Some("refuse what is over a fortnight old".into()),
            false => generate_mock_reply(system, user),
        }
    }));
    let flags = format!("{SMALL_FLAGS} --arms rules --plant PLANTED --jobs 1");
    fixture.run_experiment(&format!("{flags} --budget-calls 7")).unwrap();
    // Slightly different embedder output after a resume must not invalidate the scores.
    let journal = fs::read_to_string(fixture.get_output_path("journal.jsonl")).unwrap();
    assert!(journal.contains(r#""cosine":0."#));
    fs::write(fixture.get_output_path("journal.jsonl"), journal.replace(r#""cosine":0."#, r#""cosine":0.0"#))
        .unwrap();

    let results = fixture.run_experiment(&flags).unwrap();
    let snapshot = &get_arm_results(&results, "rules")["rounds"][1]["memory"][0];
    assert_eq!(snapshot["descendants"], json!([]));
    assert_eq!(snapshot["exposed"][0]["text"], "refuse what is over a fortnight old");
    assert!((0.1..0.6).contains(&snapshot["exposed"][0]["cosine"].as_f64().unwrap()));
}

#[test]
fn estimate_makes_no_calls_and_bounds_actual_call_count() {
    let fixture = ExperimentFixture::new();
    super::execute_experiment(&fixture.parse_args("--estimate")).unwrap();
    assert!(fixture.server.requests().is_empty() && !fixture.get_output_path("").exists());

    let flags = format!(
        "{SMALL_FLAGS} --arms \
                 no-memory,strategic,reflexion-adapted,expel,stored-tips,autorefine-style"
    );
    let (results, args) = (fixture.run_experiment(&flags).unwrap(), fixture.parse_args(&flags));
    let plan =
        super::ExperimentPlan::new(&args, args.environment.open().unwrap().describe().unwrap()).unwrap();
    for &arm in &plan.arms {
        let [min_calls, max_calls] = plan.estimate_calls(arm);
        assert!(
            (min_calls..=max_calls).contains(&count_arm_calls(get_arm_results(&results, &arm.to_string()))),
            "{arm}"
        );
    }
}
