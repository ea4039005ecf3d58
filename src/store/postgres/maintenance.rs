//! Operations on a whole project or store: erasure, rebuilding derived tables, and scanning all source rows.

use std::collections::{BTreeSet, HashSet};

use super::{
    PostgresBackend,
    read::hash_project_name,
    schema::set_version,
    session::{MAINTENANCE_TIMEOUT, PostgresSession, TransactionKind, to_bigint, values},
};
use crate::{
    error::Result,
    features::EntryMetadata,
    store::{
        ErasureSelection, ProjectCounts, StoreReader, StoreWriter, StoredEntry,
        backend::{EmbedCallback, IdNamespace, IndexOperation, ProjectRow, TableReader, TableWriter},
        encoding::{self, DERIVED_TABLES_VERSION},
        source_row::{CopySource, SourceRow},
    },
};

/// The tables that are derived from the source rows and their vectors.
const DERIVED_TABLES: [&str; 11] = [
    "projects",
    "ids",
    "summaries",
    "gists",
    "fingerprints",
    "step_states",
    "postings",
    "members",
    "piles",
    "trials",
    "points",
];
/// The number of rows that are embedded in one call.
const EMBEDDING_BATCH_ROWS: usize = 1024;

/// Deletes the rows that `erasure` selects, and every vector that no remaining row references.
pub(super) fn erase_rows(
    session: &PostgresSession<'_>,
    name: &str,
    erasure: &ErasureSelection,
) -> Result<()> {
    let writer = StoreWriter::new(&session.store.info, session);
    let old_project = writer.get_project(name)?;
    let mut has_corrupt_rows = false;
    let (mut project, mut tombstones, mut referenced_vector_keys) =
        (reset_project_row(session, &old_project)?, Vec::new(), HashSet::new());
    for row in writer.scan_entries_with_row_ids(name, 0..u64::MAX)? {
        let (row_id, entry) = row?;
        has_corrupt_rows |= entry.is_placeholder();
        if erasure.entries.contains(entry.id()) {
            tombstones.extend(erasure.compute_tombstones(&entry, None));
            writer.index_entry(&old_project, row_id, &entry, IndexOperation::Remove)?;
            session.put_id(&old_project, IdNamespace::Entries, entry.id(), None)?;
            let sql = "DELETE FROM afresh.entries WHERE project = $1 AND place = $2";
            session.queue_statement(sql, values![name.to_owned(), to_bigint(row_id)])?;
            continue;
        }
        if let Some(run) = entry.run.as_ref().and_then(|run| erasure.scrub_run(run)) {
            session.put_run(&old_project, row_id, &run)?;
            session.put_metadata(
                &old_project,
                row_id,
                EntryMetadata::from_run_and_record(Some(&run), entry.record.as_deref()).as_ref(),
            )?;
        }
        add_entry_to_project(&mut project, &entry);
        referenced_vector_keys.extend(entry.list_embedded_texts(None).map(encoding::hash_text));
    }
    for note in writer.list_notes(name)? {
        has_corrupt_rows |= note.is_placeholder();
        if erasure.notes.contains(&note.id) {
            tombstones.extend(erasure.compute_tombstones(&StoredEntry::default(), Some(&note)));
            writer.remove_note(name, &note.id)?;
        } else {
            project.counts.notes += 1;
            referenced_vector_keys
                .extend(StoredEntry::default().list_embedded_texts(Some(&note)).map(encoding::hash_text));
        }
    }
    for row in session.run_query("SELECT key FROM afresh.vectors WHERE project = $1", &[&name])? {
        let key: Vec<u8> = row.get(0);
        if !key.first_chunk().is_some_and(|&key| referenced_vector_keys.contains(&u128::from_be_bytes(key))) {
            session.queue_statement(
                "DELETE FROM afresh.vectors WHERE project = $1 AND key = $2",
                values![name.to_owned(), key],
            )?;
        }
    }
    let tombstones: Vec<_> = tombstones.into_iter().map(Vec::from).collect();
    let sql = "INSERT INTO afresh.erased SELECT $1, unnest($2::bytea[]) ON CONFLICT DO NOTHING";
    session.queue_statement(sql, values![hash_project_name(name), tombstones])?;
    if has_corrupt_rows {
        rebuild_corrupt_project(session, &old_project)?;
    }
    match project.counts == ProjectCounts::default() {
        true => session
            .queue_statement("DELETE FROM afresh.projects WHERE project = $1", values![name.to_owned()]),
        false => session.put_project(&project),
    }
}

