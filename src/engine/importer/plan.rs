//! Decides how to import one item, given the stored data: insert, update, fork or skip it.

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_128;

use crate::{
    admission::AdmittedValue,
    engine::{
        Engine,
        operations::record::{build_id_conflict_error, is_duplicate_record},
    },
    error::{Error, ErrorCode, Result},
    record::{Note, NoteKind, QuantizedVector, Record, Run, Status, labels},
    store::{StoreReader, StoreWriter},
};

/// An admitted record, run or note to import.
pub(crate) enum ImportItem {
    Record { record: AdmittedValue<Record>, has_timestamp: bool, is_foreign_format: bool },
    Run(AdmittedValue<Run>),
    Note(AdmittedValue<Note>),
}

/// The effect of importing one item.
pub(crate) enum ImportAction {
    New,
    Update(Box<ImportItem>),
    /// The stored record with this id describes a different episode, so the item is stored under a derived
    /// id.
    Fork(Box<ImportItem>),
    Duplicate,
    Erased,
}

impl ImportItem {
    /// Returns the project, the id, and the task or note text.
    pub(crate) fn get_key(&self) -> (&str, &str, &str) {
        match self {
            Self::Record { record, .. } => (&record.project, &record.id, &record.task),
            Self::Run(run) => (&run.project, &run.id, &run.task),
            Self::Note(note) => (&note.project, &note.id, &note.text),
        }
    }

    pub(crate) fn compute_hash(&self) -> u128 {
        xxh3_128(format!("{:?}", (std::mem::discriminant(self), self.get_key())).as_bytes())
    }

    pub(crate) fn get_text_to_embed(&self) -> Option<(&str, &str)> {
        match self {
            Self::Record { record, .. } => Some((&record.project, record.get_matched_text())),
            Self::Run(run) => Some((&run.project, run.get_matched_text())),
            Self::Note(note) => {
                (note.kind == NoteKind::Fact).then(|| (&*note.project, note.get_matched_text()))
            }
        }
    }

    /// Replaces each text with its stored form, if the two differ only in what was redacted.
    pub(crate) fn adopt_stored_redaction(&mut self, reader: &StoreReader<'_>) -> Result<()> {
        match self {
            Self::Record { record, .. } => {
                if let Some(stored) = reader.get_entry(&record.project, &record.id)?.record {
                    record.as_inner_mut().adopt_stored_redaction(&stored);
                }
            }
            Self::Run(run) => {
                let stored = reader.get_entry(&run.project, &run.id)?.run;
                if let Some(stored) =
                    stored.filter(|stored| crate::privacy::secrets::is_same_source(&stored.task, &run.task))
                {
                    run.as_inner_mut().task.clone_from(&stored.task);
                }
            }
            Self::Note(_) => {}
        }
        Ok(())
    }

