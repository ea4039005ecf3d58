//! Asks the language model for the outcome of a record.

use super::{finish::FinishResponse, outcome::OutcomeRequest};
use crate::{
    engine::{Engine, build_not_found_error},
    error::{Error, ErrorCode, Result},
    record::{ModelUsage, Outcome, OutcomeSource, Status},
};

/// Evaluates a record with the language model.
#[derive(Clone, Debug)]
pub(crate) struct JudgeRequest {
    /// The id of the run or record.
    pub run: String,
}

impl Engine {
    /// Evaluates a record with the language model. Only the status is stored, with the source `self`.
    pub fn evaluate_record(&self, project: &str, id: &str) -> Result<FinishResponse> {
        let model = self.require_model("judging a run")?;
        let record = self.get_entry(project, id)?.record;
        let record = self
            .retriever
            .sanitize_record(record.ok_or_else(|| build_not_found_error(project, id))?.into_inner())?;
        let record = self.masker.mask_records(project, vec![record])?.remove(0);
        let mut usage = ModelUsage::default();
        let reply = model.request_text(&mut usage, |_| {
            Ok(self.hint_generator.prompt_builder.build_judge_request(&record)?.into_pair())
        });
        self.recorder.add_usage(project, id, usage)?;
        let outcome = Outcome {
            source: OutcomeSource::SelfJudged,
            ..self.hint_generator.prompt_builder.parse_judge_reply(&reply?).into()
        };
        self.set_outcome(
            project,
            OutcomeRequest { run: id.to_owned(), outcome: Some(outcome), ..OutcomeRequest::default() },
        )
    }

    /// Evaluates a run that finished without an outcome, if `model.judge` is set.
    pub(crate) fn evaluate_if_configured(
        &self,
        project: &str,
        response: FinishResponse,
    ) -> Result<FinishResponse> {
        if !self.config.model.judge || !response.changed || response.outcome.status != Status::Unknown {
            return Ok(response);
        }
        match self.evaluate_record(project, &response.run) {
            Err(Error { code: ErrorCode::Model | ErrorCode::Refused, message, .. }) => {
                Ok(FinishResponse { warning: Some(message), ..response })
            }
            result => Ok(FinishResponse { changed: true, ..result? }),
        }
    }
}
