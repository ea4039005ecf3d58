"""The "Try a task" page of the dashboard."""

from __future__ import annotations

from playwright.sync_api import Page, expect

from conftest import AfreshCli, ServerLauncher
from dashboard_helpers import (
    DEFER_REQUESTS_SCRIPT,
    FAILURE_RECORD,
    SUCCESS_RECORD,
    TASK,
    build_record_requests,
    get_button,
    navigate_to,
    send_requests,
    submit_task_preview,
)


def test_try_draft_after_navigation_is_preserved(page: Page, serve: ServerLauncher) -> None:
    page.goto(f"{serve()}/#/try")
    inputs = {
        TASK: page.get_by_role("textbox", name="Task", exact=True),
        "channel=chat": page.get_by_label("Only records with these tags"),
    }
    for text, text_input in inputs.items():
        text_input.fill(text)
    navigate_to(page, "Records")
    navigate_to(page, "Try a task")
    for text, text_input in inputs.items():
        expect(text_input).to_have_value(text)


def test_try_superseded_submission_requests_no_hints(page: Page, serve: ServerLauncher) -> None:
    page.goto(f"{serve()}/#/try")
    page.get_by_role("textbox", name="Task", exact=True).fill(TASK)
    page.evaluate(DEFER_REQUESTS_SCRIPT, "explain")
    get_button(page, "Try it").dblclick()
    begin_urls: list[str] = []
    page.on(
        "request", lambda request: begin_urls.append(request.url) if request.url.endswith("/begin") else None
    )
    assert page.evaluate("release()") == 2
    expect(page.get_by_text("Full prompt")).to_have_count(4)
    assert len(begin_urls) == 4


def test_try_shows_four_modes_and_stores_nothing(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(afresh, *build_record_requests(FAILURE_RECORD, SUCCESS_RECORD))
    before = afresh("export"), afresh("stats", "--json")
    page.goto(f"{serve()}/#/try")
    submit_task_preview(page, TASK)
    expect(page.get_by_role("table", name="The selector's reasoning")).to_contain_text("corrective")
    expect(page.get_by_role("region", name="Mode none")).to_contain_text("No hint")
    for mode in ["imitation", "strategic", "corrective"]:
        expect(page.get_by_role("region", name=f"Mode {mode}")).to_contain_text("exchange under warranty")
    expect(page.get_by_text("costs a call")).to_have_count(0)

    assert (afresh("export"), afresh("stats", "--json")) == before
    browser_state = page.evaluate(
        "[location.hash, history.state, localStorage.length, sessionStorage.length]"
    )
    assert browser_state == ["#/try", None, 0, 0]
    assert "Speaker" not in page.title()


def test_try_mode_name_at_min_width_does_not_overflow(page: Page, serve: ServerLauncher) -> None:
    # The minimum viewport width at which the four modes are in one row.
    page.set_viewport_size({"width": 1152, "height": 800})
    page.goto(f"{serve()}/#/try")
    submit_task_preview(page, TASK)
    overflow_script = "(names) => names.map((name) => name.scrollWidth > name.clientWidth)"
    assert page.locator(".hint h2").evaluate_all(overflow_script) == [False] * 4


def test_try_with_model_shows_cost_and_overview_charts_usage(
    page: Page, afresh: AfreshCli, serve: ServerLauncher, external_url: str
) -> None:
    afresh.env.update(AFRESH_MODEL="scripted", AFRESH_BASE_URL=f"{external_url}/v1")
    send_requests(
        afresh,
        *build_record_requests(FAILURE_RECORD, SUCCESS_RECORD),
        {"op": "begin", "task": TASK, "mode": "strategic"},
    )
    page.goto(f"{serve()}/#/try")
    expect(page.get_by_text("costs a call")).to_be_visible()
    submit_task_preview(page, TASK)
    expect(page.get_by_text("Cost 1 call and 120 tokens")).to_have_count(3)
    navigate_to(page, "Overview")
    page.locator("section", has=page.get_by_role("img", name="Tokens")).get_by_text("Show as a table").click()
    expect(page.get_by_role("table", name="Tokens").get_by_role("cell")).to_have_text("120")
