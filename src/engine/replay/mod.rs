//! Replays a log in order against a temporary store, and reports what each episode would have been served.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{Begin, Engine, PredictionMetrics, ServedRecord, task_preparer::PreparedTask};
use crate::{
    admission::AdmittedValue,
    config::Config,
    error::Result,
    features::RecordFeatures,
    hint::{self, HintEvidence, PromptBuilder},
    ranking,
    record::{LabelMap, Mode, Outcome, Record, RecordInput, Status, time},
    store::CandidateQuery,
};

/// The number of episodes that are embedded in one batch.
const BATCH_SIZE: usize = 128;
const REPLAY_CAVEAT: &str =
    "A replay cannot show whether a hint would have changed an outcome: the episodes ran without one.";

/// A replay in progress.
pub(crate) struct ReplaySession {
    engine: Engine,
    /// Renders the prompt of the cosine-only baseline, with no size budget.
    baseline_prompt_builder: PromptBuilder,
    mode: Option<Mode>,
    start_time: Timestamp,
    latest_time: Timestamp,
    /// The records whose outcomes are not yet visible, keyed by the time of the outcome and the episode
    /// number.
    pending_outcomes: BTreeMap<(Timestamp, u64), AdmittedValue<Record>>,
    queue: Vec<AdmittedValue<Record>>,
    totals: ReplayResponse,
}

/// What one episode would have been served from the earlier episodes. It contains a hint, so it has no
/// `Debug`.
#[derive(Serialize)]
pub(crate) struct EpisodeResult {
    /// Its position in the log, starting at 1.
    pub episode: u64,
    /// Its id.
    pub id: String,
    /// The task description.
    pub task: String,
    /// Its actual outcome.
    pub outcome: Status,
    /// The mode of the hint.
    pub mode: Mode,
    /// The records that it would have been served.
    #[serde(serialize_with = "serialize_record_summaries")]
    pub records: Vec<ServedRecord>,
    /// The hint, by extraction.
    pub hint: Option<String>,
    /// The size of the prompt, in characters.
    pub prompt_characters: usize,
}

/// The totals of a replay.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct ReplayResponse {
    /// Episodes replayed.
    pub episodes: u64,
    /// Those that succeeded.
    pub successes: u64,
    /// Those that failed.
    pub failures: u64,
    /// Episodes that were skipped because their id had already occurred.
    pub duplicates: u64,
    /// Episodes dated before an earlier one in the log. They may have been served records from their future.
    pub out_of_order: u64,
    /// The metrics of afresh's retrieval.
    pub afresh: RetrievalMetrics,
    /// The metrics of a baseline that selects as many records by cosine similarity only, and shows them in
    /// full.
    pub cosine: RetrievalMetrics,
    /// How many steps `check-action` would have flagged, if that was measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_ends: Option<PredictionMetrics>,
    /// What these figures do not show.
    pub caveat: &'static str,
}

/// The metrics of one retrieval method.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct RetrievalMetrics {
    /// Tasks that were shown any record.
    pub shown_records: u64,
    /// Tasks that were shown a precedent: a success or a correction.
    pub with_precedent: u64,
    /// Successes among those.
    pub successes_with_precedent: u64,
    /// Successes whose top precedent followed the procedure that succeeded.
    pub top_precedent_right: u64,
    /// Failures that followed the procedure of an earlier failure which they were shown.
    pub failures_foreseen: u64,
    /// The mean size of a prompt, in characters.
    pub mean_prompt_characters: f64,
    /// The maximum size of a prompt, in characters.
    pub largest_prompt_characters: usize,
}

