//! Creates a connection pool from a URL. Error messages never quote the URL, which may contain a password.

use std::time::Duration;

use deadpool_postgres::{Manager, Pool, Runtime};
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::{
    Config, NoTls,
    config::{Host, SslMode},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    error::{Error, ErrorCode, Result},
    runtime::network::is_loopback_host,
};

const DEFAULT_POOL_SIZE: usize = 16;
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The timeout for a free pooled connection, and for an unresponsive server.
const WAIT_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the pool, and the server's location without credentials.
pub(super) fn create_pool(url: &str) -> Result<(Pool, String)> {
    let ConnectionOptions { mut config, root_cert_path, pool_size } = ConnectionOptions::parse(url)?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("afresh");
    }
    if config.get_tcp_user_timeout().is_none() {
        config
            .tcp_user_timeout(WAIT_TIMEOUT)
            .keepalives_idle(WAIT_TIMEOUT / 2)
            .keepalives_interval(WAIT_TIMEOUT / 6);
    }
    let (location, connect_timeout) =
        (format_location(&config), config.get_connect_timeout().copied().unwrap_or(DEFAULT_CONNECT_TIMEOUT));
    let manager = match config.get_ssl_mode() {
        SslMode::Disable => Manager::new(config, NoTls),
        _ => Manager::new(config, MakeRustlsConnect::new(create_tls_config(root_cert_path.as_deref())?)),
    };
    let builder = Pool::builder(manager).runtime(Runtime::Tokio1).max_size(pool_size);
    let pool = builder.wait_timeout(Some(WAIT_TIMEOUT)).create_timeout(Some(connect_timeout)).build();
    Ok((pool.expect("the pool builder has a runtime"), location))
}

struct ConnectionOptions {
    config: Config,
    /// The file of trusted root certificates, or `None` for the system's.
    root_cert_path: Option<String>,
    pool_size: usize,
}

impl ConnectionOptions {
    fn parse(url: &str) -> Result<Self> {
        // After an unescaped `@`, the rest of a password would be parsed as a host and appear in messages.
        let has_at_in_password_option =
            url.split_once("password=").is_some_and(|(_, rest)| rest.contains('@'));
        if url.matches('@').count() > 1 || has_at_in_password_option {
            return Err(invalid_url_error(
                "has an unescaped `@`; write `@` in a user name or password as %40",
            ));
        }
        let (scheme_and_credentials, rest) = url.split_at(url.find('@').map_or(0, |at| at + 1));
        let (server, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut driver_options, mut mode, mut root_cert_path, mut pool_size) =
            (Vec::new(), None, None, DEFAULT_POOL_SIZE);
        for pair in query.split('&') {
            let Some((key, value)) = url::form_urlencoded::parse(pair.as_bytes()).next() else { continue };
            match (&*key, &*value) {
                ("sslmode", "disable") => mode = Some(SslMode::Disable),
                ("sslmode", "prefer") => mode = Some(SslMode::Prefer),
                ("sslmode", "require" | "verify-ca" | "verify-full") => mode = Some(SslMode::Require),
                ("sslrootcert", file) => root_cert_path = Some(file.to_owned()),
                ("pool_size", size) => {
                    let size = size.parse().ok().filter(|size| (2..=1000).contains(size));
                    pool_size = size.ok_or_else(|| invalid_url_error("needs a pool_size from 2 to 1000"))?;
                }
                _ => driver_options.push(pair),
            }
        }
        let mut config: Config = format!("{scheme_and_credentials}{server}?{}", driver_options.join("&"))
            .parse()
            .map_err(|_| {
                invalid_url_error(
                    "cannot be read; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?OPTION=VALUE",
                )
            })?;
        if config.get_hosts().is_empty() {
            return Err(invalid_url_error(
                "has no host; specify one, or a socket directory with ?host=/run/postgresql",
            ));
        }
        let is_local = config.get_hosts().iter().all(is_local_host) && config.get_hostaddrs().is_empty();
        config.ssl_mode(mode.unwrap_or(if is_local && root_cert_path.is_none() {
            SslMode::Disable
        } else {
            SslMode::Require
        }));
        Ok(Self { config, root_cert_path: root_cert_path.filter(|file| file != "system"), pool_size })
    }
}

fn is_local_host(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => is_loopback_host(name),
        Host::Unix(_) => true,
    }
}

fn format_location(config: &Config) -> String {
    let host = match &config.get_hosts()[0] {
        Host::Tcp(name) => name.clone(),
        Host::Unix(directory) => directory.display().to_string(),
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    format!("postgres://{host}:{port}/{}", config.get_dbname().unwrap_or_default())
}

/// Creates a TLS configuration that always verifies the server's certificate and host name.
fn create_tls_config(root_cert_path: Option<&str>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .expect("the provider supports the default TLS versions");
    let Some(file) = root_cert_path else {
        let missing_roots_error = |error| {
            invalid_url_error(&format!("needs TLS, but {error}; name a certificate with sslrootcert=FILE"))
        };
        return Ok(builder.with_platform_verifier().map_err(missing_roots_error)?.with_no_client_auth());
    };
    let mut store = RootCertStore::empty();
    let certificates = CertificateDer::pem_file_iter(file).into_iter().flatten().flatten();
    if store.add_parsable_certificates(certificates).0 == 0 {
        return Err(invalid_url_error(&format!(
            "has sslrootcert={file}, which cannot be read as PEM certificates"
        )));
    }
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

fn invalid_url_error(reason: &str) -> Error {
    Error::new(ErrorCode::Config, format!("the store's URL {reason}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn remote_host_requires_tls_unless_disabled() {
        for (url, mode) in [
            ("postgres://me@localhost/db", SslMode::Disable),
            ("postgres://me@[::1]:5433/db", SslMode::Disable),
            ("postgres:///db?host=/run/postgresql", SslMode::Disable),
            ("postgres://me@localhost/db?sslrootcert=ca.pem", SslMode::Require),
            ("postgres://me@db.example/db", SslMode::Require),
            ("postgres://me@localhost,db.example/db", SslMode::Require),
            ("postgres://me@localhost/db?sslmode=verify-full", SslMode::Require),
            ("postgres://me@db.example/db?sslmode=disable&connect_timeout=3", SslMode::Disable),
        ] {
            assert_eq!(ConnectionOptions::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn errors_and_location_omit_password() {
        for password in ["hunter2", "hun?ter2", "hun/ter2", "hun%40ter2", "hun@ter2", "hun%ter2", "hun#ter2"]
        {
            for url in [
                format!("postgres://me:{password}@localhost/db"),
                format!("postgres://me:{password}@localhost:port/db"),
                format!("postgres://localhost/db?user=me&password={password}"),
            ] {
                let message = create_pool(&url).map_or_else(|error| error.message, |(_, location)| location);
                assert!(!message.contains("hun") && !message.contains("ter2"), "{url}: {message}");
            }
        }
    }
}
