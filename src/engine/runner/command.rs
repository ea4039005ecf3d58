//! Runs a solver or a check as a child process, with text on standard input and a timeout that also
//! terminates its children. If the command exits in time, its background processes, such as a server, keep
//! running.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{limits, privacy::echo, runtime::RUNTIME, text};

/// How long the output of background children is still read after the command has exited.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a command has between SIGTERM and SIGKILL, to stop its containers and release its locks.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(5);
/// The maximum size of captured output. It leaves space in a record for the task and the check's output.
const MAX_OUTPUT_BYTES: usize = limits::RECORD_BYTES.max / 2;

/// The process groups of the commands that are running.
static RUNNING_GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());

/// Temporary directories that hold users' files and must not outlive the process.
static SCRATCH_DIRECTORIES: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Terminates every running command and its children. They are in separate process groups, which Ctrl-C does
/// not reach.
///
/// While the returned guard is held, no command can start or return.
#[must_use]
pub(crate) fn terminate_all_commands() -> impl Sized {
    let running = RUNNING_GROUPS.lock();
    terminate_groups(&running);
    SCRATCH_DIRECTORIES.lock().iter().for_each(|directory| drop(std::fs::remove_dir_all(directory)));
    running
}

/// Makes [`terminate_all_commands`] remove `directory`.
pub(crate) fn remove_on_termination(directory: &Path) {
    let mut directories = SCRATCH_DIRECTORIES.lock();
    directories.retain(|other| other.exists());
    directories.push(directory.to_owned());
}

/// Sends SIGTERM to each process group, and SIGKILL to those that remain after [`TERMINATION_TIMEOUT`].
fn terminate_groups(groups: &[Pid]) {
    let send_signal = |signal| groups.iter().for_each(|&group| _ = kill_process_group(group, signal));
    send_signal(Signal::TERM);
    let deadline = Instant::now() + TERMINATION_TIMEOUT;
    while groups.iter().any(|&group| test_kill_process_group(group).is_ok()) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    send_signal(Signal::KILL);
}

/// What to do with a command's standard error.
#[derive(Clone, Copy)]
pub(crate) enum StderrMode {
    /// Forward it to this process's standard error, without any echoed hint.
    Relay,
    /// Add it to the output.
    Capture,
}

pub(crate) struct CommandOutput {
    pub output: String,
    /// The exit status, or the reason why there is none.
    pub status: Result<i32, String>,
}

/// Runs a program with its arguments. Neither is ever passed through a shell here.
pub(crate) fn run_command(
    program: &[String],
    input: &str,
    run_id: &str,
    stderr_mode: StderrMode,
    command_timeout: Duration,
) -> CommandOutput {
    let (mut output, mut captured_stderr) = (Vec::new(), Vec::new());
    let served_prompt = echo::ServedPrompt::new(input);
    let status = RUNTIME.block_on(async {
        let (name, arguments) = program.split_first().ok_or("is empty")?;
        let (mut child, group) =
            spawn_process_group(Command::new(name).args(arguments).env("AFRESH_RUN", run_id))?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            unreachable!("all three are piped")
        };
        let pipes = async {
            // A command is free not to read its input.
            let write_stdin = async move { stdin.write_all(input.as_bytes()).await.or(Ok(())) };
            let drain_stderr = async {
                match stderr_mode {
                    StderrMode::Relay => relay_stderr(stderr, &served_prompt).await,
                    StderrMode::Capture => collect_head_and_tail(stderr, &mut captured_stderr).await,
                }
            };
            let drain_stdout = async {
                match stderr_mode {
                    // A solver's output is its answer, which truncation would corrupt.
                    StderrMode::Relay => collect_output(stdout, &mut output).await,
                    StderrMode::Capture => collect_head_and_tail(stdout, &mut output).await,
                }
            };
            tokio::try_join!(write_stdin, drain_stdout, drain_stderr)
        };
        tokio::pin!(pipes);
        let mut is_drained = false;
        let wait_for_exit = async {
            tokio::select! {
                           drain_result = &mut pipes => {
            is_drained = true;
            drain_result?;
            }
                           _ = child.wait() => tokio::select! {
                               drain_result = &mut pipes => {
            is_drained = true;
            drain_result?;
            }
                               () = sleep(OUTPUT_DRAIN_TIMEOUT) => {}
                           },
                       }
            child.wait().await
        };
        let exit_result = timeout(command_timeout, wait_for_exit).await;
        if !matches!(exit_result, Ok(Ok(_))) {
            // The pipes are still read, so that a command can report while it shuts down.
            let drain = async {
                if !is_drained {
                    let _ = timeout(TERMINATION_TIMEOUT, &mut pipes).await;
                }
            };
            let _ = tokio::join!(spawn_blocking(move || terminate_groups(&[group])), drain, child.wait());
        }
        RUNNING_GROUPS.lock().retain(|other| *other != group);
        match exit_result {
            Err(_) => Err(format!(
                "was stopped after {} s; if it needs longer, raise its timeout (--solver-timeout, \
                 --check-timeout, or else --timeout)",
                command_timeout.as_secs_f64()
            )),
            Ok(Err(error)) => Err(format!("was stopped because {error}")),
            // A shell reports a command that it could not start, or that a signal ended, in these ways.
            Ok(Ok(status)) => match status.code() {
                Some(code @ (126 | 127)) => Err(format!("could not be started (exit status {code})")),
                None | Some(129..=159) => Err(format!("crashed or was killed ({status})")),
                Some(code) => Ok(code),
            },
        }
    });
    // Each stream is filtered separately, so that an unterminated memory block in one does not remove the
    // other.
    let [mut output, mut captured_stderr] =
        [output, captured_stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    for stream in [&mut output, &mut captured_stderr] {
        served_prompt.strip_echoes(stream);
        echo::strip_blocks_from_output(stream);
    }
    CommandOutput { output: output + &captured_stderr, status }
}

