"""One connection to a worker, on which calls follow one another without waiting for answers.

The far end is a skill's code, so nothing that must stay secret is sent, and all that is believed
is what a call printed. Any other outcome is asked of the runner, in `runner/server/handover.py`.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from skill_operator.runner.inside import frames

_TICK_SECONDS = 0.1
_PATIENCE_SECONDS = 0.25
"""A link ends after this long without an answer. A slow call gains nothing from it, an idle one
costs the runner's time, and a silent pod must get no further calls."""
_LAST_NUMBER = 2**31 - 1


@dataclass(slots=True, eq=False)
class LinkedCall:
    id: str | None
    number: int
    start: int
    """The place of its first byte among all that the link has sent."""
    size: int
    sent_at: float
    printed: asyncio.Future[bytes | None]
    """Its stdout, or None if the link has ended without an answer."""
    seconds: float = 0
    is_withdrawn: bool = False


class WorkerLink(asyncio.Protocol):
    def __init__(
        self,
        name: str,
        transport: asyncio.Transport,
        seconds: float,
        on_finish: Callable[[], object],
        on_close: Callable[["WorkerLink"], object],
    ) -> None:
        """`on_finish` is called when it takes no more calls. None waits for over `seconds`."""
        self._name, self._transport, self._seconds = name, transport, seconds
        self._on_finish, self._on_close = on_finish, on_close
        self._loop = asyncio.get_running_loop()
        self._calls: deque[LinkedCall] = deque()
        self._number = self._written = 0
        self._unsent: list[bytes] = []
        self._received = b""
        self._is_finished, self._heard_at = False, monotonic()
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)
        transport.set_protocol(self)

    def send(self, id: str | None, variables: dict[str, str], stdin: bytes) -> LinkedCall:
        number = self._number = self._number % _LAST_NUMBER + 1
        request = frames.call(number, variables, stdin)
        future = self._loop.create_future()
        call = LinkedCall(id, number, self._written, len(request), monotonic(), future)
        self._calls.append(call)
        self._written += call.size
        if not self._unsent:  # One write takes all the calls of this turn of the event loop.
            self._loop.call_soon(self._flush)
        self._unsent.append(request)
        return call

    def _flush(self) -> None:
        if self._unsent and not self._transport.is_closing():
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def place_of(self, call: LinkedCall) -> str:
        """Describes a call to the runner. That is only right once the link is finished."""
        return f"{self._name} {call.number} {call.size} {self._written - call.start}"

    def withdraw(self, id: str) -> bool:
        """Keeps the call with this id from starting. Returns False if the link does not have it."""
        for call in self._calls:
            if call.id == id:
                call.is_withdrawn = True
                self.finish()
                return True
        return False

    def finish(self) -> None:
        """Sends no more, at which the worker starts no further call. Answers may still come."""
        if not self._is_finished:
            self._is_finished = True
            self._on_finish()
            self._flush()
            if not self._transport.is_closing():
                self._transport.write_eof()

    def abort(self) -> None:
        self._transport.abort()
        self.finish()

    def data_received(self, data: bytes) -> None:
        data, start, now = self._received + data, 0, monotonic()
        while len(data) - start >= frames.ANSWER.size:
            number, length, seconds = frames.ANSWER.unpack_from(data, start)
            if not self._calls or number != self._calls[0].number or length > frames.LONGEST:
                self.abort()
                return
            end = start + frames.ANSWER.size + length
            if end > len(data):
                break
            call = self._calls.popleft()
            waited = now - call.sent_at
            call.seconds = seconds if 0 <= seconds <= waited else waited
            if not call.printed.done():
                call.printed.set_result(data[end - length : end])
            start, self._heard_at = end, now
        self._received = data[start:]

    def eof_received(self) -> None:
        self._flush()  # The runner counts what is left, and closing sends that first.
        self._transport.close()
        self.finish()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self.abort()
        self._on_close(self)
        for call in self._calls:
            if not call.printed.done():
                call.printed.set_result(None)
        self._calls.clear()

    def _tick(self) -> None:
        self._timer = self._loop.call_later(_TICK_SECONDS, self._tick)
        silence = monotonic() - self._heard_at
        if silence > self._seconds:
            self.abort()
        elif silence > _PATIENCE_SECONDS:
            self.finish()
