"""Reads and writes as much of a DNS message as the runner's resolver needs."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

from ..addresses import Address, parse

A, AAAA = 1, 28
_HEADER, _QUESTION, _RECORD = struct.Struct("!6H"), struct.Struct("!HH"), struct.Struct("!HHIH")
_IS_REPLY_OR_NO_QUERY, _WANTS_RECURSION = 0xF800, 0x0100
_REPLY, _NO_SUCH_NAME = 0x8480, 3  # a reply is authoritative, and says that recursion is offered
_POINTER, _QUESTIONS_NAME = 0xC0, b"\xc0\x0c"
_INTERNET, _TTL_SECONDS = 1, 30
_LABEL = re.compile(rb"[-\w]{1,63}")


class Query(NamedTuple):
    name: str | None
    """The name in lower case, with no final dot. It is None if no host could have that name."""
    type: int
    message: bytes
    """The header and the question."""


def read_query(message: bytes) -> Query | None:
    """Returns None for anything but a query with one question."""
    try:
        _, flags, questions, *_ = _HEADER.unpack_from(message)
        labels, end = _name(message, _HEADER.size)
        kind, _ = _QUESTION.unpack_from(message, end)
    except (struct.error, IndexError):
        return None
    if flags & _IS_REPLY_OR_NO_QUERY or questions != 1:
        return None
    name = b".".join(labels)
    is_host = 0 < len(name) <= 253 and all(map(_LABEL.fullmatch, labels))
    return Query(name.decode().lower() if is_host else None, kind, message[: end + _QUESTION.size])


def reply(query: Query, address: Address | None) -> bytes:
    """Answers with one address or with none. A name that no host could have does not exist."""
    id, flags, *_ = _HEADER.unpack_from(query.message)
    flags = _REPLY | flags & _WANTS_RECURSION | (0 if query.name else _NO_SUCH_NAME)
    message = _HEADER.pack(id, flags, 1, bool(address), 0, 0) + query.message[_HEADER.size :]
    if address:
        record = _RECORD.pack(query.type, _INTERNET, _TTL_SECONDS, len(address.packed))
        message += _QUESTIONS_NAME + record + address.packed
    return message


def addresses_in(message: bytes) -> Iterator[Address]:
    """Yields the addresses that a reply gives, as far as it can be read."""
    try:
        answers = _HEADER.unpack_from(message)[3]
        position = _name(message, _HEADER.size)[1] + _QUESTION.size
        for _ in range(answers):
            position = _name(message, position)[1]
            kind, _, _, length = _RECORD.unpack_from(message, position)
            position += _RECORD.size + length
            if kind in (A, AAAA):
                yield parse(message[position - length : position])
    except (struct.error, IndexError, ValueError):
        return


def _name(message: bytes, position: int) -> tuple[list[bytes], int]:
    """Returns a name's labels up to any pointer, and where the name ends."""
    labels = []
    while 0 < (length := message[position]) < _POINTER:
        labels.append(message[position + 1 : position + 1 + length])
        position += 1 + length
    return labels, position + (2 if length else 1)
