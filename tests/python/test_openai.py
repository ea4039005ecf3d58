"""The official `openai` package through the proxy, with a mock model and optionally a real one."""

import json
import os
import threading

import openai
import pytest

from afresh import Memory
from conftest import TIMEOUT_SECONDS
from mock_model import ANSWER, HINT_MARKER, KETTLE_TASK, MockServer, Reply, build_chat_reply

TOOL_CALL = {
    "id": "call-1",
    "type": "function",
    "function": {"name": "find_order", "arguments": '{"number": 4711}'},
}
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object"}}}]


@pytest.fixture(params=[False, True], ids=["plain", "streamed"])
def stream(request):
    return request.param


def create_client(url, key="client-key"):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(
        base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=TIMEOUT_SECONDS, http_client=http
    )


class ChatSession:
    """A chat client that keeps its own history and records the afresh headers of the last response."""

    def __init__(self, url, stream, *initial_messages, key="client-key", **options):
        self.client, self.stream, self.options = (
            create_client(url, key),
            stream,
            {"model": "client-model", **options},
        )
        self.messages = [{"role": "system", "content": "You work at a returns desk."}, *initial_messages]

    def send_message(self, content, role="user", **message_fields):
        messages = [*self.messages, {"role": role, "content": content, **message_fields}]
        create = self.client.chat.completions.with_raw_response.create
        raw = create(messages=messages, stream=self.stream, **self.options)
        self.run, self.mode = raw.headers.get("x-afresh-run"), raw.headers.get("x-afresh-mode")
        if self.stream:
            state = openai.lib.streaming.chat.ChatCompletionStreamState()
            for chunk in raw.parse():
                state.handle_chunk(chunk)
            self.reply = state.current_completion_snapshot
        else:
            self.reply = raw.parse()
        message = self.reply.choices[0].message
        self.messages = [*messages, message.model_dump(exclude_none=True)]
        return message


def get_record(afresh, run):
    return afresh.run_json("show", run)["record"]


def test_conversation_is_stored_as_one_run(afresh, serve, model, stream):
    url = serve()
    chat, run_modes = ChatSession(url, stream), set()
    for user_text in (KETTLE_TASK, "It is order 4711", "Thank you"):
        assert chat.send_message(user_text).content == ANSWER
        run_modes.add((chat.run, chat.mode))
        system, first = model.requests[-1].body["messages"][:2]
        assert system == chat.messages[0] and first["content"].endswith(KETTLE_TASK)
        assert HINT_MARKER in model.requests[-1].body["messages"][-1]["content"]
        assert json.dumps(model.requests[-1].body).count(HINT_MARKER) == 1
    [(run, mode)] = run_modes
    assert mode in ("imitation", "corrective") and HINT_MARKER not in str(chat.messages)

    with Memory(url=url) as memory:
        assert memory.outcome(run, "success")["trial"]
        assert memory.call("stats")["modes"][mode] == {"runs": 1, "trials": 1, "successes": 1}
        assert run in [record["id"] for record in memory.search(KETTLE_TASK)]
    record = get_record(afresh, run)
    assert record["task"] == KETTLE_TASK and len(record["actions"]) == 3
    assert "It is order 4711" in record["actions"][0]["observation"]


def test_conversations_with_same_first_message_get_separate_runs(serve, model, stream):
    url = serve()
    chats = [ChatSession(url, stream), ChatSession(url, stream)]
    for chat in chats:
        chat.send_message(KETTLE_TASK)
    runs = {chat.run for chat in chats}
    for number, chat in enumerate(chats):
        chat.send_message(f"It is order {number}")
    assert len(runs) == 2 and {chat.run for chat in chats} == runs


def test_conversation_starting_with_greeting_gets_records_for_task(afresh, serve, model):
    chat = ChatSession(serve(), False)
    model.respond = lambda request: build_chat_reply(request, "Hello! How can I help?")
    chat.send_message("Hi")
    model.respond = build_chat_reply
    chat.send_message(KETTLE_TASK)
    assert "ask for a video of the fault" in json.dumps(model.requests[-1].body)
    assert KETTLE_TASK in get_record(afresh, chat.run)["task"]


