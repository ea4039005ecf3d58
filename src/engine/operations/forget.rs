//! The `forget` operation: permanently erases selected records, runs and notes.

use std::collections::{BTreeMap, HashSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{
        Engine, RecordSelection, TextMatch, build_not_found_error,
        selection::{
            SelectionMatcher,
            descendants::{self, DescendantRow, SelectionLineage},
            precedent_copies::{find_precedent_copies, remove_copied_steps},
        },
    },
    error::Result,
    store::{ErasureSelection, StoreReader},
};

/// Erases records, runs and notes from every file of the store.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgetRequest {
    /// What to erase. Tags match in any letter case, and a date selects no notes.
    pub select: RecordSelection,
    /// Also erase the later runs that were served a selected record, directly or transitively.
    #[serde(default)]
    pub descendants: bool,
    /// Only report what would be erased.
    #[serde(default)]
    pub dry_run: bool,
    /// The ids from a dry run. Nothing else is erased, even if the selection now matches more.
    pub confirmed: Option<ErasedIds>,
    /// The projects whose matches the response may report. If empty, it may report all.
    #[serde(skip)]
    pub visible_projects: Vec<String>,
}

/// The ids that an erasure covers.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasedIds {
    /// The records and runs.
    #[serde(default)]
    pub records: Vec<String>,
    /// The notes.
    #[serde(default)]
    pub notes: Vec<String>,
    /// The runs whose steps `run-task` copied from those records. They lose their steps and are otherwise
    /// kept.
    #[serde(default)]
    pub copies: Vec<String>,
}

impl ErasedIds {
    /// Returns true if there are no ids.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty() && self.notes.is_empty() && self.copies.is_empty()
    }
}

/// What was erased, or would be.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
#[schemars(rename = "Forgotten")]
pub struct ForgetResponse {
    /// The ids of the records and runs.
    pub records: Vec<String>,
    /// The ids of the notes.
    pub notes: Vec<String>,
    /// The runs whose steps `run-task` copied from those records. They lose their steps and are otherwise
    /// kept.
    pub copies: Vec<String>,
    /// The later runs that were served those records and are kept. Their actions may repeat erased text.
    pub shown_to: Vec<String>,
    /// The ids that the selection matches and `confirmed` lacks. They are kept.
    pub unconfirmed: Vec<String>,
    /// The other projects in which the tags or the text match. Nothing is erased there.
    pub other_projects: Vec<ProjectMatchCounts>,
    /// In a dry run, where the text was found.
    pub matches: Vec<TextMatch>,
    /// In a dry run, the number of corrupt rows that could not be searched. An erasure that keeps any is an
    /// error.
    pub corrupt_rows: usize,
    /// Nothing was erased.
    pub dry_run: bool,
}

impl ForgetResponse {
    /// Returns the ids to send as `confirmed`.
    pub fn get_ids(&self) -> ErasedIds {
        ErasedIds { records: self.records.clone(), notes: self.notes.clone(), copies: self.copies.clone() }
    }
}

/// The number of matches of a selection in one project.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ProjectMatchCounts {
    /// The project.
    pub project: String,
    /// The number of records and runs.
    pub records: usize,
    /// The number of notes.
    pub notes: usize,
}

