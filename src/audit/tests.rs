//! Tests of rule extraction and rule auditing.

use super::*;
use crate::{
    analysis::tests::{build_record, parse_steps},
    record::{
        OutcomeSource,
        Status::{Failure, Success},
        time,
    },
};

const REFUSAL_ACTION: &str = "refuse: outside the 14-day window";

fn build_support_records() -> Vec<Record> {
    let mut records = Vec::new();
    for product in ["lamp", "fan", "radio", "clock"] {
        let exchange = ["ask for a video of the fault", "exchange under warranty"];
        records.push(build_record(
            &format!("mind-{product}"),
            &format!("No longer wants the {product}"),
            Success,
            &[REFUSAL_ACTION],
        ));
        records.push(build_record(
            &format!("fixed-{product}"),
            &format!("The {product} is dead"),
            Success,
            &exchange,
        ));
        let refused = build_record(
            &format!("defect-{product}"),
            &format!("The {product} hums"),
            Failure,
            &[REFUSAL_ACTION],
        );
        records.extend((product.len() < 5).then(|| Record { correction: parse_steps(&exchange), ..refused }));
    }
    records
}

pub(super) fn audit_first_rule(markdown: &str, records: &[Record], since: Option<Timestamp>) -> RuleFinding {
    let audit = RuleAudit::collect_evidence(extract_rules(markdown), &|visit_record| {
        records.iter().for_each(visit_record);
        Ok(())
    });
    audit.unwrap().into_findings(&|_| since).remove(0)
}

fn get_rating(markdown: &str, records: &[Record]) -> (RiskLevel, RuleAdvice, usize, usize) {
    let finding = audit_first_rule(markdown, records, None);
    (finding.risk, finding.advice, finding.cases_for, finding.cases_against)
}

#[test]
fn double_negative_rule_requires_its_action() {
    let expected = get_rating("- Ask for a video of the fault.", &build_support_records());
    assert!(expected.2 > 0 && expected.3 == 0);
    for prefix in ["- Don't forget to", "- Never hesitate to", "Never:\n- fail to"] {
        assert_eq!(
            get_rating(&format!("{prefix} ask for a video of the fault."), &build_support_records()),
            expected,
            "{prefix}"
        );
    }
}

#[test]
fn extract_rules_reads_lists_prose_and_headings_and_skips_code() {
    let markdown = "---\nname: Always skip this\n---\n# Project notes\n\nThis is a shop. Keep replies\nshort. It was fun.\n\n\
        ## Never guess an id\n\n1. **Check** the `order`\n   - ask twice\n\nTest with:\n\n```sh\n# all\nmake test\n- never a rule\n```\n\n\
        <!-- Always hidden -->\n\n| a | b |\n|---|---|\n| Never | here |\n\nNever:\n* push to main\n* `src/`: the sources\n";
    let actual: Vec<_> = extract_rules(markdown).into_iter().map(|rule| (rule.line, rule.text)).collect();
    let expected = [
        (6, "Keep replies short."),
        (9, "Never guess an id"),
        (11, "Check the `order`"),
        (12, "ask twice"),
        (14, "Test with: `make test`"),
        (29, "push to main"),
    ];
    assert_eq!(actual, expected.map(|(line, text)| (line, text.to_owned())));
}

#[test]
fn rule_opposed_by_corrections_is_high_risk_in_any_wording() {
    for rule in [
        "Refuse refunds after 14 days",
        "- Always refuse returns after 14 days, no exceptions.",
        "Never refund after 14 days.",
        "Do not accept returns older than 14 days",
        "- Returns: reject any request outside the 14-day window",
        "- Refunds are only allowed within 14 days",
        "If it was bought over 14 days ago, deny the refund.",
        "## Never\n- refund after 14 days",
    ] {
        assert_eq!(
            get_rating(rule, &build_support_records()),
            (RiskLevel::High, RuleAdvice::Rewrite, 4, 2),
            "{rule}"
        );
    }
    let cited = audit_first_rule("Refuse refunds after 14 days", &build_support_records(), None).opposing;
    assert!(cited.iter().all(|case| case.record.starts_with("defect-")));
}

