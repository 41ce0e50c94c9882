"""What the runner answers, and to whom."""

import hashlib
import hmac
import time
from collections.abc import Callable

from .call import Call
from .connection import HANGUP, JSON_LINES, Connection
from .once import OnlyCall
from .revision import Revision
from .slots import NotStarted, Slots
from .watch import Client


class Routes:
    def __init__(
        self, revision: Revision, token_hash: str, once: bool, leave: Callable[[], None]
    ) -> None:
        self._revision, self._token_hash, self._leave = revision, token_hash.lower(), leave
        self._slots = Slots(revision.config.slots, sealed=revision.config.exclusive)
        self._only = OnlyCall(revision, self._slots) if once else None
        self._calling: set[Connection] = set()

    def refuse_calls(self) -> None:
        self._slots.drain()
        if self._only:
            self._only.interrupt()

    def wait_until_answered(self) -> None:
        while self._calling:
            time.sleep(0.01)

    def answer(self, connection: Connection) -> None:
        if connection.route == "GET /healthz":
            self._revision.prepared.wait()
            connection.reply(503 if self._slots.draining else 200, {})
            return
        connection.trusted = self._knows(connection.headers.get("authorization", ""))
        if not connection.trusted:
            connection.reply(401, {"message": "The token is not this revision's."})
            return
        match connection.route:
            case "POST /call":
                self._call(connection)
            case "GET /check":
                connection.reply(200, self._revision.report())
            case "POST /seal":
                connection.reply(200, {"idle": self._slots.seal(True)})
            case "POST /unseal":
                self._slots.seal(False)
                connection.reply(200, {})
            case "POST /ack" if self._only:
                try:
                    connection.reply(200, {})
                finally:
                    self._leave()
            case _:
                connection.reply(404, {"message": "No such route."})

    def _knows(self, authorization: str) -> bool:
        scheme, _, token = authorization.partition(" ")
        digest = hashlib.sha256(token.encode("latin-1")).hexdigest()
        return hmac.compare_digest(digest, self._token_hash) and scheme.lower() == "bearer"

    def _call(self, connection: Connection) -> None:
        self._revision.prepared.wait()
        streaming = connection.headers.get("x-skill-progress") == "1"
        self._calling.add(connection)
        try:
            if self._only:
                result = self._attach(self._only, connection, streaming)
            else:
                result = self._run(connection, streaming)
            if streaming:
                connection.end_stream(result)
            else:
                connection.reply_bytes(200, result, JSON_LINES)
        except NotStarted as refusal:
            connection.reply(503, {"message": str(refusal)})
        finally:
            self._calling.discard(connection)

    def _run(self, connection: Connection, streaming: bool) -> bytes:
        with self._slots.hold(connection.gone):
            body = connection.body()  # not sooner, so that a full queue takes no memory
            if streaming:
                connection.start_stream()
            progress = connection.stream if streaming else None
            client = Client(connection.socket.fileno(), HANGUP, progress)
            return Call(self._revision, connection.headers, client).run(body)

    def _attach(self, only: OnlyCall, connection: Connection, streaming: bool) -> bytes:
        lines = only.attach(connection.body(), connection.headers)
        if streaming:
            connection.start_stream()
        while True:
            line, last = next(lines)
            if last:
                return line
            if streaming:
                connection.stream(line)
