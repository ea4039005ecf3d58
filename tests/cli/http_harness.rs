//! Starts `afresh serve` and sends HTTP requests to it.

use std::{
    io::{BufRead, BufReader},
    process::Child,
    sync::LazyLock,
    thread::{self, JoinHandle},
};

use reqwest::{Method, header::HeaderMap};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::harness::TestEnvironment;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());
static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_max_idle_per_host(0).build().unwrap()
});

pub type HeaderPairs<'a> = &'a [(&'a str, &'a str)];

pub struct ServerProcess {
    /// The server's host and port.
    pub address: String,
    child: Child,
    log: Option<JoinHandle<String>>,
}

#[derive(Debug)]
pub struct HttpResponse {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl TestEnvironment {
    pub fn start_server(&self, flags: &[&str]) -> ServerProcess {
        let mut child = self.spawn_afresh(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat());
        let (mut stderr, mut log) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        while !log.contains("listening on") {
            assert!(stderr.read_line(&mut log).unwrap() > 0, "{log}");
        }
        let address = log.split("http://").nth(1).unwrap().split('/').next().unwrap().to_owned();
        ServerProcess {
            address,
            child,
            log: Some(thread::spawn(move || log + &std::io::read_to_string(stderr).unwrap())),
        }
    }

    /// Creates an API key and returns its secret.
    pub fn create_api_key(&self, name: &str, flags: &[&str]) -> String {
        self.run_ok(&[&["key", "add", name], flags].concat()).trim().to_owned()
    }
}

impl ServerProcess {
    pub fn try_send(
        &self,
        method: Method,
        path: &str,
        headers: HeaderPairs,
        body: String,
    ) -> reqwest::Result<HttpResponse> {
        let request = CLIENT.request(method, format!("http://{}{path}", self.address)).body(body);
        let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        RUNTIME.block_on(async {
            let response = request.send().await?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Ok(HttpResponse { status, headers, body: response.text().await? })
        })
    }

    pub fn send_get(&self, path: &str, headers: HeaderPairs) -> HttpResponse {
        self.try_send(Method::GET, path, headers, String::new()).unwrap()
    }

    pub fn send_post(&self, path: &str, headers: HeaderPairs, body: impl ToString) -> HttpResponse {
        self.try_send(Method::POST, path, headers, body.to_string()).unwrap()
    }

    /// Calls the operation `op`, authenticated with `key`.
    pub fn call_with_key(&self, key: &str, op: &str, body: Value) -> HttpResponse {
        self.send_post(&format!("/v1/{op}"), &[("x-api-key", key)], body)
    }

    #[track_caller]
    pub fn call_ok(&self, op: &str, body: Value) -> Value {
        self.send_post(&format!("/v1/{op}"), &[], body).assert_status(200).parse_json()
    }

    pub fn send_signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Sends SIGTERM, asserts that the server exits successfully, and returns its log.
    pub fn stop(mut self) -> String {
        self.send_signal(Signal::TERM);
        let (status, log) = (self.child.wait().unwrap(), self.log.take().unwrap().join().unwrap());
        assert!(status.success(), "{log}");
        log
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl HttpResponse {
    #[track_caller]
    pub fn assert_status(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.body);
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }

    #[track_caller]
    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).unwrap_or_else(|| panic!("missing header {name}: {self:#?}")).to_str().unwrap()
    }
}
