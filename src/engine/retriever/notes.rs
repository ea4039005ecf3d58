//! Retrieves the notes that apply to a task.

use jiff::Timestamp;

use super::Retriever;
use crate::{
    analysis::paths,
    engine::task_preparer::PreparedTask,
    error::Result,
    features::MINILM_THRESHOLDS,
    record::{Note, labels},
    store::StoreReader,
};

/// The maximum number of `fact` notes retrieved for a task.
const MAX_FACT_NOTES: usize = 5;
impl Retriever {
    /// Returns the `constitution`, `state` and `fact` notes that apply to `task`.
    pub(crate) fn retrieve_notes(&self, reader: &StoreReader<'_>, task: &PreparedTask) -> Result<Vec<Note>> {
        let project = &task.record.project;
        let touched_paths = paths::list_task_paths(&task.record);
        let task_labels = task.filter.clone().into_iter().chain(task.record.tags.clone()).collect();
        let is_applicable = |note: &Note| {
            is_valid_at(note, task.record.at)
                && labels::matches_filter(&task_labels, &note.tags)
                && (note.paths.is_empty()
                    || note.paths.iter().any(|path| paths::matches_any_path(path, &touched_paths)))
        };
        let mut notes: Vec<_> =
            reader.list_pinned_notes(project, &task_labels)?.into_iter().filter(is_applicable).collect();
        notes.extend(find_nearest_facts(reader, task, is_applicable)?);
        notes.sort_by_key(|note| note.kind);
        notes.into_iter().map(|note| Ok(self.admission.admit_note(note)?.into_inner())).collect()
    }
}

/// Returns the most similar `fact` notes that satisfy `is_applicable`. The search widens past any number of
/// more similar notes that do not.
fn find_nearest_facts(
    reader: &StoreReader<'_>,
    task: &PreparedTask,
    is_applicable: impl Fn(&Note) -> bool,
) -> Result<Vec<Note>> {
    let (project, mut search_limit) = (&task.record.project, 4 * MAX_FACT_NOTES);
    loop {
        let (mut facts, mut visited_count) = (Vec::new(), 0);
        for fact in reader.find_nearest_facts(project, &task.vector, search_limit)? {
            let vector = reader.get_vector(project, fact.get_matched_text())?;
            if facts.len() == MAX_FACT_NOTES
                || vector
                    .is_none_or(|vector| vector.cosine_similarity(&task.vector) < MINILM_THRESHOLDS.fact_note)
            {
                return Ok(facts);
            }
            visited_count += 1;
            facts.extend(Some(fact).filter(&is_applicable));
        }
        if visited_count < search_limit {
            return Ok(facts);
        }
        search_limit *= 8;
    }
}

pub(crate) fn is_valid_at(note: &Note, at: Timestamp) -> bool {
    note.expires.is_none_or(|expires| at < expires)
}
