"""A run shows its progress, can be cancelled, and outlasts a reload, Back and a new revision."""

import re

from playwright.sync_api import expect

from tests.harness.browser import (
    button,
    choose_files,
    field,
    fits_its_window,
    link_from,
    outcome,
    press,
    region,
    run,
    saved,
    visit,
)
from tests.harness.commands import SKILLCTL
from tests.harness.composition import workflow
from tests.harness.skills import echo, shipped, typed

SLOW = """
print('[event] counted', json.dumps({'progress': 1, 'total': 4}), flush=True)
time.sleep(request['seconds'])
return {'slept': request['seconds']}
"""


def slow(**settings):
    return typed(SLOW, {"seconds": "number"}, {"slept": "number"}, timeout_seconds=200, **settings)


def is_under_way(page):
    expect(page.get_by_role("progressbar")).to_have_attribute("value", "0.25", timeout=90_000)
    expect(page.locator(".progress")).to_contain_text("Counted: 1 of 4")
    expect(field(page, "Seconds")).to_have_value("150")


def start_and_reload(page):
    """Returns the run's id."""
    field(page, "Seconds").fill("150")
    with page.expect_response(lambda response: response.status == 202) as started:
        press(page, "Run")
    id = started.value.json()["id"]
    is_under_way(page)
    expect(button(page, "Cancel")).to_be_in_viewport()
    page.reload()
    is_under_way(page)
    return id


def cancel(page):
    press(page, "Cancel")
    expect(outcome(page).locator(".badge")).to_have_text("Cancelled", timeout=90_000)


def test_a_run_is_still_there_after_a_reload_back_and_a_new_revision(serve, page, each_width):
    serve.deploy("slow", slow())
    page.goto(f"{serve.url}/ui/#/")
    visit(page, serve, "slow")
    id = start_and_reload(page)
    page.go_back()
    page.go_forward()
    is_under_way(page)

    field(page, "Seconds").focus()
    serve.deploy("slow", slow(version="1.1.0", examples=[{"seconds": 0}]))
    expect(button(page, "Example 1")).to_be_visible()
    expect(field(page, "Seconds")).to_be_focused()
    is_under_way(page)
    cancel(page)
    assert serve.run(id)["phase"] == "Cancelled"

    field(page, "Seconds").fill("0")
    run(page)
    page.reload()
    expect(outcome(page).get_by_role("definition")).to_have_text("0")


def test_a_quick_call_that_a_reload_cuts_off_is_not_sent_again(serve, page):
    serve.deploy("quick", echo(timeout_seconds=5))
    visit(page, serve, "quick")
    held = []
    page.route(
        "**/v1/skills/quick",
        lambda route: held.append(route) if route.request.method == "POST" else route.continue_(),
    )
    press(page, "Example 1")
    with page.expect_request(lambda request: request.method == "POST"):
        press(page, "Run")
    page.reload()
    expect(outcome(page)).to_contain_text("The call may have run")
    assert len(held) == 1


def test_a_result_too_large_for_a_run_is_offered_as_a_direct_call(serve, page):
    serve.deploy("large", typed("return {'text': 'x' * 3_500_000}", {}, {"text": "string"}))
    visit(page, serve, "large")
    run(page, "Failed")
    press(page, "Run it again as a direct call")
    assert len(saved(page, "the result")) > 3_500_000


def states(page):
    return page.locator(".step .state")


def test_a_workflow_is_a_graph_with_the_state_of_each_step(serve, page, each_width):
    serve.provide(
        shipped("launch-promotion-v1", "check-stock-v1", "set-discount-v1", "send-sms-v1")
    )
    visit(page, serve, "launch-promotion-v1")
    expect(page.locator(".step .id")).to_have_text(["stock", "price", "sms"])
    expect(page.locator(".edge")).to_have_count(2)
    press(page, "Example 2")
    run(page)
    expect(states(page)).to_have_text(["succeeded", "skipped", "skipped"])
    press(page, "Example 3 (fails)")
    expect(states(page)).to_have_count(0)
    run(page, "Failed")
    page.reload()
    expect(states(page)).to_have_text(["succeeded", "undone", "failed, 0 of 1"])
    assert fits_its_window(page)
    page.locator("[data-step=price]").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("set-discount-v1")


def test_a_run_of_many_steps_keeps_the_state_of_each(serve, page):
    steps = [{"id": f"s{n}", "uses": "echo", "with": {"id": "a"}} for n in range(30)]
    steps.append({"id": "last", "uses": "slow", "with": {"seconds": 150}})
    steps[-1]["needs"] = [step["id"] for step in steps[:-1]]
    serve.provide({"echo": echo(), "slow": slow(), "wide": workflow(steps)})
    visit(page, serve, "wide")
    press(page, "Run")
    expect(page.locator("[data-step=last] .state")).to_have_text("running")
    page.reload()
    expect(states(page)).to_have_text(["succeeded"] * 30 + ["running"])
    assert fits_its_window(page)
    cancel(page)


def test_skillctl_ui_runs_a_job_and_a_script_with_a_file(cluster, page):
    cluster.provide({"slow": slow(mode="job"), **shipped("csv-toolkit")})
    with link_from(SKILLCTL, "ui", "--no-browser") as link:
        page.goto(link)
        expect(page).to_have_url(re.compile("/ui/#/$"))
        home = page.url
        page.goto(f"{home}{cluster.namespace}__slow")
        start_and_reload(page)
        cancel(page)

        page.goto(f"{home}{cluster.namespace}__csv-toolkit")
        table = "id\n" + "0000007\n" * 200_000
        choose_files(page, {"a.csv": table.encode()})
        field(page, "Script").select_option(label="scripts/to_json.py")
        expect(field(page, "Arguments")).to_have_value("a.csv")
        run(page)
        assert saved(page, "stdout.txt", outcome(page)).count(b"0000007") == 200_000
        press(page, "Delete a.csv")
        press(page, "Delete it")
        expect(button(region(page, "Run it"), "Delete a.csv")).to_have_count(0)
