import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness.browser import FLAGS, WIDTHS


@pytest.fixture(scope="module")
def browser():
    """Ends with its module, because Playwright's event loop would hinder async tests."""
    chromium = shutil.which("chromium")
    if not chromium and os.environ.get("CI") != "true":
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser):
    """A test fails if its page throws an error or breaks its Content-Security-Policy."""
    faults = []

    def note_policy_violation(line):
        if "Content Security Policy" in line.text or "Trusted" in line.text:
            faults.append(line.text)

    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", note_policy_violation)
        yield page
    assert not faults


@pytest.fixture(params=WIDTHS)
def each_width(request, page):
    page.set_viewport_size(WIDTHS[request.param])
