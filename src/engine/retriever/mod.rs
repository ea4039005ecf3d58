//! Retrieves the evidence for a task: the store finds candidates, `ranking` ranks them, and the top-ranked
//! records are loaded.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::Serialize;

use super::{RepeatedFailure, task_preparer::PreparedTask};
use crate::{
    admission::AdmissionPolicy,
    analysis::paths,
    error::Result,
    features::{FailureDifference, FailureRegion, RankingCandidate, RecordFeatures},
    hint::{Hint, HintEvidence},
    ranking::{self, RankedRecord, RankingConfig, RankingResult},
    record::{ModeSource, NoteKind, Record, Run, Status, labels},
    store::{self, SearchHit, StoreReader},
    text::{excerpt::ExcerptFocus, source::is_source_code},
};

/// A retrieved record and its relevance to the task.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Served")]
pub struct ServedRecord {
    /// The whole record, without any stored thoughts.
    #[serde(flatten)]
    pub record: Arc<Record>,
    /// The probability that the task needs this record's procedure. For a failure, the probability that the
    /// two tasks are of the same kind.
    pub relevance: f32,
}

/// Overrides for one retrieval.
#[derive(Default)]
pub(crate) struct RetrievalOptions<'a> {
    /// The maximum number of records to return. Defaults to `recall.records`.
    pub k: Option<usize>,
    /// Return only records with this status.
    pub status_filter: Option<Status>,
    /// Use only rows with a lower row id.
    pub before_row_id: Option<u64>,
    /// The ids of the earlier attempts at this task. The last one is always returned.
    pub attempt_ids: &'a [String],
}

/// The records, segments and notes retrieved for a task.
#[derive(Default)]
pub(crate) struct RetrievalResult {
    pub served: Vec<ServedRecord>,
    pub evidence: HintEvidence,
    pub ranking: RankingResult,
    pub repeated_failure: Option<RepeatedFailure>,
}

impl RetrievalResult {
    /// Removes everything but the task and the `constitution` notes, which constrain the agent and so also
    /// apply to a holdout run.
    pub(crate) fn clear_for_holdout(&mut self) {
        let HintEvidence { task, mut notes, .. } = std::mem::take(self).evidence;
        notes.retain(|note| note.kind == NoteKind::Constitution);
        self.evidence = HintEvidence { task, notes, ..HintEvidence::default() };
    }

    /// Returns the ids of the records that `hint` and the segments are based on, except those in `served`.
    pub(crate) fn list_additional_sources(&self, hint: Option<&Hint>) -> Vec<String> {
        let hint_source_ids = hint.into_iter().flat_map(Hint::sources).cloned();
        let mut ids = Vec::new();
        for id in hint_source_ids.chain(self.evidence.segments.iter().map(|segment| segment.record.clone())) {
            if !ids.contains(&id) && self.served.iter().all(|served| served.record.id != id) {
                ids.push(id);
            }
        }
        ids
    }
}

/// Finds and ranks the evidence for a task within a read transaction.
pub(crate) struct Retriever {
    pub config: RankingConfig,
    pub admission: AdmissionPolicy,
}

