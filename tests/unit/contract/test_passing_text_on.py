"""An input's own text is passed on only if it means what the checked value would."""

import json
import random

import pytest

from skill_operator.contract import exact_json
from skill_operator.contract.definition import Contract
from skill_operator.contract.names import property_name
from skill_operator.contract.schema.checker import Checker, Mismatch

ROW = {"type": "object", "properties": {"n": {"type": "integer", "default": 1}}}
FIELDS = {
    "s": {"type": "string"},
    "n": {"type": "integer", "maximum": 10**25},
    "x": {"type": "number", "maximum": 3},
    "b": {"type": "boolean", "default": False},
    "rows": {"type": "array", "items": ROW},
    "ns": {"type": "array", "items": {"type": "integer"}},
    "any": {},
    "a b": {"type": "string"},
}
ALIAS = property_name("a b")
ABOUT = {"name": "n", "description": "", "shape": "typed", "document": ""}
CHECKER = Checker(Contract(**ABOUT, input_schema={"type": "object", "properties": FIELDS}))


@pytest.mark.parametrize(
    ("sent", "received"),
    [
        (rb'{"b":true,"s":"\u00e9\/","x":1.50,"n":12345678901234567890123}', None),
        (b'{"b":true,"any":[1e-05,-0,null],"rows":[{"n":2}],"s":"3e456f"}', None),
        (b' {\r\n"b": true\n}\n', b'{  "b": true }'),
        (b'{"x":0.10}', b'{"x":0.10, "b": false}'),
        (b"{ }", b'{ "b": false}'),
    ],
)
def test_text_passes_on_one_line_with_its_defaults(sent, received):
    assert CHECKER.input_text(sent) == (received or sent)


@pytest.mark.parametrize(
    "fields",
    [
        '"n":"7"',
        '"n":7.0',
        '"ns":[1,2e1]',
        '"s":null',
        '"rows":[{"n":2},{}]',
        f'"{ALIAS}":"x"',
        '"x":9,"x":1',
        r'"any":[{"k":1,"\u006b":2}]',
        '"x":3.00000000000000000001',
        '"n":10000000000000000000000001',
        '"any":NaN',
        '"any":[{"k":1e999}],"s":"' + "x" * 9000 + '"',
        '"any":1e999',
        '"any":[-1E+999]',
        '"any":1e-' + "9" * 30,
        '"any":' + "9" * 400 + ".0",
        '"any":0.' + "1" * 5000,
        r'"s":"\ud800"',
        '"any":' + "[" * 250 + "]" * 250,
        '"rows":[{"n":2},{"n":2.0}]',
        '"x":3.0000000000001',
        '"s":"a"} {"s":"b"',
    ],
    ids=lambda fields: fields[:30],
)
def test_text_that_must_change_or_may_be_wrong_does_not_pass(fields):
    assert CHECKER.input_text(f'{{"b":true,{fields}}}'.encode()) is None


@pytest.mark.parametrize(
    ("output", "is_plain"),
    [
        (b'{"a": [1.50, 1e999, %b]}' % (b"9" * 2000), True),
        (b"[%b]" % (b"9" * 4301), False),
        (b'["%b", %b]' % (b"x" * 3000, b"9" * 4301), False),
        (b"[NaN]", False),
        (b'["\xff"]', False),
        (b"\xef\xbb\xbf{}", False),
        (b"{} {}", False),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_plain_output_is_one_that_any_parser_reads(output, is_plain):
    assert CHECKER.is_plain_output(output) is is_plain


def test_what_passes_is_what_the_value_would_have_given():
    chance, passed = random.Random(0), 0
    scalars = ["1", "1.0", "2.5", "1e2", '"7"', '"true"', "true", "null", "2.99999999999999999999"]
    values = [*scalars, "[]", "[1]", '[1,"2"]', "[{}]", '[{"n":1}]', '[{"n":null}]', "{}"]
    for _ in range(3000):
        names = chance.choices([*FIELDS, ALIAS, "other"], k=chance.randrange(4))
        pairs = (f"{json.dumps(name)}:{chance.choice(values)}" for name in names)
        sent = f"{{{','.join(pairs)}}}".encode()
        try:
            expected = exact_json.dumps(CHECKER.input(exact_json.loads(sent)))
        except Mismatch:
            expected = None
        if text := CHECKER.input_text(sent):
            passed += 1
            assert exact_json.dumps(exact_json.loads(text)) == expected
    assert passed > 500
