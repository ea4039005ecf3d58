//! Finds the entries that a selection matches, and their descendants: the runs that were served them,
//! directly or transitively.

use std::collections::{HashMap, HashSet};

use crate::{
    engine::{DescendantRun, EntrySummary, RecordSelection},
    error::Result,
    features::EntryMetadata,
    store::{StoreReader, StoredEntry},
};

/// The entries that a selection matches, and their descendants.
pub(crate) struct SelectionLineage {
    /// The ids that the selection matches, in row id order.
    pub selected_ids: Vec<String>,
    /// Their descendants that are not selected themselves, in row id order.
    pub descendants: Vec<DescendantRow>,
}

/// A descendant whose entry is not loaded, since most of a project can descend from a frequently served
/// record.
#[derive(Clone)]
pub(crate) struct DescendantRow {
    row_id: u64,
    pub generation: u32,
    /// The key of the first record of the previous generation that it was served.
    parent_key: u64,
    pub retracted: bool,
}

impl SelectionLineage {
    /// Returns the lineage of the entries that `selection` matches by id, date and exact tag.
    pub(crate) fn from_selection(
        reader: &StoreReader<'_>,
        project: &str,
        selection: &RecordSelection,
    ) -> Result<Self> {
        Self::from_scan(reader, project, selection, &[])
    }

    /// Like [`Self::from_selection`], but also selects `scanned_ids`, which a scan matched by text or by a
    /// tag in another letter case.
    ///
    /// A run is served only records stored before it, so one pass in row id order finds all descendants.
    pub(crate) fn from_scan(
        reader: &StoreReader<'_>,
        project: &str,
        selection: &RecordSelection,
        scanned_ids: &[String],
    ) -> Result<Self> {
        let scanned_rows =
            reader.get_row_ids(project, &Vec::from_iter(scanned_ids.iter().map(String::as_str)))?;
        let scanned_rows: HashSet<_> = scanned_rows.into_iter().flatten().collect();
        let ids = Vec::from_iter(selection.ids.iter().flatten().map(String::as_str));
        let requested_rows = reader.get_row_ids(project, &ids)?;
        let first_row_id = match selection.ids {
            Some(_) => requested_rows.iter().flatten().copied().min().unwrap_or(u64::MAX),
            None => 0,
        };
        let mut requested_rows: Vec<_> = requested_rows.into_iter().flatten().collect();
        requested_rows.sort_unstable();
        let tag_keys = EntryMetadata::hash_tags(&selection.tags);
        let (mut selected_rows, mut descendants, mut generations) = (Vec::new(), Vec::new(), HashMap::new());
        for row in reader.scan_metadata(project, first_row_id..u64::MAX)? {
            let (row_id, metadata) = row?;
            let sources = metadata.run.iter().flat_map(|run| &run.sources);
            let parents = sources.filter_map(|key| Some((*generations.get(key)? + 1, *key)));
            if scanned_rows.contains(&row_id)
                || selection.text.is_none()
                    && (selection.ids.is_none() || requested_rows.binary_search(&row_id).is_ok())
                    && metadata.has_tags(&tag_keys)
                    && selection.before.is_none_or(|before| metadata.at < before)
            {
                generations.insert(metadata.id, 0);
                selected_rows.push(row_id);
            } else if let Some((generation, parent_key)) = parents.min_by_key(|&(generation, _)| generation) {
                generations.insert(metadata.id, generation);
                descendants.push(DescendantRow {
                    row_id,
                    generation,
                    parent_key,
                    retracted: metadata.retracted,
                });
            }
        }
        Ok(Self { selected_ids: reader.map_entries(project, &selected_rows, get_entry_id)?, descendants })
    }

    /// Loads the first `limit` descendants.
    pub(crate) fn load_oldest_descendants(
        &self,
        reader: &StoreReader<'_>,
        project: &str,
        limit: usize,
    ) -> Result<Vec<DescendantRun>> {
        let mut descendant_rows = self.descendants.iter().take(limit);
        reader.map_entries(
            project,
            &Vec::from_iter(descendant_rows.clone().map(|descendant| descendant.row_id)),
            |entry| {
                let &DescendantRow { generation, parent_key, .. } = descendant_rows.next()?;
                let through = entry
                    .run
                    .as_ref()?
                    .list_source_ids()
                    .find(|id| EntryMetadata::hash_id(id) == parent_key)?
                    .clone();
                Some(DescendantRun { run: EntrySummary::from_entry(entry)?, generation, through })
            },
        )
    }
}

/// Returns the ids of `descendant_rows`.
pub(crate) fn load_descendant_ids(
    reader: &StoreReader<'_>,
    project: &str,
    descendant_rows: impl Iterator<Item = DescendantRow>,
) -> Result<Vec<String>> {
    reader.map_entries(
        project,
        &Vec::from_iter(descendant_rows.map(|descendant| descendant.row_id)),
        get_entry_id,
    )
}

fn get_entry_id(entry: StoredEntry) -> Option<String> {
    (!entry.is_empty()).then(|| entry.id().to_owned())
}
