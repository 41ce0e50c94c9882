"""Tells a listening client when its own lists change, and nothing of other callers' skills."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable

from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.calls.context import Call
from skill_operator.calls.pipeline import Pipeline

Lists = dict[str, object]
"""What a caller would be given, by the notification that announces a change to it."""

MAX_STREAMS_PER_CALLER = 256
_SETTLE_SECONDS = 0.25
_RECHECK_SECONDS = 20
"""A token runs out, or RBAC changes, without a change to any route."""


class ListChanges:
    def __init__(self, pipeline: Pipeline, lists: Callable[[Call], Awaitable[Lists]]) -> None:
        self._pipeline, self._lists = pipeline, lists
        self._streams: Counter[str] = Counter()
        self._alarms: set[asyncio.Event] = set()
        pipeline.routes.listeners.append(self._wake_all)

    def _wake_all(self, _: object) -> None:
        for alarm in self._alarms:
            alarm.set()

    @contextlib.asynccontextmanager
    async def watched(
        self, call: Call, stopping: asyncio.Future[None]
    ) -> AsyncIterator[AsyncIterator[list[str]]]:
        """The notifications due after each look, until the token or the gateway ends."""
        assert call.caller
        stream, alarm = Counter([call.caller.name]), asyncio.Event()

        def wake(_: object) -> None:
            alarm.set()

        async def changes(known: Lists) -> AsyncIterator[list[str]]:
            with contextlib.suppress(Failure):
                while not stopping.done():
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(alarm.wait(), _RECHECK_SECONDS)
                    await asyncio.sleep(_SETTLE_SECONDS)
                    alarm.clear()
                    await self._pipeline.identify(call)
                    before, known = known, await self._lists(call)
                    yield [method for method in known if known[method] != before[method]]

        if self._streams[call.caller.name] >= MAX_STREAMS_PER_CALLER:
            raise Failure(
                ErrorKind.OVERLOADED, f"this caller has {MAX_STREAMS_PER_CALLER} streams open"
            )
        self._streams += stream
        self._alarms.add(alarm)
        stopping.add_done_callback(wake)
        try:
            yield changes(await self._lists(call))
        finally:
            stopping.remove_done_callback(wake)
            self._alarms.remove(alarm)
            self._streams -= stream
