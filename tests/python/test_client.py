"""The Python client against the real executable, over a pipe and over HTTP."""

import datetime
import logging
import multiprocessing
import pickle
import pprint
import signal
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from afresh import AfreshError, Memory
from conftest import REPOSITORY_ROOT, TIMEOUT_SECONDS
from mock_model import ANSWER, HINT_MARKER, KETTLE_TASK, Reply, build_chat_reply


@pytest.fixture(params=["pipe", "http"])
def connect(request, afresh, serve, monkeypatch):
    monkeypatch.delenv("AFRESH_PROJECT", raising=False)
    clients = []

    def connect(**options):
        transport_options = (
            {"url": serve()} if request.param == "http" else {"binary": afresh.binary, "env": afresh.env}
        )
        clients.append(Memory(**transport_options, **options))
        return clients[-1]

    yield connect
    for memory in clients:
        memory.close()


@pytest.fixture
def memory(afresh, connect):
    afresh.import_sample_records()
    return connect()


def get_record(memory, run):
    return memory.call("show", record=run.id)["record"]


def test_run_success_stores_steps_and_outcome(memory):
    with memory.task(KETTLE_TASK, tags={"customer": "c-7"}, mode="imitation") as run:
        assert [record["id"] for record in run.records] == ["good", "bad"]
        assert run.mode == "imitation" and run.hint in run.prompt and KETTLE_TASK in run.prompt
        run.step("ask for a video", "it shows a leak")
        run.step(ANSWER)
        run.succeed("the customer is glad", score=0.5)
    record = get_record(memory, run)
    assert record["actions"] == [
        {"action": "ask for a video", "observation": "it shows a leak"},
        {"action": ANSWER},
    ]
    assert record["outcome"] == dict(
        status="success", score=0.5, detail="the customer is glad", source="verifier"
    )
    assert record["tags"] == {"customer": "c-7"}
    assert [record["id"] for record in memory.search(KETTLE_TASK, filter={"customer": "c-7"})] == [run.id]


def test_outcome_after_block_is_stored_and_revisable(memory):
    with memory.task(KETTLE_TASK, run=4711) as run:
        run.step("refuse")
    assert run.id == "4711" and get_record(memory, run)["outcome"]["status"] == "unknown"
    run.succeed()
    memory.outcome(4711, False, source="human", correction=ANSWER)
    record = get_record(memory, run)
    assert (record["outcome"]["status"], record["correction"]) == ("failure", [{"action": ANSWER}])
    with pytest.raises(AfreshError, match="is finished"):
        run.step("too late")


@pytest.mark.parametrize("exception_type", [ZeroDivisionError, KeyboardInterrupt])
def test_run_on_exception_stores_steps_without_outcome(memory, exception_type):
    with pytest.raises(exception_type), memory.task(KETTLE_TASK) as run:
        run.step("look up the order")
        raise exception_type
    record = get_record(memory, run)
    assert (record["outcome"]["status"], record["actions"]) == ("unknown", [{"action": "look up the order"}])


def test_run_on_exception_is_not_judged_by_model(afresh, model, connect):
    afresh.write_config("[model]\njudge = true")
    model.respond = lambda request: build_chat_reply(request, "Verdict: success")
    memory = connect()
    with memory.task(KETTLE_TASK) as completed_run:
        completed_run.step(ANSWER)
    with pytest.raises(OSError), memory.task(KETTLE_TASK) as interrupted_run:
        interrupted_run.step("look up the order")
        raise OSError
    assert get_record(memory, completed_run)["outcome"] == {"status": "success", "source": "self"}
    assert get_record(memory, interrupted_run)["actions"] == [{"action": "look up the order"}]
    assert [row["id"] for row in memory.call("list", awaiting=True)["records"]] == [interrupted_run.id]


def test_run_interrupted_after_step_can_be_repeated(memory):
    with pytest.raises(OSError), memory.task(KETTLE_TASK, run="job") as run:
        run.step("look up the order")
        raise OSError
    with memory.task(KETTLE_TASK, run="job") as run:
        run.step("exchange it")
        run.succeed()
    assert get_record(memory, run)["actions"] == [{"action": "exchange it"}]