def test_run_of_failed_first_turn_is_not_reused_by_other_conversation(afresh, serve, model):
    url, greeting = serve(), {"role": "assistant", "content": "Hello! How can I help?"}
    model.respond = lambda _: Reply({"error": {"message": "overloaded"}}, 503)
    with pytest.raises(openai.InternalServerError):
        ChatSession(url, False, greeting).send_message(KETTLE_TASK)
    model.respond = build_chat_reply
    other = ChatSession(url, False, greeting)
    other.send_message("Rotate the TLS certificate on the gateway")
    assert get_record(afresh, other.run)["task"] == "Rotate the TLS certificate on the gateway"


def test_named_run_with_truncated_history_continues(afresh, serve, model, stream):
    chat = ChatSession(
        serve(), stream, extra_headers={"X-Afresh-Run": "t-1", "X-Afresh-Tags": "customer=c-7"}
    )
    chat.send_message(KETTLE_TASK)
    del chat.messages[1:]
    chat.send_message("It is order 4711")
    record = get_record(afresh, "t-1")
    assert chat.run == "t-1" and HINT_MARKER in json.dumps(model.requests[-1].body)
    assert (record["task"], record["tags"], len(record["actions"])) == (KETTLE_TASK, {"customer": "c-7"}, 2)
    assert "It is order 4711" in json.dumps(record["actions"])


def test_tool_calls_are_forwarded_and_stored_without_reasoning(afresh, serve, model, stream):
    chat = ChatSession(serve(), stream, tools=TOOLS)
    model.respond = lambda request: build_chat_reply(
        request, None, tool_calls=[TOOL_CALL], reasoning_content="I ponder"
    )
    [call] = chat.send_message(KETTLE_TASK).tool_calls
    assert (call.id, call.function.arguments) == ("call-1", TOOL_CALL["function"]["arguments"])
    run = chat.run
    model.respond = lambda request: build_chat_reply(request, f"<think>I ponder</think>{ANSWER}")
    assert "I ponder" in chat.send_message("a kettle, 20 days old", role="tool", tool_call_id=call.id).content
    assert chat.run == run and model.requests[-1].body["tools"] == TOOLS
    lookup, answer = get_record(afresh, run)["actions"]
    assert "find_order" in lookup["action"] and "4711" in lookup["action"] and ANSWER in answer["action"]
    assert lookup["observation"] == "a kettle, 20 days old" and "ponder" not in afresh("export")


def test_unknown_fields_and_content_parts_are_forwarded(serve, model, stream):
    image_part = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    parts = [{"type": "text", "text": KETTLE_TASK}, image_part]
    chat = ChatSession(serve(), stream, seed=2**63 - 1, temperature=0.1, extra_body={"top_k": 3})
    chat.send_message(parts)
    [request] = model.requests
    block, *rest = request.body.pop("messages")[1]["content"]
    assert HINT_MARKER in block["text"] and rest == parts
    assert request.body == {
        "model": "client-model",
        "seed": 2**63 - 1,
        "temperature": 0.1,
        "top_k": 3,
        "stream": stream,
    }
    assert chat.reply.vendor_field == "kept" and chat.reply.usage.total_tokens == 110


def test_stream_is_forwarded_without_buffering(serve, model):
    chunk_received, wait_results = threading.Event(), []

    def generate_events(request):
        first, *rest = build_chat_reply(request).events
        yield first
        wait_results.append(chunk_received.wait(TIMEOUT_SECONDS / 2))
        yield from rest

    model.respond = lambda request: Reply(events=generate_events(request))
    messages = [{"role": "user", "content": KETTLE_TASK}]
    for _ in create_client(serve()).chat.completions.create(
        model="client-model", messages=messages, stream=True
    ):
        chunk_received.set()
    assert wait_results == [True]


@pytest.mark.parametrize(
    ("status", "error_class"), [(400, openai.BadRequestError), (429, openai.RateLimitError)]
)
def test_upstream_error_is_forwarded_and_retry_continues_run(
    afresh, serve, model, stream, status, error_class
):
    chat, error = ChatSession(serve(), stream), {"message": "not now", "type": "upstream_error", "code": 7}
    for turn, user_text in enumerate([KETTLE_TASK, "It is order 4711"], 1):
        model.respond = lambda _: Reply({"error": error}, status, {"retry-after": "3"})
        with pytest.raises(error_class) as exc_info:
            chat.send_message(user_text)
        headers = exc_info.value.response.headers
        assert exc_info.value.body == error and headers["retry-after"] == "3"
        model.respond = build_chat_reply
        chat.send_message(user_text)
        assert chat.run == headers["x-afresh-run"] and len(get_record(afresh, chat.run)["actions"]) == turn


