"""Checks each request's token, and answers the runner's routes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from ..call.execution import Execution
from ..call.failure import TRANSIENT
from ..inside import frames
from ..json_text import Text
from ..launch.launcher import Cancellation
from ..launch.worker import BegunCall, WorkerLauncher
from ..revision import PreparedRevision
from ..sandbox import seccomp
from . import syntax
from .connection import HANGUP, JSON_LINES, Connection
from .handover import Handover, UnknownOutcome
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
        self._handover: Handover | None = None
        self._lock = threading.Lock()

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
            case frames.HAND_OVER:
                self._hand_over(connection)
            case frames.RESUME:
                self._resume(connection)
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

    @contextmanager
    def _answering(self, connection: Connection, refusal_status: int) -> Iterator[None]:
        """Keeps a runner that drains from exiting, and reports a call that got no slot."""
        self._revision.prepared.wait()
        self._calling.add(connection)
        try:
            yield
        except SlotRefused as refusal:
            connection.reply(refusal_status, {"message": str(refusal)})
        finally:
            self._calling.discard(connection)

    def _call(self, connection: Connection) -> None:
        streaming = connection.headers.get("x-skill-progress") == "1"
        with self._answering(connection, 503):
            if self._job_call:
                _finish(connection, self._attach(self._job_call, connection, streaming), streaming)
            else:
                self._run(connection, streaming)

    def _hand_over(self, connection: Connection) -> None:
        with self._answering(connection, 503):
            self._slots.check_open()
            with self._lock:
                if not self._handover and (worker := self._lendable_worker()):
                    self._handover = Handover(worker, self._slots)
            if not self._handover:
                raise SlotRefused("Each call of this skill needs the runner.")
            self._handover.serve(connection)

    def _lendable_worker(self) -> WorkerLauncher | None:
        """Returns the worker, unless the runner has work to do before or during each call."""
        revision, config = self._revision, self._revision.config
        needs_runner = revision.network or config.network or config.precheck or config.exclusive
        if needs_runner or self._job_call or revision.problems or not seccomp.available():
            return None
        launcher = getattr(revision, "launcher", None)
        return launcher if isinstance(launcher, WorkerLauncher) else None

    def _resume(self, connection: Connection) -> None:
        """Finishes a call that a link has not answered. 409 means that it is safe to send again.

        A 503 could not mean that, since it is also the last word on an idle connection.
        """
        headers = connection.headers
        wish = headers.get("x-skill-ended-by")
        with self._answering(connection, 409):
            try:
                if "x-skill-place" not in headers:  # The body is an answer that held no result.
                    begun: BegunCall | None = BegunCall(
                        0, bytearray(connection.body()), bytearray()
                    )
                elif self._handover:
                    begun = self._handover.resume(headers["x-skill-place"], cancel=wish == "cancel")
                else:
                    raise UnknownOutcome
            except UnknownOutcome:
                connection.reply(410, {"message": "The worker read the call, and did not answer."})
                return
            if wish == "cancel" or (wish == "withdrawal" and not begun):
                raise SlotRefused("The caller left.")
            self._run(connection, False, begun)

    def _run(self, connection: Connection, streaming: bool, begun: BegunCall | None = None) -> None:
        is_over = begun and begun.ending != TRANSIENT
        with nullcontext() if is_over else self._slots.hold(connection.gone):
            body = connection.body()  # not sooner, so that a full queue takes no memory
            if streaming:
                connection.start_stream()
            progress = connection.stream if streaming else None
            cancellation = Cancellation(connection.socket.fileno(), HANGUP)
            execution = Execution(self._revision, connection.headers, cancellation, progress)
            result = execution.run(body, begun, begun.began if begun else None)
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
