"""A message is parsed as `json` would parse it, and a tool's arguments keep their bytes."""

import json

import pytest

from skill_operator.contract import exact_json
from skill_operator.gateway.mcp.parsing import parse_message

ARGUMENTS = '{"é": "}\\"", "n": 1.10,\n"arguments": {"a": [{}]}}'


@pytest.mark.parametrize(
    ("text", "stays_text"),
    [
        ('{"method": "tools/call", "params": {"name": "é", "arguments": ?}}', True),
        ('{"params":{"arguments"\n:\t?,"name":"x"},"method":"tools/call"}', True),
        ('{"id": "\\"arguments\\":{", "method": "tools/call", "params": {"arguments": ?}}', True),
        ('{"method": "tools/call", "params": {"_meta": {"arguments": {}}, "arguments": ?}}', False),
        ('{"method": "tools/call", "params": {"\\u0061rguments": ?}}', False),
        ('{"method": "prompts/get", "params": {"arguments": ?}}', False),
    ],
)
def test_the_arguments_are_those_that_a_parser_finds(text, stays_text):
    text = text.replace("?", ARGUMENTS).encode()
    message = parse_message(text)
    assert json.loads(exact_json.dumps(message)) == json.loads(text)
    assert (message["params"]["arguments"] == exact_json.Text(ARGUMENTS.encode())) == stays_text


def test_two_sets_of_arguments_are_refused():
    with pytest.raises(ValueError, match="'arguments' appears twice"):
        parse_message(b'{"method":"tools/call","params":{"arguments":{"x":1},"arguments":{}}}')


@pytest.mark.parametrize("rest", [b"{", b'{"a":}}}', b'{},"n":NaN}}', b"{}}}x", b'{"a":' * 2000])
def test_what_is_not_json_is_refused(rest):
    with pytest.raises(ValueError, match="line 1"):
        parse_message(b'{"method":"tools/call","params":{"arguments":' + rest)
