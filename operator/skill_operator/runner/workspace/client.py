"""Asks the gateway for a workspace, and sends it a call's changes.

Each request is a POST whose body is the length of a JSON head, the head, and then any contents.

| Path | Head | Reply |
|---|---|---|
| `/workspace/manifest` | The ids of saves | `entries` as `{path: [sha256, size, executable]}` |
| `/workspace/contents` | A list of hashes | Those contents, one after another |
| `/workspace/save` | `id`, `changes` as `{path: [base, entry]}`, `contents` as `[[hash, size]]` | |

The manifest comes with the limits, and with the id of its last save in `saves`. A runner sends that
back, followed by the ids of its own saves since. If no other came after or between, `entries` is
left out.

`http.client` would add to the start-up time and the size of every runner.
"""

import json
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import TypeVar

from ..errors import CallError, CallErrorKind
from ..host_header import host_header
from .protocol import CONTENT_MISSING, LENGTH

_CONNECT_SECONDS = 5
_SILENT_SECONDS = 400  # longer than a gateway makes a transfer wait for its turn
_PAUSES = (0, 0.1, 0.5, 1, 2, 4, 8, 8, 8)  # before each try; a gateway restarts in less
_Result = TypeVar("_Result")


class ContentNeeded(Exception):
    """A save left out content that the workspace no longer holds."""


class SyncClient:
    def __init__(self, address: str, ticket: str, sleep: Callable[[float], None]) -> None:
        self._address, self._ticket, self._sleep = address, ticket, sleep

    def retrying(self, exchange: Callable[[], _Result]) -> _Result:
        """Repeats an exchange whose connection broke. Each is safe to repeat, a save too."""
        for pause in _PAUSES:
            self._sleep(pause)
            with suppress(ConnectionError):
                return exchange()
        raise CallError(CallErrorKind.STORAGE_FAILED, "the gateway or its store cannot be reached")

    @contextmanager
    def post(
        self, name: str, head: object = None, contents: Iterable[bytes] = (), size: int = 0
    ) -> Iterator[tuple[BufferedReader, int]]:
        """Sends a request with `size` bytes of contents. Yields the reply's body and length."""
        text = json.dumps(head, separators=(",", ":")).encode()
        request = (
            f"POST /workspace/{name} HTTP/1.1\r\nHost: {host_header(self._address)}\r\n"
            f"Authorization: Bearer {self._ticket}\r\n"
            f"Content-Length: {LENGTH.size + len(text) + size}\r\n\r\n"
        )
        with connect(self._address) as connection, connection.makefile("rb") as reply:
            try:
                connection.sendall(request.encode() + LENGTH.pack(len(text)) + text)
                for chunk in contents:
                    connection.sendall(chunk)
                status, length = _read_head(reply)
                if status == CONTENT_MISSING:
                    raise ContentNeeded
                if status == 401:  # this gateway may not have learned a new signing key yet
                    raise ConnectionError
                if status != 200:
                    raise _refusal(read_exactly(reply, length))
                yield reply, length
            except TimeoutError:
                raise CallError(CallErrorKind.STORAGE_FAILED, "the gateway is silent") from None


def connect(address: str) -> socket.socket:
    """Connects to a gateway. Raises ConnectionError."""
    host, _, port = address.rpartition(":")
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        connection.settimeout(_CONNECT_SECONDS)
        connection.connect((host, int(port)))
    except OSError as error:
        connection.close()
        raise ConnectionError from error
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.settimeout(_SILENT_SECONDS)
    return connection


def read_exactly(reply: BufferedReader, size: int) -> bytes:
    data = reply.read(size)
    if len(data) < size:
        raise ConnectionError
    return data


def _read_head(reply: BufferedReader) -> tuple[int, int]:
    """Returns a reply's status and the length of its body."""
    first, length = reply.readline(), 0
    while (line := reply.readline()).strip():
        name, _, value = line.partition(b":")
        if name.lower() == b"content-length":
            length = int(value)
    if not line:
        raise ConnectionError
    return int(first.split()[1]), length


def _refusal(body: bytes) -> Exception:
    """Passes on the gateway's error. One that no caller could act on counts as the store's."""
    try:
        fields = json.loads(body)
    except ValueError:  # not this route's reply: a gateway has failed, or is of an older release
        return ConnectionError()
    try:
        return CallError(CallErrorKind(fields["kind"]), fields["message"], hint=fields["hint"])
    except ValueError:
        return CallError(CallErrorKind.STORAGE_FAILED, fields["message"])
