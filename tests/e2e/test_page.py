"""The page, in a real browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.e2e.test_exact_data import MIRROR, PRICE
from tests.harness import oidc
from tests.harness.commands import SKILLCTL
from tests.harness.serve import ServeSite
from tests.harness.site import refusal
from tests.harness.skills import echo, typed, write
from tests.harness.workspaces import GUIDE

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
ORDER = {
    "id": {"type": "integer", "required": True, "minimum": 1},
    "size": {"type": "string", "enum": ["small", "large"], "default": "small"},
    "gift": {"type": "boolean", "default": True},
    "to": {"type": "object", "properties": {"zip": {"type": "string", "pattern": "^[0-9]+$"}}},
    "counts": {"type": "array", "items": {"type": "integer", "maximum": 9}},
}
# What `skillctl ui` does once it has a client of a gateway.
RELAY = """
import asyncio, sys
from skill_operator.cli.clients.gateway import connect
from skill_operator.cli.commands.ui import show_page

async def main():
    async with connect(sys.argv[1], "sesame") as gateway:
        await show_page(gateway, 0, browser=False)

asyncio.run(main())
"""


@pytest.fixture(scope="module")
def browser():
    """Ends with this module, because Playwright's event loop would hinder async tests."""
    chromium = shutil.which("chromium")
    if not chromium and os.environ.get("CI") != "true":
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    faults = []

    def note_policy_violation(line):
        if "Policy" in line.text:
            faults.append(line.text)

    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note_policy_violation)
        yield page
    assert not faults


@pytest.fixture
def guarded(adopt, tmp_path):
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log", "--token", "sesame"))
    site.http.headers["Authorization"] = "Bearer sesame"
    return site


@contextmanager
def link_from(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.get_by_role("region", name="Try it").get_by_label(name, exact=True)


def output(page):
    press(page, "Run")
    return json.loads(page.locator(".outcome pre").inner_text())


def test_a_form_is_built_from_the_inputs_and_errors_show_beside_their_fields(serve, page):
    example = {"id": 2**63 + 1, "size": "large", "to": {"zip": "10115"}, "counts": [1, 2]}
    serve.deploy("order", typed("return {'got': request}", ORDER, {"got": "object"}, [example]))
    page.goto(f"{serve.url}/ui#/order")

    field(page, "zip").fill("Berlin")
    press(page, "Add to counts")
    page.keyboard.type("10")
    press(page, "Run")
    for name, message in {"id": "is required", "zip": "match", "counts item": "maximum"}.items():
        expect(field(page, name)).to_have_accessible_description(re.compile(message))
    expect(field(page, "id")).to_be_focused()

    press(page, "Example 1")
    field(page, "gift").select_option(label="false")
    assert output(page) == {"got": example | {"gift": False}}

    field(page, "Edit as JSON").check()
    assert json.loads(field(page, "Input").input_value()) == example | {"gift": False}
    field(page, "Input").fill('{"id": 3}')
    assert output(page) == {"got": {"id": 3, "size": "small", "gift": True}}


def test_a_number_keeps_its_digits(serve, page):
    serve.deploy("mirror", MIRROR)
    page.goto(f"{serve.url}/ui/#/mirror")
    field(page, "price").fill(PRICE)
    press(page, "Run")
    expect(page.locator(".outcome pre")).to_have_text(f'{{ "price": {PRICE}, "text": "{PRICE}" }}')


def test_a_script_gets_arguments_and_files_and_its_own_can_be_saved(serve, page):
    script = "import sys\nopen('out.txt', 'w').write(open(sys.argv[1]).read().upper())\n"
    document = "---\nname: shout\ndescription: Makes a file loud.\n---\nRun scripts/shout.py.\n"
    serve.deploy("shout", {"SKILL.md": document, "scripts/shout.py": script})
    page.goto(f"{serve.url}/ui/#/shout")

    field(page, "script").select_option(label="scripts/shout.py")
    press(page, "Add to args")
    page.keyboard.type("in.txt")
    press(page, "Add to files")
    page.keyboard.type("in.txt")
    field(page, "content").fill("tea")
    page.keyboard.press("Control+Enter")
    with page.expect_download() as saved:
        press(page, "Save out.txt")
    assert saved.value.path().read_text() == "TEA"

    page.locator("summary", has_text="scripts/shout.py").click()
    expect(page.get_by_role("region", name="Documents")).to_contain_text("sys.argv[1]")


def test_a_call_asks_first_and_all_that_a_skill_says_stays_text(serve, page):
    body = "print('[event] step', json.dumps(request), flush=True)\nreturn request"
    inputs = {"text": {"type": "string", "description": MARKUP}}
    serve.deploy("loud", typed(body, inputs, {"text": "string"}, description=MARKUP, confirm=True))
    page.goto(f"{serve.url}/ui/#/loud")

    field(page, "text").fill(MARKUP)
    press(page, "Run")
    press(page, "Cancel")
    expect(page.locator(".outcome")).to_have_text("It was not run.")
    press(page, "Run")
    press(page, "Run it")
    for place in ("nav ul", "header", ".field .field", ".progress", ".outcome"):
        expect(page.locator(place)).to_contain_text("<b>bold</b>")
    assert page.locator("b, img[src=x]").count() == 0


def test_search_by_keyboard_on_a_narrow_window(serve, page):
    serve.deploy("tea", echo(description="Brews green tea."))
    serve.deploy("tax", echo(description="Computes income tax."))
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(f"{serve.url}/ui/")
    expect(page.locator("#count")).to_have_text("2 skills")

    page.keyboard.type("/green tea")
    expect(page.locator("#count")).to_have_text("Best matches")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="tea", exact=True)).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_a_long_list_comes_a_page_at_a_time(adopt, tmp_path, page):
    for number in range(101):
        write(tmp_path / "skills" / f"guide-{number:03}", GUIDE)
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log"))
    site.wait_ready("guide-100")
    page.goto(f"{site.url}/ui/")
    expect(page.locator("#count")).to_have_text("The first 100 skills")
    press(page, "Show more")
    expect(page.locator("#count")).to_have_text("101 skills")
    expect(page.get_by_role("link", name="guide-100")).to_be_focused()
    expect(page.get_by_role("button", name="Show more")).to_have_count(0)


