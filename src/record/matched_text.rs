//! The cached extract of a task by which its record is embedded and indexed.

use serde::{Deserialize, Serialize};

/// The part of a composite task that distinguishes it, as selected when the record was last indexed.
///
/// It is stored with its row, so that the row's derived data can be removed again. It is a cache: it is never
/// exported, and two values always compare equal, so that it cannot make a retry differ from its original.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MatchedText(Option<MatchedExcerpt>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct MatchedExcerpt {
    text: String,
    is_log: bool,
}

impl MatchedText {
    pub(crate) fn new(text: String, is_log: bool) -> Self {
        Self(Some(MatchedExcerpt { text, is_log }))
    }

    /// The extract, or `None` if the task is matched whole.
    pub fn get(&self) -> Option<&str> {
        self.0.as_ref().map(|extract| extract.text.as_str())
    }

    pub(crate) fn get_mut(&mut self) -> Option<&mut String> {
        self.0.as_mut().map(|extract| &mut extract.text)
    }

    /// Whether the extract consists of lines of program output.
    pub(crate) fn is_log(&self) -> bool {
        self.0.as_ref().is_some_and(|extract| extract.is_log)
    }

    /// Compares the contents, which `==` does not.
    pub(crate) fn is_identical_to(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl PartialEq for MatchedText {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for MatchedText {}
