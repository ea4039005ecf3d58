//! The [`Engine`], and the request and response types of its operations.
//!
//! Every call blocks, and an [`Engine`] may be shared between threads. From async code, call it inside
//! `spawn_blocking`.

// `task_loop` holds the five steps of the loop, and `operations` the methods of `Engine`. Each other module
// is a component that those two use.
mod embedding_cache;
mod hint_generator;
mod importer;
mod index_maintainer;
pub(crate) mod live_run;
mod masker;
mod mode_chooser;
pub(crate) mod operations;
mod recorder;
mod replay;
mod retention;
mod retriever;
mod runner;
mod selection;
mod started_run;
mod state_memory;
mod task_loop;
mod task_matcher;
mod task_preparer;

use std::sync::Arc;

use embedding_cache::EmbeddingCache;
use hint_generator::HintGenerator;
pub(crate) use importer::ImportResponse;
use index_maintainer::IndexMaintainer;
use masker::RecordMasker;
use mode_chooser::ModeChooser;
pub(crate) use operations::{
    audit::AuditResponse, judge::JudgeRequest, run_task::RunTaskRequest, stats::StatsRequest,
};
pub use operations::{
    begin::{Begin, BeginResponse},
    check_action::{CheckActionRequest, CheckActionResponse},
    dead_ends::{DeadEndsRequest, DeadEndsResponse},
    explain::{ExplainRequest, ExplainResponse, OmittedRecord, RecordReasons},
    finish::{Finish, FinishResponse},
    forget::{ErasedIds, ForgetRequest, ForgetResponse, ProjectMatchCounts},
    list::{EntrySummary, ListRequest, ListResponse},
    next_steps::{NextStepsRequest, NextStepsResponse},
    notes::{
        AddNoteRequest, EditNoteRequest, ListNotesRequest, ListNotesResponse, NoteResponse, RemoveNoteRequest,
    },
    outcome::OutcomeRequest,
    record::{RecordRequest, RecordResponse},
    retract::{RetractRequest, RetractResponse},
    search::{SearchRequest, SearchResponse},
    show::{ShowRequest, ShowResponse},
    stats::StatsResponse,
    trace::{DescendantRun, TraceRequest, TraceResponse},
};
use recorder::RunRecorder;
pub(crate) use replay::{
    EpisodeResult, ReplayResponse, ReplaySession, RetrievalMetrics,
    metrics::{PredictionMetrics, StepCounts},
};
use retention::RetentionEnforcer;
use retriever::Retriever;
pub use retriever::{ServedRecord, repeated_failure::RepeatedFailure};
pub use runner::{attempt::RunTaskResponse, options::SolverOptions, solver::SolverKind};
pub(crate) use runner::{
    check::{get_check_outcome, validate_check_syntax},
    command,
};
pub use selection::{RecordSelection, TextMatch};
use task_matcher::TaskMatcher;
use task_preparer::TaskPreparer;

pub use crate::{
    analysis::{
        CauseConfidence, ErrorRecovery, FailureCause, FailureCauses, ModelRootCause, RunAnalysis, RunClass,
    },
    dead_end::{AlternativeSteps, DeadEndEvidence, ExpiredFailure, ExpiryReason, RecurringDeadEnd},
    hint::{HintTip, NextStep, Precedent, RunSegment, TipKind, TipPriority, TruncationSummary},
    ranking::{OmissionReason, RankReason},
    report::{EstimateResult, IntervalEstimate, ReportRequest, ReportResponse, ReportRow},
    selector::{ModeAssessment, ModeEstimate},
    store::{ModeCounts, ProjectCounts},
};
use crate::{
    config::Config,
    embed::Embedder,
    error::{Error, ErrorCode, Result},
    llm::ChatModel,
    store::{RetentionPolicy, Store, StoredEntry},
};

/// The entry point of the library. It has one method per operation.
pub struct Engine {
    config: Config,
    store: Arc<Store>,
    embeddings: Arc<EmbeddingCache>,
    preparer: TaskPreparer,
    retriever: Retriever,
    mode_chooser: ModeChooser,
    masker: RecordMasker,
    hint_generator: HintGenerator,
    recorder: RunRecorder,
    index_maintainer: IndexMaintainer,
}

impl Engine {
    /// Validates `config` and creates an engine. The store, the embedding model and the network are accessed
    /// on first use.
    pub fn new(config: Config) -> Result<Self> {
        config.validate()?;
        let (embedder, admission) = (Embedder::new(&config.embedder)?, config.admission);
        let retention =
            RetentionPolicy { days: config.retention_days, project: config.retention_project.clone() };
        let store =
            Arc::new(Store::new(&config.store_location()?, embedder.name())?.with_retention(retention));
        let embeddings = Arc::new(EmbeddingCache::new(embedder, Arc::clone(&store)));
        let hint_generator = HintGenerator::from_config(&config)?;
        Ok(Self {
            preparer: TaskPreparer {
                admission,
                retention: RetentionEnforcer::new(Arc::clone(&store)),
                matcher: TaskMatcher::new(Arc::clone(&store), Arc::clone(&embeddings)),
                embeddings: Arc::clone(&embeddings),
            },
            retriever: Retriever { config: config.recall.clone(), admission },
            mode_chooser: ModeChooser::new(config.selector.clone(), hint_generator.get_calls_per_hint()),
            masker: RecordMasker { store: Arc::clone(&store) },
            hint_generator,
            recorder: RunRecorder { store: Arc::clone(&store), admission },
            index_maintainer: IndexMaintainer::new(Arc::clone(&store)),
            embeddings,
            store,
            config,
        })
    }

    /// Returns the configuration.
    pub fn get_config(&self) -> &Config {
        &self.config
    }

    /// Returns the store.
    #[doc(hidden)]
    pub fn get_store(&self) -> &Store {
        &self.store
    }

    /// Returns the embedder.
    #[doc(hidden)]
    pub fn get_embedder(&self) -> &Embedder {
        &self.embeddings.embedder
    }

    /// Returns the language model, if one is configured.
    pub(crate) fn get_model(&self) -> Option<&ChatModel> {
        self.hint_generator.model.as_ref()
    }

    /// Returns the unexpired entry `id`. It is empty if there is none.
    fn get_entry(&self, project: &str, id: &str) -> Result<StoredEntry> {
        self.store.read(|reader| reader.get_unexpired_entry(project, id))
    }

    fn require_model(&self, purpose: &str) -> Result<&ChatModel> {
        let message = || format!("{purpose} needs a model; name one with --model and --base-url");
        self.get_model().ok_or_else(|| Error::new(ErrorCode::Config, message()))
    }
}

pub(crate) fn build_not_found_error(project: &str, id: &str) -> Error {
    let id = crate::text::format_single_line(id, 80);
    let remedy = "run `afresh list` to see the ids, and check --project and --store";
    Error::new(ErrorCode::NotFound, format!("project {project:?} has no run or record {id:?}; {remedy}"))
}
