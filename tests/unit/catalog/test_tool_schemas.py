"""A tool's schema is one that models' APIs accept, and what fits it can be sent as it is."""

import pytest

from skill_operator.catalog.tool_schemas import tool_input_schema
from skill_operator.contract.names import property_name
from skill_operator.contract.schema.checker import Checker, Mismatch
from skill_operator.contract.schema.json_schema import validator
from tests.unit.loader.samples import good, manifest

CONTRACT = good(
    manifest("""
inputs:
  - {name: 城市, type: string, required: true, description: Where.}
  - {name: rows, type: array, nullable: true}
  - {name: grid, type: array, items: array}
  - {name: people, items: {properties: {first name: {type: string, required: true}}}}
""")
).contract
CITY, FIRST_NAME = property_name("城市"), property_name("first name")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.b-C_1", "a.b-C_1"), ("城市", "field_ed84a166"), ("first name", "first_name_1b836d86")],
)
def test_names_stay_the_same_in_every_release(name, expected):
    assert property_name(name) == expected


def test_long_names_fit_and_stay_apart():
    first, second = (property_name("a" * 70 + end) for end in "12")

    assert len(first) == len(second) == 64
    assert first != second


def test_every_array_has_items_and_a_changed_name_is_described():
    fields = tool_input_schema(CONTRACT)["properties"]

    assert fields[CITY]["description"] == "城市: Where."
    assert fields["rows"]["items"] == fields["grid"]["items"]["items"] == {}
    assert fields["people"]["items"]["required"] == [FIRST_NAME]
    assert "items" not in CONTRACT.input_schema["properties"]["rows"]


def test_the_skill_gets_its_own_names():
    arguments = {CITY: "苏州", "people": [{FIRST_NAME: "Li"}]}
    validator(tool_input_schema(CONTRACT)).validate(arguments)

    assert Checker(CONTRACT).input(arguments) == {"城市": "苏州", "people": [{"first name": "Li"}]}


def test_a_field_under_both_names_is_refused():
    with pytest.raises(Mismatch, match=CITY):
        Checker(CONTRACT).input({CITY: "苏州", "城市": "无锡"})
