//! The `show` operation: returns one record with its run and its analysis.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    admission::AdmittedValue,
    analysis::{self, ModelRootCause, RunAnalysis},
    engine::{Engine, build_not_found_error, retriever::RetrievalOptions},
    error::Result,
    record::{LabelMap, ModelUsage, Record, Run, Status, id},
};

/// The maximum number of similar successes with which a run is compared.
const MAX_PEER_COUNT: usize = 20;

/// Shows one record or run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowRequest {
    /// The id of the record or run.
    #[serde(deserialize_with = "id::deserialize_id")]
    pub record: String,
    /// Also analyze the record with one model call. The result is not stored.
    #[serde(default)]
    pub closely: bool,
}

/// The record and the run with one id.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Details")]
pub struct ShowResponse {
    /// The record, unless the run is still open.
    pub record: Option<Record>,
    /// The run, if the task was started with `begin`.
    pub run: Option<Run>,
    /// The revision to send with `outcome`.
    pub revision: String,
    /// The analysis of the record: its class, redundant steps, recoveries and causes.
    pub reading: Option<RunAnalysis>,
    /// The model's analysis, if `closely` was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub close_reading: Option<String>,
    /// The root cause in the model's analysis, if the run failed and the model named a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_root_cause: Option<ModelRootCause>,
}

impl Engine {
    /// Returns a record and its run, with an analysis that compares it with the records of similar tasks.
    pub fn show_record(&self, project: &str, request: &ShowRequest) -> Result<ShowResponse> {
        let (entry, is_same_embedder) = self.store.read(|reader| {
            Ok((
                reader.get_unexpired_entry(project, &request.record)?,
                reader.get_stored_embedder()?.as_deref() == Some(self.embeddings.embedder.name()),
            ))
        })?;
        if entry.is_empty() {
            return Err(build_not_found_error(project, &request.record));
        }
        let (run, record) =
            (entry.run.map(AdmittedValue::into_inner), entry.record.map(AdmittedValue::into_inner));
        let revision = record.as_ref().unwrap_or(&Record::default()).compute_revision();
        let mut response = ShowResponse {
            record,
            run,
            revision,
            reading: None,
            close_reading: None,
            model_root_cause: None,
        };
        let Some(record) = &response.record else { return Ok(response) };
        let mut similar_records = Vec::new();
        if is_same_embedder {
            let task = self.preparer.prepare_stored_task(record.clone(), LabelMap::new())?;
            let options = RetrievalOptions {
                k: Some(MAX_PEER_COUNT),
                status_filter: Some(Status::Success),
                ..RetrievalOptions::default()
            };
            similar_records = self
                .store
                .read(|reader| self.retriever.retrieve_evidence(reader, &task, &options))?
                .evidence
                .successes;
        }
        let analysis =
            analysis::analyze_run(record, &similar_records.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        if request.closely {
            similar_records.push(self.config.admission.admit_record(record.clone())?.into_inner().into());
            let mut similar_records = self.masker.mask_records(project, similar_records)?;
            let record = similar_records.remove(similar_records.len() - 1);
            let analysis = analysis::analyze_run(
                &record,
                &similar_records.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            );
            let reference_id = analysis.causes.as_ref().and_then(|causes| causes.compared_with.as_ref());
            let reference =
                similar_records.iter().find(|peer| Some(&peer.id) == reference_id && peer.id != record.id);
            let build_request = |_| {
                let builder = &self.hint_generator.prompt_builder;
                Ok(builder
                    .build_analysis_request(&record, reference.map(AsRef::as_ref), &analysis)?
                    .into_pair())
            };
            let reply = self
                .require_model("a closer reading")?
                .request_text(&mut ModelUsage::default(), build_request)?;
            response.model_root_cause =
                ModelRootCause::parse_reply(&reply, record.actions.len()).filter(|_| record.is_failure());
            response.close_reading = Some(reply);
        }
        response.reading = Some(analysis);
        Ok(response)
    }
}