    /// Returns the effect that importing this item would have. The inner error rejects only this item.
    pub(crate) fn plan_import(
        &self,
        engine: &Engine,
        reader: &StoreReader<'_>,
    ) -> Result<Result<ImportAction>> {
        let (project, id, text) = self.get_key();
        let is_expired =
            |at| engine.preparer.retention.get_retention_cutoff(project).is_some_and(|cutoff| at < cutoff);
        let entry = reader.get_entry(project, id)?;
        let has_different_task = entry
            .run
            .iter()
            .map(|run| &run.task)
            .chain(entry.record.iter().map(|record| &record.task))
            .any(|stored_task| stored_task != text);
        let action = match self {
            Self::Note(note) => match reader.get_note(project, id)? {
                None => Ok(ImportAction::New),
                Some(stored) if stored.edits.starts_with(&note.edits) => Ok(ImportAction::Duplicate),
                Some(stored) if note.edits.starts_with(&stored.edits) => {
                    Ok(ImportAction::Update(Self::Note(note.clone()).into()))
                }
                Some(_) => Err(Error::new(
                    ErrorCode::Conflict,
                    format!("the note {id:?} is already there with other edits"),
                )),
            },
            _ if has_different_task => Err(build_id_conflict_error(id)),
            Self::Run(run) => match &entry.run {
                None if is_expired(run.at) => Ok(ImportAction::Erased),
                None => Ok(ImportAction::New),
                Some(stored) if (stored.at, stored.mode) != (run.at, run.mode) => {
                    Err(build_id_conflict_error(id))
                }
                Some(stored) if stored.finished < run.finished => {
                    Ok(ImportAction::Update(Self::Run(run.clone()).into()))
                }
                Some(_) => Ok(ImportAction::Duplicate),
            },
            Self::Record { record, has_timestamp, is_foreign_format } => match &entry.record {
                None if is_expired(record.at) => Ok(ImportAction::Erased),
                None => Ok(ImportAction::New),
                Some(stored) if is_duplicate_record(stored, record, *has_timestamp) => {
                    Ok(ImportAction::Duplicate)
                }
                Some(stored)
                    if *is_foreign_format
                        && let Some(difference) =
                            find_distinguishing_value(stored, record, *has_timestamp) =>
                {
                    let id = format!("{id}-{:08x}", xxh3_128(difference.as_bytes()) as u32);
                    let record = AdmittedValue::from_stored(Record { id, ..(**record).clone() });
                    let fork =
                        Self::Record { record, has_timestamp: *has_timestamp, is_foreign_format: true };
                    match fork.plan_import(engine, reader)? {
                        Ok(ImportAction::New) => Ok(ImportAction::Fork(fork.into())),
                        other => other,
                    }
                }
                Some(stored) if *is_foreign_format || record.judged_at > stored.judged_at => {
                    Ok(plan_merge(stored, record, *has_timestamp))
                }
                Some(_) => Err(build_id_conflict_error(id)),
            },
        };
        let is_erased = match (&action, self) {
            (Ok(ImportAction::New), Self::Record { record, .. }) => {
                reader.is_erased(project, id, text)? || reader.is_version_of_erased(record)?
            }
            (Ok(ImportAction::New), _) => reader.is_erased(project, id, text)?,
            _ => false,
        };
        Ok(if is_erased { Ok(ImportAction::Erased) } else { action })
    }

    pub(crate) fn write_to_store(
        &self,
        writer: &StoreWriter<'_>,
        vectors: &HashMap<&str, QuantizedVector>,
    ) -> Result<()> {
        if let Some((project, text)) = self.get_text_to_embed() {
            writer.store_embedding(project, text, &vectors[text])?;
        }
        match self {
            Self::Record { record, .. } => writer.put_record(record),
            Self::Run(run) => writer.put_run(run),
            Self::Note(note) => writer.put_note(note),
        }
    }
}

/// Returns `record`, a table row, under the first of its own id and `earlier_ids` that is stored or erased.
/// `earlier_ids` are the ids that the row had when fewer of its columns were read.
pub(crate) fn resolve_known_id(
    reader: &StoreReader<'_>,
    record: AdmittedValue<Record>,
    earlier_ids: Vec<String>,
) -> Result<AdmittedValue<Record>> {
    // A row of another table may differ only in the columns that were not read.
    let has_compatible_result = |stored: &Record| {
        record.actions.starts_with(&stored.actions)
            && record.correction.starts_with(&stored.correction)
            && [Status::Unknown, record.outcome.status].contains(&stored.outcome.status)
    };
    let is_same_row = |stored: &Record| {
        crate::privacy::secrets::is_same_source(&stored.task, &record.task)
            && (stored.undated || record.undated || stored.at == record.at)
            && (record.tags.contains_key("ticket")
                || stored.judged_at.is_some()
                || has_compatible_result(stored))
            && (stored.context.is_none() || stored.context == record.context)
            && stored
                .tags
                .iter()
                .all(|(key, value)| record.tags.get(key).is_none_or(|incoming_value| incoming_value == value))
    };
    for id in [record.id.clone()].into_iter().chain(earlier_ids) {
        let is_known = match reader.get_entry(&record.project, &id)?.record {
            Some(stored) => id == record.id || is_same_row(&stored),
            None => reader.is_erased(&record.project, &id, &record.task)?,
        };
        if is_known {
            return Ok(AdmittedValue::from_stored(Record { id, ..record.into_inner() }));
        }
    }
    Ok(record)
}

