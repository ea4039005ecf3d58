//! Notes: statements written by a person or a verifier. The engine never creates a note from model output.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LabelMap, enum_parse, schema::TimestampSchema};

/// The kind of a note.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum NoteKind {
    /// A goal or a constraint, included in every prompt.
    Constitution,
    /// Current state. It expires, and a note with the same key replaces it.
    State,
    /// A verified statement, retrieved by semantic similarity.
    Fact,
}

impl NoteKind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Constitution, Self::State, Self::Fact];

    /// Returns the name used in input and output.
    pub fn name(self) -> &'static str {
        match self {
            Self::Constitution => "constitution",
            Self::State => "state",
            Self::Fact => "fact",
        }
    }
}

enum_parse::impl_enum_names!(NoteKind, "kind of note", "NoteKind");

/// Who wrote or changed a note, and when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Edit")]
pub struct NoteEdit {
    /// The author: the API key that sent the request or, without a key, the name given in the request.
    pub by: String,
    /// The name given in the request, if it differs from the key's name. It is not verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    /// When the edit was made.
    #[schemars(with = "TimestampSchema")]
    pub at: Timestamp,
}

/// A statement that is served with the records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Note {
    /// Unique among the project's notes. For a `state` note it is the key.
    pub id: String,
    /// The project that the note belongs to.
    pub project: String,
    /// The kind of note.
    pub kind: NoteKind,
    /// The statement.
    pub text: String,
    /// The excerpt by which the note is indexed. Only the store serializes it.
    #[serde(default, skip_serializing)]
    #[schemars(skip)]
    pub matched: super::MatchedText,
    /// Files or globs. If there are any, the note is served only to tasks that touch one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// The note is served only to tasks that have all of these tags, which keeps customers' notes separate.
    #[serde(default, skip_serializing_if = "LabelMap::is_empty")]
    pub tags: LabelMap,
    /// When the note stops being served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub expires: Option<Timestamp>,
    /// The creation and each later change, oldest first.
    pub edits: Vec<NoteEdit>,
}

impl Note {
    /// Returns the text by which a `fact` note is embedded.
    pub(crate) fn get_matched_text(&self) -> &str {
        self.matched.get().unwrap_or(&self.text)
    }

    /// A token that changes with every edit.
    pub(crate) fn compute_revision(&self) -> String {
        super::history::hash_revision(&(&self.text, &self.edits))
    }
}
