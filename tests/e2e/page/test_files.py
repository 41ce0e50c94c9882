"""A person gives a script a file from disk, and gets every output back."""

import base64
import json
import re

import pytest
from playwright.sync_api import expect

from tests.harness.browser import (
    MARKUP,
    button,
    choose_files,
    field,
    fits_its_window,
    outcome,
    press,
    region,
    run,
    saved,
    visit,
)
from tests.harness.skills import shipped
from tests.harness.workspaces import GUIDE, RemoteWorkspace

ROWS = 60_000
SALES = "\n".join(["id,region,price", *(f"{n:07},North East,{n % 97}.5" for n in range(ROWS))])
DROP = """([name, text]) => {
  const transfer = new DataTransfer();
  transfer.items.add(new File([text], name));
  return transfer;
}"""
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg"
)


@pytest.fixture
def site(shared_serve):
    crash = GUIDE | {"scripts/crash.py": "print('half')\nraise KeyError('price')\n"}
    reads = {
        "SKILL.md": GUIDE["SKILL.md"] + "`python scripts/read.py --file data.csv --fast`\n",
        "scripts/read.py": "import sys\nprint(open(sys.argv[2]).read())\n",
        "scripts/other.py": "print()\n",
    }
    flags = {
        "skill.yaml": "description: Reads.\ninputs: [{name: file, type: string, flag: positional}]",
        "run.py": "import sys\nprint(open(sys.argv[-1]).read())\n",
    }
    shared_serve.provide({"reads": reads, "flags": flags, "crash": crash, **shipped("csv-toolkit")})
    return shared_serve


def test_a_large_table_is_chosen_converted_and_saved(site, page, each_width):
    assert len(SALES) > 1_400_000
    visit(page, site, "csv-toolkit")
    choose_files(page, {"my sales.csv": SALES.encode()})
    expect(field(page, "Arguments")).to_have_value('"my sales.csv"')
    field(page, "Script").select_option(label="scripts/summarise.py")
    run(page)
    expect(outcome(page).get_by_role("row").last).to_contain_text("price60000970.596.5")
    assert json.loads(saved(page, "stdout.txt"))["rows"] == ROWS
    press(page, "Copy stdout.txt")
    expect(button(page, "Copy stdout.txt")).to_have_text("Copied")
    assert json.loads(page.evaluate("navigator.clipboard.readText()"))["rows"] == ROWS

    field(page, "Script").select_option(label="scripts/to_json.py")
    run(page, "What it printed is long")
    printed = saved(page, "stdout.txt", outcome(page))
    assert len(printed) > 4 * 2**20 and len(json.loads(printed)) == ROWS

    field(page, "Arguments").fill("'my sales.csv' --output sales.json")
    page.keyboard.press("Enter")
    assert saved(page, "sales.json", outcome(page)) == printed
    assert fits_its_window(page)


def test_a_dropped_file_and_a_whole_command_run(site, page):
    visit(page, site, "csv-toolkit")
    transfer = page.evaluate_handle(DROP, ["sales.csv", "id\n007\n"])
    region(page, "Run it").dispatch_event("drop", {"dataTransfer": transfer})
    expect(field(page, "Arguments")).to_have_value("sales.csv")
    field(page, "Arguments").fill("python scripts/to_json.py sales.csv --output sales.json")
    run(page)
    assert json.loads(saved(page, "sales.json", outcome(page))) == [{"id": "007"}]


@pytest.mark.parametrize(("skill", "label"), [("reads", "Arguments"), ("flags", "File")])
def test_the_form_names_the_newest_file_as_the_script_takes_it(site, page, skill, label):
    visit(page, site, skill)
    for name in ("first.csv", "-second.csv"):
        choose_files(page, {name: f"in {name}".encode()})
        expect(field(page, label)).to_have_value(re.compile(name))
        if skill == "reads":
            field(page, "Script").select_option(label="scripts/read.py")
        run(page, f"in {name}")


