"""The Python client of afresh, a memory for LLM agents. It needs only the standard library.

    with Memory() as memory, memory.task("The kettle leaks; wants a refund") as run:
        answer = my_agent(run.prompt)
        run.step(answer, "the customer accepts")
        run.succeed()

A `Memory` starts `afresh jsonl` as a child process, or connects to `afresh serve` if `url` is set.
"""

from __future__ import annotations

import base64
import collections
import contextlib
import datetime
import functools
import http.client
import io
import ipaddress
import itertools
import json
import logging
import os
import queue
import random
import selectors
import signal
import subprocess
import threading
import time
import urllib.parse
import urllib.request
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, Any, Literal, TypeVar, Union, cast

__all__ = ["AfreshError", "Memory", "Run"]
__version__ = "0.1.0"

Json = dict[str, Any]
Labels = Mapping[str, Union[str, float]]
Mode = Literal["none", "imitation", "strategic", "corrective"]
Source = Literal["human", "verifier", "self"]
Status = Literal["success", "failure", "unknown"]
Steps = Union[str, Sequence[Union[str, Mapping[str, str]]]]
FilePath = Union[str, "os.PathLike[str]"]
_Method = TypeVar("_Method", bound=Callable[..., Any])

_log = logging.getLogger("afresh")
_MAX_REQUEST_BYTES = 64 << 20
_SHUTDOWN_TIMEOUT_SECONDS = 10
# Operations that are idempotent regardless of their fields.
_IDEMPOTENT_OPERATIONS = frozenset(
    {"search", "check-action", "dead-ends", "show", "list", "stats", "explain", "report", "trace"}
    | {"note-list", "next-steps", "finish"}
)


class AfreshError(Exception):
    """A request failed, or its result is unknown.

    `code` is a protocol error code, `unreachable` (nothing was sent), `disconnected` (no response was
    received) or `protocol` (the response is not from afresh). `retryable` is true if a retry may succeed.
    """

    def __init__(self, code: str, message: str, retryable: bool = False) -> None:
        super().__init__(code, message, retryable)
        self.code, self.message, self.retryable = code, message, retryable

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]"


def _strip_traceback(method: _Method) -> _Method:
    """Strips the inner traceback frames from errors, so that crash reports cannot print the request."""

    @functools.wraps(method)
    def wrapper(*arguments: Any, **fields: Any) -> Any:
        try:
            return method(*arguments, **fields)
        except (AfreshError, KeyboardInterrupt) as error:
            del arguments, fields
            error.__traceback__ = None
            raise

    return cast(_Method, wrapper)


