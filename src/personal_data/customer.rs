//! Identifies a record's customer from its tags, and compares the customers of two tag sets.

use super::lexicon::{WordClass, classify_word};
use crate::record::{
    LabelMap,
    labels::{REQUESTER_EMAIL_TAG, REQUESTER_TAG},
};

/// The tags that identify one customer, most specific first.
const IDENTITY_TAGS: [&str; 6] = ["customer", "customer_id", REQUESTER_EMAIL_TAG, "email", "user", "user_id"];
/// The tags that contain a customer's name, which another customer may share.
pub(super) const NAME_TAGS: [&str; 3] = [REQUESTER_TAG, "customer_name", "name"];

/// Returns the key and value of each tag that describes the customer.
pub(super) fn list_customer_tags(tags: &LabelMap) -> impl Iterator<Item = (&'static str, &str)> {
    IDENTITY_TAGS.into_iter().chain(NAME_TAGS).filter_map(|key| Some((key, tags.get(key)?.as_str())))
}

/// Returns true if an identifying tag has the same value in `tags` and `other_tags`, and no customer tag has
/// different values.
pub(super) fn is_same_customer(tags: &LabelMap, other_tags: &LabelMap) -> bool {
    let mut is_identified = false;
    for (key, value) in list_customer_tags(tags) {
        let Some(other_value) = other_tags.get(key) else { continue };
        if value.to_lowercase() != other_value.to_lowercase() {
            return false;
        }
        is_identified |= is_identifying(value) && (!NAME_TAGS.contains(&key) || value.contains('@'));
    }
    is_identified
}

/// Returns true if `value` may identify one customer. Returns false for `guest`, `n/a`, `0` and
/// `no-reply@example.org`.
fn is_identifying(value: &str) -> bool {
    let account = value.split('@').next().unwrap_or_default().to_lowercase();
    let has_number = account.contains(|c: char| ('1'..='9').contains(&c)) && account != "-1";
    has_number
        || classify_word(&account) > WordClass::Common
            && !account.contains("reply")
            && !account.contains("anon")
}
