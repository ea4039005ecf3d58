//! Reads the requester of a ticket into the tags `requester` and `requester_email`.
//!
//! These tags do not affect a row's id, and an invalid cell in their columns never rejects a row.

use std::sync::LazyLock;

use regex::Regex;

use super::{is_missing, normalize_text};
use crate::{
    limits,
    record::{
        LabelMap,
        labels::{REQUESTER_EMAIL_TAG, REQUESTER_TAG},
    },
    text::compile_regex,
};

/// Header names for the requester, in order of preference. `name` or `email` may follow.
#[rustfmt::skip]
const ROLES: [&str; 13] = [
    "requester", "requestor", "requestedby", "customer", "contact", "client", "sender", "from", "caller", "reporter",
    "submitter", "enduser", "user",
];
const EMAIL_SUFFIXES: [&str; 2] = ["email", "emailaddress"];

/// The indexes of the columns that identify the requester.
#[derive(Debug, Default)]
pub(super) struct RequesterColumns {
    /// One column with the whole name, or the first name and the last name.
    name: Vec<usize>,
    email: Option<usize>,
}

impl RequesterColumns {
    /// Finds the columns among the `headers` whose index `is_available`. A tag that `is_mapped` gets no
    /// column here.
    pub(crate) fn from_headers(
        headers: &[String],
        is_available: impl Fn(usize) -> bool,
        is_mapped: impl Fn(&str) -> bool,
    ) -> Self {
        let headers = Vec::from_iter(headers.iter().map(|header| normalize_text(header)));
        let find_column = |role: &str, suffixes: &[&str]| {
            (0..headers.len()).filter(|&index| is_available(index)).find(|&index| {
                let header = headers[index].strip_prefix("ticket").filter(|_| !role.is_empty());
                header
                    .unwrap_or(&headers[index])
                    .strip_prefix(role)
                    .is_some_and(|suffix| suffixes.contains(&suffix))
            })
        };
        let find_name = |role: &str| {
            let parts = || {
                Some(vec![find_column(role, &["firstname"])?, find_column(role, &["lastname", "surname"])?])
            };
            find_column(role, &["name", "fullname"]).map(|index| vec![index]).or_else(parts)
        };
        let email = ROLES.into_iter().chain([""]).find_map(|role| find_column(role, &EMAIL_SUFFIXES));
        let name = ROLES
            .into_iter()
            .find_map(|role| find_name(role).or_else(|| Some(vec![find_column(role, &[""])?])))
            // A bare "Name" is a person's only in a table that has their address too.
            .or_else(|| email.and_then(|_| find_name("")));
        Self {
            name: name.filter(|_| !is_mapped(REQUESTER_TAG)).unwrap_or_default(),
            email: email.filter(|_| !is_mapped(REQUESTER_EMAIL_TAG)),
        }
    }

    pub(crate) fn contains_column(&self, index: usize) -> bool {
        self.name.contains(&index) || self.email == Some(index)
    }

    /// The tags of the row with `cells`. Either column may hold `Name <address>`.
    pub(crate) fn read_tags(&self, cells: &[String]) -> LabelMap {
        let get_cell = |index: &usize| {
            let cell = cells.get(*index)?.trim();
            let is_formula_error =
                super::row::FORMULA_ERRORS.contains(&cell) || cell == super::row::UNCALCULATED;
            (!is_missing(cell) && !is_formula_error).then_some(cell)
        };
        let name_cell = Vec::from_iter(self.name.iter().filter_map(get_cell)).join(" ");
        let (name, address_in_name) = split_mailbox(&name_cell);
        let (name_in_email, address) =
            split_mailbox(self.email.iter().find_map(get_cell).unwrap_or_default());
        let name = name.or(name_in_email.filter(|_| address.is_some()));
        [(REQUESTER_TAG, name), (REQUESTER_EMAIL_TAG, address.or(address_in_name))]
            .into_iter()
            .filter_map(|(tag, value)| Some((tag, value?)))
            .map(|(tag, value)| {
                (tag.to_owned(), value[..value.floor_char_boundary(limits::NAME_BYTES.max)].to_owned())
            })
            .collect()
    }
}

/// The display name and the address in `cell`.
fn split_mailbox(cell: &str) -> (Option<&str>, Option<&str>) {
    static ADDRESS: LazyLock<Regex> =
        LazyLock::new(|| compile_regex(r#"[^\s<>()\[\],;:"]+@[^\s<>()\[\],;:"]+"#));
    let address = ADDRESS.find(cell);
    let name = match address {
        Some(address) => {
            cell[..address.start()].trim_end_matches("mailto:").trim_matches([' ', '"', '<', '(', '['])
        }
        None => cell,
    };
    (Some(name).filter(|name| !name.is_empty()), address.map(|address| address.as_str()))
}