def test_a_result_does_not_pass_off_a_later_file_as_its_own(site, page):
    visit(page, site, "csv-toolkit")
    choose_files(page, {"a.csv": b"id\n1\n", **{f"{n}.txt": b"x" for n in range(1200)}})
    field(page, "Arguments").fill("$ python scripts/to_json.py \\\n  a.csv --output a.json")
    run(page, "Files that it made")
    page.get_by_role("link", name="Your files").click()
    expect(button(page, "Show more (1,182 left)")).to_be_visible()
    choose_files(page, {"a.json": b"[]"})
    press(page, "Replace")
    expect(page.locator(".file").first).to_contain_text("a.json 2 bytes")
    page.go_back()
    expect(outcome(page)).to_contain_text("since been changed or deleted: a.json")


def test_with_no_storage_the_files_travel_with_the_call(site, page):
    refusal = {"kind": "no_storage", "message": "there is no storage"}
    page.route("**/v1/workspaces", lambda route: route.fulfill(status=501, json=refusal))
    visit(page, site, "csv-toolkit")
    choose_files(page, {"huge.csv": bytes(3_000_001)})
    expect(page.get_by_role("alert")).to_contain_text("huge.csv was not added")
    choose_files(page, {"sales.csv": SALES.encode()})
    field(page, "Script").select_option(label="scripts/summarise.py")
    expect(field(page, "Arguments")).to_have_value("sales.csv")
    run(page)
    assert json.loads(saved(page, "stdout.txt"))["rows"] == ROWS


def test_a_script_that_fails_looks_failed_and_its_cause_is_in_view(site, page, each_width):
    visit(page, site, "csv-toolkit")
    field(page, "Script").select_option(label="scripts/to_json.py")
    field(page, "Arguments").fill("missing.csv")
    run(page, "Failed with exit status 1")
    expect(outcome(page).locator(".badge")).to_have_class(re.compile("bad"))
    expect(outcome(page).get_by_text("No such file")).to_be_in_viewport()

    visit(page, site, "crash")
    run(page, "Crashed with exit status 1")
    traceback = outcome(page).get_by_text("KeyError: 'price'")
    expect(traceback).to_be_in_viewport()
    expect(traceback).to_have_css("font-family", re.compile("monospace"))


def test_a_workspace_shows_its_files_with_previews(site, page):
    def opened(name):
        page.get_by_role("button", name=re.compile(rf"^{name} \d")).click()
        return page.locator(".file", has_text=name)

    script = "<script>document.title = 'ran'</script>"
    files = {
        "a.csv": 'name;note\r\nAda;"one; two"\r\n',
        "b.md": f"# Notes\n{MARKUP}",
        "c.png": base64.b64decode(f"{PIXEL}=="),
        "d.svg": f'<svg xmlns="http://www.w3.org/2000/svg" width="3" height="3">{script}</svg>',
        "e.html": script,
        "f.bin": b"\0\1",
    }
    workspace = RemoteWorkspace(site, files)
    page.goto(f"{site.url}/ui/#files")
    page.get_by_label("Workspace id").fill(workspace.id)
    press(page, "Open")
    expect(opened("a.csv").get_by_role("cell")).to_have_text(["Ada", "one; two"])
    expect(opened("b.md").get_by_role("heading")).to_have_text("Notes")
    expect(opened("c.png").locator("img")).to_have_js_property("naturalWidth", 1)
    expect(opened("d.svg").locator("img")).to_have_js_property("naturalWidth", 3)
    expect(opened("e.html").locator("pre")).to_have_text(script)
    expect(opened("f.bin")).to_contain_text("no preview")
    assert page.title() == "Your files · Skills" and page.locator("b").count() == 0
    assert saved(page, "f.bin") == b"\0\1"

    press(page, "Delete f.bin")
    press(page, "Delete it")
    expect(page.locator(".file")).to_have_count(5)
    assert "f.bin" not in workspace.listing()

    site.http.delete(workspace.url)
    page.reload()
    expect(region(page, "Files")).to_contain_text("have expired or were deleted")
    choose_files(page, {"new.txt": b"tea"})
    assert saved(page, "new.txt") == b"tea"
