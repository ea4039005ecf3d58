//! The JSON of a source row: the fields that users see, and the matched text, which they do not.

use serde::Serialize;

use crate::record::MatchedText;

#[derive(Serialize)]
pub(super) struct StoredRow<'a, T> {
    #[serde(flatten)]
    fields: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    matched: Option<&'a MatchedText>,
}

impl<'a, T> StoredRow<'a, T> {
    pub(crate) fn new(fields: &'a T, matched: &'a MatchedText) -> Self {
        Self { fields, matched: matched.get().map(|_| matched) }
    }
}
