"""Writes a SkillRun's status. A write fails if the run has changed, so no phase is ever undone."""

import time

from skill_operator.api.run import SkillRunStatus
from skill_operator.gateway.errors import Failure
from skill_operator.gateway.link import Reply
from skill_operator.gateway.run_status import concluded, too_large
from skill_operator.kube.client import ApiError, Client
from skill_operator.kube.kinds import RUN, Object, key_of
from skill_operator.kube.store import Store


class RunWriter:
    def __init__(self, client: Client, runs: Store) -> None:
        self._client, self._runs = client, runs

    async def update(self, run: Object, **changes: object) -> None:
        if (status := run["status"].model_copy(update=changes)) != run["status"]:
            await self.write(run, status)

    async def conclude(self, run: Object, status: SkillRunStatus, reply: Reply) -> SkillRunStatus:
        """A result that the API server refuses must still end the run."""
        try:
            await self.write(run, final := concluded(status, reply, time.time()))
        except ApiError as error:
            large = error.status == 413 or "large" in str(error)
            if not large and error.status not in (400, 422):
                raise
            failure = too_large() if large else Failure("invalid_output", "it cannot be stored")
            final = concluded(run["status"], Reply(reply.seconds, failure=failure), time.time())
            await self.write(run, final)
        return final

    async def write(self, run: Object, status: SkillRunStatus) -> None:
        version = run["metadata"]["resourceVersion"]
        patch = [
            {"op": "add", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": "/status", "value": status.to_json()},
        ]
        self._runs.put(await self._client.patch(RUN, *key_of(run), patch, status=True))
