//! The test harness: a temporary directory with a store, and helpers that run `afresh` in it.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::database::TestDatabase;

pub struct TestEnvironment {
    directory: TempDir,
    variables: Vec<(String, String)>,
    /// The store's database, if the tests run on PostgreSQL.
    database: Option<TestDatabase>,
}

#[derive(Debug)]
pub struct ProcessOutput {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn get_repository_path(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// The executable under test. Contract snapshots are generated with that of a release.
fn get_executable() -> String {
    std::env::var("AFRESH_TEST_EXECUTABLE").unwrap_or_else(|_| env!("CARGO_BIN_EXE_afresh").to_owned())
}

impl TestEnvironment {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        fs::create_dir(directory.path().join("tmp")).unwrap();
        let uses_postgres = std::env::var("AFRESH_TEST_BACKEND").is_ok_and(|store| store == "postgres");
        Self { directory, variables: Vec::new(), database: uses_postgres.then(TestDatabase::new) }
    }

    fn get_store_location(&self) -> PathBuf {
        self.database.as_ref().map_or(self.get_path("store"), |database| database.url.clone().into())
    }

    pub fn get_database(&self) -> Option<&TestDatabase> {
        self.database.as_ref()
    }

    /// Lowers the version of the derived tables of the store in `directory`. A database counts as `store`.
    pub fn mark_derived_tables_outdated(&self, directory: &str) {
        if let Some(database) = self.database.as_ref().filter(|_| directory == "store") {
            return database.execute_sql("UPDATE afresh.settings SET value = '1' WHERE name = 'caches'");
        }
        let mut builder = redb::Builder::new();
        builder.set_concurrency_mode(redb::ConcurrencyMode::MultiWriter);
        let database = builder.open(self.get_path(directory).join("afresh.redb")).unwrap();
        let transaction = database.begin_write().unwrap();
        let settings = redb::TableDefinition::<&str, &str>::new("meta");
        transaction.open_table(settings).unwrap().insert("caches", "1").unwrap();
        transaction.commit().unwrap();
    }

    /// Runs `operation` while another writer holds the store's write lock.
    pub fn with_store_locked<T>(&self, operation: impl FnOnce() -> T) -> T {
        let store = afresh::internals::Store::new(&self.get_store_location(), "").unwrap();
        store
            .write(|writer| {
                writer.lock_projects(&["default", "git.example/team/shop"].into()).map(|()| operation())
            })
            .unwrap()
    }

    /// Creates an environment with three records: `good` and `bad`, a success and a failure on a kettle task,
    /// and `other`, an unrelated success.
    pub fn with_sample_records() -> Self {
        let env = Self::new();
        env.import_records(&[
            json!({"id": "good", "task": "The kettle leaks and the customer wants a refund", "at": "2026-03-01",
                   "actions": ["ask for a video of the fault", "exchange under warranty"], "outcome": "success"}),
            json!({"id": "bad", "task": "The kettle drips water and the customer wants the money back",
                   "actions": [{"action": "refuse the request", "observation": "the customer escalates"}],
                   "at": "2026-02-01", "outcome": "failure"}),
            json!({"id": "other", "task": "Rotate the TLS certificate on the proxy", "at": "2026-03-01",
                   "actions": ["certbot renew"], "outcome": "success"}),
        ]);
        env
    }

    /// Creates an environment with the records of `datasets/returns-desk.jsonl`.
    pub fn with_returns_dataset() -> Self {
        let env = Self::new();
        env.run_ok(&["import", &get_repository_path("datasets/returns-desk.jsonl")]);
        env
    }

    pub fn set_variable(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.variables.push((name.to_owned(), value.into()));
        self
    }

    pub fn set_config(&mut self, toml: &str) -> &mut Self {
        let path = self.write_file("config.toml", toml);
        self.set_variable("AFRESH_CONFIG", path)
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.get_path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn import_records(&self, records: &[Value]) {
        let lines: String = records.iter().map(|record| format!("{record}\n")).collect();
        self.run_with_stdin(&["import", "-"], &lines).assert_success();
    }

    /// Builds a command that runs `program` in this environment. The user's own settings are excluded, except
    /// for the embedding model's cache.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("AFRESH_") || name.starts_with("OPENAI_"))
        {
            command.env_remove(name);
        }
        command
            .env_remove("RUST_LOG")
            .env_remove("CLAUDE_PROJECT_DIR")
            .env("AFRESH_STORE", self.get_store_location())
            .env("TMPDIR", self.get_path("tmp"));
        command.env("AFRESH_CONFIG", "/dev/null").envs(self.variables.iter().cloned());
        command
            .current_dir(self.get_path(""))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn spawn_afresh(&self, arguments: &[&str]) -> Child {
        self.build_command(&get_executable()).args(arguments).spawn().unwrap()
    }

    /// Runs a shell script in which `afresh` is the executable under test.
    pub fn run_shell(&self, script: &str) -> ProcessOutput {
        let directory = Path::new(env!("CARGO_BIN_EXE_afresh")).parent().unwrap();
        let path = format!("{}:{}", directory.display(), std::env::var("PATH").unwrap());
        ProcessOutput::from_child(
            self.build_command("bash").env("PATH", path).args(["-c", script]).spawn().unwrap(),
        )
    }

    pub fn run_with_stdin(&self, arguments: &[&str], input: &str) -> ProcessOutput {
        let mut child = self.spawn_afresh(arguments);
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()));
            ProcessOutput::from_child(child)
        })
    }

    pub fn run_command(&self, arguments: &[&str]) -> ProcessOutput {
        self.run_with_stdin(arguments, "")
    }

    #[track_caller]
    pub fn run_ok(&self, arguments: &[&str]) -> String {
        self.run_command(arguments).assert_success().stdout
    }

    /// Runs a command with `--json`, asserts that it succeeds, and parses its output.
    #[track_caller]
    pub fn run_json(&self, arguments: &[&str]) -> Value {
        self.run_command(&[&["--json"], arguments].concat()).assert_success().parse_json()
    }

    pub fn export(&self) -> String {
        self.run_command(&["export"]).stdout
    }

    pub fn start_jsonl(&self) -> JsonLinesSession {
        self.start_session(&["jsonl"])
    }

    /// Starts a command that replies to each line of JSON with one line of JSON.
    pub fn start_session(&self, arguments: &[&str]) -> JsonLinesSession {
        let mut child = self.spawn_afresh(arguments);
        JsonLinesSession { stdout: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Returns the files under `directory` that contain `needle`. A PostgreSQL database counts as the
    /// directory `store`.
    pub fn find_files_containing(&self, directory: &str, needle: impl AsRef<[u8]>) -> Vec<PathBuf> {
        let needle = needle.as_ref();
        let contains_needle =
            |path: &PathBuf| fs::read(path).unwrap().windows(needle.len()).any(|window| window == needle);
        let is_searched = matches!(directory, "" | "store");
        let database =
            self.database.as_ref().filter(|database| is_searched && database.contains_bytes(needle));
        let files = if self.database.is_some() && directory == "store" {
            Vec::new()
        } else {
            self.list_files(directory)
        };
        files.into_iter().filter(contains_needle).chain(database.map(|_| self.get_store_location())).collect()
    }

    pub fn list_files(&self, directory: &str) -> Vec<PathBuf> {
        let entries = walkdir::WalkDir::new(self.get_path(directory)).into_iter().map(Result::unwrap);
        entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
    }
}

impl ProcessOutput {
    pub fn from_child(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    /// Asserts that the exit status is `status` and that standard error contains each of `phrases`.
    #[track_caller]
    pub fn assert_failure(self, status: i32, phrases: &[&str]) -> Self {
        assert!(
            self.status == status && phrases.iter().all(|phrase| self.stderr.contains(phrase)),
            "{self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// A running `afresh jsonl` or `afresh mcp` process.
pub struct JsonLinesSession {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

impl JsonLinesSession {
    pub fn send_line(&mut self, line: impl ToString) {
        self.child.stdin.as_mut().unwrap().write_all((line.to_string() + "\n").as_bytes()).unwrap();
    }

    /// Returns the next reply, or `None` if the process has exited.
    pub fn try_receive(&mut self) -> Option<Value> {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.ends_with('\n').then(|| serde_json::from_str(&line).unwrap())
    }

    pub fn receive(&mut self) -> Value {
        self.try_receive().expect("the process exited without a reply")
    }

    pub fn send_request(&mut self, request: Value) -> Value {
        self.send_line(request);
        self.receive()
    }

    #[track_caller]
    pub fn request_ok(&mut self, request: Value) -> Value {
        let reply = self.send_request(request);
        assert_eq!(reply["ok"], true, "{reply}");
        reply
    }

    /// Returns the ids of the records that a search for `task` finds.
    #[track_caller]
    pub fn search_ids(&mut self, task: &str) -> Vec<String> {
        get_ids(&self.request_ok(json!({"op": "search", "task": task}))["records"])
    }

    /// Closes standard input, asserts that the process succeeds, and returns its standard error.
    pub fn close(mut self) -> String {
        drop(self.child.stdin.take());
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        assert!(self.child.wait().unwrap().success(), "{stderr}");
        stderr
    }
}

impl Drop for JsonLinesSession {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub fn get_ids(records: &Value) -> Vec<String> {
    records.as_array().unwrap().iter().map(|record| as_text(&record["id"]).to_owned()).collect()
}

#[track_caller]
pub fn as_text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a JSON string"))
}

/// Returns the total number of trials of all modes in a `stats` reply.
pub fn count_trials(stats: &Value) -> u64 {
    stats["modes"].as_object().unwrap().values().map(|mode| mode["trials"].as_u64().unwrap()).sum()
}

/// Polls until `condition` returns true. The timeout only prevents a bug from hanging the test suite.
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let start_time = Instant::now();
    while !condition() {
        assert!(
            start_time.elapsed() < Duration::from_secs(120),
            "timed out after 120 s waiting for the condition"
        );
        thread::sleep(Duration::from_millis(10));
    }
}

pub const KETTLE_TASK: &str = "My kettle leaks, and I want a refund";

impl TestEnvironment {
    /// Returns the action of each step in the record `id`.
    pub fn list_actions(&self, id: &str) -> Vec<String> {
        let steps = self.run_json(&["show", id])["record"]["actions"].take();
        steps.as_array().unwrap().iter().map(|step| as_text(&step["action"]).to_owned()).collect()
    }
}
