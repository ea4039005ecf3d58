//! The state of a run between choosing its mode and solving its task.

use super::{
    Engine,
    mode_chooser::ModeChoice,
    operations::begin::{Begin, BeginResponse},
    retriever::RetrievalResult,
    task_preparer::{PreparedTask, build_blank_record},
};
use crate::{
    admission::AdmissionPolicy,
    error::{Error, ErrorCode, Result},
    hint::{AgentPrompt, Hint, HintEvidence},
    record::{LabelMap, Mode, ModeSource, ModelUsage, Record, Run, ServedRecordRef},
    store::StoredEntry,
};

/// A started run with the inputs of its solver. Dropping it drops the hint.
pub(crate) struct StartedRun {
    pub response: BeginResponse,
    pub evidence: HintEvidence,
    pub hint: Option<Hint>,
}

impl StartedRun {
    pub(crate) fn new(
        retrieval: RetrievalResult,
        choice: ModeChoice,
        hint: Option<Hint>,
        prompt: &AgentPrompt,
        run: &Run,
        request: &Begin,
    ) -> Self {
        let evidence = retrieval.evidence;
        let (text, tips) = hint.as_ref().map(Hint::reveal).map(|hint| (hint.text, hint.tips)).unzip();
        let response = BeginResponse {
            run: (!request.preview).then(|| run.id.clone()),
            mode: run.mode,
            probability: run.probability(),
            chosen: run.chosen,
            records: retrieval.served,
            hint: text,
            tips: tips.unwrap_or_default(),
            prompt: prompt.reveal().to_owned(),
            usage: run.usage,
            evidence: run.evidence.clone(),
            parts: evidence.segments.clone(),
            notes: evidence.notes.clone(),
            standings: choice.estimates,
            repeated_failure: retrieval.repeated_failure,
            shortened: prompt.shortened().cloned(),
            warning: choice.warning,
            hint_error: choice.hint_error,
        };
        Self { response, evidence, hint }
    }

    /// Returns an unstored run whose prompt has only the task and `last_failure`, for use after the store has
    /// failed with `cause`.
    pub(crate) fn without_store(
        engine: &Engine,
        project: &str,
        request: &Begin,
        last_failure: Option<&Record>,
        cause: &Error,
    ) -> Result<Self> {
        let admission = AdmissionPolicy { redact: false, ..engine.config.admission };
        let task = admission.admit_record(request.to_record(project))?.into_inner();
        let records =
            last_failure.map(|failure| engine.retriever.sanitize_record(failure.clone())).transpose()?;
        let evidence = HintEvidence {
            task,
            records: Vec::from_iter(records),
            budget: request.budget,
            ..HintEvidence::default()
        };
        let prompt = engine.hint_generator.render_prompt(&evidence, None, request.block_only)?;
        let retrieval = RetrievalResult { evidence, ..RetrievalResult::default() };
        let choice = ModeChoice {
            warning: Some(format!("running without memory, and storing nothing: {cause}")),
            ..ModeChoice::from_fixed_mode(Mode::None, ModeSource::OnlyOption, 0.0)
        };
        let run = build_run(&retrieval.evidence.task, &retrieval, &choice, None, ModelUsage::default());
        let mut started_run = Self::new(retrieval, choice, None, &prompt, &run, request);
        started_run.response.run = None;
        Ok(started_run)
    }
}

/// Returns the run in `entry` if `request` is a retry of it, or `None` if the id is unused. Any other content
/// under the id is a conflict.
pub(crate) fn find_retried_run(
    entry: StoredEntry,
    request: &Begin,
    task: &PreparedTask,
) -> Result<Option<Run>> {
    if entry.is_empty() {
        return Ok(None);
    }
    let matching_run = entry.run.filter(|run| {
        let requested_task =
            Record { at: request.at.unwrap_or(run.at), retracted: run.retracted, ..task.record.clone() };
        let fell_back = matches!(run.chosen, ModeSource::OnlyOption | ModeSource::HintFailed);
        let is_same_mode = request.mode.is_none_or(|mode| mode == run.mode || fell_back);
        build_blank_record(run) == requested_task && run.filter == task.filter && is_same_mode
    });
    let format_conflict = || {
        format!("the id {:?} already belongs to a different task; give this run another id", task.record.id)
    };
    matching_run
        .map(|run| Some(run.into_inner()))
        .ok_or_else(|| Error::new(ErrorCode::Conflict, format_conflict()))
}

/// Returns the open run to store. It holds the ids of the sources of `hint`, and none of its text.
pub(crate) fn build_run(
    task: &Record,
    retrieval: &RetrievalResult,
    choice: &ModeChoice,
    hint: Option<&Hint>,
    usage: ModelUsage,
) -> Run {
    let Record { id, project, at, task: text, context, matched, tags, paths, conditions, .. } = task.clone();
    let shown = retrieval
        .served
        .iter()
        .map(|served| ServedRecordRef { id: served.record.id.clone(), relevance: served.relevance });
    Run {
        id,
        project,
        at,
        task: text,
        context,
        matched,
        tags,
        paths,
        conditions,
        filter: LabelMap::new(),
        mode: choice.mode,
        chosen: choice.source,
        probabilities: choice.probabilities.clone(),
        holdout: choice.holdout_rate,
        shown: shown.collect(),
        evidence: retrieval.list_additional_sources(hint),
        usage,
        trial: None,
        finished: None,
        retracted: false,
        retractions: Vec::new(),
        thread: None,
    }
}
