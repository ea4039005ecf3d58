"""The Python client's undo, revisions, erasure and signal handling."""

from __future__ import annotations

import signal
import subprocess
import sys
from collections.abc import Iterator

import pytest

from afresh import AfreshError, Memory
from conftest import REPOSITORY_ROOT, TIMEOUT_SECONDS, AfreshCli


@pytest.fixture
def memory(afresh: AfreshCli) -> Iterator[Memory]:
    with Memory(binary=afresh.binary, env=afresh.env) as memory:
        yield memory


def test_outcome_with_stale_revision_raises_conflict(memory: Memory) -> None:
    record_id = memory.record("The lamp flickers", actions=["refund it"], outcome=False)
    revision = memory.call("show", record=record_id)["revision"]
    memory.outcome(record_id, True, revision=revision)
    with pytest.raises(AfreshError, match="conflict"):
        memory.undo_outcome(record_id, revision=revision)
    assert memory.undo_outcome(record_id)["outcome"]["status"] == "failure"


def test_forget_erases_only_the_confirmed_preview(memory: Memory) -> None:
    task = "Parcel for Wendeline Oakes is late"
    listed_id = memory.record(task)
    assert memory.forget(text="wendeline oakes", confirm=lambda _: False)["dry_run"]
    reply = memory.forget(text="wendeline oakes", confirm=lambda _: bool(memory.record(task, id="later")))
    assert (reply["records"], reply["unconfirmed"]) == ([listed_id], ["later"])
    with pytest.raises(AfreshError, match="not_found"):
        memory.forget(ids=[], confirm=lambda _: True)
    with pytest.raises(AfreshError, match="`tags` is None"):
        memory.forget(tags=None, before="2999-01-01", confirm=lambda _: True)


def test_run_on_sigterm_stores_steps_and_reraises_signal(afresh: AfreshCli) -> None:
    program = """
import os, signal, time
from afresh import Memory
memory = Memory()
with memory.task("Warm up"):
    pass
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
with memory.task("The lamp flickers", run="stopped") as run:
    run.step("swap the bulb")
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(600)
"""
    env = {**afresh.env, "AFRESH_BIN": afresh.binary, "PYTHONPATH": str(REPOSITORY_ROOT / "python")}
    assert (
        subprocess.run([sys.executable, "-c", program], env=env, timeout=TIMEOUT_SECONDS).returncode
        == -signal.SIGTERM
    )
    assert afresh.run_json("show", "stopped")["record"]["actions"] == [{"action": "swap the bulb"}]
