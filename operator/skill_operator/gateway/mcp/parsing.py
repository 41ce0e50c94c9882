"""Parses a client's message, apart from a tool's arguments, which go on to the skill as text."""

import contextlib
import json
import os
import re
from typing import Any

from skill_operator.contract import exact_json

_ARGUMENTS = re.compile(rb'"arguments"\s*:\s*(?=\{)')
_PLACEHOLDER = os.urandom(12).hex()
_SKIPPER = json.JSONDecoder(parse_float=len, parse_int=len, object_pairs_hook=len)
"""Finds where a value ends, and keeps none of its objects."""


def parse_message(text: bytes) -> Any:
    """Raises ValueError unless the text is strict JSON.

    The arguments of `tools/call` are left as an unchecked `Text` if they are the first object of
    that name, as they nearly always are.
    """
    if found := _ARGUMENTS.search(text):
        with contextlib.suppress(ValueError, RecursionError):
            # In Latin-1, each byte is one character.
            start, (_, end) = found.end(), _SKIPPER.raw_decode(text.decode("latin-1"), found.end())
            message = _parsed(b'%b"%b"%b' % (text[:start], _PLACEHOLDER.encode(), text[end:]))
            match message:
                case {"method": "tools/call", "params": {"arguments": given} as params} if (
                    given == _PLACEHOLDER
                ):
                    params["arguments"] = exact_json.Text(text[start:end])
                    return message
    return _parsed(text)


def _parsed(text: bytes) -> Any:
    exact_json.check_strict(text)
    return exact_json.loads(text)
