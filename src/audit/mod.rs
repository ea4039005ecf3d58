//! Audits the rules of an instruction file such as CLAUDE.md against records. This module does no I/O and
//! calls no model.
//!
//! [`extract_rules`] reads the file, and `parse` splits each rule into clauses. `phrase` matches a clause's
//! action against a step, and `clause` decides whether a run obeyed it. `evidence` adds the result of those
//! steps, `tally` selects the cases that count, and `risk` rates the rule.
//! `docs/internals/dead-ends.md` describes the method.

mod clause;
#[cfg(test)]
mod compliance_tests;
mod evidence;
mod instruction;
mod parse;
mod phrase;
mod quantity;
mod risk;
mod rules;
mod step;
mod tally;
mod terms;
#[cfg(test)]
mod tests;

pub(crate) use evidence::AuditCase;
use evidence::ParsedRecord;
use jiff::Timestamp;
use parse::ParsedRule;
pub(crate) use risk::{RiskLevel, RuleAdvice, RuleConcern};
pub(crate) use rules::{InstructionRule, extract_rules};
use serde::Serialize;
use tally::{EvidenceTally, RunCounts};

use crate::{error::Result, record::Record};

/// The maximum number of supporting cases, and of opposing cases, in a finding.
const MAX_CITED_CASES: usize = 50;

/// The audit result for one rule. It can contain a model's rewrite, so it has no `Debug` and is never stored.
#[derive(Serialize)]
pub(crate) struct RuleFinding {
    /// The one-based line on which the rule starts.
    pub line: usize,
    /// The text of the rule.
    pub rule: String,
    /// When the rule was written, if known.
    pub since: Option<Timestamp>,
    /// How likely the rule is to mislead.
    pub risk: RiskLevel,
    /// The recommended action.
    pub advice: RuleAdvice,
    /// The reasons for `risk` and `advice`.
    pub concerns: Vec<RuleConcern>,
    /// The runs that obeyed the rule, including those that are no case for or against it.
    pub obeyed_in: RunCounts,
    /// The runs that violated it.
    pub violated_in: RunCounts,
    /// The number of distinct cases that support the rule.
    pub cases_for: usize,
    /// The number of distinct cases that oppose the rule.
    pub cases_against: usize,
    /// The most recent supporting cases.
    pub supporting: Vec<AuditCase>,
    /// The opposing cases, starting with those that have the most common correction.
    pub opposing: Vec<AuditCase>,
    /// The actions in the rule that match no step of any record.
    pub unmatched: Vec<String>,
    /// A model's rewrite of the rule with a condition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<String>,
}

/// Calls its argument once for each record of the project.
pub(crate) type RecordScanFn<'a> = dyn Fn(&mut dyn FnMut(&Record)) -> Result<()> + 'a;

/// The evidence on each rule of a file.
pub(crate) struct RuleAudit {
    rules: Vec<(InstructionRule, ParsedRule, EvidenceTally)>,
    all_runs: RunCounts,
}

impl RuleAudit {
    /// Evaluates `rules` in two scans of the records. The first finds the steps that fit each phrase best,
    /// and the second decides each record's compliance.
    pub(crate) fn collect_evidence(
        rules: Vec<InstructionRule>,
        scan_records: &RecordScanFn<'_>,
    ) -> Result<Self> {
        let parse_rule = |rule| {
            let parsed_rule = ParsedRule::from_rule(&rule);
            (rule, parsed_rule, EvidenceTally::default())
        };
        let (mut rules, mut all_runs) =
            (Vec::from_iter(rules.into_iter().map(parse_rule)), RunCounts::default());
        let mut phrases = Vec::from_iter(rules.iter_mut().flat_map(|(_, rule, _)| rule.list_phrases_mut()));
        scan_records(&mut |record| {
            let Some(record) = ParsedRecord::from_record(record) else { return };
            for step in record.steps.iter().chain(&record.correction) {
                phrases.iter_mut().for_each(|phrase| phrase.update_best_score(step, &record.task_terms));
            }
        })?;
        scan_records(&mut |record| {
            let Some(record) = ParsedRecord::from_record(record) else { return };
            all_runs.add_run(record.has_failed());
            for (_, parsed_rule, tally) in &mut rules {
                if let Some(evidence) = record.evaluate_rule(parsed_rule) {
                    tally.insert(evidence);
                }
            }
        })?;
        Ok(Self { rules, all_runs })
    }

    /// Returns one finding per rule, in order. `get_line_date` returns the date of a line of the file.
    pub(crate) fn into_findings(
        self,
        get_line_date: &dyn Fn(usize) -> Option<Timestamp>,
    ) -> Vec<RuleFinding> {
        let mut findings = Vec::new();
        for (InstructionRule { line, text: rule, .. }, mut parsed_rule, tally) in self.rules {
            let (mut supporting, mut opposing) =
                (tally.list_cases(true, self.all_runs), tally.list_cases(false, self.all_runs));
            evidence::sort_by_correction_frequency(&mut opposing);
            let (since, cases_for, cases_against) = (get_line_date(line), supporting.len(), opposing.len());
            let (risk, advice, concerns) =
                risk::rate_rule(&parsed_rule, since, &supporting, cases_against, tally.has_case_in_scope);
            supporting.truncate(MAX_CITED_CASES);
            opposing.truncate(MAX_CITED_CASES);
            let unmatched_phrases = parsed_rule.list_phrases_mut().filter(|phrase| !phrase.is_recognized());
            findings.push(RuleFinding {
                line,
                rule,
                since,
                risk,
                advice,
                concerns,
                obeyed_in: tally.obeying_runs,
                violated_in: tally.violating_runs,
                cases_for,
                cases_against,
                supporting,
                opposing,
                unmatched: unmatched_phrases.map(|phrase| phrase.text.clone()).collect(),
                rewrite: None,
            });
        }
        findings
    }
}