/// Rebuilds one project's derived tables, because the derived rows of a corrupt row cannot be computed for
/// removal. A corrupt row keeps its metadata, by which an erasure can select it.
fn rebuild_corrupt_project(session: &PostgresSession<'_>, project: &ProjectRow) -> Result<()> {
    let mut kept_metadata = Vec::new();
    for row_id in session.corruption_log.list_row_ids(&project.name) {
        kept_metadata.extend(session.list_metadata(project, row_id..row_id + 1).unwrap_or_default());
    }
    for table in DERIVED_TABLES {
        session.run_query(&format!("DELETE FROM afresh.{table} WHERE project = $1"), &[&project.name])?;
    }
    let empty_project = reset_project_row(session, project)?;
    session.put_project(&empty_project)?;
    index_project(session, empty_project, &mut None)?;
    kept_metadata
        .iter()
        .try_for_each(|(row_id, metadata)| session.put_metadata(project, *row_id, Some(metadata)))
}

/// Returns the row of `old_project` with a new number and zero counts. `next_row_id` is preserved.
fn reset_project_row(session: &PostgresSession<'_>, old_project: &ProjectRow) -> Result<ProjectRow> {
    let (name, number) = (old_project.name.clone(), session.allocate_project_number()?);
    Ok(ProjectRow { name, number, next_row_id: old_project.next_row_id, ..ProjectRow::default() })
}

fn add_entry_to_project(project: &mut ProjectRow, StoredEntry { run, record }: &StoredEntry) {
    project.counts.add_entry(run.as_deref(), record.as_deref(), IndexOperation::Insert as i64);
    run.iter().for_each(|run| project.advance_next_trial(run));
}

impl PostgresBackend {
    /// Frees the space of deleted rows for reuse, and takes them out of the indexes.
    pub(super) fn vacuum_tables(&self) -> Result<()> {
        let tables = DERIVED_TABLES
            .into_iter()
            .chain(["entries", "notes", "vectors"])
            .map(|name| format!("afresh.{name}"));
        self.connect_and_execute(
            &format!("VACUUM (ANALYZE) {}", tables.collect::<Vec<_>>().join(", ")),
            MAINTENANCE_TIMEOUT,
        )
        .map(drop)
    }

    /// Rebuilds the derived tables in one transaction, which blocks writes but not reads.
    pub(super) fn rebuild_derived_tables(&self, mut embed: Option<EmbedCallback<'_>>) -> Result<()> {
        let _hnsw_lock = self.drop_hnsw_indexes()?;
        PostgresSession::run_transaction(self, TransactionKind::Rebuild, |session| {
            session.execute_script(super::schema::ADDED_DERIVED_TABLES)?;
            let vectors_table = embed.is_some().then_some("vectors");
            if embed.is_none() {
                log_corrupt_rows(session);
            }
            for table in DERIVED_TABLES.into_iter().chain(vectors_table) {
                session.execute_script(&format!("DELETE FROM afresh.{table}"))?;
            }
            for setting in ["embedder", "dimensions"].into_iter().filter(|_| embed.is_some()) {
                session.put_setting(setting, None)?;
            }
            let sql = "SELECT project, max(place) + 1 FROM (SELECT project, place FROM afresh.entries \
                       UNION ALL SELECT project, place FROM afresh.notes) facts GROUP BY project";
            for row in session.run_query(sql, &[])? {
                let next_row_id = row.get::<_, i64>(1).cast_unsigned();
                let project = reset_project_row(
                    session,
                    &ProjectRow { name: row.get(0), next_row_id, ..ProjectRow::default() },
                )?;
                session.put_project(&project)?;
                index_project(session, project, &mut embed)?;
            }
            set_version(session, "caches", DERIVED_TABLES_VERSION)
        })?;
        self.vacuum_tables()
    }
}

