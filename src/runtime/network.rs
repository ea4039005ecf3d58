//! Connection rules that the model clients, the downloader and the PostgreSQL backend share.

use std::{error::Error, net::IpAddr};

/// Returns true if `host` is `localhost` or a loopback address. An IPv6 address may be in brackets.
pub(crate) fn is_loopback_host(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

/// Returns a builder for an HTTP client for `url`. It ignores the proxy variables if the host of `url` is a
/// loopback host.
#[cfg(any(feature = "model-download", feature = "openai"))]
pub(crate) fn create_http_client_builder(url: &url::Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().connect_timeout(std::time::Duration::from_secs(10));
    if url.host_str().is_some_and(is_loopback_host) { builder.no_proxy() } else { builder }
}

/// Returns `url` without credentials, query or trailing slash, for use in messages.
#[cfg(any(feature = "model-download", feature = "openai"))]
pub(crate) fn redact_url(url: &url::Url) -> String {
    url.origin().ascii_serialization() + url.path().trim_end_matches('/')
}

/// Returns the innermost cause of an HTTP client's `error`. The outer errors only repeat the URL, which may
/// contain a password.
pub(crate) fn get_root_cause(error: &dyn Error) -> String {
    let cause = std::iter::successors(error.source(), |cause| (*cause).source()).last();
    cause.map_or_else(|| "no connection".to_owned(), ToString::to_string)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn is_loopback_host_accepts_only_localhost_and_loopback_addresses() {
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "127.0.0.2", "::1", "[::1]"] {
            assert!(is_loopback_host(host), "{host}");
        }
        for host in ["localhost.example", "127.0.0.1.example", "192.0.2.1", "[2001:db8::1]", ""] {
            assert!(!is_loopback_host(host), "{host}");
        }
    }
}
