"""Applies `runs.schedule` to all SkillRuns: moves queued ones on, and removes expired ones."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from itertools import islice

from skill_operator.api.platform import RunLimits
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.runs.observer import RunObserver
from skill_operator.controller.runs.status import RunWriter
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError
from skill_operator.kube.store import Store
from skill_operator.runs.model import RunObservation
from skill_operator.runs.schedule import expired, leaving_queue

_GRACE_SECONDS = 60
"""How long a finished run is kept for its caller, however many runs there are."""
_MAX_EXPIRED_AT_ONCE = 50

StepRun = Callable[[CachedRun, RunObservation], Awaitable[object]]
"""Takes one step of a run, and carries out its actions."""


class _Errors:
    """Collects the errors of one pass over the runs, so that one run holds up no other."""

    def __init__(self) -> None:
        self.first: Exception | None = None
        self._forbidden: set[str] = set()

    @contextlib.contextmanager
    def caught(self, namespace: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.first = self.first or error
            if isinstance(error, ApiError) and error.status == 403:
                self._forbidden.add(namespace)

    def allowed(self, keys: Iterable[ObjectKey]) -> Iterator[ObjectKey]:
        """Skips the keys of a namespace, once the API server has forbidden a request in it."""
        return (key for key in keys if key.namespace not in self._forbidden)


class Scheduler:
    def __init__(
        self,
        runs: Store[CachedRun],
        observer: RunObserver,
        writer: RunWriter,
        limits: RunLimits,
        step: StepRun,
    ) -> None:
        self._runs = runs
        self._observer = observer
        self._writer = writer
        self._limits = limits
        self._step = step

    async def schedule(self) -> None:
        """Makes one pass over all runs, and raises its first error at the end."""
        errors = _Errors()
        await self._move_queue(errors)
        await self._expire(errors)
        if errors.first:
            raise errors.first

    async def _move_queue(self, errors: _Errors) -> None:
        skills = {}
        for pin in dict.fromkeys(r.summary.pin for r in self._runs if r.status.phase == "Queued"):
            with errors.caught(pin.skill.namespace):
                skills[pin] = await self._observer.skill(pin)

        runs = {run.key: run for run in self._runs}
        leaving = leaving_queue((run.summary for run in runs.values()), skills, self._limits)
        for key in errors.allowed(summary.key for summary in leaving):
            run = runs[key]
            observed = RunObservation(
                run.summary.created, skill=skills[run.summary.pin], has_slot=True
            )
            with errors.caught(key.namespace):
                await self._step(run, observed)

    async def _expire(self, errors: _Errors) -> None:
        runs = {run.key: run for run in self._runs}
        summaries = (run.summary for run in runs.values())
        due = expired(summaries, self._limits, time.time(), grace_seconds=_GRACE_SECONDS)
        for key in islice(errors.allowed(due.drop_result), _MAX_EXPIRED_AT_ONCE):
            with errors.caught(key.namespace):
                await self._writer.drop_result(runs[key])
        for key in islice(errors.allowed(due.delete), _MAX_EXPIRED_AT_ONCE):
            with errors.caught(key.namespace):
                await self._writer.delete(runs[key])