impl Retriever {
    pub(crate) fn retrieve_evidence(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        options: &RetrievalOptions<'_>,
    ) -> Result<RetrievalResult> {
        let project = &task.record.project;
        let k = options.k.unwrap_or(self.config.records);
        let (query, candidates) = self.find_candidates(reader, task, k, options.before_row_id)?;
        let ranking = ranking::rank_candidates(
            &ranking::PARAMETERS,
            &self.config,
            k,
            options.status_filter,
            &query,
            &task.vector,
            &candidates,
        );

        let list_ranked = || ranking.served.iter().chain(&ranking.successes).chain(&ranking.failures);
        let row_ids = Vec::from_iter(list_ranked().map(|ranked| ranked.row_id).collect::<BTreeSet<_>>());
        let mut records_by_row_id = HashMap::new();
        for (&row_id, record) in row_ids.iter().zip(reader.get_records(project, &row_ids)?) {
            records_by_row_id.insert(row_id, self.sanitize_record(record)?);
        }
        let get_record = |ranked: &RankedRecord| Arc::clone(&records_by_row_id[&ranked.row_id]);
        let mut served: Vec<_> = ranking
            .served
            .iter()
            .map(|ranked| ServedRecord { record: get_record(ranked), relevance: ranked.relevance })
            .collect();
        let mut failed: Vec<_> = ranking.failures.iter().map(get_record).collect();
        // A retry must see the previous failure, so that record is always included, in first position.
        let last_attempt =
            options.attempt_ids.last().map(|id| self.load_servable_record(reader, project, id));
        if let Some(last_failure) = last_attempt.transpose()?.flatten() {
            failed.retain(|other| other.id != last_failure.id);
            failed.insert(0, Arc::clone(&last_failure));
            served.retain(|other| other.record.id != last_failure.id);
            served.insert(0, ServedRecord { record: last_failure, relevance: 1.0 });
            served.truncate(k);
        }
        let task_region = OnceCell::new();
        let is_loose_match = |ranked: &&RankedRecord| {
            ranked.reasons.contains(&ranking::RankReason::Uncertain)
                || is_other_error(&task.record, &task_region, &get_record(ranked), ranked.match_score)
        };
        let evidence = HintEvidence {
            task: task.record.clone(),
            records: served.iter().map(|served| Arc::clone(&served.record)).collect(),
            successes: ranking.successes.iter().map(get_record).collect(),
            failures: failed,
            segments: self.retrieve_segments(reader, task, options, &served, &candidates)?,
            notes: self.retrieve_notes(reader, task)?,
            loose_matches: list_ranked()
                .filter(is_loose_match)
                .map(|ranked| get_record(ranked).id.clone())
                .collect(),
            focus: ExcerptFocus::from_texts([task.record.get_matched_text()]),
            ..HintEvidence::default()
        };
        Ok(RetrievalResult {
            served,
            evidence,
            ranking,
            repeated_failure: repeated_failure::find_repeated_failure(reader, task, &candidates)?,
        })
    }

    /// Returns what the open `run` was served, except records that have been retracted or erased since.
    pub(crate) fn retrieve_for_retry(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        run: &Run,
    ) -> Result<RetrievalResult> {
        let before_row_id = reader.get_row_id(&run.project, &run.id)?;
        let mut retrieval = self.retrieve_evidence(
            reader,
            task,
            &RetrievalOptions { before_row_id, ..RetrievalOptions::default() },
        )?;
        if run.chosen == ModeSource::Holdout {
            retrieval.clear_for_holdout();
        }
        retrieval.served.clear();
        for served_ref in &run.shown {
            let record = self.load_servable_record(reader, &run.project, &served_ref.id)?;
            retrieval
                .served
                .extend(record.map(|record| ServedRecord { record, relevance: served_ref.relevance }));
        }
        retrieval.served.retain(|served| labels::matches_filter(&served.record.tags, &run.filter));
        let evidence = &mut retrieval.evidence;
        evidence.records = retrieval.served.iter().map(|served| Arc::clone(&served.record)).collect();
        // The stored run lists its sources for lineage, so the new hint must not use any other record.
        let is_source = |id: &String| run.list_source_ids().any(|source| source == id);
        evidence.successes.retain(|record| is_source(&record.id));
        evidence.failures.retain(|record| is_source(&record.id));
        evidence.segments.retain(|segment| is_source(&segment.record));
        Ok(retrieval)
    }

