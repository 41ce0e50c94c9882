"""The run store of `serve`: runs are ordinary calls, and their results wait in temporary files."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Any

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import MAX_FINISHED_BYTES, SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.context import Call
from skill_operator.calls.run_store import Run, check_repeat, request_digest, too_many_keys
from skill_operator.contract.exact_json import Text
from skill_operator.local.runs.results import ResultFiles
from skill_operator.runs.output import compact_to_fit
from skill_operator.runs.status import dropped_result_error, final_status, with_progress

log = logging.getLogger(__name__)

_LIMITS = RunLimits(max_queued=500)
_INPUT_BUDGET = 64 * 2**20
"""Bytes, for the inputs of unfinished runs."""


@dataclass
class _Entry:
    run: Run
    request: bytes | None
    """The digest of its request, if it came with an Idempotency-Key."""
    task: asyncio.Task[None] | None = None
    expiry: asyncio.TimerHandle | None = None
    news: asyncio.Event = field(default_factory=asyncio.Event)

    def update(self, status: SkillRunStatus) -> None:
        self.run = replace(self.run, status=status)
        self.news.set()
        self.news = asyncio.Event()


class LocalRunStore:
    def __init__(
        self, dispatch: Callable[[Call, ObjectKey], Awaitable[Reply]], limits: RunLimits = _LIMITS
    ) -> None:
        self._dispatch, self._limits = dispatch, limits
        self._entries: dict[ObjectKey, _Entry] = {}
        self._unfinished: dict[ObjectKey, int] = {}
        """The size of each one's input."""
        self._idempotent: set[ObjectKey] = set()
        self._results = ResultFiles()

    async def submit(self, key: ObjectKey, spec: SkillRunSpec, call: Call) -> Run:
        assert spec.origin and spec.input_text
        if entry := self._entries.get(key):
            check_repeat(entry.request, spec)
            return self._whole(entry)
        waiting = len(self._unfinished)
        if waiting >= self._limits.max_queued or sum(self._unfinished.values()) > _INPUT_BUDGET:
            raise Failure(ErrorKind.OVERLOADED, f"{waiting} runs have not finished")
        if spec.origin.idempotent and len(self._idempotent) >= self._limits.max_finished:
            raise too_many_keys()
        run = Run(key, spec.skill, spec.origin.caller, SkillRunStatus(phase="Running"))
        entry = _Entry(run, request_digest(spec) if spec.origin.idempotent else None)
        text, call = spec.input_text.encode(), call.copy_for_run()
        call.request.input = Text(text)
        self._entries[key], self._unfinished[key] = entry, len(text)
        if entry.request:
            self._idempotent.add(key)
        entry.task = asyncio.create_task(self._carry_out(entry, call))
        return run

    async def _carry_out(self, entry: _Entry, call: Call) -> None:
        def progress(name: str, data: Any) -> None:
            entry.update(with_progress(entry.run.status, name, data))

        call.request.progress = progress
        try:
            try:
                reply = await self._dispatch(
                    call, ObjectKey(entry.run.key.namespace, entry.run.skill)
                )
                reply = replace(reply, text=compact_to_fit(reply.text) or reply.text)
            except Failure as failure:
                reply = Reply(0, failure=failure)
            if revision := call.record.revision:
                where = {"revision": revision.name, "version": revision.contract.version}
                entry.update(
                    entry.run.status.model_copy(update=where | {"track": call.record.track})
                )
            self._finish(entry, reply)
        except Exception:
            log.exception("a run failed", extra={"request_id": call.request.id})
            message = f"request {call.request.id} met a fault in the server, and may have run"
            self._finish(entry, Reply(0, failure=Failure(ErrorKind.INTERNAL, message)))

    def _finish(self, entry: _Entry, reply: Reply) -> None:
        key, now = entry.run.key, time.time()
        if self._unfinished.pop(key, None) is None:
            return
        loop = asyncio.get_running_loop()
        entry.task, entry.expiry = (
            None,
            loop.call_later(self._limits.ttl_seconds, self._forget, key),
        )
        status = final_status(entry.run.status, reply, now)
        try:
            self._results.put(key, status, b"null" if status.error else reply.text)
        except OSError as error:
            failure = Failure(
                ErrorKind.LOST, f"the run is over, but its result cannot be kept: {error}"
            )
            status = final_status(entry.run.status, Reply(0, failure=failure), now)
        entry.update(_outline(status))
        results = self._results
        while len(results.sizes) > self._limits.max_finished or results.total > MAX_FINISHED_BYTES:
            oldest = next(iter(results.sizes))
            results.remove(oldest)
            if oldest not in self._idempotent:
                self._forget(oldest)

    def _forget(self, key: ObjectKey) -> None:
        if expiry := self._entries.pop(key).expiry:
            expiry.cancel()
        self._idempotent.discard(key)
        self._results.remove(key)

    def _whole(self, entry: _Entry) -> Run:
        kept = self._results.get(entry.run.key)
        return replace(entry.run, status=kept[0], result=kept[1]) if kept else entry.run

    async def read(self, key: ObjectKey, call: Call) -> Run | None:
        return self._whole(self._entries[key]) if key in self._entries else None

    async def cancel(self, key: ObjectKey) -> None:
        if (entry := self._entries.get(key)) and entry.task and entry.task.cancel():
            self._finish(
                entry, Reply(0, failure=Failure(ErrorKind.CANCELLED, "its caller cancelled it"))
            )

    async def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        entry = self._entries.get(key)
        while entry:
            news, status = entry.news, entry.run.status
            yield status
            if status.finished:
                return
            await news.wait()


def _outline(status: SkillRunStatus) -> SkillRunStatus:
    """The small part of a final status, which is all that is shown once its file has gone."""
    error = status.error or dropped_result_error()
    brief = error.model_copy(update={"message": error.message[:500], "details": []})
    return status.model_copy(update={"error": brief, "progress": None, "earlier_progress": []})
