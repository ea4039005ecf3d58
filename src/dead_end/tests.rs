//! Tests of dead-end detection.

use super::*;
use crate::{
    analysis::tests::{build_record, parse_steps},
    record::{
        OutcomeSource,
        Status::{Failure, Success},
        time,
    },
};

const TASK: &str = "the kettle leaks";
const REFUSE_ACTION: &str = "refuse: outside the 14-day window";

/// Evaluates `action` against `records`, which are pairs of match score and record in insertion order.
fn evaluate_with_records(
    task: &Record,
    previous_steps: Option<&[&str]>,
    action: &str,
    records: &[(f32, &Record)],
) -> DeadEndDecision {
    let to_similar_record = |(&(match_score, record), number): (&(f32, &Record), u64)| SimilarRecord {
        record: Arc::new(record.clone()),
        number,
        match_score,
        is_future_dated: false,
    };
    let similar_records: Vec<_> = records.iter().zip(0..).map(to_similar_record).collect();
    let successes = similar_records.iter().filter(|similar| similar.record.get_successful_steps().is_some());
    let precedent =
        successes.max_by(|a, b| a.match_score.total_cmp(&b.match_score)).map(|similar| &*similar.record);
    evaluate_action(
        &ActionQuery { task, steps: previous_steps.map(parse_steps).as_deref(), action },
        &similar_records,
        precedent,
    )
}

fn build_task(text: &str) -> Record {
    Record { task: text.into(), ..Record::default() }
}

fn is_dead_end(action: &str, records: &[(f32, &Record)]) -> bool {
    evaluate_with_records(&build_task(TASK), None, action, records).evidence.is_some()
}

fn build_refusal_record() -> Record {
    build_record(
        "f",
        "the speaker crackles",
        Failure,
        &["greet the customer", "look up order 48213", REFUSE_ACTION],
    )
}

#[test]
fn blamed_step_of_similar_run_is_dead_end_and_other_steps_are_not() {
    let records = [(0.6, &build_refusal_record())];
    assert!(is_dead_end(REFUSE_ACTION, &records));
    assert!(is_dead_end("Refuse the refund - outside the 14 day window.", &records));
    for action in [
        "greet the customer",
        "look up order 48213",
        "refuse: outside the 30-day window",
        "do not refuse: outside the 14-day window",
    ] {
        assert!(!is_dead_end(action, &records), "{action}");
    }
}

#[test]
fn step_that_succeeded_on_more_similar_task_is_not_dead_end() {
    let success = build_record("s", "no longer wants the kettle", Success, &[REFUSE_ACTION]);
    assert!(!is_dead_end(REFUSE_ACTION, &[(0.7, &success), (0.5, &build_refusal_record())]));
    assert!(is_dead_end(REFUSE_ACTION, &[(0.7, &build_refusal_record()), (0.5, &success)]));
}

#[test]
fn correction_clears_retained_steps_and_provides_alternative() {
    let failure = Record {
        correction: parse_steps(&["bump the version", "npm ci"]),
        ..build_record("f", "the build fails", Failure, &["delete the lock file", "npm ci"])
    };
    assert!(!is_dead_end("npm ci", &[(0.6, &failure)]));
    let evidence = evaluate_with_records(&build_task(TASK), None, "delete the lock file", &[(0.6, &failure)])
        .evidence
        .unwrap();
    assert_eq!(evidence.instead.unwrap().steps, ["bump the version", "npm ci"]);
}

#[test]
fn outcome_reason_selects_blamed_step() {
    let mut failure = build_record("f", TASK, Failure, &[REFUSE_ACTION, "close the ticket"]);
    failure.outcome.reason = Some("we may not refuse a defect".into());
    assert!(is_dead_end(REFUSE_ACTION, &[(1.0, &failure)]));
    assert!(!is_dead_end("close the ticket", &[(1.0, &failure)]));
}

#[test]
fn run_with_partial_credit_blames_no_step() {
    let mut failure = build_refusal_record();
    failure.outcome.score = Some(0.5);
    assert!(!is_dead_end(REFUSE_ACTION, &[(0.9, &failure)]));
}