/// Returns a value that shows that two records with one id are different episodes, such as row 1 of two
/// tables: a different customer or, if there is no timestamp and both have outcomes, different steps.
fn find_distinguishing_value(stored: &Record, incoming: &Record, has_timestamp: bool) -> Option<String> {
    // If the timestamp has a time of day, it is the same ticket and its customer has been renamed.
    let has_time_of_day = has_timestamp && incoming.at.as_second() % 86_400 != 0;
    let customers =
        labels::CUSTOMER_TAGS.iter().find_map(|name| stored.tags.get(*name).zip(incoming.tags.get(*name)));
    let customers = customers.filter(|(stored_customer, incoming_customer)| {
        !has_time_of_day && stored_customer.to_lowercase() != incoming_customer.to_lowercase()
    });
    let have_outcomes = [stored, incoming].iter().all(|record| record.outcome.status != Status::Unknown);
    let has_different_steps = !has_timestamp && have_outcomes && !has_same_trajectory(stored, incoming);
    let other_customer = customers.map(|(_, incoming_customer)| incoming_customer.clone());
    other_customer.or_else(|| has_different_steps.then(|| crate::json::to_json_line(&incoming.actions)))
}

/// Returns true if the actions of one record are a prefix of those of the other, ignoring thoughts.
fn has_same_trajectory(first: &Record, other: &Record) -> bool {
    let [first, other] = [first, other].map(|record| record.clone().without_thoughts().actions);
    first.iter().zip(&other).all(|(first, other)| first.action == other.action)
}

/// Merges `incoming`, a later state such as a longer log or a closed ticket, into `stored` without losing
/// stored data.
fn plan_merge(stored: &Record, incoming: &Record, has_timestamp: bool) -> ImportAction {
    let mut merged =
        Record { retracted: stored.retracted, retractions: stored.retractions.clone(), ..incoming.clone() };
    if !has_timestamp {
        (merged.at, merged.undated) = (stored.at, stored.undated);
    }
    let is_undone = incoming.judged_at > stored.judged_at && !incoming.history.is_empty();
    let keeps_outcome =
        incoming.outcome.status == Status::Unknown && !is_undone || stored.judged_at > incoming.judged_at;
    // An outcome must stay with the steps that it was given for.
    let has_different_trajectory =
        stored.outcome.status != Status::Unknown && !has_same_trajectory(stored, incoming);
    if stored.actions.starts_with(&incoming.actions) || keeps_outcome && has_different_trajectory {
        (merged.actions, merged.thoughts_kept) = (stored.actions.clone(), stored.thoughts_kept);
    }
    if keeps_outcome {
        (merged.outcome, merged.judged_at) = (stored.outcome.clone(), stored.judged_at);
    }
    // A correction that a reviewer has since added, replaced or withdrawn takes precedence over the file's.
    let is_reviewed = stored.judged_at > incoming.judged_at
        && (!stored.correction.is_empty()
            || stored.history.iter().any(|entry| entry.correction == incoming.correction));
    // The history in a later afresh export lists the corrections that were withdrawn.
    let is_withdrawn =
        !keeps_outcome && incoming.history.iter().any(|entry| entry.correction == stored.correction);
    if is_reviewed || incoming.correction.is_empty() && !is_withdrawn {
        merged.correction.clone_from(&stored.correction);
    }
    if incoming.judged_at > stored.judged_at {
        merged.merge_history(stored);
    } else {
        merged.history.clone_from(&stored.history);
    }
    // An older export must not restore steps that were erased as a precedent copy.
    if stored.steps_missing && stored.own_answer {
        (merged.actions, merged.steps_missing) = (Vec::new(), true);
    }
    merged.context = merged.context.or_else(|| stored.context.clone());
    merged.tags = stored.tags.clone().into_iter().chain(merged.tags).collect();
    match merged == *stored {
        true => ImportAction::Duplicate,
        false => ImportAction::Update(
            ImportItem::Record {
                record: AdmittedValue::from_stored(merged),
                has_timestamp,
                is_foreign_format: true,
            }
            .into(),
        ),
    }
}