class Memory:
    """A client for one project. It is thread-safe, and a forked process opens its own connections.

    With `url`, it connects to a server using `key` (default: `AFRESH_KEY`). Otherwise it starts `binary`
    (default: `AFRESH_BIN`, then `afresh`) on `store` with extra `flags` such as `["--model", NAME]`. If
    none of these is set, `url` defaults to `AFRESH_URL`. `timeout` is in seconds per call, including
    retries.
    """

    def __init__(
        self,
        store: FilePath | None = None,
        *,
        project: str | None = None,
        url: str | None = None,
        key: str | None = None,
        config: FilePath | None = None,
        binary: FilePath | None = None,
        flags: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        timeout: float = 300,
        retries: int = 2,
    ) -> None:
        is_local = any(option is not None for option in (store, config, binary, env)) or bool(flags)
        if url is not None and is_local:
            raise AfreshError(
                "config", "`url` cannot be combined with `store`, `config`, `binary`, `flags` or `env`"
            )
        if url is None and not is_local:
            url = os.environ.get("AFRESH_URL") or None
        self.project, self.timeout, self.retries = project, timeout, retries
        self._transport: _SubprocessTransport | _HttpTransport
        if url is not None:
            self._transport = _HttpTransport(url, os.environ.get("AFRESH_KEY") if key is None else key)
            # A child process inherits AFRESH_PROJECT; a server needs it in each request.
            if project is None:
                self.project = os.environ.get("AFRESH_PROJECT") or None
        else:
            path_options = (("store", store), ("config", config))
            options = [f"--{name}={os.fspath(value)}" for name, value in path_options if value is not None]
            program = os.fspath(binary or os.environ.get("AFRESH_BIN") or "afresh")
            self._transport = _SubprocessTransport([program, *options, *flags, "jsonl"], env)
        self._finalizer = weakref.finalize(self, self._transport.close)

    @_strip_traceback
    def task(
        self,
        task: str,
        *,
        context: str | None = None,
        tags: Labels | None = None,
        filter: Labels | None = None,
        paths: Sequence[FilePath] | None = None,
        conditions: Labels | None = None,
        mode: Mode | None = None,
        k: int | None = None,
        budget: int | None = None,
        run: str | int | None = None,
        at: str | datetime.date | None = None,
    ) -> Run:
        """Begins a run, for use in a `with` block. `run` is a caller-defined id, such as a ticket number."""
        query_fields: Json = dict(
            task=task, context=context, filter=filter, paths=paths, conditions=conditions
        )
        run = uuid.uuid4().hex if run is None else run
        reply = self.call("begin", **query_fields, tags=tags, mode=mode, k=k, budget=budget, run=run, at=at)
        return Run(self, query_fields, reply)

    @_strip_traceback
    def outcome(
        self,
        run: str | int,
        status: Status | bool,
        *,
        correction: Steps | None = None,
        revision: str | None = None,
        **outcome: Any,
    ) -> Json:
        """Sets or revises the outcome of any run or record, with `score`, `detail`, `source` and so on.

        With `revision`, it raises a `conflict` error if the record has changed since that revision.
        """
        outcome_fields = _build_outcome(status, **outcome)
        return self.call(
            "outcome",
            run=run,
            outcome=outcome_fields,
            correction=_normalize_steps(correction),
            revision=revision,
        )

    @_strip_traceback
    def undo_outcome(self, run: str | int, *, revision: str | None = None) -> Json:
        """Restores the previous outcome and correction of a run or record."""
        return self.call("outcome", run=run, undo=True, revision=revision)

    @_strip_traceback
    def forget(self, *, descendants: bool = False, confirm: Callable[[Json], bool], **select: Any) -> Json:
        """Previews what `ids`, `tags`, `text` or `before` select, and erases that if `confirm` agrees.

        Returns the reply of the erasure, or else the preview, whose `dry_run` is true. Raises a `not_found`
        error if nothing matches in any project.
        """
        # The server ignores a null condition, so an unset variable would widen the selection.
        if unset := [name for name, value in select.items() if value is None]:
            raise AfreshError("invalid", f"`{unset[0]}` is None; pass a value or omit it")
        preview = self.call("forget", select=select, descendants=descendants, dry_run=True)
        confirmed = {name: list(preview[name]) for name in ("records", "notes", "copies")}
        if not any(confirmed.values()) and not preview["other_projects"]:
            raise AfreshError("not_found", "the selection matches nothing; check it, and `project`")
        if not confirm(preview):
            return preview
        return self.call("forget", select=select, descendants=descendants, confirmed=confirmed)

    @_strip_traceback
    def record(self, task: str, **fields: Any) -> str:
        """Stores a record with optional `fields` such as `actions` and `outcome`, and returns its id."""
        return str(self.call("record", record={"id": uuid.uuid4().hex, "task": task, **fields})["record"])

    @_strip_traceback
    def search(self, task: str, **fields: Any) -> list[Json]:
        """Returns the records that `task` would be served, best first. Stores nothing."""
        return list(self.call("search", task=task, **fields)["records"])

    @_strip_traceback
    def call(self, op: str, /, **fields: Any) -> Json:
        """Executes the operation `op` and returns its reply. Fields that are `None` are treated as absent."""
        fields = {"project": self.project, **fields}
        deadline, retry_count = time.monotonic() + self.timeout, 0
        while self._finalizer.alive:
            try:
                return _unwrap_reply(self._transport.send_request(op, fields, deadline))
            except AfreshError as error:
                backoff_seconds = 0.5 * 2**retry_count * (1 + random.SystemRandom().random())
                is_safe = error.code == "unreachable" or _is_idempotent(op, fields)
                can_retry = retry_count < self.retries and time.monotonic() + backoff_seconds < deadline
                if not (error.retryable and is_safe and can_retry):
                    raise
                _log.info("retrying %s in %.1f s: %s", op, backoff_seconds, str(error))
            time.sleep(backoff_seconds)
            retry_count += 1
        raise _build_closed_error()

    def close(self) -> None:
        """Stops the child process or closes the connections."""
        self._finalizer()

    def __enter__(self) -> Memory:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<afresh.Memory project={self.project!r} via {self._transport.name}>"


