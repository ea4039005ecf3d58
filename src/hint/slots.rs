//! The slots that replace task-specific values in adapted steps.

use crate::{
    personal_data::list_placeholders,
    record::Record,
    text::{source, tokenizer::ActionToken},
};

/// The slot for a name or for free text.
pub(super) const TEXT_SLOT: &str = "<…>";
/// The slot for free text that is taken from the task.
pub(super) const TASK_TEXT_SLOT: &str = "<words from the task>";
/// The slot for a quantity or an ordinal.
pub(super) const QUANTITY_SLOT: &str = "<n>";
/// The start of a slot that shows the original value as an example. The slot ends with `>`.
pub(super) const EXAMPLE_SLOT_PREFIX: &str = "<e.g. ";
const NUMERIC_ID_SLOT: &str = "<number>";
const DATE_SLOT: &str = "<date>";
const ID_SLOT: &str = "<id>";
/// The name by which the prompt's instructions refer to any slot.
const GENERIC_SLOT: &str = "<slot>";
const ALL_SLOTS: [&str; 8] = [
    TEXT_SLOT,
    TASK_TEXT_SLOT,
    QUANTITY_SLOT,
    NUMERIC_ID_SLOT,
    DATE_SLOT,
    ID_SLOT,
    EXAMPLE_SLOT_PREFIX,
    GENERIC_SLOT,
];

/// Returns the slot that hides `identifier`.
pub(super) fn get_identifier_slot(identifier: &ActionToken) -> &'static str {
    match identifier.text.get(..10) {
        _ if identifier.is_number() => NUMERIC_ID_SLOT,
        Some(date) if date.contains('-') && date.parse::<jiff::civil::Date>().is_ok() => DATE_SLOT,
        _ => ID_SLOT,
    }
}

/// Returns a slot or placeholder that `answer` copied from the memory block in `prompt` and that `task` does
/// not contain.
pub(crate) fn find_unfilled_slot<'a>(answer: &str, prompt: &str, task: &Record) -> Option<&'a str> {
    let slots = ALL_SLOTS.into_iter();
    let is_in_task =
        |token: &str| [&task.task].into_iter().chain(&task.context).any(|text| text.contains(token));
    // In source code, `<id>` is more likely an element of XML.
    let mut candidates = slots.filter(|_| !source::is_source_code(answer)).chain(list_placeholders());
    candidates.find(|token| answer.contains(token) && prompt.contains(token) && !is_in_task(token))
}
