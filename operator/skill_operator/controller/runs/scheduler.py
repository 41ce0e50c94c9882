"""Looks at all runs together: lets queued ones start, and deletes those that have expired."""

import itertools
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator

from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunStatus
from skill_operator.base.clock import timestamp
from skill_operator.base.object_key import ObjectKey
from skill_operator.controller.cache import Cache
from skill_operator.controller.runs.admission import is_stopped
from skill_operator.controller.runs.schedule import expired, startable
from skill_operator.controller.runs.status import RunWriter
from skill_operator.controller.skills.revisions import Revisions
from skill_operator.kube.cached.run import CachedRun
from skill_operator.kube.client import ApiError, KubeClient
from skill_operator.kube.kinds import RUN

_DELETIONS_AT_ONCE = 50


def _group(run: CachedRun) -> tuple[ObjectKey, str]:
    return run.skill_key, run.status.revision or ""


class Scheduler:
    def __init__(
        self, client: KubeClient, cache: Cache, revisions: Revisions, limits: RunLimits
    ) -> None:
        self._client, self._cache, self._revisions, self._limits = client, cache, revisions, limits
        self._writer = RunWriter(client, cache.runs)

    async def turn(self) -> None:
        """A run that fails holds up no other. The first error is raised at the end."""
        errors: list[Exception] = []
        forbidden: set[str] = set()

        def allowed(runs: Iterable[CachedRun]) -> Iterator[CachedRun]:
            return (run for run in runs if run.key.namespace not in forbidden)

        async def each(
            runs: Iterable[CachedRun], step: Callable[[CachedRun], Awaitable[None]]
        ) -> None:
            for run in allowed(runs):
                try:
                    await step(run)
                except Exception as error:
                    errors.append(error)
                    if isinstance(error, ApiError) and error.status == 403:
                        forbidden.add(run.key.namespace)

        most: dict[tuple[ObjectKey, str], int] = {}

        async def look_up(run: CachedRun) -> None:
            if _group(run) not in most:
                most[_group(run)] = 0  # so that a failure starts nothing, and is not repeated
                most[_group(run)] = await self._most_jobs(*_group(run))

        await each(self._queued(), self._readmit_if_stopped)
        await each(self._queued(), look_up)
        runs = list(self._cache.runs)
        chosen = startable(runs, self._limits, lambda run: most.get(_group(run), 0))
        await each((run for run in runs if run.key in chosen), self._start)
        deleted, emptied = expired(runs, self._limits, time.time())
        for due, step in ((emptied, self._writer.drop_result), (deleted, self._delete)):
            await each(itertools.islice(allowed(due), _DELETIONS_AT_ONCE), step)
        if errors:
            raise errors[0]

    def _queued(self) -> list[CachedRun]:
        return [run for run in self._cache.runs if run.status.phase == "Queued"]

    async def _readmit_if_stopped(self, run: CachedRun) -> None:
        if (skill := self._cache.skills.get(*run.skill_key)) and is_stopped(skill, run):
            await self._writer.write(run, SkillRunStatus())

    async def _start(self, run: CachedRun) -> None:
        await self._writer.update(run, phase="Starting", start_time=timestamp(time.time()))

    async def _delete(self, run: CachedRun) -> None:
        await self._client.delete(RUN, run.metadata)
        self._cache.runs.remove(run.metadata)

    async def _most_jobs(self, key: ObjectKey, revision_name: str) -> int:
        revision, skill = (
            await self._revisions.get(key, revision_name),
            self._cache.skills.get(*key),
        )
        live = skill.status.live if skill else None
        return live.scaling.max if live and revision and not revision.settings.exclusive else 1
