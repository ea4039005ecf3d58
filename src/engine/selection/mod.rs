//! The selection that `forget` and `retract` take, and the scan that matches it against stored text.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    admission::AdmissionPolicy,
    error::{Error, Result},
    record::{LabelMap, Note, labels, schema::TimestampSchema, time},
    store::{StoreReader, StoredEntry},
    text::query::{TextQuery, fold_case},
};

/// Selects the records and runs of a project that meet every given condition.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordSelection {
    /// Those with one of these ids. An empty list selects nothing.
    #[serde(deserialize_with = "deserialize_ids")]
    #[schemars(with = "Vec<String>", skip_serializing_if = "Option::is_none")]
    pub ids: Option<Vec<String>>,
    /// Those with all of these tags.
    #[serde(deserialize_with = "labels::deserialize_labels")]
    pub tags: LabelMap,
    /// Those that contain one of these texts in any field, as whole words in any letter case.
    #[serde(deserialize_with = "deserialize_texts")]
    #[schemars(with = "TextList", skip_serializing_if = "Option::is_none")]
    pub text: Option<Vec<String>>,
    /// Those from before this time.
    #[serde(deserialize_with = "time::deserialize_optional_time")]
    #[schemars(with = "Option<TimestampSchema>")]
    pub before: Option<Timestamp>,
    /// Select the whole project. Without it, a selection with no condition is an error.
    pub whole_project: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a string or a list of strings")]
enum TextList {
    One(String),
    Many(Vec<String>),
}

/// Unlike other fields, `ids` and `text` reject null: ignoring it would widen the selection.
fn deserialize_ids<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Vec::deserialize(deserializer).map(Some)
}

fn deserialize_texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    Ok(Some(match TextList::deserialize(deserializer)? {
        TextList::One(text) => vec![text],
        TextList::Many(texts) => texts,
    }))
}

impl RecordSelection {
    /// Creates a selection of exactly `ids`.
    pub fn from_ids(ids: impl IntoIterator<Item = String>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::default() }
    }

    /// Returns true if there is a condition on tags or text.
    pub(crate) fn has_content_condition(&self) -> bool {
        !self.tags.is_empty() || self.text.is_some()
    }
}

impl RecordSelection {
    /// Validates the selection, sorts its ids, and converts its tags to their stored form.
    pub(crate) fn into_normalized(mut self, admission: AdmissionPolicy) -> Result<Self> {
        let RecordSelection { ids, before, whole_project, .. } = &self;
        if ids.is_none() && before.is_none() && !whole_project && !self.has_content_condition() {
            return Err(Error::invalid_input(
                "nothing is selected; give ids, a tag, a text or a date, or ask for the whole project",
            ));
        }
        self.ids.iter_mut().for_each(|ids| ids.sort());
        admission.admit_labels(&mut self.tags)?;
        Ok(self)
    }
}

/// Where a selection's text occurs in a record, a run or a note.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TextMatch {
    /// The id of the record, run or note.
    pub id: String,
    /// The first field that contains the text.
    pub field: &'static str,
    /// The matching text with its context, in lower case.
    pub excerpt: String,
}

/// The records and runs that a scan selected.
#[derive(Default)]
pub(crate) struct ScanResult {
    pub ids: Vec<String>,
    pub text_matches: Vec<TextMatch>,
}

/// A normalized selection, compiled for matching against the content of rows.
pub(crate) struct SelectionMatcher<'a> {
    selection: &'a RecordSelection,
    query: Option<TextQuery>,
}

impl<'a> SelectionMatcher<'a> {
    pub(crate) fn new(selection: &'a RecordSelection) -> Result<Self> {
        Ok(Self { selection, query: selection.text.as_deref().map(TextQuery::new).transpose()? })
    }

