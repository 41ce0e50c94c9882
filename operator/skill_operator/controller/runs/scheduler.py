"""Looks at all runs together: lets queued ones start, and deletes those that have expired."""

import time

from skill_operator.api.names import Key
from skill_operator.api.platform import RunLimits
from skill_operator.api.run import SkillRunStatus
from skill_operator.controller.cache import Cache
from skill_operator.controller.revisions import Revisions
from skill_operator.controller.runs.admission import is_stopped
from skill_operator.controller.runs.schedule import expired, skill_key, startable
from skill_operator.controller.runs.status import RunWriter
from skill_operator.controller.status import read_status
from skill_operator.kube.client import Client
from skill_operator.kube.kinds import RUN, key_of
from skill_operator.rollout.status import timestamp

_DELETIONS_AT_ONCE = 50


class Scheduler:
    def __init__(
        self, client: Client, cache: Cache, revisions: Revisions, limits: RunLimits
    ) -> None:
        self._client, self._cache, self._revisions, self._limits = client, cache, revisions, limits
        self._writer = RunWriter(client, cache.runs)

    async def turn(self) -> None:
        for run in self._cache.runs:
            skill = self._cache.skills.get(*skill_key(run))
            if run["status"].phase == "Queued" and skill and is_stopped(skill, run):
                await self._writer.write(run, SkillRunStatus())  # to be admitted anew
        runs = list(self._cache.runs)
        queued = [run for run in runs if run["status"].phase == "Queued"]
        groups = {(skill_key(run), run["status"].revision) for run in queued}
        most = {group: await self._most_jobs(*group) for group in groups}
        chosen = startable(runs, self._limits, lambda r: most[skill_key(r), r["status"].revision])
        for run in queued:
            if key_of(run) in chosen:
                await self._writer.update(run, phase="Starting", start_time=timestamp(time.time()))
        deleted, emptied = expired(runs, self._limits, time.time())
        for run in emptied[:_DELETIONS_AT_ONCE]:
            await self._writer.drop_result(run)
        for run in deleted[:_DELETIONS_AT_ONCE]:
            await self._client.delete(RUN, run)
            self._cache.runs.remove(run)

    async def _most_jobs(self, key: Key, revision_name: str) -> int:
        revision, skill = (
            await self._revisions.get(key, revision_name),
            self._cache.skills.get(*key),
        )
        live = read_status(skill).live if skill else None
        return live.scaling.max if live and revision and not revision.settings.exclusive else 1
