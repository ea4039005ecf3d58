"""Dashboard behaviour common to all pages: empty states and connection errors."""

from __future__ import annotations

from playwright.sync_api import Browser, Page, expect

from conftest import ServerLauncher
from dashboard_helpers import (
    get_button,
    navigate_to,
)


def test_pages_with_empty_store_show_empty_states(page: Page, serve: ServerLauncher) -> None:
    page.goto(serve())
    for title, expected_text in {
        "Overview": "This project is empty",
        "Records": "No records yet",
        "Inbox": "Nothing awaits an outcome",
        "Try a task": "Preview what an agent would receive",
        "Dead ends": "No recurring dead ends",
        "Notes": "None yet",
    }.items():
        navigate_to(page, title)
        expect(page.get_by_role("main")).to_contain_text(expected_text)


def test_page_with_unreachable_server_shows_retry(browser: Browser, serve: ServerLauncher) -> None:
    with browser.new_context() as context:
        page = context.new_page()
        page.route("**/v1/note-list", lambda route: route.abort(), times=1)
        page.goto(f"{serve()}/#/notes")
        expect(page.get_by_role("alert")).to_contain_text("did not respond")
        get_button(page, "Try again").click()
        expect(page.get_by_text("None yet")).to_have_count(3)
