//! The note operations: add, edit, remove and list. A note is a statement by a person or
//! a check.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Engine, retriever::notes::is_valid_at},
    error::{Error, ErrorCode, Result},
    record::{LabelMap, Note, NoteEdit, NoteKind, generate_id, labels, schema::TimestampSchema, time},
    store::ErasureSelection,
    text,
};

/// The time to live of a `state` note that has no `expires`.
const DEFAULT_STATE_NOTE_TTL: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Adds a note.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddNoteRequest {
    /// What kind of statement it is.
    pub kind: NoteKind,
    /// The statement.
    pub text: String,
    /// Its author, or the check that verified it. With a key it is optional, and the key is the author.
    pub by: Option<String>,
    /// The name of the key that sent the request.
    #[serde(skip)]
    pub key_name: Option<String>,
    /// Its id. A `state` note needs one, and replaces the earlier note with that key.
    pub key: Option<String>,
    /// Serve it only to tasks that touch one of these files or globs.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Serve it only to tasks that have all of these as tags or as their filter.
    #[serde(default, deserialize_with = "labels::deserialize_labels")]
    pub tags: LabelMap,
    /// When it expires. A `state` note expires after a week by default.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub expires: Option<Timestamp>,
}

/// Changes a note. Omitted fields keep their values.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EditNoteRequest {
    /// The note's id.
    pub note: String,
    /// The author of the edit. With a key it is optional, and the key is the author.
    pub by: Option<String>,
    /// The name of the key that sent the request.
    #[serde(skip)]
    pub key_name: Option<String>,
    /// The revision that the editor read. If the note has changed since, the request is a conflict.
    pub revision: Option<String>,
    /// The new statement.
    pub text: Option<String>,
    /// The new files or globs.
    pub paths: Option<Vec<String>>,
    /// The new expiry. An expired `state` note that is given none lasts another week.
    #[serde(default, deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub expires: Option<Timestamp>,
}

/// Removes a note.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveNoteRequest {
    /// The note's id.
    pub note: String,
    /// The revision that the sender read. If the note has changed since, the request is a conflict.
    pub revision: Option<String>,
}

/// Lists notes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListNotesRequest {
    /// List only notes of this kind.
    pub kind: Option<NoteKind>,
    /// Include expired notes.
    pub expired: bool,
}

/// A note after it was added or edited, or before it was removed.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "NoteReply")]
pub struct NoteResponse {
    /// The note.
    pub note: Note,
    /// The revision to send with `note-edit` and `note-remove`.
    pub revision: String,
    /// Why the note is not served, if it is expired.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

/// A project's notes.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "Notes")]
pub struct ListNotesResponse {
    /// The notes, oldest first.
    pub notes: Vec<Note>,
    /// The revision of each, by id, to send with `note-edit` and `note-remove`.
    pub revisions: BTreeMap<String, String>,
}

impl Engine {
    /// Adds a note, or replaces the `state` note with the same key.
    pub fn add_note(&self, project: &str, request: AddNoteRequest) -> Result<NoteResponse> {
        let AddNoteRequest { kind, text, by, key_name, key, paths, tags, expires } = request;
        if kind == NoteKind::State && key.is_none() {
            return Err(Error::invalid_input(
                "a state note needs a key, by which a later note replaces it; set `key`",
            ));
        }
        let expires = expires.or((kind == NoteKind::State).then(|| time::now() + DEFAULT_STATE_NOTE_TTL));
        let id = key.unwrap_or_else(generate_id);
        let note = Note {
            id,
            project: project.to_owned(),
            kind,
            text,
            matched: Default::default(),
            paths,
            tags,
            expires,
            edits: Vec::new(),
        };
        self.put_note(note, build_edit(by, key_name)?, |stored, note| match stored {
            Some(stored) if stored.tags != note.tags => {
                let message =
                    format!("the note {:?} already exists with other tags; use another `key`", note.id);
                Err(Error::new(ErrorCode::Conflict, message))
            }
            Some(stored) if stored.kind != kind || kind != NoteKind::State && stored.text != note.text => {
                let message = format!("the note {:?} already exists; edit it, or use another `key`", note.id);
                Err(Error::new(ErrorCode::Conflict, message))
            }
            _ => Ok(()),
        })
    }

    /// Changes a note, and records the author and time of the edit.
    pub fn edit_note(&self, project: &str, request: EditNoteRequest) -> Result<NoteResponse> {
        let EditNoteRequest { note: id, by, key_name, revision, text, paths, expires } = request;
        let original = self
            .store
            .read(|reader| reader.get_note(project, &id))?
            .ok_or_else(|| build_note_not_found_error(project, &id))?;
        check_revision(&original, revision.as_deref())?;
        let is_renewed = original.kind == NoteKind::State && !is_valid_at(&original, time::now());
        let expires = expires.or(is_renewed.then(|| time::now() + DEFAULT_STATE_NOTE_TTL));
        let (text, paths) =
            (text.unwrap_or_else(|| original.text.clone()), paths.unwrap_or_else(|| original.paths.clone()));
        let note = Note { text, paths, expires: expires.or(original.expires), ..original.clone() };
        self.put_note(note, build_edit(by, key_name)?, |stored, _| match stored == Some(&original) {
            true => Ok(()),
            false => Err(Error::new(
                ErrorCode::Conflict,
                format!("the note {id:?} was changed concurrently; read it again and retry"),
            )),
        })
    }

