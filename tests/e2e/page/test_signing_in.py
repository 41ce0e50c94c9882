"""The page gets a token by asking, from an issuer, or from the link of `skillctl ui`."""

import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.harness import oidc
from tests.harness.browser import RELAY, button, field, link_from, outcome, output, press, visit
from tests.harness.serve import ServeSite
from tests.harness.site import refusal
from tests.harness.skills import echo


@pytest.fixture
def guarded(adopt, tmp_path):
    site = adopt(ServeSite(tmp_path / "skills", tmp_path / "serve.log", "--token", "sesame"))
    site.http.headers["Authorization"] = "Bearer sesame"
    return site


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
        stored = "[Object.keys(sessionStorage).sort(), Object.keys(localStorage), document.cookie]"
        assert page.evaluate(stored) == [["token", "v1:attempt:echo", "v1:draft:echo"], [], ""]

        expired = issuer.sign(site.url, exp=1)
        page.evaluate("token => sessionStorage.setItem('token', token)", expired)
        field(page, "Id").fill("renewed")
        press(page, "Run")
        expect(outcome(page)).to_contain_text("renewed")

        press(page, "Sign out")
        expect(dialog).to_contain_text("Or paste a token")
        assert page.evaluate(stored) == [[], [], ""]


def test_a_token_that_expires_during_a_run_loses_nothing(guarded, page):
    guarded.deploy("echo", echo(timeout_seconds=200))
    page.goto(f"{guarded.url}/ui/#token=sesame")
    visit(page, guarded, "echo")
    field(page, "Id").fill("kept")
    field(page, "Seconds").fill("150")
    press(page, "Run")
    expect(button(page, "Cancel")).to_be_visible()
    page.evaluate("sessionStorage.setItem('token', 'expired')")
    page.get_by_label("Token", exact=True).fill("sesame")
    press(page, "Sign in")
    expect(page.get_by_role("dialog")).to_have_count(0)
    press(page, "Cancel")
    expect(outcome(page)).to_contain_text("Cancelled")
    expect(field(page, "Id")).to_have_value("kept")


def test_the_relay_serves_only_who_has_its_link(guarded, page, tmp_path):
    guarded.deploy("echo", echo())
    (token := tmp_path / "token").write_text("sesame")
    with link_from(sys.executable, "-c", RELAY, guarded.url, token) as link:
        origin, _, key = link.partition("/ui/#token=")
        for headers in ({}, {"Authorization": "Bearer guess"}):
            reply = httpx.get(f"{origin}/v1/skills", headers=headers, trust_env=False)
            assert refusal(reply) == (401, "unauthenticated")

        page.goto(link)
        expect(page).to_have_url(f"{origin}/ui/#/")
        page.locator("nav a[href='#/echo']").click()
        press(page, "Example 1")
        assert output(page) == {"id": "example", "edition": 1}
        assert page.evaluate("sessionStorage.token") == key
        assert "sesame" not in page.evaluate("JSON.stringify(sessionStorage)")

        # No token that the person could paste would help, so the page must not ask for one.
        token.write_text("expired")
        expect(page.locator("header")).to_contain_text("refused the token of `skillctl ui`")
        expect(page.get_by_role("dialog")).to_have_count(0)
        token.write_text("sesame")
        expect(page.get_by_role("alert")).to_have_count(0)