    /// Reads every record and run of `project`, and returns those that match.
    pub(crate) fn scan_entries(&self, reader: &StoreReader<'_>, project: &str) -> Result<ScanResult> {
        let mut result = ScanResult::default();
        for entry in reader.scan_entries(project, 0..u64::MAX)? {
            let entry = entry?;
            let tags =
                entry.record.as_ref().map(|record| &record.tags).or(entry.run.as_ref().map(|run| &run.tags));
            if tags.zip(entry.at()).is_some_and(|(tags, at)| self.matches_metadata(entry.id(), tags, at))
                && self.matches_text(entry.id(), || list_entry_texts(&entry), &mut result.text_matches)
            {
                result.ids.push(entry.id().to_owned());
            }
        }
        Ok(result)
    }

    /// Returns the ids of the selected notes of `project`. A selection with `before` matches no note.
    pub(crate) fn scan_notes(
        &self,
        reader: &StoreReader<'_>,
        project: &str,
        text_matches: &mut Vec<TextMatch>,
    ) -> Result<Vec<String>> {
        let mut notes = reader.list_notes(project)?;
        notes.retain(|note| {
            self.matches_metadata(&note.id, &note.tags, Timestamp::MAX)
                && self.matches_text(&note.id, || list_note_texts(note), text_matches)
        });
        Ok(notes.into_iter().map(|note| note.id).collect())
    }

    fn matches_metadata(&self, id: &str, tags: &LabelMap, at: Timestamp) -> bool {
        let RecordSelection { ids, tags: requested_tags, before, .. } = self.selection;
        ids.as_ref().is_none_or(|ids| ids.binary_search_by(|other| other.as_str().cmp(id)).is_ok())
            && before.is_none_or(|before| at < before)
            && requested_tags.iter().all(|requested| tags.iter().any(|stored| is_same_tag(requested, stored)))
    }

    fn matches_text<'t>(
        &self,
        id: &str,
        list_texts: impl FnOnce() -> Vec<(&'static str, &'t String)>,
        text_matches: &mut Vec<TextMatch>,
    ) -> bool {
        let Some(query) = &self.query else { return true };
        let found =
            list_texts().into_iter().find_map(|(field, text)| Some((field, query.find_excerpt(text)?)));
        found
            .map(|(field, excerpt)| text_matches.push(TextMatch { id: id.to_owned(), field, excerpt }))
            .is_some()
    }
}

/// Compares two tags, ignoring letter case except in an opaque id such as `0Xa7Kq`, where it distinguishes
/// customers.
fn is_same_tag((name, value): (&String, &String), (stored_name, stored_value): (&String, &String)) -> bool {
    let is_opaque_id = |text: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && text.contains(|c: char| c.is_ascii_digit())
            && text.contains(char::is_lowercase)
            && text.chars().skip(1).any(char::is_uppercase)
    };
    fold_case(name) == fold_case(stored_name)
        && (value == stored_value
            || !is_opaque_id(value) && fold_case(value.trim()) == fold_case(stored_value.trim()))
}

/// Returns every caller-supplied text of `entry`, with the name of its field.
pub(crate) fn list_entry_texts(entry: &StoredEntry) -> Vec<(&'static str, &String)> {
    let mut texts = Vec::new();
    if let Some(record) = entry.record.as_deref() {
        texts.extend(record.tags.values().map(|text| ("tags", text)));
        texts.extend(record.list_texts());
        texts.extend(record.conditions.values().map(|text| ("conditions", text)));
        texts.extend(record.paths.iter().map(|text| ("paths", text)).chain([("id", &record.id)]));
    }
    if let Some(run) = entry.run.as_deref() {
        let labels = [&run.tags, &run.conditions, &run.filter].into_iter().flat_map(LabelMap::values);
        let fields = [&run.task, &run.id].into_iter().chain(&run.context).chain(&run.paths).chain(labels);
        texts.extend(fields.map(|text| ("run", text)));
    }
    texts
}

/// Returns the texts of `note` without its authors: erasing a person must not erase every note that they
/// edited.
fn list_note_texts(note: &Note) -> Vec<(&'static str, &String)> {
    let fields = [&note.text, &note.id].into_iter().chain(note.tags.values()).chain(&note.paths);
    fields.map(|text| ("note", text)).collect()
}
pub(crate) mod descendants;
pub(crate) mod precedent_copies;
