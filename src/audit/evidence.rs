//! Turns a record's compliance with a rule, and the result of the steps concerned, into a supporting or an
//! opposing case.

use std::{cell::OnceCell, collections::HashMap};

use jiff::Timestamp;
use serde::Serialize;

use super::{
    clause::{Compliance, RuleClause, RuleCondition},
    parse::ParsedRule,
    step::{ParsedStep, StepKind, parse_steps},
    terms::{TermSet, extract_terms},
};
use crate::{
    dead_end,
    record::{Record, Status},
    text,
    text::tokenizer::{combine_hashes, hash_word, split_words},
};

/// The maximum number of characters of a task or step that a case quotes.
const MAX_EXCERPT_CHARS: usize = 160;
/// The number of steps, ending with the one that a clause matched, in which its condition is searched.
const CONDITION_WINDOW: usize = 3;

/// A record that supports or opposes a rule.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct AuditCase {
    /// The record's id.
    pub record: String,
    /// When the run happened, if known.
    pub at: Option<Timestamp>,
    /// The start and end of the task.
    pub task: String,
    /// The step that obeyed or violated the rule, or at which a required action was missing.
    pub step: String,
    /// True if the record obeyed the rule, and false if it violated it.
    pub obeyed: bool,
    /// True if `step` is from the correction, and not a step that the run took.
    pub is_correction: bool,
    /// The status of the run.
    pub outcome: Status,
    /// The steps that a person stated as correct.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correction: Option<String>,
}

/// The result of the steps that obeyed or violated a rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CaseResult {
    /// The run failed, and nothing attributes that to these steps.
    RunFailed,
    /// A step returned an error, or the run's failure is blamed on it.
    StepFailed,
    /// A person's correction replaced a step.
    Corrected,
    /// A step is part of a success or of a correction.
    Succeeded,
}

/// A case and the data that decides whether it is counted.
pub(super) struct RuleEvidence {
    pub case: AuditCase,
    pub result: CaseResult,
    pub has_run_failed: bool,
    /// True if the clause has no condition, or the record mentions it.
    pub is_in_scope: bool,
    /// A hash of the task's words without numbers. Tasks with the same hash count as one case.
    pub task_hash: u32,
}

impl RuleEvidence {
    /// Returns true if obeying the rule succeeded or violating it failed.
    pub(crate) fn supports_rule(&self) -> bool {
        self.case.obeyed == (self.result == CaseResult::Succeeded)
    }
}

/// A record with an external outcome, parsed once for all rules.
pub(super) struct ParsedRecord<'a> {
    record: &'a Record,
    pub steps: Vec<ParsedStep<'a>>,
    pub correction: Vec<ParsedStep<'a>>,
    /// The terms of the task and its context.
    pub task_terms: TermSet,
    blamed_step: OnceCell<Option<usize>>,
}

impl<'a> ParsedRecord<'a> {
    /// Returns `None` for a record that is excluded from retrieval, or that has neither an external outcome
    /// nor a correction.
    pub(crate) fn from_record(record: &'a Record) -> Option<Self> {
        let task_texts =
            [&record.task, record.get_matched_text()].into_iter().chain(record.context.as_deref());
        (record.is_served() && record.is_verified()).then(|| Self {
            record,
            steps: parse_steps(record, &record.actions),
            correction: parse_steps(record, &record.correction),
            task_terms: task_texts.flat_map(extract_terms).collect(),
            blamed_step: OnceCell::new(),
        })
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.record.outcome.status != Status::Success || !self.correction.is_empty()
    }

    /// Returns this record's evidence on `rule`: the most conclusive among its clauses.
    pub(crate) fn evaluate_rule(&self, rule: &ParsedRule) -> Option<RuleEvidence> {
        let evidence = rule.clauses.iter().rev().filter_map(|clause| self.evaluate_clause(clause));
        let evidence = evidence.max_by_key(|evidence| (evidence.is_in_scope, evidence.result))?;
        let is_exempt = !evidence.supports_rule()
            && !rule.exception_terms.is_empty()
            && !rule.exception_terms.is_disjoint(&self.collect_situation_terms(&self.steps));
        (!is_exempt).then_some(evidence)
    }