impl ReplaySession {
    /// Creates a replay with its store in the empty `scratch_directory`. No model is called. If `mode` is
    /// set, every hint uses it.
    pub(crate) fn new(config: &Config, scratch_directory: &Path, mode: Option<Mode>) -> Result<Self> {
        let mut config =
            Config { store: Some(scratch_directory.to_owned()), retention_days: None, ..config.clone() };
        config.model.name = None;
        config.selector.seed.get_or_insert(0);
        let totals = ReplayResponse { caveat: REPLAY_CAVEAT, ..ReplayResponse::default() };
        Ok(Self {
            engine: Engine::new(config)?,
            baseline_prompt_builder: PromptBuilder::new(
                &hint::HintConfig { budget: 1 << 40, ..Default::default() },
                Vec::new(),
            )?,
            mode,
            start_time: time::now(),
            latest_time: Timestamp::MIN,
            queue: Vec::new(),
            pending_outcomes: BTreeMap::new(),
            totals,
        })
    }

    /// Also evaluates every step with `check-action`.
    pub(crate) fn measure_dead_ends(&mut self) {
        self.totals.dead_ends.get_or_insert_default();
    }

    /// Validates an episode and queues it. If it has no timestamp, one is derived from its position in the
    /// log.
    pub(crate) fn add_episode(&mut self, input: RecordInput) -> Result<()> {
        let position = self.totals.episodes.cast_signed() + self.queue.len() as i64;
        let at = self.start_time + SignedDuration::from_secs(position);
        let record = RecordInput { undated: false, ..input }.into_record(&self.engine.config.project, at);
        self.queue.push(self.engine.config.admission.admit_record(record)?);
        Ok(())
    }

    /// Returns true if a full batch of episodes is queued.
    pub(crate) fn is_batch_full(&self) -> bool {
        self.queue.len() >= BATCH_SIZE
    }

    /// Replays the queued episodes, calls `on_episode` for each, and returns the totals so far.
    pub(crate) fn replay_batch(
        &mut self,
        on_episode: &mut dyn FnMut(&EpisodeResult) -> Result<()>,
    ) -> Result<&ReplayResponse> {
        let records = self
            .engine
            .preparer
            .matcher
            .match_records(std::mem::take(&mut self.queue), super::task_matcher::TaskAccess::Write)?;
        let texts: Vec<_> =
            records.iter().map(|record| (&*record.project, record.get_matched_text())).collect();
        let vectors = self.engine.embeddings.get_or_embed_batch(&texts)?;
        let store_embeddings = |writer: &crate::store::StoreWriter<'_>| {
            texts
                .iter()
                .try_for_each(|&(project, text)| writer.store_embedding(project, text, &vectors[text]))
        };
        self.engine.store.write(store_embeddings)?;
        for record in records {
            if !self.engine.store.read(|reader| reader.get_entry(&record.project, &record.id))?.is_empty() {
                self.totals.duplicates += 1;
                continue;
            }
            self.totals.out_of_order += u64::from(record.at < self.latest_time);
            self.latest_time = self.latest_time.max(record.at);
            while let Some(due) = self.pending_outcomes.first_entry().filter(|due| due.key().0 <= record.at) {
                self.engine.store.write(|writer| writer.put_record(&due.remove()))?;
            }
            on_episode(&self.replay_episode(&record)?)?;
            self.store_episode(record)?;
        }
        self.engine.store.refresh_index()?;
        Ok(&self.totals)
    }

    /// Stores `record` as it was when the episode ended. A later outcome is deferred until the replay reaches
    /// its time.
    fn store_episode(&mut self, mut record: AdmittedValue<Record>) -> Result<()> {
        if let Some(judged_at) = record.judged_at.filter(|&judged_at| judged_at > record.at) {
            let without_outcome =
                Record { outcome: Outcome::default(), correction: Vec::new(), ..(*record).clone() };
            let with_outcome = std::mem::replace(&mut record, AdmittedValue::from_stored(without_outcome));
            self.pending_outcomes.insert((judged_at, self.totals.episodes), with_outcome);
        }
        self.engine.store.write(|writer| writer.put_record(&record))
    }

    fn replay_episode(&mut self, record: &Record) -> Result<EpisodeResult> {
        let Record { id, task, context, paths, conditions, at, .. } = record.clone();
        let request = Begin {
            task,
            context,
            paths,
            conditions,
            at: Some(at),
            mode: self.mode,
            preview: true,
            ..Begin::default()
        };
        let begin_response = self.engine.begin(&record.project, &request)?;
        let task = self.engine.preparer.prepare_stored_task(record.clone(), LabelMap::new())?;
        let nearest_records = self.find_nearest_records(&task)?;
        if let Some(metrics) = &mut self.totals.dead_ends {
            metrics.add_episode(&self.engine, &task, record)?;
        }

        let totals = &mut self.totals;
        totals.episodes += 1;
        totals.successes += u64::from(record.outcome.status == Status::Success);
        totals.failures += u64::from(record.is_failure());
        let prompt_characters = begin_response.prompt.chars().count();
        let served: Vec<_> = begin_response.records.iter().map(|served| Arc::clone(&served.record)).collect();
        totals.afresh.add_episode(record, &served, prompt_characters, totals.episodes);
        let baseline =
            HintEvidence { task: task.record, records: nearest_records, ..HintEvidence::default() };
        let baseline_char_count =
            self.baseline_prompt_builder.build_prompt(&baseline, None, 0)?.reveal().chars().count();
        totals.cosine.add_episode(record, &baseline.records, baseline_char_count, totals.episodes);
        Ok(EpisodeResult {
            episode: totals.episodes,
            id,
            task: request.task,
            outcome: record.outcome.status,
            mode: begin_response.mode,
            records: begin_response.records,
            hint: begin_response.hint,
            prompt_characters,
        })
    }

    /// Returns the records that a plain cosine similarity search finds for `task`.
    fn find_nearest_records(&self, task: &PreparedTask) -> Result<Vec<Arc<Record>>> {
        let (k, project, vector) = (self.engine.config.recall.records, &task.record.project, &task.vector);
        let search = CandidateQuery {
            vector,
            keys: &[],
            filter: &task.filter,
            before: None,
            nearest_counts: [k; 3],
            max_per_variant: k,
            max_per_key: 0,
        };
        self.engine.store.read(|reader| {
            let mut hits = reader.find_candidates(project, &search)?;
            hits.sort_by(|a, b| {
                b.candidate
                    .vector
                    .cosine_similarity(vector)
                    .total_cmp(&a.candidate.vector.cosine_similarity(vector))
            });
            hits.iter()
                .take(k)
                .map(|hit| {
                    self.engine.retriever.sanitize_record(reader.get_record(project, hit.candidate.row_id)?)
                })
                .collect()
        })
    }
}