/// Starts a command in a process group of its own.
fn spawn_process_group(command: &mut Command) -> Result<(Child, Pid), String> {
    let mut running = RUNNING_GROUPS.lock();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
    let child = command.spawn().map_err(|error| format!("could not be started ({error})"))?;
    let group = child
        .id()
        .and_then(|id| Pid::from_raw(id.cast_signed()))
        .ok_or("exited before its process id could be read")?;
    running.push(group);
    Ok((child, group))
}

async fn collect_output(pipe: impl AsyncRead + Unpin, buffer: &mut Vec<u8>) -> io::Result<()> {
    pipe.take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(buffer).await?;
    if buffer.len() > MAX_OUTPUT_BYTES {
        buffer.clear();
        return Err(io::Error::other(format!(
            "it printed more than the limit of {} MiB",
            MAX_OUTPUT_BYTES >> 20
        )));
    }
    Ok(())
}

/// Reads `pipe` to its end. Whenever `buffer` exceeds [`MAX_OUTPUT_BYTES`], the lines in its middle are
/// removed.
async fn collect_head_and_tail(mut pipe: impl AsyncRead + Unpin, buffer: &mut Vec<u8>) -> io::Result<()> {
    const END_BYTES: usize = MAX_OUTPUT_BYTES / 16;
    while pipe.read_buf(buffer).await? > 0 {
        if buffer.len() > MAX_OUTPUT_BYTES {
            let is_line_break = |byte: &u8| *byte == b'\n';
            let head_end = buffer[..END_BYTES].iter().rposition(is_line_break).unwrap_or(END_BYTES);
            let tail_start = buffer.len() - END_BYTES;
            let tail_start = tail_start + buffer[tail_start..].iter().position(is_line_break).unwrap_or(0);
            buffer.splice(head_end..tail_start, *b"\n[output omitted]");
        }
    }
    Ok(())
}

async fn relay_stderr(pipe: impl AsyncRead + Unpin, served_prompt: &echo::ServedPrompt) -> io::Result<()> {
    let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
    while (&mut pipe).take(MAX_OUTPUT_BYTES as u64).read_until(b'\n', &mut line).await? > 0 {
        let filtered_line = served_prompt.strip_from_line(&String::from_utf8_lossy(&line));
        let _ = io::stderr()
            .write_all(text::escape_unprintable(&text::strip_ansi_escapes(&filtered_line)).as_bytes());
        line.clear();
    }
    Ok(())
}