#[test]
fn step_error_is_reported_with_count_and_recovery() {
    let failed_step = "npm install => npm ERR! code ERESOLVE";
    let run = build_record(
        "s",
        "fix the build",
        Success,
        &[failed_step, failed_step, "npm install --legacy-peer-deps => added 12"],
    );
    let evidence =
        evaluate_with_records(&build_task(TASK), None, "npm  install", &[(0.6, &run)]).evidence.unwrap();
    assert_eq!((evidence.times, evidence.observation.as_deref()), (2, Some("npm ERR! code ERESOLVE")));
    assert_eq!(evidence.instead.unwrap().steps, ["npm install --legacy-peer-deps"]);
    assert!(!is_dead_end("npm install --legacy-peer-deps", &[(0.6, &run)]));
}

#[test]
fn step_error_on_one_id_does_not_apply_to_another() {
    let run = build_record("f", TASK, Failure, &["look up order 48213 => Error: not found"]);
    assert!(is_dead_end("look up order 48213", &[(1.0, &run)]));
    assert!(!is_dead_end("look up order 51877", &[(1.0, &run)]));
}

#[test]
fn previous_steps_identify_premature_step() {
    let lines = ["cd app => ok", "deploy => Error: not logged in", "login => ok", "deploy => done"];
    let run = build_record("s", TASK, Success, &lines);
    let evaluate_after = |previous_steps| {
        evaluate_with_records(&build_task(TASK), previous_steps, "deploy", &[(1.0, &run)]).evidence
    };
    assert_eq!(evaluate_after(Some(&["cd app"])).unwrap().instead.unwrap().steps, ["login", "deploy"]);
    assert!(evaluate_after(Some(&["cd app", "login"])).is_none() && evaluate_after(None).is_none());
}

#[test]
fn single_late_error_in_step_used_by_similar_successes_is_not_dead_end() {
    let failure =
        build_record("f", TASK, Failure, &["ls => a", "pwd => b", "ship kettle => Error: not packed"]);
    let success = build_record("s", "the lamp flickers", Success, &["pack lamp => ok", "ship lamp => sent"]);
    assert!(is_dead_end("ship kettle", &[(1.0, &failure)]));
    assert!(!is_dead_end("ship kettle", &[(0.5, &success), (1.0, &failure)]));
    assert!(is_dead_end("ship kettle", &[(0.5, &success), (1.0, &failure), (1.0, &failure)]));
}

#[test]
fn dead_end_expires_after_later_success_but_not_earlier_success() {
    for line in [REFUSE_ACTION, "refuse: outside the 14-day window => Error: not allowed"] {
        let (failure, success) =
            (build_record("f", TASK, Failure, &[line]), build_record("s", TASK, Success, &[REFUSE_ACTION]));
        let expired = evaluate_with_records(
            &build_task(TASK),
            None,
            REFUSE_ACTION,
            &[(1.0, &failure), (1.0, &success)],
        )
        .expired;
        assert_eq!(expired, [ExpiredFailure { record: "f".into(), why: ExpiryReason::LaterSuccess }]);
        assert!(is_dead_end(REFUSE_ACTION, &[(1.0, &success), (1.0, &failure)]));
    }
}

#[test]
fn dead_end_expires_at_retry_date_and_under_other_conditions() {
    let mut failure = build_refusal_record();
    failure.outcome.retry_after = time::parse_timestamp("2026-06-01").ok();
    failure.conditions.insert("policy".into(), "3".into());
    let get_expiry_reason = |at: &str, key: &str, value: &str| {
        let conditions = [(key.to_owned(), value.to_owned())].into();
        let task = Record { at: time::parse_timestamp(at).unwrap(), conditions, ..build_task(TASK) };
        let decision = evaluate_with_records(&task, None, REFUSE_ACTION, &[(0.6, &failure)]);
        assert_eq!(decision.evidence.is_some(), decision.expired.is_empty());
        decision.expired.first().map(|expired| expired.why)
    };
    assert_eq!(get_expiry_reason("2026-05-31", "policy", "3"), None);
    assert_eq!(get_expiry_reason("2026-05-31", "region", "eu"), None);
    assert_eq!(get_expiry_reason("2026-06-01", "policy", "3"), Some(ExpiryReason::RetryAfter));
    assert_eq!(get_expiry_reason("2026-05-31", "policy", "4"), Some(ExpiryReason::OtherConditions));
}

