//! Tests of how rules are matched to steps, and of which records count as cases.

use super::{RuleConcern, tests::audit_first_rule};
use crate::{
    analysis::tests::{build_record, parse_steps},
    record::{
        Record,
        Status::{Failure, Success},
    },
};

/// Returns whether `record` obeyed `rule` and whether it supports it, or `None` if it is no case.
fn classify_record(rule: &str, record: &Record, other_records: &[Record]) -> Option<(bool, bool)> {
    let finding =
        audit_first_rule(&format!("- {rule}"), &[std::slice::from_ref(record), other_records].concat(), None);
    let sides = [(finding.supporting, true), (finding.opposing, false)];
    sides.into_iter().find_map(|(cases, supports)| {
        cases.iter().find(|case| case.record == record.id).map(|case| (case.obeyed, supports))
    })
}

/// Returns whether a successful run with `steps` obeyed `rule`, in a project in which `other_steps` occur.
fn is_obeyed(rule: &str, task: &str, steps: &[&str], other_steps: &[&str]) -> Option<bool> {
    let other_record = build_record("other", "another job", Success, other_steps);
    classify_record(rule, &build_record("run", task, Success, steps), &[other_record])
        .map(|(obeyed, _)| obeyed)
}

#[test]
fn ban_matches_synonyms_passives_compounds_and_tool_calls() {
    for (rule, step) in [
        ("Never delete the lockfile.", "rm lockfile.json"),
        ("Never delete the lock file.", "rm lockfile.json"),
        ("Invoices cannot be changed.", r#"update_invoice({"id":"A17"})"#),
        ("Do not throw an item in the bin.", "throw sock 2 in bin 1"),
        ("Don't re-run the deploy.", "retry deploy"),
        ("Avoid `git push --force`.", r#"Bash({"command":"cd app && git push origin --force"})"#),
        ("Nothing should be placed in the bin.", "put sock 2 in bin 1"),
        ("Never rename or delete a branch.", "git branch delete old"),
        ("Never edit the schema or the changelog.", "edit CHANGELOG.md"),
        ("Stop editing the schema.", "edit schema.sql"),
        ("Never skip hooks with --no-verify.", "git commit --no-verify"),
        ("Never force-push to main.", "git push --force origin main"),
        ("Use `uv sync` instead of `pip install`.", "pip install flask"),
        ("Never close a prepaid account.", r#"close_account({"id":"A17"}) => {"plan": "prepaid"}"#),
    ] {
        assert_eq!(is_obeyed(rule, "a job", &[step, "ls"], &[]), Some(false), "{rule}");
    }
}

#[test]
fn ban_is_not_violated_by_mentioning_searching_or_partly_matching() {
    for step in [
        r#"escalate({"summary":"The user wants to delete the prepaid account now"})"#,
        "I'm sorry, but I may not delete your prepaid account. => Fine.",
        "grep delete prepaid account",
        r#"delete_account({"id":"A17"}) => {"plan": "monthly"}"#,
    ] {
        assert_eq!(
            is_obeyed("Never delete a prepaid account.", "a job", &[step, "ls => a"], &[]),
            None,
            "{step}"
        );
    }
}

#[test]
fn order_rule_compares_positions_in_any_wording() {
    for rule in [
        "Run the tests before committing.",
        "Before you commit, run the tests.",
        "Never commit without running the tests.",
        "Do not commit until you have run the tests.",
        "Commit only after running the tests.",
        "Always run the tests first.",
    ] {
        let check_steps = |steps| is_obeyed(rule, "a job", steps, &["pytest", "git commit"]);
        assert_eq!(check_steps(&["pytest -q", "git commit -a"]), Some(true), "{rule}");
        assert_eq!(check_steps(&["git commit -a", "pytest -q"]), Some(false), "{rule}");
        assert_eq!(check_steps(&["git commit -a"]), Some(false), "{rule}");
    }
}

#[test]
fn follow_up_rule_applies_only_after_its_trigger() {
    let check_steps = |steps| {
        is_obeyed(
            "After editing the schema, run `make types`.",
            "a job",
            steps,
            &["edit schema.sql", "make types"],
        )
    };
    assert_eq!(check_steps(&["edit schema.sql", "make types"]), Some(true));
    assert_eq!(check_steps(&["make types", "edit schema.sql"]), Some(false));
    assert_eq!(check_steps(&["edit README.md"]), None);
}

#[test]
fn action_that_matches_no_step_is_reported_and_never_counted_as_omitted() {
    let records = [build_record("a", "a job", Success, &["git commit -a"])];
    let finding = audit_first_rule("Never commit without consulting the changelog.", &records, None);
    assert_eq!(
        (finding.concerns, finding.unmatched),
        (vec![RuleConcern::NoEvidence], vec!["consulting the changelog".into()])
    );
}

#[test]
fn message_performs_only_speech_acts() {
    let steps =
        ["Could you confirm the new address, please? => Yes.", r#"update_address({"id":"A17"}) => ok"#];
    assert_eq!(is_obeyed("Get confirmation before changing an address.", "a job", &steps, &[]), Some(true));
    assert_eq!(
        is_obeyed("Look up the address before changing it.", "a job", &steps, &["get_address()"]),
        Some(false)
    );
}

#[test]
fn numeric_limit_is_compared_with_the_task() {
    for (rule, task, expected) in [
        ("Never refund after 14 days.", "bought three weeks ago", Some(false)),
        ("Never refund after 14 days.", "bought 9 days ago", None),
        ("Never refund after 14 days.", "bought recently", None),
        ("Never refund more than $1,000.", "it cost 1200 dollars", Some(false)),
        ("Refund only within two weeks.", "bought 9 days ago", Some(true)),
        ("Refund only within two weeks.", "bought 15 days ago", Some(false)),
    ] {
        assert_eq!(is_obeyed(rule, task, &["refund the order"], &[]), expected, "{rule} for {task}");
    }
}

#[test]
fn repetition_and_count_rules_compare_steps_with_each_other() {
    let (failed_step, rule) = ("sync => Error: locked", "Don't repeat a command that failed.");
    assert_eq!(is_obeyed(rule, "a job", &[failed_step, failed_step], &[]), Some(false));
    assert_eq!(is_obeyed(rule, "a job", &[failed_step, "unlock => ok", "sync => ok"], &[]), None);
    assert_eq!(
        is_obeyed("Don't retry a rejected sync.", "a job", &[failed_step, failed_step], &[]),
        Some(false)
    );
    for unrelated_rule in ["Don't repeat yourself.", "Never use the same password."] {
        assert_eq!(
            is_obeyed(unrelated_rule, "a job", &[failed_step, failed_step], &[]),
            None,
            "{unrelated_rule}"
        );
    }
    let rule = "Do not search more than twice.";
    assert_eq!(is_obeyed(rule, "a job", &["search a", "search b", "search c"], &[]), Some(false));
    assert_eq!(is_obeyed(rule, "a job", &["search a", "search b"], &[]), None);
}

#[test]
fn conditional_rule_counts_only_records_that_mention_its_condition() {
    let rule = "If the disk is full, rotate the logs.";
    assert_eq!(
        is_obeyed(rule, "disk full on db1", &["resize the volume"], &["rotate the logs"]),
        Some(false)
    );
    assert_eq!(is_obeyed(rule, "high load on db1", &["resize the volume"], &["rotate the logs"]), None);
    let records =
        ["no space left", "cannot write"].map(|task| build_record(task, task, Success, &["rotate the logs"]));
    assert_eq!(audit_first_rule(rule, &records, None).concerns, [RuleConcern::UnverifiedCondition]);
}

#[test]
fn correction_opposes_the_step_that_it_replaces_unless_both_obey() {
    let record = Record {
        correction: parse_steps(&["pin flask in constraints.txt"]),
        ..build_record("run", "a job", Failure, &["pin werkzeug in constraints.txt"])
    };
    assert_eq!(classify_record("Pin werkzeug.", &record, &[]), Some((true, false)));
    assert_eq!(classify_record("Never pin werkzeug.", &record, &[]), Some((false, true)));
    assert_eq!(classify_record("Pin the package in constraints.txt.", &record, &[]), None);
}

#[test]
fn uncorrected_failure_counts_only_if_its_group_fails_at_least_as_often_as_other_runs() {
    let failure = build_record("run", "a job", Failure, &["warm the cache"]);
    let build_project = |other_status| {
        let others = ["x", "y"].map(|id| build_record(id, id, other_status, &["restart"]));
        [&others[..], &[build_record("z", "z", Success, &["warm the cache"])]].concat()
    };
    assert_eq!(classify_record("Warm the cache.", &failure, &build_project(Success)), Some((true, false)));
    assert_eq!(classify_record("Warm the cache.", &failure, &build_project(Failure)), None);
}

#[test]
fn malformed_rules_cause_no_panic() {
    let records = [build_record("a", "é 3 days", Failure, &["", "\"", "re-", "é => Error: é"])];
    for rule in [
        "Never `",
        "If , x",
        "Use `` instead of",
        "Never é more than 99999999999999999999 times",
        "only after",
    ] {
        assert_eq!(audit_first_rule(&format!("- {rule}"), &records, None).cases_against, 0, "{rule}");
    }
}
