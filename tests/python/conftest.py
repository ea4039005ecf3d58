"""Fixtures that run the real executable against a temporary store."""

from __future__ import annotations

import json
import os
import queue
import re
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from mock_model import HINT_MARKER, SAMPLE_RECORDS, MockServer, build_default_reply

pytest_plugins = ["dashboard_fixtures"]

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
# Only prevents a failing test from hanging the suite.
TIMEOUT_SECONDS = 120


class AfreshCli:
    """Runs the executable with a temporary store, isolated from the user's environment and config."""

    def __init__(self, directory: Path) -> None:
        self.binary = str(
            Path(os.environ.get("AFRESH_BIN", REPOSITORY_ROOT / "target/debug/afresh")).resolve()
        )
        self.directory = directory
        self.store = directory / "store"
        excluded_prefixes = ("AFRESH_", "OPENAI_", "RUST_LOG")
        self.env = {
            name: value for name, value in os.environ.items() if not name.startswith(excluded_prefixes)
        }
        self.env.update(AFRESH_STORE=str(self.store), AFRESH_CONFIG=os.devnull)

    def __call__(self, *args: object, input: str | None = None) -> str:
        """Runs a command, asserts that it succeeds and returns its standard output."""
        command = [self.binary, *map(str, args)]
        result = subprocess.run(
            command,
            input=input or "",
            env=self.env,
            capture_output=True,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        assert result.returncode == 0, f"{args} exited with {result.returncode}: {result.stderr}"
        return result.stdout

    def write_config(self, toml: str) -> None:
        path = self.directory / "config.toml"
        path.write_text(toml)
        self.env["AFRESH_CONFIG"] = str(path)

    def run_json(self, *args: object) -> Any:
        return json.loads(self("--json", *args))

    def import_sample_records(self, project: str = "default") -> None:
        """Imports `SAMPLE_RECORDS` into `project`."""
        self("--project", project, "import", "-", input="\n".join(map(json.dumps, SAMPLE_RECORDS)))

    def assert_no_hint_marker(self, *texts: str) -> None:
        """Asserts that `HINT_MARKER` is not in `texts`, in any file under `directory` or in the export."""
        files = [path for path in self.directory.rglob("*") if path.is_file()]
        assert files and not [path for path in files if HINT_MARKER.encode() in path.read_bytes()]
        assert not [text for text in (*texts, self("export")) if HINT_MARKER in text]


class ServerLauncher:
    """Starts servers on the store. `log` collects their standard error."""

    def __init__(self, afresh: AfreshCli) -> None:
        self.afresh = afresh
        self.log: list[str] = []
        self.running: list[tuple[subprocess.Popen[str], threading.Thread]] = []

    def __call__(self, *flags: object, env: dict[str, str] | None = None) -> str:
        """Starts a server and returns its base URL."""
        listen = [] if "--listen" in flags else ["--listen", "127.0.0.1:0"]
        server = subprocess.Popen(
            [self.afresh.binary, "serve", *listen, *map(str, flags)],
            env={**self.afresh.env, **(env or {})},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )
        url_queue: queue.Queue[str | None] = queue.Queue()

        def read_stderr() -> None:
            assert server.stderr
            with server.stderr:
                for line in server.stderr:
                    self.log.append(line)
                    if match := re.search(r"listening on (http://[\d.]+:\d+)", line):
                        url_queue.put(match[1])
            url_queue.put(None)

        reader = threading.Thread(target=read_stderr, daemon=True)
        reader.start()
        self.running.append((server, reader))
        url = url_queue.get(timeout=TIMEOUT_SECONDS)
        assert url, "".join(self.log)
        return url

    def stop(self) -> None:
        while self.running:
            server, reader = self.running.pop()
            server.terminate()
            server.wait(TIMEOUT_SECONDS)
            reader.join()


@pytest.fixture
def afresh(tmp_path: Path) -> AfreshCli:
    return AfreshCli(tmp_path)


@pytest.fixture
def serve(afresh: AfreshCli) -> Iterator[ServerLauncher]:
    servers = ServerLauncher(afresh)
    yield servers
    servers.stop()


@pytest.fixture
def mock_server() -> Iterator[MockServer]:
    with MockServer(build_default_reply) as server:
        yield server


@pytest.fixture
def model(afresh: AfreshCli, mock_server: MockServer) -> MockServer:
    """A mock model whose hints contain `HINT_MARKER`, configured so that `KETTLE_TASK` always gets one."""
    afresh.write_config('[model]\nretries = 0\n[selector]\nmodes = ["imitation", "corrective"]')
    afresh.import_sample_records()
    afresh.env.update(AFRESH_MODEL="mock", AFRESH_BASE_URL=f"{mock_server.url}/v1", RUST_LOG="trace")
    return mock_server