#[test]
fn self_judged_and_retracted_records_create_no_dead_end() {
    let mut self_judged = build_record("f", TASK, Failure, &["pay => Error: declined", REFUSE_ACTION]);
    let retracted = Record { retracted: true, ..self_judged.clone() };
    self_judged.outcome.source = OutcomeSource::SelfJudged;
    for action in ["pay", REFUSE_ACTION] {
        assert!(!is_dead_end(action, &[(1.0, &self_judged), (1.0, &retracted)]));
    }
}

#[test]
fn dead_end_expires_after_success_on_paraphrased_task() {
    let failure = build_record("f", TASK, Failure, &[REFUSE_ACTION]);
    for (paraphrase, match_score, is_still_dead_end) in
        [("The kettle leaks.", 0.7, false), ("my kettle is leaking", 0.9, false), ("it is ugly", 0.7, true)]
    {
        let success = build_record("s", paraphrase, Success, &[REFUSE_ACTION]);
        assert_eq!(
            is_dead_end(REFUSE_ACTION, &[(1.0, &failure), (match_score, &success)]),
            is_still_dead_end,
            "{paraphrase}"
        );
    }
}

#[test]
fn path_with_different_root_is_different_step() {
    let failure = build_record("f", TASK, Failure, &["rm -rf /build"]);
    assert!(
        is_dead_end("rm -rf /build", &[(1.0, &failure)])
            && !is_dead_end("rm -rf ./build", &[(1.0, &failure)])
    );
}

#[test]
fn one_failure_after_a_success_streak_is_no_dead_end_but_a_second_is() {
    for failed_step in ["make deps", "make deps => Error: connection reset"] {
        let (success, failure) = (
            build_record("s", TASK, Success, &["make deps"]),
            build_record("f", TASK, Failure, &[failed_step]),
        );
        let evaluate_history = |history: &str| {
            let records =
                history.chars().map(|symbol| (1.0, if symbol == 'S' { &success } else { &failure }));
            evaluate_with_records(&build_task(TASK), None, "make deps", &Vec::from_iter(records))
        };
        for history in ["SSF", "SSSSSF", "FSSF", "SSFSSF"] {
            let DeadEndDecision { evidence, expired, .. } = evaluate_history(history);
            assert!(evidence.is_none() && expired[0].why == ExpiryReason::IsolatedFailure, "{history}");
        }
        for history in ["SF", "SSSSSFF", "SFSFSF"] {
            assert!(evaluate_history(history).evidence.is_some(), "{history}");
        }
    }
}

#[test]
fn one_explained_failure_after_a_success_streak_is_a_dead_end() {
    let (success, failure) = (
        build_record("s", TASK, Success, &[REFUSE_ACTION]),
        build_record("f", TASK, Failure, &[REFUSE_ACTION]),
    );
    let corrected = Record { correction: parse_steps(&["exchange it"]), ..failure.clone() };
    let mut with_reason = failure;
    with_reason.outcome.reason = Some("the policy has changed".into());
    for failure in [corrected, with_reason] {
        assert!(is_dead_end(
            REFUSE_ACTION,
            &[(1.0, &success), (1.0, &success), (1.0, &success), (1.0, &failure)]
        ));
    }
}

#[test]
fn success_streak_on_other_tasks_or_after_other_steps_does_not_excuse_a_failure() {
    let (success, failure) = (
        build_record("s", "the lamp flickers", Success, &[REFUSE_ACTION]),
        build_record("f", TASK, Failure, &[REFUSE_ACTION]),
    );
    assert!(is_dead_end(
        REFUSE_ACTION,
        &[(0.7, &success), (0.7, &success), (0.7, &success), (1.0, &failure)]
    ));

    let success = build_record("s", TASK, Success, &["login => ok", "deploy => done"]);
    let failure = build_record("f", TASK, Failure, &["build => ok", "deploy => Error: not logged in"]);
    let records = [(1.0, &success), (1.0, &success), (1.0, &failure)];
    assert!(
        evaluate_with_records(&build_task(TASK), Some(&["build"]), "deploy", &records).evidence.is_some()
    );
}
