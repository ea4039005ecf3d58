//! Rates the risk of a rule from its supporting and opposing cases.

use jiff::Timestamp;
use serde::Serialize;

use super::{AuditCase, parse::ParsedRule};

/// How likely a rule is to mislead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RiskLevel {
    /// No record is relevant to the rule.
    Unknown,
    /// Several cases support the rule, and few or none oppose it.
    Low,
    /// The rule has weak support, or some opposing cases.
    Medium,
    /// The rule is often wrong, or is absolute and has only one supporting case.
    High,
}

/// The recommended action for a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum RuleAdvice {
    /// The records give no reason to change the rule.
    Keep,
    /// The rule needs a condition.
    Rewrite,
    /// The records only oppose the rule.
    Delete,
}

/// A weakness in a rule's evidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum RuleConcern {
    /// No record supports or opposes the rule.
    NoEvidence,
    /// A fifth of its cases oppose it, or a tenth and at least five.
    OftenWrong,
    /// A tenth of its cases oppose it, or any does and it says "always" or "never".
    HasExceptions,
    /// It says "always" or "never", and one case supports it.
    AbsoluteOnOneCase,
    /// One case supports it.
    OneCase,
    /// All supporting cases postdate the rule, so they may only reflect compliance with it.
    OnlyLaterSupport,
    /// Its action has succeeded, but in no record that mentions its condition.
    UnverifiedCondition,
}

impl RuleConcern {
    fn risk(self) -> RiskLevel {
        match self {
            Self::NoEvidence => RiskLevel::Unknown,
            Self::OftenWrong | Self::AbsoluteOnOneCase => RiskLevel::High,
            Self::HasExceptions | Self::OneCase | Self::OnlyLaterSupport | Self::UnverifiedCondition => {
                RiskLevel::Medium
            }
        }
    }
}

pub(super) fn rate_rule(
    rule: &ParsedRule,
    since: Option<Timestamp>,
    supporting: &[AuditCase],
    opposing_count: usize,
    has_case_in_scope: bool,
) -> (RiskLevel, RuleAdvice, Vec<RuleConcern>) {
    let is_absolute = rule.is_absolute;
    let (supporting_count, total_count) = (supporting.len(), supporting.len() + opposing_count);
    let is_sometimes_opposed = opposing_count > 0 && 10 * opposing_count >= total_count;
    let is_often_opposed = is_sometimes_opposed
        && (opposing_count >= 5
            || 5 * opposing_count >= total_count && (opposing_count > 1 || supporting_count <= 1));
    let is_later = |case: &AuditCase| case.at.zip(since).is_some_and(|(at, since)| at > since);
    let concerns = [
        (total_count == 0, RuleConcern::NoEvidence),
        (is_often_opposed, RuleConcern::OftenWrong),
        (
            !is_often_opposed && (is_sometimes_opposed || is_absolute && opposing_count > 0),
            RuleConcern::HasExceptions,
        ),
        (
            supporting_count == 1,
            if is_absolute { RuleConcern::AbsoluteOnOneCase } else { RuleConcern::OneCase },
        ),
        (supporting_count > 0 && supporting.iter().all(is_later), RuleConcern::OnlyLaterSupport),
        (supporting_count > 0 && !has_case_in_scope, RuleConcern::UnverifiedCondition),
    ];
    let concerns: Vec<_> =
        concerns.into_iter().filter_map(|(applies, concern)| applies.then_some(concern)).collect();
    let risk = concerns.iter().map(|concern| concern.risk()).max().unwrap_or(RiskLevel::Low);
    // A prohibition may prevent harm that no outcome shows, such as a leaked secret.
    let advice = if supporting_count == 0 && opposing_count > 1 && !rule.is_prohibition {
        RuleAdvice::Delete
    } else if risk == RiskLevel::High || concerns.contains(&RuleConcern::HasExceptions) {
        RuleAdvice::Rewrite
    } else {
        RuleAdvice::Keep
    };
    (risk, advice, concerns)
}