def test_proxy_errors_use_openai_error_format(afresh, serve, model):
    model.respond = lambda _: None
    with pytest.raises(openai.InternalServerError) as exc_info:
        ChatSession(serve(), False).send_message(KETTLE_TASK)
    assert (exc_info.value.status_code, exc_info.value.code) == (502, "model")
    del afresh.env["AFRESH_MODEL"]
    with pytest.raises(openai.UnprocessableEntityError, match="--model"):
        ChatSession(serve(), False).send_message(KETTLE_TASK)


def test_afresh_api_key_is_not_sent_upstream(afresh, serve, model):
    ChatSession(serve(), False).send_message(KETTLE_TASK)
    key = afresh("key", "add", "bot").strip()
    url = serve(env={"OPENAI_API_KEY": "server-key"})
    with pytest.raises(openai.AuthenticationError):
        ChatSession(url, False).send_message(KETTLE_TASK)
    ChatSession(url, False, key=key).send_message(KETTLE_TASK)
    ChatSession(serve(), False, key=key).send_message(KETTLE_TASK)
    sent = [request.headers["authorization"] for request in model.requests]
    assert sent == ["Bearer client-key", "Bearer server-key", None]


def test_model_list_is_forwarded(serve, model):
    model.respond = lambda _: Reply({"object": "list", "data": [{"id": "client-model", "object": "model"}]})
    assert [listed.id for listed in create_client(serve()).models.list()] == ["client-model"]


def test_request_on_memory_failure_is_forwarded_unchanged(afresh, serve, model, stream):
    with MockServer(lambda _: Reply(status=401)) as embedder:
        afresh.write_config(f'[embedder]\nname = "broken"\nbase_url = "{embedder.url}/v1"')
        chat = ChatSession(serve("--store", afresh.directory / "another"), stream)
        assert chat.send_message(KETTLE_TASK).content == ANSWER and chat.run is None and embedder.requests
    assert model.requests[-1].body["messages"] == chat.messages[:-1]


def test_hint_echoed_by_model_is_not_stored(afresh, serve, model, stream):
    chat = ChatSession(serve(), stream)

    def echo_prompt(request):
        prompt = request.body["messages"][1]["content"]
        call = {**TOOL_CALL, "function": {"name": "note", "arguments": json.dumps({"text": prompt})}}
        return build_chat_reply(
            request, prompt, tool_calls=[call], reasoning_content=f"I was told to follow {HINT_MARKER}"
        )

    model.respond = echo_prompt
    echo, run = chat.send_message(KETTLE_TASK).content, chat.run
    chat.send_message(echo, role="tool", tool_call_id="call-1")
    assert HINT_MARKER in echo and chat.run == run
    serve.stop()
    afresh.assert_no_hint_marker(*serve.log)


def test_conversation_with_real_model_is_stored_as_one_run(afresh, serve, stream):
    base_url, name = os.environ.get("AFRESH_TEST_BASE_URL"), os.environ.get("AFRESH_TEST_MODEL")
    if not (base_url and name):
        pytest.skip("AFRESH_TEST_BASE_URL and AFRESH_TEST_MODEL are not both set")
    afresh.write_config('[model]\nmax_tokens = 24\ntemperature = 0\n[selector]\nmodes = ["imitation"]')
    afresh.import_sample_records()
    url = serve("--model", name, "--base-url", base_url, "--memory-timeout", f"{TIMEOUT_SECONDS}s")
    chat, run_modes = ChatSession(url, stream, model=name, max_tokens=12, temperature=0), set()
    for user_text in (KETTLE_TASK, "It is order 4711"):
        assert chat.send_message(user_text).content
        run_modes.add((chat.run, chat.mode))
    [(run, _)] = run_modes
    with pytest.raises(openai.APIStatusError) as exc_info:
        chat.client.chat.completions.create(model=name, messages="none")
    assert "x-afresh-run" not in exc_info.value.response.headers
    with Memory(url=url) as memory:
        memory.outcome(run, "success")
    record = get_record(afresh, run)
    assert (record["task"], record["outcome"]["status"]) == (KETTLE_TASK, "success") and record["actions"]
