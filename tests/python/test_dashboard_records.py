"""The record list and record detail pages of the dashboard."""

from __future__ import annotations

import re
from urllib.parse import urlencode

from playwright.sync_api import Page, Route, expect

from conftest import AfreshCli, ServerLauncher
from dashboard_helpers import (
    DEFER_REQUESTS_SCRIPT,
    FAILURE_RECORD,
    SUCCESS_RECORD,
    build_record_requests,
    build_run_requests,
    get_button,
    list_records_by_id,
    send_requests,
)


def test_records_unknown_outcome_has_no_self_judged_badge(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    outcomes = {status: {"status": status, "source": "self"} for status in ["success", "unknown"]}
    send_requests(
        afresh,
        *(
            request
            for name, outcome in outcomes.items()
            for request in build_run_requests(name, outcome=outcome)
        ),
    )
    page.goto(f"{serve()}/#/records")
    expect(page.locator(".rows > li", has_text="Self-judged").locator("bdi")).to_have_text(["success"])


def test_record_success_with_correction_requires_confirmation(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(afresh, *build_record_requests(FAILURE_RECORD))
    page.goto(f"{serve()}/#/record?id=refused")
    get_button(page, "Success").click()
    expect(page.get_by_role("dialog")).to_contain_text("correction will no longer be served")
    assert list_records_by_id(afresh)["refused"]["status"] == "failure"
    get_button(page, "Mark a success").click()
    expect(page.locator("#toast")).to_contain_text("Saved the outcome")
    record = send_requests(afresh, {"op": "show", "record": "refused"})[0]["record"]
    assert record["outcome"]["status"] == "success" and not record.get("correction")
    expect(page.locator("section", has_text="Earlier outcomes")).to_contain_text("exchange under warranty")
    get_button(page, "Undo").click()
    expect(page.locator("#toast")).to_contain_text("Restored the previous outcome")
    record = send_requests(afresh, {"op": "show", "record": "refused"})[0]["record"]
    assert record["outcome"]["status"] == "failure" and len(record["correction"]) == 2


def test_customer_erase_deletes_only_previewed_records(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    ticket = {"task": "Parcel for Wendeline Oakes is late"}
    send_requests(
        afresh,
        *build_record_requests(SUCCESS_RECORD, {**ticket, "id": "listed"}, {**ticket, "project": "billing"}),
    )
    page.goto(f"{serve()}/#/records")
    get_button(page, "Erase a customer…").click()
    page.get_by_label("E-mail address, name").fill("WENDELINE OAKES")
    get_button(page, "Find").click()
    expect(page.get_by_role("dialog")).to_contain_text("task: parcel for wendeline oakes")
    expect(page.get_by_role("dialog")).to_contain_text("The project billing also has 1 record")
    send_requests(afresh, *build_record_requests({**ticket, "id": "later"}))
    get_button(page, "Erase permanently").click()
    expect(page.locator("#toast")).to_contain_text("Erased 1 record. Kept 1 item")
    assert list(list_records_by_id(afresh)) == ["later", "exchanged"]


def test_tag_filter_with_repeated_name_shows_error(page: Page, serve: ServerLauncher) -> None:
    page.goto(f"{serve()}/#/records")
    page.get_by_label("Tags").fill("channel=chat, channel=email")
    get_button(page, "Search").click()
    expect(page.get_by_role("alert")).to_contain_text("two values")


def test_records_list_paginates_filters_and_searches(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    others = [{"task": f"Where is parcel {number}?", "outcome": "success"} for number in range(30)]
    send_requests(afresh, *build_record_requests(FAILURE_RECORD, SUCCESS_RECORD, *others))
    page.goto(f"{serve()}/#/records")
    rows = page.locator(".rows > li")
    expect(rows).to_have_count(25)
    get_button(page, "Show older").click()
    expect(rows).to_have_count(32)
    page.get_by_label("Outcome").select_option("failure")
    expect(rows).to_have_text([re.compile("refused")])
    page.get_by_label("Outcome").select_option("")
    page.get_by_label("Semantic search").fill("loudspeaker is buzzing, refund wanted")
    page.get_by_label("Tags").fill("channel=email")
    get_button(page, "Search").click()
    expect(rows).to_have_text([re.compile("exchanged.*relevance")])


def test_record_retract_restore_and_erase_include_descendants(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(
        afresh, *build_record_requests(FAILURE_RECORD), *build_run_requests("child", outcome="success")
    )
    page.goto(f"{serve()}/#/record?id=refused")
    expect(page.locator(".steps > li", has_text="Root cause")).to_contain_text("refuse: outside the window")
    dialog = page.get_by_role("dialog")
    for action, toast_text, is_retracted in [("Retract", "Retracted", True), ("Restore", "Restored", False)]:
        get_button(page, f"{action}…").click()
        dialog.get_by_label("Also its 1 descendant").check()
        get_button(dialog, action).click()
        expect(page.locator("#toast")).to_contain_text(f"{toast_text} 2 records")
        assert [row["retracted"] for row in list_records_by_id(afresh).values()] == [is_retracted] * 2

    get_button(page, "Erase…").click()
    expect(dialog).to_contain_text("It keeps 1 later run")
    page.evaluate(DEFER_REQUESTS_SCRIPT, "forget")
    dialog.get_by_label("Also its 1 descendant").press("Enter")
    assert page.evaluate("release()") == 0
    dialog.get_by_label("Also its 1 descendant").check()
    expect(dialog).to_contain_text("This will erase 2 records")
    assert len(list_records_by_id(afresh)) == 2
    get_button(dialog, "Erase permanently").click()
    expect(page.get_by_text("No records yet")).to_be_visible()
    assert list_records_by_id(afresh) == {}


def test_record_with_large_content_renders_incrementally(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    steps = [{"action": "read the log", "observation": "a line of the log\n" * 56_000}]
    steps += [{"action": f"open drawer {number}"} for number in range(2, 5001)]
    send_requests(
        afresh,
        *build_record_requests(
            {"id": "huge", "task": "Find the key", "actions": steps, "outcome": "success"}
        ),
    )
    page.goto(f"{serve()}/#/record?{urlencode({'id': 'huge'})}")
    expect(page.locator(".steps > li")).to_have_count(100)
    page.get_by_role("button", name="Show more").click()
    assert 20_000 < len(page.get_by_role("main").inner_text()) < 40_000
    get_button(page, "Last step").click()
    expect(page.locator(".steps > li:focus")).to_contain_text("open drawer 5000")


def test_records_stale_response_is_discarded(page: Page, afresh: AfreshCli, serve: ServerLauncher) -> None:
    send_requests(
        afresh,
        *build_record_requests(
            FAILURE_RECORD, SUCCESS_RECORD, {"task": "Fix the build", "project": "builds"}
        ),
    )
    deferred_routes: list[Route] = []

    def defer_failure_query(route: Route) -> None:
        if "failure" in (route.request.post_data or ""):
            deferred_routes.append(route)
        else:
            route.fallback()

    page.route("**/v1/list", defer_failure_query)
    page.goto(f"{serve()}/#/records")
    tasks, outcome = page.locator(".rows .task"), page.get_by_label("Outcome")
    outcome.select_option("failure")
    outcome.select_option("success")
    expect(tasks).to_have_text([str(SUCCESS_RECORD["task"])])
    with page.expect_request_finished(lambda request: "failure" in (request.post_data or "")):
        deferred_routes.pop().continue_()
    page.evaluate("fetch('health').then(() => null)")
    expect(tasks).to_have_text([str(SUCCESS_RECORD["task"])])

    outcome.select_option("failure")
    with page.expect_event("requestfailed", lambda request: "failure" in (request.post_data or "")):
        page.get_by_label("Project").select_option("builds")
    expect(tasks).to_have_text(["Fix the build"])
