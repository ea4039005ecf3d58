//! Clients for the afresh executable: as a command, over JSON lines, and over HTTP.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::{Child, ChildStdout, Command, Stdio},
    sync::LazyLock,
    thread,
};

use afresh::record::Step;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::benchmark_store::BenchmarkStore;
use crate::EvalResult;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()
        .expect("failed to start the Tokio runtime")
});

impl BenchmarkStore<'_> {
    pub fn build_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.executable);
        command
            .args(["--config", "/dev/null", "--project", &self.project])
            .env("AFRESH_STORE", &self.location);
        command.args(arguments).env_remove("AFRESH_MODEL").stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    }

    /// Runs the executable with `arguments` and `input` on standard input, and waits for it to exit.
    pub fn run_command(&self, arguments: &[&str], input: &str) -> EvalResult<()> {
        run_to_completion(&mut self.build_command(arguments), input)
    }
}

/// Runs `command` with `input` on standard input. Any output on standard error counts as a failure, because a
/// hook always exits with status 0.
pub fn run_to_completion(command: &mut Command, input: &str) -> EvalResult<()> {
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or("the child's standard input is not piped")?.write_all(input.as_bytes())?;
    io::copy(&mut child.stdout.take().ok_or("the child's standard output is not piped")?, &mut io::sink())?;
    let output = child.wait_with_output()?;
    let succeeded = output.status.success() && output.stderr.is_empty();
    if succeeded { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// A child process that is killed on drop.
pub struct ChildGuard(Child);

impl ChildGuard {
    /// Returns the field `field_name` of the process's `/proc` status, such as `VmHWM`, in MiB.
    pub fn read_memory_mib(&self, field_name: &str) -> EvalResult<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let line = status
            .lines()
            .find(|line| line.starts_with(field_name))
            .ok_or_else(|| format!("the process status has no field {field_name}"))?;
        Ok(line
            .split_whitespace()
            .nth(1)
            .ok_or("the memory field in the process status has no value")?
            .parse::<f64>()?
            / 1024.0)
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A client that executes afresh operations.
pub trait OperationClient {
    fn call_operation(&mut self, op: &str, fields: Value) -> EvalResult<Value>;

    /// Begins and finishes a run, which fails with probability 0.3.
    fn run_task(&mut self, (task, actions): &(String, Vec<Step>)) -> EvalResult<()> {
        let run = self.call_operation("begin", json!({ "task": task }))?["run"].take();
        self.call_operation(
            "finish",
            json!({"run": run, "actions": actions, "outcome": rand::random_bool(0.7)}),
        )
        .map(drop)
    }
}

pub struct JsonLinesClient {
    pub process: ChildGuard,
    replies: BufReader<ChildStdout>,
}

impl JsonLinesClient {
    pub fn spawn_process(command: &mut Command) -> EvalResult<Self> {
        let mut child = command.spawn()?;
        Ok(Self {
            replies: BufReader::new(child.stdout.take().ok_or("the child's standard output is not piped")?),
            process: ChildGuard(child),
        })
    }

    pub fn send_line(&mut self, request: &Value) -> EvalResult<()> {
        Ok(self
            .process
            .0
            .stdin
            .as_mut()
            .ok_or("the child's standard input is not piped")?
            .write_all(format!("{request}\n").as_bytes())?)
    }

    pub fn send_request(&mut self, request: &Value) -> EvalResult<Value> {
        let mut reply = String::new();
        self.send_line(request)?;
        self.replies.read_line(&mut reply)?;
        Ok(serde_json::from_str(&reply)?)
    }
}

impl OperationClient for JsonLinesClient {
    fn call_operation(&mut self, op: &str, mut fields: Value) -> EvalResult<Value> {
        fields["op"] = op.into();
        let reply = self.send_request(&fields)?;
        if reply["ok"] == true { Ok(reply) } else { Err(reply.to_string().into()) }
    }
}

#[derive(Clone)]
pub struct BenchmarkHttpClient {
    base_url: String,
    client: reqwest::Client,
}

impl BenchmarkHttpClient {
    pub fn spawn_server(store: &BenchmarkStore<'_>, flags: &[&str]) -> EvalResult<(ChildGuard, Self)> {
        let mut child = store
            .build_command(&["serve", "--listen", "127.0.0.1:0"])
            .args(flags)
            .stderr(Stdio::piped())
            .spawn()?;
        let (mut log, mut line) = (
            BufReader::new(child.stderr.take().ok_or("the server's standard error is not piped")?),
            String::new(),
        );
        log.read_line(&mut line)?;
        thread::spawn(move || io::copy(&mut log, &mut io::stderr()));
        let base_url =
            line.split(' ').find(|word| word.starts_with("http://")).ok_or(line.as_str())?.to_owned();
        Ok((
            ChildGuard(child),
            Self { base_url, client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build()? },
        ))
    }
}

impl OperationClient for BenchmarkHttpClient {
    fn call_operation(&mut self, op: &str, fields: Value) -> EvalResult<Value> {
        RUNTIME.block_on(async {
            let reply =
                self.client.post(format!("{}v1/{op}", self.base_url)).body(fields.to_string()).send().await?;
            let (status, body) = (reply.status(), reply.text().await?);
            if status.is_success() { Ok(serde_json::from_str(&body)?) } else { Err(body.into()) }
        })
    }
}

/// Starts a mock chat model that replies immediately, so that only the proxy is timed. Returns its base URL.
pub fn start_instant_model() -> EvalResult<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/v1", listener.local_addr()?);
    let body = json!({"choices": [{"message": {"content": "Look up the account, then reply."}}]}).to_string();
    let reply =
        format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream);
            let headers: Vec<_> = request
                .by_ref()
                .lines()
                .map_while(|line| line.ok().filter(|line| !line.is_empty()))
                .collect();
            let length = headers.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            let _ = io::copy(&mut request.take(length.unwrap_or(0)), &mut io::sink());
            let _ = (&stream).write_all(reply.as_bytes());
        }
    });
    Ok(url)
}
