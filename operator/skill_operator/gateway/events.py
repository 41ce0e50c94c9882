"""Server-sent events: a request's progress as it happens, and then its usual reply."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from starlette.responses import Response, StreamingResponse

from skill_operator.gateway.call import Call

_KEEP_ALIVE_SECONDS = 15
_BACKLOG = 2000
"""A reader that falls further behind loses the oldest events, never the result."""

_detached: set[asyncio.Task[Response]] = set()


async def as_events(call: Call, responding: Coroutine[None, None, Response]) -> Response:
    backlog: deque[str] = deque(maxlen=_BACKLOG)
    news = asyncio.Event()

    def progress(name: str, data: Any) -> None:
        backlog.append(f"event: progress\ndata: {json.dumps({'event': name, 'data': data})}\n\n")
        news.set()

    async def pause() -> None:
        timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, news.set)
        await news.wait()
        timer.cancel()
        news.clear()

    async def stream() -> AsyncIterator[str | bytes]:
        try:
            while backlog or not task.done():
                yield backlog.popleft() if backlog else ": waiting\n\n"
                if not backlog and not task.done():
                    await pause()
            response = task.result()
            name = b"result" if response.status_code < 400 else b"error"
            yield b"event: %b\ndata: %b\n\n" % (name, bytes(response.body))
        finally:
            if call.action != "call":  # a caller that hangs up does not stop its call
                task.cancel()

    call.progress = progress
    task = asyncio.create_task(responding)
    _detached.add(task)
    task.add_done_callback(_detached.discard)
    task.add_done_callback(lambda _: news.set())
    await pause()
    if not backlog and task.done() and task.result().status_code >= 400:
        return task.result()
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(stream(), headers=headers, media_type="text/event-stream")
