//! Text output of `audit`.

use super::{format_count, format_section, push_line};
use crate::{
    audit::{AuditCase, RiskLevel, RuleAdvice, RuleConcern, RuleFinding},
    engine::AuditResponse,
    text,
};

/// Maximum number of opposing cases that are quoted.
const MAX_QUOTED_CASES: usize = 3;
/// Maximum number of record ids listed for, and against, a rule.
const MAX_LISTED_IDS: usize = 12;

pub(crate) fn format_audit(response: &AuditResponse) -> String {
    let rules = &response.rules;
    if rules.is_empty() {
        return "The file holds no rule: no list item, and no sentence that says what to do.\n".to_owned();
    }
    let mut text: String = rules.iter().map(|rule| format_finding(rule) + "\n").collect();
    let [high, medium, low, unknown] =
        [RiskLevel::High, RiskLevel::Medium, RiskLevel::Low, RiskLevel::Unknown]
            .map(|risk| rules.iter().filter(|rule| rule.risk == risk).count());
    push_line!(
        text,
        "{}: {high} of high risk, {medium} medium, {low} low, {unknown} with no evidence.",
        format_count(rules.len(), "rule")
    );
    text
}

fn format_finding(finding: &RuleFinding) -> String {
    let mut text =
        format_section(&format!("Line {}", finding.line), &text::format_single_line(&finding.rule, 300));
    let unmatched: String =
        finding.unmatched.iter().map(|phrase| text::format_single_line(phrase, 120) + "\n").collect();
    text.extend((!unmatched.is_empty()).then(|| format_section("No match", &unmatched)));
    for (heading, runs) in [("Obeyed", finding.obeyed_in), ("Violated", finding.violated_in)] {
        let counts = format!("in {}, of which {} failed", format_count(runs.total, "run"), runs.failed);
        text.extend((runs.total > 0).then(|| format_section(heading, &counts)));
    }
    let risk = match finding.risk {
        RiskLevel::Unknown => {
            return text
                + &format_section("Risk", "unknown, so keep: there is no evidence for or against it");
        }
        RiskLevel::Low => "low",
        RiskLevel::Medium => "medium",
        RiskLevel::High => "high",
    };
    let advice = match finding.advice {
        RuleAdvice::Keep => "keep",
        RuleAdvice::Rewrite => "rewrite",
        RuleAdvice::Delete => "delete",
    };
    let concerns: Vec<_> = finding.concerns.iter().map(|&concern| format_concern(concern, finding)).collect();
    let colon = if concerns.is_empty() { "" } else { ": " };
    text += &format_section("Risk", &format!("{risk}, so {advice}{colon}{}", concerns.join("; ")));
    text += &format_section("For", &format_case_ids(finding.cases_for, &finding.supporting));
    let mut against = format_case_ids(finding.cases_against, &finding.opposing);
    for case in finding.opposing.iter().take(MAX_QUOTED_CASES) {
        against += &format!(
            "\n{}: {}\n  {}: {} ({})",
            case.record,
            text::format_single_line(&case.task, 90),
            if case.obeyed { "obeyed" } else { "violated" },
            case.step,
            if case.is_correction { "a correction" } else { case.outcome.name() }
        );
        against.extend(
            case.correction
                .iter()
                .filter(|_| !case.is_correction)
                .map(|correction| format!("\n  corrected to: {correction}")),
        );
    }
    text += &format_section("Against", &against);
    text.extend(
        finding.rewrite.iter().map(|rewrite| format_section("Rewrite", &format!("{rewrite} (by the model)"))),
    );
    text
}

fn format_concern(concern: RuleConcern, finding: &RuleFinding) -> String {
    let (against, case_count) = (finding.cases_against, finding.cases_for + finding.cases_against);
    match concern {
        RuleConcern::NoEvidence => "there is no evidence".to_owned(),
        RuleConcern::OftenWrong | RuleConcern::HasExceptions => {
            format!("it was wrong in {against} of {}", format_count(case_count, "case"))
        }
        RuleConcern::AbsoluteOnOneCase => "\"always\" or \"never\" rests on one case".to_owned(),
        RuleConcern::OneCase => "it rests on one case".to_owned(),
        RuleConcern::UnverifiedCondition => {
            "its action succeeded, but no record mentions its condition".to_owned()
        }
        RuleConcern::OnlyLaterSupport => {
            let date =
                finding.since.map(|since| since.strftime(" on %Y-%m-%d").to_string()).unwrap_or_default();
            format!("all its support came after it was written{date}")
        }
    }
}

fn format_case_ids(case_count: usize, cases: &[AuditCase]) -> String {
    let ids: Vec<_> = cases.iter().take(MAX_LISTED_IDS).map(|case| case.record.as_str()).collect();
    match case_count {
        0 => "no case".to_owned(),
        _ => format!(
            "{}: {}{}",
            format_count(case_count, "case"),
            ids.join(", "),
            if case_count > MAX_LISTED_IDS { ", …" } else { "" }
        ),
    }
}
