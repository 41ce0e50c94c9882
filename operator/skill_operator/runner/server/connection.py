"""Reads requests and writes replies, in as much of HTTP/1.1 as the gateway uses.

The standard library's servers and asyncio would add to the start-up time and memory of every pod.
"""

import hashlib
import hmac
import os
import select
import socket
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus

from .. import json_text
from ..errors import Disconnected
from ..json_text import Text

BODY_LIMIT = 8 << 20
HEAD_LIMIT = 32 << 10
SOCKET_TIMEOUT_SECONDS = 30
HANGUP: int = getattr(select, "POLLRDHUP", select.POLLHUP)
JSON_LINES = "application/x-ndjson"


def json_line(value: object) -> bytes:
    return json_text.dumps(value) + b"\n"


class Connection:
    """One client, and the request that it is making now."""

    def __init__(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.settimeout(SOCKET_TIMEOUT_SECONDS)
        self.socket = client
        self.authenticated = False  # it has shown the token at least once
        self.route = ""
        self.headers: dict[str, str] = {}
        self.withdrawn = False  # the gateway no longer wants this request to start
        self._unread = 0
        self._unsent = bytearray()

    def serve(self, answer: Callable[["Connection"], None], linger: Callable[[], int]) -> bool:
        """Answers requests until none comes for `linger()` milliseconds.

        It returns whether the connection can stay open.
        """
        with self.socket.makefile("rb") as self._reader, suppress(OSError, Disconnected):
            while self._read_head():
                answer(self)
                if self.headers.get("connection", "").lower() == "close":
                    break
                if not self._wait_for(select.POLLIN, linger()):
                    return True
        return False

    def close_idle(self) -> None:
        """Closes the connection with a 503, which tells a request under way that it never ran."""
        with self.socket, suppress(OSError):
            os.write(self.socket.fileno(), _head(503, JSON_LINES, "Content-Length: 0"))

    def _read_head(self) -> bool:
        self.withdrawn = False
        lines, room = [], HEAD_LIMIT
        while (line := self._reader.readline(room)).strip():
            lines.append(line.decode("latin-1"))
            room -= len(line)
        if not line or not lines:
            return False
        self.route = " ".join(lines[0].split()[:2]).partition("?")[0]
        fields = (text.partition(":") for text in lines[1:])
        self.headers = {name.lower(): value.strip() for name, _, value in fields}
        length = self.headers.get("content-length", "0")
        if "transfer-encoding" in self.headers or not length.isdecimal() or len(length) > 18:
            self.reply(411, {"message": "Send a Content-Length."})
            return False
        self._unread = int(length)
        if self._unread > BODY_LIMIT:
            self.reply(413, {"message": f"The body is over {BODY_LIMIT >> 20} MiB."})
            return False
        return True

    def authenticate(self, token_hash: str) -> bool:
        """Says whether this request shows the token that has this SHA-256."""
        scheme, _, token = self.headers.get("authorization", "").partition(" ")
        digest = hashlib.sha256(token.encode("latin-1")).hexdigest()
        is_right = hmac.compare_digest(digest, token_hash.lower()) and scheme.lower() == "bearer"
        self.authenticated |= is_right
        return is_right

    def body(self) -> bytes:
        body = self._reader.read(self._unread)
        if len(body) < self._unread:
            raise Disconnected
        self._unread = 0
        return body

    def leave_http(self, reply: object) -> bool:
        """Sends the last reply. Refuses if more has been sent, as that could hold a token."""
        self.headers["connection"] = "close"
        if self._unread or self._wait_for(select.POLLIN, 0):
            self.reply(400, {"message": "Send nothing more until this request has its reply."})
            return False
        self.reply(200, reply)
        return True

    def gone(self) -> bool:
        """Says whether the client has hung up or has withdrawn its request."""
        return self.withdrawn or self._wait_for(HANGUP, 0)

    def _wait_for(self, events: int, milliseconds: int) -> bool:
        poll = select.poll()
        poll.register(self.socket, events)
        return bool(poll.poll(milliseconds))

    def reply(self, status: int, value: object) -> None:
        self.reply_bytes(status, json_line(value), "application/json")

    def reply_bytes(self, status: int, body: Text, content_type: str) -> None:
        self._send(_head(status, content_type, f"Content-Length: {len(body)}"), body)
        # Closing on an unread body resets the connection, and the client may miss the reply.
        while self._unread and (piece := self._reader.read(min(self._unread, 1 << 16))):
            self._unread -= len(piece)

    def start_stream(self) -> None:
        self.socket.sendall(_head(200, JSON_LINES, "Transfer-Encoding: chunked"))

    def stream(self, lines: Text) -> None:
        """Sends a chunk without blocking, or a slow reader would suspend the call's limits."""
        self._unsent += b"%x\r\n" % len(lines) + lines + b"\r\n"
        try:
            written = os.write(self.socket.fileno(), self._unsent)
            del self._unsent[:written]
        except BlockingIOError:
            pass
        except OSError as error:
            raise Disconnected from error

    def end_stream(self, line: Text) -> None:
        self._send(self._unsent + b"%x\r\n" % len(line), line, b"\r\n0\r\n\r\n")
        self._unsent.clear()

    def _send(self, before: Text, body: Text, after: bytes = b"") -> None:
        """Sends a large body without copying it. The timeout starts anew with each piece."""
        if len(body) <= json_text.PIECE:
            self.socket.sendall(before + body + after)
            return
        view = memoryview(body)
        self.socket.sendall(before)
        while view:
            view = view[self.socket.send(view) :]
        if after:
            self.socket.sendall(after)


def _head(status: int, content_type: str, framing: str) -> bytes:
    first = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}"
    return f"{first}\r\nContent-Type: {content_type}\r\n{framing}\r\n\r\n".encode()
