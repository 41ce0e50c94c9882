"""Carries large or exact values around a reply's models, which would copy and round them.

A model holds a short placeholder, and the value takes its place as the reply is sent.
"""

import base64
import codecs
import os
from collections.abc import Iterable, Iterator

from skill_operator.contract import exact_json

_MARK = os.urandom(12).hex()
_PIECE = 3 * 2**14
"""The size of a piece is a multiple of three, so that pieces in base64 can be joined."""


def _pieces(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), _PIECE):
        yield data[start : start + _PIECE]


def is_utf8(data: bytes) -> bool:
    """Checks the data piece by piece, so that no decoded copy of it is made."""
    try:
        for _ in codecs.iterdecode(_pieces(data), "utf-8"):
            pass
    except UnicodeDecodeError:
        return False
    return True


def on_one_line(text: bytes) -> bytes:
    """Takes JSON, in which a line break can only be white space. It would end a message."""
    return text.replace(b"\n", b" ").replace(b"\r", b" ")


class Splices:
    """Holds the values of one reply. Each method that takes a value returns its placeholder."""

    def __init__(self) -> None:
        self._values: list[Iterable[bytes]] = []

    def json_object(self, text: bytes) -> str:
        return self._add(map(on_one_line, _pieces(text)))

    def string(self, data: bytes) -> str:
        """Takes UTF-8, which will be sent as a JSON string."""
        if len(data) <= _PIECE:
            return data.decode()  # So short a text needs no placeholder.
        texts = codecs.iterdecode(_pieces(data), "utf-8")
        return self._add(_quoted(exact_json.dumps(text)[1:-1] for text in texts))

    def base64(self, data: bytes) -> str:
        return self._add(_quoted(map(base64.b64encode, _pieces(data))))

    def _add(self, pieces: Iterable[bytes]) -> str:
        self._values.append(pieces)
        return f"{_MARK}{len(self._values) - 1}"

    def filled(self, body: bytes) -> Iterator[bytes]:
        """Yields the body in pieces, with the values in place."""
        first, *others = body.split(b'"' + _MARK.encode())
        yield from _pieces(first)
        for part in others:
            number, _, rest = part.partition(b'"')
            yield from self._values[int(number)]
            yield from _pieces(rest)


def _quoted(pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield b'"'
    yield from pieces
    yield b'"'
