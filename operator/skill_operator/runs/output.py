"""Fits a run's result to its limit, which counts neither white space nor needless escapes."""

import json
import re

from skill_operator.api.run import MAX_OUTPUT

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')
_UNSPACED = re.compile(rb'(?:[^"\s]++|%b)++' % _STRING.pattern)
_encode = json.JSONEncoder(ensure_ascii=False).encode


def _unescaped(string: re.Match[bytes]) -> bytes:
    if b"\\u" not in string[0]:
        return string[0]
    return _encode(json.loads(string[0])).encode(errors="backslashreplace")


def compact_to_fit(text: bytes, slack: int = 0) -> bytes | None:
    """The JSON text, made compact if it must be, or None if it is too large even then.

    It is never parsed as a whole, which could take thirty times its size.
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