    /// Returns the query features of `task`, and the candidates that no path restriction excludes.
    pub(crate) fn find_candidates(
        &self,
        reader: &StoreReader<'_>,
        task: &PreparedTask,
        k: usize,
        before_row_id: Option<u64>,
    ) -> Result<(RecordFeatures, Vec<RankingCandidate>)> {
        let touched_paths = paths::list_task_paths(&task.record);
        let search = store::CandidateQuery {
            vector: &task.vector,
            keys: &RecordFeatures::from_query(&task.record, touched_paths.clone()).list_lookup_keys(),
            filter: &task.filter,
            before: before_row_id,
            nearest_counts: [
                ranking::POOL_SUCCESS_COUNT,
                ranking::POOL_FAILURE_COUNT,
                ranking::POOL_UNKNOWN_COUNT,
            ]
            .map(|count| count.max(k)),
            max_per_variant: ranking::MAX_RECORDS_PER_VARIANT,
            max_per_key: ranking::MAX_RECORDS_PER_KEY,
        };
        let (mut query_paths, mut candidates) = (task.record.paths.clone(), Vec::new());
        for SearchHit { candidate, paths, corrected: has_correction } in
            reader.find_candidates(&task.record.project, &search)?
        {
            if is_path_restricted(&paths, has_correction, &task.record) {
                let Some(path) = paths.into_iter().find(|path| paths::matches_any_path(path, &touched_paths))
                else {
                    continue;
                };
                if !query_paths.contains(&path) {
                    query_paths.insert(0, path);
                }
            }
            candidates.push(candidate.drop_future_date(task.record.at));
        }
        Ok((RecordFeatures::from_query(&task.record, query_paths), candidates))
    }

    fn load_servable_record(
        &self,
        reader: &StoreReader<'_>,
        project: &str,
        id: &str,
    ) -> Result<Option<Arc<Record>>> {
        let entry = reader.get_unexpired_entry(project, id)?;
        let record = entry.record.filter(|record| crate::record::is_servable(entry.run.as_deref(), record));
        record.map(|record| self.sanitize_record(record.into_inner())).transpose()
    }

    /// Removes the thoughts and history of `record` and applies admission again, since it may have been
    /// stored with thoughts or without redaction.
    pub(crate) fn sanitize_record(&self, record: Record) -> Result<Arc<Record>> {
        let record = Record { thoughts_kept: false, history: Vec::new(), ..record };
        Ok(Arc::new(
            AdmissionPolicy { keep_thoughts: false, ..self.admission }.admit_record(record)?.into_inner(),
        ))
    }
}

/// Returns true if `record` is about a similar but different error, so that its steps do not solve `task`.
/// `task_region` caches the failure region of `task`.
fn is_other_error(
    task: &Record,
    task_region: &OnceCell<FailureRegion>,
    record: &Record,
    match_score: f32,
) -> bool {
    const MIN_COMMAND_MATCH_SCORE: f32 = 0.7;
    /// A patch or a script cannot be adapted to another name or file, as a command can.
    const MIN_SOURCE_CODE_MATCH_SCORE: f32 = 0.85;
    let has_source_code =
        record.get_successful_steps().unwrap_or_default().iter().any(|step| is_source_code(&step.action));
    let (min_match_score, max_difference) = match has_source_code {
        true => (MIN_SOURCE_CODE_MATCH_SCORE, FailureDifference::None),
        false => (MIN_COMMAND_MATCH_SCORE, FailureDifference::Identifier),
    };
    let measure_difference = || {
        task_region
            .get_or_init(|| FailureRegion::from_record(task))
            .compare_with(&FailureRegion::from_record(record))
    };
    task.matched.is_log() && (match_score < min_match_score || measure_difference() > max_difference)
}

/// Returns true if a record with `paths` applies only to tasks that touch one of them. A correction or a glob
/// always restricts a record. Otherwise `paths` only lists the changed files, and restricts it only if `task`
/// has paths too.
pub(crate) fn is_path_restricted(paths: &[String], has_correction: bool, task: &Record) -> bool {
    !paths.is_empty()
        && (has_correction || !task.paths.is_empty() || paths.iter().any(|path| paths::is_glob(path)))
}
pub(crate) mod neighbours;
pub(crate) mod next_steps;
pub(crate) mod notes;
pub(crate) mod repeated_failure;
pub(crate) mod segments;
