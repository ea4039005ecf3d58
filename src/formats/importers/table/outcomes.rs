//! Maps the values in a table's outcome column to statuses.

use std::collections::{BTreeMap, HashMap};

use super::{format_quoted_list, normalize_text};
use crate::{
    error::{Error, Result},
    formats::{
        ImportOptions,
        sink::{ReadError, ReadResult},
    },
    record::Status,
};

/// Unambiguous outcome words. "Closed" and "done" do not distinguish success from failure, so the user must
/// map them.
const DEFAULT_STATUS_WORDS: [(Status, &str); 3] = [
    (
        Status::Success,
        "success successful succeeded ok pass passed true yes y 1 solved resolved fixed correct",
    ),
    (
        Status::Failure,
        "failure fail failed unsuccessful false no n 0 unsolved unresolved notresolved incorrect",
    ),
    (Status::Unknown, "unknown open new pending inprogress hold onhold na null none"),
];
/// One more than a message lists, so that it can end with "and more".
const MAX_UNRECOGNISED_VALUES: usize = 21;

#[derive(Debug)]
pub(super) struct OutcomeMapping {
    statuses: HashMap<String, Status>,
    /// The values that map to no status: the first original spelling of each normalized value.
    unrecognised_values: BTreeMap<String, String>,
    first_unrecognised_line: Option<u64>,
}

/// Normalizes `value` for comparison. A number keeps its sign and decimal point, and a symbol is unchanged. A
/// word keeps a question mark, and a success word keeps a cross mark, which contradicts it.
pub(super) fn normalize_value(value: &str) -> String {
    let value = value.trim();
    match (value.parse::<f64>(), normalize_text(value)) {
        (Ok(number), _) => number.to_string(),
        (_, letters) if letters.is_empty() => value.trim_matches(['-', '–', '—', '?']).to_owned(),
        (_, letters) if value.contains('?') => letters + "?",
        (_, letters)
            if value.contains(['❌', '✗', '✘'])
                && DEFAULT_STATUS_WORDS[0].1.split(' ').any(|word| word == letters) =>
        {
            letters + "✗"
        }
        (_, letters) => letters,
    }
}

impl OutcomeMapping {
    pub(crate) fn new(options: &ImportOptions) -> Result<Self> {
        let mut statuses = HashMap::new();
        for (status, values) in
            Status::ALL.into_iter().zip([&options.success, &options.failure, &options.unknown])
        {
            for value in values {
                if let Some(other) =
                    statuses.insert(normalize_value(value), status).filter(|other| *other != status)
                {
                    return Err(Error::invalid_input(format!(
                        "{value:?} is given to both --{other} and --{status}"
                    )));
                }
            }
        }
        let defaults = DEFAULT_STATUS_WORDS
            .iter()
            .flat_map(|(status, words)| words.split(' ').map(|word| (word, *status)));
        for (word, status) in defaults.chain([("", Status::Unknown)]) {
            statuses.entry(word.to_owned()).or_insert(status);
        }
        Ok(Self { statuses, unrecognised_values: BTreeMap::new(), first_unrecognised_line: None })
    }

    pub(crate) fn get_status(&self, value: &str) -> Option<Status> {
        self.statuses.get(&normalize_value(value)).copied()
    }

    /// Records `value` during the first pass, if it maps to no status.
    pub(crate) fn observe_value(&mut self, line: u64, value: &str) {
        if self.get_status(value).is_none() && self.unrecognised_values.len() < MAX_UNRECOGNISED_VALUES {
            self.first_unrecognised_line.get_or_insert(line);
            self.unrecognised_values.entry(normalize_value(value)).or_insert_with(|| value.to_owned());
        }
    }

    /// Returns an error that lists the unrecognised values of `column`, if there are any.
    pub(crate) fn check_all_recognised(&self, column: &str) -> ReadResult {
        let Some(line) = self.first_unrecognised_line else { return Ok(()) };
        let message = format!(
            "the column {column:?} has values that could mean success or failure: {}; list each under \
             --success, --failure or --unknown, or ignore the column with --map outcome=",
            format_quoted_list(self.unrecognised_values.values())
        );
        Err(ReadError::InvalidInput(Some(line), Error::invalid_input(message)))
    }
}