#[test]
fn supported_rule_is_kept_and_unmatched_rule_reports_no_evidence() {
    let rule = "Always ask for a video of the fault before exchanging.";
    assert_eq!(get_rating(rule, &build_support_records()), (RiskLevel::Low, RuleAdvice::Keep, 6, 0));
    assert_eq!(
        audit_first_rule("Indent with tabs.", &build_support_records(), None).concerns,
        [RuleConcern::NoEvidence]
    );
}

#[test]
fn verbatim_match_does_not_exclude_other_compliant_steps() {
    let mut records = build_support_records();
    records.push(build_record(
        "wordy",
        "The drill stalls",
        Success,
        &["exchange the faulty item under warranty"],
    ));
    assert_eq!(
        get_rating("Exchange faulty items under warranty", &records),
        (RiskLevel::Low, RuleAdvice::Keep, 7, 0)
    );
}

#[test]
fn condition_or_exception_excludes_inapplicable_cases() {
    for rule in [
        "Refuse after 14 days unless it is under warranty",
        "If the buyer no longer wants after 14 days, refuse",
    ] {
        assert_eq!(
            get_rating(rule, &build_support_records()),
            (RiskLevel::Low, RuleAdvice::Keep, 4, 0),
            "{rule}"
        );
    }
}

#[test]
fn duplicates_count_as_one_case_and_absolute_rule_is_flagged() {
    let duplicates = [1, 2, 3]
        .map(|n| build_record(&n.to_string(), &format!("job {n} failed"), Success, &["clear the cache"]));
    assert_eq!(
        audit_first_rule("Always clear the cache", &duplicates, None).concerns,
        [RuleConcern::AbsoluteOnOneCase]
    );
    assert_eq!(get_rating("Clear the cache", &duplicates), (RiskLevel::Medium, RuleAdvice::Keep, 1, 0));
}

#[test]
fn prohibition_is_supported_by_failed_and_opposed_by_successful_violations() {
    let build_runs =
        |status| ["build", "lint"].map(|job| build_record(job, job, status, &["npm install --force"]));
    assert_eq!(
        get_rating("Never run `npm install --force`", &build_runs(Failure)),
        (RiskLevel::Low, RuleAdvice::Keep, 2, 0)
    );
    assert_eq!(
        get_rating("Never run `npm install --force`", &build_runs(Success)),
        (RiskLevel::High, RuleAdvice::Rewrite, 0, 2)
    );
    assert_eq!(
        get_rating("Always run `npm install --force`", &build_runs(Failure)),
        (RiskLevel::High, RuleAdvice::Delete, 0, 2)
    );
    let safe_records =
        [build_record("a", "push", Success, &["git push --force-with-lease", "git commit -m x"])];
    for prohibition in ["Never use `git push --force`", "Never run `git commit -a`"] {
        assert_eq!(get_rating(prohibition, &safe_records).0, RiskLevel::Unknown, "{prohibition}");
    }
    assert_eq!(get_rating("Never run `npm install --global`", &build_runs(Success)).0, RiskLevel::Unknown);
}

#[test]
fn rule_with_only_later_support_reports_concern() {
    let parse_date = |date| time::parse_timestamp(date).ok();
    let records: Vec<_> = build_support_records()
        .into_iter()
        .map(|record| Record { at: parse_date("2026-05-01").unwrap(), ..record })
        .collect();
    assert_eq!(
        audit_first_rule("Ask for a video", &records, parse_date("2026-04-01")).concerns,
        [RuleConcern::OnlyLaterSupport]
    );
    assert_eq!(audit_first_rule("Ask for a video", &records, parse_date("2026-06-01")).concerns, []);
}

#[test]
fn audit_ignores_self_judged_and_retracted_records() {
    let mut records = ["a", "b"].map(|id| build_record(id, id, Success, &["clear the cache"]));
    (records[0].retracted, records[1].outcome.source) = (true, OutcomeSource::SelfJudged);
    assert_eq!(get_rating("Clear the cache", &records).0, RiskLevel::Unknown);
}