def test_run_interrupted_before_step_can_be_restarted(memory):
    with pytest.raises(OSError), memory.task(KETTLE_TASK, run="t-1") as first:
        raise OSError
    with memory.task(KETTLE_TASK, run="t-1") as again:
        again.step(ANSWER)
        assert again.succeed()["changed"] and again.mode == first.mode


def test_run_on_storage_error_propagates_original_exception(memory, caplog):
    with pytest.raises(ZeroDivisionError), memory.task(KETTLE_TASK) as run:
        run.step("look")
        memory.close()
        raise ZeroDivisionError
    assert "may not be stored" in caplog.text


def test_step_with_arbitrary_values_is_serialized(memory):
    cyclic_list = []
    cyclic_list.append(cyclic_list)
    with memory.task(KETTLE_TASK, paths=[Path("src/a.py")], at=datetime.date(2026, 3, 1)) as run:
        run.step({"tool": "refund", "on": datetime.date(2026, 3, 2)}, float("nan"))
        run.step(3, b"caf\xc3\xa9 \xff")
        run.step("ls \udcff\u2028\x00", cyclic_list)
        run.step("", "the model said nothing")
        run.step("wait", "")
        run.fail(retry_after=datetime.datetime(2026, 4, 1, tzinfo=datetime.UTC))
    record = get_record(memory, run)
    assert record["actions"][:2] == [
        {"action": '{"tool": "refund", "on": "2026-03-02"}', "observation": "NaN"},
        {"action": "3", "observation": "café \ufffd"},
    ]
    assert record["actions"][2]["observation"] == "[[...]]"
    assert (record["paths"], record["at"]) == (["src/a.py"], "2026-03-01T00:00:00Z")


def test_dead_end_for_failed_action_returns_evidence(memory):
    with memory.task(KETTLE_TASK) as run:
        assert run.dead_end("refuse the request")["instead"]["steps"]
        assert run.dead_end("ask for a video of the fault") is None


def test_next_steps_follows_the_buffered_steps(memory):
    steps = [{"action": "check the stock", "observation": "sold out"}, "offer a voucher"]
    memory.record("The blender jug is cracked", actions=steps, outcome=True)
    with memory.task("The lamp arrived dented") as run:
        run.step("check the stock", "sold out")
        reply = run.next_steps()
    assert reply["steps"][0]["action"] == "offer a voucher" and "offer a voucher" in reply["prompt"]


def test_call_with_project_is_isolated_from_other_projects(afresh, connect):
    memory = connect(project="other")
    record_id = memory.record(KETTLE_TASK, actions=[ANSWER], outcome=True)
    note = memory.call("note-add", kind="fact", text="Kettles have a warranty", by="ann")["note"]
    assert memory.call("note-list")["notes"] == [note]
    assert (memory.call("stats")["records"], memory.call("stats", project="default")["records"]) == (1, 0)
    memory.call("forget", select={"ids": [record_id]})
    assert memory.search(KETTLE_TASK) == []


def test_project_argument_overrides_environment_variable(afresh, serve, monkeypatch):
    monkeypatch.setenv("AFRESH_PROJECT", "returns")
    subprocess_options = {"binary": afresh.binary, "env": {**afresh.env, "AFRESH_PROJECT": "returns"}}
    for transport_options in (subprocess_options, {"url": serve()}):
        for project, expected_project in [(None, "returns"), ("builds", "builds")]:
            with Memory(**transport_options, project=project) as memory:
                assert memory.call("stats")["project"] == expected_project


def test_relative_store_after_chdir_keeps_original_directory(afresh, monkeypatch):
    (afresh.directory / "episode").mkdir()
    monkeypatch.chdir(afresh.directory)
    with Memory("store", binary=afresh.binary, env=afresh.env) as memory:
        monkeypatch.chdir("episode")
        memory.record(KETTLE_TASK)
    assert afresh.run_json("stats")["records"] == 1


def test_record_with_repeated_id_is_stored_once(memory):
    assert {memory.record(KETTLE_TASK, id="twice", actions=[ANSWER]) for _ in range(2)} == {"twice"}


