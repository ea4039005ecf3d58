"""The notes page of the dashboard."""

from __future__ import annotations

from playwright.sync_api import Page, expect

from conftest import AfreshCli, ServerLauncher
from dashboard_helpers import (
    get_button,
    send_requests,
)


def test_note_edit_on_stale_note_keeps_both_texts(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    afresh("note", "add", "fact", "Spares ship on Monday", "--key", "spares")
    page.goto(f"{serve()}/#/notes")
    get_button(page, "Edit").click()
    page.get_by_label("Text").fill("Spares ship on Tuesday")
    page.get_by_label("Author").fill("desk")
    afresh("note", "edit", "spares", "Spares ship daily", "--by", "depot")
    get_button(page, "Save note").click()
    expect(page.get_by_role("alert")).to_contain_text("changed by depot")
    expect(page.get_by_label("Text")).to_have_value("Spares ship on Tuesday")
    assert afresh.run_json("note", "list")["notes"][0]["text"] == "Spares ship daily"


def test_note_add_edit_and_remove_update_store(page: Page, afresh: AfreshCli, serve: ServerLauncher) -> None:
    page.goto(f"{serve()}/#/notes")
    get_button(page, "Add a state note").click()
    for label, text in {"Text": "The courier is on strike", "Author": "Mina", "Key": "courier"}.items():
        page.get_by_label(label).fill(text)
    get_button(page, "Save note").click()
    get_button(page, "Edit").click()
    page.get_by_label("Text").fill("The courier is back")
    get_button(page, "Save note").click()
    expect(page.locator(".rows")).to_contain_text("Edited by Mina")
    [note] = send_requests(afresh, {"op": "note-list"})[0]["notes"]
    assert (note["id"], note["text"]) == ("courier", "The courier is back")
    get_button(page, "Remove").click()
    get_button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_text("None yet")).to_have_count(3)
