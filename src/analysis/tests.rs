//! Tests of step error detection and run analysis.

use super::*;
use crate::record::Step;

/// Parses steps written as `action => observation`.
pub(crate) fn parse_steps(lines: &[&str]) -> Vec<Step> {
    let parse_step = |line: &&str| match line.split_once(" => ") {
        Some((action, observation)) => Step::with_observation(action, observation),
        None => Step::new(*line),
    };
    lines.iter().map(parse_step).collect()
}

pub(crate) fn build_record(id: &str, task: &str, status: Status, lines: &[&str]) -> Record {
    Record {
        id: id.into(),
        task: task.into(),
        actions: parse_steps(lines),
        outcome: status.into(),
        ..Record::default()
    }
}

fn is_error_line(line: &str) -> bool {
    detect_step_errors(&parse_steps(&[line]))[0]
}

#[test]
fn detect_step_errors_flags_errors_refusals_and_no_effect() {
    for line in [
        "pay(5) => Error: the card has expired",
        "pull lever => Nothing happens.",
        "cargo build =>    Compiling a v0.1.0\nerror[E0432]: unresolved import",
        "python a.py => Traceback (most recent call last):\n  File \"a.py\"",
        "python a.py => KeyError: 'name'",
        "cat notes => cat: notes: No such file or directory",
        "make => building\nProcess completed with exit code 2",
        "curl host => HTTP/1.1 503 Service Unavailable",
        r#"book({}) => {"error": {"code": 7}}"#,
        "Edit a.rs => <tool_error>the file has changed</tool_error>",
        "pytest => 2 failed, 9 passed",
        "find the invoice => invoice not found",
    ] {
        assert!(is_error_line(line), "{line}");
    }
}

#[test]
fn detect_step_errors_ignores_mentions_of_errors() {
    for line in [
        "ls src => error.rs  lib.rs",
        "ls src => error\nmain.rs",
        "ls => invalid_input.txt\nfailed.log",
        "cat build.log => started\nerror: disk full",
        "grep -rn found . => src/a.rs:3: key not found",
        "open article => Error handling is the craft of expecting trouble.",
        "pytest => 9 passed, 0 failed",
        "make => done\nexit code: 0",
        r#"book({}) => {"error": null, "last": {"ok": false}}"#,
        "Could you give me your booking code? => I could not say, the mail was not found",
        "a step with no observation",
    ] {
        assert!(!is_error_line(line), "{line}");
    }
}

#[test]
fn analyze_run_classifies_by_outcome_and_steps() {
    let classify =
        |status, lines: &[&str]| analyze_run(&build_record("a", "ship it", status, lines), &[]).class;
    assert_eq!(classify(Status::Success, &["build => ok", "push => ok"]), RunClass::CleanSuccess);
    assert_eq!(
        classify(Status::Success, &["build => ok", "build => ok", "push => ok"]),
        RunClass::WastefulSuccess
    );
    assert_eq!(
        classify(Status::Success, &["push => Denied", "log in => ok", "push => ok"]),
        RunClass::Recovery
    );
    assert_eq!(classify(Status::Failure, &[]), RunClass::Failure);
    assert_eq!(classify(Status::Unknown, &["build => ok"]), RunClass::Unknown);
}

#[test]
fn analyze_run_flags_loop_but_not_single_revisit() {
    let list_wasted_steps =
        |lines: &[&str]| analyze_run(&build_record("a", "t", Status::Success, lines), &[]).wasted;
    assert_eq!(
        list_wasted_steps(&["left => wall", "right => door", "left => wall", "right => door", "exit => out"]),
        [2, 3]
    );
    assert!(
        list_wasted_steps(&["left => wall", "right => door", "left => wall", "next => 1", "next => 2"])
            .is_empty()
    );
}

#[test]
fn analyze_run_flags_success_much_longer_than_peers() {
    let long_run = ["read a", "read b", "read c", "read d", "read e", "push"];
    let peer = build_record("b", "ship", Status::Success, &["read a", "push"]);
    let analysis = analyze_run(&build_record("a", "ship", Status::Success, &long_run), &[&peer]);
    assert_eq!((analysis.class, analysis.usual_steps), (RunClass::WastefulSuccess, Some(2)));
}

#[test]
fn recovery_spans_error_to_successful_retry() {
    let lines = ["push => Denied", "push => Denied", "log in => ok", "push => done", "tag => ok"];
    let analysis = analyze_run(&build_record("a", "ship", Status::Success, &lines), &[]);
    assert_eq!(analysis.recoveries, [ErrorRecovery { error_step: 0, steps: vec![2, 3] }]);
    assert_eq!(
        analysis.to_string(),
        "class: recovery\nwasted: steps 1-2\nrecovery: from step 1 by steps 3-4"
    );
}

