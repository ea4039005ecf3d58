//! The `audit` operation: evaluates a rules file against a project's records.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    admission::{AdmissionPolicy, AdmittedValue},
    audit::{self, AuditCase, RuleAdvice, RuleAudit, RuleFinding},
    engine::Engine,
    error::Result,
    limits,
    record::{ModelUsage, Record},
    text,
};

/// The maximum number of supporting cases, and of opposing cases, in a rewrite request.
const MAX_CASES_PER_SIDE: usize = 4;
/// The maximum length of a rewritten rule.
const MAX_REWRITE_CHARS: usize = 500;

/// The findings for a rules file.
#[derive(Serialize)]
pub(crate) struct AuditResponse {
    /// A finding for each rule, in the file's order.
    pub rules: Vec<RuleFinding>,
    /// The model calls and tokens used for rewrites.
    pub usage: ModelUsage,
    /// Why rewrites are missing although a model is configured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Engine {
    /// Evaluates each rule in `markdown` against the records of `project`, and stores nothing.
    /// `get_line_date` returns the date of a line. If a model is configured, each rule that needs a rewrite
    /// costs one call.
    pub(crate) fn audit_rules(
        &self,
        project: &str,
        markdown: &str,
        get_line_date: &dyn Fn(usize) -> Option<Timestamp>,
    ) -> Result<AuditResponse> {
        limits::RULES_FILE_BYTES.check_amount(markdown.len())?;
        let audit = self.store.read(|reader| {
            RuleAudit::collect_evidence(audit::extract_rules(markdown), &|visit_record| {
                reader.scan_entries(project, 0..u64::MAX)?.try_for_each(|entry| {
                    let record = entry?.record.map(|record| record.into_inner().without_thoughts());
                    record.iter().for_each(&mut *visit_record);
                    Ok(())
                })
            })
        })?;
        let mut response = AuditResponse {
            rules: audit.into_findings(get_line_date),
            usage: ModelUsage::default(),
            warning: None,
        };
        for finding in response.rules.iter_mut().filter(|finding| finding.advice == RuleAdvice::Rewrite) {
            match self.rewrite_rule(project, finding, &mut response.usage) {
                Ok(rewrite) => finding.rewrite = rewrite,
                Err(error)
                    if matches!(
                        error.code,
                        crate::error::ErrorCode::Model | crate::error::ErrorCode::Refused
                    ) =>
                {
                    response.warning = Some(format!("no rewrite from line {} on: {error}", finding.line));
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(response)
    }

    /// Returns the findings for the rules in `markdown` as the JSON that `audit --json` prints.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub fn audit_rules_as_json(&self, project: &str, markdown: &str) -> Result<String> {
        Ok(crate::json::to_json_line(&self.audit_rules(project, markdown, &|_| None)?))
    }

    fn rewrite_rule(
        &self,
        project: &str,
        finding: &RuleFinding,
        usage: &mut ModelUsage,
    ) -> Result<Option<String>> {
        let Some(model) = &self.hint_generator.model else { return Ok(None) };
        let load_masked_records = |cases: &[AuditCase]| -> Result<Vec<_>> {
            let cases = cases.iter().take(MAX_CASES_PER_SIDE);
            let records = cases.filter_map(|case| self.load_case_record(project, case).transpose());
            let records = records.map(|record| self.retriever.sanitize_record(record?));
            self.masker.mask_records(project, records.collect::<Result<_>>()?)
        };
        let (supporting, opposing) =
            (load_masked_records(&finding.supporting)?, load_masked_records(&finding.opposing)?);
        let rule = match self.config.admission {
            AdmissionPolicy { redact: true, .. } => crate::privacy::secrets::redact_secrets(&finding.rule),
            _ => finding.rule.as_str().into(),
        };
        let build_request = |shrink| {
            Ok(self
                .hint_generator
                .prompt_builder
                .build_rewrite_request(&rule, &supporting, &opposing, shrink)?
                .into_pair())
        };
        let reply =
            text::format_single_line(model.request_text(usage, build_request)?.trim(), MAX_REWRITE_CHARS);
        Ok(Some(reply).filter(|reply| !reply.is_empty()))
    }

    /// Returns the record of `case`, or `None` if it has been erased since.
    fn load_case_record(&self, project: &str, case: &AuditCase) -> Result<Option<Record>> {
        let entry = self.store.read(|reader| reader.get_entry(project, &case.record))?;
        Ok(entry.record.map(AdmittedValue::into_inner))
    }
}
