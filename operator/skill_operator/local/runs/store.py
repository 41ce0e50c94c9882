"""The run store of `serve`. It keeps unfinished runs in memory, and results in temporary files."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field, replace

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunSpec, SkillRunStatus
from skill_operator.base.errors import ErrorKind, Failure
from skill_operator.base.object_key import ObjectKey
from skill_operator.base.reply import Reply
from skill_operator.calls.run_stores.interface import Run, check_repeat, request_digest
from skill_operator.contract.exact_json import Text
from skill_operator.local.runs.results import ResultFiles
from skill_operator.runs.model import RunSummary
from skill_operator.runs.schedule import expired
from skill_operator.runs.shares import check_room
from skill_operator.runs.status import dropped_result_error, final_status

MAX_INPUT_BYTES = 64 * 2**20
"""The limit for the inputs of all unfinished runs together, which `serve` holds in memory."""
_MAX_MESSAGE = 500
_EXPIRE_AFTER_RUNS = 100
_EXPIRE_AFTER_BYTES = 4 * 2**20
"""Expiry looks at every finished run, so it is due only once this much has been added."""


@dataclass
class UnfinishedRun:
    summary: RunSummary
    spec: SkillRunSpec
    """The spec without its input."""
    input: Text
    request_digest: bytes | None
    """Set if the run came with an Idempotency-Key."""
    status: SkillRunStatus = field(default_factory=SkillRunStatus)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Is set, and replaced, at each change of the status."""

    @property
    def key(self) -> ObjectKey:
        return self.summary.key


@dataclass(slots=True)
class _Finished:
    """What stays in memory of a finished run."""

    summary: RunSummary
    without_result: SkillRunStatus
    """The status to show once the run's file is gone."""
    request_digest: bytes | None


class LocalRunStore:
    def __init__(self, limits: RunLimits) -> None:
        self.limits = limits
        self.listeners: list[Callable[[ObjectKey], object]] = []
        """Each is called with the key of a run that was submitted or cancelled."""
        self.unfinished: dict[ObjectKey, UnfinishedRun] = {}
        self._finished: dict[ObjectKey, _Finished] = {}
        self._results = ResultFiles()
        self._added_runs = self._added_bytes = 0

    # The RunStore interface, for the gateway.

    async def submit(self, key: ObjectKey, spec: SkillRunSpec) -> Run:
        assert spec.origin and spec.input_text
        if earlier := self.unfinished.get(key) or self._finished.get(key):
            check_repeat(earlier.request_digest, spec)
            return self._as_run(earlier)

        text = spec.input_text.encode()
        summary = RunSummary.of(
            key,
            spec,
            SkillRunStatus(),
            created=time.time(),
            size=len(text),
            uid=os.urandom(8).hex(),
        )
        summaries = [run.summary for run in self.unfinished.values()]
        if not spec.is_nested and sum(other.size for other in summaries) > MAX_INPUT_BYTES:
            raise Failure(ErrorKind.OVERLOADED, f"{len(summaries)} runs have not finished")
        if spec.origin.idempotent:
            summaries += [run.summary for run in self._finished.values()]
        if not spec.is_nested:
            check_room(summary, summaries, self.limits)

        digest = request_digest(spec) if spec.origin.idempotent else None
        small_spec = spec.model_copy(update={"input": {}, "input_text": None})
        run = self.unfinished[key] = UnfinishedRun(summary, small_spec, Text(text), digest)
        self._notify(key)
        return self._as_run(run)

    async def read(self, key: ObjectKey, reader: str) -> Run | None:
        run = self.unfinished.get(key) or self._finished.get(key)
        return self._as_run(run) if run else None

    async def cancel(self, key: ObjectKey) -> None:
        if run := self.unfinished.get(key):
            run.spec = run.spec.model_copy(update={"cancel": True})
            self._notify(key)

    async def follow(self, key: ObjectKey) -> AsyncIterator[SkillRunStatus]:
        while run := self.unfinished.get(key):
            changed = run.changed
            yield run.status
            await changed.wait()
        if finished := self._finished.get(key):
            yield finished.without_result

    # For the reconciler.

    def write(self, run: UnfinishedRun, status: SkillRunStatus) -> None:
        created, size, uid = run.summary.created, run.summary.size, run.summary.uid
        run.status = status
        run.summary = RunSummary.of(run.key, run.spec, status, created=created, size=size, uid=uid)
        run.changed.set()
        run.changed = asyncio.Event()

    def write_final(
        self, run: UnfinishedRun, status: SkillRunStatus, reply: Reply
    ) -> SkillRunStatus:
        """Stores a final status with the reply's output, and returns the status that was stored.

        If the file cannot be written, the run still ends, with an error that says so.
        """
        now, size = time.time(), 0
        try:
            size = self._results.put(run.key, status, b"null" if status.error else reply.text)
        except OSError as error:
            message = f"the run is over, but its result cannot be kept: {error}"
            lost = Reply(0, failure=Failure(ErrorKind.LOST, message))
            status = final_status(run.status, lost, now)
        summary = replace(
            run.summary, phase=status.phase, finished=now, size=size, result_size=size
        )
        del self.unfinished[run.key]
        self._finished[run.key] = _Finished(summary, _without_result(status), run.request_digest)
        run.changed.set()
        self._added_runs += 1
        self._added_bytes += size
        if self._added_runs >= _EXPIRE_AFTER_RUNS or self._added_bytes >= _EXPIRE_AFTER_BYTES:
            self.expire()
        return status

    def expire(self) -> None:
        """Removes the finished runs that are too old, or that newer ones leave no room for."""
        self._added_runs = self._added_bytes = 0
        summaries = [run.summary for run in self._finished.values()]
        summaries += [run.summary for run in self.unfinished.values()]
        # A run needs no pod here, so a minute of grace could fill the disk with results.
        due = expired(summaries, self.limits, time.time(), grace_seconds=0)
        for key in due.delete:
            self._results.remove(key)
            del self._finished[key]
        for key in due.drop_result:
            self._results.remove(key)
            run = self._finished[key]
            run.summary = replace(run.summary, size=0, result_size=0)

    def _as_run(self, run: UnfinishedRun | _Finished) -> Run:
        key, skill, caller = run.summary.key, run.summary.pin.skill.name, run.summary.caller
        if isinstance(run, UnfinishedRun):
            return Run(key, skill, caller, run.status)
        status, result = self._results.get(key) or (run.without_result, b"null")
        return Run(key, skill, caller, status, result)

    def _notify(self, key: ObjectKey) -> None:
        for listener in self.listeners:
            listener(key)


def _without_result(status: SkillRunStatus) -> SkillRunStatus:
    """Cuts a final status down to its small parts, with an error in the place of a result."""
    error = status.error or dropped_result_error()
    short = error.model_copy(update={"message": error.message[:_MAX_MESSAGE], "details": []})
    return status.model_copy(update={"error": short, "progress": None, "earlier_progress": []})