impl Engine {
    /// Permanently erases the selection. When this returns, its text and vectors are in no file of the store.
    pub fn forget_selection(&self, project: &str, request: ForgetRequest) -> Result<ForgetResponse> {
        let request =
            ForgetRequest { select: request.select.into_normalized(self.config.admission)?, ..request };
        let matcher = SelectionMatcher::new(&request.select)?;
        // Text is scanned before any lock is taken, so that writers do not wait for it.
        let (scanned_ids, preview) = self.store.read_including_expired(|reader| {
            reader.tolerate_corruption();
            let mut preview = ForgetResponse { dry_run: request.dry_run, ..ForgetResponse::default() };
            for id in request.select.ids.iter().flatten() {
                if reader.get_row_id(project, id)?.is_none() && reader.get_note(project, id)?.is_none() {
                    return Err(build_not_found_error(project, id));
                }
            }
            let mut scanned_ids = Vec::new();
            if request.select.has_content_condition() {
                let scan = matcher.scan_entries(reader, project)?;
                preview.matches = scan.text_matches;
                preview.other_projects =
                    count_other_matches(reader, project, &matcher, &request.visible_projects)?;
                scanned_ids = scan.ids;
            }
            let notes = matcher.scan_notes(reader, project, &mut preview.matches)?;
            let (mut plan, descendants) =
                plan_erasure(reader, project, &scanned_ids, notes, &request, preview)?;
            plan.copies = find_precedent_copies(reader, project, &plan.records, &descendants)?;
            plan.corrupt_rows =
                reader.list_corrupt_rows().iter().filter(|row| row.project == project).count();
            Ok((scanned_ids, plan))
        })?;
        if request.dry_run || !self.store.exists() {
            return Ok(preview);
        }

        // Copied steps are removed first: once a source is erased, a retry could not identify its copies.
        let mut preview = ForgetResponse { matches: Vec::new(), corrupt_rows: 0, ..preview };
        let confirmed_copies = request.confirmed.as_ref().map(|confirmed| &confirmed.copies);
        let unconfirmed_copies = retain_confirmed(&mut preview.copies, confirmed_copies);
        if !preview.copies.is_empty() {
            self.store.write(|writer| {
                preview.copies.iter().try_for_each(|id| remove_copied_steps(writer, project, id))
            })?;
        }
        let mut response = self.store.erase_selected_rows(|reader| {
            let notes = matcher.scan_notes(reader, project, &mut Vec::new())?;
            let (plan, _) = plan_erasure(reader, project, &scanned_ids, notes, &request, preview.clone())?;
            let erasure = ErasureSelection {
                entries: plan.records.iter().cloned().collect(),
                notes: plan.notes.iter().cloned().collect(),
            };
            Ok((BTreeMap::from([(project.to_owned(), erasure)]), plan))
        })?;
        response.unconfirmed.extend(unconfirmed_copies);
        self.mode_chooser.clear_selectors();
        self.embeddings.clear();
        Ok(response)
    }
}

/// Sets the records and notes of `response`, and also returns the descendants that are kept.
fn plan_erasure(
    reader: &StoreReader<'_>,
    project: &str,
    scanned_ids: &[String],
    mut notes: Vec<String>,
    request: &ForgetRequest,
    response: ForgetResponse,
) -> Result<(ForgetResponse, Vec<DescendantRow>)> {
    let SelectionLineage { selected_ids: mut records, mut descendants } =
        SelectionLineage::from_scan(reader, project, &request.select, scanned_ids)?;
    if request.descendants {
        records.extend(descendants::load_descendant_ids(reader, project, descendants.drain(..))?);
    }
    let shown_to = descendants::load_descendant_ids(
        reader,
        project,
        descendants.iter().filter(|descendant| descendant.generation == 1).cloned(),
    )?;
    let confirmed = request.confirmed.as_ref();
    let mut unconfirmed = retain_confirmed(&mut records, confirmed.map(|confirmed| &confirmed.records));
    unconfirmed.extend(retain_confirmed(&mut notes, confirmed.map(|confirmed| &confirmed.notes)));
    Ok((ForgetResponse { records, notes, shown_to, unconfirmed, ..response }, descendants))
}

/// Removes the `ids` that are not in `confirmed`, if that is given, and returns them.
fn retain_confirmed(ids: &mut Vec<String>, confirmed: Option<&Vec<String>>) -> Vec<String> {
    let Some(confirmed) = confirmed.map(HashSet::<&String>::from_iter) else { return Vec::new() };
    ids.extract_if(.., |id| !confirmed.contains(id)).collect()
}

fn count_other_matches(
    reader: &StoreReader<'_>,
    current_project: &str,
    matcher: &SelectionMatcher<'_>,
    visible_projects: &[String],
) -> Result<Vec<ProjectMatchCounts>> {
    let mut counts = Vec::new();
    for project in reader.list_projects()? {
        if project != current_project && (visible_projects.is_empty() || visible_projects.contains(&project))
        {
            let records = matcher.scan_entries(reader, &project)?.ids.len();
            let notes = matcher.scan_notes(reader, &project, &mut Vec::new())?.len();
            counts.extend((records + notes > 0).then_some(ProjectMatchCounts { project, records, notes }));
        }
    }
    Ok(counts)
}