class Run:
    """One attempt at a task. Exiting its `with` block stores the steps, by default without an outcome."""

    def __init__(self, memory: Memory, query_fields: Json, reply: Json) -> None:
        self.id: str = reply["run"]
        self.mode: Mode = reply["mode"]
        #: The notes, records, hint and task, formatted for a model. Do not persist it.
        self.prompt: str = reply["prompt"]
        self.hint: str | None = reply["hint"]
        #: Complete, unmasked records, best evidence first.
        self.records: list[Json] = reply["records"]
        #: The complete reply to `begin`.
        self.reply = reply
        self._memory, self._query_fields = memory, query_fields
        self._steps: list[Json] = []
        self._is_finished = False
        self._signal_guard = _SignalGuard()
        self._lock = threading.RLock()
        if reply.get("warning"):
            _log.warning("run %s: %s", self.id, reply["warning"])

    @_strip_traceback
    def step(self, action: object, observation: object = None) -> None:
        """Appends a step. An `action` or `observation` that is not a string is serialized as JSON."""
        with self._lock:
            if self._is_finished:
                raise AfreshError("conflict", f"the run {self.id} is finished; add steps before the outcome")
            observation_field = (
                {} if observation is None else {"observation": _serialize_step_field(observation)}
            )
            self._steps.append({"action": _serialize_step_field(action), **observation_field})

    @_strip_traceback
    def next_steps(self, *, budget: int | None = None) -> Json:
        """Returns what followed similar states: `steps`, and a `prompt` to append to the last message."""
        with self._lock:
            return self._memory.call("next-steps", run=self.id, actions=self._steps, budget=budget)

    @_strip_traceback
    def dead_end(self, action: object) -> Json | None:
        """Returns the evidence against `action` as the next step, or `None` if it is not a dead end."""
        with self._lock:
            reply = self._memory.call(
                "check-action",
                **self._query_fields,
                action=_serialize_step_field(action),
                actions=self._steps,
            )
        return reply if reply["dead_end"] else None

    @_strip_traceback
    def succeed(
        self, detail: str | None = None, *, score: float | None = None, source: Source | None = None
    ) -> Json:
        """Immediately stores the run as a success. On a finished run, revises the outcome."""
        return self.finish("success", detail=detail, score=score, source=source)

    @_strip_traceback
    def fail(
        self,
        detail: str | None = None,
        *,
        correction: Steps | None = None,
        reason: str | None = None,
        retry_after: str | datetime.date | None = None,
        score: float | None = None,
        source: Source | None = None,
    ) -> Json:
        """Immediately stores the run as a failure. `correction` is the steps that a person recommends."""
        outcome: Json = dict(detail=detail, reason=reason, retry_after=retry_after, score=score)
        return self.finish("failure", correction=correction, source=source, **outcome)

    @_strip_traceback
    def finish(
        self, status: Status | bool = "unknown", *, correction: Steps | None = None, **outcome: Any
    ) -> Json:
        """Stores the steps with an outcome. On a finished run it revises the outcome."""
        with self._lock:
            if self._is_finished:
                return self._memory.outcome(self.id, status, correction=correction, **outcome)
            outcome_fields = {
                "outcome": _build_outcome(status, **outcome),
                "correction": _normalize_steps(correction),
            }
            reply = self._memory.call("finish", run=self.id, actions=self._steps, **outcome_fields)
            self._is_finished = True
            return reply

    def __enter__(self) -> Run:
        self._signal_guard.install_handlers()
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        try:
            self._store_steps(exception_type)
        finally:
            self._signal_guard.restore_handlers()

    def _store_steps(self, exception_type: type[BaseException] | None) -> None:
        with self._lock:
            if self._is_finished or (exception_type and not self._steps):
                return
            if not exception_type:
                self.finish()
                return
            try:
                self._memory.call("finish", run=self.id, actions=self._steps, broke_off=True)
            except AfreshError as error:
                _log.warning("the steps of run %s may not be stored: %s", self.id, error)

    def __repr__(self) -> str:
        state = "finished" if self._is_finished else "open"
        return f"<afresh.Run {self.id!r} {state}, mode {self.mode}, {len(self._steps)} steps>"


