"""The run store of `serve`: runs are ordinary calls, kept in memory."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

from skill_operator.api.names import Key
from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.gateway.call import Call
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Reply
from skill_operator.gateway.run_status import concluded, with_progress
from skill_operator.gateway.runs import Run

_LIMITS = RunLimits(max_queued=500)


@dataclass
class _Entry:
    run: Run
    task: asyncio.Task[None] | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def update(self, status: SkillRunStatus) -> None:
        self.run = replace(self.run, status=status)
        self.news.set()
        self.news = asyncio.Event()


class MemoryRuns:
    def __init__(self, dispatch: Callable[[Call], Awaitable[Reply]]) -> None:
        self._dispatch = dispatch
        self._entries: dict[Key, _Entry] = {}

    async def submit(self, key: Key, spec: SkillRunSpec, call: Call) -> Run:
        if key not in self._entries:
            if sum(not e.run.status.finished for e in self._entries.values()) >= _LIMITS.max_queued:
                raise Failure("overloaded", f"{_LIMITS.max_queued} runs have not finished")
            entry = self._entries[key] = _Entry(Run(key, spec, SkillRunStatus(phase="Running")))
            entry.task = asyncio.create_task(self._carry_out(entry, copy(call)))
        return self._entries[key].run

    async def _carry_out(self, entry: _Entry, call: Call) -> None:
        def progress(name: str, data: Any) -> None:
            entry.update(with_progress(entry.run.status, name, data))

        call.progress = progress
        try:
            reply = await self._dispatch(call)
        except Failure as failure:
            reply = Reply(0, failure=failure)
        if call.target:
            revision = call.target.revision
            where = {"revision": revision.name, "version": revision.contract.version}
            entry.update(entry.run.status.model_copy(update=where | {"track": call.track}))
        self._finish(entry, reply)

    def _finish(self, entry: _Entry, reply: Reply) -> None:
        entry.update(concluded(entry.run.status, reply, time.time()))
        asyncio.get_running_loop().call_later(_LIMITS.ttl_seconds, self._entries.pop, entry.run.key)

    async def read(self, key: Key) -> Run | None:
        return self._entries[key].run if key in self._entries else None

    async def cancel(self, key: Key) -> None:
        entry = self._entries[key]
        if entry.task and entry.task.cancel():
            self._finish(entry, Reply(0, failure=Failure("cancelled", "its caller cancelled it")))

    async def follow(self, key: Key) -> AsyncIterator[SkillRunStatus]:
        entry = self._entries[key]
        while True:
            news, status = entry.news, entry.run.status
            yield status
            if status.finished:
                return
            await news.wait()
