//! Extracts compact features of a record, which let ranking score it without loading it.

use serde::{Deserialize, Serialize};

use super::{path_hashes::PathHashes, procedure::ProcedureFeatures, token_features::TokenFeatures};
use crate::{
    record::{QuantizedVector, Record, Status},
    text::tokenizer::{combine_hashes, hash_word, split_words},
};

const MAX_CONDITIONS: usize = 32;

/// The features of a record or a query that ranking uses. They contain hashes instead of text, and are
/// derived data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordFeatures {
    /// The Unix time in milliseconds, or `None` if the record is undated.
    pub(crate) at: Option<i64>,
    #[serde(with = "StatusByIndex")]
    pub(crate) status: Status,
    /// True if a person or a verifier reported the outcome or a correction.
    pub(crate) verified: bool,
    /// The credit that the actions earned, from 0 to 1.
    pub(crate) credit: f32,
    /// The Unix time in milliseconds after which the failed steps may be retried.
    pub(crate) retry_after: Option<i64>,
    pub(crate) tokens: TokenFeatures,
    pub(crate) paths: PathHashes,
    /// The hashes of each condition's key and value.
    pub(crate) conditions: Vec<(u32, u32)>,
    pub(crate) actions: ProcedureFeatures,
    pub(crate) correction: Option<ProcedureFeatures>,
}

/// Serializes [`Status`] by variant index. Its own `Deserialize` expects a name, which a compact format does
/// not write.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Status")]
enum StatusByIndex {
    Success,
    Failure,
    Unknown,
}

/// A record that the store returns for ranking.
#[derive(Clone, Debug)]
pub struct RankingCandidate {
    /// The record's row id, which is unique and increases in insertion order.
    pub row_id: u64,
    /// The embedding of the record's task.
    pub vector: QuantizedVector,
    /// The record's features.
    pub features: RecordFeatures,
}

#[cfg(any(test, feature = "internals"))]
impl RankingCandidate {
    /// Creates the candidate that a store would return for `record`, whose task has the embedding `vector`.
    pub fn from_record(row_id: u64, vector: QuantizedVector, record: &Record) -> Self {
        Self { row_id, vector, features: RecordFeatures::from_record(record) }
    }
}

impl RecordFeatures {
    /// The version of feature extraction. Increment it when the features of a record change, so that stored
    /// features are rebuilt.
    pub(crate) const VERSION: u32 = 3;

    /// Extracts the features of `record`. A query is represented as a record with no steps.
    pub(crate) fn from_record(record: &Record) -> Self {
        let is_corrected = !record.correction.is_empty();
        let conditions = record.conditions.iter().take(MAX_CONDITIONS);
        Self {
            at: (!record.undated).then(|| record.at.as_millisecond()),
            status: record.outcome.status,
            verified: is_corrected || record.outcome.is_verified(),
            credit: record.outcome.credit().filter(|c| c.is_finite()).unwrap_or(0.0).clamp(0.0, 1.0) as f32,
            retry_after: record.outcome.retry_after.map(|time| time.as_millisecond()),
            tokens: TokenFeatures::from_record(record),
            paths: PathHashes::from_paths(&record.paths),
            conditions: conditions.map(|(key, value)| (hash_word(key), hash_word(value))).collect(),
            actions: ProcedureFeatures::from_steps(&record.task, &record.actions),
            correction: is_corrected.then(|| ProcedureFeatures::from_steps(&record.task, &record.correction)),
        }
    }

    /// Extracts the features of a query from the matched text of `task` and the files `paths`.
    pub(crate) fn from_query(task: &Record, paths: Vec<String>) -> Self {
        let Record { at, undated, context, matched, conditions, .. } = task;
        let (context, matched, conditions) = (context.clone(), matched.clone(), conditions.clone());
        let (task, at, undated) = (task.get_matched_text().to_owned(), *at, *undated);
        Self::from_record(&Record {
            at,
            undated,
            task,
            context,
            matched,
            paths,
            conditions,
            ..Record::default()
        })
    }

    /// Returns the keys under which the store indexes a record: its exact tokens, its paths and the words of
    /// a log's errors.
    pub(crate) fn list_index_keys(&self) -> Vec<u64> {
        merge_distinct_keys(&[&self.tokens.exact, self.tokens.get_indexed_words(), &self.paths.declared])
    }

    /// Returns the keys that the store looks up for a query: its exact tokens, words and paths, and the
    /// directories and globs that cover the paths.
    pub(crate) fn list_lookup_keys(&self) -> Vec<u64> {
        merge_distinct_keys(&[
            &self.tokens.exact,
            &self.tokens.task,
            &self.paths.declared,
            &self.paths.ancestors,
        ])
    }

