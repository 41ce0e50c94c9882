"""Reads and writes JSON as text, without building its values.

Parsing would round numbers and drop repeated keys, and 4 MiB of small objects would take more
memory than the whole runner has.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

Text = bytes | bytearray

DEPTH_LIMIT = 500
DIGIT_LIMIT = 4300  # Python's, for an integer
PIECE = 48 << 10  # a multiple of 3, so that pieces can be encoded as base64 one by one


def _any_number_of(pattern: bytes) -> bytes:
    # A possessive repeat uses no memory. Before Python 3.11.5 it is right only for an atomic group.
    return rb"(?>%b)*+" % pattern


_SPACE = rb"[ \t\r\n]*+"
_PLAIN = rb'[^"\\\x00-\x1f]*+'
_STRING = rb'"%b%b"' % (_PLAIN, _any_number_of(rb'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})' + _PLAIN))
_FRACTION = rb"(?:\.\d++)?(?:[eE][-+]?\d++)?"
_NUMBER = rb"-?(?:0|[1-9]\d{0,%d}+)(?!\d)%b" % (DIGIT_LIMIT - 1, _FRACTION)
SCALAR = rb"(?:%b|%b|true|false|null)" % (_STRING, _NUMBER)


def _value(depth: int) -> bytes:
    """Returns a pattern for a JSON value that is nested at most `depth` levels deep."""
    if not depth:
        return SCALAR
    item = _value(depth - 1) + _SPACE
    items = _any_number_of(rb"%b(?:,%b(?!\])|(?=\]))" % (item, _SPACE))
    pairs = _any_number_of(
        rb"%b%b:%b%b(?:,%b(?!\})|(?=\}))" % (_STRING, _SPACE, _SPACE, item, _SPACE)
    )
    return rb"(?:%b|\[%b%b\]|\{%b%b\})" % (SCALAR, _SPACE, items, _SPACE, pairs)


# One match reads a value of up to two levels. `scan` walks the levels above those.
_SHALLOW = re.compile(_value(2))
_UNPORTABLE = re.compile(rb"NaN|-?Infinity|-?[1-9]\d*+" + _FRACTION)
_KEY = re.compile(rb"(%b)%b(:?)%b" % (_STRING, _SPACE, _SPACE))
_SEPARATOR = re.compile(rb"%b([,\]}]?)%b" % (_SPACE, _SPACE))
_OPENING = re.compile(rb"[\[{]" + _SPACE)
_LINE_BREAK = re.compile(rb"\n" + _SPACE)


class Scan(NamedTuple):
    end: int  # where the value ends, or where it breaks off
    whole: bool  # False if it breaks off
    portable: bool = True  # False for NaN, Infinity, and a value over the limits above


def scan(text: Text, position: int) -> Scan:
    """Finds the end of the value that starts at `position`."""
    closers, portable = bytearray(), True
    while True:
        if closers.endswith(b"}"):
            key = _KEY.match(text, position)
            position = key.end() if key else position
            if not key or not key[2]:
                return Scan(position, whole=False)
        value = _SHALLOW.match(text, position)
        if not value and (opening := _OPENING.match(text, position)):
            closers += b"]" if text.startswith(b"[", position) else b"}"
            portable = portable and len(closers) + 2 <= DEPTH_LIMIT
            position = opening.end()
            continue
        if not value:
            value, portable = _UNPORTABLE.match(text, position), False
        if not value:
            return Scan(position, whole=False)
        position = value.end()
        while closers and (separator := _SEPARATOR.match(text, position)):
            if separator[1] == b",":
                position = separator.end()
                break
            if separator[1] != closers[-1:]:
                return Scan(separator.start(1), whole=False)
            position = separator.end(1)
            closers.pop()
        else:
            return Scan(position, True, portable)


def members(text: Text, start: int, names: Iterable[str]) -> dict[str, slice]:
    """Finds the values of these keys in the complete value at `start`, if that is an object."""
    found, wanted = {}, set(names)
    before = _OPENING.match(text, start) if text.startswith(b"{", start) else None
    while before and (key := _KEY.match(text, before.end())):
        end = scan(text, key.end()).end
        name = json.loads(key[1].decode(errors="replace"))
        if name in wanted:
            found[name] = slice(key.end(), end)
        before = _SEPARATOR.match(text, end)
        if before and before[1] != b",":
            break
    return found


def pieces(data: Text | memoryview) -> Iterator[memoryview]:
    """Cuts data up without copying it, so that no step needs memory for the whole."""
    view = memoryview(data)
    if len(view) <= PIECE:
        return iter([view])
    return (view[start : start + PIECE] for start in range(0, len(view), PIECE))


def decoded(data: Text | memoryview, errors: str = "strict") -> Iterator[str]:
    return codecs.iterdecode(map(bytes, pieces(data)), "utf-8", errors)


def is_utf8(data: Text | memoryview) -> bool:
    try:
        if len(data) <= PIECE:
            str(data, "utf-8")
        else:
            for _ in decoded(data):
                pass
    except UnicodeDecodeError:
        return False
    return True


def on_one_line(value: memoryview) -> Iterator[bytes]:
    """Yields a complete value without its line breaks and indentation.

    This is safe because no JSON string can hold a raw line break.
    """
    for piece in map(bytes, pieces(value)):
        lines = piece.replace(b"\r", b"\n")  # One byte is found much faster than one of two.
        yield _LINE_BREAK.sub(b"", lines) if b"\n" in lines else lines


def string(data: Text) -> Iterator[bytes]:
    """Yields data as a JSON string, with U+FFFD for each byte that is not UTF-8."""
    yield b'"'
    for text in decoded(data, "replace"):
        yield json.dumps(text, ensure_ascii=False)[1:-1].encode()
    yield b'"'


def dumps(value: object) -> bytes:
    """Encodes a value as compact JSON.

    Half of a surrogate pair, which UTF-8 cannot hold, becomes its JSON escape.
    """
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")
