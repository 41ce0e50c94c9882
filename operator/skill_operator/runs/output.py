"""Fits a run's result to its limit, which counts neither white space nor needless escapes."""

import json
import re

from skill_operator.api.run import MAX_OUTPUT

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_UNSPACED = re.compile(rb'(?:[^"\s]++|%b)++' % _STRING.pattern)
"""Matches a stretch of JSON that has no white space outside its strings."""
_encode = json.JSONEncoder(ensure_ascii=False).encode


def _unescaped(string: re.Match[bytes]) -> bytes:
    """Writes a JSON string in UTF-8 where it had escapes. Lone surrogates stay escaped."""
    if b"\\u" not in string[0]:
        return string[0]
    return _encode(json.loads(string[0])).encode(errors="backslashreplace")


def compact_to_fit(text: bytes, slack: int = 0) -> bytes | None:
    """Returns the JSON text, compacted if it is over the limit, or None if that is not enough.

    `slack` is how many of its bytes do not belong to the result. The text is never parsed as a
    whole, which could take thirty times its size.
    """
    if len(text) <= MAX_OUTPUT:
        return text
    compact = bytearray()
    for found in _UNSPACED.finditer(text):
        part = found[0]
        compact += _STRING.sub(_unescaped, part) if b"\\u" in part else part
        if len(compact) > MAX_OUTPUT + slack:
            return None
    return bytes(compact)