    /// Returns a hash of the task template, procedure, outcome, conditions and paths. Duplicate records share
    /// it, as do records whose tasks differ only in numbers.
    pub(crate) fn hash_variant(&self) -> u64 {
        let outcome_fields =
            [self.tokens.template_hash, self.status as u32, self.verified.into(), self.at.is_some().into()];
        let conditions = self.conditions.iter().flat_map(|&(key, value)| [key, value]);
        let correction = self.correction.as_ref().map(ProcedureFeatures::hash_main_features);
        let other_fields = outcome_fields
            .into_iter()
            .chain(correction)
            .chain(conditions)
            .chain(self.paths.declared.iter().copied());
        u64::from(self.actions.hash_main_features()) << 32 | u64::from(other_fields.fold(0, combine_hashes))
    }

    /// Returns true if the actions or the correction may contain `action`. If false, the record need not be
    /// loaded.
    pub(crate) fn may_contain_action(&self, action: &str) -> bool {
        let mut procedures = self.correction.iter().chain([&self.actions]);
        split_words(&crate::text::source::to_comparable_action(action))
            .next()
            .map(hash_word)
            .is_none_or(|verb| procedures.any(|procedure| procedure.may_contain_verb(verb)))
    }

    /// Returns the correction if there is one, or else the actions if the outcome is a success.
    pub(crate) fn get_successful_procedure(&self) -> Option<&ProcedureFeatures> {
        self.correction.as_ref().or((self.status == Status::Success).then_some(&self.actions))
    }
}

fn merge_distinct_keys(lists: &[&[u32]]) -> Vec<u64> {
    let mut keys: Vec<_> = lists.concat().into_iter().map(u64::from).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Step;

    fn build_record(task: &str, actions: &[&str]) -> Record {
        let actions = actions.iter().copied().map(Step::new).collect();
        Record { task: task.into(), actions, outcome: Status::Success.into(), ..Record::default() }
    }

    fn build_path_features(path: &str) -> RecordFeatures {
        RecordFeatures::from_record(&Record { paths: vec![path.into()], ..build_record("edit", &[]) })
    }

    #[test]
    fn features_of_plain_task_have_no_keys_and_round_trip() {
        let steps = ["look up order 53894", "ask for a video of the fault", "exchange under warranty"];
        let features = RecordFeatures::from_record(&build_record(
            "Speaker bought 16 days ago crackles; wants a refund",
            &steps,
        ));
        let bytes = postcard::to_stdvec(&features).unwrap();
        assert!(features.list_index_keys().is_empty() && bytes.len() < 800, "{} bytes", bytes.len());
        assert_eq!(postcard::from_bytes::<RecordFeatures>(&bytes).unwrap(), features);
    }

    #[test]
    fn features_of_large_record_are_bounded() {
        let encode_as_letters =
            |i: u32| String::from_iter(i.to_string().bytes().map(|digit| char::from(digit + 49)));
        let lines: Vec<_> = (0..20_000)
            .map(|i| format!("{} E{i:05} x{}", encode_as_letters(i), encode_as_letters(i)))
            .collect();
        let features = RecordFeatures::from_record(&Record {
            context: Some(lines.join("\n")),
            paths: lines[..1000].iter().map(|line| line.replace(' ', "/")).collect(),
            ..build_record(&lines.join("\n"), &lines.iter().map(String::as_str).collect::<Vec<_>>())
        });
        assert!(features.list_index_keys().len() <= 128);
        assert!(postcard::to_stdvec(&features).unwrap().len() < 5000);
    }

    #[test]
    fn features_ignore_thoughts() {
        let extract_features = |actions| RecordFeatures::from_record(&build_record("heat an egg", actions));
        assert_eq!(extract_features(&["think: use the oven", "open oven"]), extract_features(&["open oven"]));
    }

    #[test]
    fn hash_variant_depends_on_steps_and_outcome_but_not_numbers() {
        let refund = build_record("Refund order 48213", &["refund order 48213"]);
        let hash_variant = |record: &Record| RecordFeatures::from_record(record).hash_variant();
        assert_eq!(
            hash_variant(&refund),
            hash_variant(&build_record("Refund order 51877", &["refund order 51877"]))
        );
        assert_ne!(
            hash_variant(&refund),
            hash_variant(&build_record("Refund order 48213", &["refuse order 48213"]))
        );
        assert_ne!(
            hash_variant(&refund),
            hash_variant(&Record { outcome: Status::Failure.into(), ..refund.clone() })
        );
    }

    #[test]
    fn lookup_keys_match_covering_files_directories_and_globs() {
        let query = build_path_features("./src/store/read.rs");
        let is_match = |path| {
            let record = build_path_features(path);
            let has_shared_key =
                record.list_index_keys().iter().any(|key| query.list_lookup_keys().contains(key));
            assert_eq!(has_shared_key, query.paths.overlaps_with(&record.paths), "{path}");
            has_shared_key
        };
        for path in ["src/store/read.rs", "src/store/", "src/**", "src/**/*.rs", "*.rs"] {
            assert!(is_match(path), "{path}");
        }
        for path in ["src/store/write.rs", "docs/**", "src/**/*.py"] {
            assert!(!is_match(path), "{path}");
        }
    }
}
