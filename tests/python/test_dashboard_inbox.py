"""The inbox page of the dashboard."""

from __future__ import annotations

from playwright.sync_api import Page, expect

from conftest import AfreshCli, ServerLauncher
from dashboard_helpers import (
    DEFER_REQUESTS_SCRIPT,
    build_run_requests,
    get_button,
    list_records_by_id,
    send_requests,
)


def test_inbox_shortcuts_set_correct_and_undo_outcomes(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(
        afresh, *build_run_requests("first"), *build_run_requests("second"), *build_run_requests("third")
    )
    page.goto(f"{serve()}/#/inbox")
    selected_row = page.locator(".selected")
    expect(selected_row).to_contain_text("answer third")
    page.keyboard.press("j")
    expect(selected_row).to_contain_text("answer second")
    page.keyboard.press("f")
    expect(page.locator("#toast")).to_contain_text("Marked second a failure")
    page.keyboard.press("u")
    expect(page.locator(".card-list > li")).to_have_count(3)
    page.keyboard.press("k")

    get_button(selected_row, "Success").dblclick()
    expect(selected_row).to_contain_text("answer second")
    page.keyboard.press("c")
    expect(page.get_by_label("What should have been done")).to_be_focused()
    page.keyboard.type("ask for a video\nsend a spare")
    page.keyboard.press("Control+Enter")
    expect(selected_row).to_contain_text("answer first")
    expect(page.locator("#awaiting")).to_have_text("1")
    get_button(selected_row, "Failure").click()
    expect(page.get_by_text("Nothing awaits an outcome")).to_be_visible()

    assert {name: (row["status"], row["source"]) for name, row in list_records_by_id(afresh).items()} == {
        "first": ("failure", "human"),
        "second": ("failure", "human"),
        "third": ("success", "human"),
    }
    correction = send_requests(afresh, {"op": "show", "record": "second"})[0]["record"]["correction"]
    assert correction == [{"action": "ask for a video"}, {"action": "send a spare"}]


def test_inbox_undo_reselects_run(page: Page, afresh: AfreshCli, serve: ServerLauncher) -> None:
    send_requests(
        afresh, *build_run_requests("first"), *build_run_requests("second"), *build_run_requests("third")
    )
    page.goto(f"{serve()}/#/inbox")
    selected_row, toast = page.locator(".selected"), page.locator("#toast")
    expect(selected_row).to_contain_text("answer third")
    page.keyboard.press("j")
    # The last iteration covers a queue with one run.
    for name in ["second", "first", "third"]:
        page.keyboard.press("s")
        expect(toast).to_contain_text(f"Marked {name} a success")
        page.keyboard.press("u")
        expect(toast).to_contain_text(f"{name} awaits an outcome again")
        expect(selected_row).to_contain_text(f"answer {name}")
        page.keyboard.press("f")
        expect(toast).to_contain_text(f"Marked {name} a failure")
    assert [row["status"] for row in list_records_by_id(afresh).values()] == ["failure"] * 3


def test_inbox_undo_during_pending_write_keeps_previous_outcome(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(afresh, *build_run_requests("first"), *build_run_requests("second"))
    page.goto(f"{serve()}/#/inbox")
    expect(page.locator(".selected")).to_contain_text("answer second")
    page.keyboard.press("s")
    expect(get_button(page, "Undo")).to_be_visible()
    page.evaluate(DEFER_REQUESTS_SCRIPT, "outcome")
    page.keyboard.press("f")
    page.keyboard.press("u")
    assert page.evaluate("release()") == 1
    expect(page.locator("#toast")).to_contain_text("Marked first a failure")
    assert list_records_by_id(afresh)["second"]["status"] == "success"


def test_inbox_show_older_selects_first_loaded_run(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(
        afresh,
        *build_run_requests("oldest"),
        *(request for number in range(25) for request in build_run_requests(f"run-{number}")),
    )
    page.goto(f"{serve()}/#/inbox")
    expect(page.locator(".selected")).to_contain_text("answer run-24")
    get_button(page, "Show older").click()
    expect(page.locator(".card-list > li")).to_have_count(26)
    page.keyboard.press("s")
    expect(page.locator("#toast")).to_contain_text("Marked oldest a success")


def test_inbox_outcome_on_stale_row_shows_conflict(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(afresh, *build_run_requests("shared"))
    page.goto(f"{serve()}/#/inbox")
    expect(page.locator(".selected")).to_contain_text("answer shared")
    afresh("outcome", "shared", "failure", "--source", "human", "--correction", "send a spare")
    page.keyboard.press("s")
    expect(page.get_by_role("alert")).to_contain_text("now failure (human) with a correction")
    assert list_records_by_id(afresh)["shared"]["status"] == "failure"
    get_button(page, "Reload").click()
    expect(page.get_by_text("Nothing awaits an outcome")).to_be_visible()