def test_call_with_invalid_request_raises_code_and_client_stays_usable(memory):
    nested_list = []
    for _ in range(200):
        nested_list = [nested_list]
    for op, fields, code, expected_text in [
        ("outcome", {"run": "none", "outcome": True}, "not_found", "none"),
        ("begin", {"task": KETTLE_TASK, "tsak": 1}, "invalid", "tsak"),
        ("begin", {"task": "Another task", "run": "good"}, "conflict", "good"),
        ("search", {"task": object()}, "invalid", "JSON"),
        ("search", {"task": "x", "k": float("nan")}, "invalid", "JSON"),
        ("search", {"task": nested_list}, "invalid", ""),
        ("search", {"task": "x" * (64 << 20)}, "too_large", "64 MiB"),
    ]:
        with pytest.raises(AfreshError) as exc_info:
            memory.call(op, **fields)
        error = pickle.loads(pickle.dumps(exc_info.value))
        assert (error.code, error.retryable) == (code, False) and expected_text in error.message
    assert memory.call("stats")["records"] == 3


def test_memory_shared_by_threads_stores_every_run(memory):
    def run_task(number):
        with memory.task(f"Order {number} is late", run=f"r{number}") as run:
            assert f"Order {number} is late" in run.prompt
            run.step(f"trace parcel {number}")
            return run.succeed()["run"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(run_task, range(32))) == [f"r{number}" for number in range(32)]
    assert memory.call("stats")["successes"] == 2 + 32


def test_slow_request_does_not_block_other_requests(model, connect):
    request_received, release = threading.Event(), threading.Event()
    model.respond = lambda request: (
        request_received.set(),
        release.wait(TIMEOUT_SECONDS),
        build_chat_reply(request),
    )[-1]
    memory = connect()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(memory.call, "run-task", task=KETTLE_TASK)
        assert request_received.wait(TIMEOUT_SECONDS) and memory.search(KETTLE_TASK)
        release.set()
        assert slow.result()["answer"] == ANSWER


def test_reply_after_timeout_is_not_matched_to_next_request(model, connect):
    release = threading.Event()
    model.respond = lambda request: (release.wait(TIMEOUT_SECONDS), build_chat_reply(request))[-1]
    memory = connect(timeout=0.3)
    with pytest.raises(AfreshError) as exc_info:
        memory.call("run-task", task=KETTLE_TASK)
    assert (exc_info.value.code, exc_info.value.retryable) == ("timed_out", True)
    release.set()
    memory.timeout = TIMEOUT_SECONDS
    assert "successes" in memory.call("stats")


def test_forked_process_opens_own_connection(memory):
    memory.call("stats")
    fork = multiprocessing.get_context("fork").Process(target=lambda: memory.record(KETTLE_TASK, id="forked"))
    fork.start()
    fork.join(TIMEOUT_SECONDS)
    assert fork.exitcode == 0 and memory.call("show", record="forked")["record"]["task"] == KETTLE_TASK


@pytest.fixture
def mock_child(tmp_path):
    """A mock child that answers one request. It creates marker files at startup and at EOF on stdin."""
    path = tmp_path / "child"
    reply = '{"ok": true, "id": 0}'
    path.write_text(f'#!/bin/sh\n: > "$0.began"\nread _\necho \'{reply}\'\nread _\n: > "$0.ended"\n')
    path.chmod(0o755)
    return path


def test_close_with_running_fork_stops_child(mock_child):
    fork_context = multiprocessing.get_context("fork")
    started, release = fork_context.Event(), fork_context.Event()
    with Memory(binary=mock_child) as memory:
        memory.call("stats")
        worker = fork_context.Process(target=lambda: (started.set(), release.wait(TIMEOUT_SECONDS)))
        worker.start()
        assert started.wait(TIMEOUT_SECONDS)
    has_ended = mock_child.with_suffix(".ended").exists()
    release.set()
    worker.join(TIMEOUT_SECONDS)
    assert has_ended