class _SignalGuard:
    """Turns an unhandled `SIGTERM` or `SIGHUP` into `SystemExit`, so that a run can store its steps."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._received_signal: int | None = None
        self._signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]

    def install_handlers(self) -> None:
        self._replace_handlers(signal.SIG_DFL, self._handle_signal)

    def restore_handlers(self) -> None:
        """Restores the default handlers, and lets a signal that was received end the process."""
        self._replace_handlers(self._handle_signal, signal.SIG_DFL)
        if self._received_signal is not None:
            signal.raise_signal(self._received_signal)

    def _replace_handlers(self, current: Any, replacement: Any) -> None:
        # Outside the main thread, `signal.signal` raises ValueError.
        with contextlib.suppress(ValueError):
            for signal_number in self._signals:
                if signal.getsignal(signal_number) == current:
                    signal.signal(signal_number, replacement)

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        is_repeated, self._received_signal = self._received_signal is not None, signal_number
        # A forked worker inherits the handler but does not own the run.
        if is_repeated or os.getpid() != self._pid:
            self.restore_handlers()
        raise SystemExit(128 + signal_number)


class _RedactedStr(str):
    """A string that may contain a hint. Its `repr` is redacted to keep it out of crash reports."""

    def __repr__(self) -> str:
        return f"<{len(self)} characters, hidden>"


def _redact_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _redact_strings(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_redact_strings(item) for item in value]
    return _RedactedStr(value) if isinstance(value, str) else value


def _serialize_step_field(value: object) -> str:
    def convert_or_stringify(item: object) -> object:
        try:
            return _convert_to_json_type(item)
        except TypeError:
            return str(item)

    # A step must never be rejected, so fall back to `str` for values that are not JSON-serializable.
    with contextlib.suppress(TypeError, ValueError):
        if not isinstance(value, (str, int, float, list, tuple, dict)):
            value = convert_or_stringify(value)
        if not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False, default=convert_or_stringify)
    return _RedactedStr(value)


def _convert_to_json_type(value: Any) -> object:
    """The `default` hook of `json.dumps`: converts `value` to a serializable type."""
    if isinstance(value, datetime.datetime):
        return value.astimezone(datetime.timezone.utc).isoformat()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"unsupported type {type(value).__name__}")


def _build_outcome(status: Status | bool | None, **fields: Any) -> Json:
    status_names: dict[object, str] = {True: "success", False: "failure", None: "unknown"}
    status_name = status_names.get(status, status)
    return {"status": status_name, **{name: value for name, value in fields.items() if value is not None}}


def _normalize_steps(steps: Steps | None) -> Steps | None:
    return [steps] if isinstance(steps, str) else steps


def _is_idempotent(op: str, fields: Json) -> bool:
    if op in ("begin", "run-task"):
        return fields.get("run") is not None or bool(fields.get("preview"))
    if op == "record":
        return isinstance(fields.get("record"), Mapping) and fields["record"].get("id") is not None
    if op == "outcome":
        # A repeated undo would also revert the previous outcome. A human `unknown` outcome is an undo.
        outcome = fields.get("outcome")
        is_withdrawal = (
            isinstance(outcome, Mapping)
            and outcome.get("status") == "unknown"
            and outcome.get("source") == "human"
        )
        return not (fields.get("undo") or is_withdrawal)
    return op in _IDEMPOTENT_OPERATIONS


def _encode_request(request: Json) -> bytes:
    try:
        text = json.dumps(
            request, ensure_ascii=False, allow_nan=False, default=_convert_to_json_type, separators=(",", ":")
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise AfreshError("invalid", f"the request cannot be serialized as JSON: {error}") from None
    # Replace lone surrogates, as in an undecodable file name, so that the steps are still stored.
    line = text.encode(errors="replace")
    if len(line) >= _MAX_REQUEST_BYTES:
        raise AfreshError(
            "too_large", f"the request has {len(line)} bytes, which exceeds the limit of 64 MiB"
        )
    return line


def _decode_reply(line: bytes) -> Json | None:
    """Parses `line` as an afresh reply. Returns `None` if it is not one."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        reply: Json = json.loads(line)
        if reply["ok"] is True or {"code", "message", "retryable"} <= set(reply["error"]):
            return reply
    return None


