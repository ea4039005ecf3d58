//! An environment in a child process, which reads one JSON request per line and writes one JSON reply per
//! line.

use std::{
    io::{self, BufRead, BufReader, Write},
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, RecvTimeoutError, sync_channel},
    thread,
    time::Duration,
};

use afresh::internals::format_single_line;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{EnvironmentDescription, ResetResponse, StepResponse, TaskEnvironment, TaskScore};
use crate::EvalResult;

const REPLY_TIMEOUT: Duration = Duration::from_secs(600);
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// A running adapter process. It inherits this process's standard error.
pub struct SubprocessEnvironment {
    name: String,
    child: Child,
    lines: Receiver<io::Result<String>>,
}

impl SubprocessEnvironment {
    /// Spawns the program `name` with `arguments`.
    pub fn spawn_program(name: &str, arguments: &[String]) -> EvalResult<Self> {
        let spawn_result =
            Command::new(name).args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawn_result
            .map_err(|error| format!("cannot start {name}: {error}; check the command after `--`"))?;
        let output = BufReader::new(child.stdout.take().ok_or("the program has no standard output")?);
        let (sender, lines) = sync_channel(1);
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line)));
        Ok(Self { name: name.to_owned(), child, lines })
    }

    fn send_request<T: DeserializeOwned>(&mut self, request: &Value) -> EvalResult<T> {
        let reply = self.exchange_lines(request);
        Ok(reply.map_err(|error| {
            format!("environment {} failed on request {}: {error}", self.name, request["op"])
        })?)
    }

    fn exchange_lines<T: DeserializeOwned>(&mut self, request: &Value) -> EvalResult<T> {
        const EXITED_MESSAGE: &str = "the process has exited; see its standard error above";
        let input = self.child.stdin.as_mut().ok_or(EXITED_MESSAGE)?;
        input.write_all(format!("{request}\n").as_bytes()).map_err(|_| EXITED_MESSAGE)?;
        let line = self.lines.recv_timeout(REPLY_TIMEOUT).map_err(|error| match error {
            RecvTimeoutError::Timeout => {
                "timed out after 10 minutes waiting for a reply; flush standard output after each line"
            }
            RecvTimeoutError::Disconnected => EXITED_MESSAGE,
        })??;
        let describe_invalid_reply = |error| {
            let remedy = "see the protocol in docs/internals/experiment.md, and write logs to standard error";
            format!("{error} in the reply `{}`; {remedy}", format_single_line(&line, 120))
        };
        let reply: Value = serde_json::from_str(&line).map_err(describe_invalid_reply)?;
        match reply["error"].as_str() {
            Some(message) => Err(message.into()),
            None => Ok(serde_json::from_value(reply).map_err(describe_invalid_reply)?),
        }
    }
}

impl TaskEnvironment for SubprocessEnvironment {
    fn describe(&mut self) -> EvalResult<EnvironmentDescription> {
        self.send_request(&json!({"op": "describe"}))
    }

    fn reset_task(&mut self, task: &str, round: u32) -> EvalResult<ResetResponse> {
        self.send_request(&json!({"op": "reset", "task": task, "round": round}))
    }

    fn execute_action(&mut self, action: &str) -> EvalResult<StepResponse> {
        self.send_request(&json!({"op": "step", "action": action}))
    }

    fn get_score(&mut self) -> EvalResult<TaskScore> {
        let score: TaskScore = self.send_request(&json!({"op": "score"}))?;
        match score.score.filter(|credit| !(0.0..=1.0).contains(credit)) {
            Some(credit) => {
                Err(format!("{} returned score {credit}; expected a value from 0 to 1", self.name).into())
            }
            None => Ok(score),
        }
    }

    fn get_solution(&mut self, task: &str, round: u32) -> EvalResult<Vec<String>> {
        #[derive(Deserialize)]
        struct SolutionResponse {
            actions: Vec<String>,
        }
        let SolutionResponse { actions } =
            self.send_request(&json!({"op": "solution", "task": task, "round": round}))?;
        Ok(actions)
    }
}

/// Closes the child's standard input, which signals it to stop its own subprocesses and exit, then kills it
/// after at most `EXIT_TIMEOUT`.
impl Drop for SubprocessEnvironment {
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.lines.recv_timeout(EXIT_TIMEOUT);
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spawn_shell(script: &str) -> SubprocessEnvironment {
        SubprocessEnvironment::spawn_program("sh", &["-c".to_owned(), script.to_owned()]).unwrap()
    }

    #[test]
    fn shell_script_implements_environment_protocol() {
        let mut environment = spawn_shell(
            r#"while read -r request; do case $request in
                 *'"reset"'*'"round":2'*) won=false; echo '{"goal": "get in", "actions": ["knock"]}' ;;
                 *'"knock"'*) won=true; echo '{"observation": "It opens.", "done": true}' ;;
                 *'"score"'*) echo "{\"success\": $won}" ;;
               esac; done"#,
        );
        let response = environment.reset_task("door", 2).unwrap();
        assert_eq!((response.goal.as_str(), response.state.actions.len()), ("get in", 1));
        assert!(!environment.get_score().unwrap().success);
        assert!(environment.execute_action("knock").unwrap().done);
        assert!(environment.get_score().unwrap().success);
    }

    #[test]
    fn protocol_violation_error_states_cause() {
        for (script, expected_message) in [
            ("exit 0", "the process has exited"),
            ("read -r _; echo Loading...", "write logs to standard error"),
            ("read -r _; echo '{}'", "missing field `success`"),
            (r#"read -r _; echo '{"error": "no game is open"}'"#, "\"score\": no game is open"),
            (r#"read -r _; echo '{"success": true, "score": 100}'"#, "from 0 to 1"),
        ] {
            let error = spawn_shell(script).get_score().unwrap_err().to_string();
            assert!(error.contains(expected_message), "{error}");
        }
    }
}
