//! The HTTP client for an OpenAI-compatible server, with one deadline per call, bounded retries, and errors
//! that never quote the response body.
//!
//! Servers repeat the prompt in their errors, and async-openai logs any body that it cannot parse. Every
//! response is therefore read here first, and only a successful one with valid JSON is passed on.

use std::{sync::OnceLock, time::Duration};

use async_openai::{Client, config::Config, error::OpenAIError, middleware::HttpRequestFactory};
use bytes::Bytes;
use reqwest::{
    Url,
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER},
    redirect,
};
use secrecy::SecretString;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use super::{error::EndpointError, request::EndpointRequest};
use crate::{
    error::{Error, ErrorCode, Result},
    runtime::{RUNTIME, network},
};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// The timeout of a forwarded request. The original client has its own timeout; this one only ends requests
/// whose client has none.
const FORWARD_TIMEOUT: Duration = Duration::from_secs(3600);

/// The base URL and credentials of a server. Unlike async-openai's configuration, it reads no default
/// environment variables.
#[derive(Clone)]
struct ServerAddress {
    base_url: Url,
    headers: HeaderMap,
    api_key: SecretString,
}

impl ServerAddress {
    fn new(base_url: &str, key_variable: &str) -> Result<Self> {
        let parsed_url =
            Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let parsed_url = parsed_url.ok_or_else(|| {
            Error::new(
                ErrorCode::Config,
                "the base URL is not an http or https address; write it as http://localhost:11434/v1",
            )
        })?;
        let api_key = std::env::var(key_variable).unwrap_or_default().trim().to_owned();
        let mut headers = HeaderMap::new();
        if !api_key.is_empty() {
            let mut value = HeaderValue::from_str(&format!("Bearer {api_key}")).map_err(|_| {
                Error::new(
                    ErrorCode::Config,
                    format!(
                        "{key_variable} contains a character that is not valid in an HTTP header; set it \
                         to the API key"
                    ),
                )
            })?;
            value.set_sensitive(true);
            headers.insert(AUTHORIZATION, value);
        }
        Ok(Self { base_url: parsed_url, headers, api_key: api_key.into() })
    }
}

impl Config for ServerAddress {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, path: &str) -> String {
        let mut url = self.base_url.clone();
        url.set_path(&format!("{}{path}", self.base_url.path().trim_end_matches('/')));
        url.into()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        self.base_url.as_str()
    }

    fn api_key(&self) -> &SecretString {
        &self.api_key
    }
}

struct HttpClients {
    /// Sends afresh's own requests, through `execute_request`.
    openai: Client<ServerAddress>,
    /// Sends forwarded requests.
    raw: reqwest::Client,
}

impl HttpClients {
    fn new(address: ServerAddress) -> Result<Self, EndpointError> {
        // A redirect would send text to a server that the user did not configure.
        let mut builder =
            network::create_http_client_builder(&address.base_url).redirect(redirect::Policy::none());
        if address.base_url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| EndpointError::from_transport(&error))?;
        let sender = http.clone();
        let service = tower::service_fn(move |factory: HttpRequestFactory| {
            let http = sender.clone();
            async move {
                let request = factory.build().await?;
                execute_request(&http, request).await.map_err(|error| OpenAIError::Boxed(Box::new(error)))
            }
        });
        Ok(Self { openai: Client::build(http.clone(), address).with_http_service(service), raw: http })
    }
}

/// A client for one server. Its HTTP clients are created on first use, because they load the system's
/// certificates.
pub(crate) struct EndpointClient {
    address: ServerAddress,
    max_retries: u32,
    clients: OnceLock<Result<HttpClients, EndpointError>>,
}

impl EndpointClient {
    /// Validates `base_url`, and reads the API key from the environment variable `key_variable` if it is set.
    pub(crate) fn new(base_url: &str, key_variable: &str, max_retries: u32) -> Result<Self> {
        Ok(Self {
            address: ServerAddress::new(base_url, key_variable)?,
            max_retries,
            clients: OnceLock::new(),
        })
    }

    /// Returns the base URL without credentials or query, for use in messages.
    pub(crate) fn to_redacted_url(&self) -> String {
        network::redact_url(&self.address.base_url)
    }

    fn get_clients(&self) -> Result<&HttpClients, EndpointError> {
        self.clients.get_or_init(|| HttpClients::new(self.address.clone())).as_ref().map_err(Clone::clone)
    }

    /// Sends `body` unchanged with POST, or sends GET if it is `None`. The configured API key, if any,
    /// replaces the one in `headers`.
    pub(crate) async fn forward_request(
        &self,
        path: &str,
        mut headers: HeaderMap,
        body: Option<Bytes>,
    ) -> Result<reqwest::Response, EndpointError> {
        let (address, http) = (&self.address, &self.get_clients()?.raw);
        headers.extend(address.headers());
        let request = match body {
            Some(body) => http.post(address.url(path)).header(CONTENT_TYPE, "application/json").body(body),
            None => http.get(address.url(path)),
        };
        request
            .headers(headers)
            .timeout(FORWARD_TIMEOUT)
            .send()
            .await
            .map_err(|error| EndpointError::from_transport(&error))
    }

    /// Sends `request` until it succeeds, `deadline` passes or the retries are exhausted. Increments
    /// `call_count` for each attempt.
    pub(crate) fn post_with_retries(
        &self,
        request: &EndpointRequest<'_>,
        deadline: Instant,
        call_count: &mut u64,
    ) -> Result<Value, EndpointError> {
        let client = &self.get_clients()?.openai;
        RUNTIME.block_on(async {
            let mut retry_indexes = 0..self.max_retries;
            loop {
                *call_count += 1;
                let error = match timeout_at(deadline, post_once(client, request)).await {
                    Ok(Ok(reply)) => return Ok(reply),
                    Ok(Err(error)) => error,
                    Err(_) => return Err(EndpointError::TimedOut),
                };
                match retry_indexes.next().and_then(|retry_index| error.get_retry_delay(retry_index)) {
                    Some(delay) if delay < deadline.saturating_duration_since(Instant::now()) => {
                        tracing::info!(%error, ?delay, "retrying the request");
                        sleep(delay).await;
                    }
                    _ => return Err(error),
                }
            }
        })
    }
}

/// Sends `request` once. The reply is untyped, because compatible servers omit fields that OpenAI requires.
async fn post_once(
    client: &Client<ServerAddress>,
    request: &EndpointRequest<'_>,
) -> Result<Value, EndpointError> {
    let reply = match request {
        EndpointRequest::Chat(chat) => client.chat().create_byot(chat.to_body()).await,
        EndpointRequest::Embeddings(embeddings) => {
            client.embeddings().create_byot(embeddings.to_body()).await
        }
    };
    reply.map_err(|error| match error {
        OpenAIError::Boxed(boxed) => boxed.downcast().map_or(EndpointError::InvalidResponse, |error| *error),
        _ => EndpointError::InvalidResponse,
    })
}

async fn execute_request(
    http: &reqwest::Client,
    request: reqwest::Request,
) -> Result<reqwest::Response, EndpointError> {
    let mut response = http.execute(request).await.map_err(|error| EndpointError::from_transport(&error))?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| EndpointError::from_transport(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_REPLY_BYTES {
            return Err(EndpointError::InvalidResponse);
        }
    }
    if !response.status().is_success() {
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        return Err(EndpointError::from_response(
            response.status(),
            &body,
            retry_after.map(Duration::from_secs),
        ));
    }
    serde_json::from_slice::<Value>(&body).map_err(|_| EndpointError::InvalidResponse)?;
    Ok(http::Response::new(body).into())
}