def _unwrap_reply(reply: Json) -> Json:
    if not reply.pop("ok"):
        raise AfreshError(*(reply["error"][name] for name in ("code", "message", "retryable")))
    reply.pop("id", None)
    return {
        name: _redact_strings(value) if name in ("prompt", "hint", "tips") else value
        for name, value in reply.items()
    }


def _build_timeout_error(name: str) -> AfreshError:
    return AfreshError("timed_out", f"{name} did not reply in time; increase `timeout`", True)


def _build_closed_error() -> AfreshError:
    return AfreshError("config", "this Memory is closed; create a new one")


class _SubprocessTransport:
    """Transport over an `afresh jsonl` child process, which is started lazily and restarted after exit."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None) -> None:
        self.name, self._command, self._env = command[0], command, env
        # The child starts lazily, so capture the directory against which relative paths are resolved.
        self._working_directory: str | None = None
        with contextlib.suppress(OSError):
            self._working_directory = os.getcwd()
        self._is_closed = False
        # Keyed by parent process id, because a fork does not inherit the I/O threads.
        self._processes: dict[int, _ChildProcess] = {}
        self._locks: dict[int, threading.RLock] = {}

    def send_request(self, op: str, fields: Json, deadline: float) -> Json:
        with self._get_lock():
            if self._is_closed:
                raise _build_closed_error()
            process = self._processes.get(os.getpid())
            if process is None or process.exit_error:
                process = self._processes[os.getpid()] = _ChildProcess(
                    self._command, self._env, self._working_directory
                )
        return process.send_request({**fields, "op": op}, deadline)

    def close(self) -> None:
        with self._get_lock():
            self._is_closed = True
        if process := self._processes.pop(os.getpid(), None):
            process.close()

    def _get_lock(self) -> threading.RLock:
        return self._locks.setdefault(os.getpid(), threading.RLock())


# A child exits at EOF on stdin, so a fork (such as a pool worker) must close the inherited pipes.
_child_stdin_pipes: weakref.WeakSet[io.RawIOBase] = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    for stream in list(_child_stdin_pipes):
        stream.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_inherited_pipes)


class _ChildProcess:
    """One child process. Concurrent requests are multiplexed over its pipes and matched by id."""

    def __init__(self, command: list[str], env: Mapping[str, str] | None, directory: str | None) -> None:
        pipe = subprocess.PIPE
        directory = directory if directory and os.path.isdir(directory) else None
        try:
            # A new session shields the child from Ctrl-C, so it can store the interrupted run's steps.
            self._child = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=env, cwd=directory, start_new_session=True
            )
        except OSError as error:
            remedy = "install afresh, or set `binary` or AFRESH_BIN"
            raise AfreshError("config", f"cannot start {command[0]}: {error.strerror}; {remedy}") from None
        _child_stdin_pipes.add(cast(Any, self._child.stdin).raw)
        self.exit_error: AfreshError | None = None
        self._request_ids, self._lock = itertools.count(), threading.Lock()
        self._pending_requests: dict[int, queue.SimpleQueue[Json | AfreshError]] = {}
        self._write_queue: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._stderr_tail: collections.deque[str] = collections.deque(maxlen=5)
        self._start_thread(self._write_requests, self._child.stdin)
        self._stderr_thread = self._start_thread(self._log_stderr, self._child.stderr)
        self._start_thread(self._read_replies, self._child.stdout)

    def send_request(self, request: Json, deadline: float) -> Json:
        request_id = next(self._request_ids)
        reply_queue: queue.SimpleQueue[Json | AfreshError] = queue.SimpleQueue()
        line = _encode_request({**request, "id": request_id}) + b"\n"
        with self._lock:
            if self.exit_error:
                raise AfreshError(*self.exit_error.args)
            self._pending_requests[request_id] = reply_queue
            self._write_queue.put(line)
        try:
            reply = reply_queue.get(timeout=max(0, deadline - time.monotonic()))
        except queue.Empty:
            raise _build_timeout_error("afresh") from None
        if isinstance(reply, AfreshError):
            raise AfreshError(*reply.args)
        return reply

    def close(self) -> None:
        self._write_queue.put(b"")
        # Acknowledged writes are durable, so the child can be killed after the timeout.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_SHUTDOWN_TIMEOUT_SECONDS)
        self._child.kill()
        self._child.wait()

    @staticmethod
    def _start_thread(target: Callable[[IO[bytes]], None], stream: IO[bytes] | None) -> threading.Thread:
        thread = threading.Thread(target=target, args=[stream], name="afresh", daemon=True)
        thread.start()
        return thread

    def _write_requests(self, stdin: IO[bytes]) -> None:
        with contextlib.suppress(OSError), stdin:
            for line in iter(self._write_queue.get, b""):
                stdin.write(line)
                stdin.flush()

    def _log_stderr(self, stderr: IO[bytes]) -> None:
        with stderr:
            for line in stderr:
                self._stderr_tail.append(line.decode(errors="replace").rstrip())
                _log.warning("%s", self._stderr_tail[-1])

    def _read_replies(self, stdout: IO[bytes]) -> None:
        with stdout:
            self._dispatch_replies(filter(None, map(_decode_reply, stdout)))
        status = self._child.wait()
        self._stderr_thread.join(1)
        message = " ".join([f"afresh exited with status {status}.", *self._stderr_tail.copy()])
        with self._lock:
            self.exit_error = AfreshError("config" if status == 2 else "disconnected", message, status != 2)
            for reply_queue in self._pending_requests.values():
                reply_queue.put(self.exit_error)
        self._write_queue.put(b"")

    def _dispatch_replies(self, replies: Iterable[Json]) -> None:
        # An oversized request is rejected without an id. These errors arrive in request order, so they are
        # matched to the requests still pending after all others have been answered.
        unmatched_errors: list[Json] = []
        for reply in replies:
            with self._lock:
                if reply.get("id") in self._pending_requests:
                    self._pending_requests.pop(reply["id"]).put(reply)
                else:
                    unmatched_errors.append(reply)
                if len(unmatched_errors) >= len(self._pending_requests):
                    for request_id in list(self._pending_requests):
                        self._pending_requests.pop(request_id).put(unmatched_errors.pop(0))


class _HttpTransport:
    """Transport over HTTP with keep-alive. Redirects are not followed, as they could leak the API key."""

    def __init__(self, url: str, key: str | None) -> None:
        try:
            parts = urllib.parse.urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port
            if parts.scheme not in ("http", "https") or not self._host or "@" in parts.netloc:
                raise ValueError
        except ValueError:
            raise AfreshError(
                "config", "`url` must have the form http://127.0.0.1:7411; pass an API key in `key`"
            ) from None
        self.name, self._is_https = f"{parts.scheme}://{parts.netloc}", parts.scheme == "https"
        self._path_prefix = parts.path.rstrip("/").removesuffix("/v1")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"afresh-python/{__version__}"}
        if key := (key or "").strip():
            if not (key.isascii() and key.isprintable()):
                raise AfreshError("config", "`key` contains a non-ASCII or control character; copy it again")
            self._headers["Authorization"] = f"Bearer {key}"
        self._proxy, self._proxy_headers = _get_proxy(parts)
        if self._proxy and not self._is_https:
            self._path_prefix = self.name + self._path_prefix
            self._headers.update(self._proxy_headers)
        # Keyed by process id, because a fork must not reuse its parent's connections.
        self._idle_connections: dict[int, list[http.client.HTTPConnection]] = {}

    def send_request(self, op: str, fields: Json, deadline: float) -> Json:
        body, path = _encode_request(fields), f"{self._path_prefix}/v1/{urllib.parse.quote(op, safe='')}"
        connection = self._acquire_connection(max(0.001, deadline - time.monotonic()))
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(connection.close)
            try:
                # The server may reject a request before reading all of it; its response has the reason.
                with contextlib.suppress(ConnectionError):
                    connection.request("POST", path, body, self._headers)
                response = connection.getresponse()
                reply = _decode_reply(response.read())
            except (OSError, http.client.HTTPException) as error:
                if time.monotonic() >= deadline:
                    raise _build_timeout_error(self.name) from None
                message = f"{self.name} closed the connection before replying ({type(error).__name__})"
                raise AfreshError("disconnected", message, True) from None
            if not response.will_close:
                cleanup.pop_all()
                self._idle_connections.setdefault(os.getpid(), []).append(connection)
        if reply is None:
            # Omit the body from the message, because a gateway may echo the request in it.
            message = f"{self.name} returned a non-afresh response (status {response.status}); check `url`"
            raise AfreshError("protocol", message, response.status in (408, 429, 502, 503, 504))
        return reply

    def close(self) -> None:
        for connection in self._idle_connections.pop(os.getpid(), []):
            connection.close()

    def _acquire_connection(self, timeout: float) -> http.client.HTTPConnection:
        with contextlib.suppress(KeyError, IndexError):
            while True:
                connection = self._idle_connections[os.getpid()].pop()
                # An idle connection is readable only if the server has closed it.
                with selectors.DefaultSelector() as selector:
                    selector.register(connection.sock, selectors.EVENT_READ)
                    is_closed = selector.select(0)
                if not is_closed:
                    connection.sock.settimeout(timeout)
                    return connection
                connection.close()
        connection_class = http.client.HTTPSConnection if self._is_https else http.client.HTTPConnection
        address = (self._host, self._port or connection_class.default_port)
        connection = connection_class(*(self._proxy or address), timeout=timeout)
        if self._proxy and self._is_https:
            connection.set_tunnel(*address, self._proxy_headers)
        try:
            connection.connect()
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            message = f"cannot reach {self.name}: {error}; is `afresh serve` running there?"
            raise AfreshError("unreachable", message, True) from None
        return connection


def _get_proxy(url: urllib.parse.SplitResult) -> tuple[tuple[str, int] | None, dict[str, str]]:
    """Returns the environment's proxy for `url` and its authorization headers. Loopback is not proxied."""
    is_loopback = url.hostname == "localhost"
    with contextlib.suppress(ValueError):
        is_loopback = ipaddress.ip_address(url.hostname or "").is_loopback
    proxy_url = urllib.request.getproxies().get(url.scheme)
    if is_loopback or not proxy_url or urllib.request.proxy_bypass(url.netloc):
        return None, {}
    proxy = urllib.parse.urlsplit(proxy_url if "://" in proxy_url else f"http://{proxy_url}")
    credentials = base64.b64encode(urllib.parse.unquote_to_bytes(f"{proxy.username}:{proxy.password or ''}"))
    headers = {"Proxy-Authorization": f"Basic {credentials.decode()}"} if proxy.username else {}
    return (proxy.hostname or "", proxy.port or 80), headers