/// Lets an upgrade skip corrupt rows, whose ids are read here while the old id index exists. An outdated
/// derived table may not decode, and then the remaining corrupt rows get generated ids.
fn log_corrupt_rows(session: &PostgresSession<'_>) {
    let reader = StoreReader::new(&session.store.info, session);
    reader.tolerate_corruption();
    let _ = create_copy_source(session, &reader)
        .and_then(|mut copy_source| copy_source.source_rows.try_for_each(|row| row.map(drop)));
}

/// Fills the derived tables for one project.
fn index_project(
    session: &PostgresSession<'_>,
    mut project: ProjectRow,
    embed: &mut Option<EmbedCallback<'_>>,
) -> Result<()> {
    let (writer, name) = (StoreWriter::new(&session.store.info, session), project.name.clone());
    let entries = writer
        .scan_entries_with_row_ids(&name, 0..u64::MAX)?
        .map(|row| row.map(|(row_id, entry)| (row_id, entry, None)));
    let notes = session
        .list_notes(&project)?
        .into_iter()
        .map(|(row_id, note)| Ok((row_id, StoredEntry::default(), Some(note))));
    let mut source_rows = entries.chain(notes).peekable();
    while source_rows.peek().is_some() {
        let batch = source_rows.by_ref().take(EMBEDDING_BATCH_ROWS).collect::<Result<Vec<_>>>()?;
        if let Some(embed) = embed {
            let texts: BTreeSet<_> =
                batch.iter().flat_map(|(_, entry, note)| entry.list_embedded_texts(note.as_ref())).collect();
            writer.embed_missing(&name, texts, embed)?;
        }
        for (row_id, entry, note) in batch {
            if let Some(note) = note {
                session.put_id(&project, IdNamespace::Notes, &note.id, Some(row_id))?;
                writer.index_note(&project, row_id, &note, IndexOperation::Insert)?;
                project.counts.notes += 1;
            } else {
                session.put_id(&project, IdNamespace::Entries, entry.id(), Some(row_id))?;
                writer.index_entry(&project, row_id, &entry, IndexOperation::Insert)?;
                add_entry_to_project(&mut project, &entry);
            }
        }
    }
    session.put_project(&project)
}

/// Returns every source row and tombstone, for a backup or an integrity check.
pub(super) fn create_copy_source<'a>(
    session: &'a PostgresSession<'_>,
    reader: &'a StoreReader<'a>,
) -> Result<CopySource<'a>> {
    let tombstones = session.run_query("SELECT mark FROM afresh.erased", &[])?;
    let tombstones = tombstones.iter().filter_map(|row| row.get::<_, &[u8]>(0).try_into().ok()).collect();
    let scan_project = move |name: &str| -> Result<Box<dyn Iterator<Item = Result<SourceRow>> + 'a>> {
        let project = reader.get_project(name)?.number;
        let entries = reader.scan_entries(name, 0..u64::MAX)?.map(move |entry| {
            Ok(SourceRow { project_number: project, entry: entry?, note: None, raw_rows: None })
        });
        let notes = reader.list_notes(name)?.into_iter().map(Some);
        Ok(Box::new(entries.chain(notes.map(move |note| {
            Ok(SourceRow { project_number: project, entry: StoredEntry::default(), note, raw_rows: None })
        }))))
    };
    let source_rows = (reader.list_projects()?.into_iter()).flat_map(move |name| {
        scan_project(&name).unwrap_or_else(|error| Box::new(std::iter::once(Err(error))))
    });
    Ok(CopySource { tables: session, tombstones, source_rows: Box::new(source_rows) })
}
