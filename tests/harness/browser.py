"""The page as a person works it, in Chromium."""

import json
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WIDTHS = {"desktop": {"width": 1280, "height": 720}, "phone": {"width": 360, "height": 640}}
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
# What `skillctl ui` does once it has a client of a gateway. The token is read from a file.
RELAY = """
import asyncio, pathlib, sys
from skill_operator.cli.clients.gateway import connect
from skill_operator.cli.commands.ui import show_page

async def token():
    return pathlib.Path(sys.argv[2]).read_text()

async def main():
    async with connect(sys.argv[1], token) as gateway:
        await show_page(gateway, 0, browser=False)

asyncio.run(main())
"""


@contextmanager
def link_from(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.terminate()
    assert process.returncode == 0


def visit(page, site, name):
    page.goto(f"{site.url}/ui/#/{name}")
    expect(page.get_by_role("heading", level=1)).to_have_text(name)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def press(page, name):
    button(page, name).click()


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def field(page, label):
    return region(page, "Run it").get_by_label(label, exact=True)


def outcome(page):
    return page.locator(".outcome")


def run(page, verdict="Done"):
    """Runs the form, and waits for the verdict. A failure quotes the whole outcome."""
    press(page, "Run")
    expect(outcome(page).locator("> .row > .badge").first).to_be_visible(timeout=90_000)
    expect(outcome(page)).to_contain_text(verdict)


def saved(page, name, within=None):
    """The bytes that a Save button gives."""
    with page.expect_download() as download:
        button(within or page, f"Save {name}").click()
    return download.value.path().read_bytes()


def output(page):
    run(page)
    return json.loads(saved(page, "the result"))


def choose_files(page, files):
    with page.expect_file_chooser() as chooser:
        press(page, "Choose files")
    chooser.value.set_files(
        [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    )


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
