"""Parses a client's message, apart from a tool's arguments, which go on to the skill as text."""

import contextlib
import json
import os
import re
from typing import Any

from skill_operator.contract import exact_json

_PLACEHOLDER = os.urandom(12).hex()
_SKIPPER = json.JSONDecoder(parse_float=len, parse_int=len, object_pairs_hook=len)
"""Finds where a value ends, and keeps none of its objects."""


def parse_message(text: bytes) -> Any:
    """Raises ValueError unless the text is strict JSON, apart from a tool's arguments."""
    match message := parse_around(text, "params", "arguments"):
        case {"method": "tools/call"}:
            return message
        case {"params": {"arguments": exact_json.Text()}}:
            return _parsed(text)
    return message


def parse_around(text: bytes, *path: str) -> Any:
    """Parses strict JSON, but leaves the object at this path as an unchecked `Text`.

    That object is parsed too if its name first appears elsewhere, which hardly ever happens.
    """
    *above, name = path
    if found := re.search(rb'"%b"\s*:\s*(?=\{)' % name.encode(), text):
        with contextlib.suppress(ValueError, RecursionError):
            # In Latin-1, each byte is one character.
            start, (_, end) = found.end(), _SKIPPER.raw_decode(text.decode("latin-1"), found.end())
            parent = whole = _parsed(
                b'%b"%b"%b' % (text[:start], _PLACEHOLDER.encode(), text[end:])
            )
            for step in above:
                parent = parent.get(step) if isinstance(parent, dict) else None
            if isinstance(parent, dict) and parent.get(name) == _PLACEHOLDER:
                parent[name] = exact_json.Text(text[start:end])
                return whole
    return _parsed(text)


def _parsed(text: bytes) -> Any:
    exact_json.check_strict(text)
    return exact_json.loads(text)
