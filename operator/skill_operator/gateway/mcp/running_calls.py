"""Keeps track of the tool calls that are running, to report their progress and to cancel them."""

import asyncio
import itertools
from typing import Any

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call, Caller
from skill_operator.calls.pipeline import Pipeline
from skill_operator.calls.routes import Route
from skill_operator.contract import exact_json
from skill_operator.gateway.events import ProgressBacklog
from skill_operator.gateway.mcp import headers
from skill_operator.gateway.mcp.exchange import Exchange
from skill_operator.gateway.mcp.protocol import RpcRequest

_MAX_MESSAGE_BYTES = 2**14
"""A progress message is for a person to read."""

_CallId = tuple[Caller, str | None, str]
"""The caller, its session and the JSON-RPC id. Only together do they identify a call."""


class RunningCalls:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._running: dict[_CallId, tuple[asyncio.Task[bytes], Call]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    async def invoke(self, exchange: Exchange, request: RpcRequest, route: Route) -> bytes:
        """Invokes the call through the pipeline, and meanwhile sends its progress to the client."""
        call = exchange.call
        backlog = ProgressBacklog(call.memory.progress)
        if request.progress_token is not None:
            call.request.progress = lambda name, data: backlog.add(_progress_message(name, data))
        # The call gets a task of its own, so that a run which it is creating can be cancelled too.
        task = asyncio.create_task(self._pipeline.invoke(call, route))
        call_id = _call_id(call, request.id)
        self._running[call_id] = task, call
        try:
            steps = itertools.count(1)
            async for message in backlog.follow(task):
                if text := message.decode(errors="ignore"):
                    await exchange.notify(request.progress(next(steps), message=text))
            if task.cancelled():
                raise Failure(ErrorKind.CANCELLED, "the client cancelled the call")
            return task.result()
        finally:
            self._running.pop(call_id, None)
            if not task.done():
                self._stop_in_background(task, call)

    def cancel(self, notice: Call, request_id: object) -> None:
        """Stops the call that an older client's notice names. Newer clients close the response."""
        running = self._running.get(_call_id(notice, request_id))
        if running and headers.SESSION in notice.request.headers:
            self._stop_in_background(*running)

    def _stop_in_background(self, task: asyncio.Task[bytes], call: Call) -> None:
        stopping = asyncio.create_task(self._pipeline.runs.stop(task, call))
        self._stopping.add(stopping)
        stopping.add_done_callback(self._stopping.discard)


def _call_id(call: Call, request_id: object) -> _CallId:
    return call.caller, call.request.headers.get(headers.SESSION), str(request_id)


def _progress_message(name: str, data: Any) -> bytes:
    """Writes an event as its name and, unless that is empty, its data."""
    message = name.encode(errors="backslashreplace")
    text = exact_json.unescaped(exact_json.dumps(data, spaced=True))
    if text not in (b"{}", b"null"):
        message += b" " + text
    if len(message) > _MAX_MESSAGE_BYTES:
        return message[:_MAX_MESSAGE_BYTES] + b"..."
    return message
