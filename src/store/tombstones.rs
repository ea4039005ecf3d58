//! Tombstones that recognise an erased record after its source has been edited.
//!
//! The id of an imported row is a hash of its text, so an edit changes it. A ticket number alone is not
//! enough either, since two sheets may both count from 1. A record is therefore recognised by an identifier
//! together with any one attribute that the edit left unchanged.

use super::{StoreReader, encoding};
use crate::{
    error::Result,
    record::{Record, labels},
};

/// A shorter context or step, such as "refund", is too common to identify a record.
const MIN_DISTINCTIVE_BYTES: usize = 20;
/// A shorter ticket number may be the row number of a sheet.
const MIN_UNIQUE_TICKET_BYTES: usize = 5;

const MINUTES_PER_DAY: i64 = 24 * 60;

/// An identifier of a record, and the attributes of which one must also be equal.
struct RecordIdentity {
    identifier: String,
    attributes: Vec<String>,
}

impl RecordIdentity {
    fn from_record(record: &Record) -> Vec<Self> {
        // Spreadsheets drop the seconds.
        let minute = (!record.undated).then(|| record.at.as_second().div_euclid(60));
        let ticket = record.tags.get("ticket");
        let customers = labels::CUSTOMER_TAGS
            .iter()
            .filter_map(|name| Some(format!("{name}={}", record.tags.get(*name)?.to_lowercase())));
        // An id that import generates changes with the text, so it identifies nothing after an edit.
        let explicit_id = (!record.id.starts_with("i-")).then(|| format!("id={}", record.id));
        let identifiers =
            Vec::from_iter(ticket.map(|ticket| format!("ticket={ticket}")).into_iter().chain(explicit_id));
        let texts = record.context.iter().chain(record.actions.first().map(|step| &step.action));
        let texts =
            texts.filter(|text| text.len() >= MIN_DISTINCTIVE_BYTES).map(|text| format!("text={text}"));
        let task = format!("task={}", record.task);
        let (identifiers, attributes) = match minute {
            _ if !identifiers.is_empty() => {
                let is_unique =
                    minute.is_some() || ticket.is_some_and(|ticket| ticket.len() >= MIN_UNIQUE_TICKET_BYTES);
                let time = is_unique.then(|| format!("minute={minute:?}"));
                (identifiers, Vec::from_iter(texts.chain(customers).chain([task]).chain(time)))
            }
            // Without a number, a ticket is identified by its time of day, or else by its customer.
            Some(minute) if minute % MINUTES_PER_DAY != 0 => {
                let request = format!("{task} {:?}", record.context);
                let context = record.context.iter().filter(|text| text.len() >= MIN_DISTINCTIVE_BYTES);
                let attributes = context.map(|text| format!("text={text}")).chain(customers).chain([request]);
                (vec![format!("minute={minute}")], attributes.collect())
            }
            _ => (customers.collect(), vec![format!("{task} {minute:?}")]),
        };
        identifiers
            .into_iter()
            .map(|identifier| Self { identifier, attributes: attributes.clone() })
            .collect()
    }

    /// No record id contains a control character, so this never equals the tombstone of an id and a task.
    fn hash_attribute(&self, project: &str, attribute: &str) -> [u8; 16] {
        encoding::compute_tombstone(project, &format!("\u{1}{}", self.identifier), attribute)
    }
}

/// The tombstones of `record`: for each identifier, one of its own and one with each attribute.
pub(super) fn list_tombstones(record: &Record) -> Vec<[u8; 16]> {
    let mut tombstones = Vec::new();
    for identity in RecordIdentity::from_record(record) {
        let attributes = identity.attributes.iter().map(String::as_str).chain([""]);
        tombstones.extend(attributes.map(|attribute| identity.hash_attribute(&record.project, attribute)));
    }
    tombstones
}

impl StoreReader<'_> {
    /// Whether `record` is another version of an erased record.
    pub(crate) fn is_version_of_erased(&self, record: &Record) -> Result<bool> {
        for identity in RecordIdentity::from_record(record) {
            let has_tombstone = |attribute| {
                self.tables.is_erased(&record.project, &identity.hash_attribute(&record.project, attribute))
            };
            // The identifier's own tombstone settles nearly every record in one lookup.
            if has_tombstone("")? {
                for attribute in &identity.attributes {
                    if has_tombstone(attribute)? {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }
}
