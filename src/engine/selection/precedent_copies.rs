//! Precedent answers that copy erased records.
//!
//! With no model and no command, `run-task` stores the steps of a precedent as the steps of the new run.
//! That run may be another customer's, so erasure removes the copied steps and keeps the rest.

use std::collections::HashSet;

use super::{
    descendants::{self, DescendantRow},
    list_entry_texts,
};
use crate::{
    admission::AdmittedValue,
    error::Result,
    record::{OutcomeSource, Step},
    store::{StoreReader, StoreWriter, StoredEntry},
    text::query::fold_case,
};

/// Returns the ids of the precedent answers among `descendants` (in row id order) that contain text of the
/// records `erased_ids`: a word that occurs neither in their own task nor in any source that is kept.
pub(crate) fn find_precedent_copies(
    reader: &StoreReader<'_>,
    project: &str,
    erased_ids: &[String],
    descendants: &[DescendantRow],
) -> Result<Vec<String>> {
    let (mut tainted_ids, mut copy_ids) =
        (HashSet::<String>::from_iter(erased_ids.iter().cloned()), Vec::new());
    for id in descendants::load_descendant_ids(reader, project, descendants.iter().cloned())? {
        let StoredEntry { run: Some(run), record: Some(record) } = reader.get_entry(project, &id)? else {
            continue;
        };
        let is_precedent_answer =
            record.own_answer && run.finished.is_some() && run.usage.calls == 0 && run.thread.is_none();
        if !is_precedent_answer || !run.list_source_ids().any(|source| tainted_ids.contains(source)) {
            continue;
        }
        let mut copied_words = collect_words(record.actions.iter().flat_map(Step::list_texts));
        let mut erased_words = HashSet::new();
        let mut kept_words = collect_words([&record.task].into_iter().chain(&record.context));
        for source_id in run.list_source_ids() {
            let source = reader.get_entry(project, source_id)?;
            let words = if tainted_ids.contains(source_id) { &mut erased_words } else { &mut kept_words };
            words.extend(collect_words(list_entry_texts(&source).into_iter().map(|(_, text)| text)));
        }
        copied_words.retain(|word| erased_words.contains(word) && !kept_words.contains(word));
        if !copied_words.is_empty() {
            tainted_ids.insert(record.id.clone());
            copy_ids.push(record.id.clone());
        }
    }
    Ok(copy_ids)
}

/// Removes the steps of the record `id`, and the output of any check, which may quote them.
pub(crate) fn remove_copied_steps(writer: &StoreWriter<'_>, project: &str, id: &str) -> Result<()> {
    let Some(mut record) = writer.get_entry(project, id)?.record.map(AdmittedValue::into_inner) else {
        return Ok(());
    };
    (record.actions, record.steps_missing) = (Vec::new(), true);
    let outcomes = record.history.iter_mut().map(|entry| &mut entry.outcome).chain([&mut record.outcome]);
    outcomes
        .filter(|outcome| outcome.source == OutcomeSource::Verifier)
        .for_each(|outcome| outcome.detail = None);
    writer.put_record(&AdmittedValue::from_stored(record))
}

fn collect_words<'a>(texts: impl Iterator<Item = &'a String>) -> HashSet<String> {
    let mut words = HashSet::new();
    for text in texts {
        words.extend(
            fold_case(text)
                .split(|c: char| !c.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .map(str::to_owned),
        );
    }
    words
}
