"""Server-sent events: a request's progress as it happens, and then its usual reply."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from starlette.responses import Response, StreamingResponse

from skill_operator.calls.context import Call
from skill_operator.contract import exact_json

_KEEP_ALIVE_SECONDS = 15
_MAX_EVENTS = 2000


class Backlog:
    """Progress that a client has not read. One that falls behind loses the oldest events."""

    def __init__(self, call: Call) -> None:
        self._call, self._news = call, asyncio.Event()
        self._events: deque[bytes] = deque()
        self._size = 0

    def __bool__(self) -> bool:
        return bool(self._events)

    def add(self, event: bytes) -> None:
        self._events.append(event)
        self._size += len(event)
        while len(self._events) > _MAX_EVENTS or not self._call.backlog.resize(self._size):
            self._size -= len(self._events.popleft())
            if not self._events:
                break
        self.wake()

    def wake(self, _: object = None) -> None:
        self._news.set()

    async def wait(self, task: asyncio.Task[Any]) -> None:
        """Returns when there is an event, the task is done, or it is time for a keep-alive."""
        if self._events or task.done():
            return
        self._news.clear()
        timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, self.wake)
        task.add_done_callback(self.wake)
        try:
            await self._news.wait()
        finally:
            timer.cancel()
            task.remove_done_callback(self.wake)

    async def follow(self, task: asyncio.Task[Any]) -> AsyncIterator[bytes]:
        """Yields each event until the task is done, and an empty one as a keep-alive."""
        while self._events or not task.done():
            event = self._events.popleft() if self._events else b""
            yield event
            self._size -= len(event)
            self._call.backlog.resize(self._size)
            del event
            await self.wait(task)


async def as_events(call: Call, responding: Coroutine[None, None, Response]) -> Response:
    backlog = Backlog(call)

    def progress(name: str, data: Any) -> None:
        event = exact_json.dumps({"event": name, "data": data}, spaced=True)
        backlog.add(b"event: progress\ndata: %b\n\n" % event)

    async def stream() -> AsyncIterator[bytes | memoryview]:
        async for event in backlog.follow(task):
            yield event or b": waiting\n\n"
        response = task.result()
        yield b"event: %b\ndata: " % (b"result" if response.status_code < 400 else b"error")
        yield response.body
        yield b"\n\n"

    call.progress = progress
    task = asyncio.create_task(responding)
    await backlog.wait(task)
    if not backlog and task.done() and task.result().status_code >= 400:
        return task.result()
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(stream(), headers=headers, media_type="text/event-stream")
