//! Selects the evidence that counts for or against a rule.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    AuditCase,
    evidence::{CaseResult, RuleEvidence},
};

/// The z-score from which a group of runs fails significantly more often than another.
const MIN_SIGNIFICANT_Z_SCORE: f64 = 2.0;

/// A number of runs, and how many of them failed or were corrected.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct RunCounts {
    pub total: usize,
    pub failed: usize,
}

impl RunCounts {
    pub(super) fn add_run(&mut self, has_failed: bool) {
        self.total += 1;
        self.failed += usize::from(has_failed);
    }

    /// Returns the z-score of this group's failure rate against that of `other`. It is 0 if a group is empty,
    /// or all runs have one outcome.
    fn compute_z_score(self, other: Self) -> f64 {
        let (size, total) = (self.total as f64, (self.total + other.total) as f64);
        let rate = (self.failed + other.failed) as f64 / total;
        let variance = size * rate * (1.0 - rate) * (1.0 - size / total);
        if variance > 0.0 { (self.failed as f64 - size * rate) / variance.sqrt() } else { 0.0 }
    }
}

/// The evidence on one rule.
#[derive(Default)]
pub(super) struct EvidenceTally {
    /// The earliest evidence for each task hash, compliance and result. The earliest may show that support
    /// predates the rule.
    evidence: BTreeMap<(u32, bool, CaseResult), RuleEvidence>,
    pub obeying_runs: RunCounts,
    pub violating_runs: RunCounts,
    /// True if a record in the rule's scope has been inserted. Until then, the tally holds the records in
    /// which the required action succeeded, although they do not mention the rule's condition.
    pub has_case_in_scope: bool,
}

impl EvidenceTally {
    pub(crate) fn insert(&mut self, evidence: RuleEvidence) {
        if evidence.is_in_scope && !self.has_case_in_scope {
            *self = Self { has_case_in_scope: true, ..Self::default() };
        }
        let is_fallback = !self.has_case_in_scope && evidence.case.obeyed && evidence.supports_rule();
        if !evidence.is_in_scope && !is_fallback {
            return;
        }
        if evidence.is_in_scope && !evidence.case.is_correction {
            let runs = if evidence.case.obeyed { &mut self.obeying_runs } else { &mut self.violating_runs };
            runs.add_run(evidence.has_run_failed);
        }
        let key = (evidence.task_hash, evidence.case.obeyed, evidence.result);
        if self.evidence.get(&key).is_none_or(|existing| evidence.case.at < existing.case.at) {
            self.evidence.insert(key, evidence);
        }
    }

    /// Returns the supporting cases if `supports_rule` is set, or else the opposing ones. They are sorted
    /// newest first, with at most one per task.
    pub(crate) fn list_cases(&self, supports_rule: bool, all_runs: RunCounts) -> Vec<AuditCase> {
        let mut evidence: Vec<_> = self
            .evidence
            .values()
            .rev()
            .filter(|evidence| {
                evidence.supports_rule() == supports_rule && self.is_conclusive(evidence, all_runs)
            })
            .collect();
        evidence.dedup_by_key(|evidence| evidence.task_hash);
        let mut cases: Vec<_> = evidence.into_iter().map(|evidence| evidence.case.clone()).collect();
        cases.sort_by(|a, b| (b.at, &b.record).cmp(&(a.at, &a.record)));
        cases
    }

    /// Runs fail for many reasons, so a failure counts only if its group fails at least as often as the
    /// opposite group or, without one, as all other runs.
    fn is_conclusive(&self, evidence: &RuleEvidence, all_runs: RunCounts) -> bool {
        let (runs, opposite_runs) = match evidence.case.obeyed {
            true => (self.obeying_runs, self.violating_runs),
            false => (self.violating_runs, self.obeying_runs),
        };
        let other_runs =
            RunCounts { total: all_runs.total - runs.total, failed: all_runs.failed - runs.failed };
        let z_score = runs.compute_z_score(if opposite_runs.total > 0 { opposite_runs } else { other_runs });
        match evidence.result {
            CaseResult::Succeeded | CaseResult::Corrected => true,
            CaseResult::StepFailed => !evidence.has_run_failed || z_score >= 0.0,
            CaseResult::RunFailed => {
                !evidence.case.obeyed && runs.failed == runs.total && z_score >= MIN_SIGNIFICANT_Z_SCORE
            }
        }
    }
}
