"""Sends a request's progress as server-sent events, and then its usual reply as the last event."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Coroutine
from typing import Any

from sse_starlette import EventSourceResponse, ServerSentEvent
from sse_starlette.sse import AppStatus
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from skill_operator.calls.budget import Claim
from skill_operator.calls.context import Call
from skill_operator.contract import exact_json

_KEEP_ALIVE_SECONDS = 15
_KEEP_ALIVE = ServerSentEvent(comment="waiting", sep="\n")
_MAX_EVENTS = 2000
_HEADERS = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}

# By default sse-starlette cuts every stream when the server is told to stop. Calls must finish.
AppStatus.enable_automatic_graceful_drain = False


class ProgressBacklog:
    """Holds the events that a client has not read. A client that falls behind loses the oldest."""

    def __init__(self, claim: Claim) -> None:
        self._claim = claim
        self._events: deque[bytes] = deque()
        self._size = 0
        self._changed = asyncio.Event()

    @property
    def is_empty(self) -> bool:
        return not self._events

    def add(self, event: bytes) -> None:
        self._events.append(event)
        self._size += len(event)
        while self._events and not self._fits():
            self._size -= len(self._events.popleft())
        self._changed.set()

    async def wait(self, task: asyncio.Task[Any]) -> None:
        """Returns when there is an event, or when the task is done."""

        def wake(_: object) -> None:
            self._changed.set()

        task.add_done_callback(wake)
        try:
            while not self._events and not task.done():
                self._changed.clear()
                await self._changed.wait()
        finally:
            task.remove_done_callback(wake)

    async def follow(self, task: asyncio.Task[Any]) -> AsyncIterator[bytes]:
        """Yields each event, until the task is done and none is left."""
        await self.wait(task)
        while self._events:
            size = len(self._events[0])
            yield self._events.popleft()
            # An event counts against the claim until it has been sent.
            self._size -= size
            self._claim.resize(self._size)
            await self.wait(task)

    def _fits(self) -> bool:
        return len(self._events) <= _MAX_EVENTS and self._claim.resize(self._size)


class EventStream(EventSourceResponse):
    """A stream of events with a comment as its keep-alive. Events given as bytes are sent as is."""

    def __init__(
        self, events: AsyncIterable[object], keep_alive: ServerSentEvent = _KEEP_ALIVE
    ) -> None:
        super().__init__(
            events,
            headers=_HEADERS,
            sep="\n",
            ping=_KEEP_ALIVE_SECONDS,
            ping_message_factory=lambda: keep_alive,
        )
        # The library says `keep-alive`, but a gateway that is about to stop must say `close`.
        del self.headers["Connection"]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        writing = asyncio.Lock()

        async def send_whole(message: Message) -> None:
            # A large event is sent in pieces, and a keep-alive must not fall between them.
            async with writing:
                await send(message)

        await super().__call__(scope, receive, send_whole)


class _CallEventStream(EventStream):
    """The events of a request whose task answers it. The stream lasts as long as that task."""

    def __init__(self, events: AsyncIterable[object], task: asyncio.Task[Response]) -> None:
        super().__init__(events)
        self._task = task

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The task listens for a hang-up itself. The library's listener would discard a body that
        # is still unread, and end the stream while a call that has started goes on.
        await super().__call__(scope, asyncio.Future, send)
        await self._task


async def as_events(call: Call, responding: Coroutine[None, None, Response]) -> Response:
    """Runs `responding`, and returns a stream of its progress that ends with its response.

    A request that is refused before its first event or keep-alive gets the plain refusal.
    """
    backlog = ProgressBacklog(call.memory.progress)

    def progress(name: str, data: Any) -> None:
        text = exact_json.dumps({"event": name, "data": data}, spaced=True)
        event = ServerSentEvent(text.decode(errors="replace"), event="progress", sep="\n")
        backlog.add(event.encode())

    async def events() -> AsyncIterator[bytes | ServerSentEvent]:
        if backlog.is_empty and not task.done():
            yield _KEEP_ALIVE
        async for event in backlog.follow(task):
            yield event
        yield _last_event(task.result())

    call.request.progress = progress
    task = asyncio.create_task(responding)
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
            await backlog.wait(task)
    if not task.done() or not backlog.is_empty:
        return _CallEventStream(events(), task)
    if task.result().status_code >= 400:
        return task.result()
    # The result is the only event. A stream's tasks would triple the gateway's work for the call.
    return Response(_last_event(task.result()), headers=_HEADERS, media_type="text/event-stream")


def _last_event(response: Response) -> bytes:
    """Moves a response's body into an event, so that only the one counted copy stays in memory.

    The body can be 64 MiB. ServerSentEvent takes text, and would copy it several times.
    """
    name = b"result" if response.status_code < 400 else b"error"
    body, response.body = bytes(response.body), b""
    return b"event: %b\ndata: %b\n\n" % (name, body)
