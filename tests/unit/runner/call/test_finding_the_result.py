"""Which part of a skill's stdout is its result."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.runner import json_text
from skill_operator.runner.call import stdout

NOTHING = object()


def result(text):
    data = text.encode()
    found = stdout.result(data)
    return json.loads(b"".join(stdout.output(data, found))) if found else NOTHING


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a": 1}\ndone\n', {"a": 1}),
        ('{"a": 1}\n42\n', {"a": 1}),
        ("working\n42\ndone\n", 42),
        ("null", None),
        ('{"level": "info"}\n{"a": 1}', {"a": 1}),
        ('[1]\n[INFO] x\n[2027-01-04 10:00] y\n[3/4] z\n[event] e {"n": 1}', [1]),
        ("[1]\n{'python': 'dict'}\n", [1]),
        ('[1]\n{"a": 1} was skipped\n', [1]),
        ('  {\r\n "a": [\r\n 1\r\n]}\r\n', {"a": [1]}),
        ('{"cut": \nlog\n{"a": 1}', {"a": 1}),
        ("", NOTHING),
        ("3 files\ndone", NOTHING),
        ('{"level": "info"}\n{"a": [1, ', NOTHING),
        ('{\n "a": oops,\n "b": [\n  {"c": 1}\n ]\n}', NOTHING),
        ("[\n1,\n2\n", NOTHING),
        ('working...{\n "a": [\n  {"b": 1},\n  {\n   "b": 2\n  }\n ]\n}\n', NOTHING),
        ("Result: [\n1,\n2\n]", NOTHING),
        ('{"a": 1}\ndebug: [\n {"b": 2}\n]', {"a": 1}),
    ],
)
def test_results(text, expected):
    assert result(text) == expected


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)
LOGS = st.lists(st.sampled_from(["done", "[INFO] x", "", "1 of 2", "{x}", '[event] e {"a": 1}']))


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES, st.sampled_from([None, 0, 2]), st.booleans(), LOGS, LOGS)
def test_any_value_is_found_among_any_logs(value, indent, escaped, before, after):
    text = "\n".join([*before, json.dumps(value, indent=indent, ensure_ascii=escaped), *after])
    assert result(text) == value


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES, st.sampled_from([None, 0, 2]))
def test_a_value_that_shares_a_line_with_a_log_yields_none_of_its_parts(value, indent):
    assert result("working..." + json.dumps(value, indent=indent)) is NOTHING


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(VALUES, st.integers(0, 99), st.sampled_from([*'{}[],:"\\ \n-.e0', "", "\\u12", "nul"]))
def test_the_scanner_and_a_parser_agree_on_damaged_json(value, position, damage):
    text = json.dumps([{"a": [value]}])
    position %= len(text)
    text = "[" + text[:position] + damage + text[position + 1 :] + "]"
    try:
        end = json.JSONDecoder().raw_decode(text)[1]
    except ValueError:
        end = None
    scan = json_text.scan(text.encode(), 0)
    assert (scan.end if scan.whole else None) == end


LINES = ["done", "5", "[", "]", '{"a":', '{"a": 1}', " [1]", "[1] x]", "[]", '["\r"]', "[1]\r", ""]


def test_a_likely_result_decides_the_result_alone():
    guessed = 0
    for lines in itertools.product(LINES, repeat=3):
        text = "\n".join(lines)
        if likely := stdout.likely_result(text.encode()):
            guessed += 1
            try:
                assert result(text) == json.loads(bytes(likely)), text
            except ValueError:
                assert result(text) is result(str(likely, "utf-8")) is NOTHING, text
    assert guessed > 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (b'{"rows": [{"error": "no"}], "error": "E_1", "message": "why"}', ("E_1", "why")),
        (b'{"error": {"code": 7, "message": "inner"}, "message": "outer"}', ("7", "inner")),
        (b'{"message": "outer", "error": {"code": "E_1"}}', ("E_1", "outer")),
        (b'{"error": "a whole sentence"}', (None, "a whole sentence")),
        (b'{"error": true, "message": []}', (None, None)),
        (b'["error"]', (None, None)),
    ],
)
def test_a_skills_own_error(text, expected):
    assert stdout.own_error(text) == expected


@pytest.mark.parametrize("line", ["[\n", "[1,\n", '{"a":\n', '{"a" x\n', "[1 x\n", " ", "\n"])
def test_a_flood_of_near_misses_is_read_through(line):
    assert result(line * ((1 << 20) // len(line))) is NOTHING


def test_events_are_always_objects():
    lines = b'log\n[event] a {"n": 1}\r\n[event] b\n[event] c half way\n'
    assert [json.loads(line)["data"] for line in stdout.events(lines).splitlines()] == [
        {"n": 1},
        {},
        {"message": "half way"},
    ]
