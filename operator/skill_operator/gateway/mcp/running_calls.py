"""A call while it runs: its progress goes to the client, and the client may stop it."""

import asyncio
import itertools
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline
from skill_operator.contract import exact_json
from skill_operator.gateway.events import Backlog
from skill_operator.gateway.mcp.protocol import Context, wants_progress

_MAX_MESSAGE = 2**14
"""Bytes of a progress message. It is for a person to read, and the SDK copies it several times."""


class RunningCalls:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._running: dict[object, tuple[asyncio.Task[bytes], Call]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    async def run(self, context: Context, call: Call) -> bytes:
        backlog = Backlog(call)

        def progress(name: str, data: Any) -> None:
            text = exact_json.unescaped(exact_json.dumps(data, spaced=True))
            message = name.encode(errors="backslashreplace")
            if text not in (b"{}", b"null"):
                message += b" " + text
            backlog.add(
                message if len(message) <= _MAX_MESSAGE else message[:_MAX_MESSAGE] + b"..."
            )

        call.progress = progress if wants_progress(context) else None
        # A task of its own, because the SDK's cancellation would also interrupt its clean-up.
        task = asyncio.create_task(self._pipeline.invoke(call))
        address = _address(call, context.request_id)
        self._running[address] = task, call
        try:
            steps = itertools.count(1)
            async for message in backlog.follow(task):
                if text := message.decode(errors="ignore"):
                    await context.session.report_progress(next(steps), message=text)
            if task.cancelled():
                raise Failure(ErrorKind.CANCELLED, "the client cancelled the call")
            return task.result()
        finally:
            self._running.pop(address, None)
            if not task.done():
                self._cancel(task, call)

    def cancel(self, call: Call, request_id: object) -> None:
        """For older clients, which cancel with a message. Newer ones close the response."""
        running = self._running.get(_address(call, request_id))
        if running and "mcp-session-id" in call.headers:
            self._cancel(*running)

    def _cancel(self, task: asyncio.Task[bytes], call: Call) -> None:
        stopping = asyncio.create_task(self._stop(task, call))
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)

    async def _stop(self, task: asyncio.Task[bytes], call: Call) -> None:
        # A run that is being created can be cancelled only once it has a name.
        while call.background and not call.run and not task.done():
            await asyncio.wait([task], timeout=0.05)
        task.cancel()
        if call.run:
            await self._pipeline.runs.cancel(call.run)


def _address(call: Call, request_id: object) -> object:
    return call.caller, call.headers.get("mcp-session-id"), str(request_id)
