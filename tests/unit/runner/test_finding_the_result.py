"""Which part of a skill's stdout is its result."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skill_operator.runner import stdout

NOTHING = object()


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
    found = stdout.result(text)
    assert (found.value if found else NOTHING) == expected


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
    assert stdout.result(text).value == value


@settings(derandomize=True, database=None, deadline=None)
@given(VALUES, st.sampled_from([None, 0, 2]))
def test_a_value_that_shares_a_line_with_a_log_yields_none_of_its_parts(value, indent):
    assert stdout.result("working..." + json.dumps(value, indent=indent)) is None


@pytest.mark.parametrize("line", ["[\n", "[1,\n", '{"a":\n', '{"a" x\n', "[1 x\n", " ", "\n"])
def test_a_flood_of_near_misses_is_read_through(line):
    assert stdout.result(line * ((1 << 20) // len(line))) is None


def test_events_are_always_objects():
    lines = b'log\n[event] a {"n": 1}\r\n[event] b\n[event] c half way\n'
    assert [json.loads(line)["data"] for line in stdout.events(lines).splitlines()] == [
        {"n": 1},
        {},
        {"message": "half way"},
    ]
