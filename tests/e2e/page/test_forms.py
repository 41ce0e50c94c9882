"""The form takes what people type, says at each field what is wrong, and labels the result."""

import hashlib
import json
import re

import pytest
from playwright.sync_api import expect

from tests.e2e.test_exact_data import MIRROR, PRICE
from tests.harness.browser import (
    MARKUP,
    button,
    field,
    fits_its_window,
    outcome,
    output,
    press,
    run,
    visit,
)
from tests.harness.skills import shipped, typed

ORDER = {
    "id": {"type": "integer", "required": True, "minimum": 1},
    "size": {"type": "string", "enum": ["small", "large"], "default": "small"},
    "gift": {"type": "boolean", "default": True},
    "to": {"type": "object", "properties": {"zip": {"type": "string", "pattern": "^[0-9]+$"}}},
    "counts": {"type": "array", "items": {"type": "integer", "maximum": 9}},
}
EXAMPLE = {"id": 2**63 + 1, "size": "large", "to": {"zip": "10115"}, "counts": [1, 2]}
LOUD = typed(
    "print('[event] step', json.dumps(request), flush=True)\nreturn request",
    {"text": {"type": "string", "description": MARKUP}},
    {"text": "string"},
    description=MARKUP,
    confirm=True,
)


@pytest.fixture
def site(shared_serve):
    order = typed("return {'got': request}", ORDER, {"got": "object"}, [EXAMPLE])
    examples = shipped("loan-payment-v1", "text-stats-v1", "checksum-v1")
    shared_serve.provide({"order": order, "mirror": MIRROR, "loud": LOUD, **examples})
    return shared_serve


def says(page, label, words):
    expect(field(page, label)).to_have_accessible_description(re.compile(re.escape(words)))


def test_a_form_is_built_from_the_inputs_and_errors_show_beside_their_fields(site, page):
    visit(page, site, "order")
    field(page, "Zip").fill("Berlin")
    press(page, "Add to Counts")
    press(page, "Add to Counts")
    page.keyboard.type("10")
    run(page, "Check the input")
    says(page, "Id", "Id is required.")
    says(page, "Zip", "must match the pattern")
    expect(field(page, "Counts item").last).to_have_accessible_description(re.compile("at most 9"))
    expect(field(page, "Id")).to_be_focused()

    press(page, "Example 1")
    field(page, "Gift").select_option(label="no")
    assert output(page) == {"got": EXAMPLE | {"gift": False}}

    field(page, "Edit as JSON").check()
    assert json.loads(field(page, "Input").input_value()) == EXAMPLE | {"gift": False}
    field(page, "Input").fill('{"id": 3')
    page.reload()
    expect(field(page, "Input")).to_have_value('{"id": 3')
    field(page, "Input").fill('{"id": 3, "to": {"id": "}"}, "id": 4}')
    press(page, "Run")
    says(page, "Input", 'the key "id" is there twice')
    field(page, "Input").fill('{"id": 3}')
    assert output(page) == {"got": {"id": 3, "size": "small", "gift": True}}


def test_a_number_keeps_its_digits(site, page):
    visit(page, site, "mirror")
    field(page, "Price").fill(PRICE)
    run(page)
    page.reload()
    expect(outcome(page).get_by_role("definition")).to_have_text([PRICE, PRICE])


def test_a_loan_is_mended_at_its_fields_and_its_result_goes_with_its_input(site, page, each_width):
    visit(page, site, "loan-payment-v1")
    for label, typed_in in {"Principal": "120,000", "Annual rate": ".5", "Months": "720"}.items():
        field(page, label).fill(typed_in)
    press(page, "Run")
    says(page, "Principal", "Type 120000 or 120.")
    field(page, "Principal").fill("120 000")
    run(page, "Check the input")
    says(page, "Months", "Months must be from 1 to 600.")
    expect(field(page, "Months")).to_be_in_viewport()

    field(page, "Months").fill("12")
    expect(field(page, "Months")).not_to_have_attribute("aria-invalid", "true")
    run(page)
    labels = ["First payment", "Last payment", "Total interest"]
    expect(outcome(page).get_by_role("term")).to_have_text(labels)
    expect(outcome(page).get_by_role("definition").first).to_have_text("10027.1")
    expect(outcome(page).get_by_role("definition").last).to_be_in_viewport()
    assert fits_its_window(page)

    field(page, "Months").fill("24")
    expect(outcome(page)).to_have_text("Outcome of the earlier input")
    press(page, "Example 2")
    expect(outcome(page)).to_be_empty()


def test_a_text_comes_from_a_file_as_it_is_and_a_list_of_records_is_a_table(site, page):
    def read_into(name, content):
        with page.expect_file_chooser() as chooser:
            press(page, f"Read {name} from a file")
        chooser.value.set_files({"name": "a.txt", "mimeType": "", "buffer": content})

    visit(page, site, "text-stats-v1")
    read_into("text", "caf\xe9".encode("latin-1"))
    says(page, "Text", "not UTF-8")
    text = "Tea or more tea.\r\n" * 80_000
    read_into("text", text.encode("utf-8-sig"))
    expect(page.get_by_text("It holds 1,440,000 characters")).to_be_visible()
    assert output(page) == site.output("text-stats-v1", {"text": text})
    expect(outcome(page).get_by_role("row").nth(1)).to_have_text("tea160000")

    visit(page, site, "checksum-v1")
    read_into("base64", b"\xff\x00\r\n")
    expect(field(page, "Base64")).not_to_be_empty()
    assert output(page)["checksum"] == hashlib.sha256(b"\xff\x00\r\n").hexdigest()


def test_a_call_asks_first_and_all_that_a_skill_says_stays_text(site, page):
    visit(page, site, "loud")
    field(page, "Text").fill(MARKUP)
    press(page, "Run")
    button(page.get_by_role("dialog"), "Cancel").click()
    expect(outcome(page)).to_have_text("It was not run.")
    press(page, "Run")
    expect(page.get_by_role("dialog")).to_contain_text(MARKUP)
    press(page, "Run it")
    for place in ("nav ul", "header", ".field .field", ".progress", ".outcome"):
        expect(page.locator(place)).to_contain_text("<b>bold</b>")
    assert page.locator("b, img[src=x]").count() == 0


def test_going_back_declines_a_confirmation(site, page):
    visit(page, site, "order")
    visit(page, site, "loud")
    press(page, "Run")
    expect(page.get_by_role("dialog")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.go_forward()
    expect(outcome(page)).to_have_text("It was not run.")
