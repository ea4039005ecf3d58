"""Sign-in, HTML escaping and cross-origin protection in the dashboard and the HTML report."""

from __future__ import annotations

import json
from pathlib import Path

from playwright.sync_api import Browser, Locator, Page, expect

from conftest import AfreshCli, ServerLauncher
from dashboard_helpers import (
    FAILURE_RECORD,
    SUCCESS_RECORD,
    TASK,
    build_record_requests,
    build_run_requests,
    get_button,
    list_records_by_id,
    navigate_to,
    send_requests,
    submit_task_preview,
)


def assert_html_escaped(page: Page, scope: Locator) -> None:
    expect(scope).to_contain_text(HTML_PAYLOAD)
    expect(page.locator(".loading, img, #ran")).to_have_count(0)
    assert page.evaluate("window.ran") is None


def sign_in(page: Page, key: str) -> None:
    page.get_by_label("Key").fill(key)
    get_button(page, "Sign in").click()


def create_api_key(afresh: AfreshCli, name: str, role: str) -> str:
    return afresh("key", "add", name, "--role", role).strip()


HTML_PAYLOAD = "</script><img src=x onerror=window.ran=1><script>window.ran=1</script><b id=ran>"


def test_sign_in_with_limited_role_disables_controls(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    send_requests(afresh, *build_run_requests("waiting"))
    reader, writer = create_api_key(afresh, "reader", "read"), create_api_key(afresh, "writer", "write")
    url = serve()
    page.goto(f"{url}/#/inbox")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("unknown")
    sign_in(page, reader)
    expect(get_button(page, "Success")).to_be_disabled()
    expect(page.get_by_text("requires a key with the role write")).to_be_visible()
    page.keyboard.press("s")
    page.reload()
    navigate_to(page, "Try a task")
    submit_task_preview(page, TASK)
    assert list_records_by_id(afresh)["waiting"]["status"] == "unknown"
    assert page.evaluate("[localStorage.length, document.cookie]") == [0, ""]

    get_button(page, "Sign out").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert page.evaluate("sessionStorage.length") == 0
    sign_in(page, writer)
    expect(get_button(page, "Sign out")).to_be_visible()
    page.goto(f"{url}/#/record?id=waiting")
    expect(get_button(page, "Retract…")).to_be_enabled()
    expect(get_button(page, "Erase…")).to_be_disabled()

    afresh("key", "revoke", "writer")
    get_button(page, "Success").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
    expect(page.get_by_role("main")).to_contain_text("revoked")


def test_pages_with_html_in_data_render_it_as_text(
    page: Page, afresh: AfreshCli, serve: ServerLauncher
) -> None:
    name, task = f"{HTML_PAYLOAD}/?#&%41+é", f"Refund {HTML_PAYLOAD}"
    record = {
        "task": task,
        "context": HTML_PAYLOAD,
        "actions": [{"action": f"post {HTML_PAYLOAD}", "observation": f"Error: {HTML_PAYLOAD}"}],
        "outcome": {"status": "failure", "detail": HTML_PAYLOAD, "reason": HTML_PAYLOAD},
        "correction": [f"escape {HTML_PAYLOAD}"],
        "tags": {"from": HTML_PAYLOAD},
    }
    note = {"op": "note-add", "kind": "fact", "text": HTML_PAYLOAD, "by": HTML_PAYLOAD}
    second_record = {**record, "id": "again", "task": f"{task} again"}
    send_requests(
        afresh,
        *build_record_requests(second_record, {**record, "id": name}),
        *build_run_requests("waiting", task),
        note,
    )
    page.goto(serve())
    main = page.get_by_role("main")
    for title in ["Inbox", "Dead ends", "Notes", "Records"]:
        navigate_to(page, title)
        assert_html_escaped(page, main)
    main.get_by_role("link").nth(1).click()
    expect(page.locator(".page-header bdi")).to_have_text(name)
    assert_html_escaped(page, main)
    get_button(page, "Correct…").click()
    assert_html_escaped(page, page.get_by_role("dialog"))
    page.keyboard.press("Escape")
    navigate_to(page, "Try a task")
    submit_task_preview(page, task)
    page.get_by_text("Full prompt").last.click()
    expect(page.locator(".prompt")).to_contain_text("onerror")
    assert_html_escaped(page, page.locator(".rows"))


def test_report_is_self_contained_and_escapes_html(page: Page, afresh: AfreshCli, tmp_path: Path) -> None:
    afresh.env["AFRESH_PROJECT"] = HTML_PAYLOAD
    send_requests(
        afresh,
        *build_record_requests(
            FAILURE_RECORD, SUCCESS_RECORD, {"task": f"Private {HTML_PAYLOAD}", "outcome": "success"}
        ),
    )
    report = tmp_path / "report.html"
    afresh("report", "--html", report)
    page.goto(report.as_uri())
    assert_html_escaped(page, page.get_by_role("heading", level=1))
    expect(page.get_by_text("2 of 3 judged")).to_be_visible()
    expect(page.get_by_role("img", name="Success over time")).to_be_visible()
    expect(page.get_by_text("selector.holdout")).to_be_visible()
    assert "Private" not in report.read_text()


def test_cross_origin_page_cannot_read_or_write(
    browser: Browser, afresh: AfreshCli, serve: ServerLauncher, external_url: str
) -> None:
    send_requests(afresh, *build_record_requests(FAILURE_RECORD))
    url = serve()
    requests_script = """async (url) => {
        const send = (path, options) => fetch(url + path, options).then((reply) => reply.text(), () => "");
        const body = JSON.stringify({record: {task: "planted"}});
        return [
            await send("/v1/access"),
            await send("/v1/list", {method: "POST", body: "{}"}),
            await send("/v1/record", {method: "POST", body, mode: "no-cors"}),
            await send("/v1/record", {method: "POST", body, headers: {"content-type": "application/json"}}),
        ];
    }"""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(external_url)
        assert page.evaluate(requests_script, url) == [""] * 4
        assert list(list_records_by_id(afresh)) == ["refused"]
        # The same requests succeed from the dashboard's origin.
        page.goto(url)
        assert [json.loads(reply)["ok"] for reply in page.evaluate(requests_script, url)] == [True] * 4