impl RetrievalMetrics {
    fn add_episode(
        &mut self,
        episode: &Record,
        served: &[Arc<Record>],
        prompt_char_count: usize,
        episode_count: u64,
    ) {
        let episode_features = RecordFeatures::from_record(episode);
        let has_same_procedure = |other: &Record| {
            ranking::is_same_procedure(&episode_features, &RecordFeatures::from_record(other))
        };
        let precedent = served.iter().find_map(|record| {
            Some(Record {
                task: record.task.clone(),
                actions: record.get_successful_steps()?.to_vec(),
                ..Record::default()
            })
        });
        self.shown_records += u64::from(!served.is_empty());
        self.with_precedent += u64::from(precedent.is_some());
        if let (Status::Success, Some(precedent)) = (episode.outcome.status, precedent) {
            self.successes_with_precedent += 1;
            self.top_precedent_right += u64::from(has_same_procedure(&precedent));
        }
        self.failures_foreseen += u64::from(
            episode.is_failure()
                && served.iter().any(|other| other.is_failure() && has_same_procedure(other)),
        );
        self.mean_prompt_characters +=
            (prompt_char_count as f64 - self.mean_prompt_characters) / episode_count as f64;
        self.largest_prompt_characters = self.largest_prompt_characters.max(prompt_char_count);
    }
}

fn serialize_record_summaries<S: serde::Serializer>(
    records: &[ServedRecord],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(records.iter().map(|ServedRecord { record, relevance }| {
        serde_json::json!({"id": record.id, "task": record.task, "outcome": record.outcome.status, "relevance": relevance})
    }))
}
pub(crate) mod metrics;
