"""Checks each request's token, and answers the runner's routes."""

import time
from collections.abc import Callable

from ..call.execution import Execution
from ..json_text import Text
from ..launch.launcher import Cancellation
from ..revision import PreparedRevision
from . import syntax
from .connection import HANGUP, JSON_LINES, Connection
from .job_call import JobCall
from .slots import SlotRefused, Slots

LARGE_RESULT = 256 << 10


class Routes:
    def __init__(
        self,
        revision: PreparedRevision,
        token_hash: str,
        once: bool,
        exit_runner: Callable[[], None],
    ) -> None:
        self._revision, self._token_hash, self._exit_runner = revision, token_hash, exit_runner
        self._slots = Slots(revision.config.slots, sealed=revision.config.exclusive)
        self._job_call = JobCall(revision, self._slots) if once else None
        self._calling: set[Connection] = set()

    def refuse_calls(self) -> None:
        self._slots.drain()
        if self._job_call:
            self._job_call.interrupt()

    def wait_until_answered(self) -> None:
        while self._calling:
            time.sleep(0.01)

    def answer(self, connection: Connection) -> None:
        if connection.route == "GET /healthz":
            self._revision.prepared.wait()
            connection.reply(503 if self._slots.draining else 200, {})
            return
        if not connection.authenticate(self._token_hash):
            connection.reply(401, {"message": "The token is not this revision's."})
            return
        match connection.route:
            case "POST /call" | "POST /call-in-workspace":
                self._call(connection)
            case "GET /check":
                connection.reply(200, self._revision.report() | {"parses": True})
            case "POST /parse":
                self._revision.prepared.wait()
                connection.reply(200, syntax.parse(self._revision, connection.body()))
            case "POST /withdraw":
                self._withdraw(connection.headers.get("x-skill-call"))
                connection.reply(200, {})
            case "POST /seal":
                connection.reply(200, {"idle": self._slots.seal(True)})
            case "POST /unseal":
                self._slots.seal(False)
                connection.reply(200, {})
            case "POST /ack" if self._job_call:
                try:
                    connection.reply(200, {})
                finally:
                    self._exit_runner()
            case _:
                connection.reply(404, {"message": "No such route."})

    def _withdraw(self, call: str | None) -> None:
        """Refuses the call with this id if it still waits for a slot. One that runs goes on."""
        for connection in list(self._calling):
            if call and connection.headers.get("x-skill-call") == call:
                connection.withdrawn = True

    def _call(self, connection: Connection) -> None:
        self._revision.prepared.wait()
        streaming = connection.headers.get("x-skill-progress") == "1"
        self._calling.add(connection)
        try:
            if self._job_call:
                _finish(connection, self._attach(self._job_call, connection, streaming), streaming)
            else:
                self._run(connection, streaming)
        except SlotRefused as refusal:
            connection.reply(503, {"message": str(refusal)})
        finally:
            self._calling.discard(connection)

    def _run(self, connection: Connection, streaming: bool) -> None:
        with self._slots.hold(connection.gone):
            body = connection.body()  # not sooner, so that a full queue takes no memory
            if streaming:
                connection.start_stream()
            progress = connection.stream if streaming else None
            cancellation = Cancellation(connection.socket.fileno(), HANGUP)
            result = Execution(self._revision, connection.headers, cancellation, progress).run(body)
            if len(result) > LARGE_RESULT:
                # It keeps its slot, so that results cannot pile up behind slow readers.
                _finish(connection, result, streaming)
                return
        _finish(connection, result, streaming)

    def _attach(self, job_call: JobCall, connection: Connection, streaming: bool) -> Text:
        lines = job_call.attach(connection.body(), connection.headers)
        if streaming:
            connection.start_stream()
        while True:
            line, last = next(lines)
            if last:
                return line
            if streaming:
                connection.stream(line)


def _finish(connection: Connection, result: Text, streaming: bool) -> None:
    if streaming:
        connection.end_stream(result)
    else:
        connection.reply_bytes(200, result, JSON_LINES)
