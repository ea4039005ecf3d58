//! The `retract` operation: excludes records from retrieval without erasing them, or undoes one retraction.
//!
//! A retraction is identified by a hash of its selection. A record stays retracted while any retraction
//! covers it.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::{
    admission::AdmittedValue,
    engine::{
        Engine, RecordSelection, build_not_found_error,
        selection::{
            SelectionMatcher,
            descendants::{self, SelectionLineage},
        },
    },
    error::Result,
    record::{Record, Run},
    store::{StoreWriter, StoredEntry},
};

/// The retraction key of a record that is `retracted` and lists no retraction, such as an imported one.
const UNLISTED_RETRACTION: &str = "unlisted";
/// The prefix of a retraction that named its records by id.
const BY_ID_PREFIX: &str = "ids-";

/// Excludes records from retrieval and from the selector, or restores them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RetractRequest {
    /// The records to retract or restore.
    pub select: RecordSelection,
    /// Also apply to their descendants.
    #[serde(default)]
    pub descendants: bool,
    /// Undo the retraction that was made with this selection, or if there is none, restore the selected
    /// records.
    #[serde(default)]
    pub undo: bool,
}

/// What a retraction changed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Retracted")]
pub struct RetractResponse {
    /// The ids of the records and open runs that were retracted or restored.
    pub records: Vec<String>,
    /// After an undo, the ids that stay retracted because another retraction covers them.
    pub still_retracted: Vec<String>,
    /// The number of descendants that were left unchanged.
    pub descendants_left: usize,
}

/// A record or an open run, with the retractions that cover it.
struct RetractionState {
    id: String,
    is_selected: bool,
    retractions: Vec<String>,
}

impl Engine {
    /// Retracts or restores the selected records. Nothing is erased.
    pub fn retract_selection(&self, project: &str, request: RetractRequest) -> Result<RetractResponse> {
        let requested = request.select.into_normalized(self.config.admission)?;
        let (scanned_ids, lineage) = self.store.read(|reader| {
            for id in requested.ids.iter().flatten() {
                reader.get_row_id(project, id)?.ok_or_else(|| build_not_found_error(project, id))?;
            }
            let scanned_ids = match requested.text {
                Some(_) => SelectionMatcher::new(&requested)?.scan_entries(reader, project)?.ids,
                None => Vec::new(),
            };
            // The lineage is computed under the write lock only if it must include concurrently written
            // descendants.
            let lineage = (!request.descendants)
                .then(|| SelectionLineage::from_scan(reader, project, &requested, &scanned_ids))
                .transpose()?;
            Ok((scanned_ids, lineage))
        })?;
        self.store.write(|writer| {
            let SelectionLineage { selected_ids: mut ids, mut descendants } = lineage
                .map_or_else(|| SelectionLineage::from_scan(writer, project, &requested, &scanned_ids), Ok)?;
            let selected_count = ids.len();
            if request.descendants {
                ids.extend(descendants::load_descendant_ids(writer, project, descendants.drain(..))?);
            }
            let mut states = Vec::new();
            for (index, id) in ids.into_iter().enumerate() {
                let retractions = list_retractions(&writer.get_entry(project, &id)?);
                states.push(RetractionState { id, is_selected: index < selected_count, retractions });
            }
            let descendants_left =
                descendants.iter().filter(|descendant| descendant.retracted == request.undo).count();
            let mut response =
                RetractResponse { records: Vec::new(), still_retracted: Vec::new(), descendants_left };
            let key = hash_selection(&requested);
            let undone_keys =
                if request.undo { choose_undone_keys(&requested, &key, &states) } else { HashSet::new() };
            for RetractionState { id, retractions: previous, .. } in states {
                let mut retractions = previous.clone();
                retractions.retain(|key| !undone_keys.contains(key));
                retractions.extend((!request.undo && !previous.contains(&key)).then(|| key.clone()));
                if retractions.is_empty() != previous.is_empty() {
                    response.records.push(id.clone());
                } else if request.undo && !retractions.is_empty() {
                    response.still_retracted.push(id.clone());
                }
                if retractions != previous {
                    put_retractions(writer, project, &id, retractions)?;
                }
            }
            Ok(response)
        })
    }
}

fn hash_selection(RecordSelection { ids, tags, text, before, .. }: &RecordSelection) -> String {
    let hash = xxh3_64(&serde_json::to_vec(&(ids, tags, text, before)).unwrap_or_default());
    format!("{}{:08x}", if ids.is_some() { BY_ID_PREFIX } else { "query-" }, hash as u32)
}

/// Returns the retraction keys that an undo with `selection`, whose hash is `key`, removes from `states`.
fn choose_undone_keys(
    selection: &RecordSelection,
    key: &String,
    states: &[RetractionState],
) -> HashSet<String> {
    if states.iter().any(|state| state.retractions.contains(key)) {
        return [key.clone()].into();
    }
    // A query such as `--older-than` never repeats exactly, and must not undo what was retracted by id.
    let is_explicit = selection.ids.is_some() || selection.whole_project;
    let keys = states.iter().filter(|state| state.is_selected).flat_map(|state| &state.retractions);
    keys.filter(|key| is_explicit || !key.starts_with(BY_ID_PREFIX)).cloned().collect()
}

fn list_retractions(StoredEntry { run, record }: &StoredEntry) -> Vec<String> {
    let run_state = run.as_ref().map(|run| (run.retracted, &run.retractions));
    match record.as_ref().map(|record| (record.retracted, &record.retractions)).or(run_state) {
        Some((true, retractions)) if retractions.is_empty() => vec![UNLISTED_RETRACTION.to_owned()],
        Some((true, retractions)) => retractions.clone(),
        _ => Vec::new(),
    }
}

fn put_retractions(
    writer: &StoreWriter<'_>,
    project: &str,
    id: &str,
    mut retractions: Vec<String>,
) -> Result<()> {
    let (entry, retracted) = (writer.get_entry(project, id)?, !retractions.is_empty());
    if retractions == [UNLISTED_RETRACTION] {
        retractions.clear();
    }
    match (entry.record.map(AdmittedValue::into_inner), entry.run.map(AdmittedValue::into_inner)) {
        (Some(record), _) => {
            writer.put_record(&AdmittedValue::from_stored(Record { retracted, retractions, ..record }))
        }
        (None, Some(run)) => {
            writer.put_run(&AdmittedValue::from_stored(Run { retracted, retractions, ..run }))
        }
        (None, None) => Ok(()),
    }
}
