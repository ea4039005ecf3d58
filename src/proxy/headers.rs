//! Selects the headers that the proxy forwards, and parses its own.

use axum::http::{HeaderMap, header::AUTHORIZATION};

use crate::{
    api::AccessGrant,
    error::{Error, Result},
    record::{LabelMap, labels},
};

/// The request and response header with the run id.
pub(crate) const RUN_HEADER: &str = "x-afresh-run";
/// Hop-by-hop headers, and headers that apply only to the upstream's origin.
pub(crate) const STRIPPED_RESPONSE_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "transfer-encoding",
    "content-length",
    "set-cookie",
    "alt-svc",
    "strict-transport-security",
];

/// Returns the client headers to forward upstream. An afresh API key is never included.
pub(crate) fn select_forwarded_headers(headers: &HeaderMap, grant: &AccessGrant) -> HeaderMap {
    let is_forwarded = |name: &str| {
        name.starts_with("openai-") || name == "accept" || name == AUTHORIZATION && grant.key.is_none()
    };
    headers
        .iter()
        .filter(|(name, _)| is_forwarded(name.as_str()))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Parses the labels in header `name`, such as `customer=c-981, region=north`.
pub(crate) fn parse_label_header(headers: &HeaderMap, name: &str) -> Result<LabelMap> {
    let text = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()) + ",");
    let text: String = text.collect();
    let pairs = text.split(',').map(str::trim).filter(|pair| !pair.is_empty()).map(labels::parse_pair);
    let pairs = pairs.collect::<Result<_, _>>().map_err(Error::invalid_input);
    pairs.and_then(labels::from_pairs).map_err(|error| error.with_location(name))
}
