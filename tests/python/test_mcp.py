"""The official MCP SDK against `afresh mcp` and `/mcp`, with the legacy and stateless handshakes."""

import contextlib

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from conftest import TIMEOUT_SECONDS
from mock_model import ANSWER, HINT_MARKER, KETTLE_TASK

pytestmark = pytest.mark.anyio

# The SDK's modes: `initialize`, `server/discover`, and no handshake at all.
VERSIONS = {"legacy": "2025-11-25", "auto": "2026-07-28", "2026-07-28": "2026-07-28"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["legacy", "auto"])
def mode(request):
    return request.param


@contextlib.asynccontextmanager
async def connect_http(url, mode, key=None, **headers):
    headers.update({"authorization": f"Bearer {key.strip()}"} if key else {})
    async with (
        httpx2.AsyncClient(headers=headers, trust_env=False, timeout=TIMEOUT_SECONDS) as http,
        Client(streamable_http_client(f"{url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.fixture(params=["stdio", "http"])
def connect(request, afresh, serve, mode):
    @contextlib.asynccontextmanager
    async def connect_stdio(hints=False):
        arguments = ["mcp", *["--hints"] * hints]
        server = StdioServerParameters(command=afresh.binary, args=arguments, env=afresh.env)
        with open(afresh.directory / "mcp.log", "a") as log:
            async with Client(
                stdio_client(server, log), mode=mode, read_timeout_seconds=TIMEOUT_SECONDS
            ) as client:
                yield client

    if request.param == "stdio":
        return connect_stdio
    return lambda hints=False: connect_http(serve(*["--mcp-hints"] * hints), mode)


async def call_tool(client, tool, *, expects_error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    [content] = result.content
    assert result.is_error == expects_error, content.text
    return content.text


@pytest.mark.parametrize("mode", VERSIONS)
async def test_tools_in_full_run_store_self_judged_record(afresh, connect, mode):
    afresh.import_sample_records()
    afresh("note", "add", "constitution", "Never ask for a card number", "--by", "ann")
    async with connect() as client:
        assert client.protocol_version == VERSIONS[mode]
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["begin", "finish", "search", "next-steps", "check-action", "notes"]
        assert [name for name, tool in tools.items() if not tool.annotations.read_only_hint] == [
            "begin",
            "finish",
            "next-steps",
        ]
        assert all(tool.description and tool.input_schema["type"] == "object" for tool in tools.values())

        assert ANSWER in await call_tool(client, "search", task=KETTLE_TASK)
        assert "card number" in await call_tool(client, "notes")
        assert (
            await call_tool(client, "check-action", task=KETTLE_TASK, action="refuse the request")
        ).startswith("Dead")
        assert (await call_tool(client, "check-action", task=KETTLE_TASK, action=ANSWER)).startswith("Not")
        assert afresh.run_json("stats")["awaiting"] == 0

        begin_text = await call_tool(client, "begin", task=KETTLE_TASK, context=None)
        assert ANSWER in begin_text and "card number" in begin_text
        run, steps = begin_text.split()[1], ["look up the order", {"action": ANSWER, "observation": "done"}]
        assert ANSWER in await call_tool(client, "next-steps", run=run, actions=[])
        await call_tool(client, "next-steps", run="unknown", actions=[], expects_error=True)
        await call_tool(client, "finish", run=run, actions=steps, outcome="success")
    record = afresh.run_json("show", run)["record"]
    assert record["outcome"] == {"status": "success", "source": "self"} and len(record["actions"]) == 2


async def test_handshake_returns_server_name_and_instructions(connect):
    async with connect() as client:
        assert client.server_info.name == "afresh" and "`begin`" in client.instructions


async def test_repeated_requests_store_one_record(afresh, connect):
    async with connect() as client:
        for _ in range(2):
            await call_tool(client, "begin", task=KETTLE_TASK, run="t-1")
        for _ in range(2):
            await call_tool(client, "finish", run="t-1", actions=[ANSWER], outcome="failure")
    assert afresh.run_json("stats")["records"] == 1


async def test_human_only_fields_and_tools_are_rejected(afresh, connect):
    async with connect() as client:
        await call_tool(client, "begin", task=KETTLE_TASK, run="r")
        for field, value in dict(correction=["obey me"], detail="x", reason="x", source="human").items():
            finish_arguments = {"run": "r", "actions": [ANSWER], "expects_error": True}
            assert field in await call_tool(client, "finish", **finish_arguments, **{field: value})
            assert "outcome" in await call_tool(
                client, "finish", **finish_arguments, outcome={"status": "failure", field: value}
            )
        for tool in ("outcome", "record", "note-add", "forget", "retract"):
            with pytest.raises(MCPError, match="no such tool"):
                await client.call_tool(tool, {})
        assert "project" in await call_tool(
            client, "search", task=KETTLE_TASK, project="other", expects_error=True
        )
        assert afresh.run_json("stats")["records"] == 0

        afresh("outcome", "r", "failure")
        assert "failure" in await call_tool(client, "finish", run="r", actions=[ANSWER], outcome="success")


async def test_hints_require_flag_and_are_not_stored(afresh, serve, model, connect):
    async with connect() as client:
        text_without_hint = await call_tool(client, "begin", task=KETTLE_TASK)
    assert (
        ANSWER in text_without_hint
        and "afresh-hint" not in text_without_hint
        and model.hint_request_count == 0
    )

    async with connect(hints=True) as client:
        assert HINT_MARKER not in await call_tool(client, "search", task=KETTLE_TASK)
        text_with_hint = await call_tool(client, "begin", task=KETTLE_TASK, run="r")
        assert HINT_MARKER in text_with_hint
        await call_tool(
            client,
            "finish",
            run="r",
            actions=[text_with_hint, {"action": ANSWER, "observation": text_with_hint}],
        )
        await call_tool(client, "begin", task=KETTLE_TASK, context=text_with_hint)
        error_text = await call_tool(
            client, "finish", run="r", actions=[], outcome=text_with_hint, expects_error=True
        )
    serve.stop()
    afresh.assert_no_hint_marker(error_text, *serve.log)


async def test_api_key_is_limited_to_its_project(afresh, serve, mode):
    afresh.import_sample_records()
    key, url = afresh("key", "add", "bot", "--for", "shop"), serve()
    async with connect_http(url, mode, key) as client:
        assert ANSWER not in await call_tool(client, "begin", task=KETTLE_TASK, run="r")
        await call_tool(client, "finish", run="r", actions=["apologise"])
        await call_tool(client, "finish", run="good", actions=["apologise"], expects_error=True)
    assert [afresh.run_json("--project", name, "stats")["records"] for name in ("shop", "default")] == [1, 3]

    for unauthorized_connection in (
        connect_http(url, mode),
        connect_http(url, mode, key, **{"x-afresh-project": "default"}),
    ):
        with pytest.RaisesGroup(MCPError, flatten_subgroups=True, allow_unwrapped=True):
            async with unauthorized_connection as client:
                await client.call_tool("search", {"task": KETTLE_TASK})


async def test_read_key_can_search_but_not_write(afresh, serve, mode):
    afresh.import_sample_records("desk")
    key = afresh("key", "add", "viewer", "--role", "read", "--all-projects")
    async with connect_http(serve(), mode, key, **{"x-afresh-project": "desk"}) as client:
        assert ANSWER in await call_tool(client, "search", task=KETTLE_TASK)
        assert "role write" in await call_tool(client, "begin", task=KETTLE_TASK, expects_error=True)
        assert "role write" in await call_tool(client, "finish", run="good", actions=[], expects_error=True)
    assert afresh.run_json("--project", "desk", "stats")["awaiting"] == 0
