"""A loopback server that mocks a chat model or a faulty afresh server, and sample records."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

HINT_MARKER = "zq-hint-marker-7731"
KETTLE_TASK = "My kettle leaks, and I want a refund"
ANSWER = "exchange under warranty"
USAGE = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
SAMPLE_RECORDS = [
    {
        "id": "good",
        "task": "The kettle leaks and the customer wants a refund",
        "actions": ["ask for a video of the fault", ANSWER],
        "outcome": "success",
    },
    {
        "id": "bad",
        "task": "The kettle drips water and the customer wants the money back",
        "actions": [{"action": "refuse the request", "observation": "the customer escalates"}],
        "outcome": "failure",
        "correction": [ANSWER],
    },
    {"id": "other", "task": "Rotate the TLS certificate", "actions": ["certbot renew"], "outcome": "success"},
]


@dataclass
class Request:
    path: str
    headers: Message
    body: Any
    #: The client port, which identifies the connection.
    port: int

    @property
    def is_hint_request(self) -> bool:
        return str(self.body.get("messages", [{}])[0].get("content")).startswith("You advise")


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    #: Server-sent events. If set, they replace `body`.
    events: Iterable[object] | None = None


def build_chat_reply(request: Request, content: str | None = ANSWER, **message_fields: Any) -> Reply:
    """Builds a chat completion, as a stream of chunks if `request` sets `stream`."""
    message = {"role": "assistant", "content": content, **message_fields}
    common_fields = {"id": "chat-1", "created": 1, "model": request.body["model"], "vendor_field": "kept"}
    reason = "tool_calls" if "tool_calls" in message_fields else "stop"
    if not request.body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": reason}
        return Reply({**common_fields, "object": "chat.completion", "choices": [choice], "usage": USAGE})

    deltas: list[dict[str, Any]] = [{"role": "assistant"}]
    for name in ("reasoning_content", "content"):
        deltas += [{name: chunk} for chunk in split_chunks(message.get(name) or "")]
    for index, call in enumerate(message_fields.get("tool_calls", [])):
        deltas.append(
            {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]}
        )
        for chunk in split_chunks(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": chunk}}]})
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": reason})
    common_fields["object"] = "chat.completion.chunk"
    events = [{**common_fields, "choices": [choice]} for choice in choices]
    return Reply(events=[*events, {**common_fields, "choices": [], "usage": USAGE}, "[DONE]"])


def split_chunks(text: str) -> list[str]:
    return [text[offset : offset + 5] for offset in range(0, len(text), 5)]


def build_default_reply(request: Request) -> Reply:
    """Returns a hint containing `HINT_MARKER` for a hint request, and `ANSWER` otherwise."""
    tip = {"kind": "strategy", "trigger": "always", "steps": [f"follow {HINT_MARKER}"], "sources": ["good"]}
    return (
        build_chat_reply(request, json.dumps({"tips": [tip]}))
        if request.is_hint_request
        else build_chat_reply(request)
    )


class MockServer(ThreadingHTTPServer):
    """Replies with the result of `respond`, or closes the connection if that is `None`.

    Hint requests always get `build_default_reply`.
    """

    def __init__(self, respond: Callable[[Request], Reply | None]) -> None:
        super().__init__(("127.0.0.1", 0), MockRequestHandler)
        self.respond, self.url = respond, f"http://127.0.0.1:{self.server_port}"
        #: The received requests, excluding hint requests.
        self.requests: list[Request] = []
        self.hint_request_count = 0
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class MockRequestHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: MockServer

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        request = Request(self.path, self.headers, body, self.client_address[1])
        if request.is_hint_request:
            self.server.hint_request_count += 1
            return self.send_reply(build_default_reply(request))
        self.server.requests.append(request)
        if reply := self.server.respond(request):
            return self.send_reply(reply)
        self.close_connection = True

    do_GET = do_POST

    def send_reply(self, reply: Reply) -> None:
        body = json.dumps(reply.body).encode()
        json_headers = {"content-type": "application/json", "content-length": str(len(body))}
        stream_headers = {"content-type": "text/event-stream", "connection": "close"}
        self.send_response(reply.status)
        for name, value in {
            **(json_headers if reply.events is None else stream_headers),
            **reply.headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if reply.events is None:
            self.wfile.write(body)
        for event in reply.events or []:
            self.wfile.write(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass
