//! Finds the records whose segments (runs of consecutive steps) are indexed under a task's keys.

use std::collections::{BTreeMap, BTreeSet};

use super::{StoreReader, backend::SearchScope, encoding};
use crate::{error::Result, features::segments, record::LabelMap};

/// The number of latest records that are returned for each key.
const MAX_RECORDS_PER_KEY: usize = 6;
/// The number of postings that are examined for a key, including those that the filter excludes.
const MAX_SCANNED_POSTINGS_PER_KEY: usize = 256;

impl StoreReader<'_> {
    /// Returns true if any record of `project` has an indexed segment.
    pub(crate) fn has_segments(&self, project: &str) -> Result<bool> {
        self.tables.has_postings(&*self.get_project(project)?, segments::KEY_RANGE)
    }

    /// Returns the latest records under each of `keys` that match `filter` and have a row id below `before`,
    /// as a map from row id to the record's keys.
    pub(crate) fn find_rows_by_keys(
        &self,
        project: &str,
        keys: &[u64],
        filter: &LabelMap,
        before: Option<u64>,
    ) -> Result<BTreeMap<u64, Vec<u64>>> {
        let project = self.get_project(project)?;
        let scope =
            SearchScope { tags: &encoding::compute_tag_keys(filter), before: before.unwrap_or(u64::MAX) };
        let postings = self.tables.get_postings(
            &project,
            keys,
            scope,
            MAX_RECORDS_PER_KEY,
            MAX_SCANNED_POSTINGS_PER_KEY,
        )?;
        let (mut keys_by_row_id, mut common_keys, mut rare_row_ids) =
            (BTreeMap::<_, Vec<_>>::new(), Vec::new(), BTreeSet::new());
        for (&key, row_ids) in keys.iter().zip(postings) {
            row_ids.iter().for_each(|&row_id| keys_by_row_id.entry(row_id).or_default().push(key));
            if row_ids.len() == MAX_RECORDS_PER_KEY {
                common_keys.push(key)
            } else {
                rare_row_ids.extend(row_ids)
            }
        }
        // An old record that a rare key found may have the common ones too.
        let rare_row_ids: Vec<_> = rare_row_ids.into_iter().rev().take(2 * MAX_RECORDS_PER_KEY).collect();
        for (&row_id, mut additional_keys) in
            rare_row_ids.iter().zip(self.tables.get_posting_keys(&project, &common_keys, &rare_row_ids)?)
        {
            let row_keys = keys_by_row_id.entry(row_id).or_default();
            additional_keys.retain(|key| !row_keys.contains(key));
            row_keys.extend(additional_keys);
        }
        for row_id in Vec::from_iter(keys_by_row_id.keys().copied()) {
            if self.is_row_expired(&project.name, row_id)? {
                keys_by_row_id.remove(&row_id);
            }
        }
        Ok(keys_by_row_id)
    }
}
