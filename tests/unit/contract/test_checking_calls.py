import copy
import random

import pytest

from skill_operator.contract.compatibility import breaking_changes, major_version_rose
from skill_operator.contract.schema.checker import Checker, Mismatch
from tests.unit.loader.samples import SAMPLES, edited, good, manifest

ORDER = {"user_id": "u1", "grams": 7}
QUOTE = {"price": 12, "currency": "CNY", "speed": "standard", "surcharges": []}


def checker(sample):
    return Checker(good(SAMPLES[sample]).contract)


def problems(check, value):
    with pytest.raises(Mismatch) as caught:
        check(value)
    return [(each["field"], each["problem"]) for each in caught.value.problems]


@pytest.mark.parametrize("grams", [7, "7", 7.0])
def test_defaults_and_conversions_leave_the_argument_alone(grams):
    sent = ORDER | {"grams": grams, "note": None}
    before = copy.deepcopy(sent)
    received = checker("contract-zh").input(sent)
    assert received == ORDER | {"speed": "standard", "insured": False}
    assert type(received["grams"]) is int
    assert sent == before


@pytest.mark.parametrize(
    ("sample", "value", "field", "problem"),
    [
        *[
            ("contract-zh", ORDER | {"grams": bad}, "grams", "invalid")
            for bad in ("seven", 7.5, True, None, "7.5", "٧", float("nan"), float("inf"))
        ],
        ("contract-zh", {"grams": 7}, "user_id", "missing"),
        ("contract-zh", ORDER | {"gram": 1}, "gram", "unknown"),
        ("contract-zh", [], "", "invalid"),
        ("manifest", {"directory": ".", "keep_days": 999}, "keep_days", "invalid"),
        ("skill-yaml", {"organizer": "a", "after": "2027-01-04T09:00:00Z"}, "organizer", "invalid"),
        ("script", {"script": "../x.py"}, "script", "invalid"),
        ("script", {"script": "scripts/convert.py", "args": [{}]}, "args.0", "invalid"),
        ("script", {"script": "scripts/convert.py", "files": {"/a": ""}}, "files./a", "invalid"),
    ],
)
def test_bad_input_names_its_field(sample, value, field, problem):
    assert problems(checker(sample).input, value) == [(field, problem)]


def test_a_default_is_not_shared_between_calls():
    check = checker("script")
    check.input({"script": "scripts/convert.py"})["args"].append("x")
    assert check.input({"script": "scripts/convert.py"})["args"] == []


def test_correct_output_passes_and_broken_output_is_not_quoted():
    check = checker("contract-zh")
    check.output(QUOTE | {"speed": None, "extra": 1})
    assert ("price", "missing") in problems(check.output, {})
    for output in (QUOTE | {"price": "secret"}, QUOTE | {"surcharges": [["secret"]]}, "secret"):
        with pytest.raises(Mismatch, match="must be a") as caught:
            check.output(output)
        assert "secret" not in repr(caught.value)


def contract(inputs="", outputs="", version="1.0"):
    text = f"version: {version}\ninputs: {{{inputs}}}\noutputs: {{{outputs}}}"
    return good(manifest(text)).contract


@pytest.mark.parametrize(
    ("wide", "narrow", "change"),
    [
        ("a: string", "", "input 'a' was removed"),
        ("a: string", "a: {type: string, required: true}", "input 'a' is now required"),
        ("a: number", "a: integer", "input 'a' changed from number to integer"),
        ("a: {values: [x, y]}", "a: {values: [x]}", "input 'a' no longer accepts 'y'"),
        ("a: integer", "a: {type: integer, max: 5}", "input 'a' has a tighter maximum: 5"),
        ("a: array", "a: array<string>", "input 'a[]' changed from any to string"),
    ],
)
def test_narrowing_an_input_breaks_and_widening_does_not(wide, narrow, change):
    assert breaking_changes(contract(wide), contract(narrow)) == [change]
    assert breaking_changes(contract(narrow), contract(wide)) == []


def test_outputs_may_grow_but_not_shrink():
    one, two = contract(outputs="a: string"), contract(outputs="a: string, b: string")
    assert breaking_changes(one, two) == []
    assert breaking_changes(two, one) == ["output 'b' was removed"]
    emptied = good(edited("contract-zh", '["insurance"]', "[]")).contract
    assert breaking_changes(good(SAMPLES["contract-zh"]).contract, emptied) == []


def test_major_versions_compare_as_numbers():
    assert major_version_rose(contract(version="9.1"), contract(version="10.0"))
    assert not major_version_rose(contract(version="1.9"), contract(version="1.10"))


def test_a_compatible_contract_accepts_all_that_the_old_one_did():
    rng = random.Random(1)
    kinds = ["type: string", "type: string, min_length: 2", "values: [x, yy]", "values: [1, 2]"]
    kinds += [f"type: {kind}" for kind in ("integer", "number", "boolean", "array", "object")]
    kinds += [f"type: number, {key}: 1" for key in ("min", "max", "exclusive_minimum")]
    kinds += ["items: integer", "properties: {b: string}", "type: string, nullable: true"]
    values = [0, 1, 2, 1.5, "x", "yy", "1", True, None, [], [1], ["x"], {"b": "x"}, {"c": 1}]
    calls = [{}] + [{"a": value} for value in values]
    contracts = [contract(f"a: {{{k}, required: {rng.choice(['yes', 'no'])}}}") for k in kinds * 2]

    def accepted(each):
        check = Checker(each)
        for index, call in enumerate(calls):
            try:
                check.input(call)
            except Mismatch:
                continue
            yield index

    judged = [(each, set(accepted(each))) for each in contracts]
    for old, before in judged:
        assert breaking_changes(old, old) == []
        for new, after in judged:
            assert breaking_changes(old, new) or before <= after, (old, new)


@pytest.mark.parametrize(
    ("rule", "value", "message"),
    [
        ("type: integer", "x", "must be a whole number"),
        ("type: number, minimum: 0.5", 0, "must be at least 0.5"),
        ("type: integer, maximum: 600", 720, "must be at most 600"),
        ("type: number, exclusive_minimum: 0", 0, "must be more than 0"),
        ("type: number, exclusive_maximum: 1", 1, "must be less than 1"),
        ("type: integer, multiple_of: 5", 7, "must be a multiple of 5"),
        ("type: string, min_length: 2", "a", "must have a length of at least 2"),
        ("type: string, max_length: 1", "ab", "must have a length of at most 1"),
        ("type: array, min_items: 1", [], "must have 1 or more items"),
        ("type: array, max_items: 1", [1, 2], "must have 1 or fewer items"),
        ("type: array, unique_items: true", [1, 1], "must not repeat an item"),
        ("type: string, pattern: '^a{2}$'", "b", "must match the pattern ^a{2}$"),
        ("type: string, format: date", "b", "must be a valid date"),
    ],
)
def test_a_refusal_says_what_is_allowed(rule, value, message):
    with pytest.raises(Mismatch) as caught:
        Checker(contract(f"a: {{{rule}}}")).input({"a": value})
    assert str(caught.value) == f"a: {message}"
