"""Cuts off JSON that is nested too deeply for Python.

The API server stores 10,000 levels. One such object would otherwise end the watch of its kind.
"""

import re
from array import array
from itertools import accumulate

MAX_DEPTH = 500
_STRING = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"')
_TOKEN = re.compile(_STRING.pattern + rb"|[][{}]")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_CHANGES = bytes.maketrans(b"[{]}", array("b", [1, 1, -1, -1]))


def _depth(data: bytes) -> int:
    """Measures how deeply the JSON is nested. It is fast, since no loop runs in Python."""
    changes = _STRING.sub(b"", data).translate(_DEPTH_CHANGES, _NOT_BRACKETS)
    return max(accumulate(array("b", changes)), default=0)


def cut_deep_values(data: bytes) -> bytes:
    """Returns the JSON with NaN in place of each value that lies deeper than MAX_DEPTH.

    Python parses NaN and no contract accepts it, so what is left never passes for a run's input.
    """
    if _depth(data) <= MAX_DEPTH:
        return data
    parts, depth, start = [], 0, 0
    for token in _TOKEN.finditer(data):
        if data[token.start()] in b"[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                parts += [data[start : token.start()], b"NaN"]
        elif data[token.start()] in b"]}":
            if depth == MAX_DEPTH + 1:
                start = token.end()
            depth -= 1
    return b"".join([*parts, data[start:]])