    fn evaluate_clause(&self, clause: &RuleClause) -> Option<RuleEvidence> {
        let check_steps = |steps| match clause.check_steps(steps, &self.record.task, &self.task_terms)? {
            Compliance::Obeyed(indices) => Some((true, false, indices)),
            Compliance::Violated(indices) => Some((false, false, indices)),
            Compliance::Omitted(index) => Some((false, true, vec![index])),
        };
        let in_run = check_steps(&self.steps).and_then(|(obeyed, _, indices)| {
            let results = indices.into_iter().rev().map(|index| (self.get_step_result(index), index));
            results.max_by_key(|&(result, _)| result).map(|(result, index)| (obeyed, result, index))
        });
        // A correction may list only the steps that change, so it shows no omission.
        let in_correction = check_steps(&self.correction).filter(|&(_, is_omission, _)| !is_omission);
        match (in_run, in_correction) {
            // The clause does not distinguish the replaced step from its replacement.
            (Some((obeyed, CaseResult::Corrected, _)), Some((also_obeyed, ..))) if obeyed == also_obeyed => {
                None
            }
            (Some((obeyed, CaseResult::Corrected, index)), _) => {
                Some(self.build_evidence(clause, &self.steps[..=index], obeyed, CaseResult::Corrected))
            }
            (_, Some((obeyed, _, indices))) => {
                let steps = &self.correction[..=indices[0]];
                let mut evidence = self.build_evidence(clause, steps, obeyed, CaseResult::Succeeded);
                evidence.case.is_correction = true;
                Some(evidence)
            }
            (in_run, None) => in_run.map(|(obeyed, result, index)| {
                self.build_evidence(clause, &self.steps[..=index], obeyed, result)
            }),
        }
    }

    fn get_step_result(&self, index: usize) -> CaseResult {
        let step = &self.steps[index];
        let is_decision = matches!(step.kind, StepKind::Mutation | StepKind::Refusal);
        let is_replaced = is_decision
            && !self.correction.is_empty()
            && self.correction.iter().all(|kept| kept.action_terms != step.action_terms);
        match () {
            () if is_replaced => CaseResult::Corrected,
            // A lookup that finds nothing has still answered its question.
            () if step.is_error && step.kind != StepKind::Lookup => CaseResult::StepFailed,
            () if !self.has_failed() => CaseResult::Succeeded,
            () if self.get_blamed_step() == Some(index) => CaseResult::StepFailed,
            () => CaseResult::RunFailed,
        }
    }

    fn get_blamed_step(&self) -> Option<usize> {
        *self.blamed_step.get_or_init(|| dead_end::find_blamed_step(self.record))
    }

    /// Builds the evidence for the last of `steps`, which must not be empty.
    fn build_evidence(
        &self,
        clause: &RuleClause,
        steps: &[ParsedStep<'_>],
        obeyed: bool,
        result: CaseResult,
    ) -> RuleEvidence {
        let record = self.record;
        let to_excerpt = |text: &str| text::format_single_line(text, MAX_EXCERPT_CHARS);
        let correction: Vec<_> = record.correction.iter().take(8).map(|step| step.action.as_str()).collect();
        let non_numeric_words =
            split_words(&record.task).filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        // A success of the required action suggests the condition, so half of its terms suffice.
        let tolerance = usize::from(obeyed && result == CaseResult::Succeeded);
        let is_mentioned = |condition: &RuleCondition| {
            2 * condition.terms.intersection(&self.collect_situation_terms(steps)).count() + tolerance
                > condition.terms.len()
        };
        RuleEvidence {
            case: AuditCase {
                record: record.id.clone(),
                at: (!record.undated).then_some(record.at),
                task: to_excerpt(&record.task),
                step: to_excerpt(&steps[steps.len() - 1].step.action),
                obeyed,
                is_correction: false,
                outcome: record.outcome.status,
                correction: (!correction.is_empty()).then(|| to_excerpt(&correction.join("; "))),
            },
            result,
            has_run_failed: self.has_failed(),
            is_in_scope: clause.condition.as_ref().is_none_or(is_mentioned),
            task_hash: non_numeric_words.take(MAX_EXCERPT_CHARS).map(hash_word).fold(0, combine_hashes),
        }
    }

    /// Returns the terms of the task, the outcome's detail and reason, the correction and the last of `steps`.
    fn collect_situation_terms(&self, steps: &[ParsedStep<'_>]) -> TermSet {
        let outcome = &self.record.outcome;
        let mut terms = self.task_terms.clone();
        terms.extend(
            [&outcome.detail, &outcome.reason].into_iter().flatten().flat_map(|text| extract_terms(text)),
        );
        for step in steps.iter().rev().take(CONDITION_WINDOW).chain(&self.correction) {
            terms.extend(step.action_terms.iter().chain(step.get_observation_terms()));
        }
        terms
    }
}

/// Sorts the cases with the most common correction first, because they show what the rule is missing.
pub(super) fn sort_by_correction_frequency(cases: &mut [AuditCase]) {
    let mut counts = HashMap::<String, usize>::new();
    for correction in cases.iter().filter_map(|case| case.correction.clone()) {
        *counts.entry(correction).or_default() += 1;
    }
    cases
        .sort_by_key(|case| std::cmp::Reverse(case.correction.as_ref().map(|correction| counts[correction])));
}
