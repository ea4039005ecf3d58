//! A loopback HTTP server for tests that mocks a chat model, an embedder or a download mirror.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use afresh::Config;
use serde_json::{Value, json};

use crate::digest::sha256_hex;

const EMBEDDING_DIMENSIONS: usize = 256;

/// A running mock server that records every request body.
pub struct MockServer {
    pub url: String,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl MockServer {
    /// Starts a server. `handle_request` maps a request's path and body to a status code and a response body.
    pub fn new(handle_request: impl Fn(&str, &Value) -> (u16, String) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Value>>>::default();
        let request_log = Arc::clone(&requests);
        thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let (path, request) = read_request(&stream);
                let (status, body) = handle_request(&path, &request);
                request_log.lock().unwrap().push(request);
                let headers =
                    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}", body.len());
                let _ = stream.write_all(format!("{headers}\r\n\r\n{body}").as_bytes());
            }
        });
        Self { url, requests }
    }

    /// Starts a mock model. `generate_reply` maps the system and user messages to a reply, or to `None` for
    /// HTTP 403. Embedding requests return bag-of-words vectors.
    pub fn with_model(generate_reply: impl Fn(&str, &str) -> Option<String> + Send + 'static) -> Self {
        Self::new(move |_, request| {
            if let Some(texts) = request["input"].as_array() {
                let rows =
                    texts.iter().map(|text| json!({"embedding": embed_bag_of_words(text.as_str().unwrap())}));
                return (200, json!({"data": Vec::from_iter(rows)}).to_string());
            }
            let [system, user] = extract_messages(request);
            generate_reply(&system, &user)
                .map_or((403, String::new()), |content| (200, format_chat_reply(&content)))
        })
    }

    /// Returns the text of a configuration file that uses this server as both chat model and embedder.
    pub fn to_config_toml(&self) -> String {
        let table = format!("name = 'scripted'\nbase_url = '{}'\napi_key_env = 'AFRESH_NO_KEY'\n", self.url);
        format!("[model]\n{table}[embedder]\n{table}")
    }

    /// Returns the parsed form of `to_config_toml`.
    pub fn to_config(&self) -> Config {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, self.to_config_toml()).unwrap();
        Config::load(file.path()).unwrap()
    }

    /// Returns the body of each request received so far.
    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }

    /// Returns the system and user messages of each chat request received so far.
    pub fn get_chat_messages(&self) -> Vec<[String; 2]> {
        self.requests()
            .iter()
            .filter(|request| request["messages"].is_array())
            .map(extract_messages)
            .collect()
    }
}

/// Returns a chat response body with a usage of 100 prompt tokens and 10 completion tokens.
pub fn format_chat_reply(content: &str) -> String {
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 10});
    json!({"choices": [{"message": {"content": content}}], "usage": usage}).to_string()
}

/// Returns the system and user messages of `request`.
pub fn extract_messages(request: &Value) -> [String; 2] {
    [0, 1].map(|index| request["messages"][index]["content"].as_str().unwrap().to_owned())
}

fn embed_bag_of_words(text: &str) -> Vec<f32> {
    let mut vector = vec![0.0; EMBEDDING_DIMENSIONS];
    for word in text.to_lowercase().split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()) {
        vector[usize::from_str_radix(&sha256_hex(word)[..4], 16).unwrap() % EMBEDDING_DIMENSIONS] += 1.0;
    }
    vector
}

fn read_request(stream: &TcpStream) -> (String, Value) {
    let (mut reader, mut headers) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut headers).unwrap_or(0) > 2 {}
    let length = headers.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = serde_json::from_reader(reader.take(length.unwrap_or(0))).unwrap_or_default();
    (headers.split(' ').nth(1).unwrap_or_default().to_owned(), body)
}
