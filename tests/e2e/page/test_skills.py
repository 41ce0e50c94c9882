"""The page finds a skill, shows its document, its reach and its rollout, and follows its health."""

import re

from playwright.sync_api import expect

from tests.harness.browser import MARKUP, WIDTHS, field, fits_its_window, press, region, visit
from tests.harness.composition import calling
from tests.harness.serve import ServeSite
from tests.harness.skills import echo, shipped, typed, write
from tests.harness.workspaces import GUIDE


def title(page):
    return page.get_by_role("heading", level=1)


def test_a_word_is_found_by_its_start_and_enter_opens_the_first(shared_serve, page, each_width):
    shared_serve.provide(shipped("find-primes-v1", "checksum-v1", "incident-summary"))
    page.goto(f"{shared_serve.url}/ui/")
    expect(page.locator("nav li").first).to_be_visible()
    for start, name in {"prim": "find-primes-v1", "check": "checksum-v1"}.items():
        page.get_by_role("searchbox").fill(start)
        page.keyboard.press("Enter")
        expect(title(page)).to_have_text(name)
    expect(title(page)).to_be_focused()
    page.keyboard.press("/")
    page.get_by_role("searchbox").fill("outag")
    page.get_by_role("link", name="incident-summary").click()
    expect(title(page)).to_have_text("incident-summary")


def test_instructions_are_a_document_with_working_links(shared_serve, page, each_width):
    shared_serve.provide(shipped("incident-summary"))
    visit(page, shared_serve, "incident-summary")
    document = region(page, "Instructions")
    expect(document.get_by_role("listitem")).to_have_count(6)
    expect(document).not_to_contain_text("description:")
    shown = ["Instructions", "The skill's files", "What it may reach", "Who signed it", "Revisions"]
    expect(page.get_by_role("heading", level=2)).to_have_text(shown)
    document.get_by_role("link", name="the outline").click()
    expect(title(page)).to_have_text("references/outline.md")
    expect(page.locator(".document").get_by_role("heading").first).to_be_visible()
    assert fits_its_window(page)
    page.go_back()
    expect(document).to_be_visible()


def test_a_broken_skill_is_listed_with_its_cause_and_its_page_recovers(serve, page):
    serve.put("echo", echo(timeout_seconds=MARKUP))
    visit(page, serve, "echo")
    entry = page.locator("nav a[href='#/echo']")
    expect(entry).to_contain_text(re.compile(r"broken.*skill\.yaml:\d"))
    expect(page.get_by_role("alert")).to_contain_text(re.compile(r"cannot run.*skill\.yaml:\d"))
    assert page.locator("b").count() == 0 and serve.catalog() == {}

    serve.put("echo", echo(descripton="Typed in haste."))
    expect(field(page, "Id")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator("header")).to_contain_text(re.compile("1 warning.*'descripton'"))
    expect(entry).not_to_contain_text("broken")

    field(page, "Id").fill("kept")
    serve.put("echo", echo(timeout_seconds="soon"))
    expect(page.get_by_role("alert")).to_contain_text("answers, but needs")
    serve.skillctl("disable", "echo")
    expect(field(page, "Id")).to_have_count(0)
    expect(page.get_by_role("alert")).to_contain_text("switched off")
    serve.skillctl("enable", "echo")
    expect(field(page, "Id")).to_have_value("kept")


def test_a_failing_canary_looks_bad_names_its_key_and_tells_its_end(serve, page):
    def lookup(fails, **settings):
        body = f"assert request['id'] not in {fails}\nreturn {{}}"
        return typed(body, {"id": "string"}, **settings)

    serve.deploy("lookup", lookup([]))
    visit(page, serve, "lookup")
    canary, revisions = region(page, "Canary"), region(page, "Revisions")
    expect(revisions).to_be_visible()
    expect(canary).to_have_count(0)

    # With so few keys, the analysis cannot yet abort it.
    keys = [str(key) for key in range(10)]
    half = {"enabled": True, "traffic_percent": 50, "hash_field": "id"}
    serve.deploy("lookup", lookup(keys, version="1.1.0", canary=half))
    failures = sum(serve.call("lookup", {"id": key}).status_code != 200 for key in keys)
    expect(page.get_by_role("alert")).to_contain_text(f"failed {failures} of {failures} calls")
    expect(canary.locator(".badge.bad")).to_have_text("Failing")
    expect(canary).to_contain_text("Its key is the input id.")
    expect(canary.locator(".line.canary.dashed")).to_have_attribute("d", re.compile("L"))
    assert page.locator(".badge.good").count() == 0
    page.set_viewport_size(WIDTHS["phone"])
    assert fits_its_window(page)

    serve.skillctl("abort", "lookup")
    expect(canary).to_contain_text("Aborted")
    expect(canary).not_to_contain_text("too few calls")
    rows = [re.compile("1.1.0Aborted"), re.compile("1.0.0stable 100%")]
    expect(revisions.locator("tbody tr")).to_contain_text(rows)


def test_the_reach_of_a_skill_includes_that_of_those_it_calls(shared_serve, page):
    weather = echo(network=[{"host": "api.weather.example", "methods": ["GET"]}])
    shared_serve.provide({"weather": weather, "parent": calling("weather"), "closed": echo()})
    visit(page, shared_serve, "parent")
    lines = ["api.weather.example, only with GET", "The skill weather"]
    expect(region(page, "What it may reach").get_by_role("listitem")).to_contain_text(lines)
    expect(region(page, "Who signed it")).to_contain_text("Not signed")
    visit(page, shared_serve, "closed")
    expect(region(page, "What it may reach")).to_contain_text("Only your input")


def test_a_signed_skill_names_its_signer(cluster, registry, page):
    registry.oras_push("notes:1", GUIDE)
    key, public = registry.key_pair("team")
    registry.sign("notes:1", key)
    cluster.grant(sources=[registry.host], signers=[f"# Platform team\n{public.read_text()}"])
    source = {"oci": registry.reference("notes:1")}
    cluster.apply("skill-operator.dev/v1alpha1", "Skill", "notes", spec={"source": source})
    cluster.wait_ready("notes")
    page.set_extra_http_headers(cluster.headers)
    visit(page, cluster, f"{cluster.namespace}__notes")
    expect(region(page, "Who signed it")).to_contain_text("Signed by Platform team (key ")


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
