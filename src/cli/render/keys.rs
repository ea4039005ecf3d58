//! Text output of the `key` commands.

use super::{build_header_row, format_table};
use crate::record::ApiKey;

pub(crate) fn format_key_projects(key: &ApiKey) -> String {
    if key.projects.is_empty() { "every project".to_owned() } else { key.projects.join(", ") }
}

pub(crate) fn format_keys(keys: &[ApiKey]) -> String {
    if keys.is_empty() {
        return "There are no keys, so a server listens on loopback alone and needs none.\n".to_owned();
    }
    let format_date = |time: jiff::Timestamp| time.strftime("%Y-%m-%d").to_string();
    let build_row = |key: &ApiKey| {
        [
            key.name.clone(),
            key.role.to_string(),
            format_key_projects(key),
            format_date(key.created),
            key.revoked.map(format_date).unwrap_or_default(),
        ]
    };
    format_table(
        build_header_row(["name", "role", "opens", "made", "revoked"])
            .into_iter()
            .chain(keys.iter().map(build_row)),
    )
}
