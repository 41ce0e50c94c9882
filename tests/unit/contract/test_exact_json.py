"""JSON is read and written without a change to any value."""

import json
import random

import pytest

from skill_operator.base.errors import Failure
from skill_operator.calls.validation import Body, checked_json
from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract
from skill_operator.contract.schema.checker import Checker, Mismatch


def checker(**schema):
    field = {"type": "object", "properties": {"a": schema}}
    about = {"name": "n", "description": "", "shape": "typed", "document": ""}
    return Checker(Contract(**about, input_schema=field, output_schema=field))


@pytest.mark.parametrize(
    "text",
    [
        b'{"z":12345678901234567.89,"a":[1.50,0.1,1.0,-0.0,0.0000001]}',
        b"[123456789012345678901234567890,1.2345678901234567890123e+300,1e-999]",
        '["é","\\ud800"]'.encode(),
    ],
)
def test_text_comes_back_the_same(text):
    assert exact_json.dumps(exact_json.loads(text)) == text
    assert exact_json.dumps([exact_json.Text(text)] * 2) == b"[%b,%b]" % (text, text)


@pytest.mark.parametrize("text", ["0." + "1" * 5000, "1e-" + "9" * 30, "[" * 100_000], ids=len)
def test_what_cannot_be_kept_is_refused(text):
    with pytest.raises(ValueError, match=r"digits|exponent|nested"):
        exact_json.loads(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (rb'"\ud800 \uDC00"', rb'"\ufffd \ufffd"'),
        (rb'"\ud83d\ude00 \\ud800"', rb'"\ud83d\ude00 \\ud800"'),
        (rb'"\\\ud800\ud83d\ude00"', rb'"\\\ufffd\ud83d\ude00"'),
    ],
)
def test_only_lone_surrogates_are_replaced(text, expected):
    assert exact_json.without_lone_surrogates(text) == expected


def test_the_contract_sees_every_digit():
    whole = checker(type="integer")
    assert whole.input(exact_json.loads('{"a": 1e23}')) == {"a": 10**23}
    assert whole.input(exact_json.loads('{"a": 12345678901234567.0}')) == {"a": 12345678901234567}
    with pytest.raises(Mismatch):
        whole.input(exact_json.loads('{"a": 12345678901234567.89}'))
    with pytest.raises(Mismatch, match=r"a: must be a whole number"):
        whole.output_text(b'{"a": 12345678901234567.89}')


def test_an_output_is_checked_however_deep_and_must_be_json():
    checker(type="array").output_text(b'{"a": %b}' % (b"[" * 300 + b"]" * 300))
    with pytest.raises(Mismatch, match="not JSON"):
        checker().output_text(b'{"a": 1}, "b": {}')


@pytest.mark.parametrize(
    "printed",
    [
        b'{"a": 1, "a": "s"}',
        rb'{"a": "r", "\u0061": "s"}',
        rb'{"a": "\ud800", "b": [{"k": 1, "k": 2}]}',
    ],
)
def test_an_output_that_repeats_a_key_is_refused(printed):
    assert not checker(type="string").is_plain_output(printed)
    with pytest.raises(Mismatch, match="repeats a key"):
        checker(type="string").output_text(printed)


def test_one_key_in_two_objects_is_no_repeat():
    printed = rb'{"a": "\ud800", "b": {"a": 1}}'
    assert checker(type="string").output_text(printed) == printed


@pytest.mark.parametrize(
    ("schema", "value", "cause"),
    [
        ({"type": "number"}, "1e400", "a: a number is NaN or past ±1.8e308"),
        ({"items": {"type": "integer"}}, "[1, -1e400]", "a.1: a number is NaN or past"),
        ({}, "1e400", "past ±1.8e308"),
        ({}, r'"\ud800"', "lone surrogate at line 1"),
        ({}, r'"\udc00"', "holds a lone surrogate"),
        ({}, "[" * 250 + "]" * 250, "over 200 levels"),
        ({}, '[{"k": 1, "k": 2}]', "the key 'k' appears twice at line 1"),
        ({}, "9" * 4301, "more than 4300 digits"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_refused_input_is_told_the_cause(schema, value, cause):
    with pytest.raises(Failure, match=cause):
        checked_json(checker(**schema), Body(f'{{"a": {value}}}'.encode()))


def test_unescaping_gives_characters_and_changes_no_value():
    chance = random.Random(0)
    pieces = [
        "\\",
        '"',
        "u",
        "U",
        "00e9",
        "é",
        "中",
        "😀",
        "\ud800",
        "\udc00",
        "\n",
        "\x01",
        "\x7f",
    ]
    for _ in range(2000):
        text = json.dumps("".join(chance.choices(pieces, k=6))).encode()
        assert json.loads(exact_json.unescaped(text)) == json.loads(text)
    text = rb'["\u00e9\ud83d\ude00", "\u0022\u005C", "\ud800", 1.10]'
    assert exact_json.unescaped(text).decode() == r'["é😀", "\u0022\u005C", "\ud800", 1.10]'
