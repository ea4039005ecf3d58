"""The environment's side of the JSON-lines protocol in docs/internals/experiment.md."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any, Protocol

Reply = dict[str, Any]


class Environment(Protocol):
    """One method for each `op`. The other fields of a request are its arguments."""

    def describe(self) -> Reply: ...
    def reset(self, task: str, round: int) -> Reply: ...
    def step(self, action: str) -> Reply: ...
    def score(self) -> Reply: ...
    def solution(self, task: str, round: int) -> Reply: ...


def serve_requests(create_environment: Callable[[], Environment]) -> None:
    """Handles requests until EOF on standard input."""
    # Simulators print, also from native code, so redirect their standard output to standard error.
    reply_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    environment = create_environment()
    for line in sys.stdin.buffer:
        try:
            request = json.loads(line)
            reply = getattr(environment, request.pop("op"))(**request)
        except Exception as error:  # The harness reports it and stops.
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), file=reply_stream, flush=True)
