//! A loopback HTTP server that mocks a chat model, an embedding endpoint or a model hub.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use crate::harness::TestEnvironment;

/// A unique string that the mock model includes in every hint.
pub const HINT_MARKER: &str = "zq-hint-marker-7731";

#[derive(Clone, Debug)]
pub struct MockRequest {
    /// The request line and the headers, in lower case.
    pub head: String,
    pub body: Value,
    /// The number of requests received before this one.
    pub index: usize,
}

impl MockRequest {
    pub fn system_prompt(&self) -> &str {
        self.body["messages"][0]["content"].as_str().unwrap_or_default()
    }

    pub fn user_prompt(&self) -> &str {
        self.body["messages"][1]["content"].as_str().unwrap_or_default()
    }

    pub fn get_last_message(&self) -> &str {
        let message = self.body["messages"].as_array().and_then(|messages| messages.last());
        message.and_then(|message| message["content"].as_str()).unwrap_or_default()
    }

    pub fn is_hint_request(&self) -> bool {
        self.system_prompt().starts_with("You advise")
    }
}

pub struct MockResponse {
    pub status: u16,
    pub headers: String,
    pub body: Vec<u8>,
}

impl MockResponse {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: String::new(), body: body.to_string().into_bytes() }
    }

    /// Creates a chat completion with only the fields that minimal servers send.
    pub fn from_content(content: &str) -> Self {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
        Self::new(200, json!({"choices": [{"message": {"content": content}}], "usage": usage}))
    }

    /// Creates a hint that contains `HINT_MARKER` if `request` asks for a hint, and a fixed answer otherwise.
    pub fn from_request(request: &MockRequest) -> Self {
        let tip = json!({"kind": "strategy", "trigger": "always", "steps": [format!("follow {HINT_MARKER}")], "sources": ["good"]});
        match request.is_hint_request() {
            true => Self::from_content(&json!({ "tips": [tip] }).to_string()),
            false => Self::from_content("exchange under warranty"),
        }
    }
}

pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<MockRequest>>>,
}

impl MockServer {
    pub fn new(handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}/v1", listener.local_addr().unwrap()), requests: Arc::default() };
        let (handler, requests) = (Arc::new(handler), Arc::clone(&server.requests));
        thread::spawn(move || {
            for stream in listener.incoming() {
                let (handler, requests) = (Arc::clone(&handler), Arc::clone(&requests));
                thread::spawn(move || handle_connection(stream.unwrap(), &*handler, &requests));
            }
        });
        server
    }

    /// Starts a server and configures it as the chat model of `env`.
    pub fn for_environment(
        env: &mut TestEnvironment,
        handler: impl Fn(&MockRequest) -> MockResponse + Send + Sync + 'static,
    ) -> Self {
        let server = Self::new(handler);
        env.set_variable("AFRESH_MODEL", "fake").set_variable("AFRESH_BASE_URL", &server.url);
        server
    }

    pub fn requests(&self) -> Vec<MockRequest> {
        self.requests.lock().unwrap().clone()
    }
}

/// Starts a server that drops every connection, and returns its URL.
pub fn start_disconnecting_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    url
}

fn handle_connection(
    mut stream: TcpStream,
    handler: &dyn Fn(&MockRequest) -> MockResponse,
    requests: &Mutex<Vec<MockRequest>>,
) {
    let (mut reader, mut head) = (BufReader::new(&stream), String::new());
    while reader.read_line(&mut head).unwrap_or(0) > 2 {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    let request = {
        let mut requests = requests.lock().unwrap();
        let request = MockRequest { head, body, index: requests.len() };
        requests.push(request.clone());
        request
    };
    let MockResponse { status, headers, body } = handler(&request);
    let head = format!(
        "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    let _ = stream.write_all(&[head.as_bytes(), &body].concat());
}
