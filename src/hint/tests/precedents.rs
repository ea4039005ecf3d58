//! Tests of precedents, and of how steps are adapted to the current task.

use super::*;
use crate::record::Step;

fn get_precedent_actions(evidence: &HintEvidence) -> Vec<String> {
    evidence.get_precedent().unwrap().steps.into_iter().map(|step| step.action).collect()
}

#[test]
fn precedent_for_same_task_keeps_every_program_line() {
    let lines = ["def f():", "    if x:", "        go()", "        go()", "\treturn 1"];
    let passed =
        Record { actions: lines.map(Step::new).into(), ..build_record("p", "Write f", Success, &[]) };
    assert_eq!(get_precedent_actions(&build_evidence("Write f", [passed])), lines);
}

#[test]
fn uncertain_match_is_never_the_precedent() {
    let mut evidence = build_evidence("t", [exchange_success(), refusal_success()]);
    evidence.loose_matches.push("case-1".into());
    assert_eq!(evidence.get_precedent().unwrap().record, "case-2");
    evidence.loose_matches.push("case-2".into());
    assert_eq!(evidence.get_precedent(), None);
}

#[test]
fn precedent_substitutes_only_unambiguous_identifiers() {
    let get_first_action =
        |task| get_precedent_actions(&build_evidence(task, [exchange_success()])).remove(0);
    assert_eq!(get_first_action("Order 77123 hums"), "look up order 77123");
    assert_eq!(get_first_action("Order 77123 or order 77124 hums"), "look up order <number>");
    assert_eq!(get_first_action("It hums; my postcode is 90210"), "look up order <number>");
    assert_eq!(get_first_action(&exchange_success().task), "look up order 41001");
}

#[test]
fn precedent_masks_names_and_amounts_of_other_customers() {
    let reply = "Dear Mona Reyes, we have sent $48 for ZX81QP.";
    let evidence = build_evidence(
        "Where is my money?",
        [build_record("a", "This is Mona Reyes about ZX81QP", Success, &[reply])],
    );
    assert_eq!(get_precedent_actions(&evidence), ["Dear <…>, we have sent $<n> for <id>."]);
}

#[test]
fn precedent_masks_observed_code_shared_by_all_runs() {
    let run = |id| {
        build_record(id, id, Success, &["ask for the code => It is QWERTZ", r#"cancel({"code":"QWERTZ"})"#])
    };
    assert_eq!(
        get_precedent_actions(&build_evidence("t", ["a", "b", "c"].map(run)))[1],
        r#"cancel({"code":"<…>"})"#
    );
}

#[test]
fn precedent_keeps_versions_settings_and_shared_codes() {
    let lines = ["npm install react@16", "set HEAP=4096", "hand to desk 12"];
    assert_eq!(
        get_precedent_actions(&build_evidence("t", [build_record("a", "fix it", Success, &lines)])),
        lines
    );
    let build_queue_record = |id| build_record(id, id, Success, &["send to queue 47110"]);
    assert_eq!(
        get_precedent_actions(&build_evidence("t", ["a", "b", "c"].map(build_queue_record))),
        ["send to queue 47110"]
    );
}
