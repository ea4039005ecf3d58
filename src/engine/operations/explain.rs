//! The `explain` operation: reports why a task gets its mode and its records.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    admission::AdmittedValue,
    engine::{
        Begin, Engine, EntrySummary, build_not_found_error,
        mode_chooser::{describe_missing_tips, describe_unsupported_mode},
        retriever::RetrievalOptions,
        task_preparer::build_blank_record,
    },
    error::{Error, Result},
    ranking::{OmissionReason, RankReason},
    record::{LabelMap, Mode, Run, id, labels},
    selector::{self, ModeAssessment},
    store::{StoreReader, StoredEntry},
};

/// Explains a task or a past run. Set exactly one of `task` and `run`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExplainRequest {
    /// A task, as `begin` would take it.
    pub task: Option<String>,
    /// The id of a past run.
    #[serde(deserialize_with = "id::deserialize_optional_id")]
    pub run: Option<String>,
    /// Additional context for the task.
    pub context: Option<String>,
    /// Files that the task touches.
    pub paths: Vec<String>,
    /// The current conditions.
    #[serde(deserialize_with = "labels::deserialize_labels")]
    pub conditions: LabelMap,
    /// Tags that records must have.
    #[serde(deserialize_with = "labels::deserialize_labels")]
    pub filter: LabelMap,
}

/// The reasons for the mode selection and the retrieval result. For a past run they are recomputed from the
/// records and trials stored before that run, with their current outcomes.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Explanation")]
pub struct ExplainResponse {
    /// The task description.
    pub task: String,
    /// The stored run, if a past run is explained.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
    /// The evidence, estimate, interval and probability of each eligible mode.
    #[serde(flatten)]
    pub assessment: ModeAssessment,
    /// Why each other mode is not eligible.
    pub not_offered: BTreeMap<Mode, String>,
    /// The records that are served, and why.
    pub records: Vec<RecordReasons>,
    /// The most similar records that are not served, and why.
    pub left_out: Vec<OmittedRecord>,
}

/// Why a record is served.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RecordReasons {
    /// A summary of the record.
    #[serde(flatten)]
    pub record: EntrySummary,
    /// The relevance to the task, from 0 to 1.
    pub relevance: f32,
    /// The cosine similarity of the two tasks.
    pub similarity: f32,
    /// The factors that raised or lowered its rank.
    pub reasons: Vec<RankReason>,
}

/// Why a record is not served.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "RecordLeftOut")]
pub struct OmittedRecord {
    /// A summary of the record.
    #[serde(flatten)]
    pub record: EntrySummary,
    /// The cosine similarity of the two tasks.
    pub similarity: f32,
    /// The reason for omitting it.
    pub why: OmissionReason,
}

impl Engine {
    /// Explains the mode and the records for a task or a past run. Stores nothing and calls no model.
    pub fn explain_task(&self, project: &str, request: ExplainRequest) -> Result<ExplainResponse> {
        let ExplainRequest { task, run, context, paths, conditions, filter } = request;
        let (task, run) = match (task, run) {
            (Some(task), None) => (
                self.preparer.prepare_query_task(
                    Begin { task, context, paths, conditions, ..Begin::default() }.to_record(project),
                    filter,
                )?,
                None,
            ),
            (None, Some(id)) => {
                let run = self.get_entry(project, &id)?.run;
                let run = run.ok_or_else(|| build_not_found_error(project, &id))?.into_inner();
                (self.preparer.prepare_stored_task(build_blank_record(&run), run.filter.clone())?, Some(run))
            }
            _ => return Err(Error::invalid_input("give either a task or the id of a run to explain")),
        };
        self.store.read(|reader| {
            let before_row_id = run.as_ref().map_or(Ok(None), |run| reader.get_row_id(project, &run.id))?;
            let retrieval = self.retriever.retrieve_evidence(
                reader,
                &task,
                &RetrievalOptions { before_row_id, ..RetrievalOptions::default() },
            )?;
            let eligible_modes = self.mode_chooser.list_eligible_modes(&retrieval.evidence);
            let trials = reader.list_trials_before(
                project,
                before_row_id.unwrap_or(u64::MAX),
                selector::MAX_WINDOW_TRIALS,
            )?;
            let explain_ineligible = |mode| match self.config.selector.modes.contains(&mode) {
                true if retrieval.evidence.supports_mode(mode) => (mode, describe_missing_tips(mode)),
                true => (mode, describe_unsupported_mode(mode)),
                false => (mode, format!("{mode} is not in selector.modes")),
            };
            let ineligible_modes = Mode::ALL
                .into_iter()
                .filter(|&mode| eligible_modes.iter().all(|eligible| eligible.mode != mode));
            let mut explanation = ExplainResponse {
                task: task.record.task.clone(),
                run,
                assessment: self.mode_chooser.assess_modes(&trials, &task, &eligible_modes),
                not_offered: ineligible_modes.map(explain_ineligible).collect(),
                records: Vec::new(),
                left_out: Vec::new(),
            };
            for ranked in retrieval.ranking.served {
                let (relevance, similarity, reasons) = (ranked.relevance, ranked.similarity, ranked.reasons);
                let record = load_summary(reader, project, ranked.row_id)?;
                explanation.records.extend(record.map(|record| RecordReasons {
                    record,
                    relevance,
                    similarity,
                    reasons,
                }));
            }
            for omitted in retrieval.ranking.omitted {
                let (record, similarity, omission) =
                    (load_summary(reader, project, omitted.row_id)?, omitted.similarity, omitted.why);
                explanation.left_out.extend(record.map(|record| OmittedRecord {
                    record,
                    similarity,
                    why: omission,
                }));
            }
            Ok(explanation)
        })
    }
}

fn load_summary(reader: &StoreReader<'_>, project: &str, row_id: u64) -> Result<Option<EntrySummary>> {
    Ok(EntrySummary::from_entry(StoredEntry {
        run: None,
        record: Some(AdmittedValue::from_stored(reader.get_record(project, row_id)?)),
    }))
}
