"""Fixtures that drive the dashboard in headless Chromium."""

from __future__ import annotations

import json
import re
import shutil
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Browser, Page, expect, sync_playwright

from conftest import TIMEOUT_SECONDS, ServerLauncher

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]

expect.set_options(timeout=TIMEOUT_SECONDS * 250)


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser: Browser, serve: ServerLauncher) -> Iterator[Page]:
    """A page that fails the test on a console error or a request to a second origin.

    It depends on `serve` so that it is closed first: a request to a stopped server logs an error.
    """
    with browser.new_context() as context:
        page = context.new_page()
        errors: list[str] = []
        origins: set[str] = set()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda line: errors.append(line.text) if line.type == "error" else None)
        page.on("request", lambda request: origins.add(urlsplit(request.url).netloc))
        yield page
    # Chromium logs every error status. A missing key (401) and a stale revision (409) are expected.
    assert [error for error in errors if not re.search("status of (401|409)", error)] == []
    assert len(origins - {""}) <= 1, origins


class ExternalSiteHandler(BaseHTTPRequestHandler):
    """Serves a blank page on a second origin (GET) and a fixed chat completion (POST)."""

    def do_GET(self) -> None:
        self.send_body("text/html", "<!doctype html><title>Elsewhere</title>")

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["content-length"]))
        message = {"role": "assistant", "content": "Check the warranty before the return window."}
        reply = {
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 20},
        }
        self.send_body("application/json", json.dumps(reply))

    def send_body(self, content_type: str, body: str) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def external_url() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), ExternalSiteHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