def test_a_canary_is_plotted_as_calls_come_and_its_end_shows(serve, page):
    serve.deploy("echo", echo(1))
    page.goto(f"{serve.url}/ui/#/echo")
    rollout, revisions = (page.get_by_role("region", name=n) for n in ("Rollout", "Revisions"))
    expect(rollout).to_contain_text("No canary is running")

    half = {"enabled": True, "traffic_percent": 50, "hash_field": "id"}
    serve.deploy("echo", echo(2, version="1.1.0", canary=half))
    editions = [serve.output("echo", {"id": str(key)})["edition"] for key in range(30)]
    for edition, track in enumerate(("stable", "canary"), 1):
        calls = rollout.get_by_role("row").filter(has_text=track).get_by_role("cell").nth(1)
        expect(calls).to_have_text(str(editions.count(edition)))
        expect(rollout.locator(f".line.{track}.dashed")).to_have_attribute("d", re.compile("L"))

    serve.skillctl("abort", "echo")
    expect(rollout).to_contain_text("This canary has ended")
    expect(revisions.locator("tbody tr")).to_contain_text(["1.1.0Aborted", "1.0.0stable 100%"])


def test_revisions_are_listed_newest_first(site):
    for edition in range(3):
        site.deploy("echo", echo(edition, version=f"1.{edition}.0"))
    listed = site.http.get("/skills/echo/revisions").json()["revisions"]
    assert [(each["version"], each["track"], each["was_stable"]) for each in listed] == [
        ("1.2.0", "stable", True),
        ("1.1.0", None, True),
        ("1.0.0", None, True),
    ]


