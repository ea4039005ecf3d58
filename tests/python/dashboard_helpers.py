"""Test data, request builders and page actions for the dashboard tests."""

from __future__ import annotations

import json
from typing import Any

from playwright.sync_api import Locator, Page, expect

from conftest import AfreshCli

TASK = "Speaker bought 20 days ago crackles; wants a refund"
FAILURE_RECORD = {
    "id": "refused",
    "task": "Speaker bought 16 days ago crackles; wants a refund",
    "actions": ["look up the order", {"action": "refuse: outside the window", "observation": "a complaint"}],
    "outcome": "failure",
    "correction": ["look up the order", "exchange under warranty"],
    "tags": {"channel": "chat"},
}
SUCCESS_RECORD = {
    "id": "exchanged",
    "task": "Speaker bought a month ago buzzes; asks for a refund",
    "actions": ["look up the order", "exchange under warranty"],
    "outcome": "success",
    "tags": {"channel": "email"},
}
# Defers the requests of one operation. `release()` sends them sequentially and returns their count.
DEFER_REQUESTS_SCRIPT = """(op) => {
    const [send, deferred] = [window.fetch, []];
    window.fetch = (path, options) =>
        path === `v1/${op}`
            ? new Promise((resolve) => deferred.push(async () => resolve(await send(path, options))))
            : send(path, options);
    window.release = async () => {
        window.fetch = send;
        for (const request of deferred) await request();
        return deferred.length;
    };
}"""


def send_requests(afresh: AfreshCli, *requests: dict[str, Any]) -> list[dict[str, Any]]:
    lines = afresh("jsonl", input="".join(json.dumps(request) + "\n" for request in requests))
    replies = [json.loads(line) for line in lines.splitlines()]
    assert [reply["ok"] for reply in replies] == [True] * len(requests), replies
    return replies


def build_record_requests(*records: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"op": "record", "record": record} for record in records]


def build_run_requests(name: str, task: str = TASK, **finish_fields: Any) -> list[dict[str, Any]]:
    return [
        {"op": "begin", "run": name, "task": task},
        {"op": "finish", "run": name, "actions": [f"answer {name}"], **finish_fields},
    ]


def list_records_by_id(afresh: AfreshCli) -> dict[str, Any]:
    return {row["id"]: row for row in send_requests(afresh, {"op": "list"})[0]["records"]}


def get_button(scope: Page | Locator, name: str) -> Locator:
    return scope.get_by_role("button", name=name, exact=True)


def navigate_to(page: Page, title: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=title).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(title)


def submit_task_preview(page: Page, task: str) -> None:
    page.get_by_role("textbox", name="Task", exact=True).fill(task)
    get_button(page, "Try it").click()
    expect(page.get_by_text("Full prompt")).to_have_count(4)
