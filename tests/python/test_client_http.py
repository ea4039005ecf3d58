"""The Python client's HTTP transport: API keys, connections, proxies and retries."""

import socket

import pytest

from afresh import AfreshError, Memory
from mock_model import KETTLE_TASK, Reply

OK_REPLY = Reply({"ok": True, "record": "r"})
BUSY_REPLY = Reply({"ok": False, "error": {"code": "busy", "message": "later", "retryable": True}}, 429)
INVALID_REPLY = Reply({"ok": False, "error": {"code": "invalid", "message": "no", "retryable": False}}, 400)


@pytest.fixture(autouse=True)
def sleep_durations(monkeypatch):
    sleep_durations = []
    monkeypatch.setattr("afresh.time.sleep", sleep_durations.append)
    for name in ("AFRESH_KEY", "AFRESH_PROJECT", "AFRESH_URL", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    return sleep_durations


def get_error_code(memory, op="stats", **fields):
    with pytest.raises(AfreshError) as exc_info:
        memory.call(op, **fields)
    return exc_info.value.code


def test_api_key_selects_project_and_is_absent_from_repr(afresh, serve, monkeypatch):
    key, url = afresh("key", "add", "bot", "--for", "desk"), serve()
    assert get_error_code(Memory(url=url)) == "unauthorized"
    assert get_error_code(Memory(url=url), "search", task="x" * (20 << 20)) == "unauthorized"
    assert get_error_code(Memory(url=url, key=key, project="other")) == "forbidden"
    monkeypatch.setenv("AFRESH_URL", f"{url}/v1/")
    monkeypatch.setenv("AFRESH_KEY", key)
    with Memory() as memory:
        assert memory.call("stats")["project"] == "desk" and key.strip() not in repr(memory)


@pytest.mark.parametrize(
    "options",
    [
        {"url": "127.0.0.1:7411"},
        {"url": "http://127.0.0.1:secret"},
        {"url": "http://ann:secret@127.0.0.1"},
        {"url": "http://127.0.0.1", "key": "secret\nmore"},
        {"url": "http://127.0.0.1", "store": "directory"},
    ],
)
def test_invalid_option_raises_config_error_without_its_value(options):
    with pytest.raises(AfreshError) as exc_info:
        Memory(**options)
    assert exc_info.value.code == "config" and "secret" not in str(exc_info.value)


def test_consecutive_calls_reuse_connection(mock_server):
    mock_server.respond = lambda _: OK_REPLY
    with Memory(url=mock_server.url) as memory:
        for _ in range(3):
            memory.call("stats")
    assert len(mock_server.requests) == 3 and len({request.port for request in mock_server.requests}) == 1


def test_connection_closed_by_server_is_not_reused(serve):
    url = serve()
    with Memory(url=url, retries=0) as memory:
        memory.call("stats")
        serve.stop()
        serve("--listen", url.removeprefix("http://"))
        assert memory.call("note-add", kind="fact", text="Sent once", by="ann")["note"]


@pytest.mark.parametrize("error_reply", [BUSY_REPLY, None, Reply("<h1>Bad gateway</h1>", 502)])
def test_retryable_error_retries_only_idempotent_requests(mock_server, sleep_durations, error_reply):
    memory = Memory(url=mock_server.url)
    mock_server.respond = lambda _: error_reply
    for op, fields, expected_attempts in [
        ("search", {"task": KETTLE_TASK}, 3),
        ("begin", {"task": KETTLE_TASK, "run": "r"}, 3),
        ("begin", {"task": KETTLE_TASK}, 1),
        ("record", {"record": {"task": KETTLE_TASK}}, 1),
        ("note-add", {}, 1),
        ("forget", {}, 1),
    ]:
        mock_server.requests.clear()
        get_error_code(memory, op, **fields)
        assert len(mock_server.requests) == expected_attempts, op
    assert sleep_durations[0] < sleep_durations[1]

    mock_server.requests.clear()
    mock_server.respond = lambda _: error_reply if len(mock_server.requests) == 1 else OK_REPLY
    assert memory.record(KETTLE_TASK) == "r" and mock_server.requests[0].body == mock_server.requests[1].body


def test_non_retryable_error_is_not_retried(mock_server):
    mock_server.respond = lambda _: INVALID_REPLY
    assert get_error_code(Memory(url=mock_server.url)) == "invalid" and len(mock_server.requests) == 1


def test_unreachable_server_retries_any_request(sleep_durations):
    with socket.socket() as unlistened_socket:
        unlistened_socket.bind(("127.0.0.1", 0))
        memory = Memory(url=f"http://127.0.0.1:{unlistened_socket.getsockname()[1]}")
        assert get_error_code(memory, "note-add") == "unreachable" and len(sleep_durations) == 2


def test_redirect_is_not_followed(mock_server):
    mock_server.respond = lambda _: Reply(status=307, headers={"location": f"{mock_server.url}/elsewhere"})
    assert get_error_code(Memory(url=mock_server.url, key="k")) == "protocol"
    assert [request.path for request in mock_server.requests] == ["/v1/stats"]


def test_proxy_is_used_except_for_loopback(mock_server, serve, monkeypatch):
    mock_server.respond = lambda _: OK_REPLY
    monkeypatch.setenv("http_proxy", mock_server.url.replace("//", "//ann:p%40ss@"))
    assert Memory(url=serve()).call("stats")["records"] == 0 and not mock_server.requests
    # The `.invalid` domain is reserved, and only the mock proxy receives the request.
    Memory(url="http://memory.invalid/team").call("stats")
    [request] = mock_server.requests
    assert request.path == "http://memory.invalid/team/v1/stats"
    assert request.headers["proxy-authorization"] == "Basic YW5uOnBAc3M="
