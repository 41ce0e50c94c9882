"""Keeps keys out of what a host sends back. It is pure."""

import base64
import html
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

_PIECE = 256 << 10
_GZIP_OR_ZLIB = 47
_AFTER_THE_LAST_CONTROL = re.compile(rb"[^\x00-\x1f]*+")


class Hidden(NamedTuple):
    """One text that the skill must not see, however its signs are escaped."""

    pattern: re.Pattern[bytes]
    longest: int
    shown: bytes
    """What stands for it in a header, so that a redirect or a link to a next page still works."""


@lru_cache(256)
def hide(text: bytes, shown: bytes) -> Hidden:
    choices = [_spellings(sign) for sign in text.decode(errors="surrogateescape")]
    parts = [b"(?:%b)" % b"|".join(map(re.escape, each)) for each in choices]
    return Hidden(re.compile(b"".join(parts)), sum(len(each[0]) for each in choices), shown)


@lru_cache(256)
def hide_key(key: bytes, shown: bytes) -> tuple[Hidden, ...]:
    """Hides a key, also inside Basic authentication, where it follows a name of any length."""
    found = [hide(key, shown)]
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + key)
        middle = encoded[-(-offset * 4 // 3) : (offset + len(key)) * 4 // 3]
        if len(middle) >= 8:
            found.append(hide(middle, b"***"))
    return tuple(found)


def _spellings(sign: str) -> list[bytes]:
    """Lists how URLs, JSON and HTML write a sign, with the longest form first."""
    raw = sign.encode(errors="surrogateescape")
    if raw.isalnum():
        return [raw]
    found = {json.dumps(sign)[1:-1], f"\\{sign}", html.escape(sign), f"&#{ord(sign)};"}
    for digits in ("x", "X"):
        percent = "".join(f"%{byte:02{digits}}" for byte in raw)
        found |= {percent, percent.replace("%", "%25")}
        found |= {f"\\u{ord(sign):04{digits}}", f"&#x{ord(sign):{digits}};"}
    if sign == " ":
        found.add("+")
    encoded = {each.encode(errors="surrogateescape") for each in found}
    return sorted({raw, *encoded}, key=len, reverse=True)


class KeyMask:
    """Replaces keys in a stream by as many `*`, so that every length and offset stays true."""

    def __init__(self, hidden: Sequence[Hidden]) -> None:
        self._hidden, self._held = hidden, b""
        self._longest = max((each.longest for each in hidden), default=0)

    def __bool__(self) -> bool:
        return bool(self._hidden)

    def whole(self, data: bytes) -> bytes:
        for hidden in self._hidden:
            data = hidden.pattern.sub(lambda found: b"*" * len(found[0]), data)
        return data

    def headers(self, headers: list[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
        text = b"\n".join(b"%b:%b" % header for header in headers)
        for pattern, _, shown in self._hidden:
            if pattern.search(text):
                literal = shown.replace(b"\\", b"\\\\")
                headers = [(self.whole(name), pattern.sub(literal, old)) for name, old in headers]
        return headers

    def feed(self, data: bytes) -> bytes:
        """Returns what cannot be the start of a key. A line is never held back, as no key has one.

        What is held does not depend on the key, or a skill could guess it byte by byte.
        """
        if not self._hidden:
            return data
        data = self.whole(self._held + data)
        tail = data[: -self._longest : -1]
        held = _AFTER_THE_LAST_CONTROL.match(tail)
        assert held
        cut = len(data) - held.end()
        self._held = data[cut:]
        return data[:cut]

    def finish(self) -> bytes:
        held, self._held = self._held, b""
        return held


class Inflater:
    """Unpacks gzip or deflate in pieces of a bounded size."""

    def __init__(self) -> None:
        self._state = zlib.decompressobj(_GZIP_OR_ZLIB)

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self._state.eof and data:
                self._state = zlib.decompressobj(_GZIP_OR_ZLIB)
            piece = self._state.decompress(data, _PIECE)
            data = self._state.unused_data if self._state.eof else self._state.unconsumed_tail
            if not piece and not data:
                return
            yield piece
            if self._state.eof and not data:
                return
