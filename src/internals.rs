//! Items that the benchmarks, the fuzz targets and the integration tests use. They may change in any release.

#[cfg(feature = "model-download")]
pub use crate::embed::FileDownload;
pub use crate::{
    api::{OPERATIONS, ResponseEnvelope},
    conversation::parse_conversation,
    embed::Embedder,
    features::RankingCandidate,
    formats::{ImportEvent, ImportFormat, ImportOptions, ImportedItem, read_files},
    hint::{HintEvidence, PromptBuilder, TipPriority},
    json::to_json_line,
    llm::{ChatModel, ModelReply},
    privacy::secrets::redact_secrets,
    ranking::{POOL_FAILURE_COUNT, POOL_SUCCESS_COUNT, RankingParameters},
    record::{id::generate_id, labels::matches_filter, trial::Trial},
    selector::{EligibleMode, ModeSelector, SelectorConfig},
    store::{CandidateQuery, FORMAT_VERSION, Store},
    text::{format_single_line, truncate_middle},
};

/// Parses a JSON-lines request without executing it. Returns its `id`, and its error if it is invalid.
pub fn parse_request_line(line: &[u8]) -> (Option<serde_json::Value>, Option<crate::Error>) {
    let envelope = crate::api::RequestEnvelope::parse(Ok(line));
    (envelope.id, envelope.request.err())
}

/// Ranks `candidates` for `task` with the default configuration. Returns the row id and the relevance of each
/// served record.
pub fn rank_with_parameters(
    parameters: &RankingParameters,
    task: &crate::record::Record,
    vector: &crate::record::QuantizedVector,
    candidates: &[RankingCandidate],
) -> Vec<(u64, f32)> {
    let (config, query) =
        (crate::ranking::RankingConfig::default(), crate::features::RecordFeatures::from_record(task));
    let ranking = crate::ranking::rank_candidates(
        parameters,
        &config,
        config.records,
        None,
        &query,
        vector,
        candidates,
    );
    ranking.served.iter().map(|record| (record.row_id, record.relevance)).collect()
}