    /// Removes a note, and erases its text and that of its earlier versions from the store's files.
    pub fn remove_note(&self, project: &str, request: &RemoveNoteRequest) -> Result<NoteResponse> {
        let RemoveNoteRequest { note: id, revision } = request;
        if !self.store.exists() {
            return Err(build_note_not_found_error(project, id));
        }
        let note = self.store.write(|writer| {
            writer.lock_projects(&[project].into())?;
            let note =
                writer.get_note(project, id)?.ok_or_else(|| build_note_not_found_error(project, id))?;
            check_revision(&note, revision.as_deref())?;
            writer.remove_note(project, id).map(|_| note)
        })?;
        // An empty erasure purges deleted rows and leaves no tombstone, so an export can still restore the
        // note.
        let purge_result = self.store.erase_selected_rows(|_| {
            Ok((BTreeMap::from([(project.to_owned(), ErasureSelection::default())]), ()))
        });
        purge_result.map_err(|error| {
            error.with_location(
                "the note is removed, but its text may stay in the store until the next `forget`",
            )
        })?;
        self.embeddings.clear();
        Ok(NoteResponse { revision: note.compute_revision(), note, warning: None })
    }

    /// Lists the notes of `project`.
    pub fn list_notes(&self, project: &str, request: &ListNotesRequest) -> Result<ListNotesResponse> {
        let (mut notes, now) = (self.store.read(|reader| reader.list_notes(project))?, time::now());
        notes.retain(|note| {
            request.kind.is_none_or(|kind| kind == note.kind) && (request.expired || is_valid_at(note, now))
        });
        let revisions = notes.iter().map(|note| (note.id.clone(), note.compute_revision())).collect();
        Ok(ListNotesResponse { notes, revisions })
    }

    fn put_note(
        &self,
        note: Note,
        edit: NoteEdit,
        check_conflict: impl Fn(Option<&Note>, &Note) -> Result<()>,
    ) -> Result<NoteResponse> {
        let admission = self.config.admission;
        let mut note = admission.admit_note(Note { edits: vec![edit], ..note })?.into_inner();
        note.matched = crate::engine::task_matcher::select_note_text(&note);
        let vector = (note.kind == NoteKind::Fact)
            .then(|| self.embeddings.get_or_embed(&note.project, note.get_matched_text()))
            .transpose()?;
        self.store.write(|writer| {
            let stored = writer.get_note(&note.project, &note.id)?;
            check_conflict(stored.as_ref(), &note)?;
            note.edits.splice(..0, stored.into_iter().flat_map(|stored| stored.edits));
            let note = admission.admit_note(note)?;
            vector.iter().try_for_each(|vector| {
                writer.store_embedding(&note.project, note.get_matched_text(), vector)
            })?;
            writer.put_note(&note)?;
            let warning = note.expires.filter(|_| !is_valid_at(&note, time::now())).map(|expires| {
                format!("the note expired at {expires}, so it is not served; set `expires` to a later time")
            });
            Ok(NoteResponse { revision: note.compute_revision(), note: note.into_inner(), warning })
        })
    }
}

/// Builds the edit entry of a request. If there is a `key_name`, it is the author, and a different `by` is
/// stored as `on_behalf_of`.
fn build_edit(by: Option<String>, key_name: Option<String>) -> Result<NoteEdit> {
    let author = key_name.or_else(|| by.clone());
    let author =
        author.ok_or_else(|| Error::invalid_input("missing field `by`; name the author of the note"))?;
    Ok(NoteEdit { on_behalf_of: by.filter(|by| *by != author), by: author, at: time::now() })
}

fn check_revision(note: &Note, revision: Option<&str>) -> Result<()> {
    let Some(revision) = revision.filter(|revision| *revision != note.compute_revision()) else {
        return Ok(());
    };
    let editor = note.edits.last().map(|edit| format!(" by {}", edit.by)).unwrap_or_default();
    let message = format!(
        "the note {:?} has been changed{editor} since revision {:?}; nothing was stored, so read it again",
        note.id,
        text::format_single_line(revision, 40)
    );
    Err(Error::new(ErrorCode::Conflict, message))
}

fn build_note_not_found_error(project: &str, id: &str) -> Error {
    let id = text::format_single_line(id, 80);
    Error::new(
        ErrorCode::NotFound,
        format!("project {project:?} has no note {id:?}; `afresh note list` shows the ids"),
    )
}