#[test]
fn root_cause_is_divergence_from_correction() {
    let lines = [
        "read the alert => disk full",
        "wipe the cache => gone",
        "restart => Error: no cache",
        "page => sent",
    ];
    let mut failure = build_record("a", "the service is down", Status::Failure, &lines);
    failure.correction = parse_steps(&["rotate the logs", "restart"]);
    let causes = analyze_run(&failure, &[]).causes.unwrap();
    assert_eq!([causes.immediate.step, causes.proximate.step, causes.root.step], [3, 2, 1]);
    assert_eq!(causes.confidence, CauseConfidence::High);
    assert!(causes.root.why.contains("where the correction has `rotate the logs`"), "{}", causes.root.why);
}

#[test]
fn root_cause_finds_skipped_step_from_peer_with_other_entities() {
    let peer = build_record("b", "bake the loaf", Status::Success, &["knead loaf => ok", "bake loaf => ok"]);
    let failure = build_record("a", "bake the bun", Status::Failure, &["bake bun => Nothing happened"]);
    let causes = analyze_run(&failure, &[&peer]).causes.unwrap();
    assert!(causes.root.why.contains("before any step like `knead loaf` in record b"), "{}", causes.root.why);
    assert_eq!(causes.compared_with.as_deref(), Some("b"));
}

fn find_root_cause(task: &str, lines: &[&str], peers: &[&Record]) -> (usize, CauseConfidence) {
    let causes = analyze_run(&build_record("run", task, Status::Failure, lines), peers).causes.unwrap();
    (causes.root.step, causes.confidence)
}

#[test]
fn root_cause_among_several_unconfirmed_changes_is_undetermined() {
    let lines = ["get_user(u-1001) => ok", "close(A1001) => ok", "close(A1002) => ok"];
    let other_case =
        build_record("b", "close one", Status::Success, &["get_user(u-2002) => ok", "close(A7007) => ok"]);
    assert_eq!(find_root_cause("close it", &lines, &[&other_case]), (1, CauseConfidence::Low));
    assert_eq!(find_root_cause("close it", &lines[..2], &[&other_case]), (1, CauseConfidence::Medium));
    let output = analyze_run(&build_record("a", "t", Status::Failure, &lines), &[]).to_string();
    assert!(output.contains("root cause: undetermined") && output.ends_with("low"), "{output}");
}

#[test]
fn success_of_the_same_case_confirms_identical_changes() {
    let lines = ["get_user(u-1001) => ok", "close(A1001) => ok", "close(A1002) => ok"];
    let same_case = build_record("b", "close my account", Status::Success, &lines[..2]);
    assert_eq!(find_root_cause("close it", &lines, &[&same_case]), (2, CauseConfidence::Medium));
}

#[test]
fn unconfirmed_choice_precedes_the_error_that_it_causes() {
    let lines =
        ["search mugs => M1001, M1002", "select M1002 => sizes: small", "select large => Invalid size"];
    assert_eq!(find_root_cause("buy a large mug", &lines, &[]), (1, CauseConfidence::Low));
}

#[test]
fn run_without_suspect_step_stopped_too_early() {
    let peer = build_record("b", "bake the loaf", Status::Success, &["knead loaf => ok", "bake loaf => ok"]);
    let lines = ["knead bun => ok", "look around => an oven"];
    assert_eq!(find_root_cause("bake the bun", &lines, &[&peer]), (1, CauseConfidence::Medium));
    assert_eq!(find_root_cause("bake the bun", &lines, &[]), (1, CauseConfidence::Low));
}

#[test]
fn stated_reason_selects_among_suspect_steps() {
    let mut failure = build_record("a", "t", Status::Failure, &["charge A1001 => ok", "ship A1001 => ok"]);
    failure.outcome.reason = Some("we do not ship abroad".into());
    let causes = analyze_run(&failure, &[]).causes.unwrap();
    assert_eq!((causes.root.step, causes.confidence), (1, CauseConfidence::High));
}

#[test]
fn model_verdict_needs_an_existing_step() {
    let parse_verdict =
        |reply| ModelRootCause::parse_reply(reply, 3).map(|cause| (cause.step, cause.confidence));
    assert_eq!(
        parse_verdict("Text.\n**Verdict:** Step 3, confidence High"),
        Some((2, CauseConfidence::High))
    );
    assert_eq!(parse_verdict("Verdict: step 1"), Some((0, CauseConfidence::Low)));
    for reply in
        ["Verdict: step 4, high", "Verdict: step 0", "Verdict: step 1\nVerdict: undetermined", "step 1"]
    {
        assert_eq!(parse_verdict(reply), None, "{reply}");
    }
}

#[test]
fn analysis_display_escapes_control_codes_and_labels_self_judged() {
    let mut failure = build_record("a", "t", Status::Failure, &["run \x1b[2J => Error: é"]);
    failure.outcome.source = OutcomeSource::SelfJudged;
    let output = analyze_run(&failure, &[]).to_string();
    assert!(output.starts_with("class: failure (self-judged)") && !output.contains('\x1b'), "{output}");
}