def test_call_racing_with_close_starts_no_child(mock_child):
    memory = Memory(binary=mock_child)
    send_request = memory._transport.send_request
    memory._transport.send_request = lambda *request: (memory.close(), send_request(*request))[-1]
    with pytest.raises(AfreshError, match="is closed"):
        memory.call("stats")
    assert not mock_child.with_suffix(".began").exists()


def test_hint_is_absent_from_store_logs_and_tracebacks(afresh, serve, model, connect, caplog):
    caplog.set_level(logging.DEBUG)
    memory, outputs = connect(retries=0), []

    def format_traceback(error):
        return "".join(traceback.TracebackException.from_exception(error, capture_locals=True).format())

    def run_agent(end_run):
        with memory.task(KETTLE_TASK) as run:
            prompt, tips = run.prompt, run.reply["tips"]
            assert HINT_MARKER in prompt and HINT_MARKER in run.hint and HINT_MARKER in tips[0]["steps"][0]
            run.step(prompt, run.hint)
            run.step({"messages": [{"content": prompt}]}, [prompt])
            outputs.extend([repr(run), str(run), repr(memory), repr(vars(run)), pprint.pformat(run.reply)])
            end_run(run)

    def raise_error(run):
        raise RuntimeError([run.prompt, run.reply])

    model.respond = lambda request: Reply({"error": {"message": str(request.body)}}, 400)
    run_agent(lambda run: run.fail(run.hint, reason=run.prompt, correction=[run.hint, ANSWER]))
    for end_run in [
        raise_error,
        lambda run: run.fail(f"it was told {run.prompt}", score=7),
        lambda run: run.fail(run.prompt, score=object()),
        lambda run: memory.call("record", record={"task": "x", "at": f"{run.hint}"}),
        lambda run: memory.call("run-task", task=KETTLE_TASK),
        lambda run: (memory.close(), run.succeed()),
    ]:
        with pytest.raises((AfreshError, RuntimeError)) as exc_info:
            run_agent(end_run)
        outputs.extend([repr(exc_info.value), format_traceback(exc_info.value)])
    serve.stop()
    log = caplog.text + "".join(serve.log)
    assert "began a run" in log
    afresh.assert_no_hint_marker(log, *outputs)


def test_child_after_exit_is_restarted(afresh):
    wrapper_script = afresh.directory / "starter"
    wrapper_script.write_text(
        f'#!/bin/sh\n[ -e "$0.ran" ] && exec "{afresh.binary}" "$@"\n: > "$0.ran"\nread _\nexit 9\n'
    )
    wrapper_script.chmod(0o755)
    with Memory(binary=wrapper_script, env=afresh.env) as memory:
        with pytest.raises(AfreshError, match="status 9") as exc_info:
            memory.call("note-add", kind="fact", text="Not safe to send twice", by="ann")
        assert (exc_info.value.code, exc_info.value.retryable) == ("disconnected", True)
        assert memory.call("stats")["notes"] == 0


def test_child_startup_failure_raises_config_error(afresh):
    with pytest.raises(AfreshError, match="AFRESH_BIN"):
        Memory(binary=afresh.directory / "absent").call("stats")
    afresh.write_config("[model]\nnmae = 1")
    with pytest.raises(AfreshError, match="nmae") as exc_info:
        Memory(binary=afresh.binary, env=afresh.env).call("stats")
    assert (exc_info.value.code, exc_info.value.retryable) == ("config", False)


def test_run_on_sigint_to_process_group_stores_steps(afresh):
    script = """if True:
        import afresh, os, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with afresh.Memory(retries=0).task("A long job", run="job") as run:
            run.step("start")
            os.killpg(0, signal.SIGINT)
    """
    env = {**afresh.env, "AFRESH_BIN": afresh.binary, "PYTHONPATH": str(REPOSITORY_ROOT / "python")}
    result = subprocess.run(
        [sys.executable, "-c", script], env=env, start_new_session=True, timeout=TIMEOUT_SECONDS
    )
    assert result.returncode == -signal.SIGINT
    assert afresh.run_json("show", "job")["record"]["actions"] == [{"action": "start"}]