def test_a_token_is_asked_for_until_it_is_right(guarded, page):
    guarded.deploy("echo", echo())
    anonymous = httpx.get(f"{guarded.url}/v1/skills/echo/revisions", trust_env=False)
    assert refusal(anonymous) == (401, "unauthenticated")

    page.goto(f"{guarded.url}/ui/#/echo")
    page.get_by_label("Token", exact=True).fill("barley")
    press(page, "Sign in")
    expect(page.get_by_role("dialog")).to_contain_text("was refused")
    page.get_by_label("Token", exact=True).fill(" sesame ")
    press(page, "Sign in")
    press(page, "Example 1")
    assert output(page) == {"id": "example", "edition": 1}


def test_a_person_signs_in_at_the_issuer(page, tmp_path):
    def log_in(name):
        press(page, f"Sign in at {issuer.url.removeprefix('http://')}")
        page.get_by_label("Name").fill(name)
        press(page, "Log in")

    with oidc.provider() as issuer, oidc.serving(tmp_path, issuer) as site:
        site.deploy("echo", echo(scope="oidc:team-a"))
        dialog = page.get_by_role("dialog")
        page.goto(f"{site.url}/ui/?code=planted&state=planted")
        expect(dialog).to_contain_text("This tab did not begin that sign-in")
        page.goto(f"{site.url}/ui/#/echo")
        log_in("")
        expect(dialog).to_contain_text("The issuer refused: access_denied")
        log_in("ada")
        press(page, "Allow")
        press(page, "Example 1")
        assert output(page) == {"id": "example", "edition": 1}
        assert page.url == f"{site.url}/ui/#/echo"
        stored = "[Object.keys(sessionStorage), Object.keys(localStorage), document.cookie]"
        assert page.evaluate(stored) == [["token"], [], ""]

        expired = issuer.sign(site.url, exp=1)
        page.evaluate("token => sessionStorage.setItem('token', token)", expired)
        field(page, "id").fill("renewed")
        press(page, "Run")
        expect(page.get_by_role("region", name="Try it")).to_contain_text('"renewed"')

        press(page, "Sign out")
        expect(dialog).to_contain_text("Or paste a token")
        assert page.evaluate(stored) == [[], [], ""]


def use_link(page, link, name):
    origin, _, key = link.partition("/ui/#token=")
    for headers in ({}, {"Authorization": "Bearer guess"}):
        reply = httpx.get(f"{origin}/v1/skills", headers=headers, trust_env=False)
        assert refusal(reply) == (401, "unauthenticated")

    page.goto(link)
    expect(page).to_have_url(f"{origin}/ui/#/")
    page.locator(f"nav a[href='#/{name}']").click()
    expect(page.get_by_role("main")).to_contain_text("Example 1")  # A failure quotes the page.
    press(page, "Example 1")
    assert output(page) == {"id": "example", "edition": 1}
    assert page.evaluate("Object.values(sessionStorage)") == [key]


def test_the_relay_serves_only_who_has_its_link(guarded, page):
    guarded.deploy("echo", echo())
    with link_from(sys.executable, "-c", RELAY, guarded.url) as link:
        use_link(page, link, "echo")


def test_skillctl_ui_opens_a_cluster(cluster, page):
    cluster.deploy("echo", echo())
    with link_from(SKILLCTL, "ui", "--no-browser") as link:
        use_link(page, link, f"{cluster.catalog()['echo']['namespace']}__echo")


def test_late_search_results_keep_the_keyboard_in_the_list(serve, page):
    serve.deploy("tea", echo(description="Brews green tea."))
    page.goto(f"{serve.url}/ui/")
    expect(page.locator("#count")).to_have_text("1 skill")
    held = []
    page.route(re.compile(r"\?q="), lambda route: held.append(route))
    with page.expect_request(re.compile(r"\?q=tea")):
        page.keyboard.type("/tea")
    page.keyboard.press("ArrowDown")
    expect(page.locator("nav a[href='#/tea']")).to_be_focused()

    page.unroute_all()  # lets the held requests go on
    expect(page.locator("#count")).to_have_text("Best matches")
    expect(page.locator("nav a[href='#/tea']")).to_be_focused()
