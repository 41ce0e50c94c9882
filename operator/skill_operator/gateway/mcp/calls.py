"""A call while it runs: its progress goes to the client, and the client may stop it."""

import asyncio
import itertools
import json
from typing import Any

from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.mcp.protocol import Context, wants_progress
from skill_operator.gateway.pipeline import Pipeline

_BACKLOG = 2000
"""A client that falls further behind loses progress, never the result."""


class Calls:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._running: dict[object, asyncio.Queue[str | None]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    async def run(self, context: Context, call: Call) -> object:
        news: asyncio.Queue[str | None] = asyncio.Queue()

        def progress(name: str, data: Any) -> None:
            if news.qsize() < _BACKLOG:
                news.put_nowait(f"{name} {json.dumps(data, ensure_ascii=False)}" if data else name)

        call.progress = progress if wants_progress(context) else None
        # A task of its own, because the SDK's cancellation would also interrupt its clean-up.
        task = asyncio.create_task(self._pipeline.invoke(call))
        task.add_done_callback(lambda _: news.put_nowait(None))
        address = _address(call, context.request_id)
        self._running[address] = news
        try:
            steps = itertools.count(1)
            while (message := await news.get()) is not None:
                await context.session.report_progress(next(steps), message=message)
            if not task.done():
                raise Failure("cancelled", "the client cancelled the call")
            return task.result()
        finally:
            self._running.pop(address, None)
            if not task.done():
                stopping = asyncio.create_task(self._stop(task, call))
                self._stopping.add(stopping)
                stopping.add_done_callback(self._stopping.discard)

    def cancel(self, call: Call, request_id: object) -> None:
        """For older clients, which cancel with a message. Newer ones hang up."""
        news = self._running.get(_address(call, request_id))
        if news and "mcp-session-id" in call.headers:
            news.put_nowait(None)

    async def _stop(self, task: asyncio.Task[object], call: Call) -> None:
        # A run that is being created can be cancelled only once it has a name.
        while call.background and not call.run and not task.done():
            await asyncio.wait([task], timeout=0.05)
        task.cancel()
        if call.run:
            await self._pipeline.runs.cancel(call.run)


def _address(call: Call, request_id: object) -> object:
    return call.caller, call.headers.get("mcp-session-id"), str(request_id)
